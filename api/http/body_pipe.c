#include "api/http/body_pipe.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/memory.h"

#define AHEAD_MAX_BYTES MIB

struct body_pipe {
    struct MHD_Connection *connection;
    struct buffer lent; /* to the worker */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer arrived;
    bool suspended, finished, abandoned, worker_left;
};

struct body_pipe *body_pipe_new(struct MHD_Connection *connection)
{
    struct body_pipe *upload = mem_alloc(sizeof *upload);
    *upload = (struct body_pipe){.connection = connection,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER};
    return upload;
}

void body_pipe_free(struct body_pipe *upload)
{
    if (!upload)
        return;
    buffer_free(&upload->lent);
    buffer_free(&upload->arrived);
    free(upload);
}

static void set_suspended(struct body_pipe *upload, bool suspended)
{
    if (suspended && !upload->suspended)
        MHD_suspend_connection(upload->connection);
    if (!suspended && upload->suspended)
        MHD_resume_connection(upload->connection);
    upload->suspended = suspended;
}

/* Tells the worker of a change, unlocks, and passes `answer` through. */
static bool unlock_with(struct body_pipe *upload, bool answer)
{
    pthread_cond_signal(&upload->changed);
    pthread_mutex_unlock(&upload->lock);
    return answer;
}

bool body_pipe_write(struct body_pipe *upload, struct bytes piece)
{
    pthread_mutex_lock(&upload->lock);
    if (!upload->worker_left) {
        buffer_add(&upload->arrived, piece);
        set_suspended(upload, upload->arrived.len >= AHEAD_MAX_BYTES);
    }
    return unlock_with(upload, upload->suspended);
}

bool body_pipe_finish(struct body_pipe *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->finished = true;
    set_suspended(upload, !upload->worker_left);
    return unlock_with(upload, upload->suspended);
}

bool body_pipe_worker_left(struct body_pipe *upload)
{
    pthread_mutex_lock(&upload->lock);
    return unlock_with(upload, upload->worker_left);
}

bool body_pipe_abandon(struct body_pipe *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->abandoned = true;
    upload->suspended = false;
    return unlock_with(upload, upload->worker_left);
}

enum status body_pipe_read(struct body_pipe *upload, struct bytes *piece, struct error *err)
{
    pthread_mutex_lock(&upload->lock);
    while (!upload->arrived.len && !upload->finished && !upload->abandoned)
        pthread_cond_wait(&upload->changed, &upload->lock);
    struct buffer emptied = {.data = upload->lent.data, .capacity = upload->lent.capacity};
    upload->lent = upload->arrived;
    upload->arrived = emptied;
    if (!upload->finished)
        set_suspended(upload, false);
    bool cut_short = upload->abandoned;
    pthread_mutex_unlock(&upload->lock);

    *piece = buffer_bytes(&upload->lent);
    return cut_short ? error_set(err, ST_BAD_REQUEST, "the upload was cut short") : ST_OK;
}

bool body_pipe_leave(struct body_pipe *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->worker_left = true;
    set_suspended(upload, false);
    return unlock_with(upload, upload->abandoned);
}
