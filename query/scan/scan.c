/* Gives a query's rows, in order or to a visitor, and keeps its place across pauses. */
#include "query/scan/scan.h"

#include <stdlib.h>

#include "base/thread.h"
#include "query/output/record_json.h"
#include "query/scan/execution.h"
#include "query/scan/position.h"
#include "query/scan/query_hooks.h"
#include "query/scan/runs.h"
#include "query/scan/scan_inside.h"
#include "records/audit/note.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"

enum {
    RESUMED_GATHER_LIMIT = 1 << 13, /* an export gathers again after every pause */
    FIRST_BEST = 32,                /* rows sorted out by the first pass, at least */
    BEST_GROWTH = 8,
    SORT_BYTES = 16 * MIB,
};

struct scan {
    struct arena arena;
    struct filter filter;
    uint64_t rows_wanted;
    size_t sort_limit; /* the rows that the next pass keeps */
    struct explanation explanation;
    struct buffer position;
    struct remote_scan *remote; /* if other nodes do the reading */
    const struct query_hooks *hooks;

    struct execution pull; /* open once it has views */
    bool was_paused, has_ended;
    struct runs *runs;
    struct scan_part part; /* open once it has an iterator */
    size_t shard;

    /* The rows that come next, if they had to be sorted. They outlast a pause, but then each is
     * read again. */
    struct sorter *best;
    bool sorts, best_is_stale;

    struct loader loader;
};

static size_t first_sort_limit(uint64_t rows_wanted)
{
    return rows_wanted ? MAX(rows_wanted, FIRST_BEST) : SIZE_MAX;
}

enum status scan_open(struct database *db, const struct scan_query *query, struct scan **scan,
                      struct error *err)
{
    struct scan *opened = mem_alloc(sizeof *opened);
    memset(opened, 0, offsetof(struct scan, loader));
    opened->rows_wanted = query->rows_wanted;
    opened->sort_limit = first_sort_limit(query->rows_wanted);
    loader_start(&opened->loader, &opened->filter);
    enum status st = filter_make(db, query, &opened->arena, &opened->filter, err);
    *scan = st == ST_OK ? opened : NULL;
    if (st != ST_OK) {
        scan_close(opened);
        return st;
    }
    if (opened->filter.has_patient)
        audit_note_patient(&opened->filter.id.patient, 0);
    opened->hooks = query_hooks_of(db->store);
    if (opened->hooks)
        opened->remote =
            opened->hooks->open(query, &opened->filter, &opened->explanation, &opened->arena);
    return ST_OK;
}

static enum status read_all(struct scan *scan, enum stage stage, part_consumer consume,
                            void *context, struct error *err)
{
    if (scan->filter.is_empty)
        return ST_OK;
    struct execution execution = {0};
    enum status st = execution_open(&execution, &scan->filter, &scan->explanation,
                                    (struct plan_request){.stage = stage}, err);
    if (st == ST_OK)
        st = execution_run_parts(&execution, consume, context, err);
    execution_close(&execution);
    return st;
}

static enum status visit_part(void *context, size_t worker, struct scan_part *part,
                              struct error *err)
{
    return part_visit(part, context, worker, err);
}

/* Figures over those of one name or number are about people, though it cannot say whom. */
static void note_figures(const struct scan *scan)
{
    if (scan->filter.identity_count && !scan->filter.has_patient)
        audit_note_bulk();
}

enum status scan_visit(struct scan *scan, const struct scan_visitor *visitor, struct error *err)
{
    struct scan_visitor copy = *visitor;
    note_figures(scan);
    return read_all(scan, TO_SHOW, visit_part, &copy, err);
}

enum status scan_fold(struct scan *scan, const struct fold *fold, struct bytes question,
                      void *context, struct error *err)
{
    if (fold != &fold_count) /* which comes with a page of the rows */
        note_figures(scan);
    if (scan->remote)
        return scan->hooks->fold(scan->remote, fold, question, context, err);
    struct fold_run job = {scan->filter.db, scan, decoder_of(question), {0}, fold->merge, context};
    return fold_run(fold, &job, err);
}

