/* What no route shows: visits, pauses, restriction, index statements, and what check can catch. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/thread.h"
#include "index/statement.h"
#include "index/upkeep.h"
#include "index/walk.h"
#include "ingest/hospital_register.h"
#include "ingest/write/batch.h"
#include "query/check.h"
#include "query/scan/scan.h"
#include "schema/json.h"
#include "schema/normalise.h"
#include "store/rewrite.h"

enum { PATIENTS = 60, HOSPITALS = 4, VISITS = 25, ROWS = PATIENTS * VISITS };

static const struct scope admin = SCOPE_OF_SERVER;
static const atomic_bool never;

struct fixture {
    void *folder;
    struct database *db;
};

static void add_visit(struct database *db, struct batch *batch, int number)
{
    struct error err;
    struct arena arena = {0};
    struct rules rules = {.schema = db->schema, .now_ms = clock_now_ms()};
    struct raw raw;
    struct record record;
    struct findings findings;
    const char *text = arena_printf(
        &arena,
        "{\"id_type\":\"99\",\"id_number\":\"%d\",\"name\":\"Ann\",\"hospital\":\"%d\","
        "\"time\":\"2024-01-%02d\",\"systolic\":%d,\"diastolic\":80}",
        number % PATIENTS, 1 + number % PATIENTS % HOSPITALS, 1 + number / PATIENTS,
        120 + number % 50);
    assert_ok(json_parse_raw(bytes_of(text), &arena, &raw, &err), &err);
    assert_true(normalise_object(&rules, &raw, &arena, &record, &findings));
    assert_ok(batch_add(batch, &record, (uint64_t)number, &err), &err);
    arena_free(&arena);
}

static int open_fixture(void **state)
{
    struct error err;
    struct fixture *fixture = *state = mem_zeroed(1, sizeof *fixture);
    scratch_folder_new(&fixture->folder);
    assert_ok(database_open(&(struct store_options){.folder = fixture->folder, .shards = 4},
                            &fixture->db, &err),
              &err);
    struct batch *batch = batch_new(fixture->db, &(struct write_options){.scope = admin});
    for (int i = 0; i < ROWS; i++)
        add_visit(fixture->db, batch, i);
    assert_ok(commit_run(fixture->db->store, batch_decide, batch, &err), &err);
    batch_free(batch);
    return 0;
}

static int close_fixture(void **state)
{
    struct fixture *fixture = *state;
    database_close(fixture->db);
    scratch_folder_free(&fixture->folder);
    free(fixture);
    return 0;
}

static struct database *database_of(void **state)
{
    return ((struct fixture *)*state)->db;
}

static enum status run(struct database *db, const char *statement)
{
    struct error err;
    return index_statement_run(db, &admin, bytes_of(statement), &never, &err);
}

/* `filter` may be NULL. */
static struct scan *open_scan(struct database *db, struct scan_query query, const char *filter,
                              const char *value)
{
    struct error err;
    struct scan *scan = NULL;
    query.scope = admin;
    if (filter)
        assert_ok(scan_query_filter(&query, bytes_of(filter), bytes_of(value), &err), &err);
    assert_ok(scan_open(db, &query, &scan, &err), &err);
    return scan;
}

/* Pulls every row, pausing now and then, and closes the scan. */
static size_t pull_all(struct scan *scan)
{
    struct error err;
    struct buffer last = {0};
    size_t count = 0;
    for (const struct scan_row *row;; count++) {
        assert_ok(scan_next(scan, &row, &err), &err);
        if (!row)
            break;
        assert_true(bytes_compare(scan_position(scan), buffer_bytes(&last)) > 0);
        last.len = 0;
        buffer_add(&last, scan_position(scan));
        if (count % 7 == 0)
            scan_pause(scan);
    }
    buffer_free(&last);
    scan_close(scan);
    return count;
}

static void assert_every_way_gives(struct database *db, size_t patients, size_t rows,
                                   size_t high_rows)
{
    static const char *const sorts[] = {"", "time", "-systolic", "id_number,diastolic"};
    for (size_t i = 0; i <= COUNT_OF(sorts); i++) {
        struct scan_query query = {.order = SCAN_STORED};
        if (i < COUNT_OF(sorts))
            query = (struct scan_query){.sort = bytes_of(sorts[i]), .rows_wanted = 5};
        assert_int_equal(pull_all(open_scan(db, query, NULL, NULL)), rows);
        assert_int_equal(pull_all(open_scan(db, query, "name", "Ann")), rows);
        assert_int_equal(pull_all(open_scan(db, query, "systolic.gte", "160")), high_rows);
    }
    assert_int_equal(
        pull_all(open_scan(db, (struct scan_query){.order = SCAN_PATIENTS}, "name", "Ann")),
        patients);
}

