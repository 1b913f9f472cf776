#include "cli/joining.h"

#include <signal.h>

static bool is_stop_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

enum status joining_read(struct invocation *invocation, struct cluster_options *options,
                         struct error *err)
{
    static const char *const need_nats[] = {"node",    "cluster",   "nats-credentials",
                                            "nats-ca", "nats-cert", "nats-key"};
    const char *name = option_text(invocation, "cluster");
    *options = (struct cluster_options){
        .bus = {option_text(invocation, "nats"), name ? name : CLUSTER_DEFAULT_NAME,
                option_text(invocation, "nats-credentials"), option_text(invocation, "nats-ca"),
                option_text(invocation, "nats-cert"), option_text(invocation, "nats-key")},
        .node = option_text(invocation, "node"),
        .should_stop = is_stop_pending};
    for (size_t i = 0; !options->bus.urls && i < COUNT_OF(need_nats); i++)
        if (option_text(invocation, need_nats[i]))
            return command_misused(invocation, err, "--%s needs --nats", need_nats[i]);
    if (!options->bus.urls)
        return ST_OK;
    vault_skip_exit_cleanup();
    if (!options->node || !invocation->store.key_file)
        return command_misused(invocation, err, "--nats needs --node and --key-file");
    if (!cluster_name_is_sound(options->node, true))
        return command_misused(invocation, err,
                               "--node takes up to %d letters, digits, dots, - and _",
                               NODE_NAME_SIZE - 1);
    if (!cluster_name_is_sound(options->bus.cluster, false))
        return command_misused(invocation, err, "--cluster takes up to %d letters, digits, - and _",
                               NODE_NAME_SIZE - 1);
    if (!options->bus.certificate_file != !options->bus.key_file)
        return command_misused(invocation, err, "--nats-cert and --nats-key go together");
    return ST_OK;
}
