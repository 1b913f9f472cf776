#include "ingest/stray/restore.h"

#include <stdlib.h>

#include "index/walk.h"
#include "ingest/stray/graft.h"
#include "ingest/undo.h"
#include "ingest/write/move.h"
#include "records/survivors.h"

#define REASON "two copies of the shard were reconciled"

/* A record that needs a job of its own, since a job may open a patient or a slot only once. */
struct errand {
    struct rowkey from, to; /* the tie of `to` is ignored */
    uint32_t flags;         /* of a move */
};

struct restoring {
    struct database *db;
    struct view *view; /* the stray one */
    const struct patient_key *patients;
    size_t count;
    struct errand *errands;
    size_t errand_count, errand_capacity;
    uint64_t restored;
};

/* What one decision works with. */
struct job {
    struct restoring *restoring;
    struct rulings rulings;
    struct chart stray, chart;
    struct slot stray_slot, slot;
    int64_t erased_until_s;
    struct bytes undone; /* the imports that the patient was found to hold, and should not */
    uint64_t restored;
};

struct step {
    struct restoring *restoring;
    enum status (*for_patient)(struct job *job, struct error *err);
    enum status (*for_errand)(struct job *job, const struct errand *errand, struct error *err);
    const struct errand *errand;
    uint64_t restored;
};

static void add_errand(struct restoring *restoring, struct errand errand)
{
    restoring->errands = mem_grow(restoring->errands, restoring->errand_count,
                                  &restoring->errand_capacity, sizeof errand);
    restoring->errands[restoring->errand_count++] = errand;
}

/* Loads each slot that the patient of `leading` has there, from both sides, and calls `visit`. */
static enum status each_slot(struct job *job, const struct chart *leading,
                             enum status (*visit)(struct job *job, struct error *err),
                             struct error *err)
{
    struct key passed;
    struct iter *rows = iter_new(leading->iter->view);
    iter_seek(rows, key_of_spelling(&passed, &leading->patient.key, PATIENT_MAX_SPELLINGS));
    enum status st = ST_OK;
    for (const struct rowkey *key; st == ST_OK && (key = walk_row(rows, &leading->patient));
         iter_next(rows))
        if (!key->tie && (st = slot_load(&job->stray_slot, &job->stray, key, err)) == ST_OK &&
            (st = slot_load(&job->slot, &job->chart, key, err)) == ST_OK)
            st = visit(job, err);
    iter_free(rows);
    return st;
}

/* The first version with values that stands. A record without one need not move.
 */
static const struct row *first_standing(const struct tie *tie)
{
    for (size_t i = 0; i < tie->count; i++)
        if (tie->versions[i].row.sources.len && !(tie->versions[i].row.flags & ROW_VOIDED))
            return &tie->versions[i].row;
    return NULL;
}

/* The version that says where a record belongs, even one whose imports are all undone. */
static const struct row *founding_version(const struct tie *tie)
{
    return first_standing(tie) ? first_standing(tie) : &tie->versions->row;
}

/* Gives `key` the patient that the record came under, as a merge or its undoing would, and follows
 * the joins from its hospital. */
static enum status find_place(struct slot *slot, const struct tie *tie, struct rowkey *key,
                              struct error *err)
{
    if (rulings_patient(slot->chart, founding_version(tie)->spelling, &key->patient, err) != ST_OK)
        return err->status;
    return rulings_hospital(slot->chart->db->store, &key->hospital, err);
}

/* Where the stray copy sent a record back to, by an undo of a join that the cluster never had. */
static const struct rowkey *missed_return(const struct job *job, size_t position)
{
    if (position >= job->stray_slot.count || !graft_kin(&job->stray_slot, position, &job->slot))
        return NULL;
    const struct tie *theirs = &job->stray_slot.ties[position];
    const struct tie *ours = &job->slot.ties[position];
    bool had_it =
        ours->count >= theirs->count && ours->versions[theirs->count - 1].row.flags & ROW_MOVED;
    return !had_it && tie_current(theirs)->flags & ROW_BY_UNDO
               ? move_destination(&job->slot.key, tie_current(theirs))
               : NULL;
}

