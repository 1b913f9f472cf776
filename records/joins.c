#include "records/joins.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "records/row.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/hospitals.h"

struct member {
    struct hospital_key key;
    struct member *parent; /* NULL for a root */
    struct join_group group;
};

struct joins {
    struct member *members; /* in the order of their keys */
    size_t count;
};

struct join_cache {
    struct store *store;
    pthread_mutex_t lock; /* over `parents` and `arena` */
    struct map parents;   /* hospital key -> the key that it was joined into, or zeros */
    atomic_bool is_stale; /* `parents` has changed since `now` was made from it */
    struct arena arena;   /* holds every relation there has been, since readers take no lock */
    const struct joins *_Atomic now;
};

static struct member *find_member(const struct joins *joins, const struct hospital_key *hospital)
{
    if (!joins)
        return NULL;
    size_t at = hospitals_before(joins->members, joins->count, sizeof *joins->members, hospital);
    bool found = at < joins->count && hospital_key_equal(&joins->members[at].key, hospital);
    return found ? &joins->members[at] : NULL;
}

static bool is_hospital(const struct hospital_key *key)
{
    return be_get(key->bytes, HOSPITAL_BYTES);
}

static struct member *root_of(struct member *member)
{
    while (member->parent)
        member = member->parent;
    return member;
}

static void form_groups(struct joins *joins, struct arena *arena)
{
    for (size_t i = 0; i < joins->count; i++)
        root_of(&joins->members[i])->group.count++;
    for (struct member *root = joins->members; root < joins->members + joins->count; root++) {
        if (root->parent)
            continue;
        struct hospital_key *keys = arena_alloc(arena, root->group.count * sizeof *keys);
        root->group.root = &root->key;
        root->group.members = keys;
        for (size_t i = 0; i < joins->count; i++) {
            if (root_of(&joins->members[i]) != root)
                continue;
            *keys++ = joins->members[i].key;
            joins->members[i].group = root->group;
        }
    }
}

static void publish(struct join_cache *cache)
{
    const struct map *parents = &cache->parents;
    struct hospital_key *keys = mem_resize(NULL, 2 * parents->count, sizeof *keys);
    size_t count = 0;
    for (size_t i = 0; i < parents->count; i++) {
        bytes_put(keys[count++].bytes, parents->entries[i].key);
        if (is_hospital(parents->entries[i].value))
            keys[count++] = *(const struct hospital_key *)parents->entries[i].value;
    }
    struct joins *joins = arena_alloc(&cache->arena, sizeof *joins);
    joins->count = hospital_keys_sort(keys, count);
    joins->members = arena_zeroed(&cache->arena, joins->count, sizeof *joins->members);
    for (size_t i = 0; i < joins->count; i++)
        joins->members[i].key = keys[i];
    for (size_t i = 0; i < joins->count; i++) {
        const struct hospital_key *parent = map_find(parents, KEY_BYTES(&keys[i]));
        struct member *into = parent ? find_member(joins, parent) : NULL;
        /* A node that is catching up may hear of a join before the undo of its opposite. */
        if (into && root_of(into) != &joins->members[i])
            joins->members[i].parent = into;
    }
    free(keys);
    form_groups(joins, &cache->arena);
    cache->now = joins;
    cache->is_stale = false;
}

/* A hospital whose records were re-keyed is noted even once it is apart, as its ids still lead on.
 */
static enum status remember(void *context, struct bytes key, const json_t *entry, struct error *err)
{
    struct join_cache *cache = context;
    struct hospital_key parent = {0};
    bool has_join = json_object_get(entry, "join");
    (void)err;
    if (has_join && json_object_get(entry, "same_as"))
        hospitals_key(cache->store, json_bytes(json_object_get(entry, "same_as")), &parent);
    pthread_mutex_lock(&cache->lock);
    const struct hospital_key *known = map_find(&cache->parents, key);
    if (known ? !hospital_key_equal(known, &parent)
              : has_join || json_object_get(entry, HOSPITAL_REKEYED)) {
        *(struct hospital_key *)map_add(&cache->parents, key, NULL) = parent;
        cache->is_stale = true;
    }
    pthread_mutex_unlock(&cache->lock);
    return ST_OK;
}

enum status join_cache_open(struct store *store, struct join_cache **cache, struct error *err)
{
    *cache = mem_zeroed(1, sizeof **cache);
    (*cache)->store = store;
    pthread_mutex_init(&(*cache)->lock, NULL);
    (*cache)->parents.value_size = sizeof(struct hospital_key);
    return catalogue_watch(store, HOSPITAL_KIND, remember, *cache, err);
}

void join_cache_free(struct join_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_destroy(&cache->lock);
    map_free(&cache->parents);
    arena_free(&cache->arena);
    free(cache);
}

const struct joins *joins_now(struct join_cache *cache)
{
    if (cache->is_stale) {
        pthread_mutex_lock(&cache->lock);
        if (cache->is_stale)
            publish(cache);
        pthread_mutex_unlock(&cache->lock);
    }
    return cache->now;
}

struct join_group joins_group(const struct joins *joins, const struct hospital_key *hospital)
{
    const struct member *member = find_member(joins, hospital);
    return member ? member->group : (struct join_group){hospital, hospital, 1};
}

void joins_widen_scope(const struct joins *joins, struct scope *scope)
{
    const struct member *member =
        scope->hospital_count == 1 ? find_member(joins, scope_hospitals(scope)) : NULL;
    if (member)
        scope_set_hospitals(scope, member->group.members, member->group.count);
}

bool joins_is_part_of(const struct joins *joins, const struct hospital_key *hospital,
                      const struct hospital_key *whole)
{
    for (const struct member *at = find_member(joins, hospital); at; at = at->parent)
        if (hospital_key_equal(&at->key, whole))
            return true;
    return hospital_key_equal(hospital, whole);
}

void joins_follow_id(const struct joins *joins, struct view *view, struct rowkey *id)
{
    enum { MOST_LINKS = 64 };
    if (!joins)
        return;
    struct iter *iter = iter_new(view);
    struct key key;
    struct row row;
    for (int links = 0; links < MOST_LINKS && iter_find(iter, key_of_row(&key, id)); links++) {
        if (!row_decode(iter->value, &row)) {
            view_damaged(view, "a record");
            break;
        }
        if (!(row.flags & ROW_MOVED) || !patient_key_equal(&row.link.patient, &id->patient))
            break;
        *id = row.link;
    }
    iter_free(iter);
}

bool joins_covers(const struct joins *joins, const struct hospital_key *above,
                  const struct hospital_key *hospital)
{
    return !memcmp(joins_root(joins, above), joins_root(joins, hospital), sizeof *above);
}
