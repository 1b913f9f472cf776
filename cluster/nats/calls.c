/* A call or a reply is sealed whole, with the reply's subject as its context, and sent in parts:
 *
 *     kind 1 | how many parts came before 4 | bytes
 *
 * NATS may drop a message, as when a server dies. So a slow answer is preceded by signs of life,
 * and a caller gives up after a silence, not after a set time. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/thread.h"
#include "cluster/nats/connection.h"

enum part_kind { PART_MORE, PART_LAST, PART_WORKING, PART_REFUSED };
enum { SILENCE_US = 4000000, ANSWERERS_MAX = 1024, WAIT_STEP_MS = 200 };

/* A call that is arriving, or being answered. */
struct answer {
    struct bus *bus;
    char inbox[SUBJECT_SIZE];
    struct buffer sealed;
    uint32_t parts;
    bool has_arrived;
    int64_t heard_us;
    struct answer *next;
};

static natsStatus send_part(struct bus *bus, const char *subject, const char *inbox,
                            enum part_kind kind, uint32_t before, struct bytes content)
{
    struct buffer part = {0};
    buffer_add_byte(&part, (uint8_t)kind);
    buffer_add_be(&part, before, 4);
    buffer_add(&part, content);
    natsStatus status = bus_publish(bus, subject, inbox, buffer_bytes(&part), NULL, NULL);
    buffer_free(&part);
    return status;
}

static natsStatus send_sealed(struct bus *bus, const char *subject, const char *inbox,
                              struct bytes plain)
{
    struct buffer sealed = {0};
    vault_seal(bus->vault, bytes_of(inbox ? inbox : subject), plain, &sealed);
    size_t most = bus_part_bytes(bus);
    natsStatus status = NATS_OK;
    struct decoder rest = decoder_of(buffer_bytes(&sealed));
    for (uint32_t before = 0; !status && rest.left; before++) {
        struct bytes content = decode_bytes(&rest, MIN(rest.left, most));
        status = send_part(bus, subject, inbox, rest.left ? PART_MORE : PART_LAST, before, content);
    }
    buffer_free(&sealed);
    return status;
}

static bool unseal(struct bus *bus, const char *context, struct bytes sealed, struct buffer *out)
{
    struct bytes plain;
    if (vault_unseal(bus->vault, bytes_of(context), sealed, buffer_reserve(out, sealed.len), &plain,
                     &(struct error){0}) != ST_OK)
        return false;
    out->len += plain.len;
    return true;
}

/* Adds a part to those that have come. Returns its kind, or -1 if one was lost before it. */
static int take_part(natsMsg *message, struct buffer *sealed, uint32_t *parts)
{
    struct decoder in = decoder_of(bytes_of_message(message));
    int kind = (int)decode_be(&in, 1);
    uint64_t before = decode_be(&in, 4);
    if (kind == PART_WORKING || kind == PART_REFUSED)
        return kind;
    if (in.failed || before != (*parts)++)
        return -1;
    buffer_add(sealed, decode_rest(&in));
    return kind;
}

static void take_reply(struct flight *flight, natsMsg *message)
{
    flight->heard_us = clock_steady_us();
    if (natsMsg_IsNoResponders(message)) {
        flight->state = FLIGHT_UNDELIVERED;
    } else if (flight->is_raw) {
        buffer_add(&flight->reply, bytes_of_message(message));
        flight->state = FLIGHT_ANSWERED;
    } else {
        int kind = take_part(message, &flight->reply, &flight->parts);
        flight->state = kind < 0               ? FLIGHT_BROKEN
                        : kind == PART_LAST    ? FLIGHT_ANSWERED
                        : kind == PART_REFUSED ? FLIGHT_UNDELIVERED
                                               : FLIGHT_WAITING;
    }
    if (flight->state != FLIGHT_WAITING)
        pthread_cond_signal(&flight->changed);
}

static void on_reply(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                     void *context)
{
    struct bus *bus = context;
    (void)connection;
    (void)subscription;
    pthread_mutex_lock(&bus->lock);
    struct flight *flight = bus->flights;
    while (flight && strcmp(flight->inbox, natsMsg_GetSubject(message)) != 0)
        flight = flight->next;
    if (flight && flight->state == FLIGHT_WAITING)
        take_reply(flight, message);
    pthread_mutex_unlock(&bus->lock);
    natsMsg_Destroy(message);
}

struct flight *flight_new(struct bus *bus, bool is_raw)
{
    struct flight *flight = mem_alloc(sizeof *flight);
    *flight = (struct flight){.bus = bus, .is_raw = is_raw, .changed = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&bus->lock);
    snprintf(flight->inbox, sizeof flight->inbox, "%s.inbox.%" PRIx64 ".%" PRIx64,
             bus->options.cluster, bus->id, ++bus->flights_made);
    flight->next = bus->flights;
    bus->flights = flight;
    pthread_mutex_unlock(&bus->lock);
    return flight;
}

