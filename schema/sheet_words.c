#include "schema/sheet_words.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/embedded.h"
#include "base/text.h"
#include "schema/heading.h"
#include "schema/json.h"
#include "schema/text_cursor.h"

extern const struct embedded_file sheet_files[];

static struct map lists = {.value_size = sizeof(struct terms)}; /* a term's text is its meaning */

static bool state_endings[1 << 16]; /* by code point: a word that changes a row ends with it */

static struct terms marks;

static void note_mark(struct bytes list, struct bytes meaning, struct bytes word,
                      struct arena *arena)
{
    static size_t capacity;
    static struct term *terms;
    bool is_state = bytes_is(list, "states") ||
                    (bytes_is(list, "plain_states") && !bytes_is(meaning, "continuing"));
    uint32_t last = 0;
    for (struct bytes rest = word; rest.len;)
        last = text_next(&rest);
    state_endings[(uint16_t)last] |= is_state;
    /* A bare 拒绝 is as often said of a drug. */
    if (is_state ? bytes_is(meaning, "refused") : !bytes_is(list, "mark_headings"))
        return;
    marks.items = terms = arena_grow(arena, terms, marks.count, &capacity, sizeof *terms);
    terms[marks.count++] = (struct term){.key = bytes_of(arena_text(arena, word))};
}

static void load_lists(void)
{
    static struct arena arena;
    struct raw file;
    struct error err;
    if (json_parse_raw(sheet_files->content, &arena, &file, &err) != ST_OK)
        abort();
    for (const struct raw *list = file.items; list < file.items + file.item_count; list++) {
        struct term *terms = NULL;
        size_t count = 0, capacity = 0;
        for (const struct raw *words = list->items; words < list->items + list->item_count; words++)
            for (size_t i = 0; i < words->item_count; i++) {
                terms = arena_grow(&arena, terms, count, &capacity, sizeof *terms);
                terms[count++] = (struct term){.key = heading_key(words->items[i].text, &arena),
                                               .text = arena_text(&arena, words->name)};
                note_mark(list->name, words->name, words->items[i].text, &arena);
            }
        *(struct terms *)map_add(&lists, list->name, NULL) = (struct terms){terms, count};
    }
}

static void need_lists(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_lists);
}

static const struct terms *list_named(const char *name)
{
    need_lists();
    return map_find(&lists, bytes_of(name));
}

const struct terms *sheet_marks(void)
{
    need_lists();
    return &marks;
}

const char *sheet_word(const char *list, struct bytes key)
{
    const struct term *term = terms_find(list_named(list), key);
    return term ? term->text : NULL;
}

static const struct term *find_within(const char *list, struct bytes key)
{
    const struct terms *terms = list_named(list);
    for (const struct term *term = terms->items; term < terms->items + terms->count; term++)
        if (key.len && memmem(key.data, key.len, term->key.data, term->key.len))
            return term;
    return NULL;
}

const char *sheet_word_within(const char *list, struct bytes key)
{
    const struct term *term = find_within(list, key);
    return term ? term->text : NULL;
}

const char *sheet_take_word(const char *list, struct bytes *key)
{
    const struct terms *terms = list_named(list);
    struct term longest = {0};
    for (size_t i = 0; i < terms->count; i++)
        if (terms->items[i].key.len > longest.key.len &&
            bytes_starts_with(*key, terms->items[i].key))
            longest = terms->items[i];
    *key = bytes_skip(*key, longest.key.len);
    return longest.text;
}

static bool take_year(struct bytes *in, int *year)
{
    struct bytes rest = *in;
    int number = 0;
    if (text_take_digits(&rest, 5, &number) != 4 || number < 1990 || number >= 2100)
        return false;
    *in = rest;
    *year = number;
    return true;
}

static bool take_count(struct bytes *in, int *count)
{
    int units = 0;
    if (text_take_digits(in, 2, count))
        return *count > 0;
    if (!text_take_numeral(in, count))
        return false;
    if (*count == 10 && text_take_numeral(in, &units))
        *count += units;
    return true;
}

static bool take_named_period(struct bytes *in, struct sheet_period *period)
{
    enum { ADDED_VISIT = 100 }; /* beyond any ordinal that can be written */
    if (text_take_word(in, "上半年"))
        *period = (struct sheet_period){period->year, 1, 6, 0};
    else if (text_take_word(in, "下半年"))
        *period = (struct sheet_period){period->year, 7, 12, 0};
    else if (text_take_word(in, "追加"))
        period->ordinal = ADDED_VISIT;
    else
        return false;
    return true;
}

