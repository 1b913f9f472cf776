/* xlsx.c: Excel's workbooks. A sheet's XML is cut between rows as it is unpacked, so that each
 * thread can parse a stretch of it with a parser of its own. */
#include <ctype.h>
#include <stdlib.h>

#include "ingest/readers/excel/worksheet.h"
#include "ingest/readers/formats.h"

#define SHEET_LIMIT_BYTES (4 * (uint64_t)GIB)
#define STRETCH_LIMIT_BYTES (64 * MIB) /* of XML in which no row begins, such as its merges */
enum { PREFIX_LIMIT_BYTES = 32, PROLOGUE_LIMIT_BYTES = 4 * MIB };

struct sheet_notes {
    struct merges merges;
    uint64_t packed_bytes;
};

struct xlsx_reader {
    struct format_reader reader;
    struct package *package;
    struct xlsx_book workbook;
    struct sheet_notes *notes; /* one for each sheet */

    struct sheet_notes *current;
    uint64_t done_before_bytes;
    struct worksheet_source source;
    struct package_progress progress;
    struct buffer uncut;
    uint64_t rows_cut;
    struct worksheet_parser *threads[READER_THREADS];
};

struct row_tags {
    size_t count;
    size_t first, last; /* offsets of their "<" */
};

/* Whether the "w" at `at` ends the name in <row or <x:row, and where that tag begins. */
static bool ends_row_tag(struct bytes xml, size_t at, size_t *start)
{
    if (at < 3 || at + 1 == xml.len || memcmp(xml.data + at - 2, "ro", 2) != 0)
        return false;
    uint8_t next = xml.data[at + 1];
    if (!isspace(next) && next != '>' && next != '/')
        return false;
    *start = at - 3;
    if (xml.data[*start] == ':')
        while (*start && at - *start < PREFIX_LIMIT_BYTES && isalnum(xml.data[--*start]))
            ;
    return xml.data[*start] == '<';
}

static void find_rows_between(struct bytes xml, size_t from, size_t to, struct row_tags *tags)
{
    /* No other name in a row has a "w", so this seldom stops. */
    for (const uint8_t *w; (w = memchr(xml.data + from, 'w', to - from));) {
        size_t start;
        from = (size_t)(w - xml.data) + 1;
        if (!ends_row_tag(xml, from - 1, &start))
            continue;
        tags->first = tags->count++ ? tags->first : start;
        tags->last = start;
    }
}

/* Passes over comments and CDATA sections, whose text may look like anything. */
static struct row_tags find_rows(struct bytes xml)
{
    struct row_tags tags = {0};
    for (size_t at = 0; at < xml.len;) {
        const uint8_t *mark = memchr(xml.data + at, '!', xml.len - at);
        size_t end = mark ? (size_t)(mark - xml.data) : xml.len;
        find_rows_between(xml, at, end, &tags);
        at = end + 1;
        if (at >= xml.len || !end || xml.data[end - 1] != '<')
            continue;
        const uint8_t *close =
            memmem(xml.data + at, xml.len - at, xml.data[at] == '[' ? "]]>" : "-->", 3);
        at = close ? (size_t)(close - xml.data) : xml.len;
    }
    return tags;
}

/* Reads until `out` holds `least_rows` row tags, or the sheet ends. */
static enum status read_rows(struct xlsx_reader *xlsx, size_t wanted_bytes, size_t least_rows,
                             size_t limit_bytes, struct buffer *out, struct row_tags *tags,
                             struct error *err)
{
    *tags = (struct row_tags){0};
    while (!xlsx->progress.part_ended && tags->count < least_rows) {
        if (out->len >= limit_bytes)
            return error_set(err, ST_TOO_LARGE,
                             "the sheet has a row or other stretch of more than %zu MiB",
                             limit_bytes / MIB);
        size_t size = MIN(MAX(wanted_bytes, out->len), limit_bytes - out->len);
        if (package_read(xlsx->package, size, out, &xlsx->progress, err) != ST_OK)
            return err->status;
        *tags = find_rows(buffer_bytes(out));
    }
    return ST_OK;
}

