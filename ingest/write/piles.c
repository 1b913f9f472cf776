#include "ingest/write/piles.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/file.h"
#include "base/thread.h"
#include "ingest/write/entry.h"
#include "store/vault.h"

#define SHEAF_BYTES (32 * KIB)
#define SLAB_BYTES (8 * MIB)
#define MOST_MEMORY_BYTES (512 * MIB)

static const char what[] = "the import's scratch file";

struct lane {
    struct sheaf open[PILE_COUNT];
    struct buffer sealed;
};

struct pile {
    struct sheaf *sheaves;
    size_t count, capacity;
};

struct piles {
    struct store *store;
    struct lane *lanes;

    pthread_mutex_t lock; /* over the rest */
    struct pile piles[PILE_COUNT];
    uint8_t *slabs[MOST_MEMORY_BYTES / SLAB_BYTES];
    size_t memory_used, memory_limit;
    int scratch_fd;
    uint64_t scratch_bytes;
};

/* Room for one sheaf; NULL once the memory is used up. */
static uint8_t *take_room(struct piles *piles)
{
    uint8_t *room = NULL;
    pthread_mutex_lock(&piles->lock);
    if (piles->memory_used < piles->memory_limit) {
        uint8_t **slab = &piles->slabs[piles->memory_used / SLAB_BYTES];
        if (!*slab)
            *slab = mem_alloc_large(SLAB_BYTES);
        room = *slab + piles->memory_used % SLAB_BYTES;
        piles->memory_used += SHEAF_BYTES;
    }
    pthread_mutex_unlock(&piles->lock);
    return room;
}

static void free_slabs(struct piles *piles)
{
    for (size_t i = 0; i < COUNT_OF(piles->slabs); i++) {
        free(piles->slabs[i]);
        piles->slabs[i] = NULL;
    }
}

struct piles *piles_new(struct store *store, size_t memory_bytes)
{
    struct piles *piles = mem_zeroed(1, sizeof *piles);
    piles->store = store;
    pthread_mutex_init(&piles->lock, NULL);
    piles->scratch_fd = -1;
    piles->memory_limit =
        MIN(MAX(memory_bytes, thread_workers() * PILE_COUNT * SHEAF_BYTES), MOST_MEMORY_BYTES);
    piles->lanes = mem_zeroed(thread_workers(), sizeof *piles->lanes);
    /* Each lane's first sheaves are taken now, so that none can find the memory gone. */
    for (size_t i = 0; i < thread_workers() * PILE_COUNT; i++)
        piles->lanes[i / PILE_COUNT].open[i % PILE_COUNT].data = take_room(piles);
    return piles;
}

void piles_free(struct piles *piles)
{
    if (!piles)
        return;
    for (size_t i = 0; i < thread_workers(); i++)
        buffer_free(&piles->lanes[i].sealed);
    for (size_t i = 0; i < PILE_COUNT; i++)
        free(piles->piles[i].sheaves);
    if (piles->scratch_fd >= 0)
        close(piles->scratch_fd);
    allowance_give_back(allowance_current(), RESOURCE_DISK, piles->scratch_bytes);
    pthread_mutex_destroy(&piles->lock);
    free(piles->lanes);
    free_slabs(piles);
    free(piles);
}

static void file_sheaf(struct piles *piles, size_t at, const struct sheaf *sheaf)
{
    struct pile *pile = &piles->piles[at];
    pthread_mutex_lock(&piles->lock);
    pile->sheaves = mem_grow(pile->sheaves, pile->count, &pile->capacity, sizeof *sheaf);
    pile->sheaves[pile->count++] = *sheaf;
    pthread_mutex_unlock(&piles->lock);
}

static enum status spill(struct piles *piles, struct lane *lane, struct sheaf *sheaf,
                         struct error *err)
{
    pthread_mutex_lock(&piles->lock);
    enum status st = ST_OK;
    if (piles->scratch_fd < 0)
        st = file_open_scratch(store_folder(piles->store), &piles->scratch_fd, err);
    int fd = piles->scratch_fd;
    sheaf->offset = piles->scratch_bytes;
    piles->scratch_bytes += sheaf->len + VAULT_SEAL_OVERHEAD;
    pthread_mutex_unlock(&piles->lock);
    if (st == ST_OK)
        st = allowance_take(allowance_current(), RESOURCE_DISK, sheaf->len + VAULT_SEAL_OVERHEAD,
                            err);
    if (st != ST_OK)
        return st;

