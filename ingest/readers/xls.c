/* xls.c: Excel 97 to 2003 workbooks. FreeXL reads one whole into memory, so a sheet is one piece.
 */
#include <errno.h>
#include <freexl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/text.h"
#include "ingest/readers/formats.h"
#include "ingest/readers/spreadsheet.h"

#define FILE_LIMIT_BYTES (128 * MIB)
#define RESAVE_HINT "Open it in a spreadsheet program and save it as .xlsx, with no password."
enum { COPY_BYTES = 256 * KIB };

struct xls_reader {
    struct reader reader;
    const void *book;
    uint64_t size_bytes;
    bool from_1904;
    struct arena row_arena;
    struct raw cells[READER_COLUMN_LIMIT];
};

static enum status refuse_book(const char *fact, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "the .xls workbook %s", fact);
    return error_hint(err, RESAVE_HINT);
}

static struct raw raw_of_cell(const FreeXL_CellValue *cell, struct arena *arena)
{
    switch (cell->type) {
    case FREEXL_CELL_INT:
        return (struct raw){.kind = RAW_NUMBER,
                            .text = bytes_of(arena_printf(arena, "%d", cell->value.int_value))};
    case FREEXL_CELL_DOUBLE:
        return (struct raw){.kind = RAW_NUMBER,
                            .text =
                                bytes_of(arena_printf(arena, "%.15g", cell->value.double_value))};
    case FREEXL_CELL_TEXT:
    case FREEXL_CELL_SST_TEXT:
        return (struct raw){.kind = RAW_TEXT, .text = bytes_of(cell->value.text_value)};
    case FREEXL_CELL_DATE:
    case FREEXL_CELL_DATETIME:
    case FREEXL_CELL_TIME:
        return (struct raw){.kind = RAW_DATE, .text = bytes_of(cell->value.text_value)};
    default:
        return (struct raw){.kind = RAW_NULL};
    }
}

static enum status parse_piece(struct reader *reader, size_t lane, const struct piece *piece,
                               struct row_visitor *visitor, struct error *err)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    unsigned row_count;
    unsigned short column_count;
    (void)lane, (void)piece;
    if (freexl_worksheet_dimensions(xls->book, &row_count, &column_count) != FREEXL_OK ||
        column_count > READER_COLUMN_LIMIT)
        return refuse_book("is damaged", err);
    for (unsigned index = 0; index < row_count && !visitor->satisfied; index++) {
        struct sheet_row row = {.number = index + 1, .cells = xls->cells};
        arena_reset(&xls->row_arena);
        for (unsigned short column = 0; column < column_count; column++) {
            FreeXL_CellValue cell;
            if (freexl_get_cell_value(xls->book, index, column, &cell) != FREEXL_OK)
                return refuse_book("is damaged", err);
            xls->cells[column] = raw_of_cell(&cell, &xls->row_arena);
            if (!text_is_utf8(xls->cells[column].text))
                return refuse_book("holds text in an encoding that it does not name", err);
            if (xls->cells[column].text.len)
                row.cell_count = column + 1U;
        }
        if (visitor->visit(visitor, &row, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status cut_piece(struct reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    (void)wanted_bytes, (void)err;
    piece->done_bytes = ((struct xls_reader *)reader)->size_bytes;
    piece->last = true;
    return ST_OK;
}

static enum status start_sheet(struct reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    (void)separator;
    *sheet = (struct sheet){.unit = "row", .dates_from_1904 = xls->from_1904};
    if (freexl_select_active_worksheet(xls->book, (unsigned short)index) != FREEXL_OK ||
        freexl_get_worksheet_name(xls->book, (unsigned short)index, &sheet->name) != FREEXL_OK ||
        !sheet->name || !text_is_utf8(bytes_of(sheet->name)))
        return refuse_book("is damaged", err);
    return ST_OK;
}

static enum status copy_input(const struct input *input, int fd, struct error *err)
{
    uint8_t *block = mem_alloc(COPY_BYTES);
    enum status st = ST_OK;
    for (uint64_t offset = 0; st == ST_OK && offset < input->size_bytes; offset += COPY_BYTES) {
        size_t size = MIN(input->size_bytes - offset, COPY_BYTES);
        st = input_read(input, block, size, offset, err);
        if (st == ST_OK)
            st = file_write(fd, bytes_at(block, size), "the workbook's copy", err);
    }
    free(block);
    return st;
}

/* FreeXL opens only paths. It gets one to a copy in memory, so no disk sees a sealed upload. */
static enum status load_book(struct xls_reader *xls, const struct input *input, struct error *err)
{
    int fd = memfd_create("workbook", MFD_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not hold the workbook in memory");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    enum status st = copy_input(input, fd, err);
    if (st == ST_OK && freexl_open(path, &xls->book) != FREEXL_OK)
        st = refuse_book("is damaged, has a password, or is some other document", err);
    close(fd);
    return st;
}

static unsigned fact_of(const struct xls_reader *xls, unsigned short what)
{
    unsigned fact;
    return freexl_get_info(xls->book, what, &fact) == FREEXL_OK ? fact : FREEXL_UNKNOWN;
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct reader **reader, struct error *err)
{
    struct xls_reader *xls = mem_zeroed(1, sizeof *xls);
    (void)encoding;
    xls->reader.format = &format_xls;
    xls->size_bytes = input->size_bytes;
    *reader = &xls->reader;
    if (input->size_bytes > FILE_LIMIT_BYTES) {
        error_set(err, ST_TOO_LARGE, "the .xls workbook is larger than %zu MiB",
                  FILE_LIMIT_BYTES / MIB);
        return error_hint(err, RESAVE_HINT);
    }
    if (load_book(xls, input, err) != ST_OK)
        return err->status;
    if (fact_of(xls, FREEXL_BIFF_PASSWORD) == FREEXL_BIFF_OBFUSCATED)
        return refuse_book("has a password", err);
    xls->from_1904 = fact_of(xls, FREEXL_BIFF_DATEMODE) == FREEXL_BIFF_DATEMODE_1904;
    xls->reader.sheet_count = fact_of(xls, FREEXL_BIFF_SHEET_COUNT);
    if (xls->reader.sheet_count > READER_SHEET_LIMIT)
        return error_set(err, ST_TOO_LARGE, READER_MANY_SHEETS);
    return xls->reader.sheet_count ? ST_OK : refuse_book("has no sheet that can be read", err);
}

static void close_reader(struct reader *reader)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    if (xls->book)
        freexl_close(xls->book);
    arena_free(&xls->row_arena);
    free(xls);
}

static bool recognises(struct bytes head)
{
    return bytes_starts_with(head, bytes_of("\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"));
}

const struct format format_xls = {
    .name = "xls",
    .tabular = true,
    .recognises = recognises,
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .close = close_reader,
};
