/* Jobs and their progress, as callers see them.
 *
 *     CALL_JOB_PROGRESS  a job's number -> its progress, as JSON */
#include <stdlib.h>

#include "base/calendar.h"
#include "base/text.h"
#include "jobs/runner.h"
#include "records/hospitals.h"
#include "store/catalogue.h"

json_t *job_time_json(const struct store *store, int64_t time_ms)
{
    struct buffer text = {0};
    calendar_write_time(&text, time_ms / 1000 * 1000, store_utc_offset_minutes(store));
    json_t *time = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return time;
}

static json_t *message_json(const char *message)
{
    return json_of_bytes(text_valid_start(bytes_of(message)));
}

json_t *job_error_json(const struct error *err)
{
    return json_pack("{sssoso*}", "code", status_code(err->status), "detail",
                     message_json(err->message), "hint",
                     *err->hint ? message_json(err->hint) : NULL);
}

static json_t *progress_json(const struct progress *progress)
{
    static const char *const phases[] = {
        [PHASE_WAITING] = "waiting",  [PHASE_WORKING] = "working",
        [PHASE_READING] = "reading",  [PHASE_STORING] = "storing",
        [PHASE_CHANGING] = "undoing", [PHASE_LISTING] = "listing_rejects"};
    uint64_t total = progress->total;
    uint64_t done = progress->done;
    int64_t elapsed_ms = (clock_steady_us() - progress->started_us) / 1000;
    return json_pack("{sssIsIsIsf}", "phase", phases[atomic_load(&progress->phase)], "done",
                     (json_int_t)MIN(done, total), "total", (json_int_t)total, "rows",
                     (json_int_t)progress->rows, "seconds", (double)elapsed_ms / 1000);
}

/* NULL if this process does not have the job. */
static json_t *own_progress(struct jobs *jobs, uint32_t number)
{
    pthread_mutex_lock(&jobs->lock);
    const struct job *job = jobs_find_own(jobs, number);
    json_t *progress = job ? progress_json(&job->progress) : NULL;
    pthread_mutex_unlock(&jobs->lock);
    return progress;
}

enum status jobs_give_progress(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    json_t *progress =
        own_progress(context, (uint32_t)be_get(request->body.data, MIN(request->body.len, 4)));
    if (!progress)
        return error_set(err, ST_NOT_FOUND, "there is no such job");
    json_write(reply, progress);
    json_decref(progress);
    return ST_OK;
}

json_t *jobs_progress(struct jobs *jobs, uint32_t number)
{
    struct peer_call call = {.procedure = CALL_JOB_PROGRESS, .body = CATALOGUE_NUMBER(number)};
    pthread_mutex_lock(&jobs->lock);
    const json_t *entry = entry_find(jobs->unfinished, number);
    if (entry_says(entry, "state", "running") && !entry_is_own(jobs, entry) &&
        !entry_node_is_down(jobs, entry))
        call.node = node_name_of(json_bytes(json_object_get(entry, "node")));
    pthread_mutex_unlock(&jobs->lock);
    json_t *progress = own_progress(jobs, number);
    if (!progress && *call.node.text &&
        peers_call(jobs->store, &call, 1, &(struct error){0}) == ST_OK)
        progress = json_loadb((const char *)call.reply.data, call.reply.len, 0, NULL);
    buffer_free(&call.reply);
    return progress ? progress : progress_json(&(struct progress){.started_us = clock_steady_us()});
}

bool jobs_pending(struct jobs *jobs, enum job_kind kind, const char *subject)
{
    bool is_pending = false;
    pthread_mutex_lock(&jobs->lock);
    for (size_t i = 0; i < json_array_size(jobs->unfinished); i++) {
        const json_t *entry = json_array_get(jobs->unfinished, i);
        is_pending |=
            entry_kind(entry) == kind && (!subject || entry_says(entry, "subject", subject));
    }
    pthread_mutex_unlock(&jobs->lock);
    return is_pending;
}

bool jobs_is_active(struct jobs *jobs, uint32_t number)
{
    pthread_mutex_lock(&jobs->lock);
    const json_t *entry = entry_find(jobs->unfinished, number);
    bool is_active = entry && entry_is_live(jobs, entry);
    pthread_mutex_unlock(&jobs->lock);
    return is_active;
}

enum status jobs_own_terms(struct jobs *jobs, json_t **terms, struct error *err)
{
    json_t *entries = NULL;
    *terms = json_array();
    enum status st = catalogue_list(jobs->store, UNFINISHED_KIND, &entries, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        json_t *own = NULL;
        if (entry_is_own(jobs, entry))
            st = catalogue_get(jobs->store, TERMS_KIND,
                               CATALOGUE_NUMBER(entry_number(entry, "job")), &own, err);
        json_array_append_new(*terms, own);
        st = st == ST_NOT_FOUND ? ST_OK : st;
    }
    json_decref(entries);
    return st;
}

