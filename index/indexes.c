#include "index/indexes.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "index/build.h"
#include "index/entry.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

#define KIND "index"

enum { WAIT_STEP_MS = 100 };

/* The catalogue holds {"number", "state", "spec"} for each, under its number. */
enum state { STATE_BUILDING, STATE_READY, STATE_DROPPING, STATE_GONE };
static const char *const state_names[] = {"building", "ready", "dropping"};

/* Queries hold no lock, so even a dropped index stays in memory until the database is closed. */
struct kept {
    struct index index;
    json_t *spec;
    enum state state;
    struct build_progress progress;
    struct error failure; /* of its build or removal, which a restart tries again */
    struct arena arena;
    struct kept *next;
};

struct indexes {
    struct database *db;
    _Atomic(const struct index_set *) now;
    atomic_bool in_use[DATASET_LIMIT];

    /* Jobs take this lock, so it is never held while waiting for one. */
    pthread_mutex_t built_in_lock;
    _Atomic(const struct index *) built_in[DATASET_LIMIT];
    struct arena built_in_arena;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    struct kept *first;
    struct arena sets;
    pthread_t builder;
    bool builder_started, stopping;
};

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
    pthread_mutex_lock(&indexes->built_in_lock);
    struct index *index = arena_alloc(&indexes->built_in_arena, sizeof *index);
    index_define_built_in(dataset, index);
    indexes->built_in[dataset->number] = index;
    pthread_mutex_unlock(&indexes->built_in_lock);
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
    return db->indexes->in_use[item] || store_is_clustered(db->store);
}

