/* saving.h: a route's file, saved. It takes its name only once it is whole and synced, so a
 * download that is cut short leaves nothing that could pass for it. */
#ifndef CLI_SAVING_H
#define CLI_SAVING_H
#include "cli/client.h"

/* Sends `call`, and frees it. With a NULL `path`, or "-", the file goes to standard output. */
MUST_CHECK enum status saving_download(struct invocation *invocation, struct call *call,
                                       const char *path, struct error *err);

/* ST_OK if a file could be saved at `path`, for a command to learn before it does its work. */
MUST_CHECK enum status saving_check(const char *path, struct error *err);

bool path_ends_with(const char *path, const char *ending); /* in either case */
#endif
