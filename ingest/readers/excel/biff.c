#include "ingest/readers/excel/biff.h"

#include <stdlib.h>

#include "base/budget.h"
#include "ingest/readers/encoding.h"
#include "ingest/readers/excel/compound.h"

#define FILE_LIMIT_BYTES (128 * MIB)

/* Record types, as MS-XLS numbers them. */
enum {
    RECORD_FORMULA = 0x0006,
    RECORD_END = 0x000A,
    RECORD_DATE_SYSTEM = 0x0022,
    RECORD_PASSWORD = 0x002F,
    RECORD_CONTINUE = 0x003C,
    RECORD_CODE_PAGE = 0x0042,
    RECORD_WRITER = 0x005C,
    RECORD_SHEET = 0x0085,
    RECORD_SHORT_NUMBERS = 0x00BD,
    RECORD_RICH_TEXT = 0x00D6,
    RECORD_CELL_STYLE = 0x00E0,
    RECORD_MERGES = 0x00E5,
    RECORD_SHARED_TEXTS = 0x00FC,
    RECORD_SHARED_TEXT = 0x00FD,
    RECORD_DIMENSIONS = 0x0200,
    RECORD_NUMBER = 0x0203,
    RECORD_TEXT = 0x0204,
    RECORD_BOOLEAN_OR_ERROR = 0x0205,
    RECORD_FORMULA_TEXT = 0x0207,
    RECORD_SHORT_NUMBER = 0x027E,
    RECORD_FORMAT = 0x041E,
    RECORD_BEGIN = 0x0809,
};
enum { RESULT_TEXT, RESULT_BOOLEAN, RESULT_ERROR, RESULT_EMPTY };
enum { TEXT_IS_WIDE = 1, TEXT_HAS_PHONETICS = 4, TEXT_HAS_FONTS = 8 };
enum {
    RECORD_HEADER_BYTES = 4,
    FORMAT_GENERAL = 0,
    ID_LIMIT = 0x10000, /* of formats and of cell styles */
    VERSION_97 = 0x0600,
    CELL_LIMIT = 16 * 1024 * 1024,
    HEAP_RATIO = 8, /* the memory that reading takes, as a multiple of the file's size */
};

struct biff_parser {
    struct bytes record; /* what is left of the record in hand */
    struct bytes rest;   /* the records after it */
    struct error error;  /* the first fault, which ends the parse */

    struct biff_book *book;
    struct biff_sheet *sheet; /* NULL among the records of the workbook as a whole */
    unsigned depth;           /* a chart within a sheet is at depth 2 */
    bool version_97, awaits_text, is_by_libreoffice;
    iconv_t from_utf16, from_code_page;
    struct buffer stored, decoded; /* the text in hand */
    struct bytes *shared_texts;
    size_t shared_count, shared_capacity, style_count;
    struct number_style formats[ID_LIMIT]; /* by id */
    uint16_t style_formats[ID_LIMIT];      /* each cell style's format */
};

static bool is_sound(const struct biff_parser *parser)
{
    return parser->error.status == ST_OK;
}

static void refuse(struct biff_parser *parser, enum status status, const char *fact)
{
    if (!is_sound(parser))
        return;
    error_set(&parser->error, status, "the .xls workbook %s", fact);
    error_hint(&parser->error,
               "Open it in a spreadsheet program and save it as .xlsx, with no password.");
}

/* False, after the last whole record. */
static bool next_record(struct biff_parser *parser, unsigned *type)
{
    size_t size = little_endian_at(parser->rest, 2, 2);
    if (parser->rest.len < RECORD_HEADER_BYTES + size)
        return false;
    *type = (unsigned)little_endian_at(parser->rest, 0, 2);
    parser->record = bytes_at(parser->rest.data + RECORD_HEADER_BYTES, size);
    parser->rest = bytes_skip(parser->rest, RECORD_HEADER_BYTES + size);
    return true;
}

