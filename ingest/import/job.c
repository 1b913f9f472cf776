#include "ingest/import/job.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "ingest/import/holders.h"
#include "ingest/import/rejects.h"
#include "ingest/undo.h"
#include "schema/json.h"
#include "store/audit/note.h"
#include "store/catalogue.h"

void import_settings_free(struct import_settings *settings)
{
    if (!settings)
        return;
    mapping_free(settings->mapping);
    arena_free(&settings->arena);
    free(settings);
}

void job_state_free(struct job_state *state)
{
    json_decref(state->summary);
    json_decref(state->details);
    rejects_release(state->rejects);
}

void job_drop_uploads(struct job *job)
{
    while (job->upload_count)
        upload_close(&job->uploads[--job->upload_count]);
    allowance_give_back(&job->allowance, RESOURCE_DESCRIPTORS, SIZE_MAX);
    allowance_give_back(&job->allowance, RESOURCE_DISK, SIZE_MAX);
}

void job_free(struct job *job)
{
    job_drop_uploads(job);
    free(job->uploads);
    job_state_free(&job->state);
    import_settings_free(job->settings);
    allowance_end(&job->allowance);
    free(job);
}

bool summary_is(const json_t *summary, const char *state)
{
    return bytes_is(json_bytes(json_object_get(summary, "state")), state);
}

void summary_set_state(json_t *summary, const char *state)
{
    json_object_set_new(summary, "state", json_string(state));
}

void summary_set_time(const struct store *store, json_t *object, const char *name)
{
    struct buffer text = {0};
    calendar_write_time(&text, clock_now_ms() / 1000 * 1000, store_utc_offset_minutes(store));
    json_object_set_new(object, name, json_of_bytes(buffer_bytes(&text)));
    buffer_free(&text);
}

static json_t *message_json(const char *message)
{
    return json_of_bytes(text_valid_start(bytes_of(message)));
}

static void set_error(json_t *summary, const struct error *err)
{
    json_object_set_new(summary, "error",
                        json_pack("{sssoso*}", "code", status_code(err->status), "detail",
                                  message_json(err->message), "hint",
                                  *err->hint ? message_json(err->hint) : NULL));
}

static bool run(struct database *db, struct job *job, struct job_state *state)
{
    struct import_settings *settings = job->settings;
    struct load_file files[LOAD_FILE_LIMIT];
    for (size_t i = 0; i < job->upload_count; i++)
        files[i] = (struct load_file){job->uploads[i].name, job->uploads[i].input};
    settings->rules.now_ms = clock_now_ms();
    settings->writing.source = job->number;
    struct load_order order = {
        .db = db,
        .files = files,
        .file_count = job->upload_count,
        .reading = {settings->format, settings->encoding, &settings->rules, NULL},
        .writing = settings->writing,
        .dry_run = settings->dry_run,
        .keep_rejects = settings->keep_rejects,
        .progress = &job->progress};
    struct load_result result;
    struct error err = {0};
    enum status st = load_run(&order, &result, &err);
    state->details = result.details;
    state->rejects = result.rejects;
    json_object_update_new(state->summary, result.counts);
    summary_set_time(db->store, state->summary, "finished");
    if (st == ST_OK) {
        summary_set_state(state->summary, settings->dry_run ? "previewed" : "done");
    } else {
        set_error(state->summary, &err);
        bool stopped = progress_check(&job->progress, &err) != ST_OK;
        summary_set_state(state->summary, stopped ? "interrupted" : "failed");
    }
    return result.stored;
}

/* An undo that is resumed adds to what it has counted before. */
static void undo(struct database *db, struct job *job, json_t *summary)
{
    static const char *const names[] = {[UNDO_VOIDED] = "voided",
                                        [UNDO_REVERTED] = "reverted",
                                        [UNDO_SHARED] = "shared",
                                        [UNDO_EDITED_SINCE] = "edited_since"};
    struct sweep_tally tally = {0};
    struct error err = {0};
    enum status st = undo_import(db, &job->scope, job->number, &job->progress, &tally, &err);
    json_t *undone = json_object_get(summary, "undo");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set_new(undone, names[i],
                            json_integer(json_integer_value(json_object_get(undone, names[i])) +
                                         (json_int_t)tally.counts[i]));
    json_t *edited = sweep_named_ids(&tally);
    json_array_extend(edited, json_object_get(undone, "edited_records"));
    json_object_set_new(undone, "edited_records", edited);
    summary_set_time(db->store, undone, "finished");
    summary_set_state(summary, st == ST_OK ? "undone" : "undo_interrupted");
    if (st != ST_OK)
        set_error(summary, &err);
}

