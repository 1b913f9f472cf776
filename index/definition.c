#include "index/definition.h"

#include "base/words.h"
#include "schema/json.h"

/* Every record shows these beside its fields, and queries give the rest a meaning of their own. */
static const char *const reserved_names[] = {
    "id",    "patient", "version", "age",   "from",   "to",     "fields",  "sort",
    "order", "limit",   "offset",  "total", "cursor", "labels", "explain",
};

static enum status bad_name(const char *what, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "%s needs a name", what);
    return error_hint(err,
                      "Use up to %d lower-case letters, digits and underscores, a letter first.",
                      INDEX_NAME_MAX_BYTES);
}

static enum status carry(struct index *index, const struct column *column, struct error *err)
{
    struct field_set inputs = {0};
    column_add_inputs(column, &inputs);
    for (unsigned number = 0; number < FIELD_LIMIT; number++) {
        if (!field_set_has(&inputs, number) || field_set_has(&index->carries, number) ||
            !field_set_has(&index->dataset->parts[PART_BODY], number))
            continue;
        if (index->carried_count == INDEX_MAX_CARRIED)
            return error_set(err, ST_BAD_REQUEST, "an index holds at most %d fields",
                             INDEX_MAX_CARRIED);
        index->carried[index->carried_count++] = index->dataset->fields[number];
        field_set_add(&index->carries, number);
    }
    return ST_OK;
}

static enum status take_field(struct lexer *lexer, const struct dataset *dataset,
                              struct arena *arena, struct column *column, struct error *err)
{
    struct bytes name = bytes_of(lexer_take_name(lexer, arena));
    *column = (struct column){.field = dataset_field(dataset, name)};
    if (!column->field)
        return column_unknown(dataset, name, err);
    if (column->field->sealed && !column_in_identity(column))
        return error_set(err, ST_BAD_REQUEST, "%s is sealed with its record, and cannot be indexed",
                         column->field->name);
    return ST_OK;
}

static enum status take_expression(struct lexer *lexer, const struct dataset *dataset,
                                   struct arena *arena, struct column *column, struct error *err)
{
    struct formula *formula = arena_alloc(arena, sizeof *formula);
    enum status st = formula_parse(lexer, dataset, arena, formula, err);
    if (st != ST_OK)
        return st;
    if (!lexer_take(lexer, "as")) {
        error_set(err, ST_BAD_REQUEST, "an expression needs a name");
        return error_hint(err, "Write it as: systolic - diastolic AS pulse_pressure.");
    }
    const char *name = lexer_take_name(lexer, arena);
    if (!words_is_name(name, INDEX_NAME_MAX_BYTES))
        return bad_name("an expression", err);
    for (size_t i = 0; i < COUNT_OF(reserved_names); i++)
        if (!strcmp(name, reserved_names[i]))
            return error_set(err, ST_BAD_REQUEST, "%s already has a meaning", name);

    struct field *field = arena_alloc(arena, sizeof *field);
    *field = (struct field){.name = name,
                            .number = FIELD_LIMIT,
                            .type = TYPE_NUMBER,
                            .label_zh = name,
                            .label_en = name,
                            .decimals = formula->decimals,
                            .json_key = bytes_of(arena_printf(arena, ",\"%s\":", name))};
    *column = (struct column){field, formula};
    return ST_OK;
}

static bool names_one_field(struct lexer ahead)
{
    if (ahead.kind != LEXEME_WORD)
        return false;
    lexer_advance(&ahead);
    return ahead.kind != LEXEME_SIGN && !lexer_take(&ahead, "as");
}

static enum status add_column(struct index *index, struct bytes text, bool is_last,
                              struct arena *arena, struct error *err)
{
    struct lexer lexer = lexer_of(text);
    struct column column = {0};
    enum status st = names_one_field(lexer)
                         ? take_field(&lexer, index->dataset, arena, &column, err)
                         : take_expression(&lexer, index->dataset, arena, &column, err);
    if (st != ST_OK || !column.field)
        return st;
    bool descending = !lexer_take(&lexer, "asc") && lexer_take(&lexer, "desc");
    if (lexer.kind != LEXEME_END)
        return error_set(err, ST_BAD_REQUEST, "only ASC or DESC may follow it");
    enum field_type type = column.field->type;
    if (type == TYPE_CODES || type == TYPE_GROUP || type == TYPE_ITEM)
        return error_set(err, ST_BAD_REQUEST, "an index cannot be ordered by %s",
                         column.field->name);
    for (size_t i = 0; i < index->column_count; i++)
        if (!strcmp(index->columns[i].column.field->name, column.field->name))
            return error_set(err, ST_BAD_REQUEST, "%s comes twice", column.field->name);

