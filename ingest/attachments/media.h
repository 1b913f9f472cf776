/* media.h: what a file's headers say of it. Nothing is decompressed, and the number of reads is
 * bounded, so any bytes are safe to measure. */
#ifndef INGEST_ATTACHMENTS_MEDIA_H
#define INGEST_ATTACHMENTS_MEDIA_H
#include "ingest/readers/input.h"

/* Every type that media_measure gives. None is a page or a script to a browser. */
#define MEDIA_TYPES \
    "application/pdf image/png image/jpeg image/gif audio/wav audio/mp4 video/mp4 video/quicktime"

/* What is unknown is NULL or 0. */
struct media {
    const char *type;
    uint64_t pages, width, height, duration_ms;
};

struct media media_measure(const struct input *input);
#endif
