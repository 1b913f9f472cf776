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

static enum status find_record(struct amending *job, struct error *err)
{
    const struct amendment *amendment = job->amendment;
    struct rowkey *key = &job->key;
    *key = amendment->key;
    chart_turn_to(&job->chart, &key->patient);
    /* The version to restore is one of those that are listed under the id that was given. */
    if (!amendment->restored_version)
        joins_follow_id(job->chart.joins, job->chart.iter->view, key);
    enum status st = slot_load(&job->slot, &job->chart, key, err);
    if (st != ST_OK)
        return st;
    job->record = slot_find(&job->slot, key);
    if (!scope_owns(&amendment->options.scope, &key->hospital) || chart_refusal(&job->chart) ||
        !job->record)
        return error_set(err, ST_NOT_FOUND, "there is no such record");
    bool takes_any = amendment->restored_version && !amendment->expected_version;
    if (!takes_any && job->record->count != amendment->expected_version) {
        error_set(err, ST_STALE, "the record is now at version %zu", job->record->count);
        return error_hint(err, "Read it again, and send its new ETag in If-Match.");
    }
    if (!slot_record_is_live(job->record) && !amendment->restored_version)
        return error_set(err, ST_NOT_FOUND, "the record was voided");
    return ST_OK;
}

static struct row *append_void(struct amending *job, struct slot_record *record)
{
    return slot_append(&job->slot, record, NULL, current_row(record)->spelling,
                       job->amendment->options.reason);
}

