/* backup.h: a whole store as one encrypted file, as it stood at one moment.
 * It holds every shard's entries, the attachments, and the store's secret. A cluster's is the
 * same as one machine's: it has nothing of nodes, and its attachments are files. */
#ifndef STORE_BACKUP_BACKUP_H
#define STORE_BACKUP_BACKUP_H
#include "store/files/attachment_files.h"

#define BACKUP_KIND "backup" /* in the catalogue: when the last was made */

struct backup;

struct backup_summary {
    int64_t made_ms;
    int utc_offset_minutes;
    uint64_t records, files, bytes;
};

/* Whether the entry at `row`, which it does not move, is the record that a file belongs to. Damage
 * fails the view. */
typedef bool (*backup_file_finder)(void *context, struct iter *row, struct attachment_name *name);

/* Fixes the moment. Until it has passed a shard, that shard's file cannot reuse its free pages.
 * Threads: one at a time. */
MUST_CHECK enum status backup_open(struct store *store, struct bytes passphrase,
                                   backup_file_finder find_file, void *context,
                                   struct backup **backup, struct error *err);
void backup_close(struct backup *backup);

/* Appends the next part of the file, or nothing at its end. */
MUST_CHECK enum status backup_next(struct backup *backup, struct buffer *out, struct error *err);

/* When the last whole backup was taken; 0 if none has been. */
MUST_CHECK enum status backup_last_ms(struct store *store, int64_t *made_ms, struct error *err);

/* Notes that this one, read to its end, has been delivered. Failure is only logged, as a store that
 * cannot be written is the one that most needs a backup. */
void backup_note_done(struct backup *backup);

/* A backup on its way to `path`, which never holds a partial or unverified one, and is never
 * replaced: ST_CONFLICT if it exists. */
struct backup_draft {
    const char *path; /* borrowed */
    char *partial_path;
    int fd;
};

MUST_CHECK enum status backup_draft_open(struct backup_draft *draft, const char *path,
                                         struct error *err);
MUST_CHECK enum status backup_draft_add(void *context, struct bytes piece, struct error *err);

/* Syncs it, reads it all back, and gives it its name. */
MUST_CHECK enum status backup_draft_finish(struct backup_draft *draft, struct bytes passphrase,
                                           struct backup_summary *summary, struct error *err);
void backup_draft_close(struct backup_draft *draft);

/* Reads and verifies the whole file. Unless `vault` is NULL, it is given the store's, which the
 * caller frees whatever the result. */
MUST_CHECK enum status backup_verify(const char *path, struct bytes passphrase,
                                     struct backup_summary *summary, struct vault **vault,
                                     struct error *err);

/* Makes a store of a file that has just been opened, and stays the caller's, in a folder that
 * holds none: otherwise ST_CONFLICT. Until backup_finish_restore, the store opens only with
 * `finishes_restore`, and this may be called again. */
MUST_CHECK enum status backup_restore(int fd, struct bytes passphrase,
                                      const struct store_options *into,
                                      struct backup_summary *summary, struct error *err);
MUST_CHECK enum status backup_finish_restore(struct store *store, struct error *err);

/* What the names of this store's files in a folder of backups start with, so that stores can share
 * one. The caller frees it. */
char *backup_name_prefix(struct vault *vault);
#endif
