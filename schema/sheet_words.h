/* sheet_words.h: what people write on a sheet besides its values: titles, the periods over repeated
 * columns, and remarks that end a patient's care. The words are in sheets.json, as named lists in
 * which each word has a meaning. Threads: any. */
#ifndef SCHEMA_SHEET_WORDS_H
#define SCHEMA_SHEET_WORDS_H
#include "base/arena.h"

/* A key is heading_key's. These give the meaning of the word that the key is, or of the list's
 * first word that it holds; NULL if there is none. Meanings are static. */
const char *sheet_word(const char *list, struct bytes key);
const char *sheet_word_within(const char *list, struct bytes key);

/* Every word that ends care or deletes a row, as it is written. */
NEVER_NULL const struct terms *sheet_marks(void);

/* The list's first word with that meaning, as a key; empty if `meaning` is NULL. */
const char *sheet_first_word(const char *list, const char *meaning, struct arena *arena);

/* Takes the list's longest word off the front of `*key`. */
const char *sheet_take_word(const char *list, struct bytes *key);

/* What sets one visit's columns apart from another's. What it does not say is 0. */
struct sheet_period {
    int year, first_month, last_month;
    int ordinal;
};

/* Finds 第一季度, Q1, 3月, 2024年, 第2次 or a last digit in a heading, which it gives back without
 * that. The period is zeroed if there is none. */
struct bytes sheet_remove_period(struct bytes heading, struct sheet_period *period,
                                 struct arena *arena);

/* The period's last day, if it has a year. */
MUST_CHECK bool sheet_period_end(struct sheet_period period, int32_t *day);

/* A date with no year, as 2.1 or 5月1日, or with no day, as 2024年3月 or 3月. */
MUST_CHECK bool sheet_read_month_and_day(struct bytes text, int *month, int *day);
MUST_CHECK bool sheet_read_vague_date(struct bytes text, struct sheet_period *period);

struct sheet_title {
    struct sheet_period period;
    const char *item, *event; /* names, or NULL */
    const char *summary;      /* only the words that say all this, which read the same again */
};

/* `text` has a line for each cell above the header, and for the sheet's name. */
struct sheet_title sheet_read_title(struct bytes text, struct arena *arena);

/* The first village that the title's lines name, as 河湾村 in 东乡镇河湾村花名册; or empty. */
struct bytes sheet_read_village(struct bytes text);

struct sheet_remark {
    const char *state; /* an event, or a meaning of `plain_states`; NULL for other text */
    struct bytes date; /* as it is written beside the event, if it is */
    bool is_doubtful;  /* it has an event's word, but perhaps of someone else, as in 配偶去世 */
};

/* A quick test, which most remarks fail: whether it could end care or delete its row. */
bool sheet_remark_may_matter(struct bytes text);

struct sheet_remark sheet_read_remark(struct bytes text, struct arena *arena);
#endif
