#include "schema/drugs.h"

#include "base/json_text.h"
#include "base/text.h"
#include "schema/text_cursor.h"

static inline bool take_gap(struct bytes *in)
{
    if (!in->len || (in->data[0] > ',' && in->data[0] < 0x80) ||
        (in->data[0] >= 0xe4 && in->data[0] <= 0xe9))
        return false; /* a digit, a letter or a Chinese character, as most are */
    return text_take_word(in, " ") || text_take_word(in, "\u00a0") || text_take_word(in, "\t") ||
           text_take_word(in, ",") || text_take_word(in, "，") || text_take_word(in, "　");
}

static bool take_end_of_drug(struct bytes *in)
{
    return text_take_word(in, ";") || text_take_word(in, "\n") || text_take_word(in, "；") ||
           text_take_word(in, "、") || text_take_word(in, "|");
}

static bool take_count(struct bytes *in, int *count)
{
    text_take_spaces(in);
    bool found = text_take_digits(in, 2, count) || text_take_numeral(in, count);
    text_take_spaces(in);
    return found && *count >= 1 && *count <= 24 && text_take_word(in, "次");
}

static bool take_times(struct bytes *in, struct drug *drug)
{
    static const struct {
        const char *abbreviation;
        int times_per_day;
        const char *frequency;
    } latin[] = {{"qd", 1, NULL},   {"bid", 2, NULL}, {"tid", 3, NULL}, {"qid", 4, NULL},
                 {"qn", 1, "03"},   {"hs", 1, "03"},  {"q6h", 4, "07"}, {"q8h", 3, "08"},
                 {"q12h", 2, "04"}, {"qod", 0, "11"}};
    for (size_t i = 0; text_starts_with_letter(*in) && i < COUNT_OF(latin); i++) {
        if (text_take_word_any_case(in, latin[i].abbreviation)) {
            drug->times_per_day = latin[i].times_per_day;
            drug->frequency = latin[i].frequency;
            return true;
        }
    }
    struct bytes rest = *in;
    int count = 0;
    bool per_day = text_take_word(&rest, "每日") || text_take_word(&rest, "每天") ||
                   text_take_word(&rest, "一日") || text_take_word(&rest, "一天") ||
                   text_take_word(&rest, "1日") || text_take_word(&rest, "1天") ||
                   text_take_word(&rest, "日");
    if (!take_count(&rest, &count) ||
        !(per_day || text_take_word(&rest, "/日") || text_take_word(&rest, "/天") ||
          text_take_word(&rest, "/d")))
        return false;
    drug->times_per_day = count;
    *in = rest;
    return true;
}

static bool take_dose(struct bytes *in, struct drug *drug)
{
    static const char *const units[] = {"mg", "片", "g",  "ml", "粒",   "ug", "μg",   "µg",  "iu",
                                        "u",  "丸", "袋", "支", "毫克", "克", "毫升", "单位"};
    struct bytes rest = *in;
    if (text_take_word(&rest, "每次"))
        text_take_spaces(&rest);
    const uint8_t *start = rest.data;
    int number = 0;
    if (text_take_digits(&rest, 6, &number)) {
        if ((text_take_word(&rest, ".") || text_take_word(&rest, ",") ||
             text_take_word(&rest, "/")) &&
            !text_take_digits(&rest, 6, &number))
            return false;
    } else if (!text_take_word(&rest, "半") && !text_take_numeral(&rest, &number)) {
        return false;
    }
    text_take_spaces(&rest);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_take_word_any_case(&rest, units[i])) {
            drug->dose = bytes_at(start, (size_t)(rest.data - start));
            (void)text_take_word(&rest, "/次");
            *in = rest;
            return true;
        }
    }
    return false;
}

/* Takes the gaps before it too, but is not the start of a name such as 口服液 or potassium. */
static bool take_oral(struct bytes *in, struct drug *drug)
{
    struct bytes rest = *in;
    while (take_gap(&rest))
        continue;
    if (!(text_take_word(&rest, "口服") || text_take_word_any_case(&rest, "po")) ||
        text_starts_with_letter(rest) || bytes_starts_with(rest, bytes_of("液")))
        return false;
    *in = rest;
    return drug->is_oral = true;
}

