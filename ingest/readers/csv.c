/* csv.c: text with separators. Rows are found here, so that pieces can be cut between them and
 * each knows its line. libcsv reads those that hold a quote; the others need only be split. */
#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ingest/readers/formats.h"
#include "ingest/readers/lines.h"

struct csv_lane {
    struct csv_parser parser;
    struct buffer unquoted; /* the texts of a row that libcsv read */
    struct sheet_row row;
    struct raw cells[READER_COLUMN_LIMIT];
};

struct csv_reader {
    struct reader reader;
    struct lines lines;
    uint8_t separator;
    struct csv_lane *lanes[READER_LANES];
};

enum quoting { QUOTING_NONE, QUOTING_SOUND, QUOTING_OVERRUN, QUOTING_UNCLOSED };

static bool is_padding(uint8_t byte, uint8_t separator)
{
    return (byte == ' ' || byte == '\t') && byte != separator;
}

static bool parts_cells(uint8_t byte, uint8_t separator)
{
    return byte == separator || byte == '\n' || byte == '\r';
}

static size_t find_quote(struct bytes text, size_t from)
{
    const uint8_t *quote = memchr(text.data + from, '"', text.len - from);
    return quote ? (size_t)(quote - text.data) : text.len;
}

/* A quote inside a cell, as in 5'11", is an ordinary character. `text` begins a row. */
static bool opens_cell(struct bytes text, size_t quote, uint8_t separator)
{
    while (quote && is_padding(text.data[quote - 1], separator))
        quote--;
    return !quote || parts_cells(text.data[quote - 1], separator);
}

/* `text.len` if there is none. */
static size_t find_closing_quote(struct bytes text, size_t opening)
{
    size_t quote = find_quote(text, opening + 1);
    while (quote + 1 < text.len && text.data[quote + 1] == '"')
        quote = find_quote(text, quote + 2);
    return quote;
}

static bool closes_cell(struct bytes text, size_t quote, uint8_t separator)
{
    size_t next = quote + 1;
    while (next < text.len && is_padding(text.data[next], separator))
        next++;
    return next == text.len || parts_cells(text.data[next], separator);
}

static size_t whole_rows_length(void *context, struct bytes text)
{
    const struct csv_reader *csv = context;
    size_t whole = 0;
    for (size_t at = 0; at < text.len;) {
        size_t quote = find_quote(text, at);
        size_t lines = lines_whole_length(bytes_at(text.data + at, MIN(quote + 1, text.len) - at));
        whole = lines ? at + lines : whole;
        if (quote < text.len && opens_cell(text, quote, csv->separator))
            quote = find_closing_quote(text, quote);
        at = quote + 1;
    }
    return whole;
}

/* The length of the first row, without its line end. `*line_ends` counts those inside it. */
static size_t row_length(struct bytes text, uint8_t separator, enum quoting *quoting,
                         uint64_t *line_ends)
{
    size_t end = lines_first_length(text);
    *quoting = QUOTING_NONE;
    *line_ends = 0;
    for (size_t quote = 0; (quote = find_quote(bytes_at(text.data, end), quote)) < end; quote++) {
        *quoting = MAX(*quoting, QUOTING_SOUND);
        if (!opens_cell(text, quote, separator))
            continue;
        quote = find_closing_quote(text, quote);
        if (quote == text.len) {
            *quoting = QUOTING_UNCLOSED;
            return text.len;
        }
        if (!closes_cell(text, quote, separator))
            *quoting = QUOTING_OVERRUN;
        if (quote > end) {
            *line_ends += lines_count_ends(bytes_at(text.data + end, quote - end));
            end = quote + lines_first_length(bytes_skip(text, quote));
        }
    }
    return end;
}

static void add_cell(struct csv_lane *lane, struct bytes text)
{
    if (text.len > READER_CELL_LIMIT_BYTES)
        lane->row.fault = READER_LONG_CELL;
    if (lane->row.cell_count < READER_COLUMN_LIMIT)
        lane->cells[lane->row.cell_count++].text = text;
    else if (text.len)
        lane->row.fault = READER_WIDE_ROW;
}

/* A bit for each of the first 64 bytes that is the separator, found eight bytes at a time. */
static uint64_t separator_bits(struct bytes text, uint8_t separator)
{
    const uint64_t ones = 0x0101010101010101;
    size_t len = MIN(text.len, 64);
    uint64_t bits = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= len; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        word = le64toh(word) ^ separator * ones;
        uint64_t is_zero = ~(((word & 0x7f * ones) + 0x7f * ones) | word) >> 7 & ones;
        bits |= is_zero * 0x0102040810204080 >> 56 << at;
    }
    for (; at < len; at++)
        bits |= (uint64_t)(text.data[at] == separator) << at;
    return bits;
}

