#include "records/audit/trail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/ticker.h"
#include "records/audit/anchor.h"
#include "records/audit/segment.h"
#include "records/audit/spool.h"
#include "store/peers/peers.h"

#define HURRY_BYTES (128 * KIB) /* this much is stored at once, so that links stay small */
#define WAITING_MAX_BYTES (64 * MIB)

enum {
    TICK_MS = 500,
    FAILURES_A_WINDOW = 200,
    WINDOW_US = 60000000,
    MOST_WRITTEN_PATIENTS = 100, /* naming a large batch's would add a third to its records' size */
    LINK_OVERHEAD_BYTES = 64,
};

/* One author's requests that were refused, or else that failed otherwise, in this window. */
struct failures {
    uint32_t author;
    bool refused;
    uint64_t entered, left_out;
    uint32_t status; /* of the last that was left out */
};

struct audit {
    pthread_mutex_t lock; /* over this group */
    struct audit_draft *waiting;
    struct map failures;
    uint64_t waiting_count, lost;
    bool is_stopping;

    struct audit_draft *link; /* this group is the writer's */
    struct audit_head head;
    struct buffer scratch;
    _Atomic uint64_t end;  /* the head's position */
    atomic_bool link_held; /* it has entries that the journal has not taken */

    struct spool *spool; /* NULL on one machine */
    struct ticker collector;

    struct ticker ticker; /* this group is that thread's */
    bool is_started, is_failing;
    uint64_t anchored;
    int64_t window_started_us;

    struct audit_draft drafts[2];
};

/* Each author has its own allowance, so that one flood cannot hide another's refusals. */
static bool is_flooding(struct audit *audit, const struct audit_facts *facts)
{
    bool refused = facts->action == AUDIT_REFUSED;
    uint64_t key = (uint64_t)facts->author << 1 | refused;
    struct failures *failures = map_add(&audit->failures, KEY_BYTES(&key), NULL);
    failures->author = facts->author;
    failures->refused = refused;
    if (failures->entered++ < FAILURES_A_WINDOW)
        return false;
    failures->left_out++;
    failures->status = facts->status;
    return true;
}

void audit_record(struct store *store, struct audit_note *note)
{
    struct audit *audit = notes_context(store);
    struct bytes patients = audit_note_patients(note, SIZE_MAX);
    int64_t now_ms = clock_now_ms();
    pthread_mutex_lock(&audit->lock);
    size_t before = audit->waiting->entries.len;
    if (!note->facts.status || note->facts.count || !is_flooding(audit, &note->facts)) {
        if (before < WAITING_MAX_BYTES) {
            audit_draft_add(audit->waiting, note, patients, now_ms);
            audit->waiting_count++;
        } else {
            audit->lost++;
        }
    }
    bool hurry = before < HURRY_BYTES && audit->waiting->entries.len >= HURRY_BYTES;
    pthread_mutex_unlock(&audit->lock);
    if (hurry)
        ticker_hurry(&audit->ticker);
    audit_note_mark_recorded(note);
}

static void add_tally(struct audit *audit, struct audit_facts facts, uint64_t *count)
{
    if (!*count || audit->waiting->entries.len >= WAITING_MAX_BYTES)
        return;
    facts.tally = true;
    facts.count = *count;
    audit_draft_add(audit->waiting, &(struct audit_note){.facts = facts}, BYTES_NONE,
                    clock_now_ms());
    audit->waiting_count += *count;
    *count = 0;
}

/* Needs the lock. */
static void tally_failures(struct audit *audit)
{
    for (size_t i = 0; i < audit->failures.count; i++) {
        struct failures *failures = audit->failures.entries[i].value;
        add_tally(audit,
                  (struct audit_facts){.action = failures->refused ? AUDIT_REFUSED : AUDIT_LOST,
                                       .author = failures->author,
                                       .status = failures->status},
                  &failures->left_out);
    }
}

static void tally_lost(struct audit *audit)
{
    add_tally(audit, (struct audit_facts){.action = AUDIT_LOST, .author = AUDIT_NOBODY},
              &audit->lost);
}

/* Entries that find no room go on waiting, so that they cannot keep out a revocation. At a stop
 * they may use all the reserve, and if they outgrow that too their number is stored. */
static void begin_group(struct store *store)
{
    struct audit *audit = notes_context(store);
    if (audit->link->entries.len)
        return;
    pthread_mutex_lock(&audit->lock);
    size_t bytes = audit->waiting->entries.len;
    bool is_stopping = audit->is_stopping;
    pthread_mutex_unlock(&audit->lock);
    bool has_room = !bytes || notes_claim_room(store, LINK_OVERHEAD_BYTES + bytes, is_stopping);
    pthread_mutex_lock(&audit->lock);
    if (has_room) {
        struct audit_draft *empty = audit->link;
        audit->link = audit->waiting;
        audit->waiting = empty;
        audit->link_held = audit->link->entries.len;
    } else if (is_stopping) {
        audit->lost += audit->waiting_count;
        audit_draft_clear(audit->waiting);
    }
    if (!audit->waiting->entries.len) {
        audit->waiting_count = 0;
        tally_lost(audit);
    }
    pthread_mutex_unlock(&audit->lock);
}

