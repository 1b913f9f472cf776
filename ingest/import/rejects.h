/* rejects.h: the rows that an import rejected, each with its place and reason, ready to be mended
 * and imported again. They are kept sealed, in a file that has no name.
 *
 * Tables with different headers cannot share a file, so each layout is a part of its own, and so
 * is whatever came as JSON. Threads: any, once gathered.
 */
#ifndef INGEST_IMPORT_REJECTS_H
#define INGEST_IMPORT_REJECTS_H
#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/map.h"

struct schema;
struct import_tally;
struct rejects;

/* Reads the import's files once more, since a conflict is known only after the write. */
MUST_CHECK enum status rejects_gather(struct import_tally *tally, struct rejects **rejects,
                                      struct error *err);

/* They are freed when the last holder, of whom the gatherer is one, has released them. */
struct rejects *rejects_hold(struct rejects *rejects);
void rejects_release(struct rejects *rejects);

size_t rejects_part_count(const struct rejects *rejects);
bool rejects_are_json(const struct rejects *rejects, size_t part);
json_t *rejects_describe(const struct rejects *rejects); /* [{part, rows, tabular}], from 1 */

/* Start with its first three members set, and the rest zeroed. */
struct rejects_reader {
    struct rejects *rejects;
    size_t part;
    const struct schema *chinese_labels; /* NULL to read in English */
    uint64_t offset;
    struct buffer row, translated;
    struct map reasons;  /* English -> Chinese */
    struct bytes *cells; /* of the row just read */
    size_t cell_count, cell_capacity;
};

/* A table's first row is its header, and cells have no guards (schema/guard.h). A row of JSON is
 * one cell, which is one line. After the last row there are no cells. */
MUST_CHECK enum status rejects_next(struct rejects_reader *reader, struct error *err);
void rejects_reader_free(struct rejects_reader *reader);
#endif
