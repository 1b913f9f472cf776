/* A change adds a revision to one hospital and takes nothing away, and a snapshot is only a version
 * number. So a change costs the same however many hospitals there are, and old snapshots stay true.
 *
 * Each entry has at most one other above it: the one that it is the same as, or else its parent.
 * The register refuses a cycle, but changes are told one by one, so one can show for a moment. */
#include "records/hierarchy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "records/hospitals.h"
#include "records/row.h"
#include "schema/json.h"
#include "store/catalogue.h"

enum { FIRST_SLOTS = 64 };

struct revision {
    struct hospital_entry entry;
    struct tree_node *above;
    struct join_group group; /* of a root that has been in a join */
    uint64_t version;
    const struct revision *older;
};

struct tree_link {
    const struct tree_node *node;
    const struct tree_link *next;
};

/* There is one for each text that is an entry's, a parent's or a name. */
struct tree_node {
    struct hospital_key key;
    const struct revision *_Atomic newest;
    const struct tree_link *_Atomic below; /* all that have ever had it above them */
    const struct tree_link *_Atomic named; /* all that have ever had its text as a name */
};

/* Open addressing, at most half full. The keys are hashes already. */
struct node_table {
    size_t size;
    struct tree_node *_Atomic slots[];
};

struct hierarchy_cache {
    pthread_mutex_t lock; /* over every change */
    struct arena arena;
    struct node_table *_Atomic table;
    const struct hierarchy *_Atomic now;
};

enum descent { INTO_JOINED, INTO_ALIASES_TOO, INTO_CHILDREN_TOO };

static struct tree_node *_Atomic *slot_of(struct node_table *table, const struct hospital_key *key)
{
    for (size_t at = be_get(key->bytes, HOSPITAL_BYTES);; at++) {
        struct tree_node *_Atomic *slot = &table->slots[at & (table->size - 1)];
        const struct tree_node *node = *slot;
        if (!node || hospital_key_equal(&node->key, key))
            return slot;
    }
}

static struct tree_node *find_node(const struct hierarchy *hierarchy,
                                   const struct hospital_key *key)
{
    struct tree_node *node = hierarchy ? *slot_of(hierarchy->cache->table, key) : NULL;
    /* Another key may have taken the empty slot meanwhile. */
    return node && hospital_key_equal(&node->key, key) ? node : NULL;
}

static const struct revision *revision_of(const struct hierarchy *hierarchy,
                                          const struct tree_node *node)
{
    static const struct revision absent = {.entry.last_open_day = HOSPITAL_NEVER_CLOSED};
    const struct revision *revision = node ? node->newest : NULL;
    while (revision && revision->version > hierarchy->version)
        revision = revision->older;
    return revision ? revision : &absent;
}

static bool is_joined(const struct revision *revision)
{
    return revision->entry.same_as.len && !revision->entry.is_alias;
}

/* Climbs until it meets `goal`, which may be NULL, and gives the last that it reached. */
static struct tree_node *climb(const struct hierarchy *hierarchy, struct tree_node *node,
                               const struct hospital_key *goal, bool only_joins)
{
    for (size_t steps = 0; node && steps < hierarchy->key_count; steps++) {
        const struct revision *revision = revision_of(hierarchy, node);
        if ((goal && hospital_key_equal(&node->key, goal)) || !revision->above ||
            (only_joins && !is_joined(revision)))
            break;
        node = revision->above;
    }
    return node;
}

static bool reaches(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                    const struct hospital_key *goal, bool only_joins)
{
    if (hospital_key_equal(hospital, goal))
        return true;
    const struct tree_node *last =
        climb(hierarchy, find_node(hierarchy, hospital), goal, only_joins);
    return last && hospital_key_equal(&last->key, goal);
}

void hospital_keys_add(struct hospital_keys *keys, const struct hospital_key *key,
                       struct arena *arena)
{
    keys->items = arena_grow(arena, keys->items, keys->count, &keys->capacity, sizeof *key);
    keys->items[keys->count++] = *key;
}

