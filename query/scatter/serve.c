#include "query/scatter/serve.h"

#include "base/budget.h"
#include "query/scan/fold.h"
#include "query/scan/scan_inside.h"
#include "query/scan/shards.h"
#include "query/scatter/message.h"
#include "store/peers/peers.h"

#define LONGEST_RUN_BYTES (4096 * KIB)

/* An errand, being run. */
struct service {
    struct errand errand;
    struct scan_snapshot snapshot;
    struct view *only; /* if the call came to a home, and not with a snapshot */
    struct scan *scan;
    struct allowance allowance; /* unless it runs on the thread of the request that asked */
};

/* Reads the errand, whose caller draws on this node's budget until service_close. */
static void service_start(struct service *service, struct database *db, struct decoder *in)
{
    errand_read(db, in, &service->errand);
    service->allowance.caller = service->errand.query.scope.author;
    service->allowance.deadline_us = service->errand.deadline_us;
    if (!allowance_current())
        allowance_switch(&service->allowance);
}

static enum status service_open(struct service *service, struct database *db,
                                const struct peer_request *request, struct error *err)
{
    struct errand *errand = &service->errand;
    if (!request->snapshot && view_open(db->store, request->home, &service->only, err) != ST_OK)
        return err->status;
    service->snapshot = (struct scan_snapshot){
        .shards = request->snapshot ? *request->snapshot
                                    : (struct snapshot){.views = &service->only, .count = 1},
        .indexes = &errand->indexes,
        .lacks_lookalikes = errand->has_patient, /* so it is narrowed as the asker's was */
        .is_part = true};
    errand->query.snapshot = &service->snapshot;
    if (scan_open(db, &errand->query, &service->scan, err) != ST_OK)
        return err->status;
    const struct filter *filter = scan_filter(service->scan);
    if (filter->has_patient != errand->has_patient ||
        (filter->has_patient && !patient_key_equal(&filter->id.patient, &errand->patient)))
        return error_set(err, ST_BUSY, "could not read a patient whose identity was being merged");
    return ST_OK;
}

static void service_close(struct service *service)
{
    scan_close(service->scan);
    view_close(service->only);
    if (allowance_current() == &service->allowance)
        allowance_switch(NULL);
    allowance_end(&service->allowance);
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
    struct service service = {0};
    struct scan_query *query = &service.errand.query;
    struct decoder in = decoder_of(request->body);
    service_start(&service, db, &in);
    struct run_request run = run_request_read(&in);
    if (query->rows_wanted)
        query->rows_wanted = MAX(query->rows_wanted, run.most_rows);
    enum status st = fold_check_read(&in, err);
    if (st == ST_OK)
        st = service_open(&service, db, request, err);
    if (st == ST_OK)
        st = write_run(service.scan, &run, reply, err);
    service_close(&service);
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
    const struct query_server *server = context;
    struct database *db = server->db;
    struct service service = {0};
    struct decoder in = decoder_of(request->body);
    service_start(&service, db, &in);
    const struct fold *fold = read_fold(server->folds, &in);
    struct fold_job job = {
        .db = db, .question = decoder_of(decode_rest(&in)), .take = add_part, .context = reply};
    enum status st = fold_check_read(&in, err);
    if (st == ST_OK)
        st = service_open(&service, db, request, err);
    job.scan = service.scan;
    if (st == ST_OK)
        st = fold_run(fold, &job, err);
    if (st == ST_OK)
        add_explanation(service.scan, reply);
    service_close(&service);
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

void queries_serve(struct query_server *server)
{
    struct database *db = server->db;
    peers_serve(db->store, CALL_PULL, serve_pull, db);
    peers_serve(db->store, CALL_FOLD, serve_fold, server);
    peers_serve(db->store, CALL_LOOKALIKES, serve_lookalikes, db);
}
