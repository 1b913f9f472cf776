/* page.h: one page of a query's records or patients, as JSON. */
#ifndef QUERY_OUTPUT_PAGE_H
#define QUERY_OUTPUT_PAGE_H
#include "query/scan/scan.h"

struct page_options {
    uint64_t limit, offset; /* the offset counts from the cursor */
    struct bytes cursor;    /* as an earlier page gave it, or nothing */
    enum labels labels;
    bool total, explain;
};

/* Appends {"records" or "patients": [...], "next": cursor or null, "total"?, "plan"?}.
 * `scan` is newly opened on `query`. */
MUST_CHECK enum status page_write(struct database *db, struct scan *scan,
                                  const struct scan_query *query,
                                  const struct page_options *options, struct buffer *out,
                                  struct error *err);
#endif
