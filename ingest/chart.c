#include "ingest/chart.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "schema/codec.h"
#include "store/audit/note.h"

void chart_open(struct chart *chart, struct database *db, struct txn *txn,
                const struct write_options *options)
{
    *chart = (struct chart){.db = db,
                            .txn = txn,
                            .vault = store_vault(db->store),
                            .options = options,
                            .upkeep = upkeep_new(db, txn),
                            .now_s = clock_now_ms() / 1000};
}

void chart_close(struct chart *chart)
{
    iter_free(chart->iter);
    upkeep_free(chart->upkeep);
    arena_free(&chart->arena);
    buffer_free(&chart->value);
}

void chart_turn_to(struct chart *chart, const struct patient_key *patient)
{
    struct view *view = txn_view(chart->txn, patient_home(patient));
    if (!chart->iter || chart->iter->view != view) {
        iter_free(chart->iter);
        chart->iter = iter_new(view);
    }
    audit_note_patient(patient, 0);
    arena_reset(&chart->arena);
    patient_find(chart->iter, patient, &chart->arena, &chart->patient);
    key_of_spelling(&chart->passed, patient, PATIENT_MAX_SPELLINGS);
}

const char *chart_refusal(const struct chart *chart)
{
    if (chart->patient.state & PATIENT_ERASED)
        return "this patient was erased; an admin can lift the erasure";
    if (chart->patient.state & PATIENT_RESTRICTED)
        return "this patient's records are restricted; an admin can lift the restriction";
    if (chart->patient.state & PATIENT_MERGED)
        return "this patient was merged into another meanwhile; send the record again";
    return NULL;
}

enum status chart_spelling(struct chart *chart, const struct hospital_key *hospital,
                           struct bytes identity, uint32_t *spelling, struct error *err)
{
    struct patient *patient = &chart->patient;
    for (size_t i = patient->spelling_count; i--;) {
        if (!bytes_equal(KEY_BYTES(&patient->spellings[i].hospital), KEY_BYTES(hospital)))
            continue;
        struct bytes stored;
        enum status st = patient_identity(chart->vault, patient, i, &chart->arena, &stored, err);
        *spelling = (uint32_t)i;
        if (st != ST_OK || bytes_equal(stored, identity))
            return st;
    }
    if (patient->spelling_count == PATIENT_MAX_SPELLINGS)
        return error_set(err, ST_TOO_LARGE, "%s", CHART_TOO_MANY_SPELLINGS);
    *spelling = patient_add_spelling(chart->txn, patient, hospital,
                                     arena_copy(&chart->arena, identity), &chart->arena);
    return upkeep_spelling(chart->upkeep, patient, *spelling, true, err);
}

/* Nothing if it has no name, or is another hospital's: the warning must not tell a clinic what
 * others have stored. */
static enum status visible_name(struct chart *chart, size_t spelling, struct bytes *name,
                                struct error *err)
{
    *name = BYTES_NONE;
    if (!caller_owns(&chart->options->caller, &chart->patient.spellings[spelling].hospital))
        return ST_OK;
    struct bytes identity;
    struct record record;
    record_start(&record, NULL);
    enum status st =
        patient_identity(chart->vault, &chart->patient, spelling, &chart->arena, &identity, err);
    if (st == ST_OK && !codec_decode(identity, PART_IDENTITY, NULL, &record))
        st = error_set(err, ST_DAMAGED, "a patient's identity is malformed");
    if (st == ST_OK)
        *name = text_search_key(record_text(&record, FIELD_NAME), &chart->arena);
    return st;
}

enum status chart_compare_names(struct chart *chart, size_t first_new,
                                struct outcome *const *bringers, struct error *err)
{
    size_t count = chart->patient.spelling_count;
    if (count < 2 || first_new == count)
        return ST_OK;
    struct map names = {.value_size = sizeof(struct outcome *)}; /* NULL: it was stored before */
    enum status st = ST_OK;
    for (size_t i = 0; i < count && st == ST_OK; i++) {
        struct bytes name;
        st = visible_name(chart, i, &name, err);
        if (!name.len)
            continue;
        bool added = false;
        struct outcome **first = map_add(&names, name, &added);
        struct outcome *bringer = i < first_new ? NULL : bringers[i - first_new];
        if (added || (*first && bringer && bringer->place < (*first)->place))
            *first = bringer;
    }
    /* Every new name differs, but for the very first that the patient was given. */
    struct outcome *earliest = NULL;
    bool had_name = false;
    for (size_t i = 0; i < names.count; i++) {
        struct outcome *first = *(struct outcome **)names.entries[i].value;
        had_name |= !first;
        if (first)
            first->name_differs = true;
        if (first && (!earliest || first->place < earliest->place))
            earliest = first;
    }
    if (earliest && !had_name)
        earliest->name_differs = false;
    map_free(&names);
    return st;
}
