/* shard_files.h: a cluster's half of attachment_files.h, which alone includes this. A file is kept
 * in the shards, so it is copied, moved and split with them.
 *
 *     TABLE_FILES   home 2 | name 16 | piece 4  ->  the file's size 8 | bytes of the sealed file
 *                   home 2 | name 16            ->  nothing: it was removed, and stays so
 *     TABLE_DOUBTS  patient 16 | name 16        ->  the file's size 8 | raised_ms 8 | doomed 1
 *
 * The home comes from the name, and changes every 16 MiB, so that no file outgrows a shard.
 *
 * A doubt shares a shard with the patient's records. The job that stores a record ends it, and a
 * sweep dooms it before removing any piece. So of an upload and a sweep, only one succeeds.
 */
#ifndef STORE_FILES_SHARD_FILES_H
#define STORE_FILES_SHARD_FILES_H
#include "store/files/attachment_files.h"

struct shard_file {
    struct store *store;
    struct attachment_name name;
    uint64_t size;    /* as stored */
    bool is_founding; /* no other node has a copy of any shard yet, so only this one's is written */
};

void shard_files_serve(struct store *store);

MUST_CHECK enum status shard_file_write(const struct shard_file *file, struct file_source *source,
                                        struct error *err);

/* ST_NOT_FOUND if there is no such file. */
MUST_CHECK enum status shard_file_open(struct store *store, const struct attachment_name *name,
                                       struct file_source *source, struct error *err);

MUST_CHECK enum status shard_file_doubt(const struct shard_file *file,
                                        const struct patient_key *patient, struct error *err);
MUST_CHECK enum status shard_file_claim(struct txn *txn, const struct attachment_name *name,
                                        const struct patient_key *patient, struct error *err);

/* Its pieces, and then its doubt. */
MUST_CHECK enum status shard_file_remove(const struct shard_file *file,
                                         const struct patient_key *patient, struct error *err);

void shard_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes);

MUST_CHECK enum status shard_files_sweep(struct store *store, const struct patient_key *only,
                                         attachment_judge judge, void *context, struct error *err);
#endif
