/* csv.c: text with separators, quoted as RFC 4180 says. Spaces may stand around a quoted cell, and
 * a quote inside an unquoted one is an ordinary character. README.md says why no library reads it.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ingest/readers/formats.h"
#include "ingest/readers/lines.h"

struct csv_thread {
    struct buffer unquoted; /* the row's quoted cells, without their quotes */
    struct sheet_row row;
    struct raw cells[READER_COLUMN_LIMIT];
};

struct csv_reader {
    struct format_reader reader;
    struct lines lines;
    uint8_t separator;
    struct csv_thread *threads[READER_THREADS];
};

/* A quoted cell overruns if it goes on after its closing quote. */
enum quoting { QUOTING_SOUND, QUOTING_OVERRUN, QUOTING_UNCLOSED };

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

static void add_cell(struct csv_thread *thread, struct bytes text)
{
    if (text.len > READER_CELL_LIMIT_BYTES)
        thread->row.fault = READER_LONG_CELL;
    if (thread->row.cell_count < READER_COLUMN_LIMIT)
        thread->cells[thread->row.cell_count++].text = text;
    else if (text.len)
        thread->row.fault = READER_WIDE_ROW;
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
static void split_plain(struct csv_thread *thread, struct bytes text, uint8_t separator)
{
    size_t start = 0;
    for (size_t at = 0; at < text.len; at += 64) {
        for (uint64_t bits = separator_bits(bytes_skip(text, at), separator); bits;
             bits &= bits - 1) {
            size_t end = at + (size_t)__builtin_ctzll(bits);
            add_cell(thread, bytes_at(text.data + start, end - start));
            start = end + 1;
        }
    }
    add_cell(thread, bytes_skip(text, start));
}

/* `text` is what stood between a cell's quotes, so each quote in it is one of a pair. */
static struct bytes undouble_quotes(struct csv_thread *thread, struct bytes text)
{
    if (find_quote(text, 0) == text.len)
        return text;
    uint8_t *start = thread->unquoted.data + thread->unquoted.len;
    size_t len = 0;
    for (size_t at = 0; at < text.len; at += 1 + (text.data[at] == '"'))
        start[len++] = text.data[at];
    thread->unquoted.len += len;
    return bytes_at(start, len);
}

/* Splits the first row of `text`, and returns its length without its line end. */
static size_t split_quoted(struct csv_thread *thread, struct bytes text, uint8_t separator,
                           enum quoting *quoting)
{
    thread->unquoted.len = 0;
    buffer_reserve(&thread->unquoted, text.len); /* so that no cell moves those before it */
    for (size_t at = 0;; at++) {
        while (at < text.len && is_padding(text.data[at], separator))
            at++;
        size_t start = at;
        bool is_quoted = at < text.len && text.data[at] == '"';
        if (is_quoted && (at = find_closing_quote(text, at)) == text.len) {
            *quoting = QUOTING_UNCLOSED;
            return at;
        }
        size_t closing = at;
        while (at < text.len && !parts_cells(text.data[at], separator))
            at++;
        size_t end = at;
        while (end > start && is_padding(text.data[end - 1], separator))
            end--;
        if (is_quoted && end != closing + 1)
            *quoting = QUOTING_OVERRUN;
        add_cell(thread, is_quoted ? undouble_quotes(thread, bytes_at(text.data + start + 1,
                                                                      closing - start - 1))
                                   : bytes_at(text.data + start, end - start));
        if (at == text.len || text.data[at] != separator)
            return at;
    }
}

static struct csv_thread *thread_of(struct csv_reader *csv, size_t number)
{
    if (!csv->threads[number]) {
        csv->threads[number] = mem_zeroed(1, sizeof(struct csv_thread));
        for (size_t i = 0; i < READER_COLUMN_LIMIT; i++)
            csv->threads[number]->cells[i].kind = RAW_TEXT;
    }
    return csv->threads[number];
}

static enum status refuse_open_quote(uint64_t line, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "line %" PRIu64 " opens a quote that does not end its cell",
              line);
    return error_hint(err, "Close or remove that quote. Inside a quoted cell, write each quote "
                           "twice.");
}

static enum status parse_piece(struct format_reader *reader, size_t thread_number,
                               const struct piece *piece, struct row_visitor *visitor,
                               struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    struct csv_thread *thread = thread_of(csv, thread_number);
    uint64_t line = piece->first_line;
    struct bytes text;
    enum status st = lines_decode(&csv->lines, thread_number, piece, &text, err);
    while (st == ST_OK && text.len && !visitor->satisfied) {
        enum quoting quoting = QUOTING_SOUND;
        size_t line_len = lines_first_length(text);
        bool has_quote = memchr(text.data, '"', line_len);
        thread->row = (struct sheet_row){.number = line, .cells = thread->cells};
        size_t len = has_quote ? split_quoted(thread, text, csv->separator, &quoting) : line_len;
        /* Once a stray quote has run over a line end, there is no telling where rows begin. */
        if (quoting == QUOTING_UNCLOSED || (quoting == QUOTING_OVERRUN && len > line_len))
            return refuse_open_quote(line, err);
        if (len > READER_ROW_LIMIT_BYTES)
            return lines_refuse_long_row(line, err);

        /* A row that overruns is refused, and keeps its quotes for whoever mends it. */
        if (!has_quote || quoting == QUOTING_OVERRUN) {
            thread->row.cell_count = 0;
            split_plain(thread, bytes_at(text.data, len), csv->separator);
        }
        if (quoting == QUOTING_OVERRUN)
            thread->row.fault = "a cell goes on after its closing quote";
        st = visitor->visit(visitor, &thread->row, err);

        line += 1 + (len > line_len ? lines_count_ends(bytes_at(text.data, len)) : 0);
        text = lines_skip_line(text, len);
    }
    return st;
}

static enum status cut_piece(struct format_reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    return lines_cut(&csv->lines, wanted_bytes, whole_rows_length, csv, piece, err);
}

static enum status start_sheet(struct format_reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    (void)index;
    csv->separator = (uint8_t)separator;
    *sheet =
        (struct sheet){.encoding = csv->lines.encoding.name, .unit = "line", .positional = true};
    return lines_start(&csv->lines, separator != '|', err);
}

static void close_reader(struct format_reader *reader)
{
    struct csv_reader *csv = (struct csv_reader *)reader;
    for (size_t i = 0; i < COUNT_OF(csv->threads); i++) {
        if (csv->threads[i])
            buffer_free(&csv->threads[i]->unquoted);
        free(csv->threads[i]);
    }
    lines_close(&csv->lines);
    free(csv);
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct format_reader **reader, struct error *err)
{
    struct csv_reader *csv = mem_zeroed(1, sizeof *csv);
    csv->reader.sheet_count = 1;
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

const struct file_format format_csv = {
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
