#include "base/file.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "ingest/small_sheet.h"
#include "schema/json.h"

enum { CHANGES_LISTED = 20 };

static void print_hospitals(const json_t *hospitals)
{
    json_t *rows = json_deep_copy(hospitals);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *joined = json_object_get(json_array_get(rows, i), "joined");
        for (size_t j = 0; j < json_array_size(joined); j++) {
            const json_t *join = json_array_get(joined, j);
            bool finished = bytes_is(json_bytes(json_object_get(join, "state")), "joined");
            json_array_set_new(
                joined, j,
                json_sprintf("%.*s%s", BYTES_ARGS(json_bytes(json_object_get(join, "hospital"))),
                             finished ? "" : locale_text(" (unfinished)")));
        }
    }
    output_rows(rows, "hospital code name parent closed aliases joined");
    json_decref(rows);
}

static void show_list(const json_t *reply)
{
    print_hospitals(json_object_get(reply, "hospitals"));
}

static void show_one(const json_t *hospital)
{
    json_t *list = json_pack("[o]", json_deep_copy(hospital));
    print_hospitals(list);
    json_decref(list);
}

static void show_moved(const json_t *report)
{
    const json_t *conflicting = json_object_get(report, "conflicting_records");
    json_int_t moved = json_integer_value(json_object_get(report, "moved"));
    output_line(stdout, "%lld record%s moved, and %lld found there already", moved,
                words_plural(moved), json_integer_value(json_object_get(report, "duplicate")));
    if (json_array_size(conflicting))
        output_line(stdout, "%lld met a different record of the same time. Both are kept:",
                    json_integer_value(json_object_get(report, "conflicts")));
    for (size_t i = 0; i < json_array_size(conflicting); i++)
        output_line(stdout, "  %.*s", BYTES_ARGS(json_bytes(json_array_get(conflicting, i))));
}

static void show_returned(const json_t *report)
{
    json_int_t moved = integer_member(report, "moved");
    output_line(stdout, "%lld record%s given back", moved, words_plural(moved));
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/hospitals");
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_list, err);
}

/* Text that is not UTF-8 becomes a value that the route refuses. */
static json_t *json_of_argument(const char *text)
{
    return text_is_utf8(bytes_of(text)) ? json_string(text) : json_false();
}

static enum status add(struct invocation *invocation, struct error *err)
{
    static const char *const members[] = {"code", "name"};
    struct call call = {.method = METHOD_POST, .json = json_pack("{s[]}", "aliases")};
    for (size_t i = 0; i < COUNT_OF(members) && i < invocation->argument_count; i++)
        json_object_set_new(call.json, members[i], json_of_argument(invocation->arguments[i]));
    for (size_t i = COUNT_OF(members); i < invocation->argument_count; i++)
        json_array_append_new(json_object_get(call.json, "aliases"),
                              json_of_argument(invocation->arguments[i]));
    if (option_text(invocation, "parent"))
        json_object_set_new(call.json, "parent",
                            json_of_argument(option_text(invocation, "parent")));
    call_path(&call, "/v1/hospitals");
    return client_show(invocation, &call, show_one, err);
}

static void show_loaded(const json_t *report)
{
    json_t *labels = json_pack("{ss}", "change", "变动"); /* elsewhere it is a patient's */
    const json_t *changes = json_object_get(report, "changes");
    if (json_array_size(changes) <= CHANGES_LISTED)
        output_labelled_rows(changes, "change hospital name parent", labels);
    else
        output_line(stdout, "With this many changes, only --json lists each.");
    json_decref(labels);
    output_line(stdout, "%lld added, %lld moved, %lld changed and %lld unchanged",
                json_integer_value(json_object_get(report, "added")),
                json_integer_value(json_object_get(report, "moved")),
                json_integer_value(json_object_get(report, "changed")),
                json_integer_value(json_object_get(report, "unchanged")));
    if (json_is_true(json_object_get(report, "dry_run")))
        output_line(stdout, "This was a dry run, so nothing was stored.");
}

static enum status import(struct invocation *invocation, struct error *err)
{
    struct buffer file = {0};
    struct call call = {.method = METHOD_POST};
    call_path(&call, "/v1/hospitals/import");
    call_add_options(&call, invocation);
    enum status st = file_load(invocation->arguments[0], SMALL_SHEET_LIMIT_BYTES, &file, err);
    call.body = buffer_bytes(&file);
    if (st == ST_OK)
        st = client_send(invocation, &call, err);
    const json_t *problems = json_object_get(call.document, "errors");
    if (invocation->json && call.document)
        output_reply(buffer_bytes(&call.reply));
    else if (st == ST_OK)
        show_loaded(call.document);
    for (size_t i = 0; i < json_array_size(problems); i++)
        output_line(stderr, "%s", text_member(json_array_get(problems, i), "message"));
    call_free(&call);
    buffer_free(&file);
    return st;
}

static enum status alias(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_POST,
                        .json = json_pack("{sos[]}", "hospital",
                                          json_of_argument(invocation->arguments[0]), "aliases")};
    for (size_t i = 1; i < invocation->argument_count; i++)
        json_array_append_new(json_object_get(call.json, "aliases"),
                              json_of_argument(invocation->arguments[i]));
    call_path(&call, "/v1/hospitals");
    return client_show(invocation, &call, show_one, err);
}