static enum status list_misplaced(struct job *job, struct error *err)
{
    struct slot *slot = &job->slot;
    for (size_t i = 0; i < slot->count; i++) {
        const struct tie *tie = &slot->ties[i];
        if (!first_standing(tie))
            continue;
        const struct rowkey *back = missed_return(job, i);
        struct errand errand = {slot_rowkey(slot, tie), back ? *back : slot->key,
                                back ? ROW_BY_UNDO : 0};
        if (find_place(slot, tie, &errand.to, err) != ST_OK)
            return err->status;
        if (memcmp(&errand.from, &errand.to, SLOT_BYTES) != 0)
            add_errand(job->restoring, errand);
    }
    return ST_OK;
}

static enum status settle_state(struct job *job, struct error *err)
{
    bool changed = false;
    if (rulings_enforce(&job->chart, job->stray.patient.state, &changed, err) != ST_OK)
        return err->status;
    job->restored += changed;
    if (job->erased_until_s == INT64_MAX)
        return ST_OK;
    chart_turn_to(&job->chart, &job->stray.patient.key);
    return each_slot(job, &job->chart, list_misplaced, err);
}

static enum status finish_undos(struct job *job, struct error *err)
{
    struct slot *slot = &job->slot;
    for (const struct tie *tie = slot->ties; tie < slot->ties + slot->count; tie++)
        for (size_t i = 0; i < tie->count; i++)
            if (rulings_sift(&job->rulings, tie->versions[i].row.sources, &job->chart.arena,
                             &(struct bytes){0}, &job->undone, err) != ST_OK)
                return err->status;
    struct sweep_tally tally = {0};
    for (struct decoder in = decoder_of(job->undone); in.left;)
        if (undo_in_slot(slot, (uint32_t)decode_varint(&in), &tally, err) != ST_OK)
            return err->status;
    return ST_OK;
}

/* A record that was corrected under another's identity must not carry that one's name away. */
static enum status choose_identity(struct move *move, const struct tie *tie, struct error *err)
{
    struct chart *chart = move->from->chart;
    for (size_t i = 0; i < tie->count; i++) {
        struct patient_key owner;
        if (rulings_patient(chart, tie->versions[i].row.spelling, &owner, err) != ST_OK)
            return err->status;
        if (tie->versions[i].row.sources.len && !patient_key_equal(&owner, &move->to->key.patient))
            return chart_document(chart, first_standing(tie)->spelling, &move->identity, err);
    }
    return ST_OK;
}

static enum status move_slots(struct job *job, const struct errand *errand, struct slot *to,
                              struct error *err)
{
    bool chosen[SLOT_MAX_TIES] = {0};
    chosen[errand->from.tie] = true;
    struct move move = {.from = &job->slot, .to = to, .chosen = chosen, .flags = errand->flags};
    struct tie *tie = errand->from.tie < job->slot.count ? &job->slot.ties[errand->from.tie] : NULL;
    if (finish_undos(job, err) != ST_OK)
        return err->status;
    if (!tie || !first_standing(tie))
        return slot_store(move.from, err);
    job->restored++;
    if (choose_identity(&move, tie, err) != ST_OK ||
        graft_move(&job->rulings, &move, tie, err) != ST_OK ||
        slot_store(move.from, err) != ST_OK || slot_store(to, err) != ST_OK)
        return err->status;
    return rulings_note_trace(job->chart.txn, &errand->to.patient, err);
}

static enum status move_misplaced(struct job *job, const struct errand *errand, struct error *err)
{
    struct chart other;
    struct slot to = {0};
    bool stays = patient_key_equal(&errand->from.patient, &errand->to.patient);
    chart_open(&other, job->chart.db, job->chart.txn, job->chart.options);
    other.joins = NULL;
    chart_turn_to(&job->chart, &errand->from.patient);
    chart_turn_to(&other, &errand->to.patient);
    enum status st = slot_load(&job->slot, &job->chart, &errand->from, err);
    if (st == ST_OK)
        st = slot_load(&to, stays ? &job->chart : &other, &errand->to, err);
    if (st == ST_OK)
        st = move_slots(job, errand, &to, err);
    slot_free(&to);
    chart_close(&other);
    return st;
}

static enum status bring_spellings(struct job *job, const struct patient_key *survivor,
                                   struct error *err)
{
    struct chart *stray = &job->stray;
    size_t before = job->chart.patient.spelling_count;
    for (size_t i = 0; i < stray->patient.spelling_count; i++) {
        const struct spelling *spelling = &stray->patient.spellings[i];
        struct patient_key owner;
        struct bytes sources;
        if (rulings_patient(stray, i, &owner, err) != ST_OK ||
            rulings_sift(&job->rulings, spelling->sources, &stray->arena, &sources, NULL, err) !=
                ST_OK ||
            (sources.len && patient_key_equal(&owner, survivor) &&
             chart_spelling_from(&job->chart, &spelling->hospital, spelling->identity, sources,
                                 &(uint32_t){0}, err) != ST_OK))
            return err->status;
    }
    job->restored += job->chart.patient.spelling_count - before;
    return ST_OK;
}

