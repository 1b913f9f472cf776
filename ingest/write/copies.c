#include "ingest/write/copies.h"

#include "ingest/write/move.h"

static bool was_voided_with(const struct slot *slot, const struct slot_record *record,
                            const struct slot_record *shown)
{
    if (record->count < 2 || slot_record_is_live(record) || current_row(record)->flags & ROW_LINKED)
        return false;
    const struct row *before = &record->versions[record->count - 2].row;
    return before->flags & ROW_SHARED && slot_find(slot, &before->link) == shown;
}

static enum status is_copy_of(struct slot *slot, const struct slot_record *record,
                              const struct slot_record *shown, bool *is_copy, struct error *err)
{
    struct entry values;
    *is_copy = !slot_record_is_live(shown) && was_voided_with(slot, record, shown);
    if (hospital_key_equal(&record->hospital, &shown->hospital) ||
        !slot_record_is_folded(slot, record) || !slot_record_values(record))
        return ST_OK;
    if (slot_entry_of(slot, record, slot_record_values(record), &values, err) != ST_OK)
        return err->status;
    return slot_holds(slot, shown, current_row(shown), &values, is_copy, err);
}

enum status copies_list(struct slot *slot, struct slot_record *shown, struct slot_record ***list,
                        struct error *err)
{
    size_t most = slot->is_joined ? slot->count : 1;
    struct slot_record **next = *list =
        arena_zeroed(&slot->arena, most + 1, sizeof(struct slot_record *));
    *next++ = shown;
    for (size_t i = 0; slot->is_joined && i < slot->count; i++) {
        bool is_copy = false;
        if (is_copy_of(slot, &slot->records[i], shown, &is_copy, err) != ST_OK)
            return err->status;
        if (is_copy)
            *next++ = &slot->records[i];
    }
    return ST_OK;
}

enum status copies_correct(struct slot *slot, struct slot_record *shown, const struct entry *entry,
                           struct error *err)
{
    struct slot_record **records = NULL;
    if (copies_list(slot, shown, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++) {
        uint32_t spelling = 0;
        enum status st = chart_spelling(slot->chart, &(*records)->hospital,
                                        entry->parts[PART_IDENTITY], &spelling, err);
        /* The caller has stored the sender's, and another hospital's limit must not stop it. */
        if (st == ST_TOO_LARGE)
            spelling = current_row(*records)->spelling;
        else if (st != ST_OK)
            return st;
        slot_append(slot, *records, entry, spelling, slot->chart->options->reason);
        if (*records != shown)
            slot_record_fold(slot, *records, shown);
    }
    return ST_OK;
}

static enum status find_own(struct slot *slot, struct slot_record *shown, const struct entry *entry,
                            struct slot_record **own, struct error *err)
{
    *own = NULL;
    for (size_t i = 0; i < slot->count && *own != shown; i++) {
        struct slot_record *record = &slot->records[i];
        bool holds = false;
        if (hospital_key_equal(&record->hospital, &entry->key.hospital) &&
            slot_record_values(record) &&
            slot_holds(slot, record, slot_record_values(record), entry, &holds, err) != ST_OK)
            return err->status;
        *own = holds ? record : *own;
    }
    return ST_OK;
}

enum status copies_add(struct slot *slot, struct slot_record **shown, const struct entry *entry,
                       struct rowkey *own, struct error *err)
{
    struct chart *chart = slot->chart;
    const struct hospital_key *hospital = &entry->key.hospital;
    struct slot_record *copy = NULL;
    if (find_own(slot, *shown, entry, &copy, err) != ST_OK)
        return err->status;
    if (copy) {
        slot_add_source(slot, &copy->versions[slot_record_values(copy)->version - 1],
                        chart->options->source);
    } else {
        size_t position = (size_t)(*shown - slot->records);
        uint32_t spelling = 0;
        if (!slot_has_room(slot, hospital))
            return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
        if (chart_spelling(chart, hospital, entry->parts[PART_IDENTITY], &spelling, err) != ST_OK)
            return err->status;
        copy = slot_add_record(slot, hospital);
        *shown = &slot->records[position];
        slot_append(slot, copy, entry, spelling, BYTES_NONE);
        slot_record_fold(slot, copy, *shown);
    }
    if (own)
        *own = slot_rowkey(slot, copy);
    return ST_OK;
}
