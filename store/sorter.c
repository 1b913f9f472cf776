#include "store/sorter.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"
#include "store/sealed_file.h"
#include "store/sorted.h"

struct run {
    struct sealed_file *file;
    uint64_t offset, end; /* of what is still to be read */
    struct buffer window;
    struct bytes unread;  /* the end of `window` */
    struct change change; /* the lowest that has not been taken */
};

struct sorter {
    struct store *store;
    struct sealed_file *files[THREAD_WORKERS_MAX];
    pthread_mutex_t lock; /* over the rest */
    struct run **runs;    /* once merging: those not spent, the lowest last */
    size_t count, capacity;
    bool is_merging;
    struct error failure;
};

struct sorter *sorter_new(struct store *store)
{
    struct sorter *sorter = mem_alloc(sizeof *sorter);
    *sorter = (struct sorter){.store = store, .lock = PTHREAD_MUTEX_INITIALIZER};
    return sorter;
}

static void run_free(struct run *run)
{
    buffer_free(&run->window);
    free(run);
}

void sorter_free(struct sorter *sorter)
{
    while (sorter->count)
        run_free(sorter->runs[--sorter->count]);
    for (size_t i = 0; i < COUNT_OF(sorter->files); i++)
        sealed_file_close(sorter->files[i]);
    free(sorter->runs);
    free(sorter);
}

static enum status write_sorted(struct sealed_file *file, struct bytes changes, size_t count,
                                struct error *err)
{
    struct sorted_changes sorted = sorted_changes_of(changes, count);
    struct buffer piece = {0};
    enum status st = ST_OK;
    do {
        struct change change;
        for (piece.len = 0;
             piece.len < SEALED_CHUNK_BYTES && sorted_changes_next(&sorted, &change);)
            change_encode(&change, &piece);
        st = sealed_file_append(file, buffer_bytes(&piece), err);
    } while (st == ST_OK && piece.len);
    buffer_free(&piece);
    sorted_changes_free(&sorted);
    return st;
}

enum status sorter_add_run(struct sorter *sorter, size_t worker, struct bytes changes, size_t count,
                           struct error *err)
{
    struct sealed_file **file = &sorter->files[worker];
    if (!*file && sealed_file_scratch(store_vault(sorter->store), store_folder(sorter->store), file,
                                      err) != ST_OK)
        return err->status;
    uint64_t start = sealed_file_size(*file);
    if (write_sorted(*file, changes, count, err) != ST_OK)
        return err->status;
    struct run *run = mem_alloc(sizeof *run);
    *run = (struct run){.file = *file, .offset = start, .end = sealed_file_size(*file)};
    pthread_mutex_lock(&sorter->lock);
    sorter->runs = mem_grow(sorter->runs, sorter->count, &sorter->capacity, sizeof(struct run *));
    sorter->runs[sorter->count++] = run;
    pthread_mutex_unlock(&sorter->lock);
    return ST_OK;
}

/* Reads as far as the end of a chunk, so that each is unsealed once. */
static enum status read_more(struct run *run, struct error *err)
{
    size_t size =
        MIN(SEALED_CHUNK_BYTES - run->offset % SEALED_CHUNK_BYTES, run->end - run->offset);
    if (run->unread.len)
        memmove(run->window.data, run->unread.data, run->unread.len);
    run->window.len = run->unread.len;
    enum status st =
        sealed_file_read(run->file, buffer_extend(&run->window, size), size, run->offset, err);
    run->offset += size;
    run->unread = buffer_bytes(&run->window);
    return st;
}

/* False at the run's end, or on failure. */
static bool advance(struct run *run, struct error *failure)
{
    do {
        struct decoder in = decoder_of(run->unread);
        if (change_decode(&in, &run->change)) {
            run->unread = bytes_at(in.at, in.left);
            return true;
        }
    } while (run->offset < run->end && read_more(run, failure) == ST_OK);
    return false;
}

/* Moves the run on, and puts it in its place among the first `count`, or else frees it. */
static void requeue(struct sorter *sorter, struct run *run)
{
    if (!advance(run, &sorter->failure)) {
        run_free(run);
        return;
    }
    size_t place = 0;
    for (size_t end = sorter->count; place < end;) {
        size_t middle = (place + end) / 2;
        if (bytes_compare(sorter->runs[middle]->change.key, run->change.key) > 0)
            place = middle + 1;
        else
            end = middle;
    }
    for (size_t at = sorter->count++; at > place; at--)
        sorter->runs[at] = sorter->runs[at - 1];
    sorter->runs[place] = run;
}

static void start_merging(struct sorter *sorter)
{
    sorter->is_merging = true;
    for (size_t i = 0; i < COUNT_OF(sorter->files); i++)
        if (sorter->files[i] &&
            sealed_file_finish(sorter->files[i], false, &sorter->failure) != ST_OK)
            return;
    size_t added = sorter->count;
    sorter->count = 0;
    for (size_t i = 0; i < added; i++)
        requeue(sorter, sorter->runs[i]);
}

enum status sorter_take(struct sorter *sorter, size_t most, struct buffer *out, struct error *err)
{
    pthread_mutex_lock(&sorter->lock);
    if (!sorter->is_merging)
        start_merging(sorter);
    for (; most && sorter->count && sorter->failure.status == ST_OK; most--) {
        struct run *lowest = sorter->runs[--sorter->count];
        change_encode(&lowest->change, out);
        requeue(sorter, lowest);
    }
    enum status st = sorter->failure.status;
    if (st != ST_OK)
        *err = sorter->failure;
    pthread_mutex_unlock(&sorter->lock);
    return st;
}
