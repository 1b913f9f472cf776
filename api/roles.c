#include "api/roles.h"

#include "base/words.h"

static const struct {
    const char *name;
    struct scope scope;
} roles[] = {
    [ROLE_NONE] = {"none", {0}},
    [ROLE_ADMIN] = {"admin", SCOPE_OF_SERVER},
    [ROLE_CLINIC] = {"clinic", {.capabilities = CAN_READ | CAN_EDIT | CAN_READ_MANAGED}},
    [ROLE_DEVICE] = {"device", {.capabilities = CAN_SEND_READINGS}},
    [ROLE_ANALYST] =
        {"analyst", {.capabilities = CAN_READ, .mask = MASK_ANONYMOUS, .has_every_hospital = true}},
    [ROLE_MONITOR] = {"monitor", {0}},
    [ROLE_AUDITOR] = {"auditor", {0}},
};

const char *role_name(enum role role)
{
    return roles[role].name;
}

enum role role_of_name(struct bytes name)
{
    unsigned position = 0;
    return words_find(ROLE_NAMES, name, &position) ? ROLE_ADMIN + position : ROLE_NONE;
}

struct scope role_scope(enum role role)
{
    struct scope scope = roles[role].scope;
    scope.cursor_tag = role;
    return scope;
}
