#include "query/sql/temp_file.h"

#include "store/files/spill.h"

static struct spill_file *content_of(sqlite3_file *base)
{
    return ((struct sql_temp_file *)base)->content;
}

static int fail(sqlite3_file *base, const struct error *err)
{
    session_stop(((struct sql_temp_file *)base)->session, err);
    return SQLITE_IOERR;
}

static int close_file(sqlite3_file *base)
{
    spill_file_free(content_of(base));
    return SQLITE_OK;
}

static int read_file(sqlite3_file *base, void *out, int wanted, sqlite3_int64 offset)
{
    uint64_t size = spill_file_size(content_of(base));
    uint64_t start = MIN((uint64_t)offset, size);
    size_t held = MIN((size_t)wanted, size - start);
    struct error err;
    if (spill_file_read(content_of(base), out, held, start, &err) != ST_OK)
        return fail(base, &err);
    memset((uint8_t *)out + held, 0, (size_t)wanted - held);
    return held == (size_t)wanted ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_file(sqlite3_file *base, const void *data, int size, sqlite3_int64 offset)
{
    struct error err;
    enum status st =
        spill_file_write(content_of(base), bytes_at(data, (size_t)size), (uint64_t)offset, &err);
    return st == ST_OK ? SQLITE_OK : fail(base, &err);
}

/* SQLite remembers how many pages a temporary table has, and never reads past them. */
static int keep_length(sqlite3_file *base, sqlite3_int64 size)
{
    (void)base, (void)size;
    return SQLITE_OK;
}

static int measure_file(sqlite3_file *base, sqlite3_int64 *size)
{
    *size = (sqlite3_int64)spill_file_size(content_of(base));
    return SQLITE_OK;
}

/* Nobody else can open the file, and it outlasts no crash, so it needs no lock and no sync. */
static int do_nothing(sqlite3_file *base, int how)
{
    (void)base, (void)how;
    return SQLITE_OK;
}

static int find_no_lock(sqlite3_file *base, int *is_locked)
{
    (void)base;
    *is_locked = 0;
    return SQLITE_OK;
}

static int know_no_control(sqlite3_file *base, int operation, void *argument)
{
    (void)base, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int promise_nothing(sqlite3_file *base)
{
    (void)base;
    return 0;
}

void sql_temp_file_open(struct sql_temp_file *file, struct sql_session *session)
{
    static const sqlite3_io_methods methods = {.iVersion = 1,
                                               .xClose = close_file,
                                               .xRead = read_file,
                                               .xWrite = write_file,
                                               .xTruncate = keep_length,
                                               .xSync = do_nothing,
                                               .xFileSize = measure_file,
                                               .xLock = do_nothing,
                                               .xUnlock = do_nothing,
                                               .xCheckReservedLock = find_no_lock,
                                               .xFileControl = know_no_control,
                                               .xSectorSize = promise_nothing,
                                               .xDeviceCharacteristics = promise_nothing};
    if (!session->spill)
        session->spill = spill_new(store_folder(session->db->store), SQL_PAGE_BYTES);
    *file = (struct sql_temp_file){{&methods}, session, spill_file_new(session->spill)};
}
