#include "cli/commands.h"
#include "cli/outcome_text.h"

const struct command record_versions_command = {
    .name = "record versions",
    .arguments = "ID",
    .summary = "list a record's versions, oldest first",
    .details = "ID is as a write's reply or `history --json` gives it. --json has every field.",
    .route = "GET /v1/records/{}/versions",
    .table =
        TABLE_OF("versions", "version written author voided systolic diastolic heart_rate weight "
                             "fasting_glucose event title reason moved_to"),
};

const struct command record_restore_command = {
    .name = "record restore",
    .arguments = "ID VERSION",
    .summary = "bring back a version that was corrected or voided",
    .details = "Its values become a new version, so nothing is lost.",
    .options =
        (const struct command_option[]){
            {"reason", "TEXT", "why; it is needed, and is kept", "reason", false},
            {"on-conflict", "reject|keep", "if another record has taken a voided one's place",
             "on_conflict", false},
            {0},
        },
    .needs_reason = true,
    .route = "POST /v1/records/{}/restore?version={}",
    .show = outcome_text_print,
};
