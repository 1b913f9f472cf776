/* roles.h: the roles that a token or an account can have, and the scope (records/scope.h) that each
 * is given. */
#ifndef API_ROLES_H
#define API_ROLES_H
#include "records/scope.h"

enum role {
    ROLE_NONE,
    ROLE_ADMIN,
    ROLE_CLINIC,
    ROLE_DEVICE,
    ROLE_ANALYST,
    ROLE_MONITOR,
    ROLE_AUDITOR,
    ROLE_COUNT,
};

#define ROLE_NAMES "admin clinic device analyst monitor auditor" /* in that order */

const char *role_name(enum role role);
enum role role_of_name(struct bytes name); /* ROLE_NONE if there is no such role */

/* With no author. A clinic's or a device's has no hospital until it is given one. */
struct scope role_scope(enum role role);
#endif
