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
    bool left = (current->flags & (ROW_MOVED | ROW_SHARED)) == ROW_MOVED &&
                memcmp(&current->link, key, SLOT_BYTES) != 0;
    return left ? &current->link : NULL;
}

const struct rowkey *move_origin(const struct row *row)
{
    return (row->flags & (ROW_LINKED | ROW_VOIDED)) == ROW_LINKED ? &row->link : NULL;
}

static bool tie_came_from(const struct tie *tie, const struct rowkey *key)
{
    for (size_t i = 0; i < tie->count; i++) {
        const struct rowkey *origin = move_origin(&tie->versions[i].row);
        if (origin && !memcmp(origin, key, sizeof *key))
            return true;
    }
    return false;
}

bool tie_is_folded(const struct slot *slot, const struct tie *tie)
{
    const struct row *current = tie_current(tie);
    struct rowkey key = slot_rowkey(slot, tie);
    return current->flags & ROW_MOVED && !move_destination(&key, current);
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
    leave_for(slot, tie, slot_rowkey(slot, twin),
              hospital_key_equal(&tie->hospital, &twin->hospital) ? 0 : ROW_SHARED);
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

const struct row *tie_values(const struct tie *tie)
{
    const struct row *row = tie_standing(tie);
    return row && !(row->flags & ROW_VOIDED) ? row : NULL;
}

enum status tie_ever_held(struct slot *slot, const struct tie *tie, const struct entry *entry,
                          bool *held, struct error *err)
{
    *held = false;
    for (size_t i = 0; !*held && i < tie->count; i++) {
        const struct row *row = &tie->versions[i].row;
        if (stands(row) && slot_holds(slot, tie, row, entry, held, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

/* Which records count as a twin if they once had the values. One of another hospital that shows
 * them always does. */
enum twins { TWINS_ANY, TWINS_STORED /* not brought by this job */, TWINS_SHOWN };

/* Finds a record, not itself folded, that has the entry's values. */
static enum status find_twin(struct slot *slot, const struct entry *entry, enum twins twins,
                             struct tie **twin, struct error *err)
{
    *twin = NULL;
    for (size_t i = 0; !*twin && i < slot->count; i++) {
        struct tie *tie = &slot->ties[i];
        bool holds = false;
        enum status st = ST_OK;
        if (tie_is_folded(slot, tie))
            continue;
        if (twins == TWINS_ANY || (twins == TWINS_STORED && tie->count == tie->stored_count))
            st = tie_ever_held(slot, tie, entry, &holds, err);
        else if (twins == TWINS_SHOWN || !hospital_key_equal(&tie->hospital, &entry->key.hospital))
            st = slot_holds(slot, tie, tie_current(tie), entry, &holds, err);
        if (st != ST_OK)
            return st;
        *twin = holds ? tie : NULL;
    }
    return ST_OK;
}

/* The record that was moved into the slot from that key; NULL if there is none. */
static struct tie *find_arrival(const struct slot *slot, const struct rowkey *from)
{
    for (size_t i = 0; i < slot->count; i++)
        if (tie_came_from(&slot->ties[i], from) && !tie_is_folded(slot, &slot->ties[i]))
            return &slot->ties[i];
    return NULL;
}

static enum status unfold(struct slot *slot, struct tie *tie, uint32_t flags, struct error *err)
{
    const struct row *current = tie_current(tie);
    struct tie *linked = slot_find(slot, &current->link);
    struct tie *twin = linked ? linked : find_arrival(slot, &current->link);
    struct entry entry;
    bool held = false;
    if (slot_entry_of(slot, tie, tie_values(tie), &entry, err) != ST_OK ||
        (twin && tie_ever_held(slot, twin, &entry, &held, err) != ST_OK))
        return err->status;
    if (held && linked)
        return ST_OK;
    /* A record that was shown before a join is not hidden after it by another's old version. */
    enum twins twins = current->flags & ROW_SHARED ? TWINS_SHOWN : TWINS_ANY;
    if (!held && find_twin(slot, &entry, twins, &twin, err) != ST_OK)
        return err->status;
    if (!twin)
        return tie_restore(slot, tie, flags, err);
    tie_fold(slot, tie, twin);
    return ST_OK;
}

enum status slot_unfold(struct slot *slot, uint32_t flags, struct error *err)
{
    for (size_t i = 0; i < slot->count; i++) {
        struct tie *tie = &slot->ties[i];
        if (tie_is_folded(slot, tie) && tie_values(tie) && unfold(slot, tie, flags, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static const struct hospital_key *new_hospital(const struct move *move, const struct tie *tie)
{
    return move->hospital ? move->hospital : &tie->hospital;
}

/* The tie that this record once left for where it is now; NULL if it was never in `to`. */
static struct tie *former_room(const struct move *move, const struct tie *tie)
{
    struct rowkey key = slot_rowkey(move->from, tie);
    for (size_t i = 0; i < move->to->count; i++) {
        struct tie *room = &move->to->ties[i];
        struct rowkey room_key = slot_rowkey(move->to, room);
        const struct rowkey *went = move_destination(&room_key, tie_current(room));
        if (went && bytes_equal(KEY_BYTES(went), KEY_BYTES(&key)) &&
            hospital_key_equal(&room->hospital, new_hospital(move, tie)))
            return room;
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
        chart_spelling_from(move->to->chart, &room->hospital, identity,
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
    const struct row *values = tie_values(tie);
    struct rowkey old_key = slot_rowkey(move->from, tie);
    struct entry entry;
    struct tie *twin = NULL;
    if (values && (slot_entry_of(move->from, tie, values, &entry, err) != ST_OK ||
                   find_twin(move->to, &entry, gives_way(move, tie) ? TWINS_ANY : TWINS_STORED,
                             &twin, err) != ST_OK))
        return err->status;
    struct rowkey twin_key = twin ? slot_rowkey(move->to, twin) : old_key;
    struct tie *room = former_room(move, tie);
    if (!room && !slot_has_room(move->to, new_hospital(move, tie)))
        return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
    if (!room)
        room = slot_add_tie(move->to, new_hospital(move, tie));

    for (struct version *version = tie->versions; version < tie->versions + tie->count; version++) {
        if (stands(&version->row) &&
            copy_version(move, &old_key, &version->row, room, err) != ST_OK)
            return err->status;
    }
    if (twin)
        tie_fold(move->to, room, slot_find(move->to, &twin_key));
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
