#include "cli/outcome_text.h"

#include "cli/output.h"

void outcome_text_print(const json_t *outcome)
{
    output_row(outcome, "status id");
    const json_t *warnings = json_object_get(outcome, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_line(stderr, "warning: %s", text_member(json_array_get(warnings, i), "message"));
    const json_t *alert = json_object_get(outcome, "alert");
    if (alert)
        output_line(stderr, "alert: %s", text_member(alert, "message"));
}
