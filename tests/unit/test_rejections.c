#include "ingest/import/rejections.h"
#include "tests/unit/support.h"

static void test_rejections_come_back_in_order(void **state)
{
    /* Each count is coprime with the stride, so that every place below it is added once. */
    static const uint64_t counts[] = {0, 1, 256, 1 << 17, 400000};
    struct error err = {0};
    struct store *store = NULL;
    assert_ok(store_open(&(struct store_options){.folder = *state, .shards = 1}, &store, &err),
              &err);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct rejections *rejections = rejections_new(store);
        struct rejection got = {0};
        for (uint64_t n = 0; n < counts[i]; n++) {
            uint64_t place = n * 7919 % counts[i];
            assert_ok(rejections_add(rejections, (struct rejection){place, 0, ~place}, &err), &err);
        }
        for (uint64_t place = 0; place < counts[i]; place++) {
            assert_ok(rejections_next(rejections, &got, &err), &err);
            assert_true(got.place == place && got.reason == ~place);
        }
        assert_ok(rejections_next(rejections, &got, &err), &err);
        assert_true(got.place == PLACE_NONE);
        rejections_free(rejections);
    }
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_rejections_come_back_in_order)};
    return cmocka_run_group_tests(tests, scratch_folder_new, scratch_folder_free);
}
