#include "care/timeline.h"

#include <assert.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/thread.h"
#include "records/hospitals.h"

/* A dataset may be extended but never loses a field or a code, so these are always found. */
static unsigned find_field(const struct dataset *dataset, const char *name,
                           const char *const *codes, size_t count, int64_t *positions)
{
    const struct field *field = dataset_field(dataset, bytes_of(name));
    assert(field && (!count || field->type == TYPE_CODE));
    for (size_t i = 0; i < count; i++)
        positions[i] = field_code_position(field, codes[i]);
    return field->number;
}

static unsigned number_of(const struct dataset *dataset, const char *name)
{
    return find_field(dataset, name, NULL, 0, NULL);
}

static void find_layout(const struct schema *schema, struct timeline_layout *layout)
{
    static const char *const digits[] = {"1", "2", "3", "4"};
    const struct dataset *visit = layout->visit = schema_dataset(schema, DATASET_DEFAULT);
    layout->systolic = number_of(visit, "systolic");
    layout->diastolic = number_of(visit, "diastolic");
    layout->adverse_reaction = number_of(visit, "adverse_reaction");
    layout->next_visit = number_of(visit, "next_visit");
    layout->method =
        find_field(visit, "method", digits, COUNT_OF(layout->face_to_face), layout->face_to_face);
    layout->classification =
        find_field(visit, "classification", digits, COUNT_OF(layout->classes), layout->classes);
    layout->reading = schema_find(schema, bytes_of("bp_reading"));
    layout->home_systolic = number_of(layout->reading, "systolic");
    layout->home_diastolic = number_of(layout->reading, "diastolic");
}

void timeline_open(struct timeline *timeline, struct database *db, const struct reach *reach)
{
    int offset = store_utc_offset_minutes(db->store);
    *timeline = (struct timeline){
        .utc_offset_minutes = offset,
        .hierarchy = hierarchy_now(db->hierarchy),
        .first_ms = calendar_midnight_ms(reach->first_day, offset),
        .last_ms = calendar_midnight_ms(reach->last_day + 1, offset) - 1,
        .days_before = reach->days_before,
    };
    find_layout(db->schema, &timeline->layout);
    management_open(&timeline->management, db->schema, timeline->hierarchy);
    timeline_clear(timeline);
}

void timeline_close(struct timeline *timeline)
{
    free(timeline->visits.items);
    management_close(&timeline->management);
    free(timeline->readings.items);
}

void timeline_clear(struct timeline *timeline)
{
    timeline->visits.count = timeline->readings.count = 0;
    management_clear(&timeline->management);
    timeline->first_visit_ms = INT64_MAX;
    timeline->birth_day = DAY_NEVER;
    timeline->birth_stated_ms = INT64_MIN;
    timeline->run = 0;
}

/* One row on its way into a timeline. */
struct arrival {
    struct hospital_key hospital;
    int64_t time_ms;
    struct scan_numbers numbers;
};

static struct contact *add_contact(struct timeline *timeline, struct contacts *contacts,
                                   const struct arrival *row)
{
    if (contacts->count == contacts->capacity)
        contacts->items = mem_grow(contacts->items, contacts->count, &contacts->capacity,
                                   sizeof *contacts->items);
    struct contact *contact = &contacts->items[contacts->count++];
    *contact =
        (struct contact){.time_ms = row->time_ms,
                         .day = calendar_local_day(row->time_ms, timeline->utc_offset_minutes),
                         .hospital = *hierarchy_join_root(timeline->hierarchy, &row->hospital),
                         .date_only = row->numbers.date_only};
    return contact;
}

static uint8_t marks_of(const struct timeline_layout *layout, struct scan_numbers *numbers)
{
    int64_t method = scan_number(numbers, layout->method, -1);
    unsigned marks = (method == layout->face_to_face[0]) | (method == layout->face_to_face[1]);
    if (scan_number(numbers, layout->adverse_reaction, false))
        marks |= MARK_ADVERSE_REACTION;
    int64_t classification = scan_number(numbers, layout->classification, -1);
    for (size_t i = 0; classification >= 0 && i < COUNT_OF(layout->classes); i++)
        marks |= (classification == layout->classes[i]) * (MARK_SATISFACTORY << i);
    return (uint8_t)marks;
}

static void note_birth(struct timeline *timeline, struct arrival *row)
{
    if (row->time_ms < timeline->birth_stated_ms)
        return;
    int32_t day = (int32_t)scan_number(&row->numbers, FIELD_BIRTH_DATE, DAY_NEVER);
    if (day == DAY_NEVER)
        return;
    if (row->time_ms > timeline->birth_stated_ms || day > timeline->birth_day)
        timeline->birth_day = day;
    timeline->birth_stated_ms = row->time_ms;
}

