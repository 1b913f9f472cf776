#include "ingest/attachments/attachments.h"

#include <stdlib.h>

#include "base/log.h"
#include "ingest/attachments/media.h"
#include "ingest/write/batch.h"
#include "ingest/write/copies.h"
#include "records/row.h"
#include "schema/dataset.h"

static const unsigned fixed_fields[] = {ATTACHMENT_BYTES, ATTACHMENT_UPLOADER, ATTACHMENT_SHA256,
                                        ATTACHMENT_FILE};

const struct field *attachment_fixed_field(const struct record *record)
{
    for (size_t i = 0; i < COUNT_OF(fixed_fields); i++)
        if (record_has(record, fixed_fields[i]))
            return record->dataset->fields[fixed_fields[i]];
    return NULL;
}

enum status attachment_inherit(struct record *replacement, const struct record *stored,
                               struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(fixed_fields); i++) {
        const struct field *field = stored->dataset->fields[fixed_fields[i]];
        const union value *kept = &stored->values[field->number];
        union value *given = &replacement->values[field->number];
        if (!record_has(stored, field->number))
            return error_set(err, ST_DAMAGED, "an attachment's record has no %s", field->name);
        if (record_has(replacement, field->number) &&
            !(field_holds_text(field) ? bytes_equal(given->text, kept->text)
                                      : given->number == kept->number)) {
            error_set(err, ST_INVALID, "an attachment's %s cannot change", field->name);
            return error_hint(err, "To replace the file, void this record and upload another.");
        }
        field_set_add(&replacement->present, field->number);
        *given = *kept;
    }
    return ST_OK;
}

/* One version, with values, of one of a patient's attachments. */
struct attachment_version {
    struct rowkey key;
    struct attachment_name name;
    struct bytes sha256, title;
    uint32_t current_version;
    bool live;  /* of the record as it now stands */
    bool left;  /* the record has another key now, and its file has gone with it */
    bool shown; /* it is the current version */
    bool first; /* of that record's versions */
};

struct attachment_versions {
    struct attachment_version *items;
    size_t count, capacity;
    struct arena arena;
};

static bool read_name(const struct record *record, struct attachment_name *name)
{
    return hex_decode(name->bytes, sizeof *name, record_text(record, ATTACHMENT_FILE));
}

static bool add_version(struct database *db, const struct row *row, struct attachment_version *held,
                        struct attachment_versions *versions)
{
    if (row->flags & ROW_VOIDED)
        return true;
    struct row_secrets secrets;
    struct record record;
    struct error cause;
    record_start(&record, schema_dataset(db->schema, DATASET_ATTACHMENT));
    if (row_unseal(store_vault(db->store), &held->key, row, &versions->arena, &secrets, &cause) !=
            ST_OK ||
        !codec_decode(secrets.notes, PART_NOTES, NULL, &record) || !read_name(&record, &held->name))
        return false;
    held->shown = row->version == held->current_version;
    held->sha256 = record_text(&record, ATTACHMENT_SHA256);
    held->title = record_text(&record, ATTACHMENT_TITLE);
    versions->items = arena_grow(&versions->arena, versions->items, versions->count,
                                 &versions->capacity, sizeof *held);
    versions->items[versions->count++] = *held;
    held->first = false;
    return true;
}

static bool add_versions(struct database *db, const struct rowkey *key, struct bytes current,
                         struct iter *earlier, struct attachment_versions *versions)
{
    struct row row;
    if (!row_decode(current, &row))
        return false;
    struct attachment_version held = {.key = *key,
                                      .current_version = row.version,
                                      .live = !(row.flags & ROW_VOIDED),
                                      .left = row.flags & ROW_VOIDED && row.flags & ROW_LINKED,
                                      .first = true};
    bool sound = add_version(db, &row, &held, versions);
    for (uint32_t version = 1; sound && version < held.current_version; version++) {
        struct key sought;
        sound = iter_find(earlier, key_of_version(&sought, key, version)) &&
                row_decode(earlier->value, &row) && add_version(db, &row, &held, versions);
    }
    return sound;
}

