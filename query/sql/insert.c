#include "query/sql/insert.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "base/text.h"
#include "ingest/write/batch.h"
#include "query/sql/constraint.h"
#include "query/sql/result.h"
#include "records/row.h"
#include "schema/json.h"
#include "schema/render.h"

struct sql_insertion {
    bool corrects;
    struct map named; /* the column list; empty if the statement has none */
    struct batch *batch;
    const struct dataset *dataset;
    uint32_t *versions_read; /* for each row, of the record that it was laid over; 0 for none */
    size_t capacity;
    struct buffer warnings; /* the items of a JSON array */
    struct buffer text;
    struct arena arena; /* of one row */
};

/* One row's values, as the members of a JSON object would be. */
struct row_values {
    struct raw items[FIELD_LIMIT];
    size_t count;
};

/* SQLite passes a column that was not listed as NULL, but UPSERT must tell the two apart. */
static void read_column_list(struct sql_insertion *insertion, struct lexer lexer)
{
    while (lexer.kind != LEXEME_END && !lexer_take(&lexer, "(")) {
        if (lexer_take(&lexer, "VALUES") || lexer_take(&lexer, "SELECT") ||
            lexer_take(&lexer, "WITH"))
            return;
        lexer_advance(&lexer);
    }
    while (lexer.kind != LEXEME_END && !lexer_take(&lexer, ")")) {
        const char *name = lexer_take_name(&lexer, &insertion->arena);
        if (name)
            map_add(&insertion->named, bytes_of(name), NULL);
        else
            lexer_advance(&lexer);
    }
}

void sql_insert_start(struct sql_session *session, bool corrects, struct lexer lexer)
{
    const struct sql_request *request = session->request;
    struct write_options options = {.scope = request->scope,
                                    .on_conflict =
                                        corrects ? ON_CONFLICT_CORRECT : ON_CONFLICT_DEFAULT,
                                    .source = SOURCE_DIRECT,
                                    .reason = request->reason};
    struct sql_insertion *insertion = session->insertion = mem_alloc(sizeof *insertion);
    *insertion = (struct sql_insertion){
        .corrects = corrects, .named.value_size = 1, .batch = batch_new(session->db, &options)};
    if (corrects)
        read_column_list(insertion, lexer);
}

void sql_insert_free(struct sql_insertion *insertion)
{
    if (!insertion)
        return;
    map_free(&insertion->named);
    batch_free(insertion->batch);
    free(insertion->versions_read);
    buffer_free(&insertion->warnings);
    buffer_free(&insertion->text);
    arena_free(&insertion->arena);
    free(insertion);
}

static enum status read_value(struct sql_insertion *insertion, const struct field *field,
                              sqlite3_value *value, struct raw *raw, struct error *err)
{
    int type = sqlite3_value_type(value);
    insertion->text.len = 0;
    if (type == SQLITE_INTEGER) {
        int64_t number = sqlite3_value_int64(value);
        /* SQL's TRUE is 1, which on the paper form may mean "no". An integer loses no digits. */
        if (field->type == TYPE_BOOLEAN && (number == 0 || number == 1))
            *raw = (struct raw){RAW_BOOLEAN, .text = bytes_of(number ? "true" : "false")};
        else
            *raw =
                (struct raw){field->type == TYPE_TEXT ? RAW_TEXT : RAW_NUMBER,
                             .text = bytes_of(arena_printf(&insertion->arena, "%" PRId64, number))};
        return ST_OK;
    }
    if (type == SQLITE_FLOAT) {
        sql_write_real(&insertion->text, sqlite3_value_double(value));
        *raw = (struct raw){RAW_NUMBER,
                            .text = arena_copy(&insertion->arena, buffer_bytes(&insertion->text))};
        return ST_OK;
    }
    *raw = (struct raw){RAW_TEXT, .text = sql_value_text(value)};
    if (!raw->text.data || !text_is_utf8(raw->text))
        return error_set(err, ST_INVALID, "it holds bytes that are not text");
    bool is_list =
        field->type == TYPE_CODES || field->type == TYPE_GROUP || field->type == TYPE_EXTRA;
    if (is_list && raw->text.len && (raw->text.data[0] == '[' || raw->text.data[0] == '{'))
        return json_parse_raw(raw->text, &insertion->arena, raw, err);
    return ST_OK;
}

