/* The work of an import's jobs: a run, a preview or an undo, and the record of how it ended. */
#include "base/log.h"
#include "ingest/import/held.h"
#include "ingest/import/remembered.h"
#include "ingest/import/seen_files.h"
#include "ingest/undo.h"
#include "records/audit/note.h"
#include "schema/json.h"
#include "schema/mapping.h"
#include "store/catalogue.h"

enum { CRASHES_MAX = 5 }; /* so that an import which is their cause cannot keep a server down */

struct import_work {
    struct database *db;
    struct job *job;
    uint32_t number;
    struct arena arena;
    struct import_settings settings;
    json_t *summary;
    struct held_import *held;
    struct pipeline_result result;
    struct recall *recall; /* NULL if nothing is to be remembered */
    json_t *digests;       /* of its files (seen_files.h) */
};

static uint64_t figure(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

static enum status open_work(struct import_work *work, struct database *db, struct job *job,
                             struct error *err)
{
    const json_t *terms = job_terms(job);
    *work = (struct import_work){.db = db, .job = job, .number = summary_number(terms)};
    return import_settings_unpack(db, json_object_get(terms, "settings"), &work->arena,
                                  &work->settings, err);
}

static void close_work(struct import_work *work)
{
    json_decref(work->summary);
    json_decref(work->digests);
    recall_free(work->recall);
    arena_free(&work->arena);
}

static bool is_current(const struct import_work *work, const json_t *summary)
{
    return summary_job(summary) == job_number(work->job) && summary_is_unfinished(summary);
}

/* Leaves no summary if this job has recorded its end already, or another has followed it. */
static enum status read_summary(struct import_work *work, struct error *err)
{
    json_t *stored = NULL;
    enum status st =
        catalogue_get(work->db->store, IMPORT_KIND, CATALOGUE_NUMBER(work->number), &stored, err);
    if (st == ST_OK && is_current(work, stored))
        work->summary = json_incref(stored);
    else if (st == ST_OK &&
             (summary_job(stored) != job_number(work->job) || json_object_get(stored, "error")))
        st = error_set(err, ST_BUSY, "it was stopped before it had finished");
    json_decref(stored);
    return st;
}

/* A mapping under which no row could be read is not worth remembering. One that led to an undo may
 * have been the reason for it, and so is forgotten. */
static enum status update_memory(const struct import_work *work, struct txn *txn, struct error *err)
{
    const json_t *summary = work->summary;
    if (work->recall && summary_is(summary, "done") &&
        figure(summary, "created") + figure(summary, "duplicate") + figure(summary, "corrected") +
            figure(summary, "updated"))
        recall_teach(work->recall, summary, txn);
    if (!summary_is(summary, "undone"))
        return work->result.stored ? seen_files_add(txn, work->number, work->digests, err) : ST_OK;
    size_t count = 0;
    enum status st = remembered_forget_import(txn, work->number, &count, err);
    json_object_set_new(json_object_get(summary, "undo"), "forgotten_mappings",
                        json_integer((json_int_t)count));
    return st;
}

static enum status decide_record(void *context, struct txn *txn, struct error *err)
{
    const struct import_work *work = context;
    struct bytes name = CATALOGUE_NUMBER(work->number);
    json_t *stored = NULL;
    enum status st = catalogue_get_in(txn, IMPORT_KIND, name, &stored, err);
    if (st == ST_OK && !is_current(work, stored))
        st = error_set(err, ST_CONFLICT, "another node has taken import %u over", work->number);
    json_decref(stored);
    if (st == ST_OK)
        st = update_memory(work, txn, err);
    catalogue_put(txn, IMPORT_KIND, name, work->summary);
    if (work->result.details)
        catalogue_put(txn, IMPORT_DETAILS_KIND, name, work->result.details);
    return st;
}

/* The audit trail has had the request that began it, and now gets its count. */
static enum status record(struct import_work *work, enum audit_action action, uint64_t count,
                          struct error *err)
{
    struct audit_note note = {.facts = {.action = action,
                                        .author = work->settings.writing.scope.author,
                                        .import = work->number,
                                        .count = count,
                                        .bulk = true}};
    audit_note_switch(&note);
    enum status st = commit_run(work->db->store, decide_record, work, err);
    audit_note_switch(NULL);
    if (st != ST_OK)
        log_message(LOG_WARNING, "could not record the end of import %u: %s", work->number,
                    err->message);
    return st;
}

/* A resumed run finds that its hospitals are no longer new, and must read its files as the first
 * run did, whatever has been remembered or forgotten since. So the cursor keeps both. */
static enum status before_storing(void *context, json_t *new_hospitals, struct error *err)
{
    struct import_work *work = context;
    for (size_t i = 0; i < work->held->upload_count; i++)
        if (import_file_sync(&work->held->uploads[i], err) != ST_OK)
            return err->status;
    json_t *saved = json_object_get(job_cursor(work->job), "new_hospitals");
    if (saved) {
        json_array_clear(new_hospitals);
        json_array_extend(new_hospitals, saved);
        return ST_OK;
    }
    json_t *cursor =
        json_pack("{so so*}", "new_hospitals", json_deep_copy(new_hospitals), "mappings",
                  work->recall ? json_deep_copy(recall_findings(work->recall)) : NULL);
    enum status st = job_save_cursor(work->job, cursor, err);
    json_decref(cursor);
    return st;
}

static enum status find_earlier_imports(struct import_work *work, json_t *earlier,
                                        struct error *err)
{
    struct store *store = work->db->store;
    work->digests = json_object();
    for (size_t i = 0; i < work->held->upload_count; i++)
        if (progress_check(job_progress(work->job), err) != ST_OK ||
            seen_files_digest(store, &work->held->uploads[i], work->digests, err) != ST_OK)
            return err->status;
    return seen_files_find(store, &work->settings.writing.scope, work->number, work->digests,
                           earlier, err);
}

static enum status load(struct import_work *work, struct error *err)
{
    struct import_settings *settings = &work->settings;
    const struct held_import *held = work->held;
    struct mapping *mapping = settings->mapping.len ? mapping_new() : NULL;
    settings->rules.mapping = mapping;
    settings->rules.now_ms = clock_now_ms();
    settings->writing.source = work->number;
    settings->writing.is_resumed = job_is_resumed(work->job);
    struct pipeline_order order = {
        .db = work->db,
        .files = held->uploads,
        .file_count = held->upload_count,
        .reading = {settings->format, settings->encoding, &settings->rules, NULL},
        .writing = settings->writing,
        .dry_run = settings->dry_run,
        .keep_rejects = settings->keep_rejects,
        .progress = job_progress(work->job),
        .before_storing = before_storing,
        .context = work};
    enum status st = mapping ? mapping_add_file(mapping, settings->mapping, err) : ST_OK;
    json_t *earlier = json_array();
    if (st == ST_OK)
        st = find_earlier_imports(work, earlier, err);
    if (st == ST_OK && settings->remembers)
        work->recall =
            recall_new(work->db, &settings->writing.scope, &settings->rules, settings->mapping,
                       json_object_get(job_cursor(work->job), "mappings"));
    recall_serve(work->recall, &order.reading);
    if (st == ST_OK)
        st = pipeline_run(&order, &work->result, err);
    json_object_update_new(
        work->result.details,
        json_pack("{so so so*}", "imported_before", earlier, "remembered",
                  work->recall ? json_deep_copy(recall_used(work->recall)) : json_array(),
                  "settings", settings->dry_run ? import_settings_describe(settings) : NULL));
    mapping_free(mapping);
    return st;
}

/* Holds an import again that an earlier process held. */
static enum status reopen(struct imports *imports, struct import_work *work, struct error *err)
{
    const json_t *files = json_object_get(job_terms(work->job), "files");
    pthread_mutex_lock(&imports->lock);
    work->held =
        held_add(imports, work->settings.writing.scope.author, json_deep_copy(work->summary));
    work->held->is_working = true;
    enum status st = ST_OK;
    for (size_t i = 0; i < json_array_size(files); i++) {
        struct import_file upload;
        if (import_file_reopen(work->db->store, json_array_get(files, i), &upload, err) == ST_OK)
            held_add_upload(work->held, &upload);
        else
            st = err->status;
    }
    pthread_mutex_unlock(&imports->lock);
    if (st != ST_OK || job_crashes(work->job) < CRASHES_MAX)
        return st;
    return error_set(err, ST_IO, "the process ended %d times during this import", CRASHES_MAX);
}

static void keep_result(struct imports *imports, struct import_work *work, bool is_spent)
{
    struct held_import *held = work->held;
    held_set_result(held, json_incref(work->summary), work->result.details, work->result.rejects);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        allowance_hand_over(allowance_current(), &held->allowance, resource);
    held->is_working = false;
    if (is_spent)
        held_drop_uploads(held, false);
    if (held->is_released)
        held_forget(imports, held);
}

/* Returns `st`, or else the failure to record it. The stored summary then says `interrupted`, and
 * so must the one that is held. */
static enum status record_end(struct import_work *work, enum status st, bool is_lost,
                              struct error *err)
{
    json_t *summary = work->summary;
    bool was_stopped =
        is_lost || progress_check(job_progress(work->job), &(struct error){0}) != ST_OK;
    summary_set_time(work->db->store, summary, "finished");
    if (st == ST_OK) {
        summary_set_state(summary, work->settings.dry_run ? "previewed" : "done");
    } else {
        summary_set_state(summary, was_stopped ? "interrupted" : "failed");
        json_object_set_new(summary, "error", job_error_json(err));
    }
    uint64_t count =
        figure(summary, "created") + figure(summary, "corrected") + figure(summary, "updated");
    struct error unrecorded;
    if (work->settings.dry_run || record(work, AUDIT_IMPORT, count, &unrecorded) == ST_OK ||
        st != ST_OK)
        return st;
    *err = unrecorded;
    st = error_prefix(err, "the rows are stored, but the import's end could not be recorded");
    summary_set_state(summary, "interrupted");
    json_object_set_new(summary, "error", job_error_json(err));
    return st;
}

static enum status run(struct imports *imports, struct import_work *work, struct error *err)
{
    enum status opened = work->held ? ST_OK : reopen(imports, work, err);
    enum status st = opened == ST_OK ? load(work, err) : opened;
    json_t *summary = work->summary;
    json_object_update_new(summary, work->result.counts);
    bool can_resume = opened == ST_OK && work->held->uploads[0].path;
    if (!(can_resume && job_will_resume(work->job, st)))
        st = record_end(work, st, opened != ST_OK, err);
    if (can_resume && job_will_resume(work->job, st)) {
        json_decref(work->result.details);
        rejects_release(work->result.rejects);
        return st;
    }
    pthread_mutex_lock(&imports->lock);
    keep_result(imports, work, work->result.stored || opened != ST_OK || job_is_resumed(work->job));
    json_decref(work->summary); /* under the lock, since others may read it now */
    work->summary = NULL;
    pthread_mutex_unlock(&imports->lock);
    return st;
}

enum status import_run_job(void *context, struct job *job, struct error *err)
{
    struct imports *imports = context;
    struct import_work work;
    enum status st = open_work(&work, imports->db, job, err);
    pthread_mutex_lock(&imports->lock);
    work.held = held_find(imports, work.number);
    if (work.held && is_current(&work, work.held->summary))
        work.summary = json_deep_copy(work.held->summary);
    pthread_mutex_unlock(&imports->lock);
    if (st == ST_OK && work.held && !work.summary) /* its request was told that it had failed */
        st = error_set(err, ST_BUSY, "it was stopped before it had finished");
    if (st == ST_OK && !work.held)
        st = read_summary(&work, err);
    if (st == ST_OK && work.summary)
        st = run(imports, &work, err);
    close_work(&work);
    return st;
}

/* Adds to the undo's list the imports that keep its records in place, if its author may see them.
 */
static enum status name_sharers(struct import_work *work, struct sweep_tally *tally, json_t *undone,
                                struct error *err)
{
    const json_t *known = json_object_get(undone, "shared_with");
    for (size_t i = 0; i < json_array_size(known); i++)
        sweep_name_import(tally, (uint32_t)json_integer_value(json_array_get(known, i)));
    json_t *sharers = json_array();
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < tally->import_count; i++) {
        json_t *other = NULL;
        st = import_find_standing(work->db->store, &work->settings.writing.scope, tally->imports[i],
                                  &other, err);
        if (other)
            json_array_append_new(sharers, json_integer(tally->imports[i]));
        json_decref(other);
    }
    json_object_set_new(undone, "shared_with", sharers);
    return st;
}

