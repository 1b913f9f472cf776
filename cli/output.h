/* output.h: text for a person at a terminal. Stored text may hold control characters, which a
 * terminal would obey, so print it only through these. Each format is translated (locale.h). */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H
#include <jansson.h>
#include <stdio.h>

#include "base/bytes.h"

/* Prints one line, and ends it. Control characters within it are shown as escapes. */
PRINTF_LIKE(2, 3) void output_line(FILE *stream, const char *format, ...);

/* Prints part of a line, with no escapes, so give it no stored text. */
PRINTF_LIKE(2, 3) void output_part(FILE *stream, const char *format, ...);

/* The text of an object's member, borrowed; empty if it has none. */
const char *text_member(const json_t *object, const char *name);
json_int_t integer_member(const json_t *object, const char *name); /* 0 if it has none */
bool flag_member(const json_t *object, const char *name);

/* Prints a route's reply to standard output as it came, for --json. */
void output_reply(struct bytes reply);

/* Columns aligned by their width on screen. The first `column_count` cells are the headings, and
 * the rest fill the rows from left to right. A column of numbers is aligned to the right. */
struct text_table *table_new(size_t column_count);
PRINTF_LIKE(2, 3) void table_add(struct text_table *table, const char *format, ...);
void table_add_json(struct text_table *table, const json_t *value); /* NULL is a blank */
void table_finish(struct text_table *table, FILE *stream);          /* prints it, and frees it */

/* An array of objects as a table on standard output. `members` names the columns, with spaces
 * between them; one that is blank in every row is left out. */
void output_rows(const json_t *rows, const char *members);
void output_row(const json_t *row, const char *members);

/* The same. In Chinese, the object `labels` gives the headings that it has. */
void output_labelled_rows(const json_t *rows, const char *members, const json_t *labels);
#endif
