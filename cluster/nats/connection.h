/* connection.h: an open bus, as this folder's files share it. */
#ifndef CLUSTER_NATS_CONNECTION_H
#define CLUSTER_NATS_CONNECTION_H
#include <nats/nats.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "cluster/nats/bus.h"

enum { SUBJECT_SIZE = 160 };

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

struct bus {
    natsConnection *connection;
    jsCtx *jetstream;
    const char *cluster;
    bool names_several; /* its URLs are of more than one server */
    struct vault *vault;
    uint64_t id;
    natsSubscription *replies, *calls, *news;
    size_t handler_count; /* of those, each of which has a thread */
    sem_t handler_ended;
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

/* The most that one message may carry for its sender. */
size_t bus_part_bytes(struct bus *bus);

/* Sets `err` to ST_UNAVAILABLE, with what the library has to say. */
enum status bus_error(natsStatus status, const char *doing, struct error *err);

/* Accepts NULL. The library may crash if a subscription is freed while its reader has a message for
 * it in hand, so this first waits for the reader to answer a ping. */
void bus_unsubscribe(struct bus *bus, natsSubscription *subscription);

/* calls.c */
MUST_CHECK enum status flights_start(struct bus *bus, struct error *err);
struct flight *flight_new(struct bus *bus, bool is_raw);
void flight_note_sent(struct flight *flight, natsStatus status);

/* Waits until it has ended, or been silent for that long. It is then out of the bus's hands. */
void flight_await(struct flight *flight, int64_t silence_us);
void flight_free(struct flight *flight);
void answers_stop(struct bus *bus);
#endif
