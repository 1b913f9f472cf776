/* placeholders.h: a template's example row that nothing marks as one. */
#ifndef INGEST_READERS_PLACEHOLDERS_H
#define INGEST_READERS_PLACEHOLDERS_H
#include "ingest/readers/reader.h"

/* Whether the row is made of what people invent for examples. A real patient may be called 张三, so
 * it takes two kinds of sign. `sheet` is the name of the row's sheet, or NULL. */
bool placeholders_fill_row(const struct sheet_row *row, const char *sheet,
                           bool follows_instructions);
#endif
