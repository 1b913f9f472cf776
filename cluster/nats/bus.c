#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/nats/connection.h"

#define PART_MAX_BYTES (512 * KIB)
#define PART_OVERHEAD_BYTES (2 * KIB)

/* A server that has gone silent is given up after some four seconds. */
enum { PING_MS = 1000, PINGS_UNANSWERED = 3, RECONNECT_MS = 100, REPLACE_MS = 500 };

enum { DRAIN_MS = 250 };

enum status bus_error(natsStatus status, const char *doing, struct error *err)
{
    return error_set(err, ST_UNAVAILABLE, "could not %s: %s", doing, natsStatus_GetText(status));
}

struct nats_client *client_hold(struct bus *bus)
{
    pthread_mutex_lock(&bus->client_lock);
    struct nats_client *client = bus->client;
    client->references++;
    pthread_mutex_unlock(&bus->client_lock);
    return client;
}

void client_release(struct nats_client *client)
{
    if (!client || --client->references)
        return;
    jsCtx_Destroy(client->jetstream);
    natsConnection_Destroy(client->connection);
    sem_destroy(&client->handler_ended);
    free(client);
}

size_t bus_part_bytes(struct bus *bus)
{
    struct nats_client *client = client_hold(bus);
    size_t most = (size_t)MAX(natsConnection_GetMaxPayload(client->connection), 0);
    client_release(client);
    return MIN(MAX(most, 2 * PART_OVERHEAD_BYTES) - PART_OVERHEAD_BYTES, PART_MAX_BYTES);
}

static bool is_connected(const struct nats_client *client)
{
    return natsConnection_Status(client->connection) == NATS_CONN_STATUS_CONNECTED;
}

