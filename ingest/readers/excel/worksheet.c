#include "ingest/readers/excel/worksheet.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ingest/readers/excel/xml.h"

/* worksheet > sheetData > row > c > v, f or is > t, r or rPh */
enum { DEPTH_SECTION = 2, DEPTH_ROW, DEPTH_CELL, DEPTH_VALUE, DEPTH_RUN };
enum { OWN_TEXT_NONE = -1 };

/* Shared strings and merged cells let a few bytes of XML stand for any amount of text. */
enum { TEXT_RATIO_LIMIT = 32, TEXT_ALLOWANCE_BYTES = 4 * MIB };

/* Fed after a piece. It is met at a row's depth only if the piece was cut between rows. */
#define END_OF_PIECE "end-of-piece"

enum cell_type { CELL_NUMBER, CELL_SHARED, CELL_TEXT, CELL_BOOLEAN, CELL_ERROR, CELL_DATE };

struct worksheet_cell {
    size_t column;
    enum cell_type type;
    struct number_style style;
    size_t text_start;
    bool has_formula, has_value, in_phonetics;
};

struct worksheet_parser {
    struct xml xml;
    const struct worksheet_source *source;
    struct row_visitor *visitor;
    bool last_piece, in_rows, in_cell, ended_between_rows;

    struct sheet_row row;
    size_t next_column;
    size_t text_left_bytes; /* that the piece may still yield */
    struct worksheet_cell cell;
    struct buffer text; /* of the row's cells, but for shared strings */
    struct raw cells[READER_COLUMN_LIMIT];
    ptrdiff_t text_starts[READER_COLUMN_LIMIT]; /* `text` may move until the row ends */
};

static void refuse(struct worksheet_parser *parser, const char *cause)
{
    spreadsheet_refuse_damage(cause, &parser->xml.error);
}

/* Reads the letters of a reference such as AB12, as a column from 1; 0 if there are none. */
static size_t take_column(const char **reference)
{
    size_t column = 0;
    for (int i = 0; i < 4 && **reference >= 'A' && **reference <= 'Z'; i++)
        column = 26 * column + (size_t)(*(*reference)++ - 'A' + 1);
    return column;
}

static void open_merge(struct worksheet_parser *parser, const char *range)
{
    const char *last = strchr(range, ':');
    if (!last)
        return;
    size_t column = take_column(&range);
    int64_t first_row = xml_number(bytes_at(range, (size_t)(last++ - range)));
    take_column(&last);
    int64_t last_row = xml_number(bytes_of(last));
    struct merged_cells merge = {(uint32_t)first_row, (uint32_t)last_row, (uint32_t)column - 1};
    struct error err;
    if (!column || first_row < 1 || last_row < 1)
        refuse(parser, "a merged range cannot be read");
    else if (merges_add(parser->source->merges, merge, &err) != ST_OK)
        parser->xml.error = err;
}

static void open_row(struct worksheet_parser *parser, const char **attributes)
{
    const char *stated = xml_attribute(attributes, "r");
    int64_t number = *stated ? xml_number(bytes_of(stated)) : (int64_t)parser->row.number + 1;
    if (number <= (int64_t)parser->row.number) {
        refuse(parser, "its rows are out of order");
        return;
    }
    parser->row = (struct sheet_row){.number = (uint64_t)number, .cells = parser->cells};
    parser->next_column = 0;
    parser->text.len = 0;
}

static enum cell_type cell_type_of(const char *type)
{
    switch (type[0]) {
    case 's':
        return type[1] ? CELL_TEXT : CELL_SHARED; /* "str" is a formula's text */
    case 'i':
        return CELL_TEXT;
    case 'b':
        return CELL_BOOLEAN;
    case 'e':
        return CELL_ERROR;
    case 'd':
        return CELL_DATE;
    default:
        return CELL_NUMBER;
    }
}

