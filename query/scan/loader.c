#include "query/scan/loader.h"

#include "base/calendar.h"
#include "index/walk.h"
#include "query/scan/mask.h"
#include "records/hospitals.h"
#include "records/survivors.h"

void loader_start(struct loader *loader, const struct filter *filter)
{
    /* Not zeroed whole, since its records are large and a history is short. */
    loader->filter = filter;
    loader->tally = (struct scan_tally){0};
    loader->failure.status = ST_OK;
    loader->has_patient = loader->is_shared = loader->has_document = loader->has_birth = false;
    loader->patient_arena = loader->scratch = (struct arena){0};
    loader->hospital = (struct hospital_key){0};
    loader->memo = (struct codec_memo){0};
    loader->steps = 0;
}

void loader_finish(struct loader *loader)
{
    arena_free(&loader->patient_arena);
    arena_free(&loader->scratch);
    codec_memo_free(&loader->memo);
}

enum status loader_status(const struct loader *loader, struct error *err)
{
    if (loader->failure.status != ST_OK)
        *err = loader->failure;
    return loader->failure.status;
}

bool loader_damaged(struct loader *loader, const char *what)
{
    if (loader->failure.status == ST_OK) {
        error_set(&loader->failure, ST_DAMAGED, "%s", what);
        error_hint(&loader->failure, "Run suifang check.");
    }
    return false;
}

static bool reach_patient(struct loader *loader, struct iter *iter, const struct patient_key *key)
{
    if (loader->has_patient && patient_key_equal(&loader->patient.key, key))
        return loader->patient_passes;
    return loader_find_patient(loader, iter, key);
}

/* Adds what a card says, where the record says nothing. */
static void copy_card(struct loader *loader)
{
    for (unsigned field = FIELD_SEX; field <= FIELD_BIRTH_DATE; field++)
        if (record_has(&loader->identity, field) && !record_has(&loader->row.record, field))
            record_set_number(&loader->row.record, field, loader->identity.values[field].number);
}

static void copy_identity(struct loader *loader)
{
    struct record *record = &loader->row.record;
    if (loader->filter->order == SCAN_PATIENTS)
        copy_card(loader);
    record->present.words[0] |=
        loader->identity.present.words[0] & (((uint64_t)1 << FIELD_EXTRA) - 1);
    memcpy(&record->values[FIELD_ID_TYPE], &loader->identity.values[FIELD_ID_TYPE],
           (FIELD_RECORD_NUMBER + 1 - FIELD_ID_TYPE) * sizeof(union value));
}

bool loader_put_details(struct loader *loader, struct record *record)
{
    const struct filter *filter = loader->filter;
    struct details_reader reader = {filter->db->store, filter->db->schema, filter->hierarchy,
                                    &filter->scope};
    if (loader->patient.spelling_count == 1) /* as most patients have */
        return true;
    if (!loader->has_details &&
        details_read(&reader, loader->view, &loader->patient, &loader->patient_arena,
                     &loader->details, &loader->failure) != ST_OK)
        return false;
    loader->has_details = true;
    details_put(loader->details.values, record);
    return true;
}

/* A record shows the details that it came with, to the hospital that it came from. */
static bool shows_own_details(const struct loader *loader, size_t spelling)
{
    return !loader->filter->shows_patients &&
           spelling_is_visible(&loader->patient.spellings[spelling], &loader->filter->scope);
}

static void start_record(struct loader *loader, const struct selection *selection)
{
    record_start(&loader->row.record, selection->dataset);
    if (loader->scratch.chunks)
        arena_reset(&loader->scratch);
}

static void start_row(struct loader *loader, const struct selection *selection, int64_t time_ms)
{
    start_record(loader, selection);
    record_set_number(&loader->row.record, FIELD_ITEM, selection->dataset->number);
    record_set_number(&loader->row.record, FIELD_TIME, time_ms);
}

static bool add_hospital(struct loader *loader)
{
    const struct hospital_key *key = &loader->row.key.hospital;
    if (!hospital_key_equal(&loader->hospital, key)) {
        if (hospitals_text(loader->filter->db->hierarchy,
                           hierarchy_join_root(loader->filter->hierarchy, key),
                           &loader->hospital_text, &loader->failure) != ST_OK)
            return false;
        loader->hospital = *key;
    }
    record_set_text(&loader->row.record, FIELD_HOSPITAL, loader->hospital_text);
    return true;
}

