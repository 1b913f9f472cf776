#include "ingest/write/amend.h"

#include "ingest/attachments/attachments.h"
#include "ingest/write/claims.h"
#include "ingest/write/copies.h"
#include "ingest/write/deaths.h"
#include "ingest/write/decide.h"
#include "schema/dataset.h"

struct amending {
    struct amendment *amendment;
    struct chart chart, other_chart; /* the second only when the patient changes */
    struct slot slot, other_slot;
    struct rowkey key;
    struct slot_record *record;
    struct entry entry; /* the replacement */
};

static enum status find_record(struct amending *amending, struct error *err)
{
    const struct amendment *amendment = amending->amendment;
    struct rowkey *key = &amending->key;
    *key = amendment->key;
    chart_turn_to(&amending->chart, &key->patient);
    /* The version to restore is one of those that are listed under the id that was given. */
    if (!amendment->restored_version)
        hierarchy_follow_id(amending->chart.hierarchy, amending->chart.iter->view, key);
    enum status st = slot_load(&amending->slot, &amending->chart, key, err);
    if (st != ST_OK)
        return st;
    amending->record = slot_find(&amending->slot, key);
    if (!scope_owns(&amendment->options.scope, &key->hospital) || chart_refusal(&amending->chart) ||
        !amending->record)
        return error_set(err, ST_NOT_FOUND, "there is no such record");
    bool takes_any = amendment->restored_version && !amendment->expected_version;
    if (!takes_any && amending->record->count != amendment->expected_version) {
        error_set(err, ST_STALE, "the record is now at version %zu", amending->record->count);
        return error_hint(err, "Read it again, and send its new ETag in If-Match.");
    }
    if (!slot_record_is_live(amending->record) && !amendment->restored_version)
        return error_set(err, ST_NOT_FOUND, "the record was voided");
    return ST_OK;
}

static struct row *append_void(struct amending *amending, struct slot_record *record)
{
    return slot_append(&amending->slot, record, NULL, current_row(record)->spelling,
                       amending->amendment->options.reason);
}