static void descend(const struct hierarchy *hierarchy, const struct hospital_key *top,
                    enum descent descent, struct arena *arena, struct hospital_keys *keys)
{
    size_t next = keys->count;
    for (hospital_keys_add(keys, top, arena); next < keys->count; next++) {
        const struct tree_node *node = find_node(hierarchy, &keys->items[next]);
        for (const struct tree_link *link = node ? node->below : NULL; link; link = link->next) {
            const struct revision *revision = revision_of(hierarchy, link->node);
            enum descent needed = revision->entry.is_alias ? INTO_ALIASES_TOO : INTO_CHILDREN_TOO;
            if (revision->above == node && (is_joined(revision) || descent == needed) &&
                !hospital_key_equal(&link->node->key, top))
                hospital_keys_add(keys, &link->node->key, arena);
        }
    }
}

static void grow_table(struct hierarchy_cache *cache, size_t size)
{
    const struct node_table *old = cache->table;
    struct node_table *table =
        arena_zeroed(&cache->arena, 1, sizeof *table + size * sizeof *table->slots);
    table->size = size;
    for (size_t i = 0; old && i < old->size; i++) {
        struct tree_node *node = old->slots[i];
        if (node)
            *slot_of(table, &node->key) = node;
    }
    cache->table = table;
}

/* From here to `remember`, `next` is the snapshot that is being made. */
static struct tree_node *add_node(struct hierarchy *next, const struct hospital_key *key)
{
    struct hierarchy_cache *cache = next->cache;
    struct tree_node *node = find_node(next, key);
    if (node)
        return node;
    if (2 * ++next->key_count > cache->table->size)
        grow_table(cache, 2 * cache->table->size);
    node = arena_zeroed(&cache->arena, 1, sizeof *node);
    node->key = *key;
    *slot_of(cache->table, key) = node;
    return node;
}

static struct tree_node *add_node_of_text(struct hierarchy *next, struct bytes text)
{
    struct hospital_key key;
    hospitals_key(next->store, text, &key);
    return add_node(next, &key);
}

static void add_link(struct hierarchy *next, const struct tree_link *_Atomic *list,
                     const struct tree_node *node)
{
    struct tree_link *link = arena_alloc(&next->cache->arena, sizeof *link);
    *link = (struct tree_link){node, *list};
    *list = link;
}

static void add_revision(struct hierarchy *next, struct tree_node *node, struct revision revision)
{
    struct revision *kept = arena_alloc(&next->cache->arena, sizeof *kept);
    revision.version = next->version;
    revision.older = node->newest;
    *kept = revision;
    node->newest = kept;
}

static void link_above(struct hierarchy *next, const struct tree_node *node,
                       struct tree_node *above)
{
    for (const struct revision *old = node->newest; old; old = old->older)
        if (old->above == above)
            return;
    add_link(next, &above->below, node);
}

static void link_name(struct hierarchy *next, const struct tree_node *node, struct bytes name)
{
    for (const struct revision *old = node->newest; old; old = old->older)
        if (hospital_entry_has_name(&old->entry, name))
            return;
    add_link(next, &add_node_of_text(next, name)->named, node);
}

static void regroup(struct hierarchy *next, struct tree_node *member)
{
    struct tree_node *root = climb(next, member, NULL, true);
    struct hospital_keys keys = {0};
    descend(next, &root->key, INTO_JOINED, &next->cache->arena, &keys);
    struct revision revision = *revision_of(next, root);
    revision.group =
        (struct join_group){&root->key, keys.items, hospital_keys_sort(keys.items, keys.count)};
    add_revision(next, root, revision);
}

static struct bytes keep_member(struct arena *arena, const json_t *object, const char *name)
{
    return arena_copy(arena, json_bytes(json_object_get(object, name)));
}

