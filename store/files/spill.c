#include "store/files/spill.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/file.h"
#include "base/memory.h"
#include "store/vault.h"

#define WHAT "a temporary file"
#define NO_BLOCK UINT64_MAX

enum { BLOCKS_PER_EXTENT = 64, LEAST_THRESHOLD_BYTES = MIB, THRESHOLDS_IN_ROOM = 16 };

/* The disk is handed out in extents, which are runs of blocks, by number. */
struct extents {
    uint32_t *numbers;
    size_t count, capacity;
};

struct spill {
    struct store *store;
    struct allowance *allowance;
    struct allowance own; /* for work that is no request's, such as building an index */
    size_t block_bytes;
    pthread_mutex_t lock; /* over the rest */
    int fd;
    uint32_t extent_count;
    struct extents unused;
};

struct spill_file {
    struct spill *spill;
    uint64_t id, size;
    struct extents extents;
    uint64_t stored_blocks; /* all those before it are on disk */
    uint8_t *block;
    uint64_t block_number;
    bool is_dirty;
};

static struct vault *throwaway_vault;
static _Atomic uint64_t last_file_id;

size_t spill_threshold(size_t most_bytes)
{
    return MIN(most_bytes, MAX(allowance_room() / THRESHOLDS_IN_ROOM, LEAST_THRESHOLD_BYTES));
}

static void make_vault(void)
{
    uint8_t secret[VAULT_SECRET_BYTES];
    vault_random(secret, sizeof secret);
    throwaway_vault = vault_new(secret);
}

static struct vault *vault(void)
{
    static pthread_once_t made = PTHREAD_ONCE_INIT;
    pthread_once(&made, make_vault);
    return throwaway_vault;
}

static size_t sealed_bytes(const struct spill *spill)
{
    return spill->block_bytes + VAULT_SEAL_OVERHEAD;
}

static size_t extent_bytes(const struct spill *spill)
{
    return BLOCKS_PER_EXTENT * sealed_bytes(spill);
}

struct spill *spill_new(struct store *store, size_t block_bytes)
{
    struct spill *spill = mem_alloc(sizeof *spill);
    *spill = (struct spill){.store = store,
                            .allowance = allowance_current() ? allowance_current() : &spill->own,
                            .block_bytes = block_bytes,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .fd = -1};
    return spill;
}

void spill_free(struct spill *spill)
{
    if (!spill)
        return;
    if (spill->fd >= 0) {
        close(spill->fd);
        allowance_give_back(spill->allowance, RESOURCE_DESCRIPTORS, 1);
    }
    if (spill->extent_count)
        allowance_give_back(spill->allowance, RESOURCE_DISK,
                            spill->extent_count * extent_bytes(spill));
    allowance_end(&spill->own);
    free(spill->unused.numbers);
    free(spill);
}

static void add_extent(struct extents *extents, uint32_t number)
{
    extents->numbers =
        mem_grow(extents->numbers, extents->count, &extents->capacity, sizeof number);
    extents->numbers[extents->count++] = number;
}

static enum status open_descriptor(struct spill *spill, struct error *err)
{
    if (allowance_take(spill->allowance, RESOURCE_DESCRIPTORS, 1, err) != ST_OK)
        return err->status;
    enum status st = file_open_scratch(store_folder(spill->store), &spill->fd, err);
    if (st != ST_OK)
        allowance_give_back(spill->allowance, RESOURCE_DESCRIPTORS, 1);
    return st;
}

static enum status grow(struct spill *spill, struct error *err)
{
    if (spill->fd < 0 && open_descriptor(spill, err) != ST_OK)
        return err->status;
    budget_follow_disk(store_folder(spill->store));
    if (allowance_take(spill->allowance, RESOURCE_DISK, extent_bytes(spill), err) != ST_OK)
        return error_hint(err, "Sort or export fewer rows, or free some space on the server.");
    add_extent(&spill->unused, spill->extent_count++);
    return ST_OK;
}

static enum status take_extent(struct spill_file *file, struct error *err)
{
    struct spill *spill = file->spill;
    pthread_mutex_lock(&spill->lock);
    enum status st = spill->unused.count ? ST_OK : grow(spill, err);
    if (st == ST_OK)
        add_extent(&file->extents, spill->unused.numbers[--spill->unused.count]);
    pthread_mutex_unlock(&spill->lock);
    return st;
}

