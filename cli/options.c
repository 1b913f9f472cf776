#include "cli/options.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/config.h"

enum { OPTIONS_MAX = 48, FIRST_OPTION_CODE = 256 };

/* Each reach takes a tail of this list. */
static const struct command_option common[] = {
    {"json", .help = "print what the route returns, in place of a table"},
    {"url", "URL", .help = "use the server there, with the token in SUIFANG_TOKEN"},
    {"ca-file", "FILE", .help = "with --url, trust the certificates in this PEM file"},
    {"config", "FILE", .help = "take settings from this file, in place of the installed one"},
    {"data", "DIR", .help = "the data folder, made on first use (default SUIFANG_DATA, or ./data)"},
    {"key-file", "FILE", .help = "the store's key, where it is kept apart from the data folder"},
    {"utc-offset", "+HH:MM", .help = "the time zone of a new store (default +08:00)"},
    {"help", .help = "print this help"},
    {0},
};

const struct command_option *options_common(enum command_reach reach)
{
    static const size_t first[] = {[REACH_API] = 0, [REACH_FOLDER] = 3, [REACH_NOTHING] = 7};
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
        assert(option->name);
        if (!option->repeats && option_text(invocation, option->name))
            return command_misused(invocation, err, "--%s is given twice", option->name);
        invocation->given[invocation->given_count++] =
            (struct given_option){option->name, option->value ? optarg : "", 0};
        if (!strcmp(option->name, "help"))
            break;
    }
    invocation->arguments = argv + optind;
    invocation->argument_count = (size_t)(argc - optind);
    return ST_OK;
}

/* The installed file describes the service's store, so it is no guide to one named otherwise. */
static const char *choose_config(struct invocation *invocation)
{
    if (option_text(invocation, "config") || invocation->command->reach == REACH_NOTHING)
        return option_text(invocation, "config");
    if (option_text(invocation, "data") || option_text(invocation, "url") ||
        bytes_of(getenv("SUIFANG_DATA")).len)
        return NULL;
    return config_installed_path(&invocation->arena);
}

static bool declares(const struct command_option *option, const char *name)
{
    while (option->name && strcmp(option->name, name) != 0)
        option++;
    return option->name;
}

/* Asked before any setting is added, so the options given are the command line's. */
static bool takes_setting(const struct invocation *invocation, const char *name)
{
    const struct command *command = invocation->command;
    if (option_text(invocation, name) ||
        (option_text(invocation, "url") &&
         words_find("data key-file utc-offset", bytes_of(name), NULL)) ||
        (option_text(invocation, "data") && !strcmp(name, "url")))
        return false;
    /* Whichever command comes first makes the store. */
    return declares(options_common(command->reach), name) || !strcmp(name, "shards") ||
           (command == &serve_command && declares(command->options, name));
}

static enum status apply_config(struct invocation *invocation, struct error *err)
{
    const char *path = invocation->config_path = choose_config(invocation);
    struct given_option *settings = NULL;
    size_t count = 0;
    if (path && config_read(path, &invocation->arena, &settings, &count, err) != ST_OK) {
        if (!option_text(invocation, "config") && access(path, R_OK) != 0)
            error_hint(err, "Use sudo to reach the service's store, or name your own with --data.");
        invocation->exit_status = EXIT_USAGE;
        return err->status;
    }
    size_t total = invocation->given_count;
    struct given_option *all = arena_zeroed(&invocation->arena, total + count + 1, sizeof *all);
    memcpy(all, invocation->given, total * sizeof *all);
    for (size_t i = 0; i < count; i++)
        if (takes_setting(invocation, settings[i].name))
            all[total++] = settings[i];
    invocation->given = all;
    invocation->given_count = total;
    return ST_OK;
}

void options_locate_error(const struct invocation *invocation, struct error *err)
{
    const char *name = strstr(err->message, "--");
    if (!name)
        return;
    name += strlen("--");
    struct bytes named = bytes_at(name, strcspn(name, " :,"));
    for (size_t i = 0; i < invocation->given_count; i++) {
        if (invocation->given[i].line && bytes_is(named, invocation->given[i].name)) {
            error_prefix(err, "%s, line %u", invocation->config_path, invocation->given[i].line);
            return;
        }
    }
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
    int64_t shards = 0;
    if (option_integer(invocation, "shards", 1, STORE_MAX_SHARDS, &shards, err) != ST_OK)
        return err->status;
    store->shards = (unsigned)shards;
    if (store->folder && !*store->folder)
        return command_misused(invocation, err, "--data is empty");
    bool configured = invocation->config_path && store->folder;
    if (!store->folder)
        store->folder = getenv("SUIFANG_DATA");
    if (!store->folder || !*store->folder)
        store->folder = "data";
    invocation->owner = owner_of(store->folder, configured);
    return ST_OK;
}

static void count_arguments(const char *usage, size_t *least, size_t *most)
{
    bool is_optional = false;
    for (struct bytes word; usage && words_next(&usage, &word);) {
        is_optional |= word.data[0] == '[';
        *least += !is_optional;
        *most += memchr(word.data, '.', word.len) ? ARGUMENTS_ANY : 1;
    }
}

enum status options_parse(struct invocation *invocation, int argc, char **argv, struct error *err)
{
    const struct command *command = invocation->command;
    enum status st = read_options(invocation, argc, argv, err);
    if (st != ST_OK || option_text(invocation, "help"))
        return st;
    size_t least = 0;
    size_t most = 0;
    count_arguments(command->arguments, &least, &most);
    if (invocation->argument_count < least)
        return command_misused(invocation, err, "%s needs %s", command->name, command->arguments);
    if (invocation->argument_count > most)
        return command_misused(invocation, err, "too many arguments for %s", command->name);
    if (apply_config(invocation, err) != ST_OK || apply_common(invocation, err) != ST_OK)
        return err->status;
    if (command->needs_reason && !option_text(invocation, "reason"))
        return command_misused(invocation, err, "%s needs --reason", command->name);
    return ST_OK;
}