static struct hospital_entry read_entry(const json_t *stored, struct arena *arena)
{
    const json_t *join = json_object_get(stored, "join");
    const json_t *former = json_object_get(stored, "former_names");
    struct bytes *names = arena_alloc(arena, json_array_size(former) * sizeof *names);
    for (size_t i = 0; i < json_array_size(former); i++)
        names[i] = arena_copy(arena, json_bytes(json_array_get(former, i)));
    struct hospital_entry entry = {
        .text = keep_member(arena, stored, "text"),
        .same_as = keep_member(arena, stored, "same_as"),
        .code = keep_member(arena, stored, "code"),
        .name = keep_member(arena, stored, "name"),
        .join_into = keep_member(arena, join, "into"),
        .join_state = keep_member(arena, join, "state"),
        .former_names = names,
        .former_name_count = json_array_size(former),
        .last_open_day = HOSPITAL_NEVER_CLOSED,
        .is_alias = !join && json_object_get(stored, "same_as"),
    };
    if (json_object_get(stored, "last_open_day")) {
        struct buffer date = {0};
        entry.last_open_day = (int32_t)json_integer_value(json_object_get(stored, "last_open_day"));
        calendar_write_date(&date, entry.last_open_day);
        entry.closed = arena_copy(arena, buffer_bytes(&date));
        buffer_free(&date);
    }
    return entry;
}

static void revise(struct hierarchy *next, struct tree_node *node, const json_t *stored)
{
    const struct revision *old = revision_of(next, node);
    struct revision revision = {read_entry(stored, &next->cache->arena), .group = old->group};
    struct hospital_entry *entry = &revision.entry;
    struct bytes parent = json_bytes(json_object_get(stored, "parent"));
    entry->key = node->key;
    if (entry->same_as.len || parent.len) {
        revision.above = add_node_of_text(next, entry->same_as.len ? entry->same_as : parent);
        link_above(next, node, revision.above);
    }
    if (entry->name.len)
        link_name(next, node, entry->name);
    for (size_t i = 0; i < entry->former_name_count; i++)
        link_name(next, node, entry->former_names[i]);
    add_revision(next, node, revision);
    if (is_joined(old))
        regroup(next, old->above);
    if (is_joined(old) || is_joined(&revision))
        regroup(next, node);
    next->has_tree |= parent.len != 0;
    /* The ids of records that a join re-keyed still lead on, even once it is undone. */
    next->has_joins |= entry->join_into.len || json_object_get(stored, HOSPITAL_REKEYED);
}

static enum status remember(void *context, struct bytes name, const json_t *stored,
                            struct error *err)
{
    struct hierarchy_cache *cache = context;
    struct hospital_key key;
    if (name.len != sizeof key)
        return error_set(err, ST_DAMAGED, "an entry in the catalogue is malformed");
    bytes_put(key.bytes, name);
    pthread_mutex_lock(&cache->lock);
    struct hierarchy *next = arena_alloc(&cache->arena, sizeof *next);
    *next = *cache->now;
    next->version++;
    revise(next, add_node(next, &key), stored);
    cache->now = next;
    pthread_mutex_unlock(&cache->lock);
    return ST_OK;
}

enum status hierarchy_cache_open(struct store *store, struct hierarchy_cache **cache,
                                 struct error *err)
{
    struct hierarchy_cache *opened = *cache = mem_zeroed(1, sizeof **cache);
    struct hierarchy *empty = arena_alloc(&opened->arena, sizeof *empty);
    *empty = (struct hierarchy){.cache = opened, .store = store};
    opened->now = empty;
    pthread_mutex_init(&opened->lock, NULL);
    grow_table(opened, FIRST_SLOTS);
    return catalogue_watch(store, HOSPITAL_KIND, remember, opened, err);
}

void hierarchy_cache_free(struct hierarchy_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_destroy(&cache->lock);
    arena_free(&cache->arena);
    free(cache);
}

struct bytes hierarchy_cache_keep(struct hierarchy_cache *cache, struct bytes text)
{
    pthread_mutex_lock(&cache->lock);
    text = arena_copy(&cache->arena, text);
    pthread_mutex_unlock(&cache->lock);
    return text;
}

const struct hierarchy *hierarchy_now(struct hierarchy_cache *cache)
{
    return cache->now;
}

const struct hospital_entry *hierarchy_entry(const struct hierarchy *hierarchy,
                                             const struct hospital_key *key)
{
    return &revision_of(hierarchy, find_node(hierarchy, key))->entry;
}