/* Whether there is more to read. A long record goes on in the CONTINUE records that follow it. */
static bool has_more(struct biff_parser *parser)
{
    unsigned type;
    while (!parser->record.len && little_endian_at(parser->rest, 0, 2) == RECORD_CONTINUE &&
           next_record(parser, &type))
        continue;
    return parser->record.len && is_sound(parser);
}

/* Takes `size` bytes, and returns the first eight as a little-endian number. */
static uint64_t take(struct biff_parser *parser, size_t size)
{
    uint64_t number = 0;
    size_t taken = 0;
    for (; taken < size && has_more(parser); taken++) {
        if (taken < sizeof number)
            number |= (uint64_t)*parser->record.data << 8 * taken;
        parser->record = bytes_skip(parser->record, 1);
    }
    if (taken < size)
        refuse(parser, ST_BAD_REQUEST, "is damaged");
    return number;
}

/* A text from Excel 97 on is UTF-16, which is stored without its high bytes if all are zero. Each
 * record that continues the characters says afresh whether they are. */
static void take_utf16(struct biff_parser *parser, size_t count)
{
    uint64_t flags = take(parser, 1);
    size_t trailing_bytes = flags & TEXT_HAS_FONTS ? 4 * take(parser, 2) : 0;
    trailing_bytes += flags & TEXT_HAS_PHONETICS ? take(parser, 4) : 0;
    for (; count && is_sound(parser); count--) {
        if (!parser->record.len)
            flags = take(parser, 1);
        buffer_add_be(&parser->stored, take(parser, flags & TEXT_IS_WIDE ? 2 : 1), 2);
    }
    take(parser, trailing_bytes);
}

/* Takes a text whose length comes first, in `length_bytes`. False if it is not valid in its
 * encoding. Either way `*text` is set, and is NUL-terminated. */
static bool try_take_text(struct biff_parser *parser, size_t length_bytes, struct bytes *text)
{
    size_t count = take(parser, length_bytes);
    parser->stored.len = parser->decoded.len = 0;
    if (parser->version_97 && (count || has_more(parser))) /* an empty one may have no flags */
        take_utf16(parser, count);
    for (; !parser->version_97 && count && is_sound(parser); count--)
        buffer_add_byte(&parser->stored, (uint8_t)take(parser, 1));

    struct bytes stored = buffer_bytes(&parser->stored);
    iconv_t converter = parser->version_97 ? parser->from_utf16 : parser->from_code_page;
    bool is_valid = encoding_decode(converter, &stored, &parser->decoded) && !stored.len;
    *text = buffer_bytes(&parser->decoded);
    while (text->len && !text->data[text->len - 1]) /* some writers pad it */
        text->len--;
    *text = bytes_at(arena_text(&parser->book->arena, *text), text->len);
    return is_valid;
}

static struct bytes take_text(struct biff_parser *parser, size_t length_bytes)
{
    struct bytes text;
    if (!try_take_text(parser, length_bytes, &text))
        refuse(parser, ST_BAD_REQUEST, "holds text in an encoding it does not name");
    return text;
}

/* Only texts from before Excel 97 are in the code page. Under an unknown one they must be ASCII. */
static void read_code_page(struct biff_parser *parser)
{
    enum { MAC = 10000, OLD_MAC = 0x8000, OLD_WINDOWS = 0x8001 };
    unsigned page = (unsigned)take(parser, 2);
    const char *name = page == MAC || page == OLD_MAC ? "MACINTOSH"
                       : page == OLD_WINDOWS          ? "CP1252"
                                             : arena_printf(&parser->book->arena, "CP%u", page);
    if (!encoding_is_known(name))
        return;
    iconv_close(parser->from_code_page);
    parser->from_code_page = encoding_open(name);
}

static void read_shared_texts(struct biff_parser *parser)
{
    take(parser, 4); /* how many cells use them */
    for (uint64_t count = take(parser, 4); count && has_more(parser); count--) {
        parser->shared_texts = mem_grow(parser->shared_texts, parser->shared_count,
                                        &parser->shared_capacity, sizeof *parser->shared_texts);
        parser->shared_texts[parser->shared_count++] = take_text(parser, 2);
    }
}

