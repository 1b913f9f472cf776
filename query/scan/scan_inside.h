/* scan_inside.h: what cluster/scatter/ needs of a scan that it runs for another node. */
#ifndef QUERY_SCAN_SCAN_INSIDE_H
#define QUERY_SCAN_SCAN_INSIDE_H
#include "query/scan/explain.h"

const struct filter *scan_filter(const struct scan *scan);
struct explanation scan_explanation(const struct scan *scan);
const struct rowkey *scan_last_key(const struct scan *scan); /* pulled or skipped */
bool scan_has_shared(const struct scan *scan); /* it has read another hospital's record */

/* At most that many rows will be pulled, so a sort need keep no more. */
void scan_expect(struct scan *scan, uint64_t most_rows);

/* For a sorted scan with a snapshot, just resumed: it is to give only rows named by these calls,
 * which come in order of position, and only if they are here and still pass. */
MUST_CHECK enum status scan_confine(struct scan *scan, struct bytes position,
                                    const struct rowkey *key, struct error *err);
#endif