static struct call call_hospital(const struct invocation *invocation, enum method method,
                                 const char *rest)
{
    struct call call = {.method = method};
    call_path(&call, "/v1/hospitals");
    call_segment(&call, invocation->arguments[0]);
    call_path(&call, rest);
    return call;
}

static enum status edit(struct invocation *invocation, struct error *err)
{
    static const char *const members[] = {"code", "name", "parent", "closed"};
    struct call call = call_hospital(invocation, METHOD_PUT, "");
    call.json =
        json_pack("{so* so*}", "parent", option_text(invocation, "top") ? json_null() : NULL,
                  "closed", option_text(invocation, "reopen") ? json_false() : NULL);
    bool contradicts = false;
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *value = option_text(invocation, members[i]);
        contradicts |= value && json_object_get(call.json, members[i]);
        if (value)
            json_object_set_new(call.json, members[i], json_of_argument(value));
    }
    if (json_object_size(call.json) && !contradicts)
        return client_show(invocation, &call, show_one, err);
    call_free(&call);
    return command_misused(
        invocation, err,
        "give --code, --name, --parent or else --top, or --closed or else --reopen");
}

static enum status unalias(struct invocation *invocation, struct error *err)
{
    struct call call = call_hospital(invocation, METHOD_DELETE, "/aliases");
    call_segment(&call, invocation->arguments[1]);
    return client_show(invocation, &call, show_one, err);
}

static enum status join(struct invocation *invocation, struct error *err)
{
    struct call call = call_hospital(invocation, METHOD_POST, "/join");
    call.json = json_pack("{so}", "into", json_of_argument(invocation->arguments[1]));
    return client_show(invocation, &call, show_moved, err);
}

static enum status unjoin(struct invocation *invocation, struct error *err)
{
    struct call call = call_hospital(invocation, METHOD_DELETE, "/join");
    return client_show(invocation, &call, show_returned, err);
}

const struct command hospital_list_command = {
    .name = "hospital list",
    .summary = "list the hospitals, with their codes, names, parents and aliases",
    .options =
        (const struct command_option[]){
            {"under", "HOSPITAL", "only this one, and those below it", .param = "under"},
            {0},
        },
    .run = list,
};

const struct command hospital_add_command = {
    .name = "hospital add",
    .arguments = "CODE NAME [ALIAS...]",
    .summary = "say that a code and a name are one hospital",
    .details =
        "Records may have brought the code or the name already. It is refused if any of the\n"
        "texts is another hospital's: see `hospital edit` and `hospital join`.\n\n"
        "  suifang hospital add 470100018 城关镇卫生院 城关卫生院\n"
        "  suifang hospital add 470100018001 东村 --parent 城关镇卫生院",
    .options =
        (const struct command_option[]){
            {"parent", "HOSPITAL", .help = "the hospital that it is directly below"},
            {0},
        },
    .run = add,
};

const struct command hospital_import_command = {
    .name = "hospital import",
    .arguments = "FILE",
    .summary = "load the tree of hospitals from a CSV file or a workbook",
    .details = "Its headings are code, name and parent, or township and village, in English or\n"
               "Chinese. It is stored whole or not at all, and loading it again is harmless.\n\n"
               "  suifang hospital import 机构.xlsx --dry-run",
    .options =
        (const struct command_option[]){
            {"dry-run", NULL, "show what would change, and store nothing", .param = "dry_run"},
            {0},
        },
    .run = import,
};

const struct command hospital_edit_command = {
    .name = "hospital edit",
    .arguments = "HOSPITAL",
    .summary = "rename, move, close or reopen a hospital",
    .details = "An old code or name stays as an alias.",
    .options =
        (const struct command_option[]){
            {"code", "CODE", .help = "its new code"},
            {"name", "NAME", .help = "its new name"},
            {"parent", "HOSPITAL", .help = "move it, with all below it, to below this one"},
            {"top", NULL, .help = "move it to the top of the tree"},
            {"closed", "DATE", .help = "its last day; visits dated later are refused"},
            {"reopen", NULL, .help = "take its closing back"},
            {0},
        },
    .run = edit,
};

const struct command hospital_alias_command = {
    .name = "hospital alias",
    .arguments = "HOSPITAL ALIAS...",
    .summary = "add other ways of writing a hospital",
    .run = alias,
};

const struct command hospital_unalias_command = {
    .name = "hospital unalias",
    .arguments = "HOSPITAL ALIAS",
    .summary = "remove an alias; stored records stay where they are",
    .run = unalias,
};

const struct command hospital_join_command = {
    .name = "hospital join",
    .arguments = "HOSPITAL INTO",
    .summary = "make the first hospital part of the second",
    .details = "Records that both hold become one. The tokens of either then work for the whole.\n"
               "If it is interrupted, it resumes by itself.\n\n"
               "  suifang hospital join 城关镇卫生院 470100018",
    .run = join,
};

const struct command hospital_unjoin_command = {
    .name = "hospital unjoin",
    .arguments = "HOSPITAL",
    .summary = "undo a join, giving the hospital its records back",
    .run = unjoin,
};
