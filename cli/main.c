#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/words.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/options.h"
#include "cli/output.h"

/* The position of the first argument from `at` on that is not an option; `argc` if none. */
static int next_word(int argc, char **argv, int at)
{
    while (at < argc && argv[at][0] == '-')
        at += 1 + options_takes_next(argv[at]);
    return MIN(at, argc);
}

static void drop_argument(int *argc, char **argv, int at)
{
    memmove(argv + at, argv + at + 1, (size_t)(*argc - at) * sizeof *argv);
    --*argc;
}

/* A NULL `second` asks for a one-word command, and "" for any whose name has two. */
static const struct command *find_command(const char *first, const char *second)
{
    for (const struct command *const *command = commands; *command; command++) {
        const char *rest = (*command)->name;
        struct bytes word;
        words_next(&rest, &word);
        if (bytes_is(word, first) &&
            (second ? *rest && (!*second || !strcmp(rest, second)) : !*rest))
            return *command;
    }
    return NULL;
}

/* Finds the command, and takes its words out of the arguments. */
static const struct command *take_command(int *argc, char **argv)
{
    int first = next_word(*argc, argv, 1);
    if (first == *argc)
        return NULL;
    int second = next_word(*argc, argv, first + 1);
    const struct command *command =
        second < *argc && *argv[second] ? find_command(argv[first], argv[second]) : NULL;
    if (command)
        drop_argument(argc, argv, second);
    else
        command = find_command(argv[first], NULL);
    if (command)
        drop_argument(argc, argv, first);
    return command;
}

static bool has_argument(int argc, char **argv, const char *choices)
{
    for (int i = 1; i < argc; i++)
        if (words_find(choices, bytes_of(argv[i]), NULL))
            return true;
    return false;
}

/* For a command line that names no command. */
static enum exit_status give_overview(int argc, char **argv)
{
    int at = next_word(argc, argv, 1);
    const char *group = at < argc ? argv[at] : NULL;
    if (!group && has_argument(argc, argv, "--version")) {
        puts("suifang " SUIFANG_VERSION);
        return EXIT_DONE;
    }
    if (group && !find_command(group, "")) {
        output_line(stderr, "suifang: unknown command %s", group);
        output_line(stderr, "See 'suifang --help'.");
        return EXIT_USAGE;
    }
    bool asked = has_argument(argc, argv, "--help -h");
    FILE *stream = asked ? stdout : stderr;
    if (group)
        output_line(stream, "Usage: suifang %s COMMAND [OPTION...]", group);
    else
        fputs(locale_text(
                  "Usage: suifang COMMAND [OPTION...]\n\n"
                  "Keeps a county's hypertension follow-ups, and answers questions about them.\n"),
              stream);
    help_list_commands(stream, group);
    fputs(
        locale_text(
            "\n'suifang COMMAND --help' describes one, and 'suifang --version' gives the version.\n"
            "Exit status: 0 done, 1 failed, 2 wrong usage, 3 done with rows rejected.\n"),
        stream);
    return asked ? EXIT_DONE : EXIT_USAGE;
}

static enum status run(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    if (options_parse(invocation, argc, argv, err) != ST_OK)
        return err->status;
    const struct command *command = invocation->command;
    if (option_text(invocation, "help"))
        help_describe_command(command);
    else if ((command->run ? command->run : client_run_route)(invocation, err) != ST_OK)
        return err->status;
    if (fflush(stdout) || ferror(stdout))
        return error_from_errno(err, errno, "could not write to standard output");
    return ST_OK;
}

int main(int argc, char **argv)
{
    static char help_option[] = "--help";
    /* Past a limit on file size, a write should fail as it does on a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    /* A core file would hold the key and identities (invariant 7). */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (argc > 1 && !strcmp(argv[1], "help"))
        argv[1] = help_option;

    struct invocation invocation = {.command = take_command(&argc, argv)};
    if (!invocation.command)
        return give_overview(argc, argv);
    locale_set_command(invocation.command->name);
    struct error err = {0};
    if (run(&invocation, argc, argv, &err) != ST_OK) {
        options_locate_error(&invocation, &err);
        output_line(stderr, "suifang: %s", locale_message(&invocation.arena, err.message));
        if (*err.hint)
            output_line(stderr, "%s", locale_message(&invocation.arena, err.hint));
        if (invocation.exit_status != EXIT_USAGE)
            invocation.exit_status = EXIT_FAILED;
    }
    client_close(invocation.client);
    arena_free(&invocation.arena);
    return invocation.exit_status;
}
