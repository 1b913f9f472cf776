/* outcome.h: how records are written, and what became of each. */
#ifndef INGEST_OUTCOME_H
#define INGEST_OUTCOME_H
#include "schema/record.h"
#include "store/caller.h"

/* What to do with a record that differs from one stored under the same key. */
enum on_conflict { ON_CONFLICT_DEFAULT, ON_CONFLICT_REJECT, ON_CONFLICT_CORRECT, ON_CONFLICT_KEEP };

struct write_options {
    struct caller caller;
    enum on_conflict on_conflict; /* the default is each dataset's own */
    uint64_t source;              /* an import's number, or SOURCE_DIRECT */
    struct bytes reason;          /* kept with each correction; borrowed */
    bool brings_file;             /* without it, an attachment's record can only be a duplicate */
};

enum outcome_kind {
    OUTCOME_CREATED,
    OUTCOME_DUPLICATE,
    OUTCOME_CORRECTED,
    OUTCOME_CONFLICT,
    OUTCOME_REFUSED,
};

#define PLACE_NONE UINT64_MAX
#define NAME_DIFFERS_MESSAGE "the name differs from the one that this patient already has"

struct outcome {
    uint64_t place; /* as given with the record */
    enum outcome_kind kind;
    uint32_t version;           /* the current one */
    struct rowkey key;          /* of the record that it made or met; only the slot, if refused */
    bool name_differs;          /* from every name of that patient which the caller may read */
    const char *refusal;        /* refused: why, in a line that outcome.c lists */
    uint64_t other_place;       /* conflict: the other record's, if it came in the same write */
    struct field_set differing; /* conflict: the fields that differ */
};

const char *outcome_name(enum outcome_kind kind); /* "created", and so on */

/* For messages between nodes. A reason that is read is borrowed from the message.
 *
 *     options  caller | on_conflict 1 | brings file 1 | source | reason, sized
 *     outcome  kind 1 | tie 1 | name differs 1 | version | refusal 1? | other place, differing?
 *
 * An outcome travels without its place and slot, which the reader has. */
void write_options_write(const struct write_options *options, struct buffer *out);
void write_options_read(struct decoder *in, struct write_options *options);
void outcome_write(const struct outcome *outcome, struct buffer *out);
void outcome_read(struct decoder *in, struct outcome *outcome);
#endif
