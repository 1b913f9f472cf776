/* Erasing and restricting patients. */
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static const struct command_option reason_option[] = {
    {"reason", "TEXT", "why; it is needed, and is kept, so name nobody in it", "reason", false},
    {0},
};

static void show_change(const json_t *reply)
{
    const json_t *merged = json_object_get(reply, "merged");
    json_t *rows = json_pack("[O]", reply);
    output_rows(rows, "patient state records");
    json_decref(rows);
    for (size_t i = 0; i < json_array_size(merged); i++)
        output_line(stdout, "Also erased, having been merged into it: %s",
                    json_string_value(json_array_get(merged, i)));
}

static enum status change(struct invocation *invocation, enum method method, const char *ending,
                          struct error *err)
{
    if (!option_text(invocation, "reason"))
        return command_misused(invocation, err, "%s needs --reason", invocation->command->name);
    struct call call = {.method = method};
    call_path(&call, "/v1/patients");
    call_segment(&call, invocation->arguments[0]);
    call_path(&call, ending);
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_change, err);
}

static enum status erase(struct invocation *invocation, struct error *err)
{
    return change(invocation, METHOD_DELETE, "", err);
}

static enum status erase_lift(struct invocation *invocation, struct error *err)
{
    return change(invocation, METHOD_DELETE, "/erasure", err);
}

static enum status restrict_one(struct invocation *invocation, struct error *err)
{
    return change(invocation, METHOD_PUT, "/restriction", err);
}

static enum status restrict_lift(struct invocation *invocation, struct error *err)
{
    return change(invocation, METHOD_DELETE, "/restriction", err);
}

static void show_list(const json_t *reply)
{
    json_t *patients = json_object_get(reply, "patients");
    for (size_t i = 0; i < json_array_size(patients); i++) {
        json_t *patient = json_array_get(patients, i);
        const json_t *events = json_object_get(patient, "events");
        json_object_update(patient, json_array_get(events, json_array_size(events) - 1));
    }
    if (json_array_size(patients))
        output_rows(patients, "patient state time author reason");
    else
        output_line(stderr, "No patients.");
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/withheld");
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_list, err);
}

const struct command erase_command = {
    .name = "erase",
    .arguments = "PATIENT",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "remove a patient from the store's files, for good",
    .details = "PATIENT is a resident ID number or a handle. Every record, version and attachment\n"
               "goes, as do the identities merged into it, and new records are refused. It cannot\n"
               "be undone, and earlier backups still hold the patient. Where the records must be\n"
               "kept by law, use suifang restrict.",
    .options = reason_option,
    .run = erase,
};

const struct command erase_lift_command = {
    .name = "erase lift",
    .arguments = "PATIENT",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "accept new records for an erased patient; nothing comes back",
    .options = reason_option,
    .run = erase_lift,
};

const struct command restrict_command = {
    .name = "restrict",
    .arguments = "PATIENT",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "keep a patient's records, but out of every read and report",
    .details = "PATIENT is a resident ID number or a handle. New records are refused meanwhile.",
    .options = reason_option,
    .run = restrict_one,
};

const struct command restrict_lift_command = {
    .name = "restrict lift",
    .arguments = "PATIENT",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "bring a restricted patient's records back into use",
    .options = reason_option,
    .run = restrict_lift,
};

const struct command withheld_command = {
    .name = "withheld",
    .summary = "list the patients who are restricted or erased",
    .options =
        (const struct command_option[]){
            {"state", "STATE", "only restricted, erasing, erased or lifted", .param = "state"},
            {0},
        },
    .run = list,
};
