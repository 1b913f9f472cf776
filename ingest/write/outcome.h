/* outcome.h: how records are written, and what became of each. */
#ifndef INGEST_WRITE_OUTCOME_H
#define INGEST_WRITE_OUTCOME_H
#include "index/database.h"
#include "records/scope.h"
#include "schema/record.h"

struct finding;

/* What to do with a record that differs from one stored under the same key. */
enum on_conflict { ON_CONFLICT_DEFAULT, ON_CONFLICT_REJECT, ON_CONFLICT_CORRECT, ON_CONFLICT_KEEP };

struct write_options {
    struct scope scope;
    enum on_conflict on_conflict; /* the default is each dataset's own */
    uint64_t source;              /* an import's number, or SOURCE_DIRECT */
    struct bytes reason;          /* kept with each correction; borrowed */
    bool brings_file;             /* without it, an attachment's record can only be a duplicate */
    bool is_resumed; /* an earlier run of this import may have stored some of these records */
    bool is_brief; /* a transaction that meets very many stored versions gives up; not sent between
                      nodes */
};

/* A device may correct nothing, whatever it asks. */
static inline bool write_options_correct(const struct write_options *options)
{
    return options->on_conflict == ON_CONFLICT_CORRECT &&
           !scope_can(&options->scope, CAN_SEND_READINGS);
}

enum outcome_kind {
    OUTCOME_CREATED,
    OUTCOME_DUPLICATE,
    OUTCOME_CORRECTED,
    OUTCOME_UPDATED, /* a duplicate that changed the patient's details (resend.h) */
    OUTCOME_CONFLICT,
    OUTCOME_REFUSED,
};

/* What the sender of a record should know, beyond what the normaliser found. */
enum write_warning {
    WARNING_NAME_DIFFERS = 1, /* from every name of that patient which the caller may read */
    WARNING_SUPERSEDED = 2,   /* it equals a version that has since been corrected or voided */
    WARNING_NO_PRESSURE = 4,
    WARNING_HALF_PRESSURE = 8,
    WARNING_AFTER_DEATH = 16,
    WARNING_DETAILS_IGNORED = 32, /* a device sent a name, or another of the patient's details */
    WARNING_EXTRA_IGNORED = 64,   /* a duplicate has other unknown columns than what is stored */
    WARNING_NOT_IN_FORCE = 128,   /* it is an event that is pending or declined */
};

#define PLACE_NONE UINT64_MAX
#define SUPERSEDED_MESSAGE "not stored: this was superseded when its record was corrected or voided"
#define SUPERSEDED_HINT "To bring it back, restore that version of the record."

struct outcome {
    uint64_t place; /* as given with the record */
    enum outcome_kind kind;
    uint32_t version;           /* the current one */
    struct rowkey key;          /* of the record that it made or met; only the slot, if refused */
    uint8_t warnings;           /* of enum write_warning */
    const char *refusal;        /* refused: why, in a line that outcome.c lists */
    uint64_t other_place;       /* conflict: the other record's, if it came in the same write */
    struct field_set differing; /* conflict: the fields that differ */
};

const char *outcome_name(enum outcome_kind kind); /* "created", and so on */

/* It is then a duplicate or, if it was sent as a correction, a conflict. */
static inline bool outcome_is_superseded(const struct outcome *outcome)
{
    return outcome->warnings & WARNING_SUPERSEDED;
}

/* Gives the warnings of a record that stands, one by one, and then NULL. Start with `*at` 0. */
const struct finding *outcome_next_warning(const struct outcome *outcome, unsigned *at);

/* For messages between nodes. A reason that is read is borrowed from the message.
 *
 *     options  caller | on_conflict 1 | brings file 1 | resumed 1 | source | reason, sized
 *     outcome  kind 1 | hospital 6 | record 1 | warnings 1 | version | refusal 1? |
 *              other place, differing?
 *
 * An outcome travels without its place, patient, item and time, which the reader has. */
void write_options_write(const struct write_options *options, struct buffer *out);
void write_options_read(struct decoder *in, const struct database *db,
                        struct write_options *options);
void outcome_write(const struct outcome *outcome, struct buffer *out);
void outcome_read(struct decoder *in, struct outcome *outcome);
#endif