/* An entry that goes to a stream is stored twice: in the spool, and in the shard. */
static size_t room_for(struct store *store, const struct replica *replica, void *job_note)
{
    struct audit *audit = notes_context(store);
    struct audit_note *note = job_note;
    size_t bytes = note && !note->is_recorded
                       ? audit_entry_room(note, audit_note_patients(note, MOST_WRITTEN_PATIENTS))
                       : 0;
    if (!replica)
        return LINK_OVERHEAD_BYTES + audit->link->entries.len + bytes;
    return 2 * (bytes + (spool_draft(audit->spool, replica)->entries.len ? 0 : SPOOL_ROOM_BYTES));
}

static void add_note(struct store *store, const struct replica *replica, void *job_note)
{
    struct audit *audit = notes_context(store);
    struct audit_note *note = job_note;
    if (!note || note->is_recorded)
        return;
    if (note->facts.action == AUDIT_READ)
        note->facts.action = AUDIT_WRITE;
    audit_draft_add(replica ? spool_draft(audit->spool, replica) : audit->link, note,
                    audit_note_patients(note, MOST_WRITTEN_PATIENTS), clock_now_ms());
    audit_note_mark_recorded(note);
}

/* A link that the journal does not take is the next group's too. That happens only in a group that
 * changed nothing, since every change claims room for the link. */
static void end_group(struct store *store)
{
    struct audit *audit = notes_context(store);
    struct buffer *entries = &audit->link->entries;
    size_t entries_len = entries->len;
    if (!entries_len)
        return;
    struct key key;
    struct audit_head head = audit->head;
    if (audit->spool) {
        spool_key(audit->spool, &key);
    } else {
        audit_link_key(&key, head.position);
        head =
            audit_head_advance(store_vault(store), &head, buffer_bytes(entries), &audit->scratch);
        buffer_add(entries, KEY_BYTES(&head.seal));
    }
    bool is_stored = notes_put(store, key_bytes(&key), buffer_bytes(entries));
    entries->len = entries_len;
    if (!is_stored)
        return;
    audit->head = head;
    audit->end = head.position;
    audit->link_held = false;
    audit_draft_clear(audit->link);
}

static enum status decide_nothing(void *context, struct txn *txn, struct error *err)
{
    (void)context, (void)txn, (void)err;
    return ST_OK;
}

/* A note is stored only with a change, so this deletes a key that never exists. */
static enum status decide_empty_change(void *context, struct txn *txn, struct error *err)
{
    (void)context, (void)err;
    txn_delete(txn, bytes_at((const uint8_t[]){TABLE_SPOOL}, 1));
    return ST_OK;
}

enum status audit_announce_bulk(struct store *store, struct error *err)
{
    if (!audit_note_current())
        return ST_OK;
    audit_note_bulk();
    return commit_run(store, decide_empty_change, NULL, err);
}

struct noted_parts {
    txn_part decide;
    void *context;
    size_t item_count;
    struct audit_note *whole;
    pthread_mutex_t lock; /* over `whole` */
};

static enum status decide_noted_part(void *context, struct txn *txn, size_t first, size_t end,
                                     struct error *err)
{
    struct noted_parts *parts = context;
    if (end - first == parts->item_count)
        return parts->decide(parts->context, txn, first, end, err);
    struct audit_note note = {0};
    struct audit_note *outer = audit_note_switch(&note);
    enum status st = parts->decide(parts->context, txn, first, end, err);
    pthread_mutex_lock(&parts->lock);
    audit_note_switch(parts->whole);
    audit_note_absorb(&note);
    pthread_mutex_unlock(&parts->lock);
    audit_note_switch(outer);
    audit_note_free(&note);
    return st;
}

enum status audit_decide_parts(struct txn *txn, txn_part decide, void *context, size_t item_count,
                               struct error *err)
{
    struct noted_parts parts = {decide, context, item_count, audit_note_current(),
                                PTHREAD_MUTEX_INITIALIZER};
    return txn_decide_parts(txn, decide_noted_part, &parts, item_count, err);
}

static bool has_waiting(struct audit *audit)
{
    pthread_mutex_lock(&audit->lock);
    bool has_any = audit->waiting->entries.len;
    pthread_mutex_unlock(&audit->lock);
    return has_any || audit->link_held;
}

static void store_waiting(struct store *store)
{
    struct audit *audit = notes_context(store);
    pthread_mutex_lock(&audit->lock);
    tally_failures(audit);
    pthread_mutex_unlock(&audit->lock);
    struct error ignored; /* the trail's own thread reports it */
    /* A link that the journal had no room for takes a group of its own. */
    for (int groups = audit->link_held ? 2 : 1; groups; groups--)
        (void)!commit_run(store, decide_nothing, NULL, &ignored);
}