void flight_note_sent(struct flight *flight, natsStatus status)
{
    pthread_mutex_lock(&flight->bus->lock);
    flight->heard_us = clock_steady_us();
    if (status && flight->state == FLIGHT_WAITING)
        flight->state = status == NATS_CONNECTION_DISCONNECTED ? FLIGHT_UNDELIVERED : FLIGHT_BROKEN;
    pthread_mutex_unlock(&flight->bus->lock);
}

static bool has_ended(const struct flight *flight, int64_t silence_us)
{
    return flight->state != FLIGHT_WAITING || flight->bus->stopping ||
           clock_steady_us() - flight->heard_us >= silence_us;
}

bool flight_ends_by(struct flight *flight, int64_t silence_us, int64_t until_us)
{
    struct bus *bus = flight->bus;
    pthread_mutex_lock(&bus->lock);
    bool ended;
    for (int64_t left_us;
         !(ended = has_ended(flight, silence_us)) && (left_us = until_us - clock_steady_us()) > 0;)
        thread_wait_ms(&flight->changed, &bus->lock, MIN(left_us / 1000 + 1, WAIT_STEP_MS));
    pthread_mutex_unlock(&bus->lock);
    return ended;
}

void flight_await(struct flight *flight, int64_t silence_us)
{
    struct bus *bus = flight->bus;
    pthread_mutex_lock(&bus->lock);
    while (!has_ended(flight, silence_us))
        thread_wait_ms(&flight->changed, &bus->lock, WAIT_STEP_MS);
    struct flight **link = &bus->flights;
    while (*link != flight)
        link = &(*link)->next;
    *link = flight->next;
    pthread_mutex_unlock(&bus->lock);
}

void flight_free(struct flight *flight)
{
    pthread_cond_destroy(&flight->changed);
    buffer_free(&flight->reply);
    free(flight);
}

static void write_node_subject(struct bus *bus, const struct node_name *node, char *subject)
{
    snprintf(subject, SUBJECT_SIZE, "%s.node.%" PRIx64, bus->options.cluster,
             bytes_hash(bytes_of(node->text), 0));
}

struct flight *bus_send(struct bus *bus, const struct node_name *node, struct bytes message)
{
    char subject[SUBJECT_SIZE];
    write_node_subject(bus, node, subject);
    struct flight *flight = flight_new(bus, false);
    flight_note_sent(flight, send_sealed(bus, subject, flight->inbox, message));
    return flight;
}

enum status bus_receive(struct flight *flight, struct buffer *reply, struct error *err)
{
    enum status st = ST_OK;
    flight_await(flight, SILENCE_US);
    if (flight->state == FLIGHT_UNDELIVERED) {
        st = error_set(err, ST_ELSEWHERE, "the node is out of reach");
    } else if (flight->state != FLIGHT_ANSWERED ||
               !unseal(flight->bus, flight->inbox, buffer_bytes(&flight->reply), reply)) {
        error_set(err, ST_UNAVAILABLE, "another node stopped answering");
        st = error_hint(err, "Send the request again shortly. A repeat is harmless.");
    }
    flight_free(flight);
    return st;
}

void bus_forget(struct flight *flight)
{
    flight_await(flight, 0);
    flight_free(flight);
}

/* Needs the lock. */
static void answer_free(struct answer *answer)
{
    struct answer **link = &answer->bus->answers;
    while (*link != answer)
        link = &(*link)->next;
    *link = answer->next;
    buffer_free(&answer->sealed);
    free(answer);
}

static void run_answer(void *context)
{
    struct answer *answer = context;
    struct bus *bus = answer->bus;
    struct buffer message = {0};
    struct buffer reply = {0};
    if (unseal(bus, answer->inbox, buffer_bytes(&answer->sealed), &message)) {
        buffer_free(&answer->sealed);
        bus->listener.answer(bus->listener.context, buffer_bytes(&message), &reply);
        send_sealed(bus, answer->inbox, NULL, buffer_bytes(&reply));
    }
    buffer_free(&message);
    buffer_free(&reply);
    pthread_mutex_lock(&bus->lock);
    answer_free(answer);
    pthread_mutex_unlock(&bus->lock);
}

/* Needs the lock. False if the call will not be answered. */
static bool take_call(struct bus *bus, const char *inbox, natsMsg *message)
{
    struct answer *answer = bus->answers;
    while (answer && strcmp(answer->inbox, inbox) != 0)
        answer = answer->next;
    if (answer && answer->has_arrived)
        return true;
    if (!answer) {
        answer = mem_zeroed(1, sizeof *answer);
        answer->bus = bus;
        snprintf(answer->inbox, sizeof answer->inbox, "%s", inbox);
        answer->next = bus->answers;
        bus->answers = answer;
    }
    answer->heard_us = clock_steady_us();
    int kind = take_part(message, &answer->sealed, &answer->parts);
    answer->has_arrived = kind == PART_LAST;
    bool is_refused =
        kind < 0 || (answer->has_arrived &&
                     pool_submit(bus->answerers, run_answer, answer, &(struct error){0}) != ST_OK);
    if (is_refused)
        answer_free(answer);
    return !is_refused;
}

