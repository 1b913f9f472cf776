/* Changes come out of the sorter whole and in order, however they were shared among runs. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/thread.h"
#include "store/change.h"
#include "store/sealed_file.h"
#include "store/sorter.h"

enum { MOST_RUNS = 40, KEY_BYTES = 4, LONG_VALUE_BYTES = 2 * SEALED_CHUNK_BYTES + 7 };

static void add_change(struct buffer *out, unsigned number)
{
    static uint8_t value[LONG_VALUE_BYTES];
    uint8_t key[KEY_BYTES];
    size_t len = number % 5000 == 17 ? sizeof value : number % 90;
    be_put(key, number, sizeof key);
    memset(value, (uint8_t)number, len);
    change_encode(&(struct change){bytes_at(key, sizeof key), bytes_at(value, len), 0}, out);
}

static void sort_and_compare(struct store *store, unsigned seed, unsigned total, unsigned run_count)
{
    struct error err;
    struct buffer runs[MOST_RUNS] = {0};
    size_t counts[MOST_RUNS] = {0};
    for (unsigned number = total; number--;) {
        unsigned run = (unsigned)rand_r(&seed) % run_count;
        add_change(&runs[run], number);
        counts[run]++;
    }
    struct sorter *sorter = sorter_new(store);
    for (size_t run = 0; run < run_count; run++) {
        assert_ok(sorter_add_run(sorter, run % THREAD_WORKERS_MAX, buffer_bytes(&runs[run]),
                                 counts[run], &err),
                  &err);
        buffer_free(&runs[run]);
    }
    struct buffer taken = {0};
    struct buffer expected = {0};
    for (unsigned number = 0; number <= total;) {
        unsigned most = 1 + (unsigned)rand_r(&seed) % 3000;
        assert_ok(sorter_take(sorter, most, &taken, &err), &err);
        for (; most--; number++)
            if (number < total)
                add_change(&expected, number);
        assert_int_equal(taken.len, expected.len);
    }
    assert_true(bytes_equal(buffer_bytes(&taken), buffer_bytes(&expected)));
    buffer_free(&taken);
    buffer_free(&expected);
    sorter_free(sorter);
}

static void test_runs_are_merged_in_order(void **state)
{
    static const unsigned cases[][2] = {{0, 1},     {1, 3},     {25, MOST_RUNS},
                                        {30000, 1}, {30000, 2}, {60000, MOST_RUNS}};
    struct error err;
    struct store *store = NULL;
    assert_ok(store_open(&(struct store_options){.folder = *state, .shards = 1}, &store, &err),
              &err);
    for (unsigned i = 0; i < COUNT_OF(cases); i++)
        sort_and_compare(store, i, cases[i][0], cases[i][1]);
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_runs_are_merged_in_order, scratch_folder_new, scratch_folder_free)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
