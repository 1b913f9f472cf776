#include "api/erasure.h"

#include <stdlib.h>

#include "api/tokens.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/ticker.h"
#include "ingest/attachments/attachments.h"
#include "ingest/import/imports.h"
#include "ingest/privacy/erase.h"
#include "ingest/privacy/traces.h"
#include "store/audit/note.h"
#include "store/peers/peers.h"

enum { LOOK_MS = 500, RETRY_US = 3000000, CLEAR_UP_US = 60000000 };

struct erasures {
    struct api *api;
    struct ticker ticker;
    int64_t due_us; /* the ticker's */
};

static enum status finish_here(struct database *db, struct tokens *tokens,
                               const atomic_bool *give_up, struct bytes patients, struct error *err)
{
    enum status st = ST_OK;
    for (size_t at = 0; st == ST_OK && at + PATIENT_BYTES <= patients.len; at += PATIENT_BYTES) {
        const struct patient_key *patient = (const struct patient_key *)(patients.data + at);
        bool is_unfinished = false;
        st = erase_is_unfinished(db->store, patient, &is_unfinished, err);
        if (st == ST_OK && is_unfinished &&
            (st = tokens_forget_patient(tokens, patient, err)) == ST_OK)
            st = erase_finish(db, patient, give_up, err);
    }
    return st;
}

enum status erasures_finish_alone(struct database *db, struct tokens *tokens, struct error *err)
{
    static atomic_bool never;
    struct buffer patients = {0};
    traces_serve(db->store, &never);
    enum status st = erase_list_unfinished(db->store, &patients, err);
    if (st == ST_OK)
        st = finish_here(db, tokens, &never, buffer_bytes(&patients), err);
    buffer_free(&patients);
    return st;
}

/* CALL_FINISH_ERASURES: the nodes still to be passed through, each sized | 0 | patients, 16 each
 *
 * An undo or a join changes even a restricted patient's records, so each node pauses its imports
 * while it calls the next, and the last does the work. If a node dies, none is left paused. */
static enum status pass_on(struct api *api, struct bytes body, struct error *err)
{
    struct decoder in = decoder_of(body);
    struct peer_call call = {.procedure = CALL_FINISH_ERASURES,
                             .node = node_name_of(decode_sized(&in))};
    call.body = decode_rest(&in);
    enum status st = *call.node.text
                         ? peers_call(api->db->store, &call, 1, err)
                         : finish_here(api->db, api->tokens, &api->stopping, call.body, err);
    buffer_free(&call.reply);
    return st;
}

static enum status take_part(void *context, const struct peer_request *request,
                             struct buffer *reply, struct error *err)
{
    struct api *api = context;
    (void)reply;
    imports_pause(api->imports);
    imports_release_all(api->imports);
    enum status st = pass_on(api, request->body, err);
    imports_resume(api->imports);
    return st;
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const struct peer_call *)a)->node.text,
                  ((const struct peer_call *)b)->node.text);
}

/* Every erasure passes through the nodes in the same order, so two cannot wait for each other. */
static enum status finish_all(struct api *api, struct error *err)
{
    struct peer_calls calls = peers_calls_to_all(api->db->store, &(struct peer_call){0});
    qsort(calls.each, calls.count, sizeof *calls.each, compare_nodes);
    struct buffer body = {0};
    for (size_t i = 0; i < calls.count; i++)
        buffer_add_sized(&body, bytes_of(calls.each[i].node.text));
    buffer_add_sized(&body, BYTES_NONE);
    peer_calls_free(&calls);
    size_t without_patients = body.len;
    enum status st = erase_list_unfinished(api->db->store, &body, err);
    if (st == ST_OK && body.len > without_patients)
        st = pass_on(api, buffer_bytes(&body), err);
    buffer_free(&body);
    return st;
}

/* Failure is only logged, as damage must not keep the store from being opened and checked. */
static bool clear_up(struct api *api)
{
    struct error err;
    bool finished = finish_all(api, &err) == ST_OK;
    if (!finished && !api->stopping)
        log_message(LOG_WARNING, "could not finish erasing: %s", err.message);
    /* Afterwards, since an erasure learns from its doubts which shards to rewrite. */
    bool swept = attachments_sweep(api->db, NULL, &err) == ST_OK;
    if (!swept && !api->stopping)
        log_message(LOG_WARNING, "could not sweep the attachments: %s", err.message);
    return swept && finished;
}

static void clear_up_if_leading(void *context)
{
    struct erasures *erasures = context;
    struct store *store = erasures->api->db->store;
    if (!peers_is_leader(store) || !peers_is_ready(store)) {
        erasures->due_us = 0;
        return;
    }
    if (clock_steady_us() >= erasures->due_us)
        erasures->due_us = (clear_up(erasures->api) ? CLEAR_UP_US : RETRY_US) + clock_steady_us();
}

enum status erasures_open(struct api *api, struct erasures **erasures, struct error *err)
{
    struct erasures *opened = *erasures = mem_alloc(sizeof *opened);
    *opened = (struct erasures){.api = api};
    traces_serve(api->db->store, &api->stopping);
    peers_serve(api->db->store, CALL_FINISH_ERASURES, take_part, api);
    if (store_is_clustered(api->db->store))
        return ticker_start(&opened->ticker, "erasures", LOOK_MS, clear_up_if_leading, opened, err);
    clear_up(api);
    return ST_OK;
}

void erasures_free(struct erasures *erasures)
{
    if (erasures)
        ticker_stop(&erasures->ticker);
    free(erasures);
}

enum status erasure_run(struct api *api, struct withholding *withholding, json_t *merged,
                        struct error *err)
{
    enum status st = erase_begin(withholding, merged, err);
    struct audit_note *note = audit_note_switch(NULL); /* the first job's entry stands for all */
    if (st == ST_OK && (st = finish_all(api, err)) != ST_OK)
        error_hint(err, "The patient is hidden. Ask again%s to finish the erasure.",
                   store_is_clustered(api->db->store) ? ", or wait for the cluster"
                                                      : ", or restart,");
    audit_note_switch(note);
    return st;
}
