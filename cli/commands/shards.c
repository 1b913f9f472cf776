#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"

static json_t *node_row(const json_t *node)
{
    const char *state = !flag_member(node, "up")     ? "down"
                        : flag_member(node, "ready") ? "up"
                                                     : "not ready";
    const char *drain = flag_member(node, "drained")    ? "drained"
                        : flag_member(node, "draining") ? "draining"
                                                        : "";
    const char *leader = flag_member(node, "leader") ? "leader" : "";
    json_t *row = json_deep_copy(node);
    json_object_set(row, "node", json_object_get(node, "name"));
    json_object_set_new(row, "state",
                        json_sprintf("%s%s%s%s%s", locale_text(state), *leader ? ", " : "",
                                     locale_text(leader), *drain ? ", " : "", locale_text(drain)));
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
        buffer_printf(&names, "%s%s", i ? ", " : "", text_member(standby, "node"));
        if (state && strcmp(state, "ready") != 0)
            buffer_printf(&names, " (%s)", locale_text(state));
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
    if (!flag_member(reply, "settled"))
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

static enum status drain(struct invocation *invocation, struct error *err)
{
    bool cancels = option_text(invocation, "cancel");
    struct call call =
        call_route(invocation, cancels ? "DELETE /v1/nodes/{}/drain" : "POST /v1/nodes/{}/drain");
    if (!cancels && option_text(invocation, "no-wait"))
        call_param(&call, "wait", "false");
    return client_show(invocation, &call, show_shards, err);
}

static enum status compression(struct invocation *invocation, struct error *err)
{
    if (invocation->argument_count == 1)
        return command_misused(invocation, err, "give an item and a codec, or neither");
    struct call call = call_route(invocation, "GET /v1/compression/{}");
    if (invocation->argument_count) {
        call.method = METHOD_PUT;
        call.json = json_pack("{so?}", "codec", json_string(invocation->arguments[1]));
    }
    return client_show(invocation, &call, NULL, err);
}

const struct command shards_command = {
    .name = "shards",
    .summary = "show each shard's size, load and forecast, and the balancer's plan",
    .details =
        "Load and forecast are reads and writes a second, as a running server measures them.\n"
        "In a cluster it shows the nodes too, and each shard's owner, standby and lag in entries.",
    .route = "GET /v1/shards",
    .show = show_shards,
};

const struct command shards_split_command = {
    .name = "shards split",
    .arguments = "ID",
    .summary = "split a shard in two, while it is in use",
    .route = "POST /v1/shards/{}/split",
    .show = show_shards,
};

const struct command shards_compact_command = {
    .name = "shards compact",
    .arguments = "[ID]",
    .summary = "rewrite one shard or all, to give back free space and apply the codecs",
    .route = "POST /v1/shards/{}/compact",
    .show = show_shards,
};

const struct command shards_compression_command = {
    .name = "shards compression",
    .arguments = "[ITEM CODEC]",
    .summary = "show or set how each item is stored: none, lz4 or zstd",
    .details =
        "A codec holds for what is written from then on. Run suifang shards compact to apply\n"
        "it to the rest, and to train zstd's dictionary.",
    .table = TABLE_OF("items", "item codec"),
    .run = compression,
};

const struct command shards_move_command = {
    .name = "shards move",
    .arguments = "ID NODE",
    .summary = "make another node of a cluster the owner of a shard, while it is in use",
    .route = "POST /v1/shards/{}/move?node={}",
    .show = show_shards,
};

static const struct command_option drain_options[] = {
    {"no-wait", .help = "return at once, while the shards are still moving"},
    {"cancel", .help = "let the node take its share again"},
    {0},
};

const struct command shards_drain_command = {
    .name = "shards drain",
    .arguments = "NODE",
    .summary = "move every shard off a node of a cluster, so that it can be taken away",
    .details = "A drained node is forgotten once it has stopped. Drain one that is dead, too.",
    .options = drain_options,
    .run = drain,
};

const struct command drain_command = {
    .name = "drain",
    .arguments = "NODE",
    .summary = "the same as shards drain",
    .options = drain_options,
    .run = drain,
};
