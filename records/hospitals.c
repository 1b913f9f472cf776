#include "records/hospitals.h"

#include <stdlib.h>

#include "schema/json.h"
#include "store/catalogue.h"
#include "store/store.h"
#include "store/vault.h"

enum { CANDIDATES_SHOWN = 4 };

static struct bytes member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(entry, name));
}

static enum status refuse_collision(struct error *err)
{
    error_set(err, ST_CONFLICT, "cannot store this hospital: another has the same keyed hash");
    return error_hint(err, "Send its code in place of its name, or the other way round.");
}

void hospitals_key(struct store *store, struct bytes text, struct hospital_key *key)
{
    vault_hash(store_vault(store), HASH_HOSPITAL, text, key->bytes, HOSPITAL_BYTES);
}

enum status hospitals_resolve(struct hierarchy_cache *cache, struct bytes text,
                              struct hospital *hospital, struct error *err)
{
    const struct hierarchy *hierarchy = hierarchy_now(cache);
    *hospital = (struct hospital){.exact = text, .last_open_day = HOSPITAL_NEVER_CLOSED};
    bool is_past_join = false;
    for (size_t steps = 0; text.len && steps <= hierarchy->key_count; steps++) {
        hospital->text = text;
        hospitals_key(hierarchy->store, text, &hospital->key);
        if (!be_get(hospital->key.bytes, HOSPITAL_BYTES))
            return refuse_collision(err);
        if (!is_past_join)
            hospital->sent_as = hospital->key;
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &hospital->key);
        is_past_join |= entry->join_into.len != 0;
        hospital->is_new = !entry->text.len;
        if (hospital->is_new)
            return ST_OK;
        if (!bytes_equal(entry->text, text))
            return refuse_collision(err);
        hospital->text = entry->text;
        hospital->last_open_day = entry->last_open_day;
        if (entry->is_alias)
            hospital->issuer = entry->same_as;
        text = entry->same_as;
    }
    return ST_OK;
}

/* Takes what follows the last slash off `path`. With no slash it gives nothing. */
static struct bytes take_last_name(struct bytes *path)
{
    const uint8_t *slash = path->len ? memrchr(path->data, '/', path->len) : NULL;
    if (!slash)
        return BYTES_NONE;
    struct bytes name = bytes_skip(*path, (size_t)(slash + 1 - path->data));
    path->len -= name.len + 1;
    return name;
}

/* Adds the hospitals that have `text` as their own, as an alias or as a name. */
static void add_called(const struct hierarchy *hierarchy, struct bytes text, struct arena *arena,
                       struct hospital_keys *keys)
{
    struct hospital hospital;
    struct error collision;
    if (text.len && hospitals_resolve(hierarchy->cache, text, &hospital, &collision) == ST_OK &&
        !hospital.is_new)
        hospital_keys_add(keys, &hospital.sent_as, arena);
    hierarchy_add_named(hierarchy, text, arena, keys);
}

/* The hospitals that are called `text`, or by its last part and are below one that the rest means.
 * `is_astray` tells that there is none, though the rest means some. */
static struct hospital_keys find_meant(const struct hierarchy *hierarchy, struct bytes text,
                                       struct arena *arena, bool *is_astray)
{
    struct hospital_keys meant = {0};
    struct hospital_keys called = {0};
    add_called(hierarchy, text, arena, &meant);
    struct bytes name = take_last_name(&text);
    if (!name.len)
        return meant;
    struct hospital_keys above = find_meant(hierarchy, text, arena, is_astray);
    add_called(hierarchy, name, arena, &called);
    for (size_t i = 0; i < called.count; i++) {
        const struct hospital_key *parent = hierarchy_parent(hierarchy, &called.items[i]);
        bool is_below = false;
        for (size_t a = 0; parent && !is_below && a < above.count; a++)
            is_below = hierarchy_covers(hierarchy, &above.items[a], parent);
        if (is_below)
            hospital_keys_add(&meant, &called.items[i], arena);
    }
    *is_astray = !meant.count && (above.count || *is_astray);
    return meant;
}

static enum status refuse_ambiguous(const struct hierarchy *hierarchy,
                                    const struct hospital_keys *meant, struct error *err)
{
    struct buffer list = {0};
    for (size_t i = 0; i < MIN(meant->count, CANDIDATES_SHOWN); i++) {
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &meant->items[i]);
        const struct hospital_key *parent = hierarchy_parent(hierarchy, &entry->key);
        const struct hospital_entry *above = parent ? hierarchy_entry(hierarchy, parent) : NULL;
        buffer_add_text(&list, i ? ", " : "");
        if (above)
            buffer_printf(&list, "%.*s/", BYTES_ARGS(above->name.len ? above->name : above->text));
        buffer_add(&list, entry->name.len ? entry->name : entry->text);
    }
    error_set(err, ST_CONFLICT, "several hospitals have that name: %s%s", buffer_text(&list),
              meant->count > CANDIDATES_SHOWN ? ", …" : "");
    buffer_free(&list);
    return error_hint(err, "Write one of these, or the hospital's code.");
}

