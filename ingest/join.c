#include "ingest/join.h"

#include <stdlib.h>

#include "base/log.h"
#include "ingest/hospital_register.h"
#include "ingest/rekeyed.h"
#include "ingest/write/move.h"
#include "jobs/jobs.h"
#include "records/audit/note.h"
#include "records/hospitals.h"
#include "schema/json.h"
#include "store/catalogue.h"

enum { LOOK_EVERY_MS = 15000 };
enum { COUNT_SHOWN, COUNT_FOLDED, COUNT_CONFLICTING };
enum pass { PASS_FOLD, PASS_UNFOLD, PASS_RETURN_REKEYED };

/* There is a sweep for each hospital that `pair.from` consists of. */
struct terms {
    struct rekeying pair;
    struct hospital_key member;
    uint8_t pass;
};
_Static_assert(sizeof(struct terms) == 3 * HOSPITAL_BYTES + 1, "the terms are only bytes");

struct join {
    const struct joining *joining;
    struct job *job;
    bool undoing;
    bool is_apart; /* there is no join to undo */
    json_t *entry; /* of the hospital that is joined */
    struct terms terms;
};

static struct bytes join_member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(json_object_get(entry, "join"), name));
}

static struct bytes text_of(const json_t *entry)
{
    return json_bytes(json_object_get(entry, "text"));
}

static bool is_finished(const json_t *entry)
{
    return bytes_is(join_member(entry, "state"), "joined");
}

static bool keeps_keys(const json_t *entry)
{
    return json_object_get(json_object_get(entry, "join"), "keeps_keys");
}

/* Borrowed from `entries`, or NULL. There is at most one. */
static const json_t *find_unfinished(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (json_object_get(entry, "join") && !is_finished(entry))
            return entry;
    }
    return NULL;
}

/* A join takes each of its two hospitals to be free of duplicates already. */
static enum status refuse_if_unfinished(struct txn *txn, const json_t *own, struct error *err)
{
    json_t *entries = NULL;
    enum status st = catalogue_list_in(txn, HOSPITAL_KIND, &entries, err);
    const json_t *entry = find_unfinished(entries);
    if (entry && !bytes_equal(text_of(entry), text_of(own))) {
        error_set(err, ST_CONFLICT, "the join of %.*s, or its undo, is not finished",
                  BYTES_ARGS(text_of(entry)));
        st = error_hint(err, "Run that again first.");
    }
    json_decref(entries);
    return st;
}

/* A plain alias stands for the hospital that it was given to, joined since or not. */
static enum status find_entry(struct txn *txn, struct bytes text, json_t **entry, struct error *err)
{
    enum status st = hospitals_get_in(txn, text, entry, err);
    if (st != ST_OK || json_object_get(*entry, "join") || !json_object_get(*entry, "same_as"))
        return st;
    json_t *alias = *entry;
    st = hospitals_get_in(txn, json_bytes(json_object_get(alias, "same_as")), entry, err);
    json_decref(alias);
    return st;
}

static enum status start_join(json_t *entry, json_t *target, struct error *err)
{
    struct bytes into = join_member(entry, "into");
    if (bytes_equal(text_of(entry), text_of(target)))
        return error_set(err, ST_CONFLICT, "these are already one hospital");
    if (into.len && !bytes_equal(into, text_of(target))) {
        error_set(err, ST_CONFLICT, "that hospital is joined to %.*s", BYTES_ARGS(into));
        return error_hint(err, "Undo that join first.");
    }
    json_t *text = json_object_get(target, "text");
    json_object_set(entry, "same_as", text);
    if (!into.len)
        json_object_set_new(entry, "join", json_pack("{sOsb}", "into", text, "keeps_keys", true));
    if (!is_finished(entry))
        json_object_set_new(json_object_get(entry, "join"), "state", json_string("joining"));
    return ST_OK;
}

static enum status start_undo(json_t *entry, const json_t *target, struct error *err)
{
    if (!bytes_equal(join_member(entry, "into"), text_of(target))) {
        error_set(err, ST_CONFLICT, "%.*s has itself been joined to another hospital since",
                  BYTES_ARGS(join_member(entry, "into")));
        return error_hint(err, "Undo that join first.");
    }
    json_object_del(entry, "same_as");
    if (!keeps_keys(entry))
        json_object_set_new(entry, HOSPITAL_REKEYED, json_true());
    json_object_set_new(json_object_get(entry, "join"), "state", json_string("undoing"));
    return ST_OK;
}

