/* claims.h: giving care events their standing (records/management.h), as they are written.
 *
 * Every event that comes from a sender passes through claims_judge, which replaces whatever
 * standing was sent. After that only a new version changes it: an answer, a release or a merge.
 * Start with a zeroed one, and use it for one patient after another.
 */
#ifndef INGEST_WRITE_CLAIMS_H
#define INGEST_WRITE_CLAIMS_H
#include "ingest/write/slot.h"
#include "records/management.h"

/* Each is judged against all the others, so their number is limited. */
enum { CLAIMS_MAX_EVENTS = 1000 };
#define CLAIMS_TOO_MANY \
    "a hospital may record at most 1000 events for one patient, apart from calls"
#define CLAIMS_NO_STANDING \
    "this store's own care_event cannot hold a request; ask an admin to record the event"

struct claims {
    struct chart *chart;
    struct management management;
    bool is_loaded;
    bool has_move;     /* the transaction has written a `moved_away` */
    struct map opened; /* the slots of events that the transaction has had open */
};

/* Call it once the chart has turned to a patient. */
void claims_turn(struct claims *claims, struct chart *chart);
void claims_close(struct claims *claims);

/* Makes an event's body the one to store, which the chart's arena holds. `replaced` is the record
 * of this patient's that it corrects, or NULL. Gives one of the refusals above, or else NULL. */
MUST_CHECK const char *claims_judge(struct claims *claims, struct entry *entry,
                                    const struct slot *replaced_slot,
                                    const struct slot_record *replaced);

/* The note of a death whose date only says when it was reported. */
#define CLAIMS_UNDATED_DEATH "死亡日期不详 (date of death unknown)"

/* If the entry is such a death, one that its hospital has recorded by that day; or else NULL. */
const struct care_event *claims_known_death(struct claims *claims, const struct entry *entry);

/* A transaction does not see its own changes, so show this each slot of events that it has decided
 * on. */
void claims_note(struct claims *claims, const struct slot *slot);

/* Once a patient's records are decided: puts in force what a `moved_away` among them releases. */
MUST_CHECK enum status claims_release(struct claims *claims, struct error *err);

/* WARNING_NOT_IN_FORCE if the record is an event that is pending or declined; otherwise 0. */
uint8_t claims_warning(const struct slot *slot, const struct slot_record *record);

/* For a record that a merge has just copied from the patient of `from` into `slot`. It becomes
 * pending, unless the hospital that had that patient could have claimed this one. */
MUST_CHECK enum status claims_judge_merged(struct chart *from, struct slot *slot,
                                           struct slot_record *record, struct error *err);

/* Accepting or declining an event, as a new version of it. Answering alike again is harmless. */
struct claim_answer {
    struct database *db;
    struct write_options options;
    struct rowkey key;
    enum standing standing;
    uint32_t version; /* that it then has */
};

/* A commit_decide whose context is the answer. ST_NOT_FOUND if the caller knows of no such request,
 * ST_FORBIDDEN if it is the caller's own, and ST_CONFLICT if it has had the other answer. */
MUST_CHECK enum status claims_answer(void *context, struct txn *txn, struct error *err);
#endif
