#include "query/scan/estimate.h"

#include "base/text.h"

/* A bit for each criterion that a sample cannot be tried on. */
static uint32_t unsampled_criteria(const struct filter *filter, const struct selection *selection)
{
    uint32_t unsampled = 0;
    for (size_t i = 0; i < selection->criterion_count; i++) {
        const struct column *column = &selection->criteria[i].column;
        bool in_body = column->formula ||
                       field_set_has(&selection->dataset->parts[PART_BODY], column->field->number);
        unsampled |= (uint32_t)(!in_body || filter_may_replace(filter, selection, column)) << i;
    }
    return unsampled;
}

static uint32_t try_row(const struct filter *filter, const struct selection *selection,
                        uint32_t unsampled, const struct sample_row *row, struct arena *arena)
{
    uint32_t passed =
        filter->newest <= row->time && row->time <= filter->oldest ? ESTIMATE_TIME : 0;
    if (!selection->criterion_count)
        return passed;
    struct record record;
    record_start(&record, selection->dataset);
    if (!codec_decode(row->body, PART_BODY, &selection->needs[TO_CHOOSE].body, &record))
        return passed;
    for (size_t i = 0; i < selection->criterion_count; i++)
        if (unsampled >> i & 1 || criterion_passes(&selection->criteria[i], &record, arena))
            passed |= (uint32_t)1 << i;
    return passed;
}

void estimate_make(const struct filter *filter, const struct selection *selection,
                   const struct sample *sample, struct arena *arena, struct estimate *estimate)
{
    *estimate =
        (struct estimate){.least = (double)(sample->records + 1) / (double)(2 * sample->count + 1)};
    unsigned item = selection->dataset->number;
    const struct sample_row *end = sample->rows + sample->count;
    uint32_t unsampled = unsampled_criteria(filter, selection);
    size_t capacity = 0;
    for (size_t h = 0; h < MAX(filter->hospital_count, 1); h++) {
        const struct hospital_key *hospital = filter->hospitals ? &filter->hospitals[h] : NULL;
        const struct sample_row *row = sample->rows;
        if (hospital)
            row += hospitals_before(sample->rows, sample->count, sizeof *row, hospital);
        for (; row < end && (!hospital || hospital_key_equal(&row->hospital, hospital)); row++) {
            if (row->item != item)
                continue;
            estimate->rows = arena_grow(arena, estimate->rows, estimate->count, &capacity,
                                        sizeof *estimate->rows);
            estimate->rows[estimate->count++] =
                (struct tried_row){try_row(filter, selection, unsampled, row, arena), row->weight};
        }
    }
    estimate->widening = (double)(sample->of_item[item] + 1) / (double)(estimate->count + 1);
}

double estimate_rows(const struct estimate *estimate, uint32_t conditions)
{
    double rows = 0;
    for (size_t i = 0; i < estimate->count; i++)
        if ((estimate->rows[i].passed & conditions) == conditions)
            rows += estimate->rows[i].weight;
    return MAX(rows, estimate->least);
}

static double share_of(const struct criterion *criterion)
{
    if (criterion->kind == CRITERION_CONTAINS)
        return text_length(criterion->texts[0]) == 1 ? 0.02 : 0.001;
    if (criterion->kind != CRITERION_ANY_TEXT || column_is(&criterion->column, FIELD_ID_ISSUER))
        return 0.5;
    return (double)criterion->count * (column_is(&criterion->column, FIELD_NAME) ? 1e-4 : 1e-5);
}

double estimate_identity_share(const struct filter *filter, uint32_t conditions)
{
    double share = 1;
    for (size_t i = 0; i < filter->identity_count; i++)
        if (conditions >> i & 1)
            share *= share_of(&filter->on_identity[i]);
    return share;
}
