#include "ingest/import/ledger.h"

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

struct ledger {
    const char *folder;
    int fd;
    struct rejection *held;
    size_t held_count, held_capacity;
    uint64_t spilled_count;

    struct run *runs;  /* set once reading has begun */
    struct run **heap; /* the runs that have more, the least place on top */
    size_t heap_count;
};

struct ledger *ledger_new(const char *scratch_folder)
{
    struct ledger *ledger = mem_zeroed(1, sizeof *ledger);
    ledger->folder = scratch_folder;
    ledger->fd = -1;
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    if (ledger->fd >= 0)
        close(ledger->fd);
    free(ledger->held);
    free(ledger->runs);
    free(ledger->heap);
    free(ledger);
}

static int compare_places(const void *left, const void *right)
{
    const struct rejection *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

static enum status spill(struct ledger *ledger, struct error *err)
{
    size_t count = ledger->held_count;
    if (!count)
        return ST_OK;
    if (ledger->fd < 0 && file_open_scratch(ledger->folder, &ledger->fd, err) != ST_OK)
        return err->status;
    qsort(ledger->held, count, sizeof *ledger->held, compare_places);
    ledger->held_count = 0;
    ledger->spilled_count += count;
    return file_write(ledger->fd, bytes_at(ledger->held, count * sizeof *ledger->held), WHAT, err);
}

enum status ledger_add(struct ledger *ledger, struct rejection rejection, struct error *err)
{
    ledger->held =
        mem_grow(ledger->held, ledger->held_count, &ledger->held_capacity, sizeof rejection);
    ledger->held[ledger->held_count++] = rejection;
    return ledger->held_count == RUN_ROWS ? spill(ledger, err) : ST_OK;
}

static const struct rejection *first_of(const struct run *run)
{
    return &run->window[run->next % WINDOW_ROWS];
}

static enum status fill_window(struct ledger *ledger, struct run *run, struct error *err)
{
    size_t count = MIN(run->end - run->next, WINDOW_ROWS);
    return file_read_at(ledger->fd, run->window, count * sizeof *run->window,
                        (off_t)(run->next * sizeof *run->window), WHAT, err);
}

static void sift_down(struct ledger *ledger, size_t at)
{
    struct run **heap = ledger->heap;
    for (size_t child = 0; (child = 2 * at + 1) < ledger->heap_count; at = child) {
        if (child + 1 < ledger->heap_count &&
            first_of(heap[child + 1])->place < first_of(heap[child])->place)
            child++;
        if (first_of(heap[at])->place <= first_of(heap[child])->place)
            return;
        struct run *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static enum status start_reading(struct ledger *ledger, struct error *err)
{
    enum status st = spill(ledger, err);
    size_t count = (ledger->spilled_count + RUN_ROWS - 1) / RUN_ROWS;
    ledger->runs = mem_zeroed(count + 1, sizeof *ledger->runs);
    ledger->heap = mem_zeroed(count + 1, sizeof(struct run *));
    for (size_t i = 0; st == ST_OK && i < count; i++) {
        struct run *run = &ledger->runs[i];
        run->next = i * RUN_ROWS;
        run->end = MIN(run->next + RUN_ROWS, ledger->spilled_count);
        ledger->heap[ledger->heap_count++] = run;
        st = fill_window(ledger, run, err);
    }
    for (size_t i = ledger->heap_count / 2; i--;)
        sift_down(ledger, i);
    return st;
}

enum status ledger_next(struct ledger *ledger, struct rejection *rejection, struct error *err)
{
    enum status st = ledger->runs ? ST_OK : start_reading(ledger, err);
    rejection->place = PLACE_NONE;
    if (st != ST_OK || !ledger->heap_count)
        return st;
    struct run *run = ledger->heap[0];
    *rejection = *first_of(run);
    if (++run->next == run->end)
        ledger->heap[0] = ledger->heap[--ledger->heap_count];
    else if (run->next % WINDOW_ROWS == 0)
        st = fill_window(ledger, run, err);
    sift_down(ledger, 0);
    return st;
}
