#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "api/address.h"
#include "api/backup_schedule.h"
#include "api/http/listener.h"
#include "api/http/server.h"
#include "api/ledger/ledger.h"
#include "api/monitor/request_log.h"
#include "api/relay.h"
#include "api/sign_in.h"
#include "api/tokens.h"
#include "balance/balancer.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/joining.h"
#include "cli/passphrase.h"
#include "cli/remote.h"
#include "cli/webhook.h"

#define DEFAULT_ADDRESS "127.0.0.1:8365"

enum { TIMEOUT_MAX_S = 3600, CONNECTIONS_MAX = 65536, MEMORY_LEAST_MIB = 64 };
enum { MS_PER_HOUR = 3600000, HOURS_MAX = 24 * 366 };

static enum status load_pem(struct invocation *invocation, const char *option, const char **text,
                            struct error *err)
{
    const char *path = option_text(invocation, option);
    if (!path)
        return ST_OK;
    struct buffer content = {0};
    enum status st = file_load(path, MIB, &content, err);
    *text = arena_text(&invocation->arena, buffer_bytes(&content));
    buffer_free(&content);
    return st == ST_OK ? st : error_prefix(err, "--%s", option);
}

static enum status read_options(struct invocation *invocation, struct server_options *options,
                                struct error *err)
{
    int64_t timeout_s = SERVER_DEFAULT_TIMEOUT_S;
    int64_t connections = SERVER_DEFAULT_CONNECTIONS;
    int64_t memory_mib = 0;
    if (!option_text(invocation, "tls-cert") != !option_text(invocation, "tls-key"))
        return command_misused(invocation, err, "--tls-cert and --tls-key go together");
    if (option_integer(invocation, "timeout", 1, TIMEOUT_MAX_S, &timeout_s, err) != ST_OK ||
        option_integer(invocation, "connections", 1, CONNECTIONS_MAX, &connections, err) != ST_OK ||
        option_integer(invocation, "memory-mib", MEMORY_LEAST_MIB, INT32_MAX, &memory_mib, err) !=
            ST_OK ||
        load_pem(invocation, "tls-cert", &options->tls_certificate, err) != ST_OK ||
        load_pem(invocation, "tls-key", &options->tls_key, err) != ST_OK)
        return err->status;

    options->timeout_s = (unsigned)timeout_s;
    options->connections = (unsigned)connections;
    options->memory_bytes = (size_t)memory_mib * MIB;
    return ST_OK;
}

static enum status read_balancing(struct invocation *invocation, struct balancer_options *options,
                                  struct error *err)
{
    enum { PERIOD_MAX_S = 86400, LIMIT_MAX_MIB = 16384 };
    int64_t period_s = BALANCER_PERIOD_S;
    int64_t limit_mib = BALANCER_LIMIT_MIB;
    if (option_integer(invocation, "balance-seconds", 1, PERIOD_MAX_S, &period_s, err) != ST_OK ||
        option_integer(invocation, "shard-limit-mib", 1, LIMIT_MAX_MIB, &limit_mib, err) != ST_OK)
        return err->status;
    *options = (struct balancer_options){1000 * period_s, (uint64_t)limit_mib * MIB,
                                         option_text(invocation, "no-balancer")};
    return ST_OK;
}

static enum status read_backup_plan(struct invocation *invocation, struct backup_plan *plan,
                                    struct error *err)
{
    enum { KEEP_MAX = 10000 };
    int64_t hours = 24;
    int64_t keep = 14;
    if (option_integer(invocation, "backup-hours", 1, HOURS_MAX, &hours, err) != ST_OK ||
        option_integer(invocation, "backup-keep", 1, KEEP_MAX, &keep, err) != ST_OK)
        return err->status;
    *plan = (struct backup_plan){option_text(invocation, "backup-dir"),
                                 .every_ms = hours * MS_PER_HOUR, .keep = (size_t)keep};
    if (plan->folder)
        return passphrase_get(invocation, "backup-passphrase-file", true, &plan->passphrase, err);
    if (option_text(invocation, "backup-hours") || option_text(invocation, "backup-keep") ||
        option_text(invocation, "backup-passphrase-file"))
        return command_misused(invocation, err, "scheduled backups need --backup-dir");
    return ST_OK;
}

static enum status read_monitoring(struct invocation *invocation, const struct backup_plan *backups,
                                   struct monitor_options *options, struct error *err)
{
    enum { PERIOD_MAX_S = 3600 };
    int64_t period_s = MONITOR_PERIOD_S;
    struct alert_limits limits = {ALERT_DISK_PERCENT, ALERT_CPU_PERCENT, ALERT_BACKUP_HOURS};
    if (backups->folder)
        limits.backup_hours = 2 * backups->every_ms / MS_PER_HOUR;
    if (option_integer(invocation, "alert-seconds", 1, PERIOD_MAX_S, &period_s, err) != ST_OK ||
        option_integer(invocation, "alert-disk-percent", 1, 100, &limits.disk_percent, err) !=
            ST_OK ||
        option_integer(invocation, "alert-cpu-percent", 1, 100, &limits.cpu_percent, err) !=
            ST_OK ||
        option_integer(invocation, "alert-backup-hours", 0, HOURS_MAX, &limits.backup_hours, err) !=
            ST_OK)
        return err->status;
    *options = (struct monitor_options){1000 * period_s, limits, option_text(invocation, "webhook"),
                                        webhook_send};
    if (options->webhook && !webhook_is_address(options->webhook))
        return command_misused(invocation, err, "--webhook must be an http or https URL");
    return ST_OK;
}

