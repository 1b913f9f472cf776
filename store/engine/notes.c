#include "store/notes.h"

#include "store/engine/frames.h"
#include "store/engine/journal.h"

void notes_set_hook(struct store *store, const struct note_hook *hook, void *context)
{
    pthread_rwlock_wrlock(&store->gate);
    store->notes = hook;
    store->notes_context = context;
    pthread_rwlock_unlock(&store->gate);
}

void *notes_context(const struct store *store)
{
    return store->notes_context;
}

void *note_switch(const struct store *store, void *note)
{
    return store->notes ? store->notes->switch_to(note) : NULL;
}

void *note_current(const struct store *store)
{
    void *note = note_switch(store, NULL);
    note_switch(store, note);
    return note;
}

bool notes_claim_room(struct store *store, size_t bytes, bool is_urgent)
{
    struct error err;
    if (store->stopped)
        return false;
    if (journal_claim(store->journal, bytes, is_urgent ? JOURNAL_URGENT : JOURNAL_NOTES, &err) ==
        ST_OK)
        return true;
    store_note_failure(store, &err);
    return false;
}

bool notes_put(struct store *store, struct bytes key, struct bytes value)
{
    struct error err;
    store->notes_change.len = 0;
    change_encode(&(struct change){key, value, 0}, &store->notes_change);
    return frames_add(store, buffer_bytes(&store->notes_change), &err) == ST_OK;
}
