/* The store against a sorted array, through journal, memtables, checkpoints and restarts. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"
#include "store/commit.h"
#include "store/vault.h"

enum { KEY_COUNT = 3000, LARGEST_VALUE = 9000 };

struct model {
    struct store *store;
    const char *folder;
    unsigned seed;
    int lengths[KEY_COUNT]; /* -1: absent */
    uint8_t fills[KEY_COUNT];
};

static unsigned draw(struct model *model, unsigned bound)
{
    return (unsigned)rand_r(&model->seed) % bound;
}

/* Keys rise with their number, and have varied lengths and shared starts. */
static struct bytes key_number(struct key *key, unsigned number)
{
    struct patient_key patient = {{0}};
    be_put(patient.bytes, number / 7 * (uint64_t)(number < KEY_COUNT / 2 ? 1 : 70), 2);
    key_of_patient(key, &patient);
    if (number > KEY_COUNT - 300)
        key->data[0] = TABLE_VERSIONS;
    if (number > KEY_COUNT - 200) {
        key_start(key, TABLE_HOSPITAL_INDEX);
        key_add_be(key, (uint64_t)(number - (KEY_COUNT - 200)) * 7, 5);
        key_add(key, KEY_BYTES(&patient));
        key_add_be(key, 0, 1);
        return key_bytes(key);
    }
    key_add_be(key, number, 2);
    for (unsigned i = 0; i < number % 50; i++)
        key_add_be(key, number % 3 ? 0xff : 0, 1);
    return key_bytes(key);
}

static enum status change_some(void *context, struct txn *txn, struct error *err)
{
    struct model *model = context;
    (void)err;
    unsigned first = draw(model, KEY_COUNT);
    unsigned span = 1 + draw(model, KEY_COUNT - first);
    bool clears = draw(model, 6) == 0;
    for (unsigned i = 0, count = clears ? span : draw(model, 300); i < count; i++) {
        unsigned number = first + (clears ? i : draw(model, span));
        bool was_present = model->lengths[number] >= 0;
        struct key key;
        uint8_t value[LARGEST_VALUE];
        int length = (int)draw(model, draw(model, 50) ? 90 : LARGEST_VALUE);
        model->lengths[number] = clears || draw(model, 5) == 0 ? -1 : length;
        model->fills[number] = (uint8_t)draw(model, 256);
        memset(value, model->fills[number], (size_t)length);
        if (model->lengths[number] < 0)
            txn_delete(txn, key_number(&key, number));
        else
            txn_put(txn, key_number(&key, number), bytes_at(value, (size_t)length));
        txn_count_record(txn, (model->lengths[number] >= 0) - was_present);
    }
    return ST_OK;
}

/* The iterator must be at the first present key from `number`, going by `step`. */
static int expect_at(const struct model *model, const struct iter *iter, int number, int step)
{
    while (number >= 0 && number < KEY_COUNT && model->lengths[number] < 0)
        number += step;
    assert_int_equal(iter->valid, number >= 0 && number < KEY_COUNT);
    if (iter->valid) {
        struct key key;
        assert_true(bytes_equal(iter->key, key_number(&key, (unsigned)number)));
        assert_int_equal(iter->value.len, model->lengths[number]);
        assert_true(!iter->value.len ||
                    iter->value.data[iter->value.len - 1] == model->fills[number]);
    }
    return number;
}

static void compare(struct model *model, struct view *view)
{
    struct iter *iter = iter_new(view);
    uint64_t count = 0;
    iter_seek(iter, BYTES_NONE);
    for (int at = 0; (at = expect_at(model, iter, at, 1)) < KEY_COUNT; at++, count++)
        iter_next(iter);
    assert_int_equal(view_facts(view).records, count);
    for (int i = 0; i < 60; i++) {
        struct key key;
        int number = (int)draw(model, KEY_COUNT);
        bool backward = draw(model, 2);
        (backward ? iter_seek_before : iter_seek)(iter, key_number(&key, (unsigned)number));
        number = expect_at(model, iter, number - backward, backward ? -1 : 1);
        if (iter->valid) {
            iter_next(iter);
            expect_at(model, iter, number + 1, 1);
        }
    }
    iter_free(iter);
    struct error err;
    assert_ok(view_status(view, &err), &err);
}

