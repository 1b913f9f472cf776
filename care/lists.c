#include "care/lists.h"

#include <assert.h>

#include "base/calendar.h"
#include "base/decoder.h"
#include "base/thread.h"
#include "base/top_n.h"
#include "care/summary.h"
#include "care/wording.h"
#include "care/workbook.h"
#include "query/output/cursor.h"
#include "query/scan/mask.h"
#include "query/stats/grade.h"
#include "schema/json.h"

#define RANK_UNLISTED UINT64_MAX

/* Its bytes sort in the order of the list. */
struct placing {
    uint8_t rank[8];
    struct patient_key patient;
};

struct listing {
    const struct list_query *query;
    const struct care_query *care;
    int32_t day;
    struct period period; /* of LIST_BEHIND */
    struct placing after;
    struct top_n page;
    struct {
        _Alignas(64) struct top_n part; /* no two workers share a cache line */
    } workers[THREAD_WORKERS_MAX];
};

static uint64_t rank_of(unsigned tier, int32_t days)
{
    return (uint64_t)tier << 32 | (uint32_t)days;
}

/* A call from elsewhere counts only if the managing hospital can read it. */
static bool was_called(const struct listing *listing, const struct timeline *timeline,
                       const struct hospital_key *hospital)
{
    const struct management *management = &timeline->management;
    const struct care_event *claim = management_claim(management, listing->day);
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *call = &management->events[i];
        if (call->kind == EVENT_CALLED && call->day <= listing->day &&
            listing->day - call->day < listing->query->uncalled_days &&
            ((claim && claim->standing == STANDING_IN_FORCE) ||
             hierarchy_covers(management->hierarchy, hospital, &call->hospital)))
            return true;
    }
    return false;
}

static bool is_workable(const struct listing *listing, const struct timeline *timeline)
{
    const struct hospital_key *hospital = register_hospital(timeline, listing->day);
    return timeline_covers(timeline, hospital) && care_query_covers(listing->care, hospital) &&
           !was_called(listing, timeline, hospital);
}

/* One who is enrolled only for diabetes has no status here, but has a doctor all the same. */
static uint64_t rank_managed(const struct listing *listing, const struct timeline *timeline)
{
    return register_status(timeline, listing->day) <= CARE_ACTIVE && is_workable(listing, timeline)
               ? 0
               : RANK_UNLISTED;
}

/* Those who are only just late are the likeliest to come back. */
static uint64_t rank_overdue(const struct listing *listing, const struct timeline *timeline)
{
    int32_t due = register_due(timeline, &listing->care->rules, listing->day);
    if (listing->day <= due || !is_workable(listing, timeline))
        return RANK_UNLISTED;
    const struct contact *visit = register_pressure(timeline, listing->day);
    enum grade grade = visit ? grade_of(visit->systolic, visit->diastolic) : GRADE_NORMAL;
    return rank_of(GRADE_3 - MAX(grade, GRADE_HIGH_NORMAL), listing->day - due);
}

static uint64_t rank_alert(const struct listing *listing, const struct timeline *timeline)
{
    struct care_alert alert = register_alert(timeline, &listing->care->rules, listing->day);
    enum alert_rule only = listing->query->rule;
    if (alert.rule == ALERT_NONE || (only != ALERT_NONE && alert.rule != only) ||
        !is_workable(listing, timeline))
        return RANK_UNLISTED;
    return rank_of(alert.rule, listing->day - alert.visit->day);
}

struct watcher {
    struct counter counter; /* first, so that one converts to the other */
    const struct listing *listing;
    bool counted;
};

static void watch(struct counter *counter, const struct hospital_key *hospital, unsigned numbers)
{
    struct watcher *watcher = (struct watcher *)counter;
    watcher->counted |= numbers >> watcher->listing->query->number & 1 &&
                        care_query_covers(watcher->listing->care, hospital);
}

static uint64_t rank_behind(const struct listing *listing, const struct timeline *timeline)
{
    struct watcher watcher = {{watch}, listing, false};
    listing->query->report.kind->count(timeline, &listing->care->rules, &listing->period,
                                       &watcher.counter);
    return watcher.counted ? 0 : RANK_UNLISTED;
}

