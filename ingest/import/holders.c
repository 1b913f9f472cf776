#include "ingest/import/holders.h"

#include <stdio.h>

#include "schema/json.h"
#include "store/catalogue.h"

#define HOLDER_KIND PLACEMENT_KIND "_import"

void holder_claim(struct txn *txn, uint32_t import)
{
    if (!store_is_clustered(txn_store(txn)))
        return;
    json_t *document = json_pack("{ss}", "node", peers_own_name(txn_store(txn))->text);
    catalogue_put(txn, HOLDER_KIND, CATALOGUE_NUMBER(import), document);
    json_decref(document);
}

/* Takes over `document`, which is NULL if there was none. */
static struct node_name other_in(struct store *store, json_t *document)
{
    struct node_name node = node_name_of(json_bytes(json_object_get(document, "node")));
    json_decref(document);
    return node_name_equal(&node, peers_own_name(store)) ? (struct node_name){""} : node;
}

enum status holder_confirm(struct txn *txn, uint32_t import, struct error *err)
{
    json_t *document = NULL;
    enum status st = catalogue_get_in(txn, HOLDER_KIND, CATALOGUE_NUMBER(import), &document, err);
    struct node_name other = other_in(txn_store(txn), document);
    if (*other.text)
        return error_set(err, ST_CONFLICT, "node %s has taken import %u over", other.text, import);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

enum status holder_find_other(struct store *store, uint32_t import, struct node_name *node,
                              struct error *err)
{
    json_t *document = NULL;
    enum status st =
        store_is_clustered(store)
            ? catalogue_get(store, HOLDER_KIND, CATALOGUE_NUMBER(import), &document, err)
            : ST_OK;
    *node = other_in(store, document);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

bool holder_is_up(struct store *store, const struct node_name *node)
{
    struct peer_calls calls = peers_calls_to_all(store, &(struct peer_call){0});
    bool is_up = false;
    for (size_t i = 0; i < calls.count; i++)
        is_up |= node_name_equal(&calls.each[i].node, node);
    peer_calls_free(&calls);
    return is_up;
}

static enum status read_reply(const struct peer_call *call, json_t *working, struct error *err)
{
    if (call->result.status == ST_UNAVAILABLE)
        return ST_OK;
    if (call->result.status != ST_OK) {
        *err = call->result;
        return err->status;
    }
    json_t *part = json_loadb((const char *)call->reply.data, call->reply.len, 0, NULL);
    return json_object_update_new(working, part) == 0 ? ST_OK : peers_malformed(err);
}

enum status holders_list_working(struct store *store, json_t **working, struct error *err)
{
    struct peer_calls calls =
        peers_calls_to_all(store, &(struct peer_call){.procedure = CALL_LIST_IMPORTS});
    enum status st = peers_call(store, calls.each, calls.count, err);
    if (st == ST_UNAVAILABLE)
        st = peers_await_ready(store, err); /* or it is this node that is cut off */
    *working = json_object();
    for (size_t i = 0; st == ST_OK && i < calls.count; i++)
        st = read_reply(&calls.each[i], *working, err);
    peer_calls_free(&calls);
    return st;
}

enum { NUMBER_SIZE = sizeof "4294967295" };

static const char *number_text(char text[NUMBER_SIZE], uint32_t import)
{
    snprintf(text, NUMBER_SIZE, "%u", import);
    return text;
}

void working_add(json_t *working, uint32_t import, json_t *progress)
{
    json_object_set_new(working, number_text((char[NUMBER_SIZE]){0}, import), progress);
}

json_t *working_progress(const json_t *working, uint32_t import)
{
    return json_object_get(working, number_text((char[NUMBER_SIZE]){0}, import));
}
