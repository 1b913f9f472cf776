#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static bool is_set(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static json_t *node_row(const json_t *node)
{
    const char *state = !is_set(node, "up") ? "down" : is_set(node, "ready") ? "up" : "not ready";
    const char *drain = is_set(node, "drained")    ? ", drained"
                        : is_set(node, "draining") ? ", draining"
                                                   : "";
    json_t *row = json_deep_copy(node);
    json_object_set(row, "node", json_object_get(node, "name"));
    json_object_set_new(
        row, "state",
        json_sprintf("%s%s%s", state, is_set(node, "leader") ? ", leader" : "", drain));
    return row;
}

/* With its standbys in one cell, and the lag of the furthest behind in another. */
static json_t *shard_row(const json_t *shard)
{
    const json_t *standbys = json_object_get(shard, "standbys");
    struct buffer names = {0};
    json_t *lag = NULL;
    for (size_t i = 0; i < json_array_size(standbys); i++) {
        const json_t *standby = json_array_get(standbys, i);
        const char *state = json_string_value(json_object_get(standby, "state"));
        json_t *own_lag = json_object_get(standby, "lag");
        buffer_printf(&names, "%s%s", i ? ", " : "",
                      json_string_value(json_object_get(standby, "node")));
        if (state && strcmp(state, "ready") != 0)
            buffer_printf(&names, " (%s)", state);
        if (json_is_integer(own_lag) && json_integer_value(own_lag) >= json_integer_value(lag))
            lag = own_lag;
    }
    json_t *row = json_deep_copy(shard);
    json_object_set(row, "owner", json_object_get(shard, "node"));
    json_object_set_new(row, "standby", json_string(buffer_text(&names)));
    json_object_set(row, "lag", lag);
    if (!json_object_get(row, "id"))
        json_object_set_new(row, "id", json_string("audit"));
    buffer_free(&names);
    return row;
}

static void show_as(const json_t *items, json_t *(*row_of)(const json_t *), const char *members)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_append_new(rows, row_of(json_array_get(items, i)));
    output_rows(rows, members);
    output_line(stdout, "%s", "");
    json_decref(rows);
}

static void show_cluster(const json_t *reply)
{
    json_t *shards = json_copy(json_object_get(reply, "shards"));
    json_array_append(shards, json_object_get(reply, "audit"));
    show_as(json_object_get(reply, "nodes"), node_row, "node state owned held bytes load capacity");
    show_as(shards, shard_row, "id first last records bytes load forecast owner standby lag state");
    json_decref(shards);
    if (!is_set(reply, "settled"))
        output_line(stdout, "The cluster has not settled: a node is away, or shards are moving.");
}

static void show_shards(const json_t *reply)
{
    if (json_object_get(reply, "nodes"))
        show_cluster(reply);
    else
        show_as(json_object_get(reply, "shards"), json_deep_copy,
                "id first last records bytes load forecast node");
    const json_t *plan = json_object_get(reply, "plan");
    if (json_array_size(plan))
        output_rows(plan, "action shard node reason");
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
    if (invocation->argument_count == 2)
        call_param(&call, "node", invocation->arguments[1]);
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

static enum status move(struct invocation *invocation, struct error *err)
{
    return ask(invocation, "move", err);
}

static enum status drain(struct invocation *invocation, struct error *err)
{
    bool cancels = option_text(invocation, "cancel");
    struct call call = {.method = cancels ? METHOD_DELETE : METHOD_POST};
    call_path(&call, "/v1/nodes");
    call_segment(&call, invocation->arguments[0]);
    call_segment(&call, "drain");
    if (!cancels && option_text(invocation, "no-wait"))
        call_param(&call, "wait", "false");
    return client_show(invocation, &call, show_shards, err);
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
        "Load and forecast are reads and writes a second, as a running server measures them.\n"
        "In a cluster it shows the nodes too, and each shard's owner, standby and lag in entries.",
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

const struct command shards_move_command = {
    .name = "shards move",
    .arguments = "ID NODE",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "make another node of a cluster the owner of a shard, while it is in use",
    .run = move,
};

static const struct command_option drain_options[] = {
    {"no-wait", .help = "return at once, while the shards are still moving"},
    {"cancel", .help = "let the node take its share again"},
    {0},
};

const struct command shards_drain_command = {
    .name = "shards drain",
    .arguments = "NODE",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "move every shard off a node of a cluster, so that it can be taken away",
    .details = "A drained node is forgotten once it has stopped. Drain one that is dead, too.",
    .options = drain_options,
    .run = drain,
};

const struct command drain_command = {
    .name = "drain",
    .arguments = "NODE",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "the same as shards drain",
    .options = drain_options,
    .run = drain,
};