static size_t count_in(struct database *db, const struct scope *scope, const char *hospital)
{
    struct error err;
    struct scan *scan = NULL;
    struct scan_query query = {.scope = *scope};
    if (hospital)
        assert_ok(scan_query_filter(&query, bytes_of("hospital"), bytes_of(hospital), &err), &err);
    assert_ok(scan_open(db, &query, &scan, &err), &err);
    return pull_all(scan);
}

static void test_a_scope_reads_its_subtree_on_any_node(void **state)
{
    struct database *db = database_of(state);
    struct error err;
    struct arena arena = {0};
    const struct hierarchy *flat = hierarchy_now(db->hierarchy);
    struct register_entry child = {.hospital = bytes_of("1"), .parent = bytes_of("3")};
    struct register_entry grandchild = {.hospital = bytes_of("4"), .parent_entry = &child};
    struct register_entry *entries[] = {&grandchild, &child};
    assert_ok(register_add(db, entries, COUNT_OF(entries), false, &arena, &err), &err);
    arena_free(&arena);

    struct scope made = {.capabilities = CAN_READ | CAN_EDIT};
    struct buffer message = {0};
    hospitals_key(db->store, bytes_of("3"), &made.hospital);
    scope_write(&made, &message);
    for (int has_tree = 0; has_tree < 2; has_tree++) {
        struct scope sent;
        struct decoder in = decoder_of(buffer_bytes(&message));
        scope_read(&in, has_tree ? hierarchy_now(db->hierarchy) : flat, &sent);
        assert_int_equal(count_in(db, &sent, NULL), (has_tree ? 3 : 1) * ROWS / HOSPITALS);
        assert_int_equal(count_in(db, &sent, "4"), has_tree * ROWS / HOSPITALS);
        assert_int_equal(count_in(db, &sent, "2"), 0);
    }
    buffer_free(&message);
}

static void test_pauses_lose_and_repeat_nothing(void **state)
{
    struct database *db = database_of(state);
    assert_every_way_gives(db, PATIENTS, ROWS, ROWS / 5);
    assert_int_equal(run(db, "CREATE GLOBAL INDEX s ON hypertension_followup(systolic)"), ST_OK);
    assert_every_way_gives(db, PATIENTS, ROWS, ROWS / 5);
}

struct seen {
    struct rowkey last;
    size_t rows_of_patient, rows, patients, faults;
};

static void see_key(struct seen *seen, const struct rowkey *key)
{
    if (seen->rows_of_patient++)
        seen->faults += memcmp(&seen->last, key, PATIENT_BYTES) != 0 ||
                        memcmp(&seen->last, key, ROWKEY_BYTES) >= 0;
    seen->last = *key;
    seen->rows++;
}

static enum status see_row(void *context, size_t worker, const struct scan_row *row,
                           struct error *err)
{
    (void)err;
    see_key((struct seen *)context + worker, &row->key);
    return ST_OK;
}

static void see_even_days(void *context, size_t worker, struct scan_series *series)
{
    struct rowkey key = series->key;
    for (const struct series_row *row = series->rows; row < series->rows + series->count; row++) {
        struct scan_numbers numbers;
        if (series_row_time(row) / 86400000 % 2 || !scan_numbers_open(series, row, &numbers))
            continue;
        scan_numbers_close(series, &numbers);
        rowkey_set_end(&key, row->key_end);
        see_key((struct seen *)context + worker, &key);
    }
}

static enum status see_patient(void *context, size_t worker, struct error *err)
{
    (void)err;
    struct seen *seen = (struct seen *)context + worker;
    seen->patients++;
    seen->rows_of_patient = 0;
    return ST_OK;
}

