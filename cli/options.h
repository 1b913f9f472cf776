/* options.h: a command line read against the command table, and the help that the table gives. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H
#include <stdio.h>

#include "cli/command.h"

/* The options that every command takes, or that every command of some reach does. */
const struct command_option *options_common(enum command_reach reach);

/* Whether `argument` is a common option whose value is the next argument. */
bool options_takes_next(const char *argument);

/* Fills the invocation, whose command is set, from the arguments that follow `argv[0]`, and then
 * the config file. With --help nothing else is checked. */
MUST_CHECK enum status options_parse(struct invocation *invocation, int argc, char **argv,
                                     struct error *err);

/* If `err` names an option that the config file set, adds the file and the line. */
void options_locate_error(const struct invocation *invocation, struct error *err);

/* Lists the commands whose first word is `group`, or all of them if that is NULL. */
void help_list_commands(FILE *stream, const char *group);
void help_describe_command(const struct command *command);
#endif
