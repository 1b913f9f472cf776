#include "cli/output.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/locale.h"
#include "schema/json.h"

enum { COLUMN_GAP = 2, COLUMNS_MAX = 256 };

struct text_cell {
    struct bytes text;
    size_t width;
};

struct text_table {
    size_t column_count;
    struct text_cell *cells;
    size_t count, capacity;
    struct arena arena;
};

/* Controls, and the marks that would reorder what follows them on the line. */
static bool steers_terminal(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

static void add_harmless(struct buffer *out, struct bytes text)
{
    bool is_utf8 = text_is_utf8(text); /* a file's name need not be */
    while (text.len) {
        const uint8_t *start = text.data;
        uint32_t code_point = *start;
        if (is_utf8)
            code_point = text_next(&text);
        else
            text = bytes_skip(text, 1);
        if (code_point == '\n')
            buffer_add_text(out, "\\n");
        else if (steers_terminal(code_point) || (!is_utf8 && code_point >= 0x80))
            buffer_printf(out, code_point > 0xff ? "\\u%04x" : "\\x%02x", code_point);
        else
            buffer_add(out, bytes_at(start, (size_t)(text.data - start)));
    }
}

static void print_line(FILE *stream, struct buffer *line)
{
    buffer_add_byte(line, '\n');
    fwrite(line->data, 1, line->len, stream);
    buffer_free(line);
}

void output_line(FILE *stream, const char *format, ...)
{
    struct arena arena = {0};
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    add_harmless(&line, bytes_of(locale_vformat(&arena, format, args)));
    va_end(args);
    print_line(stream, &line);
    arena_free(&arena);
}

void output_part(FILE *stream, const char *format, ...)
{
    struct arena arena = {0};
    va_list args;
    va_start(args, format);
    fputs(locale_vformat(&arena, format, args), stream);
    va_end(args);
    arena_free(&arena);
}

const char *text_member(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

json_int_t integer_member(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

bool flag_member(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

void output_reply(struct bytes reply)
{
    if (!reply.len)
        return;
    fwrite(reply.data, 1, reply.len, stdout);
    if (reply.data[reply.len - 1] != '\n')
        putchar('\n');
}

struct text_table *table_new(size_t column_count)
{
    struct text_table *table = mem_zeroed(1, sizeof *table);
    table->column_count = column_count;
    return table;
}

static void add_cell(struct text_table *table, struct bytes text)
{
    struct buffer harmless = {0};
    add_harmless(&harmless, text);
    text = arena_copy(&table->arena, buffer_bytes(&harmless));
    buffer_free(&harmless);
    table->cells = mem_grow(table->cells, table->count, &table->capacity, sizeof *table->cells);
    table->cells[table->count++] = (struct text_cell){text, text_width(text)};
}

void table_add(struct text_table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_cell(table, bytes_of(locale_vformat(&table->arena, format, args)));
    va_end(args);
}

static void write_scalar(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        buffer_add(out, json_bytes(value));
    else if (value && !json_is_null(value))
        json_write(out, value);
}

/* An object shows as its values, so that a drug reads as "name 1 5mg". */
static void write_entry(struct buffer *out, json_t *entry)
{
    if (!json_is_object(entry))
        write_scalar(out, entry);
    const char *name = NULL;
    json_t *value = NULL;
    const char *gap = "";
    json_object_foreach(entry, name, value)
    {
        buffer_add_text(out, gap);
        write_scalar(out, value);
        gap = " ";
    }
}

void table_add_json(struct text_table *table, const json_t *value)
{
    struct buffer text = {0};
    if (!json_is_array(value))
        write_scalar(&text, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_add_text(&text, i ? ", " : "");
        write_entry(&text, json_array_get(value, i));
    }
    add_cell(table, buffer_bytes(&text));
    buffer_free(&text);
}

struct column_layout {
    size_t width;
    bool has_text; /* and not only numbers */
};

static bool is_number(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!strchr("0123456789.,%", text.data[i]) && (i || text.data[i] != '-'))
            return false;
    return true;
}

static void print_row(const struct text_cell *cells, const struct column_layout *layout,
                      size_t count, FILE *stream)
{
    struct buffer line = {0};
    size_t owed = 0; /* spaces, which are written only if something follows them */
    for (size_t column = 0; column < count; column++) {
        size_t padding = layout[column].width - cells[column].width;
        owed += layout[column].has_text ? 0 : padding;
        if (cells[column].text.len) {
            memset(buffer_extend(&line, owed), ' ', owed);
            buffer_add(&line, cells[column].text);
            owed = 0;
        }
        owed += COLUMN_GAP + (layout[column].has_text ? padding : 0);
    }
    print_line(stream, &line);
}

void table_finish(struct text_table *table, FILE *stream)
{
    size_t columns = table->column_count;
    struct column_layout *layout = arena_zeroed(&table->arena, columns, sizeof *layout);
    for (size_t i = 0; columns && i < table->count; i++) {
        struct column_layout *column = &layout[i % columns];
        column->width = MAX(column->width, table->cells[i].width);
        column->has_text |= i >= columns && !is_number(table->cells[i].text);
    }
    for (size_t i = 0; columns && i < table->count; i += columns)
        print_row(table->cells + i, layout, MIN(columns, table->count - i), stream);
    arena_free(&table->arena);
    free(table->cells);
    free(table);
}

static const json_t *member_of(const json_t *rows, size_t row, struct bytes name)
{
    const json_t *value =
        json_object_getn(json_array_get(rows, row), (const char *)name.data, name.len);
    return json_is_null(value) ? NULL : value;
}

/* Such a column holds the API's own words, where another may hold a user's. */
static bool holds_words(const json_t *row, struct bytes name, const json_t *value)
{
    return words_find("state status action severity role kind rule event standing change item "
                      "codec second_factor",
                      name, NULL) ||
           (words_find("author uploader node", name, NULL) &&
            bytes_is(json_bytes(value), "local")) ||
           (bytes_is(name, "reason") && json_object_get(row, "rule"));
}

static void add_member(struct text_table *table, const json_t *rows, size_t row, struct bytes name)
{
    const json_t *value = member_of(rows, row, name);
    if (json_is_string(value) && holds_words(json_array_get(rows, row), name, value))
        add_cell(table, bytes_of(locale_text(json_string_value(value))));
    else if (json_is_boolean(value))
        add_cell(table, bytes_of(locale_text(json_is_true(value) ? "true" : "false")));
    else
        table_add_json(table, value);
}

static struct bytes heading_of(const json_t *row, struct bytes name, const json_t *labels)
{
    const json_t *label = json_object_getn(labels, (const char *)name.data, name.len);
    if (label && locale_is_chinese())
        return json_bytes(label);
    /* Chinese has one word for a person's name, and another for a thing's, such as a token. */
    bool is_personal =
        bytes_is(name, "name") && json_object_get(row, "patient") && !json_object_get(row, "role");
    return is_personal ? locale_field(name) : locale_heading(name);
}

void output_rows(const json_t *rows, const char *members)
{
    output_labelled_rows(rows, members, NULL);
}

void output_row(const json_t *row, const char *members)
{
    json_t *rows = json_pack("[O]", row);
    output_rows(rows, members);
    json_decref(rows);
}

void output_labelled_rows(const json_t *rows, const char *members, const json_t *labels)
{
    size_t row_count = json_array_size(rows);
    struct bytes names[COLUMNS_MAX];
    size_t columns = 0;
    while (columns < COLUMNS_MAX && words_next(&members, &names[columns])) {
        size_t row = 0;
        while (row < row_count && !member_of(rows, row, names[columns]))
            row++;
        columns += row < row_count || !row_count;
    }
    struct text_table *table = table_new(columns);
    for (size_t column = 0; column < columns; column++)
        add_cell(table, heading_of(json_array_get(rows, 0), names[column], labels));
    for (size_t row = 0; row < row_count; row++)
        for (size_t column = 0; column < columns; column++)
            add_member(table, rows, row, names[column]);
    table_finish(table, stdout);
}
