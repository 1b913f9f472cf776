#include "query/sql/sandbox.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/calendar.h"
#include "base/words.h"
#include "query/sql/functions.h"
#include "query/sql/table.h"

#define VFS_NAME "suifang"
#define JULIAN_MS_AT_1970 INT64_C(210866760000000)

enum { STEPS_BETWEEN_CHECKS = 2000, LARGE_VALUE_BYTES = 16 * KIB };

static const char functions[] =
    "count sum total avg min max group_concat "
    "row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value "
    "nth_value "
    "coalesce ifnull iif nullif typeof likely unlikely likelihood random "
    "char format glob hex instr length like lower ltrim printf quote replace rtrim substr "
    "substring trim unicode upper "
    "abs ceil ceiling exp floor ln log log10 log2 mod pi pow power round sign sqrt trunc "
    "date time datetime julianday unixepoch strftime current_date current_time current_timestamp "
    "json json_array json_array_length json_extract json_group_array json_group_object "
    "json_insert json_object json_quote json_remove json_replace json_set json_type json_valid "
    "-> ->>";

/* SQLite's allocator and clock take no context, so they find the statement through its thread. */
static _Thread_local struct {
    struct sql_session *session;
    size_t used_bytes, granted_mib;
} running;

static atomic_size_t all_granted_mib;

/* Memory is granted by the mebibyte, so that most allocations touch nothing shared. */
static bool may_allocate(size_t size)
{
    /* SQLite counts no steps within a row, which may work on thousands of large values. */
    if (size >= LARGE_VALUE_BYTES && running.session && !session_may_go_on(running.session))
        return false;
    size_t needed_mib = (running.used_bytes + size) / MIB + 1;
    if (!running.session || needed_mib <= running.granted_mib)
        return true;
    if (needed_mib > SQL_MAX_MEMORY_MIB)
        return false;
    size_t more_mib = needed_mib - running.granted_mib;
    if (atomic_fetch_add(&all_granted_mib, more_mib) + more_mib > SQL_MAX_TOTAL_MEMORY_MIB) {
        all_granted_mib -= more_mib;
        struct error err;
        error_set(&err, ST_BUSY, "other statements are using the memory that SQL may have");
        session_fail(running.session, &err);
        return false;
    }
    running.granted_mib = needed_mib;
    return true;
}

bool sandbox_charge(size_t size)
{
    bool may = may_allocate(size);
    running.used_bytes += may ? size : 0;
    return may;
}

void sandbox_refund(size_t size)
{
    running.used_bytes -= MIN(running.used_bytes, size);
}

static void *counted_realloc(void *memory, int size)
{
    size_t before = malloc_usable_size(memory);
    if ((size_t)size > before && !may_allocate((size_t)size - before))
        return NULL;
    void *moved = memory ? realloc(memory, (size_t)size) : malloc((size_t)size);
    if (moved)
        running.used_bytes += malloc_usable_size(moved) - before;
    return moved;
}

static void *counted_malloc(int size)
{
    return counted_realloc(NULL, size);
}

static void counted_free(void *memory)
{
    sandbox_refund(malloc_usable_size(memory));
    free(memory);
}

static int counted_size(void *memory)
{
    return (int)malloc_usable_size(memory);
}

static int round_size(int size)
{
    return (size + 7) & ~7;
}

static int start_nothing(void *unused)
{
    (void)unused;
    return SQLITE_OK;
}

static int open_no_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                        int *out_flags) /* NOLINT(readability-non-const-parameter): SQLite's type */
{
    (void)vfs, (void)name, (void)flags, (void)out_flags;
    file->pMethods = NULL;
    return SQLITE_CANTOPEN;
}

/* The tables' times have no offset, so 'now' must be in their zone too. */
static int read_local_clock(sqlite3_vfs *vfs, sqlite3_int64 *julian_ms)
{
    (void)vfs;
    *julian_ms =
        JULIAN_MS_AT_1970 + clock_now_ms() + running.session->utc_offset_minutes * MS_PER_MINUTE;
    return SQLITE_OK;
}