/* Does to the cluster's spellings what a lost undo, or a lost parting, would have. Forgetting one
 * needs the first to be the patient's own, which a merged identity's never is. */
static enum status sift_spellings(struct job *job, struct error *err)
{
    struct chart *chart = &job->chart;
    bool may_forget = false;
    for (uint32_t i = 0; i < chart->patient.spelling_count; i++) {
        struct patient_key owner;
        if (rulings_patient(chart, i, &owner, err) != ST_OK ||
            rulings_sift(&job->rulings, chart->patient.spellings[i].sources, &chart->arena,
                         &(struct bytes){0}, &job->undone, err) != ST_OK)
            return err->status;
        bool is_own = patient_key_equal(&owner, &chart->patient.key);
        may_forget |= is_own && !i;
        if (may_forget && !is_own && chart_forget_spelling(chart, i, err) != ST_OK)
            return err->status;
    }
    for (struct decoder in = decoder_of(job->undone); in.left;)
        if (chart_withdraw_spellings(chart, decode_varint(&in), err) != ST_OK)
            return err->status;
    return ST_OK;
}

static enum status store_graft(struct job *job, struct graft *graft, struct error *err)
{
    if (finish_undos(job, err) != ST_OK || graft_records(graft, err) != ST_OK)
        return err->status;
    for (const struct tie *tie = job->slot.ties; tie < job->slot.ties + job->slot.count; tie++) {
        bool changed = false;
        for (size_t i = 0; i < tie->count; i++)
            changed |= tie->versions[i].changed;
        job->restored += changed;
    }
    return slot_store(&job->slot, err);
}

/* Whether a join brought the stray record here from where its first version's link leads. */
static bool came_by_join(const struct job *job, const struct row *first)
{
    struct rowkey origin = first->link;
    origin.hospital = job->slot.key.hospital;
    if (!(first->flags & ROW_LINKED) || memcmp(&origin, &job->slot.key, SLOT_BYTES) != 0)
        return false;
    struct key key;
    struct row left;
    struct iter *iter = iter_new(job->restoring->view);
    bool joined = iter_find(iter, key_of_row(&key, &first->link)) &&
                  row_decode(iter->value, &left) &&
                  (left.flags & (ROW_MOVED | ROW_BY_UNDO)) == ROW_MOVED;
    iter_free(iter);
    return joined;
}

/* The hospital from which to follow the joins: where the cluster has taken the record, or where
 * the stray copy took it from, by a join that may have been undone since. */
static struct hospital_key first_hospital(const struct job *job, size_t position)
{
    const struct tie *kin = graft_kin(&job->stray_slot, position, &job->slot);
    const struct rowkey *went = kin ? move_destination(&job->slot.key, tie_current(kin)) : NULL;
    const struct row *first = founding_version(&job->stray_slot.ties[position]);
    if (went)
        return went->hospital;
    return !kin && came_by_join(job, first) ? first->link.hospital : job->slot.key.hospital;
}

static bool is_erased(const struct job *job, const struct tie *stray)
{
    return stray->versions->row.written_s <= job->erased_until_s;
}

static enum status graft_slot(struct job *job, struct error *err)
{
    struct slot *stray = &job->stray_slot;
    struct graft graft = {&job->rulings, stray, &job->slot, {false}};
    for (size_t i = 0; i < stray->count; i++) {
        const struct tie *tie = &stray->ties[i];
        if (move_destination(&stray->key, tie_current(tie)) || is_erased(job, tie))
            continue;
        struct errand errand = {slot_rowkey(stray, tie), stray->key, 0};
        errand.to.hospital = first_hospital(job, i);
        if (find_place(stray, tie, &errand.to, err) != ST_OK)
            return err->status;
        graft.chosen[i] = !memcmp(&errand.from, &errand.to, SLOT_BYTES);
        if (!graft.chosen[i])
            add_errand(job->restoring, errand);
    }
    return store_graft(job, &graft, err);
}

