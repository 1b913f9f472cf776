#include "cli/commands.h"

/* In the order that help lists them. */
/* clang-format off */
const struct command *const commands[] = {
    &serve_command,
    &history_command,
    &index_create_command,
    &index_list_command,
    &index_rebuild_command,
    &index_drop_command,
    &check_command,
    &token_create_command,
    &token_list_command,
    &token_revoke_command,
    NULL,
};
/* clang-format on */
