/* trail.h: adding to the audit trail. README.md, beside this file, has the whole design.
 * Threads: any, but for the writer's calls. */
#ifndef STORE_AUDIT_TRAIL_H
#define STORE_AUDIT_TRAIL_H
#include "store/audit/link.h"

/* Makes an entry of whatever the note has gathered since its last. It is synced within a second.
 * It never fails or waits: while the journal has no room, entries are held in memory. */
void audit_record(struct store *store, struct audit_note *note);

/* For work that changes records outside the journal, or on other threads: makes the current note a
 * bulk one, and returns once its entry is durable. */
MUST_CHECK enum status audit_announce_bulk(struct store *store, struct error *err);

/* Stores the entries that are waiting, if the store can take them; in a cluster, those of every
 * node that is up. It fails only if the trail's owner is out of reach. */
MUST_CHECK enum status audit_sync(struct store *store, struct error *err);

/* The store's own. Start once the writer runs; stop before it stops, and free after. */
struct audit *audit_new(void);
MUST_CHECK enum status audit_start(struct store *store, struct error *err);
void audit_stop(struct store *store);
void audit_free(struct audit *audit);

/* The writer's. A group's link starts with the entries that are waiting, if it can claim journal
 * space for them. A job claims audit_link_room beside its changes, then adds its note, which may be
 * NULL. */
void audit_link_begin(struct store *store);
size_t audit_link_room(struct audit *audit, struct audit_note *note);
void audit_link_add(struct audit *audit, struct audit_note *note);

/* The same two for a job whose changes go to a stream, which has a draft of its own (outbox.h). */
size_t audit_write_room(struct audit_note *note);
void audit_write_add(struct audit_draft *draft, struct audit_note *note);
struct outbox *audit_outbox(struct audit *audit);

/* The link as a change, borrowed, or nothing. Unless it is kept, it is the next group's too. */
struct bytes audit_link_seal(struct store *store);
void audit_link_keep(struct audit *audit);
#endif
