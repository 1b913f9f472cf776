/* definition.h: one index, as it is asked for and as it is kept. */
#ifndef INDEX_DEFINITION_H
#define INDEX_DEFINITION_H
#include <jansson.h>
#include <stdatomic.h>

#include "index/column.h"
#include "store/keys.h"

enum { INDEX_MAX_COLUMNS = 6, INDEX_MAX_CARRIED = 32, INDEX_NAME_MAX_BYTES = 63 };

#define BUILT_IN_INDEX "hospital_time"
#define SEARCH_INDEX "patient_search" /* what a plan calls the search terms */

/* An index on one item, ordered by its columns, then newest first, then by rowkey. */
struct index {
    const char *name;
    uint32_t number;      /* never used twice; the built-in one has its dataset's */
    enum key_table table; /* built-in, local or global */
    const struct dataset *dataset;
    atomic_bool *changed_homes; /* on one machine: where upkeep has been (presort.c) */

    struct index_column {
        struct column column;
        bool descending;
    } columns[INDEX_MAX_COLUMNS];
    size_t column_count;
    bool hashes_identity;

    /* The fields of the body that an entry holds. The built-in one may have NULL for some. */
    const struct field *carried[INDEX_MAX_CARRIED];
    size_t carried_count;
    struct field_set carries;
};

static inline bool index_carries(const struct index *index, const struct field_set *fields)
{
    return !(fields->words[0] & ~index->carries.words[0]) &&
           !(fields->words[1] & ~index->carries.words[1]);
}

/* `spec` is {"name", "item", "kind", "columns": [...], "include": [...]}, of which the name and the
 * columns are needed. A column is a field or `EXPRESSION AS name`, then perhaps ASC or DESC. The
 * index's parts are held by `arena`. ST_BAD_REQUEST if it is faulty. */
MUST_CHECK enum status index_define(const struct schema *schema, const json_t *spec,
                                    struct arena *arena, struct index *index, struct error *err);

/* (hospital, time) INCLUDE (systolic, diastolic), which every item has. */
void index_define_built_in(const struct dataset *dataset, struct index *index);
#endif
