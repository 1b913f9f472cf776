/* Confirming that the NATS servers sync each message before they answer, on which every
 * acknowledgement rests. Only a server's monitoring port says so. The server that this node is
 * connected to lists the others that are up. A server's id, like that setting, lasts until it
 * restarts, so each is asked once. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/nats/connection.h"

/* A monitoring port that is silent for a moment stops no writes. */
enum { CHECK_MS = 1000, SILENCE_US = 30000000, SERVER_ID_SIZE = 128 };

/* The URLs at which a monitoring port may be, with commas between them. */
static void list_monitors(struct bus *bus, struct buffer *monitors)
{
    if (bus->options.monitor_urls) {
        buffer_add_text(monitors, bus->options.monitor_urls);
        return;
    }
    char **urls = NULL; /* each is nats://HOST:PORT, with no password */
    int count = 0;
    struct nats_client *client = client_hold(bus);
    natsConnection_GetServers(client->connection, &urls, &count);
    client_release(client);
    for (int i = 0; i < count; i++) {
        const char *host = urls[i] + strlen("nats://");
        const char *colon = strrchr(urls[i], ':');
        buffer_printf(monitors, "%shttp://%.*s:%ld", i ? "," : "", (int)(colon - host), host,
                      strtol(colon + 1, NULL, 10) + NATS_MONITOR_PORT_OFFSET);
        free(urls[i]);
    }
    free(urls);
}

/* A monitoring port's page, if that server answers there; otherwise NULL. */
static json_t *fetch_page(struct bus *bus, struct bytes monitor, const char *page, const char *id)
{
    monitor.len -= monitor.len && monitor.data[monitor.len - 1] == '/';
    char *url = mem_printf("%.*s/%s", BYTES_ARGS(monitor), page);
    struct buffer body = {0};
    json_t *document =
        bus->options.fetch(url, bus->options.ca_file, &body, &(struct error){0}) == ST_OK
            ? json_loadb(buffer_text(&body), body.len, 0, NULL)
            : NULL;
    buffer_free(&body);
    free(url);
    if (bytes_is(bytes_of(json_string_value(json_object_get(document, "server_id"))), id))
        return document;
    json_decref(document);
    return NULL;
}

static enum status refuse_as_silent(struct bytes monitors, struct error *err)
{
    return error_set(err, ST_UNAVAILABLE,
                     "could not confirm that a NATS server has sync_interval: always; open its "
                     "monitoring port as suifang nats-config does, or give --nats-monitor (tried "
                     "%.*s)",
                     BYTES_ARGS(monitors));
}

/* A peer without JetStream holds no stream, so it need not sync. */
static enum status judge(const json_t *jetstream, struct bytes monitor, bool is_peer,
                         struct error *err)
{
    if (json_is_true(json_object_get(jetstream, "disabled")))
        return is_peer ? ST_OK
                       : error_set(err, ST_UNAVAILABLE,
                                   "JetStream is not running on the NATS server at %.*s",
                                   BYTES_ARGS(monitor));
    if (json_is_true(json_object_get(json_object_get(jetstream, "config"), "sync_always")))
        return ST_OK;
    error_set(err, ST_CONFLICT,
              "the NATS server at %.*s lacks sync_interval: always, so a power cut could lose "
              "acknowledged writes",
              BYTES_ARGS(monitor));
    return error_hint(err, "Run NATS 2.10 or later, with that setting in its jetstream block. "
                           "suifang nats-config prints a right configuration.");
}

static enum status confirm_server(struct bus *bus, const char *id, bool is_peer, struct error *err)
{
    if (json_object_get(bus->monitors, id))
        return ST_OK;
    struct buffer monitors = {0};
    list_monitors(bus, &monitors);
    json_t *jetstream = NULL;
    struct bytes monitor = BYTES_NONE;
    for (struct bytes rest = buffer_bytes(&monitors); rest.len && !jetstream && !bus->stopping;) {
        monitor = bytes_take_until(&rest, ',');
        jetstream = fetch_page(bus, monitor, "jsz", id);
    }
    enum status st = jetstream ? judge(jetstream, monitor, is_peer, err)
                               : refuse_as_silent(buffer_bytes(&monitors), err);
    if (st == ST_OK)
        json_object_set_new(bus->monitors, id, json_sprintf("%.*s", BYTES_ARGS(monitor)));
    json_decref(jetstream);
    buffer_free(&monitors);
    return st;
}

/* A server that does not sync is the error, in preference to one that is silent. */
static enum status confirm_all(struct bus *bus, struct error *err)
{
    char id[SERVER_ID_SIZE] = "";
    struct nats_client *client = client_hold(bus);
    natsConnection_GetConnectedServerId(client->connection, id, sizeof id);
    client_release(client);
    if (!*id)
        return bus_error(NATS_CONNECTION_DISCONNECTED, "connect to NATS", err);
    if (confirm_server(bus, id, false, err) != ST_OK)
        return err->status;
    struct bytes monitor = bytes_of(json_string_value(json_object_get(bus->monitors, id)));
    json_t *page = fetch_page(bus, monitor, "routez", id);
    const json_t *routes = json_object_get(page, "routes");
    enum status st = page ? ST_OK : refuse_as_silent(monitor, err);
    for (size_t i = 0; i < json_array_size(routes) && st != ST_CONFLICT; i++) {
        const char *peer =
            json_string_value(json_object_get(json_array_get(routes, i), "remote_id"));
        struct error failure;
        if (peer && *peer && confirm_server(bus, peer, true, &failure) != ST_OK)
            st = (*err = failure).status;
    }
    json_decref(page);
    if (st == ST_OK)
        bus->confirmed_us = clock_steady_us();
    return st;
}

static void check_again(void *context)
{
    struct bus *bus = context;
    struct error err;
    enum status st = confirm_all(bus, &err);
    if (st == ST_UNAVAILABLE && clock_steady_us() - bus->confirmed_us < SILENCE_US)
        return;
    if (atomic_exchange(&bus->is_unsynced, st != ST_OK) == (st != ST_OK))
        return;
    if (st == ST_OK)
        log_message(LOG_INFO, "every NATS server is confirmed to sync again");
    else
        log_message(LOG_ERROR, "%s; no writes are taken meanwhile", err.message);
}

enum status sync_check_start(struct bus *bus, struct error *err)
{
    bus->monitors = json_object();
    if (confirm_all(bus, err) != ST_OK)
        return err->status;
    return ticker_start(&bus->sync_checker, "sync-check", CHECK_MS, check_again, bus, err);
}

void sync_check_stop(struct bus *bus)
{
    ticker_stop(&bus->sync_checker);
    json_decref(bus->monitors);
}
