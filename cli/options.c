#include "cli/options.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/words.h"

enum { OPTIONS_MAX = 48, FIRST_OPTION_CODE = 256 };

struct given_option {
    const char *name, *value;
};

/* Each reach takes a tail of this list. */
static const struct command_option common[] = {
    {"json", .help = "print what the route returns, in place of a table"},
    {"url", "URL", .help = "use the server there, with the token in SUIFANG_TOKEN"},
    {"ca-file", "FILE", .help = "with --url, trust the certificates in this PEM file"},
    {"data", "DIR", .help = "the data folder, made on first use (default SUIFANG_DATA, or ./data)"},
    {"key-file", "FILE", .help = "the store's key, where it is kept apart from the data folder"},
    {"utc-offset", "+HH:MM", .help = "the time zone of a new store (default +08:00)"},
    {"help", .help = "print this help"},
    {0},
};

const struct command_option *options_common(enum command_reach reach)
{
    static const size_t first[] = {[REACH_API] = 0, [REACH_FOLDER] = 3, [REACH_NOTHING] = 6};
    return common + first[reach];
}

bool options_takes_next(const char *argument)
{
    for (const struct command_option *option = common; option->name; option++)
        if (!strncmp(argument, "--", 2) && !strcmp(argument + 2, option->name))
            return option->value;
    return false;
}

enum status command_misused(struct invocation *invocation, struct error *err, const char *format,
                            ...)
{
    va_list args;
    va_start(args, format);
    error_set(err, ST_BAD_REQUEST, "%s", arena_vprintf(&invocation->arena, format, args));
    va_end(args);
    invocation->exit_status = EXIT_USAGE;
    return error_hint(err, "See 'suifang %s --help'.", invocation->command->name);
}

const char *option_nth(const struct invocation *invocation, const char *name, size_t nth)
{
    for (size_t i = 0; i < invocation->given_count; i++)
        if (!strcmp(invocation->given[i].name, name) && nth-- == 0)
            return invocation->given[i].value;
    return NULL;
}

const char *option_text(const struct invocation *invocation, const char *name)
{
    return option_nth(invocation, name, 0);
}

enum status option_integer(struct invocation *invocation, const char *name, int64_t least,
                           int64_t most, int64_t *number, struct error *err)
{
    const char *text = option_text(invocation, name);
    if (!text || words_read_integer(text, least, most, number))
        return ST_OK;
    return command_misused(invocation, err,
                           "--%s must be a whole number from %" PRId64 " to %" PRId64, name, least,
                           most);
}

enum status option_choice(struct invocation *invocation, const char *name, const char *choices,
                          unsigned *position, struct error *err)
{
    const char *text = option_text(invocation, name);
    if (!text || words_find(choices, bytes_of(text), position))
        return ST_OK;
    return command_misused(invocation, err, "--%s must be one of: %s", name, choices);
}

struct known_options {
    struct command_option declared[OPTIONS_MAX];
    struct option for_getopt[OPTIONS_MAX];
    int count;
};

static void learn(struct known_options *known, const struct command_option *options)
{
    for (; options && options->name; options++, known->count++) {
        assert(known->count + 1 < OPTIONS_MAX);
        known->declared[known->count] = *options;
        known->for_getopt[known->count] =
            (struct option){options->name, options->value ? required_argument : no_argument, NULL,
                            FIRST_OPTION_CODE + known->count};
    }
}

static enum status read_options(struct invocation *invocation, int argc, char **argv,
                                struct error *err)
{
    struct known_options known = {0};
    learn(&known, invocation->command->options);
    learn(&known, options_common(invocation->command->reach));
    invocation->given = arena_zeroed(&invocation->arena, (size_t)argc, sizeof *invocation->given);

    for (int code; (code = getopt_long(argc, argv, ":h", known.for_getopt, NULL)) != -1;) {
        const char *last = argv[optind - 1];
        if (code == ':')
            return command_misused(invocation, err, "%s needs a value", last);
        if (code == '?' && optopt && optopt < FIRST_OPTION_CODE)
            return command_misused(invocation, err, "unknown option -%c", optopt);
        if (code == '?')
            return command_misused(invocation, err,
                                   optopt ? "%.*s takes no value" : "unknown option %.*s",
                                   (int)strcspn(last, "="), last);
        const struct command_option *option =
            &known.declared[code == 'h' ? known.count - 1 : code - FIRST_OPTION_CODE];
        if (!option->repeats && option_text(invocation, option->name))
            return command_misused(invocation, err, "--%s is given twice", option->name);
        invocation->given[invocation->given_count++] =
            (struct given_option){option->name, option->value ? optarg : ""};
        if (!strcmp(option->name, "help"))
            break;
    }
    invocation->arguments = argv + optind;
    invocation->argument_count = (size_t)(argc - optind);
    return ST_OK;
}

static enum status apply_common(struct invocation *invocation, struct error *err)
{
    struct store_options *store = &invocation->store;
    const char *offset = option_text(invocation, "utc-offset");
    store->folder = option_text(invocation, "data");
    store->key_file = option_text(invocation, "key-file");
    store->has_utc_offset = offset;
    invocation->json = option_text(invocation, "json");
    if (option_text(invocation, "url") && (store->folder || store->key_file || offset))
        return command_misused(invocation, err,
                               "--url cannot go with --data, --key-file or --utc-offset");
    if (offset && !calendar_read_offset(bytes_of(offset), &store->utc_offset_minutes))
        return command_misused(invocation, err, "--utc-offset must look like +08:00");
    if (store->folder && !*store->folder)
        return command_misused(invocation, err, "--data is empty");
    if (!store->folder)
        store->folder = getenv("SUIFANG_DATA");
    if (!store->folder || !*store->folder)
        store->folder = "data";
    return ST_OK;
}

enum status options_parse(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    const struct command *command = invocation->command;
    enum status st = read_options(invocation, argc, argv, err);
    if (st != ST_OK || option_text(invocation, "help"))
        return st;
    if (invocation->argument_count < command->least_arguments)
        return command_misused(invocation, err, "%s needs %s", command->name, command->arguments);
    if (invocation->argument_count > command->most_arguments)
        return command_misused(invocation, err, "too many arguments for %s", command->name);
    return apply_common(invocation, err);
}