static enum status start_log(struct invocation *invocation, struct error *err)
{
    struct request_log_options options = {REQUEST_LOG_SLOW_MS,
                                          option_text(invocation, "log-requests")};
    if (option_integer(invocation, "slow-ms", 1, MS_PER_HOUR, &options.slow_ms, err) != ST_OK)
        return err->status;
    log_as_json();
    request_log_start(options);
    return ST_OK;
}

static enum status open_listener(struct invocation *invocation, struct listener *listener,
                                 struct error *err)
{
    const char *address = option_text(invocation, "listen");
    bool may_expose = option_text(invocation, "tls-key") || option_text(invocation, "behind-proxy");
    enum status st = listener_open(address ? address : DEFAULT_ADDRESS, may_expose, listener, err);
    if (st == ST_BAD_REQUEST || st == ST_FORBIDDEN)
        invocation->exit_status = EXIT_USAGE;
    if (st != ST_OK && address)
        error_prefix(err, "--listen");
    if (st == ST_FORBIDDEN)
        error_hint(err, "Give --tls-cert and --tls-key, or --behind-proxy if a proxy in front of "
                        "the server ends TLS.");
    return st;
}

static void announce(struct invocation *invocation, struct api *api)
{
    printf("listening on %s\n", api->address);
    char code[SIGN_IN_CODE_SIZE];
    struct error err;
    if (option_text(invocation, "link")) {
        if (sign_in_issue(api->sign_in, code, &err) == ST_OK)
            printf("the console opens once, within %d minutes, at %s" SIGN_IN_FRAGMENT "%s\n",
                   SIGN_IN_CODE_SECONDS / 60, api->address, code);
        else
            log_message(LOG_WARNING, "could not make a link to the console: %s", err.message);
    }
    fflush(stdout);
}

struct settings {
    struct server_options server;
    struct backup_plan backups;
    struct balancer_options balancing;
    struct monitor_options monitoring;
    struct cluster_options cluster;
    struct listener listener;
    struct in6_addr proxies[PROXIES_MAX];
    size_t proxy_count;
};

static enum status read_proxies(struct invocation *invocation, struct settings *settings,
                                struct error *err)
{
    for (struct bytes rest = bytes_of(option_text(invocation, "trusted-proxy")); rest.len;)
        if (settings->proxy_count == PROXIES_MAX ||
            !address_read(bytes_take_until(&rest, ','),
                          &settings->proxies[settings->proxy_count++]))
            return command_misused(invocation, err, "--trusted-proxy takes up to %d IP addresses",
                                   PROXIES_MAX);
    return ST_OK;
}

struct service {
    struct cluster *cluster;
    struct api *api;
    struct server *server;
};

static enum status open_api(struct invocation *invocation, const struct settings *settings,
                            struct service *service, struct error *err)
{
    enum status st = owner_become(invocation->owner, err);
    if (st == ST_OK && settings->cluster.node)
        st = cluster_join(&settings->cluster, &invocation->store, &service->cluster, err);
    if (st == ST_OK)
        st = api_open(&invocation->store, &service->api, err);
    if (st == ST_OK)
        st = ledger_set_backup_folder(service->api->ledger, settings->backups.folder, err);
    if (st != ST_OK)
        return st;
    struct api *api = service->api;
    api->cluster = service->cluster;
    api->proxies = settings->proxies;
    api->proxy_count = settings->proxy_count;
    api->address =
        arena_printf(&invocation->arena, "%s://%s", settings->server.tls_key ? "https" : "http",
                     settings->listener.address);
    return api->cluster ? cluster_start(api->cluster, api->db, api_folds, &api->stopping, err)
                        : tokens_provide_admin(api->tokens, err);
}

/* A node that is waiting for its cluster listens meanwhile, so that it can say so. */
static enum status start(struct invocation *invocation, const struct settings *settings,
                         struct service *service, struct error *err)
{
    enum status st = open_api(invocation, settings, service, err);
    if (st != ST_OK) {
        close(settings->listener.fd);
        return st;
    }
    struct api *api = service->api;
    api->is_starting = api->cluster;
    st = balancer_start(api->balancer, cluster_balancer_nodes(api->cluster), &settings->balancing,
                        err);
    if (st == ST_OK)
        st = monitor_start(api->monitor, api->cluster, &settings->monitoring, err);
    if (st == ST_OK)
        st = server_start(api, &settings->server, &service->server, err);
    if (st == ST_OK && api->cluster)
        st = cluster_await_ready(api->cluster, err);
    if (st == ST_OK && api->cluster && cluster_was_founded_here(api->cluster))
        st = tokens_provide_admin(api->tokens, err);
    if (st != ST_OK)
        return st;
    api->is_starting = false;
    if (!settings->backups.folder)
        return ST_OK;
    return backup_schedule_start(api->db, &settings->backups, &api->backup_schedule, err);
}

