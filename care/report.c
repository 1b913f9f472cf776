#include "care/report.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/thread.h"
#include "care/wording.h"
#include "query/stats/groups.h"
#include "records/hospitals.h"
#include "schema/json.h"

/* A tally's row has REPORT_MAX_NUMBERS counts for each period, the last period first. */
struct worker {
    _Alignas(64) struct counter counter; /* first, so that one converts to the other */
    struct groups tally;
    size_t period;
};

struct counting {
    const struct report_query *query;
    struct period periods[REPORT_MAX_MONTHS];
    size_t period_count;
    struct worker workers[THREAD_WORKERS_MAX];
};

const struct report_kind *report_kind_named(struct bytes name)
{
    static const struct report_kind *const kinds[] = {&report_national, &report_hearts,
                                                      &report_quality};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (bytes_is(name, kinds[i]->name))
            return kinds[i];
    return NULL;
}

#define WRITE_RULE(name, least, most) buffer_add_varint(out, (uint64_t)care->rules.name);
#define READ_RULE(name, least, most) care->rules.name = (int)decode_varint(in);

void report_query_write(const struct report_query *query, struct buffer *out)
{
    const struct care_query *care = &query->care;
    buffer_add_sized(out, query->kind ? bytes_of(query->kind->name) : BYTES_NONE);
    buffer_add_varint(out, zigzag(query->month_day));
    buffer_add_varint(out, query->months);
    buffer_add_varint(out, zigzag(care->today));
    buffer_add_varint(out, care->has_hospital);
    buffer_add_varint(out, care->is_subtree);
    buffer_add(out, KEY_BYTES(&care->hospital));
    CARE_RULES(WRITE_RULE)
}

void report_query_read(struct decoder *in, struct report_query *query)
{
    struct care_query *care = &query->care;
    *query = (struct report_query){.kind = report_kind_named(decode_sized(in))};
    query->month_day = (int32_t)unzigzag(decode_varint(in));
    query->months = decode_varint(in);
    in->failed |= query->months > REPORT_MAX_MONTHS;
    care->today = (int32_t)unzigzag(decode_varint(in));
    care->has_hospital = decode_varint(in);
    care->is_subtree = decode_varint(in);
    decode_into(in, &care->hospital, sizeof care->hospital);
    CARE_RULES(READ_RULE)
}

struct period report_period(const struct report_query *query, size_t months_back)
{
    return query->kind->period(&query->care.rules,
                               calendar_add_months(query->month_day, -(int)months_back),
                               query->care.today);
}

struct reach report_reach(const struct report_query *query, size_t months_back)
{
    struct period earliest = report_period(query, months_back);
    struct reach reach = query->kind->reach;
    reach.first_day = MIN(earliest.first_day, earliest.recent_day);
    reach.last_day = report_period(query, 0).last_day;
    return reach;
}

/* A row's key is the hospital's, padded to a word. */
static uint64_t *counts_row(struct groups *tally, const struct hospital_key *hospital)
{
    uint8_t word[8];
    be_put(word, be_get(hospital->bytes, HOSPITAL_BYTES) << 8 * (8 - HOSPITAL_BYTES), 8);
    return groups_row(tally, bytes_at(word, sizeof word));
}

__attribute__((flatten)) static void
add_to_tally(struct counter *counter, const struct hospital_key *hospital, unsigned numbers)
{
    struct worker *worker = (struct worker *)counter;
    uint64_t *counts = counts_row(&worker->tally, hospital) + worker->period * REPORT_MAX_NUMBERS;
    for (; numbers; numbers &= numbers - 1)
        counts[__builtin_ctz(numbers)]++;
}

static void count_patient(void *context, size_t number, const struct timeline *timeline)
{
    struct counting *counting = context;
    const struct report_query *query = counting->query;
    struct worker *worker = &counting->workers[number];
    for (worker->period = 0; worker->period < counting->period_count; worker->period++)
        query->kind->count(timeline, &query->care.rules, &counting->periods[worker->period],
                           &worker->counter);
}

static size_t periods_of(const struct report_query *query)
{
    return MAX(query->months, 1);
}

static enum status count_here(struct fold_run *job, struct error *err)
{
    struct report_query query;
    report_query_read(&job->question, &query);
    job->question.failed |= !query.kind;
    if (fold_check_read(&job->question, err) != ST_OK)
        return err->status;
    size_t period_count = periods_of(&query);
    struct counting counting = {.query = &query, .period_count = period_count};
    for (size_t i = 0; i < period_count; i++)
        counting.periods[i] = report_period(&query, i);
    for (size_t i = 0; i < thread_workers(); i++)
        counting.workers[i] =
            (struct worker){{add_to_tally}, groups_of(1, period_count * REPORT_MAX_NUMBERS, 0), 0};

