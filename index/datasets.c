#include "index/datasets.h"

#include "index/indexes.h"
#include "schema/json.h"
#include "store/catalogue.h"

/* Lower numbers are kept for built-in items, and for their fields. */
enum { FIRST_USER_NUMBER = 100 };

static const char kind[] = "dataset";

static enum status add_to_schema(void *schema, struct bytes item, const json_t *file,
                                 struct error *err)
{
    (void)item;
    if (file && schema_restore(schema, json_bytes(file), err) != ST_OK)
        return error_prefix(err, "cannot use a dataset file that this store keeps");
    return ST_OK;
}

enum status datasets_watch(struct database *db, struct error *err)
{
    return catalogue_watch(db->store, kind, add_to_schema, db->schema, err);
}

static enum status check_fields(struct database *db, const struct dataset *old,
                                const json_t *fields, struct error *err)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const json_t *named = json_object_get(field, "name");
        struct bytes name = json_bytes(named ? named : json_object_get(field, "use"));
        json_int_t number = json_integer_value(json_object_get(field, "number"));
        if (old->number < FIRST_USER_NUMBER && number < FIRST_USER_NUMBER && !old->fields[number])
            return error_set(err, ST_INVALID,
                             "a field added to a built-in item must be numbered from %d to %d",
                             FIRST_USER_NUMBER, FIELD_LIMIT - 1);
        struct column column;
        if (indexes_find_column(db, old, name, &column) && column.formula) {
            error_set(err, ST_CONFLICT, "an index has an expression named %.*s", BYTES_ARGS(name));
            return error_hint(err, "Give the field another name, or drop that index.");
        }
    }
    return ST_OK;
}

static enum status check_tree(struct database *db, struct bytes item, const json_t *tree,
                              struct error *err)
{
    if (!bytes_equal(json_bytes(json_object_get(tree, "name")), item))
        return error_set(err, ST_INVALID, "the file's name is not the item in the path");
    const struct dataset *old = schema_find(db->schema, item);
    if (old)
        return check_fields(db, old, json_object_get(tree, "fields"), err);
    if (json_integer_value(json_object_get(tree, "number")) < FIRST_USER_NUMBER)
        return error_set(err, ST_INVALID, "a new item's number must be from %d to %d",
                         FIRST_USER_NUMBER, DATASET_LIMIT - 1);
    return ST_OK;
}

enum status datasets_check(struct database *db, struct bytes item, struct bytes file,
                           struct error *err)
{
    struct arena arena = {0};
    json_t *tree = NULL;
    enum status st = schema_check(db->schema, file, err);
    if (st == ST_OK)
        st = json_parse(file, &arena, &tree, err);
    if (st == ST_OK)
        st = check_tree(db, item, tree, err);
    arena_free(&arena);
    return st;
}

struct dataset_saving {
    struct database *db;
    struct bytes item, file;
};

/* The check is part of the job, since two files that each suit the schema may not suit each other.
 */
static enum status decide_save(void *context, struct txn *txn, struct error *err)
{
    const struct dataset_saving *saving = context;
    if (datasets_check(saving->db, saving->item, saving->file, err) != ST_OK)
        return err->status;
    json_t *text = json_of_bytes(saving->file);
    catalogue_put(txn, kind, saving->item, text);
    json_decref(text);
    return ST_OK;
}

enum status datasets_save(struct database *db, struct bytes item, struct bytes file,
                          struct error *err)
{
    return commit_run(db->store, decide_save, &(struct dataset_saving){db, item, file}, err);
}
