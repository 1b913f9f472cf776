/* outcome_text.h: what became of one record, for a person at a terminal. */
#ifndef CLI_OUTCOME_TEXT_H
#define CLI_OUTCOME_TEXT_H
#include <jansson.h>

/* Its warnings and any alert go to standard error. */
void outcome_text_print(const json_t *outcome);
#endif