    struct reach reach = report_reach(&query, period_count - 1);
    enum status st = timelines_visit(job, &reach, count_patient, &counting, err);
    for (size_t i = 0; i < thread_workers(); i++) {
        groups_encode(&counting.workers[i].tally, &job->part);
        if (st == ST_OK)
            st = fold_submit(job, err);
        groups_free(&counting.workers[i].tally);
    }
    return st;
}

static enum status merge_part(void *tally, struct bytes part, struct error *err)
{
    return groups_merge(tally, part, err);
}

const struct fold fold_report = {"report", count_here, merge_part};

static enum status count_all(const struct report_query *query, struct groups *tally,
                             struct error *err)
{
    const struct care_query *care = &query->care;
    struct buffer question = {0};
    report_query_write(query, &question);
    enum status st = timelines_fold(&care->asker, care->has_hospital ? &care->hospital : NULL,
                                    care->is_subtree, query->kind->reach.fields, &fold_report,
                                    buffer_bytes(&question), tally, err);
    buffer_free(&question);
    return st;
}

struct named_row {
    struct bytes hospital;
    struct bytes name;
    uint64_t *counts;
    bool is_own;      /* it is the top of the subtree, less those below it */
    bool is_expected; /* it has a row even with nothing to count */
};

struct named_rows {
    struct map by_key; /* of struct named_row */
    size_t width;      /* of each one's counts */
    struct named_row *items;
    size_t count;
};

static int compare_rows(const void *left, const void *right)
{
    const struct named_row *a = left;
    const struct named_row *b = right;
    return a->is_own != b->is_own ? b->is_own - a->is_own : bytes_compare(a->hospital, b->hospital);
}

/* The row in which a hospital counts. */
static struct named_row *row_of(const struct care_query *query, struct named_rows *rows,
                                const struct hospital_key *hospital)
{
    if (query->is_subtree)
        hospital = hierarchy_branch(query->hierarchy, &query->hospital, hospital);
    struct named_row *row = map_add(&rows->by_key, KEY_BYTES(hospital), NULL);
    if (!row->counts)
        row->counts = arena_zeroed(&rows->by_key.arena, rows->width, sizeof *row->counts);
    row->is_own = query->is_subtree && hospital_key_equal(hospital, &query->hospital);
    return row;
}

/* A subtree has a row for each part that is open. So has each registered hospital in a report with
 * flags, since to have sent nothing is itself a reason for one. */
static void expect_rows(const struct report_query *query, struct named_rows *rows)
{
    const struct care_query *care = &query->care;
    const struct scope *scope = &care->asker.scope;
    int32_t first_day = report_period(query, 0).first_day;
    if (!care->is_subtree && !query->kind->flags)
        return;
    struct arena arena = {0};
    for (const struct hospital_entry **at = hospitals_list(care->hierarchy, scope, &arena); *at;
         at++) {
        const struct hospital_key *key = &(*at)->key;
        bool is_part =
            care->is_subtree && (care->has_hospital || hierarchy_parent(care->hierarchy, key));
        bool is_watched =
            query->kind->flags && ((*at)->code.len || (*at)->name.len) && scope_owns(scope, key);
        if ((is_part || is_watched) && (*at)->last_open_day >= first_day &&
            care_query_covers(care, key))
            row_of(care, rows, key)->is_expected = true;
    }
    arena_free(&arena);
}

static enum status name_rows(const struct care_query *query, const struct groups *tally,
                             struct named_rows *rows, struct error *err)
{
    for (size_t i = 0; i < tally->rows.count; i++) {
        const struct hospital_key *key = (const void *)tally->rows.entries[i].key.data;
        const uint64_t *counts = tally->rows.entries[i].value;
        uint64_t *sums = care_query_covers(query, key) ? row_of(query, rows, key)->counts : NULL;
        for (size_t n = 0; sums && n < rows->width; n++)
            sums[n] += counts[n];
    }
    rows->items = mem_zeroed(rows->by_key.count + 1, sizeof *rows->items);
    for (; rows->count < rows->by_key.count; rows->count++) {
        const struct map_entry *kept = &rows->by_key.entries[rows->count];
        const struct hospital_key *key = (const void *)kept->key.data;
        struct named_row *row = &rows->items[rows->count];
        *row = *(struct named_row *)kept->value;
        row->name = hierarchy_entry(query->hierarchy, key)->name;
        if (hospitals_text(query->asker.db->hierarchy, key, &row->hospital, err) != ST_OK)
            return err->status;
    }
    qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
    return ST_OK;
}

