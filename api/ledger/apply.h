/* apply.h: applying the ledger to a store that is older than it. */
#ifndef API_LEDGER_APPLY_H
#define API_LEDGER_APPLY_H
#include "api/ledger/ledger_file.h"
#include "ingest/privacy/reapply.h"

/* Set `backup_ms`, and zero the rest. */
struct ledger_outcome {
    int64_t backup_ms;         /* when the backup was made */
    bool is_current;           /* the ledger is not older than that */
    size_t revoked, suspended; /* tokens */
    struct reapplied patients;
};

/* Applies the entries that the store, which backup_restore has just made, lacks; suspends the
 * tokens that the ledger, which may be empty, cannot vouch for; and only then lets the store be
 * opened. */
MUST_CHECK enum status ledger_finish_restore(const struct store_options *options,
                                             const struct ledger_content *ledger,
                                             struct ledger_outcome *outcome, struct error *err);

/* Applies a node's ledger to replicas that it has set aside (docs/cluster.md), so that they
 * forget whoever has since been erased. ST_LOCKED while something else has them open. */
MUST_CHECK enum status ledger_apply_to_set_aside(const char *node_folder, const char *folder,
                                                 struct error *err);
#endif
