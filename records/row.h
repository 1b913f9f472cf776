/* row.h: one version of a record, as stored.
 *
 *     flags | spelling | body | version | author | written_s | sources | link? | sealed
 *
 * The current version is in TABLE_RECORDS, voided or not, and earlier ones in TABLE_VERSIONS.
 * Versions are numbered from 1 with no gaps. Once stored, only a version's sources and its
 * ROW_WITHDRAWN flag ever change (invariant 4).
 */
#ifndef RECORDS_ROW_H
#define RECORDS_ROW_H
#include "base/arena.h"
#include "base/decoder.h"
#include "schema/record.h"
#include "store/keys.h"
#include "store/vault.h"

enum row_flag {
    ROW_DATE_ONLY = 1,
    ROW_VOIDED = VALUE_UNCOUNTED, /* has no body */
    ROW_HAS_NOTES = 4,            /* its sealed part holds PART_NOTES */
    ROW_LINKED = 8,        /* `link` is where a voided record went, or where this one came from */
    ROW_WITHDRAWN = 16,    /* its imports were undone, or it has moved: sending it here is new */
    ROW_BY_UNDO = 32,      /* of a void: written by an undo */
    ROW_SINCE_2 = 32,      /* of any other version: its record is not one that 1.0.0 stored */
    ROW_MOVED = 64,        /* a void that a move left behind (ingest/write/move.h) */
    ROW_SHARED = 128,      /* with ROW_MOVED: it is folded into a joined hospital's record */
    ROW_SAME_PERSON = 256, /* a correction's void, whose successor has the same identity document */
    ROW_BY_MERGE = 512,    /* an event that a merge made pending; parting leaves it behind */
};

enum { SOURCE_DIRECT = 0 }; /* sent other than in an import, which has its number as its source */

struct row {
    uint32_t flags;
    uint32_t spelling; /* which of the patient's identities it came with */
    struct bytes body; /* PART_BODY */
    uint32_t version;
    uint32_t author; /* caller.h */
    int64_t written_s;
    struct bytes sources; /* those that sent this version */
    struct rowkey link;
    struct bytes sealed; /* a row_secrets; nothing if those are all empty */
};

struct row_secrets {
    struct bytes notes, extra; /* PART_NOTES and PART_EXTRA */
    struct bytes reason;       /* for a correction or a void */
};

/* Reads only flags, spelling and body, which is all that most scans need, and returns the rest.
 * Parts are borrowed from `value`. */
__attribute__((always_inline)) static inline struct decoder row_decode_head(struct bytes value,
                                                                            struct row *row)
{
    enum { SHORT_HEAD_BYTES = 3 };
    struct decoder in = decoder_of(value);
    /* Most often each of the three numbers is one byte. */
    if (value.len >= SHORT_HEAD_BYTES && (value.data[0] | value.data[1] | value.data[2]) < 0x80) {
        row->flags = value.data[0];
        row->spelling = value.data[1];
        decode_bytes(&in, SHORT_HEAD_BYTES);
        row->body = decode_bytes(&in, value.data[2]);
        return in;
    }
    row->flags = (uint32_t)decode_varint(&in);
    row->spelling = (uint32_t)decode_varint(&in);
    row->body = decode_sized(&in);
    return in;
}

/* False if `value` is malformed. Parts are borrowed from it. */
MUST_CHECK bool row_decode(struct bytes value, struct row *row);
void row_encode(const struct row *row, struct buffer *out);

/* A list of sources is a varint for each. A changed one is held by `arena`, and any other is the
 * one that was given. */
bool sources_hold(struct bytes sources, uint64_t source);
struct bytes sources_with(struct bytes sources, uint64_t source, struct arena *arena);
struct bytes sources_without(struct bytes sources, uint64_t source, struct arena *arena);

static inline bool row_has_source(const struct row *row, uint64_t source)
{
    return sources_hold(row->sources, source);
}

/* Sets `row->sealed`, held by `arena`, and ROW_HAS_NOTES. */
void row_seal(struct vault *vault, const struct rowkey *key, const struct row_secrets *secrets,
              struct arena *arena, struct row *row);

/* The secrets are held by `arena`. */
MUST_CHECK enum status row_unseal(struct vault *vault, const struct rowkey *key,
                                  const struct row *row, struct arena *arena,
                                  struct row_secrets *secrets, struct error *err);
#endif
