#include "records/management.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "records/hospitals.h"
#include "records/patient.h"

enum { SERIES_BYTES = offsetof(struct rowkey, time) }; /* a patient, a hospital and an item */

const char *const event_codes[EVENT_KINDS] = {
    "", "called", "enrolled", "transferred", "assigned", "lost", "declined", "moved_away", "died"};
const char *const standing_codes[STANDINGS] = {"", "in_force", "pending", "declined"};

static const struct field *typed_field(const struct dataset *dataset, const char *name,
                                       enum field_type type)
{
    const struct field *field = dataset_field(dataset, bytes_of(name));
    return field && field->type == type && !field->sealed ? field : NULL;
}

void event_fields_find(const struct schema *schema, struct event_fields *fields)
{
    const struct dataset *dataset = schema_dataset(schema, DATASET_EVENT);
    *fields = (struct event_fields){.event = typed_field(dataset, "event", TYPE_CODE),
                                    .standing = typed_field(dataset, "standing", TYPE_CODE),
                                    .sequence = typed_field(dataset, "day_sequence", TYPE_NUMBER),
                                    .programme = typed_field(dataset, "programme", TYPE_CODE),
                                    .doctor = typed_field(dataset, "doctor", TYPE_TEXT)};
    for (enum standing at = STANDING_IN_FORCE; fields->standing && at < STANDINGS; at++)
        if (field_code_position(fields->standing, standing_codes[at]) < 0)
            fields->standing = NULL;
}

static bool has(const struct record *record, const struct field *field)
{
    return field && record_has(record, field->number);
}

/* The position of the record's code among `codes`, or else 0. The record may be of a later dataset
 * file than the field. */
static size_t code_among(const struct record *record, const struct field *field,
                         const char *const *codes, size_t count)
{
    if (!has(record, field))
        return 0;
    const struct code *table = record->dataset->fields[field->number]->codes->codes;
    struct bytes code = table[record->values[field->number].number].text[LABELS_NONE];
    while (--count && !bytes_is(code, codes[count]))
        ;
    return count;
}

void event_read(const struct event_fields *fields, const struct record *record,
                struct care_event *event)
{
    static const char *const programmes[] = {"", "hypertension"};
    event->kind = (enum event_kind)code_among(record, fields->event, event_codes, EVENT_KINDS);
    event->standing =
        (enum standing)code_among(record, fields->standing, standing_codes, STANDINGS);
    event->is_hypertension =
        !has(record, fields->programme) ||
        code_among(record, fields->programme, programmes, COUNT_OF(programmes));
    event->sequence = has(record, fields->sequence)
                          ? (uint32_t)record->values[fields->sequence->number].number
                          : 0;
    event->doctor = fields->doctor ? record_text(record, fields->doctor->number) : BYTES_NONE;
    event->date_only = record->date_only;
}

bool event_record_counts(const struct schema *schema, const struct record *record)
{
    struct event_fields fields;
    struct care_event event;
    event_fields_find(schema, &fields);
    event_read(&fields, record, &event);
    return event_counts(&event);
}

struct bytes event_encode(const struct record *record, struct arena *arena)
{
    struct buffer body = {0};
    codec_encode(record, PART_BODY, &body);
    struct bytes kept = arena_copy(arena, buffer_bytes(&body));
    buffer_free(&body);
    return kept;
}

void event_keep_sent(const struct schema *schema, struct record *record)
{
    struct event_fields fields;
    struct care_event event;
    event_fields_find(schema, &fields);
    event_read(&fields, record, &event);
    const struct field *added[] = {fields.standing, fields.sequence,
                                   event.is_hypertension ? fields.programme : NULL};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        if (added[i])
            field_set_remove(&record->present, added[i]->number);
}

void management_open(struct management *management, const struct schema *schema,
                     const struct hierarchy *hierarchy)
{
    *management =
        (struct management){.schema = schema,
                            .hierarchy = hierarchy,
                            .utc_offset_minutes = store_utc_offset_minutes(hierarchy->store)};
    event_fields_find(schema, &management->fields);
}

void management_close(struct management *management)
{
    free(management->events);
    free(management->encounters);
    arena_free(&management->arena);
}

void management_clear(struct management *management)
{
    if (management->event_count)
        arena_reset(&management->arena);
    management->event_count = management->encounter_count = 0;
}

