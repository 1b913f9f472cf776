#include "ingest/write/slot.h"

#include <assert.h>

#include "records/audit/note.h"
#include "records/management.h"

static struct version *next_version(struct slot *slot, struct slot_record *record)
{
    record->versions = arena_grow(&slot->arena, record->versions, record->count, &record->capacity,
                                  sizeof *record->versions);
    return &record->versions[record->count++];
}

static void count_version(struct slot *slot, const struct row *row)
{
    slot->version_count++;
    slot->version_bytes += row->body.len + row->sealed.len;
}

static bool load_version(struct slot *slot, struct slot_record *record, struct bytes value)
{
    struct version *version = next_version(slot, record);
    version->changed = version->is_open = false;
    if (!row_decode(arena_copy(&slot->arena, value), &version->row))
        return false;
    count_version(slot, &version->row);
    return true;
}

/* Puts the earlier versions before the current one, which is all that the record has so far. */
static bool load_earlier_versions(struct slot *slot, struct slot_record *record)
{
    struct version current = record->versions[--record->count];
    struct rowkey rowkey = slot_rowkey(slot, record);
    struct iter *iter = iter_new(slot->chart->iter->view);
    bool sound = true;
    for (uint32_t number = 1; sound && number < current.row.version; number++) {
        struct key key;
        sound = iter_find(iter, key_of_version(&key, &rowkey, number)) &&
                load_version(slot, record, iter->value) && current_row(record)->version == number;
    }
    iter_free(iter);
    *next_version(slot, record) = current;
    return sound;
}

static struct slot_record *next_record(struct slot *slot, const struct hospital_key *hospital,
                                       size_t number)
{
    slot->records = arena_grow(&slot->arena, slot->records, slot->count, &slot->capacity,
                               sizeof *slot->records);
    slot->records[slot->count] =
        (struct slot_record){.hospital = *hospital, .number = (uint8_t)number, .place = PLACE_NONE};
    return &slot->records[slot->count++];
}

static void load_hospital(struct slot *slot, const struct rowkey *key)
{
    struct chart *chart = slot->chart;
    struct key stored;
    struct bytes prefix = chart_seek(chart, key, &stored);
    struct iter *iter = chart->iter;
    for (size_t number = 0; iter_within(iter, prefix); iter_next(iter), number++) {
        const struct rowkey *found = key_as_rowkey(iter->key);
        struct slot_record *record =
            found && found->ordinal == number ? next_record(slot, &key->hospital, number) : NULL;
        if (!record || !load_version(slot, record, iter->value) ||
            (current_row(record)->version > 1 && !load_earlier_versions(slot, record))) {
            view_damaged(iter->view, "a record");
            break;
        }
        record->stored_count = record->count;
    }
    chart->passed.len = 0;
    key_add(&chart->passed, prefix);
}

static void load_joined(struct slot *slot, const struct join_group *group)
{
    struct rowkey key = slot->key;
    bool is_first = false;
    key.hospital = *group->root;
    map_add(&slot->chart->joined_slots, bytes_at(&key, SLOT_BYTES), &is_first);
    for (size_t i = 0; is_first && i < group->count; i++) {
        key.hospital = group->members[i];
        load_hospital(slot, &key);
    }
}

enum status slot_load(struct slot *slot, struct chart *chart, const struct rowkey *key,
                      struct error *err)
{
    arena_reset(&slot->arena);
    *slot = (struct slot){.chart = chart, .key = *key, .arena = slot->arena};
    struct join_group group = {0};
    if (hierarchy_has_joins(chart->hierarchy))
        group = hierarchy_join_group(chart->hierarchy, &key->hospital);
    slot->is_joined = group.count > 1;
    if (slot->is_joined)
        load_joined(slot, &group);
    else
        load_hospital(slot, key);
    return view_status(chart->iter->view, err);
}

void slot_free(struct slot *slot)
{
    arena_free(&slot->arena);
}

static const struct row *unless_voided(const struct row *row)
{
    return row->flags & ROW_VOIDED ? NULL : row;
}

