/* Two stores share a key and a past, and then go different ways. One is reconciled into the other,
 * and must then show exactly what a model of everything acknowledged on either does. */
#include "tests/unit/support.h"

#include <ctype.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "ingest/import/job.h"
#include "ingest/join.h"
#include "ingest/merge.h"
#include "ingest/privacy/erase.h"
#include "ingest/privacy/traces.h"
#include "ingest/reconcile.h"
#include "ingest/register.h"
#include "ingest/undo.h"
#include "ingest/write/amend.h"
#include "ingest/write/batch.h"
#include "query/check.h"
#include "query/scan/scan.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/files/attachment_files.h"

enum { TRIALS = 12, STEPS = 40, VALUES_MAX = 4 * STEPS, IMPORTS = 12, PIECES = 70, NONE = -1 };

/* The first are merged with each other, the next restricted, and the last erased too. */
enum { FIRST_RESTRICTED = 3, FIRST_ERASED = 4, PATIENTS = 5, HOSPITALS = 2, DAYS = 2 };

enum { PLAIN, WITH_MERGES, WITH_JOINS, WITH_BOTH, KINDS }; /* of trial */
enum stage { PAST, STRAY, CLUSTER };

/* These take the place of base/clock.c's, so that each step has a second of its own. */
static _Atomic int64_t now_ms = 1750000000000;

int64_t clock_now_ms(void)
{
    return now_ms;
}

int64_t clock_steady_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A blood pressure that no other has, or a void. */
struct reading {
    unsigned patient, hospital, day, import;
    int replaces;
    enum stage stage;
    bool is_void, is_erased;
};

struct shown {
    int value;
    struct rowkey key;
    uint32_t version;
};

struct trial {
    unsigned number, seed;
    enum stage stage;
    struct database *db;
    struct reading values[VALUES_MAX];
    int count;
    unsigned import; /* the one that rows now come in */
    bool undone[IMPORTS + 1], restricted[PATIENTS], erased[PATIENTS];
    struct shown shown[2 * VALUES_MAX];
    unsigned shown_count;
};

static atomic_bool never;
static const struct write_options admin = {.scope = SCOPE_OF_SERVER,
                                           .reason = {(const uint8_t *)"test", 4}};
static const char *const hospitals[HOSPITALS] = {"H0", "H1"};

static unsigned draw(struct trial *trial, unsigned bound)
{
    return (unsigned)rand_r(&trial->seed) % bound;
}

static void make_record(struct trial *trial, const struct reading *value, int number,
                        struct arena *arena, struct record *record)
{
    char text[300];
    snprintf(text, sizeof text,
             "{\"id_type\":\"99\",\"id_issuer\":\"A\",\"id_number\":\"%u\",\"name\":\"Ann %c\","
             "\"hospital\":\"%s\",\"time\":\"2024-03-0%u\",\"systolic\":%d,\"diastolic\":60}",
             value->patient, 'a' + number % 3, hospitals[value->hospital], 1 + value->day,
             90 + number);
    struct error err;
    struct rules rules = {.schema = trial->db->schema, .now_ms = now_ms};
    struct raw raw;
    struct findings findings;
    assert_ok(json_parse_raw(arena_copy(arena, bytes_of(text)), arena, &raw, &err), &err);
    assert_true(normalise_object(&rules, &raw, arena, record, &findings));
}

static struct patient_key key_of(struct trial *trial, unsigned patient)
{
    struct arena arena = {0};
    struct record record;
    struct patient_key key;
    make_record(trial, &(struct reading){.patient = patient}, 0, &arena, &record);
    patient_key_of(store_vault(trial->db->store), &record, &key);
    arena_free(&arena);
    return key;
}

