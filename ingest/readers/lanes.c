#include "ingest/readers/lanes.h"

#include "base/budget.h"

struct lanes {
    const struct lanes_job *job;
    pthread_mutex_t lock; /* held to cut, and for all below */
    uint64_t pieces_cut;
    bool ended;
    uint64_t failed_piece; /* counted from 1; 0 if none */
    struct error failure;
};

static void note_failure(struct lanes *lanes, uint64_t piece, const struct error *err)
{
    lanes->ended = true;
    if (lanes->failed_piece && lanes->failed_piece < piece)
        return;
    lanes->failed_piece = piece;
    lanes->failure = *err;
}

static enum status run_lane(void *context, size_t lane, size_t worker, struct error *err)
{
    struct lanes *lanes = context;
    const struct lanes_job *job = lanes->job;
    const struct format *format = job->reader->format;
    struct piece piece = {0};
    (void)worker;
    pthread_mutex_lock(&lanes->lock);
    while (!lanes->ended) {
        uint64_t number = ++lanes->pieces_cut;
        enum status st = allowance_check(err);
        if (st == ST_OK)
            st = format->cut(job->reader, job->piece_bytes, &piece, err);
        if (st == ST_OK) {
            lanes->ended = piece.last;
            if (job->progress)
                job->progress(job->context, piece.done_bytes);
            pthread_mutex_unlock(&lanes->lock);
            st = format->parse(job->reader, lane, &piece, job->visitors[lane], err);
            pthread_mutex_lock(&lanes->lock);
        }
        if (st != ST_OK)
            note_failure(lanes, number, err);
        lanes->ended |= job->visitors[lane]->satisfied;
    }
    pthread_mutex_unlock(&lanes->lock);
    buffer_free(&piece.content);
    return ST_OK;
}

enum status lanes_read(const struct lanes_job *job, struct error *err)
{
    struct lanes lanes = {.job = job, .lock = PTHREAD_MUTEX_INITIALIZER};
    enum status st = thread_share(job->lane_count, run_lane, &lanes, err);
    pthread_mutex_destroy(&lanes.lock);
    if (!lanes.failed_piece)
        return st;
    *err = lanes.failure;
    return err->status;
}
