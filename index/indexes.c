#include "index/indexes.h"

#include <stdlib.h>

#include "index/builder.h"
#include "index/entry.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

const char *const index_state_names[] = {"building", "ready", "dropping", "dropped"};

const struct index_set *indexes_now(struct database *db)
{
    return db->indexes->now;
}

const struct index *indexes_built_in(struct database *db, const struct dataset *dataset)
{
    struct indexes *indexes = db->indexes;
    const struct index *known = indexes->built_in[dataset->number];
    if (known && known->dataset == dataset)
        return known;
    pthread_mutex_lock(&indexes->lock);
    struct index *index = arena_alloc(&indexes->arena, sizeof *index);
    index_define_built_in(dataset, index);
    indexes->built_in[dataset->number] = index;
    pthread_mutex_unlock(&indexes->lock);
    return index;
}

enum status indexes_snapshot(struct database *db, struct snapshot *snapshot,
                             const struct index_set **set, struct error *err)
{
    for (;;) {
        *set = indexes_now(db);
        enum status st = snapshot_open(db->store, snapshot, err);
        if (st != ST_OK || *set == indexes_now(db))
            return st;
        snapshot_close(snapshot);
    }
}

bool indexes_item_in_use(struct database *db, unsigned item)
{
    return db->indexes->in_use[item];
}

bool indexes_item_may_be_stored(struct database *db, unsigned item)
{
    return store_is_clustered(db->store) || indexes_item_in_use(db, item);
}

void indexes_note_item(struct database *db, unsigned item)
{
    db->indexes->in_use[item] = true;
}

/* The built-in index starts with the item, so each costs one seek. */
static void note_items(struct database *db, struct view *view)
{
    struct iter *iter = iter_new(view);
    struct key table;
    key_start(&table, TABLE_HOSPITAL_INDEX);
    iter_seek(iter, key_bytes(&table));
    while (iter_within(iter, key_bytes(&table)) && iter->key.len > ENTRY_PREFIX_BYTES) {
        indexes_note_item(db, be_get(iter->key.data + 1, ENTRY_PREFIX_BYTES - 1) % DATASET_LIMIT);
        iter_seek_past(iter, bytes_at(iter->key.data, ENTRY_PREFIX_BYTES));
    }
    iter_free(iter);
    /* Damage must not keep the store from opening, and may hide any item. */
    struct error ignored;
    for (unsigned item = 0; item < DATASET_LIMIT && view_status(view, &ignored) != ST_OK; item++)
        indexes_note_item(db, item);
}

void indexes_note_items(struct database *db, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        note_items(db, snapshot->views[i]);
}

static const struct column *find_expression(const struct index_set *set, unsigned item,
                                            struct bytes name)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct index *index = set->all[i];
        for (size_t c = 0; index->dataset->number == item && c < index->column_count; c++) {
            const struct column *column = &index->columns[c].column;
            if (column->formula && bytes_is(name, column->field->name))
                return column;
        }
    }
    return NULL;
}

bool indexes_find_column(struct database *db, const struct dataset *dataset, struct bytes name,
                         struct column *column)
{
    *column = (struct column){.field = dataset_field(dataset, name)};
    if (!column->field && bytes_is(name, age_field.name))
        column->field = &age_field;
    const struct column *named =
        column->field ? NULL : find_expression(indexes_now(db), dataset->number, name);
    if (named)
        *column = *named;
    return column->field;
}

size_t indexes_expressions(struct database *db, const struct dataset *dataset, struct arena *arena,
                           const struct column **columns)
{
    const struct index_set *set = indexes_now(db);
    struct column *found = arena_alloc(arena, set->count * INDEX_MAX_COLUMNS * sizeof *found);
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        for (size_t c = 0; c < set->all[i]->column_count; c++) {
            const struct column *column = &set->all[i]->columns[c].column;
            if (column == find_expression(set, dataset->number, bytes_of(column->field->name)))
                found[count++] = *column;
        }
    }
    *columns = found;
    return count;
}

struct kept *kept_named(struct indexes *indexes, struct bytes name)
{
    pthread_mutex_lock(&indexes->lock);
    struct kept *kept = indexes->first;
    while (kept && !(kept_is_live(kept) && bytes_is(name, kept->index.name)))
        kept = kept->next;
    pthread_mutex_unlock(&indexes->lock);
    return kept;
}

struct kept *kept_numbered(struct indexes *indexes, uint32_t number)
{
    pthread_mutex_lock(&indexes->lock);
    struct kept *kept = indexes->first;
    while (kept && (kept->state == INDEX_GONE || kept->index.number != number))
        kept = kept->next;
    pthread_mutex_unlock(&indexes->lock);
    return kept;
}

enum status index_not_found(struct bytes name, struct error *err)
{
    if (bytes_is(name, BUILT_IN_INDEX))
        return error_set(err, ST_CONFLICT, "the built-in index cannot be changed");
    return error_set(err, ST_NOT_FOUND, "there is no such index");
}

static void kept_free(struct kept *kept)
{
    json_decref(kept->spec);
    arena_free(&kept->arena);
    free(kept);
}

static bool says(const json_t *document, const char *member, const char *text)
{
    return bytes_is(json_bytes(json_object_get(document, member)), text);
}

