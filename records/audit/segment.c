#include "records/audit/segment.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/commit.h"

enum { SPAN = 1, FIRST_PART, PARTS = 64, PART_BYTES = 512, PROBES = 4, PROBE_BITS = 12 };
enum { SPAN_BYTES = 24 };
enum { SEED_PATIENT, SEED_AUTHOR, SEED_ACTION, SEED_BULK };

struct built_segment {
    struct audit_segment segment;
    uint8_t span[SPAN_BYTES];
    uint8_t parts[PARTS][PART_BYTES];
};

static uint64_t term_of_number(uint32_t number, uint64_t seed)
{
    uint32_t stored = htobe32(number);
    return bytes_hash(KEY_BYTES(&stored), seed);
}

static uint64_t term_of_patient(struct bytes patients, size_t at)
{
    return bytes_hash(bytes_at(patients.data + at, PATIENT_BYTES), SEED_PATIENT);
}

static size_t part_of(uint64_t term)
{
    return (term >> PROBES * PROBE_BITS) % PARTS;
}

static size_t bit_of(uint64_t term, size_t probe)
{
    return (term >> probe * PROBE_BITS) % (8 * (size_t)PART_BYTES);
}

static struct bytes key_of(struct key *key, size_t section, uint64_t end)
{
    key_start(key, TABLE_AUDIT);
    key_add_be(key, section, 1);
    key_add_be(key, end, AUDIT_POSITION_BYTES);
    return key_bytes(key);
}

bool audit_segment_before(struct iter *iter, uint64_t position, struct audit_segment *segment)
{
    struct key key;
    *segment = (struct audit_segment){0};
    iter_seek_before(iter, key_of(&key, SPAN, position + 1));
    if (!iter_within(iter, bytes_at(key.data, 2)))
        return false;
    const uint8_t *span = iter->value.data;
    if (iter->key.len != key.len || iter->value.len != SPAN_BYTES ||
        be_get(span, 8) >= be_get(iter->key.data + 2, AUDIT_POSITION_BYTES))
        return view_damaged(iter->view, "a segment of the audit trail");
    *segment =
        (struct audit_segment){be_get(span, 8), be_get(iter->key.data + 2, AUDIT_POSITION_BYTES),
                               (int64_t)be_get(span + 8, 8), (int64_t)be_get(span + 16, 8)};
    return true;
}

static bool may_hold(struct iter *iter, const struct audit_segment *segment, uint64_t term)
{
    struct key key;
    if (!iter_find(iter, key_of(&key, FIRST_PART + part_of(term), segment->end)) ||
        iter->value.len != PART_BYTES)
        return view_damaged(iter->view, "a segment of the audit trail");
    for (size_t probe = 0; probe < PROBES; probe++)
        if (!(iter->value.data[bit_of(term, probe) / 8] >> bit_of(term, probe) % 8 & 1))
            return false;
    return true;
}

bool audit_segment_may_match(struct iter *iter, const struct audit_segment *segment,
                             const struct audit_query *query)
{
    if (segment->latest_ms < query->from_ms || segment->earliest_ms > query->to_ms)
        return false;
    bool may_name = !query->patients.len ||
                    (!query->without_bulk && may_hold(iter, segment, term_of_number(0, SEED_BULK)));
    for (size_t at = 0; !may_name && at < query->patients.len; at += PATIENT_BYTES)
        may_name = may_hold(iter, segment, term_of_patient(query->patients, at));
    return may_name &&
           (!query->has_author ||
            may_hold(iter, segment, term_of_number(query->author, SEED_AUTHOR))) &&
           (!query->has_action ||
            may_hold(iter, segment, term_of_number(query->action, SEED_ACTION)));
}

static void add_term(struct built_segment *built, uint64_t term)
{
    for (size_t probe = 0; probe < PROBES; probe++)
        built->parts[part_of(term)][bit_of(term, probe) / 8] |=
            (uint8_t)(1 << bit_of(term, probe) % 8);
}

