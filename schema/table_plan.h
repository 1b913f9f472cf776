/* table_plan.h: what each column of a bound table feeds. Private to schema/. */
#ifndef SCHEMA_TABLE_PLAN_H
#define SCHEMA_TABLE_PLAN_H
#include "schema/record_draft.h"
#include "schema/tabular.h"

/* The columns as one item reads them. A source of no kind goes to `extra`. */
struct binding {
    const struct dataset *dataset;
    struct value_source *sources;
    const struct field **default_fields; /* one for each default; NULL where the item lacks it */
};

struct table_plan {
    struct rules rules;
    struct arena *arena;
    struct binding *bindings; /* the default item's, then the others if a column names the item */
    size_t binding_count, default_count;
    size_t item_column; /* SIZE_MAX if there is none */
    size_t headings_given;
    const struct dataset *better_item; /* if none was stated, one that suits the headings better */
};
#endif
