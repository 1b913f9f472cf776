#include "care/summary.h"

#include "base/calendar.h"
#include "base/json_text.h"
#include "query/stats/grade.h"
#include "records/hospitals.h"
#include "schema/render.h"

#define ANONYMOUS_FIELDS TIMELINE_ALL_FIELDS ",sex"
#define NAMED_FIELDS \
    ANONYMOUS_FIELDS ",id_type,id_issuer,id_number,name,phone,address,record_number,result"

static const unsigned identity_fields[] = {FIELD_ID_NUMBER, FIELD_NAME, FIELD_PHONE,
                                           FIELD_ADDRESS,   FIELD_SEX,  FIELD_RECORD_NUMBER};

static bool is_anonymous(const struct summary *summary)
{
    return scope_is_anonymous(&summary->query.care->asker.scope);
}

/* Keeps those of a record's `fields` that the caller may see, unless a newer record gave them. At
 * one time their bytes decide, so that the order of arrival cannot. */
static void state(struct summary *summary, struct stated *stated, const struct record *record,
                  struct field_set fields, int64_t time_ms)
{
    if (stated->member.len && time_ms < stated->time_ms)
        return;
    for (size_t i = 0; is_anonymous(summary) && i < COUNT_OF(fields.words); i++)
        fields.words[i] &= record->dataset->anonymous.words[i];
    struct buffer *member = &summary->scratch;
    member->len = 0;
    buffer_add_byte(member, '{');
    render_members(member, record,
                   &(struct render_options){summary->query.care->language, &fields,
                                            summary->timeline.utc_offset_minutes});
    struct bytes text = bytes_skip(buffer_bytes(member), 1);
    if (!text.len ||
        (time_ms == stated->time_ms && bytes_compare(text, buffer_bytes(&stated->member)) <= 0))
        return;
    stated->time_ms = time_ms;
    stated->member.len = 0;
    buffer_add(&stated->member, text);
}

static void note_identity(struct summary *summary, const struct record *record, int64_t time_ms)
{
    for (size_t i = 0; i < COUNT_OF(identity_fields); i++) {
        struct field_set fields = {0};
        field_set_add(&fields, identity_fields[i]);
        if (identity_fields[i] == FIELD_ID_NUMBER) {
            field_set_add(&fields, FIELD_ID_TYPE);
            field_set_add(&fields, FIELD_ID_ISSUER);
        }
        if (record_has(record, identity_fields[i]))
            state(summary, &summary->identity[identity_fields[i]], record, fields, time_ms);
    }
}

static void note_call(struct summary *summary, const struct record *record, int64_t time_ms)
{
    const struct timeline_layout *layout = &summary->timeline.layout;
    if (record->dataset->number != layout->event->number || time_ms > summary->timeline.last_ms ||
        !record_has(record, layout->event_field) ||
        record->values[layout->event_field].number != layout->events[EVENT_CALLED])
        return;
    struct field_set fields = {0};
    field_set_add(&fields, FIELD_TIME);
    field_set_add(&fields, dataset_field(layout->event, bytes_of("result"))->number);
    state(summary, &summary->call, record, fields, time_ms);
}

static enum status open_scan(const struct summary *summary, struct scan **scan, struct error *err)
{
    const struct care_asker *asker = &summary->query.care->asker;
    struct scan_query query;
    timeline_query(asker, is_anonymous(summary) ? ANONYMOUS_FIELDS : NAMED_FIELDS, &query);
    query.has_patient = true;
    query.patient = summary->query.patient;
    if (!summary->query.shares)
        scope_give_up(&query.scope, CAN_READ_SHARED);
    if (!summary->query.whole && timeline_query_no_readings(&query, err) != ST_OK)
        return err->status;
    return scan_open(asker->db, &query, scan, err);
}

enum status summary_read(const struct summary_query *query, struct summary *summary,
                         struct error *err)
{
    *summary = (struct summary){.query = *query};
    struct timeline *timeline = &summary->timeline;
    timeline_open(timeline, query->care->asker.db,
                  &(struct reach){.first_day = INT32_MIN, .last_day = query->day});
    struct scan *scan = NULL;
    if (open_scan(summary, &scan, err) != ST_OK)
        return err->status;

    const struct scan_row *row = NULL;
    enum status st = ST_OK;
    while ((st = scan_next(scan, &row, err)) == ST_OK && row) {
        summary->found = true;
        timeline_add(timeline, row);
        note_identity(summary, &row->record, key_get_time(row->key.time));
        note_call(summary, &row->record, key_get_time(row->key.time));
    }
    timeline_finish(timeline);
    scan_close(scan);
    return st;
}

void summary_free(struct summary *summary)
{
    timeline_close(&summary->timeline);
    for (size_t i = 0; i < COUNT_OF(summary->identity); i++)
        buffer_free(&summary->identity[i].member);
    buffer_free(&summary->call.member);
    buffer_free(&summary->scratch);
}

static const char *truth(bool fact)
{
    return fact ? "true" : "false";
}

static void write_day(struct buffer *out, const char *name, int32_t day)
{
    buffer_printf(out, ",\"%s\":%s", name, day == DAY_NEVER ? "null" : "\"");
    if (day != DAY_NEVER) {
        calendar_write_date(out, day);
        buffer_add_byte(out, '"');
    }
}

static int32_t day_of(const struct contact *contact)
{
    return contact ? contact->day : DAY_NEVER;
}

