#include "ingest/import/imports.h"

#include <stdio.h>

#include "ingest/import/held.h"
#include "ingest/import/holders.h"
#include "records/audit/note.h"
#include "schema/json.h"
#include "store/catalogue.h"

/* `*held` is NULL if the import is only in the catalogue. The caller owns `*summary`, which is the
 * catalogue's once another job than the held import's own has changed that. */
static enum status find(struct imports *imports, const struct scope *scope, uint32_t number,
                        struct held_import **held, json_t **summary, struct error *err)
{
    struct store *store = imports->db->store;
    enum status st = catalogue_get(store, IMPORT_KIND, CATALOGUE_NUMBER(number), summary, err);
    *held = held_find(imports, number);
    if (*held && (st == ST_NOT_FOUND || (st == ST_OK && !json_object_get(*summary, "undo")))) {
        json_decref(*summary);
        *summary = json_deep_copy((*held)->summary);
    } else if (st != ST_OK || summary_follow_job(imports->db, *summary, err) != ST_OK) {
        return err->status;
    }
    return job_is_visible(store, scope, *summary)
               ? ST_OK
               : error_set(err, ST_NOT_FOUND, "there is no such import");
}

static enum status refuse_as_working(uint32_t number, struct error *err)
{
    error_set(err, ST_CONFLICT, "import %u is still being worked on", number);
    return error_hint(err, "Wait for it to end.");
}

static enum status find_idle(struct imports *imports, const struct scope *scope, uint32_t number,
                             struct held_import **held, bool *is_undone, struct error *err)
{
    json_t *summary = NULL;
    enum status st = find(imports, scope, number, held, &summary, err);
    if (st == ST_OK && (summary_is_unfinished(summary) || (*held && (*held)->is_working)))
        st = refuse_as_working(number, err);
    *is_undone = json_object_get(summary, "undo");
    json_decref(summary);
    return st;
}

static enum status find_runnable(struct imports *imports, const struct scope *scope,
                                 uint32_t number, struct held_import **held, struct error *err)
{
    bool is_undone = false;
    if (find_idle(imports, scope, number, held, &is_undone, err) != ST_OK)
        return err->status;
    if (*held && (*held)->upload_count && !is_undone)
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
                             uint32_t *number, struct import_file *upload, struct error *err)
{
    bool is_new = !*number;
    struct audit_note *note = audit_note_switch(NULL); /* taking a number merits no entry */
    enum status st = is_new ? commit_run(imports->db->store, decide_number, number, err) : ST_OK;
    audit_note_switch(note);
    struct held_import *held = NULL;
    pthread_mutex_lock(&imports->lock);
    if (st == ST_OK)
        st = is_new ? held_make_room(imports, importer->scope.author, err)
                    : find_runnable(imports, &importer->scope, *number, &held, err);
    if (st == ST_OK && is_new)
        held =
            held_add(imports, importer->scope.author, new_summary(importer, *number, "uploaded"));
    if (st == ST_OK && held->upload_count == IMPORT_FILE_LIMIT)
        st = error_set(err, ST_TOO_LARGE, "an import has at most %d files", IMPORT_FILE_LIMIT);
    if (st == ST_OK) {
        held_add_upload(held, upload);
        json_array_append_new(json_object_get(held->summary, "files"), json_string(upload->name));
        allowance_hand_over(allowance_current(), &held->allowance, RESOURCE_DESCRIPTORS);
        allowance_hand_over(allowance_current(), &held->allowance, RESOURCE_DISK);
        held_shed_files(imports, held);
    } else {
        import_file_close(upload, false);
    }
    pthread_mutex_unlock(&imports->lock);
    return st;
}

struct start {
    json_t *summary;
    uint32_t last_job; /* of an undo: the one that the summary named when it was read */
};

