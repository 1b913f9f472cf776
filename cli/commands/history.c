#include "cli/commands.h"
#include "cli/output.h"

static void show(const json_t *page)
{
    const json_t *records = json_object_get(page, "records");
    const char *next = json_string_value(json_object_get(page, "next"));
    if (json_array_size(records))
        output_rows(records, "time item hospital name systolic diastolic heart_rate weight "
                             "fasting_glucose event title classification next_visit");
    else
        output_line(stderr, "No records.");
    if (next)
        output_line(stderr, "There are more. Raise --limit, or add --cursor %s", next);
}

const struct command history_command = {
    .name = "history",
    .arguments = "PATIENT",
    .summary = "show a patient's records, newest first",
    .details = "PATIENT is a resident ID number, or the handle that a record shows. --json has "
               "every field.\n\n"
               "  suifang history 110199195603120016 --from 2024 --labels zh",
    .options =
        (const struct command_option[]){
            {"item", "ITEM", "only this item, such as bp_reading", .param = "item"},
            {"hospital", "HOSPITAL", "only this hospital's records", .param = "hospital"},
            {"under", "HOSPITAL", "only this hospital's, and those below it", .param = "under"},
            {"from", "WHEN", "the first time, day, month or year", .param = "from"},
            {"to", "WHEN", "the last time, day, month or year", .param = "to"},
            {"order", "asc|desc", "oldest or newest first", .param = "order"},
            {"limit", "N", "how many to show (default 20, at most 1000)", .param = "limit"},
            {"offset", "N", "how many to skip", .param = "offset"},
            {"cursor", "CURSOR", "go on from an earlier page", .param = "cursor"},
            {"labels", "zh|en", "show labels in place of codes", .param = "labels"},
            {0},
        },
    .route = "GET /v1/patients/{}/records",
    .show = show,
};
