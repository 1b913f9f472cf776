#include "store/files/attachment_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "store/backup/backup_file.h"
#include "store/files/shard_files.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

#define NAMED BACKUP_FILES_FOLDER
#define PENDING BACKUP_FILES_FOLDER "/.pending"

enum { NAME_DIGITS = 2 * ATTACHMENT_NAME_BYTES };

/* Owned. With a patient, it is a doubt's. */
static char *path_of(const struct store *store, const char *folder,
                     const struct attachment_name *name, const struct patient_key *patient)
{
    char digits[NAME_DIGITS + 1] = "";
    char handle[2 * PATIENT_BYTES + 2] = "";
    hex_encode(digits, KEY_BYTES(name));
    if (patient)
        hex_encode(stpcpy(handle, "-"), KEY_BYTES(patient));
    return mem_printf("%s/%s/%s%s", store_folder(store), folder, digits, handle);
}

static enum status create_pending(const struct store *store, const char *path, int *fd,
                                  struct error *err)
{
    char *folder = mem_printf("%s/" PENDING, store_folder(store));
    enum status st = file_make_folder(folder, err);
    free(folder);
    if (st == ST_OK && (*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        st = error_from_errno(err, errno, "could not create a file for the attachment");
    return st;
}

static void need_digest(int done)
{
    if (!done)
        abort(); /* it fails only for want of memory */
}

enum status attachment_draft_open(struct store *store, struct attachment_draft *draft,
                                  struct error *err)
{
    *draft = (struct attachment_draft){.store = store, .hashing = EVP_MD_CTX_new()};
    need_digest(draft->hashing && EVP_DigestInit_ex(draft->hashing, EVP_sha256(), NULL));
    vault_random(draft->name.bytes, sizeof draft->name);
    char *path = path_of(store, PENDING, &draft->name, NULL);
    int fd = -1;
    enum status st = store_is_clustered(store) ? file_open_scratch(store_folder(store), &fd, err)
                                               : create_pending(store, path, &fd, err);
    free(path);
    if (st != ST_OK)
        return st;
    return sealed_file_create(store_vault(store), fd, KEY_BYTES(&draft->name), &draft->file, err);
}

void attachment_draft_close(struct attachment_draft *draft)
{
    char *path = path_of(draft->store, PENDING, &draft->name, NULL);
    unlink(path);
    free(path);
    sealed_file_close(draft->file);
    EVP_MD_CTX_free(draft->hashing);
}

enum status attachment_draft_append(struct attachment_draft *draft, struct bytes plain,
                                    struct error *err)
{
    need_digest(EVP_DigestUpdate(draft->hashing, plain.data, plain.len));
    return sealed_file_append(draft->file, plain, err);
}

enum status attachment_draft_finish(struct attachment_draft *draft, struct error *err)
{
    need_digest(EVP_DigestFinal_ex(draft->hashing, draft->sha256, NULL));
    return sealed_file_finish(draft->file, !store_is_clustered(draft->store), err);
}

static struct shard_file in_shards(struct attachment_draft *draft)
{
    return (struct shard_file){draft->store, draft->name, sealed_file_source(draft->file)->size,
                               false};
}

enum status attachment_draft_publish(struct attachment_draft *draft,
                                     const struct patient_key *patient, struct error *err)
{
    if (store_is_clustered(draft->store)) {
        struct shard_file file = in_shards(draft);
        if (shard_file_doubt(&file, patient, err) != ST_OK)
            return err->status;
        return shard_file_write(&file, sealed_file_source(draft->file), err);
    }
    if (attachment_file_doubt(draft->store, &draft->name, patient, err) != ST_OK)
        return err->status;
    char *from = path_of(draft->store, PENDING, &draft->name, NULL);
    char *to = path_of(draft->store, NAMED, &draft->name, NULL);
    enum status st = link(from, to) == 0
                         ? file_sync_parent(to, err)
                         : error_from_errno(err, errno, "could not name the attachment's file");
    free(from);
    free(to);
    return st;
}

enum status attachment_draft_claim(const struct attachment_draft *draft, struct txn *txn,
                                   const struct patient_key *patient, struct error *err)
{
    return store_is_clustered(draft->store) ? shard_file_claim(txn, &draft->name, patient, err)
                                            : ST_OK;
}

static enum status remove_flat(const struct store *store, const char *folder,
                               const struct attachment_name *name,
                               const struct patient_key *patient, struct error *err)
{
    char *path = path_of(store, folder, name, patient);
    enum status st = file_remove(path, err);
    free(path);
    return st;
}

static enum status settle_flat(const struct store *store, const struct attachment_name *name,
                               const struct patient_key *patient, bool wanted, struct error *err)
{
    if (!wanted && remove_flat(store, NAMED, name, NULL, err) != ST_OK)
        return err->status;
    return remove_flat(store, PENDING, name, patient, err);
}

enum status attachment_draft_settle(struct attachment_draft *draft,
                                    const struct patient_key *patient, bool wanted,
                                    struct error *err)
{
    if (!store_is_clustered(draft->store))
        return settle_flat(draft->store, &draft->name, patient, wanted, err);
    struct shard_file file = in_shards(draft);
    return wanted ? ST_OK : shard_file_remove(&file, patient, err);
}

static enum status open_flat(const struct store *store, const struct attachment_name *name,
                             struct file_source *source, struct error *err)
{
    char *path = path_of(store, NAMED, name, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int cause = errno;
    free(path);
    *source = (struct file_source){0};
    if (fd >= 0)
        return file_source_of_fd(fd, source, err);
    return cause == ENOENT ? error_set(err, ST_NOT_FOUND, "there is no such file")
                           : error_from_errno(err, cause, "could not open the attachment's file");
}

enum status attachment_file_source(struct store *store, const struct attachment_name *name,
                                   struct file_source *source, struct error *err)
{
    return store_is_clustered(store) ? shard_file_open(store, name, source, err)
                                     : open_flat(store, name, source, err);
}

enum status attachment_file_open(struct store *store, const struct attachment_name *name,
                                 struct sealed_file **file, struct error *err)
{
    struct file_source source;
    enum status st = attachment_file_source(store, name, &source, err);
    if (st == ST_NOT_FOUND)
        return error_set(err, ST_DAMAGED, "the attachment's file is missing");
    return st == ST_OK ? sealed_file_open(store_vault(store), source, KEY_BYTES(name), file, err)
                       : st;
}

/* A file that is missing has left nothing to remove. */
static enum status doubt_in_shards(struct shard_file file, const struct patient_key *patient,
                                   struct error *err)
{
    struct file_source source;
    enum status st = file.is_founding ? open_flat(file.store, &file.name, &source, err)
                                      : shard_file_open(file.store, &file.name, &source, err);
    file.size = source.size;
    file_source_close(&source);
    return st == ST_OK ? shard_file_doubt(&file, patient, err) : st == ST_NOT_FOUND ? ST_OK : st;
}

enum status attachment_file_doubt(struct store *store, const struct attachment_name *name,
                                  const struct patient_key *patient, struct error *err)
{
    if (store_is_clustered(store))
        return doubt_in_shards((struct shard_file){.store = store, .name = *name}, patient, err);
    char *path = path_of(store, PENDING, name, patient);
    int fd = -1;
    enum status st = create_pending(store, path, &fd, err);
    if (st == ST_OK) {
        close(fd);
        st = file_sync_parent(path, err);
    }
    free(path);
    return st;
}

void attachment_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes)
{
    if (store_is_clustered(txn_store(txn)))
        shard_files_list_homes(txn, patient, homes);
}

/* A walk of one of the two folders. */
struct listing {
    struct store *store;
    /* `patient` is NULL but for a doubt. */
    enum status (*visit)(const struct listing *listing, const struct attachment_name *name,
                         const struct patient_key *patient, struct error *err);
    const struct patient_key *only;
    attachment_judge judge;
    void *context;
};

/* It goes on past a failure, and returns the last. */
static enum status list_folder(const struct listing *listing, const char *which, struct error *err)
{
    char *path = mem_printf("%s/%s", store_folder(listing->store), which);
    DIR *folder = opendir(path);
    enum status st = folder || errno == ENOENT
                         ? ST_OK
                         : error_from_errno(err, errno, "could not list the attachments");
    free(path);
    if (!folder)
        return st;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct bytes text = bytes_of(entry->d_name);
        struct attachment_name name;
        struct patient_key patient;
        struct error fault;
        bool is_doubt = text.len > NAME_DIGITS;
        if (hex_decode(name.bytes, sizeof name, bytes_at(text.data, MIN(text.len, NAME_DIGITS))) &&
            (!is_doubt ||
             hex_decode(patient.bytes, sizeof patient, bytes_skip(text, NAME_DIGITS + 1))) &&
            listing->visit(listing, &name, is_doubt ? &patient : NULL, &fault) != ST_OK)
            st = (*err = fault).status;
    }
    closedir(folder);
    return st;
}

static enum status sweep_one(const struct listing *listing, const struct attachment_name *name,
                             const struct patient_key *patient, struct error *err)
{
    if (listing->only && !(patient && patient_key_equal(listing->only, patient)))
        return ST_OK;
    if (!patient)
        return remove_flat(listing->store, PENDING, name, NULL, err);
    struct view *view = NULL;
    bool wanted = true;
    enum status st = view_open(listing->store, patient_home(patient), &view, err);
    if (st == ST_OK)
        st = listing->judge(listing->context, view, name, patient, &wanted, err);
    view_close(view);
    return st == ST_OK ? settle_flat(listing->store, name, patient, wanted, err) : st;
}

enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                   attachment_judge judge, void *context, struct error *err)
{
    if (store_is_clustered(store))
        return shard_files_sweep(store, only, judge, context, err);
    return list_folder(&(struct listing){store, sweep_one, only, judge, context}, PENDING, err);
}

