#include "api/monitor/traffic.h"

#include "api/routes.h"
#include "base/clock.h"
#include "store/vault.h"

/* One thread's counts. They outlast it, so that no total falls. */
struct route_tally {
    struct route_tally *earlier;
    uint64_t id_seed, begun;
    _Atomic uint64_t rows[][TRAFFIC_COUNTS];
};

static _Atomic(struct route_tally *) newest;

static struct route_tally *own_tally(void)
{
    static _Thread_local struct route_tally *own;
    if (own)
        return own;
    own = mem_zeroed(1, sizeof *own + (route_count + 1) * sizeof *own->rows);
    vault_random((uint8_t *)&own->id_seed, sizeof own->id_seed);
    own->earlier = newest;
    while (!atomic_compare_exchange_weak(&newest, &own->earlier, own))
        continue;
    return own;
}

void traffic_begin(struct exchange *exchange)
{
    struct route_tally *tally = own_tally();
    tally->begun++;
    uint64_t id = bytes_hash(bytes_at(&tally->begun, sizeof tally->begun), tally->id_seed);
    hex_encode(exchange->id, bytes_at(&id, sizeof id));
    exchange->begun_us = clock_steady_us();
}

enum traffic_count traffic_outcome(const struct exchange *exchange)
{
    if (exchange->status == ST_OK)
        return exchange->request.response.status < 400 ? TRAFFIC_OK : TRAFFIC_REFUSED;
    unsigned status = status_http(exchange->status);
    if (status == 503 || status == 504)
        return TRAFFIC_BUSY;
    return status < 500 ? TRAFFIC_REFUSED : TRAFFIC_FAILED;
}

static _Atomic uint64_t *own_row(const struct request *request)
{
    return own_tally()->rows[request->route ? (size_t)(request->route - routes) : route_count];
}

static void add(_Atomic uint64_t *count, uint64_t amount)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

void traffic_count_answer(const struct exchange *exchange, int64_t elapsed_us)
{
    const struct request *request = &exchange->request;
    _Atomic uint64_t *row = own_row(request);
    add(&row[traffic_outcome(exchange)], 1);
    add(&row[TRAFFIC_RECEIVED_BYTES], exchange->received_bytes);
    add(&row[TRAFFIC_SENT_BYTES], request->response.body.len);
    add(&row[TRAFFIC_US], (uint64_t)elapsed_us);
    add(&row[TRAFFIC_BUCKETS + latency_bucket(elapsed_us)], 1);
}

void traffic_count_piece(const struct exchange *exchange)
{
    add(&own_row(&exchange->request)[TRAFFIC_SENT_BYTES], exchange->request.response.body.len);
}

struct traffic traffic_of_row(size_t row)
{
    struct traffic sum = {0};
    for (struct route_tally *tally = newest; tally; tally = tally->earlier)
        for (size_t i = 0; i < TRAFFIC_COUNTS; i++)
            sum.counts[i] += atomic_load_explicit(&tally->rows[row][i], memory_order_relaxed);
    return sum;
}
