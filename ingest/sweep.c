#include "ingest/sweep.h"

#include <stdlib.h>

#include "base/thread.h"
#include "records/audit/trail.h"
#include "store/peers/peers.h"

enum {
    PARTS = 16,          /* of the patients' homes, swept side by side */
    TXN_SLOTS = 1000,    /* in an ordinary transaction; more than that go in bulk */
    BULK_SLOTS = 100000, /* in a bulk transaction */
    LOOK_ROWS = 1000000, /* under one view */
};

/* Between nodes, a kind is its position here. */
static const struct sweep_kind *const kinds[] = {&undo_sweep, &join_sweep, &recount_sweep};

struct sweeping {
    const struct sweep *sweep;
    pthread_mutex_t lock; /* over `tally` */
    struct sweep_tally *tally;
};

/* How far one part of a sweep has come through its range of homes. */
struct sweep_cursor {
    const struct sweep *sweep;
    struct key next; /* the first key not yet looked at */
    uint32_t home, end_home;
    size_t most_slots;     /* in one batch */
    struct rowkey *chosen; /* one for each slot, in order, all in one shard */
    size_t count, capacity;
    size_t first, last; /* those of the present transaction */
    struct sweep_tally tally;
    struct patient patient; /* the last one looked up under the present view */
    struct arena patient_arena;
};

void sweep_name(struct sweep_tally *tally, const struct rowkey *key)
{
    if (tally->named_count < SWEEP_NAMED_LIMIT)
        tally->named[tally->named_count++] = *key;
}