static void stop(struct service *service)
{
    server_stop(service->server);
    if (service->api) {
        service->api->stopping = true;
        relay_drain(service->api->relay);
    }
    cluster_stop(service->cluster);
    api_close(service->api);
    cluster_free(service->cluster);
}

static enum status serve(struct invocation *invocation, struct error *err)
{
    /* Blocked from the start, so that one which comes while the store opens is still a clean stop.
     */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);

    struct settings settings = {0};
    if (read_options(invocation, &settings.server, err) != ST_OK ||
        read_proxies(invocation, &settings, err) != ST_OK ||
        joining_read(invocation, &settings.cluster, err) != ST_OK ||
        read_backup_plan(invocation, &settings.backups, err) != ST_OK ||
        read_balancing(invocation, &settings.balancing, err) != ST_OK ||
        read_monitoring(invocation, &settings.backups, &settings.monitoring, err) != ST_OK ||
        start_log(invocation, err) != ST_OK ||
        open_listener(invocation, &settings.listener, err) != ST_OK)
        return err->status;
    settings.server.listen_fd = settings.listener.fd;

    struct service service = {0};
    bool uses_curl = settings.monitoring.webhook || settings.cluster.node;
    if (uses_curl)
        remote_start();
    enum status st = start(invocation, &settings, &service, err);
    if (st == ST_OK) {
        announce(invocation, service.api);
        sigwait(&stops, &(int){0});
    } else if (settings.cluster.node && settings.cluster.should_stop()) {
        st = ST_OK;
    }
    if (st == ST_OK)
        log_message(LOG_INFO, "stopping");
    stop(&service);
    if (uses_curl)
        remote_finish();
    return st;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "serve the HTTP API and the web console",
    .details = "The first start writes an admin token to admin.token in the data folder. Other\n"
               "commands on that folder go through the server while it runs. SIGTERM or Ctrl-C\n"
               "stops it once the writes in hand are stored.",
    .options =
        (const struct command_option[]){
            {"listen", "HOST:PORT", .help = "where to listen (default " DEFAULT_ADDRESS ")"},
            {"link", .help = "print a link that opens the web console once, as an admin"},
            {"tls-cert", "FILE", .help = "serve HTTPS with this PEM certificate chain"},
            {"tls-key", "FILE", .help = "its PEM private key"},
            {"behind-proxy", .help = "allow plain HTTP beyond loopback: a proxy in front ends TLS"},
            {"trusted-proxy", "IP,...", .help = "believe X-Forwarded-For from these addresses"},
            {"nats", "URL,...", .help = "be a node of a cluster, on these NATS servers"},
            {"node", "NAME", .help = "this node's name, which no other may have"},
            {"cluster", "NAME",
             .help = "for several on one NATS (default " CLUSTER_DEFAULT_NAME ")"},
            {"nats-monitor", "URL,...",
             .help = "their monitoring ports (default: each one's port plus 4000)"},
            {"nats-credentials", "FILE",
             .help = "a NATS credentials file, with a JWT and its seed"},
            {"nats-ca", "FILE", .help = "use TLS to NATS, and trust these PEM certificates"},
            {"nats-cert", "FILE", .help = "show NATS this PEM certificate chain"},
            {"nats-key", "FILE", .help = "its PEM private key"},
            {"shards", "N", .help = "how many shards a new store starts with (default 16)"},
            {"timeout", "SECONDS", .help = "how long a client may idle or stall (default 60)"},
            {"connections", "N", .help = "how many may be open at once (default 8192)"},
            {"memory-mib", "N", .help = "for requests and imports (default half of the machine's)"},
            {"balance-seconds", "N", .help = "the balancer's period (default 60)"},
            {"shard-limit-mib", "N", .help = "the size past which it splits a shard (default 256)"},
            {"no-balancer", .help = "measure and plan, but split and compact only when told to"},
            {"backup-dir", "DIR", .help = "take verified backups into this folder, on a schedule"},
            {"backup-passphrase-file", "FILE", .help = "their passphrase (or SUIFANG_PASSPHRASE)"},
            {"backup-hours", "N", .help = "hours between them (default 24)"},
            {"backup-keep", "N", .help = "how many of them to keep (default 14)"},
            {"webhook", "URL", .help = "POST each alert there when it is raised or cleared"},
            {"alert-seconds", "N", .help = "how often alerts are judged (default 10)"},
            {"alert-disk-percent", "N", .help = "alert when the disk is this full (default 90)"},
            {"alert-cpu-percent", "N", .help = "or the cores are this busy (default 90)"},
            {"alert-backup-hours", "N",
             .help = "or the last backup this old (default 48; 0 never)"},
            {"slow-ms", "N", .help = "log requests that take this long (default 1000)"},
            {"log-requests", .help = "log every request"},
            {0},
        },
    .reach = REACH_FOLDER,
    .run = serve,
};