static const struct contact *add_visit(struct timeline *timeline, struct arrival *row)
{
    const struct timeline_layout *layout = &timeline->layout;
    struct contact *visit = add_contact(timeline, &timeline->visits, row);
    visit->systolic = (uint16_t)scan_number(&row->numbers, layout->systolic, 0);
    visit->diastolic = (uint16_t)scan_number(&row->numbers, layout->diastolic, 0);
    visit->next_visit = (int32_t)scan_number(&row->numbers, layout->next_visit, DAY_NEVER);
    visit->marks = marks_of(layout, &row->numbers);
    note_birth(timeline, row);
    struct encounter *encounter = management_add_encounter(&timeline->management);
    encounter->time_ms = row->time_ms;
    encounter->pressure = encounter_pressure(visit->systolic, visit->diastolic);
    encounter->hospital = *hierarchy_join_root(timeline->hierarchy, &row->hospital);
    encounter->is_followup = true;
    return visit;
}

/* Whether the event that was just added may state the birth date. */
static bool event_may_state(const struct timeline *timeline, const struct arrival *row)
{
    const struct management *management = &timeline->management;
    return row->time_ms >= timeline->birth_stated_ms && row->time_ms <= timeline->last_ms &&
           event_counts(&management->events[management->event_count - 1]);
}

static void add_reading(struct timeline *timeline, struct arrival *row)
{
    int64_t systolic = scan_number(&row->numbers, timeline->layout.home_systolic, 0);
    int64_t diastolic = scan_number(&row->numbers, timeline->layout.home_diastolic, 0);
    if (!systolic || !diastolic)
        return;
    struct contact *reading = add_contact(timeline, &timeline->readings, row);
    reading->systolic = (uint16_t)systolic;
    reading->diastolic = (uint16_t)diastolic;
}

void timeline_add(struct timeline *timeline, const struct scan_row *row)
{
    struct arrival arrival = {row->key.hospital, key_get_time(row->key.time),
                              scan_numbers_of(&row->record)};
    unsigned item = rowkey_item(&row->key);
    bool in_time = arrival.time_ms <= timeline->last_ms;
    timeline->patient = row->key.patient;
    if (item == DATASET_DEFAULT) {
        timeline->first_visit_ms = MIN(timeline->first_visit_ms, arrival.time_ms);
        if (in_time)
            add_visit(timeline, &arrival);
    } else if (item == DATASET_EVENT) {
        management_add_event(&timeline->management, &row->key, &row->record, AUTHOR_LOCAL);
        if (event_may_state(timeline, &arrival))
            note_birth(timeline, &arrival);
    } else if (in_time && item == timeline->layout.reading->number) {
        add_reading(timeline, &arrival);
    }
}

static void turn_to_hospital(struct timeline *timeline, const struct hospital_key *hospital)
{
    uint64_t run = be_get(hospital->bytes, HOSPITAL_BYTES);
    if (run == timeline->run)
        return;
    timeline->run = run;
    timeline->run_days_left = timeline->days_before;
    timeline->run_from_ms = timeline->days_before ? INT64_MIN : timeline->first_ms;
    timeline->run_day = DAY_NEVER;
}

static void count_day_before(struct timeline *timeline, const struct contact *visit)
{
    if (visit->time_ms >= timeline->first_ms || !visit->systolic || !visit->diastolic ||
        visit->day == timeline->run_day)
        return;
    timeline->run_day = visit->day;
    if (!--timeline->run_days_left)
        timeline->run_from_ms = calendar_midnight_ms(visit->day, timeline->utc_offset_minutes);
}

/* Decodes the visits in the report's range of dates, and any that may be the newest to state a
 * birth date. */
__attribute__((flatten)) static void add_visits(struct timeline *timeline,
                                                struct scan_series *series)
{
    const struct series_row *stored = series->rows, *end = stored + series->count;
    timeline->first_visit_ms = MIN(timeline->first_visit_ms, series_row_time(end - 1));
    turn_to_hospital(timeline, &series->key.hospital);
    while (stored < end && series_row_time(stored) > timeline->last_ms)
        stored++;
    struct arrival row = {.hospital = series->key.hospital};
    for (; stored < end; stored++) {
        row.time_ms = series_row_time(stored);
        if (row.time_ms < MIN(timeline->run_from_ms, timeline->birth_stated_ms))
            break;
        if (!scan_numbers_open(series, stored, &row.numbers))
            continue;
        const struct contact *visit = add_visit(timeline, &row);
        scan_numbers_close(series, &row.numbers);
        if (timeline->run_days_left)
            count_day_before(timeline, visit);
    }
}

/* False if one is malformed. */
static bool add_events(struct timeline *timeline, struct scan_series *series)
{
    struct arrival row = {.hospital = series->key.hospital};
    for (const struct series_row *stored = series->rows; stored < series->rows + series->count;
         stored++) {
        row.time_ms = series_row_time(stored);
        if (!timeline_manage_row(&timeline->management, series, stored))
            return false;
        if (event_may_state(timeline, &row) && scan_numbers_open(series, stored, &row.numbers)) {
            note_birth(timeline, &row);
            scan_numbers_close(series, &row.numbers);
        }
    }
    return true;
}

