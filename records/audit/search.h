/* search.h: reading the audit trail, and proving it whole. Both first store what is waiting. */
#ifndef RECORDS_AUDIT_SEARCH_H
#define RECORDS_AUDIT_SEARCH_H
#include <stdatomic.h>

#include "records/audit/link.h"

struct audit_query {
    bool has_author, has_action;
    struct bytes patients; /* keys, of which an entry must name one unless it is bulk; or nothing */
    uint32_t author;
    enum audit_action action;
    bool without_bulk;
    int64_t from_ms, to_ms; /* both inclusive */
    uint64_t before;        /* a position; AUDIT_POSITION_MAX for the whole trail */
    int64_t deadline_us;
};

/* Returns whether it wants more. */
typedef bool (*audit_visit)(void *context, const struct audit_entry *entry);

/* Newest first. */
MUST_CHECK enum status audit_search(struct store *store, const struct audit_query *query,
                                    audit_visit visit, void *context, struct error *err);

struct audit_proof {
    uint64_t entries;
    struct audit_head head;
};

/* ST_DAMAGED if an entry was changed, added, moved or removed, or if the chain does not pass
 * through the anchor and through `known`, an earlier head that may be NULL. */
MUST_CHECK enum status audit_verify(struct store *store, const struct audit_head *known,
                                    const atomic_bool *give_up, struct audit_proof *proof,
                                    struct error *err);
#endif
