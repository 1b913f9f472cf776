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
    static const char *const events[EVENT_COUNT] = {"called", "enrolled", "transferred",
                                                    "moved_away", "died"};
    const struct dataset *visit = layout->visit = schema_dataset(schema, DATASET_DEFAULT);
    layout->systolic = number_of(visit, "systolic");
    layout->diastolic = number_of(visit, "diastolic");
    layout->adverse_reaction = number_of(visit, "adverse_reaction");
    layout->next_visit = number_of(visit, "next_visit");
    layout->method =
        find_field(visit, "method", digits, COUNT_OF(layout->face_to_face), layout->face_to_face);
    layout->classification =
        find_field(visit, "classification", digits, COUNT_OF(layout->classes), layout->classes);
    layout->event = schema_find(schema, bytes_of("care_event"));
    layout->event_field = find_field(layout->event, "event", events, EVENT_COUNT, layout->events);
    layout->reading = schema_find(schema, bytes_of("bp_reading"));
    layout->home_systolic = number_of(layout->reading, "systolic");
    layout->home_diastolic = number_of(layout->reading, "diastolic");
}

void timeline_open(struct timeline *timeline, struct database *db, const struct reach *reach)
{
    int offset = store_utc_offset_minutes(db->store);
    *timeline = (struct timeline){
        .utc_offset_minutes = offset,
        .joins = joins_now(db->joins),
        .first_ms = calendar_midnight_ms(reach->first_day, offset),
        .last_ms = calendar_midnight_ms(reach->last_day + 1, offset) - 1,
        .days_before = reach->days_before,
    };
    find_layout(db->schema, &timeline->layout);
    timeline_clear(timeline);
}

void timeline_close(struct timeline *timeline)
{
    free(timeline->visits.items);
    free(timeline->events.items);
    free(timeline->readings.items);
}

void timeline_clear(struct timeline *timeline)
{
    timeline->visits.count = timeline->events.count = timeline->readings.count = 0;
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
                         .hospital = *joins_root(timeline->joins, &row->hospital),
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
    return visit;
}

static void add_event(struct timeline *timeline, struct arrival *row)
{
    int64_t position = scan_number(&row->numbers, timeline->layout.event_field, -1);
    for (unsigned event = 0; event < EVENT_COUNT; event++)
        if (position == timeline->layout.events[event])
            add_contact(timeline, &timeline->events, row)->event = (uint8_t)event;
    if (row->time_ms <= timeline->last_ms)
        note_birth(timeline, row);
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
    } else if (item == timeline->layout.event->number) {
        add_event(timeline, &arrival);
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

/* Opens those within the reach, and any that may be the newest to state a birth date. */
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

static void add_events(struct timeline *timeline, struct scan_series *series)
{
    struct arrival row = {.hospital = series->key.hospital};
    for (const struct series_row *stored = series->rows; stored < series->rows + series->count;
         stored++) {
        row.time_ms = series_row_time(stored);
        if (!scan_numbers_open(series, stored, &row.numbers))
            continue;
        add_event(timeline, &row);
        scan_numbers_close(series, &row.numbers);
    }
}

/* Keys differ from store to store, so the texts decide. Whatever shows a hospital looks it up
 * again, and reports a failure then. */
static int compare_hospitals(struct join_cache *cache, const struct hospital_key *a,
                             const struct hospital_key *b)
{
    struct bytes first;
    struct bytes second;
    struct error ignored;
    if (hospitals_text(cache, a, &first, &ignored) != ST_OK ||
        hospitals_text(cache, b, &second, &ignored) != ST_OK)
        return memcmp(a, b, sizeof *a);
    return bytes_compare(first, second);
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
    if (a->event != b->event)
        return b->event - a->event;
    int order = compare_hospitals(cache, &a->hospital, &b->hospital);
    if (order)
        return order;
    if (a->next_visit != b->next_visit)
        return a->next_visit < b->next_visit ? -1 : 1;
    return a->marks != b->marks ? b->marks - a->marks : b->date_only - a->date_only;
}

/* One hospital's rows come newest first, so most patients need no sorting. */
static void put_in_order(struct contacts *contacts, struct join_cache *cache)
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
    put_in_order(&timeline->visits, timeline->joins->cache);
    put_in_order(&timeline->events, timeline->joins->cache);
    put_in_order(&timeline->readings, timeline->joins->cache);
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
    const struct scope *scope;
    struct visiting_worker {
        _Alignas(64) struct timeline timeline; /* no two workers share a cache line */
        bool died_elsewhere;                   /* if it keeps to its own */
    } workers[THREAD_WORKERS_MAX];
};

