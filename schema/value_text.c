/* Texts: free notes, people's names, and identifiers. */
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "schema/dataset_file.h"
#include "schema/guard.h"
#include "schema/record_draft.h"
#include "schema/text_cursor.h"

enum { SPREADSHEET_DIGITS = 15, CELL_LIMIT_BYTES = 1 << 17 };

static bool may_be_missing(const struct vocabulary *words, struct bytes text)
{
    return words->missing_starts[text.data[0]] >> (text.data[text.len - 1] & 63) & 1;
}

enum value_result value_prepare(struct record_draft *draft, const struct raw *raw,
                                struct bytes *text)
{
    if (raw->kind == RAW_NULL)
        return VALUE_ABSENT;
    if (raw->kind == RAW_LIST || raw->kind == RAW_OBJECT)
        return draft_bad(draft, "wrong_type", "must be one value, not a list or an object");
    if (raw->kind == RAW_ERROR)
        return draft_bad(draft, "error_cell", "is a spreadsheet's error, not a value");
    if (raw->text.len > CELL_LIMIT_BYTES)
        return draft_bad(draft, "too_long", "is longer than 128 KiB");
    *text = text_trim(raw->text);
    if (draft->in_table)
        *text = guard_remove(*text);
    if (draft->source->codes && text->len) {
        const struct bytes *mapped =
            map_find(draft->source->codes, text_search_key(*text, draft->arena));
        if (mapped)
            *text = *mapped;
    }
    if (!text->len)
        return VALUE_ABSENT;
    const struct field *field = draft->source->heading.field;
    bool verbatim = field && field->type == TYPE_EXTRA;
    const struct vocabulary *words = draft->dataset->vocabulary;
    bool is_missing = may_be_missing(words, *text) && terms_find(&words->missing, *text);
    return is_missing && !verbatim ? VALUE_ABSENT : VALUE_READ;
}

size_t value_word_length(const struct terms *words, struct bytes text)
{
    size_t longest = 0;
    for (const struct term *word = words->items; word < words->items + words->count; word++) {
        struct bytes rest = text;
        if (text_take_word_any_case(&rest, (const char *)word->key.data))
            longest = MAX(longest, word->key.len);
    }
    return longest;
}

struct bytes value_unwrap(struct bytes text)
{
    for (size_t before = 0; before != text.len;) {
        before = text.len;
        if (text.len >= 3 && text.data[text.len - 1] == '"' && text_take_word(&text, "=\""))
            text.len--;
        (void)(text_take_word(&text, "'") || text_take_word(&text, "‘") ||
               text_take_word(&text, "’") || text_take_word(&text, "`"));
        text = text_trim(text);
    }
    return text;
}

/* The alphabets that two bytes of UTF-8 reach, which is where misdecoded Chinese lands. */
enum script { SCRIPT_NONE, LATIN, GREEK, CYRILLIC, ARMENIAN, HEBREW, ARABIC, OTHER };

