/* stats.h: aggregates, computed in each shard beside the data and then merged.
 *
 *     stats_open, stats_gather, stats_render, stats_close
 *
 * A patient lives in one shard, so results over different shards add up exactly, distinct patients
 * and percentiles included. Threads: one at a time.
 */
#ifndef QUERY_STATS_STATS_H
#define QUERY_STATS_STATS_H
#include "query/scan/scan.h"

enum {
    STATS_MAX_ASKED_GROUPINGS = 8,
    STATS_MAX_GROUPINGS = STATS_MAX_ASKED_GROUPINGS + 1, /* with the item */
    STATS_MAX_MEASURES = 32,
    STATS_MAX_GROUPS = 100000,
    STATS_MAX_TALLIES = 2000000, /* different values kept for percentiles, over all the groups */
};

/* Lists have commas between their members, and are borrowed until stats_close. */
struct stats_question {
    struct bytes group_by; /* as "hospital,month"; nothing gives one row */
    struct bytes measures; /* as "patients,avg(systolic)"; nothing means "count" */
    enum labels labels;
    struct hospital_key top; /* whose children `child` groups by, as in hierarchy_branch */
};

struct stats;

/* Reads the question, and sets the fields and order of `query` to suit it, until stats_close.
 * Unless the query names its items, what could not be pooled is grouped by item too. */
MUST_CHECK enum status stats_open(struct database *db, const struct stats_question *question,
                                  struct scan_query *query, struct stats **stats,
                                  struct error *err);
void stats_close(struct stats *stats);

/* Takes in every row of a scan of that query. ST_TOO_LARGE past the limits above. */
MUST_CHECK enum status stats_gather(struct stats *stats, struct scan *scan, struct error *err);

/* Appends a JSON array with an object for each group, in the order of the groups' values. */
MUST_CHECK enum status stats_render(const struct stats *stats, struct buffer *out,
                                    struct error *err);
#endif
