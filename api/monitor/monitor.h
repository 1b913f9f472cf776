/* monitor.h: the job that samples the store and the machine, keeps the alerts, and tells the log
 * and the webhook when one changes. Threads: any. */
#ifndef API_MONITOR_MONITOR_H
#define API_MONITOR_MONITOR_H
#include <jansson.h>
#include <stdatomic.h>

#include "api/monitor/alerts.h"
#include "base/bytes.h"
#include "store/store.h"

enum { MONITOR_PERIOD_S = 10 };

/* POSTs JSON, and gives up soon once `*stopping` is set. Its error must not quote the address,
 * which may hold a secret. */
typedef enum status (*webhook_sender)(const char *address, struct bytes body,
                                      const atomic_bool *stopping, struct error *err);

struct monitor_options {
    int64_t period_ms;
    struct alert_limits limits;
    const char *webhook; /* NULL, or borrowed until monitor_free */
    webhook_sender send;
};

struct cluster;
struct ledger;
struct monitor;

/* `*stopping` must be set before monitor_free. */
struct monitor *monitor_new(struct store *store, struct ledger *ledger,
                            const atomic_bool *stopping);
void monitor_free(struct monitor *monitor);

/* Call it before any request, or not at all: each look then takes a sample of its own.
 * `cluster` is NULL on one machine. */
MUST_CHECK enum status monitor_start(struct monitor *monitor, struct cluster *cluster,
                                     const struct monitor_options *options, struct error *err);

struct monitor_state {
    struct alert alerts[ALERT_KINDS];
    int64_t opened_ms, backup_ms;
    uint64_t webhook_failures;
};

struct monitor_state monitor_look(struct monitor *monitor);

/* A new object, with an alert's name, severity, message, hint and since. */
json_t *monitor_describe(const struct monitor *monitor, enum alert_kind kind,
                         const struct alert *alert);
#endif
