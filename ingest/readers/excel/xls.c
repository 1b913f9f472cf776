/* xls.c: the rows of an .xls workbook. It is read whole into memory, so a sheet is one piece. */
#include <stdlib.h>

#include "ingest/readers/excel/biff.h"
#include "ingest/readers/formats.h"

struct xls_reader {
    struct format_reader reader;
    struct biff_book book;
    struct biff_sheet *sheet;
    uint64_t size_bytes;
    struct arena row_arena;
    struct buffer number;
    struct raw cells[READER_COLUMN_LIMIT];
};

static struct raw raw_of_cell(struct xls_reader *xls, const struct biff_cell *cell)
{
    if (cell->kind != RAW_NUMBER)
        return (struct raw){.kind = cell->kind, .text = cell->text};
    xls->number.len = 0;
    buffer_printf(&xls->number, "%.15g", cell->number);
    enum raw_kind kind = spreadsheet_show_number(cell->style, xls->book.from_1904, &xls->number, 0);
    return (struct raw){.kind = kind,
                        .text = arena_copy(&xls->row_arena, buffer_bytes(&xls->number))};
}

static enum status parse_piece(struct format_reader *reader, size_t thread,
                               const struct piece *piece, struct row_visitor *visitor,
                               struct error *err)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    struct biff_sheet *sheet = xls->sheet;
    size_t next = 0;
    (void)thread, (void)piece;
    for (size_t index = 0; index < sheet->row_count && !visitor->satisfied; index++) {
        struct sheet_row row = {index + 1, xls->cells, sheet->column_count, NULL};
        arena_reset(&xls->row_arena);
        memset(xls->cells, 0, sheet->column_count * sizeof *xls->cells);
        for (; next < sheet->cell_count && sheet->cells[next].row == index; next++)
            xls->cells[sheet->cells[next].column] = raw_of_cell(xls, &sheet->cells[next]);
        while (row.cell_count && !xls->cells[row.cell_count - 1].text.len)
            row.cell_count--;
        row.cell_count = merges_fill(&sheet->merges, row.number, xls->cells, row.cell_count);
        if (visitor->visit(visitor, &row, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static bool found_merged_rows(struct format_reader *reader, uint64_t header_row)
{
    return merges_settle(&((struct xls_reader *)reader)->sheet->merges, header_row);
}

static enum status cut_piece(struct format_reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    (void)wanted_bytes, (void)err;
    piece->done_bytes = ((struct xls_reader *)reader)->size_bytes;
    piece->last = true;
    return ST_OK;
}

static enum status start_sheet(struct format_reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    (void)separator, (void)err;
    xls->sheet = &xls->book.sheets[index];
    merges_rewind(&xls->sheet->merges);
    *sheet = (struct sheet){
        .name = xls->sheet->name, .unit = "row", .dates_from_1904 = xls->book.from_1904};
    return ST_OK;
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct format_reader **reader, struct error *err)
{
    struct xls_reader *xls = mem_zeroed(1, sizeof *xls);
    (void)encoding;
    xls->size_bytes = input->size_bytes;
    *reader = &xls->reader;
    enum status st = biff_read(input, &xls->book, err);
    xls->reader.sheet_count = xls->book.sheet_count;
    return st;
}

static void close_reader(struct format_reader *reader)
{
    struct xls_reader *xls = (struct xls_reader *)reader;
    biff_free(&xls->book);
    arena_free(&xls->row_arena);
    buffer_free(&xls->number);
    free(xls);
}

static bool recognises(struct bytes head)
{
    return bytes_starts_with(head, bytes_of("\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"));
}

const struct file_format format_xls = {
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
