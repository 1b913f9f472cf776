#include "ingest/readers/lines.h"

#include <inttypes.h>

#include "base/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    COUNT_STRIDE = 64, /* a loop of fixed length is one that the compiler vectorises */
    LINE_WINDOW = 512,
    HEAD_BYTES = 16 * KIB,
};

uint64_t lines_count_ends(struct bytes text)
{
    const uint8_t *at = text.data;
    size_t left = text.len;
    uint64_t count = 0;
    for (; left > COUNT_STRIDE; at += COUNT_STRIDE, left -= COUNT_STRIDE) {
        uint8_t ends = 0;
        for (size_t i = 0; i < COUNT_STRIDE; i++)
            ends += (at[i] == '\n') | ((at[i] == '\r') & (at[i + 1] != '\n'));
        count += ends;
    }
    for (; left; at++, left--)
        count += *at == '\n' || (*at == '\r' && (left == 1 || at[1] != '\n'));
    return count;
}

/* Searches a window at a time, or a file with no LF would be searched to its end for each line. */
size_t lines_first_length(struct bytes text)
{
    for (size_t start = 0; start < text.len; start += LINE_WINDOW) {
        const uint8_t *window = text.data + start;
        size_t size = MIN(text.len - start, LINE_WINDOW);
        const uint8_t *lf = memchr(window, '\n', size);
        const uint8_t *cr = memchr(window, '\r', lf ? (size_t)(lf - window) : size);
        if (cr || lf)
            return (size_t)((cr ? cr : lf) - text.data);
    }
    return text.len;
}

struct bytes lines_skip_line(struct bytes text, size_t len)
{
    text = bytes_skip(text, len);
    return bytes_skip(text, bytes_starts_with(text, bytes_of("\r\n")) ? 2 : MIN(text.len, 1));
}

size_t lines_whole_length(struct bytes text)
{
    size_t len = text.len - (text.len && text.data[text.len - 1] == '\r');
    while (len && text.data[len - 1] != '\n' && text.data[len - 1] != '\r')
        len--;
    return len;
}