static void test_a_visit_goes_patient_by_patient(void **state)
{
    static const struct {
        const char *filter, *value;
        bool picks;
        size_t rows;
    } cases[] = {
        {NULL, NULL, false, ROWS},
        {"hospital", "1", false, ROWS / HOSPITALS},
        {"to", "2024-01-01", false, PATIENTS},
        {"to", "2024-01-10", true, (size_t)5 * PATIENTS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct seen seen[THREAD_WORKERS_MAX] = {0};
        struct scan_visitor visitor = {see_row, cases[i].picks ? see_even_days : NULL, see_patient,
                                       seen};
        struct scan *scan =
            open_scan(database_of(state), (struct scan_query){.fields = bytes_of("systolic")},
                      cases[i].filter, cases[i].value);
        assert_ok(scan_visit(scan, &visitor, &err), &err);
        scan_close(scan);
        for (size_t w = 1; w < THREAD_WORKERS_MAX; w++) {
            seen->rows += seen[w].rows;
            seen->patients += seen[w].patients;
            seen->faults += seen[w].faults;
        }
        assert_int_equal(seen->rows, cases[i].rows);
        bool is_one_hospital = bytes_is(bytes_of(cases[i].filter), "hospital");
        assert_int_equal(seen->patients, is_one_hospital ? PATIENTS / HOSPITALS : PATIENTS);
        assert_int_equal(seen->faults, 0);
    }
}

static void test_a_deadline_is_an_error(void **state)
{
    struct error err;
    uint64_t count = 0;
    struct scan *scan = open_scan(database_of(state), (struct scan_query){0}, NULL, NULL);
    struct allowance allowance = {.deadline_us = 1};
    allowance_switch(&allowance);
    assert_int_equal(scan_count(scan, &count, &err), ST_DEADLINE);
    allowance.is_abandoned = true;
    assert_int_equal(scan_count(scan, &count, &err), ST_BUSY);
    allowance_switch(NULL);
    allowance_end(&allowance);
    scan_close(scan);
}

static void assert_problem(struct database *db, const char *wanted)
{
    struct error err;
    json_t *report = NULL;
    assert_ok(check_database(db, &never, &report, &err), &err);
    const json_t *problems = json_object_get(report, "problems");
    assert_int_equal(json_array_size(problems), wanted != NULL);
    if (wanted)
        assert_non_null(strstr(json_string_value(json_array_get(problems, 0)), wanted));
    json_decref(report);
}

struct restriction {
    struct database *db;
    struct patient_key patient;
};

static enum status restrict_patient(void *context, struct txn *txn, struct error *err)
{
    struct restriction *restriction = context;
    struct arena arena = {0};
    struct patient patient;
    struct upkeep *upkeep = upkeep_new(restriction->db, txn);
    struct iter *iter = iter_new(txn_view(txn, patient_home(&restriction->patient)));
    patient_find(iter, &restriction->patient, &arena, &patient);
    enum status st = ST_OK;
    struct row row;
    for (const struct rowkey *key;
         st == ST_OK && (key = walk_row(iter, &patient)) && row_decode(iter->value, &row);
         iter_next(iter))
        st = upkeep_row(upkeep, &patient, &arena, key, &row, NULL, err);
    patient_put_state(txn, &patient.key, PATIENT_RESTRICTED);
    iter_free(iter);
    upkeep_free(upkeep);
    arena_free(&arena);
    return st;
}

static void test_a_restricted_patient_is_in_no_answer(void **state)
{
    struct error err;
    struct database *db = database_of(state);
    const struct scan_row *row = NULL;
    struct scan *scan = open_scan(db, (struct scan_query){0}, "id_number", "0");
    assert_ok(scan_next(scan, &row, &err), &err);
    struct restriction restriction = {db, row->key.patient};
    scan_pause(scan);
    assert_ok(commit_run(db->store, restrict_patient, &restriction, &err), &err);
    assert_int_equal(pull_all(scan), 0);

    assert_int_equal(run(db, "CREATE INDEX s ON hypertension_followup(systolic)"), ST_OK);
    assert_every_way_gives(db, PATIENTS - 1, ROWS - VISITS, (ROWS - VISITS) / 5);
    struct scan_query history = {.has_patient = true, .patient = restriction.patient};
    assert_int_equal(pull_all(open_scan(db, history, NULL, NULL)), 0);
    assert_problem(db, NULL);
}

/* Changes the value of a table's first entry, or deletes it, as a bug in upkeep might. */
struct fault {
    enum key_table table;
    uint32_t home;
    bool deletes;
    const char *problem;
};

static enum status make_fault(void *context, struct txn *txn, struct error *err)
{
    (void)err;
    const struct fault *fault = context;
    struct key table;
    key_start(&table, fault->table);
    struct iter *iter = iter_new(txn_view(txn, fault->home));
    iter_seek(iter, key_bytes(&table));
    if (fault->deletes)
        txn_delete(txn, iter->key);
    else
        txn_put(txn, iter->key, bytes_of("wrong"));
    iter_free(iter);
    return ST_OK;
}

static void test_check_holds_each_index_against_the_records(void **state)
{
    struct fault faults[] = {
        {TABLE_INDEX, 0, true, "mine has too few"},
        {TABLE_GLOBAL_INDEX, HOME_GLOBAL, false, "ours has wrong"},
        {TABLE_HOSPITAL_INDEX, 0, false, "hospital_time has wrong"},
        {TABLE_TERMS, 0, true, "patient_search has too few"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct error err;
        void *fixture = NULL;
        open_fixture(&fixture);
        struct database *db = database_of(&fixture);
        assert_int_equal(run(db, "CREATE INDEX mine ON hypertension_followup(systolic)"), ST_OK);
        assert_int_equal(run(db, "CREATE GLOBAL INDEX ours ON hypertension_followup(name)"), ST_OK);
        assert_ok(commit_run(db->store, make_fault, &faults[i], &err), &err);
        assert_problem(db, faults[i].problem);
        assert_int_equal(run(db, "ALTER INDEX mine REBUILD"), ST_OK);
        assert_int_equal(run(db, "ALTER INDEX ours REBUILD"), ST_OK);
        assert_problem(db, i < 2 ? NULL : faults[i].problem);
        close_fixture(&fixture);
    }
}

/* As in a cluster's backup, or after a founding that was cut short. */
static void test_a_global_index_whose_file_was_emptied_is_rebuilt(void **state)
{
    struct error err;
    struct fixture *fixture = *state;
    const char *create = "CREATE GLOBAL INDEX IF NOT EXISTS s ON hypertension_followup(systolic)";
    assert_int_equal(run(fixture->db, create), ST_OK);
    struct rewrite_order emptying = {.home = HOME_GLOBAL, .replaces = true};
    assert_ok(store_rewrite(fixture->db->store, &emptying, &err), &err);
    assert_problem(fixture->db, "s has too few");
    database_close(fixture->db);
    assert_ok(database_open(&(struct store_options){.folder = fixture->folder}, &fixture->db, &err),
              &err);
    assert_every_way_gives(fixture->db, PATIENTS, ROWS, ROWS / 5);
    assert_int_equal(run(fixture->db, create), ST_OK);
    assert_problem(fixture->db, NULL);
}

static void test_statements(void **state)
{
    static const struct {
        const char *text;
        enum status want;
    } cases[] = {
        {"create local index A on Hypertension_Followup (\"id_number\") include (name, time);",
         ST_OK},
        {"CREATE INDEX a ON bp_reading(systolic)", ST_CONFLICT},
        {"CREATE INDEX IF NOT EXISTS a ON bp_reading(systolic)", ST_OK},
        {"/* why */ CREATE INDEX b ON bp_reading((systolic + 2 * diastolic) / 3 AS mean DESC, "
         "time) -- so",
         ST_OK},
        {"CREATE INDEX c ON bp_reading(systolic", ST_BAD_REQUEST},
        {"CREATE INDEX c ON bp_reading()", ST_BAD_REQUEST},
        {"CREATE INDEX c ON bp_reading(systolic,)", ST_BAD_REQUEST},
        {"CREATE INDEX c ON bp_reading(systolic) WHERE 1", ST_BAD_REQUEST},
        {"CREATE INDEX c ON bp_reading(\xff)", ST_BAD_REQUEST},
        {"CREATE INDEX c ON nothing(systolic)", ST_BAD_REQUEST},
        {"UPDATE STATISTICS hypertension_followup", ST_OK},
        {"DROP INDEX a; DROP INDEX b", ST_BAD_REQUEST},
        {"DROP INDEX a ON hypertension_followup", ST_OK},
        {"DROP INDEX a", ST_NOT_FOUND},
        {"DROP INDEX IF EXISTS a", ST_OK},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!index_statement_is(bytes_of(cases[i].text)) ||
            run(database_of(state), cases[i].text) != cases[i].want)
            fail_msg("%s", cases[i].text);
    assert_false(index_statement_is(bytes_of("SELECT 'CREATE INDEX'")));
    assert_false(index_statement_is(BYTES_NONE));
    struct error err;
    assert_int_equal(index_statement_run(database_of(state),
                                         &(struct scope){.capabilities = CAN_READ | CAN_EDIT},
                                         bytes_of("DROP INDEX b"), &never, &err),
                     ST_FORBIDDEN);
}

#define ON_FIXTURE(test) cmocka_unit_test_setup_teardown(test, open_fixture, close_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_FIXTURE(test_a_scope_reads_its_subtree_on_any_node),
        ON_FIXTURE(test_pauses_lose_and_repeat_nothing),
        ON_FIXTURE(test_a_visit_goes_patient_by_patient),
        ON_FIXTURE(test_a_deadline_is_an_error),
        ON_FIXTURE(test_a_restricted_patient_is_in_no_answer),
        ON_FIXTURE(test_a_global_index_whose_file_was_emptied_is_rebuilt),
        ON_FIXTURE(test_statements),
        cmocka_unit_test(test_check_holds_each_index_against_the_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
