/* stats_part.h: the groups of some of the patients, to be merged with those of the others.
 *
 * A group's key has a word for each grouping, and then the bytes of those that are texts, whose
 * words are their lengths. It depends on nothing but the plan and the row.
 */
#ifndef QUERY_STATS_STATS_PART_H
#define QUERY_STATS_STATS_PART_H
#include "query/stats/groups.h"
#include "query/stats/stats_plan.h"
#include "records/hierarchy.h"

#define STATS_BLANK INT64_MAX /* as a word */

/* A group's counts. */
enum { GROUP_RECORDS, GROUP_PATIENTS, GROUP_COUNTS };

struct stats_part {
    const struct stats_plan *plan;
    const struct hierarchy *hierarchy;
    struct groups groups; /* with the summaries that the plan lists */
    uint64_t patient;     /* counts the patients, so that a group can tell a new one */
    struct buffer key;
    struct buffer member; /* the text of a list's member */
};

void stats_part_start(struct stats_part *part, const struct stats_plan *plan);
void stats_part_free(struct stats_part *part);

/* A patient's rows must come together, and be followed by stats_part_end_patient. */
MUST_CHECK enum status stats_part_add(struct stats_part *part, const struct scan_row *row,
                                      struct error *err);

static inline void stats_part_end_patient(struct stats_part *part)
{
    part->patient++;
}

/* Adds the encoded groups of a part that shares no patient with this one. */
MUST_CHECK enum status stats_part_merge(struct stats_part *part, struct bytes written,
                                        struct error *err);

static inline bool grouping_is_text(const struct stats_grouping *grouping)
{
    return grouping->kind == BY_TEXT || grouping->kind == BY_PATIENT ||
           grouping->kind == BY_EACH_ENTRY;
}
#endif