static void take_series(void *context, size_t worker, struct scan_series *series)
{
    struct visiting *visiting = context;
    struct timeline *timeline = &visiting->workers[worker].timeline;
    timeline->patient = series->key.patient;
    if (rowkey_item(&series->key) == DATASET_DEFAULT)
        add_visits(timeline, series);
    else
        add_events(timeline, series);
}

/* The reach's days play no part, or asking about one day after another would find the date. */
static void note_death(struct visiting_worker *worker, struct scan_series *series)
{
    const struct timeline_layout *layout = &worker->timeline.layout;
    for (const struct series_row *row = series->rows; row < series->rows + series->count; row++) {
        struct scan_numbers numbers;
        if (!scan_numbers_open(series, row, &numbers))
            continue;
        int64_t event = scan_number(&numbers, layout->event_field, -1);
        scan_numbers_close(series, &numbers);
        worker->died_elsewhere |= event == layout->events[EVENT_DIED];
    }
}

static void take_own_series(void *context, size_t number, struct scan_series *series)
{
    struct visiting *visiting = context;
    if (scope_covers(visiting->scope, &series->key.hospital))
        take_series(context, number, series);
    else if (rowkey_item(&series->key) != DATASET_DEFAULT)
        note_death(&visiting->workers[number], series);
}

static void clear_worker(struct visiting_worker *worker)
{
    timeline_clear(&worker->timeline);
    worker->died_elsewhere = false;
}

static enum status end_patient(void *context, size_t number, struct error *err)
{
    (void)err;
    struct visiting *visiting = context;
    struct visiting_worker *worker = &visiting->workers[number];
    struct timeline *timeline = &worker->timeline;
    if ((timeline->visits.count || timeline->events.count) && !worker->died_elsewhere) {
        timeline_finish(timeline);
        visiting->take(visiting->context, number, timeline);
    }
    clear_worker(worker);
    return ST_OK;
}

enum status timelines_fold(const struct care_asker *asker, enum scan_use use, const char *fields,
                           const struct fold *fold, struct bytes question, void *context,
                           struct error *err)
{
    struct scan_query query;
    struct scan *scan = NULL;
    timeline_query(asker, fields, &query);
    query.use = use;
    if (timeline_query_no_readings(&query, err) != ST_OK ||
        scan_open(asker->db, &query, &scan, err) != ST_OK)
        return err->status;
    enum status st = scan_fold(scan, fold, question, context, err);
    scan_close(scan);
    return st;
}

enum status timelines_visit(const struct fold_job *job, const struct reach *reach,
                            timeline_taker *take, void *context, struct error *err)
{
    struct visiting visiting = {.take = take, .context = context, .scope = scan_scope(job->scan)};
    for (size_t i = 0; i < thread_workers(); i++) {
        timeline_open(&visiting.workers[i].timeline, job->db, reach);
        clear_worker(&visiting.workers[i]);
    }
    struct scan_visitor visitor = {.series = reach->keeps_to_own ? take_own_series : take_series,
                                   .patient_end = end_patient,
                                   .context = &visiting};
    enum status st = scan_visit(job->scan, &visitor, err);
    for (size_t i = 0; i < thread_workers(); i++)
        timeline_close(&visiting.workers[i].timeline);
    return st;
}
