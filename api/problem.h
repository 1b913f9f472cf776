/* problem.h: errors as RFC 9457 problem details. */
#ifndef API_PROBLEM_H
#define API_PROBLEM_H
#include "api/dispatch.h"

/* Appends one {field, code, message} of an `errors` or `warnings` list. */
void problem_write_entry(struct buffer *out, struct bytes field, const char *code,
                         const char *message);
/* The same, with the heading of a table's column unless that is empty. */
void problem_write_cell_entry(struct buffer *out, struct bytes field, struct bytes column,
                              const char *code, const char *message);

/* Replaces the exchange's response with its error. */
void problem_respond(struct exchange *exchange);

/* Appends it as a JSON string. */
void problem_write_message(struct buffer *out, const char *message);
#endif
