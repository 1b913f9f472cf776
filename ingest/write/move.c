#include "ingest/write/move.h"

static bool stands(const struct row *row)
{
    return row->sources.len > 0;
}

const struct row *tie_standing(const struct tie *tie)
{
    for (size_t i = tie->count; i--;)
        if (stands(&tie->versions[i].row))
            return &tie->versions[i].row;
    return NULL;
}

const struct rowkey *move_destination(const struct rowkey *key, const struct row *current)
{
    bool left = current->flags & ROW_MOVED && memcmp(&current->link, key, SLOT_BYTES) != 0;
    return left ? &current->link : NULL;
}

bool tie_is_folded(const struct slot *slot, const struct tie *tie)
{
    const struct row *current = tie_current(tie);
    return current->flags & ROW_MOVED && !move_destination(&slot->key, current);
}

static struct row *append_void(struct slot *slot, struct tie *tie)
{
    struct row *row =
        slot_append(slot, tie, NULL, tie_current(tie)->spelling, slot->chart->options->reason);
    row->sources = BYTES_NONE;
    return row;
}

static void leave_for(struct slot *slot, struct tie *tie, struct rowkey destination, uint32_t flags)
{
    struct row *row = append_void(slot, tie);
    row->flags |= ROW_MOVED | ROW_LINKED | flags;
    row->link = destination;
}

void tie_depart(struct slot *slot, struct tie *tie, struct rowkey destination, uint32_t flags)
{
    for (struct version *version = tie->versions; version < tie->versions + tie->count; version++) {
        if (!stands(&version->row))
            continue;
        version->row.sources = BYTES_NONE;
        version->row.flags |= ROW_WITHDRAWN;
        version->changed = true;
    }
    leave_for(slot, tie, destination, flags);
}

void tie_fold(struct slot *slot, struct tie *tie, const struct tie *twin)
{
    leave_for(slot, tie, slot_rowkey(slot, twin), 0);
}

enum status tie_restore(struct slot *slot, struct tie *tie, uint32_t flags, struct error *err)
{
    const struct row *standing = tie_standing(tie);
    if (!standing || standing->flags & ROW_VOIDED) {
        if (tie_is_live(tie))
            append_void(slot, tie)->flags |= flags;
        return ST_OK;
    }
    struct row original = *standing;
    struct entry entry;
    uint32_t spelling = 0;
    if (slot_entry_of(slot, tie, &original, &entry, err) != ST_OK ||
        chart_standing_spelling(slot->chart, &original, &spelling, err) != ST_OK)
        return err->status;
    struct row *copy = slot_append(slot, tie, &entry, spelling, slot->chart->options->reason);
    copy->flags |= flags;
    copy->sources = original.sources;
    return ST_OK;
}

/* Finds a record, not itself folded, in which a version with the entry's values stands. With
 * `stored_only` it passes over those that this job has brought. */
static enum status find_twin(struct slot *slot, const struct entry *entry, bool stored_only,
                             struct tie **twin, struct error *err)
{
    *twin = NULL;
    for (struct tie *tie = slot->ties; !*twin && tie < slot->ties + slot->count; tie++) {
        if (tie_is_folded(slot, tie) || (stored_only && tie->count != tie->stored_count))
            continue;
        for (size_t i = 0; !*twin && i < tie->count; i++) {
            const struct row *row = &tie->versions[i].row;
            bool holds = false;
            if (stands(row) && slot_holds(slot, tie, row, entry, &holds, err) != ST_OK)
                return err->status;
            *twin = holds ? tie : NULL;
        }
    }
    return ST_OK;
}

/* NULL unless the record has values: it is live, or would be if it were not folded. */
static const struct row *standing_values(const struct tie *tie)
{
    const struct row *row = tie_standing(tie);
    return row && !(row->flags & ROW_VOIDED) ? row : NULL;
}

enum status slot_unfold(struct slot *slot, uint32_t flags, struct error *err)
{
    for (size_t i = 0; i < slot->count; i++) {
        struct tie *tie = &slot->ties[i];
        const struct row *row = tie_is_folded(slot, tie) ? standing_values(tie) : NULL;
        struct entry entry;
        struct tie *twin = NULL;
        if (row && (slot_entry_of(slot, tie, row, &entry, err) != ST_OK ||
                    find_twin(slot, &entry, false, &twin, err) != ST_OK ||
                    (!twin && tie_restore(slot, tie, flags, err) != ST_OK)))
            return err->status;
    }
    return ST_OK;
}

