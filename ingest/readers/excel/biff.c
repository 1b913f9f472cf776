#include "ingest/readers/excel/biff.h"

#include <stdlib.h>

#include "ingest/readers/encoding.h"
#include "ingest/readers/excel/compound.h"

/* Record types, as MS-XLS numbers them. */
enum {
    RECORD_FORMULA = 0x0006,
    RECORD_END = 0x000A,
    RECORD_PASSWORD = 0x002F,
    RECORD_SHEET = 0x0085,
    RECORD_SHORT_NUMBERS = 0x00BD,
    RECORD_CELL_STYLE = 0x00E0,
    RECORD_MERGES = 0x00E5,
    RECORD_DIMENSIONS = 0x0200,
    RECORD_NUMBER = 0x0203,
    RECORD_BOOLEAN_OR_ERROR = 0x0205,
    RECORD_FORMULA_TEXT = 0x0207,
    RECORD_SHORT_NUMBER = 0x027E,
    RECORD_FORMAT = 0x041E,
    RECORD_BEGIN = 0x0809,
};
enum { RESULT_TEXT, RESULT_BOOLEAN, RESULT_ERROR, RESULT_EMPTY };
enum {
    CELL_STYLE_AT = 4,
    CELL_VALUE_AT = 6,
    FORMAT_GENERAL = 0,
    ID_LIMIT = 0x10000, /* of formats and of cell styles */
    VERSION_97 = 0x0600,
    CELL_LIMIT = 16 * 1024 * 1024,
};

struct scan {
    struct biff_book *book;
    struct biff_sheet *sheet; /* NULL among the records of the workbook as a whole */
    unsigned depth;
    bool version_97, awaits_text;
    iconv_t from_utf16, from_latin1;
    struct number_style *formats; /* by id */
    uint16_t *style_formats;      /* each cell style's format */
    size_t style_count;
};

enum status biff_refuse(enum status status, const char *fact, struct error *err)
{
    error_set(err, status, "the .xls workbook %s", fact);
    return error_hint(err,
                      "Open it in a spreadsheet program and save it as .xlsx, with no password.");
}

static struct biff_cell *add_cell(struct biff_sheet *sheet, struct bytes record, enum raw_kind kind)
{
    sheet->cells =
        mem_grow(sheet->cells, sheet->cell_count, &sheet->cell_capacity, sizeof *sheet->cells);
    struct biff_cell *cell = &sheet->cells[sheet->cell_count++];
    *cell = (struct biff_cell){.row = (uint16_t)little_endian_at(record, 0, 2),
                               .column = (uint16_t)little_endian_at(record, 2, 2),
                               .kind = kind};
    return cell;
}

static void add_boolean_or_error(struct biff_sheet *sheet, struct bytes record, bool error,
                                 bool truth)
{
    if (error)
        add_cell(sheet, record, RAW_ERROR)->text = bytes_of("#N/A");
    else
        add_cell(sheet, record, RAW_BOOLEAN)->text = bytes_of(truth ? "true" : "false");
}

/* Only a format's ASCII says what it shows, so any other character becomes a space. */
static void read_format(struct scan *scan, struct bytes record)
{
    size_t step = scan->version_97 && little_endian_at(record, 4, 1) & 1 ? 2 : 1;
    struct buffer code = {0};
    for (size_t at = scan->version_97 ? 5 : 3; at + step <= record.len; at += step) {
        uint64_t unit = little_endian_at(record, at, step);
        buffer_add_byte(&code, unit && unit < 0x80 ? (uint8_t)unit : ' ');
    }
    scan->formats[little_endian_at(record, 0, 2)] = spreadsheet_style_of(buffer_text(&code));
    buffer_free(&code);
}

