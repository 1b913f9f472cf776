/* position.h: a row's place in a query's order, as bytes that sort (invariant 6).
 *
 *     its sort columns | time 6, inverted | patient | hospital | item | ordinal
 *
 * What follows the columns is its tail, which is inverted for oldest first.
 */
#ifndef QUERY_SCAN_POSITION_H
#define QUERY_SCAN_POSITION_H
#include "query/scan/loader.h"

void position_add(const struct filter *filter, const struct scan_row *row, struct buffer *out);

/* Writes ROWKEY_BYTES. */
void position_put_tail(const struct filter *filter, const struct rowkey *key, uint8_t *out);

/* What is kept of a row while its position is being sorted, for this process alone. Encoding
 * empties `out` first. A bare rowkey decodes too, and the value is borrowed from `encoded`. */
void found_encode(const struct found *found, bool key_only, struct buffer *out);
struct found found_decode(struct bytes encoded);
#endif
