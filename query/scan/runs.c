#include "query/scan/runs.h"

#include <stdlib.h>

#include "base/heap.h"
#include "query/scan/position.h"

/* A run looks ahead for an entry that passes, while its iterator is there anyway. That is wasted if
 * the page ends first, so it looks far only if another run will take the iterator away. */
enum { LOOK_AHEAD = 6, LOOK_FAR_AHEAD = 32 };

enum { POSITION_MAX_BYTES = SCAN_MAX_SORT_COLUMNS * SORTABLE_BYTES + ROWKEY_BYTES };

/* The runs of one shard share an iterator, and each remembers the key that it has reached. */
struct key_run {
    const struct ordered_source *source;
    struct iter *iter;
    bool may_pass;
    uint8_t position[POSITION_MAX_BYTES];
    uint8_t key[];
};

struct runs {
    const struct filter *filter;
    const struct plan *plan;
    struct shards *shards;
    struct loader *loader;
    struct arena *arena;
    size_t position_bytes;

    void **heap; /* of runs, the lowest position first */
    size_t count, capacity;
    struct iter **iters; /* on each shard, then on the global indexes' */
    size_t look_ahead;
    enum stage stage; /* that the last row was loaded to */
    bool top_is_spent, too_many;
    double wasted; /* the cost of what was in scope, and did not pass */
};

static struct bytes run_key(const struct key_run *run)
{
    return bytes_at(run->key, run->source->bounds.key_bytes);
}

static struct bytes run_prefix(const struct key_run *run)
{
    return bytes_at(run->key, run->source->bounds.columns[run->source->run_columns].offset);
}

static const struct column_bounds *time_bounds(const struct key_run *run)
{
    return &run->source->bounds.columns[run->source->bounds.count - 1];
}

/* Whether the sort columns change along the run, or only the time does. */
static bool sorts_within(const struct key_run *run)
{
    return run->source->run_columns + 1 < run->source->bounds.count;
}

/* Takes the iterator's key for the run's. */
static void remember(const struct runs *runs, struct key_run *run)
{
    const struct ordered_source *source = run->source;
    const struct filter *filter = runs->filter;
    uint8_t *out = run->position;
    bytes_put(run->key, run->iter->key);
    const struct index *index = source->bounds.index; /* a patient's rows serve no sort */
    for (size_t i = 0; index && i < filter->sort_count; i++, out += SORTABLE_BYTES) {
        size_t column = source->sort_columns[i];
        memcpy(out, run->key + source->bounds.columns[column].offset, SORTABLE_BYTES);
        if (!out[0] && index->columns[column].descending != filter->descending[i])
            be_put(out + 1, ~be_get(out + 1, 8), 8);
    }
    struct rowkey key = bounds_rowkey(&source->bounds, run->key);
    position_put_tail(filter, &key, out);
}

/* Whether the iterator, which has just moved, is at one of the run's keys. It may move on. */
static bool is_in_run(const struct runs *runs, const struct key_run *run)
{
    struct iter *iter = run->iter;
    if (sorts_within(run))
        return bounds_settle(&run->source->bounds, iter, run_prefix(run));
    if (!iter_within(iter, run_prefix(run)))
        return false;
    if (iter->key.len != run_key(run).len)
        return view_damaged(iter->view, "a key");
    uint64_t time = be_get(iter->key.data + time_bounds(run)->offset, TIME_BYTES);
    return runs->filter->newest <= time && time <= runs->filter->oldest;
}

static bool step(const struct runs *runs, const struct key_run *run)
{
    if (runs->filter->oldest_first)
        iter_seek_before(run->iter, run->iter->key);
    else
        iter_next(run->iter);
    return is_in_run(runs, run);
}

/* Goes to the run's first key in order that starts with `target`, or else comes after it. */
static bool enter(const struct runs *runs, const struct key_run *run, struct key *target)
{
    while (runs->filter->oldest_first && target->len <= run_key(run).len)
        key_add_be(target, UINT8_MAX, 1);
    (runs->filter->oldest_first ? iter_seek_before : iter_seek)(run->iter, key_bytes(target));
    return is_in_run(runs, run);
}

