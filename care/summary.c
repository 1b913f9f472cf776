#include "care/summary.h"

#include "base/calendar.h"
#include "base/json_text.h"
#include "query/scan/mask.h"
#include "query/stats/grade.h"
#include "records/audit/note.h"
#include "records/hospitals.h"
#include "schema/render.h"

#define COMPLETE_FIELDS TIMELINE_ALL_FIELDS ",event,standing,day_sequence,programme,doctor"
#define ANONYMOUS_FIELDS COMPLETE_FIELDS ",sex,diagnosed,grade,risk"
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

static void state_field(struct summary *summary, struct stated *stated, const struct record *record,
                        const char *name, bool with_time, int64_t time_ms)
{
    const struct field *field = dataset_field(record->dataset, bytes_of(name));
    struct field_set fields = {0};
    if (field)
        field_set_add(&fields, field->number);
    if (with_time)
        field_set_add(&fields, FIELD_TIME);
    state(summary, stated, record, fields, time_ms);
}

/* The event is the last that the timeline was given. */
static void note_event(struct summary *summary, const struct record *record, int64_t time_ms)
{
    static const char *const diagnosis[] = {"diagnosed", "grade", "risk"};
    const struct management *management = &summary->timeline.management;
    const struct care_event *event = &management->events[management->event_count - 1];
    if (event->day > summary->query.day)
        return;
    if (event->kind == EVENT_CALLED)
        state_field(summary, &summary->call, record, "result", true, time_ms);
    if (!event_is_claim(event) || !event_counts(event) || !event->is_hypertension)
        return;
    for (size_t i = 0; i < COUNT_OF(diagnosis); i++)
        state_field(summary, &summary->diagnosis[i], record, diagnosis[i], false,
                    time_ms + event->sequence);
}

static void note_row(struct summary *summary, const struct scan_row *row)
{
    summary->found = true;
    note_identity(summary, &row->record, key_get_time(row->key.time));
    if (rowkey_item(&row->key) == DATASET_EVENT)
        note_event(summary, &row->record, key_get_time(row->key.time));
}

static enum status read_timeline(struct summary *summary, struct timeline *timeline,
                                 struct error *err)
{
    const struct care_asker *asker = &summary->query.care->asker;
    bool is_shown = timeline == &summary->timeline;
    timeline_open(timeline, asker->db,
                  &(struct reach){.first_day = INT32_MIN, .last_day = summary->query.day});
    timeline->scope = &asker->scope;
    struct scan_query query;
    const char *shown_fields = is_anonymous(summary) ? ANONYMOUS_FIELDS : NAMED_FIELDS;
    timeline_query(asker, is_shown ? shown_fields : COMPLETE_FIELDS, &query);
    query.use = is_shown ? SCAN_TO_DERIVE : SCAN_TO_COUNT;
    query.has_patient = true;
    query.patient = summary->query.patient;
    struct scan *scan = NULL;
    if ((!(is_shown && summary->query.whole) && timeline_query_no_readings(&query, err) != ST_OK) ||
        scan_open(asker->db, &query, &scan, err) != ST_OK)
        return err->status;

    const struct scan_row *row = NULL;
    enum status st = ST_OK;
    while ((st = scan_next(scan, &row, err)) == ST_OK && row) {
        timeline_add(timeline, row);
        if (is_shown)
            note_row(summary, row);
    }
    timeline_finish(timeline);
    scan_close(scan);
    return st;
}

enum status summary_read(const struct summary_query *query, struct summary *summary,
                         struct error *err)
{
    *summary = (struct summary){.query = *query, .complete = &summary->timeline};
    enum status st = read_timeline(summary, &summary->timeline, err);
    if (st != ST_OK || !summary->found || query->care->asker.scope.has_every_hospital)
        return st;
    summary->complete = &summary->everywhere;
    struct audit_note *note = audit_note_switch(NULL); /* none of these records is shown */
    st = read_timeline(summary, &summary->everywhere, err);
    audit_note_switch(note);
    return st;
}

void summary_free(struct summary *summary)
{
    timeline_close(&summary->timeline);
    for (size_t i = 0; i < COUNT_OF(summary->identity); i++)
        buffer_free(&summary->identity[i].member);
    timeline_close(&summary->everywhere);
    for (size_t i = 0; i < COUNT_OF(summary->diagnosis); i++)
        buffer_free(&summary->diagnosis[i].member);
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
    if (alert->rule == ALERT_NONE) {
        buffer_add_text(out, "\"rule\":null,\"reason\":null,\"raised\":null,\"check_by\":null");
        return;
    }
    buffer_printf(out, "\"rule\":\"%s\",\"reason\":\"%s\"", alert->name, alert->reason);
    write_day(out, "raised", alert->visit->day);
    write_day(out, "check_by", alert->visit->day + rules->revisit_days);
}

