/* What goes through a spill comes back whole: from its files, from the sorter, and from `best`. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/thread.h"
#include "query/scan/best.h"
#include "store/engine/sorted.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"

enum { MOST_RUNS = 4200, NUMBER_BYTES = 4, LONG_VALUE_BYTES = 128 * KIB + 7 };

static struct store *open_store(const char *folder)
{
    struct error err;
    struct store *store = NULL;
    assert_ok(store_open(&(struct store_options){.folder = folder, .shards = 1}, &store, &err),
              &err);
    return store;
}

static void encode(void *out, struct bytes key, struct bytes value)
{
    change_encode(&(struct change){key, value, 0}, out);
}

static void add_change(struct buffer *out, unsigned number)
{
    static uint8_t value[LONG_VALUE_BYTES];
    uint8_t key[NUMBER_BYTES];
    size_t len = number % 5000 == 17 ? sizeof value : number % 90;
    be_put(key, number, sizeof key);
    memset(value, (uint8_t)number, len);
    encode(out, bytes_at(key, sizeof key), bytes_at(value, len));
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
        struct sorted_changes sorted = sorted_changes_of(buffer_bytes(&runs[run]), counts[run]);
        assert_ok(sorter_add_run(sorter, sorted_changes_next, &sorted, &err), &err);
        sorted_changes_free(&sorted);
        buffer_free(&runs[run]);
    }
    struct buffer taken = {0};
    struct buffer expected = {0};
    for (unsigned number = 0; number <= total;) {
        unsigned most = 1 + (unsigned)rand_r(&seed) % 3000;
        assert_ok(sorter_take(sorter, most, encode, &taken, &err), &err);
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
    static const unsigned cases[][2] = {{0, 1},     {1, 3},      {25, 40},   {30000, 1},
                                        {30000, 2}, {60000, 64}, {9000, 65}, {9000, MOST_RUNS}};
    struct store *store = open_store(*state);
    for (unsigned i = 0; i < COUNT_OF(cases); i++)
        sort_and_compare(store, i, cases[i][0], cases[i][1]);
    store_close(store);
}

static void test_files_share_one_descriptor_and_read_as_written(void **state)
{
    enum { FILES = 5, BLOCK_BYTES = 64, MOST_BYTES = 20000, MOST_STEP = 300 };
    static uint8_t expected[FILES][MOST_BYTES + MOST_STEP];
    struct store *store = open_store(*state);
    struct allowance allowance = {0};
    allowance_switch(&allowance);
    struct spill *spill = spill_new(store, BLOCK_BYTES);
    struct spill_file *files[FILES] = {0};
    struct error err;
    unsigned seed = 1;
    for (unsigned turn = 0; turn < 5000; turn++) {
        unsigned n = (unsigned)rand_r(&seed) % FILES;
        if (!files[n] || rand_r(&seed) % 200 == 0) {
            spill_file_free(files[n]);
            files[n] = spill_file_new(spill);
            memset(expected[n], 0, sizeof expected[n]);
        }
        size_t offset = (size_t)rand_r(&seed) % MOST_BYTES;
        struct bytes step = bytes_at(expected[n] + offset, 1 + (size_t)rand_r(&seed) % MOST_STEP);
        for (size_t i = 0; i < step.len; i++)
            expected[n][offset + i] = (uint8_t)rand_r(&seed);
        assert_ok(spill_file_write(files[n], step, offset, &err), &err);
        if (turn % 7 == 0)
            assert_ok(spill_file_flush(files[n], &err), &err);
        uint8_t read[MOST_STEP];
        offset = (size_t)rand_r(&seed) % spill_file_size(files[n]);
        size_t size = MIN(sizeof read, spill_file_size(files[n]) - offset);
        assert_ok(spill_file_read(files[n], read, size, offset, &err), &err);
        assert_memory_equal(read, expected[n] + offset, size);
    }
    assert_int_equal(budget_held(RESOURCE_DESCRIPTORS), 1);
    allowance.is_abandoned = true;
    assert_int_equal(spill_file_write(files[0], bytes_at(expected, MOST_STEP), 0, &err), ST_BUSY);
    for (size_t n = 0; n < FILES; n++)
        spill_file_free(files[n]);
    spill_free(spill);
    assert_int_equal(budget_held(RESOURCE_DESCRIPTORS), 0);
    allowance_switch(NULL);
    allowance_end(&allowance);
    store_close(store);
}

/* Row n has position n, and they are offered in steps of `stride`, which is prime to `total`. */
static void keep_best(struct store *store, size_t total, size_t stride, size_t limit)
{
    struct error err;
    uint8_t position[300] = {0};
    struct best *best = best_new(store, limit);
    for (size_t i = 0, n = 0; i < total; i++, n = (n + stride) % total) {
        struct found found = {0};
        be_put(position, n, NUMBER_BYTES);
        memcpy(&found.key, position, NUMBER_BYTES);
        assert_ok(best_offer(best, i % thread_workers(), bytes_at(position, sizeof position),
                             &found, &err),
                  &err);
        assert_ok(allowance_check(&err), &err);
    }
    size_t given = 0;
    struct bytes at;
    for (const struct found *found; best_next(best, &at, &found, &err) == ST_OK && found; given++) {
        assert_int_equal(at.len, sizeof position);
        assert_int_equal(be_get(at.data, NUMBER_BYTES), given);
        assert_memory_equal(&found->key, at.data, NUMBER_BYTES);
    }
    assert_int_equal(given, MIN(total, limit));
    assert_int_equal(best_is_at_limit(best), limit <= total);
    best_free(best);
}

static void test_the_best_rows_are_kept_in_little_memory(void **state)
{
    enum { TOTAL = 60000 }; /* some 20 MB */
    static const size_t limits[] = {1, 100, 1023, 1024, 5000, 5120, TOTAL, SIZE_MAX};
    static const size_t strides[] = {1, 7919, TOTAL - 1};
    struct store *store = open_store(*state);
    struct allowance allowance = {0};
    budget_set_limit(RESOURCE_MEMORY, 16 * MIB);
    allowance_switch(&allowance);
    for (size_t i = 0; i < COUNT_OF(limits) * COUNT_OF(strides); i++)
        keep_best(store, TOTAL, strides[i % COUNT_OF(strides)], limits[i / COUNT_OF(strides)]);
    allowance_switch(NULL);
    allowance_end(&allowance);
    budget_set_limit(RESOURCE_MEMORY, SIZE_MAX);
    store_close(store);
}

/* Each key parts from the rest one byte later than the last, which a sort must not recurse for. */
static void test_a_staircase_of_keys_is_sorted(void **state)
{
    enum { COUNT = 9000 };
    static uint8_t text[COUNT];
    static struct sort_item items[COUNT];
    (void)state;
    text[COUNT - 1] = 1;
    for (uint32_t i = 0; i < COUNT; i++)
        items[i] = (struct sort_item){.key = text + COUNT - 1 - i, .len = i + 1};
    sort_items(items, COUNT);
    for (uint32_t i = 0; i < COUNT; i++)
        assert_int_equal(items[i].len, COUNT - i);
}

#define IN_FOLDER(test) \
    cmocka_unit_test_setup_teardown(test, scratch_folder_new, scratch_folder_free)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_runs_are_merged_in_order),
        IN_FOLDER(test_files_share_one_descriptor_and_read_as_written),
        IN_FOLDER(test_the_best_rows_are_kept_in_little_memory),
        cmocka_unit_test(test_a_staircase_of_keys_is_sorted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
