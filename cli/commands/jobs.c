#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static void show_rows(json_t *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *job = json_array_get(jobs, i);
        const json_t *progress = json_object_get(job, "progress");
        json_int_t done = json_integer_value(json_object_get(progress, "done"));
        json_int_t total = json_integer_value(json_object_get(progress, "total"));
        if (total)
            json_object_set_new(job, "percent", json_integer(100 * done / total));
        json_object_set(job, "detail", json_object_get(json_object_get(job, "error"), "detail"));
    }
    output_rows(jobs,
                "job kind subject state percent waits_for created finished node author detail");
    json_decref(jobs);
}

static void show_list(const json_t *reply)
{
    show_rows(json_deep_copy(json_object_get(reply, "jobs")));
}

static void show_one(const json_t *reply)
{
    show_rows(json_pack("[o]", json_deep_copy(reply)));
}

static enum status run(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = invocation->command == &jobs_cancel_command ? METHOD_DELETE
                                                                              : METHOD_GET};
    call_path(&call, "/v1/jobs");
    if (invocation->argument_count)
        call_segment(&call, invocation->arguments[0]);
    return client_show(invocation, &call, invocation->argument_count ? show_one : show_list, err);
}

const struct command jobs_command = {
    .name = "jobs",
    .summary = "list long work, such as imports and index builds, newest first",
    .run = run,
};

const struct command jobs_show_command = {
    .name = "jobs show",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "print how one job stands",
    .run = run,
};

const struct command jobs_cancel_command = {
    .name = "jobs cancel",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "ask a job to stop",
    .details = "What it has stored stays. Cancelling an index's build drops the index. An erasure\n"
               "cannot be cancelled.",
    .run = run,
};
