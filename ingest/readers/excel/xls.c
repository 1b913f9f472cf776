/* xls.c: Excel 97 to 2003 workbooks. FreeXL reads one whole into memory, so a sheet is one piece.
 */
#include <errno.h>
#include <freexl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/text.h"
#include "ingest/readers/excel/biff.h"
#include "ingest/readers/formats.h"

#define FILE_LIMIT_BYTES (128 * MIB)

/* What reading takes, as multiples of the file's size; and FreeXL's room for a cell, filled or not.
 */
enum { OWN_HEAP_RATIO = 4, LIBRARY_HEAP_RATIO = 4, LIBRARY_CELL_BYTES = 16 };

struct xls_reader {
    struct reader reader;
    const void *book;     /* FreeXL's */
    size_t library_bytes; /* taken from the allowance for it */
    struct biff_book rest;
    struct biff_sheet *sheet;
    size_t next_cell; /* of `sheet` */
    uint64_t size_bytes;
    bool from_1904;
    struct arena row_arena;
    struct buffer number;
    struct raw cells[READER_COLUMN_LIMIT];
};

static enum status refuse_damage(struct error *err)
{
    return biff_refuse(ST_BAD_REQUEST, "is damaged", err);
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
        /* It stays an error only if biff.c has not read the number. */
        return (struct raw){.kind = RAW_ERROR, .text = bytes_of("#N/A")};
    default:
        return (struct raw){.kind = RAW_NULL};
    }
}

static struct raw raw_of_rest(struct xls_reader *xls, const struct biff_cell *cell)
{
    if (cell->kind != RAW_NUMBER)
        return (struct raw){.kind = cell->kind, .text = cell->text};
    xls->number.len = 0;
    buffer_printf(&xls->number, "%.15g", cell->number);
    enum raw_kind kind = spreadsheet_show_number(cell->style, xls->from_1904, &xls->number, 0);
    return (struct raw){.kind = kind,
                        .text = arena_copy(&xls->row_arena, buffer_bytes(&xls->number))};
}

static enum status read_row(struct xls_reader *xls, unsigned index, unsigned short column_count,
                            struct sheet_row *row, struct error *err)
{
    const struct biff_sheet *sheet = xls->sheet;
    arena_reset(&xls->row_arena);
    for (unsigned short column = 0; column < column_count; column++) {
        FreeXL_CellValue cell;
        if (freexl_get_cell_value(xls->book, index, column, &cell) != FREEXL_OK)
            return refuse_damage(err);
        xls->cells[column] = raw_of_cell(&cell, &xls->row_arena);
        if (!text_is_utf8(xls->cells[column].text))
            return biff_refuse(ST_BAD_REQUEST, "holds text in an encoding it does not name", err);
    }
    for (; xls->next_cell < sheet->cell_count; xls->next_cell++) {
        const struct biff_cell *cell = &sheet->cells[xls->next_cell];
        if (cell->row != index)
            break;
        if (cell->column >= column_count)
            return refuse_damage(err);
        xls->cells[cell->column] = raw_of_rest(xls, cell);
    }
    *row = (struct sheet_row){.number = index + 1, .cells = xls->cells, .cell_count = column_count};
    while (row->cell_count && !xls->cells[row->cell_count - 1].text.len)
        row->cell_count--;
    row->cell_count = merges_fill(&xls->sheet->merges, row->number, xls->cells, row->cell_count);
    return ST_OK;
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
        return refuse_damage(err);
    for (unsigned index = 0; index < row_count && !visitor->satisfied; index++) {
        struct sheet_row row;
        if (read_row(xls, index, column_count, &row, err) != ST_OK ||
            visitor->visit(visitor, &row, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static bool found_merged_rows(struct reader *reader, uint64_t header_row)
{
    return merges_settle(&((struct xls_reader *)reader)->sheet->merges, header_row);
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
    xls->sheet = &xls->rest.sheets[index];
    xls->next_cell = 0;
    merges_rewind(&xls->sheet->merges);
    *sheet = (struct sheet){.unit = "row", .dates_from_1904 = xls->from_1904};
    if (freexl_select_active_worksheet(xls->book, (unsigned short)index) != FREEXL_OK ||
        freexl_get_worksheet_name(xls->book, (unsigned short)index, &sheet->name) != FREEXL_OK ||
        !sheet->name || !text_is_utf8(bytes_of(sheet->name)))
        return refuse_damage(err);
    return ST_OK;
}

/* FreeXL opens only paths. It gets one to a copy in memory, so no disk sees a sealed upload. */
static enum status open_copy(struct xls_reader *xls, struct bytes file, struct error *err)
{
    int fd = memfd_create("workbook", MFD_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not hold the workbook in memory");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    enum status st = file_write(fd, file, "the workbook's copy", err);
    if (st == ST_OK && freexl_open(path, &xls->book) != FREEXL_OK)
        st = refuse_damage(err);
    close(fd);
    return st;
}

static enum status load_book(struct xls_reader *xls, const struct input *input, struct error *err)
{
    if (input->size_bytes > FILE_LIMIT_BYTES)
        return biff_refuse(ST_TOO_LARGE, "is larger than 128 MiB", err);
    if (allowance_check_room(OWN_HEAP_RATIO * input->size_bytes, err) != ST_OK)
        return err->status;
    struct buffer file = {0};
    enum status st =
        input_read(input, buffer_extend(&file, input->size_bytes), input->size_bytes, 0, err);
    if (st == ST_OK)
        st = biff_read(buffer_bytes(&file), &xls->rest, err);
    size_t heap_bytes =
        LIBRARY_HEAP_RATIO * input->size_bytes + LIBRARY_CELL_BYTES * xls->rest.cells_declared;
    if (st == ST_OK)
        st = allowance_take(allowance_current(), RESOURCE_MEMORY, heap_bytes, err);
    xls->library_bytes = st == ST_OK ? heap_bytes : 0;
    if (st == ST_OK)
        st = open_copy(xls, buffer_bytes(&file), err);
    buffer_free(&file);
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
    if (load_book(xls, input, err) != ST_OK)
        return err->status;
    xls->from_1904 = fact_of(xls, FREEXL_BIFF_DATEMODE) == FREEXL_BIFF_DATEMODE_1904;
    if (!xls->rest.sheet_count || xls->rest.sheet_count != fact_of(xls, FREEXL_BIFF_SHEET_COUNT))
        return refuse_damage(err);
    xls->reader.sheet_count = xls->rest.sheet_count;
    return ST_OK;
}

static void close_reader(struct reader *reader)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    if (xls->book)
        freexl_close(xls->book);
    biff_free(&xls->rest);
    arena_free(&xls->row_arena);
    buffer_free(&xls->number);
    allowance_give_back(allowance_current(), RESOURCE_MEMORY, xls->library_bytes);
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
    .found_merged_rows = found_merged_rows,
    .close = close_reader,
};