bool job_is_visible(struct store *store, const struct scope *scope, const json_t *work)
{
    struct bytes owner = json_bytes(json_object_get(work, "hospital"));
    struct hospital_key hospital;
    if (scope_can(scope, CAN_MANAGE) || !owner.len)
        return scope_can(scope, CAN_MANAGE);
    hospitals_key(store, owner, &hospital);
    return scope_owns(scope, &hospital);
}

static void describe_unfinished(struct jobs *jobs, const struct scope *scope, json_t *entry)
{
    pthread_mutex_lock(&jobs->lock);
    bool is_active = entry_is_live(jobs, entry) || entry_is_own(jobs, entry);
    uint32_t ahead =
        entry_says(entry, "state", "queued") ? entry_waits_for(jobs, jobs->unfinished, entry) : 0;
    pthread_mutex_unlock(&jobs->lock);
    if (ahead && scope_can(scope, CAN_MANAGE))
        json_object_set_new(entry, "waits_for", json_integer(ahead));
    json_object_set_new(entry, "cancellable",
                        json_boolean(!job_rules[entry_kind(entry)].must_finish));
    if (is_active)
        json_object_set_new(entry, "progress", jobs_progress(jobs, entry_number(entry, "job")));
    else
        json_object_set_new(entry, "state", json_string("interrupted"));
}

static void describe(struct jobs *jobs, const struct scope *scope, json_t *entry)
{
    static const char *const times[][2] = {
        {"created_ms", "created"}, {"started_ms", "started"}, {"finished_ms", "finished"}};
    if (!json_object_get(entry, "finished_ms"))
        describe_unfinished(jobs, scope, entry);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        const json_t *time_ms = json_object_get(entry, times[i][0]);
        if (time_ms)
            json_object_set_new(entry, times[i][1],
                                job_time_json(jobs->store, json_integer_value(time_ms)));
        json_object_del(entry, times[i][0]);
    }
    json_object_del(entry, "cursor");
    if (!store_is_clustered(jobs->store))
        json_object_del(entry, "node");
}

enum status jobs_describe(struct jobs *jobs, const struct scope *scope, uint32_t number,
                          json_t **description, struct error *err)
{
    json_t *entry = NULL;
    bool is_visible = false;
    enum status st =
        catalogue_get(jobs->store, UNFINISHED_KIND, CATALOGUE_NUMBER(number), &entry, err);
    if (st == ST_NOT_FOUND)
        st = catalogue_get(jobs->store, ENDED_KIND, CATALOGUE_NUMBER(number % ENDED_KEPT), &entry,
                           err);
    if (st == ST_OK && entry_number(entry, "job") == number)
        is_visible = job_is_visible(jobs->store, scope, entry);
    if (st == ST_NOT_FOUND || (st == ST_OK && !is_visible))
        st = error_set(err, ST_NOT_FOUND, "there is no such job");
    if (st == ST_OK) {
        describe(jobs, scope, entry);
        *description = json_incref(entry);
    }
    json_decref(entry);
    return st;
}

static int newest_first(const void *a, const void *b)
{
    uint32_t first = entry_number(*(json_t *const *)a, "job");
    uint32_t second = entry_number(*(json_t *const *)b, "job");
    return (first < second) - (first > second);
}

/* The unfinished are read first, so a job that ends meanwhile is found twice and not missed. */
enum status jobs_list(struct jobs *jobs, const struct scope *scope, json_t **list,
                      struct error *err)
{
    json_t *unfinished = NULL;
    json_t *entries = NULL;
    enum status st = catalogue_list(jobs->store, UNFINISHED_KIND, &unfinished, err);
    if (st == ST_OK)
        st = catalogue_list(jobs->store, ENDED_KIND, &entries, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(unfinished); i++)
        if (!entry_find(entries, entry_number(json_array_get(unfinished, i), "job")))
            json_array_append(entries, json_array_get(unfinished, i));
    size_t count = json_array_size(entries);
    json_t **sorted = mem_resize(NULL, count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(entries, i);
    qsort(sorted, count, sizeof(json_t *), newest_first);
    *list = json_array();
    for (size_t i = 0; st == ST_OK && i < count; i++) {
        if (!job_is_visible(jobs->store, scope, sorted[i]))
            continue;
        describe(jobs, scope, sorted[i]);
        json_array_append(*list, sorted[i]);
    }
    free(sorted);
    json_decref(entries);
    json_decref(unfinished);
    if (st != ST_OK)
        json_decref(*list);
    return st;
}
