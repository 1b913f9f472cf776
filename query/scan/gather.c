#include "query/scan/gather.h"

#include <stdlib.h>

/* An item's tag: its row needs no second index, or it comes from the first or second of two. */
enum { FROM_ONLY, FROM_FIRST, FROM_SECOND };

/* With this few candidates left, opening them costs less than seeking another term. */
enum { FEW_CANDIDATES = 1, MAX_TERMS_SOUGHT = 4 };

enum { MAX_PATIENTS_EXPECTED = 16 }; /* a page may need no more of them */

void gathered_keys_free(struct gathered_keys *gathering)
{
    free(gathering->items);
    arena_free(&gathering->arena);
    *gathering = (struct gathered_keys){0};
}

static void add(struct gathered_keys *gathering, struct sort_item item)
{
    gathering->items =
        mem_grow(gathering->items, gathering->count, &gathering->capacity, sizeof item);
    gathering->items[gathering->count++] = item;
}

static bool same_key(const struct sort_item *a, const struct sort_item *b)
{
    return !memcmp(a->key, b->key, a->len);
}

/* Sorts the items from `start` on, and keeps those that need no second or have one. */
static void intersect(struct gathered_keys *gathering, size_t start)
{
    size_t count = gathering->count - start;
    if (!count)
        return;
    struct sort_item *items = gathering->items + start;
    sort_items(items, count);
    size_t kept = 0;
    for (size_t i = 0, end = 0; i < count; i = end) {
        const struct sort_item *first = NULL;
        bool seconded = false;
        for (; end < count && same_key(&items[i], &items[end]); end++) {
            first = items[end].tag == FROM_SECOND ? first : &items[end];
            seconded |= items[end].tag != FROM_FIRST;
        }
        if (first && seconded)
            items[kept++] = *first;
    }
    gathering->count = start + kept;
}

const struct found *gathered_row(const struct sort_item *item)
{
    _Static_assert(offsetof(struct found, key) == 0, "an item's key is its row's address");
    return (const struct found *)(const void *)item->key;
}

static bool gather_entries(struct gathered_keys *gathering, const struct bounds *bounds,
                           uint32_t tag, struct loader *loader, struct iter *iter, size_t limit)
{
    for (iter_seek(iter, key_bytes(&bounds->start));
         bounds_settle(bounds, iter, bounds_prefix(bounds)) && loader_step(loader);
         iter_next(iter)) {
        if (!loader_try_entry(loader, bounds, iter))
            continue;
        if (gathering->count >= limit)
            return false;
        struct found *copy = arena_alloc(&gathering->arena, sizeof *copy);
        *copy = (struct found){bounds_rowkey(bounds, iter->key.data), bounds->index,
                               arena_copy(&gathering->arena, iter->value)};
        add(gathering, (struct sort_item){(const uint8_t *)copy, ROWKEY_BYTES, tag, 0});
    }
    return true;
}

static bool gather_lookups(struct gathered_keys *gathering, const struct plan *plan, bool global,
                           struct loader *loader, struct iter *iter, size_t limit)
{
    for (const struct lookup *lookup = plan->lookups; lookup < plan->lookups + plan->lookup_count;
         lookup++) {
        const struct bounds *both[] = {lookup->first, lookup->second};
        for (uint32_t i = 0; i < COUNT_OF(both) && both[i]; i++)
            if ((both[i]->index->table == TABLE_GLOBAL_INDEX) == global &&
                !gather_entries(gathering, both[i], lookup->second ? FROM_FIRST + i : FROM_ONLY,
                                loader, iter, limit))
                return false;
    }
    return true;
}

bool gather_global(struct gathered_keys *global, const struct plan *plan, struct loader *loader,
                   struct view *view, size_t limit)
{
    struct iter *iter = iter_new(view);
    bool fits = gather_lookups(global, plan, true, loader, iter, limit);
    iter_free(iter);
    if (fits && global->count)
        sort_items(global->items, global->count);
    return fits;
}

bool gather_rows(struct gathered_keys *rows, const struct plan *plan, struct loader *loader,
                 struct iter *iter, const struct gathered_keys *global, size_t limit)
{
    if (!gather_lookups(rows, plan, false, loader, iter, limit))
        return false;
    for (size_t i = 0; i < global->count; i++)
        if (view_has_home(iter->view, patient_home(&gathered_row(&global->items[i])->key.patient)))
            add(rows, global->items[i]);
    intersect(rows, 0);
    return true;
}

