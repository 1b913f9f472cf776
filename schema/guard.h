/* guard.h: text in a spreadsheet's cell stays text, and reads back as it was. */
#ifndef SCHEMA_GUARD_H
#define SCHEMA_GUARD_H
#include "base/buffer.h"

/* Appends `text` for a CSV cell, before any quoting. What would run as a formula gets an apostrophe
 * in front. What would be turned into a number or a date and so changed, such as an ID number or
 * 0012, gets a tab behind. For texts and codes only, not for numbers and dates. */
void guard_csv_text(struct buffer *out, struct bytes text);

/* Appends `text` for a cell that is typed as text, where only what looks guarded needs a guard. */
void guard_typed_text(struct buffer *out, struct bytes text);

/* Takes the apostrophe off again. Any other leading apostrophe is the writer's own, and stays. */
struct bytes guard_remove(struct bytes text);
#endif
