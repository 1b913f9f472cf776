#include "ingest/privacy/erase.h"

#include <stdlib.h>

#include "index/statistics.h"
#include "ingest/attachments/attachments.h"
#include "ingest/privacy/traces.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/rewrite.h"

struct beginning {
    struct withholding *withholding;
    json_t *merged;
    struct patient_key named;
};

static enum status begin_one(struct withholding *withholding, struct chart *chart,
                             const struct patient_key *patient, struct error *err)
{
    json_t *document = NULL;
    if (withheld_get(chart->txn, patient, &document, err) != ST_OK)
        return err->status;
    chart_turn_to(chart, patient);
    enum status st = ST_OK;
    if (!chart->patient.spelling_count && !chart->patient.state) {
        st = error_set(err, ST_NOT_FOUND, "there is no such patient");
    } else if (!withheld_is(document, "erasing") && !withheld_is(document, "erased")) {
        withheld_put(chart->txn, patient, document, "erasing", "erase", &withholding->options);
        st = withheld_hide(chart, true, &withholding->records, err);
    }
    json_decref(document);
    return st;
}

static enum status decide_beginning(void *context, struct txn *txn, struct error *err)
{
    const struct beginning *beginning = context;
    struct withholding *withholding = beginning->withholding;
    json_t *merges = NULL;
    withholding->patient = beginning->named;
    withholding->records = 0;
    json_array_clear(beginning->merged);
    if (survivors_follow_in(txn, &withholding->patient, NULL, err) != ST_OK ||
        catalogue_list_in(txn, MERGE_KIND, &merges, err) != ST_OK)
        return err->status;
    struct chart chart;
    chart_open(&chart, withholding->db, txn, &withholding->options);
    enum status st = begin_one(withholding, &chart, &withholding->patient, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(merges); i++) {
        json_t *handle = json_object_get(json_array_get(merges, i), "patient");
        struct patient_key identity = {0};
        st = patient_read_handle(handle, &identity, err);
        struct patient_key survivor = identity;
        if (st == ST_OK && (st = survivors_follow_in(txn, &survivor, NULL, err)) == ST_OK &&
            patient_key_equal(&survivor, &withholding->patient)) {
            json_array_append(beginning->merged, handle);
            st = begin_one(withholding, &chart, &identity, err);
        }
    }
    chart_close(&chart);
    json_decref(merges);
    return st;
}

enum status erase_begin(struct withholding *withholding, json_t *merged, struct error *err)
{
    return commit_run(withholding->db->store, decide_beginning,
                      &(struct beginning){withholding, merged, withholding->patient}, err);
}

enum status erase_list_unfinished(struct store *store, struct buffer *patients, struct error *err)
{
    json_t *documents = NULL;
    enum status st = catalogue_list(store, WITHHELD_KIND, &documents, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++) {
        const json_t *document = json_array_get(documents, i);
        struct patient_key patient;
        if (withheld_is(document, "erasing") &&
            (st = patient_read_handle(json_object_get(document, "patient"), &patient, err)) ==
                ST_OK)
            buffer_add(patients, KEY_BYTES(&patient));
    }
    json_decref(documents);
    return st;
}

enum status erase_is_unfinished(struct store *store, const struct patient_key *patient,
                                bool *is_unfinished, struct error *err)
{
    json_t *document = NULL;
    enum status st = catalogue_get(store, WITHHELD_KIND, KEY_BYTES(patient), &document, err);
    *is_unfinished = withheld_is(document, "erasing");
    json_decref(document);
    return st;
}

struct erasure {
    struct database *db;
    struct traces traces;
    json_t *document;
    bool was_finished; /* by another */
};

static void delete_entries(struct txn *txn, enum key_table table, const struct patient_key *patient)
{
    struct key prefix;
    key_start(&prefix, table);
    key_add(&prefix, KEY_BYTES(patient));
    struct iter *iter = iter_new(txn_view(txn, patient_home(patient)));
    for (iter_seek(iter, key_bytes(&prefix)); iter_within(iter, key_bytes(&prefix));
         iter_next(iter)) {
        txn_delete(txn, iter->key);
        txn_count_record(txn, -(int)entry_is_record(iter->key, iter->value));
    }
    iter_free(iter);
}

/* ST_CONFLICT if it has been finished meanwhile, and so perhaps lifted. */
static enum status read_document(struct erasure *erasure, struct txn *txn, struct error *err)
{
    json_decref(erasure->document);
    if (withheld_get(txn, &erasure->traces.patient, &erasure->document, err) != ST_OK)
        return err->status;
    erasure->was_finished = !withheld_is(erasure->document, "erasing");
    return erasure->was_finished ? error_set(err, ST_CONFLICT, "the erasure is finished") : ST_OK;
}