struct spill_file *spill_file_new(struct spill *spill)
{
    struct spill_file *file = mem_alloc(sizeof *file);
    *file = (struct spill_file){.spill = spill, .id = ++last_file_id, .block_number = NO_BLOCK};
    return file;
}

void spill_file_free(struct spill_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&file->spill->lock);
    while (file->extents.count)
        add_extent(&file->spill->unused, file->extents.numbers[--file->extents.count]);
    pthread_mutex_unlock(&file->spill->lock);
    free(file->extents.numbers);
    free(file->block);
    free(file);
}

uint64_t spill_file_size(const struct spill_file *file)
{
    return file->size;
}

static off_t offset_of(const struct spill_file *file, uint64_t number)
{
    return (off_t)(file->extents.numbers[number / BLOCKS_PER_EXTENT] * extent_bytes(file->spill) +
                   number % BLOCKS_PER_EXTENT * sealed_bytes(file->spill));
}

static enum status store_block(struct spill_file *file, struct error *err)
{
    uint64_t number = file->block_number;
    if (!file->is_dirty)
        return ST_OK;
    if (number / BLOCKS_PER_EXTENT == file->extents.count && take_extent(file, err) != ST_OK)
        return err->status;
    const uint64_t context[] = {file->id, number};
    struct buffer sealed = {0};
    vault_seal(vault(), bytes_at(context, sizeof context),
               bytes_at(file->block, file->spill->block_bytes), &sealed);
    enum status st =
        file_write_at(file->spill->fd, buffer_bytes(&sealed), offset_of(file, number), WHAT, err);
    buffer_free(&sealed);
    file->stored_blocks = MAX(file->stored_blocks, number + 1);
    file->is_dirty = st != ST_OK;
    return st;
}

static enum status load_block(struct spill_file *file, uint64_t number, struct error *err)
{
    const uint64_t context[] = {file->id, number};
    size_t size = sealed_bytes(file->spill);
    uint8_t *sealed = mem_alloc(size);
    struct bytes plain;
    enum status st =
        file_read_at(file->spill->fd, sealed, size, offset_of(file, number), WHAT, err);
    if (st == ST_OK)
        st = vault_unseal(vault(), bytes_at(context, sizeof context), bytes_at(sealed, size),
                          file->block, &plain, err);
    free(sealed);
    return st;
}

/* Brings that block into memory. Any that lie between it and the file's end are stored as zeros. */
static enum status reach_block(struct spill_file *file, uint64_t number, struct error *err)
{
    if (!file->block)
        file->block = mem_alloc(sealed_bytes(file->spill));
    while (file->block_number != number) {
        if (allowance_check(err) != ST_OK || store_block(file, err) != ST_OK)
            return err->status;
        file->block_number = NO_BLOCK;
        file->is_dirty = number >= file->stored_blocks;
        if (file->is_dirty)
            memset(file->block, 0, file->spill->block_bytes);
        else if (load_block(file, number, err) != ST_OK)
            return err->status;
        file->block_number = MIN(number, file->stored_blocks);
    }
    return ST_OK;
}

enum status spill_file_write(struct spill_file *file, struct bytes content, uint64_t offset,
                             struct error *err)
{
    size_t block_bytes = file->spill->block_bytes;
    while (content.len) {
        if (reach_block(file, offset / block_bytes, err) != ST_OK)
            return err->status;
        size_t step = MIN(content.len, block_bytes - offset % block_bytes);
        memcpy(file->block + offset % block_bytes, content.data, step);
        content = bytes_skip(content, step);
        offset += step;
        file->is_dirty = true;
        file->size = MAX(file->size, offset);
    }
    return ST_OK;
}

enum status spill_file_read(struct spill_file *file, void *out, size_t size, uint64_t offset,
                            struct error *err)
{
    assert(offset <= file->size && size <= file->size - offset);
    size_t block_bytes = file->spill->block_bytes;
    for (size_t done = 0, step = 0; done < size; done += step, offset += step) {
        if (reach_block(file, offset / block_bytes, err) != ST_OK)
            return err->status;
        step = MIN(size - done, block_bytes - offset % block_bytes);
        memcpy((uint8_t *)out + done, file->block + offset % block_bytes, step);
    }
    return ST_OK;
}

enum status spill_file_flush(struct spill_file *file, struct error *err)
{
    if (store_block(file, err) != ST_OK)
        return err->status;
    free(file->block);
    file->block = NULL;
    file->block_number = NO_BLOCK;
    return ST_OK;
}
