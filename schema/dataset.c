#include "schema/dataset.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/embedded.h"
#include "base/log.h"
#include "base/text.h"
#include "schema/dataset_file.h"

extern const struct embedded_file dataset_files[];

const char *const field_type_names[] = {
    [TYPE_TEXT] = "text",   [TYPE_NUMBER] = "number", [TYPE_BOOLEAN] = "boolean",
    [TYPE_DATE] = "date",   [TYPE_CODE] = "code",     [TYPE_CODES] = "codes",
    [TYPE_GROUP] = "group", [TYPE_ITEM] = "item",     [TYPE_TIME] = "time",
    [TYPE_EXTRA] = "extra",
};

struct schema {
    _Atomic(const struct dataset *) current[DATASET_LIMIT];
    atomic_uint highest; /* of the numbers that have been in use */
    json_t *common;
    struct arena arena;

    pthread_mutex_t adding;
    struct dataset **all; /* replaced ones too, which a reader may still hold */
    size_t count, capacity;
};

const struct field *dataset_field(const struct dataset *dataset, struct bytes name)
{
    const struct field **found = map_find(&dataset->by_name, name);
    return found ? *found : NULL;
}

const struct field *field_member(const struct field *group, struct bytes name)
{
    for (size_t i = 0; i < group->member_count; i++)
        if (bytes_is(name, group->members[i].name))
            return &group->members[i];
    return NULL;
}

const struct field *dataset_nearest_field(const struct dataset *dataset, struct bytes name)
{
    const struct field *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const struct field *field = dataset->listed[i];
        size_t distance = text_distance(name, bytes_of(field->name));
        size_t from_label = text_distance(name, bytes_of(field->label_zh));
        if (MIN(distance, from_label) < least) {
            least = MIN(distance, from_label);
            nearest = field;
        }
    }
    return nearest;
}

int field_code_position(const struct field *field, const char *code)
{
    for (size_t i = 0; field->codes && i < field->codes->count; i++)
        if (bytes_is(field->codes->codes[i].text[LABELS_NONE], code))
            return (int)i;
    return -1;
}

static void need(enum status st, const char *name, const struct error *err)
{
    if (st == ST_OK)
        return;
    log_message(LOG_ERROR, "the built-in %s is faulty: %s", name, err->message);
    abort();
}

struct schema *schema_open(void)
{
    struct schema *schema = mem_zeroed(1, sizeof *schema);
    pthread_mutex_init(&schema->adding, NULL);
    struct error err;
    const struct embedded_file *common = dataset_files;
    while (strcmp(common->name, "common.json") != 0)
        common++;
    need(json_parse(common->content, &schema->arena, &schema->common, &err), common->name, &err);
    for (const struct embedded_file *file = dataset_files; file->name; file++)
        if (file != common)
            need(schema_add(schema, file->content, NULL, &err), file->name, &err);
    return schema;
}

void schema_close(struct schema *schema)
{
    if (!schema)
        return;
    for (size_t i = 0; i < schema->count; i++)
        dataset_free(schema->all[i]);
    free((void *)schema->all);
    arena_free(&schema->arena);
    pthread_mutex_destroy(&schema->adding);
    free(schema);
}

const struct dataset *schema_dataset(const struct schema *schema, unsigned number)
{
    return number < DATASET_LIMIT ? atomic_load(&schema->current[number]) : NULL;
}

const struct dataset *schema_next(const struct schema *schema, const struct dataset *previous)
{
    const struct dataset *next = NULL;
    unsigned highest = schema->highest;
    for (unsigned number = previous ? previous->number + 1U : 1; !next && number <= highest;)
        next = schema_dataset(schema, number++);
    return next;
}

const struct dataset *schema_find(const struct schema *schema, struct bytes name)
{
    const struct dataset *dataset = schema_next(schema, NULL);
    while (dataset && !bytes_is(name, dataset->name))
        dataset = schema_next(schema, dataset);
    return dataset;
}

/* Leaves `*dataset` for the caller to free, even on failure. */
static enum status read_successor(const struct schema *schema, struct bytes file,
                                  struct dataset **dataset, struct error *err)
{
    enum status st = dataset_read(file, schema->common, dataset, err);
    if (st != ST_OK)
        return st;
    const struct dataset *old = schema_find(schema, bytes_of((*dataset)->name));
    if (!old)
        old = schema_dataset(schema, (*dataset)->number);
    return old ? dataset_check_change(old, *dataset, err) : ST_OK;
}

enum status schema_check(const struct schema *schema, struct bytes file, struct error *err)
{
    struct dataset *dataset = NULL;
    enum status st = read_successor(schema, file, &dataset, err);
    dataset_free(dataset);
    return st;
}

/* Takes the dataset. The caller holds `adding`. */
static void install(struct schema *schema, struct dataset *dataset)
{
    schema->all = (struct dataset **)mem_grow((void *)schema->all, schema->count, &schema->capacity,
                                              sizeof(struct dataset *));
    schema->all[schema->count++] = dataset;
    schema->highest = MAX(schema->highest, dataset->number);
    atomic_store(&schema->current[dataset->number], dataset);
}

enum status schema_restore(struct schema *schema, struct bytes file, struct error *err)
{
    struct dataset *dataset = NULL;
    if (dataset_read(file, schema->common, &dataset, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&schema->adding);
    const struct dataset *built_in = schema_find(schema, bytes_of(dataset->name));
    if (built_in && built_in->number == dataset->number)
        dataset_catch_up(&dataset, built_in, schema->common);
    else if (built_in)
        atomic_store(&schema->current[built_in->number], NULL);
    install(schema, dataset);
    pthread_mutex_unlock(&schema->adding);
    return ST_OK;
}

enum status schema_add(struct schema *schema, struct bytes file, const struct dataset **added,
                       struct error *err)
{
    struct dataset *dataset = NULL;
    pthread_mutex_lock(&schema->adding);
    enum status st = read_successor(schema, file, &dataset, err);
    if (st == ST_OK) {
        install(schema, dataset);
        if (added)
            *added = dataset;
    } else {
        dataset_free(dataset);
    }
    pthread_mutex_unlock(&schema->adding);
    return st;
}
