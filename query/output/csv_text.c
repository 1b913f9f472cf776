#include "query/output/csv_text.h"

#include "schema/guard.h"

void csv_text_start(struct buffer *out)
{
    buffer_add_text(out, "\xEF\xBB\xBF");
}

/* Each cell is followed by a comma, and the row's end takes the place of the last. */
void csv_text_plain(struct buffer *out, struct bytes text)
{
    buffer_add(out, text);
    buffer_add_byte(out, ',');
}

/* Some spreadsheets part cells at semicolons or tabs too, and what followed could be a formula. */
static bool needs_quotes(uint8_t byte)
{
    return byte == ',' || byte == '"' || byte == ';' || byte < ' ';
}

void csv_text_guarded(struct buffer *out, struct bytes text)
{
    size_t start = out->len;
    guard_csv_text(out, text);
    size_t quotes = 0;
    bool quoted = false;
    for (size_t i = start; i < out->len; i++) {
        quoted |= needs_quotes(out->data[i]);
        quotes += out->data[i] == '"';
    }
    if (quoted) {
        size_t from = out->len;
        uint8_t *to = buffer_extend(out, quotes + 2) + quotes + 2;
        *--to = '"';
        while (from > start) {
            uint8_t byte = *--to = out->data[--from];
            if (byte == '"')
                *--to = '"';
        }
        *--to = '"';
    }
    buffer_add_byte(out, ',');
}

void csv_text_end_row(struct buffer *out)
{
    out->len--;
    buffer_add_text(out, "\r\n");
}
