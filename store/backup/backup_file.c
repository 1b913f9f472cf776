#include "store/backup/backup_file.h"

#include "base/decoder.h"
#include "base/file.h"
#include "store/engine/compress.h"

#define MAGIC bytes_of("SFBK")
#define FRAME_MAX_BYTES (256 * MIB)

/* 128 MiB, and about a quarter of a second. A file may ask for up to eight times that. */
enum { COST = 17, MAX_COST = 20, SALT_BYTES = 16, LENGTH_BYTES = 4 };

static const char what[] = "the backup";

void backup_file_free(struct backup_file *file)
{
    vault_free(file->vault);
    buffer_wipe(&file->sealed);
    buffer_wipe(&file->packed);
    buffer_wipe(&file->content);
}

static uint64_t frame_number(const struct backup_file *file)
{
    return be_get(file->context + BACKUP_HEADER_BYTES, 8);
}

static void count_frame(struct backup_file *file)
{
    be_put(file->context + BACKUP_HEADER_BYTES, frame_number(file) + 1, 8);
}

void backup_file_start(struct backup_file *file, struct bytes passphrase, struct buffer *out)
{
    uint8_t *at = bytes_put(file->context, MAGIC);
    be_put(at, STORE_FORMAT, 4);
    at[4] = COST;
    vault_random(at + 5, SALT_BYTES);
    file->vault = vault_of_passphrase(passphrase, bytes_at(at + 5, SALT_BYTES), COST);
    buffer_add(out, bytes_at(file->context, BACKUP_HEADER_BYTES));
}

void backup_file_put(struct backup_file *file, enum frame_kind kind, struct bytes content,
                     struct buffer *out)
{
    file->packed.len = 0;
    buffer_add_byte(&file->packed, (uint8_t)kind);
    buffer_add_varint(&file->packed, content.len);
    compress_into(COMPRESSION_ZSTD, NULL, content, &file->packed);
    buffer_add_be(out, file->packed.len + VAULT_SEAL_OVERHEAD, LENGTH_BYTES);
    vault_seal(file->vault, bytes_at(file->context, sizeof file->context),
               buffer_bytes(&file->packed), out);
    count_frame(file);
}

enum status backup_file_open(struct backup_file *file, int fd, struct bytes passphrase,
                             struct error *err)
{
    enum status st = file_read_at(fd, file->context, BACKUP_HEADER_BYTES, 0, what, err);
    if (st != ST_OK)
        return st;
    struct decoder in = decoder_of(bytes_at(file->context, BACKUP_HEADER_BYTES));
    if (!bytes_equal(decode_bytes(&in, MAGIC.len), MAGIC))
        return error_set(err, ST_BAD_REQUEST, "the file is not a suifang backup");
    unsigned format = (unsigned)decode_be(&in, 4);
    if (format > STORE_FORMAT)
        return error_set(err, ST_NEWER_FORMAT,
                         "cannot read the backup: it is in format %u, newer than %d", format,
                         STORE_FORMAT);
    unsigned cost = (unsigned)decode_be(&in, 1);
    if (!cost || cost > MAX_COST)
        return error_set(err, ST_DAMAGED, "the backup's header is damaged");
    file->vault = vault_of_passphrase(passphrase, decode_rest(&in), cost);
    file->offset = BACKUP_HEADER_BYTES;
    return ST_OK;
}

static enum status refuse_frame(const struct backup_file *file, struct error *err)
{
    if (!frame_number(file))
        return error_set(err, ST_FORBIDDEN, "the passphrase is wrong, or the backup is damaged");
    return error_set(err, ST_DAMAGED, "the backup is damaged after byte %llu",
                     (unsigned long long)file->offset);
}

enum status backup_file_get(struct backup_file *file, int fd, enum frame_kind *kind,
                            struct bytes *content, struct error *err)
{
    uint8_t length[LENGTH_BYTES];
    if (file_read_at(fd, length, sizeof length, (off_t)file->offset, what, err) != ST_OK)
        return err->status;
    size_t size = be_get(length, sizeof length);
    if (size > FRAME_MAX_BYTES)
        return refuse_frame(file, err);
    uint8_t *sealed = buffer_reserve(&file->sealed, size);
    if (file_read_at(fd, sealed, size, (off_t)file->offset + LENGTH_BYTES, what, err) != ST_OK)
        return err->status;

    struct bytes packed;
    if (vault_unseal(file->vault, bytes_at(file->context, sizeof file->context),
                     bytes_at(sealed, size), buffer_reserve(&file->packed, size), &packed,
                     err) != ST_OK)
        return refuse_frame(file, err);
    struct decoder in = decoder_of(packed);
    *kind = (enum frame_kind)decode_be(&in, 1);
    size_t plain_size = decode_varint(&in);
    if (plain_size > FRAME_MAX_BYTES ||
        !decompress_into(COMPRESSION_ZSTD, NULL, decode_rest(&in),
                         buffer_reserve(&file->content, plain_size), plain_size))
        return refuse_frame(file, err);
    *content = bytes_at(file->content.data, plain_size);
    file->offset += LENGTH_BYTES + size;
    count_frame(file);
    return ST_OK;
}
