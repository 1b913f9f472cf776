#include "store/hospitals.h"

#include <stdlib.h>

#include "base/map.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/engine/state.h"

struct known {
    struct bytes text; /* nothing once the entry is gone */
    struct bytes same_as;
    bool joined;
};

/* The catalogue's entries, as a watcher was told them. */
struct hospitals {
    pthread_rwlock_t lock;
    struct map known; /* hospital key -> struct known */
    struct map texts; /* every text ever lent, once each */
};

struct hospitals *hospitals_new(void)
{
    struct hospitals *hospitals = mem_zeroed(1, sizeof *hospitals);
    pthread_rwlock_init(&hospitals->lock, NULL);
    hospitals->known.value_size = sizeof(struct known);
    hospitals->texts.value_size = sizeof(struct bytes);
    return hospitals;
}

void hospitals_free(struct hospitals *hospitals)
{
    if (!hospitals)
        return;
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

static enum status remember(void *context, struct bytes key, const json_t *entry, struct error *err)
{
    struct hospitals *hospitals = context;
    struct known known = {.joined = json_object_get(entry, "join")};
    (void)err;
    pthread_rwlock_wrlock(&hospitals->lock);
    if (entry)
        known.text = lend(hospitals, member(entry, "text"));
    if (member(entry, "same_as").len)
        known.same_as = lend(hospitals, member(entry, "same_as"));
    *(struct known *)map_add(&hospitals->known, key, NULL) = known;
    pthread_rwlock_unlock(&hospitals->lock);
    return ST_OK;
}

enum status hospitals_watch(struct store *store, struct error *err)
{
    return catalogue_watch(store, HOSPITAL_KIND, remember, store->hospitals, err);
}

static struct known look_up(struct store *store, const struct hospital_key *key)
{
    struct hospitals *hospitals = store->hospitals;
    pthread_rwlock_rdlock(&hospitals->lock);
    const struct known *found = map_find(&hospitals->known, KEY_BYTES(key));
    struct known known = found ? *found : (struct known){0};
    pthread_rwlock_unlock(&hospitals->lock);
    return known;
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
    *hospital = (struct hospital){0};
    bool is_past_join = false;
    for (struct known known = {.same_as = text}; known.same_as.len;) {
        struct bytes sought = hospital->text = known.same_as;
        hospitals_key(store, sought, &hospital->key);
        if (!be_get(hospital->key.bytes, HOSPITAL_BYTES))
            return refuse_collision(err);
        if (!is_past_join)
            hospital->sent_as = hospital->key;
        known = look_up(store, &hospital->key);
        is_past_join |= known.joined;
        hospital->is_new = !known.text.len;
        if (hospital->is_new)
            return ST_OK;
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
    *text = look_up(store, key).text;
    if (text->len)
        return ST_OK;
    /* A new hospital's first record can be read a moment before the watcher is told. */
    json_t *entry = NULL;
    enum status st = catalogue_get(store, HOSPITAL_KIND, KEY_BYTES(key), &entry, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? error_set(err, ST_DAMAGED, "a record's hospital is missing")
                                  : st;
    pthread_rwlock_wrlock(&store->hospitals->lock);
    *text = lend(store->hospitals, member(entry, "text"));
    pthread_rwlock_unlock(&store->hospitals->lock);
    json_decref(entry);
    return ST_OK;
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
    struct known known = look_up(txn_store(txn), &hospital->key);
    if (!known.text.len) {
        json_t *entry = json_pack("{so}", "text", json_of_bytes(hospital->text));
        hospitals_put(txn, entry);
        json_decref(entry);
        return ST_OK;
    }
    if (!bytes_equal(known.text, hospital->text))
        return refuse_collision(err);
    if (!known.same_as.len)
        return ST_OK;
    error_set(err, ST_BUSY, "a hospital became part of another while this was on its way");
    return error_hint(err, "Send it again.");
}
