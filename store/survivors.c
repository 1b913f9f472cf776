#include "store/survivors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "store/catalogue.h"
#include "store/patient.h"

struct survivors {
    struct store *store;
    pthread_mutex_t changing; /* held across the write, which readers never wait for */
    pthread_rwlock_t lock;
    struct map into;  /* patient key -> patient key, which is its own once it has been parted */
    struct map hosts; /* the keys of those who were merged into */
    atomic_bool any;
};

static void remember(struct survivors *survivors, const struct patient_key *patient,
                     const struct patient_key *into)
{
    pthread_rwlock_wrlock(&survivors->lock);
    *(struct patient_key *)map_add(&survivors->into, KEY_BYTES(patient), NULL) = *into;
    map_add(&survivors->hosts, KEY_BYTES(into), NULL);
    survivors->any = true;
    pthread_rwlock_unlock(&survivors->lock);
}

enum status survivors_open(struct store *store, struct survivors **survivors, struct error *err)
{
    json_t *documents = NULL;
    enum status st = catalogue_list(store, MERGE_KIND, &documents, err);
    *survivors = mem_alloc(sizeof **survivors);
    **survivors = (struct survivors){.store = store,
                                     .changing = PTHREAD_MUTEX_INITIALIZER,
                                     .lock = PTHREAD_RWLOCK_INITIALIZER,
                                     .hosts.value_size = sizeof(bool),
                                     .into.value_size = sizeof(struct patient_key)};
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++) {
        struct patient_key patient;
        struct patient_key into;
        if ((st = patient_read_handle(json_object_get(json_array_get(documents, i), "patient"),
                                      &patient, err)) == ST_OK &&
            (st = patient_read_handle(json_object_get(json_array_get(documents, i), "into"), &into,
                                      err)) == ST_OK)
            remember(*survivors, &patient, &into);
    }
    json_decref(documents);
    if (st != ST_OK) {
        survivors_free(*survivors);
        *survivors = NULL;
    }
    return st;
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

bool survivors_resolve(struct survivors *survivors, struct patient_key *patient)
{
    if (!survivors->any)
        return false;
    bool merged = false;
    pthread_rwlock_rdlock(&survivors->lock);
    for (const struct patient_key *into; (into = map_find(&survivors->into, KEY_BYTES(patient))) &&
                                         !patient_key_equal(into, patient);
         merged = true)
        *patient = *into;
    pthread_rwlock_unlock(&survivors->lock);
    return merged;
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

enum status survivors_change(struct survivors *survivors, const struct patient_key *patient,
                             const struct patient_key *into, commit_decide decide, void *context,
                             struct error *err)
{
    pthread_mutex_lock(&survivors->changing);
    enum status st = commit_run(survivors->store, decide, context, err);
    if (st == ST_OK)
        remember(survivors, patient, into ? into : patient);
    pthread_mutex_unlock(&survivors->changing);
    return st;
}