static enum status decide_start(void *context, struct txn *txn, struct error *err)
{
    struct join *join = context;
    json_t *target = NULL;
    json_decref(join->entry);
    if (find_entry(txn, join->joining->hospital, &join->entry, err) != ST_OK ||
        refuse_if_unfinished(txn, join->entry, err) != ST_OK)
        return err->status;
    struct bytes into = join->undoing ? join_member(join->entry, "into") : join->joining->into;
    join->is_apart = !into.len;
    if (join->is_apart)
        return error_set(err, ST_CONFLICT, "that hospital is not joined to another");
    if (hospitals_root_in(txn, into, &target, err) != ST_OK)
        return err->status;
    enum status st =
        join->undoing ? start_undo(join->entry, target, err) : start_join(join->entry, target, err);
    if (st == ST_OK)
        st = register_check_place(join->joining->db, txn, join->entry, err);
    hospitals_key(txn_store(txn), text_of(join->entry), &join->terms.pair.from);
    hospitals_key(txn_store(txn), text_of(target), &join->terms.pair.into);
    hospitals_put(txn, join->entry);
    json_decref(target);
    return st;
}

static enum status decide_finish(void *context, struct txn *txn, struct error *err)
{
    const struct join *join = context;
    json_t *entry = NULL;
    if (hospitals_get_in(txn, text_of(join->entry), &entry, err) != ST_OK)
        return err->status;
    if (join->undoing)
        json_object_del(entry, "join");
    else
        json_object_set_new(json_object_get(entry, "join"), "state", json_string("joined"));
    hospitals_put(txn, entry);
    json_decref(entry);
    return ST_OK;
}

static bool is_chosen(const void *context, const struct rowkey *key, const struct row *row)
{
    const struct terms *terms = context;
    if (terms->pass == PASS_RETURN_REKEYED)
        return rekeyed_is_away(&terms->pair, key, row);
    if (hospital_key_equal(&key->hospital, &terms->member))
        return !(row->flags & ROW_VOIDED) ||
               (terms->pass == PASS_UNFOLD && row->flags & ROW_SHARED);
    return terms->pass == PASS_UNFOLD && row->flags & ROW_SHARED &&
           hospital_key_equal(&row->link.hospital, &terms->member);
}

static bool is_shown_of_member(const struct terms *terms, const struct slot_record *record)
{
    return slot_record_is_live(record) && hospital_key_equal(&record->hospital, &terms->member);
}

/* Folds the record into a live one of the hospital that it is joined to, which has its values or
 * was corrected from them. A void there says only that the visit was not that hospital's. */
static enum status fold_record(const struct terms *terms, struct slot *slot,
                               struct slot_record *record, struct sweep_tally *tally,
                               struct error *err)
{
    struct entry entry;
    bool conflicts = false;
    for (struct slot_record *other = slot->records; other < slot->records + slot->count; other++) {
        bool is_twin = false;
        if (hierarchy_is_part_of(slot->chart->hierarchy, &other->hospital, &terms->pair.from) ||
            !slot_record_is_live(other))
            continue;
        if (slot_entry_of(slot, record, current_row(record), &entry, err) != ST_OK ||
            slot_record_ever_held(slot, other, &entry, &is_twin, err) != ST_OK)
            return err->status;
        if (is_twin) {
            slot_record_fold(slot, record, other);
            tally->counts[COUNT_FOLDED]++;
            return ST_OK;
        }
        conflicts = true;
    }
    tally->counts[COUNT_SHOWN]++;
    tally->counts[COUNT_CONFLICTING] += conflicts;
    return ST_OK;
}

