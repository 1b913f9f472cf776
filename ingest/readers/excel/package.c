#include "ingest/readers/excel/package.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zip.h>

#include "base/budget.h"
#include "base/memory.h"
#include "ingest/readers/excel/number_formats.h"

/* Real sheets unpack to between 5 and 30 times their size. */
#define UNPACKED_ALLOWANCE_BYTES (64 * MIB)
enum { UNPACKED_RATIO_LIMIT = 200 };

/* libzip keeps the archive's directory on its own heap, at several times its size. */
#define DIRECTORY_LIMIT_BYTES (4 * MIB)
enum { DIRECTORY_HEAP_RATIO = 6 };

struct package {
    const struct input *input;
    uint64_t offset;
    struct error read_error; /* the input's own, which libzip would reduce to a code */
    zip_error_t source_error;
    zip_t *archive;
    uint64_t directory_bytes; /* read while it was being opened */
    size_t library_bytes;     /* taken from the allowance */

    zip_file_t *part;
    zip_stat_t part_stat;
    uint64_t part_read_bytes;
};

static zip_int64_t read_source(struct package *package, void *out, zip_uint64_t wanted)
{
    size_t size = MIN(wanted, package->input->size_bytes - package->offset);
    struct error *err = &package->read_error;
    package->directory_bytes += package->archive ? 0 : size;
    enum status st = package->directory_bytes > DIRECTORY_LIMIT_BYTES
                         ? error_set(err, ST_TOO_LARGE, "the workbook has too many parts")
                         : input_read(package->input, out, size, package->offset, err);
    if (st != ST_OK) {
        zip_error_set(&package->source_error, ZIP_ER_READ, 0);
        return -1;
    }
    package->offset += size;
    return (zip_int64_t)size;
}

static zip_int64_t serve_source(void *context, void *data, zip_uint64_t len,
                                zip_source_cmd_t command)
{
    struct package *package = context;
    switch (command) {
    case ZIP_SOURCE_OPEN:
        package->offset = 0;
        return 0;
    case ZIP_SOURCE_READ:
        return read_source(package, data, len);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t offset = zip_source_seek_compute_offset(
            package->offset, package->input->size_bytes, data, len, &package->source_error);
        if (offset < 0)
            return -1;
        package->offset = (uint64_t)offset;
        return 0;
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)package->offset;
    case ZIP_SOURCE_STAT: {
        zip_stat_t *stat = data;
        zip_stat_init(stat);
        stat->size = package->input->size_bytes;
        stat->valid = ZIP_STAT_SIZE;
        return sizeof *stat;
    }
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&package->source_error, data, len);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
        return 0;
    }
}

static enum status refuse_damage(struct package *package, const char *cause, struct error *err)
{
    if (package->read_error.status != ST_OK) {
        *err = package->read_error;
        return err->status;
    }
    return spreadsheet_refuse_damage(cause, err);
}

static enum status check_unpacked_size(struct package *package, struct error *err)
{
    uint64_t left = UNPACKED_ALLOWANCE_BYTES + UNPACKED_RATIO_LIMIT * package->input->size_bytes;
    zip_int64_t count = zip_get_num_entries(package->archive, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        zip_stat_t stat;
        if (zip_stat_index(package->archive, (zip_uint64_t)i, 0, &stat) != 0)
            return refuse_damage(package, zip_strerror(package->archive), err);
        if (stat.size > left)
            return error_set(err, ST_TOO_LARGE,
                             "the workbook unpacks to more than %d times its size",
                             UNPACKED_RATIO_LIMIT);
        left -= stat.size;
    }
    return ST_OK;
}

enum status package_open(const struct input *input, struct package **opened, struct error *err)
{
    struct package *package = *opened = mem_zeroed(1, sizeof *package);
    package->input = input;
    /* It makes room for as many parts as the archive declares, if a file of this size could. */
    if (allowance_check_room(input->size_bytes, err) != ST_OK)
        return err->status;
    zip_error_t failure;
    zip_error_init(&failure);
    zip_source_t *source = mem_checked(zip_source_function_create(serve_source, package, &failure));
    package->archive = zip_open_from_source(source, ZIP_RDONLY, &failure);
    enum status st = package->archive ? check_unpacked_size(package, err)
                                      : refuse_damage(package, zip_error_strerror(&failure), err);
    if (!package->archive)
        zip_source_free(source);
    size_t heap_bytes = package->directory_bytes * DIRECTORY_HEAP_RATIO;
    if (st == ST_OK)
        st = allowance_take(allowance_current(), RESOURCE_MEMORY, heap_bytes, err);
    package->library_bytes = st == ST_OK ? heap_bytes : 0;
    zip_error_fini(&failure);
    return st;
}

static void close_part(struct package *package)
{
    if (package->part)
        zip_fclose(package->part);
    package->part = NULL;
}

void package_close(struct package *package)
{
    if (!package)
        return;
    close_part(package);
    if (package->archive)
        zip_discard(package->archive);
    allowance_give_back(allowance_current(), RESOURCE_MEMORY, package->library_bytes);
    free(package);
}

bool package_has_part(struct package *package, const char *name)
{
    return zip_name_locate(package->archive, name, ZIP_FL_NOCASE) >= 0;
}

enum status package_open_part(struct package *package, const char *name, uint64_t limit_bytes,
                              struct error *err)
{
    close_part(package);
    package->part_read_bytes = 0;
    if (zip_stat(package->archive, name, ZIP_FL_NOCASE, &package->part_stat) != 0)
        return refuse_damage(package, "a part is missing", err);
    if (package->part_stat.size > limit_bytes)
        return error_set(err, ST_TOO_LARGE,
                         "a part of the workbook unpacks to more than its limit of %" PRIu64 " MiB",
                         limit_bytes / MIB);
    package->part = zip_fopen_index(package->archive, package->part_stat.index, 0);
    return package->part ? ST_OK : refuse_damage(package, zip_strerror(package->archive), err);
}

enum status package_read(struct package *package, size_t size, struct buffer *out,
                         struct package_progress *progress, struct error *err)
{
    const zip_stat_t *stat = &package->part_stat;
    if (allowance_check(err) != ST_OK)
        return err->status;
    zip_int64_t got = zip_fread(package->part, buffer_reserve(out, size), size);
    if (got < 0)
        return refuse_damage(package, zip_file_strerror(package->part), err);
    out->len += (size_t)got;
    package->part_read_bytes += (uint64_t)got;
    /* libzip does not hold a part to the size that it declares, and every limit rests on that. */
    if (package->part_read_bytes > stat->size)
        return refuse_damage(package, "a part is larger than it declares", err);

    double share = stat->size ? (double)package->part_read_bytes / (double)stat->size : 1;
    uint64_t packed_bytes = MIN(stat->comp_size, package->input->size_bytes);
    progress->done_bytes = (uint64_t)(share * (double)packed_bytes);
    progress->part_ended = !got;
    return ST_OK;
}
