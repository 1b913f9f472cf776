#include "ingest/merge.h"

#include "base/clock.h"
#include "index/walk.h"
#include "ingest/write/move.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"

struct chart_pair {
    struct merge *merge;
    struct chart from, to;
    /* When unmerging: for each of the survivor's spellings, whether it is of the one who leaves. */
    bool *leaving;
};

static enum status open_charts(struct chart_pair *charts, struct txn *txn,
                               const struct patient_key *from, const struct patient_key *to,
                               struct error *err)
{
    struct merge *merge = charts->merge;
    merge->moved = merge->folded = merge->conflicting = 0;
    chart_open(&charts->from, merge->db, txn, &merge->options);
    chart_open(&charts->to, merge->db, txn, &merge->options);
    chart_turn_to(&charts->from, from);
    chart_turn_to(&charts->to, to);
    charts->to.patient.state &= ~(uint32_t)PATIENT_MERGED;
    const char *refusal = chart_refusal(&charts->from);
    if (refusal || (refusal = chart_refusal(&charts->to)))
        return error_set(err, ST_CONFLICT, "%s", refusal);
    if (!charts->from.patient.spelling_count || !charts->to.patient.spelling_count)
        return error_set(err, ST_NOT_FOUND, "there is no such patient");
    return ST_OK;
}

static void close_charts(struct chart_pair *charts)
{
    chart_close(&charts->from);
    chart_close(&charts->to);
}

/* A patient's first spelling is always its own. */
static enum status own_document(struct chart *chart, struct bytes *document, struct error *err)
{
    return chart_document(chart, 0, document, err);
}

/* A record belongs to the identity that its first version came under. One that was corrected under
 * the other must not carry that one's name and number away. */
static enum status choose_leavers(struct chart_pair *charts, struct move *move, struct error *err)
{
    bool *chosen = arena_alloc(&move->from->arena, move->from->count + 1);
    bool mixed = false;
    for (size_t i = 0; i < move->from->count; i++) {
        const struct slot_record *record = &move->from->records[i];
        bool is_first = true;
        chosen[i] = false;
        for (size_t n = 0; n < record->count; n++) {
            const struct row *row = &record->versions[n].row;
            if (row->spelling >= charts->from.patient.spelling_count)
                return error_set(err, ST_DAMAGED, "a record's identity is missing");
            if (!row->sources.len)
                continue;
            chosen[i] |= is_first && charts->leaving[row->spelling];
            mixed |= chosen[i] && !charts->leaving[row->spelling];
            is_first = false;
        }
    }
    move->chosen = chosen;
    return mixed ? own_document(&charts->to, &move->identity, err) : ST_OK;
}

static enum status move_slot(struct chart_pair *charts, struct rowkey key, struct slot *from,
                             struct slot *to, struct error *err)
{
    struct move move = {.from = from, .to = to};
    if (slot_load(from, &charts->from, &key, err) != ST_OK)
        return err->status;
    key.patient = charts->to.patient.key;
    if (slot_load(to, &charts->to, &key, err) != ST_OK ||
        (charts->leaving && choose_leavers(charts, &move, err) != ST_OK) ||
        move_records(&move, err) != ST_OK || slot_store(from, err) != ST_OK)
        return err->status;
    charts->merge->moved += move.moved;
    charts->merge->folded += move.folded;
    charts->merge->conflicting += move.conflicting;
    return slot_store(to, err);
}

static enum status move_slots(struct chart_pair *charts, struct error *err)
{
    struct slot from = {0};
    struct slot to = {0};
    struct key passed;
    struct iter *rows = iter_new(charts->from.iter->view);
    iter_seek(rows, key_of_spelling(&passed, &charts->from.patient.key, PATIENT_MAX_SPELLINGS));
    enum status st = ST_OK;
    for (const struct rowkey *key; st == ST_OK && (key = walk_row(rows, &charts->from.patient));
         iter_next(rows))
        if (!key->ordinal)
            st = move_slot(charts, *key, &from, &to, err);
    iter_free(rows);
    slot_free(&from);
    slot_free(&to);
    return st;
}