static double double_of(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* An RkNumber: 30 bits of an integer or of a double's top, perhaps in hundredths. */
static double short_number_of(uint32_t bits)
{
    double number = bits & 2 ? (int32_t)bits >> 2 : double_of((uint64_t)(bits & ~3U) << 32);
    return bits & 1 ? number / 100 : number;
}

static uint16_t format_at(const struct scan *scan, struct bytes record, size_t style_at)
{
    return scan->style_formats[little_endian_at(record, style_at, 2)];
}

static struct biff_cell *add_number(struct scan *scan, struct bytes record, size_t style_at,
                                    double number)
{
    struct biff_cell *cell = add_cell(scan->sheet, record, RAW_NUMBER);
    cell->style = scan->formats[format_at(scan, record, style_at)];
    cell->number = number;
    return cell;
}

/* After its row and column a record has a style and a number, or a run of them. */
static void read_numbers(struct scan *scan, unsigned type, struct bytes record)
{
    size_t width = type == RECORD_NUMBER ? 8 : 4;
    scan->awaits_text = false;
    for (size_t at = CELL_STYLE_AT, n = 0; at + 2 + width <= record.len; at += 2 + width, n++) {
        uint64_t bits = little_endian_at(record, at + 2, width);
        double number = type == RECORD_NUMBER ? double_of(bits) : short_number_of((uint32_t)bits);
        if (format_at(scan, record, at) != FORMAT_GENERAL)
            add_number(scan, record, at, number)->column += (uint16_t)n;
    }
}

static void read_formula(struct scan *scan, struct bytes record)
{
    uint64_t result = little_endian_at(record, CELL_VALUE_AT, 8);
    scan->awaits_text = false;
    if (result >> 48 != 0xFFFF) {
        add_number(scan, record, CELL_STYLE_AT, double_of(result));
        return;
    }
    uint8_t type = (uint8_t)result;
    /* A text stays an error unless the record that holds it follows and can be read. */
    if (type != RESULT_EMPTY)
        add_boolean_or_error(scan->sheet, record, type != RESULT_BOOLEAN, (uint8_t)(result >> 16));
    scan->awaits_text = type == RESULT_TEXT && scan->version_97;
}

static void read_formula_text(struct scan *scan, struct bytes record)
{
    enum { TEXT_AT = 3 };
    bool wide = little_endian_at(record, 2, 1) & 1;
    size_t size = little_endian_at(record, 0, 2) << wide;
    if (!scan->awaits_text || record.len < TEXT_AT + size)
        return;
    scan->awaits_text = false;
    struct bytes stored = bytes_at(record.data + TEXT_AT, size);
    struct buffer text = {0};
    if (encoding_decode(wide ? scan->from_utf16 : scan->from_latin1, &stored, &text) &&
        !stored.len) {
        struct biff_cell *cell = &scan->sheet->cells[scan->sheet->cell_count - 1];
        cell->kind = RAW_TEXT;
        cell->text = arena_copy(&scan->book->arena, buffer_bytes(&text));
    }
    buffer_free(&text);
}

static enum status read_merges(struct biff_sheet *sheet, struct bytes record, struct error *err)
{
    enum { RANGE_BYTES = 8 };
    for (size_t at = 2; at + RANGE_BYTES <= record.len; at += RANGE_BYTES) {
        struct merged_cells merge = {(uint32_t)little_endian_at(record, at, 2) + 1,
                                     (uint32_t)little_endian_at(record, at + 2, 2) + 1,
                                     (uint32_t)little_endian_at(record, at + 4, 2)};
        if (merges_add(&sheet->merges, merge, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status read_dimensions(struct scan *scan, struct bytes record, struct error *err)
{
    size_t row_width = scan->version_97 ? 4 : 2;
    uint64_t columns = little_endian_at(record, 2 * row_width + 2, 2);
    scan->book->cells_declared += little_endian_at(record, row_width, row_width) * MAX(columns, 1);
    if (scan->book->cells_declared > CELL_LIMIT || columns > READER_COLUMN_LIMIT)
        return biff_refuse(ST_TOO_LARGE, "spans more than 16 million cells or 1,024 columns", err);
    return ST_OK;
}

static enum status add_sheet(struct biff_book *book, struct bytes record, struct error *err)
{
    if (book->sheet_count == READER_SHEET_LIMIT)
        return error_set(err, ST_TOO_LARGE, READER_MANY_SHEETS);
    book->sheets =
        mem_grow(book->sheets, book->sheet_count, &book->sheet_capacity, sizeof *book->sheets);
    book->sheets[book->sheet_count++] =
        (struct biff_sheet){.offset = little_endian_at(record, 0, 4)};
    return ST_OK;
}

static void begin_section(struct scan *scan, size_t offset, struct bytes record)
{
    if (scan->depth++)
        return; /* a chart within a sheet */
    if (!offset)
        scan->version_97 = little_endian_at(record, 0, 2) == VERSION_97;
    scan->sheet = NULL;
    scan->awaits_text = false;
    for (size_t i = 0; i < scan->book->sheet_count; i++)
        if (scan->book->sheets[i].offset == offset)
            scan->sheet = &scan->book->sheets[i];
}

static enum status read_record(struct scan *scan, unsigned type, struct bytes record,
                               struct error *err)
{
    if (type == RECORD_PASSWORD)
        return biff_refuse(ST_BAD_REQUEST, "has a password", err);
    if (type == RECORD_DIMENSIONS)
        return read_dimensions(scan, record, err);
    if (type == RECORD_FORMAT)
        read_format(scan, record);
    if (type == RECORD_CELL_STYLE && scan->style_count < ID_LIMIT)
        scan->style_formats[scan->style_count++] = (uint16_t)little_endian_at(record, 2, 2);
    if (!scan->sheet)
        return type == RECORD_SHEET ? add_sheet(scan->book, record, err) : ST_OK;
    if (scan->depth != 1)
        return ST_OK;
    if (type == RECORD_NUMBER || type == RECORD_SHORT_NUMBER || type == RECORD_SHORT_NUMBERS)
        read_numbers(scan, type, record);
    else if (type == RECORD_FORMULA)
        read_formula(scan, record);
    else if (type == RECORD_FORMULA_TEXT)
        read_formula_text(scan, record);
    else if (type == RECORD_BOOLEAN_OR_ERROR)
        add_boolean_or_error(scan->sheet, record, little_endian_at(record, CELL_VALUE_AT + 1, 1),
                             little_endian_at(record, CELL_VALUE_AT, 1));
    return type == RECORD_MERGES ? read_merges(scan->sheet, record, err) : ST_OK;
}

static enum status read_records(struct scan *scan, struct bytes records, struct error *err)
{
    enum { RECORD_HEADER_BYTES = 4 };
    for (size_t at = 0; at + RECORD_HEADER_BYTES <= records.len;) {
        unsigned type = (unsigned)little_endian_at(records, at, 2);
        struct bytes record =
            bytes_at(records.data + at + RECORD_HEADER_BYTES, little_endian_at(records, at + 2, 2));
        if (record.len > records.len - at - RECORD_HEADER_BYTES)
            break;
        if (type == RECORD_BEGIN)
            begin_section(scan, at, record);
        else if (type == RECORD_END)
            scan->depth -= scan->depth > 0;
        else if (read_record(scan, type, record, err) != ST_OK)
            return err->status;
        at += RECORD_HEADER_BYTES + record.len;
    }
    return scan->depth ? biff_refuse(ST_BAD_REQUEST, "is cut short", err) : ST_OK;
}

static int by_row(const void *a, const void *b)
{
    return ((const struct biff_cell *)a)->row - ((const struct biff_cell *)b)->row;
}

enum status biff_read(struct bytes file, struct biff_book *book, struct error *err)
{
    struct scan scan = {.book = book,
                        .from_utf16 = encoding_open(&(struct encoding){.name = "UTF-16LE"}),
                        .from_latin1 = encoding_open(&(struct encoding){.name = "ISO-8859-1"}),
                        .formats = mem_alloc(ID_LIMIT * sizeof *scan.formats),
                        .style_formats = mem_zeroed(ID_LIMIT, sizeof *scan.style_formats)};
    for (unsigned id = 0; id < ID_LIMIT; id++)
        scan.formats[id] = spreadsheet_builtin_style(id);
    struct buffer records = {0};
    enum status st =
        compound_read_workbook(file, &records)
            ? read_records(&scan, buffer_bytes(&records), err)
            : biff_refuse(ST_BAD_REQUEST, "is damaged, has a password, or is some other document",
                          err);
    for (size_t i = 0; i < book->sheet_count; i++)
        if (book->sheets[i].cell_count)
            qsort(book->sheets[i].cells, book->sheets[i].cell_count, sizeof(struct biff_cell),
                  by_row);
    buffer_free(&records);
    free(scan.formats);
    free(scan.style_formats);
    iconv_close(scan.from_utf16);
    iconv_close(scan.from_latin1);
    return st;
}

void biff_free(struct biff_book *book)
{
    for (size_t i = 0; i < book->sheet_count; i++) {
        free(book->sheets[i].cells);
        merges_free(&book->sheets[i].merges);
    }
    free(book->sheets);
    arena_free(&book->arena);
}
