/* journal.h: the changes that are acknowledged but may not be in their shards' files yet.
 *
 * A segment is a file under journal/, named for the sequence number of its first frame.
 *
 *     segment: checksum 8 | "SFJL" | format 4 | first sequence 8 | salt 8 | frames | zeros
 *     frame:   checksum 8 | sequence 8 | length 4 | changes (change.h)
 *
 *   J1  One frame is written for each sync, so only the last can be torn.
 *   J2  An empty frame follows the last synced one, until the next overwrites it. So a bad frame
 *       with any later one behind it was acknowledged, and is damage, not a torn tail.
 *   J3  A segment always exists. After a restart it is appended to only if the disk is full, and
 *       only once all that follows its last frame has been zeroed.
 *   J4  The file `reserve` holds room, and becomes the next segment when the disk is full. Ordinary
 *       changes are then refused until there is a new one.
 * Threads: one at a time, but for journal_trim and journal_is_full.
 */
#ifndef STORE_ENGINE_JOURNAL_H
#define STORE_ENGINE_JOURNAL_H
#include "base/bytes.h"
#include "base/error.h"

struct journal;

MUST_CHECK enum status journal_create(const char *folder, struct error *err);

typedef enum status (*journal_replay)(void *context, uint64_t seq, struct bytes changes,
                                      struct error *err);

/* Passes every whole frame to `replay`, in order, and makes sure that they are on the disk. */
MUST_CHECK enum status journal_open(const char *folder, journal_replay replay, void *context,
                                    struct journal **journal, struct error *err);
void journal_close(struct journal *journal);

uint64_t journal_first_seq(const struct journal *journal); /* as it was opened */
uint64_t journal_next_seq(const struct journal *journal);

/* How much of the reserve a claim may use. */
enum journal_priority {
    JOURNAL_ORDINARY, /* none */
    JOURNAL_NOTES,    /* three quarters */
    JOURNAL_URGENT,   /* all */
};

/* Claims disk space, so that adding up to `bytes` more to the next frame cannot fail. Failure,
 * such as a full disk, leaves that frame as it was. */
MUST_CHECK enum status journal_claim(struct journal *journal, size_t bytes,
                                     enum journal_priority priority, struct error *err);

/* Adds changes, whose space has been claimed, to the next frame. */
MUST_CHECK enum status journal_add(struct journal *journal, struct bytes changes,
                                   struct error *err);
size_t journal_pending_bytes(const struct journal *journal);

/* True from when a claim meets a full disk until journal_find_room succeeds. */
bool journal_is_full(const struct journal *journal);
MUST_CHECK enum status journal_find_room(struct journal *journal, struct error *err);

/* Writes and syncs the frame. After a failure the journal must not be written again. */
MUST_CHECK enum status journal_sync(struct journal *journal, struct error *err);

/* Starts a segment at the next frame, unless this one holds all that is left of the reserve. */
MUST_CHECK enum status journal_rotate(struct journal *journal, struct error *err);

/* Removes the segments before the one that starts at `seq`. */
MUST_CHECK enum status journal_trim(struct journal *journal, uint64_t seq, struct error *err);
#endif
