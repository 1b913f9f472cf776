/* POST /v1/records: one record. */
#include "api/params.h"
#include "api/records.h"
#include "api/relay.h"
#include "api/routes.h"
#include "ingest/write/batch.h"

struct posting {
    struct batch *batch;
    struct record_notes notes;
};

static void release_batch(void *batch)
{
    batch_free(batch);
}

static enum status report(struct request *request, struct error *err)
{
    const struct posting *posting = request->state;
    return respond_outcome(request, batch_outcomes(posting->batch), &posting->notes, err);
}

static enum status store_elsewhere(struct request *request, struct error *err)
{
    const struct posting *posting = request->state;
    return batch_store(posting->batch, err) == ST_OK ? report(request, err) : err->status;
}

enum status records_post(struct request *request, struct error *err)
{
    struct posting *posting = request->state = arena_alloc(&request->arena, sizeof *posting);
    struct rules rules = request_rules(request);
    struct write_options options;
    struct record record;
    if (param_write_options(request, &options, err) != ST_OK ||
        body_record(request, &rules, &record, &posting->notes, err) != ST_OK)
        return err->status;

    posting->batch = batch_new(request->db, &options);
    request_on_end(request, release_batch, posting->batch);
    if (batch_add(posting->batch, &record, 0, err) != ST_OK)
        return err->status;
    if (!batch_is_local(posting->batch))
        return request_move_to_wait(request, batch_first_home(posting->batch), store_elsewhere);
    return request_commit(request, batch_decide, posting->batch, batch_bytes(posting->batch),
                          report);
}
