/* commands.h: the command table, and the commands that it names. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H
#include "cli/command.h"

extern const struct command *const commands[]; /* ends with NULL */

/* One line for each file in commands/. */
extern const struct command serve_command;
extern const struct command token_create_command, token_list_command, token_revoke_command;
#endif