static enum status count_part(void *context, size_t worker, struct scan_part *part,
                              struct error *err)
{
    (void)worker;
    (void)err;
    uint64_t count = 0;
    while (part_next(part, TO_CHOOSE))
        count++;
    *(_Atomic uint64_t *)context += count;
    return ST_OK;
}

static enum status count_here(struct fold_run *job, struct error *err)
{
    _Atomic uint64_t total = 0;
    enum status st = read_all(job->scan, TO_CHOOSE, count_part, (void *)&total, err);
    return st == ST_OK ? fold_submit_sum(job, total, err) : st;
}

const struct fold fold_count = {"count", count_here, fold_merge_sum};

enum status scan_count(struct scan *scan, uint64_t *count, struct error *err)
{
    *count = 0;
    return scan_fold(scan, &fold_count, BYTES_NONE, count, err);
}

static struct sorter *new_sorter(const struct scan *scan, size_t limit)
{
    return sorter_new(store_folder(scan->filter.db->store), thread_workers(),
                      spill_threshold(SORT_BYTES), limit);
}

static enum status sort_part(void *context, size_t worker, struct scan_part *part,
                             struct error *err)
{
    const struct scan *scan = context;
    struct loader *loader = part->loader;
    struct buffer position = {0};
    struct buffer found = {0};
    enum status st = ST_OK;
    while (st == ST_OK && part_next(part, TO_CHOOSE)) {
        position.len = 0;
        position_add(loader->filter, &loader->row, &position);
        struct bytes key = buffer_bytes(&position);
        if (bytes_compare(key, scan_position(scan)) <= 0 || !sorter_wants(scan->best, worker, key))
            continue;
        loader->found.key = loader->row.key;
        found_encode(&loader->found, sorter_has_spilled(scan->best), &found);
        st = sorter_add(scan->best, worker, (struct pair){key, buffer_bytes(&found)}, err);
    }
    buffer_free(&found);
    buffer_free(&position);
    return st;
}

static void drop_best(struct scan *scan)
{
    sorter_free(scan->best);
    scan->best = NULL;
}

/* Each pass finds more rows than the last, in case the caller wants them all. */
static enum status sort_next_rows(struct scan *scan, struct error *err)
{
    scan->best = new_sorter(scan, scan->sort_limit);
    scan->best_is_stale = false;
    scan->explanation.sorted = true;
    enum status st = execution_run_parts(&scan->pull, sort_part, scan, err);
    if (st != ST_OK)
        drop_best(scan);
    else if (scan->sort_limit < SIZE_MAX / BEST_GROWTH)
        scan->sort_limit *= BEST_GROWTH;
    return st;
}

static void move_to(struct scan *scan, struct bytes position)
{
    scan->position.len = 0;
    buffer_add(&scan->position, position);
}

/* Each of the three ways to pull loads a row, or sets `has_ended`, or fails. */
static enum status pull_sorted(struct scan *scan, enum stage stage, struct error *err)
{
    struct shards *shards = &scan->pull.shards;
    while (loader_step(&scan->loader)) {
        struct pair next;
        if ((!scan->best && sort_next_rows(scan, err) != ST_OK) ||
            sorter_next(scan->best, &next, err) != ST_OK)
            return err->status;
        if (!next.key.len && !sorter_is_at_limit(scan->best))
            break;
        if (!next.key.len) {
            drop_best(scan);
            continue;
        }
        struct found found = found_decode(next.value);
        struct iter *records = shards_records(shards, shards_find(shards, &found.key.patient));
        move_to(scan, next.key);
        if (scan->best_is_stale || sorter_has_spilled(scan->best)
                ? loader_take_key(&scan->loader, &found.key, records, stage)
                : loader_take_found(&scan->loader, &found, records, stage))
            return ST_OK;
    }
    scan->has_ended = true;
    return ST_OK;
}

static enum status pull_merged(struct scan *scan, enum stage stage, struct error *err)
{
    struct execution *pull = &scan->pull;
    if (!scan->runs) {
        explain_order(&scan->explanation, &pull->plan);
        scan->runs = runs_open(&pull->plan, &pull->shards, &scan->loader,
                               buffer_bytes(&scan->position), &pull->arena);
    }
    struct bytes position;
    enum runs_result result = runs_next(scan->runs, stage, &position);
    if (result == RUNS_ROW)
        move_to(scan, position);
    scan->has_ended = result == RUNS_END;
    scan->sorts = result == RUNS_COSTLY;
    return scan->sorts ? pull_sorted(scan, stage, err) : ST_OK;
}