/* Takes a dose, a frequency or both, if the drug's text ends with them. */
static bool take_usage(struct bytes *in, struct drug *drug)
{
    struct bytes rest = *in;
    struct drug usage = {0};
    if (take_oral(&rest, &usage))
        text_take_spaces(&rest);
    bool has_times = take_times(&rest, &usage);
    if (!has_times && !take_dose(&rest, &usage))
        return false;
    take_oral(&rest, &usage);
    struct bytes second = rest;
    while (take_gap(&second))
        continue;
    if (has_times ? take_dose(&second, &usage) : take_times(&second, &usage))
        rest = second;
    take_oral(&rest, &usage);
    /* In "甲 10mg 每日2次，每次1片" the first amount is the tablet's strength, and part of its
     * name. */
    struct bytes after = rest;
    while (take_gap(&after))
        continue;
    if (usage.dose.len && bytes_starts_with(after, bytes_of("每次")))
        return false;
    (void)text_take_word(&rest, "。");
    text_take_spaces(&rest);
    if (rest.len && !take_end_of_drug(&rest) && !take_gap(&rest) && !text_take_word(&rest, "+"))
        return false;
    *drug = usage;
    *in = rest;
    return true;
}

bool drugs_read_usage(struct bytes text, struct drug *drug)
{
    return take_usage(&text, drug) && !text.len;
}

/* A usage starts after a gap, or straight after a Han name; not in the middle of "B12" or "1/2". */
static bool may_start_usage(struct bytes rest, bool after_gap)
{
    if (after_gap)
        return true;
    if (rest.data[-1] < 0x80)
        return false;
    return rest.data[0] < 0x80 || bytes_starts_with(rest, bytes_of("每"));
}

/* Whether a dose and then more words come before `end`, as in 甲 5mg 乙 10mg or 早5mg 晚2.5mg. The
 * last dose is then not the whole text's. */
static bool has_earlier_dose(const uint8_t *start, const uint8_t *end)
{
    struct drug earlier;
    for (const uint8_t *at = start + 1; at < end; at++) {
        if (*at < '0' || *at > '9')
            continue;
        struct bytes rest = bytes_at(at, (size_t)(end - at));
        if (take_dose(&rest, &earlier) && take_gap(&rest))
            return !text_is_ascii(rest);
    }
    return false;
}

/* Before the gaps and marks that were taken with a usage. */
static const uint8_t *usage_end(const uint8_t *start, const uint8_t *end)
{
    const uint8_t *last = start;
    for (struct bytes rest = bytes_at(start, (size_t)(end - start)); rest.len;) {
        if (take_gap(&rest) || take_end_of_drug(&rest) || text_take_word(&rest, "+"))
            continue;
        text_next(&rest);
        last = rest.data;
    }
    return last;
}

bool drugs_next(struct bytes *text, struct drug *drug)
{
    struct bytes rest = *text;
    while (take_gap(&rest) || take_end_of_drug(&rest))
        continue;
    if (!rest.len)
        return false;

    *drug = (struct drug){0};
    const uint8_t *start = rest.data;
    const uint8_t *name_end = start;
    bool after_gap = false;
    while (rest.len) {
        if (rest.data > start && may_start_usage(rest, after_gap) && take_usage(&rest, drug)) {
            if (drug->dose.len && has_earlier_dose(start, name_end)) {
                *drug = (struct drug){0};
                name_end = usage_end(start, rest.data);
            }
            break;
        }
        bool is_han = rest.data[0] >= 0xe4 && rest.data[0] <= 0xe9;
        if (!is_han && take_end_of_drug(&rest))
            break;
        after_gap = !is_han && take_gap(&rest);
        if (after_gap)
            continue;
        if (is_han)
            rest = bytes_skip(rest, 3);
        else
            text_next(&rest);
        name_end = rest.data;
    }
    drug->name = text_trim(bytes_at(start, (size_t)(name_end - start)));
    *text = rest;
    return true;
}

void drugs_write(struct buffer *out, const struct drug *drug)
{
    buffer_add(out, drug->name);
    if (drug->times_per_day) {
        buffer_add_text(out, " 每日");
        json_text_decimal(out, drug->times_per_day, 0);
        buffer_add_text(out, "次");
    }
    if (drug->dose.len) {
        buffer_add_text(out, " 每次");
        buffer_add(out, drug->dose);
    }
}
