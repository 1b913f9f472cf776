/* parallel.h: reading a whole sheet, on one thread or on all. */
#ifndef INGEST_READERS_PARALLEL_H
#define INGEST_READERS_PARALLEL_H
#include "ingest/readers/reader.h"

struct parallel_job {
    struct format_reader *reader;        /* at the top of a sheet */
    struct row_visitor *const *visitors; /* one for each thread */
    size_t thread_count;                 /* 1 keeps to this thread */
    size_t piece_bytes;
    void (*progress)(void *context, uint64_t done_bytes); /* may be NULL; one call at a time */
    void *context;
};

/* Ends with the sheet, or once a visitor is satisfied. Of several errors it returns the one that
 * comes first in the input, so the number of threads makes no difference. */
MUST_CHECK enum status parallel_read(const struct parallel_job *job, struct error *err);
#endif