static int keep_time_as_it_is(const void *seconds, void *parts)
{
    return !gmtime_r(seconds, parts);
}

static void start_library(void)
{
    static sqlite3_mem_methods memory = {.xMalloc = counted_malloc,
                                         .xFree = counted_free,
                                         .xRealloc = counted_realloc,
                                         .xSize = counted_size,
                                         .xRoundup = round_size,
                                         .xInit = start_nothing};
    static sqlite3_vfs vfs;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    vfs = *(sqlite3_vfs *)mem_checked(sqlite3_vfs_find(NULL));
    vfs.zName = VFS_NAME;
    vfs.xOpen = open_no_file;
    vfs.xCurrentTimeInt64 = read_local_clock;
    sqlite3_vfs_register(&vfs, 0);
    /* Otherwise 'localtime' would move a time that is local already, by the machine's zone. */
    sqlite3_test_control(SQLITE_TESTCTRL_LOCALTIME_FAULT, 2, keep_time_as_it_is);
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
    if (!dataset)
        return error_set(err, ST_BAD_REQUEST, "only the items and patients can be read");
    const struct field *field = dataset_field(dataset, bytes_of(column));
    return field ? sql_table_check_field(session, field, err) : ST_OK;
}

static enum status check_insert(struct sql_session *session, const char *table, struct error *err)
{
    enum role role = session->request->caller.role;
    if (!sql_table_dataset(session->db, table))
        return sandbox_unsupported(err);
    if (role != ROLE_ADMIN && role != ROLE_CLINIC)
        return error_set(err, ST_FORBIDDEN, "this token may not write records");
    if (!strcmp(table, SQL_PATIENTS)) {
        error_set(err, ST_BAD_REQUEST, "cannot write to " SQL_PATIENTS);
        return error_hint(err, "A patient comes with their first record.");
    }
    session->writes = true;
    return session->explains ? error_set(err, ST_BAD_REQUEST, "only a query can be explained")
                             : ST_OK;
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
        if (words_find(functions, bytes_of(second), NULL))
            return ST_OK;
        return error_set(err, ST_BAD_REQUEST, "the function %s is not available", second);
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
        {SQLITE_LIMIT_ATTACHED, 0},       {SQLITE_LIMIT_LENGTH, SQL_MAX_VALUE_BYTES},
        {SQLITE_LIMIT_EXPR_DEPTH, 200},   {SQLITE_LIMIT_COMPOUND_SELECT, 100},
        {SQLITE_LIMIT_COLUMN, 500},       {SQLITE_LIMIT_VDBE_OP, 1000000},
        {SQLITE_LIMIT_WORKER_THREADS, 0},
    };
    static const char *kept_modules[] = {"json_each", "json_tree", NULL};
    bool done = sqlite3_drop_modules(connection, kept_modules) == SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        done &= sqlite3_db_config(connection, settings[i][0], settings[i][1], NULL) == SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        sqlite3_limit(connection, limits[i][0], limits[i][1]);
    /* A table's first use looks like a change of schema, which the authorizer would refuse. */
    return done && sqlite3_exec(connection,
                                "PRAGMA temp_store = MEMORY;"
                                "SELECT 1 FROM json_each, json_tree WHERE 0",
                                NULL, NULL, NULL) == SQLITE_OK;
}

enum status sandbox_open(struct sql_session *session, struct error *err)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_library);
    running.session = session;
    running.used_bytes = 0;
    if (sqlite3_open_v2(":memory:", &session->connection,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, VFS_NAME) != SQLITE_OK ||
        !restrict_connection(session->connection) || !sql_functions_register(session) ||
        !sql_tables_register(session))
        return session_error(session, err);
    sqlite3_set_authorizer(session->connection, authorize, session);
    sqlite3_progress_handler(session->connection, STEPS_BETWEEN_CHECKS, must_stop, session);
    return ST_OK;
}

void sandbox_close(struct sql_session *session)
{
    sqlite3_close(session->connection);
    session->connection = NULL;
    all_granted_mib -= running.granted_mib;
    running.granted_mib = 0;
    running.session = NULL;
}
