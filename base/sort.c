/* Most significant byte first. Each item caches eight bytes of its key as a word, so a pass reads
 * the items in order instead of chasing their keys, and bytes that all share cost no pass. */
#include "base/sort.h"

#include <stdlib.h>

#include "base/memory.h"

enum { FEW_ITEMS = 32, WORD_BYTES = 8 };

static struct bytes rest_of(const struct sort_item *item, size_t depth)
{
    return bytes_skip(bytes_at(item->key, item->len), MIN(depth, item->len));
}

static bool comes_after(const struct sort_item *a, const struct sort_item *b, size_t depth)
{
    if (a->word != b->word)
        return a->word > b->word;
    int order = bytes_compare(rest_of(a, depth), rest_of(b, depth));
    return order ? order > 0 : a->len > b->len;
}

/* Keys lie anywhere in memory, and one that is compared may span two cache lines. */
static void prefetch_rest(const struct sort_item *item, size_t depth)
{
    __builtin_prefetch(rest_of(item, depth).data);
    __builtin_prefetch(item->key + item->len);
}

static bool is_in_order(const struct sort_item *items, size_t count, size_t depth)
{
    enum { LOOK_AHEAD = 16 };
    for (size_t i = 0; i < MIN(count, LOOK_AHEAD); i++)
        prefetch_rest(&items[i], depth);
    for (size_t i = 1; i < count; i++) {
        if (i + LOOK_AHEAD <= count)
            prefetch_rest(&items[i + LOOK_AHEAD - 1], depth);
        if (comes_after(&items[i - 1], &items[i], depth))
            return false;
    }
    return true;
}

static void insertion_sort(struct sort_item *items, size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++)
        if (items[i - 1].word == items[i].word) {
            prefetch_rest(&items[i - 1], depth);
            prefetch_rest(&items[i], depth);
        }
    for (size_t i = 1; i < count; i++) {
        struct sort_item item = items[i];
        size_t at = i;
        for (; at && comes_after(&items[at - 1], &item, depth); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Caches the bytes from `depth`, padded with zeros. Keys that have all ended differ at most in
 * how many zeros they end with, so then the length stands in, and this returns false. */
static bool load_words(struct sort_item *items, size_t count, size_t depth)
{
    bool any_left = false;
    for (size_t i = 0; i < count; i++) {
        struct bytes rest = rest_of(&items[i], depth);
        uint8_t padded[WORD_BYTES] = {0};
        if (rest.len < WORD_BYTES)
            bytes_put(padded, rest);
        items[i].word = be_get(rest.len < WORD_BYTES ? padded : rest.data, WORD_BYTES);
        any_left |= rest.len > 0;
    }
    for (size_t i = 0; i < count && !any_left; i++)
        items[i].word = items[i].len;
    return any_left;
}

/* Puts the items in the order of one byte of their words, and says where each value of it ends. */
static void distribute(struct sort_item *items, struct sort_item *spare, size_t count,
                       unsigned shift, uint32_t ends[257])
{
    for (size_t i = 0; i < count; i++)
        ends[(items[i].word >> shift & 255) + 1]++;
    for (size_t digit = 1; digit < 256; digit++)
        ends[digit] += ends[digit - 1];
    for (size_t i = 0; i < count; i++)
        spare[ends[items[i].word >> shift & 255]++] = items[i];
    memcpy(items, spare, count * sizeof *items);
}

/* The items agree before `depth`, and their words are loaded from there. */
/* NOLINTNEXTLINE(misc-no-recursion): each call has at most half of its caller's items */
static void sort_from(struct sort_item *items, struct sort_item *spare, size_t count, size_t depth,
                      bool any_left)
{
    while (count >= FEW_ITEMS) {
        if (is_in_order(items, count, depth))
            return;
        uint64_t differing = 0;
        for (size_t i = 1; i < count; i++)
            differing |= items[i].word ^ items[0].word;
        if (!differing && !any_left)
            break;
        if (!differing) {
            depth += WORD_BYTES;
            any_left = load_words(items, count, depth);
            continue;
        }
        uint32_t ends[257] = {0};
        distribute(items, spare, count, (unsigned)MAX(56 - __builtin_clzll(differing), 0), ends);
        size_t most_start = 0;
        size_t most_count = 0;
        for (size_t digit = 0, start = 0; digit < 256; start = ends[digit++])
            if (ends[digit] - start > count / 2) {
                most_start = start;
                most_count = ends[digit] - start;
            } else if (ends[digit] - start > 1) {
                sort_from(items + start, spare, ends[digit] - start, depth, any_left);
            }
        items += most_start;
        count = most_count;
    }
    insertion_sort(items, count, depth);
}

void sort_items(struct sort_item *items, size_t count)
{
    struct sort_item *spare = count < FEW_ITEMS ? NULL : mem_resize(NULL, count, sizeof *spare);
    sort_from(items, spare, count, 0, load_words(items, count, 0));
    free(spare);
}
