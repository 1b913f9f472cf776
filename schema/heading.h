/* heading.h: from the name over a column, or of a JSON member, to what it holds. */
#ifndef SCHEMA_HEADING_H
#define SCHEMA_HEADING_H
#include "schema/dataset.h"

enum heading_kind {
    HEADING_UNKNOWN,
    HEADING_VALUE,     /* the field, or its member */
    HEADING_USAGE,     /* how often and how much of one drug */
    HEADING_TICK,      /* yes or no, for one of the field's codes */
    HEADING_ZONE,      /* the zone of the row's time */
    HEADING_AMBIGUOUS, /* vendors use it for different things */
    HEADING_PLAIN,     /* such as "current": it adds nothing to the heading above it */
};

/* Set in the rank of a heading that was understood only by leaving a part of it out. */
enum { HEADING_RANK_PARTIAL = 1 << 16 };

struct heading {
    enum heading_kind kind;
    const struct field *field, *member;
    size_t code;             /* HEADING_TICK's position in the code table */
    unsigned entry;          /* the 2 of "drug name 2"; 0 if there is no number */
    const struct term *unit; /* NULL for the field's own */
    bool is_joint;           /* it covers a second field too, as "blood pressure" does */
    unsigned rank;           /* among columns for one field, only those of least rank are read */
};

/* `text` without case, width, spaces or punctuation. Held by the arena. */
struct bytes heading_key(struct bytes text, struct arena *arena);

const struct term *terms_find(const struct terms *terms, struct bytes key); /* NULL if absent */

/* Whether an upper heading, such as 基本信息, leaves those under it to mean what they say. */
bool heading_is_neutral(struct bytes upper, struct arena *arena);

/* `upper` is the heading above `text`, if there is one. A heading means what its whole path says,
 * and a path may also be written in one cell, with spaces. */
struct heading heading_find(const struct dataset *dataset, struct bytes upper, struct bytes text,
                            struct arena *arena);

/* Whether it means one thing, so that its column can be read. */
static inline bool heading_is_read(const struct heading *heading)
{
    return heading->kind && heading->kind != HEADING_AMBIGUOUS;
}
#endif