/* Keeps one for each root in scope. A township that shares its name with its own village is kept
 * alone, since the village can be named after it and it has no other way to be named. */
static void keep_candidates(const struct hierarchy *hierarchy, const struct scope *scope,
                            struct hospital_keys *meant)
{
    size_t kept = 0;
    for (size_t i = 0; i < meant->count && kept <= CANDIDATES_SHOWN; i++) {
        struct hospital_key key = meant->items[i];
        bool is_covered = !scope_covers(scope, &key);
        for (size_t k = 0; !is_covered && k < kept; k++)
            is_covered = hierarchy_covers(hierarchy, &meant->items[k], &key);
        if (is_covered)
            continue;
        size_t left = 0;
        for (size_t k = 0; k < kept; k++)
            if (!hierarchy_covers(hierarchy, &key, &meant->items[k]))
                meant->items[left++] = meant->items[k];
        meant->items[left] = key;
        kept = left + 1;
    }
    meant->count = kept;
}

enum status hospitals_find(struct hierarchy_cache *cache, const struct scope *scope,
                           enum hospital_use use, struct bytes text, struct hospital *hospital,
                           struct error *err)
{
    const struct hierarchy *hierarchy = hierarchy_now(cache);
    enum status st = hospitals_resolve(cache, text, hospital, err);
    const struct hospital_entry *own = hierarchy_entry(hierarchy, &hospital->sent_as);
    bool is_certain =
        bytes_equal(own->code, text) || (use == HOSPITAL_TO_SELECT && bytes_equal(own->text, text));
    if (st != ST_OK || !hierarchy->has_tree || (is_certain && scope_covers(scope, &hospital->key)))
        return st;
    struct arena arena = {0};
    bool is_astray = false;
    struct hospital_keys meant = find_meant(hierarchy, text, &arena, &is_astray);
    keep_candidates(hierarchy, scope, &meant);
    if (meant.count > 1) {
        st = refuse_ambiguous(hierarchy, &meant, err);
    } else if (meant.count && !hospital_key_equal(meant.items, &hospital->sent_as)) {
        st = hospitals_resolve(cache, hierarchy_entry(hierarchy, meant.items)->text, hospital, err);
        hospital->issuer = hospital->exact;
    } else if (is_astray && scope->has_every_hospital) {
        st = error_set(err, ST_CONFLICT, "the hospital before the slash has none of that name");
    }
    arena_free(&arena);
    return st;
}

static int compare_texts(const void *left, const void *right)
{
    return bytes_compare((*(const struct hospital_entry *const *)left)->text,
                         (*(const struct hospital_entry *const *)right)->text);
}

const struct hospital_entry **hospitals_list(const struct hierarchy *hierarchy,
                                             const struct scope *scope, struct arena *arena)
{
    struct hospital_keys keys = {0};
    if (scope->has_every_hospital)
        hierarchy_add_join_roots(hierarchy, arena, &keys);
    else
        hierarchy_add_covered(hierarchy, &scope->hospital, arena, &keys);
    const struct hospital_entry **list = arena_zeroed(arena, keys.count + 1, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < keys.count; i++) {
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &keys.items[i]);
        if (entry->text.len && !entry->same_as.len)
            list[count++] = entry;
    }
    qsort(list, count, sizeof(void *), compare_texts);
    return list;
}

enum status hospitals_text(struct hierarchy_cache *cache, const struct hospital_key *key,
                           struct bytes *text, struct error *err)
{
    const struct hierarchy *hierarchy = hierarchy_now(cache);
    *text = hierarchy_entry(hierarchy, key)->text;
    if (text->len)
        return ST_OK;
    /* A new hospital's first record can be read a moment before the watcher is told. */
    json_t *entry = NULL;
    enum status st = catalogue_get(hierarchy->store, HOSPITAL_KIND, KEY_BYTES(key), &entry, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? error_set(err, ST_DAMAGED, "a record's hospital is missing")
                                  : st;
    *text = hierarchy_cache_keep(cache, member(entry, "text"));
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

enum status hospitals_enter(struct hierarchy_cache *cache, struct txn *txn,
                            const struct hospital *hospital, struct error *err)
{
    const struct hospital_entry *known = hierarchy_entry(hierarchy_now(cache), &hospital->key);
    if (!known->text.len) {
        json_t *entry = json_pack("{so}", "text", json_of_bytes(hospital->text));
        hospitals_put(txn, entry);
        json_decref(entry);
        return ST_OK;
    }
    if (!bytes_equal(known->text, hospital->text))
        return refuse_collision(err);
    if (!known->same_as.len)
        return ST_OK;
    error_set(err, ST_BUSY, "a hospital became part of another while this was on its way");
    return error_hint(err, "Send it again.");
}
