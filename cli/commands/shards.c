#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static void show_shards(const json_t *reply)
{
    output_rows(json_object_get(reply, "shards"), "id first last records bytes load forecast node");
    const json_t *plan = json_object_get(reply, "plan");
    output_line(stdout, "%s", "");
    if (json_array_size(plan))
        output_rows(plan, "action shard reason");
    else
        output_line(stdout, "The balancer has nothing to do.");
}

/* `act` is done to the shard that is the first argument or, without one, to all. */
static enum status ask(struct invocation *invocation, const char *act, struct error *err)
{
    struct call call = {.method = act ? METHOD_POST : METHOD_GET};
    call_path(&call, "/v1/shards");
    if (invocation->argument_count)
        call_segment(&call, invocation->arguments[0]);
    if (act)
        call_segment(&call, act);
    return client_show(invocation, &call, show_shards, err);
}

static enum status list(struct invocation *invocation, struct error *err)
{
    return ask(invocation, NULL, err);
}

static enum status split(struct invocation *invocation, struct error *err)
{
    return ask(invocation, "split", err);
}

static enum status compact(struct invocation *invocation, struct error *err)
{
    return ask(invocation, "compact", err);
}

static void show_codecs(const json_t *reply)
{
    output_rows(json_object_get(reply, "items"), "item codec");
}

static enum status compression(struct invocation *invocation, struct error *err)
{
    if (invocation->argument_count == 1)
        return command_misused(invocation, err, "give an item and a codec, or neither");
    struct call call = {0};
    call_path(&call, "/v1/compression");
    if (invocation->argument_count) {
        call.method = METHOD_PUT;
        call_segment(&call, invocation->arguments[0]);
        call.json = json_pack("{so?}", "codec", json_string(invocation->arguments[1]));
    }
    return client_show(invocation, &call, show_codecs, err);
}

const struct command shards_command = {
    .name = "shards",
    .summary = "show each shard's size, load and forecast, and the balancer's plan",
    .details =
        "Load and forecast are reads and writes a second, as a running server measures them.",
    .run = list,
};

const struct command shards_split_command = {
    .name = "shards split",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "split a shard in two, while it is in use",
    .run = split,
};

const struct command shards_compact_command = {
    .name = "shards compact",
    .arguments = "[ID]",
    .most_arguments = 1,
    .summary = "rewrite one shard or all, to give back free space and apply the codecs",
    .run = compact,
};

const struct command shards_compression_command = {
    .name = "shards compression",
    .arguments = "[ITEM CODEC]",
    .most_arguments = 2,
    .summary = "show or set how each item is stored: none, lz4 or zstd",
    .details =
        "A codec holds for what is written from then on. Run suifang shards compact to apply\n"
        "it to the rest, and to train zstd's dictionary.",
    .run = compression,
};