/* Other runs' rows are likely to come first, which gives memory the time to fetch this one's. */
static void expect_patient(const struct runs *runs, const struct key_run *run)
{
    const struct bounds *bounds = &run->source->bounds;
    const struct needs *needs = &bounds->selection->needs[runs->stage];
    if (!needs->identity && needs_covered(needs, bounds->index))
        return;
    struct rowkey row = bounds_rowkey(bounds, run->key);
    struct key key;
    view_expect(bounds->index->table == TABLE_GLOBAL_INDEX
                    ? runs->shards->views[shards_find(runs->shards, &row.patient)]
                    : run->iter->view,
                key_of_patient(&key, &row.patient));
}

/* Stays at the iterator's key, or goes some way on to one that may pass. False at the run's end. */
__attribute__((flatten)) static bool look_ahead(struct runs *runs, struct key_run *run)
{
    const struct bounds *bounds = &run->source->bounds;
    struct loader *loader = runs->loader;
    uint64_t entries = loader->tally.entries;
    bool more = true;
    run->may_pass = true;
    for (size_t tried = 1; bounds->index && more; tried++) {
        run->may_pass = loader_try_entry(loader, bounds, run->iter);
        if (run->may_pass || tried == runs->look_ahead)
            break;
        more = step(runs, run) && loader_step(loader);
    }
    if (bounds->index)
        runs->wasted += (double)(loader->tally.entries - entries - run->may_pass) *
                        (runs->filter->oldest_first ? COST_SEEK : COST_ENTRY);
    if (more)
        remember(runs, run);
    if (more && run->may_pass && bounds->index)
        expect_patient(runs, run);
    return more;
}

/* The run is at its first key. False if it has none after `after`. */
static bool skip_to(const struct runs *runs, struct key_run *run, struct bytes after)
{
    size_t sort_bytes = runs->position_bytes - ROWKEY_BYTES;
    if (!after.len || memcmp(run->position, after.data, after.len) > 0)
        return true;
    if (!sorts_within(run) && memcmp(run->position, after.data, sort_bytes) < 0)
        return false;

    struct key target = {0};
    key_add(&target, run_prefix(run));
    key_add(&target, bytes_at(after.data, sorts_within(run) ? sort_bytes : 0));
    size_t shared = TIME_BYTES + (run->source->bounds.index ? PATIENT_BYTES : 0);
    for (size_t i = 0; i < shared; i++)
        key_add_be(&target,
                   after.data[sort_bytes + i] ^ (runs->filter->oldest_first ? UINT8_MAX : 0), 1);
    for (bool more = enter(runs, run, &target); more; more = step(runs, run)) {
        remember(runs, run);
        if (memcmp(run->position, after.data, after.len) > 0)
            return true;
    }
    return false;
}

/* `iter` is at the lowest key of a run. Returns it, whether or not it was worth keeping. */
static const struct key_run *add_run(struct runs *runs, const struct ordered_source *source,
                                     struct iter *iter, struct bytes after)
{
    struct key_run *run = arena_alloc(runs->arena, sizeof *run + source->bounds.key_bytes);
    run->source = source;
    run->iter = iter;
    remember(runs, run);
    if (runs->filter->oldest_first) {
        struct key target = {0};
        key_add(&target, run_prefix(run));
        key_add(&target, bytes_at(time_bounds(run)->ranges->high, TIME_BYTES));
        if (!enter(runs, run, &target))
            return run;
        remember(runs, run);
    }
    if (skip_to(runs, run, after) && look_ahead(runs, run)) {
        runs->heap =
            arena_grow(runs->arena, runs->heap, runs->count, &runs->capacity, sizeof *runs->heap);
        runs->heap[runs->count++] = run;
    }
    return run;
}

/* `iter` is at or before the source's first key. There may be `most` runs in all by the end. */
static void add_runs(struct runs *runs, const struct ordered_source *source, struct iter *iter,
                     struct bytes after, size_t most)
{
    const struct bounds *bounds = &source->bounds;
    while (!runs->too_many && bounds_settle(bounds, iter, bounds_prefix(bounds)) &&
           loader_step(runs->loader)) {
        const struct key_run *run = add_run(runs, source, iter, after);
        runs->too_many = runs->count > most;
        if (bounds_end_at(bounds, source->run_columns, run->key))
            break;
        iter_seek_past(iter, run_prefix(run));
    }
}

