#include "records/audit/search.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "records/audit/anchor.h"
#include "records/audit/segment.h"
#include "records/audit/trail.h"

struct search {
    const struct audit_query *query;
    audit_visit visit;
    void *context;
    struct iter *iter;
    struct audit_entry *found; /* in one link */
    size_t found_capacity;
    struct buffer starts; /* of one segment's links that hold a match, as uint64_t */
};

static bool names_any(const struct audit_entry *entry, struct bytes patients)
{
    for (size_t at = 0; at < entry->patients.len; at += PATIENT_BYTES)
        for (size_t wanted = 0; wanted < patients.len; wanted += PATIENT_BYTES)
            if (!memcmp(entry->patients.data + at, patients.data + wanted, PATIENT_BYTES))
                return true;
    return false;
}

static bool next_match(const struct audit_query *query, struct audit_link *link,
                       struct audit_entry *entry)
{
    const struct audit_facts *facts = &entry->facts;
    while (audit_link_next(link, entry) && entry->position < query->before)
        if (entry->time_ms >= query->from_ms && entry->time_ms <= query->to_ms &&
            (!query->has_author || facts->author == query->author) &&
            (!query->has_action || facts->action == query->action) &&
            (facts->bulk ? !query->without_bulk
                         : !query->patients.len || names_any(entry, query->patients)))
            return true;
    return false;
}

/* These two return whether more is wanted. */
static bool visit_link(struct search *search, uint64_t position)
{
    struct key key;
    struct audit_link link;
    if (!iter_find(search->iter, audit_link_key(&key, position)) ||
        !audit_link_at(search->iter, &link))
        return false;
    size_t count = 0;
    for (struct audit_entry entry; next_match(search->query, &link, &entry);) {
        search->found = mem_grow(search->found, count, &search->found_capacity, sizeof entry);
        search->found[count++] = entry;
    }
    while (count)
        if (!search->visit(search->context, &search->found[--count]))
            return false;
    return true;
}

/* Going forwards is the cheap way, so it lists the links first. */
static bool visit_span(struct search *search, uint64_t start, uint64_t end)
{
    struct key key;
    struct audit_link link;
    struct audit_entry entry;
    search->starts.len = 0;
    for (iter_seek(search->iter, audit_link_key(&key, start));
         audit_link_at(search->iter, &link) && link.position < end; iter_next(search->iter))
        if (next_match(search->query, &link, &entry))
            buffer_add(&search->starts, KEY_BYTES(&link.position));
    struct error damage;
    if (view_status(search->iter->view, &damage) != ST_OK)
        return false;
    for (size_t i = search->starts.len / sizeof(uint64_t); i--;)
        if (!visit_link(search, ((const uint64_t *)search->starts.data)[i]))
            return false;
    return true;
}

enum status audit_search(struct store *store, const struct audit_query *query, audit_visit visit,
                         void *context, struct error *err)
{
    struct iter *iter = NULL;
    if (audit_sync(store, err) != ST_OK || iter_open(store, HOME_AUDIT, &iter, err) != ST_OK)
        return err->status;
    struct search search = {query, visit, context, .iter = iter};
    struct audit_segment segment;
    bool has_segment = audit_segment_before(iter, query->before, &segment);
    bool wants_more = visit_span(&search, segment.end, query->before);
    while (wants_more && has_segment && clock_steady_us() < query->deadline_us) {
        if (audit_segment_may_match(iter, &segment, query))
            wants_more = visit_span(&search, segment.start, segment.end);
        has_segment = audit_segment_before(iter, segment.start, &segment);
    }
    free(search.found);
    buffer_free(&search.starts);
    enum status st = iter_close(iter, err);
    if (st != ST_OK || !wants_more || !has_segment)
        return st;
    error_set(err, ST_DEADLINE, "the search took too long");
    return error_hint(err, "Narrow it with from and to.");
}

static bool heads_equal(const struct audit_head *a, const struct audit_head *b)
{
    return a->position == b->position && !memcmp(a->seal, b->seal, sizeof a->seal);
}

/* Stops where the chain breaks. `*missed` has a bit left for each of `passed` that it never met. */
static bool follow_chain(struct vault *vault, struct iter *iter, const struct audit_head passed[2],
                         unsigned *missed, const atomic_bool *give_up, struct audit_proof *proof)
{
    struct buffer scratch = {0};
    struct audit_link link;
    bool whole = true;
    struct key first;
    for (iter_seek(iter, audit_link_key(&first, 0)); !*give_up; iter_next(iter)) {
        for (unsigned i = 0; i < 2; i++)
            *missed &= ~((unsigned)heads_equal(&passed[i], &proof->head) << i);
        if (!audit_link_at(iter, &link))
            break;
        struct audit_head next = audit_head_advance(vault, &proof->head, link.entries, &scratch);
        if (!(whole = heads_equal(&next, &link.head)))
            break;
        proof->head = next;
        for (struct audit_entry entry; audit_link_next(&link, &entry);)
            proof->entries++;
    }
    buffer_free(&scratch);
    return whole;
}

enum status audit_verify(struct store *store, const struct audit_head *known,
                         const atomic_bool *give_up, struct audit_proof *proof, struct error *err)
{
    enum { ANCHOR = 1, KNOWN = 2 };
    struct audit_head passed[2] = {{0}, known ? *known : (struct audit_head){0}};
    struct iter *iter = NULL;
    *proof = (struct audit_proof){0};
    if (audit_sync(store, err) != ST_OK || audit_read_anchor(store, &passed[0], err) != ST_OK ||
        iter_open(store, HOME_AUDIT, &iter, err) != ST_OK)
        return err->status;
    unsigned missed = ANCHOR | KNOWN;
    bool whole = follow_chain(store_vault(store), iter, passed, &missed, give_up, proof);
    if (whole && !missed && !*give_up)
        audit_segments_verify(iter);
    enum status st = iter_close(iter, err);
    if (st != ST_OK)
        return st;
    if (*give_up)
        return error_set(err, ST_BUSY, "the server is stopping");
    if (!whole || missed & ANCHOR)
        return error_set(err, ST_DAMAGED, "the audit trail was %s after %" PRIu64 " entries",
                         whole ? "cut off" : "altered or cut", proof->entries);
    if (missed)
        return error_set(err, ST_DAMAGED, "the audit trail does not hold the head that was given");
    return ST_OK;
}
