/* The register as it is read: a patient's summary, reports, work lists, and the rules they use. */
#include "api/api.h"
#include "api/filters.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/routes/downloads.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "care/lists.h"
#include "care/summary.h"
#include "care/workbook.h"
#include "query/scan/mask.h"
#include "records/survivors.h"

enum { FIRST_YEAR = 1900, LAST_YEAR = 2999, UNCALLED_MAX_DAYS = 3650 };

static enum status read_hospital(struct request *request, struct care_query *query,
                                 struct error *err)
{
    struct bytes text = param_text(request, "hospital");
    struct hospital hospital = {0};
    query->is_subtree = param_text(request, "under").data;
    if (query->is_subtree && text.data)
        return request_refuse(request, err, ST_BAD_REQUEST, "under",
                              "give hospital or under, not both");
    if ((text.data && filters_find_hospital(request, "hospital", text, &hospital, err) != ST_OK) ||
        (query->is_subtree && filters_read_top(request, &hospital.key, err) != ST_OK))
        return err->status;
    query->hospital = hospital.key;
    query->has_hospital = be_get(hospital.key.bytes, HOSPITAL_BYTES);
    return ST_OK;
}

static enum status read_care(struct request *request, struct care_query *query, struct error *err)
{
    *query = (struct care_query){
        .asker = {request->db, request->scope},
        .hierarchy = hierarchy_now(request->db->hierarchy),
        .rules = rulebook_read(request->api->rulebook),
        .today = calendar_local_day(clock_now_ms(), store_utc_offset_minutes(request->db->store))};
    if (param_labels(request, &query->language, err) != ST_OK)
        return err->status;
    return read_hospital(request, query, err);
}

/* The first day of a parameter that names one day, or else one month. */
static enum status read_day(struct request *request, const char *name, bool month, int32_t *day,
                            struct error *err)
{
    struct bytes text = param_text(request, name);
    if (!text.data)
        return ST_OK;
    struct rules rules = request_rules(request);
    int64_t first_ms = 0;
    int64_t last_ms = 0;
    if (normalise_span(&rules, text, &first_ms, &last_ms, err) == ST_OK) {
        *day = calendar_local_day(first_ms, rules.utc_offset_minutes);
        int32_t end = calendar_local_day(last_ms, rules.utc_offset_minutes) + 1;
        int year = calendar_date(*day).year;
        if (year >= FIRST_YEAR && year <= LAST_YEAR &&
            end == (month ? calendar_add_months(*day, 1) : *day + 1))
            return ST_OK;
    }
    return request_refuse(request, err, ST_BAD_REQUEST, name, "%s must be %s", name,
                          month ? "a month, such as 2024-07" : "a date, such as 2024-07-15");
}

/* A year stands for its December. */
static enum status read_report(struct request *request, const struct report_kind *kind,
                               struct report_query *query, struct error *err)
{
    if (read_care(request, &query->care, err) != ST_OK)
        return err->status;
    struct date today = calendar_date(query->care.today);
    bool has_year = param_text(request, "year").data;
    int64_t year = today.year;
    int64_t months = 0;
    if (has_year && param_text(request, "month").data)
        return request_refuse(request, err, ST_BAD_REQUEST, "month",
                              "give year or month, not both");
    if (param_integer(request, "year", FIRST_YEAR, LAST_YEAR, &year, err) != ST_OK ||
        param_integer(request, "months", 1, REPORT_MAX_MONTHS, &months, err) != ST_OK)
        return err->status;
    query->kind = kind;
    query->months = (size_t)months;
    query->month_day =
        calendar_day((struct date){(int)year, has_year || kind->yearly ? 12 : today.month, 1});
    return read_day(request, "month", true, &query->month_day, err);
}

static const struct report_kind *find_report(const struct request *request, struct error *err)
{
    const struct report_kind *kind = report_kind_named(request->path_params[0]);
    if (kind)
        return kind;
    error_set(err, ST_NOT_FOUND, "there is no such report");
    error_hint(err, "The reports are: " REPORT_NAMES ".");
    return NULL;
}

static enum status read_format(struct request *request, struct care_query *query,
                               unsigned *as_workbook, struct error *err)
{
    enum status st = param_choice(request, "format", "json xlsx", as_workbook, err);
    if (*as_workbook && query->language == LABELS_NONE)
        query->language = LABELS_ZH;
    return st;
}

enum status report_get(struct request *request, struct error *err)
{
    const struct report_kind *kind = find_report(request, err);
    struct report_query query;
    unsigned as_workbook = 0;
    json_t *report = NULL;
    if (!kind || read_report(request, kind, &query, err) != ST_OK ||
        read_format(request, &query.care, &as_workbook, err) != ST_OK ||
        report_run(&query, &report, err) != ST_OK)
        return err->status;
    if (!as_workbook)
        return response_json(request, report);

