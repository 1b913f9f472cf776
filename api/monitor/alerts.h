/* alerts.h: which alerts a run of samples raises and clears. It reads no clock and no file.
 *
 * So that none flaps, an alert changes only after several samples in a row call for it, and one
 * that is raised is judged against an easier threshold.
 */
#ifndef API_MONITOR_ALERTS_H
#define API_MONITOR_ALERTS_H
#include "api/monitor/machine.h"
#include "balance/forecast.h"
#include "base/error.h"
#include "store/peers/peers.h"

enum alert_kind {
    ALERT_WRITES_STOPPED,
    ALERT_CHECKPOINTS_FAILING,
    ALERT_REQUESTS_FAILING,
    ALERT_DISK_NEARLY_FULL,
    ALERT_LEDGER_BEHIND,
    ALERT_NATS_UNREACHABLE,
    ALERT_NATS_UNSYNCED,
    ALERT_REPLICA_SET_ASIDE,
    ALERT_SHARD_WITHOUT_OWNER,
    ALERT_SHARD_WITHOUT_STANDBY,
    ALERT_NODE_DOWN,
    ALERT_DISK_FILLING,
    ALERT_MEMORY_LOW,
    ALERT_OVERLOAD,
    ALERT_OVERLOAD_FORECAST,
    ALERT_BACKUP_OVERDUE,
    ALERT_KINDS,
};

enum { ALERT_DISK_PERCENT = 90, ALERT_CPU_PERCENT = 90, ALERT_BACKUP_HOURS = 48 };
enum { ALERT_DISK_HOURS = 24 };

struct alert_limits {
    int64_t disk_percent, cpu_percent;
    int64_t backup_hours; /* 0 if backups are someone else's care */
};

/* Zeroed on one machine. The audit trail counts as a shard. */
struct cluster_sample {
    bool is_cut_off;  /* from NATS */
    bool is_unsynced; /* a NATS server is not known to sync each message */
    size_t set_aside; /* folders of replicas */
    size_t unowned_shards, lone_shards, down_nodes;
    struct node_name down_node; /* one of them */
};

struct alert_sample {
    int64_t now_ms, steady_us;
    struct machine machine;
    uint64_t requests, busy_requests, failed_requests; /* so far */
    bool writes_stopped;
    enum status checkpoint_status;
    const char *ledger_behind; /* as from ledger_place_behind */
    bool ledger_unapplied;
    bool has_records;
    int64_t backup_ms; /* 0 if there has been none */
    bool is_unready;   /* this node, so that nothing is known of backups */
    struct cluster_sample cluster;
};

struct alert {
    bool raised;
    int64_t since_ms, cleared_ms;
    char message[128]; /* as of the last sample that called for it */
    unsigned streak;   /* of samples that call for a change */
};

/* Start with one that is zeroed but for its limits. */
struct alerts {
    struct alert_limits limits;
    struct alert each[ALERT_KINDS];

    uint64_t sample_count;
    struct alert_sample last, block_start;
    struct forecast cpu;                       /* a share of the cores, by blocks of samples */
    struct forecast growth_now, growth_by_day; /* of the disk, in bytes a second */
    struct alert_sample hours[ALERT_DISK_HOURS];
    size_t hour_count;
};

void alerts_observe(struct alerts *alerts, const struct alert_sample *sample);

struct alert_wording {
    const char *name, *severity, *hint;
};

const struct alert_wording *alert_wording(enum alert_kind kind);
#endif