static void look(struct trial *trial)
{
    struct error err;
    struct scan *scan = NULL;
    struct scan_query query = {.scope = admin.scope,
                               .item = schema_dataset(trial->db->schema, DATASET_DEFAULT),
                               .order = SCAN_STORED};
    unsigned systolic = dataset_field(query.item, bytes_of("systolic"))->number;
    assert_ok(scan_open(trial->db, &query, &scan, &err), &err);
    trial->shown_count = 0;
    for (const struct scan_row *row;;) {
        assert_ok(scan_next(scan, &row, &err), &err);
        if (!row)
            break;
        trial->shown[trial->shown_count++] =
            (struct shown){(int)row->record.values[systolic].number - 90, row->key, row->version};
    }
    scan_close(scan);
}

static struct outcome send_value(struct trial *trial, const struct reading *value, int number,
                                 enum on_conflict mode)
{
    struct error err;
    struct arena arena = {0};
    struct record record;
    struct write_options options = admin;
    options.on_conflict = mode;
    options.source = value->import;
    struct batch *batch = batch_new(trial->db, &options);
    make_record(trial, value, number, &arena, &record);
    assert_ok(batch_add(batch, &record, 0, &err), &err);
    assert_ok(batch_store(batch, &err), &err);
    struct outcome outcome = *batch_outcomes(batch);
    batch_free(batch);
    arena_free(&arena);
    return outcome;
}

static void keep(struct trial *trial, struct reading value)
{
    value.stage = trial->stage;
    trial->values[trial->count++] = value;
}

static void create(struct trial *trial)
{
    struct reading value = {.replaces = NONE};
    value.patient = draw(trial, PATIENTS);
    value.hospital = draw(trial, HOSPITALS);
    value.day = draw(trial, DAYS);
    value.import = draw(trial, 3) ? 0 : trial->import;
    look(trial);
    struct outcome outcome =
        send_value(trial, &value, trial->count,
                   value.patient >= FIRST_RESTRICTED && draw(trial, 2) ? ON_CONFLICT_CORRECT
                                                                       : ON_CONFLICT_KEEP);
    for (unsigned i = 0; outcome.kind == OUTCOME_CORRECTED && i < trial->shown_count; i++)
        if (!memcmp(&trial->shown[i].key, &outcome.key, sizeof outcome.key))
            value.replaces = trial->shown[i].value;
    if (outcome.kind == OUTCOME_CREATED || outcome.kind == OUTCOME_CORRECTED)
        keep(trial, value);
}

/* As a client does that never had its answer. */
static void resend(struct trial *trial)
{
    int number = (int)draw(trial, (unsigned)trial->count);
    const struct reading *value = &trial->values[number];
    /* What comes under a joined name stays when the join is undone, as another record. */
    bool may_part =
        (value->hospital || value->replaces != NONE) && trial->number % KINDS >= WITH_JOINS;
    if (value->stage == STRAY && !value->is_void && !value->import && !value->is_erased &&
        !may_part)
        send_value(trial, value, number, ON_CONFLICT_KEEP);
}

static void amend(struct trial *trial)
{
    look(trial);
    if (!trial->shown_count)
        return;
    const struct shown *shown = &trial->shown[draw(trial, trial->shown_count)];
    struct reading value = trial->values[shown->value];
    value.import = 0;
    value.replaces = shown->value;
    value.is_void = !draw(trial, 3);
    value.day = draw(trial, 4) ? value.day : draw(trial, DAYS);
    struct error err;
    struct arena arena = {0};
    struct record record;
    make_record(trial, &value, trial->count, &arena, &record);
    struct amendment amendment = {
        trial->db,    admin, shown->key, shown->version, value.is_void ? NULL : &record,
        .result = {0}};
    amendment.options.on_conflict = ON_CONFLICT_KEEP;
    if (commit_run(trial->db->store, amend_decide, &amendment, &err) == ST_OK)
        keep(trial, value);
    arena_free(&arena);
}

static void end_import(struct trial *trial)
{
    struct error err;
    unsigned import = 1 + draw(trial, trial->import);
    if (trial->import == IMPORTS)
        return;
    trial->import++;
    if (trial->undone[import] || draw(trial, 2))
        return;
    json_t *summary = json_pack("{s{}}", "undo");
    assert_ok(
        catalogue_save(trial->db->store, IMPORT_KIND, CATALOGUE_NUMBER(import), summary, &err),
        &err);
    json_decref(summary);
    struct progress progress = {.stopping = &never};
    assert_ok(
        undo_import(trial->db, &admin.scope, import, &progress, &(struct sweep_tally){0}, &err),
        &err);
    trial->undone[import] = true;
}