bool hospital_entry_has_name(const struct hospital_entry *entry, struct bytes name)
{
    for (size_t i = 0; i < entry->former_name_count; i++)
        if (bytes_equal(entry->former_names[i], name))
            return true;
    return name.len && bytes_equal(entry->name, name);
}

struct join_group hierarchy_join_group(const struct hierarchy *hierarchy,
                                       const struct hospital_key *hospital)
{
    struct join_group group = {0};
    if (hierarchy_has_joins(hierarchy))
        group = revision_of(hierarchy, climb(hierarchy, find_node(hierarchy, hospital), NULL, true))
                    ->group;
    return group.count ? group : (struct join_group){hospital, hospital, 1};
}

bool hierarchy_is_part_of(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                          const struct hospital_key *whole)
{
    return reaches(hierarchy, hospital, whole, true);
}

bool hierarchy_covers(const struct hierarchy *hierarchy, const struct hospital_key *above,
                      const struct hospital_key *hospital)
{
    return reaches(hierarchy, hospital, hierarchy_join_root(hierarchy, above), false);
}

const struct hospital_key *hierarchy_parent(const struct hierarchy *hierarchy,
                                            const struct hospital_key *hospital)
{
    const struct revision *root =
        revision_of(hierarchy, find_node(hierarchy, hierarchy_join_root(hierarchy, hospital)));
    return root->above ? hierarchy_join_root(hierarchy, &root->above->key) : NULL;
}

const struct hospital_key *hierarchy_branch(const struct hierarchy *hierarchy,
                                            const struct hospital_key *top,
                                            const struct hospital_key *hospital)
{
    top = hierarchy_join_root(hierarchy, top);
    hospital = hierarchy_join_root(hierarchy, hospital);
    for (size_t steps = 0; steps < hierarchy->key_count && !hospital_key_equal(hospital, top);
         steps++) {
        const struct hospital_key *parent = hierarchy_parent(hierarchy, hospital);
        if (!parent || hospital_key_equal(parent, top))
            break;
        hospital = parent;
    }
    return hospital;
}

void hierarchy_add_covered(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                           struct arena *arena, struct hospital_keys *keys)
{
    descend(hierarchy, hierarchy_join_root(hierarchy, hospital), INTO_CHILDREN_TOO, arena, keys);
}

void hierarchy_add_synonyms(const struct hierarchy *hierarchy, const struct hospital_key *hospital,
                            struct arena *arena, struct hospital_keys *keys)
{
    descend(hierarchy, hierarchy_join_root(hierarchy, hospital), INTO_ALIASES_TOO, arena, keys);
}

void hierarchy_add_named(const struct hierarchy *hierarchy, struct bytes name, struct arena *arena,
                         struct hospital_keys *keys)
{
    struct hospital_key key;
    hospitals_key(hierarchy->store, name, &key);
    const struct tree_node *node = find_node(hierarchy, &key);
    for (const struct tree_link *link = node ? node->named : NULL; link; link = link->next)
        if (hospital_entry_has_name(&revision_of(hierarchy, link->node)->entry, name))
            hospital_keys_add(keys, &link->node->key, arena);
}

void hierarchy_add_join_roots(const struct hierarchy *hierarchy, struct arena *arena,
                              struct hospital_keys *keys)
{
    const struct node_table *table = hierarchy->cache->table;
    for (size_t i = 0; i < table->size; i++) {
        const struct hospital_entry *entry = &revision_of(hierarchy, table->slots[i])->entry;
        if (entry->text.len && !entry->same_as.len)
            hospital_keys_add(keys, &entry->key, arena);
    }
}

void hierarchy_widen_scope(const struct hierarchy *hierarchy, struct scope *scope)
{
    const struct revision *revision =
        revision_of(hierarchy, find_node(hierarchy, &scope->hospital));
    if (revision->above && revision->entry.is_alias)
        scope->hospital = revision->above->key;
    scope->hierarchy = hierarchy;
}

void hierarchy_follow_id(const struct hierarchy *hierarchy, struct view *view, struct rowkey *id)
{
    enum { MOST_LINKS = 64 };
    if (!hierarchy_has_joins(hierarchy))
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
