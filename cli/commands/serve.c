#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "api/backup_schedule.h"
#include "api/http/listener.h"
#include "api/http/server.h"
#include "api/monitor/request_log.h"
#include "api/sign_in.h"
#include "api/tokens.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/passphrase.h"
#include "cli/remote.h"
#include "cli/webhook.h"
#include "cluster/balancer.h"

#define DEFAULT_ADDRESS "127.0.0.1:8365"

enum { TIMEOUT_MAX_S = 3600, CONNECTIONS_MAX = 65536 };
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
    int64_t shards = 0;
    int64_t timeout_s = SERVER_DEFAULT_TIMEOUT_S;
    int64_t connections = SERVER_DEFAULT_CONNECTIONS;
    if (!option_text(invocation, "tls-cert") != !option_text(invocation, "tls-key"))
        return command_misused(invocation, err, "--tls-cert and --tls-key go together");
    if (option_integer(invocation, "shards", 1, STORE_MAX_SHARDS, &shards, err) != ST_OK ||
        option_integer(invocation, "timeout", 1, TIMEOUT_MAX_S, &timeout_s, err) != ST_OK ||
        option_integer(invocation, "connections", 1, CONNECTIONS_MAX, &connections, err) != ST_OK ||
        load_pem(invocation, "tls-cert", &options->tls_certificate, err) != ST_OK ||
        load_pem(invocation, "tls-key", &options->tls_key, err) != ST_OK)
        return err->status;
    invocation->store.shards = (unsigned)shards;
    options->timeout_s = (unsigned)timeout_s;
    options->connections = (unsigned)connections;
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
    if (option_text(invocation, "link")) {
        char code[SIGN_IN_CODE_SIZE];
        sign_in_issue(api->sign_in, code);
        printf("the console opens once, within %d minutes, at %s" SIGN_IN_FRAGMENT "%s\n",
               SIGN_IN_CODE_SECONDS / 60, api->address, code);
    }
    fflush(stdout);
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

    struct server_options options = {0};
    struct backup_plan backups = {0};
    struct balancer_options balancing = {0};
    struct monitor_options monitoring = {0};
    struct listener listener;
    if (read_options(invocation, &options, err) != ST_OK ||
        read_backup_plan(invocation, &backups, err) != ST_OK ||
        read_balancing(invocation, &balancing, err) != ST_OK ||
        read_monitoring(invocation, &backups, &monitoring, err) != ST_OK ||
        start_log(invocation, err) != ST_OK || open_listener(invocation, &listener, err) != ST_OK)
        return err->status;
    options.listen_fd = listener.fd;

    struct api *api = NULL;
    struct server *server = NULL;
    struct backup_schedule *schedule = NULL;
    if (monitoring.webhook)
        remote_start();
    enum status st = owner_become(invocation->owner, err);
    if (st == ST_OK)
        st = api_open(&invocation->store, &api, err);
    if (st == ST_OK) {
        api->address = arena_printf(&invocation->arena, "%s://%s",
                                    options.tls_key ? "https" : "http", listener.address);
        st = tokens_provide_admin(api->tokens, err);
    }
    if (st == ST_OK)
        st = balancer_start(api->balancer, &balancing, err);
    if (st == ST_OK)
        st = monitor_start(api->monitor, &monitoring, err);
    if (st == ST_OK && backups.folder)
        st = backup_schedule_start(api->db->store, &backups, &schedule, err);
    if (st == ST_OK)
        st = server_start(api, &options, &server, err);
    else
        close(listener.fd);
    if (st == ST_OK) {
        announce(invocation, api);
        sigwait(&stops, &(int){0});
        log_message(LOG_INFO, "stopping");
    }
    server_stop(server);
    backup_schedule_stop(schedule);
    api_close(api);
    if (monitoring.webhook)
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
            {"shards", "N", .help = "how many shards a new store starts with (default 16)"},
            {"timeout", "SECONDS", .help = "how long a client may idle or stall (default 60)"},
            {"connections", "N", .help = "how many may be open at once (default 8192)"},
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
