#include "schema/guard.h"

#include <ctype.h>

/* Whether `text` is any number of apostrophes and then the start of a formula. */
static bool hides_formula(struct bytes text)
{
    size_t at = 0;
    while (at < text.len && text.data[at] == '\'')
        at++;
    return at < text.len && text.data[at] && strchr("=+-@\t\r", text.data[at]);
}

/* A whole number of up to 11 digits is shown and saved as it was. Anything else made of digits and
 * the marks of numbers, dates and times may not be. */
static bool would_be_converted(struct bytes text)
{
    if (!text.len || !(isdigit(text.data[0]) || text.data[0] == '.'))
        return false;
    bool digits_only = true;
    for (size_t i = 0; i < text.len; i++) {
        if (isdigit(text.data[i]))
            continue;
        if (!text.data[i] || !strchr(" +-/.,:%Ee", text.data[i]))
            return false;
        digits_only = false;
    }
    return !digits_only || text.len > 11 || (text.data[0] == '0' && text.len > 1);
}

void guard_csv_text(struct buffer *out, struct bytes text)
{
    if (hides_formula(text))
        buffer_add_byte(out, '\'');
    buffer_add(out, text);
    if (would_be_converted(text))
        buffer_add_byte(out, '\t');
}

void guard_typed_text(struct buffer *out, struct bytes text)
{
    if (guard_remove(text).len != text.len)
        buffer_add_byte(out, '\'');
    buffer_add(out, text);
}

struct bytes guard_remove(struct bytes text)
{
    return text.len && text.data[0] == '\'' && hides_formula(text) ? bytes_skip(text, 1) : text;
}
