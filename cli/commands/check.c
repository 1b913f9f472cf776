#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static void show(const json_t *report)
{
    const json_t *problems = json_object_get(report, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        output_line(stdout, "%s", json_string_value(json_array_get(problems, i)));
    if (!json_array_size(problems))
        output_line(stdout,
                    "The store is sound. Patients: %lld; records: %lld; versions: %lld; index "
                    "entries: %lld; attachments: %lld.",
                    integer_member(report, "patients"), integer_member(report, "records"),
                    integer_member(report, "versions"), integer_member(report, "index_entries"),
                    integer_member(report, "attachments"));
    if (json_object_get(report, "audit_head"))
        output_line(stdout, "The audit trail is whole. Entries: %lld; head: %s",
                    integer_member(report, "audit_entries"), text_member(report, "audit_head"));
}

static enum status check(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/check");
    enum status st = client_send(invocation, &call, err);
    if (st == ST_OK && invocation->json)
        output_reply(buffer_bytes(&call.reply));
    else if (st == ST_OK)
        show(call.document);
    if (st == ST_OK && !flag_member(call.document, "ok")) {
        error_set(err, ST_DAMAGED, "the store is damaged");
        st = error_hint(err,
                        "Restore it from a backup; or, if only an index that you made is at fault, "
                        "run suifang index rebuild.");
    }
    call_free(&call);
    return st;
}

const struct command check_command = {
    .name = "check",
    .summary = "verify every checksum, every index against its records, and the audit trail",
    .details =
        "It reads the whole store and changes no record. A server goes on working meanwhile.\n"
        "The exit status is 1 if anything is damaged.",
    .options =
        (const struct command_option[]){
            {"audit-head", "HEAD", "an earlier check's, which the trail must still hold",
             .param = "audit_head"},
            {0},
        },
    .run = check,
};
