#include "store/hospitals.h"

#include <stdlib.h>

#include "base/map.h"
#include "store/catalogue.h"
#include "store/state.h"

static const char kind[] = "hospital";

/* Filled from the catalogue on demand, so it holds only what is durable. */
struct hospitals {
    pthread_rwlock_t lock;
    struct map texts; /* hospital key to struct bytes */
    struct arena arena;
};

struct hospitals *hospitals_new(void)
{
    struct hospitals *hospitals = mem_zeroed(1, sizeof *hospitals);
    pthread_rwlock_init(&hospitals->lock, NULL);
    hospitals->texts.value_size = sizeof(struct bytes);
    return hospitals;
}

void hospitals_free(struct hospitals *hospitals)
{
    if (!hospitals)
        return;
    pthread_rwlock_destroy(&hospitals->lock);
    map_free(&hospitals->texts);
    arena_free(&hospitals->arena);
    free(hospitals);
}

static struct bytes text_in(const json_t *document)
{
    return bytes_of(json_string_value(json_object_get(document, "text")));
}

static enum status look_up(struct store *store, const struct hospital_key *key, struct bytes *text,
                           struct error *err)
{
    struct hospitals *hospitals = store->hospitals;
    pthread_rwlock_rdlock(&hospitals->lock);
    struct bytes *known = map_find(&hospitals->texts, KEY_BYTES(key));
    *text = known ? *known : BYTES_NONE;
    pthread_rwlock_unlock(&hospitals->lock);
    if (known)
        return ST_OK;

    json_t *document = NULL;
    enum status st = catalogue_get(store, kind, KEY_BYTES(key), &document, err);
    if (st != ST_OK)
        return st;
    pthread_rwlock_wrlock(&hospitals->lock);
    known = map_add(&hospitals->texts, KEY_BYTES(key), NULL);
    *text = *known = arena_copy(&hospitals->arena, text_in(document));
    pthread_rwlock_unlock(&hospitals->lock);
    json_decref(document);
    return ST_OK;
}

static enum status refuse_collision(struct error *err)
{
    error_set(err, ST_CONFLICT, "cannot store this hospital: another has the same keyed hash");
    return error_hint(err, "Send its code in place of its name, or the other way round.");
}

enum status hospitals_resolve(struct store *store, struct bytes text, struct hospital *hospital,
                              struct error *err)
{
    vault_hash(store->vault, HASH_HOSPITAL, text, hospital->key.bytes, HOSPITAL_BYTES);
    if (!be_get(hospital->key.bytes, HOSPITAL_BYTES))
        return refuse_collision(err);
    enum status st = look_up(store, &hospital->key, &hospital->text, err);
    hospital->is_new = st == ST_NOT_FOUND;
    if (hospital->is_new) {
        hospital->text = text;
        return ST_OK;
    }
    return st == ST_OK && !bytes_equal(hospital->text, text) ? refuse_collision(err) : st;
}

enum status hospitals_text(struct store *store, const struct hospital_key *key, struct bytes *text,
                           struct error *err)
{
    enum status st = look_up(store, key, text, err);
    return st == ST_NOT_FOUND ? error_set(err, ST_DAMAGED, "a record's hospital is missing") : st;
}

enum status hospitals_enter(struct txn *txn, const struct hospital *hospital, struct error *err)
{
    json_t *document = NULL;
    enum status st = catalogue_get_in(txn, kind, KEY_BYTES(&hospital->key), &document, err);
    if (st == ST_OK && !bytes_equal(text_in(document), hospital->text))
        st = refuse_collision(err);
    if (st == ST_NOT_FOUND) {
        document = mem_checked(json_pack("{ss%}", "text", hospital->text.data, hospital->text.len));
        catalogue_put(txn, kind, KEY_BYTES(&hospital->key), document);
        st = ST_OK;
    }
    json_decref(document);
    return st;
}