void indexes_note_item(struct database *db, unsigned item)
{
    db->indexes->in_use[item] = true;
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

/* The functions from here to indexes_create need the lock. */

static void publish(struct indexes *indexes)
{
    struct index_set *set = arena_zeroed(&indexes->sets, 1, sizeof *set);
    for (struct kept *kept = indexes->first; kept; kept = kept->next) {
        if (kept->state <= STATE_READY) {
            set->ready[set->count] = kept->state == STATE_READY;
            set->all[set->count++] = &kept->index;
        }
    }
    indexes->now = set;
    pthread_cond_broadcast(&indexes->changed);
}

static void kept_free(struct kept *kept)
{
    json_decref(kept->spec);
    arena_free(&kept->arena);
    free(kept);
}

static enum status kept_new(struct database *db, const json_t *spec, struct kept **made,
                            struct error *err)
{
    struct kept *kept = mem_zeroed(1, sizeof *kept);
    if (index_define(db->schema, spec, &kept->arena, &kept->index, err) != ST_OK) {
        kept_free(kept);
        return err->status;
    }
    const json_t *include = json_object_get(spec, "include");
    kept->spec = json_pack("{s:s, s:s, s:s, s:o, s:o}", "name", kept->index.name, "item",
                           kept->index.dataset->name, "kind",
                           kept->index.table == TABLE_GLOBAL_INDEX ? "global" : "local", "columns",
                           json_deep_copy(json_object_get(spec, "columns")), "include",
                           include ? json_deep_copy(include) : json_array());
    *made = kept;
    return ST_OK;
}

static void append(struct indexes *indexes, struct kept *kept)
{
    struct kept **end = &indexes->first;
    while (*end)
        end = &(*end)->next;
    *end = kept;
}

/* One job: `kept` goes to `state`, and `added` is defined. Either may be NULL. */
struct change {
    struct kept *kept;
    enum state state;
    struct kept *added;
};

static void save(struct txn *txn, const struct kept *kept, enum state state)
{
    if (state == STATE_GONE) {
        catalogue_delete(txn, KIND, CATALOGUE_NUMBER(kept->index.number));
        return;
    }
    json_t *document = json_pack("{s:I, s:s, s:O}", "number", (json_int_t)kept->index.number,
                                 "state", state_names[state], "spec", kept->spec);
    catalogue_put(txn, KIND, CATALOGUE_NUMBER(kept->index.number), document);
    json_decref(document);
}

static enum status decide_change(void *context, struct txn *txn, struct error *err)
{
    struct change *change = context;
    if (change->kept)
        save(txn, change->kept, change->state);
    if (!change->added)
        return ST_OK;
    enum status st = catalogue_take_number(txn, KIND, &change->added->index.number, err);
    if (st == ST_OK)
        save(txn, change->added, STATE_BUILDING);
    return st;
}

/* Takes `change.added`, whatever comes of it. */
static enum status apply(struct indexes *indexes, struct change change, struct error *err)
{
    enum status st = commit_run(indexes->db->store, decide_change, &change, err);
    if (st != ST_OK) {
        if (change.added)
            kept_free(change.added);
        return st;
    }
    if (change.kept) {
        change.kept->state = change.state;
        change.kept->failure.status = ST_OK;
        change.kept->progress.cancelled = change.state == STATE_DROPPING;
    }
    if (change.added)
        append(indexes, change.added);
    publish(indexes);
    return ST_OK;
}

static void work_on(struct indexes *indexes, struct kept *kept)
{
    enum state state = kept->state;
    struct error err;
    kept->progress.cancelled = false;
    pthread_mutex_unlock(&indexes->lock);
    enum status st = (state == STATE_BUILDING ? build_fill : build_empty)(indexes->db, &kept->index,
                                                                          &kept->progress, &err);
    pthread_mutex_lock(&indexes->lock);
    if (kept->state != state || (st != ST_OK && indexes->stopping))
        return;
    if (st == ST_OK)
        st = apply(indexes,
                   (struct change){kept, state == STATE_BUILDING ? STATE_READY : STATE_GONE, NULL},
                   &err);
    if (st != ST_OK) {
        log_message(LOG_ERROR, "could not finish %s the index %s: %s", state_names[state],
                    kept->index.name, err.message);
        kept->failure = err;
        pthread_cond_broadcast(&indexes->changed);
    }
}

/* Removals go first, so that a rebuilt index takes the room of the old one. */
static struct kept *next_work(struct indexes *indexes)
{
    struct kept *to_build = NULL;
    for (struct kept *kept = indexes->first; kept; kept = kept->next) {
        if (kept->failure.status == ST_OK && kept->state == STATE_DROPPING)
            return kept;
        if (kept->failure.status == ST_OK && kept->state == STATE_BUILDING && !to_build)
            to_build = kept;
    }
    return to_build;
}

static void *run_builder(void *argument)
{
    struct indexes *indexes = argument;
    pthread_mutex_lock(&indexes->lock);
    while (!indexes->stopping) {
        struct kept *kept = next_work(indexes);
        if (kept)
            work_on(indexes, kept);
        else
            pthread_cond_wait(&indexes->changed, &indexes->lock);
    }
    pthread_mutex_unlock(&indexes->lock);
    return NULL;
}

static struct kept *find(struct indexes *indexes, struct bytes name)
{
    for (struct kept *kept = indexes->first; kept; kept = kept->next)
        if (kept->state <= STATE_READY && bytes_is(name, kept->index.name))
            return kept;
    return NULL;
}

static enum status not_found(struct bytes name, struct error *err)
{
    if (bytes_is(name, BUILT_IN_INDEX))
        return error_set(err, ST_CONFLICT, "the built-in index cannot be changed");
    return error_set(err, ST_NOT_FOUND, "there is no such index");
}

static enum status check_new(struct indexes *indexes, const struct index *index, struct error *err)
{
    if (find(indexes, bytes_of(index->name)) || !strcmp(index->name, BUILT_IN_INDEX) ||
        !strcmp(index->name, SEARCH_INDEX))
        return error_set(err, ST_CONFLICT, "there is already an index called %s", index->name);
    if (indexes->now->count == INDEXES_MAX)
        return error_set(err, ST_TOO_LARGE, "a store has at most %d indexes", INDEXES_MAX);
    for (size_t i = 0; i < index->column_count; i++) {
        const struct column *column = &index->columns[i].column;
        const struct column *other =
            find_expression(indexes->now, index->dataset->number, bytes_of(column->field->name));
        if (column->formula && dataset_field(index->dataset, bytes_of(column->field->name)))
            return error_set(err, ST_BAD_REQUEST, "%s is already a field", column->field->name);
        if (other && !column_equal(column, other))
            return error_set(err, ST_INVALID, "%s already names another expression",
                             column->field->name);
    }
    return ST_OK;
}

enum status indexes_create(struct database *db, const json_t *spec, struct error *err)
{
    struct kept *added = NULL;
    if (kept_new(db, spec, &added, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&db->indexes->lock);
    enum status st = check_new(db->indexes, &added->index, err);
    if (st == ST_OK)
        st = apply(db->indexes, (struct change){.added = added}, err);
    else
        kept_free(added);
    pthread_mutex_unlock(&db->indexes->lock);
    return st;
}

static enum status retire(struct database *db, struct bytes name, bool replace, struct error *err)
{
    pthread_mutex_lock(&db->indexes->lock);
    struct change change = {find(db->indexes, name), STATE_DROPPING, NULL};
    enum status st = change.kept ? ST_OK : not_found(name, err);
    if (change.kept && replace)
        st = kept_new(db, change.kept->spec, &change.added, err);
    if (st == ST_OK)
        st = apply(db->indexes, change, err);
    pthread_mutex_unlock(&db->indexes->lock);
    return st;
}

enum status indexes_rebuild(struct database *db, struct bytes name, struct error *err)
{
    return retire(db, name, true, err);
}

enum status indexes_drop(struct database *db, struct bytes name, struct error *err)
{
    return retire(db, name, false, err);
}

enum status indexes_wait(struct database *db, struct bytes name, const atomic_bool *give_up,
                         struct error *err)
{
    struct indexes *indexes = db->indexes;
    pthread_mutex_lock(&indexes->lock);
    struct kept *kept;
    while ((kept = find(indexes, name)) && kept->state == STATE_BUILDING &&
           kept->failure.status == ST_OK && !*give_up)
        thread_wait_ms(&indexes->changed, &indexes->lock, WAIT_STEP_MS);
    enum status st = ST_OK;
    if (!kept)
        st = not_found(name, err);
    else if (kept->failure.status != ST_OK)
        st = (*err = kept->failure).status;
    else if (kept->state == STATE_BUILDING)
        st = error_set(err, ST_BUSY, "the server is stopping, and will go on building the index");
    pthread_mutex_unlock(&indexes->lock);
    return st;
}

static json_t *describe(const struct kept *kept)
{
    json_t *description = json_deep_copy(kept->spec);
    bool failed = kept->failure.status != ST_OK;
    unsigned percent =
        kept->state == STATE_READY ? 100 : 99 * kept->progress.homes_done / PATIENT_HOMES;
    json_object_set_new(description, "state",
                        json_string(failed ? "failed" : state_names[kept->state]));
    json_object_set_new(description, "progress", json_integer(percent));
    if (failed)
        json_object_set_new(description, "error", json_string(kept->failure.message));
    return description;
}

static json_t *describe_built_in(void)
{
    return json_pack("{s:s, s:n, s:s, s:[s,s], s:[s,s], s:s, s:i, s:b}", "name", BUILT_IN_INDEX,
                     "item", "kind", "local", "columns", "hospital", "time", "include", "systolic",
                     "diastolic", "state", "ready", "progress", 100, "built_in", true);
}

json_t *indexes_list(struct database *db)
{
    json_t *list = json_pack("[o]", describe_built_in());
    pthread_mutex_lock(&db->indexes->lock);
    for (const struct kept *kept = db->indexes->first; kept; kept = kept->next)
        if (kept->state <= STATE_READY)
            json_array_append_new(list, describe(kept));
    pthread_mutex_unlock(&db->indexes->lock);
    return list;
}

enum status indexes_describe(struct database *db, struct bytes name, json_t **description,
                             struct error *err)
{
    pthread_mutex_lock(&db->indexes->lock);
    const struct kept *kept = find(db->indexes, name);
    *description = kept                             ? describe(kept)
                   : bytes_is(name, BUILT_IN_INDEX) ? describe_built_in()
                                                    : NULL;
    pthread_mutex_unlock(&db->indexes->lock);
    return *description ? ST_OK : not_found(name, err);
}

static enum status load(struct indexes *indexes, const json_t *document, struct error *err)
{
    struct kept *kept = NULL;
    if (kept_new(indexes->db, json_object_get(document, "spec"), &kept, err) != ST_OK)
        return error_prefix(err, "cannot read an index's definition");
    kept->index.number = (uint32_t)json_integer_value(json_object_get(document, "number"));
    for (enum state state = STATE_BUILDING; state < STATE_GONE; state++)
        if (bytes_is(json_bytes(json_object_get(document, "state")), state_names[state]))
            kept->state = state;
    append(indexes, kept);
    return ST_OK;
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

enum status indexes_open(struct database *db, struct error *err)
{
    struct indexes *indexes = mem_alloc(sizeof *indexes);
    *indexes = (struct indexes){.db = db,
                                .built_in_lock = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    db->indexes = indexes;
    json_t *documents = NULL;
    enum status st = catalogue_list(db->store, KIND, &documents, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++)
        st = load(indexes, json_array_get(documents, i), err);
    json_decref(documents);
    publish(indexes);

    struct snapshot snapshot = {0};
    if (st != ST_OK ||
        (!store_is_clustered(db->store) && snapshot_open(db->store, &snapshot, err) != ST_OK))
        return err->status;
    for (size_t i = 0; i < snapshot.count; i++)
        note_items(db, snapshot.views[i]);
    snapshot_close(&snapshot);

    st = thread_start(&indexes->builder, "indexer", run_builder, indexes, err);
    indexes->builder_started = st == ST_OK;
    return st;
}

void indexes_stop(struct indexes *indexes)
{
    if (!indexes || !indexes->builder_started)
        return;
    pthread_mutex_lock(&indexes->lock);
    indexes->stopping = true;
    for (struct kept *kept = indexes->first; kept; kept = kept->next)
        kept->progress.cancelled = true;
    pthread_cond_broadcast(&indexes->changed);
    pthread_mutex_unlock(&indexes->lock);
    pthread_join(indexes->builder, NULL);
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
    arena_free(&indexes->sets);
    arena_free(&indexes->built_in_arena);
    free(indexes);
}
