#include "query/check.h"

#include <stdlib.h>

#include "base/thread.h"
#include "index/entry.h"
#include "index/search_terms.h"
#include "index/walk.h"
#include "ingest/attachments/attachments.h"
#include "query/scan/query_hooks.h"
#include "records/hospitals.h"
#include "store/peers/peers.h"

enum { SPECIAL_HOMES = HOME_END - PATIENT_HOMES };

/* What is balanced: each user's index by its position in the set, and then these. */
enum { SUM_BUILT_IN = INDEXES_MAX, SUM_TERMS, SUM_VERSIONS, SUM_COUNT };

/* What is stored, less what the records imply. */
struct balance {
    int64_t count;
    uint64_t hash;
};

struct shard_check {
    struct database *db;
    const struct index_set *set;
    const atomic_bool *give_up;
    struct view *view;
    bool is_copy;
    struct shard_facts facts;
    uint64_t patients, records, versions, entries;
    struct balance balances[SUM_COUNT];
    struct map with_files; /* the keys of the patients who have attachments */
    struct error problem;  /* that ended the walk */

    struct iter *iter;
    struct arena arena;
    struct index_entry entry;
    struct hospital_key known_hospital;
};

static void note(struct balance *balance, int sign, struct bytes key, struct bytes value)
{
    balance->count += sign;
    balance->hash += (uint64_t)sign * bytes_hash(value, bytes_hash(key, 0));
}

static bool check_spellings(struct shard_check *check, struct patient *patient)
{
    for (size_t i = 0; i < patient->spelling_count; i++) {
        struct vault *vault = check->entry.vault;
        struct bytes identity;
        struct search_terms terms = {0};
        struct error cause;
        if (patient_identity(vault, patient, i, &check->arena, &identity, &cause) != ST_OK ||
            search_terms_of_identity(vault, identity, &check->arena, &terms, &cause) != ST_OK)
            return view_damaged(check->view, "a patient's identity");
        for (size_t t = 0; t < terms.count; t++) {
            struct key key;
            note(&check->balances[SUM_TERMS], -1,
                 search_term_key(&key, terms.items[t], &patient->key, i), BYTES_NONE);
        }
    }
    return true;
}

/* Returns the dataset of the version at the iterator, or NULL if that is not sound. */
static const struct dataset *decode_version(struct shard_check *check, const struct rowkey *key,
                                            struct row *row)
{
    const struct dataset *dataset = schema_dataset(check->db->schema, rowkey_item(key));
    struct record record;
    struct row_secrets secrets = {0};
    struct error cause;
    record_start(&record, dataset);
    bool sound = dataset && row_decode(check->iter->value, row) && row->version &&
                 (!row->sealed.len || row_unseal(check->entry.vault, key, row, &check->arena,
                                                 &secrets, &cause) == ST_OK) &&
                 codec_decode(row->body, PART_BODY, NULL, &record) &&
                 codec_decode(secrets.notes, PART_NOTES, NULL, &record) &&
                 codec_decode(secrets.extra, PART_EXTRA, NULL, &record);
    return sound ? dataset : NULL;
}

static bool note_entry(struct shard_check *check, size_t sum, const struct index *index,
                       struct patient *patient, const struct rowkey *key, const struct row *row)
{
    struct index_entry *entry = &check->entry;
    struct error cause;
    if (index->dataset->number != rowkey_item(key))
        return true;
    if (entry_make(entry, index, patient, &check->arena, key, row, &cause) != ST_OK)
        return view_damaged(check->view, "a record");
    note(&check->balances[sum], -1, key_bytes(&entry->key), buffer_bytes(&entry->value));
    return true;
}

