/* column.h: what can be filtered, sorted or shown: a field, the patient's age at the time of the
 * record, or an expression that a functional index has named. */
#ifndef INDEX_COLUMN_H
#define INDEX_COLUMN_H
#include "index/formula.h"

/* No dataset has a field of this number. A scan puts the age there, in whole years. */
enum { FIELD_AGE = FIELD_FIRST_OWN - 1 };
extern const struct field age_field;

/* What it points to lasts as long as the database. */
struct column {
    const struct field *field;     /* its name and type; an expression's number is FIELD_LIMIT */
    const struct formula *formula; /* NULL unless it is an expression */
};

/* False for a blank. */
static inline bool column_value(const struct column *column, const struct record *record,
                                union value *value)
{
    if (column->formula)
        return formula_value(column->formula, record, &value->number);
    if (!record_has(record, column->field->number))
        return false;
    /* Copying the whole union of a number that has just been stored would stall. */
    const union value *held = &record->values[column->field->number];
    if (field_holds_text(column->field))
        value->text = held->text;
    else
        value->number = held->number;
    return true;
}

static inline bool column_is(const struct column *column, unsigned field)
{
    return column->field->number == field;
}

static inline bool column_in_identity(const struct column *column)
{
    return column->field->number >= FIELD_ID_TYPE && column->field->number <= FIELD_RECORD_NUMBER;
}

bool column_equal(const struct column *a, const struct column *b);

/* Adds the fields that column_value reads. */
void column_add_inputs(const struct column *column, struct field_set *fields);

/* Sets `err` to say that there is no such column, and which is nearest. */
enum status column_unknown(const struct dataset *dataset, struct bytes name, struct error *err);

/* A number as bytes that sort in its order. A blank, NULL here, comes last in both directions. */
enum { SORTABLE_BYTES = 9 };

static inline void sortable_put(uint8_t *out, const int64_t *number, bool descending)
{
    uint64_t ordered =
        number ? (uint64_t)*number ^ (descending ? INT64_MAX : ~(uint64_t)INT64_MAX) : 0;
    out[0] = !number;
    be_put(out + 1, ordered, 8);
}
#endif