/* A quarter, a month or an ordinal. */
static bool take_part_of_year(struct bytes *in, struct sheet_period *period)
{
    struct bytes rest = *in;
    int count = 1;
    bool is_ordinal = text_take_word(&rest, "第");
    bool is_quarter = text_take_word_any_case(&rest, "q");
    bool is_first = text_take_word(&rest, "首次");
    if (!is_first && !take_count(&rest, &count))
        return false;
    if (count <= 4 && (is_quarter || text_take_word(&rest, "季度") || text_take_word(&rest, "季")))
        *period = (struct sheet_period){period->year, 3 * count - 2, 3 * count, 0};
    else if (count <= 12 && (text_take_word(&rest, "月份") || text_take_word(&rest, "月")))
        *period = (struct sheet_period){period->year, count, count, 0};
    else if (is_first || (is_ordinal && text_take_word(&rest, "次")))
        period->ordinal = count;
    else
        return false;
    *in = rest;
    return true;
}

static bool take_period(struct bytes *in, struct sheet_period *period)
{
    bool has_year = take_year(in, &period->year);
    if (has_year) {
        (void)(text_take_word(in, "年度") || text_take_word(in, "年") || text_take_word(in, "-"));
        text_take_spaces(in);
    }
    return take_named_period(in, period) || take_part_of_year(in, period) || has_year;
}

/* The 2 of 血压2, 血压2(mmHg) and 随访2 血压. */
static bool take_last_digits(struct bytes *in, struct sheet_period *period)
{
    struct bytes rest = *in;
    int number = 0;
    if (!text_take_digits(&rest, 2, &number) || !number || (rest.len && !strchr("() ", *rest.data)))
        return false;
    *in = rest;
    period->ordinal = number;
    return true;
}

struct bytes sheet_remove_period(struct bytes heading, struct sheet_period *period,
                                 struct arena *arena)
{
    struct bytes text = text_narrow(heading, arena);
    *period = (struct sheet_period){0};
    for (int pass = 0; pass < 2; pass++) {
        for (struct bytes at = text; at.len; text_next(&at)) {
            struct bytes before = bytes_at(text.data, text.len - at.len), rest = at;
            if (before.len && text_starts_with_digit(bytes_skip(before, before.len - 1)))
                continue;
            if (pass ? before.len && take_last_digits(&rest, period) : take_period(&rest, period))
                return text_trim(bytes_of(
                    arena_printf(arena, "%.*s%.*s", BYTES_ARGS(before), BYTES_ARGS(rest))));
        }
    }
    return heading;
}

bool sheet_period_end(struct sheet_period period, int32_t *day)
{
    if (!period.year)
        return false;
    struct date first = {period.year, period.last_month ? period.last_month : 12, 1};
    *day = calendar_add_months(calendar_day(first), 1) - 1;
    return true;
}

static bool take_date_separator(struct bytes *in, const char *unit)
{
    return text_take_word(in, unit) || text_take_word(in, ".") || text_take_word(in, "/") ||
           text_take_word(in, "-");
}

bool sheet_read_month_and_day(struct bytes text, int *month, int *day)
{
    if (!text_take_digits(&text, 2, month) || !take_date_separator(&text, "月") ||
        !text_take_digits(&text, 2, day))
        return false;
    return !text.len || bytes_is(text, "日") || bytes_is(text, "号");
}

bool sheet_read_vague_date(struct bytes text, struct sheet_period *period)
{
    bool has_year = take_year(&text, &period->year);
    if (has_year && !take_date_separator(&text, "年"))
        return !text.len;
    if (has_year && !text.len)
        return true;
    text_take_digits(&text, 2, &period->last_month);
    return (text_take_word(&text, "月") || has_year) && !text.len && period->last_month >= 1 &&
           period->last_month <= 12;
}

/* A title that gives two years gives none. Of 1-4季度 only the end is read, so such a range is
 * taken to start with the year. */
static struct sheet_period period_of_title(struct bytes text)
{
    static const char *const range_links[] = {"-", "~", "—", "至", "到", "前", "、", NULL};
    struct sheet_period all = {0};
    bool is_range = false;
    while (text.len) {
        struct sheet_period one = {0};
        for (const char *const *link = range_links; *link; link++)
            is_range |= text_take_word(&text, *link);
        if (take_period(&text, &one) && one.year && all.year && one.year != all.year)
            return (struct sheet_period){0};
        all.year = MAX(all.year, one.year);
        if (one.last_month)
            all.first_month = all.first_month ? MIN(all.first_month, one.first_month)
                              : is_range      ? 1
                                              : one.first_month;
        all.last_month = MAX(all.last_month, one.last_month);
        if (one.year || one.last_month || one.ordinal || !text.len)
            continue;
        for (text_next(&text); text.data[-1] - (unsigned)'0' < 10 && text_starts_with_digit(text);)
            text_next(&text);
    }
    return all;
}

