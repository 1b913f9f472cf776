#include "ingest/readers/row_shape.h"

#include <ctype.h>

#include "base/text.h"
#include "schema/text_cursor.h"

enum { LONG_NUMBER_DIGITS = 15, FULL_WIDTH_ZERO = 0xFF10 };

struct bytes row_cell_text(const struct sheet_row *row, size_t column)
{
    return column < row->cell_count ? text_trim(row->cells[column].text) : BYTES_NONE;
}

static bool is_digit(uint32_t character)
{
    return character - '0' < 10 || character - FULL_WIDTH_ZERO < 10;
}

bool row_text_is_numeric(struct bytes text)
{
    return text.len && (isdigit(text.data[0]) || is_digit(text_next(&text)));
}

/* Goes by its runs of digits: 2024-03-05, 5/3/24, 2024年3月5日 and 20240305 are dates. */
static void weigh_digits(struct bytes text, struct row_shape *shape)
{
    bool numeric = row_text_is_numeric(text);
    bool modern =
        bytes_starts_with(text, bytes_of("20")) || bytes_starts_with(text, bytes_of("19"));
    size_t runs = 0;
    size_t run = 0;
    size_t longest = 0;
    while (text.len) {
        run = is_digit(text_next(&text)) ? run + 1 : 0;
        runs += run == 1;
        longest = MAX(longest, run);
    }
    shape->numeric += numeric;
    shape->has_long_number |= longest >= LONG_NUMBER_DIGITS;
    shape->has_date |= numeric && ((runs >= 3 && longest <= 4) || (modern && longest == 8));
}

struct row_shape row_shape_of(const struct sheet_row *row)
{
    struct row_shape shape = {0};
    for (size_t i = 0; i < row->cell_count; i++) {
        struct bytes text = row_cell_text(row, i);
        if (!text.len)
            continue;
        if (!shape.filled++)
            shape.first = i;
        weigh_digits(text, &shape);
        shape.has_label |= text_ends_with(text, ":") || text_ends_with(text, "：");
    }
    return shape;
}

bool row_shape_is_record(const struct row_shape *shape)
{
    return shape->has_long_number || (shape->has_date && shape->numeric >= 3 && !shape->has_label);
}