void sweep_name_import(struct sweep_tally *tally, uint32_t import)
{
    size_t at = 0;
    while (at < tally->import_count && tally->imports[at] < import)
        at++;
    if (tally->import_count == SWEEP_IMPORT_LIMIT ||
        (at < tally->import_count && tally->imports[at] == import))
        return;
    memmove(&tally->imports[at + 1], &tally->imports[at],
            (tally->import_count++ - at) * sizeof import);
    tally->imports[at] = import;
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

static void go_to_home(struct sweep_cursor *cursor, uint32_t home)
{
    cursor->home = home;
    key_start(&cursor->next, TABLE_RECORDS);
    key_add_be(&cursor->next, home, 2);
}

static const struct patient *patient_of(struct sweep_cursor *cursor, const struct rowkey *key,
                                        struct iter *iter)
{
    if (!cursor->patient.spelling_count ||
        !patient_key_equal(&cursor->patient.key, &key->patient)) {
        arena_reset(&cursor->patient_arena);
        patient_find(iter, &key->patient, &cursor->patient_arena, &cursor->patient);
    }
    return &cursor->patient;
}

static bool is_chosen(struct sweep_cursor *cursor, const struct rowkey *rowkey, struct bytes value,
                      struct iter *versions)
{
    const struct sweep *sweep = cursor->sweep;
    struct row row;
    if (!row_decode(value, &row))
        return view_damaged(versions->view, "a record");
    if (sweep->kind->chooses_by_patient &&
        sweep->kind->chooses_by_patient(sweep->terms, patient_of(cursor, rowkey, versions), &row))
        return true;
    for (uint32_t number = row.version; !sweep->kind->chooses(sweep->terms, rowkey, &row);) {
        struct key key;
        if (!sweep->kind->earlier_versions || !--number)
            return false;
        if (!iter_find(versions, key_of_version(&key, rowkey, number)) ||
            !row_decode(versions->value, &row))
            return view_damaged(versions->view, "a record's version");
    }
    return true;
}

/* A patient's own slot, which is empty, gives way to any other of that patient's. */
static void add_chosen(struct sweep_cursor *cursor, const struct rowkey *key)
{
    const struct rowkey own = {.patient = key->patient};
    if (cursor->count && !memcmp(&cursor->chosen[cursor->count - 1], &own, sizeof own))
        cursor->count--;
    cursor->chosen = mem_grow(cursor->chosen, cursor->count, &cursor->capacity, sizeof *key);
    cursor->chosen[cursor->count++] = *key;
}

static void offer_patient(struct sweep_cursor *cursor, struct bytes entry, uint32_t end_home,
                          struct iter *spare)
{
    const struct sweep *sweep = cursor->sweep;
    struct rowkey own = {0};
    if (!sweep->kind->chooses_patient || entry.len <= PATIENT_BYTES)
        return;
    memcpy(&own.patient, entry.data + 1, PATIENT_BYTES);
    if (patient_home(&own.patient) < end_home &&
        sweep->kind->chooses_patient(sweep->terms, patient_of(cursor, &own, spare)))
        add_chosen(cursor, &own);
}

static void look_through(struct sweep_cursor *cursor, struct iter *iter, struct iter *versions)
{
    uint32_t end_home = MIN(cursor->end_home, view_facts(iter->view).last_home + 1);
    size_t looked = 0;
    for (iter_seek(iter, key_bytes(&cursor->next));
         iter->valid && key_table_of(iter->key) == TABLE_RECORDS; iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        if (!key)
            offer_patient(cursor, iter->key, end_home, versions);
        if (!key || (cursor->count && !memcmp(key, &cursor->chosen[cursor->count - 1], SLOT_BYTES)))
            continue;
        if (patient_home(&key->patient) >= end_home)
            break;
        if (key->ordinal == 0 && (cursor->count >= cursor->most_slots || looked >= LOOK_ROWS)) {
            cursor->home = patient_home(&key->patient);
            key_of_row(&cursor->next, key);
            return;
        }
        looked++;
        if (is_chosen(cursor, key, iter->value, versions))
            add_chosen(cursor, key);
    }
    go_to_home(cursor, end_home);
}

static enum status choose(struct sweep_cursor *cursor, struct error *err)
{
    struct iter *iter = NULL;
    cursor->count = cursor->patient.spelling_count = 0;
    if (iter_open(cursor->sweep->db->store, cursor->home, &iter, err) != ST_OK)
        return err->status;
    struct iter *versions = iter_new(iter->view);
    look_through(cursor, iter, versions);
    iter_free(versions);
    return iter_close(iter, err);
}

static enum status decide_changes(void *context, struct txn *txn, struct error *err)
{
    struct sweep_cursor *cursor = context;
    const struct sweep *sweep = cursor->sweep;
    struct chart chart;
    struct slot slot = {0};
    struct slot spare = {0};
    cursor->tally = (struct sweep_tally){0};
    chart_open(&chart, sweep->db, txn, &sweep->options);
    enum status st = ST_OK;
    for (size_t i = cursor->first; st == ST_OK && i < cursor->last; i++) {
        const struct rowkey *key = &cursor->chosen[i];
        if (i == cursor->first || memcmp(key, key - 1, PATIENT_BYTES) != 0)
            chart_turn_to(&chart, &key->patient);
        st = slot_load(&slot, &chart, key, err);
        if (st == ST_OK)
            st = sweep->kind->change(sweep->terms, &slot, &spare, &cursor->tally, err);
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
    for (size_t i = 0; i < part->import_count; i++)
        sweep_name_import(sweeping->tally, part->imports[i]);
    pthread_mutex_unlock(&sweeping->lock);
}

static enum status change_chosen(struct sweeping *sweeping, struct sweep_cursor *cursor,
                                 struct error *err)
{
    struct database *db = cursor->sweep->db;
    bool in_bulk =
        cursor->most_slots > TXN_SLOTS && cursor->count > TXN_SLOTS && upkeep_is_local(db);
    for (cursor->first = 0; cursor->first < cursor->count; cursor->first = cursor->last) {
        cursor->last = in_bulk ? cursor->count : MIN(cursor->first + TXN_SLOTS, cursor->count);
        uint32_t home = patient_home(&cursor->chosen[cursor->first].patient);
        enum status st = progress_check(cursor->sweep->progress, err);
        if (st == ST_OK)
            st = in_bulk ? commit_bulk(db->store, home, decide_changes, cursor, err)
                         : commit_run(db->store, decide_changes, cursor, err);
        if (st != ST_OK)
            return st;
        add_tally(sweeping, &cursor->tally);
        cursor->sweep->progress->rows += cursor->last - cursor->first;
    }
    return ST_OK;
}

static enum status sweep_part(void *context, size_t part, size_t worker, struct error *err)
{
    enum { PART_HOMES = PATIENT_HOMES / PARTS };
    struct sweeping *sweeping = context;
    struct sweep_cursor cursor = {.sweep = sweeping->sweep,
                                  .end_home = (uint32_t)(part + 1) * PART_HOMES};
    (void)worker;
    go_to_home(&cursor, (uint32_t)part * PART_HOMES);
    enum status st = ST_OK;
    while (st == ST_OK && cursor.home < cursor.end_home) {
        uint32_t home = cursor.home;
        cursor.most_slots = commit_bulk_records(cursor.sweep->db->store, BULK_SLOTS);
        st = progress_check(cursor.sweep->progress, err);
        if (st == ST_OK)
            st = choose(&cursor, err);
        if (st == ST_OK)
            st = change_chosen(sweeping, &cursor, err);
        cursor.sweep->progress->done += cursor.home - home;
    }
    free(cursor.chosen);
    arena_free(&cursor.patient_arena);
    return st;
}

static void read_next(struct decoder *in, struct sweep_cursor *cursor)
{
    struct bytes next = decode_sized(in);
    in->failed |= next.len > KEY_MAX_BYTES;
    cursor->next.len = 0;
    key_add(&cursor->next, in->failed ? BYTES_NONE : next);
}

static void write_batch(const struct sweep_cursor *cursor, const struct sweep_tally *tally,
                        struct buffer *out)
{
    buffer_add_varint(out, cursor->home);
    buffer_add_sized(out, key_bytes(&cursor->next));
    buffer_add_varint(out, cursor->count);
    for (size_t i = 0; i < SWEEP_COUNTS; i++)
        buffer_add_varint(out, tally->counts[i]);
    buffer_add_varint(out, tally->import_count);
    for (size_t i = 0; i < tally->import_count; i++)
        buffer_add_varint(out, tally->imports[i]);
    for (size_t i = 0; i < tally->named_count; i++)
        buffer_add(out, KEY_BYTES(&tally->named[i]));
}

static enum status read_batch(struct sweeping *sweeping, struct sweep_cursor *cursor,
                              struct bytes reply, struct error *err)
{
    struct decoder in = decoder_of(reply);
    struct sweep_tally tally = {0};
    uint32_t home = cursor->home;
    cursor->home = (uint32_t)decode_varint(&in);
    read_next(&in, cursor);
    sweeping->sweep->progress->rows += decode_varint(&in);
    for (size_t i = 0; i < SWEEP_COUNTS; i++)
        tally.counts[i] = decode_varint(&in);
    for (uint64_t left = decode_varint(&in); left && !in.failed; left--)
        sweep_name_import(&tally, (uint32_t)decode_varint(&in));
    while (in.left && tally.named_count < SWEEP_NAMED_LIMIT)
        decode_into(&in, &tally.named[tally.named_count++], ROWKEY_BYTES);
    if (in.failed)
        return peers_malformed(err);
    sweeping->sweep->progress->done += cursor->home - home;
    add_tally(sweeping, &tally);
    return ST_OK;
}

/* An owner does one transaction's worth for each call, so the sender can stop the sweep between
 * calls, and keeps its progress. */
static enum status sweep_batch(void *db, const struct peer_request *request, struct buffer *reply,
                               struct error *err)
{
    static const atomic_bool never;
    struct progress progress = {.stopping = &never};
    struct sweep sweep = {.db = db, .progress = &progress};
    struct sweep_cursor cursor = {.sweep = &sweep, .home = request->home, .most_slots = TXN_SLOTS};
    struct decoder in = decoder_of(request->body);
    size_t kind = decode_be(&in, 1);
    sweep.kind = kinds[kind % COUNT_OF(kinds)];
    sweep.terms = decode_bytes(&in, sweep.kind->terms_bytes).data;
    write_options_read(&in, db, &sweep.options);
    cursor.end_home = (uint32_t)decode_varint(&in);
    read_next(&in, &cursor);
    if (in.failed || kind >= COUNT_OF(kinds))
        return peers_malformed(err);

    struct sweep_tally tally = {0};
    struct sweeping sweeping = {&sweep, PTHREAD_MUTEX_INITIALIZER, &tally};
    enum status st = choose(&cursor, err);
    if (st == ST_OK)
        st = change_chosen(&sweeping, &cursor, err);
    write_batch(&cursor, &tally, reply);
    free(cursor.chosen);
    arena_free(&cursor.patient_arena);
    return st;
}

void sweeps_serve(struct database *db)
{
    peers_serve(db->store, CALL_SWEEP, sweep_batch, db);
}

static struct peer_call call_for_batch(const struct sweep_cursor *cursor, struct buffer *body)
{
    const struct sweep *sweep = cursor->sweep;
    uint8_t kind = 0;
    while (kind + 1U < COUNT_OF(kinds) && kinds[kind] != sweep->kind)
        kind++;
    buffer_add_byte(body, kind);
    buffer_add(body, bytes_at(sweep->terms, sweep->kind->terms_bytes));
    write_options_write(&sweep->options, body);
    buffer_add_varint(body, cursor->end_home);
    buffer_add_sized(body, key_bytes(&cursor->next));
    return (struct peer_call){
        .procedure = CALL_SWEEP, .home = cursor->home, .body = buffer_bytes(body)};
}

/* Leaves only the cursors that have further to go. */
static enum status sweep_round(struct sweeping *sweeping, struct sweep_cursor *cursors,
                               size_t *count, struct error *err)
{
    struct peer_call *calls = mem_resize(NULL, *count, sizeof *calls);
    struct buffer *bodies = mem_zeroed(*count, sizeof *bodies);
    for (size_t i = 0; i < *count; i++)
        calls[i] = call_for_batch(&cursors[i], &bodies[i]);
    enum status st = peers_call(sweeping->sweep->db->store, calls, *count, err);
    size_t left = 0;
    for (size_t i = 0; i < *count; i++) {
        if (calls[i].result.status == ST_OK &&
            read_batch(sweeping, &cursors[i], buffer_bytes(&calls[i].reply), err) != ST_OK)
            st = err->status;
        if (cursors[i].home < cursors[i].end_home)
            cursors[left++] = cursors[i];
        buffer_free(&calls[i].reply);
        buffer_free(&bodies[i]);
    }
    *count = left;
    free(bodies);
    free(calls);
    return st;
}

static enum status sweep_at_owners(struct sweeping *sweeping, struct error *err)
{
    const struct sweep *sweep = sweeping->sweep;
    struct shard_name shards[STORE_MAX_SHARDS];
    size_t count = store_list_shards(sweep->db->store, shards);
    struct sweep_cursor *cursors = mem_resize(NULL, count, sizeof *cursors);
    for (size_t i = 0; i < count; i++) {
        cursors[i] = (struct sweep_cursor){.sweep = sweep, .end_home = shards[i].last_home + 1};
        go_to_home(&cursors[i], shards[i].first_home);
    }
    enum status st = ST_OK;
    while (count && st == ST_OK && (st = progress_check(sweep->progress, err)) == ST_OK)
        st = sweep_round(sweeping, cursors, &count, err);
    free(cursors);
    return st;
}

enum status sweep_run(const struct sweep *sweep, struct sweep_tally *tally, struct error *err)
{
    struct sweeping sweeping = {sweep, PTHREAD_MUTEX_INITIALIZER, tally};
    progress_start(sweep->progress, sweep->kind == &join_sweep ? PHASE_WORKING : PHASE_CHANGING,
                   PATIENT_HOMES);
    if (audit_announce_bulk(sweep->db->store, err) != ST_OK)
        return err->status;
    /* The bulk entry covers it all. The note would learn only of this thread's part. */
    struct audit_note *note = audit_note_switch(NULL);
    enum status st = store_is_clustered(sweep->db->store)
                         ? sweep_at_owners(&sweeping, err)
                         : thread_share(PARTS, sweep_part, &sweeping, err);
    audit_note_switch(note);
    return st;
}
