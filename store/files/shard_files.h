/* shard_files.h: where a cluster keeps the bytes of an attachment (attachment_files.h): in the
 * shards, so that they are copied, moved and split with them.
 *
 *     TABLE_FILES  home 2 | name 16 | piece 4  ->  the file's size 8 | bytes of the sealed file
 *                  home 2 | name 16            ->  nothing: it was removed, and stays so
 *
 * The home comes from the name, and changes every 16 MiB, so that no file outgrows a shard.
 */
#ifndef STORE_FILES_SHARD_FILES_H
#define STORE_FILES_SHARD_FILES_H
#include "store/files/attachment_files.h"

struct attachment_file {
    struct store *store;
    struct attachment_name name;
    uint64_t size;    /* as stored */
    bool is_founding; /* no other node has a copy of any shard yet, so only this one's is written */
};
/* attachment_files.c: commits changes to one home, which rest on nothing that is stored. */
MUST_CHECK enum status attachment_file_commit(const struct attachment_file *file,
                                              struct bytes changes, struct error *err);

void shard_files_serve(struct store *store);
/* With no source it removes the file. */
MUST_CHECK enum status shard_file_write(const struct attachment_file *file,
                                        struct file_source *source, struct error *err);
/* ST_NOT_FOUND if there is no such file. */
MUST_CHECK enum status shard_file_open(struct store *store, const struct attachment_name *name,
                                       struct file_source *source, struct error *err);
void shard_file_list_homes(const struct attachment_file *file, json_t *homes);
#endif
