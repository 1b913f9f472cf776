#include "cli/client.h"
#include "cli/commands.h"
#include "cli/outcome_text.h"
#include "cli/output.h"

static struct call call_record(const struct invocation *invocation, enum method method,
                               const char *rest)
{
    struct call call = {.method = method};
    call_path(&call, "/v1/records");
    call_segment(&call, invocation->arguments[0]);
    call_path(&call, rest);
    call_add_options(&call, invocation);
    return call;
}

static void show_versions(const json_t *reply)
{
    output_rows(json_object_get(reply, "versions"),
                "version written author voided systolic diastolic heart_rate weight "
                "fasting_glucose event title reason moved_to");
}

static enum status versions(struct invocation *invocation, struct error *err)
{
    struct call call = call_record(invocation, METHOD_GET, "/versions");
    return client_show(invocation, &call, show_versions, err);
}

static enum status restore(struct invocation *invocation, struct error *err)
{
    if (!option_text(invocation, "reason"))
        return command_misused(invocation, err, "record restore needs --reason");
    struct call call = call_record(invocation, METHOD_POST, "/restore");
    call_param(&call, "version", invocation->arguments[1]);
    return client_show(invocation, &call, outcome_text_print, err);
}

const struct command record_versions_command = {
    .name = "record versions",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "list a record's versions, oldest first",
    .details = "ID is as a write's reply or `history --json` gives it. --json has every field.",
    .run = versions,
};

const struct command record_restore_command = {
    .name = "record restore",
    .arguments = "ID VERSION",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "bring back a version that was corrected or voided",
    .details = "Its values become a new version, so nothing is lost.",
    .options =
        (const struct command_option[]){
            {"reason", "TEXT", "why; it is needed, and is kept", "reason", false},
            {"on-conflict", "reject|keep", "if another record has taken a voided one's place",
             "on_conflict", false},
            {0},
        },
    .run = restore,
};
