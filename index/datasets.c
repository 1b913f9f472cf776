#include "index/datasets.h"

#include <pthread.h>

#include "index/indexes.h"
#include "schema/json.h"
#include "store/catalogue.h"

/* Lower numbers are kept for built-in items, and for their fields. */
enum { FIRST_USER_NUMBER = 100 };

static const char kind[] = "dataset";

enum status datasets_load(struct database *db, struct error *err)
{
    json_t *files = NULL;
    enum status st = catalogue_list(db->store, kind, &files, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(files); i++)
        if (schema_restore(db->schema, json_bytes(json_array_get(files, i)), err) != ST_OK)
            st = error_prefix(err, "cannot use a dataset file that this store keeps");
    json_decref(files);
    return st;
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

enum status datasets_save(struct database *db, struct bytes item, struct bytes file,
                          struct error *err)
{
    /* Two files that each suit the schema may not suit each other. */
    static pthread_mutex_t saving = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&saving);
    enum status st = datasets_check(db, item, file, err);
    if (st == ST_OK) {
        json_t *text = json_of_bytes(file);
        st = catalogue_save(db->store, kind, item, text, err);
        json_decref(text);
    }
    if (st == ST_OK)
        st = schema_add(db->schema, file, NULL, err);
    pthread_mutex_unlock(&saving);
    return st;
}
