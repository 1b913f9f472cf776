#include "ingest/readers/parallel.h"

#include "base/budget.h"

struct parallel_state {
    const struct parallel_job *job;
    pthread_mutex_t lock; /* held to cut, and for all below */
    uint64_t pieces_cut;
    bool ended;
    uint64_t failed_piece; /* counted from 1; 0 if none */
    struct error failure;
};

static void note_failure(struct parallel_state *state, uint64_t piece, const struct error *err)
{
    state->ended = true;
    if (state->failed_piece && state->failed_piece < piece)
        return;
    state->failed_piece = piece;
    state->failure = *err;
}

static enum status run_thread(void *context, size_t thread, size_t worker, struct error *err)
{
    struct parallel_state *state = context;
    const struct parallel_job *job = state->job;
    const struct file_format *format = job->reader->format;
    struct piece piece = {0};
    (void)worker;
    pthread_mutex_lock(&state->lock);
    while (!state->ended) {
        uint64_t number = ++state->pieces_cut;
        enum status st = allowance_check(err);
        if (st == ST_OK)
            st = format->cut(job->reader, job->piece_bytes, &piece, err);
        if (st == ST_OK) {
            state->ended = piece.last;
            if (job->progress)
                job->progress(job->context, piece.done_bytes);
            pthread_mutex_unlock(&state->lock);
            st = format->parse(job->reader, thread, &piece, job->visitors[thread], err);
            pthread_mutex_lock(&state->lock);
        }
        if (st != ST_OK)
            note_failure(state, number, err);
        state->ended |= job->visitors[thread]->satisfied;
    }
    pthread_mutex_unlock(&state->lock);
    buffer_free(&piece.content);
    return ST_OK;
}

enum status parallel_read(const struct parallel_job *job, struct error *err)
{
    struct parallel_state state = {.job = job, .lock = PTHREAD_MUTEX_INITIALIZER};
    enum status st = thread_share(job->thread_count, run_thread, &state, err);
    pthread_mutex_destroy(&state.lock);
    if (!state.failed_piece)
        return st;
    *err = state.failure;
    return err->status;
}