static enum status void_record(struct amending *job, struct error *err)
{
    struct slot_record **records = NULL;
    if (copies_list(&job->slot, job->record, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++)
        append_void(job, *records);
    slot_report(&job->slot, job->record, OUTCOME_CORRECTED, &job->amendment->result);
    return ST_OK;
}

/* Unlike a record that is sent again, this counts identity and `extra`, and may bring back an
 * earlier version's values: someone has asked for exactly that. */
static enum status correct_in_place(struct amending *job, struct error *err)
{
    const struct entry *entry = &job->entry;
    const struct row *current = current_row(job->record);
    struct entry stored;
    uint32_t spelling = 0;
    enum status st = slot_entry_of(&job->slot, job->record, current, &stored, err);
    if (st == ST_OK)
        st = chart_spelling(&job->chart, &entry->key.hospital, entry->parts[PART_IDENTITY],
                            &spelling, err);
    if (st != ST_OK)
        return st;
    bool same = false;
    if (slot_holds(&job->slot, job->record, current, entry, &same, err) != ST_OK)
        return err->status;
    same &= spelling == current->spelling && stored.date_only == entry->date_only &&
            bytes_equal(stored.parts[PART_EXTRA], entry->parts[PART_EXTRA]);
    if (!same && !slot_takes_correction(&job->slot, true)) {
        error_set(err, ST_CONFLICT, "the record has too many versions to take another");
        return error_hint(err, "Void it, and enter it anew.");
    }
    if (!same && copies_correct(&job->slot, job->record, entry, err) != ST_OK)
        return err->status;
    slot_report(&job->slot, job->record, same ? OUTCOME_DUPLICATE : OUTCOME_CORRECTED,
                &job->amendment->result);
    return ST_OK;
}

/* Finds a live record in the slot: one with the same values if there is one. */
static enum status find_neighbour(struct amending *job, struct slot *slot, struct slot_record **met,
                                  bool *same, struct error *err)
{
    enum status st = ST_OK;
    for (size_t t = 0; t < slot->count && st == ST_OK && !*same; t++) {
        if (!slot_record_is_live(&slot->records[t]))
            continue;
        *met = &slot->records[t];
        st = slot_holds(slot, *met, current_row(*met), &job->entry, same, err);
    }
    return st;
}

static bool keeps_both(const struct amending *job)
{
    const struct amendment *amendment = job->amendment;
    return decide_conflict_mode(amendment->db, &amendment->options, rowkey_item(&job->entry.key)) ==
           ON_CONFLICT_KEEP;
}

static enum status add_successor(struct amending *job, struct slot_record **successor,
                                 struct error *err)
{
    struct slot *slot = &job->other_slot;
    const struct entry *entry = &job->entry;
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
    row->link = job->key;
    return ST_OK;
}

/* A record shows the root of joined hospitals, so naming any of them does not change its own. */
static void keep_hospital(const struct amending *job, const struct slot_record *record,
                          struct entry *entry)
{
    const struct joins *joins = job->chart.joins;
    if (hospital_key_equal(joins_root(joins, &entry->key.hospital),
                           joins_root(joins, &record->hospital)))
        entry->key.hospital = record->hospital;
}

/* Whichever patient that document belongs to, now or after a merge is undone. */
static enum status keeps_document(struct amending *job, bool *keeps, struct error *err)
{
    struct record identity;
    struct patient_key before;
    struct patient_key after;
    if (chart_read_spelling(&job->chart, current_row(job->record)->spelling, &identity, err) !=
        ST_OK)
        return err->status;
    patient_key_of(job->chart.vault, &identity, &before);
    record_start(&identity, NULL);
    if (!codec_decode(job->entry.parts[PART_IDENTITY], PART_IDENTITY, NULL, &identity))
        return error_set(err, ST_DAMAGED, "a patient's identity is malformed");
    patient_key_of(job->chart.vault, &identity, &after);
    *keeps = patient_key_equal(&before, &after);
    return ST_OK;
}

/* Voids the record and its copies, and links each to its own hospital's successor. */
static enum status leave_for(struct amending *job, struct slot_record **successor,
                             struct error *err)
{
    struct slot_record **records = NULL;
    bool is_same_person = false;
    if (keeps_document(job, &is_same_person, err) != ST_OK ||
        copies_list(&job->slot, job->record, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++) {
        struct entry entry = job->entry;
        struct row *voided = append_void(job, *records);
        voided->flags |= ROW_LINKED | (is_same_person ? ROW_SAME_PERSON : 0);
        keep_hospital(job, *records, &entry);
        if (copies_add(&job->other_slot, successor, &entry, &voided->link, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status move_record(struct amending *job, struct chart *chart, struct error *err)
{
    struct amendment *amendment = job->amendment;
    struct slot *slot = &job->other_slot;
    if (chart_refusal(chart))
        return error_set(err, ST_CONFLICT, "%s", chart_refusal(chart));
    struct slot_record *met = NULL;
    bool same = false;
    enum status st = slot_load(slot, chart, &job->entry.key, err);
    if (st == ST_OK)
        st = find_neighbour(job, slot, &met, &same, err);
    if (st != ST_OK)
        return st;
    if (met && !same && !keeps_both(job))
        return slot_conflict(slot, met, &job->entry, &amendment->result, err);
    if ((!same && add_successor(job, &met, err) != ST_OK) || leave_for(job, &met, err) != ST_OK)
        return err->status;
    slot_report(slot, met, OUTCOME_CORRECTED, &amendment->result);
    return slot_store(slot, err);
}

static enum status store_entry(struct amending *job, struct chart *chart, struct error *err)
{
    return memcmp(&job->entry.key, &job->key, SLOT_BYTES) != 0 ? move_record(job, chart, err)
                                                               : correct_in_place(job, err);
}

static enum status store_event(struct amending *job, struct claims *claims, struct error *err)
{
    struct outcome *result = &job->amendment->result;
    bool is_same_patient = claims->chart == &job->chart;
    const char *refusal =
        claims_judge(claims, &job->entry, &job->slot, is_same_patient ? job->record : NULL);
    if (refusal)
        return error_set(err, ST_CONFLICT, "%s", refusal);
    if (store_entry(job, claims->chart, err) != ST_OK)
        return err->status;
    const struct slot *slots[] = {&job->slot, &job->other_slot};
    for (size_t i = !is_same_patient; i < COUNT_OF(slots); i++) {
        const struct slot_record *record = slot_find(slots[i], &result->key);
        if (rowkey_item(&slots[i]->key) == DATASET_EVENT)
            claims_note(claims, slots[i]);
        result->warnings |= record ? claims_warning(slots[i], record) : 0;
    }
    return result->kind == OUTCOME_CORRECTED ? claims_release(claims, err) : ST_OK;
}

/* Puts the entry where its key says, which is in `chart`. */
static enum status place_entry(struct amending *job, struct chart *chart, struct error *err)
{
    struct outcome *result = &job->amendment->result;
    const struct entry *entry = &job->entry;
    int64_t time_ms = key_get_time(entry->key.time);
    struct deaths deaths = {0};
    deaths_open(&deaths, chart);
    deaths_turn(&deaths);
    result->warnings = entry->warnings;
    if (entry->is_followup && time_ms >= deaths_next_day_ms(&deaths, time_ms))
        result->warnings |= WARNING_AFTER_DEATH;
    deaths_close(&deaths);
    if (rowkey_item(&entry->key) != DATASET_EVENT)
        return store_entry(job, chart, err);
    struct claims claims = {.chart = chart};
    enum status st = store_event(job, &claims, err);
    claims_close(&claims);
    return st;
}

static enum status replace_record(struct amending *job, struct txn *txn, struct error *err)
{
    struct amendment *amendment = job->amendment;
    const struct patient_key *patient = &job->entry.key.patient;
    if (patient_key_equal(patient, &amendment->key.patient))
        return place_entry(job, &job->chart, err);
    chart_open(&job->other_chart, amendment->db, txn, &amendment->options);
    chart_turn_to(&job->other_chart, patient);
    enum status st = place_entry(job, &job->other_chart, err);
    chart_close(&job->other_chart);
    return st;
}

/* Makes the version that is to be restored the job's entry. */
static enum status take_version(struct amending *job, struct packer *packer, struct error *err)
{
    const struct amendment *amendment = job->amendment;
    struct chart *chart = &job->chart;
    if (amendment->restored_version > job->record->count)
        return error_set(err, ST_NOT_FOUND, "the record has no such version");
    const struct row *row = &job->record->versions[amendment->restored_version - 1].row;
    if (row->flags & ROW_VOIDED) {
        error_set(err, ST_INVALID, "that version is a void, and has nothing to restore");
        return error_hint(err, "Name a version that has values.");
    }
    if (slot_entry_of(&job->slot, job->record, row, &job->entry, err) != ST_OK ||
        patient_identity(chart->vault, &chart->patient, row->spelling, &chart->arena,
                         &job->entry.parts[PART_IDENTITY], err) != ST_OK)
        return err->status;
    struct record *record = amendment->restored;
    record_start(record, schema_dataset(amendment->db->schema, rowkey_item(&amendment->key)));
    if (!record->dataset || !codec_decode(row->body, PART_BODY, NULL, record))
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    struct field_set borrowed = record->dataset->texts;
    for (unsigned field; field_set_take(&borrowed, &field);)
        field_set_remove(&record->present, field);
    entry_inspect(packer, record, &job->entry);
    return ST_OK;
}

/* A voided record must not come back beside the one that took its place. */
static enum status restore_version(struct amending *job, struct packer *packer, struct error *err)
{
    struct outcome *result = &job->amendment->result;
    bool is_voided = !slot_record_is_live(job->record);
    if (is_voided && current_row(job->record)->flags & ROW_LINKED) {
        error_set(err, ST_CONFLICT, "the record was corrected, merged or joined into another");
        return error_hint(err, "Change that one: its id is the last version's moved_to.");
    }
    struct slot_record *met = NULL;
    bool same = false;
    if (take_version(job, packer, err) != ST_OK ||
        (is_voided && find_neighbour(job, &job->slot, &met, &same, err) != ST_OK))
        return err->status;
    if (same) {
        slot_report(&job->slot, met, OUTCOME_DUPLICATE, result);
        return ST_OK;
    }
    return met && !keeps_both(job) ? slot_conflict(&job->slot, met, &job->entry, result, err)
                                   : place_entry(job, &job->chart, err);
}

/* An attachment keeps its file, and no other record can come by one. */
static enum status keep_file(struct amending *job, struct record *replacement, struct error *err)
{
    bool was_attachment = rowkey_item(&job->amendment->key) == DATASET_ATTACHMENT;
    if (was_attachment != (replacement->dataset->number == DATASET_ATTACHMENT))
        return error_set(err, ST_INVALID,
                         "a record cannot become an attachment, or cease to be one");
    if (!was_attachment)
        return ST_OK;
    struct entry entry;
    struct record stored;
    if (slot_entry_of(&job->slot, job->record, current_row(job->record), &entry, err) != ST_OK)
        return err->status;
    record_start(&stored, replacement->dataset);
    if (!codec_decode(entry.parts[PART_BODY], PART_BODY, NULL, &stored) ||
        !codec_decode(entry.parts[PART_NOTES], PART_NOTES, NULL, &stored))
        return error_set(err, ST_DAMAGED, "an attachment's record is malformed");
    return attachment_inherit(replacement, &stored, err);
}

static enum status pack_replacement(struct amending *job, struct packer *packer,
                                    struct buffer *packed, struct error *err)
{
    struct record replacement = *job->amendment->replacement;
    if (keep_file(job, &replacement, err) != ST_OK)
        return err->status;
    return entry_pack(packer, &replacement, 0, packed, err);
}

enum status amend_decide(void *context, struct txn *txn, struct error *err)
{
    struct amendment *amendment = context;
    struct amending job = {.amendment = amendment};
    struct packer packer = {.db = amendment->db, .scope = amendment->options.scope};
    struct buffer packed = {0};
    amendment->result = (struct outcome){.other_place = PLACE_NONE};
    chart_open(&job.chart, amendment->db, txn, &amendment->options);

    enum status st = find_record(&job, err);
    if (st == ST_OK && amendment->restored_version) {
        st = restore_version(&job, &packer, err);
    } else if (st == ST_OK && !amendment->replacement) {
        st = void_record(&job, err);
    } else if (st == ST_OK && (st = pack_replacement(&job, &packer, &packed, err)) == ST_OK) {
        struct sort_item item;
        struct decoder in = decoder_of(buffer_bytes(&packed));
        entry_next(&in, &item);
        entry_unpack(&item, &job.entry);
        keep_hospital(&job, job.record, &job.entry);
        st = replace_record(&job, txn, err);
    }
    if (st == ST_OK)
        st = packer_confirm(&packer, txn, err);
    if (st == ST_OK)
        st = slot_store(&job.slot, err);

    slot_free(&job.slot);
    slot_free(&job.other_slot);
    chart_close(&job.chart);
    buffer_free(&packed);
    packer_free(&packer);
    return st;
}