void management_add_event(struct management *management, const struct rowkey *key,
                          const struct record *record, uint32_t author)
{
    management->events = mem_grow(management->events, management->event_count,
                                  &management->event_capacity, sizeof *management->events);
    struct care_event *event = &management->events[management->event_count++];
    *event = (struct care_event){
        .key = *key,
        .hospital = *hierarchy_join_root(management->hierarchy, &key->hospital),
        .day = calendar_local_day(key_get_time(key->time), management->utc_offset_minutes),
        .author = author};
    event_read(&management->fields, record, event);
    if (event->doctor.len)
        event->doctor = arena_copy(&management->arena, event->doctor);
}

static int64_t number_named(const struct record *record, const char *name)
{
    const struct field *field = dataset_field(record->dataset, bytes_of(name));
    return has(record, field) ? record->values[field->number].number : 0;
}

static bool is_of_newest(const struct management *management, const struct rowkey *key,
                         size_t key_bytes)
{
    return management->encounter_count && !memcmp(key, &management->newest, key_bytes);
}

bool management_add_row(struct management *management, const struct rowkey *key,
                        const struct row *row)
{
    unsigned item = rowkey_item(key);
    struct record record;
    record_start(&record, schema_dataset(management->schema, item));
    record.date_only = row->flags & ROW_DATE_ONLY;
    if (row->flags & ROW_VOIDED || !record.dataset)
        return record.dataset;
    bool gave_access = !record.dataset->keeps_conflicts && !(row->flags & ROW_SINCE_2);
    if (is_of_newest(management, key, SERIES_BYTES) && !is_of_newest(management, key, SLOT_BYTES)) {
        management->encounters[management->encounter_count - 1].gave_access |= gave_access;
        return true;
    }
    if (!codec_decode(row->body, PART_BODY, NULL, &record))
        return false;
    if (item == DATASET_EVENT) {
        management_add_event(management, key, &record, row->author);
        management->events[management->event_count - 1].version = row->version;
        return true;
    }
    management->newest = *key;
    bool is_followup = item == DATASET_DEFAULT;
    *management_add_encounter(management) = (struct encounter){
        .time_ms = key_get_time(key->time),
        .pressure = is_followup ? encounter_pressure(number_named(&record, "systolic"),
                                                     number_named(&record, "diastolic"))
                                : 0,
        .author = row->author,
        .hospital = *hierarchy_join_root(management->hierarchy, &key->hospital),
        .is_followup = is_followup,
        .gave_access = gave_access};
    return true;
}

OUT_OF_LINE void management_load(struct management *management, struct view *view,
                                 const struct patient_key *patient)
{
    struct iter *iter = iter_new(view);
    struct key start;
    management_clear(management);
    iter_seek(iter, key_of_spelling(&start, patient, PATIENT_MAX_SPELLINGS));
    for (const struct rowkey *key; iter->valid && (key = key_as_rowkey(iter->key)) &&
                                   patient_key_equal(&key->patient, patient);) {
        struct row row;
        if (!row_decode(iter->value, &row) || !management_add_row(management, key, &row)) {
            view_damaged(view, "a record");
            break;
        }
        /* Readings may be very many, and an older one tells nothing. */
        if (is_of_newest(management, key, SERIES_BYTES) &&
            schema_dataset(management->schema, rowkey_item(key))->keeps_conflicts)
            iter_seek_past(iter, bytes_at(iter->key.data, 1 + SERIES_BYTES));
        else
            iter_next(iter);
    }
    iter_free(iter);
    management_finish(management);
}

/* Keys differ from store to store, so the texts decide. Whatever shows a hospital looks it up
 * again, and reports a failure then. */
int hospitals_compare(struct hierarchy_cache *cache, const struct hospital_key *a,
                      const struct hospital_key *b)
{
    struct bytes first;
    struct bytes second;
    struct error ignored;
    if (hospital_key_equal(a, b) || hospitals_text(cache, a, &first, &ignored) != ST_OK ||
        hospitals_text(cache, b, &second, &ignored) != ST_OK)
        return memcmp(a, b, sizeof *a);
    return bytes_compare(first, second);
}

static bool is_ending(const struct care_event *event)
{
    return event->kind >= EVENT_LOST;
}