static enum status kept_new(struct database *db, uint32_t number, const json_t *document,
                            struct kept **made, struct error *err)
{
    struct kept *kept = mem_zeroed(1, sizeof *kept);
    kept->spec = json_deep_copy(json_object_get(document, "spec"));
    if (index_define(db->schema, kept->spec, &kept->arena, &kept->index, err) != ST_OK) {
        kept_free(kept);
        return error_prefix(err, "cannot read an index's definition");
    }
    kept->index.number = number;
    kept->says_apart = says(document, "place", "apart");
    kept->index.table = TABLE_INDEX;
    if (!store_is_clustered(db->store)) {
        kept->index.table = kept->says_apart ? TABLE_GLOBAL_INDEX : TABLE_INDEX;
        kept->index.changed_homes = arena_zeroed(&kept->arena, PATIENT_HOMES, sizeof(atomic_bool));
    }
    *made = kept;
    return ST_OK;
}

static enum index_state state_in(const json_t *document, const struct kept *kept)
{
    if (says(document, "state", index_state_names[INDEX_DROPPING]))
        return INDEX_DROPPING;
    return says(document, "state", index_state_names[INDEX_READY]) && !kept_is_stranded(kept)
               ? INDEX_READY
               : INDEX_BUILDING;
}

/* The next three need the lock. */

static void set_state(struct kept *kept, enum index_state state)
{
    if (kept->state != state)
        kept->failure = (struct error){0};
    kept->state = state;
}

/* A live one of the same name is being rebuilt, and its own document is about to say so. */
static void append(struct indexes *indexes, struct kept *added)
{
    struct kept **end = &indexes->first;
    for (; *end; end = &(*end)->next)
        if (kept_is_live(added) && kept_is_live(*end) &&
            (*end)->index.number < added->index.number &&
            !strcmp((*end)->index.name, added->index.name))
            set_state(*end, INDEX_DROPPING);
    *end = added;
}

/* There can be too many only while a node that is not ready is told of many changes, one by one. */
static void publish(struct indexes *indexes)
{
    struct index_set *set = arena_zeroed(&indexes->arena, 1, sizeof *set);
    for (struct kept *kept = indexes->first; kept && set->count < INDEXES_MAX; kept = kept->next) {
        if (kept_is_live(kept)) {
            set->ready[set->count] = kept->state == INDEX_READY;
            set->all[set->count++] = &kept->index;
        }
    }
    indexes->now = set;
    pthread_cond_broadcast(&indexes->changed);
}

/* A number stands for another index only if the cluster lost the change that first took it. */
static enum status remember(void *context, struct bytes name, const json_t *document,
                            struct error *err)
{
    struct indexes *indexes = context;
    uint32_t number = (uint32_t)be_get(name.data, name.len);
    struct kept *known = kept_numbered(indexes, number);
    struct kept *added = NULL;
    bool stays = known && json_equal(known->spec, json_object_get(document, "spec"));
    if (document && !stays && kept_new(indexes->db, number, document, &added, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&indexes->lock);
    if (known)
        set_state(known, stays ? state_in(document, known) : INDEX_GONE);
    if (added) {
        added->state = state_in(document, added);
        append(indexes, added);
    }
    publish(indexes);
    pthread_mutex_unlock(&indexes->lock);
    jobs_hurry(indexes->db->jobs);
    return ST_OK;
}

/* A cluster's backup has nothing of HOME_GLOBAL, and a founding that was cut short may have emptied
 * it. An index there that lacks any entry, though its item has records, has lost them all. */
static bool has_lost_entries(struct database *db, const struct kept *kept, struct view *apart)
{
    if (!kept->says_apart || kept->state != INDEX_READY ||
        !indexes_item_in_use(db, kept->index.dataset->number))
        return false;
    struct key key;
    struct bytes prefix = entry_prefix(&key, &kept->index);
    struct iter *iter = iter_new(apart);
    iter_seek(iter, prefix);
    bool is_empty = !iter_within(iter, prefix);
    iter_free(iter);
    return is_empty && view_status(apart, &(struct error){0}) == ST_OK;
}

/* For one machine, where nothing else is writing yet. */
static enum status survey(struct database *db, struct error *err)
{
    struct snapshot snapshot;
    if (snapshot_open(db->store, &snapshot, err) != ST_OK)
        return err->status;
    indexes_note_items(db, &snapshot);
    enum status st = ST_OK;
    for (const struct kept *kept = db->indexes->first; kept && st == ST_OK; kept = kept->next)
        if (has_lost_entries(db, kept, snapshot_view(&snapshot, HOME_GLOBAL)))
            st = kept_replace(db, kept, err);
    snapshot_close(&snapshot);
    return st;
}

enum status indexes_open(struct database *db, struct error *err)
{
    static const struct index_set none;
    struct indexes *indexes = mem_alloc(sizeof *indexes);
    *indexes = (struct indexes){.db = db,
                                .builder = builder_new(db),
                                .now = &none,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    db->indexes = indexes;
    if (catalogue_watch(db->store, INDEX_KIND, remember, indexes, err) != ST_OK ||
        (!store_is_clustered(db->store) && survey(db, err) != ST_OK))
        return err->status;
    builder_start(indexes->builder);
    return ST_OK;
}

void indexes_free(struct indexes *indexes)
{
    if (!indexes)
        return;
    while (indexes->first) {
        struct kept *kept = indexes->first;
        indexes->first = kept->next;
        kept_free(kept);
    }
    builder_free(indexes->builder);
    arena_free(&indexes->arena);
    free(indexes);
}
