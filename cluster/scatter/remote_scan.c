/* The asking side of a scan whose shards are on other nodes (query/scan/query_hooks.h). */

#include <stdlib.h>

#include "base/budget.h"
#include "cluster/scatter/interleave.h"
#include "cluster/scatter/scatter.h"

enum { LONG_SKIP_ROWS = 256 }; /* for which it is worth fetching places alone */

enum { ROWS_BETWEEN_CHECKS = 64 };

struct remote_scan {
    struct origin origin;
    struct targets targets;
    struct merger merger;
    struct error failure;
    bool shared;

    uint64_t rows_wanted;
    uint64_t rows_pulled; /* since the last pause */
    uint64_t piece_rows;  /* how many are pulled between pauses; 0 before the first */

    /* Where the nodes have to sort, each pause would cost them another pass. So the places of the
     * rows that come next outlast a pause, and their rows are fetched by key, a batch at a time. */
    bool goes_by_places, places_are_last;
    struct buffer places;
    struct decoder places_left;
    struct bytes batch_end; /* its last position */
};

static struct remote_scan *remote_new(const struct scan_query *query, const struct filter *filter,
                                      struct explanation *explanation, struct arena *arena)
{
    if (!targets_are_needed(filter))
        return NULL;
    struct remote_scan *remote = mem_zeroed(1, sizeof *remote);
    remote->origin = (struct origin){.filter = filter, .explanation = explanation, .arena = arena};
    remote->rows_wanted = query->rows_wanted;
    query_write(query, &remote->origin.query);
    return remote;
}

static bool remote_has_shared(const struct remote_scan *remote)
{
    return remote->shared;
}

static void remote_pause(struct remote_scan *remote)
{
    merger_close(&remote->merger);
    targets_close(&remote->targets);
    if (remote->rows_pulled)
        remote->piece_rows = remote->rows_pulled + remote->rows_pulled / 8;
    remote->rows_pulled = 0;
    remote->goes_by_places = remote->piece_rows && remote->origin.explanation->sorted;
}

static void remote_free(struct remote_scan *remote)
{
    remote_pause(remote);
    buffer_free(&remote->origin.query);
    buffer_free(&remote->places);
    free(remote);
}

static void remote_restart(struct remote_scan *remote)
{
    remote->piece_rows = remote->places_left.left = 0;
    remote->goes_by_places = remote->places_are_last = false;
}

static void start_merge(struct remote_scan *remote, enum row_form form, uint64_t rows_expected,
                        struct bytes among)
{
    merger_close(&remote->merger);
    remote->merger = (struct merger){.origin = &remote->origin,
                                     .targets = &remote->targets,
                                     .form = form,
                                     .rows_expected = rows_expected,
                                     .was_paused = remote->piece_rows != 0,
                                     .among = among};
}

static enum status list_places(struct remote_scan *remote, struct bytes after, struct scan_row *row,
                               struct error *err)
{
    struct buffer position = {0};
    buffer_add(&position, after);
    remote->places.len = 0;
    start_merge(remote, FORM_PLACE, PLAN_MAX_BEST, BYTES_NONE);
    enum status st = ST_OK;
    bool found = true;
    while (found && remote->merger.rows_pulled < PLAN_MAX_BEST &&
           (st = merger_next(&remote->merger, &position, row, &found, err)) == ST_OK && found)
        place_write(buffer_bytes(&position), &row->key, &remote->places);
    merger_close(&remote->merger);
    buffer_free(&position);
    remote->places_are_last = !found;
    remote->places_left = decoder_of(buffer_bytes(&remote->places));
    return st;
}

/* The next places after `position`, of which there may be none. */
static struct bytes next_batch(struct remote_scan *remote, struct bytes position)
{
    struct decoder in = remote->places_left;
    for (uint64_t count = 0; in.left && count < remote->piece_rows;) {
        remote->batch_end = place_read(&in).position;
        if (bytes_compare(remote->batch_end, position) > 0)
            count++;
        else
            remote->places_left = in;
    }
    return bytes_at(remote->places_left.at, remote->places_left.left - in.left);
}

static enum status pull_by_places(struct remote_scan *remote, enum row_form form,
                                  struct buffer *position, struct scan_row *row, bool *found,
                                  struct error *err)
{
    for (;;) {
        if (!remote->merger.runs || remote->merger.form != form) {
            struct bytes batch = next_batch(remote, buffer_bytes(position));
            if (!batch.len && remote->places_are_last)
                return ST_OK;
            if (!batch.len) {
                if (list_places(remote, buffer_bytes(position), row, err) != ST_OK)
                    return err->status;
                continue;
            }
            start_merge(remote, form, 0, batch);
        }
        enum status st = merger_next(&remote->merger, position, row, found, err);
        if (st != ST_OK || *found)
            return st;
        merger_close(&remote->merger);
        position->len = 0;
        buffer_add(position, remote->batch_end);
    }
}