static void open_cell(struct worksheet_parser *parser, const char **attributes)
{
    const struct xlsx_book *book = parser->source->workbook;
    struct worksheet_cell *cell = &parser->cell;
    *cell = (struct worksheet_cell){.column = parser->next_column, .text_start = parser->text.len};
    for (; *attributes; attributes += 2) {
        const char *name = attributes[0];
        const char *value = attributes[1];
        if (name[1])
            continue;
        if (*name == 't') {
            cell->type = cell_type_of(value);
        } else if (*name == 's') {
            size_t style = (size_t)xml_number(bytes_of(value));
            if (style < book->style_count)
                cell->style = book->styles[style];
        } else if (*name == 'r') {
            size_t column = take_column(&value);
            if (column <= parser->next_column)
                refuse(parser, "its cells are out of order");
            cell->column = column - 1;
        }
    }
    parser->next_column = cell->column + 1;
}

static void open_in_cell(struct worksheet_parser *parser, const char *name)
{
    struct worksheet_cell *cell = &parser->cell;
    unsigned depth = parser->xml.depth;
    if (depth == DEPTH_RUN)
        cell->in_phonetics = !strcmp(name, "rPh");
    if (depth == DEPTH_VALUE && !strcmp(name, "f")) {
        cell->has_formula = true;
    } else if (depth == DEPTH_VALUE && !strcmp(name, "is")) {
        parser->text.len = cell->text_start; /* some writers repeat it in a v */
        cell->type = CELL_TEXT;
        cell->has_value = true;
    } else if (depth == DEPTH_VALUE ? !strcmp(name, "v") && !cell->has_value
                                    : !strcmp(name, "t") && !cell->in_phonetics) {
        cell->has_value = true;
        xml_collect_text(&parser->xml, &parser->text, cell->text_start + READER_CELL_LIMIT_BYTES);
    }
}

static void open_element(struct xml *xml, const char *name, const char **attributes)
{
    struct worksheet_parser *parser = (struct worksheet_parser *)xml;
    if (xml->depth > DEPTH_CELL) {
        if (parser->in_cell)
            open_in_cell(parser, name);
    } else if (xml->depth == DEPTH_CELL) {
        parser->in_cell = parser->in_rows && !strcmp(name, "c");
        if (parser->in_cell)
            open_cell(parser, attributes);
    } else if (xml->depth == DEPTH_ROW) {
        parser->in_rows = !strcmp(name, "row");
        if (parser->in_rows)
            open_row(parser, attributes);
        else if (!strcmp(name, END_OF_PIECE))
            parser->ended_between_rows = true;
        else if (!strcmp(name, "mergeCell") && parser->last_piece &&
                 !parser->source->merges->filling)
            open_merge(parser, xml_attribute(attributes, "ref"));
    }
}

/* Leaves the text out if it is the end of `parser->text`. */
static struct raw value_of_cell(struct worksheet_parser *parser)
{
    const struct xlsx_book *book = parser->source->workbook;
    const struct worksheet_cell *cell = &parser->cell;
    struct bytes own = bytes_skip(buffer_bytes(&parser->text), cell->text_start);
    if (!own.len) {
        /* A program that writes formulas need not work them out. */
        if (cell->has_formula && !(cell->type == CELL_TEXT && cell->has_value))
            return (struct raw){.kind = RAW_ERROR, .text = bytes_of("#N/A")};
        return (struct raw){.kind = RAW_NULL};
    }
    switch (cell->type) {
    case CELL_SHARED: {
        size_t index = (size_t)xml_number(own);
        if (index >= book->string_count) {
            refuse(parser, "a cell's text is missing");
            break;
        }
        struct bytes text = xlsx_book_string(book, index);
        return (struct raw){.kind = text.len ? RAW_TEXT : RAW_NULL, .text = text};
    }
    case CELL_BOOLEAN: {
        bool truth = bytes_is(own, "1") || bytes_is(own, "true");
        return (struct raw){.kind = RAW_BOOLEAN, .text = bytes_of(truth ? "true" : "false")};
    }
    case CELL_NUMBER:
        return (struct raw){.kind = spreadsheet_show_number(cell->style, book->from_1904,
                                                            &parser->text, cell->text_start)};
    case CELL_TEXT:
        return (struct raw){.kind = RAW_TEXT};
    case CELL_ERROR:
        return (struct raw){.kind = RAW_ERROR};
    case CELL_DATE:
        return (struct raw){.kind = RAW_DATE};
    }
    return (struct raw){.kind = RAW_NULL};
}

