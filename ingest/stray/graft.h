/* graft.h: giving a slot the versions that a stray copy's slot has and it lacks.
 *
 * A record's *lineage* is the versions that somebody sent and that still stand
 * (ingest/write/move.h). What an undo or a move wrote is left out, since the catalogue calls for it
 * on both sides.
 *
 * Two lineages are followed for as long as their values agree. If the cluster's ends first, it is
 * given the rest. If they part, the stray one goes on in whichever record has its next values, or
 * else in a new one. So no version is stored twice, and none is put over one that it never saw.
 */
#ifndef INGEST_STRAY_GRAFT_H
#define INGEST_STRAY_GRAFT_H
#include "ingest/stray/rulings.h"
#include "ingest/write/move.h"

/* The slots are loaded, and the caller stores `to`. */
struct graft {
    struct rulings *rulings;
    struct slot *from, *to;
    bool chosen[SLOT_MAX_TIES]; /* for each tie of `from` */
};

/* ST_CONFLICT or ST_TOO_LARGE if the slot or the patient has no room for what is lacking. */
MUST_CHECK enum status graft_records(struct graft *graft, struct error *err);

/* Moves one of the cluster's own records as move_records does, unless some of its versions are
 * there already. Then it grafts on the rest. The caller stores both slots. */
MUST_CHECK enum status graft_move(struct rulings *rulings, struct move *move, struct tie *tie,
                                  struct error *err);

/* The cluster's tie that began as the stray one at `position` did, in slots of one key; or NULL. */
struct tie *graft_kin(const struct slot *stray, size_t position, const struct slot *slot);
#endif
