#include "store/engine/directory.h"

#include <stdlib.h>

#include "store/engine/bloom.h"
#include "store/engine/shard.h"

#define TERMS_START bytes_at(&(uint8_t){TABLE_TERMS}, 1)
#define TERMS_END bytes_at(&(uint8_t){TABLE_TERMS + 1}, 1)

enum {
    GROUP_BLOCKS = 16,
    CACHE_LINE_BYTES = 64,
    TERM_PREFIX_BYTES = 1 + TERM_BYTES,
    ASKS_A_BLOCK = 2, /* filtering a block of terms takes about as long as so many seeks */
};

/* A key's first bytes, filled out with zeros. They are in the order of the keys, but for ties. */
typedef unsigned __int128 key_prefix;

struct listed {
    const uint8_t *upper, *stored;
    uint32_t stored_len;
    uint8_t upper_len;
};

struct directory {
    size_t count;
    key_prefix *ends;       /* of each block's `upper` */
    key_prefix *group_ends; /* few enough to stay in the processor's cache */
    struct listed *blocks;

    size_t first_of_terms, blocks_of_terms;
    atomic_size_t terms_asked;
    _Atomic(struct bloom *) terms;
};

static key_prefix prefix_of(struct bytes key)
{
    uint8_t start[sizeof(key_prefix)] = {0};
    bytes_put(start, bytes_at(key.data, MIN(key.len, sizeof start)));
    return (key_prefix)be_get(start, 8) << 64 | be_get(start + 8, 8);
}

static inline bool ends_before(const key_prefix *end, const struct listed *block, struct bytes key,
                               key_prefix prefix)
{
    if (__builtin_expect(*end == prefix, false))
        return bytes_compare(bytes_at(block->upper, block->upper_len), key) < 0;
    return *end < prefix;
}

/* Asks for all of it at once, where reading it would wait for one line after another. */
__attribute__((always_inline)) static inline void prefetch(const void *start, size_t size)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < size; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const uint8_t *)start + at);
}

/* Neither search branches on its comparisons, which could not be predicted. */
static size_t first_of_group(const struct directory *directory, struct bytes key, key_prefix prefix)
{
    size_t group = 0;
    for (size_t left = howmany(directory->count, GROUP_BLOCKS); left > 1; left -= left / 2) {
        size_t middle = group + left / 2;
        if (left <= GROUP_BLOCKS && left > GROUP_BLOCKS / 2)
            prefetch(&directory->group_ends[group], left * sizeof(key_prefix));
        group += left / 2 & -(size_t)ends_before(&directory->group_ends[middle - 1],
                                                 &directory->blocks[middle * GROUP_BLOCKS - 1], key,
                                                 prefix);
    }
    size_t first = group * GROUP_BLOCKS;
    prefetch(&directory->ends[first], GROUP_BLOCKS * sizeof(key_prefix));
    return first;
}

static size_t position_in_group(const struct directory *directory, size_t first, struct bytes key,
                                key_prefix prefix)
{
    size_t low = first;
    for (size_t left = MIN(directory->count - low, GROUP_BLOCKS); left > 1; left -= left / 2) {
        size_t middle = low + left / 2 - 1;
        low += left / 2 & -(size_t)ends_before(&directory->ends[middle], &directory->blocks[middle],
                                               key, prefix);
    }
    return low;
}

static size_t position_of(const struct directory *directory, struct bytes key)
{
    key_prefix prefix = prefix_of(key);
    size_t first = first_of_group(directory, key, prefix);
    prefetch(&directory->blocks[first], GROUP_BLOCKS * sizeof(struct listed));
    return position_in_group(directory, first, key, prefix);
}