static enum status take_in_doubt(const struct listing *listing, const struct attachment_name *name,
                                 const struct patient_key *patient, struct error *err)
{
    struct shard_file file = {listing->store, *name, .is_founding = true};
    if (patient && doubt_in_shards(file, patient, err) != ST_OK)
        return err->status;
    return remove_flat(listing->store, PENDING, name, patient, err);
}

static enum status take_in_file(const struct listing *listing, const struct attachment_name *name,
                                const struct patient_key *patient, struct error *err)
{
    struct file_source source;
    enum status st = open_flat(listing->store, name, &source, err);
    if (st == ST_OK)
        st = shard_file_write(&(struct shard_file){listing->store, *name, source.size, true},
                              &source, err);
    file_source_close(&source);
    return st == ST_OK ? remove_flat(listing->store, NAMED, name, patient, err) : st;
}

enum status attachment_files_join(struct store *store, struct error *err)
{
    shard_files_serve(store);
    /* The first thing that a running cluster does is to change its catalogue. */
    bool is_founding = replica_state(replica_of(store, HOME_CATALOGUE)).position.number == 1;
    char *folder = mem_printf("%s/" NAMED, store_folder(store));
    enum status st = ST_OK;
    if (is_founding && access(folder, F_OK) == 0) {
        log_message(LOG_INFO, "moving the attachments into the shards");
        st = list_folder(&(struct listing){store, .visit = take_in_doubt}, PENDING, err);
        if (st == ST_OK)
            st = list_folder(&(struct listing){store, .visit = take_in_file}, NAMED, err);
        if (st == ST_OK) {
            char *pending = mem_printf("%s/" PENDING, store_folder(store));
            rmdir(pending);
            rmdir(folder);
            free(pending);
        }
    }
    free(folder);
    return st;
}
