/* The transactions that change a job's entry in the catalogue. docs/format.md lists its members. */
#include "jobs/runner.h"
#include "records/audit/note.h"
#include "store/catalogue.h"

/* A transaction may be decided twice, so each time it makes `entry` afresh. */
struct entry_change {
    struct jobs *jobs;
    struct job *job;
    uint32_t number;
    const struct job_order *order;
    json_t *entry, *cursor;
};

static void set_number(json_t *entry, const char *member, int64_t number)
{
    json_object_set_new(entry, member, json_integer(number));
}

static void put(struct txn *txn, const json_t *entry)
{
    catalogue_put(txn, UNFINISHED_KIND, CATALOGUE_NUMBER(entry_number(entry, "job")), entry);
}

static void put_ended(struct txn *txn, json_t *entry, const char *state)
{
    uint32_t number = entry_number(entry, "job");
    json_object_set_new(entry, "state", json_string(state));
    set_number(entry, "finished_ms", clock_now_ms());
    json_object_del(entry, "cursor");
    json_object_del(entry, "cancelling");
    catalogue_delete(txn, UNFINISHED_KIND, CATALOGUE_NUMBER(number));
    catalogue_delete(txn, TERMS_KIND, CATALOGUE_NUMBER(number));
    catalogue_put(txn, ENDED_KIND, CATALOGUE_NUMBER(number % ENDED_KEPT), entry);
}

/* ST_NOT_FOUND if the job has ended, or has gone to another node since this one last looked. */
static enum status load(struct entry_change *change, struct txn *txn, struct error *err)
{
    json_decref(change->entry);
    enum status st = catalogue_get_in(txn, UNFINISHED_KIND, CATALOGUE_NUMBER(change->number),
                                      &change->entry, err);
    if (st == ST_NOT_FOUND || (st == ST_OK && change->job &&
                               !json_equal(json_object_get(change->entry, "node"),
                                           json_object_get(change->job->entry, "node"))))
        return error_set(err, ST_NOT_FOUND, "job %u has ended or moved", change->number);
    return st;
}

static enum status commit(struct entry_change change, commit_decide decide, struct error *err)
{
    struct audit_note *note = audit_note_current();
    if (!change.order || !change.order->decide) /* the work is audited, and not its bookkeeping */
        audit_note_switch(NULL);
    enum status st = commit_run(change.jobs->store, decide, &change, err);
    audit_note_switch(note);
    if (st == ST_OK && change.job) {
        pthread_mutex_lock(&change.jobs->lock);
        json_decref(change.job->entry);
        change.job->entry = json_incref(change.entry);
        pthread_mutex_unlock(&change.jobs->lock);
        change.job->is_started = entry_says(change.entry, "state", "running");
    }
    json_decref(change.entry);
    return st;
}

static struct entry_change change_of(struct job *job)
{
    return (struct entry_change){.jobs = job->jobs, .job = job, .number = job->number};
}

