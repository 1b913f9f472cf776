#include "ingest/undo.h"

#include <stdio.h>

#include "ingest/write/move.h"

enum { TERMS_BYTES = 4 };

static uint32_t import_of(const void *terms)
{
    return (uint32_t)be_get(terms, TERMS_BYTES);
}

static bool was_sent(const void *terms, const struct rowkey *key, const struct row *row)
{
    (void)key;
    return row_has_source(row, import_of(terms));
}

/* A record that others sent may still show a spelling that only the import sent. */
static bool loses_spelling(const void *terms, const struct patient *patient, const struct row *row)
{
    uint32_t import = import_of(terms);
    if (row->flags & ROW_VOIDED || row->spelling >= patient->spelling_count)
        return false;
    for (struct decoder in = decoder_of(patient->spellings[row->spelling].sources); in.left;)
        if (decode_varint(&in) != import)
            return false;
    return true;
}

/* A card comes with no record. And a merged identity, whose records have left, keeps its spellings
 * for when the merge is undone. */
static bool has_spelling(const void *terms, const struct patient *patient)
{
    for (size_t i = 0; i < patient->spelling_count; i++)
        if (sources_hold(patient->spellings[i].sources, import_of(terms)))
            return true;
    return false;
}

static bool shows_withdrawn_spelling(const struct slot *slot, const struct slot_record *record)
{
    const struct patient *patient = &slot->chart->patient;
    uint32_t spelling = current_row(record)->spelling;
    return slot_record_is_live(record) && spelling < patient->spelling_count &&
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

static enum status undo_record(struct slot *slot, struct slot_record *record, uint32_t import,
                               struct sweep_tally *tally, struct error *err)
{
    bool sent_current = row_has_source(current_row(record), import);
    bool sent = false;
    for (size_t i = 0; i < record->count; i++)
        sent |= drop_source(slot, &record->versions[i], import);
    if (!sent || current_row(record)->flags & ROW_MOVED)
        return ST_OK;
    if (!sent_current) {
        struct rowkey key = slot_rowkey(slot, record);
        tally->counts[UNDO_EDITED_SINCE]++;
        sweep_name(tally, &key);
    } else if (current_row(record)->sources.len) {
        tally->counts[UNDO_SHARED]++;
        for (struct decoder in = decoder_of(current_row(record)->sources); in.left;) {
            uint32_t source = (uint32_t)decode_varint(&in);
            if (source != SOURCE_DIRECT)
                sweep_name_import(tally, source);
        }
    } else {
        if (slot_record_restore(slot, record, ROW_BY_UNDO, err) != ST_OK)
            return err->status;
        tally->counts[slot_record_is_live(record) ? UNDO_REVERTED : UNDO_VOIDED]++;
    }
    return ST_OK;
}

static enum status undo_slot(const void *terms, struct slot *slot, struct slot *spare,
                             struct sweep_tally *tally, struct error *err)
{
    uint32_t import = import_of(terms);
    (void)spare;
    if (slot->count && !scope_owns(&slot->chart->options->scope, &slot->key.hospital)) {
        error_set(err, ST_FORBIDDEN, "some of the import's hospitals are no longer the caller's");
        return error_hint(err, "Ask an admin to finish the undo.");
    }
    if (chart_withdraw_spellings(slot->chart, import, err) != ST_OK)
        return err->status;
    for (struct slot_record *record = slot->records; record < slot->records + slot->count; record++)
        if (undo_record(slot, record, import, tally, err) != ST_OK ||
            (shows_withdrawn_spelling(slot, record) &&
             slot_record_restore(slot, record, ROW_BY_UNDO, err) != ST_OK))
            return err->status;
    return slot_unfold(slot, ROW_BY_UNDO, err);
}

const struct sweep_kind undo_sweep = {.terms_bytes = TERMS_BYTES,
                                      .earlier_versions = true,
                                      .chooses = was_sent,
                                      .chooses_by_patient = loses_spelling,
                                      .chooses_patient = has_spelling,
                                      .change = undo_slot};

static bool is_withdrawn(const void *terms, const struct rowkey *key, const struct row *row)
{
    (void)terms;
    (void)key;
    return row->flags & ROW_WITHDRAWN;
}

/* What an undo counted is a version that has its reason and follows a withdrawn one. */
static enum status recount_slot(const void *terms, struct slot *slot, struct slot *spare,
                                struct sweep_tally *tally, struct error *err)
{
    (void)terms;
    (void)spare;
    for (struct slot_record *record = slot->records; record < slot->records + slot->count;
         record++) {
        struct rowkey key = slot_rowkey(slot, record);
        for (size_t i = 1; i < record->count; i++) {
            const struct row *row = &record->versions[i].row;
            struct row_secrets secrets;
            if (!(record->versions[i - 1].row.flags & ROW_WITHDRAWN))
                continue;
            if (row_unseal(slot->chart->vault, &key, row, &slot->arena, &secrets, err) != ST_OK)
                return err->status;
            if (bytes_equal(secrets.reason, slot->chart->options->reason))
                tally->counts[row->flags & ROW_VOIDED ? UNDO_VOIDED : UNDO_REVERTED]++;
        }
    }
    return ST_OK;
}

const struct sweep_kind recount_sweep = {.terms_bytes = TERMS_BYTES,
                                         .earlier_versions = true,
                                         .chooses = is_withdrawn,
                                         .change = recount_slot};

static enum status sweep_import(struct sweep sweep, uint32_t import, struct sweep_tally *tally,
                                struct error *err)
{
    char reason[40];
    snprintf(reason, sizeof reason, "import %u was undone", import);
    uint8_t terms[TERMS_BYTES];
    be_put(terms, import, sizeof terms);
    sweep.options.reason = bytes_of(reason);
    sweep.terms = terms;
    return sweep_run(&sweep, tally, err);
}

enum status undo_import(struct database *db, const struct scope *scope, uint32_t import,
                        struct progress *progress, struct sweep_tally *tally, struct error *err)
{
    struct sweep sweep = {db, {.scope = *scope}, progress, .kind = &undo_sweep};
    return sweep_import(sweep, import, tally, err);
}

enum status undo_recount(struct database *db, const struct scope *scope, uint32_t import,
                         struct progress *progress, struct sweep_tally *tally, struct error *err)
{
    struct sweep sweep = {db, {.scope = *scope}, progress, .kind = &recount_sweep};
    return sweep_import(sweep, import, tally, err);
}