static enum status void_record(struct amending *amending, struct error *err)
{
    struct slot_record **records = NULL;
    if (copies_list(&amending->slot, amending->record, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++)
        append_void(amending, *records);
    slot_report(&amending->slot, amending->record, OUTCOME_CORRECTED, &amending->amendment->result);
    return ST_OK;
}

/* Unlike a record that is sent again, this counts identity and `extra`, and may bring back an
 * earlier version's values: someone has asked for exactly that. */
static enum status correct_in_place(struct amending *amending, struct error *err)
{
    const struct entry *entry = &amending->entry;
    const struct row *current = current_row(amending->record);
    struct entry stored;
    uint32_t spelling = 0;
    enum status st = slot_entry_of(&amending->slot, amending->record, current, &stored, err);
    if (st == ST_OK)
        st = chart_spelling(&amending->chart, &entry->key.hospital, entry->parts[PART_IDENTITY],
                            &spelling, err);
    if (st != ST_OK)
        return st;
    bool same = false;
    if (slot_holds(&amending->slot, amending->record, current, entry, &same, err) != ST_OK)
        return err->status;
    same &= spelling == current->spelling && stored.date_only == entry->date_only &&
            bytes_equal(stored.parts[PART_EXTRA], entry->parts[PART_EXTRA]);
    if (!same && !slot_takes_correction(&amending->slot, true)) {
        error_set(err, ST_CONFLICT, "the record has too many versions to take another");
        return error_hint(err, "Void it, and enter it anew.");
    }
    if (!same && copies_correct(&amending->slot, amending->record, entry, err) != ST_OK)
        return err->status;
    slot_report(&amending->slot, amending->record, same ? OUTCOME_DUPLICATE : OUTCOME_CORRECTED,
                &amending->amendment->result);
    return ST_OK;
}

/* Finds a live record in the slot: one with the same values if there is one. */
static enum status find_neighbour(struct amending *amending, struct slot *slot,
                                  struct slot_record **met, bool *same, struct error *err)
{
    enum status st = ST_OK;
    for (size_t t = 0; t < slot->count && st == ST_OK && !*same; t++) {
        if (!slot_record_is_live(&slot->records[t]))
            continue;
        *met = &slot->records[t];
        st = slot_holds(slot, *met, current_row(*met), &amending->entry, same, err);
    }
    return st;
}

static bool keeps_both(const struct amending *amending)
{
    const struct amendment *amendment = amending->amendment;
    return decide_conflict_mode(amendment->db, &amendment->options,
                                rowkey_item(&amending->entry.key)) == ON_CONFLICT_KEEP;
}

static enum status add_successor(struct amending *amending, struct slot_record **successor,
                                 struct error *err)
{
    struct slot *slot = &amending->other_slot;
    const struct entry *entry = &amending->entry;
    if (!slot_has_room(slot, &entry->key.hospital))
        return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
    uint32_t spelling = 0;
    enum status st = chart_spelling(slot->chart, &entry->key.hospital, entry->parts[PART_IDENTITY],
                                    &spelling, err);
    if (st != ST_OK)
        return st;
    *successor = slot_add_record(slot, &entry->key.hospital);
    struct row *row = slot_append(slot, *successor, entry, spelling, slot->chart->options->reason);
    row->flags |= ROW_LINKED;
    row->link = amending->key;
    return ST_OK;
}

/* A record shows the root of joined hospitals, so naming any of them does not change its own. */
static void keep_hospital(const struct amending *amending, const struct slot_record *record,
                          struct entry *entry)
{
    const struct hierarchy *hierarchy = amending->chart.hierarchy;
    if (hospital_key_equal(hierarchy_join_root(hierarchy, &entry->key.hospital),
                           hierarchy_join_root(hierarchy, &record->hospital)))
        entry->key.hospital = record->hospital;
}

/* Whichever patient that document belongs to, now or after a merge is undone. */
static enum status keeps_document(struct amending *amending, bool *keeps, struct error *err)
{
    struct record identity;
    struct patient_key before;
    struct patient_key after;
    if (chart_read_spelling(&amending->chart, current_row(amending->record)->spelling, &identity,
                            err) != ST_OK)
        return err->status;
    patient_key_of(amending->chart.vault, &identity, &before);
    record_start(&identity, NULL);
    if (!codec_decode(amending->entry.parts[PART_IDENTITY], PART_IDENTITY, NULL, &identity))
        return error_set(err, ST_DAMAGED, "a patient's identity is malformed");
    patient_key_of(amending->chart.vault, &identity, &after);
    *keeps = patient_key_equal(&before, &after);
    return ST_OK;
}

/* Voids the record and its copies, and links each to its own hospital's successor. */
static enum status leave_for(struct amending *amending, struct slot_record **successor,
                             struct error *err)
{
    struct slot_record **records = NULL;
    bool is_same_person = false;
    if (keeps_document(amending, &is_same_person, err) != ST_OK ||
        copies_list(&amending->slot, amending->record, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++) {
        struct entry entry = amending->entry;
        struct row *voided = append_void(amending, *records);
        voided->flags |= ROW_LINKED | (is_same_person ? ROW_SAME_PERSON : 0);
        keep_hospital(amending, *records, &entry);
        if (copies_add(&amending->other_slot, successor, &entry, &voided->link, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status move_record(struct amending *amending, struct chart *chart, struct error *err)
{
    struct amendment *amendment = amending->amendment;
    struct slot *slot = &amending->other_slot;
    if (chart_refusal(chart))
        return error_set(err, ST_CONFLICT, "%s", chart_refusal(chart));
    struct slot_record *met = NULL;
    bool same = false;
    enum status st = slot_load(slot, chart, &amending->entry.key, err);
    if (st == ST_OK)
        st = find_neighbour(amending, slot, &met, &same, err);
    if (st != ST_OK)
        return st;
    if (met && !same && !keeps_both(amending))
        return slot_conflict(slot, met, &amending->entry, &amendment->result, err);
    if ((!same && add_successor(amending, &met, err) != ST_OK) ||
        leave_for(amending, &met, err) != ST_OK)
        return err->status;
    slot_report(slot, met, OUTCOME_CORRECTED, &amendment->result);
    return slot_store(slot, err);
}

static enum status store_entry(struct amending *amending, struct chart *chart, struct error *err)
{
    return memcmp(&amending->entry.key, &amending->key, SLOT_BYTES) != 0
               ? move_record(amending, chart, err)
               : correct_in_place(amending, err);
}

static enum status store_event(struct amending *amending, struct claims *claims, struct error *err)
{
    struct outcome *result = &amending->amendment->result;
    bool is_same_patient = claims->chart == &amending->chart;
    const char *refusal = claims_judge(claims, &amending->entry, &amending->slot,
                                       is_same_patient ? amending->record : NULL);
    if (refusal)
        return error_set(err, ST_CONFLICT, "%s", refusal);
    if (store_entry(amending, claims->chart, err) != ST_OK)
        return err->status;
    const struct slot *slots[] = {&amending->slot, &amending->other_slot};
    for (size_t i = !is_same_patient; i < COUNT_OF(slots); i++) {
        const struct slot_record *record = slot_find(slots[i], &result->key);
        if (rowkey_item(&slots[i]->key) == DATASET_EVENT)
            claims_note(claims, slots[i]);
        result->warnings |= record ? claims_warning(slots[i], record) : 0;
    }
    return result->kind == OUTCOME_CORRECTED ? claims_release(claims, err) : ST_OK;
}

/* Puts the entry where its key says, which is in `chart`. */
static enum status place_entry(struct amending *amending, struct chart *chart, struct error *err)
{
    struct outcome *result = &amending->amendment->result;
    const struct entry *entry = &amending->entry;
    int64_t time_ms = key_get_time(entry->key.time);
    struct deaths deaths = {0};
    deaths_open(&deaths, chart);
    deaths_turn(&deaths);
    result->warnings = entry->warnings;
    if (entry->is_followup && time_ms >= deaths_next_day_ms(&deaths, time_ms))
        result->warnings |= WARNING_AFTER_DEATH;
    deaths_close(&deaths);
    if (rowkey_item(&entry->key) != DATASET_EVENT)
        return store_entry(amending, chart, err);
    struct claims claims = {.chart = chart};
    enum status st = store_event(amending, &claims, err);
    claims_close(&claims);
    return st;
}

static enum status replace_record(struct amending *amending, struct txn *txn, struct error *err)
{
    struct amendment *amendment = amending->amendment;
    const struct patient_key *patient = &amending->entry.key.patient;
    if (patient_key_equal(patient, &amendment->key.patient))
        return place_entry(amending, &amending->chart, err);
    chart_open(&amending->other_chart, amendment->db, txn, &amendment->options);
    chart_turn_to(&amending->other_chart, patient);
    enum status st = place_entry(amending, &amending->other_chart, err);
    chart_close(&amending->other_chart);
    return st;
}

/* Makes the version that is to be restored the transaction's entry. */
static enum status take_version(struct amending *amending, struct packer *packer, struct error *err)
{
    const struct amendment *amendment = amending->amendment;
    struct chart *chart = &amending->chart;
    if (amendment->restored_version > amending->record->count)
        return error_set(err, ST_NOT_FOUND, "the record has no such version");
    const struct row *row = &amending->record->versions[amendment->restored_version - 1].row;
    if (row->flags & ROW_VOIDED) {
        error_set(err, ST_INVALID, "that version is a void, and has nothing to restore");
        return error_hint(err, "Name a version that has values.");
    }
    if (slot_entry_of(&amending->slot, amending->record, row, &amending->entry, err) != ST_OK ||
        patient_identity(chart->vault, &chart->patient, row->spelling, &chart->arena,
                         &amending->entry.parts[PART_IDENTITY], err) != ST_OK)
        return err->status;
    struct record *record = amendment->restored;
    record_start(record, schema_dataset(amendment->db->schema, rowkey_item(&amendment->key)));
    if (!record->dataset || !codec_decode(row->body, PART_BODY, NULL, record))
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    struct field_set borrowed = record->dataset->texts;
    for (unsigned field; field_set_take(&borrowed, &field);)
        field_set_remove(&record->present, field);
    entry_inspect(packer, record, &amending->entry);
    return ST_OK;
}

/* A voided record must not come back beside the one that took its place. */
static enum status restore_version(struct amending *amending, struct packer *packer,
                                   struct error *err)
{
    struct outcome *result = &amending->amendment->result;
    bool is_voided = !slot_record_is_live(amending->record);
    if (is_voided && current_row(amending->record)->flags & ROW_LINKED) {
        error_set(err, ST_CONFLICT, "the record was corrected, merged or joined into another");
        return error_hint(err, "Change that one: its id is the last version's moved_to.");
    }
    struct slot_record *met = NULL;
    bool same = false;
    if (take_version(amending, packer, err) != ST_OK ||
        (is_voided && find_neighbour(amending, &amending->slot, &met, &same, err) != ST_OK))
        return err->status;
    if (same) {
        slot_report(&amending->slot, met, OUTCOME_DUPLICATE, result);
        return ST_OK;
    }
    return met && !keeps_both(amending)
               ? slot_conflict(&amending->slot, met, &amending->entry, result, err)
               : place_entry(amending, &amending->chart, err);
}

/* An attachment keeps its file, and no other record can come by one. */
static enum status keep_file(struct amending *amending, struct record *replacement,
                             struct error *err)
{
    bool was_attachment = rowkey_item(&amending->amendment->key) == DATASET_ATTACHMENT;
    if (was_attachment != (replacement->dataset->number == DATASET_ATTACHMENT))
        return error_set(err, ST_INVALID,
                         "a record cannot become an attachment, or cease to be one");
    if (!was_attachment)
        return ST_OK;
    struct entry entry;
    struct record stored;
    if (slot_entry_of(&amending->slot, amending->record, current_row(amending->record), &entry,
                      err) != ST_OK)
        return err->status;
    record_start(&stored, replacement->dataset);
    if (!codec_decode(entry.parts[PART_BODY], PART_BODY, NULL, &stored) ||
        !codec_decode(entry.parts[PART_NOTES], PART_NOTES, NULL, &stored))
        return error_set(err, ST_DAMAGED, "an attachment's record is malformed");
    return attachment_inherit(replacement, &stored, err);
}

static enum status pack_replacement(struct amending *amending, struct packer *packer,
                                    struct buffer *packed, struct error *err)
{
    struct record replacement = *amending->amendment->replacement;
    if (keep_file(amending, &replacement, err) != ST_OK)
        return err->status;
    return entry_pack(packer, &replacement, 0, packed, err);
}

enum status amend_decide(void *context, struct txn *txn, struct error *err)
{
    struct amendment *amendment = context;
    struct amending amending = {.amendment = amendment};
    struct packer packer = {.db = amendment->db, .scope = amendment->options.scope};
    struct buffer packed = {0};
    amendment->result = (struct outcome){.other_place = PLACE_NONE};
    chart_open(&amending.chart, amendment->db, txn, &amendment->options);

    enum status st = find_record(&amending, err);
    if (st == ST_OK && amendment->restored_version) {
        st = restore_version(&amending, &packer, err);
    } else if (st == ST_OK && !amendment->replacement) {
        st = void_record(&amending, err);
    } else if (st == ST_OK && (st = pack_replacement(&amending, &packer, &packed, err)) == ST_OK) {
        struct sort_item item;
        struct decoder in = decoder_of(buffer_bytes(&packed));
        entry_next(&in, &item);
        entry_unpack(&item, &amending.entry);
        keep_hospital(&amending, amending.record, &amending.entry);
        st = replace_record(&amending, txn, err);
    }
    if (st == ST_OK)
        st = packer_confirm(&packer, txn, err);
    if (st == ST_OK)
        st = slot_store(&amending.slot, err);

    slot_free(&amending.slot);
    slot_free(&amending.other_slot);
    chart_close(&amending.chart);
    buffer_free(&packed);
    packer_free(&packer);
    return st;
}