    lane->sealed.len = 0;
    vault_seal(store_vault(piles->store), KEY_BYTES(&sheaf->offset),
               bytes_at(sheaf->data, sheaf->len), &lane->sealed);
    sheaf->data = NULL;
    return file_write_at(fd, buffer_bytes(&lane->sealed), (off_t)sheaf->offset, what, err);
}

static enum status file_spilled(struct piles *piles, struct lane *lane, size_t pile,
                                struct sheaf sheaf, struct error *err)
{
    enum status st = spill(piles, lane, &sheaf, err);
    if (st == ST_OK)
        file_sheaf(piles, pile, &sheaf);
    return st;
}

/* Files the open sheaf, and leaves an empty one in its place. */
static enum status renew(struct piles *piles, struct lane *lane, size_t pile, struct error *err)
{
    struct sheaf full = lane->open[pile];
    const uint8_t *room = take_room(piles);
    lane->open[pile] = (struct sheaf){.data = room ? room : full.data};
    if (!room)
        return file_spilled(piles, lane, pile, full, err);
    file_sheaf(piles, pile, &full);
    return ST_OK;
}

enum status piles_add(struct piles *piles, size_t lane, struct bytes entry, uint64_t place,
                      struct error *err)
{
    size_t pile = entry_patient(entry)->bytes[0];
    if (entry.len > SHEAF_BYTES)
        return file_spilled(piles, &piles->lanes[lane], pile,
                            (struct sheaf){entry.data, 0, (uint32_t)entry.len, 1, place, place},
                            err);
    struct sheaf *sheaf = &piles->lanes[lane].open[pile];
    if (sheaf->len + entry.len > SHEAF_BYTES &&
        renew(piles, &piles->lanes[lane], pile, err) != ST_OK)
        return err->status;
    sheaf->first_place = sheaf->count++ ? MIN(sheaf->first_place, place) : place;
    sheaf->last_place = MAX(sheaf->last_place, place);
    bytes_put((uint8_t *)sheaf->data + sheaf->len, entry);
    sheaf->len += (uint32_t)entry.len;
    return ST_OK;
}

static int by_first_place(const void *a, const void *b)
{
    uint64_t left = ((const struct sheaf *)a)->first_place;
    uint64_t right = ((const struct sheaf *)b)->first_place;
    return (left > right) - (left < right);
}

static enum status spill_pile(void *context, size_t at, size_t worker, struct error *err)
{
    struct piles *piles = context;
    struct pile *pile = &piles->piles[at];
    enum status st = ST_OK;
    for (size_t i = 0; i < pile->count && st == ST_OK; i++)
        if (pile->sheaves[i].data)
            st = spill(piles, &piles->lanes[worker], &pile->sheaves[i], err);
    return st;
}

enum status piles_finish(struct piles *piles, struct error *err)
{
    for (size_t at = 0; at < PILE_COUNT; at++) {
        for (size_t lane = 0; lane < thread_workers(); lane++)
            if (piles->lanes[lane].open[at].count)
                file_sheaf(piles, at, &piles->lanes[lane].open[at]);
        struct pile *pile = &piles->piles[at];
        if (pile->count)
            qsort(pile->sheaves, pile->count, sizeof *pile->sheaves, by_first_place);
    }
    /* The larger the input, the more memory writing it takes, and the less it saves to hold some.
     */
    if (piles->scratch_bytes < piles->memory_limit / 4)
        return ST_OK;
    enum status st = thread_share(PILE_COUNT, spill_pile, piles, err);
    free_slabs(piles);
    mem_give_back(0);
    return st;
}

size_t piles_sheaves(const struct piles *piles, size_t pile, const struct sheaf **sheaves)
{
    *sheaves = piles->piles[pile].sheaves;
    return piles->piles[pile].count;
}

enum status piles_read(struct piles *piles, const struct sheaf *sheaf, struct arena *arena,
                       struct bytes *entries, struct error *err)
{
    *entries = bytes_at(sheaf->data, sheaf->len);
    if (sheaf->data)
        return ST_OK;
    size_t size = sheaf->len + VAULT_SEAL_OVERHEAD;
    uint8_t *sealed = mem_alloc(size);
    enum status st = file_read_at(piles->scratch_fd, sealed, size, (off_t)sheaf->offset, what, err);
    if (st == ST_OK)
        st = vault_unseal(store_vault(piles->store), KEY_BYTES(&sheaf->offset),
                          bytes_at(sealed, size), arena_alloc(arena, size), entries, err);
    free(sealed);
    return st;
}
