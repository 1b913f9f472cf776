#include "ingest/import/holders.h"

#include "jobs/jobs.h"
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

enum status holder_find_other(struct store *store, uint32_t import, struct node_name *node,
                              struct error *err)
{
    json_t *document = NULL;
    enum status st =
        store_is_clustered(store)
            ? catalogue_get(store, HOLDER_KIND, CATALOGUE_NUMBER(import), &document, err)
            : ST_OK;
    *node = node_name_of(json_bytes(json_object_get(document, "node")));
    json_decref(document);
    if (node_name_equal(node, peers_own_name(store)) || !node_is_up(store, node))
        *node = (struct node_name){""};
    return st == ST_NOT_FOUND ? ST_OK : st;
}
