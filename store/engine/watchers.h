/* watchers.h: the store's side of catalogue_watch. Every call needs the gate, held exclusively. */
#ifndef STORE_ENGINE_WATCHERS_H
#define STORE_ENGINE_WATCHERS_H
#include "store/engine/state.h"

/* Notes a change to a key of the catalogue, if its kind is watched. */
void watchers_note(struct store *store, struct bytes key);

static inline bool watchers_have_news(const struct store *store)
{
    return store->watched_changes.len;
}

/* Tells them of what was noted, which readers can now see. */
void watchers_tell(struct store *store);

/* Tells them of whatever differs from `old`, a view from before the file was replaced. */
void watchers_tell_differences(struct store *store, struct view *old);
#endif
