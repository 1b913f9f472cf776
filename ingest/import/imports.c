#include "ingest/import/imports.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ingest/import/holders.h"
#include "ingest/import/job.h"
#include "ingest/import/rejects.h"
#include "schema/json.h"
#include "store/audit/note.h"
#include "store/catalogue.h"

#define HELD_US (INT64_C(24) * 3600 * 1000000)

enum {
    HELD_PER_AUTHOR = 64, /* past it, the one that has lain idle longest is let go */
    TIDY_EVERY_MS = 60000,
};

struct imports {
    struct database *db;
    const atomic_bool *stopping;
    pthread_mutex_t turn; /* held while a job is worked on; taken before `lock` */

    pthread_mutex_t lock; /* over the rest, and every job */
    pthread_cond_t changed;
    struct job *jobs;
    uint64_t last_ticket;
    uint32_t last_author; /* of the job that was worked on last */
    bool has_worker;
    pthread_t worker;
};

static enum status list_working(void *context, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    struct imports *imports = context;
    json_t *working = json_object();
    (void)request;
    (void)err;
    pthread_mutex_lock(&imports->lock);
    for (const struct job *job = imports->jobs; job; job = job->next)
        if (job->ticket && summary_was_run(job->state.summary))
            working_add(working, job->number, job_progress_json(job));
    pthread_mutex_unlock(&imports->lock);
    json_write(reply, working);
    json_decref(working);
    return ST_OK;
}