/* Cells are short and uneven, so a search for each one's end would mispredict at every cell. */
static void split_plain(struct csv_lane *lane, struct bytes text, uint8_t separator)
{
    size_t start = 0;
    for (size_t at = 0; at < text.len; at += 64) {
        for (uint64_t bits = separator_bits(bytes_skip(text, at), separator); bits;
             bits &= bits - 1) {
            size_t end = at + (size_t)__builtin_ctzll(bits);
            add_cell(lane, bytes_at(text.data + start, end - start));
            start = end + 1;
        }
    }
    add_cell(lane, bytes_skip(text, start));
}

static void take_unquoted(void *text, size_t len, void *context)
{
    struct csv_lane *lane = context;
    uint8_t *copy = lane->unquoted.data + lane->unquoted.len;
    bytes_put(copy, bytes_at(text, len));
    lane->unquoted.len += len;
    add_cell(lane, bytes_at(copy, len));
}

static void split_quoted(struct csv_lane *lane, struct bytes text)
{
    lane->unquoted.len = 0;
    buffer_reserve(&lane->unquoted, text.len); /* so that no cell moves those before it */
    size_t parsed = csv_parse(&lane->parser, text.data, text.len, take_unquoted, NULL, lane);
    if (csv_fini(&lane->parser, take_unquoted, NULL, lane) != 0 || parsed != text.len)
        lane->row.fault = "the row's quotes cannot be read";
}

static struct csv_lane *lane_of(struct csv_reader *csv, size_t number)
{
    if (!csv->lanes[number]) {
        struct csv_lane *lane = csv->lanes[number] = mem_zeroed(1, sizeof *lane);
        csv_init(&lane->parser, 0);
        csv_set_blk_size(&lane->parser, 16 * KIB);
        for (size_t i = 0; i < READER_COLUMN_LIMIT; i++)
            lane->cells[i].kind = RAW_TEXT;
    }
    csv_set_delim(&csv->lanes[number]->parser, csv->separator);
    return csv->lanes[number];
}

static enum status refuse_open_quote(uint64_t line, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "line %" PRIu64 " opens a quote that does not end its cell",
              line);
    return error_hint(err, "Close or remove that quote. Inside a quoted cell, write each quote "
                           "twice.");
}

static enum status parse_piece(struct reader *reader, size_t lane_number, const struct piece *piece,
                               struct row_visitor *visitor, struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    struct csv_lane *lane = lane_of(csv, lane_number);
    uint64_t line = piece->first_line;
    struct bytes text;
    enum status st = lines_decode(&csv->lines, lane_number, piece, &text, err);
    while (st == ST_OK && text.len && !visitor->satisfied) {
        enum quoting quoting;
        uint64_t line_ends;
        size_t len = row_length(text, csv->separator, &quoting, &line_ends);
        /* Once a stray quote has run over a line end, there is no telling where rows begin. */
        if (quoting == QUOTING_UNCLOSED || (quoting == QUOTING_OVERRUN && line_ends))
            return refuse_open_quote(line, err);
        if (len > READER_ROW_LIMIT_BYTES)
            return lines_refuse_long_row(line, err);

        lane->row = (struct sheet_row){.number = line, .cells = lane->cells};
        if (quoting == QUOTING_SOUND)
            split_quoted(lane, bytes_at(text.data, len));
        else
            split_plain(lane, bytes_at(text.data, len), csv->separator);
        if (quoting == QUOTING_OVERRUN)
            lane->row.fault = "a cell goes on after its closing quote";
        st = visitor->visit(visitor, &lane->row, err);

        text = bytes_skip(text, len);
        text = bytes_skip(text, lines_end_length(text));
        line += line_ends + 1;
    }
    return st;
}

static enum status cut_piece(struct reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    return lines_cut(&csv->lines, wanted_bytes, whole_rows_length, csv, piece, err);
}

static enum status start_sheet(struct reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    (void)index;
    csv->separator = (uint8_t)separator;
    *sheet =
        (struct sheet){.encoding = csv->lines.encoding.name, .unit = "line", .positional = true};
    return lines_start(&csv->lines, separator != '|', err);
}

static void close_reader(struct reader *reader)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    for (size_t i = 0; i < COUNT_OF(csv->lanes); i++) {
        if (!csv->lanes[i])
            continue;
        csv_free(&csv->lanes[i]->parser);
        buffer_free(&csv->lanes[i]->unquoted);
        free(csv->lanes[i]);
    }
    lines_close(&csv->lines);
    free(csv);
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct reader **reader, struct error *err)
{
    struct csv_reader *csv = mem_zeroed(1, sizeof *csv);
    csv->reader = (struct reader){.format = &format_csv, .sheet_count = 1};
    *reader = &csv->reader;
    return lines_open(&csv->lines, input, encoding, err);
}

/* Any text may be a table, but for the documents that are often mistaken for one. */
static bool recognises(struct bytes head)
{
    bool markup = lines_first_sign(head) == '<' &&
                  (memmem(head.data, head.len, "</", 2) || memmem(head.data, head.len, "<?", 2));
    return !markup && !bytes_starts_with(head, bytes_of("%PDF"));
}

const struct format format_csv = {
    .name = "csv",
    .tabular = true,
    .separators = ",\t;|",
    .recognises = recognises,
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .close = close_reader,
};
