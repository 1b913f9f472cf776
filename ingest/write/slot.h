/* slot.h: the records of one patient, hospital, item and time, with all their versions.
 * Hospitals that are joined have one slot between them, in which each record keeps its own key.
 * Load a slot, change it in memory, then store it: that lists the changes to rows, versions,
 * counts and indexes together. Start with a zeroed one, and load it as often as needed. */
#ifndef INGEST_WRITE_SLOT_H
#define INGEST_WRITE_SLOT_H
#include "ingest/write/chart.h"
#include "ingest/write/entry.h"

enum { SLOT_MAX_RECORDS = 256 };
#define SLOT_FULL "at most 256 different records are kept for one patient, hospital, item and time"

/* Every write to a slot loads all its versions, so corrections stop at these. Those made by a
 * record's id have as much again, so that what a runaway sender leaves can still be mended. */
enum { SLOT_MAX_VERSIONS = 1000, SLOT_MAX_VERSION_BYTES = 4 << 20 };
#define SLOT_TOO_MANY_VERSIONS \
    "corrections stop at 1000 versions, or 4 MiB, for one patient, hospital, item and time"

struct version {
    struct row row;
    bool changed; /* set it after changing a stored row's sources or flags */

    /* Kept from its first comparison, so that a transaction opens it only once. */
    bool is_open;
    uint64_t digest;
    struct bytes notes, identifier;
};

/* One record. */
struct slot_record {
    struct hospital_key hospital; /* that it was sent as */
    uint8_t number;               /* its rowkey's ordinal */
    struct version *versions;     /* oldest first */
    size_t count, capacity, stored_count;
    size_t replayed; /* how many of its versions a resumed import has accounted for */
    size_t noted;    /* how many claims_note has seen */
    uint64_t
        place; /* of the entry that made its current version in this transaction, or PLACE_NONE */
};

struct slot {
    struct chart *chart;
    struct rowkey key; /* as it was loaded by */
    bool is_joined;
    struct slot_record *records;
    size_t count, capacity;
    size_t version_count, version_bytes; /* of all its records */
    struct arena arena;                  /* lasts until the next load */
};

/* `key` is of the chart's patient; its ordinal is ignored. Rising order is quickest.
 * Several keys lead to a joined slot, and only the first that a chart is given finds its records.
 * So a walk over a patient's keys changes each record once. */
MUST_CHECK enum status slot_load(struct slot *slot, struct chart *chart, const struct rowkey *key,
                                 struct error *err);
MUST_CHECK enum status slot_store(struct slot *slot, struct error *err);
void slot_free(struct slot *slot);

static inline struct row *current_row(const struct slot_record *record)
{
    return &record->versions[record->count - 1].row;
}

static inline bool slot_record_is_live(const struct slot_record *record)
{
    return record->count && !(current_row(record)->flags & ROW_VOIDED);
}

static inline bool slot_takes_correction(const struct slot *slot, bool is_by_id)
{
    size_t shares = 1 + is_by_id;
    return slot->version_count < shares * SLOT_MAX_VERSIONS &&
           slot->version_bytes < shares * SLOT_MAX_VERSION_BYTES;
}

struct rowkey slot_rowkey(const struct slot *slot, const struct slot_record *record);

/* The record that has that key; NULL if it is none of the slot's. */
struct slot_record *slot_find(const struct slot *slot, const struct rowkey *key);

/* Whether that hospital may have another record there. */
bool slot_has_room(const struct slot *slot, const struct hospital_key *hospital);

/* A record with no version yet; give it one. There must be room. Other records may move. */
struct slot_record *slot_add_record(struct slot *slot, const struct hospital_key *hospital);

/* Adds the next version, with the chart's author, time and source, and returns it for flags, a
 * link or other sources. Of `entry` it takes the date's form, body, notes and extra, which are
 * borrowed until the slot is stored. Without one, the version is a void. */
struct row *slot_append(struct slot *slot, struct slot_record *record, const struct entry *entry,
                        uint32_t spelling, struct bytes reason);

/* Appends a version that is stored under `key`, with its own author, time, sources and link. */
MUST_CHECK enum status slot_append_copy(struct slot *slot, struct slot_record *record,
                                        const struct rowkey *key, const struct row *row,
                                        uint32_t spelling, struct row **copy, struct error *err);

/* A stored version as an entry without its identity, to append again here or in another slot. */
MUST_CHECK enum status slot_entry_of(struct slot *slot, const struct slot_record *record,
                                     const struct row *row, struct entry *entry, struct error *err);

/* Whether a version holds the entry's values. Identity, `extra` and what the writer adds to an
 * event take no part. */
MUST_CHECK enum status slot_holds(struct slot *slot, const struct slot_record *record,
                                  const struct row *row, const struct entry *entry, bool *holds,
                                  struct error *err);

/* The record that has, or ever had, the entry's values (invariant 3). */
struct repeat {
    struct slot_record
        *record;   /* NULL if there is none. One that shows them comes first, then a live one */
    bool is_shown; /* its current version has them */
    bool is_own;   /* some such record was sent as the entry's hospital */
};

/* With `credit`, it counts the chart's source among the senders of each version that has them,
 * in the records that were sent as the entry's hospital. */
MUST_CHECK enum status slot_find_repeat(struct slot *slot, const struct entry *entry, bool credit,
                                        struct repeat *repeat, struct error *err);

/* The live record with the entry's `identifier`; NULL if there is none, or the entry has none. */
MUST_CHECK enum status slot_find_identified(struct slot *slot, const struct entry *entry,
                                            struct slot_record **found, struct error *err);

/* Makes `outcome` a conflict between `entry` and the record's current version. */
MUST_CHECK enum status slot_conflict(struct slot *slot, const struct slot_record *record,
                                     const struct entry *entry, struct outcome *outcome,
                                     struct error *err);

/* Makes `outcome` say `kind` of the record as it now stands. */
void slot_report(const struct slot *slot, const struct slot_record *record, enum outcome_kind kind,
                 struct outcome *outcome);

void slot_add_source(struct slot *slot, struct version *version, uint64_t source);
#endif