static void enter_merge(const struct merge *merge, struct txn *txn)
{
    json_t *document = json_pack(
        "{so so so sI sI}", "patient", patient_handle(&merge->patient), "into",
        patient_handle(&merge->into), "reason", json_of_bytes(merge->options.reason), "author",
        (json_int_t)merge->options.scope.author, "time_ms", (json_int_t)clock_now_ms());
    catalogue_put(txn, MERGE_KIND, KEY_BYTES(&merge->patient), document);
    json_decref(document);
    patient_put_state(txn, &merge->patient, PATIENT_MERGED);
}

struct merging {
    struct merge *merge;
    struct patient_key into; /* as it was given */
};

static enum status decide_merge(void *context, struct txn *txn, struct error *err)
{
    const struct merging *merging = context;
    struct merge *merge = merging->merge;
    struct chart_pair charts = {.merge = merge};
    merge->into = merging->into;
    struct patient_key survivor = merge->patient;
    if (survivors_follow_in(txn, &survivor, NULL, err) != ST_OK ||
        survivors_follow_in(txn, &merge->into, NULL, err) != ST_OK)
        return err->status;
    if (patient_key_equal(&merge->into, &merge->patient))
        return error_set(err, ST_CONFLICT, "these two are one patient already");
    if (!patient_key_equal(&survivor, &merge->patient)) {
        error_set(err, ST_CONFLICT, "this identity is merged already");
        return error_hint(err, "Unmerge it first, or merge the patient that it is now part of.");
    }
    enum status st = open_charts(&charts, txn, &merge->patient, &merge->into, err);
    if (st == ST_OK)
        st = move_slots(&charts, err);
    if (st == ST_OK)
        enter_merge(merge, txn);
    close_charts(&charts);
    return st;
}

static enum status find_leaving_spellings(struct chart_pair *charts, struct txn *txn,
                                          struct error *err)
{
    struct chart *chart = &charts->from;
    charts->leaving = arena_zeroed(&chart->arena, chart->patient.spelling_count, sizeof(bool));
    for (size_t i = 0; i < chart->patient.spelling_count; i++) {
        struct record identity;
        struct patient_key key;
        if (chart_read_spelling(chart, i, &identity, err) != ST_OK)
            return err->status;
        patient_key_of(chart->vault, &identity, &key);
        if (survivors_follow_in(txn, &key, &charts->merge->patient, err) != ST_OK)
            return err->status;
        charts->leaving[i] = patient_key_equal(&key, &charts->merge->patient);
    }
    return ST_OK;
}

/* Left as they are, they would give the survivor another person's name and phone. */
static enum status forget_leaving_spellings(struct chart_pair *charts, struct error *err)
{
    for (uint32_t i = 0; i < charts->from.patient.spelling_count; i++)
        if (charts->leaving[i] && chart_forget_spelling(&charts->from, i, err) != ST_OK)
            return err->status;
    return ST_OK;
}

static enum status decide_unmerge(void *context, struct txn *txn, struct error *err)
{
    struct chart_pair charts = {.merge = context};
    struct merge *merge = charts.merge;
    merge->into = merge->patient;
    if (survivors_follow_in(txn, &merge->into, NULL, err) != ST_OK)
        return err->status;
    if (patient_key_equal(&merge->into, &merge->patient)) {
        error_set(err, ST_NOT_FOUND, "this identity is not merged into another");
        return error_hint(err, "Name the identity that was merged, not the one that survived.");
    }
    enum status st = open_charts(&charts, txn, &merge->into, &merge->patient, err);
    if (st == ST_OK)
        st = find_leaving_spellings(&charts, txn, err);
    if (st == ST_OK)
        st = move_slots(&charts, err);
    if (st == ST_OK)
        st = forget_leaving_spellings(&charts, err);
    catalogue_delete(txn, MERGE_KIND, KEY_BYTES(&merge->patient));
    patient_put_state(txn, &merge->patient, 0);
    close_charts(&charts);
    return st;
}

enum status merge_patient(struct merge *merge, struct error *err)
{
    struct survivors *survivors = merge->db->survivors;
    struct patient_key survivor = merge->patient;
    struct merging merging = {merge, merge->into};
    survivors_resolve(survivors, &merge->into);
    if (survivors_resolve(survivors, &survivor) && patient_key_equal(&survivor, &merge->into))
        return ST_OK;
    return commit_run(merge->db->store, decide_merge, &merging, err);
}

enum status unmerge_patient(struct merge *merge, struct error *err)
{
    return commit_run(merge->db->store, decide_unmerge, merge, err);
}