static bool check_row(struct shard_check *check, struct patient *patient, const struct rowkey *key)
{
    struct row row;
    const struct dataset *dataset = decode_version(check, key, &row);
    if (!dataset || row.spelling >= patient->spelling_count)
        return view_damaged(check->view, "a record");
    struct bytes text;
    if (!check->is_copy && !hospital_key_equal(&check->known_hospital, &key->hospital) &&
        hospitals_text(check->db->hierarchy, &key->hospital, &text, &check->problem) != ST_OK)
        return false;
    check->known_hospital = key->hospital;

    for (uint32_t version = 1; version < row.version; version++) {
        struct key earlier;
        note(&check->balances[SUM_VERSIONS], -1, key_of_version(&earlier, key, version),
             BYTES_NONE);
    }
    check->versions++;
    if (dataset->number == DATASET_ATTACHMENT && !check->is_copy)
        map_add(&check->with_files, KEY_BYTES(&patient->key), NULL);
    check->records += !(row.flags & ROW_VOIDED);
    if (row.flags & ROW_VOIDED || patient->state & PATIENT_RESTRICTED)
        return true;
    check->entry.dataset = dataset;
    bool sound =
        note_entry(check, SUM_BUILT_IN, indexes_built_in(check->db, dataset), patient, key, &row);
    for (size_t i = 0; sound && i < check->set->count; i++)
        sound = note_entry(check, i, check->set->all[i], patient, key, &row);
    return sound;
}

static bool check_patient(struct shard_check *check)
{
    struct patient patient = {0};
    if (!walk_patient(check->iter, &check->arena, &patient) || !check_spellings(check, &patient))
        return false;
    check->patients += patient.spelling_count > 0;
    for (const struct rowkey *key; (key = walk_row(check->iter, &patient)); iter_next(check->iter))
        if (!check_row(check, &patient, key))
            return false;
    return true;
}

static bool check_earlier_version(struct shard_check *check)
{
    struct bytes key = check->iter->key;
    struct row row;
    if (key.len != 1 + ROWKEY_BYTES + VERSION_BYTES ||
        !decode_version(check, (const struct rowkey *)(key.data + 1), &row) ||
        row.version != be_get(key.data + 1 + ROWKEY_BYTES, VERSION_BYTES))
        return view_damaged(check->view, "an earlier version of a record");
    note(&check->balances[SUM_VERSIONS], 1, key, BYTES_NONE);
    check->versions++;
    return true;
}

/* SUM_COUNT for an entry of no index in use, such as one that is being dropped. */
static size_t sum_of_entry(const struct shard_check *check, struct bytes key)
{
    if (key_table_of(key) == TABLE_HOSPITAL_INDEX)
        return SUM_BUILT_IN;
    if (key_table_of(key) == TABLE_TERMS)
        return SUM_TERMS;
    for (size_t i = 0; i < check->set->count; i++) {
        struct key prefix;
        if (bytes_starts_with(key, entry_prefix(&prefix, check->set->all[i])))
            return i;
    }
    return SUM_COUNT;
}

/* Takes the iterator past one patient, or one entry of another table. */
static bool check_next(struct shard_check *check)
{
    struct iter *iter = check->iter;
    uint32_t home = key_home(iter->key);
    arena_reset(&check->arena);
    if (key_table_of(iter->key) == TABLE_REPLICA)
        return iter_next(iter);
    if (home < check->facts.first_home || home > check->facts.last_home)
        return view_damaged(check->view, "a key, which belongs elsewhere,");
    if (key_table_of(iter->key) == TABLE_RECORDS)
        return check_patient(check);
    if (key_table_of(iter->key) == TABLE_VERSIONS && !check_earlier_version(check))
        return false;
    size_t sum = sum_of_entry(check, iter->key);
    if (sum < SUM_COUNT) {
        note(&check->balances[sum], 1, iter->key, iter->value);
        check->entries++;
    }
    return iter_next(iter);
}

static void walk_shard(struct shard_check *check)
{
    check->facts = view_facts(check->view);
    iter_seek(check->iter, BYTES_NONE);
    while (check->iter->valid && !*check->give_up && check_next(check))
        ;
    if (check->problem.status == ST_OK && check->records != check->facts.records)
        view_damaged(check->view, "the count of records");
}

static enum status check_shard(void *context, size_t shard, size_t worker, struct error *err)
{
    (void)worker;
    struct shard_check *check = (struct shard_check *)context + shard;
    view_insist_on_file(check->view);
    check->iter = iter_new(check->view);
    walk_shard(check);
    iter_free(check->iter);
    arena_free(&check->arena);
    entry_free(&check->entry);
    struct error damage;
    if (view_status(check->view, &damage) != ST_OK)
        check->problem = damage;
    return *check->give_up ? error_set(err, ST_BUSY, "the server is stopping") : ST_OK;
}

