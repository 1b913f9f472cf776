/* A workbook's XML. Checksums would turn nearly every changed archive away, so the input is the
 * parts themselves, parted by form feeds, and is zipped here. */
#include <zip.h>

#include "base/memory.h"
#include "tests/fuzz/support.h"

#define RELATION(id, type, target) \
    "<Relationship Id='" id "' Type='/" type "' Target='" target "'/>"

static void add_part(zip_t *archive, const char *name, struct bytes content)
{
    zip_source_t *source = mem_checked(zip_source_buffer(archive, content.data, content.len, 0));
    zip_int64_t index = zip_file_add(archive, name, source, 0);
    assert(index >= 0);
    zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0);
}

static void zip_parts(struct bytes parts, struct buffer *out)
{
    static const char *const names[] = {"book.xml", "styles.xml", "strings.xml", "sheet.xml"};
    zip_source_t *file = mem_checked(zip_source_buffer_create(NULL, 0, 0, NULL));
    zip_source_keep(file);
    zip_t *archive = mem_checked(zip_open_from_source(file, ZIP_TRUNCATE, NULL));
    add_part(archive, "_rels/.rels",
             bytes_of("<r>" RELATION("0", "officeDocument", "book.xml") "</r>"));
    add_part(archive, "_rels/book.xml.rels",
             bytes_of("<r>" RELATION("1", "worksheet", "sheet.xml")
                          RELATION("2", "styles", "styles.xml")
                              RELATION("3", "sharedStrings", "strings.xml") "</r>"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const uint8_t *end = parts.len ? memchr(parts.data, '\f', parts.len) : NULL;
        size_t len = end ? (size_t)(end - parts.data) : parts.len;
        add_part(archive, names[i], bytes_at(parts.data, len));
        parts = bytes_skip(parts, MIN(len + 1, parts.len));
    }
    zip_close(archive);
    zip_source_open(file);
    for (zip_int64_t got; (got = zip_source_read(file, buffer_reserve(out, 4 * KIB), 4 * KIB)) > 0;)
        out->len += (size_t)got;
    zip_source_free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer file = {0};
    zip_parts(bytes_at(data, size), &file);
    fuzz_intake(buffer_bytes(&file), "xlsx", NULL);
    buffer_free(&file);
    return 0;
}