/* A spelling has no time, so after an erasure it comes back only with a later record. */
static enum status graft_patient(struct job *job, struct error *err)
{
    struct patient_key survivor = job->chart.patient.key;
    survivors_resolve(job->chart.db->survivors, &survivor);
    if (job->erased_until_s == INT64_MAX)
        return ST_OK;
    if ((job->erased_until_s < 0 && bring_spellings(job, &survivor, err) != ST_OK) ||
        sift_spellings(job, err) != ST_OK)
        return err->status;
    return each_slot(job, &job->stray, graft_slot, err);
}

static enum status turn(struct job *job, const struct patient_key *stray,
                        const struct patient_key *patient, struct error *err)
{
    chart_turn_in(&job->stray, job->restoring->view, stray);
    chart_turn_to(&job->chart, patient);
    job->undone = BYTES_NONE;
    if (view_status(job->restoring->view, err) != ST_OK)
        return err->status;
    return rulings_erased_until(job->chart.txn, patient, &job->erased_until_s, err);
}

static enum status graft_elsewhere(struct job *job, const struct errand *errand, struct error *err)
{
    struct graft graft = {&job->rulings, &job->stray_slot, &job->slot, {false}};
    if (turn(job, &errand->from.patient, &errand->to.patient, err) != ST_OK ||
        slot_load(graft.from, &job->stray, &errand->from, err) != ST_OK ||
        slot_load(graft.to, &job->chart, &errand->to, err) != ST_OK)
        return err->status;
    graft.chosen[errand->from.tie] = !is_erased(job, &graft.from->ties[errand->from.tie]);
    return store_graft(job, &graft, err);
}

static enum status decide_step(void *context, struct txn *txn, struct error *err)
{
    struct step *step = context;
    struct restoring *restoring = step->restoring;
    struct write_options options = {.scope = SCOPE_OF_SERVER, .reason = bytes_of(REASON)};
    struct job job = {.restoring = restoring, .rulings.txn = txn};
    chart_open(&job.stray, restoring->db, txn, &options);
    chart_open(&job.chart, restoring->db, txn, &options);
    job.stray.joins = job.chart.joins = NULL; /* each hospital's slot is restored apart */
    enum status st = ST_OK;
    if (step->errand)
        st = step->for_errand(&job, step->errand, err);
    else
        restoring->errand_count = 0;
    for (size_t i = 0; !step->errand && i < restoring->count && st == ST_OK; i++)
        if ((st = turn(&job, &restoring->patients[i], &restoring->patients[i], err)) == ST_OK)
            st = step->for_patient(&job, err);
    step->restored = job.restored;
    slot_free(&job.stray_slot);
    slot_free(&job.slot);
    chart_close(&job.stray);
    chart_close(&job.chart);
    rulings_free(&job.rulings);
    return st == ST_OK ? view_status(restoring->view, err) : st;
}

/* One job for all the patients, and then one for each errand that it has listed. */
static enum status run_step(struct step step, struct error *err)
{
    struct restoring *restoring = step.restoring;
    for (size_t done = 0;; step.errand = &restoring->errands[done++]) {
        if (commit_run(restoring->db->store, decide_step, &step, err) != ST_OK)
            return err->status;
        restoring->restored += step.restored;
        if (done == restoring->errand_count)
            return ST_OK;
    }
}

static enum status settle(struct restoring *restoring, struct error *err)
{
    return run_step((struct step){restoring, settle_state, move_misplaced, NULL, 0}, err);
}

/* A merge may have taken misplaced records to a patient of whom the stray copy knows nothing. */
static enum status settle_destinations(struct restoring *restoring, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; i < restoring->errand_count && st == ST_OK; i++) {
        const struct patient_key *patient = &restoring->errands[i].to.patient;
        if (i && patient_key_equal(patient, &restoring->errands[i - 1].to.patient))
            continue;
        struct restoring other = {restoring->db, restoring->view, patient, 1, .errands = NULL};
        st = settle(&other, err);
        restoring->restored += other.restored;
        free(other.errands);
    }
    return st;
}

enum status restore_patients(struct database *db, struct view *stray,
                             const struct patient_key *patients, size_t count, uint64_t *restored,
                             struct error *err)
{
    struct restoring restoring = {db, stray, patients, count, .errands = NULL};
    enum status st = settle(&restoring, err);
    if (st == ST_OK)
        st = run_step((struct step){&restoring, graft_patient, graft_elsewhere, NULL, 0}, err);
    if (st == ST_OK)
        st = settle_destinations(&restoring, err);
    *restored += restoring.restored;
    free(restoring.errands);
    return st;
}