/* A bare date is held as midnight, so the end of care follows the rest of its day. */
static int compare_events(const void *first, const void *second, void *cache)
{
    const struct care_event *a = first;
    const struct care_event *b = second;
    if (a->day != b->day)
        return a->day > b->day ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence > b->sequence ? -1 : 1;
    int order = is_ending(b) - is_ending(a);
    order = order ? order : memcmp(a->key.time, b->key.time, TIME_BYTES);
    order = order ? order : (int)b->kind - (int)a->kind;
    order = order ? order : hospitals_compare(cache, &a->hospital, &b->hospital);
    order = order ? order : bytes_compare(b->doctor, a->doctor);
    return order ? order : (int)b->standing - (int)a->standing;
}

void management_finish(struct management *management)
{
    if (management->event_count > 1)
        qsort_r(management->events, management->event_count, sizeof *management->events,
                compare_events, management->hierarchy->cache);
}

const struct care_event *management_find(const struct management *management,
                                         const struct rowkey *key)
{
    for (size_t i = 0; i < management->event_count; i++)
        if (!memcmp(&management->events[i].key, key, sizeof *key))
            return &management->events[i];
    return NULL;
}

const struct care_event *management_event(const struct management *management, enum event_kind kind,
                                          int32_t day)
{
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        if (event->kind == kind && event->day <= day && event_counts(event))
            return event;
    }
    return NULL;
}

static bool claims_by(const struct care_event *event, int32_t day)
{
    return event_is_claim(event) && event_counts(event) && event->day <= day;
}

const struct care_event *management_claim(const struct management *management, int32_t day)
{
    for (size_t i = 0; i < management->event_count; i++)
        if (claims_by(&management->events[i], day))
            return &management->events[i];
    return NULL;
}

static int64_t end_of_day_ms(const struct management *management, int32_t day)
{
    return day == DAY_NEVER ? INT64_MAX
                            : calendar_midnight_ms(day + 1, management->utc_offset_minutes) - 1;
}

static bool is_later(const struct management *management, const struct encounter *a,
                     const struct encounter *b)
{
    if (a->time_ms != b->time_ms)
        return a->time_ms > b->time_ms;
    if (a->pressure != b->pressure)
        return a->pressure > b->pressure;
    return hospitals_compare(management->hierarchy->cache, &a->hospital, &b->hospital) < 0;
}

const struct hospital_key *management_hospital(const struct management *management, int32_t day)
{
    const struct care_event *claim = management_claim(management, day);
    if (claim)
        return &claim->hospital;
    int64_t last_ms = end_of_day_ms(management, day);
    const struct encounter *latest = NULL;
    for (size_t i = 0; i < management->encounter_count; i++) {
        const struct encounter *visit = &management->encounters[i];
        if (visit->is_followup && visit->time_ms <= last_ms &&
            (!latest || is_later(management, visit, latest)))
            latest = visit;
    }
    return latest ? &latest->hospital : NULL;
}

const struct care_event *management_doctor(const struct management *management, int32_t day)
{
    const struct hospital_key *hospital = management_hospital(management, day);
    for (size_t i = 0; hospital && i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        bool claims = claims_by(event, day);
        if (claims && !hospital_key_equal(&event->hospital, hospital))
            break;
        if (event->doctor.len &&
            (claims || (event->kind == EVENT_ASSIGNED && event->day <= day &&
                        hierarchy_covers(management->hierarchy, &event->hospital, hospital))))
            return event;
    }
    return NULL;
}

static bool is_seen_between(const struct management *management,
                            const struct hospital_key *hospital, int32_t after_day, int32_t day)
{
    int64_t after_ms = end_of_day_ms(management, after_day);
    int64_t last_ms = end_of_day_ms(management, day);
    for (size_t i = 0; i < management->encounter_count; i++) {
        const struct encounter *visit = &management->encounters[i];
        if (visit->is_followup && visit->time_ms > after_ms && visit->time_ms <= last_ms &&
            hierarchy_covers(management->hierarchy, hospital, &visit->hospital))
            return true;
    }
    return false;
}

const struct care_event *management_ending(const struct management *management,
                                           const struct hospital_key *hospital, int32_t day)
{
    for (size_t i = 0; hospital && i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        if (claims_by(event, day) && hospital_key_equal(&event->hospital, hospital))
            break;
        bool ends = event->kind == EVENT_MOVED_AWAY ||
                    (is_ending(event) && event->kind != EVENT_DIED && event->is_hypertension);
        if (ends && event->day <= day &&
            hierarchy_covers(management->hierarchy, &event->hospital, hospital))
            return is_seen_between(management, hospital, event->day, day) ? NULL : event;
    }
    return NULL;
}

