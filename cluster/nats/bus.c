#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/nats/connection.h"

#define PART_MAX_BYTES (512 * KIB)
#define PART_OVERHEAD_BYTES (2 * KIB)

/* A server that has gone silent is given up after some four seconds. */
enum { PING_MS = 1000, PINGS_UNANSWERED = 3, RECONNECT_MS = 100, TIMEOUT_MS = 2000 };

enum { DRAIN_MS = 250 };

enum status bus_error(natsStatus status, const char *doing, struct error *err)
{
    return error_set(err, ST_UNAVAILABLE, "could not %s: %s", doing, natsStatus_GetText(status));
}

size_t bus_part_bytes(struct bus *bus)
{
    size_t most = (size_t)MAX(natsConnection_GetMaxPayload(bus->connection), 0);
    return MIN(MAX(most, 2 * PART_OVERHEAD_BYTES) - PART_OVERHEAD_BYTES, PART_MAX_BYTES);
}

static void log_loss(natsConnection *connection, void *context)
{
    (void)context;
    if (!natsConnection_IsClosed(connection))
        log_message(LOG_WARNING, "lost the connection to NATS; trying its servers in turn");
}

static void log_return(natsConnection *connection, void *context)
{
    (void)connection;
    (void)context;
    log_message(LOG_INFO, "connected to NATS again");
}

static void log_trouble(natsConnection *connection, natsSubscription *subscription,
                        natsStatus status, void *context)
{
    (void)connection;
    (void)subscription;
    (void)context;
    log_message(LOG_WARNING, "NATS reports: %s", natsStatus_GetText(status));
}

static natsStatus set_servers(natsOptions *made, const char *urls)
{
    char *copy = mem_printf("%s", urls);
    const char **servers = mem_zeroed(strlen(urls) + 1, sizeof *servers);
    int count = 0;
    for (char *rest = copy, *url; (url = strsep(&rest, ", "));)
        if (*url)
            servers[count++] = url;
    natsStatus status = count ? natsOptions_SetServers(made, servers, count) : NATS_INVALID_ARG;
    free(servers);
    free(copy);
    return status;
}

static natsStatus set_security(natsOptions *made, const struct bus_options *options)
{
    natsStatus status = NATS_OK;
    if (options->credentials_file)
        status = natsOptions_SetUserCredentialsFromFiles(made, options->credentials_file, NULL);
    if (!status &&
        (options->ca_file || options->certificate_file || strstr(options->urls, "tls://")))
        status = natsOptions_SetSecure(made, true);
    if (!status && options->ca_file)
        status = natsOptions_LoadCATrustedCertificates(made, options->ca_file);
    if (!status && options->certificate_file)
        status =
            natsOptions_LoadCertificatesChain(made, options->certificate_file, options->key_file);
    return status;
}

static natsStatus connect_with(struct bus *bus, const struct bus_options *options)
{
    natsOptions *made = NULL;
    natsStatus status = natsOptions_Create(&made);
    if (status)
        return status;
    natsOptions_SetName(made, "suifang");
    natsOptions_SetTimeout(made, TIMEOUT_MS);
    natsOptions_SetWriteDeadline(made, 2 * (int64_t)TIMEOUT_MS);
    natsOptions_SetPingInterval(made, PING_MS);
    natsOptions_SetMaxPingsOut(made, PINGS_UNANSWERED);
    natsOptions_SetMaxReconnect(made, -1);
    natsOptions_SetReconnectWait(made, RECONNECT_MS);
    natsOptions_SetSendAsap(made, true); /* or each message would wait a millisecond for others */
    natsOptions_SetDisconnectedCB(made, log_loss, NULL);
    natsOptions_SetReconnectedCB(made, log_return, NULL);
    natsOptions_SetErrorHandler(made, log_trouble, NULL);
    if (!(status = set_servers(made, options->urls)) && !(status = set_security(made, options)))
        status = natsConnection_Connect(&bus->connection, made);
    natsOptions_Destroy(made);
    return status;
}