static enum script script_of(uint32_t point)
{
    static const struct {
        uint32_t last;
        enum script script;
    } ranges[] = {{0x2af, LATIN},    {0x36f, SCRIPT_NONE}, {0x3ff, GREEK},  {0x52f, CYRILLIC},
                  {0x58f, ARMENIAN}, {0x5ff, HEBREW},      {0x6ff, ARABIC}, {0x7ff, OTHER}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (point <= ranges[i].last)
            return ranges[i].script;
    return SCRIPT_NONE;
}

/* Whether a name could be spelt with this letter and its like alone: accented Latin letters and
 * Cyrillic's additions for other languages come only beside the plain ones. */
static bool is_core_letter(uint32_t point)
{
    return point < 0x80 || (point >= 0x386 && point <= 0x3ce) ||
           (point >= 0x400 && point < 0x460) || point >= 0x531;
}

static bool is_capital(uint32_t point)
{
    return (point >= 0x391 && point <= 0x3a9) || (point >= 0x400 && point < 0x430) ||
           (point >= 0x531 && point <= 0x556);
}

/* Whether it starts with 危, 韦, 肖, 苑 or 祝 in GB2312. As UTF-8, those surnames are letters. */
static bool starts_as_han_surname(struct bytes text)
{
    static const char *const letters[] = {"Σ", "Τ", "Ф", "Է", "ף"};
    for (size_t i = 0; i < COUNT_OF(letters); i++)
        if (bytes_starts_with(text, bytes_of(letters[i])))
            return true;
    return false;
}

/* Two or three letters whose bytes are also Han characters in GB2312 must not start with a surname
 * there, and must be spelt like a name: plain letters, only the first a capital, and with a vowel.
 */
static bool is_disguised_han(struct bytes text)
{
    static const char vowels[] = "ΥΩαεηιοЫЭЮЯУаеиоԱԵԷԸաեէըիո";
    if (text.len != 4 && text.len != 6)
        return false;
    for (size_t i = 0; i < text.len; i += 2)
        if (text.data[i] < 0xc2 || text.data[i] > 0xdf || text.data[i + 1] < 0xa1)
            return false;
    if (starts_as_han_surname(text))
        return true;
    if (text.data[0] > 0xd6)
        return false; /* Hebrew and Arabic have no capitals to go by */
    bool has_vowel = false;
    for (bool first = true; text.len; first = false) {
        has_vowel |= memmem(vowels, strlen(vowels), text.data, 2) != NULL;
        uint32_t point = text_next(&text);
        if (!is_core_letter(point) || is_capital(point) != first)
            return true;
    }
    return !has_vowel;
}

/* Free text may put Greek beside Latin, as in μg. A name may not, nor hold Latin-1's symbols. */
static bool is_misdecoded(struct bytes text, bool is_name)
{
    if (memmem(text.data, text.len, "锟斤拷", strlen("锟斤拷")))
        return true;
    enum script word = SCRIPT_NONE;
    unsigned accented_run = 0;
    bool has_core = false, has_other = false;
    for (bool after_letter = false; text.len;) {
        uint32_t point = text_next(&text);
        enum text_class class = text_class_of(point);
        bool is_letter = class == TEXT_LETTER || class == TEXT_MARK;
        bool is_narrow = point >= 0x80 && point < 0x800;
        if (point == 0xfffd || (is_narrow && class == TEXT_CONTROL))
            return true;
        if (is_narrow && class == TEXT_MARK && !after_letter)
            return true;
        if (is_name && is_narrow && !is_letter && point != 0xb7 && point != 0xa0)
            return true;
        enum script script =
            is_letter && (is_name || point > 0xb5) ? script_of(point) : SCRIPT_NONE;
        if (script && word && script != word)
            return true;
        if (script || !is_letter || point >= 0x800)
            word = script;
        accented_run = point >= 0xc0 && point <= 0xff ? accented_run + 1 : 0;
        if (accented_run > 3)
            return true;
        after_letter = is_letter;
        has_core |= is_letter && is_core_letter(point);
        has_other |= is_letter && !is_core_letter(point);
    }
    return is_name && has_other && !has_core;
}

static bool says_who(const struct field *field)
{
    return field->syntax == SYNTAX_NAME || (field->syntax && field->required);
}

/* Line ends become \n, so that a note is the same whichever system saved the file. */
static enum value_result tidy_unusual(struct record_draft *draft, const struct field *field,
                                      struct bytes *text)
{
    uint8_t *start = arena_alloc(draft->arena, text->len);
    uint8_t *at = start;
    for (struct bytes rest = *text; rest.len;) {
        if (text_take_word(&rest, "\r\n") || text_take_word(&rest, "\r")) {
            *at++ = '\n';
            continue;
        }
        uint8_t byte = rest.data[0];
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f)
            return draft_bad(draft, "control_character", "holds a control character");
        *at++ = byte;
        rest = bytes_skip(rest, 1);
    }
    bool is_name = field->syntax == SYNTAX_NAME;
    bool is_disguised = is_name && is_disguised_han(*text); /* composing would change its bytes */
    *text = text_compose(bytes_at(start, (size_t)(at - start)), draft->arena);
    if (says_who(field) &&
        (memchr(text->data, '\n', text->len) || memchr(text->data, '\t', text->len)))
        return draft_bad(draft, "control_character", "holds a line break or a tab");
    if (is_disguised || is_misdecoded(*text, is_name))
        return draft_bad(draft, "misdecoded",
                         "looks like text read in the wrong encoding; name the file's with "
                         "--encoding, such as --encoding GB18030");
    return VALUE_READ;
}

static size_t count_digits(struct bytes text)
{
    size_t count = 0;
    while (text_starts_with_digit(bytes_skip(text, count)))
        count++;
    return count;
}

/* 1.10199E+17, or 15 digits and the stars that a rejects file puts for those that were lost. */
static bool shows_damage(struct bytes text)
{
    size_t digits = count_digits(text);
    struct bytes rest = bytes_skip(text, digits);
    if (digits == SPREADSHEET_DIGITS && text_take_word(&rest, "*"))
        return true;
    bool has_point = text_take_word(&rest, ".") || text_take_word(&rest, ",");
    rest = bytes_skip(rest, count_digits(rest));
    return digits == 1 && text_take_word_any_case(&rest, "e") &&
           (text_take_word(&rest, "+") || has_point) && count_digits(rest) == rest.len;
}

