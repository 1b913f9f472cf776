#include "ingest/stray/rulings.h"

#include "ingest/import/imports.h"
#include "ingest/privacy/erase.h"
#include "records/survivors.h"
#include "schema/json.h"

void rulings_free(struct rulings *rulings)
{
    map_free(&rulings->undone);
}

enum status rulings_sift(struct rulings *rulings, struct bytes sources, struct arena *arena,
                         struct bytes *kept, struct bytes *undone, struct error *err)
{
    rulings->undone.value_size = sizeof(bool);
    *kept = sources;
    for (struct decoder in = decoder_of(sources); in.left;) {
        uint32_t source = (uint32_t)decode_varint(&in);
        bool added = false;
        bool *is_undone = map_add(&rulings->undone, KEY_BYTES(&source), &added);
        if (added && source != SOURCE_DIRECT &&
            import_is_undone(rulings->txn, source, is_undone, err) != ST_OK)
            return err->status;
        if (*is_undone)
            *kept = sources_without(*kept, source, arena);
        if (*is_undone && undone)
            *undone = sources_with(*undone, source, arena);
    }
    return ST_OK;
}

static bool is_erased(const json_t *document)
{
    return withheld_is(document, "erasing") || withheld_is(document, "erased");
}

enum status rulings_erased_until(struct txn *txn, const struct patient_key *patient,
                                 int64_t *until_s, struct error *err)
{
    json_t *document = NULL;
    if (withheld_get(txn, patient, &document, err) != ST_OK)
        return err->status;
    const json_t *events = json_object_get(document, "events");
    *until_s = is_erased(document) ? INT64_MAX : -1;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (bytes_is(json_bytes(json_object_get(event, "action")), "erase"))
            *until_s = MAX(*until_s, json_integer_value(json_object_get(event, "time_ms")) / 1000);
    }
    json_decref(document);
    return ST_OK;
}

static enum status enforce_erasure(struct chart *chart, json_t *document, struct error *err)
{
    struct patient *patient = &chart->patient;
    if (patient->state & PATIENT_ERASED)
        return ST_OK;
    if (!withheld_is(document, "erasing"))
        withheld_put(chart->txn, &patient->key, document, "erasing",
                     is_erased(document) ? NULL : "erase", chart->options);
    return erase_hide(chart, err);
}

static enum status enforce_presence(struct chart *chart, json_t *document, struct error *err)
{
    struct patient *patient = &chart->patient;
    struct patient_key survivor = patient->key;
    uint32_t state = (withheld_is(document, "restricted") ? PATIENT_RESTRICTED : 0) |
                     (survivors_resolve(chart->db->survivors, &survivor) ? PATIENT_MERGED : 0);
    if (state == patient->state)
        return ST_OK;
    patient->state = (patient->state & PATIENT_RESTRICTED) | (state & PATIENT_MERGED);
    return withheld_hide(chart, state & PATIENT_RESTRICTED, &(uint64_t){0}, err);
}

/* Where the register is silent, the stray copy's word is taken: hiding is the safer mistake. */
enum status rulings_enforce(struct chart *chart, uint32_t stray_state, bool *changed,
                            struct error *err)
{
    json_t *document = NULL;
    uint32_t before = chart->patient.state;
    if (withheld_get(chart->txn, &chart->patient.key, &document, err) != ST_OK)
        return err->status;
    uint32_t claimed = json_object_get(document, "state") ? 0 : stray_state;
    if (claimed & PATIENT_RESTRICTED)
        withheld_put(chart->txn, &chart->patient.key, document, "restricted", "restrict",
                     chart->options);
    enum status st = is_erased(document) || claimed & PATIENT_ERASED
                         ? enforce_erasure(chart, document, err)
                         : enforce_presence(chart, document, err);
    *changed = chart->patient.state != before;
    json_decref(document);
    return st;
}

enum status rulings_note_trace(struct txn *txn, const struct patient_key *patient,
                               struct error *err)
{
    json_t *document = NULL;
    if (withheld_get(txn, patient, &document, err) != ST_OK)
        return err->status;
    if (withheld_is(document, "erased"))
        withheld_put(txn, patient, document, "erasing", NULL, NULL);
    json_decref(document);
    return ST_OK;
}

enum status rulings_patient(struct chart *chart, size_t spelling, struct patient_key *patient,
                            struct error *err)
{
    struct record identity;
    if (chart_read_spelling(chart, spelling, &identity, err) != ST_OK)
        return err->status;
    patient_key_of(chart->vault, &identity, patient);
    survivors_resolve(chart->db->survivors, patient);
    return ST_OK;
}

enum status rulings_hospital(struct store *store, struct hospital_key *key, struct error *err)
{
    struct bytes text;
    struct hospital hospital;
    if (hospitals_text(store, key, &text, err) != ST_OK ||
        hospitals_resolve(store, text, &hospital, err) != ST_OK)
        return err->status;
    *key = hospital.sent_as;
    return ST_OK;
}
