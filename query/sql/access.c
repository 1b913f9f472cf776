#include "query/sql/access.h"

#include <strings.h>

#include "query/sql/constraint.h"

/* Only their ratios matter, to choose the order of a join; the scan's own planner chooses indexes.
 * They are constants so that EXPLAIN tells nobody how large the store is. */
enum {
    RECORDS = 1 << 20,
    RECORDS_A_PATIENT = 16,
    COST_OF_PATIENT = 50, /* in rows scanned */
    COST_OF_SEARCH = 1000,
    COST_OF_FIRST_ROWS = 20000,
    USUAL_LIMIT = 100,
    LAST_COLUMN_BIT = 63,
};

enum { DISTINCT_FOR_GROUP_BY = 1 }; /* what sqlite3_vtab_distinct then gives */

static bool leads_an_index(const struct sql_table *table, const struct sql_column *column)
{
    if (sql_column_is(column, FIELD_HOSPITAL) || sql_column_is(column, FIELD_TIME))
        return true;
    const struct index_set *set = indexes_now(table->session->db);
    for (size_t i = 0; i < set->count; i++)
        if (set->ready[i] && set->all[i]->dataset->number == table->dataset->number &&
            column_equal(&set->all[i]->columns[0].column, &column->column))
            return true;
    return false;
}

static void estimate(const struct sql_access *access, sqlite3_index_info *info)
{
    double patient_rows = access->table->lists_patients ? 1 : RECORDS_A_PATIENT;
    double rows = patient_rows * RECORDS / RECORDS_A_PATIENT;
    double cost = RECORDS;
    for (size_t i = 0; i < access->constraint_count; i++) {
        const struct sql_constraint *constraint = &access->constraints[i];
        const struct sql_column *column = constraint->column;
        bool equates = constraint->op == SQLITE_INDEX_CONSTRAINT_EQ;
        if (column->source != SOURCE_COLUMN) {
            rows = MIN(rows, column->source == SOURCE_ID ? 1 : patient_rows);
            cost = MIN(cost, COST_OF_PATIENT);
        } else if (equates && sql_column_is_searched(column)) {
            rows = MIN(rows, 2 * patient_rows);
            cost = MIN(cost, COST_OF_SEARCH);
        } else {
            double share = equates ? 0.05 : 0.3;
            rows *= share;
            cost *= leads_an_index(access->table, column) ? share : 0.95;
        }
    }
    /* Under a LIMIT, a join that starts from rows in order stops early. */
    if (access->order == SCAN_SORTED) {
        rows = MIN(rows, (double)access->rows_wanted);
        cost = MIN(cost, COST_OF_FIRST_ROWS);
    }
    info->estimatedRows = (sqlite3_int64)rows + 1;
    info->estimatedCost = cost + rows;
}

static void take_constraint(struct sql_access *access, sqlite3_index_info *info, int at)
{
    const struct sqlite3_index_constraint *offered = &info->aConstraint[at];
    if (!offered->usable || offered->iColumn < 0 ||
        access->constraint_count == ACCESS_MAX_CONSTRAINTS)
        return;
    struct sql_constraint constraint = {&access->table->columns[offered->iColumn], offered->op,
                                        false};
    if (!sql_constraint_may_narrow(access->table, &constraint) ||
        strcasecmp(sqlite3_vtab_collation(info, at), "BINARY") != 0)
        return;
    /* A list of patients is taken one by one, since each is a seek and the list may be long. */
    if (constraint.column->source == SOURCE_COLUMN &&
        !sql_column_is(constraint.column, FIELD_ID_NUMBER))
        constraint.is_list = sqlite3_vtab_in(info, at, 1);
    access->constraints[access->constraint_count++] = constraint;
    info->aConstraintUsage[at].argvIndex = (int)access->constraint_count;
}

static bool excludes_blanks(const struct sql_access *access, const struct sql_column *column)
{
    for (size_t i = 0; i < access->constraint_count; i++)
        if (access->constraints[i].column == column &&
            access->constraints[i].op != SQLITE_INDEX_CONSTRAINT_ISNULL)
            return true;
    return sql_column_is(column, FIELD_TIME) || sql_column_is(column, FIELD_HOSPITAL);
}

/* The scan puts blanks last, as SQLite does only when descending, and codes in the form's order. */
static bool scan_sorts_alike(const struct sql_access *access, const struct sql_column *column,
                             bool descending)
{
    if (column->source != SOURCE_COLUMN || !(descending || excludes_blanks(access, column)))
        return false;
    enum field_type type = column->column.field->type;
    return type == TYPE_NUMBER || type == TYPE_BOOLEAN || type == TYPE_DATE || type == TYPE_TIME ||
           type == TYPE_TEXT;
}

/* Not where there would be about a group for each row, which SQLite sorts in less memory. Nor in a
 * RIGHT or FULL JOIN: groups keep only the columns in colUsed, and SQLite 3.40 reads `id` to
 * remember the matched rows without listing it there. */
