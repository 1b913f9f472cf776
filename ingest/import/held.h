/* held.h: the imports that are held in memory, as this folder's files share them. */
#ifndef INGEST_IMPORT_HELD_H
#define INGEST_IMPORT_HELD_H
#include <pthread.h>

#include "ingest/import/imports.h"
#include "ingest/import/pipeline.h"
#include "jobs/jobs.h"

/* Two documents in the catalogue, so that a list need not read the larger. */
#define IMPORT_KIND "import"
#define IMPORT_DETAILS_KIND "import_details"

struct held_import {
    struct held_import *next;
    uint32_t number;
    uint32_t author; /* who last asked for something */
    int64_t touched_us;
    json_t *summary, *details;
    struct rejects *rejects;
    struct import_file *uploads; /* none once it can no longer be run */
    size_t upload_count, upload_capacity;
    struct allowance allowance; /* holds its files and its report */
    bool is_working;            /* its job is unfinished, and alone uses its uploads */
    bool is_released;           /* it is to be let go as soon as that ends */
};

struct imports {
    struct database *db;
    pthread_mutex_t lock; /* over every held import */
    struct held_import *first;
};

/* held.c: all need the lock. */
struct held_import *held_find(const struct imports *imports, uint32_t number);
struct held_import *held_add(struct imports *imports, uint32_t author, json_t *summary);
void held_add_upload(struct held_import *held, const struct import_file *upload);
void held_drop_uploads(struct held_import *held, bool stay);
void held_set_result(struct held_import *held, json_t *summary, json_t *details,
                     struct rejects *rejects);
void held_forget(struct imports *imports, struct held_import *held);

/* These let go of the author's stalest imports: to make room for one more, and for its files. */
MUST_CHECK enum status held_make_room(struct imports *imports, uint32_t author, struct error *err);
void held_shed_files(struct imports *imports, const struct held_import *newest);

/* import_summary.c */
bool summary_is(const json_t *summary, const char *state);
void summary_set_state(json_t *summary, const char *state);
void summary_set_time(const struct store *store, json_t *object, const char *name);
uint32_t summary_number(const json_t *summary);
uint32_t summary_job(const json_t *summary); /* its latest; 0 if it has had none */
bool summary_was_run(const json_t *summary);
bool summary_is_unfinished(const json_t *summary); /* running or undoing */

/* Brings a summary that was read from the catalogue up to date with its job. */
MUST_CHECK enum status summary_follow_job(struct database *db, json_t *summary, struct error *err);

/* Gives the summary of an import that the scope may see and that is not undone, or else NULL. */
MUST_CHECK enum status import_find_standing(struct store *store, const struct scope *scope,
                                            uint32_t number, json_t **summary, struct error *err);

/* work.c: the jobs' handlers. Their terms are {import, settings, files}. */
enum status import_run_job(void *context, struct job *job, struct error *err);
enum status import_undo_job(void *context, struct job *job, struct error *err);
#endif
