#include "ingest/sweep.h"

#include <stdlib.h>

#include "base/thread.h"
#include "store/audit/trail.h"

enum {
    PARTS = 16,          /* of the patients' homes, swept side by side */
    JOB_SLOTS = 1000,    /* in an ordinary job; more than that go in bulk */
    BULK_SLOTS = 100000, /* in a bulk job */
    LOOK_ROWS = 1000000, /* under one view */
};

struct sweeping {
    const struct sweep *sweep;
    pthread_mutex_t lock; /* over `tally` */
    struct sweep_tally *tally;
};

/* One part's way through its homes. */
struct walk {
    const struct sweep *sweep;
    struct key next; /* the first key not yet looked at */
    uint32_t home, end_home;
    struct rowkey *chosen; /* one for each slot, in order, all in one shard */
    size_t count, capacity;
    size_t first, last; /* those of the present job */
    struct sweep_tally tally;
    struct patient patient; /* the last one looked up under the present view */
    struct arena patient_arena;
};

void sweep_name(struct sweep_tally *tally, const struct rowkey *key)
{
    if (tally->named_count < SWEEP_NAMED_LIMIT)
        tally->named[tally->named_count++] = *key;
}

json_t *sweep_named_ids(const struct sweep_tally *tally)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < tally->named_count; i++) {
        char id[2 * ROWKEY_BYTES];
        hex_encode(id, KEY_BYTES(&tally->named[i]));
        json_array_append_new(ids, json_stringn(id, sizeof id));
    }
    return ids;
}

static void go_to_home(struct walk *walk, uint32_t home)
{
    walk->home = home;
    key_start(&walk->next, TABLE_RECORDS);
    key_add_be(&walk->next, home, 2);
}

static const struct patient *patient_of(struct walk *walk, const struct rowkey *key,
                                        struct iter *iter)
{
    if (!walk->patient.spelling_count || !patient_key_equal(&walk->patient.key, &key->patient)) {
        arena_reset(&walk->patient_arena);
        patient_find(iter, &key->patient, &walk->patient_arena, &walk->patient);
    }
    return &walk->patient;
}

static bool is_chosen(struct walk *walk, const struct rowkey *rowkey, struct bytes value,
                      struct iter *versions)
{
    const struct sweep *sweep = walk->sweep;
    struct row row;
    if (!row_decode(value, &row))
        return view_damaged(versions->view, "a record");
    if (sweep->chooses_by_patient &&
        sweep->chooses_by_patient(sweep->context, patient_of(walk, rowkey, versions), &row))
        return true;
    for (uint32_t number = row.version; !sweep->chooses(sweep->context, rowkey, &row);) {
        struct key key;
        if (!sweep->earlier_versions || !--number)
            return false;
        if (!iter_find(versions, key_of_version(&key, rowkey, number)) ||
            !row_decode(versions->value, &row))
            return view_damaged(versions->view, "a record's version");
    }
    return true;
}

/* A patient's own slot, which is empty, gives way to any other of that patient's. */
static void add_chosen(struct walk *walk, const struct rowkey *key)
{
    const struct rowkey own = {.patient = key->patient};
    if (walk->count && !memcmp(&walk->chosen[walk->count - 1], &own, sizeof own))
        walk->count--;
    walk->chosen = mem_grow(walk->chosen, walk->count, &walk->capacity, sizeof *key);
    walk->chosen[walk->count++] = *key;
}

static void offer_patient(struct walk *walk, struct bytes entry, uint32_t end_home,
                          struct iter *spare)
{
    const struct sweep *sweep = walk->sweep;
    struct rowkey own = {0};
    if (!sweep->chooses_patient || entry.len <= PATIENT_BYTES)
        return;
    memcpy(&own.patient, entry.data + 1, PATIENT_BYTES);
    if (patient_home(&own.patient) < end_home &&
        sweep->chooses_patient(sweep->context, patient_of(walk, &own, spare)))
        add_chosen(walk, &own);
}

static void look_through(struct walk *walk, struct iter *iter, struct iter *versions)
{
    uint32_t end_home = MIN(walk->end_home, view_facts(iter->view).last_home + 1);
    size_t looked = 0;
    for (iter_seek(iter, key_bytes(&walk->next)); iter->valid && iter->key.data[0] == TABLE_RECORDS;
         iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        if (!key)
            offer_patient(walk, iter->key, end_home, versions);
        if (!key || (walk->count && !memcmp(key, &walk->chosen[walk->count - 1], SLOT_BYTES)))
            continue;
        if (patient_home(&key->patient) >= end_home)
            break;
        if (key->tie == 0 && (walk->count >= BULK_SLOTS || looked >= LOOK_ROWS)) {
            walk->home = patient_home(&key->patient);
            key_of_row(&walk->next, key);
            return;
        }
        looked++;
        if (is_chosen(walk, key, iter->value, versions))
            add_chosen(walk, key);
    }
    go_to_home(walk, end_home);
}

