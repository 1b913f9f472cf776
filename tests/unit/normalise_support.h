/* normalise_support.h: records from JSON and from small tables, and back to text. */
#ifndef TESTS_UNIT_NORMALISE_SUPPORT_H
#define TESTS_UNIT_NORMALISE_SUPPORT_H
#include "schema/normalise.h"
#include "tests/unit/support.h"

#define PATIENT_A "110199195603120016"

/* Its clock stands at noon on 1 June 2024, at +08:00. */
struct trial {
    struct schema *schema;
    struct rules rules;
    struct arena arena;
    struct record record;
    struct findings findings;
};

/* A cmocka setup and teardown pair: `*state` is a struct trial. */
int trial_new(void **state);
int trial_free(void **state);

/* `text` with its backquotes as double quotes, which keeps JSON readable in C. */
struct bytes trial_quoted(struct trial *trial, const char *text);

bool trial_normalise(struct trial *trial, struct bytes json);

/* The record as JSON; or, if it was refused, "refused" and each error as "field:code message".
 * Warnings follow either, in the same form. Double quotes are written as backquotes. */
const char *trial_outcome(struct trial *trial);

/* Fails unless `outcome` holds each of the parts of `want`, which are parted by " & ". A part that
 * starts with ! must be absent. */
void expect_outcome(const char *input, const char *outcome, const char *want);
#endif
