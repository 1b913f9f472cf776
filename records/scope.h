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
#include "store/keys.h"

enum capability {
    CAN_READ = 1,          /* its hospitals' records, less what its mask hides */
    CAN_EDIT = 2,          /* write, correct and void them, and read them whole */
    CAN_SEND_READINGS = 4, /* add home readings of its one patient there, and learn nothing back */
    CAN_READ_SHARED = 8,   /* other hospitals' records of a patient whom it has in its care */
    CAN_RANK_ACROSS = 16,  /* have its work lists heed a death that another hospital recorded */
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

    bool has_every_hospital; /* or else those that scope_set_hospitals gave */
    size_t hospital_count;
    struct hospital_key only_hospital;
    const struct hospital_key *several_hospitals;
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

static inline bool scope_is_anonymous(const struct scope *scope)
{
    return scope->mask == MASK_ANONYMOUS;
}

/* Limits it to those hospitals, which are copied and may be in any order. Each distinct set of
 * several is kept for as long as the process lasts. */
void scope_set_hospitals(struct scope *scope, const struct hospital_key *hospitals, size_t count);

/* `hospital_count` of them, in order, borrowed from `scope`. */
static inline const struct hospital_key *scope_hospitals(const struct scope *scope)
{
    return scope->hospital_count > 1 ? scope->several_hospitals : &scope->only_hospital;
}

static inline bool scope_covers(const struct scope *scope, const struct hospital_key *hospital)
{
    return scope->has_every_hospital ||
           hospital_keys_include(scope_hospitals(scope), scope->hospital_count, hospital);
}

/* Whether records and spellings of that hospital are the caller's to change and to read whole. */
static inline bool scope_owns(const struct scope *scope, const struct hospital_key *hospital)
{
    return scope_can(scope, CAN_EDIT) && scope_covers(scope, hospital);
}

/* For messages between nodes:
 *
 *     capabilities | mask | author | patient 16 | has every hospital 1 | hospitals 6 each, sized */
void scope_write(const struct scope *scope, struct buffer *out);
void scope_read(struct decoder *in, struct scope *scope);
#endif