static void finish_erasures(struct trial *trial)
{
    struct error err;
    struct buffer patients = {0};
    assert_ok(erase_list_unfinished(trial->db->store, &patients, &err), &err);
    for (size_t at = 0; at < patients.len; at += PATIENT_BYTES)
        assert_ok(erase_finish(trial->db, (const void *)(patients.data + at), &never, &err), &err);
    buffer_free(&patients);
}

static void erase_values(struct trial *trial, unsigned patient)
{
    for (int i = 0; i < trial->count; i++)
        trial->values[i].is_erased |= trial->values[i].patient == patient;
}

static void withhold(struct trial *trial)
{
    struct error err;
    unsigned patient = FIRST_RESTRICTED + draw(trial, PATIENTS - FIRST_RESTRICTED);
    struct withholding withholding = {trial->db, admin, key_of(trial, patient), 0};
    json_t *merged = json_array();
    if (trial->erased[patient]) {
        /* A finished erasure has reached every copy, so one that was lifted is never lost. */
        if (trial->stage != STRAY && lift_erasure(&withholding, &err) == ST_OK)
            trial->erased[patient] = false;
    } else if (trial->restricted[patient]) {
        trial->restricted[patient] = lift_restriction(&withholding, &err) != ST_OK;
    } else if (patient < FIRST_ERASED || draw(trial, 2)) {
        trial->restricted[patient] = restrict_patient(&withholding, &err) == ST_OK;
    } else if (erase_begin(&withholding, merged, &err) == ST_OK) {
        finish_erasures(trial);
        erase_values(trial, patient);
        trial->erased[patient] = true;
    }
    json_decref(merged);
}

/* Either may be refused, as when there is nothing to part. */
static void merge_or_part(struct trial *trial)
{
    struct error err;
    if (trial->number % KINDS != WITH_MERGES && trial->number % KINDS != WITH_BOTH)
        return;
    struct merge merge = {trial->db, admin, key_of(trial, draw(trial, FIRST_RESTRICTED)),
                          .moved = 0};
    merge.into = key_of(trial, draw(trial, FIRST_RESTRICTED));
    struct patient_key survivor = merge.patient;
    enum status st = survivors_resolve(trial->db->survivors, &survivor)
                         ? unmerge_patient(&merge, &err)
                         : merge_patient(&merge, &err);
    assert_true(st == ST_OK || st == ST_CONFLICT || st == ST_NOT_FOUND);
}

static void join_or_part(struct trial *trial)
{
    struct error err;
    struct progress progress = {.stopping = &never};
    struct joining joining = {trial->db, admin.scope, &progress, bytes_of(hospitals[1]),
                              bytes_of(hospitals[0])};
    struct hospital hospital;
    json_t *report = NULL;
    assert_ok(hospitals_resolve(trial->db->store, joining.hospital, &hospital, &err), &err);
    bool is_joined = !bytes_equal(hospital.text, joining.hospital);
    /* An undo misses the records that a merge has moved, so where they end depends on the order. */
    if (trial->number % KINDS < WITH_JOINS ||
        (trial->number % KINDS == WITH_BOTH && trial->stage != PAST && is_joined))
        return;
    assert_ok((is_joined ? register_undo_join : register_join)(&joining, &report, &err), &err);
    json_decref(report);
}

static void take_steps(struct trial *trial, enum stage stage, struct database *db)
{
    static void (*const steps[])(struct trial *) = {
        create, create, create, create, create,     create,   create,        amend,       amend,
        amend,  amend,  resend, resend, end_import, withhold, merge_or_part, join_or_part};
    trial->stage = stage;
    trial->db = db;
    for (unsigned i = 0; stage == PAST && i < HOSPITALS; i++) {
        struct reading value = {.hospital = i, .replaces = NONE};
        send_value(trial, &value, trial->count, ON_CONFLICT_KEEP);
        keep(trial, value);
    }
    for (int i = 0; i < STEPS; i++) {
        now_ms += 1000;
        steps[draw(trial, COUNT_OF(steps))](trial);
    }
    trial->import += trial->import < IMPORTS;
}

