/* attachment_files.h: the bytes of attachments, as sealed files with random names. A cluster keeps
 * them and their doubts in its shards (shard_files.h), and one machine in its folder:
 *
 *     attachments/NAME                    never changes, and belongs to one record
 *     attachments/.pending/NAME           a draft, still being written
 *     attachments/.pending/NAME-PATIENT   a doubt: that patient may have no record for NAME
 *
 * A doubt is durable before its file has a name, and before its record is erased. So settling the
 * doubts finds every orphan, however large the store.
 * Threads: any, but one at a time for a draft or an open file.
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
};

/* Close the draft even if this fails. Closing removes all but its published name. */
MUST_CHECK enum status attachment_draft_open(struct store *store, struct attachment_draft *draft,
                                             struct error *err);
void attachment_draft_close(struct attachment_draft *draft);

MUST_CHECK enum status attachment_draft_append(struct attachment_draft *draft, struct bytes plain,
                                               struct error *err);
MUST_CHECK enum status attachment_draft_finish(struct attachment_draft *draft, struct error *err);

/* Gives a finished draft its name, durably and in doubt. */
MUST_CHECK enum status attachment_draft_publish(struct attachment_draft *draft,
                                                const struct patient_key *patient,
                                                struct error *err);

/* For the job that stores its record. ST_BUSY if a sweep has come first. */
MUST_CHECK enum status attachment_draft_claim(const struct attachment_draft *draft, struct txn *txn,
                                              const struct patient_key *patient, struct error *err);

/* Ends its doubt once that job's outcome is known, and unless it is `wanted` removes the file. */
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

MUST_CHECK enum status attachment_file_doubt(struct store *store,
                                             const struct attachment_name *name,
                                             const struct patient_key *patient, struct error *err);

/* Adds each home that holds bytes of a file in doubt for the patient. Once the file is removed,
 * they leave the disk when that shard is rewritten. There are none on one machine. */
void attachment_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes);

/* `view` is of the patient's shard. It may be called within a job. */
typedef enum status (*attachment_judge)(void *context, struct view *view,
                                        const struct attachment_name *name,
                                        const struct patient_key *patient, bool *wanted,
                                        struct error *err);

/* Settles one patient's doubts, or with NULL all. On one machine the latter needs every upload to
 * have ended, and removes the drafts; in a cluster it leaves the doubts of the last hour. A doubt
 * that cannot be judged is left, and is the error. */
MUST_CHECK enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                              attachment_judge judge, void *context,
                                              struct error *err);

/* The store's own, as it opens as a node: answers the others' reads, and if it is founding the
 * cluster, moves the folder's files into the shards. After a crash that goes on where it was. */
MUST_CHECK enum status attachment_files_join(struct store *store, struct error *err);
#endif