static enum status pull(struct remote_scan *remote, enum row_form form, uint64_t rows_expected,
                        struct buffer *position, struct scan_row *row, bool *found,
                        struct error *err)
{
    *found = false;
    if (remote->failure.status != ST_OK || (remote->rows_pulled % ROWS_BETWEEN_CHECKS == 0 &&
                                            allowance_check(&remote->failure) != ST_OK))
        return (*err = remote->failure).status;
    enum status st = remote->targets.calls.count
                         ? ST_OK
                         : targets_open(&remote->targets, remote->origin.filter, CALL_PULL, err);
    if (st == ST_OK && remote->goes_by_places) {
        st = pull_by_places(remote, form, position, row, found, err);
    } else if (st == ST_OK) {
        if (!remote->merger.runs || remote->merger.form != form)
            start_merge(remote, form, rows_expected, BYTES_NONE);
        st = merger_next(&remote->merger, position, row, found, err);
    }
    if (st != ST_OK)
        remote->failure = *err;
    remote->shared |= remote->merger.shared;
    remote->rows_pulled += *found;
    return st;
}

static uint64_t rows_still_expected(const struct remote_scan *remote)
{
    uint64_t rows = remote->piece_rows ? remote->piece_rows : remote->rows_wanted;
    return rows > remote->rows_pulled ? rows - remote->rows_pulled : rows;
}

static enum status remote_next(struct remote_scan *remote, struct buffer *position,
                               struct scan_row *row, bool *found, struct error *err)
{
    return pull(remote, FORM_SHOWN, rows_still_expected(remote), position, row, found, err);
}

static enum status remote_skip(struct remote_scan *remote, uint64_t count, struct buffer *position,
                               struct scan_row *row, bool *found, struct error *err)
{
    bool is_long = count >= LONG_SKIP_ROWS;
    enum row_form form = is_long               ? FORM_PLACE
                         : remote->merger.runs ? remote->merger.form
                                               : FORM_SHOWN;
    uint64_t rows_expected = is_long ? count : rows_still_expected(remote);
    for (*found = true; count && *found; count--)
        if (pull(remote, form, rows_expected, position, row, found, err) != ST_OK)
            return err->status;
    return ST_OK;
}

static enum status merge_parts(const struct origin *origin, const struct fold *fold,
                               struct bytes reply, void *context, struct error *err)
{
    struct decoder in = decoder_of(reply);
    struct bytes part = decode_sized(&in);
    for (; in.left; part = decode_sized(&in))
        if (allowance_check(err) != ST_OK || fold->merge(context, part, err) != ST_OK)
            return err->status;
    struct decoder explained = decoder_of(part);
    explain_merge(origin->explanation, &explained, origin->arena);
    return fold_check_read(&explained, err);
}

static enum status remote_fold(struct remote_scan *remote, const struct fold *fold,
                               struct bytes question, void *context, struct error *err)
{
    const struct origin *origin = &remote->origin;
    struct targets targets = {0};
    if (allowance_check(err) != ST_OK ||
        targets_open(&targets, origin->filter, CALL_FOLD, err) != ST_OK)
        return err->status;
    struct buffer body = {0};
    remote_query_write(buffer_bytes(&origin->query), origin->filter, targets.indexes, &body);
    buffer_add_sized(&body, bytes_of(fold->name));
    buffer_add(&body, question);
    enum status st = targets_call(&targets, origin->filter->db->store, buffer_bytes(&body), err);
    for (size_t i = 0; st == ST_OK && i < targets.calls.count; i++)
        st = merge_parts(origin, fold, buffer_bytes(&targets.calls.each[i].reply), context, err);
    buffer_free(&body);
    targets_close(&targets);
    return st;
}

static enum status remote_lacks_lookalikes(struct store *store, const struct snapshot *snapshot,
                                           bool *lacks, struct error *err)
{
    struct targets targets = {0};
    targets_of_snapshot(&targets, store, snapshot,
                        &(struct peer_call){.procedure = CALL_LOOKALIKES});
    enum status st = targets_call(&targets, store, BYTES_NONE, err);
    *lacks = true;
    for (size_t i = 0; st == ST_OK && i < targets.calls.count; i++)
        *lacks &= targets.calls.each[i].reply.len && !targets.calls.each[i].reply.data[0];
    targets_close(&targets);
    return st;
}

const struct query_hooks scattered_queries = {
    remote_new,     remote_free,       remote_next,
    remote_skip,    remote_has_shared, remote_pause,
    remote_restart, remote_fold,       remote_lacks_lookalikes,
    check_nodes};