    /* Every index ends with the time, and is read in either direction. */
    if (is_last && column_is(&column, FIELD_TIME))
        return ST_OK;
    index->columns[index->column_count++] = (struct index_column){column, descending};
    index->hashes_identity |= column_in_identity(&column);
    return carry(index, &column, err);
}

static enum status add_included(struct index *index, struct bytes text, struct arena *arena,
                                struct error *err)
{
    struct lexer lexer = lexer_of(text);
    struct column column = {0};
    enum status st = take_field(&lexer, index->dataset, arena, &column, err);
    if (st == ST_OK && lexer.kind != LEXEME_END)
        return error_set(err, ST_BAD_REQUEST, "it must be one field");
    return st == ST_OK ? carry(index, &column, err) : st;
}

static enum status add_lists(struct index *index, const json_t *columns, const json_t *include,
                             struct arena *arena, struct error *err)
{
    size_t count = json_array_size(columns);
    if (!count || count > INDEX_MAX_COLUMNS)
        return error_set(err, ST_BAD_REQUEST, "columns must be a list of 1 to %d fields",
                         INDEX_MAX_COLUMNS);
    if (include && !json_is_array(include))
        return error_set(err, ST_BAD_REQUEST, "include must be a list of fields");
    for (size_t i = 0; i < count; i++)
        if (add_column(index, json_bytes(json_array_get(columns, i)), i + 1 == count, arena, err) !=
            ST_OK)
            return error_prefix(err, "column %zu", i + 1);
    for (size_t i = 0; i < json_array_size(include); i++)
        if (add_included(index, json_bytes(json_array_get(include, i)), arena, err) != ST_OK)
            return error_prefix(err, "included column %zu", i + 1);
    return ST_OK;
}

enum status index_define(const struct schema *schema, const json_t *spec, struct arena *arena,
                         struct index *index, struct error *err)
{
    const json_t *item = json_object_get(spec, "item");
    const json_t *kind = json_object_get(spec, "kind");
    bool global = bytes_is(json_bytes(kind), "global");
    *index = (struct index){
        .name = arena_text(arena, json_bytes(json_object_get(spec, "name"))),
        .table = global ? TABLE_GLOBAL_INDEX : TABLE_INDEX,
        .dataset =
            item ? schema_find(schema, json_bytes(item)) : schema_dataset(schema, DATASET_DEFAULT),
    };
    if (!words_is_name(index->name, INDEX_NAME_MAX_BYTES))
        return bad_name("an index", err);
    if (!index->dataset)
        return error_set(err, ST_BAD_REQUEST, "there is no such item");
    if (kind && !global && !bytes_is(json_bytes(kind), "local"))
        return error_set(err, ST_BAD_REQUEST, "kind must be local or global");
    return add_lists(index, json_object_get(spec, "columns"), json_object_get(spec, "include"),
                     arena, err);
}

void index_define_built_in(const struct dataset *dataset, struct index *index)
{
    static const char *const pressures[] = {"systolic", "diastolic"};
    *index = (struct index){.name = BUILT_IN_INDEX,
                            .number = dataset->number,
                            .table = TABLE_HOSPITAL_INDEX,
                            .dataset = dataset,
                            .columns = {{.column.field = dataset->fields[FIELD_HOSPITAL]}},
                            .column_count = 1,
                            .carried_count = COUNT_OF(pressures)};
    /* Each keeps its place, so entries still read true if a dataset gains one later. */
    for (size_t i = 0; i < COUNT_OF(pressures); i++) {
        const struct field *field = dataset_field(dataset, bytes_of(pressures[i]));
        if (field && field->type == TYPE_NUMBER && !field->sealed) {
            index->carried[i] = field;
            field_set_add(&index->carries, field->number);
        }
    }
}