/* With `hospital`, only its own, which are one seek away however many records the patient has. */
static enum status list_versions(struct database *db, struct view *view,
                                 const struct patient_key *owner,
                                 const struct hospital_key *hospital,
                                 struct attachment_versions *versions, struct error *err)
{
    struct iter *iter = iter_new(view);
    struct iter *earlier = iter_new(view);
    struct key prefix;
    key_of_patient(&prefix, owner);
    if (hospital) {
        key_add(&prefix, KEY_BYTES(hospital));
        key_add_be(&prefix, DATASET_ATTACHMENT, ITEM_BYTES);
    }
    struct bytes sought = key_bytes(&prefix);
    for (iter_seek(iter, sought); iter_within(iter, sought); iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        if (key && rowkey_item(key) == DATASET_ATTACHMENT &&
            !add_versions(db, key, iter->value, earlier, versions))
            view_damaged(view, "an attachment's record");
    }
    iter_free(earlier);
    iter_free(iter);
    return view_status(view, err);
}

/* Free the versions' arena, even on failure. */
static enum status read_versions(struct database *db, const struct patient_key *patient,
                                 struct attachment_versions *versions, struct error *err)
{
    struct view *view = NULL;
    *versions = (struct attachment_versions){0};
    if (view_open(db->store, patient_home(patient), &view, err) != ST_OK)
        return err->status;
    enum status st = list_versions(db, view, patient, NULL, versions, err);
    view_close(view);
    return st;
}

struct storing {
    struct database *db;
    struct record record;
    struct batch *batch;
    bool corrects;
    const struct write_options *options;
    struct outcome *outcome;
    struct hospital_key sent_as;
    struct attachment_draft *draft;
    const struct patient_key *published_for; /* NULL until the draft is published */
};

/* Sending a voided attachment again revives nothing (invariant 3), but its bytes may come back
 * under a new title. The version that is found is not shown if what was sent is superseded. */
static const struct attachment_version *find_repeat(const struct attachment_versions *versions,
                                                    const struct storing *storing)
{
    const struct attachment_version *found = NULL;
    for (size_t i = 0; i < versions->count; i++) {
        const struct attachment_version *held = &versions->items[i];
        if (!bytes_equal(held->sha256, record_text(&storing->record, ATTACHMENT_SHA256)))
            continue;
        bool has_title = bytes_equal(held->title, record_text(&storing->record, ATTACHMENT_TITLE));
        if (held->shown && has_title)
            return held;
        if (held->shown || (has_title && (held->live || !found || !found->live)))
            found = held;
    }
    return found;
}

/* Ends with ST_CONFLICT, so that nothing is stored, once the outcome is any but "created". */
static enum status decide_upload(void *context, struct txn *txn, struct error *err)
{
    struct storing *storing = context;
    struct outcome *outcome = storing->outcome;
    outcome->kind = OUTCOME_CREATED;
    if (batch_decide(storing->batch, txn, err) != ST_OK)
        return err->status;
    *outcome = *batch_outcomes(storing->batch);
    struct attachment_versions versions = {0};
    const struct patient_key *patient = &outcome->key.patient;
    struct hospital_key sent_as = storing->sent_as = outcome->key.hospital;
    struct join_group group = hierarchy_join_group(hierarchy_now(storing->db->hierarchy), &sent_as);
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < group.count; i++)
        st = list_versions(storing->db, txn_view(txn, patient_home(patient)), patient,
                           &group.members[i], &versions, err);
    const struct attachment_version *repeat = find_repeat(&versions, storing);
    if (repeat && outcome->kind == OUTCOME_CREATED)
        *outcome = (struct outcome){.kind = !repeat->shown && storing->corrects ? OUTCOME_CONFLICT
                                                                                : OUTCOME_DUPLICATE,
                                    .key = repeat->key,
                                    .version = repeat->current_version,
                                    .warnings = repeat->shown ? 0 : WARNING_SUPERSEDED};
    arena_free(&versions.arena);
    if (st == ST_OK && outcome->kind != OUTCOME_CREATED)
        return error_set(err, ST_CONFLICT, "the attachment is not new");
    if (st != ST_OK || !storing->published_for)
        return st;
    if (!patient_key_equal(patient, storing->published_for)) {
        error_set(err, ST_BUSY, "could not store the attachment: its patient was merged meanwhile");
        return error_hint(err, "Send it again.");
    }
    return attachment_draft_claim(storing->draft, txn, patient, err);
}