bool timeline_manage_row(struct management *management, const struct scan_series *series,
                         const struct series_row *stored)
{
    struct rowkey key = series->key;
    struct row row;
    rowkey_set_end(&key, stored->key_end);
    return row_decode(stored->value, &row) && management_add_row(management, &key, &row);
}

static int compare_contacts(const void *first, const void *second, void *cache)
{
    const struct contact *a = first;
    const struct contact *b = second;
    if (a->time_ms != b->time_ms)
        return a->time_ms > b->time_ms ? -1 : 1;
    if (a->systolic != b->systolic)
        return b->systolic - a->systolic;
    if (a->diastolic != b->diastolic)
        return b->diastolic - a->diastolic;
    int order = hospitals_compare(cache, &a->hospital, &b->hospital);
    if (order)
        return order;
    if (a->next_visit != b->next_visit)
        return a->next_visit < b->next_visit ? -1 : 1;
    return a->marks != b->marks ? b->marks - a->marks : b->date_only - a->date_only;
}

/* One hospital's rows come newest first, so most patients need no sorting. */
static void put_in_order(struct contacts *contacts, struct hierarchy_cache *cache)
{
    for (size_t i = 1; i < contacts->count; i++)
        if (contacts->items[i].time_ms >= contacts->items[i - 1].time_ms) {
            qsort_r(contacts->items, contacts->count, sizeof *contacts->items, compare_contacts,
                    cache);
            return;
        }
}

void timeline_finish(struct timeline *timeline)
{
    put_in_order(&timeline->visits, timeline->hierarchy->cache);
    management_finish(&timeline->management);
    put_in_order(&timeline->readings, timeline->hierarchy->cache);
}

void timeline_query(const struct care_asker *asker, const char *fields, struct scan_query *query)
{
    *query = (struct scan_query){.scope = asker->scope,
                                 .fields = bytes_of(fields),
                                 .use = SCAN_TO_DERIVE,
                                 .order = SCAN_STORED};
}

enum status timeline_query_no_readings(struct scan_query *query, struct error *err)
{
    return scan_query_where(query, bytes_of("item"), SCAN_IN,
                            bytes_of("hypertension_followup,care_event"), err);
}

struct visiting {
    timeline_taker *take;
    void *context;
    struct visiting_worker {
        _Alignas(64) struct timeline timeline; /* no two workers share a cache line */
        bool is_damaged;
    } workers[THREAD_WORKERS_MAX];
};

static void take_series(void *context, size_t worker, struct scan_series *series)
{
    struct visiting *visiting = context;
    struct timeline *timeline = &visiting->workers[worker].timeline;
    timeline->patient = series->key.patient;
    if (rowkey_item(&series->key) == DATASET_DEFAULT)
        add_visits(timeline, series);
    else if (!add_events(timeline, series))
        visiting->workers[worker].is_damaged = true;
}

static enum status end_patient(void *context, size_t number, struct error *err)
{
    struct visiting *visiting = context;
    struct timeline *timeline = &visiting->workers[number].timeline;
    if (visiting->workers[number].is_damaged)
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    if (timeline->visits.count || timeline->management.event_count) {
        timeline_finish(timeline);
        visiting->take(visiting->context, number, timeline);
    }
    timeline_clear(timeline);
    return ST_OK;
}

enum status timelines_fold(const struct care_asker *asker, const struct hospital_key *hospital,
                           bool or_below, const char *fields, const struct fold *fold,
                           struct bytes question, void *context, struct error *err)
{
    struct scan_query query;
    struct scan *scan = NULL;
    struct bytes text;
    timeline_query(asker, fields, &query);
    query.use = SCAN_TO_COUNT;
    /* This only saves work, so it is left out for a hospital that has no text. */
    if (hospital && hospitals_text(asker->db->hierarchy, hospital, &text, err) == ST_OK &&
        scan_query_where(&query, bytes_of("hospital"), or_below ? SCAN_UNDER : SCAN_EQUAL, text,
                         err) != ST_OK)
        return err->status;
    if (timeline_query_no_readings(&query, err) != ST_OK ||
        scan_open(asker->db, &query, &scan, err) != ST_OK)
        return err->status;
    enum status st = scan_fold(scan, fold, question, context, err);
    scan_close(scan);
    return st;
}

enum status timelines_visit(const struct fold_run *job, const struct reach *reach,
                            timeline_taker *take, void *context, struct error *err)
{
    struct visiting visiting = {.take = take, .context = context};
    for (size_t i = 0; i < thread_workers(); i++) {
        timeline_open(&visiting.workers[i].timeline, job->db, reach);
        visiting.workers[i].timeline.scope = scan_scope(job->scan);
    }
    struct scan_visitor visitor = {
        .series = take_series, .patient_end = end_patient, .context = &visiting};
    enum status st = scan_visit(job->scan, &visitor, err);
    for (size_t i = 0; i < thread_workers(); i++)
        timeline_close(&visiting.workers[i].timeline);
    return st;
}
