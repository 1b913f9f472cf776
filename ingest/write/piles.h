/* piles.h: packed entries (entry.h) heaped by the first byte of their patient's key.
 * Hashes are uniform, so this does the first pass of a sort with no merging to follow. Past a
 * given amount of memory, entries go sealed to a scratch file (invariant 7). */
#ifndef INGEST_WRITE_PILES_H
#define INGEST_WRITE_PILES_H
#include "base/arena.h"
#include "store/store.h"

enum { PILE_COUNT = 256 };

/* Some of one pile's entries, in the order in which one lane added them. */
struct sheaf {
    const uint8_t *data; /* NULL if it is in the scratch file */
    uint64_t offset;
    uint32_t len, count;
    uint64_t first_place, last_place; /* the lowest and the highest */
};

/* Keeps up to about `memory_bytes` of entries in memory. */
struct piles *piles_new(struct store *store, size_t memory_bytes);
void piles_free(struct piles *piles);

/* Copies one entry. Each lane has one thread at a time. */
MUST_CHECK enum status piles_add(struct piles *piles, size_t lane, struct bytes entry,
                                 uint64_t place, struct error *err);

/* Ends the adding. What follows may then be called from any thread. */
MUST_CHECK enum status piles_finish(struct piles *piles, struct error *err);

/* A pile's sheaves in order of their first place; borrowed. */
size_t piles_sheaves(const struct piles *piles, size_t pile, const struct sheaf **sheaves);

/* `entries` is borrowed from the piles, or held by `arena`. */
MUST_CHECK enum status piles_read(struct piles *piles, const struct sheaf *sheaf,
                                  struct arena *arena, struct bytes *entries, struct error *err);
#endif