static const struct {
    const char *name;
    uint64_t (*rank)(const struct listing *listing, const struct timeline *timeline);
    unsigned days_before;
    const char *fields;
} kinds[] = {
    [LIST_OVERDUE] = {"overdue", rank_overdue, 1, TIMELINE_FIELDS ",next_visit"},
    [LIST_ALERTS] = {"alerts", rank_alert, 2, TIMELINE_ALL_FIELDS},
    [LIST_BEHIND] = {.rank = rank_behind},
    [LIST_MANAGED] = {"roster", rank_managed, 1, TIMELINE_FIELDS},
};

static bool has_doctor(const struct listing *listing, const struct timeline *timeline)
{
    const struct care_event *event = management_doctor(&timeline->management, listing->day);
    struct bytes name = event ? event->doctor : BYTES_NONE;
    struct arena arena = {0};
    if (event && scope_is_anonymous(timeline->scope))
        name = mask_name(store_vault(timeline->hierarchy->store),
                         register_hospital(timeline, listing->day), name, &arena);
    bool has = event ? bytes_equal(name, listing->query->doctor) : listing->query->unassigned;
    arena_free(&arena);
    return has;
}

static uint64_t rank_patient(const struct listing *listing, const struct timeline *timeline)
{
    if ((listing->query->doctor.len || listing->query->unassigned) &&
        !has_doctor(listing, timeline))
        return RANK_UNLISTED;
    return kinds[listing->query->kind].rank(listing, timeline);
}

static void offer_patient(void *context, size_t worker, const struct timeline *timeline)
{
    struct listing *listing = context;
    uint64_t rank = rank_patient(listing, timeline);
    struct placing placing = {.patient = timeline->patient};
    be_put(placing.rank, rank, sizeof placing.rank);
    if (rank != RANK_UNLISTED)
        top_n_offer(&listing->workers[worker].part, (struct pair){.key = KEY_BYTES(&placing)});
}

static struct reach reach_of(const struct listing *listing)
{
    enum list_kind kind = listing->query->kind;
    if (kind == LIST_BEHIND)
        return report_reach(&listing->query->report, 0);
    return (struct reach){listing->day + 1, listing->day, kinds[kind].days_before,
                          kinds[kind].fields};
}

/* report query | kind | number | uncalled days | rule | day | wanted | doctor, sized |
 * unassigned | the placing to follow? */
static void write_question(const struct listing *listing, struct buffer *out)
{
    const struct list_query *query = listing->query;
    const uint64_t numbers[] = {query->kind, query->number,        (uint64_t)query->uncalled_days,
                                query->rule, zigzag(listing->day), listing->page.limit};
    report_query_write(&query->report, out);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_varint(out, numbers[i]);
    buffer_add_sized(out, query->doctor);
    buffer_add_varint(out, query->unassigned);
    buffer_add(out, listing->page.after);
}

static enum status read_question(struct decoder *in, struct list_query *query,
                                 struct listing *listing, struct error *err)
{
    *listing = (struct listing){.query = query, .care = &query->report.care};
    report_query_read(in, &query->report);
    query->kind = (enum list_kind)(decode_varint(in) % COUNT_OF(kinds));
    query->number = (unsigned)decode_varint(in);
    query->uncalled_days = (int)decode_varint(in);
    query->rule = (enum alert_rule)decode_varint(in);
    listing->day = (int32_t)unzigzag(decode_varint(in));
    listing->page.limit = decode_varint(in);
    query->doctor = decode_sized(in);
    query->unassigned = decode_varint(in);
    if (in->left) {
        decode_into(in, &listing->after, sizeof listing->after);
        listing->page.after = KEY_BYTES(&listing->after);
    }
    in->failed |= query->kind == LIST_BEHIND && !query->report.kind;
    if (!in->failed && query->kind == LIST_BEHIND)
        listing->period = report_period(&query->report, 0);
    return fold_check_read(in, err);
}

static enum status rank_here(struct fold_run *job, struct error *err)
{
    struct list_query query = {0};
    struct listing listing;
    if (read_question(&job->question, &query, &listing, err) != ST_OK)
        return err->status;
    query.report.care.hierarchy = hierarchy_now(job->db->hierarchy);
    for (size_t i = 0; i < thread_workers(); i++)
        listing.workers[i].part = listing.page;

