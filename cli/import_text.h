/* import_text.h: an import's description, printed for a person. */
#ifndef CLI_IMPORT_TEXT_H
#define CLI_IMPORT_TEXT_H
#include <jansson.h>
#include <stdbool.h>

/* What was read and what became of it. A dry run also shows each column and the first rows. */
void import_text_print(const json_t *import);

/* For one that failed: the columns of each table whose header would not do. */
void import_text_print_unread(const json_t *import);
void import_text_print_undo(const json_t *import);

/* What a remembered mapping says, in indented lines. */
void import_text_print_mapping(const json_t *remembered, bool with_headings);
#endif
