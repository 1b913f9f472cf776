/* A visit, which takes rows a series at a time, against a pull, which takes them one by one. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/clock.h"
#include "index/upkeep.h"
#include "index/walk.h"
#include "ingest/write/batch.h"
#include "query/scan/scan.h"
#include "schema/json.h"
#include "schema/normalise.h"

enum { ROUNDS = 6, FIRST_ROWS = 2500, LATER_ROWS = 60, LONGEST_NOTE = 300 };

static const char *const fields[] = {"systolic", "heart_rate", "next_visit", "birth_date"};

struct trial {
    struct database *db;
    unsigned seed;
    unsigned numbers[COUNT_OF(fields)];
    _Atomic uint64_t rows, digest, from_bodies;
};

static unsigned draw(struct trial *trial, unsigned bound)
{
    return (unsigned)rand_r(&trial->seed) % bound;
}

/* Patients have from a few rows to several blocks of them, of lengths on both sides of 128. */
static void add_visit(struct trial *trial, struct batch *batch, unsigned number)
{
    struct buffer text = {0};
    buffer_printf(&text,
                  "{\"id_type\":\"99\",\"id_issuer\":\"A\",\"name\":\"Ann\",\"diastolic\":70");
    buffer_printf(&text, ",\"id_number\":\"%u\"", draw(trial, 1 + draw(trial, 40)));
    buffer_printf(&text, ",\"hospital\":\"%u\"", draw(trial, 5) ? 1 : 2 + draw(trial, 9));
    buffer_printf(&text, ",\"time\":\"2024-%02u", 1 + draw(trial, 12));
    buffer_printf(&text, "-%02u%s\"", 1 + draw(trial, 28), number % 3 ? "T08:00:00" : "");
    buffer_printf(&text, ",\"systolic\":%u", 110 + draw(trial, 120));
    if (draw(trial, 2))
        buffer_printf(&text, ",\"heart_rate\":%u", 50 + draw(trial, 50));
    if (draw(trial, 2))
        buffer_printf(&text, ",\"next_visit\":\"2025-01-%02u\"", 1 + draw(trial, 28));
    if (draw(trial, 2))
        buffer_printf(&text, ",\"birth_date\":\"19%u-01-01\"", 30 + draw(trial, 60));
    if (!draw(trial, 4))
        buffer_printf(&text, ",\"extra\":{\"note\":\"%0*d\"}", (int)draw(trial, LONGEST_NOTE), 1);
    buffer_add_byte(&text, '}');

    struct error err;
    struct arena arena = {0};
    struct rules rules = {.schema = trial->db->schema, .now_ms = clock_now_ms()};
    struct raw raw;
    struct record record;
    struct findings findings;
    assert_ok(json_parse_raw(buffer_bytes(&text), &arena, &raw, &err), &err);
    assert_true(normalise_object(&rules, &raw, &arena, &record, &findings));
    assert_ok(batch_add(batch, &record, number, &err), &err);
    arena_free(&arena);
    buffer_free(&text);
}

static enum status void_some(void *context, struct txn *txn, struct error *err)
{
    struct trial *trial = context;
    struct upkeep *upkeep = upkeep_new(trial->db, txn);
    struct iter *iter = iter_new(txn_view(txn, 0));
    struct arena arena = {0};
    struct buffer value = {0};
    struct patient patient;
    enum status st = ST_OK;
    iter_seek(iter, BYTES_NONE);
    while (walk_patient(iter, &arena, &patient))
        for (const struct rowkey *key; (key = walk_row(iter, &patient)); iter_next(iter)) {
            struct row row;
            if (draw(trial, 150) || !row_decode(iter->value, &row) || row.flags & ROW_VOIDED)
                continue;
            if (upkeep_row(upkeep, &patient, &arena, key, &row, NULL, err) != ST_OK)
                st = err->status;
            struct key earlier;
            txn_put(txn, key_of_version(&earlier, key, row.version), iter->value);
            value.len = 0;
            row_encode(&(struct row){.flags = ROW_VOIDED, .version = row.version + 1}, &value);
            txn_put(txn, iter->key, buffer_bytes(&value));
            txn_count_record(txn, -1);
        }
    buffer_free(&value);
    arena_free(&arena);
    iter_free(iter);
    upkeep_free(upkeep);
    return st;
}

