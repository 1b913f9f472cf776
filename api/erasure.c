#include "api/erasure.h"

#include <stdlib.h>

#include "api/tokens.h"
#include "base/clock.h"
#include "base/log.h"
#include "ingest/attachments/attachments.h"
#include "ingest/import/imports.h"
#include "ingest/privacy/erase.h"
#include "ingest/privacy/traces.h"
#include "jobs/jobs.h"
#include "records/audit/note.h"
#include "store/peers/peers.h"

enum { LOOK_MS = 500, RETRY_US = 3000000, CLEAR_UP_US = 60000000 };

struct erasures {
    struct api *api;
    int64_t due_us; /* of the next clearing up */
};

static enum status finish(struct database *db, struct tokens *tokens, struct progress *progress,
                          struct error *err)
{
    struct buffer list = {0};
    enum status st = erase_list_unfinished(db->store, &list, err);
    struct bytes patients = buffer_bytes(&list);
    progress_start(progress, PHASE_WORKING, patients.len / PATIENT_BYTES);
    for (size_t at = 0; st == ST_OK && at + PATIENT_BYTES <= patients.len; at += PATIENT_BYTES) {
        const struct patient_key *patient = (const struct patient_key *)(patients.data + at);
        bool is_unfinished = false;
        st = erase_is_unfinished(db->store, patient, &is_unfinished, err);
        if (st == ST_OK && is_unfinished &&
            (st = tokens_forget_patient(tokens, patient, err)) == ST_OK)
            st = erase_finish(db, patient, progress->stopping, err);
        progress->done++;
    }
    buffer_free(&list);
    return st;
}

enum status erasures_finish_alone(struct database *db, struct tokens *tokens, struct error *err)
{
    static atomic_bool never;
    traces_serve(db->store, &never);
    return finish(db, tokens, &(struct progress){.stopping = &never}, err);
}

/* One job finishes every erasure that has begun, so it has no terms. */
static enum status run_job(void *context, struct job *job, struct error *err)
{
    struct api *api = context;
    if (progress_check(job_progress(job), err) != ST_OK ||
        imports_release_all(api->db->store, err) != ST_OK)
        return err->status;
    return finish(api->db, api->tokens, job_progress(job), err);
}

static enum status finish_all(struct api *api, uint32_t author, struct error *err)
{
    struct buffer patients = {0};
    enum status st = erase_list_unfinished(api->db->store, &patients, err);
    if (st == ST_OK && patients.len)
        st = jobs_run(api->db->jobs, &(struct job_order){JOB_ERASURE, .author = author}, err);
    buffer_free(&patients);
    return st;
}

/* Failure is only logged, as damage must not keep the store from being opened and checked. */
static bool clear_up(struct api *api)
{
    struct error err;
    bool finished = finish_all(api, AUTHOR_LOCAL, &err) == ST_OK;
    if (!finished && !api->stopping)
        log_message(LOG_WARNING, "could not finish erasing: %s", err.message);
    /* Afterwards, since an erasure learns from its pending files which shards to rewrite. */
    bool swept = attachments_sweep(api->db, NULL, &err) == ST_OK;
    if (!swept && !api->stopping)
        log_message(LOG_WARNING, "could not sweep the attachments: %s", err.message);
    return swept && finished;
}

static void clear_up_if_leading(void *context)
{
    struct erasures *erasures = context;
    struct store *store = erasures->api->db->store;
    if (!peers_is_leader(store)) {
        erasures->due_us = 0;
        return;
    }
    if (clock_steady_us() >= erasures->due_us)
        erasures->due_us = (clear_up(erasures->api) ? CLEAR_UP_US : RETRY_US) + clock_steady_us();
}

/* Whether an erasure must wait for other work, such as a long import. If so it has a job when this
 * returns, and the clearing up is left for the next start. */
static bool leave_in_queue(struct database *db)
{
    struct buffer patients = {0};
    struct error err;
    bool must_wait = jobs_would_delay(db->jobs, JOB_ERASURE) &&
                     erase_list_unfinished(db->store, &patients, &err) == ST_OK && patients.len;
    buffer_free(&patients);
    if (must_wait && !jobs_pending(db->jobs, JOB_ERASURE, NULL) &&
        jobs_submit(db->jobs, &(struct job_order){.kind = JOB_ERASURE}, &err) != ST_OK)
        log_message(LOG_WARNING, "could not finish erasing: %s", err.message);
    return must_wait;
}

struct erasures *erasures_open(struct api *api)
{
    struct erasures *erasures = mem_alloc(sizeof *erasures);
    *erasures = (struct erasures){.api = api};
    traces_serve(api->db->store, &api->stopping);
    jobs_serve(api->db->jobs, JOB_ERASURE, run_job, api);
    if (store_is_clustered(api->db->store))
        jobs_schedule(api->db->jobs, LOOK_MS, clear_up_if_leading, erasures);
    else if (!leave_in_queue(api->db))
        clear_up(api);
    return erasures;
}

void erasures_free(struct erasures *erasures)
{
    free(erasures);
}

enum status erasure_run(struct api *api, struct withholding *withholding, json_t *merged,
                        struct error *err)
{
    enum status st = erase_begin(withholding, merged, err);
    struct audit_note *note =
        audit_note_switch(NULL); /* the first transaction's entry stands for all */
    if (st == ST_OK && (st = finish_all(api, withholding->options.scope.author, err)) != ST_OK)
        error_hint(err, "The patient is hidden. Ask again%s to finish the erasure.",
                   store_is_clustered(api->db->store) ? ", or wait for the cluster"
                                                      : ", or restart,");
    audit_note_switch(note);
    return st;
}