/* The catalogue is never lost. */
static enum status copy_catalogue(void *stray, struct txn *txn, struct error *err)
{
    static const uint8_t table[] = {TABLE_CATALOGUE};
    struct view *view = NULL;
    assert_ok(view_open(stray, HOME_CATALOGUE, &view, err), err);
    struct iter *theirs = iter_new(view);
    struct iter *ours = iter_new(txn_view(txn, HOME_CATALOGUE));
    for (iter_seek(ours, KEY_BYTES(&table)); ours->valid; iter_next(ours))
        if (!iter_find(theirs, ours->key))
            txn_delete(txn, ours->key);
    for (iter_seek(theirs, KEY_BYTES(&table)); theirs->valid; iter_next(theirs))
        txn_put(txn, theirs->key, theirs->value);
    iter_free(ours);
    iter_free(theirs);
    view_close(view);
    return ST_OK;
}

static uint64_t reconcile(struct database *db, struct store *stray)
{
    struct error err;
    struct snapshot snapshot;
    uint64_t total = 0;
    assert_ok(snapshot_open(stray, &snapshot, &err), &err);
    for (size_t i = 0; i < snapshot.count; i++) {
        uint64_t restored = 0;
        assert_ok(reconcile_copy(db, snapshot.views[i], &never, &restored, &err), &err);
        total += restored;
    }
    snapshot_close(&snapshot);
    return total;
}

static uint64_t digest(struct store *store)
{
    struct error err;
    struct snapshot snapshot;
    uint64_t hash = 0;
    assert_ok(snapshot_open(store, &snapshot, &err), &err);
    for (size_t i = 0; i < snapshot.count; i++) {
        struct iter *iter = iter_new(snapshot.views[i]);
        for (iter_seek(iter, BYTES_NONE); iter->valid; iter_next(iter))
            hash = bytes_hash(iter->value, bytes_hash(iter->key, hash));
        iter_free(iter);
    }
    snapshot_close(&snapshot);
    return hash;
}

static void compare(struct trial *trial)
{
    bool replaced[VALUES_MAX] = {0};
    look(trial);
    for (int i = trial->count; i--;) {
        const struct reading *value = &trial->values[i];
        bool stands = !trial->undone[value->import];
        if ((stands || replaced[i]) && value->replaces != NONE)
            replaced[value->replaces] = true;
        unsigned wanted = stands && !replaced[i] && !value->is_void && !value->is_erased &&
                          !trial->erased[value->patient] && !trial->restricted[value->patient];
        struct patient_key patient = key_of(trial, value->patient);
        survivors_resolve(trial->db->survivors, &patient);
        unsigned found = 0;
        for (const struct shown *row = trial->shown; row < trial->shown + trial->shown_count;
             row++) {
            found += row->value == i;
            if (row->value == i && !patient_key_equal(&row->key.patient, &patient))
                fail_msg("trial %u: value %d is another patient's", trial->number, i);
        }
        if (found != wanted)
            fail_msg("trial %u: value %d is shown %u times", trial->number, i, found);
    }
}

static void check(struct trial *trial)
{
    struct error err;
    json_t *report = NULL;
    assert_ok(check_database(trial->db, &never, &report, &err), &err);
    const json_t *problem = json_array_get(json_object_get(report, "problems"), 0);
    if (problem)
        fail_msg("trial %u: %s", trial->number, json_dumps(problem, JSON_ENCODE_ANY));
    json_decref(report);
}

static struct database *open_in(const char *folder)
{
    struct error err;
    struct database *db = NULL;
    assert_ok(database_open(&(struct store_options){.folder = folder, .shards = 2}, &db, &err),
              &err);
    traces_serve(db->store, &never);
    return db;
}