/* Traces are found only of a patient who takes no more writes. An erasure that a cluster learnt of
 * late may not have hidden its patient yet. */
static enum status decide_hiding(void *context, struct txn *txn, struct error *err)
{
    struct erasure *erasure = context;
    if (read_document(erasure, txn, err) != ST_OK)
        return err->status;
    struct write_options options = {.scope = SCOPE_OF_SERVER};
    struct chart chart;
    chart_open(&chart, erasure->db, txn, &options);
    chart_turn_to(&chart, &erasure->traces.patient);
    bool is_hidden = chart.patient.state & (PATIENT_RESTRICTED | PATIENT_ERASED);
    enum status st = is_hidden ? ST_OK : withheld_hide(&chart, true, &(uint64_t){0}, err);
    chart_close(&chart);
    return st;
}

static enum status decide_removal(void *context, struct txn *txn, struct error *err)
{
    struct erasure *erasure = context;
    const struct patient_key *patient = &erasure->traces.patient;
    if (read_document(erasure, txn, err) != ST_OK)
        return err->status;
    if (!json_object_get(erasure->document, "homes"))
        json_object_set_new(erasure->document, "homes", json_array());
    json_t *homes = json_object_get(erasure->document, "homes");
    delete_entries(txn, TABLE_RECORDS, patient);
    delete_entries(txn, TABLE_VERSIONS, patient);
    patient_put_state(txn, patient, PATIENT_ERASED);
    catalogue_delete(txn, MERGE_KIND, KEY_BYTES(patient));
    attachment_files_list_homes(txn, patient, homes);
    enum status st = traces_remove(erasure->db, txn, &erasure->traces, homes, err);
    withheld_put(txn, patient, erasure->document, "erasing", NULL, NULL);
    return st;
}

static enum status remove_all(struct erasure *erasure, struct error *err)
{
    struct database *db = erasure->db;
    const struct patient_key *patient = &erasure->traces.patient;
    if (commit_run(db->store, decide_hiding, erasure, err) != ST_OK ||
        traces_find(db->store, &erasure->traces, err) != ST_OK ||
        attachments_release(db, patient, err) != ST_OK ||
        commit_run(db->store, decide_removal, erasure, err) != ST_OK ||
        attachments_sweep(db, patient, err) != ST_OK)
        return err->status;
    return statistics_update(db->statistics, db->store, err);
}

/* Marks every home of the shard as done. Shards split but never join, so a home that is in this
 * shard after the rewrite was in it during the rewrite too. */
static enum status rewrite_once(struct store *store, const struct rewrite_order *order,
                                bool is_rewritten[HOME_END], struct error *err)
{
    struct view *view = NULL;
    if (is_rewritten[order->home])
        return ST_OK;
    if (store_rewrite(store, order, err) != ST_OK ||
        view_open(store, order->home, &view, err) != ST_OK)
        return err->status;
    struct shard_facts facts = view_facts(view);
    for (uint32_t home = facts.first_home; home <= facts.last_home; home++)
        is_rewritten[home] = true;
    view_close(view);
    return ST_OK;
}

static enum status rewrite_files(const struct erasure *erasure, const atomic_bool *give_up,
                                 struct error *err)
{
    const uint32_t always[] = {patient_home(&erasure->traces.patient), HOME_GLOBAL, HOME_CATALOGUE};
    const json_t *others = json_object_get(erasure->document, "homes");
    struct rewrite_order order = {.abandon = give_up};
    bool *is_rewritten = mem_zeroed(HOME_END, sizeof *is_rewritten);
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < COUNT_OF(always) + json_array_size(others); i++) {
        order.home =
            i < COUNT_OF(always)
                ? always[i]
                : (uint16_t)json_integer_value(json_array_get(others, i - COUNT_OF(always)));
        st = rewrite_once(erasure->db->store, &order, is_rewritten, err);
    }
    free(is_rewritten);
    return st;
}

static enum status decide_end(void *context, struct txn *txn, struct error *err)
{
    struct erasure *erasure = context;
    if (read_document(erasure, txn, err) != ST_OK)
        return err->status;
    json_object_del(erasure->document, "homes");
    withheld_put(txn, &erasure->traces.patient, erasure->document, "erased", NULL, NULL);
    return ST_OK;
}

enum status erase_finish(struct database *db, const struct patient_key *patient,
                         const atomic_bool *give_up, struct error *err)
{
    struct erasure erasure = {.db = db, .traces.patient = *patient};
    enum status st = remove_all(&erasure, err);
    if (st == ST_OK)
        st = rewrite_files(&erasure, give_up, err);
    if (st == ST_OK)
        st = commit_run(db->store, decide_end, &erasure, err);
    traces_free(&erasure.traces);
    json_decref(erasure.document);
    return erasure.was_finished ? ST_OK : st;
}