static enum status choose(struct walk *walk, struct error *err)
{
    struct view *view = NULL;
    walk->count = walk->patient.spelling_count = 0;
    if (view_open(walk->sweep->db->store, walk->home, &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    struct iter *versions = iter_new(view);
    look_through(walk, iter, versions);
    iter_free(iter);
    iter_free(versions);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

static enum status decide_changes(void *context, struct txn *txn, struct error *err)
{
    struct walk *walk = context;
    const struct sweep *sweep = walk->sweep;
    struct chart chart;
    struct slot slot = {0};
    struct slot spare = {0};
    walk->tally = (struct sweep_tally){0};
    chart_open(&chart, sweep->db, txn, &sweep->options);
    enum status st = ST_OK;
    for (size_t i = walk->first; st == ST_OK && i < walk->last; i++) {
        const struct rowkey *key = &walk->chosen[i];
        if (i == walk->first || memcmp(key, key - 1, PATIENT_BYTES) != 0)
            chart_turn_to(&chart, &key->patient);
        st = slot_load(&slot, &chart, key, err);
        if (st == ST_OK)
            st = sweep->change(sweep->context, &slot, &spare, &walk->tally, err);
        if (st == ST_OK)
            st = slot_store(&slot, err);
    }
    slot_free(&slot);
    slot_free(&spare);
    chart_close(&chart);
    return st;
}

static void add_tally(struct sweeping *sweeping, const struct sweep_tally *part)
{
    pthread_mutex_lock(&sweeping->lock);
    for (size_t i = 0; i < SWEEP_COUNTS; i++)
        sweeping->tally->counts[i] += part->counts[i];
    for (size_t i = 0; i < part->named_count; i++)
        sweep_name(sweeping->tally, &part->named[i]);
    pthread_mutex_unlock(&sweeping->lock);
}

static enum status change_chosen(struct sweeping *sweeping, struct walk *walk, struct error *err)
{
    struct database *db = walk->sweep->db;
    bool in_bulk = walk->count > JOB_SLOTS && upkeep_is_local(db);
    for (walk->first = 0; walk->first < walk->count; walk->first = walk->last) {
        walk->last = in_bulk ? walk->count : MIN(walk->first + JOB_SLOTS, walk->count);
        uint32_t home = patient_home(&walk->chosen[walk->first].patient);
        enum status st = progress_check(walk->sweep->progress, err);
        if (st == ST_OK)
            st = in_bulk ? commit_bulk(db->store, home, decide_changes, walk, err)
                         : commit_run(db->store, decide_changes, walk, err);
        if (st != ST_OK)
            return st;
        add_tally(sweeping, &walk->tally);
        walk->sweep->progress->rows += walk->last - walk->first;
    }
    return ST_OK;
}

static enum status sweep_part(void *context, size_t part, size_t worker, struct error *err)
{
    enum { PART_HOMES = PATIENT_HOMES / PARTS };
    struct sweeping *sweeping = context;
    struct walk walk = {.sweep = sweeping->sweep, .end_home = (uint32_t)(part + 1) * PART_HOMES};
    (void)worker;
    go_to_home(&walk, (uint32_t)part * PART_HOMES);
    enum status st = ST_OK;
    while (st == ST_OK && walk.home < walk.end_home) {
        uint32_t home = walk.home;
        st = progress_check(walk.sweep->progress, err);
        if (st == ST_OK)
            st = choose(&walk, err);
        if (st == ST_OK)
            st = change_chosen(sweeping, &walk, err);
        walk.sweep->progress->done += walk.home - home;
    }
    free(walk.chosen);
    arena_free(&walk.patient_arena);
    return st;
}

enum status sweep_run(const struct sweep *sweep, struct sweep_tally *tally, struct error *err)
{
    struct sweeping sweeping = {sweep, PTHREAD_MUTEX_INITIALIZER, tally};
    progress_start(sweep->progress, PHASE_CHANGING, PATIENT_HOMES);
    if (audit_announce_bulk(sweep->db->store, err) != ST_OK)
        return err->status;
    struct audit_note *note =
        audit_note_switch(NULL); /* it would hear of this thread's share alone */
    enum status st = thread_share(PARTS, sweep_part, &sweeping, err);
    audit_note_switch(note);
    return st;
}