static void copy_folder(char *from, char *to)
{
    pid_t child = 0;
    int status = 0;
    assert_int_equal(
        posix_spawnp(&child, "cp", NULL, NULL, (char *[]){"cp", "-a", from, to, NULL}, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static uint64_t run_trial(struct trial *trial, char *own_folder, char *stray_folder)
{
    struct error err;
    struct database *db = open_in(own_folder);
    take_steps(trial, PAST, db);
    database_close(db);
    copy_folder(own_folder, stray_folder);
    db = open_in(own_folder);
    struct database *stray = open_in(stray_folder);
    assert_int_equal(reconcile(db, stray->store), 0);

    take_steps(trial, STRAY, stray);
    assert_ok(commit_run(db->store, copy_catalogue, stray->store, &err), &err);
    take_steps(trial, CLUSTER, db);
    now_ms += 1000;
    uint64_t restored = reconcile(db, stray->store);
    compare(trial);
    finish_erasures(trial);
    check(trial);

    uint64_t before = digest(db->store);
    assert_int_equal(reconcile(db, stray->store), 0);
    assert_int_equal(digest(db->store), before);
    for (unsigned i = 0; i < PATIENTS; i++) {
        struct withholding withholding = {db, admin, key_of(trial, i), 0};
        if (trial->restricted[i])
            assert_ok(lift_restriction(&withholding, &err), &err);
        if (trial->erased[i]) {
            assert_ok(lift_erasure(&withholding, &err), &err);
            erase_values(trial, i);
        }
        trial->restricted[i] = trial->erased[i] = false;
    }
    compare(trial);
    database_close(stray);
    database_close(db);
    return restored;
}

static void test_nothing_is_lost_doubled_or_revived(void **state)
{
    uint64_t restored = 0;
    for (unsigned number = 0; number < TRIALS; number++) {
        char own[200];
        char stray[200];
        snprintf(own, sizeof own, "%s/own-%u", (const char *)*state, number);
        snprintf(stray, sizeof stray, "%s/stray-%u", (const char *)*state, number);
        restored +=
            run_trial(&(struct trial){.number = number, .seed = number, .import = 1}, own, stray);
    }
    assert_true(restored > TRIALS);
}

static enum status put_pieces(void *context, struct txn *txn, struct error *err)
{
    const char *files = context; /* a letter for each; a capital for one that was removed */
    (void)err;
    for (; *files; files++) {
        for (unsigned piece = 0; piece < (isupper(*files) ? 1 : PIECES); piece++) {
            struct key key;
            key_start(&key, TABLE_FILES);
            key_add_be(&key, (uint64_t)tolower(*files) << 9, 2);
            key_add(&key, KEY_BYTES(&(struct attachment_name){{(uint8_t)tolower(*files)}}));
            if (islower(*files))
                key_add_be(&key, piece, 4);
            txn_put(txn, key_bytes(&key), bytes_at(files, islower(*files) ? 1 : 0));
        }
    }
    return ST_OK;
}

static void test_pieces_are_copied_unless_their_file_was_removed(void **state)
{
    static const char *const held[] = {"abc", "aB", "aBc"}; /* stray, cluster, and then wanted */
    struct database *dbs[COUNT_OF(held)];
    struct error err;
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        char folder[200];
        snprintf(folder, sizeof folder, "%s/%zu", (const char *)*state, i);
        dbs[i] = open_in(folder);
        assert_ok(commit_run(dbs[i]->store, put_pieces, (void *)held[i], &err), &err);
    }
    assert_int_equal(reconcile(dbs[1], dbs[0]->store), PIECES);
    assert_int_equal(digest(dbs[1]->store), digest(dbs[2]->store));
    for (size_t i = 0; i < COUNT_OF(held); i++)
        database_close(dbs[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_nothing_is_lost_doubled_or_revived, scratch_folder_new,
                                        scratch_folder_free),
        cmocka_unit_test_setup_teardown(test_pieces_are_copied_unless_their_file_was_removed,
                                        scratch_folder_new, scratch_folder_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
