#include "store/audit/trail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/thread.h"
#include "schema/json.h"
#include "store/audit/chapter.h"
#include "store/catalogue.h"
#include "store/change.h"
#include "store/state.h"

#define ANCHOR_KIND "audit"
#define ANCHOR_NAME bytes_of("head")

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
    pthread_cond_t wake;
    struct audit_draft *waiting;
    struct map failures;
    uint64_t lost;
    bool stopping;

    struct audit_draft *link; /* this group is the writer's */
    struct audit_head head, sealed;
    struct buffer scratch, change;
    _Atomic uint64_t end;  /* the head's position */
    atomic_bool link_held; /* it has entries that the journal has not taken */

    pthread_t thread; /* this group is that thread's */
    bool has_thread, is_failing;
    uint64_t anchored, chaptered;
    int64_t window_started_us;

    struct audit_draft drafts[2];
};

struct audit *audit_new(void)
{
    struct audit *audit = mem_alloc(sizeof *audit);
    *audit = (struct audit){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                            .wake = PTHREAD_COND_INITIALIZER,
                            .waiting = &audit->drafts[0],
                            .link = &audit->drafts[1],
                            .failures.value_size = sizeof(struct failures),
                            .window_started_us = clock_steady_us()};
    return audit;
}

void audit_free(struct audit *audit)
{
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
        if (before < WAITING_MAX_BYTES)
            audit_draft_add(audit->waiting, note, patients, now_ms);
        else
            audit->lost++;
    }
    bool hurry = before < HURRY_BYTES && audit->waiting->entries.len >= HURRY_BYTES;
    pthread_mutex_unlock(&audit->lock);
    if (hurry)
        pthread_cond_signal(&audit->wake);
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

void audit_link_begin(struct audit *audit)
{
    if (audit->link->entries.len)
        return;
    pthread_mutex_lock(&audit->lock);
    struct audit_draft *empty = audit->link;
    audit->link = audit->waiting;
    audit->waiting = empty;
    audit->link_held = audit->link->entries.len;
    add_tally(audit, (struct audit_facts){.action = AUDIT_LOST, .author = AUDIT_NOBODY},
              &audit->lost);
    pthread_mutex_unlock(&audit->lock);
}

size_t audit_link_room(struct audit *audit, struct audit_note *note)
{
    size_t room = LINK_OVERHEAD_BYTES + audit->link->entries.len;
    if (!note || note->is_recorded)
        return room;
    return room + audit_entry_room(note, audit_note_patients(note, MOST_WRITTEN_PATIENTS));
}

void audit_link_add(struct audit *audit, struct audit_note *note)
{
    if (!note || note->is_recorded)
        return;
    if (note->facts.action == AUDIT_READ)
        note->facts.action = AUDIT_WRITE;
    audit_draft_add(audit->link, note, audit_note_patients(note, MOST_WRITTEN_PATIENTS),
                    clock_now_ms());
    audit_note_mark_recorded(note);
}

