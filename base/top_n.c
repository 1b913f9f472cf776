#include "base/top_n.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"

void top_n_free(struct top_n *top)
{
    buffer_free(&top->pairs);
    buffer_free(&top->last_key);
}

void top_n_offer(struct top_n *top, struct pair pair)
{
    top->offered++;
    if (!top_n_wants(top, pair.key))
        return;
    pair_encode(pair, &top->pairs);
    if (++top->count / 2 >= top->limit)
        top_n_sort(top);
}

/* Each item's tag is the offset of its pair. The copy has room to be filled as far again. */
static struct buffer copy_in_order(struct bytes pairs, const struct sort_item *items, size_t count)
{
    enum { LOOK_AHEAD = 16 };
    struct buffer copy = {.capacity = pairs.len + pairs.len / 8 + 1};
    copy.data = (copy.capacity < MEM_LARGE_BYTES ? mem_alloc : mem_alloc_large)(copy.capacity);
    for (size_t i = 0; i < count; i++) {
        const struct sort_item *ahead = &items[MIN(i + LOOK_AHEAD, count - 1)];
        __builtin_prefetch(ahead->key);
        __builtin_prefetch(ahead->key + ahead->len);
        struct bytes rest = bytes_skip(pairs, items[i].tag);
        struct decoder in = decoder_of(rest);
        pair_decode(&in, &(struct pair){0});
        buffer_add(&copy, bytes_at(rest.data, rest.len - in.left));
    }
    return copy;
}

struct decoder top_n_sort(struct top_n *top)
{
    struct decoder in = decoder_of(buffer_bytes(&top->pairs));
    if (top->sorted_count == top->count)
        return in;
    struct sort_item *items = mem_resize(NULL, top->count, sizeof *items);
    for (size_t i = 0; i < top->count; i++) {
        uint32_t offset = (uint32_t)(top->pairs.len - in.left);
        struct pair pair;
        pair_decode(&in, &pair);
        items[i] = (struct sort_item){pair.key.data, (uint32_t)pair.key.len, offset, 0};
    }
    sort_items(items, top->count);
    top->sorted_count = top->count = MIN(top->count, top->limit);
    if (top->count == top->limit) {
        top->last_key.len = 0;
        buffer_add(&top->last_key, bytes_at(items[top->count - 1].key, items[top->count - 1].len));
    }
    struct buffer sorted = copy_in_order(buffer_bytes(&top->pairs), items, top->count);
    free(items);
    buffer_free(&top->pairs);
    top->pairs = sorted;
    return decoder_of(buffer_bytes(&sorted));
}

size_t top_n_bytes(const struct top_n *top)
{
    return 2 * (top->pairs.len + top->count * sizeof(struct sort_item));
}

/* how many were offered and not kept | the pairs */
void top_n_encode(struct top_n *top, struct buffer *out)
{
    top_n_sort(top);
    buffer_add_varint(out, top->offered - top->count);
    buffer_add(out, buffer_bytes(&top->pairs));
}

bool top_n_merge(struct top_n *top, struct bytes encoded, size_t key_bytes)
{
    struct decoder in = decoder_of(encoded);
    top->offered += decode_varint(&in);
    for (struct pair pair; in.left && pair_decode(&in, &pair); top_n_offer(top, pair))
        if (pair.key.len != key_bytes)
            return false;
    return !in.failed;
}
