#include "cluster/scatter/interleave.h"

#include <stdlib.h>

#include "query/scan/fold.h"

enum {
    FIRST_RUN_ROWS = 512,
    RUN_GROWTH = 4,
    SPARE_ROWS =
        128, /* a short page of ties may be all one node's, and asking again costs a pass */
};

/* One node's run. */
struct node_run {
    struct decoder rest; /* of its rows, after `place` */
    struct place place;
    uint64_t rows_asked;
    bool has_place, is_last, shared;
};

void merger_close(struct merger *merger)
{
    free(merger->runs);
    merger->runs = NULL;
}

static uint64_t rows_to_ask(const struct merger *merger, const struct node_run *run)
{
    const struct filter *filter = merger->origin->filter;
    bool is_sorted = filter->order == SCAN_SORTED;
    if (merger->rows_pulled >= merger->rows_expected) {
        /* A further run would cost a history its one moment, and a sort another pass. */
        if (filter->has_patient || (is_sorted && !merger->rows_expected))
            return PLAN_MAX_BEST;
        return MAX(FIRST_RUN_ROWS, RUN_GROWTH * run->rows_asked);
    }
    uint64_t left = MIN(merger->rows_expected - merger->rows_pulled, PLAN_MAX_BEST);
    if (is_sorted)
        return MIN(left, 3 * left / (2 * merger->targets->calls.count) + SPARE_ROWS);
    /* In stored order the next rows are mostly one node's. One row from each shows which. */
    return merger->was_paused && !run->rows_asked ? 1 : left;
}

static void step(struct node_run *run)
{
    run->has_place = run->rest.left;
    if (run->has_place)
        run->place = place_read(&run->rest);
}

static enum status take_run(const struct origin *origin, struct bytes reply, struct node_run *run,
                            struct error *err)
{
    struct decoder in = decoder_of(reply);
    struct decoder explained = decoder_of(decode_sized(&in));
    /* Rows that were fetched and never pulled have been shown to nobody. */
    bool shared = origin->explanation->tally.shared;
    run->shared = explain_merge(origin->explanation, &explained, origin->arena);
    origin->explanation->tally.shared = shared;
    run->rest = decoder_of(decode_bytes(&in, in.left - 1));
    run->is_last = decode_be(&in, 1);
    step(run);
    in.failed |= explained.failed || run->rest.failed || !(run->has_place || run->is_last);
    return fold_check_read(&in, err);
}

/* A node gets the places of its own rows, and always the first, since none would mean any. */
static void write_body(const struct merger *merger, const struct peer_call *call,
                       struct run_request request, struct buffer *body)
{
    const struct origin *origin = merger->origin;
    struct buffer among = {0};
    for (struct decoder in = decoder_of(merger->among); in.left;) {
        struct place place = place_read(&in);
        if (!among.len || targets_hold(merger->targets, call, &place.key.patient))
            place_write(place.position, &place.key, &among);
    }
    request.among = buffer_bytes(&among);
    remote_query_write(buffer_bytes(&origin->query), origin->filter, merger->targets->indexes,
                       body);
    run_request_write(&request, body);
    buffer_free(&among);
}

/* Asks `count` nodes, side by side, for their runs after `position`. */
static enum status ask(struct merger *merger, size_t first, size_t count, struct bytes position,
                       struct error *err)
{
    const struct origin *origin = merger->origin;
    struct peer_call *calls = merger->targets->calls.each + first;
    struct node_run *runs = merger->runs + first;
    struct buffer *bodies = mem_zeroed(count, sizeof *bodies);
    for (size_t i = 0; i < count; i++) {
        runs[i].rows_asked = MIN(rows_to_ask(merger, &runs[i]), PLAN_MAX_BEST);
        struct run_request request = {merger->form, runs[i].rows_asked, merger->was_paused,
                                      position, BYTES_NONE};
        write_body(merger, &calls[i], request, &bodies[i]);
        calls[i].body = buffer_bytes(&bodies[i]);
    }
    enum status st = peers_call(origin->filter->db->store, calls, count, err);
    for (size_t i = 0; i < count; i++) {
        buffer_free(&bodies[i]);
        if (st == ST_OK)
            st = take_run(origin, buffer_bytes(&calls[i].reply), &runs[i], err);
    }
    free(bodies);
    return st;
}

/* Leaves `*first` NULL if every node's rows have ended. */
static enum status find_first(struct merger *merger, struct bytes position, struct node_run **first,
                              struct error *err)
{
    size_t count = merger->targets->calls.count;
    if (!merger->runs) {
        merger->runs = mem_zeroed(count, sizeof *merger->runs);
        if (ask(merger, 0, count, position, err) != ST_OK)
            return err->status;
    }
    *first = NULL;
    for (size_t i = 0; i < count; i++) {
        struct node_run *run = &merger->runs[i];
        if (!run->has_place && !run->is_last && ask(merger, i, 1, position, err) != ST_OK)
            return err->status;
        if (run->has_place &&
            (!*first || bytes_compare(run->place.position, (*first)->place.position) < 0))
            *first = run;
    }
    return ST_OK;
}

enum status merger_next(struct merger *merger, struct buffer *position, struct scan_row *row,
                        bool *found, struct error *err)
{
    const struct filter *filter = merger->origin->filter;
    struct node_run *run = NULL;
    *found = false;
    while (!*found) {
        if (find_first(merger, buffer_bytes(position), &run, err) != ST_OK)
            return err->status;
        if (!run)
            break;
        position->len = 0;
        buffer_add(position, run->place.position);
        row->key = run->place.key;
        if (merger->form != FORM_PLACE)
            merger->shared |= row_read(filter->db->schema, &run->rest, row);
        step(run);
        if (run->rest.failed)
            return fold_check_read(&run->rest, err);
        /* A node may know of an item that was defined after this scan was opened. */
        *found = merger->form == FORM_PLACE || filter->selection_of[row->record.dataset->number];
        merger->rows_pulled++;
    }
    for (size_t i = 0; !*found && i < merger->targets->calls.count; i++)
        merger->shared |= merger->runs[i].shared;
    return ST_OK;
}
