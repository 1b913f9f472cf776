/* dataset.h: the medical items and their fields, as the dataset files describe them.
 * Threads: a dataset never changes. Any thread may read a schema while another adds to it. */
#ifndef SCHEMA_DATASET_H
#define SCHEMA_DATASET_H
#include "base/buffer.h"
#include "base/error.h"
#include "base/map.h"
#include "schema/codec.h"
#include "schema/record.h"

enum {
    DATASET_LIMIT = 256, /* dataset numbers run from 1 to one less */
    DATASET_DEFAULT = 1, /* hypertension_followup */
    DATASET_READING = 2, /* bp_reading */
    DATASET_EVENT = 3,   /* care_event */
    DATASET_ATTACHMENT = 4,
    DATASET_FILE_LIMIT_BYTES = 1 << 20,
    PADDED_JSON_BYTES = 24, /* this much may be read from a `json` or `json_key`, however short */
};

enum field_type {
    TYPE_TEXT,
    TYPE_NUMBER,
    TYPE_BOOLEAN,
    TYPE_DATE,
    TYPE_CODE,
    TYPE_CODES, /* any number of one table's codes */
    TYPE_GROUP, /* a list of entries: schema/group.h */
    /* Each of these is one common field's. */
    TYPE_ITEM,
    TYPE_TIME,
    TYPE_EXTRA,
};

extern const char *const field_type_names[]; /* as dataset files write them */

/* How text is written, where that needs rules of its own. */
enum field_syntax {
    SYNTAX_FREE,
    SYNTAX_NAME,       /* a person's */
    SYNTAX_IDENTIFIER, /* digits that a spreadsheet may have guarded or damaged */
    SYNTAX_DRUGS,      /* a group whose first members are name, times a day and dose */
};

/* What an analyst gets of a field. It follows from the field's type, so that no text that someone
 * typed is given, whatever a dataset file adds. query/scan/mask.h applies it. */
enum disclosure {
    DISCLOSE_NOTHING,
    DISCLOSE_VALUE,
    DISCLOSE_HANDLE,  /* in place of a person's name */
    DISCLOSE_MEMBERS, /* of a group: each entry, with what its members disclose */
};

enum labels { LABELS_NONE, LABELS_ZH, LABELS_EN, LABELS_COUNT };

/* A unit and its factor or a word and its value, in millionths; or a label and its position. */
struct term {
    struct bytes key; /* as heading_key gives it */
    int64_t number;
    const char *text; /* as the file has it */
};

struct terms {
    const struct term *items;
    size_t count;
};

struct code {
    struct bytes text[LABELS_COUNT]; /* the code itself, then its labels */
    struct bytes json[LABELS_COUNT]; /* the same, quoted */
    bool alone;                      /* means "none of the others" */
};

struct code_table {
    const char *id;
    const struct code *codes;
    size_t count;
    int16_t by_digit[10];   /* the position of each one-digit code, or -1 */
    struct terms spellings; /* codes, labels and aliases */
};

/* Strings that a file may leave out are NULL. */
struct field {
    const char *name;
    unsigned number; /* for a group's member, its position */
    enum field_type type;
    struct bytes json_key; /* ,"name": */
    const struct code_table *codes;
    unsigned decimals; /* a value is the number times ten to this power */

    const char *label_zh, *label_en;
    const char *element; /* the national data element's id */
    const char *section; /* the name of one of the dataset's sections */
    bool required;
    bool sealed;      /* stored encrypted */
    bool identifying; /* of the patient: every sealed field, and the birth date */
    enum disclosure disclosure;

    int64_t min, max; /* scaled as values are */
    const char *unit;
    size_t length_limit; /* of a text, in characters */
    const struct field *members;
    size_t member_count;

    /* How people write it; docs/datasets.md explains each. */
    const char *const *aliases; /* ends with NULL */
    enum field_syntax syntax;
    struct terms units, words;
    const struct term *small_unit, *mistaken_unit;
    const struct field *pair, *followed_by, *exceeds;
    bool zero_is_missing, one_means_no, not_before_time;
};

