#include "ingest/readers/excel/compound.h"

#include <ctype.h>

#include "ingest/readers/input.h"

enum {
    HEADER_SECTOR_SHIFT = 30,
    HEADER_TABLE_SECTORS = 44,
    HEADER_DIRECTORY = 48,
    HEADER_SMALL_TABLE = 60,
    HEADER_MORE_TABLE_LIST = 68,
    HEADER_TABLE_LIST = 76,
    HEADER_BYTES = 512,

    ENTRY_START = 116,
    ENTRY_SIZE = 120,
    ENTRY_BYTES = 128,

    SMALL_SECTOR_BYTES = 64,
    SMALL_STREAM_LIMIT_BYTES = 4096, /* shorter streams are kept in small sectors */
    LINK_BYTES = 4,
};
#define END_OF_CHAIN UINT32_C(0xFFFFFFFE)

/* Sectors, and the table that gives each one's successor. */
struct volume {
    struct bytes sectors;
    size_t sector_bytes;
    struct buffer links;
};

static uint32_t word_at(struct bytes b, size_t offset)
{
    return (uint32_t)little_endian_at(b, offset, LINK_BYTES);
}

/* Nothing if it does not exist. The last one may be short. */
static struct bytes sector_of(const struct volume *volume, uint32_t sector)
{
    uint64_t offset = (uint64_t)sector * volume->sector_bytes;
    if (offset >= volume->sectors.len)
        return BYTES_NONE;
    return bytes_at(volume->sectors.data + offset,
                    MIN(volume->sector_bytes, volume->sectors.len - offset));
}

static bool read_chain(const struct volume *volume, uint32_t sector, struct buffer *out)
{
    while (sector < END_OF_CHAIN) {
        struct bytes content = sector_of(volume, sector);
        /* A chain that outgrows its volume is a loop. */
        if (!content.len || out->len >= volume->sectors.len)
            return false;
        buffer_add(out, content);
        sector = word_at(buffer_bytes(&volume->links), (size_t)sector * LINK_BYTES);
    }
    return true;
}

/* The header lists the table's first sectors, and a chain of further lists the rest. */
static bool read_links(struct bytes file, struct volume *volume)
{
    struct bytes list = bytes_at(file.data + HEADER_TABLE_LIST, HEADER_BYTES - HEADER_TABLE_LIST);
    uint32_t next_list = word_at(file, HEADER_MORE_TABLE_LIST);
    for (uint32_t left = word_at(file, HEADER_TABLE_SECTORS); left; left--) {
        if (!list.len) {
            list = sector_of(volume, next_list);
            if (list.len != volume->sector_bytes)
                return false;
            next_list = word_at(list, list.len - LINK_BYTES);
            list.len -= LINK_BYTES;
        }
        struct bytes links = sector_of(volume, word_at(list, 0));
        if (!links.len || volume->links.len >= file.len)
            return false;
        buffer_add(&volume->links, links);
        list = bytes_skip(list, LINK_BYTES);
    }
    return true;
}

static struct bytes find_entry(struct bytes directory, const char *name)
{
    for (; directory.len >= ENTRY_BYTES; directory = bytes_skip(directory, ENTRY_BYTES)) {
        size_t same = 0;
        while (name[same] && tolower(directory.data[2 * same]) == name[same])
            same++;
        if (!name[same] && !directory.data[2 * same])
            return bytes_at(directory.data, ENTRY_BYTES);
    }
    return BYTES_NONE;
}

static bool read_stream(struct bytes file, const struct volume *volume, struct bytes directory,
                        struct bytes entry, struct buffer *out)
{
    if (word_at(entry, ENTRY_SIZE) >= SMALL_STREAM_LIMIT_BYTES)
        return read_chain(volume, word_at(entry, ENTRY_START), out);
    /* The first entry's stream is the volume of small sectors. */
    struct buffer sectors = {0};
    struct volume small = {.sector_bytes = SMALL_SECTOR_BYTES};
    bool read = read_chain(volume, word_at(directory, ENTRY_START), &sectors) &&
                read_chain(volume, word_at(file, HEADER_SMALL_TABLE), &small.links);
    small.sectors = buffer_bytes(&sectors);
    read = read && read_chain(&small, word_at(entry, ENTRY_START), out);
    buffer_free(&sectors);
    buffer_free(&small.links);
    return read;
}

bool compound_read_workbook(struct bytes file, struct buffer *out)
{
    uint64_t shift = little_endian_at(file, HEADER_SECTOR_SHIFT, 2);
    if ((shift != 9 && shift != 12) || file.len < (size_t)1 << shift)
        return false;
    struct volume volume = {bytes_skip(file, (size_t)1 << shift), (size_t)1 << shift, {0}};
    struct buffer directory = {0};
    bool read = read_links(file, &volume) &&
                read_chain(&volume, word_at(file, HEADER_DIRECTORY), &directory);
    struct bytes entry = find_entry(buffer_bytes(&directory), "workbook");
    if (!entry.len)
        entry = find_entry(buffer_bytes(&directory), "book");
    read = read && entry.len && read_stream(file, &volume, buffer_bytes(&directory), entry, out) &&
           out->len >= word_at(entry, ENTRY_SIZE);
    if (read)
        out->len = word_at(entry, ENTRY_SIZE);
    buffer_free(&directory);
    buffer_free(&volume.links);
    return read;
}
