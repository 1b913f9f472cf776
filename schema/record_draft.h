/* record_draft.h: the state of one record while it is normalised. Private to schema/. */
#ifndef SCHEMA_RECORD_DRAFT_H
#define SCHEMA_RECORD_DRAFT_H
#include "schema/group.h"
#include "schema/heading.h"
#include "schema/moment.h"
#include "schema/normalise.h"

/* What a column has shown. The bits below these are a date_order's: a date that only it reads. */
enum {
    SEEN_ORDERS = 1 << DATE_ORDER_DMY | 1 << DATE_ORDER_MDY | 1 << DATE_ORDER_YMD,
    SEEN_AMBIGUOUS_DATE = 1 << 4,
    SEEN_ZEROS_PASS = 1 << 5, /* an ID number that ends in 000 and passes its check */
    SEEN_ZEROS_FAIL = 1 << 6,
    SEEN_0 = 1 << 7, /* as a yes or a no */
    SEEN_1 = 1 << 8,
    SEEN_2 = 1 << 9,
    SEEN_EXTRA = 1 << 10, /* a value in a column that gives no field */
};

/* Where a value comes from: a column, a JSON member or a default. */
struct value_source {
    struct heading heading;
    const struct mapped_column *mapped; /* or NULL */
    const struct map *codes;            /* the mapping's for the field, or NULL */
    uint16_t verdict;                   /* what the whole column showed; 0 until it is judged */
};

/* One entry of a group that is spread over several columns. */
struct open_entry {
    const struct field *group;
    unsigned number;
    struct group_entry entry;
};

struct record_draft {
    const struct rules *rules;
    const struct dataset *dataset;
    struct arena *arena;
    struct record *record;
    struct findings *findings;
    bool in_table;
    struct field_set refused;

    /* The value in hand. */
    const struct value_source *source;
    uint16_t *seen;         /* its column's evidence */
    struct finding problem; /* why it is VALUE_BAD; `field` is not set */

    /* What can be settled only when all the values are in. */
    struct written_moment moment;
    uint16_t id_verdict, *id_seen;
    struct open_entry *open;
    size_t open_count;
    struct bytes part_of_day;      /* a time's cell that says "morning" and has no clock */
    const struct field *described; /* a yes or no whose cell held a description */
    bool took_extra;    /* whole or as a remark, so that its names may clash with the columns' */
    uint16_t unwatched; /* takes the evidence of values that are in no column */
};

#define DAMAGED_BY_SPREADSHEET                                                                 \
    "was damaged by a spreadsheet, which keeps only 15 digits of a number; format the column " \
    "as text, then enter or export it again (in JSON, send a string)"

#define NOT_YES_OR_NO "must be true or false, 有 or 无"
#define VALUE_DITTO "同上"

enum value_result { VALUE_ABSENT, VALUE_READ, VALUE_BAD };

/* record_draft.c: values into the record. */
void draft_start(struct record_draft *draft, const struct rules *rules,
                 const struct dataset *dataset, struct arena *arena, struct record *record,
                 struct findings *findings);
struct value_source draft_source(const struct rules *rules, const struct dataset *dataset,
                                 struct bytes upper, struct bytes name, struct arena *arena);
void draft_take(struct record_draft *draft, const struct value_source *source,
                const struct raw *raw, uint16_t *seen);
/* One value, or several parted by slashes. If false, nothing is stored and `problem` says why. */
bool draft_take_readable(struct record_draft *draft, const struct field *field,
                         const struct raw *raw);
/* Unless the record has that field already. `field` may be NULL. */
void draft_take_default(struct record_draft *draft, const struct field *field,
                        const struct raw *raw);
/* Whether the cell is text that every rule for the field would leave as it is. */
bool draft_text_is_clean(const struct record_draft *draft, const struct field *field,
                         const struct raw *raw);
void draft_keep_extra(struct record_draft *draft, struct bytes name, const struct raw *raw);
void draft_refuse(struct record_draft *draft, const char *field, const char *code,
                  const char *message);
void draft_refuse_field(struct record_draft *draft, const struct field *field, const char *code,
                        const char *message);
void draft_warn(struct record_draft *draft, const char *field, const char *code,
                const char *message);

/* Sets `problem`. Neither text is copied. */
static inline enum value_result draft_bad(struct record_draft *draft, const char *code,
                                          const char *message)
{
    draft->problem = (struct finding){NULL, code, message};
    return VALUE_BAD;
}

/* The item that a record gets if it names none, and the one that `name` means (or NULL). */
const struct dataset *draft_default_item(const struct rules *rules);
const struct dataset *draft_find_item(const struct rules *rules, struct bytes name);

/* The rules' defaults, then the mapping's constants. NULL after the last. */
const struct raw *draft_default(const struct rules *rules, size_t index);

/* normalise.c: names. */
struct bytes draft_shown_name(struct bytes name); /* short enough for a finding */
bool draft_name_is_exported(struct bytes name);   /* added by an export */
void draft_refuse_item(struct record_draft *draft);

/* record_draft_lists.c: codes, groups and `extra`. */
void draft_take_codes(struct record_draft *draft, const struct raw *raw);
void draft_take_group(struct record_draft *draft, const struct raw *raw);
void draft_take_extra(struct record_draft *draft, const struct raw *raw);
void draft_close_entries(struct record_draft *draft);

/* record_draft_remarks.c: words beside a value. draft_take_remarked is for a cell that could not be
 * read as it stands, and is false if it is still not understood. */
bool draft_take_remarked(struct record_draft *draft, const struct field *field,
                         const struct raw *raw);
/* Keeps a table's date of diagnosis under `extra`, if it has no day. */
bool draft_take_vague_diagnosis(struct record_draft *draft, const struct field *field,
                                const struct raw *raw);
/* True for 未服药, whose reason in brackets, if it has one, goes under `extra`. */
bool draft_says_no_drug(struct record_draft *draft, const struct field *group, struct bytes text);
void draft_settle_remarks(struct record_draft *draft);

/* record_draft_rules.c: the rules that involve several fields. False if the record is refused. */
MUST_CHECK bool draft_finish(struct record_draft *draft);
void draft_settle_identity(struct record_draft *draft);

/* value.c and value_text.c: one value, of a type that holds one. */
enum value_result value_read(struct record_draft *draft, const struct field *field,
                             const struct raw *raw, union value *value);
enum value_result value_read_moment(struct record_draft *draft, const struct raw *raw,
                                    struct written_moment *moment);
enum value_result value_read_text(struct record_draft *draft, const struct field *field,
                                  const struct raw *raw, struct bytes *text);
/* The number in millionths of the field's unit, before any rounding or range. */
enum value_result value_read_amount(struct record_draft *draft, const struct field *field,
                                    const struct raw *raw, int64_t *millionths, bool *has_unit);

int64_t value_step(const struct field *field);    /* the millionths in its last decimal place */
enum date_order value_order_shown(uint16_t seen); /* unknown unless the column shows just one */

/* A scalar's text: trimmed, unguarded and mapped. VALUE_ABSENT if it marks a missing value. */
enum value_result value_prepare(struct record_draft *draft, const struct raw *raw,
                                struct bytes *text);
/* Whether `text` marks a missing value in a field that is not free text. */
bool value_is_missing(const struct record_draft *draft, struct bytes text);
/* The length of the longest of `words`, which are in lower case, that `text` starts with; or 0. */
size_t value_word_length(const struct terms *words, struct bytes text);
/* Without the ="…" or the apostrophe that keeps digits as text in a spreadsheet. */
struct bytes value_unwrap(struct bytes text);
#endif
