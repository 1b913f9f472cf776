/* mapping.h: what one source's columns and codes mean, where the dataset's aliases do not say.
 * Threads: build it on one; then any number may read it. */
#ifndef SCHEMA_MAPPING_H
#define SCHEMA_MAPPING_H
#include "schema/dataset.h"
#include "schema/raw.h"

struct mapping;

struct mapped_column {
    struct bytes heading, field; /* as they were typed */
    size_t position;             /* among the mapping's columns */
};

NEVER_NULL struct mapping *mapping_new(void);
void mapping_free(struct mapping *mapping);

/* Adds a mapping file: {"columns": {COLUMN: FIELD}, "codes": {FIELD: {THEIRS: OURS}},
 * "constants": {FIELD: VALUE}}. The constants may include `item`. */
MUST_CHECK enum status mapping_add_file(struct mapping *mapping, struct bytes file,
                                        struct error *err);

/* ST_BAD_REQUEST if the mapping names a field that no dataset has. */
MUST_CHECK enum status mapping_check(const struct mapping *mapping, const struct schema *schema,
                                     struct error *err);

size_t mapping_column_count(const struct mapping *mapping); /* which may be NULL */
const struct mapped_column *mapping_column_at(const struct mapping *mapping, size_t position);

/* For the normaliser. `mapping` may be NULL; keys are heading_key's; NULL means no entry. */
const struct mapped_column *mapping_column(const struct mapping *mapping, struct bytes key);
const struct map *mapping_codes(const struct mapping *mapping, const char *field); /* of bytes */
struct raw mapping_constants(const struct mapping *mapping);                       /* an object */
#endif