static void note(struct trial *trial, const struct rowkey *key, struct scan_numbers *numbers)
{
    uint64_t hash = bytes_hash(KEY_BYTES(key), numbers->date_only);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        int64_t number = scan_number(numbers, trial->numbers[i], INT64_MIN);
        hash = bytes_hash(bytes_at(&number, sizeof number), hash);
    }
    trial->digest += hash;
    trial->rows++;
    trial->from_bodies += !numbers->record;
}

static enum status note_row(void *context, size_t worker, const struct scan_row *row,
                            struct error *err)
{
    (void)worker;
    (void)err;
    struct scan_numbers numbers = scan_numbers_of(&row->record);
    note(context, &row->key, &numbers);
    return ST_OK;
}

static void note_series(void *context, size_t worker, struct scan_series *series)
{
    (void)worker;
    struct rowkey key = series->key;
    for (const struct series_row *row = series->rows; row < series->rows + series->count; row++) {
        struct scan_numbers numbers;
        if (!scan_numbers_open(series, row, &numbers))
            continue;
        rowkey_set_end(&key, row->key_end);
        note(context, &key, &numbers);
        scan_numbers_close(series, &numbers);
    }
}

static void compare(struct trial *trial, enum field_mask mask, const char *filter,
                    const char *value)
{
    struct error err;
    struct scan *scan = NULL;
    struct scan_query query = {
        .scope = {.capabilities = mask == MASK_NONE ? CAN_READ | CAN_EDIT : CAN_READ,
                  .mask = mask,
                  .has_every_hospital = true},
        .item = schema_dataset(trial->db->schema, DATASET_DEFAULT),
        .order = SCAN_STORED,
        .fields = bytes_of(mask == MASK_ANONYMOUS ? "systolic,heart_rate,next_visit,age"
                                                  : "systolic,heart_rate,next_visit,birth_date")};
    if (filter)
        assert_ok(scan_query_filter(&query, bytes_of(filter), bytes_of(value), &err), &err);
    assert_ok(scan_open(trial->db, &query, &scan, &err), &err);
    trial->rows = trial->digest = 0;
    for (const struct scan_row *row;;) {
        assert_ok(scan_next(scan, &row, &err), &err);
        if (!row)
            break;
        note_row(trial, 0, row, &err);
    }
    uint64_t rows = trial->rows;
    uint64_t digest = trial->digest;
    assert_true(rows > 0);
    const struct scan_visitor visitors[] = {{.row = note_row, .context = trial},
                                            {.series = note_series, .context = trial}};
    for (size_t i = 0; i < COUNT_OF(visitors); i++) {
        trial->rows = trial->digest = 0;
        assert_ok(scan_visit(scan, &visitors[i], &err), &err);
        assert_int_equal(trial->rows, rows);
        assert_int_equal(trial->digest, digest);
    }
    scan_close(scan);
}

static void compare_all(struct trial *trial)
{
    static const char *const filters[][2] = {
        {NULL, NULL},      {"from", "2024-04-01"},  {"to", "2024-09-01"}, {"hospital", "1"},
        {"hospital", "2"}, {"systolic.gte", "180"}, {"id_number", "0"}};
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        compare(trial, MASK_NONE, filters[i][0], filters[i][1]);
    compare(trial, MASK_ANONYMOUS, NULL, NULL);
}

static void test_a_visit_gives_what_a_pull_does(void **state)
{
    struct error err;
    struct trial trial = {.seed = 11};
    assert_ok(
        database_open(&(struct store_options){.folder = *state, .shards = 1}, &trial.db, &err),
        &err);
    const struct dataset *visit = schema_dataset(trial.db->schema, DATASET_DEFAULT);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        trial.numbers[i] = dataset_field(visit, bytes_of(fields[i]))->number;

    for (int round = 0; round < ROUNDS; round++) {
        struct batch *batch =
            batch_new(trial.db, &(struct write_options){.scope = SCOPE_OF_SERVER});
        for (unsigned i = 0; i < (round ? LATER_ROWS : FIRST_ROWS); i++)
            add_visit(&trial, batch, i);
        assert_ok(commit_run(trial.db->store, batch_decide, batch, &err), &err);
        batch_free(batch);
        assert_ok(commit_run(trial.db->store, void_some, &trial, &err), &err);
        compare_all(&trial); /* with memtables over the blocks */
        assert_ok(store_checkpoint(trial.db->store, &err), &err);
        compare_all(&trial);
    }
    assert_true(trial.from_bodies > FIRST_ROWS);
    database_close(trial.db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_visit_gives_what_a_pull_does, scratch_folder_new,
                                        scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