/* A spreadsheet saves a code in a numeric cell as it shows it: 470,100,018 or 470100018.00,
 * with the marks of any country. One point alone groups nothing: 1.001 may be a local number. */
static struct bytes without_number_format(struct bytes text, struct arena *arena)
{
    size_t first = count_digits(text);
    if (!first || first == text.len || text.data[0] == '0')
        return text;
    uint8_t *start = arena_alloc(arena, text.len);
    uint8_t *at = bytes_put(start, bytes_at(text.data, first));
    struct bytes rest = bytes_skip(text, first);
    uint8_t mark = rest.data[0];
    bool groups = first <= 3 && (mark == ',' || mark == ' ' || mark == '\'' ||
                                 (mark == '.' && rest.len > 4 && rest.data[4] == '.'));
    while (groups && rest.len && rest.data[0] == mark && count_digits(bytes_skip(rest, 1)) == 3) {
        at = bytes_put(at, bytes_at(rest.data + 1, 3));
        rest = bytes_skip(rest, 4);
    }
    if (text_take_word(&rest, ".0") || text_take_word(&rest, ",0"))
        while (text_take_word(&rest, "0"))
            continue;
    return rest.len ? text : bytes_at(start, (size_t)(at - start));
}

static enum value_result read_identifier(struct record_draft *draft, enum raw_kind kind,
                                         struct bytes *text)
{
    bool damaged = false;
    if (kind == RAW_NUMBER) {
        double number = strtod(arena_text(draft->arena, *text), NULL);
        damaged = fabs(number) >= 1e15;
        if (!damaged && count_digits(*text) != text->len && number == floor(number))
            *text = bytes_of(arena_printf(draft->arena, "%.0f", number));
    }
    struct bytes narrow = value_unwrap(text_narrow(*text, draft->arena));
    *text =
        text_is_ascii(narrow) ? without_number_format(narrow, draft->arena) : value_unwrap(*text);
    if (damaged || shows_damage(*text))
        return draft_bad(draft, "damaged_by_spreadsheet", DAMAGED_BY_SPREADSHEET);
    if (kind == RAW_DATE)
        return draft_bad(draft, "damaged_by_spreadsheet",
                         "was turned into a date by the spreadsheet; format the column as text "
                         "and enter it again");
    return text->len ? VALUE_READ : VALUE_ABSENT;
}

/* A patient or a hospital would be entered under such a text. */
static enum value_result refuse_stand_in(struct record_draft *draft, struct bytes text)
{
    if (bytes_is(text, VALUE_DITTO) || bytes_is(text, "〃") || bytes_is(text, "\""))
        return draft_bad(draft, "ditto", "is a ditto mark; write the value in every row");
    if (text.len > 1 && text.data[0] == '?' && !memcmp(text.data, text.data + 1, text.len - 1))
        return draft_bad(draft, "misdecoded",
                         "is only question marks, so its characters were lost when the file was "
                         "saved; save it as UTF-8 or as .xlsx");
    return VALUE_READ;
}

enum value_result value_read_text(struct record_draft *draft, const struct field *field,
                                  const struct raw *raw, struct bytes *text)
{
    enum value_result outcome = value_prepare(draft, raw, text);
    if (outcome == VALUE_READ && field->syntax == SYNTAX_IDENTIFIER)
        outcome = read_identifier(draft, raw->kind, text);
    if (outcome != VALUE_READ)
        return outcome;
    if (field->syntax != SYNTAX_FREE && raw->kind == RAW_BOOLEAN)
        return draft_bad(draft, "wrong_type", "must be text, not true or false");
    if (field->syntax != SYNTAX_FREE && value_is_missing(draft, *text))
        return VALUE_ABSENT;
    if (says_who(field) && refuse_stand_in(draft, *text) != VALUE_READ)
        return VALUE_BAD;
    if (!text_is_plain(*text) || memmem(text->data, text->len, "锟", strlen("锟")))
        outcome = tidy_unusual(draft, field, text);
    if (outcome == VALUE_READ && text_length(*text) > field->length_limit)
        return draft_bad(
            draft, "too_long",
            arena_printf(draft->arena, "is longer than %zu characters", field->length_limit));
    return outcome;
}

bool value_is_missing(const struct record_draft *draft, struct bytes text)
{
    const struct vocabulary *words = draft->dataset->vocabulary;
    return !text.len ||
           (may_be_missing(words, text) && (terms_find(&words->missing, text) ||
                                            terms_find(&words->missing_unless_free_text, text)));
}
