/* attachment_files.h: the bytes of attachments, as sealed files with random names.
 *
 *     attachments/NAME                    never changes, and belongs to one record
 *     attachments/.pending/NAME           a draft, still being written
 *     attachments/.pending/NAME-PATIENT   a doubt: that patient may have no record for NAME
 *
 * A doubt is durable before its file has a name, and before its record is erased. So settling the
 * doubts finds every orphan, however large the store.
 * Threads: any, but one at a time for a draft.
 */
#ifndef STORE_ATTACHMENT_FILES_H
#define STORE_ATTACHMENT_FILES_H
#include "store/keys.h"
#include "store/sealed_file.h"
#include "store/store.h"

#define ATTACHMENT_PENDING ".pending"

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

/* ST_DAMAGED if there is no such file. */
MUST_CHECK enum status attachment_file_open(struct store *store, const struct attachment_name *name,
                                            struct sealed_file **file, struct error *err);

MUST_CHECK enum status attachment_file_doubt(struct store *store,
                                             const struct attachment_name *name,
                                             const struct patient_key *patient, struct error *err);

/* Ends a doubt, and unless the file is `wanted` removes it. */
MUST_CHECK enum status attachment_file_settle(struct store *store,
                                              const struct attachment_name *name,
                                              const struct patient_key *patient, bool wanted,
                                              struct error *err);

/* Between these two no file gets a name and no doubt ends. So each file listed meanwhile has either
 * a doubt, or a record in a snapshot taken meanwhile. */
void attachment_files_hold(void);
void attachment_files_release(void);

/* Whether an entry of the pending folder is a doubt, and not a draft. */
bool attachment_names_doubt(struct bytes entry);

typedef enum status (*attachment_judge)(void *context, const struct attachment_name *name,
                                        const struct patient_key *patient, bool *wanted,
                                        struct error *err);

/* Settles one patient's doubts. With NULL, which needs every upload to have ended, it settles all
 * and removes the drafts. A doubt that cannot be judged is left, and is the error. */
MUST_CHECK enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                              attachment_judge judge, void *context,
                                              struct error *err);
#endif
