#include "query/sql/sandbox.h"

#include <pthread.h>
#include <stdio.h>
#include <strings.h>

#include "base/calendar.h"
#include "base/words.h"
#include "query/sql/builtin.h"
#include "query/sql/functions.h"
#include "query/sql/heap.h"
#include "query/sql/hospital_table.h"
#include "query/sql/table.h"
#include "query/sql/temp_file.h"
#include "store/files/spill.h"

#define VFS_NAME "suifang"
#define JULIAN_MS_AT_1970 INT64_C(210866760000000)

enum {
    STEPS_BETWEEN_CHECKS = 250,
    MOST_AGGREGATES = 5000,       /* SQLite compares each with every other, and cannot be stopped */
    MOST_CACHED_BYTES = 32 * MIB, /* of one sort or temporary table */
};

/* With the window functions. */
static const char aggregates[] =
    "count sum total avg min max group_concat json_group_array json_group_object "
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value "
    "nth_value";

static const char functions[] =
    "coalesce ifnull iif nullif typeof likely unlikely likelihood random "
    "char format glob hex instr length like lower ltrim printf quote replace rtrim substr "
    "substring trim unicode upper "
    "abs ceil ceiling exp floor ln log log10 log2 mod pi pow power round sign sqrt trunc "
    "date time datetime julianday unixepoch strftime current_date current_time current_timestamp "
    "json json_array json_array_length json_extract "
    "json_insert json_object json_quote json_remove json_replace json_set json_type json_valid "
    "-> ->>";

static sqlite3_pcache_methods2 usual_cache;

/* Only a temporary file has no name. */
static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *out_flags)
{
    (void)vfs;
    file->pMethods = NULL;
    if (name)
        return SQLITE_CANTOPEN;
    sql_temp_file_open((struct sql_temp_file *)file, sql_heap_session());
    if (out_flags)
        *out_flags = flags;
    return SQLITE_OK;
}

static int cached_pages(void)
{
    return (int)(spill_threshold(MOST_CACHED_BYTES) / SQL_PAGE_BYTES);
}

/* No pragma reaches a temporary table, which would go to disk at 2 MB. */
static void size_cache(sqlite3_pcache *cache, int pages)
{
    (void)pages;
    usual_cache.xCachesize(cache, cached_pages());
}

/* The tables' times have no offset, so 'now' must be in their zone too. */
static int read_local_clock(sqlite3_vfs *vfs, sqlite3_int64 *julian_ms)
{
    (void)vfs;
    const struct sql_session *session = sql_heap_session();
    *julian_ms = JULIAN_MS_AT_1970 + session->now_ms + session->utc_offset_minutes * MS_PER_MINUTE;
    return SQLITE_OK;
}

static void start_library(void)
{
    static sqlite3_vfs vfs;
    sql_heap_install();
    sqlite3_config(SQLITE_CONFIG_GETPCACHE2, &usual_cache);
    sqlite3_pcache_methods2 cache = usual_cache;
    cache.xCachesize = size_cache;
    sqlite3_config(SQLITE_CONFIG_PCACHE2, &cache);
    vfs = *(sqlite3_vfs *)mem_checked(sqlite3_vfs_find(NULL));
    vfs.zName = VFS_NAME;
    vfs.szOsFile = sizeof(struct sql_temp_file);
    vfs.xOpen = open_file;
    vfs.xCurrentTimeInt64 = read_local_clock;
    sqlite3_vfs_register(&vfs, 0);
}

enum status sandbox_unsupported(struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "this kind of statement is not supported");
    return error_hint(err, "Use SELECT, EXPLAIN, INSERT, UPSERT, CREATE INDEX, DROP INDEX, "
                           "ALTER INDEX or UPDATE STATISTICS.");
}

static enum status check_read(const struct sql_session *session, const char *table,
                              const char *column, struct error *err)
{
    /* count(*) reads no column, and names even a WITH clause as its table. */
    if (!*column || !strcasecmp(table, "json_each") || !strcasecmp(table, "json_tree"))
        return ST_OK;
    const struct dataset *dataset = sql_table_dataset(session->db, table);
    if (!dataset && !strcmp(table, SQL_HOSPITALS))
        return ST_OK;
    if (!dataset)
        return error_set(err, ST_BAD_REQUEST, "only the items and patients can be read");
    const struct field *field = dataset_field(dataset, bytes_of(column));
    return field ? sql_table_check_field(session, field, err) : ST_OK;
}

static enum status check_insert(struct sql_session *session, const char *table, struct error *err)
{
    if (!sql_table_dataset(session->db, table))
        return sandbox_unsupported(err);
    if (!scope_can(&session->request->scope, CAN_EDIT))
        return error_set(err, ST_FORBIDDEN, "this token may not write records");
    if (!strcmp(table, SQL_PATIENTS)) {
        error_set(err, ST_BAD_REQUEST, "cannot write to " SQL_PATIENTS);
        return error_hint(err, "A patient comes with their first record.");
    }
    session->writes = true;
    return session->explains ? error_set(err, ST_BAD_REQUEST, "only a query can be explained")
                             : ST_OK;
}

