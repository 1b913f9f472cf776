#include "query/sql/table.h"

#include "query/scan/mask.h"
#include "query/sql/access.h"
#include "query/sql/insert.h"
#include "query/sql/rows.h"

enum { HANDLE_COLUMNS = 3 };

const struct dataset *sql_table_dataset(struct database *db, const char *name)
{
    return strcmp(name, SQL_PATIENTS) ? schema_find(db->schema, bytes_of(name))
                                      : schema_dataset(db->schema, DATASET_DEFAULT);
}

enum status sql_table_check_field(const struct sql_session *session, const struct field *field,
                                  struct error *err)
{
    return scope_is_anonymous(&session->request->scope) ? mask_check_field(field, err) : ST_OK;
}

static void add_handle(struct sql_table *table, const char *name, enum sql_source source)
{
    table->columns[table->column_count++] = (struct sql_column){.name = name, .source = source};
}

static void add_column(struct sql_table *table, struct column column)
{
    struct error refusal;
    struct sql_column *added = &table->columns[table->column_count++];
    *added = (struct sql_column){
        .name = column.field->name,
        .column = column,
        .hidden = scope_is_anonymous(&table->session->request->scope) &&
                  mask_check_column(table->dataset, &column, &refusal) != ST_OK,
    };
    for (unsigned i = 0; i < column.field->decimals; i++)
        added->divisor = i ? 10 * added->divisor : 10;
}

static void add_fields(struct sql_table *table, bool own)
{
    for (size_t i = 0; i < table->dataset->field_count; i++) {
        struct column column = {.field = table->dataset->listed[i]};
        bool of_patient = column_in_identity(&column) || column_is(&column, FIELD_SEX) ||
                          column_is(&column, FIELD_BIRTH_DATE);
        if ((column.field->number >= FIELD_FIRST_OWN) == own &&
            (of_patient || !table->lists_patients))
            add_column(table, column);
    }
}

/* SQLite tells apart the use of only the first 63 columns, so the derived ones come early. */
static void list_columns(struct sql_table *table)
{
    struct sql_session *session = table->session;
    const struct column *expressions = NULL;
    size_t count = indexes_expressions(session->db, table->dataset, &session->arena, &expressions);
    table->columns =
        arena_zeroed(&session->arena, HANDLE_COLUMNS + table->dataset->field_count + 1 + count,
                     sizeof *table->columns);
    if (table->lists_patients) {
        add_handle(table, "patient", SOURCE_PATIENT);
        add_fields(table, false);
        return;
    }
    add_handle(table, "id", SOURCE_ID);
    add_handle(table, "patient", SOURCE_PATIENT);
    add_handle(table, "version", SOURCE_VERSION);
    add_fields(table, false);
    add_column(table, (struct column){.field = &age_field});
    for (size_t i = 0; i < count; i++)
        add_column(table, expressions[i]);
    add_fields(table, true);
}

static const char *type_of(const struct sql_column *column)
{
    if (column->source != SOURCE_COLUMN)
        return column->source == SOURCE_VERSION ? "INTEGER" : "TEXT";
    enum field_type type = column->column.field->type;
    return column->divisor > 0                           ? "REAL"
           : type == TYPE_NUMBER || type == TYPE_BOOLEAN ? "INTEGER"
                                                         : "TEXT";
}

static int connect_table(sqlite3 *connection, void *context, int count, const char *const *names,
                         sqlite3_vtab **connected, char **message)
{
    (void)count, (void)names, (void)message;
    struct sql_table *table = context;
    list_columns(table);
    struct buffer declaration = {0};
    buffer_add_text(&declaration, "CREATE TABLE x(");
    for (size_t i = 0; i < table->column_count; i++)
        buffer_printf(&declaration, "\"%s\" %s%s,", table->columns[i].name,
                      type_of(&table->columns[i]), table->columns[i].hidden ? " HIDDEN" : "");
    /* SQLite tells rows apart by this key when it takes the terms of an OR one by one. */
    buffer_printf(&declaration, "PRIMARY KEY(%s)) WITHOUT ROWID", table->columns[0].name);

    table->session->trusted = true;
    int result = sqlite3_declare_vtab(connection, buffer_text(&declaration));
    table->session->trusted = false;
    buffer_free(&declaration);
    *connected = &table->base;
    return result;
}

static int disconnect_table(sqlite3_vtab *table)
{
    (void)table;
    return SQLITE_OK;
}

/* With no xCreate, each module is a table of its own name, connected when a statement names it. */
static const sqlite3_module module = {
    .xConnect = connect_table,
    .xDisconnect = disconnect_table,
    .xBestIndex = sql_access_offer,
    .xOpen = sql_rows_open,
    .xClose = sql_rows_close,
    .xFilter = sql_rows_filter,
    .xNext = sql_rows_next,
    .xEof = sql_rows_ended,
    .xColumn = sql_rows_column,
    .xUpdate = sql_insert_row,
};

static bool register_table(struct sql_session *session, const char *name)
{
    struct sql_table *table = arena_alloc(&session->arena, sizeof *table);
    *table = (struct sql_table){.session = session,
                                .name = name,
                                .dataset = sql_table_dataset(session->db, name),
                                .lists_patients = !strcmp(name, SQL_PATIENTS)};
    return sqlite3_create_module(session->connection, name, &module, table) == SQLITE_OK;
}

bool sql_tables_register(struct sql_session *session)
{
    for (const struct dataset *item = NULL; (item = schema_next(session->db->schema, item));)
        if (!register_table(session, item->name))
            return false;
    return register_table(session, SQL_PATIENTS);
}