/* Shards have much the same runs, so the first few tell whether all would have too many. */
static void add_index(struct runs *runs, const struct ordered_source *source, struct bytes after)
{
    struct shards *shards = runs->shards;
    bool global = source->bounds.index->table == TABLE_GLOBAL_INDEX;
    size_t before = runs->count;
    size_t most = runs->plan->run_limit;
    if (!global)
        shards_prefetch(shards, key_bytes(&source->bounds.start));
    for (size_t i = global ? shards->count : 0; i < shards->count + global && !runs->too_many;
         i++) {
        if (!runs->iters[i])
            runs->iters[i] = iter_new(global ? shards_global(shards) : shards->views[i]);
        if (i + 1 < shards->count)
            view_expect(shards->views[i + 1], key_bytes(&source->bounds.start));
        iter_seek(runs->iters[i], key_bytes(&source->bounds.start));
        add_runs(runs, source, runs->iters[i], after,
                 global ? most : before + (most - before) * (i + 1) / shards->count);
    }
}

static bool comes_before(const void *runs, const void *earlier, const void *later)
{
    return memcmp(((const struct key_run *)earlier)->position,
                  ((const struct key_run *)later)->position,
                  ((const struct runs *)runs)->position_bytes) < 0;
}

struct runs *runs_open(const struct plan *plan, struct shards *shards, struct loader *loader,
                       struct bytes after, struct arena *arena)
{
    const struct filter *filter = loader->filter;
    struct runs *runs = arena_alloc(arena, sizeof *runs);
    *runs = (struct runs){filter,
                          plan,
                          shards,
                          loader,
                          arena,
                          .look_ahead = LOOK_AHEAD,
                          .stage = TO_SHOW,
                          .position_bytes = filter->sort_count * SORTABLE_BYTES + ROWKEY_BYTES,
                          .iters = arena_zeroed(arena, shards->count + 1, sizeof(struct iter *))};
    /* Another item's column of the same name may be text, and then only sorting can compare them.
     */
    runs->too_many = after.len && after.len != runs->position_bytes;
    if (filter->has_patient) {
        struct iter *iter = shards_records(shards, 0);
        if (loader_find_patient(loader, iter, &filter->id.patient))
            add_runs(runs, plan->sources, iter, after, SIZE_MAX);
    }
    for (size_t i = 0; !filter->has_patient && i < plan->source_count; i++)
        add_index(runs, &plan->sources[i], after);
    if (runs->count > shards->count)
        runs->look_ahead = LOOK_FAR_AHEAD;
    heap_make(runs->heap, runs->count, comes_before, runs);
    return runs;
}

void runs_close(struct runs *runs)
{
    for (size_t i = 0; runs && i <= runs->shards->count; i++)
        iter_free(runs->iters[i]);
}

static bool return_to(const struct key_run *run)
{
    return (run->iter->valid && bytes_equal(run->iter->key, run_key(run))) ||
           iter_find(run->iter, run_key(run));
}

static bool load(struct runs *runs, const struct key_run *run, enum stage stage)
{
    const struct bounds *bounds = &run->source->bounds;
    struct found found = {bounds_rowkey(bounds, run->key), bounds->index, run->iter->value};
    if (!bounds->index) {
        const struct selection *selection = filter_key(runs->filter, &found.key);
        return selection &&
               loader_take_row(runs->loader, selection, &found.key, found.value, stage);
    }
    struct iter *records =
        shards_records(runs->shards, shards_find(runs->shards, &found.key.patient));
    bool passes = loader_take_found(runs->loader, &found, records, stage);
    runs->wasted += passes ? 0 : COST_FETCH;
    return passes;
}

enum runs_result runs_next(struct runs *runs, enum stage stage, struct bytes *position)
{
    runs->stage = stage;
    for (;;) {
        /* The last row was borrowed from the iterator, so its run moves on only now. */
        if (runs->top_is_spent) {
            struct key_run *spent = runs->heap[0];
            if (!(return_to(spent) && step(runs, spent) && look_ahead(runs, spent)))
                runs->heap[0] = runs->heap[--runs->count];
            heap_sift(runs->heap, runs->count, 0, comes_before, runs);
        }
        runs->top_is_spent = false;
        if (runs->too_many || runs->wasted > runs->plan->cost)
            return RUNS_COSTLY;
        if (!runs->count || !loader_step(runs->loader))
            return RUNS_END;
        const struct key_run *run = runs->heap[0];
        runs->top_is_spent = true;
        if (run->may_pass && return_to(run) && load(runs, run, stage)) {
            *position = bytes_at(run->position, runs->position_bytes);
            return RUNS_ROW;
        }
    }
}
