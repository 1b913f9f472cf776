/* check.h: reading a whole store to see that it is sound, in memory that does not grow with it.
 *
 * Walking verifies every block. Each row, version and spelling is decoded and unsealed. What the
 * records imply, which is their earlier versions, search terms and index entries, is added up as
 * hashes and held against the same sum over what is stored. Writes go on meanwhile.
 */
#ifndef QUERY_CHECK_H
#define QUERY_CHECK_H
#include "index/indexes.h"

/* `report` is {"shards", "patients", "records", "versions", "index_entries", "problems": [...]},
 * and the caller's to release. Damage is a problem, not a failure. ST_BUSY once `*give_up` is set.
 */
MUST_CHECK enum status check_database(struct database *db, const atomic_bool *give_up,
                                      json_t **report, struct error *err);
#endif
