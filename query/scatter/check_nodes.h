/* check_nodes.h: checking a cluster. The owners check the patients' shards of one snapshot, which
 * gives the figures. Then every node checks the other files that it holds, which gives only
 * problems: its copies as a standby, the catalogue and the audit trail.
 *
 *     CALL_CHECK         ready indexes (message.h) -> a report, as JSON
 *     CALL_CHECK_COPIES  nothing -> a report, as JSON
 */
#ifndef QUERY_SCATTER_CHECK_NODES_H
#define QUERY_SCATTER_CHECK_NODES_H
#include <jansson.h>
#include <stdatomic.h>

#include "index/database.h"

struct checker {
    struct database *db;
    const atomic_bool *give_up;
};

/* Before the cluster is started. `checker` must last until it is stopped. */
void checker_serve(struct checker *checker);

/* As check_database. Each problem names the node that found it. */
MUST_CHECK enum status check_nodes(struct database *db, json_t **report, struct error *err);
#endif
