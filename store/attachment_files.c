#include "store/attachment_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/backup_file.h"

#define NAMED BACKUP_FILES_FOLDER
#define PENDING BACKUP_FILES_FOLDER "/" ATTACHMENT_PENDING

enum { NAME_DIGITS = 2 * ATTACHMENT_NAME_BYTES };

/* Shared while a file gets its name or a doubt ends. */
static pthread_rwlock_t naming = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void attachment_files_hold(void)
{
    pthread_rwlock_wrlock(&naming);
}

void attachment_files_release(void)
{
    pthread_rwlock_unlock(&naming);
}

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
    enum status st = create_pending(store, path, &fd, err);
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
    return sealed_file_finish(draft->file, true, err);
}

enum status attachment_draft_publish(struct attachment_draft *draft,
                                     const struct patient_key *patient, struct error *err)
{
    if (attachment_file_doubt(draft->store, &draft->name, patient, err) != ST_OK)
        return err->status;
    char *from = path_of(draft->store, PENDING, &draft->name, NULL);
    char *to = path_of(draft->store, NAMED, &draft->name, NULL);
    pthread_rwlock_rdlock(&naming);
    enum status st = link(from, to) == 0
                         ? file_sync_parent(to, err)
                         : error_from_errno(err, errno, "could not name the attachment's file");
    pthread_rwlock_unlock(&naming);
    free(from);
    free(to);
    return st;
}

enum status attachment_file_open(struct store *store, const struct attachment_name *name,
                                 struct sealed_file **file, struct error *err)
{
    char *path = path_of(store, NAMED, name, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int cause = errno;
    free(path);
    if (fd >= 0)
        return sealed_file_open(store_vault(store), fd, KEY_BYTES(name), file, err);
    return cause == ENOENT ? error_set(err, ST_DAMAGED, "the attachment's file is missing")
                           : error_from_errno(err, cause, "could not open the attachment's file");
}

enum status attachment_file_doubt(struct store *store, const struct attachment_name *name,
                                  const struct patient_key *patient, struct error *err)
{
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

enum status attachment_file_settle(struct store *store, const struct attachment_name *name,
                                   const struct patient_key *patient, bool wanted,
                                   struct error *err)
{
    char *file = path_of(store, NAMED, name, NULL);
    char *doubt = path_of(store, PENDING, name, patient);
    pthread_rwlock_rdlock(&naming);
    enum status st = wanted ? ST_OK : file_remove(file, err);
    if (st == ST_OK)
        st = file_remove(doubt, err);
    pthread_rwlock_unlock(&naming);
    free(file);
    free(doubt);
    return st;
}

static bool read_doubt(struct bytes entry, struct attachment_name *name,
                       struct patient_key *patient)
{
    return entry.len > NAME_DIGITS &&
           hex_decode(name->bytes, sizeof *name, bytes_at(entry.data, NAME_DIGITS)) &&
           hex_decode(patient->bytes, sizeof *patient, bytes_skip(entry, NAME_DIGITS + 1));
}

bool attachment_names_doubt(struct bytes entry)
{
    struct attachment_name name;
    struct patient_key patient;
    return read_doubt(entry, &name, &patient);
}

enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                   attachment_judge judge, void *context, struct error *err)
{
    char *path = mem_printf("%s/" PENDING, store_folder(store));
    DIR *folder = opendir(path);
    enum status st = folder || errno == ENOENT
                         ? ST_OK
                         : error_from_errno(err, errno, "could not list the pending attachments");
    free(path);
    if (!folder)
        return st;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct attachment_name name;
        struct patient_key patient;
        bool wanted = true;
        if (!read_doubt(bytes_of(entry->d_name), &name, &patient)) {
            if (!only && entry->d_name[0] != '.')
                unlinkat(dirfd(folder), entry->d_name, 0);
        } else if ((!only || patient_key_equal(only, &patient)) &&
                   (judge(context, &name, &patient, &wanted, err) != ST_OK ||
                    attachment_file_settle(store, &name, &patient, wanted, err) != ST_OK)) {
            st = err->status;
        }
    }
    closedir(folder);
    return st;
}
