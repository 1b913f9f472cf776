#include "balance/capacity.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/vault.h"

enum { DEADLINE_US = 50000, ROW_BYTES = 256, FIRST_ROWS = 256, MOST_ROWS = 1 << 17 };
enum { CHANCES = 3, FIRST_TRIALS = 3, TRIAL_GAP_US = 600000000 };

static enum status write_batch(struct store *store, int fd, uint64_t rows, struct error *err)
{
    static const uint8_t row[ROW_BYTES];
    struct buffer batch = {0};
    for (uint64_t i = 0; i < rows; i++)
        vault_seal(store_vault(store), BYTES_NONE, bytes_at(row, sizeof row), &batch);
    enum status st = file_write(fd, buffer_bytes(&batch), "a trial of capacity", err);
    if (st == ST_OK && fdatasync(fd) != 0)
        st = error_from_errno(err, errno, "could not sync a trial of capacity");
    buffer_free(&batch);
    return st;
}

/* Batches double until one takes over half of the deadline, and that one is scaled to fill it. One
 * that is late may only have met another's sync, so it has some more chances. */
static enum status make_trial(struct store *store, int fd, uint64_t *most, struct error *err)
{
    for (uint64_t rows = FIRST_ROWS, late = 0; late < CHANCES && rows <= MOST_ROWS;) {
        int64_t began_us = clock_steady_us();
        if (write_batch(store, fd, rows, err) != ST_OK)
            return err->status;
        uint64_t took_us = (uint64_t)(clock_steady_us() - began_us) + 1;
        *most = MAX(*most, 1 + rows * DEADLINE_US / MAX(took_us, DEADLINE_US / 2));
        if (took_us > DEADLINE_US)
            late++;
        else if (took_us > DEADLINE_US / 2)
            break;
        else
            rows *= 2;
    }
    return ST_OK;
}

enum status capacity_measure(struct capacity *capacity, struct store *store, struct error *err)
{
    if (capacity->trial_count >= FIRST_TRIALS &&
        clock_steady_us() - capacity->tried_us < TRIAL_GAP_US)
        return ST_OK;
    int fd = -1;
    if (file_open_scratch(store_folder(store), &fd, err) != ST_OK)
        return err->status;
    uint64_t rows = 0;
    enum status st = make_trial(store, fd, &rows, err);
    close(fd);
    if (st == ST_OK)
        capacity->trials[capacity->trial_count++ % COUNT_OF(capacity->trials)] = rows;
    capacity->tried_us = clock_steady_us();
    return st;
}

uint64_t capacity_rows(const struct capacity *capacity)
{
    uint64_t best = 0;
    for (size_t i = 0; i < COUNT_OF(capacity->trials); i++)
        best = MAX(best, capacity->trials[i]);
    return capacity->trial_count < FIRST_TRIALS ? 0 : best;
}
