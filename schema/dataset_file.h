/* dataset_file.h: reading a dataset file, and judging a new one against the old. */
#ifndef SCHEMA_DATASET_FILE_H
#define SCHEMA_DATASET_FILE_H
#include "schema/dataset.h"
#include "schema/json.h"

enum { MILLION = 1000000, DECIMALS_LIMIT = 4 };

/* The words that mean the same in every field. */
struct vocabulary {
    struct terms missing, missing_unless_free_text; /* keyed by the exact text */
    uint64_t missing_starts[256]; /* by their first byte, a bit for the low six of their last */
    struct terms yes, no;
    /* These are keyed by the exact text too; docs/datasets.md says how each is used. */
    struct terms live_marks, mark_affixes; /* the marks themselves are sheet_marks */
    struct terms number_remarks, vague_amounts, no_drug, complaints, denials;
    struct terms zones; /* minutes east of UTC */
};

/* What the parts of one file are read with. */
struct dataset_reader {
    struct dataset *dataset;
    const json_t *file, *common;
    struct error *err;
};

/* `common` is common.json, and must outlive the dataset. */
MUST_CHECK enum status dataset_read(struct bytes file, const json_t *common,
                                    struct dataset **dataset, struct error *err);
void dataset_free(struct dataset *dataset);

/* ST_CONFLICT unless every record stored under `old` means the same, and is valid, under `new`. */
MUST_CHECK enum status dataset_check_change(const struct dataset *old, const struct dataset *new,
                                            struct error *err);

/* Replaces `*dataset` with one that also has each field of `newer` whose number, name and headings
 * are free. */
void dataset_catch_up(struct dataset **dataset, const struct dataset *newer, const json_t *common);

/* A field's keys, as one definition or several laid over each other give them. */
struct field_keys {
    const char *use, *name, *zh, *en, *type, *element, *section, *unit, *codes, *syntax;
    const char *small_unit, *mistaken_unit, *pair, *followed_by, *exceeds;
    int number, decimals, length;
    int required, sealed, identifying, zero_is_missing, one_means_no, not_before_time;
    double min, max;
    json_t *aliases, *joint_aliases, *weak_aliases, *usage_aliases, *units, *words, *members;
};

/* `overlay` may be NULL. Fills in all of `field` but its links to other fields. */
MUST_CHECK enum status field_read(const struct dataset_reader *reader, const json_t *definition,
                                  const json_t *overlay, struct field_keys *keys,
                                  struct field *field);

/* Whether `name` will do for an item or a field, which also name tables and columns in SQL. */
bool dataset_name_is_valid(const char *name);

/* A list of strings, held by the arena and ended by NULL. `list` may be NULL. */
MUST_CHECK enum status dataset_read_strings(const struct dataset_reader *reader, const json_t *list,
                                            const char *const **strings);
/* An object whose values are numbers, or NULL. `first`, if not NULL, is a term that stands for 1.
 */
MUST_CHECK enum status dataset_read_terms(const struct dataset_reader *reader, const json_t *object,
                                          const char *first, struct terms *terms);
#endif