struct imports *imports_new(struct database *db, const atomic_bool *stopping)
{
    struct imports *imports = mem_alloc(sizeof *imports);
    *imports = (struct imports){.db = db,
                                .stopping = stopping,
                                .turn = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    peers_serve(db->store, CALL_LIST_IMPORTS, list_working, imports);
    return imports;
}

static void forget(struct imports *imports, struct job *job)
{
    struct job **link = &imports->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    job_free(job);
}

void imports_free(struct imports *imports)
{
    if (!imports)
        return;
    pthread_mutex_lock(&imports->lock);
    pthread_cond_signal(&imports->changed);
    pthread_mutex_unlock(&imports->lock);
    if (imports->has_worker)
        pthread_join(imports->worker, NULL);
    while (imports->jobs)
        forget(imports, imports->jobs);
    free(imports);
}

void imports_pause(struct imports *imports)
{
    pthread_mutex_lock(&imports->turn);
}

void imports_resume(struct imports *imports)
{
    pthread_mutex_unlock(&imports->turn);
}

/* Whoever has just had a turn waits for everyone else. */
static bool goes_before(const struct imports *imports, const struct job *job,
                        const struct job *other)
{
    bool has_had_turn = job->scope.author == imports->last_author;
    if (has_had_turn != (other->scope.author == imports->last_author))
        return !has_had_turn;
    return job->ticket < other->ticket;
}

/* Lets go of stale jobs on the way. */
static struct job *next_in_line(struct imports *imports)
{
    struct job *first = NULL;
    for (struct job *job = imports->jobs, *next = NULL; job; job = next) {
        next = job->next;
        if (job->ticket && (!first || goes_before(imports, job, first)))
            first = job;
        else if (!job->ticket && clock_steady_us() - job->touched_us > HELD_US)
            forget(imports, job);
    }
    return first;
}

static void work_on(struct imports *imports, struct job *job)
{
    struct job_state state = {.summary = json_deep_copy(job->state.summary)};
    imports->last_author = job->scope.author;
    pthread_mutex_unlock(&imports->lock);
    imports_pause(imports);
    allowance_give_back(&job->allowance, RESOURCE_MEMORY, SIZE_MAX); /* its last run's report */
    allowance_switch(&job->allowance);
    bool spent = job_work(imports->db, job, &state);
    allowance_switch(NULL);
    mem_give_back(0); /* or an idle server would keep the hundreds of megabytes that a job used */
    imports_resume(imports);
    pthread_mutex_lock(&imports->lock);

    job_state_free(&job->state);
    job->state = state;
    if (spent)
        job_drop_uploads(job);
    import_settings_free(job->settings);
    job->settings = NULL;
    job->ticket = 0;
    job->touched_us = clock_steady_us();
    if (job->is_released)
        forget(imports, job);
}

static void *work(void *context)
{
    struct imports *imports = context;
    pthread_mutex_lock(&imports->lock);
    while (!*imports->stopping) {
        struct job *job = next_in_line(imports);
        if (job)
            work_on(imports, job);
        else
            thread_wait_ms(&imports->changed, &imports->lock, TIDY_EVERY_MS);
    }
    pthread_mutex_unlock(&imports->lock);
    return NULL;
}

/* What one author's imports hold. */
struct holdings {
    size_t imports, files;
    struct job *stalest; /* of those that are idle, other than `spared` */
};

static struct holdings holdings_of(const struct imports *imports, uint32_t author,
                                   const struct job *spared)
{
    struct holdings held = {0};
    for (struct job *job = imports->jobs; job; job = job->next) {
        if (job->scope.author != author)
            continue;
        held.imports++;
        held.files += job->ticket ? 0 : job->upload_count + (job->state.rejects != NULL);
        if (!job->ticket && job != spared &&
            (!held.stalest || job->touched_us < held.stalest->touched_us))
            held.stalest = job;
    }
    return held;
}

static enum status make_room(struct imports *imports, uint32_t author, struct error *err)
{
    struct holdings held = holdings_of(imports, author, NULL);
    if (held.imports >= HELD_PER_AUTHOR && !held.stalest)
        return error_set(err, ST_BUSY, "%d imports are already waiting their turn",
                         HELD_PER_AUTHOR);
    if (held.imports >= HELD_PER_AUTHOR)
        forget(imports, held.stalest);
    return ST_OK;
}

/* Forgotten imports must not use up their author's share of descriptors, which is half. */
static void shed_files(struct imports *imports, const struct job *newest)
{
    struct holdings held;
    while ((held = holdings_of(imports, newest->scope.author, newest)).stalest &&
           held.files > budget_limit(RESOURCE_DESCRIPTORS) / 3)
        forget(imports, held.stalest);
}

/* Takes over `summary`. */
static enum status hold(struct imports *imports, const struct scope *scope, uint32_t number,
                        json_t *summary, struct job **held, struct error *err)
{
    enum status st = make_room(imports, scope->author, err);
    if (st == ST_OK && !imports->has_worker)
        st = thread_start(&imports->worker, "import", work, imports, err);
    if (st != ST_OK) {
        json_decref(summary);
        return st;
    }
    imports->has_worker = true;
    *held = mem_alloc(sizeof **held);
    **held = (struct job){.next = imports->jobs,
                          .number = number,
                          .scope = *scope,
                          .allowance = {.caller = scope->author, .is_background = true},
                          .touched_us = clock_steady_us(),
                          .state.summary = summary,
                          .progress.stopping = imports->stopping};
    imports->jobs = *held;
    return ST_OK;
}

static struct job *held_job(const struct imports *imports, uint32_t number)
{
    struct job *job = imports->jobs;
    while (job && job->number != number)
        job = job->next;
    return job;
}

/* `*job` is NULL if the import is only in the catalogue. The caller owns `*summary`. */
static enum status find(struct imports *imports, const struct scope *scope, uint32_t number,
                        struct job **job, json_t **summary, struct error *err)
{
    struct node_name other;
    if (holder_find_other(imports->db->store, number, &other, err) != ST_OK)
        return err->status;
    *job = held_job(imports, number);
    if (*job && *other.text && !(*job)->ticket) { /* that node has undone it since */
        forget(imports, *job);
        *job = NULL;
    }
    *summary = *job ? json_deep_copy((*job)->state.summary) : NULL;
    if (!*job && catalogue_get(imports->db->store, IMPORT_KIND, CATALOGUE_NUMBER(number), summary,
                               err) != ST_OK)
        return err->status;
    if (!*job)
        summary_mark_if_interrupted(*summary);
    return summary_check_visible(imports->db->store, scope, *summary, err);
}

static enum status refuse_while_working(const struct job *job, struct error *err)
{
    return job && job->ticket ? import_refuse_as_working(job->number, err) : ST_OK;
}

static enum status find_runnable(struct imports *imports, const struct scope *scope,
                                 uint32_t number, struct job **job, struct error *err)
{
    json_t *summary = NULL;
    enum status st = find(imports, scope, number, job, &summary, err);
    json_decref(summary);
    if (st != ST_OK || refuse_while_working(*job, err) != ST_OK)
        return err->status;
    if (*job && (*job)->upload_count)
        return ST_OK;
    error_set(err, ST_CONFLICT, "import %u has been run, and its files are no longer held", number);
    return error_hint(err, "Upload them again as a new import; what is stored is not doubled.");
}

static json_t *new_summary(const struct importer *importer, uint32_t number, const char *state)
{
    return json_pack("{sIsss[]ssso*}", "import", (json_int_t)number, "state", state, "files",
                     "author", importer->author, "hospital",
                     importer->hospital.len ? json_of_bytes(importer->hospital) : NULL);
}

static enum status decide_number(void *number, struct txn *txn, struct error *err)
{
    enum status st = catalogue_take_number(txn, IMPORT_KIND, number, err);
    if (st == ST_OK)
        holder_claim(txn, *(uint32_t *)number);
    return st;
}

enum status imports_add_file(struct imports *imports, const struct importer *importer,
                             uint32_t *number, struct upload *upload, struct error *err)
{
    bool is_new = !*number;
    struct audit_note *note = audit_note_switch(NULL); /* taking a number merits no entry */
    enum status st = is_new ? commit_run(imports->db->store, decide_number, number, err) : ST_OK;
    audit_note_switch(note);
    struct job *job = NULL;
    pthread_mutex_lock(&imports->lock);
    if (st == ST_OK)
        st = is_new ? hold(imports, &importer->scope, *number,
                           new_summary(importer, *number, "uploaded"), &job, err)
                    : find_runnable(imports, &importer->scope, *number, &job, err);
    if (st == ST_OK && job->upload_count == LOAD_FILE_LIMIT)
        st = error_set(err, ST_TOO_LARGE, "an import has at most %d files", LOAD_FILE_LIMIT);
    if (st == ST_OK) {
        job->uploads =
            mem_grow(job->uploads, job->upload_count, &job->upload_capacity, sizeof *upload);
        job->uploads[job->upload_count++] = *upload;
        job->touched_us = clock_steady_us();
        json_array_append_new(json_object_get(job->state.summary, "files"),
                              json_string(upload->name));
        allowance_hand_over(allowance_current(), &job->allowance, RESOURCE_DESCRIPTORS);
        allowance_hand_over(allowance_current(), &job->allowance, RESOURCE_DISK);
        shed_files(imports, job);
    } else {
        upload_close(upload);
    }
    pthread_mutex_unlock(&imports->lock);
    return st;
}

/* Takes over the summary. With `lasting`, it is first saved, so that a crash leaves a mark. */
static enum status queue(struct imports *imports, struct job *job, const struct scope *scope,
                         struct job_start start, bool lasting, struct error *err)
{
    json_t *summary = start.summary;
    struct audit_note *note = audit_note_current();
    if (lasting && note) {
        note->facts.import = job->number;
        audit_note_bulk();
    }
    if (lasting && commit_run(imports->db->store, job_decide_start, &start, err) != ST_OK) {
        json_decref(summary);
        return err->status;
    }
    job_state_free(&job->state);
    job->state = (struct job_state){.summary = summary};
    job->scope = *scope;
    job->ticket = ++imports->last_ticket;
    job->progress.cancelled = false;
    progress_start(&job->progress, PHASE_WAITING, 0);
    pthread_cond_signal(&imports->changed);
    return ST_OK;
}

enum status imports_run(struct imports *imports, const struct importer *importer, uint32_t number,
                        struct import_settings *settings, struct error *err)
{
    struct job *job = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find_runnable(imports, &importer->scope, number, &job, err);
    if (st == ST_OK) {
        json_t *summary = new_summary(importer, number, "running");
        json_object_set(summary, "files", json_object_get(job->state.summary, "files"));
        json_object_set_new(summary, "dry_run", json_boolean(settings->dry_run));
        summary_set_time(imports->db->store, summary, "started");
        st = queue(imports, job, &importer->scope, (struct job_start){number, summary, NULL},
                   !settings->dry_run, err);
    }
    if (st == ST_OK)
        job->settings = settings;
    else
        import_settings_free(settings);
    pthread_mutex_unlock(&imports->lock);
    return st;
}

static enum status queue_undo(struct imports *imports, const struct importer *importer,
                              const json_t *seen, struct job *job, json_t *summary,
                              struct error *err)
{
    uint32_t number = summary_number(summary);
    if (refuse_while_working(job, err) != ST_OK)
        return err->status;
    if (json_object_get(seen, "progress"))
        return import_refuse_as_working(number, err);
    if (!summary_was_run(summary))
        return error_set(err, ST_CONFLICT, "import %u has stored nothing", number);
    if (summary_is(summary, "undone"))
        return ST_OK;
    if (!job &&
        hold(imports, &importer->scope, number, json_deep_copy(summary), &job, err) != ST_OK)
        return err->status;
    if (!json_object_get(summary, "undo"))
        json_object_set_new(summary, "undo", json_pack("{ss}", "author", importer->author));
    json_object_del(summary, "error");
    summary_set_state(summary, "undoing");
    return queue(imports, job, &importer->scope,
                 (struct job_start){number, json_incref(summary), seen}, true, err);
}

/* `*seen` is the catalogue's summary if another node holds it, and otherwise NULL. It is read
 * before that node is asked, and is given its progress if there is any. */
static enum status look_at_holder(struct store *store, uint32_t number, json_t **seen,
                                  struct error *err)
{
    struct node_name other;
    json_t *working = NULL;
    enum status st = holder_find_other(store, number, &other, err);
    if (st == ST_OK && *other.text &&
        (st = catalogue_get(store, IMPORT_KIND, CATALOGUE_NUMBER(number), seen, err)) == ST_OK &&
        summary_is_unfinished(*seen) && (st = holders_list_working(store, &working, err)) == ST_OK)
        json_object_set(*seen, "progress", working_progress(working, number));
    json_decref(working);
    return st;
}

enum status imports_undo(struct imports *imports, const struct importer *importer, uint32_t number,
                         struct error *err)
{
    struct job *job = NULL;
    json_t *summary = NULL;
    json_t *seen = NULL;
    enum status st = look_at_holder(imports->db->store, number, &seen, err);
    pthread_mutex_lock(&imports->lock);
    if (st == ST_OK)
        st = find(imports, &importer->scope, number, &job, &summary, err);
    if (st == ST_OK)
        st = queue_undo(imports, importer, seen, job, summary, err);
    pthread_mutex_unlock(&imports->lock);
    json_decref(summary);
    json_decref(seen);
    return st;
}

enum status imports_stop(struct imports *imports, const struct scope *scope, uint32_t number,
                         struct error *err)
{
    struct job *job = NULL;
    json_t *summary = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &job, &summary, err);
    if (st == ST_OK && job)
        job->progress.cancelled = true;
    pthread_mutex_unlock(&imports->lock);
    json_decref(summary);
    return st;
}