static bool add_secrets(struct loader *loader, const struct needs *needs, struct bytes value)
{
    struct row row;
    struct row_secrets secrets;
    struct record *record = &loader->row.record;
    if (!row_decode(value, &row))
        return loader_damaged(loader, "a record is malformed");
    /* Unknown columns may hold anything, such as another hospital's spelling. */
    bool extra = needs->extra && scope_owns(&loader->filter->scope, &loader->row.key.hospital);
    if (!row.sealed.len || !(extra || (needs->notes && row.flags & ROW_HAS_NOTES)))
        return true;
    if (row_unseal(loader->filter->vault, &loader->row.key, &row, &loader->scratch, &secrets,
                   &loader->failure) != ST_OK)
        return false;
    return (codec_decode(secrets.notes, PART_NOTES, NULL, record) &&
            (!extra || codec_decode(secrets.extra, PART_EXTRA, NULL, record))) ||
           loader_damaged(loader, "a record's notes are malformed");
}

/* Takes a row whose body or entry has been decoded through the conditions. */
static bool finish_row(struct loader *loader, const struct selection *selection,
                       const struct row *head, const struct needs *needs)
{
    const struct filter *filter = loader->filter;
    struct record *record = &loader->row.record;
    if (loader->has_birth && patient_key_equal(&loader->patient.key, &loader->row.key.patient)) {
        record_set_number(record, FIELD_SEX, loader->sex);
        record_set_number(record, FIELD_BIRTH_DATE, loader->birth_date);
    }
    if (needs->age && record_has(record, FIELD_BIRTH_DATE)) {
        int32_t day =
            calendar_local_day(record->values[FIELD_TIME].number, filter->utc_offset_minutes);
        int32_t birth_day = (int32_t)record->values[FIELD_BIRTH_DATE].number;
        /* The day on which daily readings' age changed would be the birthday. */
        if (filter->masks)
            day = MAX(birth_day, day + 1 - calendar_date(day).day);
        record_set_number(record, FIELD_AGE, calendar_age(birth_day, day));
    }
    if (filter->masks)
        mask_record(filter->vault,
                    hierarchy_join_root(filter->hierarchy, &loader->row.key.hospital), record,
                    &loader->scratch);
    if (needs->hospital && !add_hospital(loader))
        return false;
    for (size_t i = 0; i < selection->criterion_count; i++)
        if (!criterion_passes(&selection->criteria[i], record, &loader->scratch))
            return false;
    if (needs->identity) {
        if (!loader_choose_identity(loader, head->spelling))
            return false;
        copy_identity(loader);
        if (!shows_own_details(loader, head->spelling) && !loader_put_details(loader, record))
            return false;
    }
    record->date_only = head->flags & ROW_DATE_ONLY;
    loader->row.version = head->version;
    return true;
}

/* Its key is in place. */
static bool load_row(struct loader *loader, const struct selection *selection, int64_t time_ms,
                     struct bytes value, const struct needs *needs)
{
    struct row head;
    struct decoder rest = row_decode_head(value, &head);
    head.version = (uint32_t)decode_varint(&rest);
    start_row(loader, selection, time_ms);
    if (rest.failed || (needs->has_body && !codec_decode_body(&loader->memo, head.body,
                                                              &needs->body, &loader->row.record)))
        return loader_damaged(loader, "a record is malformed");
    if ((needs->notes || needs->extra) && !add_secrets(loader, needs, value))
        return false;
    loader->found.index = NULL;
    loader->found.value = value;
    return finish_row(loader, selection, &head, needs);
}

static void tally_record(struct loader *loader)
{
    loader->tally.records++;
    if (loader->is_shared && !scope_owns(&loader->filter->scope, &loader->row.key.hospital))
        loader->tally.shared = true;
}

bool loader_take_row(struct loader *loader, const struct selection *selection,
                     const struct rowkey *key, struct bytes value, enum stage stage)
{
    if (row_is_voided(value) || !loader_admits(loader, key))
        return false;
    loader->row.key = *key;
    tally_record(loader);
    return load_row(loader, selection, key_get_time(key->time), value, &selection->needs[stage]);
}

