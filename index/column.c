#include "index/column.h"

#define AGE_JSON_KEY ",\"age\":"

const struct field age_field = {
    .name = "age",
    .number = FIELD_AGE,
    .type = TYPE_NUMBER,
    .disclosure = DISCLOSE_VALUE,
    .label_zh = "年龄",
    .label_en = "Age",
    .json_key = {(const uint8_t *)AGE_JSON_KEY, sizeof AGE_JSON_KEY - 1},
};

bool column_equal(const struct column *a, const struct column *b)
{
    if (a->formula && b->formula)
        return formula_equal(a->formula, b->formula);
    return a->field->number == b->field->number;
}

void column_add_inputs(const struct column *column, struct field_set *fields)
{
    if (!column->formula)
        field_set_add(fields, column->field->number);
    for (size_t i = 0; column->formula && i < COUNT_OF(fields->words); i++)
        fields->words[i] |= column->formula->inputs.words[i];
}

enum status column_unknown(const struct dataset *dataset, struct bytes name, struct error *err)
{
    /* The name is not quoted, since a patient's value may have been typed in its place. */
    error_set(err, ST_BAD_REQUEST, "there is no such field");
    const struct field *nearest = dataset_nearest_field(dataset, name);
    return nearest ? error_hint(err, "Did you mean %s?", nearest->name) : ST_BAD_REQUEST;
}
