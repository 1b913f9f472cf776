#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"

/* One patient is shown by its handle, and more by their number. */
static json_t *patients_cell(const json_t *entry)
{
    json_t *patients = json_object_get(entry, "patients");
    if (json_object_get(entry, "bulk"))
        return json_string(locale_text("any"));
    if (json_array_size(patients) > 1)
        return json_sprintf("%zu %s", json_array_size(patients),
                            locale_is_chinese() ? "人" : "patients");
    return json_array_size(patients) ? json_incref(json_array_get(patients, 0)) : json_null();
}

static void show(const json_t *page)
{
    json_t *entries = json_object_get(page, "entries");
    const char *next = json_string_value(json_object_get(page, "next"));
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        json_object_set_new(entry, "patients", patients_cell(entry));
    }
    if (json_array_size(entries))
        output_rows(entries, "time author address action route status account import records "
                             "requests patients shared_history");
    else
        output_line(stderr, "No entries.");
    if (next)
        output_line(stderr, "There are more. Raise --limit, or add --cursor %s", next);
}

static enum status audit(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/audit");
    call_add_options(&call, invocation);
    call_param(&call, "bulk", option_text(invocation, "no-bulk") ? "false" : NULL);
    return client_show(invocation, &call, show, err);
}

const struct command audit_command = {
    .name = "audit",
    .summary = "show who read, wrote, exported or was refused what, newest first",
    .details = "A search by patient also finds imports, exports and other bulk work, which could\n"
               "have touched anyone. The actions are read, write, refused, export, import, undo,\n"
               "erase, restrict, lift, admin, session and lost.\n\n"
               "  suifang audit --patient 110199195603120016 --from 2024-03",
    .options =
        (const struct command_option[]){
            {"patient", "PATIENT", "a resident ID number or a handle", .param = "patient"},
            {"token", "ID", "a token's id, local or none", .param = "token"},
            {"user", "USERNAME", "only what this person did", .param = "user"},
            {"action", "ACTION", "only this action", .param = "action"},
            {"from", "WHEN", "the first time, day, month or year", .param = "from"},
            {"to", "WHEN", "the last time, day, month or year", .param = "to"},
            {.name = "no-bulk", .help = "leave out bulk work"},
            {"limit", "N", "how many to show (default 20, at most 1000)", .param = "limit"},
            {"cursor", "CURSOR", "go on from an earlier page", .param = "cursor"},
            {0},
        },
    .run = audit,
};
