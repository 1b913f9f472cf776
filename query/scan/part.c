#include "query/scan/part.h"

#include "index/walk.h"

static bool lists_patients(const struct scan_part *part)
{
    return part->loader->filter->order == SCAN_PATIENTS;
}

/* How much of `after` a key is compared with. */
static size_t after_bytes(const struct scan_part *part)
{
    return lists_patients(part) ? PATIENT_BYTES : ROWKEY_BYTES;
}

void part_open(struct scan_part *part, const struct scan_work *work, struct loader *loader,
               struct view *view, const struct rowkey *after)
{
    *part = (struct scan_part){.work = work,
                               .loader = loader,
                               .access = work->plan->access,
                               .iter = iter_new(view),
                               .has_after = after};
    if (after)
        part->after = *after;
    if (part->access == ACCESS_PATIENTS
            ? !gather_patients(&part->gathered, work->plan, loader, part->iter)
            : part->access == ACCESS_INDEXES &&
                  !gather_rows(&part->gathered, work->plan, loader, part->iter, work->global,
                               work->gather_limit))
        part->access = ACCESS_SCAN;
    if (part->access != ACCESS_SCAN)
        return;

    struct key start;
    key_start(&start, TABLE_RECORDS);
    iter_seek(part->iter, after ? key_of_patient(&start, &after->patient) : key_bytes(&start));
    part->is_whole = !after && !lists_patients(part);
}

static const struct rowkey *next_gathered_key(struct scan_part *part)
{
    while (part->next < part->gathered.count && loader_step(part->loader)) {
        const struct rowkey *key = &gathered_row(&part->gathered.items[part->next++])->key;
        if (!part->has_after || memcmp(key, &part->after, after_bytes(part)) > 0)
            return key;
    }
    return NULL;
}

/* Leaves the iterator at the first row to try, if the patient has one. */
static bool enter_patient(struct scan_part *part)
{
    struct loader *loader = part->loader;
    if (part->access == ACCESS_SCAN) {
        struct arena *arena = loader->filter->reads_identities ? &loader->patient_arena : NULL;
        if (arena)
            arena_reset(arena);
        if (!walk_patient(part->iter, arena, &loader->patient))
            return false;
        loader_take_patient(loader, part->iter->view);
    } else {
        const struct gathered_keys *patients = &part->gathered;
        while (part->has_after && part->next < patients->count &&
               memcmp(patients->items[part->next].key, &part->after, PATIENT_BYTES) < 0)
            part->next++;
        if (part->next == patients->count)
            return false;
        loader_find_patient(loader, part->iter,
                            (const struct patient_key *)patients->items[part->next++].key);
    }
    part->owes_card = loader->filter->with_cards && loader->patient_passes;
    if (part->has_after && !memcmp(&loader->patient.key, &part->after, PATIENT_BYTES)) {
        part->owes_card = false;
        struct key key;
        iter_seek_past(part->iter,
                       bytes_at(key_of_row(&key, &part->after).data, 1 + after_bytes(part)));
    }
    return loader_step(loader);
}

static const struct rowkey *next_key_of_patient(struct scan_part *part)
{
    struct loader *loader = part->loader;
    struct iter *iter = part->iter;
    bool passes = loader->patient_passes;
    if (!passes && part->access != ACCESS_SCAN)
        return NULL;
    for (const struct rowkey *key; (key = walk_row(iter, &loader->patient)) && loader_step(loader);
         iter_next(iter)) {
        if (row_is_voided(iter->value))
            continue;
        part->rows_passed++;
        if (passes && (part->selection = filter_key(loader->filter, key)) &&
            loader_admits(loader, key))
            return key;
    }
    return NULL;
}

const struct rowkey *part_next_key(struct scan_part *part)
{
    if (part->access == ACCESS_INDEXES)
        return next_gathered_key(part);
    /* The last row was borrowed from the iterator, so it moves on only now. */
    if (part->moved_on)
        part->moved_on = false;
    else if (part->in_patient && part->selection)
        iter_next(part->iter);
    else if (part->in_patient && part->access == ACCESS_SCAN)
        iter_seek_past(part->iter, bytes_at(part->iter->key.data, 1 + PATIENT_BYTES));
    else
        part->in_patient = false;
    do {
        const struct rowkey *key = part->in_patient ? next_key_of_patient(part) : NULL;
        part->at_card = !key && part->owes_card;
        if (part->at_card) {
            part->owes_card = false;
            part->moved_on = true;
            part->card.patient = part->loader->patient.key;
            key = &part->card;
        }
        if (key)
            return key;
        part->in_patient = part->loader->failure.status == ST_OK && enter_patient(part);
    } while (part->in_patient);

    /* Invariant 8: rows that damage has hidden are missed here. */
    if (part->is_whole && part->loader->failure.status == ST_OK &&
        part->rows_passed != view_facts(part->iter->view).records)
        view_damaged(part->iter->view, "the count of records");
    return NULL;
}

