#include "base/file.h"
#include "base/words.h"
#include "care/indicators.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "cli/saving.h"

#define RULES_FILE_LIMIT_BYTES (64 * KIB)

#define PATIENT_COLUMNS "name phone hospital doctor last_visit systolic diastolic"

static const json_t *labels_of(const json_t *reply)
{
    return json_object_get(json_object_get(reply, "rules"), "labels");
}

static void show_rules(const json_t *reply)
{
    json_t *definitions = json_object_get(json_object_get(reply, "rules"), "definitions");
    output_line(stdout, "%s", "");
    for (void *at = json_object_iter(definitions); at;
         at = json_object_iter_next(definitions, at)) {
        const char *name = json_object_iter_key(at);
        output_line(stdout, "%s: %s",
                    locale_is_chinese() ? text_member(labels_of(reply), name) : name,
                    text_member(definitions, name));
    }
}

static void add_total(json_t *rows, const json_t *period, const char *column, const char *name)
{
    json_t *row = json_pack("{ss}", column, name);
    json_object_update(row, json_object_get(period, "total"));
    json_array_append_new(rows, row);
}

/* A series shows each month's total, and one period each hospital. */
static void show_report(const json_t *reply)
{
    const json_t *series = json_object_get(reply, "series");
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(series); i++)
        add_total(rows, json_array_get(series, i), "month",
                  text_member(json_array_get(series, i), "month"));
    if (!series) {
        output_line(stdout, "%s to %s", text_member(reply, "from"), text_member(reply, "to"));
        json_array_extend(rows, json_object_get(reply, "rows"));
        json_t *first = json_array_get(rows, 0);
        if (json_object_get(first, "own"))
            json_object_set_new(first, "hospital_name",
                                json_sprintf("%s(%s)", text_member(first, "hospital_name"),
                                             text_member(labels_of(reply), "own")));
        add_total(rows, reply, "hospital",
                  locale_is_chinese() ? text_member(labels_of(reply), "total") : "total");
    }
    struct buffer columns = {0};
    buffer_add_text(&columns, series ? "month" : "hospital hospital_name");
    json_t *total = json_object_get(reply, "total");
    for (void *at = json_object_iter(total); at; at = json_object_iter_next(total, at))
        buffer_printf(&columns, " %s", json_object_iter_key(at));
    buffer_add_text(&columns, " flags");
    output_labelled_rows(rows, buffer_text(&columns), labels_of(reply));
    buffer_free(&columns);
    json_decref(rows);
    show_rules(reply);
}

static void show_patients(const json_t *reply, const char *columns)
{
    json_t *patients = json_object_get(reply, "patients");
    for (size_t i = 0; i < json_array_size(patients); i++) {
        json_t *patient = json_array_get(patients, i);
        json_t *called = json_object_get(json_object_get(patient, "last_call"), "time");
        if (called)
            json_object_set(patient, "last_call", called);
        if (json_is_false(json_object_get(patient, "death_pending")))
            json_object_del(patient, "death_pending");
    }
    if (json_array_size(patients))
        output_labelled_rows(patients, columns, labels_of(reply));
    json_int_t total = json_integer_value(json_object_get(reply, "total"));
    output_line(stdout, "%zu of %lld patient%s, as of %s.", json_array_size(patients), total,
                words_plural(total), text_member(reply, "as_of"));
    if (*text_member(reply, "next"))
        output_line(stdout, "For more, add --cursor %s", text_member(reply, "next"));
}

static void show_overdue(const json_t *reply)
{
    show_patients(reply, PATIENT_COLUMNS " next_due days_overdue last_call death_pending patient");
}

static void show_alerts(const json_t *reply)
{
    show_patients(reply,
                  "rule reason " PATIENT_COLUMNS " check_by last_call death_pending patient");
}

static void show_statuses(const json_t *reply)
{
    show_patients(reply, PATIENT_COLUMNS " status patient");
}

