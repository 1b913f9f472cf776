#include "store/files/spill.h"

#include <assert.h>
#include <fcntl.h>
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
enum { STRETCH_BYTES = 4 * MIB };

/* Files are given the disk in extents, which are stretches of blocks. */
struct extents {
    uint64_t *offsets;
    size_t count, capacity;
};

struct spill {
    const char *folder;
    uint64_t id;
    struct allowance *allowance;
    struct allowance own; /* for work that is no request's, such as building an index */
    size_t block_bytes;
    pthread_mutex_t lock; /* over the rest */
    int fd;
    uint64_t size; /* what has been handed out */
    struct extents unused;
};

struct spill_file {
    struct spill *spill;
    uint64_t size;
    struct extents extents;
    uint64_t stored_blocks; /* all those before it are on disk */
    uint8_t *block;
    uint64_t block_number;
    bool is_dirty;
};

static struct vault *throwaway_vault;
static _Atomic uint64_t last_spill_id;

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

struct spill *spill_new(const char *folder, size_t block_bytes)
{
    struct spill *spill = mem_alloc(sizeof *spill);
    *spill = (struct spill){.folder = folder,
                            .id = ++last_spill_id,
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
    if (spill->size)
        allowance_give_back(spill->allowance, RESOURCE_DISK, spill->size);
    allowance_end(&spill->own);
    free(spill->unused.offsets);
    free(spill);
}

static void add_extent(struct extents *extents, uint64_t offset)
{
    extents->offsets =
        mem_grow(extents->offsets, extents->count, &extents->capacity, sizeof offset);
    extents->offsets[extents->count++] = offset;
}

static enum status open_descriptor(struct spill *spill, struct error *err)
{
    if (allowance_take(spill->allowance, RESOURCE_DESCRIPTORS, 1, err) != ST_OK)
        return err->status;
    enum status st = file_open_scratch(spill->folder, &spill->fd, err);
    if (st != ST_OK)
        allowance_give_back(spill->allowance, RESOURCE_DESCRIPTORS, 1);
    return st;
}

/* The caller holds the lock. */
static enum status reserve(struct spill *spill, size_t size, uint64_t *offset, struct error *err)
{
    if (spill->fd < 0 && open_descriptor(spill, err) != ST_OK)
        return err->status;
    budget_follow_disk(spill->folder);
    if (allowance_take(spill->allowance, RESOURCE_DISK, size, err) != ST_OK)
        return err->status;
    *offset = spill->size;
    spill->size += size;
    return ST_OK;
}

/* Left alone, the kernel gathers gigabytes and writes them at once, and the journal's syncs wait
 * behind them. So each stretch is sent to the disk as it fills, once the last has arrived. The
 * result can be ignored, since a block that was lost fails its seal when it is read. */
static void keep_pace_with_disk(const struct spill *spill, uint64_t offset, size_t size)
{
    if (offset / STRETCH_BYTES != (offset + size) / STRETCH_BYTES)
        sync_file_range(spill->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

static enum status write_sealed(struct spill *spill, struct bytes block, uint64_t offset,
                                struct error *err)
{
    const uint64_t context[] = {spill->id, offset};
    struct buffer sealed = {0};
    vault_seal(vault(), bytes_at(context, sizeof context), block, &sealed);
    enum status st = file_write_at(spill->fd, buffer_bytes(&sealed), (off_t)offset, WHAT, err);
    keep_pace_with_disk(spill, offset, sealed.len);
    buffer_free(&sealed);
    return st;
}

enum status spill_put(struct spill *spill, struct bytes block, uint64_t *offset, struct error *err)
{
    pthread_mutex_lock(&spill->lock);
    enum status st = reserve(spill, block.len + VAULT_SEAL_OVERHEAD, offset, err);
    pthread_mutex_unlock(&spill->lock);
    return st == ST_OK ? write_sealed(spill, block, *offset, err) : st;
}

enum status spill_get(struct spill *spill, uint64_t offset, uint8_t *out, size_t size,
                      struct error *err)
{
    const uint64_t context[] = {spill->id, offset};
    size += VAULT_SEAL_OVERHEAD;
    uint8_t *sealed = mem_alloc(size);
    struct bytes plain;
    enum status st = file_read_at(spill->fd, sealed, size, (off_t)offset, WHAT, err);
    if (st == ST_OK)
        st = vault_unseal(vault(), bytes_at(context, sizeof context), bytes_at(sealed, size), out,
                          &plain, err);
    free(sealed);
    return st;
}

static enum status take_extent(struct spill_file *file, struct error *err)
{
    struct spill *spill = file->spill;
    uint64_t offset = 0;
    enum status st = ST_OK;
    pthread_mutex_lock(&spill->lock);
    if (spill->unused.count)
        offset = spill->unused.offsets[--spill->unused.count];
    else
        st = reserve(spill, BLOCKS_PER_EXTENT * sealed_bytes(spill), &offset, err);
    pthread_mutex_unlock(&spill->lock);
    if (st == ST_OK)
        add_extent(&file->extents, offset);
    else if (st == ST_STORAGE_FULL)
        error_hint(err, "Sort or export fewer rows, or free some space on the server.");
    return st;
}

struct spill_file *spill_file_new(struct spill *spill)
{
    struct spill_file *file = mem_alloc(sizeof *file);
    *file = (struct spill_file){.spill = spill, .block_number = NO_BLOCK};
    return file;
}

void spill_file_free(struct spill_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&file->spill->lock);
    while (file->extents.count)
        add_extent(&file->spill->unused, file->extents.offsets[--file->extents.count]);
    pthread_mutex_unlock(&file->spill->lock);
    free(file->extents.offsets);
    free(file->block);
    free(file);
}

uint64_t spill_file_size(const struct spill_file *file)
{
    return file->size;
}

static uint64_t offset_of(const struct spill_file *file, uint64_t number)
{
    return file->extents.offsets[number / BLOCKS_PER_EXTENT] +
           number % BLOCKS_PER_EXTENT * sealed_bytes(file->spill);
}

static enum status store_block(struct spill_file *file, struct error *err)
{
    uint64_t number = file->block_number;
    if (!file->is_dirty)
        return ST_OK;
    if (number / BLOCKS_PER_EXTENT == file->extents.count && take_extent(file, err) != ST_OK)
        return err->status;
    enum status st = write_sealed(file->spill, bytes_at(file->block, file->spill->block_bytes),
                                  offset_of(file, number), err);
    file->stored_blocks = MAX(file->stored_blocks, number + 1);
    file->is_dirty = st != ST_OK;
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
        else if (spill_get(file->spill, offset_of(file, number), file->block,
                           file->spill->block_bytes, err) != ST_OK)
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
