#include "query/sql/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/budget.h"

enum {
    BYTES_BETWEEN_CHECKS = 16 * KIB,
    MOST_DEPTH_BYTES = 384 * KIB,     /* of stack, where it allocates */
    MOST_PREPARING_BYTES = 128 * MIB, /* in all, whether or not they are freed again */
    PREPARING_STACK_BYTES = 64 * MIB,
    PLAIN_PREPARING_BYTES = 128 * KIB, /* under 2,000 nodes, which any thread's stack can walk */
};

static _Thread_local struct running {
    struct sql_session *session;
    uintptr_t stack_limit; /* stacks grow downward */
    size_t unchecked_bytes, bytes_left;
    bool is_first_try, outgrew_first_try;
} running;

void sql_heap_enter(struct sql_session *session)
{
    running =
        (struct running){.session = session,
                         .stack_limit = (uintptr_t)__builtin_frame_address(0) - MOST_DEPTH_BYTES,
                         .bytes_left = SIZE_MAX};
}

struct sql_session *sql_heap_session(void)
{
    return running.session;
}

static bool refuse_statement(const char *why)
{
    struct error err;
    error_set(&err, ST_TOO_LARGE, "the statement is %s", why);
    error_hint(&err, "Split it into simpler ones.");
    session_stop(running.session, &err);
    return false;
}

static bool may_allocate(size_t size)
{
    if (!running.session)
        return true;
    if ((uintptr_t)__builtin_frame_address(0) < running.stack_limit)
        return refuse_statement("nested too deeply");
    if (size > running.bytes_left && running.is_first_try) {
        running.outgrew_first_try = true;
        return false;
    }
    if (size > running.bytes_left)
        return refuse_statement("too complex");
    running.bytes_left -= size;
    running.unchecked_bytes += size;
    if (running.unchecked_bytes < BYTES_BETWEEN_CHECKS)
        return !running.session->must_stop;
    running.unchecked_bytes = 0;
    return session_has_room(running.session, size);
}

static void *allocate(int size)
{
    return may_allocate((size_t)size) ? mem_alloc((size_t)size) : NULL;
}

/* It may move all that it holds, so a list that grows by one at a time is charged for that too. */
static void *resize(void *memory, int size)
{
    size_t more = (size_t)size - MIN(malloc_usable_size(memory), (size_t)size);
    return may_allocate(MAX(more, (size_t)size / 8)) ? mem_resize(memory, (size_t)size, 1) : NULL;
}

static int measure(void *memory)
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

void sql_heap_install(void)
{
    static sqlite3_mem_methods memory = {.xMalloc = allocate,
                                         .xFree = free,
                                         .xRealloc = resize,
                                         .xSize = measure,
                                         .xRoundup = round_size,
                                         .xInit = start_nothing};
    sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

struct preparation {
    struct sql_session *session;
    struct allowance *allowance;
    const char *text, **rest;
    sqlite3_stmt **statement;
    int result;
};

static void prepare_within(struct preparation *job, size_t bytes)
{
    running.bytes_left = bytes;
    job->session->aggregate_count = 0;
    job->result =
        sqlite3_prepare_v2(job->session->connection, job->text, -1, job->statement, job->rest);
}

/* False if the statement needs more room than this thread's stack allows. */
static bool prepare_here(struct preparation *job)
{
    struct running outer = running;
    running.is_first_try = true;
    prepare_within(job, PLAIN_PREPARING_BYTES);
    bool did_fit = !running.outgrew_first_try;
    running = outer;
    if (!did_fit) {
        sqlite3_finalize(*job->statement);
        *job->statement = NULL;
    }
    return did_fit;
}

static void *prepare(void *context)
{
    struct preparation *job = context;
    allowance_switch(job->allowance);
    sql_heap_enter(job->session);
    prepare_within(job, MOST_PREPARING_BYTES);
    allowance_switch(NULL);
    return NULL;
}

/* SQLite builds some trees in a loop, as for the terms of a join or of a subquery, and then
 * walks them by recursion, allocating nothing. They are no deeper than what it has allocated
 * allows. So a statement that allocates much is prepared again, on a stack that holds any. */
enum status sql_prepare(struct sql_session *session, const char *text, sqlite3_stmt **statement,
                        const char **rest, struct error *err)
{
    struct preparation job = {session, allowance_current(), text, rest, statement, SQLITE_OK};
    if (prepare_here(&job))
        return job.result == SQLITE_OK ? ST_OK : session_error(session, err);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PREPARING_STACK_BYTES);
    int failure = pthread_create(&thread, &attributes, prepare, &job);
    pthread_attr_destroy(&attributes);
    if (failure)
        return error_set(err, ST_BUSY, "could not start a thread to prepare the statement");
    pthread_join(thread, NULL);
    return job.result == SQLITE_OK ? ST_OK : session_error(session, err);
}