static enum status pull_stored(struct scan *scan, enum stage stage, struct error *err)
{
    struct execution *pull = &scan->pull;
    if (execution_prepare_parts(pull, err) != ST_OK)
        return err->status;
    for (; scan->shard < pull->shards.count; scan->shard++) {
        if (!scan->part.iter) {
            const struct rowkey *after = scan->position.len == ROWKEY_BYTES
                                             ? (const struct rowkey *)scan->position.data
                                             : NULL;
            size_t resumed = after ? shards_find(&pull->shards, &after->patient) : 0;
            scan->shard = MAX(scan->shard, resumed);
            if (scan->shard == pull->shards.count)
                break;
            if (scan->shard + 1 < pull->shards.count)
                gather_expect_patients(&pull->plan, pull->shards.views[scan->shard + 1]);
            part_open(&scan->part, &pull->work, &scan->loader, pull->shards.views[scan->shard],
                      scan->shard == resumed ? after : NULL);
            scan->explanation.scanned |= scan->part.access == ACCESS_SCAN;
        }
        if (part_next(&scan->part, stage)) {
            move_to(scan, KEY_BYTES(&scan->loader.row.key));
            return ST_OK;
        }
        if (part_close(&scan->part, err) != ST_OK)
            return err->status;
    }
    scan->has_ended = true;
    return ST_OK;
}

static enum status pull(struct scan *scan, enum stage stage, struct error *err)
{
    if (!scan->pull.shards.views) {
        struct plan_request request = {
            .stage = TO_SHOW, .pulls = true, .rows_wanted = scan->rows_wanted};
        if (execution_open(&scan->pull, &scan->filter, &scan->explanation, request, err) != ST_OK)
            return err->status;
        if (scan->was_paused && scan->filter.order != SCAN_SORTED)
            scan->pull.work.gather_limit = RESUMED_GATHER_LIMIT;
        scan->sorts |= !scan->pull.plan.source_count;
    }
    if (scan->filter.order != SCAN_SORTED)
        return pull_stored(scan, stage, err);
    return scan->sorts ? pull_sorted(scan, stage, err) : pull_merged(scan, stage, err);
}

static enum status advance(struct scan *scan, enum stage stage, struct error *err)
{
    scan->has_ended |= scan->filter.is_empty;
    if (scan->has_ended)
        return ST_OK;
    enum status st = pull(scan, stage, err);
    /* Damage makes a run end early, so a row from another may not be the next. */
    if (st == ST_OK && (scan->has_ended || scan->filter.order == SCAN_SORTED))
        st = shards_status(&scan->pull.shards, err);
    return st == ST_OK ? loader_status(&scan->loader, err) : st;
}

static enum status advance_remote(struct scan *scan, struct error *err)
{
    bool found = false;
    enum status st = scan->has_ended ? ST_OK
                                     : scan->hooks->next(scan->remote, &scan->position,
                                                         &scan->loader.row, &found, err);
    scan->has_ended = st == ST_OK && !found;
    scan->loader.tally.shared = scan->hooks->has_shared(scan->remote);
    return st;
}

enum status scan_next(struct scan *scan, const struct scan_row **row, struct error *err)
{
    enum status st = scan->remote ? advance_remote(scan, err) : advance(scan, TO_SHOW, err);
    *row = st == ST_OK && !scan->has_ended ? &scan->loader.row : NULL;
    if (*row)
        audit_note_patient(&(*row)->key.patient, 1);
    if (scan_has_shared(scan))
        audit_note_shared();
    return st;
}

enum status scan_skip(struct scan *scan, uint64_t count, struct error *err)
{
    enum status st = ST_OK;
    if (scan->remote && !scan->has_ended) {
        bool found = false;
        st =
            scan->hooks->skip(scan->remote, count, &scan->position, &scan->loader.row, &found, err);
        scan->has_ended = st == ST_OK && !found;
        return st;
    }
    for (; count && st == ST_OK && !scan->has_ended; count--)
        st = advance(scan, TO_CHOOSE, err);
    return st;
}

