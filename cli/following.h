/* following.h: waiting for an import's run or undo, with a progress bar if there is a terminal. */
#ifndef CLI_FOLLOWING_H
#define CLI_FOLLOWING_H
#include "cli/client.h"

/* Starts a call's target as /v1/imports/NUMBER, then `rest`. */
void call_import(struct call *call, json_int_t number, const char *rest);

/* Sends `call`, which starts the work, and leaves in it the reply that says how the work ended. */
MUST_CHECK enum status follow_import(struct invocation *invocation, struct call *call,
                                     struct error *err);

/* The error that an import's description holds; ST_OK if it has none. */
MUST_CHECK enum status import_error(const json_t *import, struct error *err);
#endif