/* A sheet may be named by the event alone. */
static const struct term *event_of_title(struct bytes text, struct arena *arena)
{
    const struct term *found = find_within("titled_events", heading_key(text, arena));
    for (char *lines = arena_text(arena, text), *line; (line = strsep(&lines, "\n"));) {
        const struct term *term =
            terms_find(list_named("states"), heading_key(bytes_of(line), arena));
        found = term ? term : found;
    }
    return found;
}

const char *sheet_first_word(const char *list, const char *meaning, struct arena *arena)
{
    const struct terms *terms = list_named(list);
    for (size_t i = 0; meaning && i < terms->count; i++)
        if (!strcmp(terms->items[i].text, meaning))
            return arena_text(arena, terms->items[i].key);
    return "";
}

struct sheet_title sheet_read_title(struct bytes text, struct arena *arena)
{
    const struct term *item = find_within("titled_items", heading_key(text, arena));
    const struct term *event = event_of_title(text, arena);
    struct sheet_period period = period_of_title(text_narrow(text, arena));
    const char *when = !period.year        ? ""
                       : period.last_month ? arena_printf(arena, "%d年%d月至%d月", period.year,
                                                          period.first_month, period.last_month)
                                           : arena_printf(arena, "%d年", period.year);
    struct sheet_title title = {period, item ? item->text : NULL, event ? event->text : NULL, NULL};
    title.summary =
        arena_printf(arena, "%s%s%s", when, sheet_first_word("titled_items", title.item, arena),
                     sheet_first_word("titled_events", title.event, arena));
    return title;
}

struct bytes sheet_read_village(struct bytes text)
{
    const uint8_t *start = text.data;
    while (text.len) {
        const uint8_t *at = text.data;
        const char *word = sheet_take_word("village_titles", &text);
        uint32_t point = word ? 0 : text_next(&text);
        if (word && !strcmp(word, "village") && at > start)
            return bytes_at(start, (size_t)(text.data - start));
        if (word && !strcmp(word, "before") && bytes_starts_with(text, bytes_of("村")))
            continue; /* as in 万年村 */
        if (word || point < 0x80 || text_class_of(point) != TEXT_LETTER)
            start = text.data;
    }
    return BYTES_NONE;
}

/* Digits and what parts them in a date. One or two alone are a code, as in 1死亡. */
static void take_date(struct bytes *in, struct bytes *date)
{
    struct bytes start = *in;
    while (text_starts_with_digit(*in)) {
        *in = bytes_skip(*in, 1);
        (void)(take_date_separator(in, "年") || text_take_word(in, "月") ||
               text_take_word(in, "日") || text_take_word(in, "号"));
    }
    if (start.len - in->len > 2 && !date->len)
        *date = bytes_at(start.data, start.len - in->len);
}

static bool take_punctuation(struct bytes *in)
{
    if (!in->len || !strchr("(),;:.!", *in->data))
        return text_take_word(in, "。") || text_take_word(in, "、");
    *in = bytes_skip(*in, 1);
    return true;
}

/* Without case, width or spaces. A search key has a middle dot for each dot. */
static struct bytes fold(struct bytes text, struct arena *arena)
{
    struct bytes key = text_search_key(text, arena);
    uint8_t *start = arena_alloc(arena, key.len), *at = start;
    while (key.len) {
        uint32_t point = text_next(&key);
        at = text_put(at, point == 0xb7 ? '.' : point);
    }
    return bytes_at(start, (size_t)(at - start));
}

/* Whether the event's word ends its clause, but for a date or a place. 死亡证明 does not. */
static bool ends_clause(struct bytes rest, struct bytes *date)
{
    take_date(&rest, date);
    if (!rest.len || sheet_take_word("after_states", &rest))
        return true;
    if (!take_punctuation(&rest))
        return false;
    take_date(&rest, date);
    return !sheet_take_word("denials", &rest);
}

bool sheet_remark_may_matter(struct bytes text)
{
    need_lists();
    while (text.len) {
        uint32_t point = text_next(&text);
        if (state_endings[(uint16_t)(point < 0x80 ? point | 0x20 : point)])
            return true;
    }
    return false;
}

/* Only a remark that opens with the event is the patient's own: 父亲高血压，已去世 is not. */
struct sheet_remark sheet_read_remark(struct bytes text, struct arena *arena)
{
    struct bytes key = heading_key(text, arena);
    struct bytes rest = fold(text, arena);
    struct sheet_remark remark = {sheet_word("states", key), BYTES_NONE, false};
    if (remark.state || (remark.state = sheet_word("plain_states", key)))
        return remark;
    do
        take_date(&rest, &remark.date);
    while (take_punctuation(&rest) || sheet_take_word("before_states", &rest));
    if ((remark.state = sheet_word("plain_states", rest)))
        return remark;
    remark.state = sheet_take_word("states", &rest);
    if (remark.state && ends_clause(rest, &remark.date))
        return remark;
    return (struct sheet_remark){.is_doubtful = find_within("states", key)};
}