static enum status check_function(struct sql_session *session, const char *name, struct error *err)
{
    if (words_find(functions, bytes_of(name), NULL))
        return ST_OK;
    if (!words_find(aggregates, bytes_of(name), NULL))
        return error_set(err, ST_BAD_REQUEST, "the function %s is not available", name);
    if (++session->aggregate_count > MOST_AGGREGATES)
        return error_set(err, ST_TOO_LARGE, "the statement has more than %d aggregates",
                         MOST_AGGREGATES);
    return ST_OK;
}

static enum status check_action(struct sql_session *session, int action, const char *first,
                                const char *second, struct error *err)
{
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_RECURSIVE:
        return ST_OK;
    case SQLITE_READ:
        return check_read(session, first, second, err);
    case SQLITE_INSERT:
        return check_insert(session, first, err);
    case SQLITE_FUNCTION:
        return check_function(session, second, err);
    case SQLITE_UPDATE:
    case SQLITE_DELETE:
        if (!sql_table_dataset(session->db, first))
            return sandbox_unsupported(err);
        error_set(err, ST_BAD_REQUEST, "UPDATE and DELETE are not supported");
        return error_hint(err, "Correct a record with UPSERT or PUT /v1/records/{id}, and void one "
                               "with DELETE /v1/records/{id}.");
    default:
        return sandbox_unsupported(err);
    }
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *schema, const char *trigger)
{
    (void)schema, (void)trigger;
    struct sql_session *session = context;
    struct error err;
    if (session->trusted || check_action(session, action, first, second, &err) == ST_OK)
        return SQLITE_OK;
    session_fail(session, &err);
    return SQLITE_DENY;
}

static int must_stop(void *session)
{
    return !session_may_go_on(session);
}

static bool restrict_connection(sqlite3 *connection)
{
    static const int settings[][2] = {
        {SQLITE_DBCONFIG_DEFENSIVE, 1},
        {SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0},
        {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0},
        {SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0},
        {SQLITE_DBCONFIG_DQS_DML, 0},     /* a misspelt "column" must not become a string */
        {SQLITE_DBCONFIG_ENABLE_QPSG, 1}, /* binding a value must not plan again */
    };
    static const int limits[][2] = {
        {SQLITE_LIMIT_ATTACHED, 0},          {SQLITE_LIMIT_EXPR_DEPTH, 200},
        {SQLITE_LIMIT_COMPOUND_SELECT, 100}, {SQLITE_LIMIT_COLUMN, 500},
        {SQLITE_LIMIT_VDBE_OP, 1000000},     {SQLITE_LIMIT_WORKER_THREADS, 0},
    };
    static const char *kept_modules[] = {"json_each", "json_tree", NULL};
    bool done = sqlite3_drop_modules(connection, kept_modules) == SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        done &= sqlite3_db_config(connection, settings[i][0], settings[i][1], NULL) == SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        sqlite3_limit(connection, limits[i][0], limits[i][1]);
    /* The cache's size is also how much a sort holds. A table's first use looks like a change of
     * schema, which the authorizer would refuse. */
    char opening[128];
    snprintf(opening, sizeof opening,
             "PRAGMA temp_store = FILE; PRAGMA cache_size = %d;"
             "SELECT 1 FROM json_each, json_tree WHERE 0",
             cached_pages());
    return done && sqlite3_exec(connection, opening, NULL, NULL, NULL) == SQLITE_OK;
}

bool sandbox_connect(sqlite3 **connection)
{
    if (sqlite3_open_v2(":memory:", connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        VFS_NAME) != SQLITE_OK)
        return false;
    sqlite3_limit(*connection, SQLITE_LIMIT_LENGTH, SQL_MAX_VALUE_BYTES);
    return true;
}

enum status sandbox_open(struct sql_session *session, struct error *err)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_library);
    sql_heap_enter(session);
    if (!sandbox_connect(&session->connection) || !restrict_connection(session->connection) ||
        !sql_functions_register(session) || !sql_hospitals_register(session) ||
        !sql_tables_register(session))
        return session_error(session, err);
    sqlite3_set_authorizer(session->connection, authorize, session);
    sqlite3_progress_handler(session->connection, STEPS_BETWEEN_CHECKS, must_stop, session);
    return ST_OK;
}

void sandbox_close(struct sql_session *session)
{
    sql_heap_enter(NULL);
    sqlite3_close(session->connection);
    session->connection = NULL;
    sql_builtins_close(session);
    spill_free(session->spill);
}