bool part_load(struct scan_part *part, enum stage stage)
{
    struct iter *iter = part->iter;
    bool passes =
        part->at_card ? loader_take_card(part->loader, &part->card)
        : part->access == ACCESS_INDEXES
            ? loader_take_found(part->loader, gathered_row(&part->gathered.items[part->next - 1]),
                                iter, stage)
            : loader_take_row(part->loader, part->selection, key_as_rowkey(iter->key), iter->value,
                              stage);
    if (passes && lists_patients(part)) {
        part->selection = NULL;
        part->owes_card = false;
        part->has_after = true;
        part->after = part->loader->row.key;
    }
    return passes;
}

struct visit {
    struct scan_series series; /* first, so that one converts to the other */
    struct scan_part *part;
    bool goes_by_rows; /* each series is the one row that the part has reached */
    bool is_unconditional;
    struct series stored;
};

/* The first row has passed. Keeps those of the others that do, and counts all but the voided. */
static size_t sift(struct scan_part *part, struct rowkey key, struct series *series)
{
    size_t kept = 1;
    for (size_t i = 1; i < series->count; i++) {
        if (row_is_voided(series->rows[i].value))
            continue;
        part->rows_passed++;
        rowkey_set_end(&key, series->rows[i].key_end);
        if (filter_key(part->loader->filter, &key))
            series->rows[kept++] = series->rows[i];
    }
    return kept;
}

static void take_series(struct visit *visit, const struct rowkey *key)
{
    struct scan_part *part = visit->part;
    const struct filter *filter = part->loader->filter;
    struct series *stored = &visit->stored;
    visit->series.key = *key;
    if (visit->goes_by_rows) {
        series_start(stored, key, BYTES_NONE);
        visit->series.count = 1;
        return;
    }
    part->loader->row.key = *key;
    visit->is_unconditional = loader_is_unconditional(part->loader, part->selection);
    iter_series(part->iter, stored);
    if (stored->flags & ROW_VOIDED || filter->oldest < KEY_TIME_LIMIT || filter->has_id) {
        visit->series.count = sift(part, visit->series.key, stored);
    } else {
        visit->series.count = stored->count;
        part->rows_passed += stored->count - 1;
    }
}

static const struct scan_row *load_of_series(struct visit *visit, const struct series_row *row)
{
    struct scan_part *part = visit->part;
    bool passes = visit->goes_by_rows ? part_load(part, TO_SHOW)
                                      : loader_take_of_series(part->loader, part->selection, row);
    return passes ? &part->loader->row : NULL;
}

/* Kept apart, so that scan_numbers_open is small enough to be inlined into a visitor. */
OUT_OF_LINE static const struct scan_row *load_whole(struct visit *visit,
                                                     const struct series_row *row)
{
    return load_of_series(visit, row);
}

bool scan_numbers_open(struct scan_series *series, const struct series_row *row,
                       struct scan_numbers *numbers)
{
    struct visit *visit = (struct visit *)series;
    if (visit->is_unconditional &&
        loader_open_numbers(visit->part->loader, visit->part->selection, row->value, numbers))
        return true;
    const struct scan_row *loaded = load_whole(visit, row);
    if (loaded)
        *numbers = scan_numbers_of(&loaded->record);
    return loaded;
}

void scan_numbers_close(struct scan_series *series, const struct scan_numbers *numbers)
{
    loader_close_numbers(((struct visit *)series)->part->loader, numbers);
}

/* Reports and aggregates spend their time here, a few nanoseconds in each of many functions. */
__attribute__((flatten)) enum status part_visit(struct scan_part *part,
                                                const struct scan_visitor *visitor, size_t worker,
                                                struct error *err)
{
    struct visit visit = {.part = part,
                          .goes_by_rows = part->access == ACCESS_INDEXES || lists_patients(part)};
    struct scan_series *series = &visit.series;
    series->rows = visit.stored.rows;
    for (bool owes_end = false;;) {
        const struct rowkey *key = part_next_key(part);
        if (owes_end && (!key || !patient_key_equal(&series->key.patient, &key->patient))) {
            owes_end = false;
            if (visitor->patient_end &&
                visitor->patient_end(visitor->context, worker, err) != ST_OK)
                return err->status;
        }
        if (!key)
            return ST_OK;
        take_series(&visit, key);
        if (visitor->series) {
            visitor->series(visitor->context, worker, series);
            owes_end = true;
            continue;
        }
        for (size_t i = 0; i < series->count; i++) {
            const struct scan_row *row = load_of_series(&visit, &series->rows[i]);
            owes_end |= row != NULL;
            if (row && visitor->row(visitor->context, worker, row, err) != ST_OK)
                return err->status;
        }
    }
}

enum status part_close(struct scan_part *part, struct error *err)
{
    enum status st = view_status(part->iter->view, err);
    iter_free(part->iter);
    gathered_keys_free(&part->gathered);
    part->iter = NULL;
    return st == ST_OK ? loader_status(part->loader, err) : st;
}
