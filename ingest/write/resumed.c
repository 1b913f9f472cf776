#include "ingest/write/resumed.h"

/* A version's first source made it, and the others repeated it. */
static bool was_made_by(const struct row *row, uint64_t source)
{
    struct decoder in = decoder_of(row->sources);
    return in.left && decode_varint(&in) == source;
}

enum status replay_entry(struct slot *slot, const struct entry *entry, struct repeat *repeat,
                         enum outcome_kind *kind, struct error *err)
{
    struct slot_record *record = repeat->record;
    if (!record)
        return ST_OK;
    size_t next = record->replayed;
    while (next < record->stored_count &&
           !was_made_by(&record->versions[next].row, slot->chart->options->source))
        next++;
    if (next == record->stored_count)
        return ST_OK;
    bool made_it = false;
    if (slot_holds(slot, record, &record->versions[next].row, entry, &made_it, err) != ST_OK)
        return err->status;
    if (!made_it)
        return next ? slot_holds(slot, record, &record->versions[next - 1].row, entry,
                                 &repeat->is_shown, err)
                    : ST_OK;
    *kind = next ? OUTCOME_CORRECTED : OUTCOME_CREATED;
    repeat->is_shown = true;
    record->replayed = next + 1;
    record->place = entry->place;
    return ST_OK;
}
