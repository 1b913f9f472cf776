#include "ingest/write/copies.h"

#include "ingest/write/move.h"

static bool was_voided_with(const struct slot *slot, const struct tie *tie, const struct tie *shown)
{
    if (tie->count < 2 || tie_is_live(tie) || tie_current(tie)->flags & ROW_LINKED)
        return false;
    const struct row *before = &tie->versions[tie->count - 2].row;
    return before->flags & ROW_SHARED && slot_find(slot, &before->link) == shown;
}

static enum status is_copy_of(struct slot *slot, const struct tie *tie, const struct tie *shown,
                              bool *is_copy, struct error *err)
{
    struct entry values;
    *is_copy = !tie_is_live(shown) && was_voided_with(slot, tie, shown);
    if (hospital_key_equal(&tie->hospital, &shown->hospital) || !tie_is_folded(slot, tie) ||
        !tie_values(tie))
        return ST_OK;
    if (slot_entry_of(slot, tie, tie_values(tie), &values, err) != ST_OK)
        return err->status;
    return slot_holds(slot, shown, tie_current(shown), &values, is_copy, err);
}

enum status copies_list(struct slot *slot, struct tie *shown, struct tie ***list, struct error *err)
{
    size_t most = slot->is_joined ? slot->count : 1;
    struct tie **next = *list = arena_zeroed(&slot->arena, most + 1, sizeof(struct tie *));
    *next++ = shown;
    for (size_t i = 0; slot->is_joined && i < slot->count; i++) {
        bool is_copy = false;
        if (is_copy_of(slot, &slot->ties[i], shown, &is_copy, err) != ST_OK)
            return err->status;
        if (is_copy)
            *next++ = &slot->ties[i];
    }
    return ST_OK;
}

enum status copies_correct(struct slot *slot, struct tie *shown, const struct entry *entry,
                           struct error *err)
{
    struct tie **ties = NULL;
    if (copies_list(slot, shown, &ties, err) != ST_OK)
        return err->status;
    for (; *ties; ties++) {
        uint32_t spelling = 0;
        enum status st = chart_spelling(slot->chart, &(*ties)->hospital,
                                        entry->parts[PART_IDENTITY], &spelling, err);
        /* The caller has stored the sender's, and another hospital's limit must not stop it. */
        if (st == ST_TOO_LARGE)
            spelling = tie_current(*ties)->spelling;
        else if (st != ST_OK)
            return st;
        slot_append(slot, *ties, entry, spelling, slot->chart->options->reason);
        if (*ties != shown)
            tie_fold(slot, *ties, shown);
    }
    return ST_OK;
}

static enum status find_own(struct slot *slot, struct tie *shown, const struct entry *entry,
                            struct tie **own, struct error *err)
{
    *own = NULL;
    for (size_t i = 0; i < slot->count && *own != shown; i++) {
        struct tie *tie = &slot->ties[i];
        bool holds = false;
        if (hospital_key_equal(&tie->hospital, &entry->key.hospital) && tie_values(tie) &&
            slot_holds(slot, tie, tie_values(tie), entry, &holds, err) != ST_OK)
            return err->status;
        *own = holds ? tie : *own;
    }
    return ST_OK;
}

enum status copies_add(struct slot *slot, struct tie **shown, const struct entry *entry,
                       struct rowkey *own, struct error *err)
{
    struct chart *chart = slot->chart;
    const struct hospital_key *hospital = &entry->key.hospital;
    struct tie *copy = NULL;
    if (find_own(slot, *shown, entry, &copy, err) != ST_OK)
        return err->status;
    if (copy) {
        slot_add_source(slot, &copy->versions[tie_values(copy)->version - 1],
                        chart->options->source);
    } else {
        size_t position = (size_t)(*shown - slot->ties);
        uint32_t spelling = 0;
        if (!slot_has_room(slot, hospital))
            return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
        if (chart_spelling(chart, hospital, entry->parts[PART_IDENTITY], &spelling, err) != ST_OK)
            return err->status;
        copy = slot_add_tie(slot, hospital);
        *shown = &slot->ties[position];
        slot_append(slot, copy, entry, spelling, BYTES_NONE);
        tie_fold(slot, copy, *shown);
    }
    if (own)
        *own = slot_rowkey(slot, copy);
    return ST_OK;
}
