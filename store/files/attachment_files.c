#include "store/files/attachment_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "store/backup/backup_file.h"
#include "store/engine/txn.h"
#include "store/files/shard_files.h"
#include "store/notes.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

#define NAMED BACKUP_FILES_FOLDER
#define PENDING BACKUP_FILES_FOLDER "/.pending"

enum { NAME_DIGITS = 2 * ATTACHMENT_NAME_BYTES, SIZE_BYTES = 8, UPLOAD_PATIENCE_MS = 3600000 };

/* Owned. With a patient, it is that of a mark as version 1.0.0 kept it on one machine. */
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

static enum status remove_flat(const struct store *store, const char *folder,
                               const struct attachment_name *name,
                               const struct patient_key *patient, struct error *err)
{
    char *path = path_of(store, folder, name, patient);
    enum status st = file_remove(path, err);
    free(path);
    return st;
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

/* The request's audit entry belongs with its record's transaction. */
static enum status run_unaudited(struct store *store, commit_decide decide, void *context,
                                 struct error *err)
{
    void *note = note_switch(store, NULL);
    enum status st = commit_run(store, decide, context, err);
    note_switch(store, note);
    return st;
}

struct blind_write {
    bool is_founding;
    struct bytes changes;
};

static enum status decide_blind(void *context, struct txn *txn, struct error *err)
{
    const struct blind_write *write = context;
    (void)err;
    if (write->is_founding)
        txn_pin(txn, NULL, TXN_COPIED);
    buffer_add(&txn->changes, write->changes);
    return ST_OK;
}

enum status attachment_file_commit(const struct attachment_file *file, struct bytes changes,
                                   struct error *err)
{
    return run_unaudited(file->store, decide_blind,
                         &(struct blind_write){file->is_founding, changes}, err);
}

/* Without the name, or without both, it is a prefix. */
static struct bytes key_of_mark(struct key *key, const struct patient_key *patient,
                                const struct attachment_name *name)
{
    key_start(key, TABLE_PENDING_FILES);
    key_add(key, patient ? KEY_BYTES(patient) : BYTES_NONE);
    key_add(key, name ? KEY_BYTES(name) : BYTES_NONE);
    return key_bytes(key);
}

struct pending_mark {
    struct patient_key patient;
    struct attachment_file file;
    int64_t marked_ms;
    bool is_aborted;
};

enum { MARK_BYTES = SIZE_BYTES + 8 + 1 };

static struct change change_of_mark(const struct pending_mark *mark, struct key *key,
                                    uint8_t value[MARK_BYTES])
{
    be_put(value, mark->file.size, SIZE_BYTES);
    be_put(value + SIZE_BYTES, (uint64_t)mark->marked_ms, 8);
    value[MARK_BYTES - 1] = mark->is_aborted;
    return (struct change){key_of_mark(key, &mark->patient, &mark->file.name),
                           bytes_at(value, MARK_BYTES), 0};
}

/* Reads the one at the iterator. False if that is not within `prefix`. */
static bool read_mark(struct iter *iter, struct bytes prefix, struct pending_mark *mark)
{
    if (!iter_within(iter, prefix))
        return false;
    struct decoder key = decoder_of(bytes_skip(iter->key, 1));
    struct decoder value = decoder_of(iter->value);
    decode_into(&key, &mark->patient, sizeof mark->patient);
    decode_into(&key, &mark->file.name, sizeof mark->file.name);
    mark->file.size = decode_be(&value, SIZE_BYTES);
    mark->marked_ms = (int64_t)decode_be(&value, 8);
    mark->is_aborted = decode_be(&value, 1);
    return !(key.failed || value.failed) ||
           view_damaged(iter->view, "an attachment's pending mark");
}

/* Fills `key`, and the rest of a mark whose patient and name are set. */
static bool find_mark(struct txn *txn, struct pending_mark *mark, struct key *key)
{
    struct iter *iter = iter_new(txn_view(txn, patient_home(&mark->patient)));
    iter_seek(iter, key_of_mark(key, &mark->patient, &mark->file.name));
    bool found = read_mark(iter, key_bytes(key), mark);
    iter_free(iter);
    return found;
}

static enum status change_mark(const struct pending_mark *mark, bool removes, struct error *err)
{
    struct key key;
    uint8_t value[MARK_BYTES];
    struct change change = change_of_mark(mark, &key, value);
    struct buffer changes = {0};
    change_encode(removes ? &(struct change){change.key, .flags = CHANGE_DELETES} : &change,
                  &changes);
    enum status st = attachment_file_commit(&mark->file, buffer_bytes(&changes), err);
    buffer_free(&changes);
    return st;
}

/* A file that is missing has left nothing to remove. */
static enum status mark_stored(struct pending_mark mark, struct error *err)
{
    struct attachment_file *file = &mark.file;
    struct file_source source;
    enum status st = file->is_founding
                         ? open_flat(file->store, &file->name, &source, err)
                         : attachment_file_source(file->store, &file->name, &source, err);
    file->size = source.size;
    file_source_close(&source);
    return st == ST_OK ? change_mark(&mark, false, err) : st == ST_NOT_FOUND ? ST_OK : st;
}

enum status attachment_file_mark_pending(struct store *store, const struct attachment_name *name,
                                         const struct patient_key *patient, struct error *err)
{
    return mark_stored(
        (struct pending_mark){*patient, {store, .name = *name}, .marked_ms = clock_now_ms()}, err);
}

/* Its bytes, then its mark, and last any draft, which is another name for those bytes. */
static enum status remove_pending(const struct pending_mark *mark, struct error *err)
{
    const struct attachment_file *file = &mark->file;
    enum status st = store_is_clustered(file->store)
                         ? shard_file_write(file, NULL, err)
                         : remove_flat(file->store, NAMED, &file->name, NULL, err);
    if (st != ST_OK || change_mark(mark, true, err) != ST_OK)
        return err->status;
    return store_is_clustered(file->store)
               ? ST_OK
               : remove_flat(file->store, PENDING, &file->name, NULL, err);
}

static enum status create_draft(const struct attachment_draft *draft, int *fd, struct error *err)
{
    char *folder = mem_printf("%s/" PENDING, store_folder(draft->store));
    char *path = path_of(draft->store, PENDING, &draft->name, NULL);
    enum status st = file_make_folder(folder, err);
    if (st == ST_OK && (*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        st = error_from_errno(err, errno, "could not create a file for the attachment");
    free(folder);
    free(path);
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
    int fd = -1;
    enum status st = store_is_clustered(store) ? file_open_scratch(store_folder(store), &fd, err)
                                               : create_draft(draft, &fd, err);
    if (st != ST_OK)
        return st;
    return sealed_file_create(store_vault(store), fd, KEY_BYTES(&draft->name), &draft->file, err);
}

void attachment_draft_close(struct attachment_draft *draft)
{
    char *path = path_of(draft->store, PENDING, &draft->name, NULL);
    if (!draft->is_pending)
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

static struct pending_mark mark_of_draft(struct attachment_draft *draft,
                                         const struct patient_key *patient)
{
    struct attachment_file file = {draft->store, draft->name,
                                   .size = sealed_file_source(draft->file)->size};
    return (struct pending_mark){*patient, file, .marked_ms = clock_now_ms()};
}

static enum status link_draft(const struct attachment_draft *draft, struct error *err)
{
    char *from = path_of(draft->store, PENDING, &draft->name, NULL);
    char *to = path_of(draft->store, NAMED, &draft->name, NULL);
    enum status st = file_sync_parent(from, err);
    if (st == ST_OK)
        st = link(from, to) == 0
                 ? file_sync_parent(to, err)
                 : error_from_errno(err, errno, "could not name the attachment's file");
    free(from);
    free(to);
    return st;
}

enum status attachment_draft_publish(struct attachment_draft *draft,
                                     const struct patient_key *patient, struct error *err)
{
    struct pending_mark mark = mark_of_draft(draft, patient);
    if (change_mark(&mark, false, err) != ST_OK)
        return err->status;
    draft->is_pending = true;
    return store_is_clustered(draft->store)
               ? shard_file_write(&mark.file, sealed_file_source(draft->file), err)
               : link_draft(draft, err);
}

enum status attachment_draft_claim(const struct attachment_draft *draft, struct txn *txn,
                                   const struct patient_key *patient, struct error *err)
{
    struct key key;
    struct pending_mark mark = {.patient = *patient, .file.name = draft->name};
    if (!find_mark(txn, &mark, &key) || mark.is_aborted) {
        error_set(err, ST_BUSY, "could not store the attachment: it was taken for abandoned");
        return error_hint(err, "Send it again.");
    }
    txn_delete(txn, key_bytes(&key));
    return ST_OK;
}

enum status attachment_draft_settle(struct attachment_draft *draft,
                                    const struct patient_key *patient, bool wanted,
                                    struct error *err)
{
    struct pending_mark mark = mark_of_draft(draft, patient);
    enum status st = wanted || !draft->is_pending ? ST_OK : remove_pending(&mark, err);
    draft->is_pending = st != ST_OK;
    return st;
}

void attachment_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes)
{
    struct key prefix;
    struct iter *iter = iter_new(txn_view(txn, patient_home(patient)));
    iter_seek(iter, key_of_mark(&prefix, patient, NULL));
    for (struct pending_mark mark;
         store_is_clustered(txn->store) && read_mark(iter, key_bytes(&prefix), &mark);
         iter_next(iter))
        shard_file_list_homes(&mark.file, homes);
    iter_free(iter);
}

/* A walk of one of the two folders. */
struct folder_walk {
    struct store *store;
    /* `patient` is NULL but for a mark. */
    enum status (*visit)(const struct folder_walk *walk, const struct attachment_name *name,
                         const struct patient_key *patient, struct error *err);
    const struct patient_key *only; /* if not NULL, it visits only this patient's marks */
    size_t visited;
};

/* It goes on past a failure, and returns the last. */
static enum status list_folder(struct folder_walk *walk, const char *which, struct error *err)
{
    char *path = mem_printf("%s/%s", store_folder(walk->store), which);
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
        bool is_mark = text.len > NAME_DIGITS;
        if (!hex_decode(name.bytes, sizeof name, bytes_at(text.data, MIN(text.len, NAME_DIGITS))) ||
            (is_mark &&
             !hex_decode(patient.bytes, sizeof patient, bytes_skip(text, NAME_DIGITS + 1))) ||
            (walk->only && !(is_mark && patient_key_equal(walk->only, &patient))))
            continue;
        walk->visited++;
        if (walk->visit(walk, &name, is_mark ? &patient : NULL, &fault) != ST_OK)
            st = (*err = fault).status;
    }
    closedir(folder);
    return st;
}

/* Copies a mark of version 1.0.0 to its shard. */
static enum status import_mark(const struct folder_walk *walk, const struct attachment_name *name,
                               const struct patient_key *patient, struct error *err)
{
    struct attachment_file file = {walk->store, *name,
                                   .is_founding = store_is_clustered(walk->store)};
    return patient ? mark_stored((struct pending_mark){*patient, .file = file}, err) : ST_OK;
}

static enum status clear_pending(const struct folder_walk *walk, const struct attachment_name *name,
                                 const struct patient_key *patient, struct error *err)
{
    return remove_flat(walk->store, PENDING, name, patient, err);
}

struct mark_sweep {
    struct store *store;
    attachment_judge judge;
    void *context;
    int64_t marked_by_ms; /* a later mark is left, as its upload or erasure may be going on */
    struct pending_mark *marks;
    size_t count, capacity;
    struct pending_mark *judged;
};

static enum status list_marks(struct mark_sweep *sweep, struct view *view,
                              const struct patient_key *only, struct error *err)
{
    struct key prefix;
    struct iter *iter = iter_new(view);
    iter_seek(iter, key_of_mark(&prefix, only, NULL));
    for (struct pending_mark mark = {.file.store = sweep->store};
         read_mark(iter, key_bytes(&prefix), &mark); iter_next(iter)) {
        sweep->marks = mem_grow(sweep->marks, sweep->count, &sweep->capacity, sizeof mark);
        sweep->marks[sweep->count] = mark;
        sweep->count += mark.marked_ms <= sweep->marked_by_ms;
    }
    iter_free(iter);
    return view_status(view, err);
}

/* Removes the mark or aborts it, unless it has since been removed or made again. */
static enum status decide_fate(void *context, struct txn *txn, struct error *err)
{
    const struct mark_sweep *sweep = context;
    struct pending_mark *mark = sweep->judged;
    struct key key;
    bool stands = find_mark(txn, mark, &key) && mark->marked_ms <= sweep->marked_by_ms;
    bool wanted = false;
    mark->is_aborted = false;
    if (!stands)
        return ST_OK;
    if (sweep->judge(sweep->context, txn_view(txn, patient_home(&mark->patient)), &mark->file.name,
                     &mark->patient, &wanted, err) != ST_OK)
        return err->status;
    uint8_t value[MARK_BYTES];
    mark->is_aborted = !wanted;
    struct change aborted = change_of_mark(mark, &key, value);
    if (wanted)
        txn_delete(txn, aborted.key);
    else
        txn_put(txn, aborted.key, aborted.value);
    return ST_OK;
}

static enum status sweep_marks(struct mark_sweep sweep, const struct patient_key *only,
                               struct error *err)
{
    struct snapshot snapshot;
    if (snapshot_open(sweep.store, &snapshot, err) != ST_OK)
        return err->status;
    enum status st = ST_OK;
    struct error fault;
    for (size_t i = 0; i < snapshot.count; i++)
        if ((!only || view_has_home(snapshot.views[i], patient_home(only))) &&
            list_marks(&sweep, snapshot.views[i], only, &fault) != ST_OK)
            st = (*err = fault).status;
    snapshot_close(&snapshot);
    for (size_t i = 0; i < sweep.count; i++) {
        struct pending_mark *mark = sweep.judged = &sweep.marks[i];
        if (run_unaudited(sweep.store, decide_fate, &sweep, &fault) != ST_OK ||
            (mark->is_aborted && remove_pending(mark, &fault) != ST_OK))
            st = (*err = fault).status;
    }
    free(sweep.marks);
    return st;
}

enum status attachment_files_sweep(struct store *store, const struct patient_key *only,
                                   attachment_judge judge, void *context, struct error *err)
{
    struct mark_sweep sweep = {store, judge, context, .marked_by_ms = INT64_MAX};
    if (store_is_clustered(store)) {
        sweep.marked_by_ms = only ? INT64_MAX : clock_now_ms() - UPLOAD_PATIENCE_MS;
        return sweep_marks(sweep, only, err);
    }
    struct folder_walk walk = {store, import_mark, .only = only};
    if (list_folder(&walk, PENDING, err) != ST_OK ||
        ((only || walk.visited) && sweep_marks(sweep, only, err) != ST_OK))
        return err->status;
    walk.visit = clear_pending;
    return list_folder(&walk, PENDING, err);
}

static enum status move_to_shards(const struct folder_walk *walk,
                                  const struct attachment_name *name,
                                  const struct patient_key *patient, struct error *err)
{
    struct file_source source;
    enum status st = open_flat(walk->store, name, &source, err);
    if (st == ST_OK)
        st = shard_file_write(&(struct attachment_file){walk->store, *name, source.size, true},
                              &source, err);
    file_source_close(&source);
    return st == ST_OK ? remove_flat(walk->store, NAMED, name, patient, err) : st;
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
        st = list_folder(&(struct folder_walk){store, .visit = import_mark}, PENDING, err);
        if (st == ST_OK)
            st = list_folder(&(struct folder_walk){store, .visit = clear_pending}, PENDING, err);
        if (st == ST_OK)
            st = list_folder(&(struct folder_walk){store, .visit = move_to_shards}, NAMED, err);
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
