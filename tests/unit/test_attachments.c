/* Erasing a patient's files, step by step. */
#include "tests/unit/support.h"

#include "base/clock.h"
#include "ingest/attachments/attachments.h"
#include "ingest/write/amend.h"
#include "schema/json.h"
#include "schema/normalise.h"
#include "store/commit.h"

static const struct write_options by_admin = {.scope = SCOPE_OF_SERVER};

static struct record record_of(struct database *db, int patient, struct arena *arena)
{
    struct error err;
    struct rules rules = {.schema = db->schema, .now_ms = clock_now_ms()};
    struct raw raw;
    struct record record;
    struct findings findings;
    const char *text =
        arena_printf(arena,
                     "{\"item\":\"attachment\",\"id_type\":\"99\",\"id_number\":\"%d\","
                     "\"hospital\":\"1\",\"time\":\"2024-01-01\",\"uploader\":\"local\"}",
                     patient);
    assert_ok(json_parse_raw(bytes_of(text), arena, &raw, &err), &err);
    assert_true(normalise_object(&rules, &raw, arena, &record, &findings));
    return record;
}

static struct rowkey upload(struct database *db, const struct record *record, const char *content,
                            struct attachment_name *name)
{
    struct error err;
    struct attachment_draft draft;
    struct outcome outcome;
    assert_ok(attachment_draft_open(db->store, &draft, &err), &err);
    assert_ok(attachment_draft_append(&draft, bytes_of(content), &err), &err);
    assert_ok(attachment_draft_finish(&draft, &err), &err);
    assert_ok(attachments_store(db, &by_admin, record, &draft, &outcome, &err), &err);
    *name = draft.name;
    attachment_draft_close(&draft);
    return outcome.key;
}

static void amend(struct database *db, struct rowkey key, const struct record *replacement)
{
    struct error err;
    struct amendment amendment = {db, by_admin, key, 1, .replacement = replacement};
    assert_ok(commit_run(db->store, amend_decide, &amendment, &err), &err);
}

static bool exists(struct database *db, const struct attachment_name *name)
{
    struct error err;
    struct sealed_file *file = NULL;
    bool opened = attachment_file_open(db->store, name, &file, &err) == ST_OK;
    sealed_file_close(file);
    return opened;
}

static enum status delete_row(void *rowkey, struct txn *txn, struct error *err)
{
    (void)err;
    struct key key;
    txn_delete(txn, key_of_row(&key, rowkey));
    return ST_OK;
}

static void test_files_go_with_their_patient_and_no_sooner(void **state)
{
    struct error err;
    struct arena arena = {0};
    struct database *db = NULL;
    assert_ok(database_open(&(struct store_options){.folder = *state, .shards = 1}, &db, &err),
              &err);
    struct record first = record_of(db, 1, &arena);
    struct record second = record_of(db, 2, &arena);
    enum { LIVE, VOIDED, MOVED, OTHERS, COUNT };
    struct attachment_name names[COUNT];
    struct rowkey keys[COUNT] = {
        upload(db, &first, "live", &names[LIVE]), upload(db, &first, "voided", &names[VOIDED]),
        upload(db, &first, "moved", &names[MOVED]), upload(db, &second, "live", &names[OTHERS])};
    amend(db, keys[VOIDED], NULL);
    amend(db, keys[MOVED], &second);
    const struct patient_key *patient = &keys[LIVE].patient;

    /* An erasure that a crash stopped before it removed anything. */
    assert_ok(attachments_release(db, patient, &err), &err);
    assert_ok(attachments_sweep(db, NULL, &err), &err);
    for (int i = 0; i < COUNT; i++)
        assert_true(exists(db, &names[i]));

    assert_ok(attachments_release(db, patient, &err), &err);
    for (int i = LIVE; i <= MOVED; i++)
        assert_ok(commit_run(db->store, delete_row, &keys[i], &err), &err);
    assert_ok(attachments_sweep(db, patient, &err), &err);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(exists(db, &names[i]), i >= MOVED);
    database_close(db);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_files_go_with_their_patient_and_no_sooner,
                                        scratch_folder_new, scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
