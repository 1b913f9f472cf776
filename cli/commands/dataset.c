#include "schema/dataset.h"
#include "base/file.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/saving.h"
#include "schema/json.h"

static enum status show(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "GET /v1/datasets/{}/file");
    return saving_download(invocation, &call, NULL, err);
}

static void show_loaded(const json_t *reply)
{
    bool dry_run = flag_member(reply, "dry_run");
    output_line(stdout, dry_run ? "Item %s would be %s." : "Item %s is %s.",
                text_member(reply, "item"), text_member(reply, "status"));
}

static enum status send_file(struct invocation *invocation, struct bytes file, struct error *err)
{
    json_t *tree = NULL;
    if (json_parse(file, &invocation->arena, &tree, err) != ST_OK)
        return error_prefix(err, "file \"%s\"", invocation->arguments[0]);
    const char *item = json_string_value(json_object_get(tree, "name"));
    if (!item || !*item)
        return error_set(err, ST_INVALID, "the dataset file has no name");
    struct call call = {.method = METHOD_PUT, .body = file};
    call_path(&call, "/v1/datasets");
    call_segment(&call, item);
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_loaded, err);
}

static enum status load(struct invocation *invocation, struct error *err)
{
    struct buffer file = {0};
    enum status st = file_load(invocation->arguments[0], DATASET_FILE_LIMIT_BYTES, &file, err);
    if (st == ST_OK)
        st = send_file(invocation, buffer_bytes(&file), err);
    buffer_free(&file);
    return st;
}

const struct command dataset_list_command = {
    .name = "dataset list",
    .summary = "list the items that records may have",
    .route = "GET /v1/datasets",
    .table = TABLE_OF("datasets", "name number zh en"),
};

const struct command dataset_show_command = {
    .name = "dataset show",
    .arguments = "ITEM",
    .summary = "print an item's dataset file",
    .run = show,
};

const struct command dataset_load_command = {
    .name = "dataset load",
    .arguments = "FILE",
    .summary = "add an item of your own, or extend one, from a dataset file",
    .details = "A change that would misread stored records is refused. An item or a field, once\n"
               "loaded, cannot be taken away.",
    .options =
        (const struct command_option[]){
            {"dry-run", NULL, "only say whether the file would be taken", "dry_run", false},
            {0},
        },
    .run = load,
};