static enum status read_row(const struct sql_table *table, sqlite3_value **values,
                            struct row_values *members, struct error *err)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sql_column *column = &table->columns[i];
        if (sqlite3_value_type(values[i]) == SQLITE_NULL)
            continue;
        if (column->source != SOURCE_COLUMN || column->column.formula ||
            sql_column_is(column, FIELD_AGE)) {
            error_set(err, ST_BAD_REQUEST, "%s is derived, and cannot be written", column->name);
            return error_hint(err, "List the columns after the table's name, and leave it out.");
        }
        struct raw *raw = &members->items[members->count++];
        if (read_value(table->session->insertion, column->column.field, values[i], raw, err) !=
            ST_OK)
            return error_prefix(err, "%s", column->name);
        raw->name = bytes_of(column->name);
    }
    return ST_OK;
}

static const struct raw *find_raw(const struct raw *items, size_t count, struct bytes name)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(items[i].name, name))
            return &items[i];
    return NULL;
}

/* Sets `query` to find the records under the row's key. False if the row states no key. */
static bool ask_for_key(const struct sql_table *table, const struct row_values *members,
                        struct scan_query *query, int64_t *time_ms)
{
    static const unsigned keys[] = {FIELD_ID_TYPE, FIELD_ID_ISSUER, FIELD_ID_NUMBER, FIELD_HOSPITAL,
                                    FIELD_TIME};
    const struct rules *rules = &table->session->request->rules;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct bytes name = bytes_of(table->dataset->fields[keys[i]]->name);
        const struct raw *raw = find_raw(members->items, members->count, name);
        raw = raw ? raw : find_raw(rules->defaults, rules->default_count, name);
        if (raw)
            query->conditions[query->condition_count++] =
                (struct scan_condition){name, SCAN_EQUAL, raw->text};
        else if (keys[i] != FIELD_ID_TYPE && keys[i] != FIELD_ID_ISSUER)
            return false;
    }
    int64_t last_ms;
    struct error unreadable;
    return normalise_span(rules, query->conditions[query->condition_count - 1].value, time_ms,
                          &last_ms, &unreadable) == ST_OK;
}

