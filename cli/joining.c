#include "cli/joining.h"

#include <signal.h>

#include "base/memory.h"
#include "cli/remote.h"

enum { FETCH_MS = 1500, PAGE_MAX_BYTES = 4 * MIB };

static size_t keep_piece(const char *data, size_t size, size_t count, void *context)
{
    struct buffer *body = context;
    buffer_add(body, bytes_at(data, size * count));
    return body->len <= PAGE_MAX_BYTES ? size * count : 0;
}

static enum status fetch(const char *url, const char *ca_file, struct buffer *body,
                         struct error *err)
{
    CURL *curl = mem_checked(curl_easy_init());
    remote_set_url(curl, url);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_piece);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)FETCH_MS);
    if (ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
    CURLcode failure = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    return failure ? error_set(err, ST_UNAVAILABLE, "%s", curl_easy_strerror(failure)) : ST_OK;
}

static bool is_stop_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

enum status joining_read(struct invocation *invocation, struct cluster_options *options,
                         struct error *err)
{
    static const char *const need_nats[] = {"node",      "cluster",  "nats-credentials", "nats-ca",
                                            "nats-cert", "nats-key", "nats-monitor"};
    const char *name = option_text(invocation, "cluster");
    *options = (struct cluster_options){
        .bus = {option_text(invocation, "nats"), name ? name : CLUSTER_DEFAULT_NAME,
                option_text(invocation, "nats-credentials"), option_text(invocation, "nats-ca"),
                option_text(invocation, "nats-cert"), option_text(invocation, "nats-key"),
                option_text(invocation, "nats-monitor"), fetch},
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
