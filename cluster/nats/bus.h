/* bus.h: a node's connection to NATS, and the calls and announcements that go over it. All of them
 * are sealed, so whoever lacks the key can neither read one nor make one.
 *
 *     CLUSTER.node.HASH    calls to the node whose name has that hash
 *     CLUSTER.inbox.ID.N   the replies to one process
 *     CLUSTER.news         announcements to all
 *
 * Threads: any.
 */
#ifndef CLUSTER_NATS_BUS_H
#define CLUSTER_NATS_BUS_H
#include "cluster/cluster.h"
#include "store/vault.h"

struct bus_options {
    const char *urls; /* with commas between them; one may hold a user and password */
    const char *cluster;
    const char *credentials_file, *ca_file, *certificate_file, *key_file; /* each may be NULL */
    /* The servers' monitoring ports, likewise. If NULL, each is its client port's plus 4,000. */
    const char *monitor_urls;
    /* Appends the body of a GET, or fails within a second or two. */
    enum status (*fetch)(const char *url, const char *ca_file, struct buffer *body,
                         struct error *err);
};

/* What a server's other ports are, beyond its client port, in `suifang nats-config`. */
enum { NATS_ROUTE_PORT_OFFSET = 2000, NATS_MONITOR_PORT_OFFSET = 4000 };

struct bus;

/* It opens only once every server that is up is confirmed to sync each message. ST_UNAVAILABLE if
 * no server answers, or one cannot be asked, which may yet change. Once open, it reconnects for
 * ever, whatever ended the connection. The options' texts and `vault` are borrowed until it is
 * closed. */
MUST_CHECK enum status bus_open(const struct bus_options *options, struct vault *vault,
                                struct bus **bus, struct error *err);

/* Fails the calls in flight, and waits for those that it is answering. */
void bus_stop(struct bus *bus);
void bus_close(struct bus *bus);

/* Each send is followed by one receive, or by forget. A message may be of any length. Receiving is
 * ST_ELSEWHERE if the message certainly did not arrive. */
struct flight *bus_send(struct bus *bus, const struct node_name *node, struct bytes message);
MUST_CHECK enum status bus_receive(struct flight *flight, struct buffer *reply, struct error *err);
void bus_forget(struct flight *flight);

/* `answer` runs on a thread for each call. `hear` runs on one thread, and must not wait. */
struct bus_listener {
    void (*answer)(void *context, struct bytes message, struct buffer *reply);
    void (*hear)(void *context, struct bytes news);
    void *context;
};

void bus_listen(struct bus *bus, const struct node_name *node, struct bus_listener listener);

/* To every other node that is listening, at most once. */
void bus_announce(struct bus *bus, struct bytes news);

/* Call it about twice a second: tells callers that their slow calls are still being worked on. */
void bus_reassure(struct bus *bus);

struct nats_traffic bus_traffic(struct bus *bus);
#endif
