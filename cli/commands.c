#include "cli/commands.h"

/* In the order that help lists them. */
/* clang-format off */
const struct command *const commands[] = {
    &serve_command,
    &token_create_command,
    &token_list_command,
    &token_revoke_command,
    NULL,
};
/* clang-format on */