static struct bytes term_prefix(struct key *prefix, struct bytes term)
{
    key_start(prefix, TABLE_TERMS);
    key_add(prefix, term);
    return key_bytes(prefix);
}

void gather_prefetch_patients(const struct plan *plan, const struct shards *shards)
{
    struct key prefix;
    if (plan->choice_count)
        shards_prefetch(shards, term_prefix(&prefix, plan->choices->items[0]));
}

void gather_expect_patients(const struct plan *plan, const struct view *view)
{
    struct key prefix;
    if (plan->choice_count && !view_lacks(view, term_prefix(&prefix, plan->choices->items[0])))
        view_expect(view, key_bytes(&prefix));
}

static void gather_term(struct gathered_keys *patients, struct bytes term, uint32_t tag,
                        struct loader *loader, struct iter *iter)
{
    struct key prefix;
    if (view_lacks(iter->view, term_prefix(&prefix, term)))
        return;
    for (iter_seek(iter, key_bytes(&prefix));
         iter_within(iter, key_bytes(&prefix)) && loader_step(loader); iter_next(iter)) {
        if (iter->key.len != 1 + TERM_BYTES + PATIENT_BYTES + SPELLING_BYTES) {
            view_damaged(iter->view, "a search term");
            return;
        }
        struct bytes patient =
            arena_copy(&patients->arena, bytes_at(iter->key.data + 1 + TERM_BYTES, PATIENT_BYTES));
        add(patients, (struct sort_item){patient.data, PATIENT_BYTES, tag, 0});
    }
}

static void retag(struct gathered_keys *gathering, size_t start, uint32_t tag)
{
    for (size_t i = start; i < gathering->count; i++)
        gathering->items[i].tag = tag;
}

static bool gather_seen(struct gathered_keys *patients, const struct bounds *bounds,
                        struct loader *loader, struct iter *iter)
{
    enum { ROWS_SCANNED_FOR_AN_ENTRY = 8, ALWAYS_GATHERED = 1024 };
    size_t limit = ALWAYS_GATHERED + view_facts(iter->view).records / ROWS_SCANNED_FOR_AN_ENTRY;
    for (iter_seek(iter, key_bytes(&bounds->start));
         bounds_settle(bounds, iter, bounds_prefix(bounds)) && loader_step(loader);
         iter_next(iter)) {
        if (patients->count >= limit)
            return false;
        struct rowkey key = bounds_rowkey(bounds, iter->key.data);
        struct bytes patient = arena_copy(&patients->arena, KEY_BYTES(&key.patient));
        add(patients, (struct sort_item){patient.data, PATIENT_BYTES, FROM_ONLY, 0});
    }
    return true;
}

bool gather_patients(struct gathered_keys *patients, const struct plan *plan, struct loader *loader,
                     struct iter *iter)
{
    for (size_t i = 0; i < plan->lookup_count; i++)
        if (!gather_seen(patients, plan->lookups[i].first, loader, iter))
            return false;
    for (const struct search_terms *terms = plan->choices;
         terms < plan->choices + plan->choice_count; terms++) {
        size_t start = patients->count;
        gather_term(patients, terms->items[0], FROM_FIRST, loader, iter);
        for (size_t i = 1;
             i < MIN(terms->count, MAX_TERMS_SOUGHT) && patients->count > start + FEW_CANDIDATES;
             i++) {
            gather_term(patients, terms->items[i], FROM_SECOND, loader, iter);
            intersect(patients, start);
        }
    }
    /* Seeking a patient in the wrong shard finds nobody, and costs no more than asking whose it is.
     */
    for (size_t i = 0; i < plan->patient_count; i++)
        add(patients, (struct sort_item){plan->patients[i].bytes, PATIENT_BYTES, FROM_ONLY, 0});
    retag(patients, 0, FROM_ONLY);
    intersect(patients, 0);
    for (size_t i = 1; i < MIN(patients->count, MAX_PATIENTS_EXPECTED); i++) {
        struct key key;
        view_expect(iter->view, key_of_patient(&key, (const void *)patients->items[i].key));
    }
    return true;
}