    struct spreadsheet *workbook = start_spreadsheet(request);
    workbook_add_report(workbook, report, &request->arena);
    const char *stem = arena_printf(&request->arena, "%s-%s", kind->name,
                                    json_string_value(json_object_get(report, "month")));
    enum status st = send_spreadsheet(request, workbook, stem, err);
    json_decref(report);
    return st;
}

static enum status read_doctor(struct request *request, struct list_query *query, struct error *err)
{
    struct bytes text = query->doctor = param_text(request, "doctor");
    struct rules rules = request_rules(request);
    const struct field *field =
        dataset_field(schema_dataset(rules.schema, DATASET_DEFAULT), bytes_of("doctor"));
    union value value;
    if (!text.data || scope_is_anonymous(&request->scope))
        return text.data ? mask_check_handle(field, text, err) : ST_OK;
    if (normalise_value(&rules, field, text, &request->arena, &value, err) != ST_OK)
        return err->status;
    query->doctor = value.text;
    return ST_OK;
}

static enum status respond_list(struct request *request, struct list_query *query,
                                struct error *err)
{
    unsigned as_workbook = 0;
    if (param_page(request, &query->page, err) != ST_OK ||
        read_doctor(request, query, err) != ST_OK ||
        param_boolean(request, "unassigned", &query->unassigned, err) != ST_OK ||
        read_format(request, &query->report.care, &as_workbook, err) != ST_OK)
        return err->status;
    if (!as_workbook)
        return list_write_page(query, &request->response.body, err);
    if (param_text(request, "limit").data || query->page.offset || query->page.cursor.len)
        return request_refuse(request, err, ST_BAD_REQUEST, "format",
                              "a workbook holds the whole list, so it has no pages");
    struct spreadsheet *workbook = start_spreadsheet(request);
    if (list_add_sheets(query, workbook, &request->arena, err) != ST_OK)
        return err->status;
    return send_spreadsheet(request, workbook, "patients", err);
}

enum status report_patients_get(struct request *request, struct error *err)
{
    const struct report_kind *kind = find_report(request, err);
    struct list_query query = {.kind = LIST_BEHIND};
    if (!kind || read_report(request, kind, &query.report, err) != ST_OK)
        return err->status;
    const char *names = kind->numbers[0];
    for (size_t i = 1; kind->numbers[i]; i++)
        names = arena_printf(&request->arena, "%s %s", names, kind->numbers[i]);
    if (param_choice(request, "number", names, &query.number, err) != ST_OK)
        return err->status;
    return respond_list(request, &query, err);
}

static enum status respond_work_list(struct request *request, enum list_kind kind,
                                     struct error *err)
{
    struct list_query query = {.kind = kind, .day_is_default = !param_text(request, "as_of").data};
    int64_t uncalled_days = 0;
    unsigned rule = ALERT_NONE;
    if (read_care(request, &query.report.care, err) != ST_OK)
        return err->status;
    query.day = query.report.care.today;
    if (read_day(request, "as_of", false, &query.day, err) != ST_OK ||
        param_choice(request, "rule", ALERT_RULE_NAMES, &rule, err) != ST_OK ||
        param_integer(request, "uncalled_days", 0, UNCALLED_MAX_DAYS, &uncalled_days, err) != ST_OK)
        return err->status;
    query.rule = rule;
    query.uncalled_days = (int)uncalled_days;
    return respond_list(request, &query, err);
}

enum status overdue_get(struct request *request, struct error *err)
{
    return respond_work_list(request, LIST_OVERDUE, err);
}

enum status alerts_get(struct request *request, struct error *err)
{
    return respond_work_list(request, LIST_ALERTS, err);
}

enum status roster_get(struct request *request, struct error *err)
{
    return respond_work_list(request, LIST_MANAGED, err);
}

enum status patient_get(struct request *request, struct error *err)
{
    struct care_query care;
    if (read_care(request, &care, err) != ST_OK)
        return err->status;
    struct summary_query query = {.care = &care, .day = care.today, .whole = true};
    if (read_day(request, "as_of", false, &query.day, err) != ST_OK ||
        param_patient(request, request->path_params[0], &query.patient, err) != ST_OK)
        return err->status;
    survivors_resolve(request->db->survivors, &query.patient);
    struct summary summary;
    enum status st = summary_read(&query, &summary, err);
    if (st == ST_OK && !summary.found)
        st = error_set(err, ST_NOT_FOUND, "there is no such patient");
    if (st == ST_OK)
        st = summary_write(&summary, &request->response.body, err);
    buffer_add_byte(&request->response.body, '}');
    summary_free(&summary);
    return st;
}

enum status rules_get(struct request *request, struct error *err)
{
    (void)err;
    struct care_rules rules = rulebook_read(request->api->rulebook);
    return response_json(request, care_rules_json(&rules));
}

enum status rules_put(struct request *request, struct error *err)
{
    json_t *changes = NULL;
    if (body_object(request, NULL, &changes, err) != ST_OK ||
        rulebook_replace(request->api->rulebook, changes, err) != ST_OK)
        return err->status;
    return rules_get(request, err);
}
