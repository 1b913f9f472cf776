#include "care/critical.h"

static int whole_mmhg(const struct record *record, const struct field *field)
{
    if (!field || field->type != TYPE_NUMBER || !record_has(record, field->number))
        return 0;
    int64_t number = record->values[field->number].number;
    for (unsigned i = 0; i < field->decimals; i++)
        number /= 10;
    return (int)MAX(0, MIN(number, INT16_MAX));
}

bool critical_watch_sees(struct critical_watch *watch, const struct record *record)
{
    if (watch->dataset != record->dataset) {
        watch->dataset = record->dataset;
        watch->systolic = dataset_field(record->dataset, bytes_of("systolic"));
        watch->diastolic = dataset_field(record->dataset, bytes_of("diastolic"));
    }
    return care_is_critical(&watch->rules, whole_mmhg(record, watch->systolic),
                            whole_mmhg(record, watch->diastolic));
}