static void reopen(struct model *model)
{
    struct error err;
    struct store_options options = {.folder = model->folder, .shards = 2};
    store_close(model->store);
    assert_ok(store_open(&options, &model->store, &err), &err);
}

static void test_store_matches_a_sorted_array(void **state)
{
    struct model model = {.folder = *state, .seed = 7};
    struct error err;
    memset(model.lengths, -1, sizeof model.lengths);
    reopen(&model);
    for (int round = 0; round < 300; round++) {
        struct model before = model;
        struct view *earlier = NULL;
        struct view *later = NULL;
        assert_ok(view_open(model.store, 0, &earlier, &err), &err);
        unsigned act = draw(&model, 20);
        if (act < 3)
            assert_ok(commit_bulk(model.store, 0, change_some, &model, &err), &err);
        else
            assert_ok(commit_run(model.store, change_some, &model, &err), &err);
        if (act > 16)
            assert_ok(store_checkpoint(model.store, &err), &err);
        compare(&before, earlier);
        view_close(earlier);
        if (act == 10)
            reopen(&model);
        assert_ok(view_open(model.store, 0, &later, &err), &err);
        compare(&model, later);
        view_close(later);
    }
    store_close(model.store);
}

static void test_a_second_process_is_refused(void **state)
{
    struct store_options options = {.folder = *state, .shards = 1};
    struct store *first = NULL;
    struct store *second = NULL;
    struct error err;
    assert_ok(store_open(&options, &first, &err), &err);
    assert_int_equal(store_open(&options, &second, &err), ST_LOCKED);
    store_close(first);
}

/* The expected hash was made with Python's hmac module. Every stored key rests on it. */
static void test_keyed_hash_is_hmac_sha_256(void **state)
{
    (void)state;
    uint8_t expected[VAULT_HASH_BYTES];
    uint8_t hash[VAULT_HASH_BYTES];
    assert_true(
        hex_decode(expected, sizeof expected,
                   bytes_of("0dd834fee89567834ba84d3e86db5b8346ec42163d13cc7399785ddaf143e36d")));
    struct vault *vault = vault_new((const uint8_t[VAULT_SECRET_BYTES]){1, 2, 3});
    vault_hash(vault, HASH_PATIENT, bytes_of("abc"), hash, sizeof hash);
    vault_free(vault);
    assert_memory_equal(hash, expected, sizeof hash);
}

static void test_sort_is_stable_and_bytewise(void **state)
{
    enum { COUNT = 20000, LONGEST = 24 };
    (void)state;
    unsigned seed = 3;
    uint8_t *keys = mem_zeroed(COUNT, LONGEST);
    struct sort_item *items = mem_zeroed(COUNT, sizeof *items);
    for (uint32_t i = 0; i < COUNT; i++) {
        uint8_t *key = keys + (size_t)i * LONGEST;
        for (int changes = rand_r(&seed) % 3; changes; changes--)
            key[rand_r(&seed) % LONGEST] = (uint8_t)(rand_r(&seed) % 3 * 127);
        items[i] = (struct sort_item){key, (uint32_t)rand_r(&seed) % LONGEST, i, 0};
    }
    sort_items(items, COUNT);
    for (size_t i = 1; i < COUNT; i++) {
        int order = bytes_compare(bytes_at(items[i - 1].key, items[i - 1].len),
                                  bytes_at(items[i].key, items[i].len));
        assert_true(order < 0 || (order == 0 && items[i - 1].tag < items[i].tag));
    }
    free(items);
    free(keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_store_matches_a_sorted_array, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_a_second_process_is_refused, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test(test_keyed_hash_is_hmac_sha_256),
        cmocka_unit_test(test_sort_is_stable_and_bytewise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
