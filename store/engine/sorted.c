#include "store/engine/sorted.h"

#include <stdlib.h>

#include "base/memory.h"

struct sorted_changes sorted_changes_of(struct bytes changes, size_t count)
{
    struct sort_item *items = mem_resize(NULL, count, sizeof *items);
    struct decoder in = decoder_of(changes);
    struct change change;
    for (size_t i = 0, left = in.left; i < count && change_decode(&in, &change);
         i++, left = in.left)
        items[i] = (struct sort_item){change.key.data, (uint32_t)change.key.len,
                                      (uint32_t)(left - in.left), 0};
    sort_items(items, count);
    return (struct sorted_changes){items, count, 0};
}

void sorted_changes_free(struct sorted_changes *sorted)
{
    free(sorted->items);
}

bool sorted_changes_next(void *context, struct change *change)
{
    enum { LOOK_AHEAD = 16 };
    struct sorted_changes *sorted = context;
    while (sorted->next < sorted->count) {
        const struct sort_item *item = &sorted->items[sorted->next++];
        if (sorted->next + LOOK_AHEAD < sorted->count) {
            const uint8_t *ahead = item[LOOK_AHEAD].key - CHANGE_KEY_OFFSET;
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + item[LOOK_AHEAD].tag);
        }
        if (sorted->next < sorted->count &&
            bytes_equal(bytes_at(item->key, item->len), bytes_at(item[1].key, item[1].len)))
            continue;
        struct decoder in = decoder_of(bytes_at(item->key - CHANGE_KEY_OFFSET, item->tag));
        return change_decode(&in, change);
    }
    return false;
}