static bool take_groups(struct sql_access *access, const sqlite3_index_info *info)
{
    if (info->nOrderBy > ACCESS_MAX_GROUPS || access->table->session->has_right_join)
        return false;
    for (int i = 0; i < info->nOrderBy; i++) {
        const struct sqlite3_index_orderby *term = &info->aOrderBy[i];
        const struct sql_column *column = &access->table->columns[term->iColumn];
        if (column->source != SOURCE_COLUMN || column->hidden || sql_column_is(column, FIELD_TIME))
            return false;
        access->groups[i] = (struct sql_grouping){(size_t)term->iColumn, term->desc};
    }
    access->group_count = (size_t)info->nOrderBy;
    access->rows_wanted = 0;
    return true;
}

static bool take_order(struct sql_access *access, sqlite3_index_info *info)
{
    const struct sql_table *table = access->table;
    struct sql_session *session = table->session;
    const struct sqlite3_index_orderby *terms = info->aOrderBy;
    for (int i = 0; i < info->nOrderBy; i++)
        if (terms[i].iColumn < 0)
            return false;
    enum sql_source first = table->columns[terms->iColumn].source;
    if (first == SOURCE_ID || first == SOURCE_PATIENT)
        return info->nOrderBy == 1 && !terms->desc;
    if (sqlite3_vtab_distinct(info) == DISTINCT_FOR_GROUP_BY)
        return take_groups(access, info);

    /* Where all the rows are wanted, reading them as stored and sorting once is quicker. */
    if (table->lists_patients || !session->has_limit || sqlite3_vtab_distinct(info) ||
        info->nOrderBy > SCAN_MAX_SORT_COLUMNS)
        return false;
    const char *sort = "";
    for (int i = 0; i < info->nOrderBy; i++) {
        const struct sql_column *column = &table->columns[terms[i].iColumn];
        if (!scan_sorts_alike(access, column, terms[i].desc))
            return false;
        sort = arena_printf(&session->arena, "%s%s%s%s", sort, i ? "," : "",
                            terms[i].desc ? "-" : "", column->name);
    }
    access->order = SCAN_SORTED;
    access->sort = sort;
    access->rows_wanted = access->rows_wanted ? access->rows_wanted : USUAL_LIMIT;
    return true;
}

static void note_limit(struct sql_access *access, sqlite3_index_info *info, int at)
{
    sqlite3_value *value = NULL;
    bool is_known = sqlite3_vtab_rhs_value(info, at, &value) == SQLITE_OK;
    sqlite3_int64 rows = is_known ? sqlite3_value_int64(value) : USUAL_LIMIT;
    access->rows_wanted += (uint64_t)(rows < 0 ? RECORDS : MIN(rows, RECORDS));
}

int sql_access_offer(sqlite3_vtab *base, sqlite3_index_info *info)
{
    const struct sql_table *table = (const struct sql_table *)base;
    struct sql_session *session = table->session;
    if (!session_may_go_on(session))
        return SQLITE_INTERRUPT;
    /* From SQLite's heap, where the statement's limit applies however many plans it asks for. */
    struct sql_access *access = sqlite3_malloc(sizeof *access);
    if (!access)
        return SQLITE_NOMEM;
    *access = (struct sql_access){.table = table,
                                  .columns_used = info->colUsed,
                                  .order = table->lists_patients ? SCAN_PATIENTS : SCAN_STORED};
    for (int i = 0; i < info->nConstraint; i++) {
        int op = info->aConstraint[i].op;
        if (op == SQLITE_INDEX_CONSTRAINT_LIMIT || op == SQLITE_INDEX_CONSTRAINT_OFFSET)
            note_limit(access, info, i);
        else
            take_constraint(access, info, i);
    }
    info->orderByConsumed = info->nOrderBy && take_order(access, info);
    if (info->nOrderBy && !info->orderByConsumed)
        access->rows_wanted = 0;
    estimate(access, info);

    session->accesses = arena_grow(&session->arena, session->accesses, session->access_count,
                                   &session->access_capacity, sizeof(struct sql_access *));
    info->idxNum = (int)session->access_count;
    info->idxStr = SQL_ACCESS_MARK;
    session->accesses[session->access_count++] = access;
    return SQLITE_OK;
}

bool sql_access_reads(const struct sql_access *access, size_t column)
{
    return !access->table->columns[column].hidden &&
           access->columns_used >> MIN(column, LAST_COLUMN_BIT) & 1;
}

void sql_access_fields(const struct sql_access *access, struct buffer *out)
{
    buffer_add_text(out, "patient");
    for (size_t i = 0; i < access->table->column_count; i++) {
        const struct sql_column *column = &access->table->columns[i];
        if (column->source == SOURCE_COLUMN && sql_access_reads(access, i)) {
            buffer_add_byte(out, ',');
            buffer_add_text(out, column->name);
        }
    }
}
