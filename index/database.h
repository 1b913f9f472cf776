/* database.h: a store, with the datasets that give its bytes meaning and the indexes kept on it.
 * This is what ingest, queries and routes are handed. */
#ifndef INDEX_DATABASE_H
#define INDEX_DATABASE_H
#include "store/store.h"

struct database {
    struct schema *schema;
    struct store *store;
    struct survivors *survivors;
    struct hierarchy_cache *hierarchy;
    struct jobs *jobs;
    struct indexes *indexes;
    struct statistics *statistics;
};

MUST_CHECK enum status database_open(const struct store_options *options, struct database **db,
                                     struct error *err);
void database_close(struct database *db); /* on the terms of store_close */
#endif