/* The summary is saved with the job, so that every row's source can be undone. */
static enum status decide_start(void *context, uint32_t job, struct txn *txn, struct error *err)
{
    const struct start *start = context;
    uint32_t number = summary_number(start->summary);
    json_t *stored = NULL;
    json_object_set_new(start->summary, "job", json_integer(job));
    if (!summary_was_run(start->summary))
        return ST_OK;
    enum status st = catalogue_get_in(txn, IMPORT_KIND, CATALOGUE_NUMBER(number), &stored, err);
    if (summary_is(start->summary, "undoing") ? summary_job(stored) != start->last_job
                                              : json_object_get(stored, "undo") != NULL)
        st = refuse_as_working(number, err);
    json_decref(stored);
    catalogue_put(txn, IMPORT_KIND, CATALOGUE_NUMBER(number), start->summary);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

/* Takes over `files`. */
static enum status submit(struct imports *imports, const struct importer *importer,
                          enum job_kind kind, json_t *summary,
                          const struct import_settings *settings, json_t *files, struct error *err)
{
    uint32_t number = summary_number(summary);
    char subject[sizeof "4294967295"];
    snprintf(subject, sizeof subject, "%u", number);
    json_t *terms = json_pack("{sI so so*}", "import", (json_int_t)number, "settings",
                              import_settings_pack(settings), "files", files);
    struct audit_note *note = audit_note_switch(NULL);
    if (note && kind != JOB_PREVIEW) {
        audit_note_switch(note);
        note->facts.import = number;
        audit_note_bulk();
    }
    struct start start = {summary, summary_job(summary)};
    struct job_order order = {
        kind, importer->scope.author, importer->hospital, subject, terms, decide_start, &start};
    enum status st = jobs_submit(imports->db->jobs, &order, err);
    audit_note_switch(note);
    json_decref(terms);
    return st;
}

enum status imports_run(struct imports *imports, const struct importer *importer, uint32_t number,
                        const struct import_settings *settings, struct error *err)
{
    struct held_import *held = NULL;
    json_t *summary = new_summary(importer, number, "running");
    pthread_mutex_lock(&imports->lock);
    enum status st = find_runnable(imports, &importer->scope, number, &held, err);
    if (st == ST_OK) {
        json_t *files = json_array();
        for (size_t i = 0; i < held->upload_count; i++)
            json_array_append_new(files, import_file_reference(&held->uploads[i]));
        json_object_set(summary, "files", json_object_get(held->summary, "files"));
        json_object_set_new(summary, "dry_run", json_boolean(settings->dry_run));
        summary_set_time(imports->db->store, summary, "started");
        st = submit(imports, importer, settings->dry_run ? JOB_PREVIEW : JOB_IMPORT, summary,
                    settings, files, err);
    }
    if (st == ST_OK) {
        held_set_result(held, json_incref(summary), NULL, NULL);
        held->author = importer->scope.author;
        held->is_working = true;
    }
    json_decref(summary);
    pthread_mutex_unlock(&imports->lock);
    return st;
}

static enum status submit_undo(struct imports *imports, const struct importer *importer,
                               json_t *summary, struct error *err)
{
    if (summary_is(summary, "running"))
        return refuse_as_working(summary_number(summary), err);
    if (!summary_was_run(summary))
        return error_set(err, ST_CONFLICT, "import %u has stored nothing", summary_number(summary));
    if (summary_is(summary, "undone") || summary_is(summary, "undoing"))
        return ST_OK;
    if (!json_object_get(summary, "undo"))
        json_object_set_new(summary, "undo", json_pack("{ss}", "author", importer->author));
    json_object_del(summary, "error");
    summary_set_state(summary, "undoing");
    return submit(imports, importer, JOB_UNDO, summary,
                  &(struct import_settings){.writing.scope = importer->scope}, NULL, err);
}

static enum status find_summary(struct imports *imports, const struct scope *scope, uint32_t number,
                                json_t **summary, struct error *err)
{
    struct held_import *held = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &held, summary, err);
    pthread_mutex_unlock(&imports->lock);
    return st;
}

enum status imports_undo(struct imports *imports, const struct importer *importer, uint32_t number,
                         struct error *err)
{
    json_t *summary = NULL;
    enum status st = find_summary(imports, &importer->scope, number, &summary, err);
    if (st == ST_OK)
        st = submit_undo(imports, importer, summary, err);
    json_decref(summary);
    return st;
}

enum status imports_stop(struct imports *imports, const struct scope *scope, uint32_t number,
                         struct error *err)
{
    json_t *summary = NULL;
    enum status st = find_summary(imports, scope, number, &summary, err);
    if (st == ST_OK && (summary_is_unfinished(summary) || summary_is(summary, "interrupted")))
        st = jobs_cancel(imports->db->jobs, summary_job(summary), err);
    json_decref(summary);
    return st;
}

enum status imports_release(struct imports *imports, const struct scope *scope, uint32_t number,
                            struct error *err)
{
    struct held_import *held = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find_idle(imports, scope, number, &held, &(bool){false}, err);
    if (st == ST_OK && held)
        held_forget(imports, held);
    pthread_mutex_unlock(&imports->lock);
    return st;
}

enum status imports_describe(struct imports *imports, const struct scope *scope, uint32_t number,
                             json_t **description, struct error *err)
{
    struct held_import *held = NULL;
    json_t *details = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &held, description, err);
    if (st == ST_OK && held)
        details = json_deep_copy(held->details);
    if (st == ST_OK && held && held->rejects)
        json_object_set_new(*description, "rejects", rejects_describe(held->rejects));
    pthread_mutex_unlock(&imports->lock);

    if (st == ST_OK && summary_is_unfinished(*description)) {
        json_object_set_new(*description, "progress",
                            jobs_progress(imports->db->jobs, summary_job(*description)));
    } else if (st == ST_OK && !details && summary_was_run(*description)) {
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
    struct held_import *held = NULL;
    json_t *summary = NULL;
    pthread_mutex_lock(&imports->lock);
    enum status st = find(imports, scope, number, &held, &summary, err);
    if (st == ST_OK && held && held->rejects) {
        *rejects = rejects_hold(held->rejects);
    } else if (st == ST_OK) {
        error_set(err, ST_NOT_FOUND, "no rejects of import %u are held", number);
        st = error_hint(err, "They are kept for a day, or until the server stops. A dry run of the "
                             "same file lists them again.");
    }
    pthread_mutex_unlock(&imports->lock);
    json_decref(summary);
    return st;
}