static enum status store_record(struct slot *slot, const struct slot_record *record,
                                struct error *err)
{
    struct chart *chart = slot->chart;
    struct rowkey rowkey = slot_rowkey(slot, record);
    for (size_t number = 1; number <= record->count; number++) {
        const struct version *version = &record->versions[number - 1];
        bool is_current = number == record->count;
        if (!version->changed && (is_current || number != record->stored_count))
            continue;
        struct key key;
        chart->value.len = 0;
        row_encode(&version->row, &chart->value);
        txn_put(chart->txn,
                is_current ? key_of_row(&key, &rowkey)
                           : key_of_version(&key, &rowkey, (uint32_t)number),
                buffer_bytes(&chart->value));
    }
    if (record->count == record->stored_count)
        return ST_OK;
    const struct row *before = record->stored_count
                                   ? unless_voided(&record->versions[record->stored_count - 1].row)
                                   : NULL;
    const struct row *after = unless_voided(current_row(record));
    txn_count_record(chart->txn, !!after - !!before);
    return upkeep_row(chart->upkeep, &chart->patient, &chart->arena, &rowkey, before, after, err);
}

enum status slot_store(struct slot *slot, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; i < slot->count && st == ST_OK; i++)
        st = store_record(slot, &slot->records[i], err);
    return st;
}

struct rowkey slot_rowkey(const struct slot *slot, const struct slot_record *record)
{
    struct rowkey key = slot->key;
    key.hospital = record->hospital;
    key.ordinal = record->number;
    return key;
}

struct slot_record *slot_find(const struct slot *slot, const struct rowkey *key)
{
    for (size_t i = 0; i < slot->count; i++) {
        struct rowkey own = slot_rowkey(slot, &slot->records[i]);
        if (!memcmp(&own, key, sizeof own))
            return &slot->records[i];
    }
    return NULL;
}

static size_t count_records(const struct slot *slot, const struct hospital_key *hospital)
{
    size_t count = 0;
    for (size_t i = 0; i < slot->count; i++)
        count += hospital_key_equal(&slot->records[i].hospital, hospital);
    return count;
}

bool slot_has_room(const struct slot *slot, const struct hospital_key *hospital)
{
    return slot->count < SLOT_MAX_RECORDS || count_records(slot, hospital) < SLOT_MAX_RECORDS;
}

struct slot_record *slot_add_record(struct slot *slot, const struct hospital_key *hospital)
{
    assert(slot_has_room(slot, hospital));
    return next_record(slot, hospital, count_records(slot, hospital));
}

void slot_add_source(struct slot *slot, struct version *version, uint64_t source)
{
    struct row *row = &version->row;
    if (row_has_source(row, source))
        return;
    row->sources = sources_with(row->sources, source, &slot->arena);
    version->changed = true;
}

struct row *slot_append(struct slot *slot, struct slot_record *record, const struct entry *entry,
                        uint32_t spelling, struct bytes reason)
{
    const struct chart *chart = slot->chart;
    uint32_t since = record->count ? record->versions->row.flags & ROW_SINCE_2 : ROW_SINCE_2;
    uint32_t flags =
        entry ? since | (entry->date_only ? ROW_DATE_ONLY : 0)
              : ROW_VOIDED | (record->count ? current_row(record)->flags & ROW_DATE_ONLY : 0);
    struct version *version = next_version(slot, record);
    version->is_open = false;
    version->row = (struct row){.flags = flags,
                                .spelling = spelling,
                                .version = (uint32_t)record->count,
                                .author = chart->options->scope.author,
                                .written_s = chart->now_s};
    slot_add_source(slot, version, chart->options->source);
    struct row_secrets secrets = {.reason = reason};
    record->place = entry ? entry->place : PLACE_NONE;
    if (entry) {
        version->row.body = entry->parts[PART_BODY];
        secrets.notes = entry->parts[PART_NOTES];
        secrets.extra = entry->parts[PART_EXTRA];
    }
    struct rowkey key = slot_rowkey(slot, record);
    audit_note_patient(&key.patient, 1);
    row_seal(chart->vault, &key, &secrets, &slot->arena, &version->row);
    count_version(slot, &version->row);
    return &version->row;
}

