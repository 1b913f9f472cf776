#include "store/files/sealed_file.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define MAGIC "SFSF"
#define WHAT "a sealed file"

enum {
    FORMAT = 1,
    MAGIC_BYTES = 4,
    SALT_BYTES = 16,
    HEADER_BYTES = MAGIC_BYTES + 1 + SALT_BYTES,
    STORED_CHUNK_BYTES = SEALED_CHUNK_BYTES + VAULT_SEAL_OVERHEAD,
    CONTEXT_BYTES = HEADER_BYTES + 8 + 1,
    LABEL_MAX_BYTES = 128,
};

/* Every chunk but the last is full; the last never is, and may be empty. */
struct sealed_file {
    struct vault *vault;
    struct file_source source;
    uint8_t header[HEADER_BYTES];
    struct buffer label;
    uint64_t size;
    bool readable;
    struct buffer stored; /* while writing: the chunk just sealed */

    pthread_mutex_t lock; /* over these two, once readable */
    struct buffer plain;  /* the chunk being filled, or the last one of which only part was read */
    uint64_t plain_chunk;
};

static struct sealed_file *file_new(struct vault *vault, struct file_source source,
                                    struct bytes label)
{
    assert(label.len <= LABEL_MAX_BYTES);
    struct sealed_file *file = mem_zeroed(1, sizeof *file);
    file->vault = vault;
    file->source = source;
    buffer_add(&file->label, label);
    pthread_mutex_init(&file->lock, NULL);
    return file;
}

void sealed_file_close(struct sealed_file *file)
{
    if (!file)
        return;
    file_source_close(&file->source);
    pthread_mutex_destroy(&file->lock);
    buffer_free(&file->label);
    buffer_free(&file->stored);
    buffer_free(&file->plain);
    free(file);
}

static enum status hand_over(enum status st, struct sealed_file *file, struct sealed_file **out)
{
    if (st != ST_OK)
        sealed_file_close(file);
    *out = st == ST_OK ? file : NULL;
    return st;
}

uint64_t sealed_file_size(const struct sealed_file *file)
{
    return file->size;
}

struct file_source *sealed_file_source(struct sealed_file *file)
{
    return &file->source;
}

static struct bytes chunk_context(const struct sealed_file *file, uint64_t chunk, size_t plain_len,
                                  uint8_t out[CONTEXT_BYTES + LABEL_MAX_BYTES])
{
    memcpy(out, file->header, HEADER_BYTES);
    be_put(out + HEADER_BYTES, chunk, 8);
    out[CONTEXT_BYTES - 1] = plain_len < SEALED_CHUNK_BYTES;
    bytes_put(out + CONTEXT_BYTES, buffer_bytes(&file->label));
    return bytes_at(out, CONTEXT_BYTES + file->label.len);
}

static off_t chunk_offset(uint64_t chunk)
{
    return (off_t)(HEADER_BYTES + chunk * STORED_CHUNK_BYTES);
}

enum status sealed_file_create(struct vault *vault, int fd, struct bytes label,
                               struct sealed_file **out, struct error *err)
{
    struct file_source source;
    *out = NULL;
    if (file_source_of_fd(fd, &source, err) != ST_OK)
        return err->status;
    struct sealed_file *file = file_new(vault, source, label);
    *bytes_put(file->header, bytes_of(MAGIC)) = FORMAT;
    vault_random(file->header + MAGIC_BYTES + 1, SALT_BYTES);
    return hand_over(file_write_at(fd, bytes_at(file->header, HEADER_BYTES), 0, WHAT, err), file,
                     out);
}

enum status sealed_file_scratch(struct vault *vault, const char *folder, struct sealed_file **file,
                                struct error *err)
{
    int fd = -1;
    enum status st = file_open_scratch(folder, &fd, err);
    return st == ST_OK ? sealed_file_create(vault, fd, BYTES_NONE, file, err) : st;
}

static enum status write_chunk(struct sealed_file *file, struct error *err)
{
    uint8_t context[CONTEXT_BYTES + LABEL_MAX_BYTES];
    struct bytes plain = buffer_bytes(&file->plain);
    uint64_t chunk = (file->size - plain.len) / SEALED_CHUNK_BYTES;
    file->stored.len = 0;
    vault_seal(file->vault, chunk_context(file, chunk, plain.len, context), plain, &file->stored);
    file->plain.len = 0;
    file->source.size = (uint64_t)chunk_offset(chunk) + file->stored.len;
    return file_write_at(file->source.fd, buffer_bytes(&file->stored), chunk_offset(chunk), WHAT,
                         err);
}

