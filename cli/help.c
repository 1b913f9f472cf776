#include <ctype.h>

#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/options.h"
#include "cli/output.h"

enum { HELP_COLUMN = 26 };

/* Pads a line of which `used` columns are printed, and ends it with `text`. */
static void finish_line(FILE *stream, int used, const char *text)
{
    text = locale_text(text);
    if (used > HELP_COLUMN - 2)
        fprintf(stream, "\n%*s%s\n", HELP_COLUMN, "", text);
    else
        fprintf(stream, "%*s%s\n", HELP_COLUMN - used, "", text);
}

static bool is_in_group(const struct command *command, const char *group)
{
    size_t len = strlen(group);
    return !strncmp(command->name, group, len) && command->name[len] == ' ';
}

void help_list_commands(FILE *stream, const char *group)
{
    const char *heading = locale_text("\nCommands:\n");
    for (const struct command *const *command = commands; *command; command++) {
        if (group && !is_in_group(*command, group))
            continue;
        fputs(heading, stream);
        heading = "";
        finish_line(stream, fprintf(stream, "  %s", (*command)->name), (*command)->summary);
    }
}

static void list_options(const struct command_option *option)
{
    for (; option && option->name; option++)
        finish_line(stdout, printf("  --%s %s", option->name, option->value ? option->value : ""),
                    option->help);
}

void help_describe_command(const struct command *command)
{
    output_line(stdout, "Usage: suifang %s [OPTION...]%s%s", command->name,
                command->arguments ? " " : "", command->arguments ? command->arguments : "");
    const char *summary = locale_text(command->summary);
    printf("\n%c%s%s\n", toupper((unsigned char)*summary), summary + 1,
           locale_is_chinese() ? "。" : ".");
    if (command->details) {
        const char *details = locale_text(command->details);
        size_t len = strlen(details);
        printf("\n%.*s\n", (int)len - (details[len - 1] == '\n'), details);
    }
    fputs(locale_text("\nOptions:\n"), stdout);
    list_options(command->options);
    list_options(options_common(command->reach));
    help_list_commands(stdout, command->name);
}
