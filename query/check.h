/* check.h: reading a whole store to see that it is sound, in memory that does not grow with it.
 *
 * Walking verifies every block. Each row, version and spelling is decoded and unsealed. What the
 * records imply, which is their earlier versions, search terms and index entries, is added up as
 * hashes and held against the same sum over what is stored. Writes go on meanwhile.
 */
#ifndef QUERY_CHECK_H
#define QUERY_CHECK_H
#include "index/indexes.h"

/* `report` is {"shards", "patients", "records", "versions", "index_entries", "attachments",
 * "problems": [...]}, and the caller's to release. Damage is a problem, not a failure. ST_BUSY once
 * `*give_up` is set. In a cluster each node checks its own files (cluster/scatter/). */
MUST_CHECK enum status check_database(struct database *db, const atomic_bool *give_up,
                                      json_t **report, struct error *err);

/* Some shards that are on this node. */
struct check_request {
    struct database *db;
    const atomic_bool *give_up;
    const struct index_set *set; /* whose ready indexes are complete in the views */
    struct view **views;
    size_t count;
    bool are_copies; /* which may be ahead of the catalogue, or behind the attachments */
};

MUST_CHECK enum status check_views(const struct check_request *request, json_t **report,
                                   struct error *err);
#endif
