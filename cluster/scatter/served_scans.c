/* A node's answers to other nodes' queries, from its own shards. */

#include "base/budget.h"
#include "cluster/scatter/scan_wire.h"
#include "cluster/scatter/scatter.h"
#include "query/scan/fold.h"
#include "query/scan/scan_inside.h"
#include "query/scan/shards.h"

#define LONGEST_RUN_BYTES (4096 * KIB)

/* A remote query, being run. */
struct served_scan {
    struct remote_query asked;
    struct scan_snapshot snapshot;
    struct view *only; /* if the call came to a home, and not with a snapshot */
    struct scan *scan;
    struct allowance allowance; /* unless it runs on the thread of the request that asked */
};

/* Reads the query, whose caller draws on this node's budget until served_close. */
static void served_start(struct served_scan *served, struct database *db, struct decoder *in)
{
    remote_query_read(db, in, &served->asked);
    served->allowance.caller = served->asked.query.scope.author;
    served->allowance.deadline_us = served->asked.deadline_us;
    if (!allowance_current())
        allowance_switch(&served->allowance);
}

static enum status served_open(struct served_scan *served, struct database *db,
                               const struct peer_request *request, struct error *err)
{
    struct remote_query *asked = &served->asked;
    if (!request->snapshot && view_open(db->store, request->home, &served->only, err) != ST_OK)
        return err->status;
    served->snapshot = (struct scan_snapshot){
        .shards = request->snapshot ? *request->snapshot
                                    : (struct snapshot){.views = &served->only, .count = 1},
        .indexes = &asked->indexes,
        .lacks_lookalikes = asked->has_patient, /* so it is narrowed as the asker's was */
        .is_part = true};
    asked->query.snapshot = &served->snapshot;
    if (scan_open(db, &asked->query, &served->scan, err) != ST_OK)
        return err->status;
    const struct filter *filter = scan_filter(served->scan);
    if (filter->has_patient != asked->has_patient ||
        (filter->has_patient && !patient_key_equal(&filter->id.patient, &asked->patient)))
        return error_set(err, ST_BUSY, "could not read a patient whose identity was being merged");
    return ST_OK;
}

static void served_close(struct served_scan *served)
{
    scan_close(served->scan);
    view_close(served->only);
    if (allowance_current() == &served->allowance)
        allowance_switch(NULL);
    allowance_end(&served->allowance);
}

static void add_explanation(const struct scan *scan, struct buffer *out)
{
    struct explanation explanation = scan_explanation(scan);
    struct buffer written = {0};
    explain_encode(&explanation, &written);
    buffer_add_sized(out, buffer_bytes(&written));
    buffer_free(&written);
}

static enum status add_row(struct scan *scan, enum row_form form, struct buffer *out,
                           struct error *err)
{
    const struct scan_row *row = NULL;
    enum status st = form == FORM_PLACE ? scan_skip(scan, 1, err) : scan_next(scan, &row, err);
    if (st != ST_OK || scan_has_ended(scan))
        return st;
    place_write(scan_position(scan), scan_last_key(scan), out);
    if (row)
        row_write(row, scan_has_shared(scan), out);
    return ST_OK;
}

static enum status write_run(struct scan *scan, const struct run_request *run, struct buffer *reply,
                             struct error *err)
{
    scan_resume(scan, run->after);
    scan_expect(scan, run->most_rows);
    if (run->was_paused)
        scan_pause(scan);
    for (struct decoder in = decoder_of(run->among); in.left;) {
        struct place place = place_read(&in);
        if (scan_confine(scan, place.position, &place.key, err) != ST_OK)
            return err->status;
    }
    struct buffer rows = {0};
    enum status st = ST_OK;
    for (uint64_t count = 0; st == ST_OK && !scan_has_ended(scan) && count < run->most_rows &&
                             rows.len < LONGEST_RUN_BYTES;
         count++)
        st = add_row(scan, run->form, &rows, err);
    if (st == ST_OK) {
        add_explanation(scan, reply);
        buffer_add(reply, buffer_bytes(&rows));
        buffer_add_byte(reply, scan_has_ended(scan));
    }
    buffer_free(&rows);
    return st;
}

static enum status serve_pull(void *db, const struct peer_request *request, struct buffer *reply,
                              struct error *err)
{
    struct served_scan served = {0};
    struct scan_query *query = &served.asked.query;
    struct decoder in = decoder_of(request->body);
    served_start(&served, db, &in);
    struct run_request run = run_request_read(&in);
    if (query->rows_wanted)
        query->rows_wanted = MAX(query->rows_wanted, run.most_rows);
    enum status st = fold_check_read(&in, err);
    if (st == ST_OK)
        st = served_open(&served, db, request, err);
    if (st == ST_OK)
        st = write_run(served.scan, &run, reply, err);
    served_close(&served);
    return st;
}

static enum status add_part(void *reply, struct bytes part, struct error *err)
{
    (void)err;
    buffer_add_sized(reply, part);
    return ST_OK;
}

static const struct fold *read_fold(const struct fold *const *folds, struct decoder *in)
{
    struct bytes name = decode_sized(in);
    while (*folds && !bytes_is(name, (*folds)->name))
        folds++;
    in->failed |= !*folds;
    return *folds;
}

static enum status serve_fold(void *context, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    const struct cluster *cluster = context;
    struct database *db = cluster->db;
    struct served_scan served = {0};
    struct decoder in = decoder_of(request->body);
    served_start(&served, db, &in);
    const struct fold *fold = read_fold(cluster->folds, &in);
    struct fold_run job = {
        .db = db, .question = decoder_of(decode_rest(&in)), .take = add_part, .context = reply};
    enum status st = fold_check_read(&in, err);
    if (st == ST_OK)
        st = served_open(&served, db, request, err);
    job.scan = served.scan;
    if (st == ST_OK)
        st = fold_run(fold, &job, err);
    if (st == ST_OK)
        add_explanation(served.scan, reply);
    served_close(&served);
    return st;
}

static enum status serve_lookalikes(void *db, const struct peer_request *request,
                                    struct buffer *reply, struct error *err)
{
    (void)db;
    bool lacks = false;
    enum status st = shards_lack_lookalikes(request->snapshot, &lacks, err);
    buffer_add_byte(reply, !lacks);
    return st;
}

void scans_serve(struct cluster *cluster)
{
    struct database *db = cluster->db;
    peers_serve(db->store, CALL_PULL, serve_pull, db);
    peers_serve(db->store, CALL_FOLD, serve_fold, cluster);
    peers_serve(db->store, CALL_LOOKALIKES, serve_lookalikes, db);
}