static void on_call(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                    void *context)
{
    struct bus *bus = context;
    (void)connection;
    (void)subscription;
    const char *inbox = natsMsg_GetReply(message);
    pthread_mutex_lock(&bus->lock);
    bool is_refused = inbox && !(bus->answerers && take_call(bus, inbox, message));
    pthread_mutex_unlock(&bus->lock);
    if (is_refused)
        send_part(bus, inbox, NULL, PART_REFUSED, 0, BYTES_NONE);
    natsMsg_Destroy(message);
}

static void on_news(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                    void *context)
{
    struct bus *bus = context;
    struct buffer news = {0};
    (void)connection;
    (void)subscription;
    if (unseal(bus, natsMsg_GetSubject(message), bytes_of_message(message), &news))
        bus->listener.hear(bus->listener.context, buffer_bytes(&news));
    buffer_free(&news);
    natsMsg_Destroy(message);
}

static void on_end(void *client)
{
    sem_post(&((struct nats_client *)client)->handler_ended);
}

static natsStatus subscribe(struct bus *bus, struct nats_client *client,
                            natsSubscription **subscription, const char *subject,
                            natsMsgHandler handler)
{
    if (*subscription)
        return NATS_OK;
    natsStatus status =
        natsConnection_Subscribe(subscription, client->connection, subject, handler, bus);
    if (!status)
        status = natsSubscription_SetOnCompleteCB(*subscription, on_end, client);
    client->handler_count += !status;
    /* The handlers never wait, so only a burst can pile up. */
    return status ? status : natsSubscription_SetPendingLimits(*subscription, -1, -1);
}

static void write_news_subject(const struct bus *bus, char *subject)
{
    snprintf(subject, SUBJECT_SIZE, "%s.news", bus->options.cluster);
}

natsStatus client_subscribe(struct bus *bus, struct nats_client *client)
{
    char subject[SUBJECT_SIZE];
    snprintf(subject, sizeof subject, "%s.inbox.%" PRIx64 ".*", bus->options.cluster, bus->id);
    natsStatus status = subscribe(bus, client, &client->replies, subject, on_reply);
    if (status || !*bus->node_subject)
        return status;
    status = subscribe(bus, client, &client->calls, bus->node_subject, on_call);
    write_news_subject(bus, subject);
    return status ? status : subscribe(bus, client, &client->news, subject, on_news);
}

void bus_listen(struct bus *bus, const struct node_name *node, struct bus_listener listener)
{
    bus->listener = listener;
    pthread_mutex_lock(&bus->lock);
    bus->answerers = pool_new("peer", ANSWERERS_MAX, ANSWERERS_MAX);
    pthread_mutex_unlock(&bus->lock);
    pthread_mutex_lock(&bus->reconnect_lock);
    write_node_subject(bus, node, bus->node_subject);
    if (client_subscribe(bus, bus->client)) /* the next client will */
        natsConnection_Close(bus->client->connection);
    pthread_mutex_unlock(&bus->reconnect_lock);
}

void bus_announce(struct bus *bus, struct bytes news)
{
    char subject[SUBJECT_SIZE];
    struct buffer sealed = {0};
    write_news_subject(bus, subject);
    vault_seal(bus->vault, bytes_of(subject), news, &sealed);
    bus_publish(bus, subject, NULL, buffer_bytes(&sealed), NULL, NULL);
    buffer_free(&sealed);
}

void bus_reassure(struct bus *bus)
{
    struct buffer inboxes = {0};
    int64_t now_us = clock_steady_us();
    pthread_mutex_lock(&bus->lock);
    for (struct answer *next = bus->answers, *answer; (answer = next);) {
        next = answer->next;
        if (!answer->has_arrived && now_us - answer->heard_us > SILENCE_US)
            answer_free(answer);
        else if (now_us - answer->heard_us > SILENCE_US / 16)
            buffer_add(&inboxes, KEY_BYTES(&answer->inbox));
    }
    pthread_mutex_unlock(&bus->lock);
    for (size_t at = 0; at < inboxes.len; at += SUBJECT_SIZE)
        send_part(bus, (const char *)inboxes.data + at, NULL, PART_WORKING, 0, BYTES_NONE);
    buffer_free(&inboxes);
}

void answers_stop(struct bus *bus)
{
    pthread_mutex_lock(&bus->lock);
    struct pool *answerers = bus->answerers;
    bus->answerers = NULL;
    pthread_mutex_unlock(&bus->lock);
    pool_free(answerers);
    pthread_mutex_lock(&bus->lock);
    for (struct answer *next = bus->answers, *answer; (answer = next);) {
        next = answer->next;
        answer_free(answer);
    }
    pthread_mutex_unlock(&bus->lock);
}
