/* compound.h: the workbook inside the container of an .xls file (a compound file, MS-CFB). */
#ifndef INGEST_READERS_EXCEL_COMPOUND_H
#define INGEST_READERS_EXCEL_COMPOUND_H
#include "base/buffer.h"

/* Fills the empty `out` with the workbook's records. False if there are none, or on damage. */
MUST_CHECK bool compound_read_workbook(struct bytes file, struct buffer *out);

/* A little-endian integer of up to 8 bytes; 0 if it does not lie within `b`. */
static inline uint64_t little_endian_at(struct bytes b, size_t offset, size_t width)
{
    uint64_t number = 0;
    if (offset < b.len && width <= b.len - offset)
        memcpy(&number, b.data + offset, width);
    return le64toh(number);
}
#endif
