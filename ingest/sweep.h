/* sweep.h: changing chosen records throughout the store, in many transactions, shards in parallel.
 *
 * Records are chosen from a view, so that looking holds up no write, and each is read again in the
 * transaction that changes it. Once a record is changed, either it must no longer be chosen or the
 * change must do nothing more. Then a sweep that a crash cut short can simply be run again.
 *
 * In a cluster the sweep goes in rounds, in each of which every shard's owner does one batch.
 *
 *     CALL_SWEEP  kind 1 | terms | write options | end home | next key, sized
 *             ->  home reached | next key, sized | slots changed | counts | imports | rowkeys named
 */
#ifndef INGEST_SWEEP_H
#define INGEST_SWEEP_H
#include <jansson.h>

#include "ingest/write/slot.h"
#include "jobs/progress.h"

enum { SWEEP_COUNTS = 4, SWEEP_NAMED_LIMIT = 100, SWEEP_IMPORT_LIMIT = 32 };

struct sweep_tally {
    uint64_t counts[SWEEP_COUNTS];          /* the caller says what of */
    struct rowkey named[SWEEP_NAMED_LIMIT]; /* some records that a person should look at */
    size_t named_count;
    uint32_t imports[SWEEP_IMPORT_LIMIT]; /* and some imports, in order, each once */
    size_t import_count;
};

void sweep_name(struct sweep_tally *tally, const struct rowkey *key);
void sweep_name_import(struct sweep_tally *tally, uint32_t import);
json_t *sweep_named_ids(const struct sweep_tally *tally);

/* What a sweep chooses and does. `terms` say which import, or which hospitals, in `terms_bytes`
 * bytes that mean the same on any node. The calls come from several threads at once. */
struct sweep_kind {
    size_t terms_bytes;
    bool earlier_versions; /* are offered to `chooses` too */
    bool (*chooses)(const void *terms, const struct rowkey *key, const struct row *row);
    /* May be NULL. Chooses more records, by their current version and who their patient is. */
    bool (*chooses_by_patient)(const void *terms, const struct patient *patient,
                               const struct row *row);
    /* May be NULL. Chooses a patient: if none of its records is chosen, `change` gets an empty
     * slot. */
    bool (*chooses_patient)(const void *terms, const struct patient *patient);
    /* Changes a loaded slot in which something was chosen; the sweep stores it. `spare` is for any
     * other slot of that patient's that is never chosen, and the callee loads and stores that. */
    enum status (*change)(const void *terms, struct slot *slot, struct slot *spare,
                          struct sweep_tally *tally, struct error *err);
};

extern const struct sweep_kind undo_sweep, join_sweep, recount_sweep;

struct sweep {
    struct database *db;
    struct write_options options;
    struct progress *progress;
    const struct sweep_kind *kind;
    const void *terms;
};

/* Adds to `tally` what was stored, even on failure. */
MUST_CHECK enum status sweep_run(const struct sweep *sweep, struct sweep_tally *tally,
                                 struct error *err);

void sweeps_serve(struct database *db);
#endif