bool management_shares(const struct management *management, const struct scope *scope)
{
    const struct care_event *claim = management_claim(management, DAY_NEVER);
    if (scope_can(scope, CAN_READ_MANAGED) && claim && claim->standing == STANDING_IN_FORCE &&
        scope_covers(scope, &claim->hospital))
        return true;
    if (!scope_can(scope, CAN_READ_SHARED))
        return false;
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        if (claims_by(event, DAY_NEVER) && scope_covers(scope, &event->hospital) &&
            (event->standing == STANDING_IN_FORCE || event->kind == EVENT_ENROLLED))
            return true;
    }
    for (size_t i = 0; i < management->encounter_count; i++)
        if (management->encounters[i].gave_access &&
            scope_covers(scope, &management->encounters[i].hospital))
            return true;
    return false;
}

/* Whether `hospital` is in the scope or, with no scope, in that of the event's hospital. */
static bool is_within(const struct management *management, const struct scope *scope,
                      const struct care_event *event, const struct hospital_key *hospital)
{
    return scope ? scope_covers(scope, hospital)
                 : hierarchy_covers(management->hierarchy, &event->hospital, hospital);
}

/* What the asker itself wrote comes last, so that a township cannot make one of its villages the
 * holder of a stranger. */
static int holder_rank(const struct encounter *encounter, const struct care_event *request)
{
    return 2 * (encounter->author != request->author) + encounter->is_followup;
}

const struct hospital_key *management_holder(const struct management *management,
                                             const struct care_event *request)
{
    const struct care_event *claim = management_claim(management, DAY_NEVER);
    if (claim && claim->standing == STANDING_IN_FORCE)
        return &claim->hospital;
    const struct care_event *other_event = NULL;
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        if (!event_counts(event) || is_within(management, NULL, request, &event->hospital))
            continue;
        if (event_is_claim(event))
            return &event->hospital;
        if (!other_event ||
            (other_event->author == request->author && event->author != request->author))
            other_event = event;
    }
    const struct encounter *best = NULL;
    for (size_t i = 0; i < management->encounter_count; i++) {
        const struct encounter *other = &management->encounters[i];
        int lead = best ? holder_rank(other, request) - holder_rank(best, request) : 1;
        if (!is_within(management, NULL, request, &other->hospital) &&
            (lead > 0 || (!lead && is_later(management, other, best))))
            best = other;
    }
    if (other_event &&
        (!best || (best->author == request->author && other_event->author != request->author)))
        return &other_event->hospital;
    return best ? &best->hospital : NULL;
}

bool management_is_released(const struct management *management, const struct care_event *request)
{
    const struct care_event *ending =
        management_ending(management, management_holder(management, request), DAY_NEVER);
    return ending && ending->kind == EVENT_MOVED_AWAY;
}

bool management_admits(const struct management *management, const struct scope *scope,
                       const struct care_event *event)
{
    /* A new claim must not turn one of 1.0.0's into the right to read. */
    const struct care_event *claim = management_claim(management, DAY_NEVER);
    if (claim && is_within(management, scope, event, &claim->hospital) &&
        (claim->standing == STANDING_IN_FORCE || event->kind == EVENT_DIED))
        return true;
    for (size_t i = 0; i < management->event_count; i++)
        if (event_counts(&management->events[i]) &&
            !is_within(management, scope, event, &management->events[i].hospital))
            return false;
    for (size_t i = 0; i < management->encounter_count; i++)
        if (!is_within(management, scope, event, &management->encounters[i].hospital))
            return false;
    return true;
}

bool management_awaits(const struct management *management, const struct care_event *event)
{
    return event->standing == STANDING_PENDING ||
           (event->standing == STANDING_UNSTATED &&
            event == management_claim(management, DAY_NEVER) &&
            !management_admits(management, NULL, event));
}

bool management_may_answer(const struct management *management, const struct scope *scope,
                           const struct care_event *request, enum standing answer)
{
    const struct hospital_key *holder = management_holder(management, request);
    /* Or a visit would be enough to take a patient from the hospital that has them by 1.0.0's. */
    bool needs_both = !holder || (event_counts(request) && answer == STANDING_DECLINED);
    return (!holder || scope_owns(scope, holder)) &&
           (!needs_both || scope_owns(scope, &request->hospital));
}