void directory_prefetch(const struct directory_search *searches, size_t count)
{
    key_prefix prefixes[DIRECTORY_SEARCHES_MAX];
    size_t positions[DIRECTORY_SEARCHES_MAX];
    for (size_t i = 0; i < count; i++) {
        /* Just below the key, it ties with no block, and so needs nothing from the file. */
        prefixes[i] = prefix_of(searches[i].key) - 1;
        positions[i] = first_of_group(searches[i].directory, BYTES_NONE, prefixes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct directory *directory = searches[i].directory;
        positions[i] = position_in_group(directory, positions[i], BYTES_NONE, prefixes[i]);
        __builtin_prefetch(&directory->blocks[positions[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct listed *block = &searches[i].directory->blocks[positions[i]];
        __builtin_prefetch(block->upper);
        __builtin_prefetch(block->stored);
    }
}

static void list_blocks(struct directory *directory, MDB_cursor *cursor, size_t count)
{
    MDB_val upper;
    MDB_val stored;
    while (directory->count < count &&
           mdb_cursor_get(cursor, &upper, &stored, MDB_NEXT) == MDB_SUCCESS &&
           upper.mv_size <= KEY_MAX_BYTES && stored.mv_size <= UINT32_MAX) {
        key_prefix end = prefix_of(bytes_of_val(upper));
        directory->ends[directory->count] = directory->group_ends[directory->count / GROUP_BLOCKS] =
            end;
        directory->blocks[directory->count++] =
            (struct listed){.upper = upper.mv_data,
                            .stored = stored.mv_data,
                            .stored_len = (uint32_t)stored.mv_size,
                            .upper_len = (uint8_t)upper.mv_size};
    }
    directory->first_of_terms = position_of(directory, TERMS_START);
    directory->blocks_of_terms = position_of(directory, TERMS_END) + 1 - directory->first_of_terms;
}

struct directory *directory_new(MDB_txn *txn, MDB_dbi table, size_t count)
{
    MDB_cursor *cursor = NULL;
    if (mdb_cursor_open(txn, table, &cursor) != MDB_SUCCESS)
        return NULL;
    struct directory *directory = mem_alloc(sizeof *directory);
    *directory = (struct directory){
        .ends = mem_zeroed(roundup(count, GROUP_BLOCKS), sizeof(key_prefix)),
        .group_ends = mem_zeroed(howmany(count, GROUP_BLOCKS), sizeof(key_prefix)),
        .blocks = mem_zeroed(roundup(count, GROUP_BLOCKS), sizeof *directory->blocks)};
    list_blocks(directory, cursor, count);
    mdb_cursor_close(cursor);
    if (directory->count == count)
        return directory;
    directory_free(directory);
    return NULL;
}

void directory_free(struct directory *directory)
{
    if (!directory)
        return;
    free(directory->terms);
    free(directory->ends);
    free(directory->group_ends);
    free(directory->blocks);
    free(directory);
}

size_t directory_find(const struct directory *directory, struct bytes key)
{
    size_t position = position_of(directory, key);
    const struct listed *block = &directory->blocks[position];
    __builtin_prefetch(block->upper);
    prefetch(block->stored, MIN(block->stored_len, BLOCK_PAGE_BYTES));
    return position;
}

bool directory_block(const struct directory *directory, size_t position, struct bytes *upper,
                     struct bytes *stored)
{
    if (position >= directory->count)
        return false;
    const struct listed *block = &directory->blocks[position];
    *upper = bytes_at(block->upper, block->upper_len);
    *stored = bytes_at(block->stored, block->stored_len);
    return true;
}

static bool is_term(struct bytes key)
{
    return key.len >= TERM_PREFIX_BYTES && key_table_of(key) == TABLE_TERMS;
}

static uint64_t hash_term(struct bytes key)
{
    return bytes_hash(bytes_at(key.data, TERM_PREFIX_BYTES), 0);
}

struct term_hashes {
    const struct directory *directory;
    const struct dictionary *dictionary;
    struct block_reader reader;
    uint64_t *hashes;
    size_t count, capacity;
    bool is_whole;
};

/* It gives up at any damage, which a seek will then report. */
static void hash_terms(struct term_hashes *found)
{
    struct block_reader *reader = &found->reader;
    struct bytes reached = BYTES_NONE;
    struct bytes upper;
    struct bytes stored;
    for (size_t at = found->directory->first_of_terms; !found->is_whole; at++) {
        if (!directory_block(found->directory, at, &upper, &stored) ||
            !block_open(reader, upper, stored, found->dictionary) ||
            !(reached.len ? bytes_equal(reader->lower, reached)
                          : block_covers(reader, TERMS_START)))
            return;
        while (block_next(reader)) {
            struct bytes key = block_key(reader);
            if (!is_term(key) || reader->shared >= TERM_PREFIX_BYTES)
                continue;
            found->hashes =
                mem_grow(found->hashes, found->count, &found->capacity, sizeof(uint64_t));
            found->hashes[found->count++] = hash_term(key);
        }
        if (reader->is_malformed)
            return;
        reached = upper;
        found->is_whole = bytes_compare(upper, TERMS_END) >= 0;
    }
}

static struct bloom *filter_terms(const struct directory *directory,
                                  const struct dictionary *dictionary)
{
    struct term_hashes found = {.directory = directory, .dictionary = dictionary};
    hash_terms(&found);
    struct bloom *bloom = found.is_whole ? bloom_new(found.count) : NULL;
    for (size_t i = 0; bloom && i < found.count; i++)
        bloom_add(bloom, found.hashes[i]);
    block_reader_free(&found.reader);
    free(found.hashes);
    return bloom;
}

bool directory_lacks(struct directory *directory, const struct dictionary *dictionary,
                     struct bytes prefix)
{
    if (!is_term(prefix))
        return false;
    const struct bloom *terms = directory->terms;
    if (terms)
        return !bloom_admits(terms, hash_term(prefix));
    if (atomic_fetch_add(&directory->terms_asked, 1) == ASKS_A_BLOCK * directory->blocks_of_terms)
        directory->terms = filter_terms(directory, dictionary);
    return false;
}
