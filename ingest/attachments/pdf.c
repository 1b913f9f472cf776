#include "ingest/attachments/pdf.h"

#include <ctype.h>

#include "schema/text_cursor.h"
enum { WINDOW_BYTES = 16 * KIB, TAIL_BYTES = 64, ENTRY_BYTES = 20, READS_MAX = 256 };

struct pdf {
    const struct input *input;
    uint64_t newest_table;
    unsigned reads;
    uint64_t window_at;
    uint8_t window[WINDOW_BYTES];
};

/* The text from there on, borrowed until the next look. Nothing once the reads are used up. */
static struct bytes look(struct pdf *pdf, uint64_t offset)
{
    struct error ignored;
    if (offset >= pdf->input->size_bytes || pdf->reads++ >= READS_MAX)
        return bytes_of("");
    size_t size = MIN(WINDOW_BYTES, pdf->input->size_bytes - offset);
    pdf->window_at = offset;
    bool read = input_read(pdf->input, pdf->window, size, offset, &ignored) == ST_OK;
    return bytes_at(pdf->window, read ? size : 0);
}

static void skip_spaces(struct bytes *text)
{
    while (text->len && isspace(text->data[0]))
        *text = bytes_skip(*text, 1);
}

static bool take_word(struct bytes *text, const char *word)
{
    skip_spaces(text);
    return text_take_word(text, word);
}

/* False for digits that the window's end may have cut short. */
static bool take_number(struct bytes *text, uint64_t *number)
{
    enum { DIGITS_MAX = 10 };
    skip_spaces(text);
    size_t digits = 0;
    for (*number = 0; digits < text->len && isdigit(text->data[digits]); digits++)
        *number = *number * 10 + (uint64_t)(text->data[digits] - '0');
    *text = bytes_skip(*text, digits);
    return digits && digits <= DIGITS_MAX && text->len;
}

/* What follows `key` in `text`, unless `end` comes first. */
static struct bytes after(struct bytes text, const char *key, const char *end)
{
    const uint8_t *stop = memmem(text.data, text.len, end, strlen(end));
    size_t length = stop ? (size_t)(stop - text.data) : text.len;
    const uint8_t *found = memmem(text.data, length, key, strlen(key));
    return bytes_skip(text, found ? (size_t)(found - text.data) + strlen(key) : text.len);
}

/* Goes through one table's runs of entries, and returns its trailer. Sets `*entry` to where the
 * object's entry is, if the table has one. */
static struct bytes read_table(struct pdf *pdf, uint64_t table, uint64_t object, uint64_t *entry)
{
    struct bytes text = look(pdf, table);
    if (!take_word(&text, "xref"))
        return bytes_of("");
    for (uint64_t first = 0, count = 0; take_number(&text, &first) && take_number(&text, &count);) {
        skip_spaces(&text);
        uint64_t run = pdf->window_at + (uint64_t)(text.data - pdf->window);
        if (object >= first && object - first < count)
            *entry = run + (object - first) * ENTRY_BYTES;
        text = look(pdf, run + count * ENTRY_BYTES);
    }
    return take_word(&text, "trailer") ? text : bytes_of("");
}

/* Finds the object that `text` refers to, and returns what follows `key` in its newest version. */
static struct bytes follow(struct pdf *pdf, struct bytes text, const char *key)
{
    uint64_t object = 0;
    uint64_t entry = 0;
    uint64_t table = pdf->newest_table;
    if (!take_number(&text, &object))
        return bytes_of("");
    do
        text = after(read_table(pdf, table, object, &entry), "/Prev", "startxref");
    while (!entry && take_number(&text, &table));

    uint64_t number = 0;
    text = look(pdf, entry);
    if (!take_number(&text, &number))
        return bytes_of("");
    text = look(pdf, number);
    return take_number(&text, &number) && number == object ? after(text, key, "endobj")
                                                           : bytes_of("");
}

uint64_t pdf_count_pages(const struct input *input)
{
    struct pdf pdf = {.input = input};
    struct bytes text = look(&pdf, input->size_bytes - MIN(input->size_bytes, TAIL_BYTES));
    text = after(text, "startxref", "endobj");
    if (!take_number(&text, &pdf.newest_table))
        return 0;
    uint64_t unused = 0;
    uint64_t pages = 0;
    text = after(read_table(&pdf, pdf.newest_table, 0, &unused), "/Root", "startxref");
    text = follow(&pdf, follow(&pdf, text, "/Pages"), "/Count");
    /* A second number would make it a reference to the count, and not the count. */
    return take_number(&text, &pages) && !take_number(&text, &unused) ? pages : 0;
}
