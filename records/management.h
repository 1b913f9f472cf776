/* management.h: who manages a patient, and what that lets a caller read and decide.
 *
 * This is the only statement of those rules (docs/roster.md). It is a fold: add one patient's
 * records in any order, and then ask. The writer, the scan and the reports all do so.
 *
 * A *claim* is an `enrolled` or `transferred` event. A claim or a death has a *standing*, which the
 * writer stores with it. Hospitals here are the roots of those that are joined. Every pointer that
 * is returned is borrowed until the next change, and is NULL where there is no such thing.
 * Threads: one at a time.
 */
#ifndef RECORDS_MANAGEMENT_H
#define RECORDS_MANAGEMENT_H
#include "records/hierarchy.h"
#include "records/row.h"
#include "schema/dataset.h"

#define DAY_NEVER INT32_MAX /* as a day to ask about, it stands for now */

/* Of two events at one time, the later in this list applies last. */
enum event_kind {
    EVENT_OTHER, /* a code that the store's own dataset file added */
    EVENT_CALLED,
    EVENT_ENROLLED,
    EVENT_TRANSFERRED,
    EVENT_ASSIGNED,
    EVENT_LOST,
    EVENT_DECLINED,
    EVENT_MOVED_AWAY,
    EVENT_DIED,
    EVENT_KINDS,
};

enum standing {
    STANDING_UNSTATED, /* it needs none, or 1.0.0 stored it: it counts, but widens no reading */
    STANDING_IN_FORCE,
    STANDING_PENDING,
    STANDING_DECLINED,
    STANDINGS,
};

extern const char *const event_codes[EVENT_KINDS], *const standing_codes[STANDINGS];

struct care_event {
    struct rowkey key;
    struct hospital_key hospital;
    enum event_kind kind;
    enum standing standing;
    int32_t day;
    uint32_t sequence; /* among the events of its day; 0 for most */
    uint32_t author;
    uint32_t version;     /* 0 unless management_add_row added it */
    bool is_hypertension; /* its programme */
    bool date_only;
    struct bytes doctor;
};

static inline bool event_is_claim(const struct care_event *event)
{
    return event->kind == EVENT_ENROLLED || event->kind == EVENT_TRANSFERRED;
}

static inline bool event_needs_standing(const struct care_event *event)
{
    return event_is_claim(event) || event->kind == EVENT_DIED;
}

static inline bool event_counts(const struct care_event *event)
{
    return event->standing <= STANDING_IN_FORCE;
}

/* A record of any other item. */
struct encounter {
    int64_t time_ms;
    uint32_t pressure; /* at one time, the highest counts: see encounter_pressure */
    uint32_t author;
    struct hospital_key hospital;
    bool is_followup; /* for hypertension */
    bool gave_access; /* it is a follow-up, of any item, that 1.0.0 stored */
};

static inline uint32_t encounter_pressure(int64_t systolic, int64_t diastolic)
{
    return (uint32_t)(systolic << 16 | diastolic);
}

/* Where care_event keeps what the rules need. One is NULL if the store's own dataset file gave its
 * name to a field of another type. */
struct event_fields {
    const struct field *event, *standing, *sequence, *programme, *doctor;
};

void event_fields_find(const struct schema *schema, struct event_fields *fields);

/* Reads all but the key, hospital, day and author. The doctor is borrowed from `record`. */
void event_read(const struct event_fields *fields, const struct record *record,
                struct care_event *event);

bool event_record_counts(const struct schema *schema, const struct record *record);

/* The record's body, held by `arena`. */
struct bytes event_encode(const struct record *record, struct arena *arena);

/* Drops what the writer adds to an event, so that it can be compared with one that is sent. */
void event_keep_sent(const struct schema *schema, struct record *record);

struct management {
    struct care_event *events; /* the one that applies last is first */
    size_t event_count;

    /* The fold's own. */
    struct encounter *encounters;
    size_t encounter_count, encounter_capacity, event_capacity;
    struct rowkey newest; /* of the last series that management_add_row was given */
    struct event_fields fields;
    const struct schema *schema;
    const struct hierarchy *hierarchy;
    int utc_offset_minutes;
    struct arena arena;
};

void management_open(struct management *management, const struct schema *schema,
                     const struct hierarchy *hierarchy);
void management_close(struct management *management);
void management_clear(struct management *management);

/* Replaces what was added with the patient's stored rows, and finishes. Damage fails the view. */
void management_load(struct management *management, struct view *view,
                     const struct patient_key *patient);

/* These add one record each. Rows come in key order, and false means that one is malformed. Only
 * each hospital's newest row of any other item is kept, so then ask only about DAY_NEVER. */
MUST_CHECK bool management_add_row(struct management *management, const struct rowkey *key,
                                   const struct row *row);
void management_add_event(struct management *management, const struct rowkey *key,
                          const struct record *record, uint32_t author);

/* Gives a zeroed one to fill in place, since copying one in would be a tenth of a report's time. */
static inline struct encounter *management_add_encounter(struct management *management)
{
    if (management->encounter_count == management->encounter_capacity)
        management->encounters =
            mem_grow(management->encounters, management->encounter_count,
                     &management->encounter_capacity, sizeof(struct encounter));
    return memset(&management->encounters[management->encounter_count++], 0,
                  sizeof(struct encounter));
}

/* An order of hospitals that is the same in every store, to settle ties. */
int hospitals_compare(struct hierarchy_cache *cache, const struct hospital_key *a,
                      const struct hospital_key *b);

/* Call it after adding and before asking. */
void management_finish(struct management *management);

const struct care_event *management_find(const struct management *management,
                                         const struct rowkey *key);

/* The latest event up to the end of `day` that counts and is of that kind. */
const struct care_event *management_event(const struct management *management, enum event_kind kind,
                                          int32_t day);

/* The latest claim that counts. */
const struct care_event *management_claim(const struct management *management, int32_t day);

/* The managing hospital: that of the claim, or else of the latest follow-up. */
const struct hospital_key *management_hospital(const struct management *management, int32_t day);

/* The event that names the responsible doctor. */
const struct care_event *management_doctor(const struct management *management, int32_t day);

/* The `lost`, `declined` or `moved_away` that has ended that hospital's care: one recorded by it or
 * from above it, after which it has made no claim, and no follow-up on a later day. */
const struct care_event *management_ending(const struct management *management,
                                           const struct hospital_key *hospital, int32_t day);

/* Whether the scope may read the patient's records from hospitals outside it. */
bool management_shares(const struct management *management, const struct scope *scope);

/* The hospital that has the patient, and so answers `request`. Without a claim in force that is
 * never the hospital that asks, or one visit would let it answer itself. */
const struct hospital_key *management_holder(const struct management *management,
                                             const struct care_event *request);

/* Whether the holder has recorded that the patient moved away. */
bool management_is_released(const struct management *management, const struct care_event *request);

/* Whether a claim or a death from that scope needs nobody's consent. With no scope, it is from the
 * staff of its own hospital. */
bool management_admits(const struct management *management, const struct scope *scope,
                       const struct care_event *event);

/* Whether an event waits for an answer: it is pending, or it is a claim of 1.0.0's that would let
 * its hospital read more. */
bool management_awaits(const struct management *management, const struct care_event *event);

/* Whether the scope may give `request` that standing. */
bool management_may_answer(const struct management *management, const struct scope *scope,
                           const struct care_event *request, enum standing answer);
#endif
