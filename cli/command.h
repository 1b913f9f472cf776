/* command.h: what a command declares, and what it is given when it runs. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H
#include <jansson.h>

#include "base/arena.h"
#include "cli/owner.h"
#include "store/store.h"

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_REJECTED };

enum { ARGUMENTS_ANY = 1 << 20 };

/* A list of these ends with a zeroed one. */
struct command_option {
    const char *name;  /* without its dashes */
    const char *value; /* what help calls its value, such as "FILE"; NULL for a flag */
    const char *help;
    const char *param; /* the query parameter that call_add_options sends it as, if any */
    bool repeats;
};

/* Which of the common options a command takes. */
enum command_reach {
    REACH_API,    /* --config, --data, --key-file, --utc-offset, --url, --json */
    REACH_FOLDER, /* the first four */
    REACH_NOTHING,
};

struct given_option {
    const char *name, *value;
    unsigned line; /* in the config file; 0 on the command line */
};

struct invocation;

/* For `.table`: the reply's array `member`, or with NULL the reply as one row, as output_rows. */
#define TABLE_OF(member, columns) \
    {                             \
        member, columns           \
    }

struct command {
    const char *name; /* one word, or two as in "token create"; the longest match runs */
    /* As help shows them, which also says how many there may be: "NAME [ALIAS...]". May be NULL. */
    const char *arguments;
    const char *summary; /* one line, with no full stop */
    const char *details; /* paragraphs and examples for --help, already wrapped; may be NULL */
    const struct command_option *options;
    enum command_reach reach;
    bool needs_reason; /* --reason must be given */

    /* A command that only sends one request gives its route (see call_route), and prints the reply
     * through `show` or else as `table`. */
    const char *route;
    void (*show)(const json_t *reply);
    struct {
        const char *member, *columns;
    } table;

    /* Any other has this. An error is printed, and the exit status is then EXIT_FAILED unless it
     * was set. */
    enum status (*run)(struct invocation *invocation, struct error *err);
};

struct invocation {
    const struct command *command;
    char **arguments;
    size_t argument_count;
    struct store_options store; /* from the common options */
    struct owner owner;         /* of its folder */
    bool json;
    enum exit_status exit_status; /* a command sets EXIT_REJECTED itself */
    struct arena arena;           /* freed when the command has returned */

    const char *config_path; /* NULL if none was read */
    struct given_option *given;
    size_t given_count;
    struct client *client;
};

/* NULL if the option was not given, on the command line or in the config file; "" for a flag that
 * was. */
const char *option_text(const struct invocation *invocation, const char *name);

/* The same for each time, from 0, that an option which repeats was given. */
const char *option_nth(const struct invocation *invocation, const char *name, size_t nth);

/* These leave the result as it is if the option was not given. A bad value is wrong usage.
 * `choices` are words with spaces between them, and `position` counts from 0. */
MUST_CHECK enum status option_integer(struct invocation *invocation, const char *name,
                                      int64_t least, int64_t most, int64_t *number,
                                      struct error *err);
MUST_CHECK enum status option_choice(struct invocation *invocation, const char *name,
                                     const char *choices, unsigned *position, struct error *err);

/* Sets `err` and EXIT_USAGE. */
PRINTF_LIKE(3, 4)
enum status command_misused(struct invocation *invocation, struct error *err, const char *format,
                            ...);
#endif
