/* sweep.h: changing chosen records throughout the store, in many jobs, shards in parallel.
 *
 * Records are chosen from a view, so that looking holds up no write, and each is read again in the
 * job that changes it. A crash leaves whole jobs. Make a change that is no longer chosen, or no
 * longer does anything, once it is done: then sweeping again resumes.
 */
#ifndef INGEST_SWEEP_H
#define INGEST_SWEEP_H
#include <jansson.h>

#include "ingest/progress.h"
#include "ingest/slot.h"

enum { SWEEP_COUNTS = 4, SWEEP_NAMED_LIMIT = 100 };

struct sweep_tally {
    uint64_t counts[SWEEP_COUNTS];          /* the caller says what of */
    struct rowkey named[SWEEP_NAMED_LIMIT]; /* some records that a person should look at */
    size_t named_count;
};

void sweep_name(struct sweep_tally *tally, const struct rowkey *key);
json_t *sweep_named_ids(const struct sweep_tally *tally);

/* The calls come from several threads at once. */
struct sweep {
    struct database *db;
    struct write_options options;
    struct progress *progress;
    const void *context;
    bool earlier_versions; /* are offered to `chooses` too */
    bool (*chooses)(const void *context, const struct rowkey *key, const struct row *row);
    /* May be NULL. Chooses more records, by their current version and who their patient is. */
    bool (*chooses_by_patient)(const void *context, const struct patient *patient,
                               const struct row *row);
    /* May be NULL. Chooses a patient: if none of its records is chosen, `change` gets an empty
     * slot. */
    bool (*chooses_patient)(const void *context, const struct patient *patient);
    /* Changes a loaded slot in which something was chosen; the sweep stores it. `spare` is for any
     * other slot of that patient's that is never chosen, and the callee loads and stores that. */
    enum status (*change)(const void *context, struct slot *slot, struct slot *spare,
                          struct sweep_tally *tally, struct error *err);
};

/* Adds to `tally` what was stored, even on failure. */
MUST_CHECK enum status sweep_run(const struct sweep *sweep, struct sweep_tally *tally,
                                 struct error *err);
#endif