/* The tie that this record once left for where it is now; NULL if it was never in `to`. */
static struct tie *former_room(const struct move *move, const struct tie *tie)
{
    struct rowkey key = slot_rowkey(move->from, tie);
    for (size_t i = 0; i < move->to->count; i++) {
        const struct rowkey *went =
            move_destination(&move->to->key, tie_current(&move->to->ties[i]));
        if (went && bytes_equal(KEY_BYTES(went), KEY_BYTES(&key)))
            return &move->to->ties[i];
    }
    return NULL;
}

/* Whether the record gives way to a twin that moves with it. One that is going back does if it was
 * folded when it left, so that the same one of the two is shown as before. */
static bool gives_way(const struct move *move, const struct tie *tie)
{
    const struct tie *room = former_room(move, tie);
    if (room && !(tie_current(room)->flags & ROW_BY_UNDO))
        return room->versions[room->count - 2].row.flags & ROW_MOVED;
    return tie_is_folded(move->from, tie);
}

/* A spelling is bound to its hospital, so it is made anew. */
static enum status copy_version(struct move *move, const struct rowkey *old_key,
                                const struct row *row, struct tie *room, struct error *err)
{
    struct chart *old_chart = move->from->chart;
    struct row *copy = NULL;
    struct bytes identity = move->identity;
    uint32_t spelling = 0;
    uint32_t old_spelling = 0;
    if (chart_standing_spelling(old_chart, row, &old_spelling, err) != ST_OK ||
        (!identity.len && patient_identity(old_chart->vault, &old_chart->patient, old_spelling,
                                           &old_chart->arena, &identity, err) != ST_OK) ||
        chart_spelling_from(move->to->chart, &move->to->key.hospital, identity,
                            old_chart->patient.spellings[old_spelling].sources, &spelling,
                            err) != ST_OK ||
        slot_append_copy(move->to, room, old_key, row, spelling, &copy, err) != ST_OK)
        return err->status;
    /* A void's link says where the record went, and any other's where it came from. */
    if (!(row->flags & ROW_VOIDED)) {
        copy->flags |= ROW_LINKED;
        copy->link = *old_key;
    }
    return ST_OK;
}

static enum status move_record(struct move *move, struct tie *tie, struct error *err)
{
    const struct row *values = standing_values(tie);
    struct rowkey old_key = slot_rowkey(move->from, tie);
    struct entry entry;
    struct tie *twin = NULL;
    if (values && (slot_entry_of(move->from, tie, values, &entry, err) != ST_OK ||
                   find_twin(move->to, &entry, !gives_way(move, tie), &twin, err) != ST_OK))
        return err->status;
    struct rowkey twin_key = twin ? slot_rowkey(move->to, twin) : old_key;
    struct tie *room = former_room(move, tie);
    if (!room && move->to->count == SLOT_MAX_TIES)
        return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
    if (!room)
        room = slot_add_tie(move->to);

    for (struct version *version = tie->versions; version < tie->versions + tie->count; version++) {
        if (stands(&version->row) &&
            copy_version(move, &old_key, &version->row, room, err) != ST_OK)
            return err->status;
    }
    if (twin)
        leave_for(move->to, room, twin_key, 0);
    tie_depart(move->from, tie, slot_rowkey(move->to, room), move->flags);
    move->folded += twin != NULL;
    move->moved += values && !twin;
    return ST_OK;
}

enum status move_records(struct move *move, struct error *err)
{
    struct slot *from = move->from;
    bool occupied = false;
    for (size_t i = 0; i < move->to->count; i++)
        occupied |= tie_is_live(&move->to->ties[i]);
    /* Those that give way go last, so that each finds its twin there. */
    for (int last = 0; last <= 1; last++) {
        for (size_t i = 0; i < from->count; i++) {
            struct tie *tie = &from->ties[i];
            if ((!move->chosen || move->chosen[i]) && tie_standing(tie) &&
                gives_way(move, tie) == last && move_record(move, tie, err) != ST_OK)
                return err->status;
        }
    }
    move->conflicting = occupied ? move->moved : 0;
    return slot_unfold(from, 0, err);
}
