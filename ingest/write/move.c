#include "ingest/write/move.h"

#include "ingest/write/claims.h"

static bool stands(const struct row *row)
{
    return row->sources.len > 0;
}

const struct row *slot_record_standing(const struct slot_record *record)
{
    for (size_t i = record->count; i--;)
        if (stands(&record->versions[i].row))
            return &record->versions[i].row;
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

static bool slot_record_came_from(const struct slot_record *record, const struct rowkey *key)
{
    for (size_t i = 0; i < record->count; i++) {
        const struct rowkey *origin = move_origin(&record->versions[i].row);
        if (origin && !memcmp(origin, key, sizeof *key))
            return true;
    }
    return false;
}

bool slot_record_is_folded(const struct slot *slot, const struct slot_record *record)
{
    const struct row *current = current_row(record);
    struct rowkey key = slot_rowkey(slot, record);
    return current->flags & ROW_MOVED && !move_destination(&key, current);
}

static struct row *append_void(struct slot *slot, struct slot_record *record)
{
    struct row *row = slot_append(slot, record, NULL, current_row(record)->spelling,
                                  slot->chart->options->reason);
    row->sources = BYTES_NONE;
    return row;
}

static void leave_for(struct slot *slot, struct slot_record *record, struct rowkey destination,
                      uint32_t flags)
{
    struct row *row = append_void(slot, record);
    row->flags |= ROW_MOVED | ROW_LINKED | flags;
    row->link = destination;
}

void slot_record_depart(struct slot *slot, struct slot_record *record, struct rowkey destination,
                        uint32_t flags)
{
    for (struct version *version = record->versions; version < record->versions + record->count;
         version++) {
        if (!stands(&version->row))
            continue;
        version->row.sources = BYTES_NONE;
        version->row.flags |= ROW_WITHDRAWN;
        version->changed = true;
    }
    leave_for(slot, record, destination, flags);
}

void slot_record_fold(struct slot *slot, struct slot_record *record, const struct slot_record *twin)
{
    leave_for(slot, record, slot_rowkey(slot, twin),
              hospital_key_equal(&record->hospital, &twin->hospital) ? 0 : ROW_SHARED);
}

enum status slot_record_restore(struct slot *slot, struct slot_record *record, uint32_t flags,
                                struct error *err)
{
    const struct row *standing = slot_record_standing(record);
    if (!standing || standing->flags & ROW_VOIDED) {
        if (slot_record_is_live(record))
            append_void(slot, record)->flags |= flags;
        return ST_OK;
    }
    struct row original = *standing;
    struct entry entry;
    uint32_t spelling = 0;
    if (slot_entry_of(slot, record, &original, &entry, err) != ST_OK ||
        chart_standing_spelling(slot->chart, &original, &spelling, err) != ST_OK)
        return err->status;
    struct row *copy = slot_append(slot, record, &entry, spelling, slot->chart->options->reason);
    copy->sources = original.sources;
    return ST_OK;
}

const struct row *slot_record_values(const struct slot_record *record)
{
    const struct row *row = slot_record_standing(record);
    return row && !(row->flags & ROW_VOIDED) ? row : NULL;
}

enum status slot_record_ever_held(struct slot *slot, const struct slot_record *record,
                                  const struct entry *entry, bool *held, struct error *err)
{
    *held = false;
    for (size_t i = 0; !*held && i < record->count; i++) {
        const struct row *row = &record->versions[i].row;
        if (stands(row) && slot_holds(slot, record, row, entry, held, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

/* Which records count as a twin if they once had the values. One of another hospital that shows
 * them always does. */
enum twins {
    TWINS_ANY,
    TWINS_LIVE,
    TWINS_STORED /* and live, and not brought by this transaction */,
    TWINS_SHOWN
};

/* Finds a record, not itself folded, that has the entry's values. A live one comes first, and only
 * TWINS_ANY takes a voided one, which would hide the record. */
static enum status find_twin(struct slot *slot, const struct entry *entry, enum twins twins,
                             struct slot_record **twin, struct error *err)
{
    *twin = NULL;
    for (size_t i = 0; !(*twin && slot_record_is_live(*twin)) && i < slot->count; i++) {
        struct slot_record *record = &slot->records[i];
        bool holds = false;
        enum status st = ST_OK;
        if (slot_record_is_folded(slot, record))
            continue;
        if (!slot_record_is_live(record) && (twins != TWINS_ANY || *twin))
            continue;
        if (twins == TWINS_ANY || twins == TWINS_LIVE ||
            (twins == TWINS_STORED && record->count == record->stored_count))
            st = slot_record_ever_held(slot, record, entry, &holds, err);
        else if (twins == TWINS_SHOWN ||
                 !hospital_key_equal(&record->hospital, &entry->key.hospital))
            st = slot_holds(slot, record, current_row(record), entry, &holds, err);
        if (st != ST_OK)
            return st;
        *twin = holds ? record : *twin;
    }
    return ST_OK;
}

/* The record that was moved into the slot from that key; NULL if there is none. */
static struct slot_record *find_arrival(const struct slot *slot, const struct rowkey *from)
{
    for (size_t i = 0; i < slot->count; i++)
        if (slot_record_came_from(&slot->records[i], from) &&
            !slot_record_is_folded(slot, &slot->records[i]))
            return &slot->records[i];
    return NULL;
}

static enum status unfold(struct slot *slot, struct slot_record *record, uint32_t flags,
                          struct error *err)
{
    const struct row *current = current_row(record);
    struct slot_record *linked = slot_find(slot, &current->link);
    struct slot_record *twin = linked ? linked : find_arrival(slot, &current->link);
    struct entry entry;
    bool held = false;
    if (slot_entry_of(slot, record, slot_record_values(record), &entry, err) != ST_OK ||
        (twin && slot_record_ever_held(slot, twin, &entry, &held, err) != ST_OK))
        return err->status;
    if (held && linked)
        return ST_OK;
    /* A record that was shown before a join is not hidden after it by another's old version. */
    enum twins twins = current->flags & ROW_SHARED ? TWINS_SHOWN : TWINS_ANY;
    if (!held && find_twin(slot, &entry, twins, &twin, err) != ST_OK)
        return err->status;
    if (!twin)
        return slot_record_restore(slot, record, flags, err);
    slot_record_fold(slot, record, twin);
    return ST_OK;
}

enum status slot_unfold(struct slot *slot, uint32_t flags, struct error *err)
{
    for (size_t i = 0; i < slot->count; i++) {
        struct slot_record *record = &slot->records[i];
        if (slot_record_is_folded(slot, record) && slot_record_values(record) &&
            unfold(slot, record, flags, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static const struct hospital_key *new_hospital(const struct move *move,
                                               const struct slot_record *record)
{
    return move->hospital ? move->hospital : &record->hospital;
}

/* The record that this record once left for where it is now; NULL if it was never in `to`. */
static struct slot_record *former_room(const struct move *move, const struct slot_record *record)
{
    struct rowkey key = slot_rowkey(move->from, record);
    for (size_t i = 0; i < move->to->count; i++) {
        struct slot_record *room = &move->to->records[i];
        struct rowkey room_key = slot_rowkey(move->to, room);
        const struct rowkey *went = move_destination(&room_key, current_row(room));
        if (went && bytes_equal(KEY_BYTES(went), KEY_BYTES(&key)) &&
            hospital_key_equal(&room->hospital, new_hospital(move, record)))
            return room;
    }
    return NULL;
}

/* Whether the record gives way to a twin that moves with it. One that is going back does if it was
 * folded when it left, so that the same one of the two is shown as before. */
static bool gives_way(const struct move *move, const struct slot_record *record)
{
    const struct slot_record *room = former_room(move, record);
    if (room && !(current_row(room)->flags & ROW_BY_UNDO))
        return room->versions[room->count - 2].row.flags & ROW_MOVED;
    return slot_record_is_folded(move->from, record);
}

/* A record goes beneath a voided twin only if it is beneath one now. Its own twin may be missing,
 * because an unjoin has yet to reach the slot. */
static enum twins twins_for(const struct move *move, const struct slot_record *record)
{
    if (!gives_way(move, record))
        return TWINS_STORED;
    if (!slot_record_is_folded(move->from, record))
        return TWINS_LIVE;
    const struct row *current = current_row(record);
    const struct slot_record *twin = slot_find(move->from, &current->link);
    return current->flags & ROW_SHARED && (!twin || slot_record_is_live(twin)) ? TWINS_LIVE
                                                                               : TWINS_ANY;
}

/* A spelling is bound to its hospital, so it is made anew. */
static enum status copy_version(struct move *move, const struct rowkey *old_key,
                                const struct row *row, struct slot_record *room, struct error *err)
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

static enum status move_record(struct move *move, struct slot_record *record, struct error *err)
{
    const struct row *values = slot_record_values(record);
    struct rowkey old_key = slot_rowkey(move->from, record);
    struct entry entry;
    struct slot_record *twin = NULL;
    if (values && (slot_entry_of(move->from, record, values, &entry, err) != ST_OK ||
                   find_twin(move->to, &entry, twins_for(move, record), &twin, err) != ST_OK))
        return err->status;
    struct rowkey twin_key = twin ? slot_rowkey(move->to, twin) : old_key;
    struct slot_record *room = former_room(move, record);
    if (!room && !slot_has_room(move->to, new_hospital(move, record)))
        return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
    if (!room)
        room = slot_add_record(move->to, new_hospital(move, record));

    for (struct version *version = record->versions; version < record->versions + record->count;
         version++) {
        bool stays = move->chosen && version->row.flags & ROW_BY_MERGE;
        if (stands(&version->row) && !stays &&
            copy_version(move, &old_key, &version->row, room, err) != ST_OK)
            return err->status;
    }
    if (!move->chosen && claims_judge_merged(move->from->chart, move->to, room, err) != ST_OK)
        return err->status;
    if (twin)
        slot_record_fold(move->to, room, slot_find(move->to, &twin_key));
    slot_record_depart(move->from, record, slot_rowkey(move->to, room), move->flags);
    move->folded += twin != NULL;
    move->moved += values && !twin;
    return ST_OK;
}

enum status move_records(struct move *move, struct error *err)
{
    struct slot *from = move->from;
    bool occupied = false;
    for (size_t i = 0; i < move->to->count; i++)
        occupied |= slot_record_is_live(&move->to->records[i]);
    /* Those that give way go last, so that each finds its twin there. */
    for (int last = 0; last <= 1; last++) {
        for (size_t i = 0; i < from->count; i++) {
            struct slot_record *record = &from->records[i];
            if ((!move->chosen || move->chosen[i]) && slot_record_standing(record) &&
                gives_way(move, record) == last && move_record(move, record, err) != ST_OK)
                return err->status;
        }
    }
    move->conflicting = occupied ? move->moved : 0;
    return slot_unfold(from, 0, err);
}