static enum status fold_slot(const struct terms *terms, struct slot *slot,
                             struct sweep_tally *tally, struct error *err)
{
    uint64_t conflicting = tally->counts[COUNT_CONFLICTING];
    for (size_t i = 0; i < slot->count; i++)
        if (is_shown_of_member(terms, &slot->records[i]) &&
            fold_record(terms, slot, &slot->records[i], tally, err) != ST_OK)
            return err->status;
    for (size_t i = 0; tally->counts[COUNT_CONFLICTING] != conflicting && i < slot->count; i++) {
        struct rowkey key = slot_rowkey(slot, &slot->records[i]);
        if (slot_record_is_live(&slot->records[i]))
            sweep_name(tally, &key);
    }
    return ST_OK;
}

static enum status change_slot(const void *context, struct slot *slot, struct slot *spare,
                               struct sweep_tally *tally, struct error *err)
{
    const struct terms *terms = context;
    if (terms->pass == PASS_RETURN_REKEYED)
        return rekeyed_return_slot(&terms->pair, slot, spare, tally, err);
    if (terms->pass == PASS_FOLD)
        return fold_slot(terms, slot, tally, err);
    enum status st = slot_unfold(slot, ROW_BY_UNDO, err);
    for (size_t i = 0; i < slot->count; i++)
        tally->counts[COUNT_SHOWN] += is_shown_of_member(terms, &slot->records[i]);
    return st;
}

const struct sweep_kind join_sweep = {
    .terms_bytes = sizeof(struct terms), .chooses = is_chosen, .change = change_slot};

/* A sweep names only so many records, so it goes round until it has named them all. */
static enum status return_rekeyed(struct terms *terms, const struct sweep *sweep, struct error *err)
{
    enum status st = ST_OK;
    terms->pass = PASS_RETURN_REKEYED;
    for (bool has_more = true; st == ST_OK && has_more;) {
        struct sweep_tally tally = {0};
        st = sweep_run(sweep, &tally, err);
        for (size_t i = 0; st == ST_OK && i < tally.named_count; i++)
            st = rekeyed_return_named(&terms->pair, sweep, &tally.named[i], err);
        has_more = tally.named_count == SWEEP_NAMED_LIMIT;
    }
    return st;
}

