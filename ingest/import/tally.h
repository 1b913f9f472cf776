/* tally.h: what an import has found so far. Shared by pipeline.c, which fills it, tally.c, which
 * describes it, and rejects.c, which lists its rows. */
#ifndef INGEST_IMPORT_TALLY_H
#define INGEST_IMPORT_TALLY_H
#include "ingest/import/pipeline.h"
#include "ingest/import/problems.h"
#include "ingest/import/rejections.h"

enum { PREVIEW_ROWS = 10 };

/* An import's place is the file's index above the place that its intake gave. */
enum { PLACE_FILE_SHIFT = 52 };

static inline uint64_t place_of(size_t file, uint64_t intake_place)
{
    return (uint64_t)file << PLACE_FILE_SHIFT | intake_place;
}

static inline size_t place_file(uint64_t place)
{
    return (size_t)(place >> PLACE_FILE_SHIFT);
}

static inline uint64_t place_in_file(uint64_t place)
{
    return place & (((uint64_t)1 << PLACE_FILE_SHIFT) - 1);
}

struct preview_row {
    uint64_t place;
    json_t *record;
};

struct import_tally {
    const struct pipeline_order *order;
    struct intake *intakes[IMPORT_FILE_LIMIT]; /* NULL for a file that was not opened */

    uint64_t outcomes[OUTCOME_REFUSED + 1]; /* refusals include the normaliser's */
    uint64_t superseded;                    /* of the duplicates and conflicts */
    struct problems errors, warnings;
    json_t *new_hospitals;
    json_t *absent_columns;                   /* that the mapping names, and no table has */
    struct preview_row preview[PREVIEW_ROWS]; /* the first records, in order */
    size_t preview_count;

    /* Rows that the normaliser passed and the store did not. Their reasons are problems' causes. */
    struct rejections *rejections;
};

/* Appends `line 7`, after the file's name if there are several. */
void tally_place(const struct import_tally *tally, uint64_t place, struct buffer *out);

json_t *tally_counts(const struct import_tally *tally);
json_t *tally_details(const struct import_tally *tally);
#endif
