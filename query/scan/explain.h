/* explain.h: what a scan has done, noted as it does it. */
#ifndef QUERY_SCAN_EXPLAIN_H
#define QUERY_SCAN_EXPLAIN_H
#include "base/decoder.h"
#include "query/scan/loader.h"
#include "query/scan/plan.h"

/* A zeroed one has read nothing. */
struct explanation {
    struct scan_tally tally;
    bool ranged, searched, merged, looked_up, intersected, scanned, sorted;
    const char *indexes[INDEXES_MAX + 2];
    size_t index_count;
};

void explain_order(struct explanation *explanation, const struct plan *plan);
void explain_parts(struct explanation *explanation, const struct plan *plan);
void explain_tally(struct explanation *explanation, const struct scan_tally *tally);
void explain_write(const struct explanation *explanation, struct buffer *out);

/* For another node:  a bit for each way taken | shared | entries | records | each index, sized */
void explain_encode(const struct explanation *explanation, struct buffer *out);

/* Adds an encoded one, keeping its names in `arena`. Returns its `shared`. */
bool explain_merge(struct explanation *explanation, struct decoder *in, struct arena *arena);
#endif
