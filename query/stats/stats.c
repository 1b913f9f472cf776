#include "query/stats/stats.h"

#include <stdlib.h>

#include "base/thread.h"
#include "query/scan/fold.h"
#include "query/scan/mask.h"
#include "query/stats/stats_json.h"
#include "records/audit/note.h"

enum { CACHE_LINE_BYTES = 64 };

struct stats {
    struct stats_plan plan;
    struct stats_part total;
    /* item + 1, or 0 | labels | top 6 | group_by and measures, sized | names its items | shape 8 */
    struct buffer question;
};

struct stats_worker {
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

static bool names_items(const struct scan_query *query)
{
    bool names = query->item;
    for (size_t i = 0; i < query->condition_count; i++) {
        const struct scan_condition *condition = &query->conditions[i];
        names |= bytes_is(condition->column, "item") &&
                 (condition->op == SCAN_EQUAL || condition->op == SCAN_IN);
    }
    return names;
}

/* The scan checks the fields that are named, but does not know that a list's groups need its first
 * member. */
static enum status check_masked_lists(const struct stats_plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->grouping_count; i++) {
        const struct stats_grouping *grouping = &plan->groupings[i];
        for (size_t item = 0; grouping->kind == BY_EACH_ENTRY && item < DATASET_LIMIT; item++) {
            const struct field *list =
                plan->items[item] ? plan->items[item]->sources[grouping->input].column.field : NULL;
            if (list && mask_check_member(list, &list->members[0], err) != ST_OK)
                return error_prefix(err, "in group_by");
        }
    }
    return ST_OK;
}

/* A part's words are ranks of codes and scaled numbers, which a change of dataset could move. */
static uint64_t shape_of(const struct stats_plan *plan)
{
    uint64_t shape = plan->grouping_count;
    for (const struct stats_input *input = plan->inputs; input < plan->inputs + plan->input_count;
         input++) {
        shape = bytes_hash(bytes_of(input->field->name), shape + input->decimals);
        for (size_t i = 0; i < input->codes.count; i++)
            shape = bytes_hash(input->codes.entries[i].key, shape);
    }
    return shape;
}

enum status stats_open(struct database *db, const struct stats_question *question,
                       struct scan_query *query, struct stats **stats, struct error *err)
{
    struct stats *made = mem_zeroed(1, sizeof *made);
    const struct dataset *item = only_item(db, query);
    if (stats_plan_make(&made->plan, db, item, question, err) != ST_OK ||
        (scope_is_anonymous(&query->scope) && check_masked_lists(&made->plan, err) != ST_OK)) {
        stats_close(made);
        return err->status;
    }
    if (!names_items(query))
        stats_plan_separate_items(&made->plan);
    buffer_add_varint(&made->question, item ? item->number + 1U : 0);
    buffer_add_varint(&made->question, question->labels);
    buffer_add(&made->question, KEY_BYTES(&question->top));
    buffer_add_sized(&made->question, question->group_by);
    buffer_add_sized(&made->question, question->measures);
    buffer_add_varint(&made->question, names_items(query));
    buffer_add_be(&made->question, shape_of(&made->plan), 8);
    stats_part_start(&made->total, &made->plan);
    /* With nothing to group by there is one row, even of no records. */
    if (!made->plan.grouping_count)
        groups_row(&made->total.groups, BYTES_NONE);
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
    buffer_free(&stats->question);
    free(stats);
}

static enum status take_row(void *context, size_t worker, const struct scan_row *row,
                            struct error *err)
{
    struct stats_worker *workers = context;
    return stats_part_add(&workers[worker].part, row, err);
}

static enum status end_patient(void *context, size_t worker, struct error *err)
{
    (void)err;
    struct stats_worker *workers = context;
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
            if (field && field->type == TYPE_TEXT && field->identifying)
                return true;
        }
    }
    return false;
}

static enum status read_plan(struct fold_run *job, struct stats_plan *plan, struct error *err)
{
    struct decoder *in = &job->question;
    unsigned item = (unsigned)decode_varint(in);
    struct stats_question question = {.labels = (enum labels)decode_varint(in)};
    decode_into(in, &question.top, sizeof question.top);
    question.group_by = decode_sized(in);
    question.measures = decode_sized(in);
    bool names = decode_varint(in);
    uint64_t shape = decode_be(in, 8);
    if (fold_check_read(in, err) != ST_OK ||
        stats_plan_make(plan, job->db, item ? schema_dataset(job->db->schema, item - 1) : NULL,
                        &question, err) != ST_OK)
        return err->status;
    if (!names)
        stats_plan_separate_items(plan);
    if (shape != shape_of(plan))
        return error_set(err, ST_BUSY, "could not aggregate while a dataset was being changed");
    return ST_OK;
}

static enum status gather_parts(struct fold_run *job, const struct stats_plan *plan,
                                struct error *err)
{
    struct stats_worker workers[THREAD_WORKERS_MAX];
    size_t count = thread_workers();
    for (size_t i = 0; i < count; i++)
        stats_part_start(&workers[i].part, plan);
    struct scan_visitor visitor = {.row = take_row, .patient_end = end_patient, .context = workers};
    enum status st = scan_visit(job->scan, &visitor, err);
    for (size_t i = 0; i < count; i++) {
        if (st == ST_OK) {
            groups_encode(&workers[i].part.groups, &job->part);
            st = fold_submit(job, err);
        }
        stats_part_free(&workers[i].part);
    }
    return st;
}

static enum status gather_here(struct fold_run *job, struct error *err)
{
    struct stats_plan plan = {0};
    enum status st = read_plan(job, &plan, err);
    if (st == ST_OK)
        st = gather_parts(job, &plan, err);
    stats_plan_free(&plan);
    return st;
}

static enum status merge_part(void *total, struct bytes part, struct error *err)
{
    return stats_part_merge(total, part, err);
}

const struct fold fold_stats = {"stats", gather_here, merge_part};

enum status stats_gather(struct stats *stats, struct scan *scan, struct error *err)
{
    if (names_people(&stats->plan))
        audit_note_bulk();
    return scan_fold(scan, &fold_stats, buffer_bytes(&stats->question), &stats->total, err);
}

enum status stats_render(const struct stats *stats, struct buffer *out, struct error *err)
{
    return stats_json_write(&stats->total, out, err);
}
