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
 *   J3  A segment is never appended to after a restart, and one always exists.
 * Threads: one at a time, but for journal_trim.
 */
#ifndef STORE_JOURNAL_H
#define STORE_JOURNAL_H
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

/* Adds changes to the next frame, and claims the disk space for them. Failure, such as a full
 * disk, leaves the journal as it was. */
MUST_CHECK enum status journal_add(struct journal *journal, struct bytes changes,
                                   struct error *err);

/* Only claims the space, so that adding up to `bytes` more to this frame cannot fail. */
MUST_CHECK enum status journal_claim(struct journal *journal, size_t bytes, struct error *err);
size_t journal_pending_bytes(const struct journal *journal);

/* Writes and syncs the frame. After a failure the journal must not be written again. */
MUST_CHECK enum status journal_sync(struct journal *journal, struct error *err);

/* Starts a segment at the next frame. */
MUST_CHECK enum status journal_rotate(struct journal *journal, struct error *err);

/* Removes the segments before the one that starts at `seq`. */
MUST_CHECK enum status journal_trim(struct journal *journal, uint64_t seq, struct error *err);
#endif
