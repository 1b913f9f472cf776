#include "store/audit/trail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"

#include "base/ticker.h"
#include "store/audit/anchor.h"
#include "store/audit/chapter.h"
#include "store/audit/outbox.h"
#include "store/engine/change.h"
#include "store/engine/journal.h"
#include "store/engine/state.h"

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
    struct audit_head head, sealed;
    struct buffer scratch, change;
    _Atomic uint64_t end;  /* the head's position */
    atomic_bool link_held; /* it has entries that the journal has not taken */

    struct outbox *outbox; /* NULL on one machine */
    struct ticker collector;

    struct ticker ticker; /* this group is that thread's */
    bool is_started, is_failing;
    uint64_t anchored, chaptered;
    int64_t window_started_us;

    struct audit_draft drafts[2];
};

struct audit *audit_new(void)
{
    struct audit *audit = mem_alloc(sizeof *audit);
    *audit = (struct audit){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,

                            .waiting = &audit->drafts[0],
                            .link = &audit->drafts[1],
                            .failures.value_size = sizeof(struct failures),
                            .window_started_us = clock_steady_us()};
    return audit;
}

void audit_free(struct audit *audit)
{
    outbox_free(audit->outbox);
    map_free(&audit->failures);
    buffer_free(&audit->drafts[0].entries);
    buffer_free(&audit->drafts[1].entries);
    buffer_free(&audit->scratch);
    buffer_free(&audit->change);
    free(audit);
}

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
    struct audit *audit = store->audit;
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
static bool claim_room(struct store *store, size_t bytes, bool is_stopping)
{
    struct error err;
    if (store->stopped)
        return false;
    if (journal_claim(store->journal, LINK_OVERHEAD_BYTES + bytes,
                      is_stopping ? JOURNAL_URGENT : JOURNAL_AUDIT, &err) == ST_OK)
        return true;
    store_note_failure(store, &err);
    return false;
}