enum status audit_sync(struct store *store, struct error *err)
{
    if (!store_is_clustered(store)) {
        store_waiting(store);
        return ST_OK;
    }
    struct peer_call call = {.procedure = CALL_COLLECT_AUDIT, .home = HOME_AUDIT};
    enum status st = peers_call(store, &call, 1, err);
    buffer_free(&call.reply);
    return st;
}

/* The transaction that saves the anchor also stores the waiting entries, which the anchor thus
 * lacks until the next tick. */
static enum status extend_chain(struct store *store, struct error *err)
{
    struct audit *audit = notes_context(store);
    uint64_t end = audit->end;
    if (!has_waiting(audit) && audit->anchored == end)
        return ST_OK;
    if (commit_run(store, audit_decide_anchor, &audit->head, err) != ST_OK)
        return err->status;
    audit->anchored = end;
    return audit_segments_catch_up(store, end, err);
}

static void end_window(struct audit *audit)
{
    pthread_mutex_lock(&audit->lock);
    tally_failures(audit);
    map_free(&audit->failures);
    pthread_mutex_unlock(&audit->lock);
    audit->window_started_us = clock_steady_us();
}

static void tick(void *context)
{
    struct store *store = context;
    struct audit *audit = notes_context(store);
    struct error err;
    store_look_for_room(store);
    if (clock_steady_us() - audit->window_started_us >= WINDOW_US)
        end_window(audit);
    enum status st = !audit->spool        ? extend_chain(store, &err)
                     : has_waiting(audit) ? commit_run(store, decide_nothing, NULL, &err)
                                          : ST_OK;
    if (st != ST_OK && !audit->is_failing)
        log_message(LOG_WARNING, "the audit trail is behind: %s", err.message);
    audit->is_failing = st != ST_OK;
}

/* What it fails to collect stays in the spools, and a search would report the same failure. */
static void collect(void *context)
{
    struct store *store = context;
    if (peers_owns(store, HOME_AUDIT))
        (void)!spool_collect(((struct audit *)notes_context(store))->spool, &(struct error){0});
}

static enum status find_head(struct store *store, struct audit *audit, struct error *err)
{
    struct audit_head anchor;
    struct iter *iter = NULL;
    if (audit_read_anchor(store, &anchor, err) != ST_OK ||
        iter_open(store, HOME_AUDIT, &iter, err) != ST_OK)
        return err->status;
    audit->anchored = anchor.position;
    audit->head = audit_find_head(iter, &anchor);
    audit->end = audit->head.position;
    audit_segment_before(iter, AUDIT_POSITION_MAX, &(struct audit_segment){0}); /* to find damage */
    return iter_close(iter, err);
}

static void stop(struct store *store)
{
    struct audit *audit = notes_context(store);
    if (!audit->is_started)
        return;
    ticker_stop(&audit->collector);
    ticker_stop(&audit->ticker);
    end_window(audit);
    pthread_mutex_lock(&audit->lock);
    audit->is_stopping = true;
    pthread_mutex_unlock(&audit->lock);
    tick(store);
    tick(store);
}

static void release(struct store *store)
{
    struct audit *audit = notes_context(store);
    spool_free(audit->spool);
    map_free(&audit->failures);
    buffer_free(&audit->drafts[0].entries);
    buffer_free(&audit->drafts[1].entries);
    buffer_free(&audit->scratch);
    free(audit);
}

static void *switch_to(void *note)
{
    return audit_note_switch(note);
}

static uint64_t *item_count(void *note)
{
    return &((struct audit_note *)note)->facts.count;
}

static void send_to_stream(struct store *store, struct replica *replica, struct buffer *local)
{
    spool_send(((struct audit *)notes_context(store))->spool, replica, local);
}

static enum status take_over(struct store *store, struct bytes last_sent, struct error *err)
{
    return spool_recover(((struct audit *)notes_context(store))->spool, last_sent, err);
}

enum status audit_open(struct store *store, struct error *err)
{
    static const struct note_hook hook = {switch_to, item_count,     begin_group, room_for,
                                          add_note,  end_group,      audit_sync,  stop,
                                          release,   send_to_stream, take_over};
    struct audit *audit = mem_alloc(sizeof *audit);
    *audit = (struct audit){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                            .waiting = &audit->drafts[0],
                            .link = &audit->drafts[1],
                            .failures.value_size = sizeof(struct failures),
                            .window_started_us = clock_steady_us()};
    enum status st = store_is_clustered(store)
                         ? spool_open(store, store_waiting, &audit->spool, err)
                         : find_head(store, audit, err);
    notes_set_hook(store, &hook, audit);
    if (st != ST_OK) {
        store_stop(store, err); /* no write could have its entry, but reads go on */
        return ST_OK;
    }
    audit->is_started = true;
    if (audit->spool &&
        ticker_start(&audit->collector, "collector", TICK_MS, collect, store, err) != ST_OK)
        return err->status;
    return ticker_start(&audit->ticker, "audit", TICK_MS, tick, store, err);
}