enum status sealed_file_append(struct sealed_file *file, struct bytes plain, struct error *err)
{
    assert(!file->readable);
    enum status st = ST_OK;
    while (st == ST_OK && plain.len) {
        size_t taken = MIN(plain.len, SEALED_CHUNK_BYTES - file->plain.len);
        buffer_add(&file->plain, bytes_at(plain.data, taken));
        file->size += taken;
        plain = bytes_skip(plain, taken);
        if (file->plain.len == SEALED_CHUNK_BYTES)
            st = write_chunk(file, err);
    }
    return st;
}

enum status sealed_file_finish(struct sealed_file *file, bool durable, struct error *err)
{
    assert(!file->readable);
    enum status st = write_chunk(file, err);
    if (st == ST_OK && durable && fdatasync(file->source.fd) != 0)
        st = error_from_errno(err, errno, "could not sync " WHAT);
    buffer_free(&file->stored);
    file->plain_chunk = UINT64_MAX;
    file->readable = st == ST_OK;
    return st;
}

/* `out` has room for STORED_CHUNK_BYTES. */
static enum status read_chunk(struct sealed_file *file, uint64_t chunk, uint8_t *out,
                              struct error *err)
{
    uint8_t context[CONTEXT_BYTES + LABEL_MAX_BYTES];
    size_t plain_len = MIN(file->size - chunk * SEALED_CHUNK_BYTES, SEALED_CHUNK_BYTES);
    size_t stored_len = plain_len + VAULT_SEAL_OVERHEAD;
    uint8_t *stored = mem_alloc(stored_len);
    struct bytes plain;
    enum status st =
        file->source.read(&file->source, stored, stored_len, (uint64_t)chunk_offset(chunk), err);
    if (st == ST_OK)
        st = vault_unseal(file->vault, chunk_context(file, chunk, plain_len, context),
                          bytes_at(stored, stored_len), out, &plain, err);
    free(stored);
    return st;
}

/* Keeps the chunk, so that a run of small reads opens it once. */
static enum status read_part(struct sealed_file *file, uint64_t offset, void *out, size_t size,
                             struct error *err)
{
    uint64_t chunk = offset / SEALED_CHUNK_BYTES;
    enum status st = ST_OK;
    pthread_mutex_lock(&file->lock);
    if (file->plain_chunk != chunk) {
        st = read_chunk(file, chunk, buffer_reserve(&file->plain, STORED_CHUNK_BYTES), err);
        file->plain_chunk = st == ST_OK ? chunk : UINT64_MAX;
    }
    if (st == ST_OK && size)
        memcpy(out, file->plain.data + offset % SEALED_CHUNK_BYTES, size);
    pthread_mutex_unlock(&file->lock);
    return st;
}

enum status sealed_file_read(struct sealed_file *file, void *out, size_t size, uint64_t offset,
                             struct error *err)
{
    assert(file->readable && offset <= file->size && size <= file->size - offset);
    enum status st = ST_OK;
    for (size_t done = 0, step = 0; st == ST_OK && done < size; done += step, offset += step) {
        uint8_t *to = (uint8_t *)out + done;
        step = MIN(size - done, SEALED_CHUNK_BYTES - offset % SEALED_CHUNK_BYTES);
        if (step == SEALED_CHUNK_BYTES && size - done >= STORED_CHUNK_BYTES)
            st = read_chunk(file, offset / SEALED_CHUNK_BYTES, to, err);
        else
            st = read_part(file, offset, to, step, err);
    }
    return st;
}

static enum status read_layout(struct sealed_file *file, struct error *err)
{
    enum status st = file->source.read(&file->source, file->header, HEADER_BYTES, 0, err);
    if (st != ST_OK)
        return st;
    if (memcmp(file->header, MAGIC, MAGIC_BYTES) != 0)
        return error_set(err, ST_DAMAGED, "the file is not " WHAT);
    if (file->header[MAGIC_BYTES] > FORMAT)
        return error_set(err, ST_NEWER_FORMAT, WHAT " has format %d, and this program reads %d",
                         file->header[MAGIC_BYTES], FORMAT);
    uint64_t stored = file->source.size - HEADER_BYTES;
    if (stored % STORED_CHUNK_BYTES < VAULT_SEAL_OVERHEAD)
        return error_set(err, ST_DAMAGED, WHAT " is cut short");
    file->size = stored - (stored / STORED_CHUNK_BYTES + 1) * VAULT_SEAL_OVERHEAD;
    file->plain_chunk = UINT64_MAX;
    file->readable = true;
    /* Only the last chunk can vouch for the size. */
    return read_part(file, file->size, NULL, 0, err);
}

enum status sealed_file_open(struct vault *vault, struct file_source source, struct bytes label,
                             struct sealed_file **out, struct error *err)
{
    struct sealed_file *file = file_new(vault, source, label);
    return hand_over(read_layout(file, err), file, out);
}
