/* What goes through a spill comes back whole: from its blocks, its files and the sorter. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/sort.h"
#include "store/files/sorter.h"
#include "store/files/spill.h"
#include "store/vault.h"

enum { NUMBER_BYTES = 4, LONG_VALUE_BYTES = 128 * KIB + 7 };

/* Borrowed until the next call. */
static struct pair numbered_pair(size_t number, size_t key_bytes)
{
    static uint8_t key[300], value[LONG_VALUE_BYTES];
    size_t len = number % 5000 == 17 ? sizeof value : number % 90;
    be_put(key, number, NUMBER_BYTES);
    memset(value, (uint8_t)number, len);
    return (struct pair){bytes_at(key, key_bytes), bytes_at(value, len)};
}

/* The pairs are added in steps of `stride`, which is prime to `total`. */
struct sort_case {
    size_t total, stride, key_bytes, workers, memory_bytes, limit;
};

static void sort_and_compare(const char *folder, struct sort_case c)
{
    struct error err;
    struct sorter *sorter = sorter_new(folder, c.workers, c.memory_bytes, c.limit);
    for (size_t i = 0, n = 0; i < c.total; i++, n = (n + c.stride) % c.total) {
        assert_true(n >= c.limit ||
                    sorter_wants(sorter, i % c.workers, numbered_pair(n, c.key_bytes).key));
        assert_ok(sorter_add(sorter, i % c.workers, numbered_pair(n, c.key_bytes), &err), &err);
        assert_ok(allowance_check(&err), &err);
    }
    struct pair pair;
    for (size_t n = 0; n < MIN(c.total, c.limit); n++) {
        struct pair expected = numbered_pair(n, c.key_bytes);
        assert_ok(sorter_next(sorter, &pair, &err), &err);
        assert_true(bytes_equal(pair.key, expected.key) && bytes_equal(pair.value, expected.value));
    }
    assert_ok(sorter_next(sorter, &pair, &err), &err);
    assert_int_equal(pair.key.len, 0);
    assert_int_equal(sorter_is_at_limit(sorter), c.limit <= c.total);
    sorter_free(sorter);
}

/* From no run on disk, through 64 and 65, to so many that longer runs are merged again. */
static void test_runs_are_merged_in_order(void **state)
{
    static const size_t cases[][3] = {{0, 1, MIB},     {1, 3, MIB},        {25, 40, 1},
                                      {63, 1, 1},      {64, 1, 1},         {4200, 1, 1},
                                      {30000, 1, MIB}, {30000, 3, 300000}, {220000, 2, GIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        sort_and_compare(*state, (struct sort_case){cases[i][0], 7919, NUMBER_BYTES, cases[i][1],
                                                    cases[i][2], SIZE_MAX});
}

static void test_lists_made_apart_merge_as_one(void **state)
{
    enum { TOTAL = 1000, PARTS = 3, SKIPPED = 100, LIMIT = 20 };
    uint8_t after[NUMBER_BYTES];
    (void)state;
    be_put(after, SKIPPED - 1, sizeof after);
    struct top_n whole = {.limit = LIMIT};
    for (size_t part = 0; part < PARTS; part++) {
        struct top_n top = {.limit = LIMIT, .after = bytes_at(after, sizeof after)};
        struct buffer encoded = {0};
        for (size_t i = part; i < TOTAL; i += PARTS)
            top_n_offer(&top,
                        (struct pair){.key = numbered_pair(i * 7919 % TOTAL, NUMBER_BYTES).key});
        top_n_encode(&top, &encoded);
        assert_true(top_n_merge(&whole, buffer_bytes(&encoded), NUMBER_BYTES));
        assert_false(top_n_merge(&top, buffer_bytes(&encoded), NUMBER_BYTES + 1));
        assert_false(top_n_merge(&top, bytes_at(encoded.data, encoded.len - 1), NUMBER_BYTES));
        buffer_free(&encoded);
        top_n_free(&top);
    }
    top_n_sort(&whole);
    assert_int_equal(whole.offered, TOTAL);
    assert_int_equal(whole.count, LIMIT);
    for (size_t i = 0; i < LIMIT; i++)
        assert_int_equal(be_get(top_n_key_at(&whole, i).data, NUMBER_BYTES), SKIPPED + i);
    top_n_free(&whole);
}

static void test_blocks_read_only_as_they_were_put(void **state)
{
    static const char *const texts[] = {"first", "the second", "third"};
    struct spill *spill = spill_new(*state, 1);
    uint64_t offsets[COUNT_OF(texts)];
    uint8_t read[16 + VAULT_SEAL_OVERHEAD];
    struct error err;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_ok(spill_put(spill, bytes_of(texts[i]), &offsets[i], &err), &err);
    for (size_t i = COUNT_OF(texts); i--;) {
        assert_ok(spill_get(spill, offsets[i], read, strlen(texts[i]), &err), &err);
        assert_memory_equal(read, texts[i], strlen(texts[i]));
    }
    assert_int_equal(spill_get(spill, offsets[1], read, 5, &err), ST_DAMAGED);
    spill_free(spill);
    assert_int_equal(budget_held(RESOURCE_DISK), 0);
}

static void test_files_share_one_descriptor_and_read_as_written(void **state)
{
    enum { FILES = 5, BLOCK_BYTES = 64, MOST_BYTES = 20000, MOST_STEP = 300 };
    static uint8_t expected[FILES][MOST_BYTES + MOST_STEP];
    struct allowance allowance = {0};
    allowance_switch(&allowance);
    struct spill *spill = spill_new(*state, BLOCK_BYTES);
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
}

static void test_the_first_pairs_are_kept_in_little_memory(void **state)
{
    enum { TOTAL = 60000 }; /* some 20 MB */
    static const size_t limits[] = {1, 100, 1023, 1024, 5000, 5120, TOTAL, SIZE_MAX};
    static const size_t strides[] = {1, 7919, TOTAL - 1};
    struct allowance allowance = {0};
    budget_set_limit(RESOURCE_MEMORY, 16 * MIB);
    allowance_switch(&allowance);
    for (size_t i = 0; i < COUNT_OF(limits) * COUNT_OF(strides); i++)
        sort_and_compare(*state, (struct sort_case){TOTAL, strides[i % COUNT_OF(strides)], 300, 2,
                                                    spill_threshold(16 * MIB),
                                                    limits[i / COUNT_OF(strides)]});
    allowance_switch(NULL);
    allowance_end(&allowance);
    budget_set_limit(RESOURCE_MEMORY, SIZE_MAX);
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
        IN_FOLDER(test_the_first_pairs_are_kept_in_little_memory),
        IN_FOLDER(test_blocks_read_only_as_they_were_put),
        cmocka_unit_test(test_lists_made_apart_merge_as_one),
        cmocka_unit_test(test_a_staircase_of_keys_is_sorted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
