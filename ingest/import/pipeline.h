/* pipeline.h: one run of an import, from its files to the store.
 *
 * Every file is read to its end before anything is stored, so one that cannot be read changes
 * nothing. Rows then stand or fall alone, and count as sent in the order of the files.
 */
#ifndef INGEST_IMPORT_PIPELINE_H
#define INGEST_IMPORT_PIPELINE_H
#include <jansson.h>

#include "index/database.h"
#include "ingest/import/import_file.h"
#include "ingest/intake.h"
#include "ingest/write/outcome.h"
#include "jobs/progress.h"

enum { IMPORT_FILE_LIMIT = 256 };

struct pipeline_order {
    struct database *db;
    const struct import_file *files;
    size_t file_count;
    struct intake_options reading;
    struct write_options writing;
    bool dry_run;      /* report what a real run would do, with the first rows, and store nothing */
    bool keep_rejects; /* which costs one more reading of a file that has any */
    struct progress *progress;

    /* Is called before the first row is stored, with the hospitals that are new, to add to. */
    enum status (*before_storing)(void *context, json_t *new_hospitals, struct error *err);
    void *context;
};

/* The caller owns these, which are set even when the run fails. */
struct pipeline_result {
    json_t *counts, *details; /* objects; docs/importing.md lists their members */
    struct rejects *rejects;  /* NULL if there are none, or they were not asked for */
    bool stored;              /* something may have been */
};

MUST_CHECK enum status pipeline_run(const struct pipeline_order *order,
                                    struct pipeline_result *result, struct error *err);
#endif