/* The general format has a name in each language, whose letters mean nothing. */
static void read_format(struct biff_parser *parser)
{
    uint64_t id = take(parser, 2);
    struct bytes code = take_text(parser, parser->version_97 ? 2 : 1);
    if (id != FORMAT_GENERAL)
        parser->formats[id] = spreadsheet_style_of((const char *)code.data);
}

static void add_sheet(struct biff_parser *parser)
{
    struct biff_book *book = parser->book;
    if (book->sheet_count == READER_SHEET_LIMIT) {
        error_set(&parser->error, ST_TOO_LARGE, READER_MANY_SHEETS);
        return;
    }
    struct biff_sheet sheet = {.offset = take(parser, 4)};
    sheet.is_missing = take(parser, 2) >> 8 == 0; /* other kinds are charts and macros */
    sheet.name = (const char *)take_text(parser, 1).data;
    book->sheets = mem_grow(book->sheets, book->sheet_count, &book->sheet_capacity, sizeof sheet);
    book->sheets[book->sheet_count++] = sheet;
}

static void read_book_record(struct biff_parser *parser, unsigned type)
{
    if (type == RECORD_PASSWORD)
        refuse(parser, ST_BAD_REQUEST, "has a password");
    else if (type == RECORD_CODE_PAGE)
        read_code_page(parser);
    else if (type == RECORD_WRITER) /* its name's length 2, flags 1, and the name */
        parser->is_by_libreoffice = bytes_starts_with(parser->record, bytes_at("\4\0\0Calc", 7));
    else if (type == RECORD_DATE_SYSTEM)
        parser->book->from_1904 = take(parser, 2) == 1;
    else if (type == RECORD_FORMAT)
        read_format(parser);
    else if (type == RECORD_CELL_STYLE && parser->style_count < ID_LIMIT)
        parser->style_formats[parser->style_count++] = (uint16_t)(take(parser, 4) >> 16);
    else if (type == RECORD_SHEET)
        add_sheet(parser);
    else if (type == RECORD_SHARED_TEXTS)
        read_shared_texts(parser);
}

/* Takes the cell's style, after which comes its value. */
static struct biff_cell *add_cell(struct biff_parser *parser, uint64_t row, uint64_t column,
                                  enum raw_kind kind)
{
    struct biff_sheet *sheet = parser->sheet;
    struct number_style style = parser->formats[parser->style_formats[take(parser, 2)]];
    sheet->row_count = MAX(sheet->row_count, row + 1);
    sheet->column_count = MAX(sheet->column_count, column + 1);
    sheet->cells =
        mem_grow(sheet->cells, sheet->cell_count, &sheet->cell_capacity, sizeof *sheet->cells);
    struct biff_cell *cell = &sheet->cells[sheet->cell_count++];
    *cell = (struct biff_cell){
        .row = (uint16_t)row, .column = (uint16_t)column, .style = style, .kind = kind};
    parser->awaits_text = false;
    return cell;
}

/* A cell's record begins with its row and its column. */
static struct biff_cell *take_cell(struct biff_parser *parser, enum raw_kind kind)
{
    uint64_t row = take(parser, 2);
    return add_cell(parser, row, take(parser, 2), kind);
}