    struct reach reach = reach_of(&listing);
    enum status st = timelines_visit(job, &reach, offer_patient, &listing, err);
    for (size_t i = 0; i < thread_workers(); i++) {
        top_n_encode(&listing.workers[i].part, &job->part);
        if (st == ST_OK)
            st = fold_submit(job, err);
        top_n_free(&listing.workers[i].part);
    }
    return st;
}

static enum status merge_part(void *page, struct bytes part, struct error *err)
{
    if (!top_n_merge(page, part, sizeof(struct placing)))
        return error_set(err, ST_DAMAGED, "a part of the list is malformed");
    return ST_OK;
}

const struct fold fold_list = {"list", rank_here, merge_part};

/* Patients are ranked by all their records, so that a list is the same for every caller. That
 * gives only keys, and each patient is then shown as the caller may read them. */
static enum status rank_all(struct listing *listing, struct error *err)
{
    const struct care_query *care = listing->care;
    struct buffer question = {0};
    write_question(listing, &question);
    enum status st = timelines_fold(&care->asker, care->has_hospital ? &care->hospital : NULL,
                                    care->is_subtree, reach_of(listing).fields, &fold_list,
                                    buffer_bytes(&question), &listing->page, err);
    buffer_free(&question);
    top_n_sort(&listing->page);
    return st;
}

static uint64_t digest_of(const struct list_query *query)
{
    const struct care_query *care = &query->report.care;
    bool behind = query->kind == LIST_BEHIND;
    struct buffer text = {0};
    buffer_printf(&text, "%s %u %d %d %d %d %d ",
                  behind ? query->report.kind->name : kinds[query->kind].name, query->number,
                  query->report.month_day, query->day_is_default ? DAY_NEVER : query->day,
                  query->uncalled_days, (int)query->rule, (int)care->asker.scope.cursor_tag);
    scope_write(&care->asker.scope, &text);
    buffer_add_sized(&text, query->doctor);
    buffer_add_varint(&text, query->unassigned);
    buffer_add(&text, KEY_BYTES(&care->hospital));
    uint64_t digest = bytes_hash(buffer_bytes(&text), 0);
    buffer_free(&text);
    return digest;
}

static enum status read_cursor(struct listing *listing, struct error *err)
{
    struct arena arena = {0};
    struct bytes position;
    enum status st =
        cursor_read(store_vault(listing->care->asker.db->store), digest_of(listing->query),
                    listing->query->page.cursor, &arena, &position, err);
    if (st == ST_OK) {
        struct decoder in = decoder_of(position);
        listing->day = (int32_t)unzigzag(decode_varint(&in));
        decode_into(&in, &listing->after, sizeof listing->after);
        listing->page.after = KEY_BYTES(&listing->after);
    }
    arena_free(&arena);
    return st;
}

static void write_cursor(const struct listing *listing, const struct placing *last,
                         struct buffer *out)
{
    struct buffer position = {0};
    buffer_add_varint(&position, zigzag(listing->day));
    buffer_add(&position, KEY_BYTES(last));
    cursor_write(store_vault(listing->care->asker.db->store), digest_of(listing->query),
                 buffer_bytes(&position), out);
    buffer_free(&position);
}

static enum status write_patient(const struct listing *listing, const struct patient_key *patient,
                                 struct buffer *out, struct error *err)
{
    struct summary summary;
    struct summary_query query = {.care = listing->care, .patient = *patient, .day = listing->day};
    enum status st = summary_read(&query, &summary, err);
    if (st == ST_OK && summary.found && rank_patient(listing, summary.complete) != RANK_UNLISTED) {
        if (out->data[out->len - 1] != '[')
            buffer_add_byte(out, ',');
        st = summary_write(&summary, out, err);
        if (listing->query->kind == LIST_ALERTS) {
            const struct care_rules *rules = &listing->care->rules;
            struct care_alert alert = register_alert(&summary.timeline, rules, listing->day);
            buffer_add_byte(out, ',');
            alert_write_members(&alert, rules, out);
        }
        buffer_add_byte(out, '}');
    }
    summary_free(&summary);
    return st;
}