/* Adds the stored values of the columns that the statement does not list. */
static enum status add_unlisted(const struct sql_table *table, const struct record *stored,
                                struct row_values *members, struct error *err)
{
    struct sql_insertion *insertion = table->session->insertion;
    struct field_set kept = {0};
    for (size_t i = 0; insertion->named.count && i < table->dataset->field_count; i++) {
        const struct field *field = table->dataset->listed[i];
        if (field->number > FIELD_ID_NUMBER && !map_find(&insertion->named, bytes_of(field->name)))
            field_set_add(&kept, field->number);
    }
    struct render_options options = {.allowed = &kept,
                                     .utc_offset_minutes = table->session->utc_offset_minutes};
    insertion->text.len = 0;
    json_put_object(&insertion->text, NULL);
    render_members(&insertion->text, stored, &options);
    json_end_object(&insertion->text);
    struct raw object;
    if (json_parse_raw(buffer_bytes(&insertion->text), &insertion->arena, &object, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < object.item_count; i++)
        if (!find_raw(members->items, members->count, object.items[i].name))
            members->items[members->count++] = object.items[i];
    return ST_OK;
}

/* As in Phoenix, UPSERT changes only the columns that it lists. */
static enum status lay_over_stored(const struct sql_table *table, struct row_values *members,
                                   uint32_t *version, struct error *err)
{
    struct scan_query query = {.item = table->dataset, .order = SCAN_STORED};
    struct scan *scan = NULL;
    int64_t time_ms;
    if (!ask_for_key(table, members, &query, &time_ms))
        return ST_OK;
    enum status st = session_scan(table->session, &query, &scan, err);
    if (st == ST_BAD_REQUEST) /* the normaliser will say what is wrong with the key */
        return ST_OK;
    for (const struct scan_row *row;
         st == ST_OK && (st = scan_next(scan, &row, err)) == ST_OK && row;) {
        if (key_get_time(row->key.time) != time_ms)
            continue;
        if (*version) {
            error_set(err, ST_CONFLICT, "several records have that patient, hospital and time");
            st = error_hint(err, "Correct one of them with PUT /v1/records/{id}.");
        } else {
            *version = row->version;
            st = add_unlisted(table, &row->record, members, err);
        }
    }
    scan_close(scan);
    return st;
}

static void add_warning(struct sql_insertion *insertion, size_t row, struct finding warning)
{
    struct buffer *out = &insertion->warnings;
    json_put_object(out, NULL);
    json_put_number(out, "row", row);
    json_put_text(out, "field", bytes_of(warning.field).len ? warning.field : NULL);
    json_put_text(out, "code", warning.code);
    json_put_string(out, "message", bytes_of(warning.message));
    json_end_object(out);
}

static enum status add_row(const struct sql_table *table, sqlite3_value **values, size_t row,
                           struct error *err)
{
    struct sql_insertion *insertion = table->session->insertion;
    insertion->dataset = table->dataset;
    insertion->versions_read =
        mem_grow(insertion->versions_read, row - 1, &insertion->capacity, sizeof(uint32_t));
    uint32_t *version = &insertion->versions_read[row - 1];
    *version = 0;
    struct row_values members;
    members.count = 0;
    if (read_row(table, values, &members, err) != ST_OK ||
        (insertion->corrects && lay_over_stored(table, &members, version, err) != ST_OK))
        return err->status;