static enum status run_report(struct invocation *invocation, struct error *err)
{
    static void (*const work_lists[])(const json_t *) = {show_overdue, show_alerts, show_statuses};
    const char *name = invocation->arguments[0];
    const char *path = option_text(invocation, "output");
    unsigned position = 0;
    if (!words_find("overdue alerts roster " REPORT_NAMES, bytes_of(name), &position))
        return command_misused(invocation, err,
                               "the reports are: " REPORT_NAMES " overdue alerts roster");
    void (*show)(const json_t *) =
        position < COUNT_OF(work_lists) ? work_lists[position] : show_report;
    bool behind = option_text(invocation, "patients");
    if (behind && show != show_report)
        return command_misused(invocation, err, "--patients is for the reports: " REPORT_NAMES);
    if (path_ends_with(path, ".csv"))
        return command_misused(invocation, err, "--output saves a workbook, so name it .xlsx");
    if (behind)
        show = show_statuses;

    struct call call = {0};
    call_path(&call, "/v1/reports");
    call_segment(&call, name);
    if (behind)
        call_path(&call, "/patients");
    call_add_options(&call, invocation);
    if (locale_is_chinese() && !option_text(invocation, "labels"))
        call_param(&call, "labels", "zh");
    call_param(&call, "total", show == show_report ? NULL : "true");
    call_param(&call, "format", path ? "xlsx" : NULL);
    return path ? saving_download(invocation, &call, path, err)
                : client_show(invocation, &call, show, err);
}

/* As a rules file, so that it can be saved, edited and loaded. */
static void show_rules_file(const json_t *rules)
{
    json_dumpf(rules, stdout, JSON_INDENT(2));
    output_line(stdout, "%s", "");
}

static enum status run_rules(struct invocation *invocation, struct error *err)
{
    struct buffer file = {0};
    struct call call = {0};
    enum status st = ST_OK;
    if (invocation->argument_count) {
        st = file_load(invocation->arguments[0], RULES_FILE_LIMIT_BYTES, &file, err);
        call = (struct call){.method = METHOD_PUT,
                             .headers = {{"Content-Type", "application/json"}},
                             .body = buffer_bytes(&file)};
    }
    if (st == ST_OK) {
        call_path(&call, "/v1/rules");
        st = client_show(invocation, &call, show_rules_file, err);
    }
    buffer_free(&file);
    return st;
}

const struct command report_command = {
    .name = "report",
    .arguments = "national|hearts|quality|overdue|alerts|roster",
    .summary = "print indicators by hospital, or a list of patients",
    .details = "  suifang report national --year 2024 --output 2024.xlsx\n"
               "  suifang report national --year 2024 --patients uncontrolled\n"
               "  suifang report hearts --month 2024-07 --months 12\n"
               "  suifang report overdue --hospital 470100018 --uncalled-days 7",
    .options =
        (const struct command_option[]){
            {"year", "YEAR", "to its end (default for national: this year)", "year", false},
            {"month", "MONTH", "as 2024-07 (default otherwise: this month)", "month", false},
            {"months", "N", "a series of so many months, up to that one", "months", false},
            {"hospital", "HOSPITAL", "only what counts there", "hospital", false},
            {"under", "HOSPITAL", "there and below, with a row for each child; * for the top",
             "under", false},
            {"doctor", "NAME", "list only that doctor's patients", "doctor", false},
            {"unassigned", NULL, "list those with no doctor, besides any --doctor's", "unassigned",
             false},
            {"patients", "NUMBER", "list the patients behind that column", "number", false},
            {"output", "FILE", .help = "save the report or the whole list as an xlsx workbook"},
            {"labels", "LANGUAGE", "zh or en (default: en; for a workbook, zh)", "labels", false},
            {"as-of", "DATE", "the day of a work list (default: today)", "as_of", false},
            {"rule", "RULE", "only critical, referral or revisit alerts", "rule", false},
            {"uncalled-days", "N", "leave out those called within N days", "uncalled_days", false},
            {"limit", "N", "patients to list (default 20, at most 1000)", "limit", false},
            {"cursor", "CURSOR", "continue a list", "cursor", false},
            {0},
        },
    .run = run_report,
};

const struct command report_rules_command = {
    .name = "report rules",
    .arguments = "[FILE]",
    .summary = "print the thresholds of reports and alerts, or replace them",
    .details = "A rule that FILE leaves out goes back to its default.\n\n"
               "  suifang report rules > rules.json\n"
               "  suifang report rules rules.json",
    .run = run_rules,
};