static void write_work(const struct summary *summary, bool is_active, struct buffer *out)
{
    const struct care_rules *rules = &summary->query.care->rules;
    int32_t day = summary->query.day;
    int32_t due = is_active ? register_due(&summary->timeline, rules, day) : DAY_NEVER;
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

/* Whether the caller manages the patient, or can read what says who does. On a day when nobody did
 * yet, it must know when that changed, or `as_of` would let it search for the date. */
static bool knows_manager(const struct summary *summary)
{
    const struct hospital_key *real = register_hospital(summary->complete, summary->query.day);
    const struct hospital_key *seen = register_hospital(&summary->timeline, summary->query.day);
    if (!real)
        return summary->complete->first_visit_ms == summary->timeline.first_visit_ms &&
               !management_claim(&summary->complete->management, DAY_NEVER) ==
                   !management_claim(&summary->timeline.management, DAY_NEVER);
    return timeline_covers(summary->complete, real) || (seen && hospital_key_equal(seen, real));
}

static void write_text(struct buffer *out, const char *name, struct bytes text)
{
    buffer_printf(out, ",\"%s\":%s", name, text.len ? "" : "null");
    if (text.len)
        json_text_string(out, text);
}

static enum status write_manager(const struct summary *summary, const struct hospital_key *hospital,
                                 struct buffer *out, struct error *err)
{
    const struct timeline *timeline = &summary->timeline;
    struct bytes text = BYTES_NONE;
    if (hospital && hospitals_text(timeline->hierarchy->cache, hospital, &text, err) != ST_OK)
        return err->status;
    write_text(out, "hospital", text);
    const struct care_event *event =
        hospital ? management_doctor(&summary->complete->management, summary->query.day) : NULL;
    bool is_read = event && management_find(&timeline->management, &event->key);
    struct bytes doctor = is_read ? event->doctor : BYTES_NONE;
    struct arena arena = {0};
    if (is_read && is_anonymous(summary))
        doctor = mask_name(store_vault(timeline->hierarchy->store), hospital, doctor, &arena);
    write_text(out, "doctor", doctor);
    arena_free(&arena);
    return ST_OK;
}

static void write_diagnosis(const struct summary *summary, struct buffer *out)
{
    bool has_any = false;
    buffer_add_text(out, ",\"diagnosis\":");
    for (size_t i = 0; i < COUNT_OF(summary->diagnosis); i++) {
        if (!summary->diagnosis[i].member.len)
            continue;
        buffer_printf(out, "%c%.*s", has_any ? ',' : '{', BYTES_ARGS(summary->diagnosis[i].member));
        has_any = true;
    }
    buffer_add_text(out, has_any ? "}" : "null");
}

static bool has_pending_death(const struct management *management, int32_t day)
{
    for (size_t i = 0; i < management->event_count; i++)
        if (management->events[i].kind == EVENT_DIED && management->events[i].day <= day &&
            management->events[i].standing == STANDING_PENDING)
            return true;
    return false;
}

enum status summary_write(const struct summary *summary, struct buffer *out, struct error *err)
{
    static const char *const statuses[] = {"not_enrolled", "active",     "lost",
                                           "declined",     "moved_away", "died"};
    const struct timeline *timeline = &summary->timeline;
    int32_t day = summary->query.day;
    bool knows = knows_manager(summary);
    bool manages = timeline_covers(summary->complete, register_hospital(summary->complete, day));
    const struct timeline *known = manages ? summary->complete : timeline;
    enum care_status status = register_status(known, day);

    write_identity(summary, out);
    if (write_manager(summary, knows ? register_hospital(known, day) : NULL, out, err) != ST_OK)
        return err->status;
    buffer_printf(out, ",\"status\":\"%s\",\"death_pending\":%s",
                  knows || status == CARE_DIED ? statuses[status] : "managed_elsewhere",
                  truth(status != CARE_DIED && has_pending_death(&known->management, day)));
    write_diagnosis(summary, out);
    int32_t enrolled = register_enrolment(timeline);
    write_day(out, "enrolled", enrolled <= day ? enrolled : DAY_NEVER);
    buffer_printf(out, ",\"visits\":%zu", timeline->visits.count);
    write_day(out, "last_visit", day_of(register_visit(timeline, day)));
    write_pressure(summary, out);
    write_work(summary, knows && status == CARE_ACTIVE, out);
    if (summary->query.whole) {
        write_home(summary, out);
        write_day(out, "as_of", day);
    }
    return ST_OK;
}
