/* formula.h: arithmetic on an item's numbers, such as `systolic - diastolic`. */
#ifndef INDEX_FORMULA_H
#define INDEX_FORMULA_H
#include "index/lexer.h"
#include "schema/dataset.h"

enum { FORMULA_MAX_STEPS = 32 };

/* A step pushes a field ('f') or a constant ('c'), or applies one of + - * / to the top two. */
struct formula_step {
    char operation;
    unsigned field;
    double operand; /* the constant, or what the field's value is divided by */
};

struct formula {
    struct formula_step steps[FORMULA_MAX_STEPS];
    size_t step_count;
    struct field_set inputs;
    unsigned decimals; /* enough to hold the result exactly, up to DECIMALS_LIMIT */
    double scale;
};

/* Takes as much as is an expression. ST_BAD_REQUEST if that is nothing, or is faulty. */
MUST_CHECK enum status formula_parse(struct lexer *lexer, const struct dataset *dataset,
                                     struct arena *arena, struct formula *formula,
                                     struct error *err);

/* False, for a blank, if an input is blank or the result is not a number of ordinary size. */
MUST_CHECK bool formula_value(const struct formula *formula, const struct record *record,
                              int64_t *scaled);

bool formula_equal(const struct formula *a, const struct formula *b);
#endif
