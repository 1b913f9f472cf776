#include "query/output/template.h"

static const char *const *choices_of(const struct field *field, enum labels labels,
                                     struct arena *arena)
{
    static const char *const yes_no[LABELS_COUNT][3] = {
        [LABELS_ZH] = {"无", "有"}, [LABELS_EN] = {"no", "yes"}};
    if (field->type == TYPE_BOOLEAN)
        return yes_no[labels];
    if (field->type != TYPE_CODE && field->type != TYPE_CODES)
        return NULL;
    const char **choices = arena_zeroed(arena, field->codes->count + 1, sizeof *choices);
    for (size_t i = 0; i < field->codes->count; i++) {
        choices[i] = arena_text(arena, field->codes->codes[i].text[labels]);
        if (strpbrk(choices[i], ",\"")) /* a list cannot hold these */
            choices[i] = arena_text(arena, field->codes->codes[i].text[LABELS_NONE]);
    }
    return choices;
}

void template_add(struct spreadsheet *spreadsheet, const struct dataset *dataset,
                  enum labels labels, struct arena *arena)
{
    labels = labels == LABELS_EN ? LABELS_EN : LABELS_ZH;
    struct spreadsheet_column *columns = arena_zeroed(arena, dataset->field_count, sizeof *columns);
    size_t count = 0;
    for (size_t i = 0; i < dataset->field_count; i++) {
        const struct field *field = dataset->listed[i];
        if (field->type == TYPE_ITEM || field->type == TYPE_EXTRA)
            continue;
        const char *heading = labels == LABELS_ZH ? field->label_zh : field->name;
        if (field->unit)
            heading = arena_printf(arena, "%s(%s)", heading, field->unit);
        columns[count] = spreadsheet_column_of(field, heading);
        columns[count++].choices = choices_of(field, labels, arena);
    }
    spreadsheet_add_table(spreadsheet, labels == LABELS_ZH ? dataset->label_zh : dataset->name,
                          columns, count);
}
