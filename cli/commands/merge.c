#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static const struct command_option reason_option[] = {
    {"reason", "TEXT", "why; it is needed, and is kept", "reason", false},
    {0},
};

static void show_counts(const json_t *reply)
{
    json_t *rows = json_pack("[O]", reply);
    output_rows(rows, "patient into moved folded conflicting");
    json_decref(rows);
}

/* With a second argument it merges, and without one it parts. */
static enum status change(struct invocation *invocation, struct error *err)
{
    const char *into = invocation->argument_count == 2 ? invocation->arguments[1] : NULL;
    if (!option_text(invocation, "reason"))
        return command_misused(invocation, err, "%s needs --reason", invocation->command->name);
    if (!text_is_utf8(bytes_of(into)))
        return command_misused(invocation, err, "SURVIVOR is not UTF-8");
    struct call call = {.method = into ? METHOD_POST : METHOD_DELETE,
                        .json = into ? json_pack("{ss}", "into", into) : NULL};
    call_path(&call, "/v1/patients");
    call_segment(&call, invocation->arguments[0]);
    call_path(&call, "/merge");
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_counts, err);
}

static void show_list(const json_t *reply)
{
    output_rows(json_object_get(reply, "merges"), "patient into time author reason");
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/merges");
    return client_show(invocation, &call, show_list, err);
}

const struct command merge_command = {
    .name = "merge",
    .arguments = "PATIENT SURVIVOR",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "make two identities of one person one patient",
    .details = "Each is a resident ID number or a handle. The first one's records move to the\n"
               "second, as does whatever is sent under it later.",
    .options = reason_option,
    .run = change,
};

const struct command merge_list_command = {
    .name = "merge list",
    .summary = "list the identities that are merged",
    .run = list,
};

const struct command merge_undo_command = {
    .name = "merge undo",
    .arguments = "PATIENT",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "give a merged identity back every record that came under it",
    .options = reason_option,
    .run = change,
};
