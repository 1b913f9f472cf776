#include "query/stats.h"

#include <stdlib.h>

#include "base/thread.h"
#include "query/stats_json.h"
#include "store/audit/note.h"

enum { CACHE_LINE_BYTES = 64 };

struct stats {
    struct stats_plan plan;
    struct stats_part total;
};

struct worker {
    struct stats_part part;
    uint8_t apart[CACHE_LINE_BYTES]; /* so that two workers never write to one line */
};

/* NULL unless the query is about one item. */
static const struct dataset *only_item(struct database *db, const struct scan_query *query)
{
    for (size_t i = 0; !query->item && i < query->condition_count; i++)
        if (query->conditions[i].op == SCAN_EQUAL && bytes_is(query->conditions[i].column, "item"))
            return schema_find(db->schema, query->conditions[i].value);
    return query->item;
}

enum status stats_open(struct database *db, const struct stats_question *question,
                       struct scan_query *query, struct stats **stats, struct error *err)
{
    struct stats *made = mem_zeroed(1, sizeof *made);
    if (stats_plan_make(&made->plan, db, only_item(db, query), question, err) != ST_OK) {
        stats_close(made);
        return err->status;
    }
    stats_part_start(&made->total, &made->plan);
    /* With nothing to group by there is one row, even of no records. */
    if (!made->plan.grouping_count)
        map_add(&made->total.groups, BYTES_NONE, NULL);
    query->fields = buffer_bytes(&made->plan.fields);
    query->order = SCAN_STORED;
    *stats = made;
    return ST_OK;
}

void stats_close(struct stats *stats)
{
    if (!stats)
        return;
    stats_part_free(&stats->total);
    stats_plan_free(&stats->plan);
    free(stats);
}

static enum status take_row(void *context, size_t worker, const struct scan_row *row,
                            struct error *err)
{
    struct worker *workers = context;
    return stats_part_add(&workers[worker].part, row, err);
}

static enum status end_patient(void *context, size_t worker, struct error *err)
{
    (void)err;
    struct worker *workers = context;
    stats_part_end_patient(&workers[worker].part);
    return ST_OK;
}

static bool names_people(const struct stats_plan *plan)
{
    for (size_t i = 0; i < plan->grouping_count; i++)
        if (plan->groupings[i].kind == BY_PATIENT)
            return true;
    for (size_t item = 0; item < DATASET_LIMIT; item++) {
        for (size_t i = 0; plan->items[item] && i < plan->input_count; i++) {
            const struct field *field = plan->items[item]->sources[i].column.field;
            if (field && field->type == TYPE_TEXT &&
                !field_set_has(&plan->items[item]->dataset->anonymous, field->number))
                return true;
        }
    }
    return false;
}

enum status stats_gather(struct stats *stats, struct scan *scan, struct error *err)
{
    struct worker workers[THREAD_WORKERS_MAX];
    size_t count = thread_workers();
    for (size_t i = 0; i < count; i++)
        stats_part_start(&workers[i].part, &stats->plan);
    if (names_people(&stats->plan))
        audit_note_bulk();
    struct scan_visitor visitor = {.row = take_row, .patient_end = end_patient, .context = workers};
    enum status st = scan_visit(scan, &visitor, err);

    struct buffer written = {0};
    for (size_t i = 0; i < count; i++) {
        if (st == ST_OK) {
            written.len = 0;
            stats_part_write(&workers[i].part, &written);
            st = stats_part_merge(&stats->total, buffer_bytes(&written), err);
        }
        stats_part_free(&workers[i].part);
    }
    buffer_free(&written);
    return st;
}

enum status stats_render(const struct stats *stats, struct buffer *out, struct error *err)
{
    return stats_json_write(&stats->total, out, err);
}
