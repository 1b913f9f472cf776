#include "ingest/write/deaths.h"

#include "base/calendar.h"
#include "index/indexes.h"
#include "index/walk.h"
#include "records/audit/note.h"
#include "records/management.h"

void deaths_open(struct deaths *deaths, struct chart *chart)
{
    deaths->chart = chart;
}

void deaths_close(struct deaths *deaths)
{
    map_free(&deaths->corrected);
}

void deaths_turn(struct deaths *deaths)
{
    deaths->earliest_ms = INT64_MAX;
    deaths->stored_spellings = deaths->chart->patient.spelling_count;
    deaths->reads_left = DEATHS_MAX_READS;
    if (deaths->corrected.count)
        map_free(&deaths->corrected);
}

/* The caller's own counts while it is pending too, or a dry run would tell whether it is. */
static bool is_death(const struct deaths *deaths, const struct rowkey *key, const struct row *row)
{
    const struct schema *schema = deaths->chart->db->schema;
    struct record record;
    struct event_fields fields;
    struct care_event event;
    record_start(&record, schema_dataset(schema, DATASET_EVENT));
    if (row->flags & ROW_VOIDED || !codec_decode(row->body, PART_BODY, NULL, &record))
        return false;
    event_fields_find(schema, &fields);
    event_read(&fields, &record, &event);
    return event.kind == EVENT_DIED &&
           (event_counts(&event) || (event.standing == STANDING_PENDING &&
                                     scope_owns(&deaths->chart->options->scope, &key->hospital)));
}

void deaths_note(struct deaths *deaths, const struct slot *slot)
{
    if (rowkey_item(&slot->key) != DATASET_EVENT)
        return;
    for (const struct slot_record *record = slot->records; record < slot->records + slot->count;
         record++) {
        struct rowkey key = slot_rowkey(slot, record);
        if (record->count == record->stored_count)
            continue;
        if (record->stored_count)
            map_add(&deaths->corrected, KEY_BYTES(&key), NULL);
        if (is_death(deaths, &key, current_row(record)))
            deaths->earliest_ms = MIN(deaths->earliest_ms, key_get_time(key.time));
    }
}

/* The time of the earliest death up to `last_ms` that a hospital recorded, or else INT64_MAX. */
static int64_t find_death(struct deaths *deaths, const struct hospital_key *hospital,
                          int64_t last_ms)
{
    struct iter *iter = deaths->chart->iter;
    struct rowkey first = {.patient = deaths->chart->patient.key, .hospital = *hospital};
    be_put(first.item, DATASET_EVENT, ITEM_BYTES);
    key_put_time(first.time, last_ms);
    struct key key;
    struct bytes prefix =
        bytes_at(chart_seek(deaths->chart, &first, &key).data, SERIES_PREFIX_BYTES);
    int64_t found_ms = INT64_MAX;
    for (; iter_within(iter, prefix) && deaths->reads_left; iter_next(iter)) {
        const struct rowkey *stored = key_as_rowkey(iter->key);
        struct row row;
        deaths->reads_left--;
        if (!stored || row_decode_head(iter->value, &row).failed)
            view_damaged(iter->view, "a record");
        else if (is_death(deaths, stored, &row) && !map_find(&deaths->corrected, KEY_BYTES(stored)))
            found_ms = key_get_time(stored->time);
    }
    return found_ms;
}

/* It must have had the right before this write, or a dry run could ask about anyone. */
static bool reads_others(const struct chart *chart)
{
    struct management management;
    management_open(&management, chart->db->schema, chart->hierarchy);
    management_load(&management, chart->iter->view, &chart->patient.key);
    bool shares = management_shares(&management, &chart->options->scope);
    management_close(&management);
    return shares;
}

/* Every record has a spelling of its own hospital, so these say whose events there may be. */
static void find_stored(struct deaths *deaths, int64_t last_ms)
{
    const struct scope *scope = &deaths->chart->options->scope;
    const struct spelling *spellings = deaths->chart->patient.spellings;
    int64_t elsewhere_ms = INT64_MAX;
    struct map others = {0}; /* most patients have one hospital, and need no map */
    for (size_t i = 0; i < deaths->stored_spellings; i++) {
        const struct hospital_key *hospital = &spellings[i].hospital;
        bool is_own = scope_owns(scope, hospital);
        bool is_new = !i;
        if (!hospital_key_equal(hospital, &spellings->hospital))
            map_add(&others, KEY_BYTES(hospital), &is_new);
        if (!is_new || !(is_own || scope_may_share(scope)))
            continue;
        int64_t died_ms = find_death(deaths, hospital, last_ms);
        int64_t *earliest_ms = is_own ? &deaths->earliest_ms : &elsewhere_ms;
        *earliest_ms = MIN(*earliest_ms, died_ms);
    }
    if (elsewhere_ms < deaths->earliest_ms && reads_others(deaths->chart)) {
        deaths->earliest_ms = elsewhere_ms;
        audit_note_shared();
    }
    if (others.count)
        map_free(&others);
}

int64_t deaths_next_day_ms(struct deaths *deaths, int64_t before_ms)
{
    if (indexes_item_may_be_stored(deaths->chart->db, DATASET_EVENT))
        find_stored(deaths, before_ms);
    if (deaths->earliest_ms >= before_ms)
        return INT64_MAX;
    int offset = store_utc_offset_minutes(deaths->chart->db->store);
    return calendar_midnight_ms(calendar_local_day(deaths->earliest_ms, offset) + 1, offset);
}
