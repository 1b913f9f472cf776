/*     CALL_OFFER_RULINGS   from the stray node to itself
 *     CALL_ENTER_RULING    its place among `kinds` 1 | the document */
#include "api/late_rulings.h"

#include <stdlib.h>

#include "api/tokens.h"
#include "ingest/privacy/withheld.h"
#include "ingest/stray/rulings.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/hospitals.h"
#include "store/peers/peers.h"

#define UNENFORCED_KIND PLACEMENT_KIND "_ruling"

static bool is_revoked(const json_t *token)
{
    return json_object_get(token, "revoked_ms");
}

/* Its id may be another token's by now. */
static enum status decide_revocation(void *stray, struct txn *txn, struct error *err)
{
    json_t *own = NULL;
    struct bytes name =
        CATALOGUE_NUMBER((uint32_t)json_integer_value(json_object_get(stray, "id")));
    enum status st = catalogue_get_in(txn, TOKEN_KIND, name, &own, err);
    if (st == ST_OK && !is_revoked(own) &&
        json_equal(json_object_get(own, "hash"), json_object_get(stray, "hash")))
        catalogue_put(txn, TOKEN_KIND, name, stray);
    json_decref(own);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static bool is_withheld(const json_t *document)
{
    return !withheld_is(document, "lifted");
}

static bool is_erasure(const json_t *event)
{
    return bytes_is(json_bytes(json_object_get(event, "action")), "erase");
}

static json_int_t time_of(const json_t *event)
{
    return json_integer_value(json_object_get(event, "time_ms"));
}

/* An erasure gives way only to itself or a later one, and a restriction to any that is later. */
static bool is_superseded(const json_t *event, const json_t *own)
{
    const json_t *events = json_object_get(own, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *other = json_array_get(events, i);
        if (time_of(other) >= time_of(event) && (is_erasure(other) || !is_erasure(event)))
            return true;
    }
    return withheld_is(own, "erasing") || withheld_is(own, "erased");
}

static enum status decide_withholding(void *stray, struct txn *txn, struct error *err)
{
    json_t *handle = json_object_get(stray, "patient");
    json_t *events = json_object_get(stray, "events");
    json_t *event = json_array_get(events, json_array_size(events) - 1);
    json_t *own = NULL;
    struct patient_key patient;
    if (patient_read_handle(handle, &patient, err) != ST_OK ||
        withheld_get(txn, &patient, &own, err) != ST_OK)
        return err->status;
    if (!is_superseded(event, own)) {
        json_array_append(json_object_get(own, "events"), event);
        withheld_put(txn, &patient, own, is_erasure(event) ? "erasing" : "restricted", NULL, NULL);
        catalogue_put(txn, UNENFORCED_KIND, KEY_BYTES(&patient), handle);
    }
    json_decref(own);
    return ST_OK;
}

/* An alias or a join may have been removed on purpose, and no record needs one to be read. */
static bool is_root(const json_t *hospital)
{
    return !json_object_get(hospital, "same_as");
}

static enum status decide_hospital(void *stray, struct txn *txn, struct error *err)
{
    json_t *own = NULL;
    enum status st = hospitals_get_in(txn, json_bytes(json_object_get(stray, "text")), &own, err);
    if (st == ST_NOT_FOUND)
        hospitals_put(txn, stray);
    json_decref(own);
    return st == ST_NOT_FOUND || st == ST_CONFLICT ? ST_OK : st;
}

static const struct {
    const char *name;
    bool (*is_offered)(const json_t *document);
    commit_decide decide;
} kinds[] = {
    {TOKEN_KIND, is_revoked, decide_revocation},
    {WITHHELD_KIND, is_withheld, decide_withholding},
    {HOSPITAL_KIND, is_root, decide_hospital},
};

static enum status enter(void *context, const struct peer_request *request, struct buffer *reply,
                         struct error *err)
{
    (void)context;
    (void)reply;
    struct decoder in = decoder_of(request->body);
    uint64_t kind = decode_be(&in, 1);
    json_t *document = json_loadb((const char *)in.at, in.left, 0, NULL);
    enum status st = document && kind < COUNT_OF(kinds)
                         ? commit_run(request->store, kinds[kind].decide, document, err)
                         : peers_malformed(err);
    json_decref(document);
    return st;
}

static enum status offer_one(struct store *store, uint8_t kind, const json_t *document,
                             struct error *err)
{
    char *text = mem_checked(json_dumps(document, JSON_COMPACT));
    struct buffer body = {0};
    buffer_add_byte(&body, kind);
    buffer_add_text(&body, text);
    struct peer_call call = {.procedure = CALL_ENTER_RULING,
                             .home = HOME_CATALOGUE,
                             .body = buffer_bytes(&body),
                             .is_bare = true};
    enum status st = peers_call(store, &call, 1, err);
    buffer_free(&call.reply);
    buffer_free(&body);
    free(text);
    return st;
}

static enum status offer(void *context, const struct peer_request *request, struct buffer *reply,
                         struct error *err)
{
    (void)context;
    (void)reply;
    enum status st = ST_OK;
    for (size_t kind = 0; st == ST_OK && kind < COUNT_OF(kinds); kind++) {
        json_t *documents = NULL;
        st = catalogue_list(request->store, kinds[kind].name, &documents, err);
        for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++)
            if (kinds[kind].is_offered(json_array_get(documents, i)))
                st = offer_one(request->store, (uint8_t)kind, json_array_get(documents, i), err);
        json_decref(documents);
    }
    return st;
}

void late_rulings_serve(struct api *api)
{
    peers_serve(api->db->store, CALL_OFFER_RULINGS, offer, NULL);
    peers_serve(api->db->store, CALL_ENTER_RULING, enter, NULL);
}

struct enforcement {
    struct database *db;
    struct patient_key patient;
};

static enum status decide_enforcement(void *context, struct txn *txn, struct error *err)
{
    const struct enforcement *enforcement = context;
    struct write_options options = {.scope = SCOPE_OF_SERVER};
    struct chart chart;
    chart_open(&chart, enforcement->db, txn, &options);
    chart_turn_to(&chart, &enforcement->patient);
    enum status st = rulings_enforce(&chart, 0, &(bool){false}, err);
    chart_close(&chart);
    catalogue_delete(txn, UNENFORCED_KIND, KEY_BYTES(&enforcement->patient));
    return st;
}

enum status late_rulings_enforce(struct api *api, bool *found, struct error *err)
{
    json_t *handles = NULL;
    enum status st = catalogue_list(api->db->store, UNENFORCED_KIND, &handles, err);
    *found = json_array_size(handles);
    for (size_t i = 0; i < json_array_size(handles); i++) {
        struct enforcement enforcement = {.db = api->db};
        if (patient_read_handle(json_array_get(handles, i), &enforcement.patient, err) != ST_OK ||
            commit_run(api->db->store, decide_enforcement, &enforcement, err) != ST_OK)
            st = err->status; /* the others' shards may have owners */
    }
    json_decref(handles);
    return st;
}