/* The upload repeats a joined hospital's attachment, so its sender's copy names that one's file. */
static enum status decide_copy(void *context, struct txn *txn, struct error *err)
{
    const struct storing *storing = context;
    const struct rowkey *key = &storing->outcome->key;
    struct chart chart;
    struct slot slot = {0};
    struct buffer identity = {0};
    struct entry entry;
    chart_open(&chart, storing->db, txn, storing->options);
    chart_turn_to(&chart, &key->patient);
    enum status st = slot_load(&slot, &chart, key, err);
    struct slot_record *shown = slot_find(&slot, key);
    if (st == ST_OK && !chart_refusal(&chart) && shown && slot_record_is_live(shown) &&
        hospital_key_equal(hierarchy_join_root(chart.hierarchy, &storing->sent_as),
                           hierarchy_join_root(chart.hierarchy, &key->hospital)) &&
        (st = slot_entry_of(&slot, shown, current_row(shown), &entry, err)) == ST_OK) {
        codec_encode(&storing->record, PART_IDENTITY, &identity);
        entry.parts[PART_IDENTITY] = buffer_bytes(&identity);
        entry.key.hospital = storing->sent_as;
        st = copies_add(&slot, &shown, &entry, NULL, err);
    }
    if (st == ST_OK)
        st = slot_store(&slot, err);
    buffer_free(&identity);
    slot_free(&slot);
    chart_close(&chart);
    return st;
}

/* The dry run finds the patient, and spares a duplicate from ever having a name. */
static enum status commit_upload(struct storing *storing, struct error *err)
{
    struct store *store = storing->db->store;
    if (commit_dry_run(store, decide_upload, storing, err) != ST_OK)
        return err->status;
    struct patient_key patient = storing->outcome->key.patient;
    enum status st = attachment_draft_publish(storing->draft, &patient, err);
    if (st == ST_OK) {
        storing->published_for = &patient;
        st = commit_run(store, decide_upload, storing, err);
        storing->published_for = NULL;
        /* The record may be stored all the same, which only a later sweep can tell. */
        if (st == ST_IO || st == ST_STORAGE_FULL || st == ST_UNAVAILABLE)
            return st;
    }
    struct error fault;
    if (attachment_draft_settle(storing->draft, &patient, st == ST_OK, &fault) != ST_OK)
        log_message(LOG_WARNING, "an attachment is left for the next sweep: %s", fault.message);
    return st;
}

static enum status read_sealed(void *file, void *out, size_t size, uint64_t offset,
                               struct error *err)
{
    return sealed_file_read(file, out, size, offset, err);
}

static void set_measure(struct record *record, unsigned number, uint64_t measure)
{
    const struct field *field = record->dataset->fields[number];
    if (measure && measure <= (uint64_t)field->max && !record_has(record, number))
        record_set_number(record, number, (int64_t)measure);
}

enum status attachments_store(struct database *db, const struct write_options *options,
                              const struct record *record, struct attachment_draft *draft,
                              struct outcome *outcome, struct error *err)
{
    struct storing storing = {.db = db, .record = *record, .outcome = outcome, .draft = draft};
    struct input input = input_of_callback(read_sealed, draft->file, sealed_file_size(draft->file));
    struct media media = media_measure(&input);
    char name[2 * sizeof draft->name];
    char sha256[2 * sizeof draft->sha256];
    hex_encode(name, KEY_BYTES(&draft->name));
    hex_encode(sha256, bytes_at(draft->sha256, sizeof draft->sha256));
    record_set_text(&storing.record, ATTACHMENT_FILE, bytes_at(name, sizeof name));
    record_set_text(&storing.record, ATTACHMENT_SHA256, bytes_at(sha256, sizeof sha256));
    record_set_number(&storing.record, ATTACHMENT_BYTES, (int64_t)input.size_bytes);
    if (media.type)
        record_set_text(&storing.record, ATTACHMENT_MEDIA_TYPE, bytes_of(media.type));
    set_measure(&storing.record, ATTACHMENT_PAGES, media.pages);
    set_measure(&storing.record, ATTACHMENT_WIDTH, media.width);
    set_measure(&storing.record, ATTACHMENT_HEIGHT, media.height);
    set_measure(&storing.record, ATTACHMENT_DURATION, media.duration_ms);

