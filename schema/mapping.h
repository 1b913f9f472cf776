/* mapping.h: what one source's columns and codes mean, where the dataset's aliases do not say.
 * Threads: build it on one; then any number may read it. */
#ifndef SCHEMA_MAPPING_H
#define SCHEMA_MAPPING_H
#include "schema/dataset.h"
#include "schema/raw.h"

struct mapping;

NEVER_NULL struct mapping *mapping_new(void);
void mapping_free(struct mapping *mapping);

/* Adds one COLUMN=FIELD. FIELD may be any heading that would be understood, or `extra`. */
MUST_CHECK enum status mapping_add_column(struct mapping *mapping, struct bytes assignment,
                                          struct error *err);

/* Adds a mapping file: {"columns": {COLUMN: FIELD}, "codes": {FIELD: {THEIRS: OURS}},
 * "constants": {FIELD: VALUE}}. The constants may include `item`. */
MUST_CHECK enum status mapping_add_file(struct mapping *mapping, struct bytes file,
                                        struct error *err);

/* Gives a field a value in every record that has none of its own. Both are copied. */
void mapping_add_constant(struct mapping *mapping, struct bytes field, struct bytes value);

/* ST_BAD_REQUEST if the mapping names a field that no dataset has. */
MUST_CHECK enum status mapping_check(const struct mapping *mapping, const struct schema *schema,
                                     struct error *err);

/* For the normaliser. `mapping` may be NULL; keys are heading_key's; nothing means no entry. */
struct bytes mapping_column(const struct mapping *mapping, struct bytes key);
const struct map *mapping_codes(const struct mapping *mapping, const char *field); /* of bytes */
struct raw mapping_constants(const struct mapping *mapping);                       /* an object */
#endif