static void report_balance(const struct index_set *set, size_t sum, struct balance balance,
                           json_t *problems)
{
    if ((!balance.count && !balance.hash) || (sum < INDEXES_MAX && !set->ready[sum]))
        return;
    const char *fault = balance.count < 0 ? "too few" : balance.count > 0 ? "too many" : "wrong";
    if (sum == SUM_VERSIONS) {
        json_array_append_new(problems, json_sprintf("records have %s earlier versions", fault));
        return;
    }
    const char *name = sum == SUM_TERMS      ? SEARCH_INDEX
                       : sum == SUM_BUILT_IN ? BUILT_IN_INDEX
                                             : set->all[sum]->name;
    json_array_append_new(problems, json_sprintf("the index %s has %s entries", name, fault));
}

static json_t *make_report(const struct shard_check *checks, size_t count)
{
    struct shard_check all = {0};
    json_int_t shards = 0;
    json_t *problems = json_array();
    for (const struct shard_check *check = checks; check < checks + count; check++) {
        if (check->problem.status != ST_OK)
            json_array_append_new(problems, json_string(check->problem.message));
        shards += check->facts.first_home < PATIENT_HOMES;
        all.patients += check->patients;
        all.records += check->records;
        all.versions += check->versions;
        all.entries += check->entries;
        for (size_t sum = 0; sum < SUM_COUNT; sum++) {
            all.balances[sum].count += check->balances[sum].count;
            all.balances[sum].hash += check->balances[sum].hash;
        }
    }
    /* After a walk that was cut short the sums mean nothing. */
    bool walked = !json_array_size(problems);
    for (size_t sum = 0; walked && sum < SUM_COUNT; sum++)
        report_balance(checks->set, sum, all.balances[sum], problems);
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:o}", "shards", shards, "patients",
                     (json_int_t)all.patients, "records", (json_int_t)all.records, "versions",
                     (json_int_t)all.versions, "index_entries", (json_int_t)all.entries, "problems",
                     problems);
}

static enum status check_files(const struct shard_check *checks, size_t count, json_t *report,
                               struct error *err)
{
    uint64_t files = 0;
    for (const struct shard_check *check = checks; check < checks + count; check++) {
        for (size_t i = 0; check->problem.status == ST_OK && i < check->with_files.count; i++) {
            const void *patient = check->with_files.entries[i].key.data;
            if (attachments_verify(check->db, patient, check->give_up, &files,
                                   json_object_get(report, "problems"), err) != ST_OK)
                return err->status;
        }
    }
    json_object_set_new(report, "attachments", json_integer((json_int_t)files));
    return ST_OK;
}

static struct shard_check *start_checks(const struct check_request *request)
{
    struct shard_check *checks = mem_zeroed(request->count, sizeof *checks);
    for (size_t i = 0; i < request->count; i++)
        checks[i] = (struct shard_check){request->db,
                                         request->set,
                                         request->give_up,
                                         request->views[i],
                                         request->are_copies,
                                         .with_files.value_size = 1,
                                         .entry.vault = store_vault(request->db->store)};
    return checks;
}

/* Reading the attachments needs no views, so `snapshot`, if there is one, is closed first. */
static enum status check_and_close(const struct check_request *request, struct snapshot *snapshot,
                                   json_t **report, struct error *err)
{
    size_t count = request->count;
    struct shard_check *checks = start_checks(request);
    enum status st = thread_share(count, check_shard, checks, err);
    if (st == ST_OK)
        *report = make_report(checks, count);
    if (snapshot)
        snapshot_close(snapshot);
    if (st == ST_OK && (st = check_files(checks, count, *report, err)) != ST_OK)
        json_decref(*report);
    for (size_t i = 0; i < count; i++)
        map_free(&checks[i].with_files);
    free(checks);
    return st;
}

enum status check_views(const struct check_request *request, json_t **report, struct error *err)
{
    return check_and_close(request, NULL, report, err);
}

enum status check_database(struct database *db, const atomic_bool *give_up, json_t **report,
                           struct error *err)
{
    if (store_is_clustered(db->store))
        return query_hooks_of(db->store)->check(db, report, err);
    struct snapshot snapshot;
    struct check_request request = {.db = db, .give_up = give_up};
    if (indexes_snapshot(db, &snapshot, &request.set, err) != ST_OK)
        return err->status;
    request.views = snapshot.views;
    request.count = snapshot.count + SPECIAL_HOMES;
    return check_and_close(&request, &snapshot, report, err);
}
