/* json_records.c: records as a JSON array, one to a line, or one after another. Only brackets and
 * quotes are followed here, to find where each record ends; jansson reads it. So memory depends on
 * the largest record, not on the file. */
#include <inttypes.h>
#include <stdlib.h>

#include "ingest/readers/formats.h"
#include "ingest/readers/lines.h"
#include "schema/json.h"

#define UNFINISHED SIZE_MAX

enum shape {
    SHAPE_LINES,
    SHAPE_SEQUENCE, /* objects that each spread over lines */
    SHAPE_ARRAY,
    SHAPE_PAGE,   /* {"records": [...]}, as the API answers */
    SHAPE_BUNDLE, /* FHIR's: an object whose "entry" is the list */
};

struct json_reader {
    struct format_reader reader;
    struct lines lines;
    enum shape shape;
    uint64_t records_cut, records_in_piece;
    struct arena arenas[READER_THREADS];
};

static size_t skip_spaces(struct bytes text, size_t at)
{
    while (at < text.len && (text.data[at] == ' ' || text.data[at] == '\n' ||
                             text.data[at] == '\r' || text.data[at] == '\t'))
        at++;
    return at;
}

/* Moves `*at` past `token` and the spaces before it, if that is what comes next. */
static bool take(struct bytes text, size_t *at, const char *token)
{
    size_t start = skip_spaces(text, *at);
    if (!bytes_starts_with(bytes_skip(text, start), bytes_of(token)))
        return false;
    *at = start + strlen(token);
    return true;
}