/* To one decimal, half up. */
static json_t *percent(uint64_t numerator, uint64_t denominator)
{
    if (!denominator)
        return json_null();
    uint64_t tenths = (1000 * numerator + denominator / 2) / denominator;
    return json_real((double)tenths / 10);
}

static json_t *with_numbers(json_t *row, const struct report_kind *kind, const uint64_t *counts)
{
    for (size_t i = 0; kind->numbers[i]; i++)
        json_object_set_new(row, kind->numbers[i], json_integer((json_int_t)counts[i]));
    for (const struct rate *rate = kind->rates; rate->name; rate++)
        json_object_set_new(row, rate->name,
                            percent(counts[rate->numerator], counts[rate->denominator]));
    return row;
}

static json_t *date_json(int32_t day, size_t length)
{
    struct buffer text = {0};
    calendar_write_date(&text, day);
    json_t *string = json_of_bytes(bytes_at(text.data, length));
    buffer_free(&text);
    return string;
}

static json_t *period_json(const struct report_query *query, const struct named_rows *rows,
                           size_t months_back)
{
    const struct report_kind *kind = query->kind;
    uint64_t total[REPORT_MAX_NUMBERS] = {0};
    json_t *listed = json_array();
    for (const struct named_row *row = rows->items; row < rows->items + rows->count; row++) {
        const uint64_t *counts = row->counts + months_back * REPORT_MAX_NUMBERS;
        uint64_t any = 0;
        for (size_t i = 0; i < REPORT_MAX_NUMBERS; i++) {
            total[i] += counts[i];
            any |= counts[i];
        }
        if (!any && !row->is_expected)
            continue;
        json_t *object = json_pack("{so so* so*}", "hospital", json_of_bytes(row->hospital),
                                   "hospital_name", row->name.len ? json_of_bytes(row->name) : NULL,
                                   "own", row->is_own ? json_true() : NULL);
        json_array_append_new(listed, with_numbers(object, kind, counts));
        /* A hospital may have no patients but those of the hospitals below it. */
        if (kind->flags)
            json_object_set_new(object, "flags",
                                row->is_own && !any && rows->count > 1
                                    ? json_array()
                                    : kind->flags(&query->care.rules, counts));
    }
    struct period period = report_period(query, months_back);
    size_t whole = strlen("2024-07-31");
    return json_pack("{so so so so so}", "month", date_json(period.last_day, strlen("2024-07")),
                     "from", date_json(period.first_day, whole), "to",
                     date_json(period.last_day, whole), "rows", listed, "total",
                     with_numbers(json_object(), kind, total));
}

static json_t *rules_json(const struct report_query *query)
{
    const struct report_kind *kind = query->kind;
    json_t *rules = wording_of(kind->name, &query->care.rules, query->care.language);
    json_t *rates = json_object();
    for (const struct rate *rate = kind->rates; rate->name; rate++)
        json_object_set_new(rates, rate->name,
                            json_pack("{ss ss}", "numerator", kind->numbers[rate->numerator],
                                      "denominator", kind->numbers[rate->denominator]));
    json_object_set_new(rules, "rates", rates);
    return rules;
}

static json_t *report_json(const struct report_query *query, const struct named_rows *rows)
{
    json_t *report = json_pack("{ss si}", "report", query->kind->name, "year",
                               calendar_date(query->month_day).year);
    json_object_update_new(report, period_json(query, rows, 0));
    if (query->months) {
        json_t *series = json_array();
        for (size_t back = query->months; back--;)
            json_array_append_new(series, period_json(query, rows, back));
        json_object_set_new(report, "series", series);
    }
    json_object_set_new(report, "rules", rules_json(query));
    return report;
}

enum status report_run(const struct report_query *query, json_t **report, struct error *err)
{
    struct groups tally = groups_of(1, periods_of(query) * REPORT_MAX_NUMBERS, 0);
    struct named_rows rows = {.by_key.value_size = sizeof(struct named_row), .width = tally.width};
    expect_rows(query, &rows);
    enum status st = count_all(query, &tally, err);
    if (st == ST_OK)
        st = name_rows(&query->care, &tally, &rows, err);
    if (st == ST_OK)
        *report = report_json(query, &rows);
    free(rows.items);
    map_free(&rows.by_key);
    groups_free(&tally);
    return st;
}
