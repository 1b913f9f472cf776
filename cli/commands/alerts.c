#include "cli/commands.h"
#include "cli/output.h"

static void show(const json_t *reply)
{
    const json_t *alerts = json_object_get(reply, "alerts");
    if (json_array_size(alerts))
        output_rows(alerts, "name severity since message hint");
    else
        output_line(stdout, "No alert is raised.");
}

const struct command alerts_command = {
    .name = "alerts",
    .summary = "show what needs the operator's attention: disk, load, backups and faults",
    .details =
        "With no server running, only the disk and the last backup are judged, by the default\n"
        "limits. For patients who need attention, see suifang report alerts.",
    .route = "GET /v1/alerts",
    .show = show,
};
