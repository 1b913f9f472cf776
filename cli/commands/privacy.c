/* Erasing and restricting patients. */
#include "cli/commands.h"
#include "cli/output.h"

static const struct command_option reason_option[] = {
    {"reason", "TEXT", "why; it is needed, and is kept, so name nobody in it", "reason", false},
    {0},
};

static void show_change(const json_t *reply)
{
    const json_t *merged = json_object_get(reply, "merged");
    output_row(reply, "patient state records");
    for (size_t i = 0; i < json_array_size(merged); i++)
        output_line(stdout, "Also erased, having been merged into it: %s",
                    json_string_value(json_array_get(merged, i)));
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

const struct command erase_command = {
    .name = "erase",
    .arguments = "PATIENT",
    .summary = "remove a patient from the store's files, for good",
    .details = "PATIENT is a resident ID number or a handle. Every record, version and attachment\n"
               "goes, as do the identities merged into it, and new records are refused. It cannot\n"
               "be undone, and earlier backups still hold the patient. Where the records must be\n"
               "kept by law, use suifang restrict.",
    .options = reason_option,
    .needs_reason = true,
    .route = "DELETE /v1/patients/{}",
    .show = show_change,
};

const struct command erase_lift_command = {
    .name = "erase lift",
    .arguments = "PATIENT",
    .summary = "accept new records for an erased patient; nothing comes back",
    .options = reason_option,
    .needs_reason = true,
    .route = "DELETE /v1/patients/{}/erasure",
    .show = show_change,
};

const struct command restrict_command = {
    .name = "restrict",
    .arguments = "PATIENT",
    .summary = "keep a patient's records, but out of every read and report",
    .details = "PATIENT is a resident ID number or a handle. New records are refused meanwhile.",
    .options = reason_option,
    .needs_reason = true,
    .route = "PUT /v1/patients/{}/restriction",
    .show = show_change,
};

const struct command restrict_lift_command = {
    .name = "restrict lift",
    .arguments = "PATIENT",
    .summary = "bring a restricted patient's records back into use",
    .options = reason_option,
    .needs_reason = true,
    .route = "DELETE /v1/patients/{}/restriction",
    .show = show_change,
};

const struct command withheld_command = {
    .name = "withheld",
    .summary = "list the patients who are restricted or erased",
    .options =
        (const struct command_option[]){
            {"state", "STATE", "only restricted, erasing, erased or lifted", .param = "state"},
            {0},
        },
    .route = "GET /v1/withheld",
    .show = show_list,
};
