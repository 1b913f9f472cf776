/* sorted.h: a list of changes, read in the order of their keys. */
#ifndef STORE_ENGINE_SORTED_H
#define STORE_ENGINE_SORTED_H
#include "base/sort.h"
#include "store/engine/change.h"

struct sorted_changes {
    struct sort_item *items; /* `tag` is the length of the whole change */
    size_t count, next;
};

/* `changes` holds `count` of them, and is borrowed. */
struct sorted_changes sorted_changes_of(struct bytes changes, size_t count);
void sorted_changes_free(struct sorted_changes *sorted);

/* A change_source. Of two changes to one key, it gives the later. */
bool sorted_changes_next(void *sorted, struct change *change);
#endif
