/* backup_file.h: the framing of a backup.
 *
 *     "SFBK" | format 4 | scrypt's log2 N 1 | salt 16 | frame...
 *     frame: length 4 | sealed(kind 1 | plain length, varint | zstd of the content)
 *
 * The key comes from the passphrase by scrypt. Each frame is sealed with the header and its own
 * number, and the last is FRAME_END, so no change, reordering or cut goes unnoticed.
 */
#ifndef STORE_BACKUP_BACKUP_FILE_H
#define STORE_BACKUP_BACKUP_FILE_H
#include "store/vault.h"

enum frame_kind {
    FRAME_STORE = 1, /* secret 32 | made_ms 8 | UTC offset 2 | a codec for each item |
                        then id 4 and first home 4 of each shard. Always the first */
    FRAME_ENTRIES,   /* changes (change.h) to one shard, in key order */
    FRAME_FILE,      /* the name of a file in BACKUP_FILES_FOLDER, whose bytes follow */
    FRAME_BYTES,
    FRAME_END,
};

/* Files here never change once they have their name. */
#define BACKUP_FILES_FOLDER "attachments"

enum { BACKUP_HEADER_BYTES = 25 };

/* Start with a zeroed one, and use it either to write or to read. */
struct backup_file {
    struct vault *vault;
    uint8_t context[BACKUP_HEADER_BYTES + 8]; /* the header, and the next frame's number */
    uint64_t offset;                          /* of the next frame to read */
    struct buffer sealed, packed, content;
};

void backup_file_free(struct backup_file *file);

/* Both append to `out`. */
void backup_file_start(struct backup_file *file, struct bytes passphrase, struct buffer *out);
void backup_file_put(struct backup_file *file, enum frame_kind kind, struct bytes content,
                     struct buffer *out);

MUST_CHECK enum status backup_file_open(struct backup_file *file, int fd, struct bytes passphrase,
                                        struct error *err);

/* `content` is borrowed until the next call. ST_FORBIDDEN for a wrong passphrase. */
MUST_CHECK enum status backup_file_get(struct backup_file *file, int fd, enum frame_kind *kind,
                                       struct bytes *content, struct error *err);
#endif
