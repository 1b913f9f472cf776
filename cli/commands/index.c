#include <unistd.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "query/scan/criterion.h"
#include "schema/json.h"

enum { POLL_US = 20000 };

static bool has_state(const json_t *index, const char *state)
{
    return bytes_is(json_bytes(json_object_get(index, "state")), state);
}

/* Sends the call that starts a build, follows the build to its end, and frees the call. */
static enum status build(struct invocation *invocation, struct call *call, struct error *err)
{
    bool shows_progress = isatty(STDERR_FILENO);
    call_param(call, "wait", "false");
    enum status st = client_send(invocation, call, err);
    while (st == ST_OK && has_state(call->document, "building")) {
        if (shows_progress)
            output_part(stderr, "\rBuilding: %lld%%", integer_member(call->document, "progress"));
        usleep(POLL_US);
        call_free(call);
        *call = call_route(invocation, "GET /v1/indexes/{}");
        st = client_send(invocation, call, err);
    }
    if (shows_progress)
        fputs("\r\033[K", stderr);
    if (st == ST_OK && !has_state(call->document, "ready"))
        st = error_set(err, ST_IO, "could not build the index: %.*s",
                       BYTES_ARGS(json_bytes(json_object_get(call->document, "error"))));
    else if (st == ST_OK && invocation->json)
        output_reply(buffer_bytes(&call->reply));
    else if (st == ST_OK)
        output_line(stdout, "The index %s is ready.", invocation->arguments[0]);
    call_free(call);
    return st;
}

static void append_members(json_t *array, const char *text)
{
    struct bytes list = bytes_of(text);
    for (struct bytes member; comma_list_next(&list, &member);)
        json_array_append_new(array, json_of_bytes(member));
}

static enum status create(struct invocation *invocation, struct error *err)
{
    const char *include = option_text(invocation, "include");
    const char *item = option_text(invocation, "item");
    bool is_utf8 = text_is_utf8(bytes_of(include)) && text_is_utf8(bytes_of(item));
    for (size_t i = 0; i < invocation->argument_count; i++)
        is_utf8 &= text_is_utf8(bytes_of(invocation->arguments[i]));
    if (!is_utf8)
        return command_misused(invocation, err, "an argument is not UTF-8");

    struct call call = call_route(invocation, "POST /v1/indexes");
    call.json =
        json_pack("{ss ss* ss s[] s[]}", "name", invocation->arguments[0], "item", item, "kind",
                  option_text(invocation, "global") ? "global" : "local", "columns", "include");
    for (size_t i = 1; i < invocation->argument_count; i++)
        append_members(json_object_get(call.json, "columns"), invocation->arguments[i]);
    append_members(json_object_get(call.json, "include"), include);
    return build(invocation, &call, err);
}

static enum status rebuild(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/indexes/{}/rebuild");
    return build(invocation, &call, err);
}

static void show_dropped(const json_t *index)
{
    output_line(stdout, "The index %.*s is dropped.",
                BYTES_ARGS(json_bytes(json_object_get(index, "name"))));
}

const struct command index_create_command = {
    .name = "index create",
    .arguments = "NAME COLUMN...",
    .summary = "make an index, and wait until it is built",
    .details = "A column is a field, or an expression with a name, and may end with DESC. Reads "
               "and writes\n"
               "go on meanwhile. If the build is interrupted, it starts again when the store is "
               "next open.\n\n"
               "  suifang index create by_weight 'weight DESC' --include bmi\n"
               "  suifang index create by_pulse 'systolic - diastolic AS pulse_pressure'",
    .options =
        (const struct command_option[]){
            {"item", "ITEM", .help = "the item to index (default hypertension_followup)"},
            {"include", "FIELD,...",
             .help = "fields to hold in the index, so that no record is read"},
            {"global", .help = "keep it in one place, not in each shard"},
            {0},
        },
    .run = create,
};

const struct command index_list_command = {
    .name = "index list",
    .summary = "list the indexes, and how far each is built",
    .route = "GET /v1/indexes",
    .table = TABLE_OF("indexes", "name item kind columns include state progress error"),
};

const struct command index_rebuild_command = {
    .name = "index rebuild",
    .arguments = "NAME",
    .summary = "build an index afresh from the records",
    .run = rebuild,
};

const struct command index_drop_command = {
    .name = "index drop",
    .arguments = "NAME",
    .summary = "remove an index",
    .route = "DELETE /v1/indexes/{}",
    .show = show_dropped,
};
