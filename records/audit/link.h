/* link.h: one link of the audit trail's chain, which is many entries in one stored value.
 *
 *     key:    TABLE_AUDIT | 0 | position 6
 *     value:  entries | seal 16
 *     entry:  action and flags | time, less the last entry's | author + 1 | route | count |
 *             status? | import? | account? | IPv4 address 4? | IPv6 address 16? | patients, sized
 *
 * Numbers are varints. A route is its number within the link, or 0 and its text. A position counts
 * the bytes of all earlier entries. The seal is a keyed hash of the last link's seal, the position
 * and the entries.
 */
#ifndef RECORDS_AUDIT_LINK_H
#define RECORDS_AUDIT_LINK_H
#include "base/decoder.h"
#include "records/audit/note.h"
#include "store/vault.h"
#include "store/view.h"

enum { AUDIT_SEAL_BYTES = 16, AUDIT_POSITION_BYTES = 6, AUDIT_LINK_ROUTES = 32 };
#define AUDIT_POSITION_MAX (((uint64_t)1 << 48) - 2)

/* The end of the chain at some moment, which vouches for all before it. Zeroed at first. */
struct audit_head {
    uint64_t position;
    uint8_t seal[AUDIT_SEAL_BYTES];
};

/* As text it is hexadecimal. */
void audit_head_write(const struct audit_head *head, struct buffer *out);
MUST_CHECK bool audit_head_read(struct bytes text, struct audit_head *head);

/* The head after a link of those entries. */
struct audit_head audit_head_advance(struct vault *vault, const struct audit_head *head,
                                     struct bytes entries, struct buffer *scratch);

/* A link being written. A zeroed one is empty. */
struct audit_draft {
    struct buffer entries;
    int64_t time_ms;
    struct audit_route {
        const char *method, *pattern; /* a note's, which are static */
        struct bytes text;            /* or else a stored entry's */
    } routes[AUDIT_LINK_ROUTES];
    size_t route_count;
};

void audit_draft_add(struct audit_draft *draft, const struct audit_note *note,
                     struct bytes patients, int64_t time_ms);
void audit_draft_clear(struct audit_draft *draft);

/* At least what audit_draft_add would append. */
size_t audit_entry_room(const struct audit_note *note, struct bytes patients);

struct bytes audit_link_key(struct key *key, uint64_t position);

/* Its bytes are borrowed from the link. */
struct audit_entry {
    uint64_t position;
    int64_t time_ms;
    struct audit_facts facts;
    struct bytes route;    /* as "GET /v1/records/{id}" */
    struct bytes patients; /* their keys, one after another */
};

/* Its route is borrowed until the draft is cleared. */
void audit_draft_copy(struct audit_draft *draft, const struct audit_entry *entry);

/* A stored link being read. Its bytes are borrowed from the iterator. */
struct audit_link {
    struct view *view;
    uint64_t position;
    struct bytes entries;
    struct audit_head head; /* after it, as it claims */

    struct decoder in;
    int64_t time_ms;
    struct bytes routes[AUDIT_LINK_ROUTES];
    size_t route_count;
};

/* Each is false at the end, or if what it reads is malformed, which fails the view. */
bool audit_link_at(const struct iter *iter, struct audit_link *link);
bool audit_link_next(struct audit_link *link, struct audit_entry *entry);
#endif