static enum status start_if_free(struct entry_change *change, struct txn *txn, struct error *err)
{
    json_t *entries = NULL;
    json_t *entry = change->entry;
    if (catalogue_list_in(txn, UNFINISHED_KIND, &entries, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&change->jobs->lock);
    bool is_free = !entry_waits_for(change->jobs, entries, entry);
    pthread_mutex_unlock(&change->jobs->lock);
    json_decref(entries);
    if (!is_free)
        return ST_OK;
    json_object_set_new(entry, "state", json_string("running"));
    set_number(entry, "runs", entry_number(entry, "runs") + 1);
    if (!json_object_get(entry, "started_ms"))
        set_number(entry, "started_ms", clock_now_ms());
    return ST_OK;
}

static enum status decide_addition(void *context, struct txn *txn, struct error *err)
{
    struct entry_change *change = context;
    const struct job_order *order = change->order;
    uint32_t number = 0;
    if (catalogue_take_number(txn, UNFINISHED_KIND, &number, err) != ST_OK)
        return err->status;
    change->job->number = number; /* before the dispatcher can take the entry for an orphan */
    json_decref(change->entry);
    change->entry =
        json_pack("{sI ss ss* ss sI so* ss sI}", "job", (json_int_t)number, "kind",
                  job_rules[order->kind].name, "subject", order->subject, "state", "queued",
                  "author", (json_int_t)order->author, "hospital",
                  order->hospital.len ? json_of_bytes(order->hospital) : NULL, "node",
                  peers_own_name(txn_store(txn))->text, "created_ms", (json_int_t)clock_now_ms());
    if (start_if_free(change, txn, err) != ST_OK)
        return err->status;
    put(txn, change->entry);
    if (order->terms)
        catalogue_put(txn, TERMS_KIND, CATALOGUE_NUMBER(number), order->terms);
    return order->decide ? order->decide(order->context, number, txn, err) : ST_OK;
}

enum status entry_add(struct job *job, const struct job_order *order, struct error *err)
{
    struct entry_change change = change_of(job);
    change.order = order;
    return commit(change, decide_addition, err);
}

static enum status decide_start(void *context, struct txn *txn, struct error *err)
{
    struct entry_change *change = context;
    if (load(change, txn, err) != ST_OK)
        return err->status;
    if (entry_says(change->entry, "state", "running")) /* by a try that seemed to fail */
        return ST_OK;
    enum status st = start_if_free(change, txn, err);
    if (entry_says(change->entry, "state", "running"))
        put(txn, change->entry);
    return st;
}

enum status entry_start(struct job *job, struct error *err)
{
    return commit(change_of(job), decide_start, err);
}

static enum status decide_state(void *context, struct txn *txn, struct error *err)
{
    struct entry_change *change = context;
    const struct job *job = change->job;
    if (load(change, txn, err) != ST_OK)
        return err->status;
    json_t *entry = change->entry;
    json_object_del(entry, "error");
    if (job->failure.status != ST_OK)
        json_object_set_new(entry, "error", job_error_json(&job->failure));
    if (strcmp(job->next_state, "queued") != 0) {
        put_ended(txn, entry, job->next_state);
        return ST_OK;
    }
    if (!job->is_entered && entry_says(entry, "state", "running"))
        set_number(entry, "crashes", entry_number(entry, "crashes") + 1);
    json_object_set_new(entry, "state", json_string("queued"));
    json_object_set_new(entry, "node", json_string(peers_own_name(txn_store(txn))->text));
    put(txn, entry);
    return ST_OK;
}

enum status entry_record_state(struct job *job, struct error *err)
{
    return commit(change_of(job), decide_state, err);
}

static enum status decide_cursor(void *context, struct txn *txn, struct error *err)
{
    struct entry_change *change = context;
    if (load(change, txn, err) != ST_OK)
        return err->status;
    json_object_set(change->entry, "cursor", change->cursor);
    put(txn, change->entry);
    return ST_OK;
}

enum status job_save_cursor(struct job *job, json_t *cursor, struct error *err)
{
    struct entry_change change = change_of(job);
    change.cursor = cursor;
    return commit(change, decide_cursor, err);
}

static enum status decide_cancel(void *context, struct txn *txn, struct error *err)
{
    struct entry_change *change = context;
    if (load(change, txn, err) != ST_OK)
        return err->status;
    const struct job_rules *rules = &job_rules[entry_kind(change->entry)];
    if (rules->must_finish)
        return error_set(err, ST_CONFLICT, "job %u must finish, and cannot be cancelled",
                         change->number);
    json_object_set_new(change->entry, "cancelling", json_true());
    if (rules->after_crash != RESUMES_ANYWHERE && entry_node_is_down(change->jobs, change->entry))
        put_ended(txn, change->entry, "cancelled");
    else
        put(txn, change->entry);
    return ST_OK;
}

enum status jobs_cancel(struct jobs *jobs, uint32_t number, struct error *err)
{
    enum status st =
        commit((struct entry_change){.jobs = jobs, .number = number}, decide_cancel, err);
    return st == ST_NOT_FOUND ? ST_OK : st;
}
