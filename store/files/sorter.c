#include "store/files/sorter.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/heap.h"
#include "base/memory.h"
#include "base/thread.h"
#include "store/files/spill.h"

enum { BLOCK_BYTES = 32 * KIB, MOST_MERGED_RUNS = 64, PAIRS_PER_SAMPLE = 256 };
enum { PAIRS_WORTH_THREADS = 100000 };

/* Encoded pairs, in order. */
struct sorted_run {
    struct spill_file *file; /* NULL if they are all in `window` */
    uint64_t offset;         /* of what is still to be read */
    struct buffer window;
    struct bytes unread; /* the end of `window` */
    struct pair first;   /* of those that have not been passed */
};

struct sorter_worker {
    struct top_n held;
    /* One key in PAIRS_PER_SAMPLE of each run that was spilled. Each stands for that many no higher
     * than itself, so the first few show which keys can no longer be within the limit. */
    struct top_n samples;
    char gap[64]; /* no two workers share a cache line */
};

struct sorter {
    struct spill *spill;
    size_t limit, given, bytes_per_worker;
    atomic_bool has_spilled;
    bool is_merging;
    pthread_mutex_t lock;        /* over `waiting`, while adding */
    struct sorted_run **waiting; /* oldest first */
    size_t waiting_count, capacity;
    void *heap[MOST_MERGED_RUNS]; /* the runs that are being merged */
    size_t heap_count;
    bool top_was_given;
    struct error failure; /* of the merge */
    size_t worker_count;
    struct sorter_worker workers[];
};

struct sorter *sorter_new(const char *folder, size_t workers, size_t memory_bytes, size_t limit)
{
    struct sorter *sorter = mem_zeroed(1, sizeof *sorter + workers * sizeof *sorter->workers);
    *sorter = (struct sorter){.spill = spill_new(folder, BLOCK_BYTES),
                              .limit = limit,
                              .bytes_per_worker = memory_bytes / workers,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .worker_count = workers};
    for (size_t i = 0; i < workers; i++) {
        sorter->workers[i].held.limit = limit;
        sorter->workers[i].samples.limit = limit / PAIRS_PER_SAMPLE + 1;
    }
    return sorter;
}

static void run_free(struct sorted_run *run)
{
    spill_file_free(run->file);
    buffer_free(&run->window);
    free(run);
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    for (size_t i = 0; i < sorter->worker_count; i++) {
        top_n_free(&sorter->workers[i].held);
        top_n_free(&sorter->workers[i].samples);
    }
    while (sorter->waiting_count)
        run_free(sorter->waiting[--sorter->waiting_count]);
    while (sorter->heap_count)
        run_free(sorter->heap[--sorter->heap_count]);
    spill_free(sorter->spill);
    free(sorter->waiting);
    free(sorter);
}

static struct sorted_run *add_run(struct sorter *sorter, struct spill_file *file)
{
    struct sorted_run *run = mem_zeroed(1, sizeof *run);
    run->file = file;
    pthread_mutex_lock(&sorter->lock);
    sorter->waiting = mem_grow(sorter->waiting, sorter->waiting_count, &sorter->capacity,
                               sizeof(struct sorted_run *));
    sorter->waiting[sorter->waiting_count++] = run;
    pthread_mutex_unlock(&sorter->lock);
    return run;
}

static enum status spill_held(struct sorter *sorter, struct sorter_worker *worker,
                              struct error *err)
{
    struct decoder in = top_n_sort(&worker->held);
    struct pair pair;
    for (size_t n = 1; sorter->limit != SIZE_MAX && pair_decode(&in, &pair); n++)
        if (n % PAIRS_PER_SAMPLE == 0)
            top_n_offer(&worker->samples, (struct pair){.key = pair.key});
    top_n_sort(&worker->samples);

    sorter->has_spilled = true;
    struct spill_file *file = add_run(sorter, spill_file_new(sorter->spill))->file;
    enum status st = spill_file_write(file, buffer_bytes(&worker->held.pairs), 0, err);
    worker->held.pairs.len = worker->held.count = worker->held.sorted_count = 0;
    return st == ST_OK ? spill_file_flush(file, err) : st;
}

bool sorter_wants(const struct sorter *sorter, size_t worker, struct bytes key)
{
    const struct sorter_worker *own = &sorter->workers[worker];
    return top_n_wants(&own->held, key) && top_n_wants(&own->samples, key);
}

enum status sorter_add(struct sorter *sorter, size_t worker, struct pair pair, struct error *err)
{
    struct sorter_worker *own = &sorter->workers[worker];
    if (top_n_wants(&own->samples, pair.key))
        top_n_offer(&own->held, pair);
    if (top_n_bytes(&own->held) <= sorter->bytes_per_worker)
        return ST_OK;
    top_n_sort(&own->held); /* which may drop enough to go on */
    return top_n_bytes(&own->held) > sorter->bytes_per_worker / 4 * 3 ? spill_held(sorter, own, err)
                                                                      : ST_OK;
}

