#include "api/http/upload.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/memory.h"

#define AHEAD_MAX_BYTES MIB

struct upload {
    struct MHD_Connection *connection;
    struct buffer lent; /* to the worker */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer arrived;
    bool suspended, finished, abandoned, worker_left;
};

struct upload *upload_new(struct MHD_Connection *connection)
{
    struct upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct upload){.connection = connection,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    return upload;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    buffer_free(&upload->lent);
    buffer_free(&upload->arrived);
    free(upload);
}

static void set_suspended(struct upload *upload, bool suspended)
{
    if (suspended && !upload->suspended)
        MHD_suspend_connection(upload->connection);
    if (!suspended && upload->suspended)
        MHD_resume_connection(upload->connection);
    upload->suspended = suspended;
}

/* Tells the worker of a change, unlocks, and passes `answer` through. */
static bool unlock_with(struct upload *upload, bool answer)
{
    pthread_cond_signal(&upload->changed);
    pthread_mutex_unlock(&upload->lock);
    return answer;
}

bool upload_write(struct upload *upload, struct bytes piece)
{
    pthread_mutex_lock(&upload->lock);
    if (!upload->worker_left) {
        buffer_add(&upload->arrived, piece);
        set_suspended(upload, upload->arrived.len >= AHEAD_MAX_BYTES);
    }
    return unlock_with(upload, upload->suspended);
}

bool upload_finish(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->finished = true;
    set_suspended(upload, !upload->worker_left);
    return unlock_with(upload, upload->suspended);
}

bool upload_worker_left(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    return unlock_with(upload, upload->worker_left);
}

bool upload_abandon(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->abandoned = true;
    upload->suspended = false;
    return unlock_with(upload, upload->worker_left);
}

enum status upload_read(struct upload *upload, struct bytes *piece, struct error *err)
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

bool upload_leave(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    upload->worker_left = true;
    set_suspended(upload, false);
    return unlock_with(upload, upload->abandoned);
}
