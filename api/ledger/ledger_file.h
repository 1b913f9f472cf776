/* ledger_file.h: a set of entries, and the sealed file that holds one.
 *
 *     file:   "SFLG" | format 4 | parts | zeros
 *     part:   length 4 | checksum 8 | sealed(JSON: date_ms, entries, folders?)
 *
 * A file is replaced whole, with one part. The zeros are room for more while the disk is full.
 */
#ifndef API_LEDGER_LEDGER_FILE_H
#define API_LEDGER_LEDGER_FILE_H
#include <jansson.h>

#include "store/vault.h"

enum { LEDGER_REFRESH_MS = 60000 };

/* Zero it to start. Two ledgers combine as the union of their sets, less superseded edits. */
struct ledger_content {
    json_t *entries;   /* an object, with each entry under its key; NULL while there is none */
    int64_t date_ms;   /* until when it is known to be whole; 0 if that is unknown */
    json_t *folders;   /* in a data folder's own file: [that folder, its server's backup folder] */
    int64_t backup_ms; /* set for a restore: files are dated by what they know since this backup */
};

void ledger_content_free(struct ledger_content *content);

/* Returns whether the entry, which is borrowed and must not change afterwards, is new. An
 * account's edit takes the place of an earlier one, and is not new beside a later one. */
bool ledger_content_add(struct ledger_content *content, json_t *entry);

/* A new entry, which says that a store was restored just now and knows what became of the one that
 * it came from only until `known_ms`. */
json_t *ledger_restore_entry(int64_t known_ms);

/* The name of a store's file in `folder`, which the caller frees. `node` may be NULL. */
char *ledger_file_path(struct vault *vault, const char *folder, const char *node);

/* Adds what a file holds to `content`, which takes the later date. ST_NOT_FOUND if it is absent,
 * ST_CONFLICT if it is another store's, and ST_DAMAGED. */
MUST_CHECK enum status ledger_file_read(struct vault *vault, const char *path,
                                        struct ledger_content *content, struct error *err);

/* The same for all of this store's files in a folder. ST_NOT_FOUND if it has none. */
MUST_CHECK enum status ledger_file_read_all(struct vault *vault, const char *folder,
                                            struct ledger_content *content, struct error *err);

/* Adds `content` to the file, durably. What the file holds stays, as it may be all that is left of
 * the store that this one was restored from. Nothing is written if only the date would change, by
 * less than LEDGER_REFRESH_MS. */
MUST_CHECK enum status ledger_file_update(struct vault *vault, const char *path,
                                          const struct ledger_content *content, struct error *err);
#endif
