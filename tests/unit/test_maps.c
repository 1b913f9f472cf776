/* A shard outgrows the map that it was opened with. */
#include "tests/unit/support.h"

#include "store/commit.h"
#include "store/engine/state.h"
#include "store/rewrite.h"

enum { VALUES_A_JOB = 100, VALUE_BYTES = 1000, JOBS = 100 };

#define ADDRESS_BYTES (4 * MIB) /* far less than the jobs store */

struct filler {
    struct store *store;
    unsigned count;
};

static enum status add_values(void *context, struct txn *txn, struct error *err)
{
    static const uint8_t value[VALUE_BYTES];
    const struct filler *filler = context;
    (void)err;
    for (unsigned number = filler->count; number < filler->count + VALUES_A_JOB; number++) {
        struct key key;
        key_start(&key, TABLE_TERMS);
        key_add_be(&key, number, TERM_BYTES);
        key_add(&key, KEY_BYTES(&(struct patient_key){{0}}));
        key_add_be(&key, 0, SPELLING_BYTES);
        txn_put(txn, key_bytes(&key), KEY_BYTES(&value));
    }
    return ST_OK;
}

static enum status fill(struct filler *filler, struct error *err)
{
    for (int i = 0; i < JOBS; i++, filler->count += VALUES_A_JOB)
        if (commit_bulk(filler->store, 0, add_values, filler, err) != ST_OK)
            return err->status;
    return ST_OK;
}

static struct filler open_cramped(const char *folder)
{
    struct error err;
    struct filler filler = {0};
    assert_ok(
        store_open(&(struct store_options){.folder = folder, .shards = 1}, &filler.store, &err),
        &err);
    filler.store->address_bytes = ADDRESS_BYTES;
    assert_ok(store_rewrite(filler.store, &(struct rewrite_order){0}, &err), &err);
    return filler;
}

static void expect_values_and_close(const struct filler *filler)
{
    struct error err;
    struct view *view = NULL;
    unsigned count = 0;
    assert_ok(view_open(filler->store, 0, &view, &err), &err);
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, BYTES_NONE); iter->valid; iter_next(iter))
        count++;
    iter_free(iter);
    assert_ok(view_status(view, &err), &err);
    assert_int_equal(count, filler->count);
    view_close(view);
    store_close(filler->store);
}

static void test_a_map_grows_once_no_view_has_it(void **state)
{
    struct error err;
    struct filler filler = open_cramped(*state);
    struct view *view = NULL;
    assert_ok(view_open(filler.store, 0, &view, &err), &err);
    assert_int_equal(fill(&filler, &err), ST_STORAGE_FULL);
    view_close(view);
    assert_ok(fill(&filler, &err), &err);
    expect_values_and_close(&filler);
}

static void test_a_rewrite_outgrows_its_new_maps(void **state)
{
    struct error err;
    struct filler filler = open_cramped(*state);
    assert_ok(fill(&filler, &err), &err);
    assert_ok(fill(&filler, &err), &err);
    filler.store->address_bytes = 128 * MIB; /* so that a half's share holds one piece of a merge */
    assert_ok(
        store_rewrite(filler.store, &(struct rewrite_order){.home = 0x8000, .splits = true}, &err),
        &err);
    assert_ok(store_rewrite(filler.store, &(struct rewrite_order){0}, &err), &err);
    expect_values_and_close(&filler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_map_grows_once_no_view_has_it, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_a_rewrite_outgrows_its_new_maps, scratch_folder_new,
                                        scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
