#include "records/survivors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "records/patient.h"
#include "store/catalogue.h"

struct survivors {
    pthread_rwlock_t lock;
    struct map into;  /* patient key -> patient key, which is its own once it has been parted */
    struct map hosts; /* the keys of those who were merged into */
    atomic_bool any;
};

static enum status remember(void *context, struct bytes name, const json_t *document,
                            struct error *err)
{
    struct survivors *survivors = context;
    struct patient_key into;
    if (document && patient_read_handle(json_object_get(document, "into"), &into, err) != ST_OK)
        return err->status;
    pthread_rwlock_wrlock(&survivors->lock);
    if (document) {
        *(struct patient_key *)map_add(&survivors->into, name, NULL) = into;
        map_add(&survivors->hosts, KEY_BYTES(&into), NULL);
        survivors->any = true;
    } else {
        struct patient_key *parted = map_find(&survivors->into, name);
        if (parted)
            bytes_put(parted->bytes, name);
    }
    pthread_rwlock_unlock(&survivors->lock);
    return ST_OK;
}

enum status survivors_open(struct store *store, struct survivors **survivors, struct error *err)
{
    *survivors = mem_alloc(sizeof **survivors);
    **survivors = (struct survivors){.lock = PTHREAD_RWLOCK_INITIALIZER,
                                     .hosts.value_size = sizeof(bool),
                                     .into.value_size = sizeof(struct patient_key)};
    return catalogue_watch(store, MERGE_KIND, remember, *survivors, err);
}

void survivors_free(struct survivors *survivors)
{
    if (!survivors)
        return;
    map_free(&survivors->into);
    map_free(&survivors->hosts);
    free(survivors);
}

bool survivors_may_include(struct survivors *survivors, const struct patient_key *patient)
{
    if (!patient || !survivors->any)
        return survivors->any;
    pthread_rwlock_rdlock(&survivors->lock);
    bool found = map_find(&survivors->hosts, KEY_BYTES(patient));
    pthread_rwlock_unlock(&survivors->lock);
    return found;
}

/* Needs the lock. */
static bool follow(const struct survivors *survivors, struct patient_key *patient)
{
    size_t steps = 0;
    /* While a node is told of many changes, one by one, the old and the new may form a ring. */
    for (; steps < survivors->into.count; steps++) {
        const struct patient_key *into = map_find(&survivors->into, KEY_BYTES(patient));
        if (!into || patient_key_equal(into, patient))
            break;
        *patient = *into;
    }
    return steps;
}

bool survivors_resolve(struct survivors *survivors, struct patient_key *patient)
{
    if (!survivors->any)
        return false;
    pthread_rwlock_rdlock(&survivors->lock);
    bool is_merged = follow(survivors, patient);
    pthread_rwlock_unlock(&survivors->lock);
    return is_merged;
}

void survivors_list_merged(struct survivors *survivors, const struct patient_key *patient,
                           struct buffer *keys)
{
    pthread_rwlock_rdlock(&survivors->lock);
    for (size_t i = 0; i < survivors->into.count; i++) {
        struct bytes merged = survivors->into.entries[i].key;
        struct patient_key survivor;
        bytes_put(survivor.bytes, merged);
        if (follow(survivors, &survivor) && patient_key_equal(&survivor, patient))
            buffer_add(keys, merged);
    }
    pthread_rwlock_unlock(&survivors->lock);
}

enum status survivors_follow_in(struct txn *txn, struct patient_key *patient,
                                const struct patient_key *stop, struct error *err)
{
    enum status st = ST_OK;
    while (st == ST_OK && !(stop && patient_key_equal(patient, stop))) {
        json_t *document = NULL;
        st = catalogue_get_in(txn, MERGE_KIND, KEY_BYTES(patient), &document, err);
        if (st == ST_OK)
            st = patient_read_handle(json_object_get(document, "into"), patient, err);
        json_decref(document);
    }
    return st == ST_NOT_FOUND ? ST_OK : st;
}
