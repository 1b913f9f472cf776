#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"

static const struct command_option reason_option[] = {
    {"reason", "TEXT", "why; it is needed, and is kept", "reason", false},
    {0},
};

static enum status merge(struct invocation *invocation, struct error *err)
{
    if (!text_is_utf8(bytes_of(invocation->arguments[1])))
        return command_misused(invocation, err, "SURVIVOR is not UTF-8");
    struct call call = call_route(invocation, "POST /v1/patients/{}/merge");
    call.json = json_pack("{ss}", "into", invocation->arguments[1]);
    return client_show(invocation, &call, NULL, err);
}

const struct command merge_command = {
    .name = "merge",
    .arguments = "PATIENT SURVIVOR",
    .summary = "make two identities of one person one patient",
    .details = "Each is a resident ID number or a handle. The first one's records move to the\n"
               "second, as does whatever is sent under it later.",
    .options = reason_option,
    .needs_reason = true,
    .table = TABLE_OF(NULL, "patient into moved folded conflicting"),
    .run = merge,
};

const struct command merge_list_command = {
    .name = "merge list",
    .summary = "list the identities that are merged",
    .route = "GET /v1/merges",
    .table = TABLE_OF("merges", "patient into time author reason"),
};

const struct command merge_undo_command = {
    .name = "merge undo",
    .arguments = "PATIENT",
    .summary = "give a merged identity back every record that came under it",
    .options = reason_option,
    .needs_reason = true,
    .route = "DELETE /v1/patients/{}/merge",
    .table = TABLE_OF(NULL, "patient into moved folded conflicting"),
};
