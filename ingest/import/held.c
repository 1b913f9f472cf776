#include "ingest/import/held.h"

#include <stdlib.h>

#include "base/log.h"

#define HELD_US (INT64_C(24) * 3600 * 1000000)

enum {
    HELD_PER_AUTHOR = 64, /* past it, the one that has lain idle longest is let go */
    TIDY_EVERY_MS = 60000,
};

struct held_import *held_find(const struct imports *imports, uint32_t number)
{
    struct held_import *held = imports->first;
    while (held && held->number != number)
        held = held->next;
    return held;
}

struct held_import *held_add(struct imports *imports, uint32_t author, json_t *summary)
{
    struct held_import *held = mem_alloc(sizeof *held);
    *held = (struct held_import){.next = imports->first,
                                 .number = summary_number(summary),
                                 .author = author,
                                 .allowance = {.caller = author, .is_background = true},
                                 .touched_us = clock_steady_us(),
                                 .summary = summary};
    return imports->first = held;
}

void held_add_upload(struct held_import *held, const struct import_file *upload)
{
    held->uploads =
        mem_grow(held->uploads, held->upload_count, &held->upload_capacity, sizeof *upload);
    held->uploads[held->upload_count++] = *upload;
    held->touched_us = clock_steady_us();
}

void held_drop_uploads(struct held_import *held, bool stay)
{
    while (held->upload_count)
        import_file_close(&held->uploads[--held->upload_count], stay);
    allowance_give_back(&held->allowance, RESOURCE_DESCRIPTORS, SIZE_MAX);
    allowance_give_back(&held->allowance, RESOURCE_DISK, SIZE_MAX);
}

void held_set_result(struct held_import *held, json_t *summary, json_t *details,
                     struct rejects *rejects)
{
    json_decref(held->summary);
    json_decref(held->details);
    rejects_release(held->rejects);
    allowance_give_back(&held->allowance, RESOURCE_MEMORY, SIZE_MAX);
    held->summary = summary;
    held->details = details;
    held->rejects = rejects;
    held->touched_us = clock_steady_us();
}

/* One that is still working is forgotten only as the process ends, and the next resumes it. */
void held_forget(struct imports *imports, struct held_import *held)
{
    struct held_import **link = &imports->first;
    while (*link != held)
        link = &(*link)->next;
    *link = held->next;
    held_drop_uploads(held, held->is_working && summary_was_run(held->summary));
    held_set_result(held, NULL, NULL, NULL);
    allowance_end(&held->allowance);
    free(held->uploads);
    free(held);
}

/* What one author's imports hold. */
struct author_holdings {
    size_t imports, files;
    struct held_import *stalest; /* of those that are idle, other than `spared` */
};

static struct author_holdings holdings_of(const struct imports *imports, uint32_t author,
                                          const struct held_import *spared)
{
    struct author_holdings all = {0};
    for (struct held_import *held = imports->first; held; held = held->next) {
        if (held->author != author)
            continue;
        all.imports++;
        all.files += held->is_working ? 0 : held->upload_count + (held->rejects != NULL);
        if (!held->is_working && held != spared &&
            (!all.stalest || held->touched_us < all.stalest->touched_us))
            all.stalest = held;
    }
    return all;
}

enum status held_make_room(struct imports *imports, uint32_t author, struct error *err)
{
    struct author_holdings all = holdings_of(imports, author, NULL);
    if (all.imports >= HELD_PER_AUTHOR && !all.stalest)
        return error_set(err, ST_BUSY, "%d imports are already waiting their turn",
                         HELD_PER_AUTHOR);
    if (all.imports >= HELD_PER_AUTHOR)
        held_forget(imports, all.stalest);
    return ST_OK;
}

/* Forgotten imports must not use up their author's share of descriptors, which is half. */
void held_shed_files(struct imports *imports, const struct held_import *newest)
{
    struct author_holdings all;
    while ((all = holdings_of(imports, newest->author, newest)).stalest &&
           all.files > budget_limit(RESOURCE_DESCRIPTORS) / 3)
        held_forget(imports, all.stalest);
}

/* Lets go of what has lain idle for a day, or of everything; and of files that no job needs. */
static enum status let_go(struct imports *imports, bool everything, struct error *err)
{
    pthread_mutex_lock(&imports->lock);
    for (struct held_import *held = imports->first, *next = NULL; held; held = next) {
        next = held->next;
        held->is_released |= everything;
        if (!held->is_working && (everything || clock_steady_us() - held->touched_us > HELD_US))
            held_forget(imports, held);
    }
    pthread_mutex_unlock(&imports->lock);
    json_t *terms = NULL;
    json_t *needed = json_array();
    enum status st = jobs_own_terms(imports->db->jobs, &terms, err);
    for (size_t i = 0; i < json_array_size(terms); i++)
        json_array_extend(needed, json_object_get(json_array_get(terms, i), "files"));
    if (st == ST_OK)
        st = import_files_sweep(imports->db->store, needed, err);
    json_decref(needed);
    json_decref(terms);
    return st;
}

static void tidy(void *imports)
{
    struct error err;
    if (let_go(imports, false, &err) != ST_OK)
        log_message(LOG_WARNING, "could not remove old uploads: %s", err.message);
}

/* CALL_RELEASE_IMPORTS has no body and no reply. */
static enum status release_here(void *imports, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    (void)request;
    (void)reply;
    return let_go(imports, true, err);
}

enum status imports_release_all(struct store *store, struct error *err)
{
    struct peer_calls calls =
        peers_calls_to_all(store, &(struct peer_call){.procedure = CALL_RELEASE_IMPORTS});
    enum status st = peers_call(store, calls.each, calls.count, err);
    peer_calls_free(&calls);
    return st;
}

struct imports *imports_new(struct database *db)
{
    struct imports *imports = mem_alloc(sizeof *imports);
    *imports = (struct imports){.db = db, .lock = PTHREAD_MUTEX_INITIALIZER};
    peers_serve(db->store, CALL_RELEASE_IMPORTS, release_here, imports);
    jobs_serve(db->jobs, JOB_IMPORT, import_run_job, imports);
    jobs_serve(db->jobs, JOB_PREVIEW, import_run_job, imports);
    jobs_serve(db->jobs, JOB_UNDO, import_undo_job, db);
    jobs_schedule(db->jobs, TIDY_EVERY_MS, tidy, imports);
    return imports;
}

void imports_free(struct imports *imports)
{
    while (imports && imports->first)
        held_forget(imports, imports->first);
    free(imports);
}
