#include "base/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/embedded.h"

extern const struct embedded_file message_files[];

/* Entries in this gettext context are found only by their id, never by parsing. */
#define BY_ID "by id\004"
#define BAR " | "
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_."

enum {
    MO_COUNT_AT = 8, /* the header of a .mo file, in which ids are sorted */
    MO_IDS_AT = 12,
    MO_TRANSLATIONS_AT = 16,
    ARGUMENTS_MAX = 9,
    DEPTH_MAX = 8,
    BARS_MAX = 4,      /* within one reason of a list */
    STEPS_MAX = 20000, /* a caller chooses some arguments, and must not choose the cost */
};

struct parser {
    const struct field_labels *labels;
    int steps_left;
    unsigned depth;
};

/* One way to read a text. The way that explains most of its bytes is the right one. */
struct parse {
    struct buffer chinese;
    size_t explained;
};

static uint32_t mo_number(size_t offset)
{
    uint32_t number;
    memcpy(&number, message_files->content.data + offset, sizeof number);
    return number;
}

static const char *mo_text(size_t table_at, size_t entry)
{
    size_t offset = mo_number(mo_number(table_at) + (2 * entry + 1) * sizeof(uint32_t));
    return (const char *)message_files->content.data + offset;
}

/* The first entry whose id does not sort before `key`. */
static size_t seek(struct bytes key)
{
    size_t low = 0;
    for (size_t high = mo_number(MO_COUNT_AT); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (bytes_compare(bytes_of(mo_text(MO_IDS_AT, middle)), key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const char *message_word(struct bytes english)
{
    struct buffer key = {0};
    buffer_add_text(&key, BY_ID);
    buffer_add(&key, english);
    size_t entry = seek(buffer_bytes(&key));
    bool is_found =
        entry < mo_number(MO_COUNT_AT) && bytes_is(buffer_bytes(&key), mo_text(MO_IDS_AT, entry));
    buffer_free(&key);
    return is_found ? mo_text(MO_TRANSLATIONS_AT, entry) : NULL;
}

static size_t span(struct bytes text, const char *characters)
{
    size_t len = 0;
    while (len < text.len && text.data[len] && strchr(characters, text.data[len]))
        len++;
    return len;
}

/* Whether printf could make `text` of `format`, and if so from which arguments. `*literal` gains
 * the number of bytes that are the format's own. */
// NOLINTNEXTLINE(misc-no-recursion): once for each argument
static bool match(struct parser *parser, const char *format, struct bytes text,
                  struct bytes *arguments, size_t *literal)
{
    size_t own = 0;
    for (; *format && (*format != '%' || strchr("% ", format[1])); own++) {
        if (own == text.len || text.data[own] != (uint8_t)*format)
            return false;
        format += 1 + (format[0] == '%' && format[1] == '%');
    }
    text = bytes_skip(text, own);
    if (!*format) {
        *literal += text.len ? 0 : own;
        return !text.len;
    }
    format += 1 + strspn(format + 1, "0123456789.*-lzh");
    char conversion = *format++;
    size_t next_bytes = strcspn(format, "%");
    if (next_bytes && (!text.len || !memmem(text.data, text.len, format, next_bytes)))
        return false;
    size_t most = conversion == 's'   ? text.len
                  : conversion == 'c' ? MIN(text.len, 1)
                                      : span(text, "0123456789.-");
    for (size_t len = conversion != 's'; len <= most; len++) {
        if (*format != '%' && (len < text.len ? text.data[len] : 0) != (uint8_t)*format)
            continue;
        if (--parser->steps_left < 0)
            return false;
        if (match(parser, format, bytes_skip(text, len), arguments + 1, literal)) {
            *arguments = bytes_at(text.data, len);
            *literal += own;
            return true;
        }
    }
    return false;
}

static const char *label_of(const struct parser *parser, struct bytes name)
{
    return parser->labels->find(parser->labels->context, name);
}

static void add_labelled(const struct parser *parser, struct buffer *out, struct bytes names)
{
    while (names.len) {
        struct bytes name = bytes_at(names.data, MAX(span(names, NAME_CHARACTERS), 1));
        const char *label = label_of(parser, name);
        if (bytes_starts_with(names, bytes_of(", "))) {
            label = "、";
            name.len++;
        }
        buffer_add(out, label ? bytes_of(label) : name);
        names = bytes_skip(names, name.len);
    }
}

/* Messages nest, down to DEPTH_MAX. NOLINTBEGIN(misc-no-recursion) */
static size_t add_message(struct parser *parser, struct buffer *out, struct bytes text);

static size_t add_argument(struct parser *parser, struct buffer *out, struct bytes text, char kind)
{
    if (kind == 'p' && text.len && memchr(text.data, ' ', text.len))
        kind = 'm';
    const char *word = kind == 'm' ? message_word(text) : NULL;
    if (kind == 'm' && !word)
        return add_message(parser, out, text);
    if (kind == 'f')
        add_labelled(parser, out, text);
    else
        buffer_add(out, word ? bytes_of(word) : text);
    return 0;
}

static bool starts_hanzi(uint8_t byte)
{
    return byte >= 0xe4 && byte <= 0xe9;
}

/* Puts a space between hanzi and the argument that `out` ends with, where that is not Chinese. */
static void set_apart(struct buffer *out, size_t start, uint8_t next)
{
    if (start == out->len)
        return;
    if (isgraph(out->data[out->len - 1]) && starts_hanzi(next))
        buffer_add_byte(out, ' ');
    if (start >= 3 && starts_hanzi(out->data[start - 3]) && isgraph(out->data[start])) {
        buffer_add_byte(out, ' ');
        memmove(out->data + start + 1, out->data + start, out->len - start - 1);
        out->data[start] = ' ';
    }
}

static void keep_better(struct parse *best, struct parse other)
{
    bool is_better = other.explained > best->explained;
    buffer_free(is_better ? &best->chinese : &other.chinese);
    if (is_better)
        *best = other;
}

static struct parse parse_as(struct parser *parser, const char *id, const char *translation,
                             struct bytes text)
{
    struct parse parse = {0};
    struct bytes arguments[ARGUMENTS_MAX] = {0};
    /* An entry that repeats its id says that the string is no message. */
    if (!strcmp(id, translation) || !match(parser, id, text, arguments, &parse.explained))
        return (struct parse){0};
    for (const char *at = translation; *at; at++) {
        if (*at != '{' || at[1] < '1' || at[1] > '9') {
            buffer_add_byte(&parse.chinese, (uint8_t)*at);
            continue;
        }
        const char *end = strchr(at, '}');
        size_t start = parse.chinese.len;
        parse.explained += add_argument(parser, &parse.chinese, arguments[at[1] - '1'], end[-1]);
        set_apart(&parse.chinese, start, (uint8_t)end[1]);
        at = end;
    }
    return parse;
}

static void try_ids_from(struct parser *parser, uint8_t first, struct bytes text,
                         struct parse *best)
{
    for (size_t entry = seek(bytes_at(&first, 1)); entry < mo_number(MO_COUNT_AT); entry++) {
        const char *id = mo_text(MO_IDS_AT, entry);
        if ((uint8_t)*id != first)
            break;
        keep_better(best, parse_as(parser, id, mo_text(MO_TRANSLATIONS_AT, entry), text));
    }
}

/* As a field's label or a message, then `gap`, then a message. Before a space, only a field. */
static void try_pair(struct parser *parser, const char *gap, const char *chinese_gap,
                     struct bytes text, struct parse *best)
{
    const uint8_t *found = memmem(text.data, text.len, gap, strlen(gap));
    struct bytes head = bytes_at(text.data, found ? (size_t)(found - text.data) : 0);
    const char *label = label_of(parser, head);
    if (!found || (!label && *gap == ' '))
        return;
    struct parse parse = {0};
    if (label)
        buffer_add_text(&parse.chinese, label);
    else
        parse.explained = add_message(parser, &parse.chinese, head);
    buffer_add_text(&parse.chinese, chinese_gap);
    parse.explained +=
        add_message(parser, &parse.chinese, bytes_skip(text, head.len + strlen(gap)));
    parse.explained += parse.explained || (label && *gap != ' ') ? strlen(gap) : 0;
    keep_better(best, parse);
}

/* Returns how many bytes of `text` the catalogue explains. */
static size_t add_message(struct parser *parser, struct buffer *out, struct bytes text)
{
    struct parse best = {0};
    if (text.len && parser->depth < DEPTH_MAX && parser->steps_left > 0) {
        parser->depth++;
        try_ids_from(parser, *text.data, text, &best);
        /* The earlier wins a tie, so that a leading argument does not swallow a prefix. */
        try_pair(parser, ": ", "：", text, &best);
        try_ids_from(parser, '%', text, &best);
        try_pair(parser, " ", "", text, &best);
        parser->depth--;
    }
    buffer_add(out, best.explained ? buffer_bytes(&best.chinese) : text);
    buffer_free(&best.chinese);
    return best.explained;
}
/* NOLINTEND(misc-no-recursion) */

void message_translate(struct buffer *out, struct bytes english, const struct field_labels *labels)
{
    add_message(&(struct parser){labels, STEPS_MAX, 0}, out, english);
}

static size_t count_explained(struct bytes text, const struct field_labels *labels)
{
    struct buffer unused = {0};
    size_t explained = add_message(&(struct parser){labels, STEPS_MAX, 0}, &unused, text);
    buffer_free(&unused);
    return explained;
}

/* A reason may quote a name that has a bar in it. So the first one goes on past a bar if that
 * explains as much as ending it there does. */
static size_t first_reason_bytes(struct bytes list, const struct field_labels *labels)
{
    size_t first_bytes = 0;
    size_t explained = 0;
    for (size_t bars = 0, start = 0; bars <= BARS_MAX && start <= list.len; bars++) {
        const uint8_t *bar = memmem(list.data + start, list.len - start, BAR, strlen(BAR));
        size_t end = bar ? (size_t)(bar - list.data) : list.len;
        explained += count_explained(bytes_at(list.data + start, end - start), labels);
        size_t together = bars ? count_explained(bytes_at(list.data, end), labels) : explained;
        if (!bars || (together && together >= explained)) {
            first_bytes = end;
            explained = together;
        }
        start = end + strlen(BAR);
    }
    return first_bytes;
}

void message_translate_list(struct buffer *out, struct bytes english,
                            const struct field_labels *labels)
{
    while (english.len) {
        size_t len = first_reason_bytes(english, labels);
        message_translate(out, bytes_at(english.data, len), labels);
        buffer_add_text(out, len < english.len ? BAR : "");
        english = bytes_skip(english, MIN(len + strlen(BAR), english.len));
    }
}

void message_translate_as(struct buffer *out, const char *id, struct bytes english,
                          const struct field_labels *labels)
{
    const char *translation = message_word(bytes_of(id));
    struct parse parse = {0};
    if (translation)
        parse = parse_as(&(struct parser){labels, STEPS_MAX, 0}, id, translation, english);
    buffer_add(out, parse.explained ? buffer_bytes(&parse.chinese) : english);
    buffer_free(&parse.chinese);
}

static bool is_language(const char *tag, const char *language)
{
    return !strncasecmp(tag, language, 2) && !isalpha((uint8_t)tag[2]);
}

bool message_prefers_chinese(const char *list)
{
    bool is_chinese = false;
    double best = 0;
    while (list && *(list += strspn(list, ",: \t"))) {
        size_t len = strcspn(list, ",:");
        const char *equals = memchr(list, '=', len);
        double weight = equals ? strtod(equals + 1, NULL) : 1;
        if (weight > best && (is_language(list, "zh") || is_language(list, "en") || *list == '*')) {
            is_chinese = is_language(list, "zh");
            best = weight;
        }
        list += len;
    }
    return is_chinese;
}
