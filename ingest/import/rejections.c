#include "ingest/import/rejections.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define WHAT "the list of rejected rows"

enum { RUN_ROWS = 1 << 17, WINDOW_ROWS = 256 };

struct run {
    uint64_t next, end; /* in the file, counted in rejections */
    struct rejection window[WINDOW_ROWS];
};

struct rejections {
    const char *folder;
    int fd;
    struct rejection *held;
    size_t held_count, held_capacity;
    uint64_t spilled_count;

    struct run *runs;  /* set once reading has begun */
    struct run **heap; /* the runs that have more, the least place on top */
    size_t heap_count;
};

struct rejections *rejections_new(const char *scratch_folder)
{
    struct rejections *rejections = mem_zeroed(1, sizeof *rejections);
    rejections->folder = scratch_folder;
    rejections->fd = -1;
    return rejections;
}

void rejections_free(struct rejections *rejections)
{
    if (!rejections)
        return;
    if (rejections->fd >= 0)
        close(rejections->fd);
    free(rejections->held);
    free(rejections->runs);
    free(rejections->heap);
    free(rejections);
}

static int compare_places(const void *left, const void *right)
{
    const struct rejection *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

static enum status spill(struct rejections *rejections, struct error *err)
{
    size_t count = rejections->held_count;
    if (!count)
        return ST_OK;
    if (rejections->fd < 0 && file_open_scratch(rejections->folder, &rejections->fd, err) != ST_OK)
        return err->status;
    qsort(rejections->held, count, sizeof *rejections->held, compare_places);
    rejections->held_count = 0;
    rejections->spilled_count += count;
    return file_write(rejections->fd, bytes_at(rejections->held, count * sizeof *rejections->held),
                      WHAT, err);
}

enum status rejections_add(struct rejections *rejections, struct rejection rejection,
                           struct error *err)
{
    rejections->held = mem_grow(rejections->held, rejections->held_count,
                                &rejections->held_capacity, sizeof rejection);
    rejections->held[rejections->held_count++] = rejection;
    return rejections->held_count == RUN_ROWS ? spill(rejections, err) : ST_OK;
}

static const struct rejection *first_of(const struct run *run)
{
    return &run->window[run->next % WINDOW_ROWS];
}

static enum status fill_window(struct rejections *rejections, struct run *run, struct error *err)
{
    size_t count = MIN(run->end - run->next, WINDOW_ROWS);
    return file_read_at(rejections->fd, run->window, count * sizeof *run->window,
                        (off_t)(run->next * sizeof *run->window), WHAT, err);
}

static void sift_down(struct rejections *rejections, size_t at)
{
    struct run **heap = rejections->heap;
    for (size_t child = 0; (child = 2 * at + 1) < rejections->heap_count; at = child) {
        if (child + 1 < rejections->heap_count &&
            first_of(heap[child + 1])->place < first_of(heap[child])->place)
            child++;
        if (first_of(heap[at])->place <= first_of(heap[child])->place)
            return;
        struct run *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static enum status start_reading(struct rejections *rejections, struct error *err)
{
    enum status st = spill(rejections, err);
    size_t count = (rejections->spilled_count + RUN_ROWS - 1) / RUN_ROWS;
    rejections->runs = mem_zeroed(count + 1, sizeof *rejections->runs);
    rejections->heap = mem_zeroed(count + 1, sizeof(struct run *));
    for (size_t i = 0; st == ST_OK && i < count; i++) {
        struct run *run = &rejections->runs[i];
        run->next = i * RUN_ROWS;
        run->end = MIN(run->next + RUN_ROWS, rejections->spilled_count);
        rejections->heap[rejections->heap_count++] = run;
        st = fill_window(rejections, run, err);
    }
    for (size_t i = rejections->heap_count / 2; i--;)
        sift_down(rejections, i);
    return st;
}

enum status rejections_next(struct rejections *rejections, struct rejection *rejection,
                            struct error *err)
{
    enum status st = rejections->runs ? ST_OK : start_reading(rejections, err);
    rejection->place = PLACE_NONE;
    if (st != ST_OK || !rejections->heap_count)
        return st;
    struct run *run = rejections->heap[0];
    *rejection = *first_of(run);
    if (++run->next == run->end)
        rejections->heap[0] = rejections->heap[--rejections->heap_count];
    else if (run->next % WINDOW_ROWS == 0)
        st = fill_window(rejections, run, err);
    sift_down(rejections, 0);
    return st;
}
