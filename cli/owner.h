/* owner.h: root working in a data folder that is another account's, such as the service's.
 *
 * Files there are opened and made as that account, so that the service can still use them, and a
 * link planted in the folder gains nothing from root. For anyone else these do nothing.
 */
#ifndef CLI_OWNER_H
#define CLI_OWNER_H
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Zeroed unless this process is root's and the folder is not. */
struct owner {
    uid_t user;
    gid_t group;
};

/* With `inherit`, a folder that is not there yet is its parent's owner's. */
struct owner owner_of(const char *folder, bool inherit);

/* Between these this thread uses files as the owner, and threads that it starts always do. The
 * files that a command was told to read or write are opened outside, as root. */
void owner_enter(struct owner owner);
void owner_leave(struct owner owner);

/* Gives up root for good, in every thread. */
MUST_CHECK enum status owner_become(struct owner owner, struct error *err);
#endif