const struct scope *scan_scope(const struct scan *scan)
{
    return &scan->filter.scope;
}

bool scan_has_ended(const struct scan *scan)
{
    return scan->has_ended;
}

void scan_pause(struct scan *scan)
{
    struct error failure;
    if (scan->part.iter && part_close(&scan->part, &failure) != ST_OK)
        scan->loader.failure = failure; /* for the next call to report */
    if (scan->remote)
        scan->hooks->pause(scan->remote);
    runs_close(scan->runs);
    execution_close(&scan->pull);
    scan->runs = NULL;
    scan->shard = 0;
    scan->loader.has_patient = false;
    scan->was_paused = scan->best_is_stale = true;
}

void scan_close(struct scan *scan)
{
    if (!scan)
        return;
    scan_pause(scan);
    if (scan->explanation.tally.shared)
        audit_note_shared();
    if (scan->remote)
        scan->hooks->close(scan->remote);
    sorter_free(scan->best);
    loader_finish(&scan->loader);
    buffer_free(&scan->position);
    arena_free(&scan->arena);
    free(scan);
}

struct bytes scan_position(const struct scan *scan)
{
    return buffer_bytes(&scan->position);
}

void scan_resume(struct scan *scan, struct bytes position)
{
    struct buffer copy = {0}; /* it may be the scan's own */
    buffer_add(&copy, position);
    scan_pause(scan);
    drop_best(scan);
    buffer_free(&scan->position);
    scan->position = copy;
    scan->sort_limit = first_sort_limit(scan->rows_wanted);
    scan->was_paused = scan->has_ended = scan->sorts = false;
    if (scan->remote)
        scan->hooks->restart(scan->remote);
}

void scan_expect(struct scan *scan, uint64_t most_rows)
{
    scan->sort_limit = MIN(scan->sort_limit, first_sort_limit(most_rows));
}

enum status scan_confine(struct scan *scan, struct bytes position, const struct rowkey *key,
                         struct error *err)
{
    uint32_t home = patient_home(&key->patient);
    scan->sorts = scan->best_is_stale = true;
    if (!scan->best)
        scan->best = new_sorter(scan, SIZE_MAX);
    if (view_has_home(snapshot_view(&scan->filter.snapshot->shards, home), home) &&
        filter_key(&scan->filter, key) && bytes_compare(position, scan_position(scan)) > 0)
        return sorter_add(scan->best, 0, (struct pair){position, KEY_BYTES(key)}, err);
    return ST_OK;
}

void scan_render(const struct scan *scan, enum labels labels, struct buffer *out)
{
    const struct scan_row *row = &scan->loader.row;
    const struct selection *selection = filter_key(&scan->filter, &row->key);
    struct render_options options = {labels, &selection->shown, scan->filter.utc_offset_minutes};
    if (scan->filter.order == SCAN_PATIENTS)
        patient_json_open(out, &row->key.patient, &row->record, &options);
    else
        record_json_open(out, &row->key, row->version, &row->record, &options);
    for (size_t i = 0; i < selection->derived_count; i++) {
        const struct column *column = &selection->derived[i];
        union value value;
        if (column_value(column, &row->record, &value)) {
            buffer_add(out, column->field->json_key);
            render_value_json(out, column->field, value, &options);
        }
    }
    buffer_add_byte(out, '}');
}

struct explanation scan_explanation(const struct scan *scan)
{
    struct explanation explanation = scan->explanation;
    explain_tally(&explanation, &scan->loader.tally);
    return explanation;
}

void scan_explain(const struct scan *scan, struct buffer *out)
{
    struct explanation explanation = scan_explanation(scan);
    explain_write(&explanation, out);
}

const struct filter *scan_filter(const struct scan *scan)
{
    return &scan->filter;
}

const struct rowkey *scan_last_key(const struct scan *scan)
{
    return &scan->loader.row.key;
}

bool scan_has_shared(const struct scan *scan)
{
    return scan->loader.tally.shared || scan->explanation.tally.shared;
}
