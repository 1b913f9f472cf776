/*     CALL_INDEX_REPORT  index -> homes done | status of its failure | that one's message */
#include "index/builder.h"

#include <stdlib.h>

#include "base/decoder.h"
#include "base/log.h"
#include "index/build.h"
#include "store/peers/peers.h"

enum { RETRY_US = 500000 };
enum { QUIET_SETBACKS = 3 }; /* enough to outlast a failover */

struct builder {
    struct database *db;
    struct build_site site;
    pthread_mutex_t working;   /* a job that this node has lost may outlast the start of the next */
    pthread_mutex_t finishing; /* held until every node knows that an index is ready */
};

/* Whether the same work may succeed later. */
static bool may_pass(enum status status)
{
    return status == ST_UNAVAILABLE || status == ST_BUSY;
}

static enum status do_work(struct builder *builder, struct kept *kept, enum index_state state,
                           struct error *err)
{
    if (state == INDEX_BUILDING && kept_is_stranded(kept))
        return kept_replace(builder->db, kept, err);
    if ((state == INDEX_BUILDING ? build_fill : build_empty)(&builder->site, kept, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&builder->finishing);
    enum status st = kept_finish(builder->db, kept, state, err);
    pthread_mutex_unlock(&builder->finishing);
    return st;
}

static void note_failure(struct indexes *indexes, struct kept *kept, enum index_state state,
                         const struct error *err)
{
    kept->retry_us = clock_steady_us() + RETRY_US;
    if (may_pass(err->status) && ++kept->setbacks <= QUIET_SETBACKS)
        return;
    pthread_mutex_lock(&indexes->lock);
    bool is_news = kept->failure.status != err->status;
    if (kept->state == state)
        kept->failure = *err;
    pthread_cond_broadcast(&indexes->changed);
    pthread_mutex_unlock(&indexes->lock);
    if (is_news)
        log_message(LOG_ERROR, "could not finish %s the index %s: %s", index_state_names[state],
                    kept->index.name, err->message);
}

/* Its terms are the index's number, and the state that the job is to bring to an end. */
static enum status run_job(void *context, struct job *job, struct error *err)
{
    struct builder *builder = context;
    json_int_t number = json_integer_value(json_object_get(job_terms(job), "index"));
    enum index_state state =
        json_is_true(json_object_get(job_terms(job), "removes")) ? INDEX_DROPPING : INDEX_BUILDING;
    struct kept *kept = kept_numbered(builder->db->indexes, (uint32_t)number);
    if (!kept || kept->state != state)
        return state == INDEX_DROPPING || (kept && kept->state == INDEX_READY) ? ST_OK
                                                                               : build_stopped(err);
    pthread_mutex_lock(&builder->working);
    kept->progress = job_progress(job);
    progress_start(kept->progress, PHASE_WORKING, PATIENT_HOMES);
    enum status st = progress_check(kept->progress, err);
    if (st == ST_OK)
        st = do_work(builder, kept, state, err);
    build_site_shed(&builder->site);
    pthread_mutex_unlock(&builder->working);
    if (st == ST_OK || kept->state != state || job_will_resume(job, st))
        return st;
    if (!job_is_cancelled(job) || kept_drop(builder->db, kept, err) != ST_OK)
        note_failure(builder->db->indexes, kept, state, err);
    return st;
}

static void submit(struct builder *builder, struct kept *kept, enum index_state state)
{
    json_t *terms = json_pack("{sI sb}", "index", (json_int_t)kept->index.number, "removes",
                              state == INDEX_DROPPING);
    struct job_order order = {state == INDEX_DROPPING ? JOB_INDEX_REMOVAL : JOB_INDEX_BUILD,
                              .subject = kept->index.name, .terms = terms};
    struct error err;
    if (!jobs_pending(builder->db->jobs, order.kind, order.subject) && kept->state == state &&
        jobs_submit(builder->db->jobs, &order, &err) != ST_OK)
        note_failure(builder->db->indexes, kept, state, &err);
    json_decref(terms);
}

static void submit_all(struct builder *builder, enum index_state state)
{
    struct indexes *indexes = builder->db->indexes;
    pthread_mutex_lock(&indexes->lock);
    for (struct kept *kept = indexes->first; kept; kept = kept->next) {
        if (kept->state != state || clock_steady_us() < kept->retry_us ||
            (kept->failure.status != ST_OK && !may_pass(kept->failure.status)))
            continue;
        pthread_mutex_unlock(&indexes->lock);
        submit(builder, kept, state);
        pthread_mutex_lock(&indexes->lock);
    }
    pthread_mutex_unlock(&indexes->lock);
}

/* Removals go first, so that a rebuilt index takes the room of the old one. */
static void look_for_work(void *context)
{
    struct builder *builder = context;
    if (!peers_is_leader(builder->db->store))
        return;
    submit_all(builder, INDEX_DROPPING);
    submit_all(builder, INDEX_BUILDING);
}

static enum status give_report(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    struct builder *builder = context;
    struct indexes *indexes = builder->db->indexes;
    struct decoder in = decoder_of(request->body);
    const struct kept *kept = kept_numbered(indexes, (uint32_t)decode_varint(&in));
    if (!kept)
        return index_not_found(BYTES_NONE, err);
    if (kept->state == INDEX_READY) {
        pthread_mutex_lock(&builder->finishing);
        pthread_mutex_unlock(&builder->finishing);
    }
    pthread_mutex_lock(&indexes->lock);
    buffer_add_varint(reply, MIN((uint32_t)kept->homes_done, PATIENT_HOMES));
    buffer_add_varint(reply, kept->failure.status);
    buffer_add(reply, bytes_of(kept->failure.message));
    pthread_mutex_unlock(&indexes->lock);
    return ST_OK;
}

struct build_report builder_report(struct builder *builder, const struct kept *kept)
{
    struct build_report report = {0};
    struct buffer body = {0};
    buffer_add_varint(&body, kept->index.number);
    struct peer_call call = {
        .procedure = CALL_INDEX_REPORT, .home = HOME_CATALOGUE, .body = buffer_bytes(&body)};
    if (peers_call(builder->db->store, &call, 1, &(struct error){0}) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        report.percent = (unsigned)(99 * decode_varint(&in) / PATIENT_HOMES);
        enum status status = (enum status)(decode_varint(&in) % ST_COUNT);
        struct bytes message = decode_rest(&in);
        error_set(&report.failure, status, "%.*s", BYTES_ARGS(message));
        report.is_given_up = status != ST_OK && !may_pass(status);
    }
    buffer_free(&call.reply);
    buffer_free(&body);
    return report;
}

struct builder *builder_new(struct database *db)
{
    struct builder *builder = mem_alloc(sizeof *builder);
    *builder = (struct builder){
        .db = db, .working = PTHREAD_MUTEX_INITIALIZER, .finishing = PTHREAD_MUTEX_INITIALIZER};
    build_site_open(&builder->site, db);
    peers_serve(db->store, CALL_INDEX_REPORT, give_report, builder);
    return builder;
}

void builder_start(struct builder *builder)
{
    jobs_serve(builder->db->jobs, JOB_INDEX_BUILD, run_job, builder);
    jobs_serve(builder->db->jobs, JOB_INDEX_REMOVAL, run_job, builder);
    jobs_schedule(builder->db->jobs, 0, look_for_work, builder);
}

void builder_free(struct builder *builder)
{
    build_site_shed(&builder->site);
    free(builder);
}