/* An undo that is resumed adds to what it has counted before. */
static enum status undo(struct import_work *work, struct error *err)
{
    static const char *const names[] = {[UNDO_VOIDED] = "voided",
                                        [UNDO_REVERTED] = "reverted",
                                        [UNDO_SHARED] = "shared",
                                        [UNDO_EDITED_SINCE] = "edited_since"};
    struct sweep_tally tally = {0};
    enum status st = undo_import(work->db, &work->settings.writing.scope, work->number,
                                 job_progress(work->job), &tally, err);
    struct sweep_tally whole = {0};
    if (st == ST_OK && job_is_resumed(work->job))
        st = undo_recount(work->db, &work->settings.writing.scope, work->number,
                          job_progress(work->job), &whole, err);
    json_t *undone = json_object_get(work->summary, "undo");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t sum = MAX(figure(undone, names[i]) + tally.counts[i], whole.counts[i]);
        json_object_set_new(undone, names[i], json_integer((json_int_t)sum));
    }
    json_t *edited = sweep_named_ids(&tally);
    json_array_extend(edited, json_object_get(undone, "edited_records"));
    json_object_set_new(undone, "edited_records", edited);
    enum status named = name_sharers(work, &tally, undone, st == ST_OK ? err : &(struct error){0});
    st = st == ST_OK ? named : st;
    if (!job_will_resume(work->job, st)) {
        summary_set_time(work->db->store, undone, "finished");
        summary_set_state(work->summary, st == ST_OK ? "undone" : "undo_interrupted");
        if (st != ST_OK)
            json_object_set_new(work->summary, "error", job_error_json(err));
    }
    uint64_t count = figure(undone, "voided") + figure(undone, "reverted");
    enum status recorded = record(work, AUDIT_UNDO, count, st == ST_OK ? err : &(struct error){0});
    return st == ST_OK ? recorded : st;
}

enum status import_undo_job(void *context, struct job *job, struct error *err)
{
    struct import_work work;
    enum status st = open_work(&work, context, job, err);
    if (st == ST_OK)
        st = read_summary(&work, err);
    if (work.summary)
        st = undo(&work, err);
    close_work(&work);
    return st;
}