static json_t *wording_of_list(const struct listing *listing)
{
    const struct list_query *query = listing->query;
    return wording_of(query->kind == LIST_BEHIND ? query->report.kind->name
                                                 : kinds[query->kind].name,
                      &listing->care->rules, listing->care->language);
}

static const struct placing *placing_at(const struct top_n *list, size_t position)
{
    struct bytes key = top_n_key_at(list, position);
    assert(key.data);
    return (const struct placing *)key.data;
}

static enum status write_page(const struct listing *listing, struct buffer *out, struct error *err)
{
    const struct list_query *query = listing->query;
    const struct top_n *page = &listing->page;
    size_t end = MIN(page->count, query->page.offset + query->page.limit);
    buffer_add_text(out, "{\"patients\":[");
    for (size_t i = query->page.offset; i < end; i++)
        if (write_patient(listing, &placing_at(page, i)->patient, out, err) != ST_OK)
            return err->status;
    buffer_add_text(out, "],\"next\":");
    if (page->count > end)
        write_cursor(listing, placing_at(page, end - 1), out);
    else
        buffer_add_text(out, "null");
    if (query->page.total)
        buffer_printf(out, ",\"total\":%ju", (uintmax_t)page->offered);

    buffer_add_text(out, ",\"as_of\":\"");
    calendar_write_date(out, listing->day);
    buffer_add_text(out, "\",\"rules\":");
    json_t *rules = wording_of_list(listing);
    json_write(out, rules);
    json_decref(rules);
    buffer_add_byte(out, '}');
    return ST_OK;
}

/* Ranks the first `wanted`. Free the listing's page, even on failure. */
static enum status start_listing(const struct list_query *query, size_t wanted,
                                 struct listing *listing, struct error *err)
{
    *listing = (struct listing){
        .query = query, .care = &query->report.care, .day = query->day, .page.limit = wanted};
    if (query->page.cursor.len && read_cursor(listing, err) != ST_OK)
        return err->status;
    if (query->kind == LIST_BEHIND) {
        listing->period = report_period(&query->report, 0);
        listing->day = listing->period.last_day;
    }
    return rank_all(listing, err);
}

enum status list_write_page(const struct list_query *query, struct buffer *out, struct error *err)
{
    struct listing listing;
    /* One more than the page shows whether another follows. */
    enum status st =
        start_listing(query, query->page.offset + query->page.limit + 1, &listing, err);
    if (st == ST_OK)
        st = write_page(&listing, out, err);
    top_n_free(&listing.page);
    return st;
}

enum status list_keys(const struct list_query *query, struct patient_key **patients, size_t *count,
                      struct error *err)
{
    struct listing listing;
    enum status st = start_listing(query, SIZE_MAX / 2, &listing, err);
    *count = st == ST_OK ? listing.page.count : 0;
    *patients = mem_zeroed(*count + 1, sizeof **patients);
    for (size_t i = 0; i < *count; i++)
        (*patients)[i] = placing_at(&listing.page, i)->patient;
    top_n_free(&listing.page);
    return st;
}

enum status list_add_sheets(const struct list_query *query, struct spreadsheet *workbook,
                            struct arena *arena, struct error *err)
{
    struct listing listing;
    enum status st = start_listing(query, SIZE_MAX / 2, &listing, err);
    struct patient_sheet sheet;
    patient_sheet_open(&sheet, workbook, listing.care, arena);
    struct buffer entry = {0};
    for (size_t i = 0; st == ST_OK && i < listing.page.count; i++) {
        entry.len = 0;
        buffer_add_byte(&entry, '[');
        st = write_patient(&listing, &placing_at(&listing.page, i)->patient, &entry, err);
        if (st == ST_OK && entry.len > 1)
            st = patient_sheet_add(&sheet, bytes_skip(buffer_bytes(&entry), 1), err);
    }
    patient_sheet_close(&sheet);
    json_t *rules = wording_of_list(&listing);
    workbook_add_rules(workbook, rules, arena);
    json_decref(rules);
    buffer_free(&entry);
    top_n_free(&listing.page);
    return st;
}
