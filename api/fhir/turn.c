#include "api/fhir/turn.h"

#include <pthread.h>

#include "base/budget.h"
#include "base/pool.h"
#include "records/audit/note.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"
#include "store/vault.h"

#define TURN_KIND PLACEMENT_KIND "_conditions"

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
/* Each caller has only one request waiting for `turn`, so that none can keep it for long. */
static pthread_mutex_t callers_turns[16] = {[0 ... 15] = PTHREAD_MUTEX_INITIALIZER};
static json_int_t claim; /* what this process last put in the document; under `turn` */

/* Frees the document. */
static bool is_claimed(json_t *document)
{
    bool is_ours = claim && json_integer_value(json_object_get(document, "claim")) == claim;
    json_decref(document);
    return is_ours;
}

static pthread_mutex_t *callers_turn(void)
{
    return &callers_turns[allowance_current()->caller % COUNT_OF(callers_turns)];
}

enum status fhir_turn_begin(struct store *store, struct error *err)
{
    pool_stand_aside();
    pthread_mutex_lock(callers_turn());
    pthread_mutex_lock(&turn);
    pool_step_back();
    if (!store_is_clustered(store))
        return ST_OK;
    json_t *document = NULL;
    enum status st = catalogue_get(store, TURN_KIND, BYTES_NONE, &document, err);
    if (st != ST_NOT_FOUND && (st != ST_OK || is_claimed(document)))
        return st;
    claim = (json_int_t)(vault_random_id() >> 1 | 1);
    document = json_pack("{sI}", "claim", claim);
    struct audit_note *note = audit_note_switch(NULL); /* it is no act of the caller's */
    st = catalogue_save(store, TURN_KIND, BYTES_NONE, document, err);
    audit_note_switch(note);
    json_decref(document);
    if (st != ST_OK)
        claim = 0;
    return st;
}

void fhir_turn_end(void)
{
    pthread_mutex_unlock(&turn);
    pthread_mutex_unlock(callers_turn());
}

enum status fhir_turn_confirm(struct txn *txn, struct error *err)
{
    json_t *document = NULL;
    if (!store_is_clustered(txn_store(txn)))
        return ST_OK;
    if (catalogue_get_in(txn, TURN_KIND, BYTES_NONE, &document, err) != ST_OK)
        return err->status;
    if (is_claimed(document))
        return ST_OK;
    error_set(err, ST_BUSY, "could not store it: the cluster's leader has changed");
    return error_hint(err, "Send it again.");
}
