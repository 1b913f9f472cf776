/* passphrase.h: a backup's passphrase, which is never an argument, since others can see those. */
#ifndef CLI_PASSPHRASE_H
#define CLI_PASSPHRASE_H
#include "cli/command.h"

/* Takes it from the file that `option` names, or SUIFANG_PASSPHRASE, or else asks at the terminal:
 * twice, if it is `is_new`. It is UTF-8, not empty, and held by the invocation's arena. */
MUST_CHECK enum status passphrase_get(struct invocation *invocation, const char *option,
                                      bool is_new, struct bytes *passphrase, struct error *err);
#endif
