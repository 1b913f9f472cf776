#include "ingest/reconcile.h"

#include "ingest/stray/restore.h"
#include "store/audit/outbox.h"
#include "store/commit.h"
#include "store/files/attachment_files.h"

enum {
    JOB_PATIENTS = 32,     /* few, so that other writes seldom come between */
    LOOK_PATIENTS = 50000, /* under one view */
    JOB_KEYS = 32,         /* of attachments, whose pieces are 64 KiB */
};

/* One table, as each side has it. */
struct pair {
    struct iter *stray, *own;
};

struct walk {
    struct database *db;
    struct view *stray;
    const atomic_bool *abandon;
    uint64_t *restored;
};

static enum status check_abandon(const struct walk *walk, struct error *err)
{
    return *walk->abandon ? error_set(err, ST_BUSY, "the server is stopping") : ST_OK;
}

/* Most often the two sides are alike, so a step finds it. */
static bool reach(struct iter *iter, struct bytes key)
{
    if (iter->valid && bytes_compare(iter->key, key) < 0)
        iter_next(iter);
    return (iter->valid && bytes_equal(iter->key, key)) || iter_find(iter, key);
}

/* Whether the cluster lacks any of the stray entries with that prefix, from where that side is. */
static bool lacks_any(struct pair *pair, struct bytes prefix)
{
    for (; iter_within(pair->stray, prefix); iter_next(pair->stray)) {
        if (!reach(pair->own, pair->stray->key) ||
            !bytes_equal(pair->own->value, pair->stray->value)) {
            iter_seek_past(pair->stray, prefix);
            return true;
        }
    }
    return false;
}

/* Leaves the stray records at the next patient. */
static bool patient_differs(struct pair *records, struct pair *versions,
                            const struct patient_key *patient)
{
    struct key key;
    struct bytes prefix = key_of_patient(&key, patient);
    bool had_state = bytes_equal(records->stray->key, prefix);
    iter_seek(records->own, prefix);
    bool has_state = records->own->valid && bytes_equal(records->own->key, prefix);
    if (lacks_any(records, prefix) || had_state != has_state)
        return true;
    key.data[0] = TABLE_VERSIONS;
    iter_seek(versions->stray, prefix);
    return lacks_any(versions, prefix);
}

/* Of the patient whose entry `iter` is at; NULL past the last. */
static const struct patient_key *patient_at(const struct iter *iter)
{
    bool is_there =
        iter->valid && key_table_of(iter->key) == TABLE_RECORDS && iter->key.len > PATIENT_BYTES;
    return is_there ? (const struct patient_key *)(iter->key.data + 1) : NULL;
}

/* Goes on from `rows`, within one of the cluster's shards, and restores those who differ. */
static enum status reconcile_some(const struct walk *walk, struct iter *rows, struct error *err)
{
    struct view *view = NULL;
    if (view_open(walk->db->store, patient_home(patient_at(rows)), &view, err) != ST_OK)
        return err->status;
    uint32_t last_home = view_facts(view).last_home;
    struct pair records = {rows, iter_new(view)};
    struct pair versions = {iter_new(walk->stray), iter_new(view)};
    struct patient_key differing[JOB_PATIENTS];
    size_t count = 0;
    for (size_t looked = 0; count < JOB_PATIENTS && looked < LOOK_PATIENTS && patient_at(rows) &&
                            patient_home(patient_at(rows)) <= last_home && !*walk->abandon;
         looked++) {
        differing[count] = *patient_at(rows);
        count += patient_differs(&records, &versions, &differing[count]);
    }
    iter_free(records.own);
    iter_free(versions.own);
    iter_free(versions.stray);
    enum status st = view_status(view, err);
    view_close(view);
    return st == ST_OK && count
               ? restore_patients(walk->db, walk->stray, differing, count, walk->restored, err)
               : st;
}

static enum status reconcile_patients(const struct walk *walk, struct error *err)
{
    struct key start;
    key_start(&start, TABLE_RECORDS);
    struct iter *rows = iter_new(walk->stray);
    enum status st = ST_OK;
    for (iter_seek(rows, key_bytes(&start));
         st == ST_OK && patient_at(rows) && (st = check_abandon(walk, err)) == ST_OK;)
        st = reconcile_some(walk, rows, err);
    iter_free(rows);
    return st;
}

/* Some entries of attachments, all of one home. */
struct copying {
    struct view *stray;
    struct key first, next; /* `next` is empty after the last */
    uint64_t copied;
};

static bool is_of_attachment(const struct iter *iter)
{
    return iter->valid &&
           (key_table_of(iter->key) == TABLE_DOUBTS || key_table_of(iter->key) == TABLE_FILES);
}

/* A file that was removed leaves a mark, which is its pieces' prefix. */
static bool was_removed(struct iter *own, struct bytes key)
{
    enum { MARK_BYTES = 1 + 2 + sizeof(struct attachment_name) };
    return key_table_of(key) == TABLE_FILES && key.len > MARK_BYTES &&
           iter_find(own, bytes_at(key.data, MARK_BYTES));
}

static enum status decide_copies(void *context, struct txn *txn, struct error *err)
{
    struct copying *copying = context;
    uint32_t home = key_home(key_bytes(&copying->first));
    struct iter *stray = iter_new(copying->stray);
    struct iter *own = iter_new(txn_view(txn, home));
    copying->copied = copying->next.len = 0;
    iter_seek(stray, key_bytes(&copying->first));
    for (size_t i = 0; i < JOB_KEYS && is_of_attachment(stray) && key_home(stray->key) == home;
         i++, iter_next(stray)) {
        if (iter_find(own, stray->key) || was_removed(own, stray->key))
            continue;
        txn_put(txn, stray->key, stray->value);
        copying->copied++;
    }
    if (is_of_attachment(stray))
        key_add(&copying->next, stray->key);
    iter_free(own);
    iter_free(stray);
    return view_status(copying->stray, err);
}

/* After the records, so that a sweep which meets a doubt finds the record that settles it. */
static enum status reconcile_attachments(const struct walk *walk, struct error *err)
{
    struct copying copying = {.stray = walk->stray};
    key_start(&copying.first, TABLE_DOUBTS);
    struct iter *iter = iter_new(walk->stray);
    iter_seek(iter, key_bytes(&copying.first));
    if (is_of_attachment(iter))
        key_add(&copying.next, iter->key);
    iter_free(iter);
    while (copying.next.len) {
        copying.first = copying.next;
        if (check_abandon(walk, err) != ST_OK ||
            commit_run(walk->db->store, decide_copies, &copying, err) != ST_OK)
            return err->status;
        *walk->restored += copying.copied;
    }
    return ST_OK;
}

enum status reconcile_copy(struct database *db, struct view *stray, const atomic_bool *abandon,
                           uint64_t *restored, struct error *err)
{
    struct walk walk = {db, stray, abandon, restored};
    *restored = 0;
    if (view_facts(stray).first_home == HOME_AUDIT)
        return audit_reconcile(db->store, stray, restored, err);
    if (reconcile_patients(&walk, err) != ST_OK || reconcile_attachments(&walk, err) != ST_OK)
        return err->status;
    return view_status(stray, err);
}
