/* decide.h: what becomes of a record that is sent. Batches and imports both end here. */
#ifndef INGEST_WRITE_DECIDE_H
#define INGEST_WRITE_DECIDE_H
#include "ingest/write/entry.h"

/* Lists the changes for `count` sorted entries, and puts each one's outcome at its item's tag. */
MUST_CHECK enum status decide_entries(struct database *db, struct txn *txn,
                                      const struct write_options *options,
                                      const struct sort_item *items, size_t count,
                                      struct outcome *outcomes, struct error *err);

/* What `options` ask for a record of that item: never ON_CONFLICT_DEFAULT. */
enum on_conflict decide_conflict_mode(const struct database *db,
                                      const struct write_options *options, unsigned item);

/* Stores the items by calling `store`, which runs a brief transaction. One that gives up, as
 * ST_TOO_LARGE, is tried again in halves, so that other writes never wait long. */
typedef enum status (*decide_piece)(void *context, const struct sort_item *items, size_t count,
                                    struct error *err);
MUST_CHECK enum status decide_in_pieces(decide_piece store, void *context,
                                        const struct sort_item *items, size_t count,
                                        struct error *err);
#endif
