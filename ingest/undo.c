#include "ingest/undo.h"

#include <stdio.h>

#include "ingest/move.h"

static bool was_sent(const void *import, const struct rowkey *key, const struct row *row)
{
    (void)key;
    return row_has_source(row, *(const uint32_t *)import);
}

static bool drop_source(struct slot *slot, struct version *version, uint32_t import)
{
    struct row *row = &version->row;
    if (!row_has_source(row, import))
        return false;
    struct decoder in = decoder_of(row->sources);
    row->sources = BYTES_NONE;
    version->changed = true;
    while (in.left) {
        uint64_t source = decode_varint(&in);
        if (source != import)
            slot_add_source(slot, version, source);
    }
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

static enum status undo_slot(const void *import, struct slot *slot, struct slot *spare,
                             struct sweep_tally *tally, struct error *err)
{
    (void)spare;
    for (size_t i = 0; i < slot->count; i++)
        if (undo_record(slot, &slot->ties[i], *(const uint32_t *)import, tally, err) != ST_OK)
            return err->status;
    return slot_unfold(slot, ROW_BY_UNDO, err);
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
                          .change = undo_slot};
    return sweep_run(&sweep, tally, err);
}