static enum status start_sheet(struct format_reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct xlsx_reader *xlsx = (struct xlsx_reader *)reader;
    const struct xlsx_sheet *listed = &xlsx->workbook.sheets[index];
    struct sheet_notes *notes = xlsx->current = &xlsx->notes[index];
    (void)separator;
    *sheet = (struct sheet){.name = listed->name,
                            .unit = "row",
                            .dates_from_1904 = xlsx->workbook.from_1904,
                            .in_order = notes->merges.filling};
    merges_rewind(&notes->merges);
    if (!notes->merges.filling)
        notes->merges.count = 0;
    xlsx->source.merges = &notes->merges;
    xlsx->done_before_bytes = 0;
    for (size_t i = 0; i < index; i++)
        xlsx->done_before_bytes += xlsx->notes[i].packed_bytes;
    xlsx->progress = (struct package_progress){0};
    xlsx->rows_cut = 0;

    struct buffer *prologue = &xlsx->source.prologue;
    struct row_tags tags;
    prologue->len = 0;
    if (package_open_part(xlsx->package, listed->part, SHEET_LIMIT_BYTES, err) != ST_OK ||
        read_rows(xlsx, 16 * KIB, 1, PROLOGUE_LIMIT_BYTES, prologue, &tags, err) != ST_OK)
        return err->status;
    xlsx->uncut.len = 0;
    buffer_add(&xlsx->uncut, bytes_skip(buffer_bytes(prologue), tags.first));
    prologue->len = tags.first;
    return ST_OK;
}

static enum status cut_piece(struct format_reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    struct xlsx_reader *xlsx = (struct xlsx_reader *)reader;
    struct buffer *content = &piece->content;
    struct row_tags tags;
    content->len = 0;
    buffer_add(content, buffer_bytes(&xlsx->uncut));
    /* Every piece's parser reads the prologue again, which must not come to outweigh the rows. */
    wanted_bytes = MAX(wanted_bytes, xlsx->source.prologue.len);
    if (read_rows(xlsx, wanted_bytes, 2, STRETCH_LIMIT_BYTES, content, &tags, err) != ST_OK)
        return err->status;

    piece->first_number = xlsx->rows_cut + 1;
    piece->done_bytes = xlsx->done_before_bytes + xlsx->progress.done_bytes;
    piece->last = xlsx->progress.part_ended;
    if (piece->last) {
        xlsx->current->packed_bytes = xlsx->progress.done_bytes;
        return ST_OK;
    }
    xlsx->uncut.len = 0;
    buffer_add(&xlsx->uncut, bytes_skip(buffer_bytes(content), tags.last));
    content->len = tags.last;
    xlsx->rows_cut += tags.count - 1;
    return ST_OK;
}

static enum status parse_piece(struct format_reader *reader, size_t thread,
                               const struct piece *piece, struct row_visitor *visitor,
                               struct error *err)
{
    struct xlsx_reader *xlsx = (struct xlsx_reader *)reader;
    if (!xlsx->threads[thread])
        xlsx->threads[thread] = worksheet_parser_new();
    return worksheet_parse(xlsx->threads[thread], &xlsx->source, piece, visitor, err);
}

static bool found_merged_rows(struct format_reader *reader, uint64_t header_row)
{
    return merges_settle(&((struct xlsx_reader *)reader)->current->merges, header_row);
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct format_reader **reader, struct error *err)
{
    struct xlsx_reader *xlsx = mem_zeroed(1, sizeof *xlsx);
    (void)encoding;
    xlsx->source.workbook = &xlsx->workbook;
    *reader = &xlsx->reader;
    if (package_open(input, &xlsx->package, err) != ST_OK ||
        xlsx_book_load(&xlsx->workbook, xlsx->package, err) != ST_OK)
        return err->status;
    xlsx->reader.sheet_count = xlsx->workbook.sheet_count;
    xlsx->notes = mem_zeroed(xlsx->reader.sheet_count, sizeof *xlsx->notes);
    return ST_OK;
}

static void close_reader(struct format_reader *reader)
{
    struct xlsx_reader *xlsx = (struct xlsx_reader *)reader;
    for (size_t i = 0; i < COUNT_OF(xlsx->threads); i++)
        worksheet_parser_free(xlsx->threads[i]);
    for (size_t i = 0; i < reader->sheet_count; i++)
        merges_free(&xlsx->notes[i].merges);
    free(xlsx->notes);
    buffer_free(&xlsx->source.prologue);
    buffer_free(&xlsx->uncut);
    xlsx_book_free(&xlsx->workbook);
    package_close(xlsx->package);
    free(xlsx);
}

static bool recognises(struct bytes head)
{
    return bytes_starts_with(head, bytes_of("PK\3\4"));
}

const struct file_format format_xlsx = {
    .name = "xlsx",
    .tabular = true,
    .recognises = recognises,
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .found_merged_rows = found_merged_rows,
    .close = close_reader,
};