enum status imports_release(struct imports *imports, const struct scope *scope, uint32_t number,
                            struct error *err)
{
    struct job *job = NULL;
    json_t *summary = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &job, &summary, err);
    if (st == ST_OK && job && (st = refuse_while_working(job, err)) == ST_OK)
        forget(imports, job);
    pthread_mutex_unlock(&imports->lock);
    json_decref(summary);
    return st;
}

void imports_release_all(struct imports *imports)
{
    pthread_mutex_lock(&imports->lock);
    for (struct job *job = imports->jobs, *next = NULL; job; job = next) {
        next = job->next;
        job->is_released = true;
        if (!job->ticket)
            forget(imports, job);
    }
    pthread_mutex_unlock(&imports->lock);
}

enum status imports_describe(struct imports *imports, const struct scope *scope, uint32_t number,
                             json_t **description, struct error *err)
{
    struct job *job = NULL;
    json_t *details = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &job, description, err);
    bool working = st == ST_OK && job && job->ticket;
    if (working)
        json_object_set_new(*description, "progress", job_progress_json(job));
    if (st == ST_OK && job)
        details = json_deep_copy(job->state.details);
    if (st == ST_OK && job && job->state.rejects)
        json_object_set_new(*description, "rejects", rejects_describe(job->state.rejects));
    pthread_mutex_unlock(&imports->lock);

    if (st == ST_OK && !working && !details && summary_was_run(*description)) {
        st = catalogue_get(imports->db->store, IMPORT_DETAILS_KIND, CATALOGUE_NUMBER(number),
                           &details, err);
        st = st == ST_NOT_FOUND ? ST_OK : st;
    }
    if (details)
        json_object_update_new(*description, details);
    if (st != ST_OK)
        json_decref(*description);
    return st;
}

enum status imports_rejects(struct imports *imports, const struct scope *scope, uint32_t number,
                            struct rejects **rejects, struct error *err)
{
    struct job *job = NULL;
    json_t *summary = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &job, &summary, err);
    if (st == ST_OK && job && job->state.rejects) {
        *rejects = rejects_hold(job->state.rejects);
    } else if (st == ST_OK) {
        error_set(err, ST_NOT_FOUND, "no rejects of import %u are held", number);
        st = error_hint(err, "They are kept for a day, or until the server stops. A dry run of the "
                             "same file lists them again.");
    }
    pthread_mutex_unlock(&imports->lock);
    json_decref(summary);
    return st;
}
