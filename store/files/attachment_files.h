/* attachment_files.h: the bytes of attachments, as sealed files with random names. One machine
 * keeps them in its folder, and a cluster in its shards (shard_files.h). All else is the same in
 * both.
 *
 *     attachments/NAME            never changes, and belongs to one record
 *     attachments/.pending/NAME   a draft, which stays for as long as its upload has a mark
 *     TABLE_PENDING_FILES  patient 16 | name 16  ->  the file's size 8 | marked_ms 8 | aborted 1
 *
 * A file is *pending* while its patient may have no record for it. That mark is durable before the
 * file has a name, and before its record is erased, so a sweep of the marks finds every orphan,
 * however large the store. The transaction that stores a record removes the mark, and a sweep
 * aborts it before removing any byte. So of an upload and a sweep, only one succeeds. Threads: any,
 * but one at a time for a draft or an open file.
 */
#ifndef STORE_FILES_ATTACHMENT_FILES_H
#define STORE_FILES_ATTACHMENT_FILES_H
#include <jansson.h>

#include "store/commit.h"
#include "store/files/sealed_file.h"
#include "store/keys.h"

enum { ATTACHMENT_NAME_BYTES = 16, ATTACHMENT_DIGEST_BYTES = 32 };

struct attachment_name {
    uint8_t bytes[ATTACHMENT_NAME_BYTES];
};

struct attachment_draft {
    struct store *store;
    struct attachment_name name;
    struct sealed_file *file;
    uint8_t sha256[ATTACHMENT_DIGEST_BYTES]; /* once it is finished */
    void *hashing;
    bool is_pending;
};

/* Close the draft even if this fails. Closing leaves one that was not settled to a sweep. */
MUST_CHECK enum status attachment_draft_open(struct store *store, struct attachment_draft *draft,
                                             struct error *err);
void attachment_draft_close(struct attachment_draft *draft);

MUST_CHECK enum status attachment_draft_append(struct attachment_draft *draft, struct bytes plain,
                                               struct error *err);
MUST_CHECK enum status attachment_draft_finish(struct attachment_draft *draft, struct error *err);

/* Gives a finished draft its name, durably, and marks it as pending. */
MUST_CHECK enum status attachment_draft_publish(struct attachment_draft *draft,
                                                const struct patient_key *patient,
                                                struct error *err);

/* For the transaction that stores its record. ST_BUSY if a sweep has come first. */
MUST_CHECK enum status attachment_draft_claim(const struct attachment_draft *draft, struct txn *txn,
                                              const struct patient_key *patient, struct error *err);

/* Once that transaction's outcome is known. Unless it is `wanted`, it removes the file and its
 * mark. */
MUST_CHECK enum status attachment_draft_settle(struct attachment_draft *draft,
                                               const struct patient_key *patient, bool wanted,
                                               struct error *err);

/* The file as it is stored. ST_NOT_FOUND if there is none. */
MUST_CHECK enum status attachment_file_source(struct store *store,
                                              const struct attachment_name *name,
                                              struct file_source *source, struct error *err);

/* ST_DAMAGED if there is no such file. */
MUST_CHECK enum status attachment_file_open(struct store *store, const struct attachment_name *name,
                                            struct sealed_file **file, struct error *err);

MUST_CHECK enum status attachment_file_mark_pending(struct store *store,
                                                    const struct attachment_name *name,
                                                    const struct patient_key *patient,
                                                    struct error *err);

/* Adds each home that holds bytes of one of the patient's pending files. Once the file is removed,
 * they leave the disk when that shard is rewritten. There are none on one machine. */
void attachment_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes);

/* `view` is of the patient's shard. It may be called within a transaction. */
typedef enum status (*attachment_judge)(void *context, struct view *view,
                                        const struct attachment_name *name,
                                        const struct patient_key *patient, bool *wanted,
                                        struct error *err);

/* Removes the pending files that are not wanted: one patient's, or with NULL those of uploads. On
 * one machine the latter needs every upload to have ended, and reads no shard unless a draft is
 * left; in a cluster it leaves the marks of the last hour. A file that cannot be judged is left,
 * and is the error. */
MUST_CHECK enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                              attachment_judge judge, void *context,
                                              struct error *err);

/* The store's own, as it opens as a node: answers the others' reads, and if it is founding the
 * cluster, moves the folder's files into the shards. After a crash that goes on where it was. */
MUST_CHECK enum status attachment_files_join(struct store *store, struct error *err);
#endif