static void close_cell(struct worksheet_parser *parser)
{
    struct sheet_row *row = &parser->row;
    size_t column = parser->cell.column;
    struct raw value = value_of_cell(parser);
    if (value.kind == RAW_NULL)
        return;
    bool own = !value.text.len;
    if (own)
        value.text.len = parser->text.len - parser->cell.text_start;
    if (column >= READER_COLUMN_LIMIT) {
        row->fault = READER_WIDE_ROW;
        return;
    }
    for (; row->cell_count < column; row->cell_count++) {
        parser->cells[row->cell_count] = (struct raw){.kind = RAW_NULL};
        parser->text_starts[row->cell_count] = OWN_TEXT_NONE;
    }
    parser->cells[column] = value;
    parser->text_starts[row->cell_count++] =
        own ? (ptrdiff_t)parser->cell.text_start : OWN_TEXT_NONE;
}

static bool within_limits(struct worksheet_parser *parser)
{
    size_t row_bytes = 0;
    for (size_t i = 0; i < parser->row.cell_count; i++)
        row_bytes += parser->cells[i].text.len;
    if (row_bytes > READER_ROW_LIMIT_BYTES)
        error_set(&parser->xml.error, ST_TOO_LARGE, "the row holds more than %d KiB",
                  READER_ROW_LIMIT_BYTES / 1024);
    else if (row_bytes > parser->text_left_bytes)
        error_set(&parser->xml.error, ST_TOO_LARGE,
                  "the sheet repeats long texts to more than %d times its size", TEXT_RATIO_LIMIT);
    parser->text_left_bytes -= row_bytes;
    return parser->xml.error.status == ST_OK;
}

static void close_row(struct worksheet_parser *parser)
{
    struct sheet_row *row = &parser->row;
    for (size_t i = 0; i < row->cell_count; i++)
        if (parser->text_starts[i] != OWN_TEXT_NONE)
            parser->cells[i].text.data = parser->text.data + parser->text_starts[i];
    row->cell_count =
        merges_fill(parser->source->merges, row->number, parser->cells, row->cell_count);
    if (!within_limits(parser))
        return;
    struct error err;
    if (parser->visitor->visit(parser->visitor, row, &err) != ST_OK) {
        parser->xml.error = err;
        parser->in_rows = false; /* the error is the visitor's, and needs no row put before it */
    }
    parser->xml.stopped = parser->visitor->satisfied;
}

static void close_element(struct xml *xml, const char *name)
{
    struct worksheet_parser *parser = (struct worksheet_parser *)xml;
    (void)name;
    if (xml->depth == DEPTH_CELL && parser->in_cell)
        close_cell(parser);
    else if (xml->depth == DEPTH_ROW && parser->in_rows)
        close_row(parser);
}

struct worksheet_parser *worksheet_parser_new(void)
{
    struct worksheet_parser *parser = mem_zeroed(1, sizeof *parser);
    parser->xml = (struct xml){.open = open_element, .close = close_element};
    return parser;
}

void worksheet_parser_free(struct worksheet_parser *parser)
{
    if (!parser)
        return;
    xml_free(&parser->xml);
    buffer_free(&parser->text);
    free(parser);
}

enum status worksheet_parse(struct worksheet_parser *parser, const struct worksheet_source *source,
                            const struct piece *piece, struct row_visitor *visitor,
                            struct error *err)
{
    struct xml *xml = &parser->xml;
    parser->source = source;
    parser->visitor = visitor;
    parser->last_piece = piece->last;
    parser->text_left_bytes = TEXT_ALLOWANCE_BYTES + TEXT_RATIO_LIMIT * piece->content.len;
    parser->in_rows = parser->in_cell = parser->ended_between_rows = false;
    parser->row = (struct sheet_row){.number = piece->first_number - 1};

    xml_begin(xml);
    enum status st = xml_feed(xml, buffer_bytes(&source->prologue), false, err);
    if (st == ST_OK)
        st = xml_feed(xml, buffer_bytes(&piece->content), piece->last, err);
    if (st == ST_OK && !piece->last)
        st = xml_feed(xml, bytes_of("<" END_OF_PIECE "/>"), false, err);
    if (st == ST_OK && !piece->last && !xml->stopped && !parser->ended_between_rows)
        st = spreadsheet_refuse_damage("a row is not closed", err);
    if (st != ST_OK && parser->in_rows)
        error_prefix(err, "row %" PRIu64, parser->row.number);
    return st;
}
