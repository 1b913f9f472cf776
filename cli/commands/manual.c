/* The man page and the shell's completion, both made from the command table. */
#include <ctype.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"

/* Prints `text` so that roff reads all of it as text, and ends the line. */
static void print_roff(const char *text)
{
    uint32_t last = '\n';
    for (struct bytes rest = bytes_of(text); rest.len;) {
        uint32_t next = text_next(&rest);
        if (next == '.' && last == '\n')
            fputs("\\&.", stdout);
        else if (next == '-')
            fputs("\\-", stdout);
        else if (next == '\\')
            fputs("\\e", stdout);
        else if (next == '\'')
            fputs("\\(aq", stdout);
        else if (next >= 0x80)
            printf("\\[u%04X]", next);
        else
            putchar((int)next);
        last = next;
    }
    if (last != '\n')
        putchar('\n');
}

static void print_options(const struct command_option *option, struct arena *arena)
{
    for (; option && option->name; option++) {
        fputs(".TP\n.B ", stdout);
        print_roff(
            arena_printf(arena, "--%s %s", option->name, option->value ? option->value : ""));
        print_roff(option->help);
    }
}

static void print_command(const struct command *command, struct arena *arena)
{
    fputs(".SS ", stdout);
    print_roff(arena_printf(arena, "suifang %s %s", command->name,
                            command->arguments ? command->arguments : ""));
    print_roff(arena_printf(arena, "%c%s.", toupper((unsigned char)*command->summary),
                            command->summary + 1));
    const char *details = command->details;
    /* An indented line is an example or a table, and keeps its shape. */
    for (const char *line = details; line && *line;) {
        size_t len = strcspn(line, "\n");
        if (line == details || !len)
            puts(".PP");
        if (*line == ' ')
            puts(".nf");
        print_roff(arena_text(arena, bytes_at(line, len)));
        if (*line == ' ')
            puts(".fi");
        line += len + (line[len] != '\0');
    }
    print_options(command->options, arena);
}

static enum status print_manual(struct invocation *invocation, struct error *err)
{
    (void)err;
    puts(
        ".TH SUIFANG 1 \"\" \"suifang " SUIFANG_VERSION "\"\n.nh\n.ad l\n"
        ".SH NAME\nsuifang \\- keep a county's hypertension follow-ups\n"
        ".SH SYNOPSIS\n.B suifang\nCOMMAND [OPTION...] [ARGUMENT...]\n"
        ".SH DESCRIPTION\nStores health records, serves them over HTTP, and reports on them.\n"
        "A command works whether or not a server is running on its data folder.\n"
        ".SH COMMON OPTIONS\n.B suifang COMMAND \\-\\-help\nshows which of these a command takes.");
    print_options(options_common(REACH_API), &invocation->arena);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command, &invocation->arena);
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B SUIFANG_DATA\nthe data folder\n"
         ".TP\n.B SUIFANG_TOKEN\nthe token for \\-\\-url\n"
         ".TP\n.B SUIFANG_PASSPHRASE\nthe passphrase of backups\n"
         ".SH FILES\n.TP\n.I /etc/suifang/suifang.conf\n"
         "The options of serve and the common ones, each as name = value. It is read unless a\n"
         "command is given a data folder, a server or another config file.\n"
         ".TP\n.I /usr/share/doc/suifang/\nThe manual. Start with operations.md.\n"
         ".SH EXIT STATUS\n0 done, 1 failed, 2 wrong usage, 3 done with rows rejected.");
    return ST_OK;
}

static void print_names(const struct command_option *option)
{
    for (; option && option->name; option++)
        printf(" --%s", option->name);
}

static enum status print_completion(struct invocation *invocation, struct error *err)
{
    (void)invocation, (void)err;
    puts("_suifang() {\n    local -A options=(");
    for (const struct command *const *command = commands; *command; command++) {
        printf("        ['%s']='", (*command)->name);
        print_names((*command)->options);
        print_names(options_common((*command)->reach));
        puts("'");
    }
    puts("    )\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} typed=${COMP_WORDS[*]:1:COMP_CWORD-1}\n"
         "    local name rest command='' choices=''\n"
         "    typed=${typed:+$typed }\n"
         "    for name in \"${!options[@]}\"; do\n"
         "        [[ $typed == \"$name \"* && ${#name} -gt ${#command} ]] && command=$name\n"
         "        rest=${name#\"$typed\"}\n"
         "        [[ $name == \"$typed\"* ]] && choices+=\" ${rest%% *}\"\n"
         "    done\n"
         "    if [[ $word == -* ]]; then\n"
         "        choices='--help --version'\n"
         "        [[ $command ]] && choices=${options[$command]}\n"
         "    fi\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\" | sort -u)\n"
         "}\n"
         "complete -o default -F _suifang suifang");
    return ST_OK;
}

const struct command manual_command = {
    .name = "manual",
    .summary = "print the man page, for 'suifang manual | man -l -'",
    .reach = REACH_NOTHING,
    .run = print_manual,
};

const struct command completion_command = {
    .name = "completion",
    .summary = "print completion for bash, for 'source <(suifang completion)'",
    .reach = REACH_NOTHING,
    .run = print_completion,
};