/* Where the value that begins at `at` ends, or UNFINISHED. */
static size_t value_end(struct bytes text, size_t at)
{
    size_t depth = 0;
    for (; at < text.len; at++) {
        uint8_t byte = text.data[at];
        if (byte == '"') {
            while (++at < text.len && text.data[at] != '"')
                at += text.data[at] == '\\';
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (!depth && (byte == ',' || byte == ']' || byte == '}')) {
            return at;
        } else if ((byte == '}' || byte == ']') && !--depth) {
            return at + 1;
        }
    }
    return UNFINISHED;
}

/* A piece that holds the unexpected character at `at`, whole, so that its parser reports it. */
static size_t length_to_show_fault(struct bytes text, size_t at, size_t otherwise)
{
    while (at < text.len && text.data[at] >= 0x80)
        at++;
    return at < text.len ? at + 1 : otherwise;
}

static size_t whole_records_length(void *context, struct bytes text)
{
    struct json_reader *json = context;
    if (json->shape == SHAPE_LINES)
        return lines_whole_length(text);
    size_t whole = 0;
    json->records_in_piece = 0;
    for (size_t end; (end = value_end(text, whole)) != UNFINISHED; whole = end) {
        bool stray = end == whole;
        bool parted = take(text, &end, ",");
        bool listed = json->shape != SHAPE_SEQUENCE;
        end = skip_spaces(text, end);
        if (end == text.len || (listed && !parted && text.data[end] == ']'))
            break; /* what follows the last record goes with it */
        if (!parted && (listed || stray))
            return length_to_show_fault(text, end, whole);
        json->records_in_piece++;
    }
    return whole;
}

static enum status visit_record(struct arena *arena, uint64_t number, struct bytes text,
                                struct row_visitor *visitor, struct error *err)
{
    struct raw record = {0};
    struct sheet_row row = {.number = number, .cells = &record, .cell_count = 1};
    struct error fault;
    arena_reset(arena);
    enum status st = json_parse_raw(text, arena, &record, &fault);
    if (st != ST_OK && st != ST_BAD_REQUEST) {
        *err = fault;
        return st;
    }
    if (st != ST_OK) {
        /* The line that jansson names counts from the record's start; the row's number serves. */
        char *position = strstr(fault.message, " at line");
        if (position)
            *position = '\0';
        row.fault = fault.message;
    } else if (record.kind != RAW_OBJECT) {
        row.fault = "a record must be a JSON object";
    }
    record.text = text;
    return visitor->visit(visitor, &row, err);
}

static enum status parse_lines(struct arena *arena, struct bytes text, uint64_t line,
                               struct row_visitor *visitor, struct error *err)
{
    for (; text.len && !visitor->satisfied; line++) {
        struct bytes record = bytes_at(text.data, lines_first_length(text));
        if (record.len > READER_ROW_LIMIT_BYTES)
            return lines_refuse_long_row(line, err);
        enum status st = skip_spaces(record, 0) < record.len
                             ? visit_record(arena, line, record, visitor, err)
                             : visitor->visit(visitor, &(struct sheet_row){.number = line}, err);
        if (st != ST_OK)
            return st;
        text = lines_skip_line(text, record.len);
    }
    return ST_OK;
}

static uint64_t line_at(const struct piece *piece, struct bytes text, size_t at)
{
    return piece->first_line + lines_count_ends(bytes_at(text.data, at));
}

static enum status refuse_syntax(uint64_t line, const char *fact, struct error *err)
{
    return error_set(err, ST_BAD_REQUEST, "line %" PRIu64 ": the JSON %s", line, fact);
}

/* Any other member of a page could say something about its records, and would be lost. */
static bool is_end_of_page(struct bytes text)
{
    size_t at = 0;
    while (take(text, &at, ",")) {
        if (!take(text, &at, "\"next\"") && !take(text, &at, "\"total\""))
            return false;
        if (!take(text, &at, ":") || (at = value_end(text, at)) == UNFINISHED)
            return false;
    }
    return take(text, &at, "}") && skip_spaces(text, at) == text.len;
}

/* Moves `*at` past an object's members, up to its end or to the value of "entry". */
static bool reaches_entries(struct bytes text, size_t *at)
{
    while (take(text, at, ",") || take(text, at, "{")) {
        if (take(text, at, "\"entry\""))
            return true;
        if (!take(text, at, "\""))
            break;
        size_t end = value_end(text, *at - 1);
        if (end == UNFINISHED)
            break;
        *at = end;
    }
    return false;
}

static bool is_end_of_bundle(struct bytes text)
{
    size_t at = 0;
    return !reaches_entries(text, &at) && take(text, &at, "}") && skip_spaces(text, at) == text.len;
}

static enum status check_after_array(enum shape shape, const struct piece *piece, struct bytes text,
                                     size_t at, struct error *err)
{
    at = skip_spaces(text, at);
    struct bytes rest = bytes_skip(text, at);
    if (shape == SHAPE_BUNDLE ? is_end_of_bundle(rest)
        : shape == SHAPE_PAGE ? is_end_of_page(rest)
                              : !rest.len)
        return ST_OK;
    return refuse_syntax(line_at(piece, text, at), "goes on after its list of records", err);
}

static enum status parse_values(enum shape shape, struct arena *arena, struct bytes text,
                                const struct piece *piece, struct row_visitor *visitor,
                                struct error *err)
{
    bool listed = shape != SHAPE_SEQUENCE;
    size_t at = skip_spaces(text, 0);
    for (uint64_t number = piece->first_number; at < text.len && !visitor->satisfied; number++) {
        if (listed && take(text, &at, "]"))
            return check_after_array(shape, piece, text, at, err);
        size_t end = value_end(text, at);
        if (end == UNFINISHED || end == at)
            return refuse_syntax(line_at(piece, text, at),
                                 end == at ? "has a stray comma or bracket"
                                           : "begins a record that never ends",
                                 err);
        if (end - at > READER_ROW_LIMIT_BYTES)
            return lines_refuse_long_row(line_at(piece, text, at), err);
        if (visit_record(arena, number, bytes_at(text.data + at, end - at), visitor, err) != ST_OK)
            return err->status;
        bool parted = take(text, &end, ",");
        at = skip_spaces(text, end);
        if (listed && !parted && at < text.len && text.data[at] != ']')
            return refuse_syntax(line_at(piece, text, at), "lacks a comma between records", err);
    }
    if (listed && piece->last && !visitor->satisfied)
        return refuse_syntax(line_at(piece, text, text.len), "ends before its list does", err);
    return ST_OK;
}

static enum status parse_piece(struct format_reader *reader, size_t thread,
                               const struct piece *piece, struct row_visitor *visitor,
                               struct error *err)
{
    struct json_reader *json = (struct json_reader *)reader;
    struct bytes text;
    if (lines_decode(&json->lines, thread, piece, &text, err) != ST_OK)
        return err->status;
    if (json->shape == SHAPE_LINES)
        return parse_lines(&json->arenas[thread], text, piece->first_line, visitor, err);
    return parse_values(json->shape, &json->arenas[thread], text, piece, visitor, err);
}

static enum status cut_piece(struct format_reader *reader, size_t wanted_bytes, struct piece *piece,
                             struct error *err)
{
    struct json_reader *json = (struct json_reader *)reader;
    enum status st = lines_cut(&json->lines, wanted_bytes, whole_records_length, json, piece, err);
    piece->first_number = json->records_cut + 1;
    json->records_cut += json->records_in_piece;
    return st;
}

/* `*opening` is the length of what comes before the first record. */
static enum shape shape_of(struct bytes head, size_t *opening)
{
    *opening = 0;
    if (take(head, opening, "["))
        return SHAPE_ARRAY;
    if (take(head, opening, "{") && take(head, opening, "\"records\"") &&
        take(head, opening, ":") && take(head, opening, "["))
        return SHAPE_PAGE;
    *opening = 0;

    /* A broken first line is still a line if another record begins the second. */
    struct bytes first = bytes_skip(head, skip_spaces(head, 0));
    struct bytes rest = lines_skip_line(first, lines_first_length(first));
    first.len = lines_first_length(first);
    size_t end = value_end(first, 0);
    if (end != UNFINISHED)
        return skip_spaces(first, end) == first.len ? SHAPE_LINES : SHAPE_SEQUENCE;
    return bytes_starts_with(rest, bytes_of("{")) ? SHAPE_LINES : SHAPE_SEQUENCE;
}

/* A List has entries too, but they hold no resources. */
static bool opens_bundle(struct bytes head, size_t *opening)
{
    size_t at = 0;
    if (!reaches_entries(head, &at) || !take(head, &at, ":") || !take(head, &at, "[") ||
        memmem(head.data, at, "\"List\"", strlen("\"List\"")))
        return false;
    *opening = at;
    return true;
}

static bool is_annotated(struct bytes head)
{
    size_t at = 0;
    return (take(head, &at, "//") || take(head, &at, "/*") || take(head, &at, "```")) &&
           memmem(head.data, head.len, "\":", 2);
}

static enum status start_sheet(struct format_reader *reader, size_t index, char separator,
                               struct sheet *sheet, struct error *err)
{
    struct json_reader *json = (struct json_reader *)reader;
    struct bytes head;
    size_t opening = 0;
    (void)index, (void)separator;
    if (lines_start(&json->lines, false, err) != ST_OK ||
        lines_head(&json->lines, &head, err) != ST_OK)
        return err->status;
    if (is_annotated(head))
        return refuse_syntax(1, "has a comment or a code fence before it", err);
    json->shape = reader->format == &format_ndjson ? SHAPE_LINES : shape_of(head, &opening);
    if (reader->format == &format_fhir && opens_bundle(head, &opening))
        json->shape = SHAPE_BUNDLE;
    json->records_cut = 0;
    lines_skip(&json->lines, opening);
    *sheet = (struct sheet){.encoding = json->lines.encoding.name,
                            .unit = json->shape == SHAPE_LINES    ? "line"
                                    : json->shape == SHAPE_BUNDLE ? "entry"
                                                                  : "record"};
    return ST_OK;
}

static enum status open_reader(const struct input *input, const char *encoding,
                               struct format_reader **reader, struct error *err)
{
    struct json_reader *json = mem_zeroed(1, sizeof *json);
    json->reader.sheet_count = 1;
    *reader = &json->reader;
    return lines_open(&json->lines, input, encoding, err);
}

static void close_reader(struct format_reader *reader)
{
    struct json_reader *json = (struct json_reader *)reader;
    for (size_t i = 0; i < COUNT_OF(json->arenas); i++)
        arena_free(&json->arenas[i]);
    lines_close(&json->lines);
    free(json);
}

/* A table's title or first heading may be in square brackets, but not around a brace. */
static bool recognises(struct bytes head)
{
    char sign = lines_first_sign(head);
    if (sign != '[')
        return sign == '{' || is_annotated(head);
    const uint8_t *at = memchr(head.data, '[', head.len);
    const uint8_t *end = head.data + head.len;
    while (++at < end && *at <= ' ')
        ;
    return at == end || strchr("{[]\"", *at);
}

const struct file_format format_json = {
    .name = "json",
    .recognises = recognises,
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .close = close_reader,
};

/* format_json reads these too; naming this one says that each line stands alone, come what may. */
const struct file_format format_ndjson = {
    .name = "ndjson",
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .close = close_reader,
};

static bool recognises_fhir(struct bytes head)
{
    static const char key[] = "\"resourceType\"";
    return recognises(head) &&
           (memmem(head.data, head.len, key, sizeof key - 1) || opens_bundle(head, &(size_t){0}));
}

/* Each row is a resource, or a bundle's entry. */
const struct file_format format_fhir = {
    .name = "fhir",
    .recognises = recognises_fhir,
    .open = open_reader,
    .start = start_sheet,
    .cut = cut_piece,
    .parse = parse_piece,
    .close = close_reader,
};
