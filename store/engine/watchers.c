#include "store/engine/watchers.h"

#include <stdlib.h>

#include "store/catalogue.h"

struct kind_watcher {
    const char *kind;
    catalogue_watcher tell;
    void *context;
    struct kind_watcher *next;
};

/* False unless `key` is a document's, of the watcher's kind. */
static bool name_within(const struct kind_watcher *watcher, struct bytes key, struct bytes *name)
{
    struct bytes kind = bytes_at(watcher->kind, strlen(watcher->kind) + 1);
    if (key_table_of(key) != TABLE_CATALOGUE || !bytes_starts_with(bytes_skip(key, 1), kind))
        return false;
    *name = bytes_skip(key, 1 + kind.len);
    return true;
}

void watchers_note(struct store *store, struct bytes key)
{
    struct bytes name;
    const struct kind_watcher *watcher = store->watchers;
    while (watcher && !name_within(watcher, key, &name))
        watcher = watcher->next;
    if (watcher)
        buffer_add_sized(&store->watched_changes, key);
}

static enum status tell_one(struct store *store, const struct kind_watcher *watcher,
                            struct error *err)
{
    enum status st = ST_OK;
    struct bytes name;
    for (struct decoder in = decoder_of(buffer_bytes(&store->watched_changes));
         st == ST_OK && in.left;) {
        if (!name_within(watcher, decode_sized(&in), &name))
            continue;
        json_t *document = NULL;
        st = catalogue_get(store, watcher->kind, name, &document, err);
        if (st == ST_OK || st == ST_NOT_FOUND)
            st = watcher->tell(watcher->context, name, document, err);
        json_decref(document);
    }
    return st;
}

void watchers_tell(struct store *store)
{
    struct error err;
    for (const struct kind_watcher *watcher = store->watchers; watcher; watcher = watcher->next)
        if (tell_one(store, watcher, &err) != ST_OK)
            store_stop(store, &err);
    buffer_free(&store->watched_changes);
}

/* Notes each key of `view` that `other` lacks or, `by_value`, has with another value. */
static void note_unmatched(struct store *store, struct view *view, struct view *other,
                           bool by_value)
{
    struct iter *iter = iter_new(view);
    struct iter *match = iter_new(other);
    for (iter_seek(iter, BYTES_NONE); iter->valid; iter_next(iter))
        if (!iter_find(match, iter->key) || (by_value && !bytes_equal(iter->value, match->value)))
            watchers_note(store, iter->key);
    iter_free(match);
    iter_free(iter);
}

void watchers_tell_differences(struct store *store, struct view *old)
{
    struct error err;
    struct view *now = view_new(store, HOME_CATALOGUE, false);
    note_unmatched(store, old, now, false);
    note_unmatched(store, now, old, true);
    if (view_status(now, &err) != ST_OK)
        store_stop(store, &err);
    view_close(now);
    watchers_tell(store);
}

enum status catalogue_watch(struct store *store, const char *kind, catalogue_watcher tell,
                            void *context, struct error *err)
{
    struct kind_watcher *watcher = mem_alloc(sizeof *watcher);
    *watcher = (struct kind_watcher){kind, tell, context, NULL};
    pthread_rwlock_wrlock(&store->gate);
    struct kind_watcher **end = &store->watchers;
    while (*end)
        end = &(*end)->next;
    *end = watcher;

    struct view *view = view_new(store, HOME_CATALOGUE, false);
    struct iter *iter = iter_new(view);
    struct key first;
    struct bytes name;
    key_start(&first, TABLE_CATALOGUE);
    key_add(&first, bytes_of(kind));
    for (iter_seek(iter, key_bytes(&first)); iter->valid && name_within(watcher, iter->key, &name);
         iter_next(iter))
        watchers_note(store, iter->key);
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    if (st == ST_OK)
        st = tell_one(store, watcher, err);
    buffer_free(&store->watched_changes);
    pthread_rwlock_unlock(&store->gate);
    return st;
}

void catalogue_unwatch(struct store *store, const void *context)
{
    pthread_rwlock_wrlock(&store->gate);
    for (struct kind_watcher **link = &store->watchers, *watcher; (watcher = *link);) {
        if (context && watcher->context != context) {
            link = &watcher->next;
        } else {
            *link = watcher->next;
            free(watcher);
        }
    }
    pthread_rwlock_unlock(&store->gate);
}
