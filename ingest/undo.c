#include "ingest/undo.h"

#include <stdio.h>

#include "ingest/move.h"

static bool was_sent(const void *import, const struct rowkey *key, const struct row *row)
{
    (void)key;
    return row_has_source(row, *(const uint32_t *)import);
}

/* A record that others sent may still show a spelling that only the import sent. */
static bool loses_spelling(const void *context, const struct patient *patient,
                           const struct row *row)
{
    uint32_t import = *(const uint32_t *)context;
    if (row->flags & ROW_VOIDED || row->spelling >= patient->spelling_count)
        return false;
    for (struct decoder in = decoder_of(patient->spellings[row->spelling].sources); in.left;)
        if (decode_varint(&in) != import)
            return false;
    return true;
}

/* A card comes with no record. And a merged identity, whose records have left, keeps its spellings
 * for when the merge is undone. */
static bool has_spelling(const void *context, const struct patient *patient)
{
    for (size_t i = 0; i < patient->spelling_count; i++)
        if (sources_hold(patient->spellings[i].sources, *(const uint32_t *)context))
            return true;
    return false;
}

static bool shows_withdrawn_spelling(const struct slot *slot, const struct tie *tie)
{
    const struct patient *patient = &slot->chart->patient;
    uint32_t spelling = tie_current(tie)->spelling;
    return tie_is_live(tie) && spelling < patient->spelling_count &&
           spelling_is_withdrawn(&patient->spellings[spelling]);
}

static bool drop_source(struct slot *slot, struct version *version, uint32_t import)
{
    struct row *row = &version->row;
    if (!row_has_source(row, import))
        return false;
    row->sources = sources_without(row->sources, import, &slot->arena);
    version->changed = true;
    if (!row->sources.len)
        row->flags |= ROW_WITHDRAWN;
    return true;
}

static enum status undo_record(struct slot *slot, struct tie *tie, uint32_t import,
                               struct sweep_tally *tally, struct error *err)
{
    bool sent_current = row_has_source(tie_current(tie), import);
    bool sent = false;
    for (size_t i = 0; i < tie->count; i++)
        sent |= drop_source(slot, &tie->versions[i], import);
    if (!sent || tie_current(tie)->flags & ROW_MOVED)
        return ST_OK;
    if (!sent_current) {
        struct rowkey key = slot_rowkey(slot, tie);
        tally->counts[UNDO_EDITED_SINCE]++;
        sweep_name(tally, &key);
    } else if (tie_current(tie)->sources.len) {
        tally->counts[UNDO_SHARED]++;
    } else {
        if (tie_restore(slot, tie, ROW_BY_UNDO, err) != ST_OK)
            return err->status;
        tally->counts[tie_is_live(tie) ? UNDO_REVERTED : UNDO_VOIDED]++;
    }
    return ST_OK;
}

enum status undo_in_slot(struct slot *slot, uint32_t import, struct sweep_tally *tally,
                         struct error *err)
{
    if (chart_withdraw_spellings(slot->chart, import, err) != ST_OK)
        return err->status;
    for (struct tie *tie = slot->ties; tie < slot->ties + slot->count; tie++)
        if (undo_record(slot, tie, import, tally, err) != ST_OK ||
            (shows_withdrawn_spelling(slot, tie) &&
             tie_restore(slot, tie, ROW_BY_UNDO, err) != ST_OK))
            return err->status;
    return slot_unfold(slot, ROW_BY_UNDO, err);
}

static enum status undo_slot(const void *import, struct slot *slot, struct slot *spare,
                             struct sweep_tally *tally, struct error *err)
{
    (void)spare;
    return undo_in_slot(slot, *(const uint32_t *)import, tally, err);
}

enum status undo_import(struct database *db, const struct caller *caller, uint32_t import,
                        struct progress *progress, struct sweep_tally *tally, struct error *err)
{
    char reason[40];
    snprintf(reason, sizeof reason, "import %u was undone", import);
    struct sweep sweep = {.db = db,
                          .options = {.caller = *caller, .reason = bytes_of(reason)},
                          .progress = progress,
                          .context = &import,
                          .earlier_versions = true,
                          .chooses = was_sent,
                          .chooses_by_patient = loses_spelling,
                          .chooses_patient = has_spelling,
                          .change = undo_slot};
    return sweep_run(&sweep, tally, err);
}
