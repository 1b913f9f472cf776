#include "schema/mapping.h"

#include <stdlib.h>

#include "base/text.h"
#include "schema/heading.h"
#include "schema/json.h"
#include "schema/sheet_words.h"

enum { MAPPING_FILE_LIMIT_BYTES = 1 << 20, CONSTANT_LIMIT = FIELD_LIMIT };

struct mapping {
    struct map columns; /* heading_key -> struct mapped_column */
    struct map codes;   /* field name -> struct map, from text_search_key to struct bytes */
    struct raw *constants;
    size_t constant_count, constant_capacity;
    struct arena arena;
};

struct mapping *mapping_new(void)
{
    struct mapping *mapping = mem_zeroed(1, sizeof *mapping);
    mapping->columns.value_size = sizeof(struct mapped_column);
    mapping->codes.value_size = sizeof(struct map);
    return mapping;
}

void mapping_free(struct mapping *mapping)
{
    if (!mapping)
        return;
    for (size_t i = 0; i < mapping->codes.count; i++)
        map_free(mapping->codes.entries[i].value);
    map_free(&mapping->codes);
    map_free(&mapping->columns);
    free(mapping->constants);
    arena_free(&mapping->arena);
    free(mapping);
}

static enum status add_column(struct mapping *mapping, struct bytes column, struct bytes field,
                              struct error *err)
{
    struct bytes key = heading_key(column, &mapping->arena);
    if (!key.len || !text_trim(field).len)
        return error_set(err, ST_BAD_REQUEST, "a column is mapped as COLUMN=FIELD");
    bool added = false;
    struct mapped_column *mapped = map_add(&mapping->columns, key, &added);
    if (added)
        mapped->position = mapping->columns.count - 1;
    mapped->heading = arena_copy(&mapping->arena, text_trim(column));
    mapped->field = arena_copy(&mapping->arena, text_trim(field));
    return ST_OK;
}

static void add_constant(struct mapping *mapping, struct raw value)
{
    mapping->constants = mem_grow(mapping->constants, mapping->constant_count,
                                  &mapping->constant_capacity, sizeof value);
    mapping->constants[mapping->constant_count++] = value;
}

static enum status add_codes(struct mapping *mapping, const struct raw *field, struct error *err)
{
    struct map *codes = map_add(&mapping->codes, field->name, NULL);
    codes->value_size = sizeof(struct bytes);
    bool valid = field->kind == RAW_OBJECT;
    for (size_t i = 0; valid && i < field->item_count; i++) {
        const struct raw *code = &field->items[i];
        valid = code->kind < RAW_ERROR;
        *(struct bytes *)map_add(codes, text_search_key(code->name, &mapping->arena), NULL) =
            code->text;
    }
    return valid ? ST_OK
                 : error_set(err, ST_BAD_REQUEST, "a field's codes are written {THEIRS: OURS}");
}

static enum status add_section(struct mapping *mapping, const struct raw *section,
                               struct error *err)
{
    bool is_columns = bytes_is(section->name, "columns");
    bool is_codes = bytes_is(section->name, "codes");
    if (section->kind != RAW_OBJECT ||
        !(is_columns || is_codes || bytes_is(section->name, "constants")))
        return error_set(err, ST_BAD_REQUEST,
                         "it may hold the objects columns, codes and constants");
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < section->item_count; i++) {
        const struct raw *entry = &section->items[i];
        if (is_columns)
            st = add_column(mapping, entry->name, entry->text, err);
        else if (is_codes)
            st = add_codes(mapping, entry, err);
        else if (mapping->constant_count < CONSTANT_LIMIT)
            add_constant(mapping, *entry);
        else
            st = error_set(err, ST_BAD_REQUEST, "it may hold at most %d constants", CONSTANT_LIMIT);
    }
    return st;
}

enum status mapping_add_file(struct mapping *mapping, struct bytes file, struct error *err)
{
    if (file.len > MAPPING_FILE_LIMIT_BYTES)
        return error_set(err, ST_TOO_LARGE, "a mapping file may hold at most 1 MiB");
    struct raw root = {0};
    enum status st = json_parse_raw(file, &mapping->arena, &root, err);
    if (st == ST_OK && root.kind != RAW_OBJECT)
        st = error_set(err, ST_BAD_REQUEST, "it must be a JSON object");
    for (size_t i = 0; st == ST_OK && i < root.item_count; i++)
        st = add_section(mapping, &root.items[i], err);
    return st == ST_OK ? ST_OK : error_prefix(err, "mapping file");
}

/* Constants and codes go by a field's own name; a column may be mapped to any heading. */
static bool is_known(const struct dataset *dataset, struct bytes name, bool any_heading)
{
    struct arena arena = {0};
    struct heading found = heading_find(dataset, BYTES_NONE, name, &arena);
    bool is_exact =
        found.kind == HEADING_ZONE ? bytes_is(name, "timezone")
        : found.member
            ? bytes_is(name, arena_printf(&arena, "%s.%s", found.field->name, found.member->name))
            : dataset_field(dataset, name) != NULL;
    struct bytes key = heading_key(name, &arena);
    bool is_heading = heading_is_read(&found) || sheet_word("event_dates", key) ||
                      sheet_word("event_flags", key) || sheet_word("columns", key);
    arena_free(&arena);
    return any_heading ? is_heading : is_exact;
}

static enum status check_name(const struct schema *schema, struct bytes name, bool any_heading,
                              struct error *err)
{
    for (const struct dataset *item = NULL; (item = schema_next(schema, item));)
        if (is_known(item, name, any_heading))
            return ST_OK;
    error_set(err, ST_BAD_REQUEST, "the mapping names a field that no item has: %.*s",
              BYTES_ARGS(name));
    return error_hint(err, "Did you mean %s?",
                      dataset_nearest_field(schema_dataset(schema, DATASET_DEFAULT), name)->name);
}

enum status mapping_check(const struct mapping *mapping, const struct schema *schema,
                          struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < mapping_column_count(mapping); i++)
        st = check_name(schema, mapping_column_at(mapping, i)->field, true, err);
    for (size_t i = 0; mapping && st == ST_OK && i < mapping->codes.count; i++)
        st = check_name(schema, mapping->codes.entries[i].key, false, err);
    for (size_t i = 0; mapping && st == ST_OK && i < mapping->constant_count; i++) {
        const struct raw *constant = &mapping->constants[i];
        st = check_name(schema, constant->name, false, err);
        if (st == ST_OK && bytes_is(constant->name, "item") && !schema_find(schema, constant->text))
            st = error_set(err, ST_BAD_REQUEST, "the mapping's item is not a known one");
    }
    return st;
}

size_t mapping_column_count(const struct mapping *mapping)
{
    return mapping ? mapping->columns.count : 0;
}

const struct mapped_column *mapping_column_at(const struct mapping *mapping, size_t position)
{
    return mapping->columns.entries[position].value;
}

const struct mapped_column *mapping_column(const struct mapping *mapping, struct bytes key)
{
    return mapping ? map_find(&mapping->columns, key) : NULL;
}

const struct map *mapping_codes(const struct mapping *mapping, const char *field)
{
    return mapping ? map_find(&mapping->codes, bytes_of(field)) : NULL;
}

struct raw mapping_constants(const struct mapping *mapping)
{
    return (struct raw){.kind = RAW_OBJECT,
                        .items = mapping ? mapping->constants : NULL,
                        .item_count = mapping ? mapping->constant_count : 0};
}
