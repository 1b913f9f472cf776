/* attachments.h: keeping attachments' records and files in step. Threads: any. */
#ifndef INGEST_ATTACHMENTS_ATTACHMENTS_H
#define INGEST_ATTACHMENTS_ATTACHMENTS_H
#include <jansson.h>
#include <stdatomic.h>

#include "index/database.h"
#include "ingest/write/outcome.h"
#include "store/files/attachment_files.h"

#define ATTACHMENT_MAX_BYTES (2 * GIB)
#define ATTACHMENT_NEEDS_UPLOAD "an attachment is made only by sending its file to /v1/attachments"

/* As in schema/datasets/attachment.json. */
enum {
    ATTACHMENT_TITLE = FIELD_FIRST_OWN,
    ATTACHMENT_MEDIA_TYPE,
    ATTACHMENT_BYTES,
    ATTACHMENT_PAGES,
    ATTACHMENT_WIDTH,
    ATTACHMENT_HEIGHT,
    ATTACHMENT_DURATION,
    ATTACHMENT_UPLOADER,
    ATTACHMENT_SHA256,
    ATTACHMENT_FILE,
};

/* The first field of `record` that only an upload may set, or NULL. */
const struct field *attachment_fixed_field(const struct record *record);

/* Gives a replacement those fields of the stored record. ST_INVALID if it states others. */
MUST_CHECK enum status attachment_inherit(struct record *replacement, const struct record *stored,
                                          struct error *err);

/* Stores a finished draft, and `record` with what the draft shows of itself. If the patient has
 * those bytes at that hospital already, it stores nothing and the outcome is that duplicate; or a
 * conflict, if it is superseded and `options` ask for a correction. */
MUST_CHECK enum status attachments_store(struct database *db, const struct write_options *options,
                                         const struct record *record,
                                         struct attachment_draft *draft, struct outcome *outcome,
                                         struct error *err);

/* The file of a record that has its sealed fields. */
MUST_CHECK enum status attachments_open(struct database *db, const struct record *record,
                                        struct sealed_file **file, struct error *err);

/* A backup_file_finder (store/backup/backup.h). */
bool attachments_file_of(void *db, struct iter *row, struct attachment_name *name);

/* Reads each of a patient's files to its end. Adds to `*count`, and a line for each that is missing
 * or damaged to `problems`. */
MUST_CHECK enum status attachments_verify(struct database *db, const struct patient_key *patient,
                                          const atomic_bool *give_up, uint64_t *count,
                                          json_t *problems, struct error *err);

/* To erase a patient's files: stop writes to the patient, call this, remove the records, and then
 * sweep that patient. After a crash at any point, each file is there exactly if its record is. */
MUST_CHECK enum status attachments_release(struct database *db, const struct patient_key *patient,
                                           struct error *err);

/* Removes the pending files that have no record: one patient's, or with NULL all, on the terms
 * of attachment_files_sweep. */
MUST_CHECK enum status attachments_sweep(struct database *db, const struct patient_key *patient,
                                         struct error *err);
#endif