bool loader_take_of_series(struct loader *loader, const struct selection *selection,
                           const struct series_row *row)
{
    rowkey_set_end(&loader->row.key, row->key_end);
    tally_record(loader);
    return load_row(loader, selection, series_row_time(row), row->value,
                    &selection->needs[TO_SHOW]);
}

bool loader_is_unconditional(const struct loader *loader, const struct selection *selection)
{
    const struct filter *filter = loader->filter;
    return !selection->criterion_count && !filter->identity_count && !loader->is_shared &&
           !loader->has_birth && !filter->masks;
}

bool loader_open_numbers(struct loader *loader, const struct selection *selection,
                         struct bytes value, struct scan_numbers *numbers)
{
    struct row head;
    if (row_decode_head(value, &head).failed ||
        !codec_open_body(&loader->memo, selection->dataset, head.body,
                         &selection->needs[TO_SHOW].body, &numbers->body))
        return false;
    loader->tally.records++;
    numbers->record = NULL;
    numbers->date_only = head.flags & ROW_DATE_ONLY;
    return true;
}

void loader_close_numbers(struct loader *loader, const struct scan_numbers *numbers)
{
    if (numbers->body.is_malformed)
        loader_damaged(loader, "a record is malformed");
}

bool loader_take_card(struct loader *loader, const struct rowkey *key)
{
    const struct selection *selection = loader->filter->selections;
    if (!loader_choose_identity(loader, 0) || !record_has(&loader->identity, FIELD_SEX))
        return false;
    start_record(loader, selection);
    loader->row.key = *key;
    copy_card(loader);
    return finish_row(loader, selection, &(struct row){0}, &(struct needs){.identity = true});
}

static bool load_entry(struct loader *loader, const struct index *index, struct bytes value,
                       struct row *head)
{
    return entry_decode(index, value, head, &loader->row.record) ||
           loader_damaged(loader, "an index's entry is malformed");
}

bool loader_try_entry(struct loader *loader, const struct bounds *bounds, const struct iter *iter)
{
    if (loader->filter->hospitals && !bounds->by_hospital) {
        struct rowkey key = bounds_rowkey(bounds, iter->key.data);
        if (!filter_has_hospital(loader->filter, &key.hospital))
            return false;
    }
    loader->tally.entries++;
    if (!bounds->carried)
        return true;
    struct row head;
    start_record(loader, bounds->selection);
    if (!load_entry(loader, bounds->index, iter->value, &head))
        return false;
    for (uint32_t left = bounds->carried; left; left &= left - 1)
        if (!criterion_passes(&bounds->selection->criteria[__builtin_ctz(left)],
                              &loader->row.record, &loader->scratch))
            return false;
    return true;
}

bool loader_take_found(struct loader *loader, const struct found *found, struct iter *records,
                       enum stage stage)
{
    const struct selection *selection = filter_key(loader->filter, &found->key);
    const struct needs *needs = &selection->needs[stage];
    bool needs_patient = needs->identity || (filter_may_inherit(loader->filter, &needs->body) &&
                                             survivors_may_include(loader->filter->db->survivors,
                                                                   &found->key.patient));
    if (needs_patient && !reach_patient(loader, records, &found->key.patient))
        return false;
    int64_t time_ms = key_get_time(found->key.time);
    loader->row.key = found->key;
    if (!found->index)
        return load_row(loader, selection, time_ms, found->value, needs);
    if (needs_covered(needs, found->index)) {
        struct row head;
        loader->found = *found;
        start_row(loader, selection, time_ms);
        return load_entry(loader, found->index, found->value, &head) &&
               finish_row(loader, selection, &head, needs);
    }
    struct key key;
    if (!iter_find(records, key_of_row(&key, &found->key)) || row_is_voided(records->value))
        return view_damaged(records->view, "an index");
    return loader_take_row(loader, selection, &found->key, records->value, stage);
}

bool loader_take_key(struct loader *loader, const struct rowkey *key, struct iter *records,
                     enum stage stage)
{
    struct key stored;
    return reach_patient(loader, records, &key->patient) &&
           iter_find(records, key_of_row(&stored, key)) &&
           loader_take_row(loader, filter_key(loader->filter, key), key, records->value, stage);
}
