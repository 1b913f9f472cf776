#include "query/versions.h"

#include "query/scan/mask.h"
#include "records/audit/note.h"
#include "records/hierarchy.h"
#include "records/hospitals.h"
#include "records/patient.h"

struct reading {
    struct database *db;
    const struct rowkey *key;
    bool whole; /* the caller may read what is sealed */
    struct patient patient;
    struct arena arena;
    version_visit visit;
    void *context;
};

static enum status decode(struct reading *reading, const struct row *row,
                          const struct row_secrets *secrets, struct record *record,
                          struct error *err)
{
    struct store *store = reading->db->store;
    const struct dataset *dataset = schema_dataset(reading->db->schema, rowkey_item(reading->key));
    const struct hospital_key *root =
        hierarchy_join_root(hierarchy_now(reading->db->hierarchy), &reading->key->hospital);
    struct bytes hospital;
    struct bytes identity = BYTES_NONE;
    if (!dataset || row->spelling >= reading->patient.spelling_count)
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    if (hospitals_text(reading->db->hierarchy, root, &hospital, err) != ST_OK ||
        (reading->whole && patient_identity(store_vault(store), &reading->patient, row->spelling,
                                            &reading->arena, &identity, err) != ST_OK))
        return err->status;
    record_start(record, dataset);
    record->date_only = row->flags & ROW_DATE_ONLY;
    record_set_number(record, FIELD_ITEM, dataset->number);
    record_set_text(record, FIELD_HOSPITAL, hospital);
    record_set_number(record, FIELD_TIME, key_get_time(reading->key->time));
    struct bytes parts[PART_COUNT] = {[PART_IDENTITY] = identity,
                                      [PART_BODY] = row->body,
                                      [PART_NOTES] = secrets->notes,
                                      [PART_EXTRA] = secrets->extra};
    for (enum record_part part = 0; part < PART_COUNT; part++)
        if (!codec_decode(parts[part], part, NULL, record))
            return error_set(err, ST_DAMAGED, "a stored record is malformed");
    if (!reading->whole)
        mask_record(store_vault(store), root, record, &reading->arena);
    return ST_OK;
}

static enum status visit_row(struct reading *reading, const struct row *row, struct error *err)
{
    struct row_secrets secrets = {0};
    struct record record;
    bool voided = row->flags & ROW_VOIDED;
    if ((reading->whole && row_unseal(store_vault(reading->db->store), reading->key, row,
                                      &reading->arena, &secrets, err) != ST_OK) ||
        (!voided && decode(reading, row, &secrets, &record, err) != ST_OK))
        return err->status;
    struct record_version version = {row, voided ? NULL : &record, secrets.reason};
    audit_note_patient(&reading->key->patient, 1);
    return reading->visit(reading->context, &version, err);
}

static enum status visit_rows(struct reading *reading, struct iter *iter, struct error *err)
{
    struct key key;
    struct row current;
    patient_find(iter, &reading->key->patient, &reading->arena, &reading->patient);
    if (reading->patient.state || !iter_find(iter, key_of_row(&key, reading->key)))
        return error_set(err, ST_NOT_FOUND, "there is no such record");
    if (!row_decode(arena_copy(&reading->arena, iter->value), &current))
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    for (uint32_t number = 1; number < current.version; number++) {
        struct row row;
        if (!iter_find(iter, key_of_version(&key, reading->key, number)) ||
            !row_decode(iter->value, &row))
            return error_set(err, ST_DAMAGED, "a record's version is missing or malformed");
        if (visit_row(reading, &row, err) != ST_OK)
            return err->status;
    }
    return visit_row(reading, &current, err);
}

enum status versions_visit(struct database *db, const struct scope *scope, const struct rowkey *key,
                           version_visit visit, void *context, struct error *err)
{
    struct reading reading = {.db = db,
                              .key = key,
                              .whole = scope_owns(scope, &key->hospital),
                              .visit = visit,
                              .context = context};
    if (!scope_can(scope, CAN_READ) || !scope_covers(scope, &key->hospital))
        return error_set(err, ST_NOT_FOUND, "there is no such record");
    struct view *view = NULL;
    if (view_open(db->store, patient_home(&key->patient), &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    enum status st = visit_rows(&reading, iter, err);
    iter_free(iter);
    if (view_status(view, err) != ST_OK)
        st = err->status;
    view_close(view);
    arena_free(&reading.arena);
    return st;
}
