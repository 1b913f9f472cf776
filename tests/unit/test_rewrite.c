/* Splits, compactions and codecs, while another thread writes. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/thread.h"
#include "records/row.h"
#include "store/commit.h"
#include "store/rewrite.h"

enum { FIRST_ROWS = 20000, ROWS_A_JOB = 50, ITEM = 1 };

struct filler {
    struct store *store;
    uint32_t rows, step;
    atomic_bool stop;
    enum status status;
};

static struct rowkey key_of_number(uint32_t number)
{
    struct rowkey key = {.hospital = {{1}}, .item = {0, ITEM}};
    be_put(key.patient.bytes, bytes_hash(KEY_BYTES(&(uint32_t){number / 8}), 0), 8);
    be_put(key.time, number, TIME_BYTES);
    return key;
}

/* Mostly compressible, with stretches that are not, so that guesses about size go wrong. */
static void add_body(uint32_t number, struct buffer *body)
{
    buffer_printf(body, "amlodipine 5 mg once a day, visit %u", number);
    for (uint64_t i = 0; number / 8 % 40 == 0 && i < 40; i++)
        buffer_add_be(body, bytes_hash(KEY_BYTES(&number), i), 8);
}

static enum status add_rows(void *context, struct txn *txn, struct error *err)
{
    struct filler *filler = context;
    struct buffer body = {0};
    struct buffer value = {0};
    (void)err;
    for (uint32_t end = filler->rows + filler->step; filler->rows < end; filler->rows++) {
        struct key key;
        struct rowkey rowkey = key_of_number(filler->rows);
        body.len = value.len = 0;
        add_body(filler->rows, &body);
        row_encode(&(struct row){.body = buffer_bytes(&body), .version = 1}, &value);
        txn_put(txn, key_of_row(&key, &rowkey), buffer_bytes(&value));
        txn_count_record(txn, 1);
    }
    buffer_free(&body);
    buffer_free(&value);
    return ST_OK;
}

static void *keep_writing(void *context)
{
    struct filler *filler = context;
    struct error err;
    while (!filler->stop && filler->status == ST_OK)
        filler->status = commit_run(filler->store, add_rows, filler, &err);
    return NULL;
}

/* Checks that the store holds each row once, in its own shard. Returns the files' size. */
static uint64_t expect_rows(const struct filler *filler, size_t shards)
{
    struct error err;
    struct snapshot snapshot;
    struct buffer body = {0};
    uint64_t total = 0;
    uint64_t bytes = 0;
    assert_ok(snapshot_open(filler->store, &snapshot, &err), &err);
    assert_int_equal(snapshot.count, shards);
    for (size_t i = 0; i < snapshot.count; i++) {
        struct iter *iter = iter_new(snapshot.views[i]);
        uint64_t count = 0;
        for (iter_seek(iter, BYTES_NONE); iter->valid; iter_next(iter), count++) {
            struct row row;
            body.len = 0;
            add_body(
                (uint32_t)be_get(iter->key.data + 1 + offsetof(struct rowkey, time), TIME_BYTES),
                &body);
            assert_true(row_decode(iter->value, &row) &&
                        bytes_equal(row.body, buffer_bytes(&body)));
            assert_ptr_equal(snapshot_view(&snapshot, key_home(iter->key)), snapshot.views[i]);
        }
        iter_free(iter);
        struct shard_facts facts = view_facts(snapshot.views[i]);
        assert_ok(view_status(snapshot.views[i], &err), &err);
        assert_int_equal(facts.records, count);
        total += count;
        bytes += facts.bytes;
    }
    assert_int_equal(total, filler->rows);
    snapshot_close(&snapshot);
    buffer_free(&body);
    return bytes;
}

static void reopen(struct filler *filler, const char *folder)
{
    struct error err;
    store_close(filler->store);
    assert_ok(
        store_open(&(struct store_options){.folder = folder, .shards = 1}, &filler->store, &err),
        &err);
}

static void fill(struct filler *filler, const char *folder)
{
    struct error err;
    reopen(filler, folder);
    filler->step = FIRST_ROWS;
    assert_ok(commit_run(filler->store, add_rows, filler, &err), &err);
    filler->step = ROWS_A_JOB;
}

static void test_rewrites_lose_no_write(void **state)
{
    static const struct rewrite_order orders[] = {
        {.home = 0x8000, .splits = true}, {.home = 0},
        {.home = 0x1234, .splits = true}, {.home = HOME_CATALOGUE},
        {.home = 0xffff, .splits = true}, {.home = 0x9000},
    };
    struct filler filler = {0};
    struct error err;
    pthread_t thread;
    fill(&filler, *state);
    assert_ok(thread_start(&thread, "filler", keep_writing, &filler, &err), &err);
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(orders) && st == ST_OK; i++) {
        st = store_set_compression(filler.store, ITEM, i % COMPRESSION_COUNT, &err);
        if (st == ST_OK)
            st = store_rewrite(filler.store, &orders[i], &err);
    }
    filler.stop = true;
    pthread_join(thread, NULL);
    assert_ok(st, &err);
    assert_int_equal(filler.status, ST_OK);
    assert_int_equal(store_rewrite(filler.store, &orders[4], &err), ST_CONFLICT);
    expect_rows(&filler, 4);
    reopen(&filler, *state);
    expect_rows(&filler, 4);
    store_close(filler.store);
}

static void test_each_codec_is_smaller_than_the_last(void **state)
{
    struct filler filler = {0};
    struct error err;
    fill(&filler, *state);
    uint64_t before = UINT64_MAX;
    for (enum compression codec = 0; codec < COMPRESSION_COUNT; codec++) {
        assert_ok(store_set_compression(filler.store, ITEM, codec, &err), &err);
        assert_ok(store_rewrite(filler.store, &(struct rewrite_order){0}, &err), &err);
        reopen(&filler, *state);
        assert_int_equal(store_compression(filler.store, ITEM), codec);
        uint64_t bytes = expect_rows(&filler, 1);
        assert_true(bytes < before);
        before = bytes;
    }
    store_close(filler.store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_rewrites_lose_no_write, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_each_codec_is_smaller_than_the_last,
                                        scratch_folder_new, scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