char lines_first_sign(struct bytes head)
{
    static const char *const marks[] = {BYTE_ORDER_MARK, "\xFF\xFE", "\xFE\xFF"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (bytes_starts_with(head, bytes_of(marks[i])))
            head = bytes_skip(head, strlen(marks[i]));
    /* In UTF-16, half of a Chinese character can look like a sign, but no zero is beside it. */
    bool wide = head.len && memchr(head.data, 0, head.len);
    for (size_t i = 0; i < head.len; i++) {
        if (head.data[i] <= ' ')
            continue;
        bool half = wide && (i ^ 1) < head.len && head.data[i ^ 1];
        return (char)(head.data[i] < 0x80 && !half ? head.data[i] : 0);
    }
    return 0;
}

enum status lines_refuse_long_row(uint64_t line, struct error *err)
{
    error_set(err, ST_TOO_LARGE, "line %" PRIu64 " begins a row of more than %d KiB", line,
              READER_ROW_LIMIT_BYTES / 1024);
    return error_hint(err, "Look there for a quote or bracket that is never closed.");
}

static enum status refuse_bytes(const struct lines *lines, uint64_t line, struct error *err)
{
    error_set(err, ST_BAD_REQUEST, "line %" PRIu64 " holds bytes that are not %s text", line,
              lines->encoding.name);
    return error_hint(err, ENCODING_HINT);
}

static iconv_t converter_of(struct lines *lines, struct decoding *decoding)
{
    if (!decoding->converter)
        decoding->converter = encoding_open(lines->encoding.name);
    return decoding->converter;
}

static void decoding_free(struct decoding *decoding)
{
    if (decoding->converter)
        iconv_close(decoding->converter);
    decoding->converter = NULL;
    buffer_free(&decoding->text);
}

enum status lines_open(struct lines *lines, const struct input *input, const char *encoding,
                       struct error *err)
{
    lines->input = input;
    return encoding_choose(input, encoding, &lines->encoding, err);
}

void lines_close(struct lines *lines)
{
    decoding_free(&lines->serial);
    for (size_t i = 0; i < COUNT_OF(lines->threads); i++)
        decoding_free(&lines->threads[i]);
    buffer_free(&lines->uncut);
    buffer_free(&lines->undecoded);
}

static enum status read_into(struct lines *lines, size_t size, struct buffer *out,
                             struct error *err)
{
    size = MIN(size, lines->input->size_bytes - lines->offset);
    lines->offset += size;
    return input_read(lines->input, buffer_extend(out, size), size, lines->offset - size, err);
}

static bool at_end(const struct lines *lines)
{
    return lines->offset == lines->input->size_bytes;
}

/* `out` begins on `lines->line`. */
static enum status read_more(struct lines *lines, size_t size, struct buffer *out,
                             struct error *err)
{
    if (lines->decode_in_threads)
        return read_into(lines, size, out, err);
    if (read_into(lines, size, &lines->undecoded, err) != ST_OK)
        return err->status;
    struct bytes left = buffer_bytes(&lines->undecoded);
    if (!encoding_decode(converter_of(lines, &lines->serial), &left, out) ||
        (left.len && at_end(lines)))
        return refuse_bytes(lines, lines->line + lines_count_ends(buffer_bytes(out)), err);
    memmove(lines->undecoded.data, left.data, left.len);
    lines->undecoded.len = left.len;
    return ST_OK;
}

enum status lines_start(struct lines *lines, bool plain_boundaries, struct error *err)
{
    /* GB18030 has a byte-order mark of its own. */
    static const char *const marks[] = {BYTE_ORDER_MARK, "\x84\x31\x95\x33"};
    lines->decode_in_threads =
        lines->encoding.utf8 || (plain_boundaries && lines->encoding.keeps_punctuation);
    lines->offset = 0;
    lines->line = 1;
    lines->uncut.len = 0;
    lines->undecoded.len = 0;
    decoding_free(&lines->serial);

    struct buffer *top = &lines->uncut;
    if (read_more(lines, 8, top, err) != ST_OK)
        return err->status;
    struct bytes mark = bytes_of(marks[lines->decode_in_threads && !lines->encoding.utf8]);
    if (bytes_starts_with(buffer_bytes(top), mark))
        lines_skip(lines, mark.len);
    return ST_OK;
}

enum status lines_head(struct lines *lines, struct bytes *head, struct error *err)
{
    enum status st = read_more(lines, HEAD_BYTES, &lines->uncut, err);
    *head = buffer_bytes(&lines->uncut);
    return st;
}

void lines_skip(struct lines *lines, size_t count)
{
    struct buffer *top = &lines->uncut;
    lines->line += lines_count_ends(bytes_at(top->data, count));
    top->len -= count;
    if (top->len)
        memmove(top->data, top->data + count, top->len);
}

enum status lines_cut(struct lines *lines, size_t wanted_bytes, lines_boundary boundary,
                      void *context, struct piece *piece, struct error *err)
{
    struct buffer *content = &piece->content;
    content->len = 0;
    buffer_add(content, buffer_bytes(&lines->uncut));
    size_t whole = 0;
    do {
        if (read_more(lines, MAX(wanted_bytes, content->len), content, err) != ST_OK)
            return err->status;
        whole = at_end(lines) ? content->len : boundary(context, buffer_bytes(content));
        if (!whole && content->len > READER_ROW_LIMIT_BYTES + 1)
            return lines_refuse_long_row(lines->line, err);
    } while (!whole && !at_end(lines));

    lines->uncut.len = 0;
    buffer_add(&lines->uncut, bytes_skip(buffer_bytes(content), whole));
    content->len = whole;
    piece->first_number = piece->first_line = lines->line;
    piece->done_bytes = lines->offset;
    piece->last = at_end(lines);
    lines->line += lines_count_ends(buffer_bytes(content));
    return ST_OK;
}

/* Only for naming the line, once the whole is known to be invalid. */
static size_t valid_lines_length(struct bytes text)
{
    struct bytes rest = text;
    for (size_t len; rest.len && text_is_utf8(bytes_at(rest.data, len = lines_first_length(rest)));)
        rest = lines_skip_line(rest, len);
    return text.len - rest.len;
}

enum status lines_decode(struct lines *lines, size_t thread, const struct piece *piece,
                         struct bytes *text, struct error *err)
{
    struct bytes content = buffer_bytes(&piece->content);
    *text = content;
    if (lines->decode_in_threads && !lines->encoding.utf8) {
        struct decoding *decoding = &lines->threads[thread];
        decoding->text.len = 0;
        bool whole = encoding_decode(converter_of(lines, decoding), &content, &decoding->text);
        *text = buffer_bytes(&decoding->text);
        if (whole && !content.len)
            return ST_OK;
    } else {
        /* From UTF-32, iconv lets through numbers that are no characters. */
        if (text_is_utf8(content))
            return ST_OK;
        text->len = valid_lines_length(content);
    }
    return refuse_bytes(lines, piece->first_line + lines_count_ends(*text), err);
}
