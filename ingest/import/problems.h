/* problems.h: what was wrong with an import's rows, grouped by cause. Memory is bounded however
 * many rows are bad. Threads: one at a time; give each thread its own, and merge them. */
#ifndef INGEST_IMPORT_PROBLEMS_H
#define INGEST_IMPORT_PROBLEMS_H
#include "base/map.h"
#include "schema/normalise.h"

enum {
    PROBLEM_CAUSE_LIMIT = 200, /* further causes are counted together */
    PROBLEM_EXAMPLE_LIMIT = 20,
};

struct example {
    uint64_t place;
    uint64_t other_place; /* of the row that it conflicts with, or PLACE_NONE */
};

struct problem {
    struct finding cause;
    size_t number;
    uint64_t count;
    struct example examples[PROBLEM_EXAMPLE_LIMIT]; /* the first rows, in order */
    size_t example_count;
};

/* A zeroed one is empty. */
struct problems {
    struct map causes; /* -> struct problem */
    struct buffer key;
};

/* Copies what it needs of `cause`, and returns the number under which it was counted. */
size_t problems_add(struct problems *problems, const struct finding *cause, struct example example);
const struct finding *problems_cause(const struct problems *problems, size_t number);

void problems_merge(struct problems *into, const struct problems *from);
void problems_free(struct problems *problems); /* leaves it empty and usable */

/* Every cause, the commonest first. The caller frees the array, whose texts are borrowed. */
size_t problems_sorted(const struct problems *problems, struct problem **sorted);
#endif