    struct rules rules = table->session->request->rules;
    rules.item = table->dataset;
    struct raw object = {RAW_OBJECT, .items = members.items, .item_count = members.count};
    struct record record;
    struct findings findings;
    if (!normalise_object(&rules, &object, &insertion->arena, &record, &findings)) {
        error_set(err, ST_INVALID, "%s", findings.errors->message);
        const char *field = findings.errors->field;
        return field && *field ? error_prefix(err, "%s", field) : ST_INVALID;
    }
    if (record.dataset->number != table->dataset->number)
        return error_set(err, ST_INVALID, "item is not the table's");
    for (size_t i = 0; i < findings.warning_count; i++)
        add_warning(insertion, row, findings.warnings[i]);
    return batch_add(insertion->batch, &record, row, err);
}

int sql_insert_row(
    sqlite3_vtab *base, int count, sqlite3_value **values,
    sqlite3_int64 *rowid) /* NOLINT(readability-non-const-parameter): SQLite's type */
{
    (void)count, (void)rowid;
    const struct sql_table *table = (const struct sql_table *)base;
    struct sql_session *session = table->session;
    size_t row = batch_count(session->insertion->batch) + 1;
    struct error err;
    arena_reset(&session->insertion->arena);
    if (sqlite3_vtab_on_conflict(session->connection) != SQLITE_ABORT) {
        error_set(&err, ST_BAD_REQUEST, "INSERT takes no OR clause");
        error_hint(&err, "A duplicate is passed over anyway, and UPSERT corrects a record.");
    } else if (row > SQL_MAX_WRITTEN_ROWS ||
               batch_bytes(session->insertion->batch) > SQL_MAX_RESULT_MIB * MIB) {
        error_set(&err, ST_TOO_LARGE, "a statement writes at most %d rows or %d MiB",
                  SQL_MAX_WRITTEN_ROWS, SQL_MAX_RESULT_MIB);
        error_hint(&err, "Import a file instead.");
    } else if (add_row(table, values + 2, row, &err) != ST_OK) { /* past the old and new keys */
        error_prefix(&err, "row %zu", row);
    } else {
        return session_may_go_on(session) ? SQLITE_OK : SQLITE_INTERRUPT;
    }
    return session_fail(session, &err);
}

static enum status refuse_conflict(const struct dataset *dataset, const struct outcome *outcome,
                                   struct error *err)
{
    struct buffer names = {0};
    for (unsigned i = 0; i < FIELD_LIMIT; i++)
        if (field_set_has(&outcome->differing, i) && dataset->fields[i])
            buffer_printf(&names, "%s%s", names.len ? ", " : "", dataset->fields[i]->name);
    error_set(err, ST_CONFLICT, "a record of the same patient, hospital and time differs in %s",
              buffer_text(&names));
    buffer_free(&names);
    return error_hint(err, "Nothing was stored. Use UPSERT to correct that record.");
}

static enum status check_outcome(const struct sql_insertion *insertion,
                                 const struct outcome *outcome, uint32_t version_read,
                                 struct error *err)
{
    if (outcome->kind == OUTCOME_REFUSED)
        return error_set(err, ST_INVALID, "%s", outcome->refusal);
    if (outcome->kind == OUTCOME_CONFLICT && outcome_is_superseded(outcome)) {
        error_set(err, ST_SUPERSEDED, SUPERSEDED_MESSAGE);
        return error_hint(err, "Nothing was stored. " SUPERSEDED_HINT);
    }
    if (outcome->kind == OUTCOME_CONFLICT)
        return refuse_conflict(insertion->dataset, outcome, err);
    bool is_stale = outcome->kind == OUTCOME_CORRECTED
                        ? outcome->version != version_read + 1
                        : outcome->kind == OUTCOME_CREATED && version_read;
    if (!is_stale)
        return ST_OK;
    error_set(err, ST_CONFLICT, "the record has changed since the statement began");
    return error_hint(err, "Nothing was stored. Name each record once, and send it again.");
}

/* A failure drops what the batch has listed. */
static enum status decide_all_or_none(void *context, struct txn *txn, struct error *err)
{
    struct sql_insertion *insertion = context;
    if (batch_decide(insertion->batch, txn, err) != ST_OK)
        return err->status;
    const struct outcome *outcomes = batch_outcomes(insertion->batch);
    for (size_t i = 0; i < batch_count(insertion->batch); i++)
        if (check_outcome(insertion, &outcomes[i], insertion->versions_read[i], err) != ST_OK)
            return error_prefix(err, "row %zu", i + 1);
    return ST_OK;
}

enum status sql_insert_commit(struct sql_session *session, struct buffer *out, struct error *err)
{
    struct sql_insertion *insertion = session->insertion;
    size_t count = batch_count(insertion->batch);
    if (count && commit_run(session->db->store, decide_all_or_none, insertion, err) != ST_OK)
        return err->status;
    size_t counts[OUTCOME_REFUSED + 1] = {0};
    size_t superseded = 0;
    for (size_t i = 0; i < count; i++) {
        const struct outcome *outcome = &batch_outcomes(insertion->batch)[i];
        counts[outcome->kind]++;
        superseded += outcome_is_superseded(outcome);
        unsigned at = 0;
        for (const struct finding *warning; (warning = outcome_next_warning(outcome, &at));)
            add_warning(insertion, i + 1, *warning);
    }
    buffer_printf(out,
                  "{\"columns\":[\"created\",\"duplicate\",\"corrected\"],\"rows\":[[%zu,%zu,%zu]],"
                  "\"updated\":%zu,\"superseded\":%zu,\"warnings\":[",
                  counts[OUTCOME_CREATED], counts[OUTCOME_DUPLICATE], counts[OUTCOME_CORRECTED],
                  counts[OUTCOME_UPDATED], superseded);
    buffer_add(out, buffer_bytes(&insertion->warnings));
    buffer_add_text(out, "]}");
    return ST_OK;
}