void audit_link_begin(struct store *store)
{
    struct audit *audit = store->audit;
    if (audit->link->entries.len)
        return;
    pthread_mutex_lock(&audit->lock);
    size_t bytes = audit->waiting->entries.len;
    bool is_stopping = audit->is_stopping;
    pthread_mutex_unlock(&audit->lock);
    bool has_room = !bytes || claim_room(store, bytes, is_stopping);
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

size_t audit_write_room(struct audit_note *note)
{
    if (!note || note->is_recorded)
        return 0;
    return audit_entry_room(note, audit_note_patients(note, MOST_WRITTEN_PATIENTS));
}

void audit_write_add(struct audit_draft *draft, struct audit_note *note)
{
    if (!note || note->is_recorded)
        return;
    if (note->facts.action == AUDIT_READ)
        note->facts.action = AUDIT_WRITE;
    audit_draft_add(draft, note, audit_note_patients(note, MOST_WRITTEN_PATIENTS), clock_now_ms());
    audit_note_mark_recorded(note);
}

struct outbox *audit_outbox(struct audit *audit)
{
    return audit->outbox;
}

size_t audit_link_room(struct audit *audit, struct audit_note *note)
{
    return LINK_OVERHEAD_BYTES + audit->link->entries.len + audit_write_room(note);
}

void audit_link_add(struct audit *audit, struct audit_note *note)
{
    audit_write_add(audit->link, note);
}

struct bytes audit_link_seal(struct store *store)
{
    struct audit *audit = store->audit;
    struct buffer *entries = &audit->link->entries;
    if (!entries->len)
        return BYTES_NONE;
    struct key key;
    size_t entries_len = entries->len;
    if (audit->outbox) {
        outbox_key(audit->outbox, &key);
    } else {
        audit->sealed =
            audit_head_advance(store->vault, &audit->head, buffer_bytes(entries), &audit->scratch);
        buffer_add(entries, KEY_BYTES(&audit->sealed.seal));
        audit_link_key(&key, audit->head.position);
    }
    audit->change.len = 0;
    change_encode(&(struct change){key_bytes(&key), buffer_bytes(entries), 0}, &audit->change);
    entries->len = entries_len;
    return buffer_bytes(&audit->change);
}

void audit_link_keep(struct audit *audit)
{
    audit->head = audit->sealed;
    audit->end = audit->head.position;
    audit->link_held = false;
    audit_draft_clear(audit->link);
}

static enum status decide_nothing(void *context, struct txn *txn, struct error *err)
{
    (void)context;
    (void)txn;
    (void)err;
    return ST_OK;
}

/* A note is stored with a job that changes something. No entry has this key. */
static enum status decide_token_change(void *context, struct txn *txn, struct error *err)
{
    (void)context;
    (void)err;
    txn_delete(txn, bytes_at((const uint8_t[]){TABLE_OUTBOX}, 1));
    return ST_OK;
}

enum status audit_announce_bulk(struct store *store, struct error *err)
{
    if (!audit_note_current())
        return ST_OK;
    audit_note_bulk();
    return commit_run(store, decide_token_change, NULL, err);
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
    struct audit *audit = store->audit;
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
    struct peer_call call = {.procedure = CALL_COLLECT_AUDIT, .home = HOME_AUDIT};
    enum status st = store->is_clustered ? peers_call(store, &call, 1, err) : ST_OK;
    if (!store->is_clustered)
        store_waiting(store);
    buffer_free(&call.reply);
    return st;
}

/* An anchor is a link behind the job that stores it, so a quiet trail takes one more tick. */
static enum status extend_chain(struct store *store, struct error *err)
{
    struct audit *audit = store->audit;
    uint64_t end = audit->end;
    if (!has_waiting(audit) && audit->anchored == end)
        return ST_OK;
    if (commit_run(store, audit_decide_anchor, &audit->head, err) != ST_OK)
        return err->status;
    audit->anchored = end;
    return audit_chapters_catch_up(store, &audit->chaptered, end, err);
}

static void end_window(struct audit *audit)
{
    pthread_mutex_lock(&audit->lock);
    tally_failures(audit);
    map_free(&audit->failures);
    pthread_mutex_unlock(&audit->lock);
    audit->window_started_us = clock_steady_us();
}

/* So that the store is known to have room again without waiting for a write. */
static void look_for_room(struct store *store)
{
    struct error err;
    if (store->stopped || !journal_is_full(store->journal))
        return;
    pthread_rwlock_wrlock(&store->gate);
    if (journal_find_room(store->journal, &err) != ST_OK)
        store_note_failure(store, &err);
    pthread_rwlock_unlock(&store->gate);
}

static void tick(void *context)
{
    struct store *store = context;
    struct audit *audit = store->audit;
    struct error err;
    look_for_room(store);
    if (clock_steady_us() - audit->window_started_us >= WINDOW_US)
        end_window(audit);
    enum status st = !audit->outbox       ? extend_chain(store, &err)
                     : has_waiting(audit) ? commit_run(store, decide_nothing, NULL, &err)
                                          : ST_OK;
    if (st != ST_OK && !audit->is_failing)
        log_message(LOG_WARNING, "the audit trail is behind: %s", err.message);
    audit->is_failing = st != ST_OK;
}

/* What it fails to collect stays in the outboxes, and a search would report the same failure. */
static void collect(void *context)
{
    struct store *store = context;
    if (peers_owns(store, HOME_AUDIT))
        (void)!outbox_collect(store->audit->outbox, &(struct error){0});
}

static enum status find_head(struct store *store, struct error *err)
{
    struct audit *audit = store->audit;
    struct audit_head anchor;
    struct view *view = NULL;
    if (audit_read_anchor(store, &anchor, err) != ST_OK ||
        view_open(store, HOME_AUDIT, &view, err) != ST_OK)
        return err->status;
    audit->anchored = anchor.position;
    audit->head = audit_find_head(view, &anchor);
    audit->end = audit->head.position;
    struct iter *iter = iter_new(view);
    struct audit_chapter chapter;
    audit_chapter_before(iter, AUDIT_POSITION_MAX, &chapter);
    audit->chaptered = chapter.end;
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

enum status audit_start(struct store *store, struct error *err)
{
    struct audit *audit = store->audit;
    if (store->is_clustered)
        audit->outbox = outbox_new();
    if ((audit->outbox ? outbox_start(audit->outbox, store, store_waiting, err)
                       : find_head(store, err)) != ST_OK) {
        store_stop(store, err); /* no write could have its entry, but reads go on */
        return ST_OK;
    }
    audit->is_started = true;
    if (audit->outbox &&
        ticker_start(&audit->collector, "collector", TICK_MS, collect, store, err) != ST_OK)
        return err->status;
    return ticker_start(&audit->ticker, "audit", TICK_MS, tick, store, err);
}

void audit_stop(struct store *store)
{
    struct audit *audit = store->audit;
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
