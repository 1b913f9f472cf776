/* upkeep.h: changing the indexes in the same transaction as the records (invariant 5). */
#ifndef INDEX_UPKEEP_H
#define INDEX_UPKEEP_H
#include "index/database.h"
#include "records/patient.h"
#include "records/row.h"

/* One transaction's upkeep, under the index definitions that hold for that transaction. Bulk
 * transactions run side by side, each with its own. */
struct upkeep *upkeep_new(struct database *db, struct txn *txn);
void upkeep_free(struct upkeep *upkeep);

/* The current version of a record goes from `before` to `after`. NULL stands for one that is
 * absent or voided. Spellings of `patient` may be opened into `arena`.
 * A restricted patient has no entries: take them away before restricting, and put them back after
 * lifting it. */
MUST_CHECK enum status upkeep_row(struct upkeep *upkeep, struct patient *patient,
                                  struct arena *arena, const struct rowkey *key,
                                  const struct row *before, const struct row *after,
                                  struct error *err);

/* A spelling, already open, was added to `patient` or is being erased. */
MUST_CHECK enum status upkeep_spelling(struct upkeep *upkeep, const struct patient *patient,
                                       uint32_t spelling, bool added, struct error *err);

/* Whether every index lives in the shards of its records, which is what makes commit_bulk pay. */
bool upkeep_is_local(struct database *db);
#endif