/* The age on any day that an analyst cares to name would give away the birth date. */
static void write_identity(const struct summary *summary, struct buffer *out)
{
    buffer_add_text(out, "{\"patient\":\"");
    buffer_add_hex(out, KEY_BYTES(&summary->query.patient));
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < COUNT_OF(identity_fields); i++) {
        const struct buffer *member = &summary->identity[identity_fields[i]].member;
        if (member->len) {
            buffer_add_byte(out, ',');
            buffer_add(out, buffer_bytes(member));
        }
    }
    int32_t birth_day = summary->timeline.birth_day;
    if (birth_day <= summary->query.day && !is_anonymous(summary)) {
        write_day(out, "birth_date", birth_day);
        buffer_printf(out, ",\"age\":%d", calendar_age(birth_day, summary->query.day));
    }
}

/* An analyst knows ages only as on the first of each month. */
static bool tells_birthday(const struct summary *summary, const struct contact *visit)
{
    const struct care_rules *rules = &summary->query.care->rules;
    int32_t first = visit->day + 1 - calendar_date(visit->day).day;
    struct pressure before = register_target(&summary->timeline, rules, first);
    struct pressure after =
        register_target(&summary->timeline, rules, calendar_add_months(first, 1));
    return before.systolic != after.systolic || before.diastolic != after.diastolic;
}

static void write_pressure(const struct summary *summary, struct buffer *out)
{
    const struct timeline *timeline = &summary->timeline;
    const struct contact *visit = register_pressure(timeline, summary->query.day);
    write_day(out, "measured", day_of(visit));
    if (!visit) {
        buffer_add_text(out, ",\"systolic\":null,\"diastolic\":null,\"grade\":null,"
                             "\"controlled\":null,\"target\":null");
        return;
    }
    struct pressure target = register_target(timeline, &summary->query.care->rules, visit->day);
    buffer_printf(
        out, ",\"systolic\":%d,\"diastolic\":%d,\"grade\":\"%s\",\"controlled\":%s,\"target\":",
        visit->systolic, visit->diastolic,
        grade_names[grade_of(visit->systolic, visit->diastolic)][summary->query.care->language],
        truth(contact_is_under(visit, target, 0)));
    if (is_anonymous(summary) && tells_birthday(summary, visit))
        buffer_add_text(out, "null");
    else
        buffer_printf(out, "{\"systolic\":%d,\"diastolic\":%d}", target.systolic, target.diastolic);
}

void alert_write_members(const struct care_alert *alert, const struct care_rules *rules,
                         struct buffer *out)
{
    buffer_printf(out, "\"rule\":\"%s\",\"reason\":\"%s\"", alert->name, alert->reason);
    write_day(out, "raised", alert->visit->day);
    write_day(out, "check_by", alert->visit->day + rules->revisit_days);
}

static void write_work(const struct summary *summary, struct buffer *out)
{
    const struct care_rules *rules = &summary->query.care->rules;
    int32_t day = summary->query.day;
    int32_t due = register_due(&summary->timeline, rules, day);
    write_day(out, "next_due", due);
    buffer_printf(out, ",\"days_overdue\":%d,\"last_call\":", day > due ? day - due : 0);
    if (summary->call.member.len)
        buffer_printf(out, "{%.*s}", BYTES_ARGS(summary->call.member));
    else
        buffer_add_text(out, "null");

    struct care_alert alert = register_alert(&summary->timeline, rules, day);
    buffer_add_text(out, alert.rule == ALERT_NONE ? ",\"alert\":null" : ",\"alert\":{");
    if (alert.rule != ALERT_NONE) {
        alert_write_members(&alert, rules, out);
        buffer_add_byte(out, '}');
    }
}

static void write_home(const struct summary *summary, struct buffer *out)
{
    const struct care_rules *rules = &summary->query.care->rules;
    struct home_average home = register_home(&summary->timeline, rules);
    if (!home.latest) {
        buffer_add_text(out, ",\"home\":null");
        return;
    }
    bool controlled =
        home.mean.systolic < rules->home_systolic && home.mean.diastolic < rules->home_diastolic;
    buffer_printf(out,
                  ",\"home\":{\"systolic\":%d,\"diastolic\":%d,\"readings\":%zu,\"days\":%d,"
                  "\"controlled\":%s,\"target\":{\"systolic\":%d,\"diastolic\":%d},"
                  "\"latest_critical\":%s",
                  home.mean.systolic, home.mean.diastolic, home.readings, home.days,
                  home.days < rules->home_least_days ? "null" : truth(controlled),
                  rules->home_systolic, rules->home_diastolic,
                  truth(care_is_critical(rules, home.latest->systolic, home.latest->diastolic)));
    write_day(out, "from", home.latest->day + 1 - rules->home_days);
    write_day(out, "to", home.latest->day);
    buffer_add_byte(out, '}');
}

enum status summary_write(const struct summary *summary, struct buffer *out, struct error *err)
{
    static const char *const statuses[] = {"not_enrolled", "active", "moved_away", "died"};
    const struct timeline *timeline = &summary->timeline;
    int32_t day = summary->query.day;
    const struct hospital_key *hospital = register_hospital(timeline, day);
    struct bytes text = BYTES_NONE;
    if (hospital && hospitals_text(timeline->joins->cache, hospital, &text, err) != ST_OK)
        return err->status;

    write_identity(summary, out);
    buffer_add_text(out, hospital ? ",\"hospital\":" : ",\"hospital\":null");
    if (hospital)
        json_text_string(out, text);
    buffer_printf(out, ",\"status\":\"%s\"", statuses[register_status(timeline, day)]);
    int32_t enrolled = register_enrolment(timeline);
    write_day(out, "enrolled", enrolled <= day ? enrolled : DAY_NEVER);
    buffer_printf(out, ",\"visits\":%zu", timeline->visits.count);
    write_day(out, "last_visit", day_of(register_visit(timeline, day)));
    write_pressure(summary, out);
    write_work(summary, out);
    if (summary->query.whole) {
        write_home(summary, out);
        write_day(out, "as_of", day);
    }
    return ST_OK;
}