static void add_entry(struct built_segment *built, const struct audit_entry *entry)
{
    built->segment.earliest_ms = MIN(built->segment.earliest_ms, entry->time_ms);
    built->segment.latest_ms = MAX(built->segment.latest_ms, entry->time_ms);
    add_term(built, term_of_number(entry->facts.author, SEED_AUTHOR));
    add_term(built, term_of_number(entry->facts.action, SEED_ACTION));
    if (entry->facts.bulk)
        add_term(built, term_of_number(0, SEED_BULK));
    for (size_t at = 0; at < entry->patients.len; at += PATIENT_BYTES)
        add_term(built, term_of_patient(entry->patients, at));
}

static void build(struct iter *iter, uint64_t start, struct built_segment *built)
{
    struct audit_segment *segment = &built->segment;
    *segment = (struct audit_segment){start, start, INT64_MAX, INT64_MIN};
    memset(built->parts, 0, sizeof built->parts);
    struct key key;
    struct audit_link link;
    for (iter_seek(iter, audit_link_key(&key, start));
         segment->end - start < AUDIT_SEGMENT_BYTES && audit_link_at(iter, &link);
         iter_next(iter)) {
        for (struct audit_entry entry; audit_link_next(&link, &entry);)
            add_entry(built, &entry);
        segment->end = link.head.position;
    }
    if (segment->end - start < AUDIT_SEGMENT_BYTES)
        view_damaged(iter->view, "the audit trail, which is cut short,");
    be_put(built->span, start, 8);
    be_put(built->span + 8, (uint64_t)segment->earliest_ms, 8);
    be_put(built->span + 16, (uint64_t)segment->latest_ms, 8);
}

static struct bytes value_of(const struct built_segment *built, size_t section)
{
    return section == SPAN ? KEY_BYTES(&built->span)
                           : KEY_BYTES(&built->parts[section - FIRST_PART]);
}

static enum status decide_segment(void *context, struct txn *txn, struct error *err)
{
    const struct built_segment *built = context;
    struct key key;
    (void)err;
    for (size_t section = SPAN; section < FIRST_PART + PARTS; section++)
        txn_put(txn, key_of(&key, section, built->segment.end), value_of(built, section));
    return ST_OK;
}

enum status audit_segments_catch_up(struct store *store, uint64_t end, struct error *err)
{
    for (;;) {
        struct iter *iter = NULL;
        struct audit_segment last;
        if (iter_open(store, HOME_AUDIT, &iter, err) != ST_OK)
            return err->status;
        audit_segment_before(iter, AUDIT_POSITION_MAX, &last);
        if (last.end + AUDIT_SEGMENT_BYTES > end)
            return iter_close(iter, err);
        struct built_segment *built = mem_alloc(sizeof *built);
        build(iter, last.end, built);
        enum status st = iter_close(iter, err);
        if (st == ST_OK)
            st = commit_run(store, decide_segment, built, err);
        free(built);
        if (st != ST_OK)
            return st;
    }
}

void audit_segments_verify(struct iter *iter)
{
    struct built_segment *built = mem_alloc(sizeof *built);
    struct audit_segment segment;
    uint64_t end = AUDIT_POSITION_MAX;
    bool sound = true;
    for (; sound && audit_segment_before(iter, end, &segment); end = segment.start) {
        build(iter, segment.start, built);
        sound =
            built->segment.end == segment.end && (end == segment.end || end == AUDIT_POSITION_MAX);
        struct key key;
        for (size_t section = SPAN; sound && section < FIRST_PART + PARTS; section++)
            sound = iter_find(iter, key_of(&key, section, segment.end)) &&
                    bytes_equal(iter->value, value_of(built, section));
    }
    if (!sound || (end && end != AUDIT_POSITION_MAX))
        view_damaged(iter->view, "a segment of the audit trail");
    free(built);
}