struct section {
    const char *name, *label_zh, *label_en;
};

struct dataset {
    const char *name;
    uint16_t number;
    const char *label_zh, *label_en;
    bool keeps_conflicts; /* on_conflict defaults to keep, not reject */
    bool device_clock;    /* times come from a clock that may have been reset */

    const struct field *fields[FIELD_LIMIT]; /* by number; NULL where there is none */
    const struct field *const *listed;       /* in the order of the form, common ones first */
    size_t field_count;
    const struct section *sections;
    size_t section_count;

    struct field_set all, parts[PART_COUNT], required;
    struct field_set anonymous;    /* those of which an analyst gets something */
    struct field_set masked;       /* those of which an analyst does not get the stored value */
    struct field_set texts, dates; /* held as `text`; of TYPE_DATE */
    struct field_set compared;     /* have a rule that involves another field */
    struct field_set needs_one_of;
    uint64_t largest_stored[FIELD_LIMIT]; /* so that decoding never yields a code past its table */

    struct map by_name;  /* -> const struct field * */
    struct map headings; /* heading_key -> struct heading */
    const char *const *heading_prefixes;
    const struct vocabulary *vocabulary;
    struct bytes source; /* the file */
    struct arena arena;
};

/* The positions of FIELD_ID_TYPE's and FIELD_SEX's codes. */
enum id_type {
    ID_RESIDENT_CARD,
    ID_HOUSEHOLD_REGISTER,
    ID_PASSPORT,
    ID_OFFICER_CARD,
    ID_DRIVING_LICENCE,
    ID_HONG_KONG_MACAO_PERMIT,
    ID_TAIWAN_PERMIT,
    ID_LOCAL,
};
enum sex { SEX_UNKNOWN, SEX_MALE, SEX_FEMALE, SEX_NOT_STATED };

static inline bool id_type_is_resident(int64_t type)
{
    return type == ID_RESIDENT_CARD || type == ID_HOUSEHOLD_REGISTER || type == ID_DRIVING_LICENCE;
}

/* Whether the field's value is `text` rather than `number`. */
static inline bool field_holds_text(const struct field *field)
{
    return field->type == TYPE_TEXT || field->type == TYPE_GROUP || field->type == TYPE_EXTRA;
}

/* By its exact name; NULL if there is none. */
const struct field *dataset_field(const struct dataset *dataset, struct bytes name);
const struct field *field_member(const struct field *group, struct bytes name);

/* The field whose name is most like `name`, for "did you mean". */
const struct field *dataset_nearest_field(const struct dataset *dataset, struct bytes name);

/* The position of that exact code in the field's table, or -1. */
int field_code_position(const struct field *field, const char *code);

struct schema;

/* Starts with the built-in datasets. */
NEVER_NULL struct schema *schema_open(void);
void schema_close(struct schema *schema);

/* NULL if there is none. A dataset stays valid until schema_close, even once replaced. */
const struct dataset *schema_dataset(const struct schema *schema, unsigned number);
const struct dataset *schema_find(const struct schema *schema, struct bytes name);

/* The dataset with the next higher number, or the first after NULL; NULL after the last. */
const struct dataset *schema_next(const struct schema *schema, const struct dataset *previous);

/* Whether schema_add would take this dataset file: ST_BAD_REQUEST or ST_INVALID if it is faulty,
 * ST_CONFLICT if records stored under the file that it replaces would be misread. */
MUST_CHECK enum status schema_check(const struct schema *schema, struct bytes file,
                                    struct error *err);

/* Adds a dataset, or replaces the one of that name. `added` may be NULL. */
MUST_CHECK enum status schema_add(struct schema *schema, struct bytes file,
                                  const struct dataset **added, struct error *err);

/* Adds a file that a store kept, perhaps under an earlier release. Its records were written by it,
 * so it stands over a built-in item of its name, and gains only the fields and codes that that
 * item has since. */
MUST_CHECK enum status schema_restore(struct schema *schema, struct bytes file, struct error *err);
#endif
