/* codec.h: a record's fields as stored bytes.
 *
 * A record is stored in parts, because they live in different places. The encoding is canonical:
 * two parts of one dataset hold the same values exactly when they are the same bytes. A part with
 * no field present is no bytes at all. Item, hospital and time are in the rowkey, not in a part.
 */
#ifndef SCHEMA_CODEC_H
#define SCHEMA_CODEC_H
#include "base/buffer.h"
#include "schema/record.h"

enum record_part {
    PART_IDENTITY, /* FIELD_ID_TYPE to FIELD_RECORD_NUMBER; the same bytes under every dataset */
    PART_BODY,     /* coded and measured values, drugs and doctors */
    PART_NOTES,    /* the item's own sealed fields */
    PART_EXTRA,    /* FIELD_EXTRA */
    PART_COUNT,
};

/* Appends that part of `record` to `out`. */
void codec_encode(const struct record *record, enum record_part part, struct buffer *out);

/* Appends a card: the PART_IDENTITY of a patient who is registered without a record. Unlike any
 * other it holds the sex, which `patient` must have, and perhaps the birth date. */
void codec_encode_card(const struct record *patient, struct buffer *out);

/* Adds a part's fields to `record`, whose dataset must be set (for PART_IDENTITY it may be NULL).
 * With `wanted`, it may leave out any field that is not in it, and is quicker the fewer are. Texts
 * are borrowed from `encoded`. False if the bytes are malformed. */
MUST_CHECK bool codec_decode(struct bytes encoded, enum record_part part,
                             const struct field_set *wanted, struct record *record);

/* Where the wanted fields lie in any body that has the same fields present. */
struct body_shape {
    uint64_t start; /* the bytes that say which those are */
    const struct field_set *wanted;
    const struct dataset *dataset;
    struct field_set taken;
    bool is_quick; /* it is well formed, and no text is wanted */
    uint8_t heads_at, tails_at;
    struct shape_field {
        uint8_t at;          /* its head; 0 unless it is taken */
        uint8_t plain_below; /* a lower head is itself the value, and a valid one */
    } fields[FIELD_LIMIT];
};

/* The shapes of earlier bodies, for a reader of a few numbers from each of many. While it is in
 * use, an address of `wanted` must stand for one set, of one dataset. Start with a zeroed one.
 * Threads: one at a time. */
struct codec_memo {
    size_t bodies;
    struct body_shape *shapes;
};

void codec_memo_free(struct codec_memo *memo);

/* A PART_BODY whose numbers are read only as they are asked for. */
struct body {
    struct bytes encoded;
    const struct body_shape *shape;
    bool is_malformed; /* in a number that was asked for */
};

/* False if the body must go to codec_decode instead. It lasts until the memo opens another. */
MUST_CHECK bool codec_open_body(struct codec_memo *memo, const struct dataset *dataset,
                                struct bytes encoded, const struct field_set *wanted,
                                struct body *body);

/* Gives `absent` too for a field that was not wanted. */
int64_t codec_body_number(struct body *body, unsigned field, int64_t absent);

/* As codec_decode of PART_BODY, by way of the memo. */
MUST_CHECK bool codec_decode_body(struct codec_memo *memo, struct bytes encoded,
                                  const struct field_set *wanted, struct record *record);

/* Appends the bytes that say who the patient is, whichever way the document was written: one form
 * for all the types that carry a resident ID number, and the issuer with a local identifier. */
void codec_encode_document(const struct record *record, struct buffer *out);
#endif