/* Sealed parts are bound to their key, so they are made anew. */
enum status slot_append_copy(struct slot *slot, struct slot_record *record,
                             const struct rowkey *key, const struct row *row, uint32_t spelling,
                             struct row **copy, struct error *err)
{
    struct row_secrets secrets;
    if (row_unseal(slot->chart->vault, key, row, &slot->arena, &secrets, err) != ST_OK)
        return err->status;
    struct entry entry = {
        .place = PLACE_NONE,
        .parts = {
            [PART_BODY] = row->body, [PART_NOTES] = secrets.notes, [PART_EXTRA] = secrets.extra}};
    *copy = slot_append(slot, record, &entry, spelling, secrets.reason);
    (*copy)->flags = row->flags;
    (*copy)->link = row->link;
    (*copy)->author = row->author;
    (*copy)->written_s = row->written_s;
    (*copy)->sources = row->sources;
    return ST_OK;
}

enum status slot_entry_of(struct slot *slot, const struct slot_record *record,
                          const struct row *row, struct entry *entry, struct error *err)
{
    struct rowkey key = slot_rowkey(slot, record);
    struct row_secrets secrets;
    enum status st = row_unseal(slot->chart->vault, &key, row, &slot->arena, &secrets, err);
    *entry =
        (struct entry){.key = key, .place = PLACE_NONE, .date_only = row->flags & ROW_DATE_ONLY};
    entry->key.ordinal = 0;
    entry->parts[PART_BODY] = row->body;
    entry->parts[PART_NOTES] = secrets.notes;
    entry->parts[PART_EXTRA] = secrets.extra;
    return st;
}

static OUT_OF_LINE struct bytes sent_event(struct slot *slot, struct bytes body)
{
    const struct schema *schema = slot->chart->db->schema;
    struct record record;
    record_start(&record, schema_dataset(schema, DATASET_EVENT));
    if (!codec_decode(body, PART_BODY, NULL, &record))
        return body;
    event_keep_sent(schema, &record);
    return event_encode(&record, &slot->arena);
}

/* A body as it is compared, so that an event is a repeat whatever its standing has become. */
static struct bytes sent_values(struct slot *slot, struct bytes body)
{
    return rowkey_item(&slot->key) == DATASET_EVENT ? sent_event(slot, body) : body;
}

static uint64_t digest_of(struct slot *slot, struct bytes body, struct bytes notes)
{
    return bytes_hash(sent_values(slot, body), notes.len ? bytes_hash(notes, 0) : 0);
}

static struct bytes identifier_in(const struct slot *slot, struct bytes notes)
{
    const struct dataset *dataset =
        notes.len ? schema_dataset(slot->chart->db->schema, rowkey_item(&slot->key)) : NULL;
    const struct field *field = dataset ? dataset_field(dataset, bytes_of("identifier")) : NULL;
    struct record record;
    record_start(&record, dataset);
    bool is_read =
        field && field_holds_text(field) && codec_decode(notes, PART_NOTES, NULL, &record);
    return is_read ? record_text(&record, field->number) : BYTES_NONE;
}

static enum status open_version(struct slot *slot, const struct slot_record *record,
                                struct version *version, struct error *err)
{
    struct entry stored = {0};
    if (version->row.flags & ROW_HAS_NOTES &&
        slot_entry_of(slot, record, &version->row, &stored, err) != ST_OK)
        return err->status;
    version->is_open = true;
    version->notes = stored.parts[PART_NOTES];
    version->identifier = identifier_in(slot, version->notes);
    version->digest = digest_of(slot, version->row.body, version->notes);
    return ST_OK;
}

enum status slot_holds(struct slot *slot, const struct slot_record *record, const struct row *row,
                       const struct entry *entry, bool *holds, struct error *err)
{
    struct version *version = &record->versions[row->version - 1];
    *holds = !(row->flags & ROW_VOIDED) &&
             bytes_equal(sent_values(slot, row->body), sent_values(slot, entry->parts[PART_BODY]));
    if (*holds && !version->is_open && open_version(slot, record, version, err) != ST_OK)
        return err->status;
    *holds = *holds && bytes_equal(version->notes, entry->parts[PART_NOTES]);
    return ST_OK;
}

/* A record that a join re-keyed (ingest/rekeyed.h) links to the hospital that it will go back to.
 */
static bool was_sent_as(const struct slot *slot, const struct slot_record *record,
                        const struct hospital_key *hospital)
{
    if (hospital_key_equal(&record->hospital, hospital))
        return true;
    const struct row *first = &record->versions->row;
    const struct slot_record *left =
        first->flags & ROW_LINKED ? slot_find(slot, &first->link) : NULL;
    return left && current_row(left)->flags & ROW_MOVED &&
           hospital_key_equal(&left->hospital, hospital);
}

