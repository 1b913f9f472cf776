#include "cli/commands.h"
#include "cli/output.h"

/* The reply is a list of jobs, or one. */
static void show(const json_t *reply)
{
    const json_t *list = json_object_get(reply, "jobs");
    json_t *jobs = list ? json_deep_copy(list) : json_pack("[o]", json_deep_copy(reply));
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *job = json_array_get(jobs, i);
        const json_t *progress = json_object_get(job, "progress");
        json_int_t done = integer_member(progress, "done");
        json_int_t total = integer_member(progress, "total");
        if (total)
            json_object_set_new(job, "percent", json_integer(100 * done / total));
        json_object_set(job, "detail", json_object_get(json_object_get(job, "error"), "detail"));
    }
    output_rows(jobs,
                "job kind subject state percent waits_for created finished node author detail");
    json_decref(jobs);
}

const struct command jobs_command = {
    .name = "jobs",
    .summary = "list long work, such as imports and index builds, newest first",
    .route = "GET /v1/jobs",
    .show = show,
};

const struct command jobs_show_command = {
    .name = "jobs show",
    .arguments = "ID",
    .summary = "print how one job stands",
    .route = "GET /v1/jobs/{}",
    .show = show,
};

const struct command jobs_cancel_command = {
    .name = "jobs cancel",
    .arguments = "ID",
    .summary = "ask a job to stop",
    .details =
        "What it has stored stays. Cancelling an index's build drops the index. An erasure,\n"
        "a join or an unjoin cannot be cancelled.",
    .route = "DELETE /v1/jobs/{}",
    .show = show,
};
