/* lanes.h: reading a whole sheet, on one thread or on all. */
#ifndef INGEST_READERS_LANES_H
#define INGEST_READERS_LANES_H
#include "ingest/readers/reader.h"

struct lanes_job {
    struct reader *reader;               /* at the top of a sheet */
    struct row_visitor *const *visitors; /* one for each lane */
    size_t lane_count;                   /* 1 keeps to this thread */
    size_t piece_bytes;
    void (*progress)(void *context, uint64_t done_bytes); /* may be NULL; one call at a time */
    void *context;
};

/* Ends with the sheet, or once a visitor is satisfied. Of several errors it returns the one that
 * comes first in the input, so the number of lanes makes no difference. */
MUST_CHECK enum status lanes_read(const struct lanes_job *job, struct error *err);
#endif
