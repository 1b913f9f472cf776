/* traffic.h: counting the process's requests, by route. Threads: any. Each counts in memory of its
 * own, so a request takes no lock and shares no cache line. */
#ifndef API_MONITOR_TRAFFIC_H
#define API_MONITOR_TRAFFIC_H
#include "api/dispatch.h"
#include "base/latency.h"

enum traffic_count {
    TRAFFIC_OK,
    TRAFFIC_REFUSED, /* for the client's fault */
    TRAFFIC_BUSY,    /* for want of room or time */
    TRAFFIC_FAILED,
    TRAFFIC_RECEIVED_BYTES,
    TRAFFIC_SENT_BYTES,
    TRAFFIC_US,
    TRAFFIC_BUCKETS,
    TRAFFIC_COUNTS = TRAFFIC_BUCKETS + LATENCY_BUCKETS,
};

struct traffic {
    uint64_t counts[TRAFFIC_COUNTS];
};

/* Gives the exchange its id and its starting time. */
void traffic_begin(struct exchange *exchange);

/* One of the first four counts, for an exchange that is answered or cut short. */
enum traffic_count traffic_outcome(const struct exchange *exchange);

void traffic_count_answer(const struct exchange *exchange, int64_t elapsed_us);
void traffic_count_piece(const struct exchange *exchange); /* of a stream, after its first */

/* `row` is a position in the route table, or `route_count` for requests that matched none. */
struct traffic traffic_of_row(size_t row);
#endif