static double double_of(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* Each is an RkNumber: 30 bits of an integer or of a double's top, perhaps in hundredths. */
static void read_short_numbers(struct biff_parser *parser)
{
    enum { STYLE_AND_NUMBER_BYTES = 6 };
    uint64_t row = take(parser, 2);
    uint64_t column = take(parser, 2);
    do {
        struct biff_cell *cell = add_cell(parser, row, column++, RAW_NUMBER);
        uint32_t bits = (uint32_t)take(parser, 4);
        double number = bits & 2 ? (int32_t)bits >> 2 : double_of((uint64_t)(bits & ~3U) << 32);
        cell->number = bits & 1 ? number / 100 : number;
    } while (parser->record.len >= STYLE_AND_NUMBER_BYTES && is_sound(parser));
}

static void set_boolean_or_error(struct biff_cell *cell, bool is_error, bool truth)
{
    cell->kind = is_error ? RAW_ERROR : RAW_BOOLEAN;
    cell->text = bytes_of(is_error ? "#N/A" : truth ? "true" : "false");
}

/* Only its saved result is read. A text stays an error unless the record that holds it follows. */
static void read_formula(struct biff_parser *parser)
{
    struct biff_cell *cell = take_cell(parser, RAW_NULL);
    uint64_t result = take(parser, 8);
    uint8_t type = (uint8_t)result;
    if (!result && parser->is_by_libreoffice) { /* which also saves 0 in place of a text */
        set_boolean_or_error(cell, true, false);
    } else if (result >> 48 != 0xFFFF) {
        cell->kind = RAW_NUMBER;
        cell->number = double_of(result);
    } else if (type != RESULT_EMPTY) {
        set_boolean_or_error(cell, type != RESULT_BOOLEAN, (uint8_t)(result >> 16));
        parser->awaits_text = type == RESULT_TEXT;
    }
}

/* A formula can cut a character in half, which spoils only its own cell. */
static void read_formula_text(struct biff_parser *parser)
{
    struct biff_cell *cell = &parser->sheet->cells[parser->sheet->cell_count - 1];
    struct bytes text;
    parser->awaits_text = false;
    if (try_take_text(parser, 2, &text)) {
        cell->kind = RAW_TEXT;
        cell->text = text;
    }
}

static void read_merges(struct biff_parser *parser)
{
    for (uint64_t count = take(parser, 2); count && has_more(parser); count--) {
        uint64_t range = take(parser, 8);
        struct merged_cells merge = {(uint16_t)range + 1U, (uint16_t)(range >> 16) + 1U,
                                     (uint16_t)(range >> 32)};
        if (is_sound(parser) && merges_add(&parser->sheet->merges, merge, &parser->error) != ST_OK)
            return;
    }
}

static void read_sheet_record(struct biff_parser *parser, unsigned type)
{
    struct biff_sheet *sheet = parser->sheet;
    if (type == RECORD_NUMBER) {
        struct biff_cell *cell = take_cell(parser, RAW_NUMBER);
        cell->number = double_of(take(parser, 8));
    } else if (type == RECORD_SHORT_NUMBER || type == RECORD_SHORT_NUMBERS) {
        read_short_numbers(parser);
    } else if (type == RECORD_TEXT || type == RECORD_RICH_TEXT) {
        struct biff_cell *cell = take_cell(parser, RAW_TEXT);
        cell->text = take_text(parser, 2);
    } else if (type == RECORD_SHARED_TEXT) {
        struct biff_cell *cell = take_cell(parser, RAW_TEXT);
        uint64_t index = take(parser, 4);
        if (index < parser->shared_count)
            cell->text = parser->shared_texts[index];
        else
            refuse(parser, ST_BAD_REQUEST, "is damaged");
    } else if (type == RECORD_BOOLEAN_OR_ERROR) {
        struct biff_cell *cell = take_cell(parser, RAW_BOOLEAN);
        bool truth = take(parser, 1);
        set_boolean_or_error(cell, take(parser, 1), truth);
    } else if (type == RECORD_FORMULA) {
        read_formula(parser);
    } else if (type == RECORD_FORMULA_TEXT && parser->awaits_text) {
        read_formula_text(parser);
    } else if (type == RECORD_MERGES) {
        read_merges(parser);
    } else if (type == RECORD_DIMENSIONS) {
        /* It gives the first row and the count, which takes in any empty rows at the end. */
        size_t width = parser->version_97 ? 4 : 2;
        sheet->row_count = MAX(sheet->row_count, little_endian_at(parser->record, width, width));
    }
}

static void begin_section(struct biff_parser *parser, size_t offset)
{
    if (parser->depth++)
        return;
    if (!offset)
        parser->version_97 = take(parser, 2) == VERSION_97;
    parser->sheet = NULL;
    parser->awaits_text = false;
    for (size_t i = 0; i < parser->book->sheet_count; i++)
        if (parser->book->sheets[i].offset == offset)
            parser->sheet = &parser->book->sheets[i];
    if (parser->sheet)
        parser->sheet->is_missing = false;
}

static void read_records(struct biff_parser *parser, struct bytes records)
{
    parser->rest = records;
    size_t offset = 0;
    for (unsigned type; is_sound(parser) && next_record(parser, &type);) {
        if (type == RECORD_BEGIN)
            begin_section(parser, offset);
        else if (type == RECORD_END)
            parser->depth -= parser->depth > 0;
        else if (parser->depth == 1 && parser->sheet)
            read_sheet_record(parser, type);
        else if (parser->depth == 1)
            read_book_record(parser, type);
        offset = records.len - parser->rest.len;
    }
    if (parser->depth)
        refuse(parser, ST_BAD_REQUEST, "is cut short");
}

static int by_row(const void *a, const void *b)
{
    return ((const struct biff_cell *)a)->row - ((const struct biff_cell *)b)->row;
}

static void finish_sheets(struct biff_parser *parser)
{
    const struct biff_book *book = parser->book;
    uint64_t spanned_cells = 0;
    if (!book->sheet_count)
        refuse(parser, ST_BAD_REQUEST, "is damaged");
    for (size_t i = 0; i < book->sheet_count; i++) {
        struct biff_sheet *sheet = &book->sheets[i];
        spanned_cells += (uint64_t)sheet->row_count * MAX(sheet->column_count, 1);
        if (spanned_cells > CELL_LIMIT || sheet->column_count > READER_COLUMN_LIMIT)
            refuse(parser, ST_TOO_LARGE, "spans more than 16 million cells or 1,024 columns");
        if (sheet->is_missing)
            refuse(parser, ST_BAD_REQUEST, "is damaged");
        if (sheet->cell_count)
            qsort(sheet->cells, sheet->cell_count, sizeof *sheet->cells, by_row);
    }
}

static void unpack_records(struct biff_parser *parser, const struct input *input,
                           struct buffer *records)
{
    size_t size = input->size_bytes;
    struct buffer file = {0};
    if (size > FILE_LIMIT_BYTES)
        refuse(parser, ST_TOO_LARGE, "is larger than 128 MiB");
    else if (allowance_check_room(HEAP_RATIO * size, &parser->error) == ST_OK &&
             input_read(input, buffer_extend(&file, size), size, 0, &parser->error) == ST_OK &&
             !compound_read_workbook(buffer_bytes(&file), records))
        refuse(parser, ST_BAD_REQUEST, "is damaged, has a password, or is some other document");
    buffer_free(&file);
}

enum status biff_read(const struct input *input, struct biff_book *book, struct error *err)
{
    struct biff_parser *parser = mem_zeroed(1, sizeof *parser);
    parser->book = book;
    parser->from_utf16 = encoding_open("UTF-16BE");
    parser->from_code_page = encoding_open("ASCII");
    for (unsigned id = 0; id < ID_LIMIT; id++)
        parser->formats[id] = spreadsheet_builtin_style(id);
    struct buffer records = {0};
    unpack_records(parser, input, &records);
    read_records(parser, buffer_bytes(&records));
    finish_sheets(parser);

    enum status st = parser->error.status;
    if (st != ST_OK)
        *err = parser->error;
    buffer_free(&records);
    buffer_free(&parser->stored);
    buffer_free(&parser->decoded);
    iconv_close(parser->from_utf16);
    iconv_close(parser->from_code_page);
    free(parser->shared_texts);
    free(parser);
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