struct bytes audit_link_seal(struct store *store)
{
    struct audit *audit = store->audit;
    struct buffer *entries = &audit->link->entries;
    if (!entries->len)
        return BYTES_NONE;
    audit->sealed =
        audit_head_advance(store->vault, &audit->head, buffer_bytes(entries), &audit->scratch);
    struct key key;
    buffer_add(entries, KEY_BYTES(&audit->sealed.seal));
    audit->change.len = 0;
    audit_link_key(&key, audit->head.position);
    if (store->is_clustered)
        key.data[0] = TABLE_OUTBOX;
    change_encode(&(struct change){key_bytes(&key), buffer_bytes(entries), 0}, &audit->change);
    entries->len -= AUDIT_SEAL_BYTES;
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

/* A note is stored with a job that changes something. This one only brings the anchor up. */
static enum status decide_anchor(void *context, struct txn *txn, struct error *err)
{
    struct audit *audit = context;
    (void)err;
    audit->scratch.len = 0;
    audit_head_write(&audit->head, &audit->scratch);
    json_t *document = json_pack("{ss}", "head", buffer_text(&audit->scratch));
    catalogue_put(txn, ANCHOR_KIND, ANCHOR_NAME, document);
    json_decref(document);
    return ST_OK;
}

enum status audit_announce_bulk(struct store *store, struct error *err)
{
    if (!audit_note_current())
        return ST_OK;
    audit_note_bulk();
    return commit_run(store, decide_anchor, store->audit, err);
}

void audit_sync(struct store *store)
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

enum status audit_read_anchor(struct store *store, struct audit_head *anchor, struct error *err)
{
    json_t *document = NULL;
    *anchor = (struct audit_head){0};
    enum status st = catalogue_get(store, ANCHOR_KIND, ANCHOR_NAME, &document, err);
    if (st == ST_OK && !audit_head_read(json_bytes(json_object_get(document, "head")), anchor))
        st = error_set(err, ST_DAMAGED, "the audit trail's head is malformed");
    json_decref(document);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

/* An anchor is a link behind the job that stores it, so a quiet trail takes one more tick. */
static void tick(struct store *store, bool has_waiting)
{
    struct audit *audit = store->audit;
    struct error err;
    uint64_t end = audit->end;
    if (!has_waiting && !audit->link_held && audit->anchored == end)
        return;
    enum status st = commit_run(store, decide_anchor, audit, &err);
    if (st == ST_OK)
        audit->anchored = end;
    while (st == ST_OK && end - audit->chaptered >= AUDIT_CHAPTER_BYTES && audit->chaptered < end)
        st = audit_chapter_write(store, &audit->chaptered, &err);
    if (st != ST_OK && !audit->is_failing)
        log_message(LOG_WARNING, "the audit trail is behind: %s", err.message);
    audit->is_failing = st != ST_OK;
}

static void *run(void *argument)
{
    struct store *store = argument;
    struct audit *audit = store->audit;
    for (bool is_last = false; !is_last;) {
        pthread_mutex_lock(&audit->lock);
        if (!audit->stopping && (audit->is_failing || audit->waiting->entries.len < HURRY_BYTES))
            thread_wait_ms(&audit->wake, &audit->lock, TICK_MS);
        is_last = audit->stopping;
        if (is_last || clock_steady_us() - audit->window_started_us >= WINDOW_US) {
            tally_failures(audit);
            map_free(&audit->failures);
            audit->window_started_us = clock_steady_us();
        }
        bool has_waiting = audit->waiting->entries.len;
        pthread_mutex_unlock(&audit->lock);
        tick(store, has_waiting);
    }
    tick(store, false);
    return NULL;
}

static enum status find_head(struct store *store, struct error *err)
{
    struct audit *audit = store->audit;
    struct view *view = NULL;
    if (audit_read_anchor(store, &audit->head, err) != ST_OK ||
        view_open(store, HOME_AUDIT, &view, err) != ST_OK)
        return err->status;
    audit->anchored = audit->head.position;
    struct iter *iter = iter_new(view);
    struct key key;
    struct audit_link last;
    struct audit_chapter chapter;
    iter_seek_before(iter, audit_link_key(&key, AUDIT_POSITION_MAX));
    /* If links were cut off, going on from the anchor leaves their gap in the chain for good. */
    if (audit_link_at(iter, &last) && last.head.position > audit->head.position)
        audit->head = last.head;
    audit_chapter_before(iter, AUDIT_POSITION_MAX, &chapter);
    audit->chaptered = chapter.end;
    audit->end = audit->head.position;
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

enum status audit_start(struct store *store, struct error *err)
{
    struct audit *audit = store->audit;
    if (store->is_clustered)
        return ST_OK;
    if (find_head(store, err) != ST_OK) {
        store_stop(store, err); /* no write could have its entry, but reads go on */
        return ST_OK;
    }
    enum status st = thread_start(&audit->thread, "audit", run, store, err);
    audit->has_thread = st == ST_OK;
    return st;
}

void audit_stop(struct store *store)
{
    struct audit *audit = store->audit;
    if (!audit->has_thread)
        return;
    pthread_mutex_lock(&audit->lock);
    audit->stopping = true;
    pthread_cond_signal(&audit->wake);
    pthread_mutex_unlock(&audit->lock);
    pthread_join(audit->thread, NULL);
}