/* The library's own text may quote a URL, and with it a password. */
static enum status explain_refusal(natsStatus status, struct error *err)
{
    bus_error(status, "connect to NATS", err);
    switch (status) {
    case NATS_NO_SERVER:
    case NATS_TIMEOUT:
    case NATS_IO_ERROR:
    case NATS_SYS_ERROR:
    case NATS_CONNECTION_CLOSED:
        return ST_UNAVAILABLE;
    case NATS_CONNECTION_AUTH_FAILED:
        error_hint(err, "Put the user and password in the URL, or give --nats-credentials.");
        break;
    case NATS_SSL_ERROR:
    case NATS_SECURE_CONNECTION_REQUIRED:
    case NATS_SECURE_CONNECTION_WANTED:
        error_hint(err, "Check --nats-ca, --nats-cert and --nats-key, and that the URL has the "
                        "name that is in the server's certificate.");
        break;
    default:
        error_hint(err, "Check --nats and --nats-credentials.");
    }
    return err->status = ST_BAD_REQUEST;
}

enum status bus_open(const struct bus_options *options, struct vault *vault, struct bus **bus,
                     struct error *err)
{
    struct bus *opened = mem_alloc(sizeof *opened);
    *opened = (struct bus){.cluster = options->cluster,
                           .names_several = strchr(options->urls, ','),
                           .vault = vault,
                           .id = vault_random_id(),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&opened->handler_ended, 0, 0);
    natsStatus status = connect_with(opened, options);
    if (status) {
        natsConnection_Destroy(opened->connection);
        free(opened);
        return explain_refusal(status, err);
    }
    jsOptions waiting;
    jsOptions_Init(&waiting);
    waiting.Wait = TIMEOUT_MS / 2;
    status = natsConnection_JetStream(&opened->jetstream, opened->connection, &waiting);
    enum status st = status ? bus_error(status, "use JetStream", err) : flights_start(opened, err);
    if (st == ST_OK)
        *bus = opened;
    else
        bus_close(opened);
    return st;
}

void bus_unsubscribe(struct bus *bus, natsSubscription *subscription)
{
    if (!subscription)
        return;
    natsSubscription_Unsubscribe(subscription);
    natsConnection_FlushTimeout(bus->connection, DRAIN_MS);
    natsSubscription_Destroy(subscription);
}

void bus_stop(struct bus *bus)
{
    if (!bus)
        return;
    bus->stopping = true;
    answers_stop(bus);
}

void bus_close(struct bus *bus)
{
    if (!bus)
        return;
    bus_stop(bus);
    /* So that a call on its way here is refused, and its caller is not left waiting. */
    if (bus->calls && !natsSubscription_DrainTimeout(bus->calls, DRAIN_MS))
        natsSubscription_WaitForDrainCompletion(bus->calls, DRAIN_MS);
    bus_unsubscribe(bus, bus->news);
    bus_unsubscribe(bus, bus->calls);
    bus_unsubscribe(bus, bus->replies);
    jsCtx_Destroy(bus->jetstream);
    natsConnection_Destroy(bus->connection);
    /* nats_CloseAndWait would wait too, but stops the thread that frees their messages first. */
    for (size_t i = 0; i < bus->handler_count; i++)
        TEMP_FAILURE_RETRY(sem_wait(&bus->handler_ended));
    sem_destroy(&bus->handler_ended);
    free(bus);
}

struct bus_traffic bus_traffic(struct bus *bus)
{
    struct bus_traffic traffic = {
        natsConnection_Status(bus->connection) == NATS_CONN_STATUS_CONNECTED, .reconnections = 0};
    natsStatistics *counts = NULL;
    if (!natsStatistics_Create(&counts) && !natsConnection_GetStats(bus->connection, counts))
        natsStatistics_GetCounts(counts, &traffic.received_messages, &traffic.received_bytes,
                                 &traffic.sent_messages, &traffic.sent_bytes,
                                 &traffic.reconnections);
    natsStatistics_Destroy(counts);
    return traffic;
}
