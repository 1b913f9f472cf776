/* scope.h: what a caller may read and write, as one value.
 *
 * Admission makes it from the caller's token (api/roles.h), and nothing widens it afterwards. The
 * writer and the scan enforce it themselves, so no route can forget to. It holds nothing that needs
 * freeing, so a job may keep a copy after its request has ended.
 */
#ifndef RECORDS_SCOPE_H
#define RECORDS_SCOPE_H
#include "base/buffer.h"
#include "base/decoder.h"
#include "records/hierarchy.h"

enum capability {
    CAN_READ = 1,          /* its hospitals' records, less what its mask hides */
    CAN_EDIT = 2,          /* write, correct and void them, and read them whole */
    CAN_SEND_READINGS = 4, /* add home readings of its one patient there, and learn nothing back */
    CAN_READ_SHARED = 8,   /* other hospitals' records of any patient whom it has enrolled */
    CAN_READ_MANAGED = 16, /* those of a patient whom it manages now (records/management.h) */
    CAN_MANAGE = 32,       /* indexes, and every hospital's imports */
};

enum field_mask {
    MASK_NONE,
    MASK_ANONYMOUS, /* nothing that names a person, and no text that someone typed */
};

enum { AUTHOR_LOCAL = 0 }; /* a command run by the owner of the data folder, or the server itself */

/* A zeroed scope may do nothing. */
struct scope {
    unsigned capabilities;
    enum field_mask mask;
    uint32_t author; /* its token's number, or AUTHOR_LOCAL */
    uint32_t
        cursor_tag; /* with the author, what its cursors are bound to; not sent between nodes */
    struct patient_key patient; /* for CAN_SEND_READINGS */

    bool has_every_hospital; /* or else `hospital`, and all that it covers in `hierarchy` */
    struct hospital_key hospital;
    const struct hierarchy *hierarchy;
};

/* For work that no caller asked for, such as finishing an erasure after a restart. */
#define SCOPE_OF_SERVER                                                              \
    {                                                                                \
        .capabilities = CAN_READ | CAN_EDIT | CAN_MANAGE, .has_every_hospital = true \
    }

static inline bool scope_can(const struct scope *scope, enum capability capability)
{
    return scope->capabilities & capability;
}

static inline void scope_give_up(struct scope *scope, enum capability capability)
{
    scope->capabilities &= ~(unsigned)capability;
}

/* Leaves it only its own hospitals' records, whichever patient a query names. */
static inline void scope_keep_to_own(struct scope *scope)
{
    scope->capabilities &= ~(unsigned)(CAN_READ_SHARED | CAN_READ_MANAGED);
}

static inline bool scope_may_share(const struct scope *scope)
{
    return scope->capabilities & (CAN_READ_SHARED | CAN_READ_MANAGED);
}

static inline bool scope_is_anonymous(const struct scope *scope)
{
    return scope->mask == MASK_ANONYMOUS;
}

static inline bool scope_covers(const struct scope *scope, const struct hospital_key *hospital)
{
    if (scope->has_every_hospital || hospital_key_equal(&scope->hospital, hospital))
        return true;
    /* A device belongs to one hospital, and not to those below it. */
    if (scope_can(scope, CAN_SEND_READINGS))
        return hierarchy_is_part_of(scope->hierarchy, hospital,
                                    hierarchy_join_root(scope->hierarchy, &scope->hospital));
    return hierarchy_covers(scope->hierarchy, &scope->hospital, hospital);
}

/* Whether records and spellings of that hospital are the caller's to change and to read whole. */
static inline bool scope_owns(const struct scope *scope, const struct hospital_key *hospital)
{
    return scope_can(scope, CAN_EDIT) && scope_covers(scope, hospital);
}

/* For messages between nodes, and for an import that waits. One that an earlier version stored may
 * have no hospital, or all of a join.
 *
 *     capabilities | mask | author | patient 16 | has every hospital 1 | hospital 6, sized */
void scope_write(const struct scope *scope, struct buffer *out);
void scope_read(struct decoder *in, const struct hierarchy *hierarchy, struct scope *scope);
#endif
