#include "store/hospitals.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/state.h"

struct known {
    struct bytes text, same_as;
    bool joined;
};

/* Filled from the catalogue on demand, so it holds only what is durable. */
struct hospitals {
    pthread_mutex_t changing;
    _Atomic uint64_t edition; /* odd while the register is being changed */
    pthread_rwlock_t lock;    /* over these two */
    struct map known;         /* hospital key -> struct known */
    struct map texts;         /* every text ever lent, once each */
};

struct hospitals *hospitals_new(void)
{
    struct hospitals *hospitals = mem_zeroed(1, sizeof *hospitals);
    pthread_mutex_init(&hospitals->changing, NULL);
    pthread_rwlock_init(&hospitals->lock, NULL);
    hospitals->known.value_size = sizeof(struct known);
    hospitals->texts.value_size = sizeof(struct bytes);
    return hospitals;
}

void hospitals_free(struct hospitals *hospitals)
{
    if (!hospitals)
        return;
    pthread_mutex_destroy(&hospitals->changing);
    pthread_rwlock_destroy(&hospitals->lock);
    map_free(&hospitals->known);
    map_free(&hospitals->texts);
    free(hospitals);
}

static struct bytes member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(entry, name));
}

static struct bytes lend(struct hospitals *hospitals, struct bytes text)
{
    bool added = false;
    struct bytes *kept = map_add(&hospitals->texts, text, &added);
    if (added)
        *kept = hospitals->texts.entries[hospitals->texts.count - 1].key;
    return *kept;
}

static enum status look_up(struct store *store, const struct hospital_key *key, struct known *known,
                           struct error *err)
{
    struct hospitals *hospitals = store->hospitals;
    uint64_t edition = hospitals->edition;
    pthread_rwlock_rdlock(&hospitals->lock);
    const struct known *found = map_find(&hospitals->known, KEY_BYTES(key));
    *known = found ? *found : (struct known){0};
    pthread_rwlock_unlock(&hospitals->lock);
    if (found)
        return ST_OK;

    json_t *entry = NULL;
    enum status st = catalogue_get(store, HOSPITAL_KIND, KEY_BYTES(key), &entry, err);
    if (st != ST_OK)
        return st;
    pthread_rwlock_wrlock(&hospitals->lock);
    known->text = lend(hospitals, member(entry, "text"));
    if (member(entry, "same_as").len)
        known->same_as = lend(hospitals, member(entry, "same_as"));
    known->joined = json_object_get(entry, "join");
    if (hospitals->edition == edition)
        *(struct known *)map_add(&hospitals->known, KEY_BYTES(key), NULL) = *known;
    pthread_rwlock_unlock(&hospitals->lock);
    json_decref(entry);
    return ST_OK;
}

static enum status refuse_collision(struct error *err)
{
    error_set(err, ST_CONFLICT, "cannot store this hospital: another has the same keyed hash");
    return error_hint(err, "Send its code in place of its name, or the other way round.");
}

void hospitals_key(struct store *store, struct bytes text, struct hospital_key *key)
{
    vault_hash(store->vault, HASH_HOSPITAL, text, key->bytes, HOSPITAL_BYTES);
}

enum status hospitals_resolve(struct store *store, struct bytes text, struct hospital *hospital,
                              struct error *err)
{
    *hospital = (struct hospital){.edition = store->hospitals->edition};
    for (struct known known = {.same_as = text}; known.same_as.len;) {
        struct bytes sought = hospital->text = known.same_as;
        hospitals_key(store, sought, &hospital->key);
        if (!be_get(hospital->key.bytes, HOSPITAL_BYTES))
            return refuse_collision(err);
        enum status st = look_up(store, &hospital->key, &known, err);
        hospital->is_new = st == ST_NOT_FOUND;
        if (st != ST_OK)
            return hospital->is_new ? ST_OK : st;
        if (!bytes_equal(known.text, sought))
            return refuse_collision(err);
        hospital->text = known.text;
        if (known.same_as.len && !known.joined)
            hospital->issuer = known.same_as;
    }
    return ST_OK;
}

enum status hospitals_text(struct store *store, const struct hospital_key *key, struct bytes *text,
                           struct error *err)
{
    struct known known;
    enum status st = look_up(store, key, &known, err);
    *text = known.text;
    return st == ST_NOT_FOUND ? error_set(err, ST_DAMAGED, "a record's hospital is missing") : st;
}

enum status hospitals_get_in(struct txn *txn, struct bytes text, json_t **entry, struct error *err)
{
    struct hospital_key key;
    hospitals_key(txn_store(txn), text, &key);
    enum status st = catalogue_get_in(txn, HOSPITAL_KIND, KEY_BYTES(&key), entry, err);
    if (st != ST_OK || bytes_equal(member(*entry, "text"), text))
        return st;
    json_decref(*entry);
    *entry = NULL;
    return refuse_collision(err);
}

enum status hospitals_root_in(struct txn *txn, struct bytes text, json_t **root, struct error *err)
{
    enum status st = hospitals_get_in(txn, text, root, err);
    while (st == ST_OK && member(*root, "same_as").len) {
        json_t *alias = *root;
        st = hospitals_get_in(txn, member(alias, "same_as"), root, err);
        json_decref(alias);
    }
    return st;
}

void hospitals_put(struct txn *txn, const json_t *entry)
{
    struct hospital_key key;
    hospitals_key(txn_store(txn), member(entry, "text"), &key);
    catalogue_put(txn, HOSPITAL_KIND, KEY_BYTES(&key), entry);
}

void hospitals_delete(struct txn *txn, struct bytes text)
{
    struct hospital_key key;
    hospitals_key(txn_store(txn), text, &key);
    catalogue_delete(txn, HOSPITAL_KIND, KEY_BYTES(&key));
}

enum status hospitals_enter(struct txn *txn, const struct hospital *hospital, struct error *err)
{
    uint64_t edition = txn_store(txn)->hospitals->edition;
    if (!hospital->is_new && hospital->edition == edition && edition % 2 == 0)
        return ST_OK;
    json_t *entry = NULL;
    enum status st = hospitals_get_in(txn, hospital->text, &entry, err);
    if (st == ST_OK && member(entry, "same_as").len) {
        error_set(err, ST_BUSY, "a hospital became part of another while this was on its way");
        st = error_hint(err, "Send it again.");
    } else if (st == ST_NOT_FOUND) {
        entry = json_pack("{so}", "text", json_of_bytes(hospital->text));
        hospitals_put(txn, entry);
        st = ST_OK;
    }
    json_decref(entry);
    return st;
}

enum status hospitals_change(struct store *store, commit_decide decide, void *context,
                             struct error *err)
{
    struct hospitals *hospitals = store->hospitals;
    pthread_mutex_lock(&hospitals->changing);
    hospitals->edition++;
    enum status st = commit_run(store, decide, context, err);
    pthread_rwlock_wrlock(&hospitals->lock);
    map_free(&hospitals->known);
    hospitals->edition++;
    pthread_rwlock_unlock(&hospitals->lock);
    pthread_mutex_unlock(&hospitals->changing);
    return st;
}
