#include "ingest/import/import_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "schema/json.h"
#include "store/files/sealed_file.h"

#define FOLDER "%s/uploads"

static char process_tag[sizeof "0123456789abcdef"];

static void choose_tag(void)
{
    snprintf(process_tag, sizeof process_tag, "%016" PRIx64, vault_random_id());
}

static const char *own_tag(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_tag);
    return process_tag;
}

static const char *file_name(const struct import_file *upload)
{
    return upload->path ? strrchr(upload->path, '/') + 1 : NULL;
}

static enum status read_spool(void *spool, void *out, size_t size, uint64_t offset,
                              struct error *err)
{
    return sealed_file_read(spool, out, size, offset, err);
}

static enum status create_named(struct store *store, struct import_file *upload, struct error *err)
{
    char *folder = mem_printf(FOLDER, store_folder(store));
    enum status st = file_make_folder(folder, err);
    upload->path = mem_printf("%s/%s-%016" PRIx64, folder, own_tag(), vault_random_id());
    free(folder);
    if (st != ST_OK)
        return st;
    int fd = open(upload->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? error_from_errno(err, errno, "could not create a file for the upload")
                  : sealed_file_create(store_vault(store), fd, bytes_of(file_name(upload)),
                                       &upload->spool, err);
}

static enum status spool(struct store *store, bool is_named, import_file_source source,
                         void *context, struct import_file *upload, struct error *err)
{
    enum status st = is_named ? create_named(store, upload, err)
                              : sealed_file_scratch(store_vault(store), store_folder(store),
                                                    &upload->spool, err);
    struct bytes piece = BYTES_NONE;
    while (st == ST_OK && (st = source(context, &piece, err)) == ST_OK && piece.len)
        st = sealed_file_append(upload->spool, piece, err);
    if (st == ST_OK)
        st = sealed_file_finish(upload->spool, false, err);
    if (st == ST_OK)
        upload->input =
            input_of_callback(read_spool, upload->spool, sealed_file_size(upload->spool));
    return st;
}

static enum status read_in_place(int fd, struct import_file *upload, struct error *err)
{
    upload->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return upload->fd < 0 ? error_from_errno(err, errno, "could not keep the file open")
                          : input_of_file(upload->fd, &upload->input, err);
}

enum status import_file_receive(struct store *store, const char *name, int fd,
                                import_file_source source, void *context,
                                struct import_file *upload, struct error *err)
{
    struct stat facts;
    bool in_place =
        fd >= 0 && fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    *upload = (struct import_file){.name = mem_printf("%s", name), .fd = -1};
    enum status st = in_place ? read_in_place(fd, upload, err)
                              : spool(store, fd < 0, source, context, upload, err);
    if (st != ST_OK)
        import_file_close(upload, false);
    return st;
}

void import_file_close(struct import_file *upload, bool stays)
{
    if (upload->path && !stays)
        unlink(upload->path); /* should power loss bring it back, the next process sweeps it */
    free(upload->path);
    free(upload->name);
    sealed_file_close(upload->spool);
    if (upload->fd >= 0)
        close(upload->fd);
}

enum status import_file_sync(struct import_file *upload, struct error *err)
{
    if (!upload->path)
        return ST_OK;
    if (fdatasync(sealed_file_source(upload->spool)->fd) != 0)
        return error_from_errno(err, errno, "could not sync the upload");
    return file_sync_parent(upload->path, err);
}

json_t *import_file_reference(const struct import_file *upload)
{
    return json_pack("{ss ss*}", "name", upload->name, "file", file_name(upload));
}

enum status import_file_reopen(struct store *store, const json_t *reference,
                               struct import_file *upload, struct error *err)
{
    struct bytes file = json_bytes(json_object_get(reference, "file"));
    struct bytes name = json_bytes(json_object_get(reference, "name"));
    if (!file.len)
        return error_set(err, ST_NOT_FOUND, "the import's files did not outlive its process");
    *upload = (struct import_file){
        .name = mem_printf("%.*s", BYTES_ARGS(name)),
        .path = mem_printf(FOLDER "/%.*s", store_folder(store), BYTES_ARGS(file)),
        .fd = -1};
    struct file_source source;
    int fd = open(upload->path, O_RDONLY | O_CLOEXEC);
    enum status st = fd < 0 ? error_from_errno(err, errno, "could not open the upload again")
                            : file_source_of_fd(fd, &source, err);
    if (fd >= 0 && st == ST_OK)
        st = sealed_file_open(store_vault(store), source, file, &upload->spool, err);
    if (st == ST_OK)
        upload->input =
            input_of_callback(read_spool, upload->spool, sealed_file_size(upload->spool));
    else
        import_file_close(upload, false);
    return st;
}

static bool is_left_over(const char *name, const json_t *spared)
{
    for (size_t i = 0; i < json_array_size(spared); i++)
        if (bytes_is(json_bytes(json_object_get(json_array_get(spared, i), "file")), name))
            return false;
    return *name != '.' && !bytes_starts_with(bytes_of(name), bytes_of(own_tag()));
}

enum status import_files_sweep(struct store *store, const json_t *spared, struct error *err)
{
    char *folder = mem_printf(FOLDER, store_folder(store));
    DIR *listing = opendir(folder);
    enum status st = listing || errno == ENOENT
                         ? ST_OK
                         : error_from_errno(err, errno, "could not list the uploads");
    for (const struct dirent *entry; listing && st == ST_OK && (entry = readdir(listing));) {
        char *path = mem_printf("%s/%s", folder, entry->d_name);
        if (is_left_over(entry->d_name, spared))
            st = file_remove(path, err);
        free(path);
    }
    if (listing)
        closedir(listing);
    free(folder);
    return st;
}