/* False at the file's end, or on failure. */
static bool read_more(struct sorted_run *run, struct error *failure)
{
    size_t size = run->file ? MIN(BLOCK_BYTES / 2, spill_file_size(run->file) - run->offset) : 0;
    if (!size)
        return false;
    if (run->unread.len)
        memmove(run->window.data, run->unread.data, run->unread.len);
    run->window.len = run->unread.len;
    enum status st =
        spill_file_read(run->file, buffer_extend(&run->window, size), size, run->offset, failure);
    run->offset += size;
    run->unread = buffer_bytes(&run->window);
    return st == ST_OK;
}

/* Moves the run to its next pair. At its end, or on failure, frees it and is false. */
static bool advance(struct sorted_run *run, struct error *failure)
{
    do {
        struct decoder in = decoder_of(run->unread);
        if (pair_decode(&in, &run->first)) {
            run->unread = decode_rest(&in);
            return true;
        }
    } while (read_more(run, failure));
    run_free(run);
    return false;
}

static bool run_precedes(const void *unused, const void *earlier, const void *later)
{
    (void)unused;
    return bytes_compare(((const struct sorted_run *)earlier)->first.key,
                         ((const struct sorted_run *)later)->first.key) < 0;
}

/* NULL at the end, or on failure. */
static const struct pair *next_merged(struct sorter *sorter)
{
    if (sorter->top_was_given) {
        if (!advance(sorter->heap[0], &sorter->failure))
            sorter->heap[0] = sorter->heap[--sorter->heap_count];
        heap_sift(sorter->heap, sorter->heap_count, 0, run_precedes, NULL);
    }
    sorter->top_was_given = sorter->heap_count && sorter->failure.status == ST_OK;
    return sorter->top_was_given ? &((struct sorted_run *)sorter->heap[0])->first : NULL;
}

static void merge_oldest(struct sorter *sorter, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (advance(sorter->waiting[i], &sorter->failure))
            sorter->heap[sorter->heap_count++] = sorter->waiting[i];
    heap_make(sorter->heap, sorter->heap_count, run_precedes, NULL);
    sorter->waiting_count -= count;
    memmove(sorter->waiting, sorter->waiting + count,
            sorter->waiting_count * sizeof(struct sorted_run *));
}

static enum status write_merged_run(struct sorter *sorter)
{
    struct spill_file *file = add_run(sorter, spill_file_new(sorter->spill))->file;
    struct buffer piece = {0};
    enum status st = ST_OK;
    for (; st == ST_OK && sorter->heap_count; piece.len = 0) {
        for (const struct pair *pair; piece.len < BLOCK_BYTES && (pair = next_merged(sorter));)
            pair_encode(*pair, &piece);
        if ((st = sorter->failure.status) == ST_OK)
            st = spill_file_write(file, buffer_bytes(&piece), spill_file_size(file),
                                  &sorter->failure);
    }
    buffer_free(&piece);
    return st == ST_OK ? spill_file_flush(file, &sorter->failure) : st;
}

static enum status sort_held(void *sorter, size_t task, size_t thread, struct error *err)
{
    (void)thread, (void)err;
    top_n_sort(&((struct sorter *)sorter)->workers[task].held);
    return ST_OK;
}

/* What the workers still hold is merged from memory. If there are too many runs to merge at once,
 * the oldest are first made into longer ones. */
static void start_merging(struct sorter *sorter)
{
    enum status st = ST_OK;
    sorter->is_merging = true;
    if (sorter->workers[0].held.count >= PAIRS_WORTH_THREADS)
        st = thread_share(sorter->worker_count, sort_held, sorter, &sorter->failure);
    for (size_t i = 0; i < sorter->worker_count; i++) {
        struct top_n *held = &sorter->workers[i].held;
        struct sorted_run *run = add_run(sorter, NULL);
        top_n_sort(held);
        run->window = held->pairs;
        run->unread = buffer_bytes(&run->window);
        held->pairs = (struct buffer){0};
    }
    while (st == ST_OK && sorter->waiting_count > MOST_MERGED_RUNS) {
        merge_oldest(sorter, MIN(sorter->waiting_count - MOST_MERGED_RUNS + 1, MOST_MERGED_RUNS));
        st = write_merged_run(sorter);
    }
    if (st == ST_OK)
        merge_oldest(sorter, sorter->waiting_count);
}

enum status sorter_next(struct sorter *sorter, struct pair *pair, struct error *err)
{
    if (!sorter->is_merging)
        start_merging(sorter);
    const struct pair *next = sorter_is_at_limit(sorter) ? NULL : next_merged(sorter);
    *pair = next ? *next : (struct pair){0};
    sorter->given += next != NULL;
    if (sorter->failure.status != ST_OK)
        *err = sorter->failure;
    return sorter->failure.status;
}

bool sorter_has_spilled(const struct sorter *sorter)
{
    return sorter->has_spilled;
}

bool sorter_is_at_limit(const struct sorter *sorter)
{
    return sorter->given == sorter->limit;
}