static enum status sweep_members(struct join *join, struct sweep_tally *tally, struct error *err)
{
    const struct joining *joining = join->joining;
    struct terms *terms = &join->terms;
    const char *reason =
        join->undoing ? "a join of hospitals was undone" : "two hospitals were joined";
    struct sweep sweep = {.db = joining->db,
                          .options = {.scope = joining->scope, .reason = bytes_of(reason)},
                          .progress = job_progress(join->job),
                          .kind = &join_sweep,
                          .terms = terms};
    if (join->undoing && !keeps_keys(join->entry) && return_rekeyed(terms, &sweep, err) != ST_OK)
        return err->status;
    const struct hierarchy *hierarchy = hierarchy_now(joining->db->hierarchy);
    struct join_group group = hierarchy_join_group(hierarchy, &terms->pair.from);
    terms->pass = join->undoing ? PASS_UNFOLD : PASS_FOLD;
    for (size_t i = 0; i < group.count; i++) {
        terms->member = group.members[i];
        if (hierarchy_is_part_of(hierarchy, &terms->member, &terms->pair.from) &&
            sweep_run(&sweep, tally, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

/* `report` may be NULL. */
static enum status run(const struct joining *joining, struct job *job, json_t **report,
                       struct error *err)
{
    struct join join = {.joining = joining, .job = job, .undoing = !joining->into.len};
    struct sweep_tally tally = {0};
    enum status st = commit_run(joining->db->store, decide_start, &join, err);
    if (st == ST_OK && !is_finished(join.entry) &&
        (st = sweep_members(&join, &tally, err)) != ST_OK)
        error_hint(err, "It has begun, and will be finished as soon as it can be.");
    if (st == ST_OK)
        st = commit_run(joining->db->store, decide_finish, &join, err);
    if (st == ST_OK && report)
        *report = json_pack("{sososIsIsIso}", "hospital", json_of_bytes(text_of(join.entry)),
                            "into", json_of_bytes(join_member(join.entry, "into")), "moved",
                            (json_int_t)tally.counts[COUNT_SHOWN], "duplicate",
                            (json_int_t)tally.counts[COUNT_FOLDED], "conflicts",
                            (json_int_t)tally.counts[COUNT_CONFLICTING], "conflicting_records",
                            sweep_named_ids(&tally));
    json_decref(join.entry);
    /* An earlier run may have finished the undo, and not lived to say so. */
    return join.is_apart && job_is_resumed(job) ? ST_OK : st;
}

static enum job_kind kind_of(const struct joining *joining)
{
    return joining->into.len ? JOB_JOIN : JOB_UNJOIN;
}

/* The caller frees it. */
static char *subject_of(const struct joining *joining)
{
    return joining->into.len
               ? mem_printf("%.*s → %.*s", BYTES_ARGS(joining->hospital), BYTES_ARGS(joining->into))
               : mem_printf("%.*s", BYTES_ARGS(joining->hospital));
}

enum status join_run(const struct joining *joining, json_t **report, struct error *err)
{
    struct job *job = NULL;
    char *subject = subject_of(joining);
    json_t *terms = json_pack("{so so so*}", "scope", job_scope_pack(&joining->scope), "hospital",
                              json_of_bytes(joining->hospital), "into",
                              joining->into.len ? json_of_bytes(joining->into) : NULL);
    struct job_order order = {kind_of(joining), joining->scope.author, .subject = subject,
                              .terms = terms};
    enum status st = job_begin(joining->db->jobs, &order, &job, err);
    json_decref(terms);
    free(subject);
    return st == ST_OK ? job_end(job, run(joining, job, report, err), err) : st;
}

/* Leaves `joining` with no hospital if none is unfinished. It borrows from `*entries`. */
static enum status read_unfinished(struct joining *joining, json_t **entries, struct error *err)
{
    enum status st = catalogue_list(joining->db->store, HOSPITAL_KIND, entries, err);
    const json_t *entry = find_unfinished(*entries);
    joining->hospital = text_of(entry);
    if (bytes_is(join_member(entry, "state"), "joining"))
        joining->into = join_member(entry, "into");
    return st;
}

/* A job with no terms finishes whatever is unfinished when its turn comes, so that it cannot
 * reverse what was asked for while it waited. */
static enum status resume(void *context, struct job *job, struct error *err)
{
    struct database *db = context;
    const json_t *terms = job_terms(job);
    json_t *entries = NULL;
    struct joining joining = {db, SCOPE_OF_SERVER, json_bytes(json_object_get(terms, "hospital")),
                              json_bytes(json_object_get(terms, "into"))};
    enum status st = progress_check(job_progress(job), err);
    if (terms)
        joining.scope =
            job_scope_unpack(json_object_get(terms, "scope"), hierarchy_now(db->hierarchy));
    else if (st == ST_OK)
        st = read_unfinished(&joining, &entries, err);
    struct audit_note note = {
        .facts = {.action = AUDIT_ADMIN, .author = job_author(job), .bulk = true}};
    audit_note_switch(&note);
    if (st == ST_OK && joining.hospital.len)
        st = run(&joining, job, NULL, err);
    audit_note_switch(NULL);
    audit_note_free(&note);
    json_decref(entries);
    return st;
}

static void look_for_unfinished(void *context)
{
    struct database *db = context;
    struct joining joining = {.db = db};
    json_t *entries = NULL;
    struct error err;
    if (!hierarchy_has_joins(hierarchy_now(db->hierarchy)) || !peers_is_leader(db->store) ||
        store_is_full(db->store) || jobs_pending(db->jobs, JOB_JOIN, NULL) ||
        jobs_pending(db->jobs, JOB_UNJOIN, NULL))
        return;
    enum status st = read_unfinished(&joining, &entries, &err);
    if (st == ST_OK && joining.hospital.len) {
        char *subject = subject_of(&joining);
        st =
            jobs_submit(db->jobs, &(struct job_order){kind_of(&joining), .subject = subject}, &err);
        free(subject);
    }
    if (st != ST_OK)
        log_message(LOG_WARNING, "could not finish a join: %s", err.message);
    json_decref(entries);
}

void hierarchy_serve(struct database *db)
{
    jobs_serve(db->jobs, JOB_JOIN, resume, db);
    jobs_serve(db->jobs, JOB_UNJOIN, resume, db);
    if (!store_is_clustered(db->store))
        look_for_unfinished(db); /* now, so that a command waits for it */
    jobs_schedule(db->jobs, LOOK_EVERY_MS, look_for_unfinished, db);
}
