#include "store/audit/chapter.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/commit.h"

enum { SPAN = 1, FIRST_PART, PARTS = 64, PART_BYTES = 512, PROBES = 4, PROBE_BITS = 12 };
enum { SPAN_BYTES = 24 };
enum { SEED_PATIENT, SEED_AUTHOR, SEED_ACTION, SEED_BULK };

struct built {
    struct audit_chapter chapter;
    uint8_t span[SPAN_BYTES];
    uint8_t parts[PARTS][PART_BYTES];
};

static uint64_t term_of_number(uint32_t number, uint64_t seed)
{
    uint32_t stored = htobe32(number);
    return bytes_hash(KEY_BYTES(&stored), seed);
}

uint64_t audit_term_of_patient(const struct patient_key *patient)
{
    return bytes_hash(KEY_BYTES(patient), SEED_PATIENT);
}

uint64_t audit_term_of_author(uint32_t author)
{
    return term_of_number(author, SEED_AUTHOR);
}

uint64_t audit_term_of_action(enum audit_action action)
{
    return term_of_number(action, SEED_ACTION);
}

uint64_t audit_term_of_bulk(void)
{
    return term_of_number(0, SEED_BULK);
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

bool audit_chapter_before(struct iter *iter, uint64_t position, struct audit_chapter *chapter)
{
    struct key key;
    *chapter = (struct audit_chapter){0};
    iter_seek_before(iter, key_of(&key, SPAN, position + 1));
    if (!iter_within(iter, bytes_at(key.data, 2)))
        return false;
    const uint8_t *span = iter->value.data;
    if (iter->key.len != key.len || iter->value.len != SPAN_BYTES ||
        be_get(span, 8) >= be_get(iter->key.data + 2, AUDIT_POSITION_BYTES))
        return view_damaged(iter->view, "a chapter of the audit trail");
    *chapter =
        (struct audit_chapter){be_get(span, 8), be_get(iter->key.data + 2, AUDIT_POSITION_BYTES),
                               (int64_t)be_get(span + 8, 8), (int64_t)be_get(span + 16, 8)};
    return true;
}

bool audit_chapter_may_hold(struct iter *iter, const struct audit_chapter *chapter, uint64_t term)
{
    struct key key;
    if (!iter_find(iter, key_of(&key, FIRST_PART + part_of(term), chapter->end)) ||
        iter->value.len != PART_BYTES)
        return view_damaged(iter->view, "a chapter of the audit trail");
    for (size_t probe = 0; probe < PROBES; probe++)
        if (!(iter->value.data[bit_of(term, probe) / 8] >> bit_of(term, probe) % 8 & 1))
            return false;
    return true;
}

static void add_term(struct built *built, uint64_t term)
{
    for (size_t probe = 0; probe < PROBES; probe++)
        built->parts[part_of(term)][bit_of(term, probe) / 8] |=
            (uint8_t)(1 << bit_of(term, probe) % 8);
}

static void add_entry(struct built *built, const struct audit_entry *entry)
{
    built->chapter.earliest_ms = MIN(built->chapter.earliest_ms, entry->time_ms);
    built->chapter.latest_ms = MAX(built->chapter.latest_ms, entry->time_ms);
    add_term(built, audit_term_of_author(entry->facts.author));
    add_term(built, audit_term_of_action(entry->facts.action));
    if (entry->facts.bulk)
        add_term(built, audit_term_of_bulk());
    for (size_t at = 0; at < entry->patients.len; at += PATIENT_BYTES)
        add_term(built,
                 audit_term_of_patient((const struct patient_key *)(entry->patients.data + at)));
}

static void build(struct iter *iter, uint64_t start, struct built *built)
{
    struct audit_chapter *chapter = &built->chapter;
    *chapter = (struct audit_chapter){start, start, INT64_MAX, INT64_MIN};
    memset(built->parts, 0, sizeof built->parts);
    struct key key;
    struct audit_link link;
    for (iter_seek(iter, audit_link_key(&key, start));
         chapter->end - start < AUDIT_CHAPTER_BYTES && audit_link_at(iter, &link);
         iter_next(iter)) {
        for (struct audit_entry entry; audit_link_next(&link, &entry);)
            add_entry(built, &entry);
        chapter->end = link.head.position;
    }
    if (chapter->end - start < AUDIT_CHAPTER_BYTES)
        view_damaged(iter->view, "the audit trail, which is cut short,");
    be_put(built->span, start, 8);
    be_put(built->span + 8, (uint64_t)chapter->earliest_ms, 8);
    be_put(built->span + 16, (uint64_t)chapter->latest_ms, 8);
}

static struct bytes value_of(const struct built *built, size_t section)
{
    return section == SPAN ? KEY_BYTES(&built->span)
                           : KEY_BYTES(&built->parts[section - FIRST_PART]);
}

static enum status decide_chapter(void *context, struct txn *txn, struct error *err)
{
    const struct built *built = context;
    struct key key;
    (void)err;
    for (size_t section = SPAN; section < FIRST_PART + PARTS; section++)
        txn_put(txn, key_of(&key, section, built->chapter.end), value_of(built, section));
    return ST_OK;
}

static enum status write_chapter(struct store *store, uint64_t *start, struct error *err)
{
    struct view *view = NULL;
    if (view_open(store, HOME_AUDIT, &view, err) != ST_OK)
        return err->status;
    struct built *built = mem_alloc(sizeof *built);
    struct iter *iter = iter_new(view);
    build(iter, *start, built);
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    if (st == ST_OK && (st = commit_run(store, decide_chapter, built, err)) == ST_OK)
        *start = built->chapter.end;
    free(built);
    return st;
}

enum status audit_chapters_catch_up(struct store *store, uint64_t *start, uint64_t end,
                                    struct error *err)
{
    enum status st = ST_OK;
    while (st == ST_OK && *start + AUDIT_CHAPTER_BYTES <= end)
        st = write_chapter(store, start, err);
    return st;
}

void audit_chapters_verify(struct view *view)
{
    struct built *built = mem_alloc(sizeof *built);
    struct iter *iter = iter_new(view);
    struct audit_chapter chapter;
    uint64_t end = AUDIT_POSITION_MAX;
    bool sound = true;
    for (; sound && audit_chapter_before(iter, end, &chapter); end = chapter.start) {
        build(iter, chapter.start, built);
        sound =
            built->chapter.end == chapter.end && (end == chapter.end || end == AUDIT_POSITION_MAX);
        struct key key;
        for (size_t section = SPAN; sound && section < FIRST_PART + PARTS; section++)
            sound = iter_find(iter, key_of(&key, section, chapter.end)) &&
                    bytes_equal(iter->value, value_of(built, section));
    }
    if (!sound || (end && end != AUDIT_POSITION_MAX))
        view_damaged(view, "a chapter of the audit trail");
    iter_free(iter);
    free(built);
}