enum status slot_find_repeat(struct slot *slot, const struct entry *entry, bool credit,
                             struct repeat *repeat, struct error *err)
{
    *repeat = (struct repeat){0};
    uint64_t digest =
        slot->count ? digest_of(slot, entry->parts[PART_BODY], entry->parts[PART_NOTES]) : 0;
    for (struct slot_record *record = slot->records; record && record < slot->records + slot->count;
         record++) {
        struct version *end = record->versions + record->count;
        for (struct version *version = record->versions; version < end; version++) {
            bool holds = false;
            if (!version->is_open && open_version(slot, record, version, err) != ST_OK)
                return err->status;
            if (version->digest != digest || version->row.flags & ROW_WITHDRAWN)
                continue;
            if (slot_holds(slot, record, &version->row, entry, &holds, err) != ST_OK)
                return err->status;
            if (!holds)
                continue;
            bool is_current = version + 1 == end;
            bool is_own = was_sent_as(slot, record, &entry->key.hospital);
            if (is_current || !repeat->record || (!repeat->is_shown && slot_record_is_live(record)))
                *repeat = (struct repeat){record, is_current, repeat->is_own};
            repeat->is_own |= is_own;
            if (is_own && credit)
                slot_add_source(slot, version, slot->chart->options->source);
        }
    }
    return ST_OK;
}

enum status slot_find_identified(struct slot *slot, const struct entry *entry,
                                 struct slot_record **found, struct error *err)
{
    struct bytes identifier =
        identifier_in(slot, slot->count ? entry->parts[PART_NOTES] : BYTES_NONE);
    *found = NULL;
    for (size_t t = 0; identifier.len && t < slot->count && !*found; t++) {
        struct slot_record *record = &slot->records[t];
        struct version *current = &record->versions[record->count - 1];
        if (!current->is_open && open_version(slot, record, current, err) != ST_OK)
            return err->status;
        if (slot_record_is_live(record) && bytes_equal(current->identifier, identifier))
            *found = record;
    }
    return ST_OK;
}

void slot_report(const struct slot *slot, const struct slot_record *record, enum outcome_kind kind,
                 struct outcome *outcome)
{
    outcome->kind = kind;
    outcome->key = slot_rowkey(slot, record);
    outcome->version = (uint32_t)record->count;
}

static bool decode_values(const struct dataset *dataset, struct bytes body, struct bytes notes,
                          struct record *record)
{
    record_start(record, dataset);
    return dataset && codec_decode(body, PART_BODY, NULL, record) &&
           codec_decode(notes, PART_NOTES, NULL, record);
}

static bool field_differs(const struct record *a, const struct record *b, unsigned field)
{
    if (!record_has(a, field) || !record_has(b, field))
        return record_has(a, field) != record_has(b, field);
    if (field_set_has(&a->dataset->texts, field))
        return !bytes_equal(a->values[field].text, b->values[field].text);
    return a->values[field].number != b->values[field].number;
}

enum status slot_conflict(struct slot *slot, const struct slot_record *record,
                          const struct entry *entry, struct outcome *outcome, struct error *err)
{
    const struct dataset *dataset =
        schema_dataset(slot->chart->db->schema, rowkey_item(&slot->key));
    struct version *current = &record->versions[record->count - 1];
    struct record ours;
    struct record theirs;
    if (!current->is_open && open_version(slot, record, current, err) != ST_OK)
        return err->status;
    if (!decode_values(dataset, entry->parts[PART_BODY], entry->parts[PART_NOTES], &ours) ||
        !decode_values(dataset, current->row.body, current->notes, &theirs))
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    if (dataset->number == DATASET_EVENT) {
        event_keep_sent(slot->chart->db->schema, &ours);
        event_keep_sent(slot->chart->db->schema, &theirs);
    }
    slot_report(slot, record, OUTCOME_CONFLICT, outcome);
    outcome->other_place = record->place;
    for (unsigned field = 0; field < FIELD_LIMIT; field++)
        if (field_differs(&ours, &theirs, field))
            field_set_add(&outcome->differing, field);
    return ST_OK;
}