    struct write_options uploading = *options;
    storing.corrects = write_options_correct(options);
    uploading.brings_file = true;
    uploading.on_conflict = ON_CONFLICT_KEEP;
    outcome->kind = OUTCOME_CREATED;
    storing.options = &uploading;
    storing.batch = batch_new(db, &uploading);
    enum status st = batch_add(storing.batch, &storing.record, 0, err);
    if (st == ST_OK)
        st = commit_upload(&storing, err);
    batch_free(storing.batch);
    if (st != ST_CONFLICT || outcome->kind == OUTCOME_CREATED)
        return st;
    bool needs_copy = outcome->kind == OUTCOME_DUPLICATE &&
                      !hospital_key_equal(&outcome->key.hospital, &storing.sent_as);
    return needs_copy ? commit_run(db->store, decide_copy, &storing, err) : ST_OK;
}

enum status attachments_open(struct database *db, const struct record *record,
                             struct sealed_file **file, struct error *err)
{
    struct attachment_name name;
    if (!read_name(record, &name))
        return error_set(err, ST_DAMAGED, "the attachment's record names no file");
    return attachment_file_open(db->store, &name, file, err);
}

/* Each chunk is sealed with the file's name and its own place, so reading it is verifying it. */
static enum status read_through(struct database *db, const struct attachment_name *name,
                                const atomic_bool *give_up, struct error *err)
{
    struct sealed_file *file = NULL;
    enum status st = attachment_file_open(db->store, name, &file, err);
    uint8_t *chunk = mem_alloc(SEALED_CHUNK_BYTES);
    for (uint64_t at = 0; st == ST_OK && !*give_up && at < sealed_file_size(file);
         at += SEALED_CHUNK_BYTES)
        st = sealed_file_read(file, chunk, MIN(SEALED_CHUNK_BYTES, sealed_file_size(file) - at), at,
                              err);
    free(chunk);
    sealed_file_close(file);
    return st;
}

enum status attachments_verify(struct database *db, const struct patient_key *patient,
                               const atomic_bool *give_up, uint64_t *count, json_t *problems,
                               struct error *err)
{
    struct attachment_versions versions;
    enum status st = read_versions(db, patient, &versions, err);
    for (size_t i = 0; st == ST_OK && i < versions.count; i++) {
        const struct attachment_version *held = &versions.items[i];
        if (!held->first || held->left)
            continue;
        ++*count;
        struct error fault;
        char id[2 * ROWKEY_BYTES + 1] = "";
        hex_encode(id, KEY_BYTES(&held->key));
        enum status found = read_through(db, &held->name, give_up, &fault);
        if (found == ST_UNAVAILABLE)
            st = (*err = fault).status;
        else if (found != ST_OK)
            json_array_append_new(problems, json_sprintf("attachment %s: %s", id, fault.message));
    }
    arena_free(&versions.arena);
    return *give_up ? error_set(err, ST_BUSY, "the server is stopping") : st;
}

enum status attachments_release(struct database *db, const struct patient_key *patient,
                                struct error *err)
{
    struct attachment_versions versions;
    enum status st = read_versions(db, patient, &versions, err);
    for (size_t i = 0; st == ST_OK && i < versions.count; i++)
        if (versions.items[i].first && !versions.items[i].left)
            st = attachment_file_mark_pending(db->store, &versions.items[i].name, patient, err);
    arena_free(&versions.arena);
    return st;
}

bool attachments_file_of(void *db, struct iter *row, struct attachment_name *name)
{
    const struct rowkey *key = key_as_rowkey(row->key);
    if (!key || rowkey_item(key) != DATASET_ATTACHMENT)
        return false;
    struct attachment_versions versions = {0};
    struct iter *earlier = iter_new(row->view);
    if (!add_versions(db, key, row->value, earlier, &versions))
        view_damaged(row->view, "an attachment's record");
    bool has_file = versions.count && !versions.items->left;
    if (has_file)
        *name = versions.items->name;
    iter_free(earlier);
    arena_free(&versions.arena);
    return has_file;
}

static enum status has_record(void *db, struct view *view, const struct attachment_name *name,
                              const struct patient_key *patient, bool *wanted, struct error *err)
{
    struct attachment_versions versions = {0};
    enum status st = list_versions(db, view, patient, NULL, &versions, err);
    *wanted = false;
    for (size_t i = 0; i < versions.count; i++)
        *wanted |= bytes_equal(KEY_BYTES(&versions.items[i].name), KEY_BYTES(name));
    arena_free(&versions.arena);
    return st;
}

enum status attachments_sweep(struct database *db, const struct patient_key *patient,
                              struct error *err)
{
    return attachment_files_sweep(db->store, patient, has_record, db, err);
}