natsStatus bus_publish(struct bus *bus, const char *subject, const char *reply, struct bytes body,
                       const char *header, const char *value)
{
    struct nats_client *client = client_hold(bus);
    natsMsg *message = NULL;
    natsStatus status =
        is_connected(client)
            ? natsMsg_Create(&message, subject, reply, (const char *)body.data, (int)body.len)
            : NATS_CONNECTION_DISCONNECTED;
    if (!status && header)
        status = natsMsgHeader_Set(message, header, value);
    if (!status)
        status = natsConnection_PublishMsg(client->connection, message);
    natsMsg_Destroy(message);
    client_release(client);
    return status;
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
    const char *text = "";
    (void)subscription;
    (void)context;
    log_message(LOG_WARNING, "NATS reports: %s", natsStatus_GetText(status));
    /* The library never asks again for a subscription that was denied, but the next client will. */
    if (status == NATS_NOT_PERMITTED && natsConnection_GetLastError(connection, &text) &&
        strstr(text, "for Subscription"))
        natsConnection_Close(connection);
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

static natsStatus connect_with(struct bus *bus, natsConnection **connection)
{
    natsOptions *made = NULL;
    natsStatus status = natsOptions_Create(&made);
    if (status)
        return status;
    natsOptions_SetName(made, "suifang");
    natsOptions_SetTimeout(made, CONNECT_MS);
    natsOptions_SetWriteDeadline(made, 2 * (int64_t)CONNECT_MS); /* which tls.c relies on */
    natsOptions_SetPingInterval(made, PING_MS);
    natsOptions_SetMaxPingsOut(made, PINGS_UNANSWERED);
    natsOptions_SetMaxReconnect(made, -1);
    natsOptions_SetReconnectWait(made, RECONNECT_MS);
    natsOptions_SetSendAsap(made, true); /* or each message would wait a millisecond for others */
    natsOptions_SetDisconnectedCB(made, log_loss, NULL);
    natsOptions_SetReconnectedCB(made, log_return, NULL);
    natsOptions_SetErrorHandler(made, log_trouble, NULL);
    if (!(status = set_servers(made, buffer_text(&bus->urls))) &&
        !(status = set_security(made, &bus->options)))
        status = natsConnection_Connect(connection, made);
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

void client_unsubscribe(struct nats_client *client, natsSubscription *subscription)
{
    if (!subscription)
        return;
    natsSubscription_Unsubscribe(subscription);
    natsConnection_FlushTimeout(client->connection, DRAIN_MS);
    natsSubscription_Destroy(subscription);
}

/* Waits for its handlers, and gives up the bus's hold on it. */
static void client_retire(struct nats_client *client)
{
    client_unsubscribe(client, client->news);
    client_unsubscribe(client, client->calls);
    client_unsubscribe(client, client->replies);
    natsConnection_Close(client->connection);
    /* nats_CloseAndWait would wait too, but stops the thread that frees their messages first. */
    for (size_t i = 0; i < client->handler_count; i++)
        TEMP_FAILURE_RETRY(sem_wait(&client->handler_ended));
    client_release(client);
}

static natsStatus client_open(struct bus *bus, struct nats_client **opened)
{
    struct nats_client *client = mem_alloc(sizeof *client);
    *client = (struct nats_client){.references = 1};
    sem_init(&client->handler_ended, 0, 0);
    jsOptions waiting;
    jsOptions_Init(&waiting);
    waiting.Wait = CONNECT_MS / 2;
    natsStatus status = connect_with(bus, &client->connection);
    if (!status)
        status = natsConnection_JetStream(&client->jetstream, client->connection, &waiting);
    if (!status)
        status = client_subscribe(bus, client);
    if (status)
        client_retire(client);
    else
        *opened = client;
    return status;
}

static void add_traffic(const struct nats_client *client, struct nats_traffic *total)
{
    struct nats_traffic own = {0};
    natsStatistics *counts = NULL;
    if (!natsStatistics_Create(&counts) && !natsConnection_GetStats(client->connection, counts))
        natsStatistics_GetCounts(counts, &own.received_messages, &own.received_bytes,
                                 &own.sent_messages, &own.sent_bytes, &own.reconnections);
    natsStatistics_Destroy(counts);
    total->received_messages += own.received_messages;
    total->received_bytes += own.received_bytes;
    total->sent_messages += own.sent_messages;
    total->sent_bytes += own.sent_bytes;
    total->reconnections += own.reconnections;
}

/* The servers that the options name may be the ones that are down. */
static void keep_learned_urls(struct bus *bus)
{
    char **urls = NULL;
    int count = 0;
    natsConnection_GetDiscoveredServers(bus->client->connection, &urls, &count);
    for (int i = 0; i < count; i++) {
        if (!strstr(buffer_text(&bus->urls), urls[i]))
            buffer_printf(&bus->urls, ",%s", urls[i]);
        free(urls[i]);
    }
    free(urls);
}

static void replace_client(struct bus *bus)
{
    struct nats_client *closed = bus->client;
    struct nats_client *opened = NULL;
    keep_learned_urls(bus);
    natsStatus status = client_open(bus, &opened);
    if (status && status != bus->refusal)
        log_message(LOG_WARNING, "could not connect to NATS: %s; trying again",
                    natsStatus_GetText(status));
    bus->refusal = status;
    if (status)
        return;
    struct nats_traffic earlier = bus->earlier;
    add_traffic(closed, &earlier);
    earlier.reconnections++;
    pthread_mutex_lock(&bus->client_lock);
    bus->client = opened;
    bus->earlier = earlier;
    pthread_mutex_unlock(&bus->client_lock);
    log_return(opened->connection, NULL);
    client_retire(closed);
}

static void reconnect_if_closed(void *context)
{
    struct bus *bus = context;
    pthread_mutex_lock(&bus->reconnect_lock);
    if (natsConnection_IsClosed(bus->client->connection))
        replace_client(bus);
    pthread_mutex_unlock(&bus->reconnect_lock);
}

enum status bus_open(const struct bus_options *options, struct vault *vault, struct bus **bus,
                     struct error *err)
{
    assert(tls_is_guarded());
    struct bus *opened = mem_alloc(sizeof *opened);
    *opened = (struct bus){.options = *options,
                           .vault = vault,
                           .id = vault_random_id(),
                           .reconnect_lock = PTHREAD_MUTEX_INITIALIZER,
                           .client_lock = PTHREAD_MUTEX_INITIALIZER,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    buffer_add(&opened->urls, bytes_of(options->urls));
    natsStatus status = client_open(opened, &opened->client);
    enum status st = status ? explain_refusal(status, err) : sync_check_start(opened, err);
    if (st == ST_OK)
        st = ticker_start(&opened->reconnector, "reconnector", REPLACE_MS, reconnect_if_closed,
                          opened, err);
    if (st == ST_OK)
        *bus = opened;
    else
        bus_close(opened);
    return st;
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
    sync_check_stop(bus);
    ticker_stop(&bus->reconnector);
    struct nats_client *client = bus->client;
    /* So that a call on its way here is refused, and its caller is not left waiting. */
    if (client && client->calls && !natsSubscription_DrainTimeout(client->calls, DRAIN_MS))
        natsSubscription_WaitForDrainCompletion(client->calls, DRAIN_MS);
    if (client)
        client_retire(client);
    buffer_free(&bus->urls);
    free(bus);
}

struct nats_traffic bus_traffic(struct bus *bus)
{
    pthread_mutex_lock(&bus->client_lock);
    struct nats_traffic traffic = bus->earlier;
    pthread_mutex_unlock(&bus->client_lock);
    struct nats_client *client = client_hold(bus);
    add_traffic(client, &traffic);
    traffic.is_connected = is_connected(client);
    traffic.is_unsynced = bus->is_unsynced;
    client_release(client);
    return traffic;
}
