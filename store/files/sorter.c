#include "store/files/sorter.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "store/files/spill.h"

enum { BLOCK_BYTES = 32 * KIB, MOST_MERGED_RUNS = 64 };

/* Its file holds each key and value, sized. */
struct run {
    struct spill_file *file;
    uint64_t offset; /* of what is still to be read */
    struct buffer window;
    struct bytes unread;  /* the end of `window` */
    struct change change; /* the lowest that has not been taken */
};

struct sorter {
    struct spill *spill;
    pthread_mutex_t lock; /* over the rest */
    struct run **waiting; /* oldest first */
    size_t waiting_count, capacity;
    struct run *merged[MOST_MERGED_RUNS]; /* those not spent, the lowest last */
    size_t merged_count;
    struct run *given; /* whose change was the last to be given */
    struct error failure;
};

struct sorter *sorter_new(struct store *store)
{
    struct sorter *sorter = mem_alloc(sizeof *sorter);
    *sorter =
        (struct sorter){.spill = spill_new(store, BLOCK_BYTES), .lock = PTHREAD_MUTEX_INITIALIZER};
    return sorter;
}

static void run_free(struct run *run)
{
    if (!run)
        return;
    spill_file_free(run->file);
    buffer_free(&run->window);
    free(run);
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    while (sorter->waiting_count)
        run_free(sorter->waiting[--sorter->waiting_count]);
    while (sorter->merged_count)
        run_free(sorter->merged[--sorter->merged_count]);
    run_free(sorter->given);
    spill_free(sorter->spill);
    free(sorter->waiting);
    free(sorter);
}

/* The run is the caller's even on failure. */
static enum status write_run(struct spill *spill, change_source next, void *context,
                             struct run **run, struct error *err)
{
    *run = mem_zeroed(1, sizeof **run);
    struct spill_file *file = (*run)->file = spill_file_new(spill);
    struct buffer piece = {0};
    enum status st = ST_OK;
    for (bool has_more = true; st == ST_OK && has_more; piece.len = 0) {
        for (struct change change;
             piece.len < BLOCK_BYTES && (has_more = next(context, &change));) {
            buffer_add_sized(&piece, change.key);
            buffer_add_sized(&piece, change.value);
        }
        st = spill_file_write(file, buffer_bytes(&piece), spill_file_size(file), err);
    }
    buffer_free(&piece);
    return st == ST_OK ? spill_file_flush(file, err) : st;
}

static void add_waiting(struct sorter *sorter, struct run *run)
{
    sorter->waiting =
        mem_grow(sorter->waiting, sorter->waiting_count, &sorter->capacity, sizeof(struct run *));
    sorter->waiting[sorter->waiting_count++] = run;
}

enum status sorter_add_run(struct sorter *sorter, change_source next, void *context,
                           struct error *err)
{
    struct run *run = NULL;
    enum status st = write_run(sorter->spill, next, context, &run, err);
    pthread_mutex_lock(&sorter->lock);
    add_waiting(sorter, run);
    if (st != ST_OK)
        sorter->failure = *err;
    pthread_mutex_unlock(&sorter->lock);
    return st;
}

static enum status read_more(struct run *run, struct error *err)
{
    size_t size = MIN(BLOCK_BYTES / 2, spill_file_size(run->file) - run->offset);
    if (run->unread.len)
        memmove(run->window.data, run->unread.data, run->unread.len);
    run->window.len = run->unread.len;
    enum status st =
        spill_file_read(run->file, buffer_extend(&run->window, size), size, run->offset, err);
    run->offset += size;
    run->unread = buffer_bytes(&run->window);
    return st;
}

/* False at the run's end, or on failure. */
static bool advance(struct run *run, struct error *failure)
{
    do {
        struct decoder in = decoder_of(run->unread);
        run->change.key = decode_sized(&in);
        run->change.value = decode_sized(&in);
        if (!in.failed) {
            run->unread = bytes_at(in.at, in.left);
            return true;
        }
    } while (run->offset < spill_file_size(run->file) && read_more(run, failure) == ST_OK);
    return false;
}

/* Moves the run on, and puts it in its place among the merged, or else frees it. */
static void requeue(struct sorter *sorter, struct run *run)
{
    if (!advance(run, &sorter->failure)) {
        run_free(run);
        return;
    }
    size_t place = 0;
    for (size_t end = sorter->merged_count; place < end;) {
        size_t middle = (place + end) / 2;
        if (bytes_compare(sorter->merged[middle]->change.key, run->change.key) > 0)
            place = middle + 1;
        else
            end = middle;
    }
    for (size_t at = sorter->merged_count++; at > place; at--)
        sorter->merged[at] = sorter->merged[at - 1];
    sorter->merged[place] = run;
}

/* A change_source. */
static bool next_merged(void *context, struct change *change)
{
    struct sorter *sorter = context;
    if (sorter->given)
        requeue(sorter, sorter->given);
    bool has_more = sorter->merged_count && sorter->failure.status == ST_OK;
    sorter->given = has_more ? sorter->merged[--sorter->merged_count] : NULL;
    if (has_more)
        *change = sorter->given->change;
    return has_more;
}

static void merge_oldest(struct sorter *sorter, size_t count)
{
    for (size_t i = 0; i < count; i++)
        requeue(sorter, sorter->waiting[i]);
    sorter->waiting_count -= count;
    memmove(sorter->waiting, sorter->waiting + count, sorter->waiting_count * sizeof(struct run *));
}

/* Makes longer runs out of short ones, until all can be merged at once. */
static void start_merging(struct sorter *sorter)
{
    while (sorter->waiting_count > MOST_MERGED_RUNS && sorter->failure.status == ST_OK) {
        merge_oldest(sorter, MIN(sorter->waiting_count - MOST_MERGED_RUNS + 1, MOST_MERGED_RUNS));
        struct run *longer = NULL;
        struct error err;
        if (write_run(sorter->spill, next_merged, sorter, &longer, &err) != ST_OK)
            sorter->failure = err;
        add_waiting(sorter, longer);
    }
    if (sorter->failure.status == ST_OK)
        merge_oldest(sorter, sorter->waiting_count);
}

enum status sorter_take(struct sorter *sorter, size_t most, sorter_taker take, void *context,
                        struct error *err)
{
    pthread_mutex_lock(&sorter->lock);
    if (sorter->waiting_count)
        start_merging(sorter);
    for (struct change change; most && next_merged(sorter, &change); most--)
        take(context, change.key, change.value);
    enum status st = sorter->failure.status;
    if (st != ST_OK)
        *err = sorter->failure;
    pthread_mutex_unlock(&sorter->lock);
    return st;
}
