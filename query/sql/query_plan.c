#include "query/sql/query_plan.h"

#include <stdlib.h>

#include "base/map.h"
#include "query/sql/heap.h"
#include "schema/json.h"

#define TABLE_STEP " VIRTUAL TABLE INDEX "

enum { PLAN_ID, PLAN_PARENT, PLAN_DETAIL = 3 };

/* The lists have ", " before each member. */
struct sql_usage {
    const char *methods, *indexes;
    bool read_records;
    json_int_t scans, entries, records;
};

static void add_once(struct arena *arena, const char **list, const char *member)
{
    size_t len = strlen(member);
    for (const char *at = *list; (at = strstr(at, member)); at++)
        if (at[-1] == ' ' && (!at[len] || at[len] == ','))
            return;
    *list = arena_printf(arena, "%s, %s", *list, member);
}

void sql_explain_note(struct sql_session *session, struct sql_access *access,
                      const struct scan *scan)
{
    struct buffer text = {0};
    scan_explain(scan, &text);
    json_t *plan = mem_checked(json_loads(buffer_text(&text), 0, NULL));
    if (!access->usage) {
        access->usage = arena_alloc(&session->arena, sizeof *access->usage);
        *access->usage = (struct sql_usage){.methods = "", .indexes = ""};
    }
    struct sql_usage *usage = access->usage;
    const json_t *indexes = json_object_get(plan, "indexes");
    add_once(&session->arena, &usage->methods, json_string_value(json_object_get(plan, "method")));
    for (size_t i = 0; i < json_array_size(indexes); i++)
        add_once(&session->arena, &usage->indexes, json_string_value(json_array_get(indexes, i)));
    usage->read_records |= !json_is_true(json_object_get(plan, "covered"));
    usage->scans++;
    usage->entries += json_integer_value(json_object_get(plan, "entries_read"));
    usage->records += json_integer_value(json_object_get(plan, "records_read"));
    json_decref(plan);
    buffer_free(&text);
}

static const char *operator_text(const struct sql_constraint *constraint)
{
    switch (constraint->op) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
        return constraint->is_list ? "IN ?" : "= ?";
    case SQLITE_INDEX_CONSTRAINT_GT:
        return "> ?";
    case SQLITE_INDEX_CONSTRAINT_GE:
        return ">= ?";
    case SQLITE_INDEX_CONSTRAINT_LT:
        return "< ?";
    case SQLITE_INDEX_CONSTRAINT_LE:
        return "<= ?";
    case SQLITE_INDEX_CONSTRAINT_LIKE:
        return "LIKE ?";
    case SQLITE_INDEX_CONSTRAINT_ISNULL:
        return "IS NULL";
    default:
        return "IS NOT NULL";
    }
}

/* NULL for an empty list. */
static const char *list_text(const char *list)
{
    return *list ? list + strlen(", ") : NULL;
}

static json_t *table_row(struct arena *arena, const char *step, const struct sql_access *access)
{
    const char *pushed = "";
    for (size_t i = 0; i < access->constraint_count; i++)
        pushed = arena_printf(arena, "%s, %s %s", pushed, access->constraints[i].column->name,
                              operator_text(&access->constraints[i]));
    if (access->sort)
        pushed = arena_printf(arena, "%s, sort=%s", pushed, access->sort);
    const struct sql_usage unused = {.methods = ", not read", .indexes = "", .read_records = true};
    const struct sql_usage *usage = access->usage ? access->usage : &unused;
    return json_pack("[s, s?, s, s?, b, I, I, I]", step, list_text(pushed),
                     list_text(usage->methods), list_text(usage->indexes), !usage->read_records,
                     usage->scans, usage->entries, usage->records);
}

/* Planning again has offered the first lot of plans again, in order, after all `offered`. */
static json_t *step_row(struct sql_session *session, const char *detail, int depth, size_t offered)
{
    const char *table = strstr(detail, TABLE_STEP);
    int len = (int)(table ? (size_t)(table - detail) : strlen(detail));
    const char *step = arena_printf(&session->arena, "%*s%.*s", 2 * depth, "", len, detail);
    char *mark = NULL;
    size_t number = table ? strtoul(table + strlen(TABLE_STEP), &mark, 10) - offered : SIZE_MAX;
    if (number < offered && bytes_starts_with(bytes_of(mark), bytes_of(":" SQL_ACCESS_MARK)))
        return table_row(&session->arena, step, session->accesses[number]);
    return json_pack("[s, n, n, n, n, n, n, n]", step);
}

enum status sql_explain_write(struct sql_session *session, const char *text, struct buffer *out,
                              struct error *err)
{
    size_t offered = session->access_count;
    sqlite3_stmt *steps = NULL;
    if (sql_prepare(session, arena_printf(&session->arena, "EXPLAIN QUERY PLAN %s", text), &steps,
                    NULL, err) != ST_OK)
        return err->status;
    int result;
    struct map depths = {.value_size = sizeof(int)};
    json_t *rows = json_array();
    while ((result = sqlite3_step(steps)) == SQLITE_ROW && session_may_go_on(session)) {
        int id = sqlite3_column_int(steps, PLAN_ID);
        int parent = sqlite3_column_int(steps, PLAN_PARENT);
        const int *parent_depth = map_find(&depths, bytes_at(&parent, sizeof parent));
        int depth = parent_depth ? *parent_depth + 1 : 0;
        *(int *)map_add(&depths, bytes_at(&id, sizeof id), NULL) = depth;
        const char *detail = (const char *)sqlite3_column_text(steps, PLAN_DETAIL);
        json_array_append_new(rows, step_row(session, detail ? detail : "", depth, offered));
    }
    enum status st = result == SQLITE_DONE ? ST_OK : session_error(session, err);
    json_t *answer =
        json_pack("{s:[ssssssss], s:o}", "columns", "step", "pushed_down", "method", "indexes",
                  "covered", "scans", "entries_read", "records_read", "rows", rows);
    json_write(out, answer);
    json_decref(answer);
    map_free(&depths);
    sqlite3_finalize(steps);
    return st;
}
