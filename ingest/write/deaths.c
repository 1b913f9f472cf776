#include "ingest/write/deaths.h"

#include "base/calendar.h"
#include "index/walk.h"
#include "records/audit/note.h"
#include "schema/dataset.h"

void deaths_open(struct deaths *deaths, struct chart *chart)
{
    deaths->chart = chart;
    deaths->events = schema_find(chart->db->schema, bytes_of("care_event"));
    deaths->event = dataset_field(deaths->events, bytes_of("event"));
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

static bool is_event(const struct deaths *deaths, const struct row *row, const char *code)
{
    struct record record;
    unsigned number = deaths->event->number;
    record_start(&record, deaths->events);
    return !(row->flags & ROW_VOIDED) && codec_decode(row->body, PART_BODY, NULL, &record) &&
           record_has(&record, number) &&
           bytes_is(deaths->event->codes->codes[record.values[number].number].text[LABELS_NONE],
                    code);
}

void deaths_note(struct deaths *deaths, const struct slot *slot)
{
    if (rowkey_item(&slot->key) != deaths->events->number)
        return;
    for (const struct slot_record *record = slot->records; record < slot->records + slot->count;
         record++) {
        struct rowkey key = slot_rowkey(slot, record);
        if (record->count == record->stored_count)
            continue;
        if (record->stored_count)
            map_add(&deaths->corrected, KEY_BYTES(&key), NULL);
        if (is_event(deaths, current_row(record), "died"))
            deaths->earliest_ms = MIN(deaths->earliest_ms, key_get_time(key.time));
    }
}

/* Goes to a hospital's newest record of that item at or before `time_ms`. Gives their prefix. */
static struct bytes seek_records(struct chart *chart, const struct hospital_key *hospital,
                                 unsigned item, int64_t time_ms, struct key *key)
{
    struct rowkey first = {.patient = chart->patient.key, .hospital = *hospital};
    be_put(first.item, item, ITEM_BYTES);
    key_put_time(first.time, time_ms);
    return bytes_at(chart_seek(chart, &first, key).data, SERIES_PREFIX_BYTES);
}

/* The time of a hospital's earliest such event up to `last_ms`; INT64_MAX if it has none. */
static int64_t find_event(struct deaths *deaths, const struct hospital_key *hospital,
                          const char *code, int64_t last_ms)
{
    struct iter *iter = deaths->chart->iter;
    struct key key;
    struct bytes prefix =
        seek_records(deaths->chart, hospital, deaths->events->number, last_ms, &key);
    int64_t found_ms = INT64_MAX;
    for (; iter_within(iter, prefix) && deaths->reads_left; iter_next(iter)) {
        const struct rowkey *stored = key_as_rowkey(iter->key);
        struct row row;
        deaths->reads_left--;
        if (!stored || row_decode_head(iter->value, &row).failed)
            view_damaged(iter->view, "a record");
        else if (is_event(deaths, &row, code) && !map_find(&deaths->corrected, KEY_BYTES(stored)))
            found_ms = key_get_time(stored->time);
    }
    return found_ms;
}

static bool is_in_care_of(struct deaths *deaths, const struct hospital_key *hospital)
{
    struct chart *chart = deaths->chart;
    for (const struct dataset *item = NULL; (item = schema_next(chart->db->schema, item));) {
        if (item->keeps_conflicts)
            continue;
        struct key key;
        struct bytes visits = seek_records(chart, hospital, item->number, KEY_TIME_MAX_MS, &key);
        for (; iter_within(chart->iter, visits) && deaths->reads_left; iter_next(chart->iter)) {
            if (!row_is_voided(chart->iter->value))
                return true;
            deaths->reads_left--;
        }
    }
    return find_event(deaths, hospital, "enrolled", KEY_TIME_MAX_MS) != INT64_MAX;
}

/* It must have had the patient before this write, or a dry run could ask about anyone. */
static bool reads_shared_history(struct deaths *deaths, const struct scope *scope)
{
    const struct spelling *spellings = deaths->chart->patient.spellings;
    for (size_t i = 0; scope_can(scope, CAN_READ_SHARED) && i < deaths->stored_spellings; i++)
        if (scope_covers(scope, &spellings[i].hospital) &&
            is_in_care_of(deaths, &spellings[i].hospital))
            return true;
    return false;
}

/* Every record has a spelling of its own hospital, so these say whose events there may be. */
static void find_stored(struct deaths *deaths, int64_t last_ms)
{
    const struct scope *scope = &deaths->chart->options->scope;
    const struct spelling *spellings = deaths->chart->patient.spellings;
    bool shares = deaths->stored_spellings && reads_shared_history(deaths, scope);
    struct map others = {0}; /* most patients have one hospital, and need no map */
    for (size_t i = 0; i < deaths->stored_spellings; i++) {
        const struct hospital_key *hospital = &spellings[i].hospital;
        bool is_own = scope_owns(scope, hospital);
        bool is_new = !i;
        if ((is_own || shares) && !hospital_key_equal(hospital, &spellings->hospital))
            map_add(&others, KEY_BYTES(hospital), &is_new);
        if (!is_new || !(is_own || shares))
            continue;
        int64_t died_ms = find_event(deaths, hospital, "died", last_ms);
        if (died_ms != INT64_MAX && !is_own)
            audit_note_shared();
        deaths->earliest_ms = MIN(deaths->earliest_ms, died_ms);
    }
    if (others.count)
        map_free(&others);
}

int64_t deaths_next_day_ms(struct deaths *deaths, int64_t before_ms)
{
    find_stored(deaths, before_ms);
    if (deaths->earliest_ms >= before_ms)
        return INT64_MAX;
    int offset = store_utc_offset_minutes(deaths->chart->db->store);
    return calendar_midnight_ms(calendar_local_day(deaths->earliest_ms, offset) + 1, offset);
}
