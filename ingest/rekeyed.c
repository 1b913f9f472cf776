#include "ingest/rekeyed.h"

#include "ingest/write/move.h"

/* Not the void left by the undo of an earlier join, the other way round. */
bool rekeyed_is_away(const struct rekeying *join, const struct rowkey *key, const struct row *row)
{
    const struct rowkey *went = move_destination(key, row);
    return went && !(row->flags & ROW_BY_UNDO) && hospital_key_equal(&key->hospital, &join->from) &&
           patient_key_equal(&went->patient, &key->patient) &&
           hospital_key_equal(&went->hospital, &join->into);
}

/* Where a correction or a move has taken the record; NULL if it is still here. */
static const struct rowkey *successor_of(const struct slot *slot, const struct slot_record *record)
{
    const struct row *current = current_row(record);
    bool has_left = !slot_record_is_live(record) && current->flags & ROW_LINKED &&
                    !slot_record_is_folded(slot, record);
    return has_left ? &current->link : NULL;
}

static enum status move_back(const struct rekeying *join, struct slot *from, const bool *chosen,
                             struct slot *to, struct error *err)
{
    struct move move = {
        .from = from, .to = to, .chosen = chosen, .hospital = &join->from, .flags = ROW_BY_UNDO};
    return move_records(&move, err) == ST_OK ? slot_store(from, err) : err->status;
}

enum status rekeyed_return_slot(const struct rekeying *join, struct slot *slot, struct slot *spare,
                                struct sweep_tally *tally, struct error *err)
{
    struct rowkey spare_key = slot->key;
    spare_key.hospital = join->into;
    if (slot_load(spare, slot->chart, &spare_key, err) != ST_OK)
        return err->status;
    bool *chosen = arena_zeroed(&spare->arena, spare->count + 1, sizeof *chosen);
    for (size_t i = 0; i < slot->count; i++) {
        const struct row *current = current_row(&slot->records[i]);
        struct rowkey key = slot_rowkey(slot, &slot->records[i]);
        const struct slot_record *taken =
            rekeyed_is_away(join, &key, current) ? slot_find(spare, &current->link) : NULL;
        if (taken && successor_of(spare, taken))
            sweep_name(tally, &key);
        else if (taken)
            chosen[taken - spare->records] = true;
    }
    return move_back(join, spare, chosen, slot, err);
}

/* One job, which brings back the last of the record's keys that is still the other hospital's. The
 * first goes last, so that the record is named again if this is interrupted. */
struct trace {
    const struct rekeying *join;
    const struct sweep *sweep;
    struct rowkey origin;
    bool is_done;

    struct chart chart;
    struct slot slot, other;
    struct map seen; /* the keys that the record has had */
    struct rowkey end, last_away;
    bool is_away;
};

static enum status load(struct trace *trace, const struct rowkey *key, struct slot_record **record,
                        struct error *err)
{
    chart_turn_to(&trace->chart, &key->patient);
    enum status st = slot_load(&trace->slot, &trace->chart, key, err);
    *record = slot_find(&trace->slot, key);
    return st;
}

/* A correction may also end at a record that was there already, which is not the same one. */
static bool came_from_seen(const struct trace *trace, const struct slot_record *record)
{
    for (size_t i = 0; i < record->count; i++) {
        const struct rowkey *earlier = move_origin(&record->versions[i].row);
        if (earlier && map_find(&trace->seen, KEY_BYTES(earlier)))
            return true;
    }
    return false;
}

static void see(struct trace *trace, const struct rowkey *key, const struct slot_record *record)
{
    map_add(&trace->seen, KEY_BYTES(key), NULL);
    for (size_t i = 0; i < record->count; i++) {
        const struct rowkey *earlier = move_origin(&record->versions[i].row);
        if (earlier)
            map_add(&trace->seen, KEY_BYTES(earlier), NULL);
    }
    trace->end = *key;
    if (hospital_key_equal(&key->hospital, &trace->join->into) && slot_record_standing(record)) {
        trace->last_away = *key;
        trace->is_away = true;
    }
}

static enum status follow(struct trace *trace, struct error *err)
{
    enum { MOST_KEYS = 1000 };
    struct rowkey key = trace->end = trace->origin;
    for (int count = 0; count < MOST_KEYS; count++) {
        struct slot_record *record = NULL;
        if (load(trace, &key, &record, err) != ST_OK)
            return err->status;
        if (!record || (count && !came_from_seen(trace, record)))
            break;
        see(trace, &key, record);
        if (!successor_of(&trace->slot, record))
            break;
        key = *successor_of(&trace->slot, record);
    }
    return ST_OK;
}

static enum status return_last(struct trace *trace, struct error *err)
{
    struct slot_record *record = NULL;
    struct rowkey key = trace->last_away;
    key.hospital = trace->join->from;
    if (load(trace, &trace->last_away, &record, err) != ST_OK ||
        slot_load(&trace->other, &trace->chart, &key, err) != ST_OK)
        return err->status;
    bool *chosen = arena_zeroed(&trace->slot.arena, trace->slot.count, sizeof *chosen);
    chosen[record - trace->slot.records] = true;
    if (move_back(trace->join, &trace->slot, chosen, &trace->other, err) != ST_OK)
        return err->status;
    return slot_store(&trace->other, err);
}

/* If the first key had nothing left to bring back, its void must cease to say that it is away. */
static enum status finish_origin(struct trace *trace, struct error *err)
{
    struct slot_record *record = NULL;
    trace->is_done = true;
    if (load(trace, &trace->origin, &record, err) != ST_OK)
        return err->status;
    if (record && rekeyed_is_away(trace->join, &trace->origin, current_row(record)))
        slot_record_depart(&trace->slot, record, trace->end, ROW_BY_UNDO);
    return slot_store(&trace->slot, err);
}

static enum status decide_return(void *context, struct txn *txn, struct error *err)
{
    struct trace *trace = context;
    trace->is_done = trace->is_away = false;
    chart_open(&trace->chart, trace->sweep->db, txn, &trace->sweep->options);
    enum status st = follow(trace, err);
    if (st == ST_OK)
        st = trace->is_away ? return_last(trace, err) : finish_origin(trace, err);
    chart_close(&trace->chart);
    map_free(&trace->seen);
    return st;
}

enum status rekeyed_return_named(const struct rekeying *join, const struct sweep *sweep,
                                 const struct rowkey *named, struct error *err)
{
    struct trace trace = {.join = join, .sweep = sweep, .origin = *named};
    enum status st = ST_OK;
    while (st == ST_OK && !trace.is_done)
        st = commit_run(sweep->db->store, decide_return, &trace, err);
    slot_free(&trace.slot);
    slot_free(&trace.other);
    return st;
}
