/* What a much-read shard remembers of its file never changes an answer, nor hides damage. */
#include "tests/unit/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/commit.h"

enum { TERMS = 3000, WARMING_VIEWS = 4 };

#define VALUE "a value to look for in the file"

struct terms {
    struct store *store;
    unsigned first; /* those from here on, in steps of three, are to be added */
};

static struct bytes term_of(struct key *key, unsigned number)
{
    key_start(key, TABLE_TERMS);
    key_add_be(key, number, TERM_BYTES);
    return key_bytes(key);
}

static enum status add_terms(void *context, struct txn *txn, struct error *err)
{
    const struct terms *terms = context;
    (void)err;
    for (unsigned number = terms->first; number < TERMS; number += 3) {
        struct key key;
        term_of(&key, number);
        key_add(&key, KEY_BYTES(&(struct patient_key){{0}}));
        key_add_be(&key, 0, SPELLING_BYTES);
        txn_put(txn, key_bytes(&key), bytes_of(VALUE));
    }
    return ST_OK;
}

/* Returns how many terms the last of some views could say that it lacks. */
static unsigned seek_every_term(const struct terms *terms)
{
    unsigned lacked = 0;
    for (int i = 0; i < WARMING_VIEWS; i++) {
        struct error err;
        struct view *view = NULL;
        assert_ok(view_open(terms->store, 0, &view, &err), &err);
        struct iter *iter = iter_new(view);
        lacked = 0;
        for (unsigned number = 0; number < TERMS; number++) {
            struct key key;
            bool lacks = view_lacks(view, term_of(&key, number));
            iter_seek(iter, key_bytes(&key));
            assert_int_equal(iter_within(iter, key_bytes(&key)), number % 3 <= terms->first);
            assert_false(lacks && iter_within(iter, key_bytes(&key)));
            lacked += lacks;
        }
        iter_free(iter);
        assert_ok(view_status(view, &err), &err);
        view_close(view);
    }
    return lacked;
}

static struct terms store_a_third(const char *folder)
{
    struct error err;
    struct terms terms = {0};
    struct store_options options = {.folder = folder, .shards = 1};
    assert_ok(store_open(&options, &terms.store, &err), &err);
    assert_ok(commit_bulk(terms.store, 0, add_terms, &terms, &err), &err);
    assert_in_range(seek_every_term(&terms), TERMS * 6 / 10, TERMS * 2 / 3);
    return terms;
}

static void test_a_new_term_is_never_lacked(void **state)
{
    struct error err;
    struct terms terms = store_a_third(*state);
    terms.first++;
    assert_ok(commit_run(terms.store, add_terms, &terms, &err), &err);
    assert_in_range(seek_every_term(&terms), TERMS * 3 / 10, TERMS / 3);
    assert_ok(store_checkpoint(terms.store, &err), &err);
    assert_in_range(seek_every_term(&terms), TERMS * 3 / 10, TERMS / 3);
    terms.first++;
    assert_ok(commit_bulk(terms.store, 0, add_terms, &terms, &err), &err);
    assert_int_equal(seek_every_term(&terms), 0);
    store_close(terms.store);
}

static void spoil_every_value(const char *folder)
{
    struct error err;
    struct buffer file = {0};
    char *path = mem_printf("%s/shards/0001.mdb", folder);
    assert_ok(file_load(path, GIB, &file, &err), &err);
    for (uint8_t *at = file.data;
         (at = memmem(at, file.len - (size_t)(at - file.data), VALUE, strlen(VALUE)));)
        *at ^= 1;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_ok(file_write_at(fd, buffer_bytes(&file), 0, path, &err), &err);
    close(fd);
    free(path);
    buffer_free(&file);
}

/* Invariant 8. */
static void test_a_block_read_before_is_verified_again(void **state)
{
    struct error err;
    struct terms terms = store_a_third(*state);
    spoil_every_value(*state);
    struct view *view = NULL;
    struct key key;
    assert_ok(view_open(terms.store, 0, &view, &err), &err);
    struct iter *iter = iter_new(view);
    assert_false(iter_seek(iter, term_of(&key, 0)));
    assert_int_equal(view_status(view, &err), ST_DAMAGED);
    iter_free(iter);
    view_close(view);
    store_close(terms.store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_new_term_is_never_lacked, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_a_block_read_before_is_verified_again,
                                        scratch_folder_new, scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
