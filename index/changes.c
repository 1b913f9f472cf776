/* The jobs that change the catalogue's indexes. They check against memory, which is as good as the
 * catalogue while a job decides, and leave it for the watcher to change. */
#include "index/kept.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

static void put(struct txn *txn, uint32_t number, enum index_state state, bool apart, json_t *spec)
{
    json_t *document =
        json_pack("{s:I, s:s, s:s, s:O}", "number", (json_int_t)number, "state",
                  index_state_names[state], "place", apart ? "apart" : "shards", "spec", spec);
    catalogue_put(txn, INDEX_KIND, CATALOGUE_NUMBER(number), document);
    json_decref(document);
}

static void put_state(struct txn *txn, const struct kept *kept, enum index_state state)
{
    put(txn, kept->index.number, state, kept->says_apart, kept->spec);
}

static enum status put_new(struct txn *txn, json_t *spec, struct error *err)
{
    uint32_t number = 0;
    if (catalogue_take_number(txn, INDEX_KIND, &number, err) != ST_OK)
        return err->status;
    bool global = !strcmp(json_string_value(json_object_get(spec, "kind")), "global");
    put(txn, number, INDEX_BUILDING, global && !store_is_clustered(txn_store(txn)), spec);
    return ST_OK;
}

/* The new one goes first, so that no reader finds the name missing between the two. */
static enum status put_replacement(struct txn *txn, const struct kept *kept, struct error *err)
{
    enum status st = put_new(txn, kept->spec, err);
    put_state(txn, kept, INDEX_DROPPING);
    return st;
}

static enum status check_new(struct database *db, const struct index *index, struct error *err)
{
    if (kept_named(db->indexes, bytes_of(index->name)) || !strcmp(index->name, BUILT_IN_INDEX) ||
        !strcmp(index->name, SEARCH_INDEX))
        return error_set(err, ST_CONFLICT, "there is already an index called %s", index->name);
    if (indexes_now(db)->count == INDEXES_MAX)
        return error_set(err, ST_TOO_LARGE, "a store has at most %d indexes", INDEXES_MAX);
    for (size_t i = 0; i < index->column_count; i++) {
        const struct column *column = &index->columns[i].column;
        struct column other;
        if (!indexes_find_column(db, index->dataset, bytes_of(column->field->name), &other))
            continue;
        if (column->formula && dataset_field(index->dataset, bytes_of(column->field->name)))
            return error_set(err, ST_BAD_REQUEST, "%s is already a field", column->field->name);
        if (other.formula && !column_equal(column, &other))
            return error_set(err, ST_INVALID, "%s already names another expression",
                             column->field->name);
    }
    return ST_OK;
}

/* With nothing left to a default. */
static json_t *full_spec(const struct index *index, const json_t *spec)
{
    const json_t *include = json_object_get(spec, "include");
    return json_pack("{s:s, s:s, s:s, s:o, s:o}", "name", index->name, "item", index->dataset->name,
                     "kind", index->table == TABLE_GLOBAL_INDEX ? "global" : "local", "columns",
                     json_deep_copy(json_object_get(spec, "columns")), "include",
                     include ? json_deep_copy(include) : json_array());
}

struct creation {
    struct database *db;
    const json_t *spec;
};

static enum status decide_creation(void *context, struct txn *txn, struct error *err)
{
    const struct creation *creation = context;
    struct arena arena = {0};
    struct index index;
    enum status st = index_define(creation->db->schema, creation->spec, &arena, &index, err);
    if (st == ST_OK)
        st = check_new(creation->db, &index, err);
    if (st == ST_OK) {
        json_t *spec = full_spec(&index, creation->spec);
        st = put_new(txn, spec, err);
        json_decref(spec);
    }
    arena_free(&arena);
    return st;
}

enum status indexes_create(struct database *db, const json_t *spec, struct error *err)
{
    return commit_run(db->store, decide_creation, &(struct creation){db, spec}, err);
}

struct retirement {
    struct indexes *indexes;
    struct bytes name;
    bool replaces;
};

static enum status decide_retirement(void *context, struct txn *txn, struct error *err)
{
    const struct retirement *retirement = context;
    const struct kept *kept = kept_named(retirement->indexes, retirement->name);
    if (!kept)
        return index_not_found(retirement->name, err);
    if (retirement->replaces)
        return put_replacement(txn, kept, err);
    put_state(txn, kept, INDEX_DROPPING);
    return ST_OK;
}

enum status indexes_rebuild(struct database *db, struct bytes name, struct error *err)
{
    return commit_run(db->store, decide_retirement, &(struct retirement){db->indexes, name, true},
                      err);
}

enum status indexes_drop(struct database *db, struct bytes name, struct error *err)
{
    return commit_run(db->store, decide_retirement, &(struct retirement){db->indexes, name, false},
                      err);
}

struct finish {
    const struct kept *kept;
    enum index_state done;
};

static enum status decide_finish(void *context, struct txn *txn, struct error *err)
{
    const struct finish *finish = context;
    const struct kept *kept = finish->kept;
    (void)err;
    if (kept->state == finish->done && finish->done == INDEX_BUILDING)
        put_state(txn, kept, INDEX_READY);
    else if (kept->state == finish->done)
        catalogue_delete(txn, INDEX_KIND, CATALOGUE_NUMBER(kept->index.number));
    return ST_OK;
}

enum status kept_finish(struct database *db, const struct kept *kept, enum index_state done,
                        struct error *err)
{
    return commit_run(db->store, decide_finish, &(struct finish){kept, done}, err);
}

static enum status decide_replacement(void *kept, struct txn *txn, struct error *err)
{
    return kept_is_live(kept) ? put_replacement(txn, kept, err) : ST_OK;
}

enum status kept_replace(struct database *db, const struct kept *kept, struct error *err)
{
    return commit_run(db->store, decide_replacement, (void *)kept, err);
}

static enum status decide_drop(void *kept, struct txn *txn, struct error *err)
{
    (void)err;
    if (kept_is_live(kept))
        put_state(txn, kept, INDEX_DROPPING);
    return ST_OK;
}

enum status kept_drop(struct database *db, const struct kept *kept, struct error *err)
{
    return commit_run(db->store, decide_drop, (void *)kept, err);
}
