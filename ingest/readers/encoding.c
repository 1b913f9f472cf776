#include "ingest/readers/encoding.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <uchardet.h>

#include "base/memory.h"

enum {
    SAMPLE_BYTES = 8 * KIB,
    BLOCK_BYTES = 64 * KIB,
    SEARCH_BYTES = MIB, /* how far past the first sampled word to look for more */
    MARK_BYTES = 4,     /* the longest byte-order mark */
};

/* uchardet's other answers are too often wrong to store records by: it takes one GBK name in three
 * for Greek, Russian or Thai. Those must be confirmed by the user. */
static const char *const trusted[] = {"ASCII", "UTF-8", "UTF-16", "UTF-32", "GB18030", NULL};
static const char *const utf8_names[] = {"UTF-8", "UTF8", NULL};
static const char *const chinese_names[] = {"GB18030", "GBK", "GB2312", "CP936", NULL};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

/* Controls, spaces and the commonest punctuation are never part of a longer character. */
static bool parts_words(uint8_t byte)
{
    return byte < '0';
}

static size_t skip_ascii(struct bytes block, size_t at)
{
    while (at + 8 <= block.len && !(be_get(block.data + at, 8) & 0x8080808080808080))
        at += 8;
    while (at < block.len && block.data[at] < 0x80)
        at++;
    return at;
}

/* uchardet 0.0.7 rules UTF-8 out at the first emoji, or any other character from U+10000 to
 * U+1FFFF. */
static bool misleads_uchardet(struct bytes word)
{
    for (size_t i = 0; i + 1 < word.len; i++)
        if (word.data[i] == 0xF0 && word.data[i + 1] >> 4 == 0x9)
            return true;
    return false;
}

/* Appends the words that are not plain ASCII, each with a space after it. */
static void sample_words(struct bytes block, size_t unparted_bytes, struct buffer *sample)
{
    size_t end = 0;
    for (size_t at; sample->len < SAMPLE_BYTES && (at = skip_ascii(block, end)) < block.len;) {
        size_t start = at < unparted_bytes ? 0 : at;
        bool marked = !start && block.data[0] >= 0xFE; /* as UTF-16, which that alone decides */
        for (end = MAX(at, unparted_bytes); end < block.len && !parts_words(block.data[end]);)
            end++;
        end = MIN(end, block.len);
        struct bytes word = bytes_at(block.data + start, end - start);
        if (!marked && misleads_uchardet(word))
            continue;
        buffer_add(sample, word);
        buffer_add_byte(sample, ' ');
    }
}

static enum status take_sample(const struct input *input, struct buffer *sample, struct error *err)
{
    uint8_t *block = mem_alloc(BLOCK_BYTES);
    enum status st = ST_OK;
    uint64_t end = input->size_bytes;
    for (uint64_t offset = 0; offset < end && sample->len < SAMPLE_BYTES;) {
        size_t size = MIN(input->size_bytes - offset, BLOCK_BYTES);
        if ((st = input_read(input, block, size, offset, err)) != ST_OK)
            break;
        size_t whole = size;
        while (size == BLOCK_BYTES && whole && !parts_words(block[whole - 1]))
            whole--;
        size = whole ? whole : size;
        sample_words(bytes_at(block, size), offset ? 0 : MARK_BYTES, sample);
        offset += size;
        if (sample->len)
            end = MIN(end, offset + SEARCH_BYTES);
    }
    free(block);
    return st;
}

static enum status detect(const struct input *input, struct encoding *encoding, struct error *err)
{
    struct buffer sample = {0};
    enum status st = take_sample(input, &sample, err);
    /* uchardet's confidence grows with the count of characters, so a short sample is repeated. */
    while (sample.len && sample.len < SAMPLE_BYTES / 2) {
        size_t len = sample.len;
        uint8_t *copy = buffer_extend(&sample, len);
        memcpy(copy, sample.data, len);
    }
    buffer_add_byte(&sample, ' ');
    uchardet_t detector = mem_checked(uchardet_new());
    uchardet_handle_data(detector, (const char *)sample.data, sample.len);
    uchardet_data_end(detector);
    const char *answer = uchardet_get_charset(detector);
    snprintf(encoding->name, sizeof encoding->name, "%s",
             strcmp(answer, "ASCII") ? answer : "UTF-8");
    if (st == ST_OK && !is_among(answer, trusted)) {
        error_set(err, ST_BAD_REQUEST, "cannot tell which encoding the text is in");
        st = error_hint(err, ENCODING_HINT);
    }
    uchardet_delete(detector);
    buffer_free(&sample);
    return st;
}

bool encoding_is_known(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    return (intptr_t)converter != -1 && iconv_close(converter) == 0;
}

/* A name with a slash could ask iconv to drop or replace the bytes that it cannot convert. */
static enum status accept_stated(const char *stated, struct encoding *encoding, struct error *err)
{
    size_t len = strlen(stated);
    if (len < sizeof encoding->name && isalnum((uint8_t)*stated) && !strpbrk(stated, "/,")) {
        for (size_t i = 0; i <= len; i++)
            encoding->name[i] = (char)toupper((uint8_t)stated[i]);
        if (encoding_is_known(encoding->name))
            return ST_OK;
    }
    error_set(err, ST_BAD_REQUEST, "the encoding that was named is not a known one");
    return error_hint(err, "Usual ones are utf-8, gb18030, utf-16 and big5; `iconv -l` lists all.");
}

enum status encoding_choose(const struct input *input, const char *stated,
                            struct encoding *encoding, struct error *err)
{
    enum status st = stated ? accept_stated(stated, encoding, err) : detect(input, encoding, err);
    if (st != ST_OK)
        return st;
    encoding->utf8 = is_among(encoding->name, utf8_names);
    encoding->keeps_punctuation = encoding->utf8 || is_among(encoding->name, chinese_names);
    return ST_OK;
}

iconv_t encoding_open(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    return mem_checked((intptr_t)converter == -1 ? NULL : converter);
}

bool encoding_decode(iconv_t converter, struct bytes *text, struct buffer *out)
{
    char *in = (char *)text->data;
    size_t in_left = text->len;
    int failure = E2BIG;
    while (in_left && failure == E2BIG) {
        size_t room = 2 * in_left + 16;
        char *start = (char *)buffer_reserve(out, room);
        char *end = start;
        failure = iconv(converter, &in, &in_left, &end, &room) == (size_t)-1 ? errno : 0;
        out->len += (size_t)(end - start);
    }
    *text = bytes_at(in, in_left);
    return failure != EILSEQ;
}
