/* The audit trail: searches over many segments against a list, and what check says of tampering. */
#include "tests/unit/support.h"

#include <stdlib.h>

#include "base/memory.h"
#include "records/audit/search.h"
#include "records/audit/segment.h"
#include "records/audit/trail.h"
#include "store/commit.h"

enum { ENTRIES = 80000, PATIENTS = 30000, BULK_EVERY = 35001, LINK_ENTRIES = 2000 };

static const atomic_bool never_stopping;

static struct patient_key patient_number(uint64_t number)
{
    struct patient_key key = {{0}};
    be_put(key.bytes, bytes_hash(KEY_BYTES(&number), 0), 8);
    return key;
}

/* An entry's count is its number, from which the rest follows. */
static struct audit_facts facts_of(uint64_t number)
{
    bool bulk = number % BULK_EVERY == 0;
    return (struct audit_facts){.action = bulk ? AUDIT_EXPORT : AUDIT_READ,
                                .author = (uint32_t)(number / 9000),
                                .count = number,
                                .bulk = bulk};
}

static struct store *open_store(const char *folder)
{
    struct store *store = NULL;
    struct error err;
    assert_ok(store_open(&(struct store_options){.folder = folder, .shards = 1}, &store, &err),
              &err);
    assert_ok(audit_open(store, &err), &err);
    return store;
}

/* Closing brings the anchor and the segments up to date. */
static struct store *filled_store(const char *folder, uint64_t entries)
{
    struct store *store = open_store(folder);
    for (uint64_t number = 1; number <= entries; number++) {
        struct audit_note note = {facts_of(number), "GET", .route = number % 2 ? "/a" : "/b"};
        struct patient_key patient = patient_number(number % PATIENTS);
        audit_note_switch(&note);
        audit_note_patient(&patient, 0);
        audit_note_switch(NULL);
        audit_record(store, &note);
        if (number % LINK_ENTRIES == 0)
            assert_int_equal(audit_sync(store, &(struct error){0}), ST_OK);
    }
    store_close(store);
    return open_store(folder);
}

struct paging {
    struct audit_query query;
    uint64_t number; /* of the last entry found */
    size_t left;     /* in this page */
};

/* 0 if there is none. */
static uint64_t next_expected(const struct audit_query *query, uint64_t number)
{
    while (--number) {
        struct audit_facts facts = facts_of(number);
        struct patient_key patient = patient_number(number % PATIENTS);
        if ((!query->has_author || facts.author == query->author) &&
            (!query->has_action || facts.action == query->action) &&
            (facts.bulk
                 ? !query->without_bulk
                 : !query->patients.len || bytes_equal(KEY_BYTES(&patient), query->patients)))
            break;
    }
    return number;
}

static bool expect_entry(void *context, const struct audit_entry *entry)
{
    struct paging *paging = context;
    paging->number = next_expected(&paging->query, paging->number);
    assert_int_equal(entry->facts.count, paging->number);
    assert_true(bytes_is(entry->route, paging->number % 2 ? "GET /a" : "GET /b"));
    paging->query.before = entry->position;
    return --paging->left;
}

static void test_searches_find_what_a_list_would(void **state)
{
    const struct patient_key sought[] = {patient_number(7), patient_number(29999),
                                         patient_number(PATIENTS), patient_number(12)};
    const struct audit_query queries[] = {
        {0},
        {.patients = KEY_BYTES(&sought[0])},
        {.patients = KEY_BYTES(&sought[1]), .without_bulk = true},
        {.patients = KEY_BYTES(&sought[2]), .without_bulk = true},
        {.has_author = true, .author = 3},
        {.has_action = true, .action = AUDIT_EXPORT},
        {.patients = KEY_BYTES(&sought[3]), .has_author = true, .author = 6},
    };
    struct store *store = filled_store(*state, ENTRIES);
    struct error err;
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct paging paging = {queries[i], ENTRIES + 1, 0};
        paging.query.before = AUDIT_POSITION_MAX;
        paging.query.to_ms = paging.query.deadline_us = INT64_MAX;
        while (!paging.left) {
            struct audit_query query = paging.query;
            paging.left = query.patients.len ? 1 : 7001;
            assert_ok(audit_search(store, &query, expect_entry, &paging, &err), &err);
        }
        assert_int_equal(next_expected(&paging.query, paging.number), 0);
    }
    struct audit_proof proof;
    assert_ok(audit_verify(store, NULL, &never_stopping, &proof, &err), &err);
    assert_int_equal(proof.entries, ENTRIES);
    assert_in_range(proof.head.position, 4 * AUDIT_SEGMENT_BYTES, 25 * ENTRIES);
    store_close(store);
}

/* Changes the first or the last entry of a section of the table. */
struct tampering {
    const char *why;
    uint8_t section;
    bool last, removes;
};

static enum status tamper(void *context, struct txn *txn, struct error *err)
{
    const struct tampering *how = context;
    struct iter *iter = iter_new(txn_view(txn, HOME_AUDIT));
    uint8_t prefix[] = {TABLE_AUDIT, (uint8_t)(how->section + how->last)};
    struct buffer value = {0};
    (void)err;
    (how->last ? iter_seek_before : iter_seek)(iter, KEY_BYTES(&prefix));
    buffer_add(&value, iter->value);
    value.data[value.len / 2] ^= 1;
    if (how->removes)
        txn_delete(txn, iter->key);
    else
        txn_put(txn, iter->key, buffer_bytes(&value));
    buffer_free(&value);
    iter_free(iter);
    return ST_OK;
}

static void test_tampering_is_found_and_stays_found(void **state)
{
    static struct tampering cases[] = {
        {"an entry is changed", 0, false, false}, {"the last link is changed", 0, true, false},
        {"the start is cut off", 0, false, true}, {"the end is cut off", 0, true, true},
        {"a filter is changed", 2, false, false}, {"a segment's times are changed", 1, true, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *folder = mem_printf("%s/%zu", (const char *)*state, i);
        struct store *store = filled_store(folder, ENTRIES / 4);
        struct audit_proof proof;
        struct error err;
        assert_ok(commit_run(store, tamper, &cases[i], &err), &err);
        for (int start = 0; start < 2; start++) {
            if (audit_verify(store, NULL, &never_stopping, &proof, &err) != ST_DAMAGED)
                fail_msg("%s: not found after %d restarts", cases[i].why, start);
            store_close(store);
            store = filled_store(folder, 1);
        }
        store_close(store);
        free(folder);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_searches_find_what_a_list_would, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_tampering_is_found_and_stays_found, scratch_folder_new,
                                        scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