enum status import_is_undone(struct txn *txn, uint32_t number, bool *is_undone, struct error *err)
{
    json_t *summary = NULL;
    enum status st = catalogue_get_in(txn, IMPORT_KIND, CATALOGUE_NUMBER(number), &summary, err);
    *is_undone = json_object_get(summary, "undo");
    json_decref(summary);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

enum status import_refuse_as_working(uint32_t number, struct error *err)
{
    error_set(err, ST_CONFLICT, "import %u is still being worked on", number);
    return error_hint(err, "Wait for it to end.");
}

static enum status confirm_unchanged(struct txn *txn, const struct job_start *start,
                                     struct error *err)
{
    json_t *stored = NULL;
    if (catalogue_get_in(txn, IMPORT_KIND, CATALOGUE_NUMBER(start->number), &stored, err) != ST_OK)
        return err->status;
    bool is_as_seen = json_equal(stored, start->seen);
    json_decref(stored);
    return is_as_seen ? ST_OK : import_refuse_as_working(start->number, err);
}

enum status job_decide_start(void *context, struct txn *txn, struct error *err)
{
    const struct job_start *start = context;
    holder_claim(txn, start->number);
    catalogue_put(txn, IMPORT_KIND, CATALOGUE_NUMBER(start->number), start->summary);
    return start->seen ? confirm_unchanged(txn, start, err)
                       : holder_confirm(txn, start->number, err);
}

struct recording {
    uint32_t number;
    const struct job_state *state;
};

static enum status decide_record(void *context, struct txn *txn, struct error *err)
{
    const struct recording *recording = context;
    if (holder_confirm(txn, recording->number, err) != ST_OK)
        return err->status;
    catalogue_put(txn, IMPORT_KIND, CATALOGUE_NUMBER(recording->number), recording->state->summary);
    if (recording->state->details)
        catalogue_put(txn, IMPORT_DETAILS_KIND, CATALOGUE_NUMBER(recording->number),
                      recording->state->details);
    return ST_OK;
}

static uint64_t figure(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

/* The audit trail has had the request that began it, and now gets its count. */
static void record_end(struct database *db, const struct job *job, const struct job_state *state)
{
    const json_t *undone = json_object_get(state->summary, "undo");
    struct audit_note note = {
        .facts = {.action = job->settings ? AUDIT_IMPORT : AUDIT_UNDO,
                  .author = job->scope.author,
                  .import = job->number,
                  .count = job->settings ? figure(state->summary, "created") +
                                               figure(state->summary, "corrected")
                                         : figure(undone, "voided") + figure(undone, "reverted"),
                  .bulk = true}};
    struct error err = {0};
    audit_note_switch(&note);
    if (commit_run(db->store, decide_record, &(struct recording){job->number, state}, &err) !=
        ST_OK)
        log_message(LOG_WARNING, "could not record the end of import %u: %s", job->number,
                    err.message);
    audit_note_switch(NULL);
}

bool job_work(struct database *db, struct job *job, struct job_state *state)
{
    bool spent = true;
    if (job->settings)
        spent = run(db, job, state);
    else
        undo(db, job, state->summary);
    if (!job->settings || !job->settings->dry_run)
        record_end(db, job, state);
    return spent;
}

json_t *job_progress_json(const struct job *job)
{
    static const char *const phases[] = {[PHASE_WAITING] = "waiting",
                                         [PHASE_READING] = "reading",
                                         [PHASE_STORING] = "storing",
                                         [PHASE_LISTING] = "listing_rejects",
                                         [PHASE_CHANGING] = "undoing"};
    const struct progress *progress = &job->progress;
    uint64_t total = progress->total;
    uint64_t done = progress->done;
    int64_t elapsed_ms = (clock_steady_us() - progress->started_us) / 1000;
    return json_pack("{sssIsIsIsf}", "phase", phases[atomic_load(&progress->phase)], "done",
                     (json_int_t)MIN(done, total), "total", (json_int_t)total, "rows",
                     (json_int_t)progress->rows, "seconds", (double)elapsed_ms / 1000);
}
