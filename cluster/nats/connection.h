/* connection.h: an open bus, as this folder's files share it. */
#ifndef CLUSTER_NATS_CONNECTION_H
#define CLUSTER_NATS_CONNECTION_H
#include <jansson.h>
#include <nats/nats.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "base/ticker.h"
#include "cluster/nats/bus.h"

enum { SUBJECT_SIZE = 160, CONNECT_MS = 2000 };

/* A request that awaits its reply. All but its first members are under the bus's lock. */
struct flight {
    struct bus *bus;
    char inbox[SUBJECT_SIZE];
    bool is_raw; /* JetStream's: its reply is one message, and not sealed */

    pthread_cond_t changed;
    int64_t heard_us;
    enum { FLIGHT_WAITING, FLIGHT_ANSWERED, FLIGHT_UNDELIVERED, FLIGHT_BROKEN } state;
    struct buffer reply;
    uint32_t parts;
    struct flight *next;
};

/* The library's connection, and what is lost with it. It reconnects by itself, but closes for good
 * at a second refusal of its password, or any error from a server that it does not know. The bus
 * then makes another. */
struct nats_client {
    natsConnection *connection;
    jsCtx *jetstream;
    natsSubscription *replies, *calls, *news;
    size_t handler_count; /* of those, each of which has a thread */
    sem_t handler_ended;
    atomic_uint references;
};

struct bus {
    struct bus_options options;
    struct vault *vault;
    uint64_t id;
    struct ticker reconnector;

    pthread_mutex_t reconnect_lock; /* over this group, and held while a client is made */
    struct buffer urls;             /* the options', and those that closed clients had learned of */
    char node_subject[SUBJECT_SIZE]; /* empty until it listens */
    natsStatus refusal;              /* the last that was logged */

    pthread_mutex_t client_lock; /* over these two; no other is taken under it */
    struct nats_client *client;
    struct nats_traffic earlier; /* of the clients that were closed */

    struct ticker sync_checker;
    json_t *monitors;     /* these two are its own: each confirmed server's, by the server's id */
    int64_t confirmed_us; /* when they all last were */
    atomic_bool is_unsynced;

    struct bus_listener listener;
    atomic_bool stopping;

    pthread_mutex_t lock; /* over the rest */
    uint64_t flights_made;
    struct flight *flights;
    struct answer *answers;
    struct pool *answerers;
};

static inline struct bytes bytes_of_message(natsMsg *message)
{
    return bytes_at(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
}

/* The current client, which may have been closed. */
struct nats_client *client_hold(struct bus *bus);
void client_release(struct nats_client *client);

/* NATS_CONNECTION_DISCONNECTED unless it is connected, since the message would be kept, and sent
 * late. `reply` may be NULL, and so may `header`, or else it is given that `value`. */
natsStatus bus_publish(struct bus *bus, const char *subject, const char *reply, struct bytes body,
                       const char *header, const char *value);

/* The most that one message may carry for its sender. */
size_t bus_part_bytes(struct bus *bus);

/* Sets `err` to ST_UNAVAILABLE, with what the library has to say. */
enum status bus_error(natsStatus status, const char *doing, struct error *err);

/* Accepts NULL. The library may crash if a subscription is freed while its reader has a message for
 * it, so this first waits for the reader to answer a ping. */
void client_unsubscribe(struct nats_client *client, natsSubscription *subscription);

/* sync_check.c: confirms the servers, as bus_open has it, and then keeps `is_unsynced` current. */
MUST_CHECK enum status sync_check_start(struct bus *bus, struct error *err);
void sync_check_stop(struct bus *bus);

/* tls.c: whether its functions stand in for OpenSSL's, as they do unless the program was linked so
 * as to hide them. */
bool tls_is_guarded(void);

/* calls.c. Makes the subscriptions that the client lacks. Needs reconnect_lock. */
natsStatus client_subscribe(struct bus *bus, struct nats_client *client);
struct flight *flight_new(struct bus *bus, bool is_raw);
void flight_note_sent(struct flight *flight, natsStatus status);

/* Waits until it has ended, or been silent for that long. It is then no longer the bus's. */
void flight_await(struct flight *flight, int64_t silence_us);

/* Waits for the same, but no later than `until_us`, and leaves it in flight. */
bool flight_ends_by(struct flight *flight, int64_t silence_us, int64_t until_us);
void flight_free(struct flight *flight);
void answers_stop(struct bus *bus);
#endif
