/* The kinds of job, and which job must wait for which. */
#include "jobs/runner.h"

#define WITH(kind) (1U << (kind))
#define INDEX_JOBS (WITH(JOB_INDEX_BUILD) | WITH(JOB_INDEX_REMOVAL))
#define IMPORT_JOBS (WITH(JOB_IMPORT) | WITH(JOB_PREVIEW) | WITH(JOB_UNDO))
#define JOIN_JOBS (WITH(JOB_JOIN) | WITH(JOB_UNJOIN))
#define REWRITE_JOBS (WITH(JOB_SPLIT) | WITH(JOB_COMPACTION))

enum { TURNS_AT_ONCE = 4 };

const struct job_rules job_rules[JOB_KINDS] = {
    [JOB_IMPORT] = {"import", RESUMES_ON_ITS_NODE, .takes_turns = true, .outlasts_failover = true},
    [JOB_PREVIEW] = {"preview", CRASH_ENDS_IT, .takes_turns = true},
    [JOB_UNDO] = {"undo", RESUMES_ANYWHERE, .takes_turns = true, .outlasts_failover = true},
    /* A build uses every core, and the room that a removal frees. */
    [JOB_INDEX_BUILD] = {"index_build", RESUMES_ANYWHERE, .conflicts = INDEX_JOBS},
    [JOB_INDEX_REMOVAL] = {"index_removal", RESUMES_ANYWHERE, INDEX_JOBS, .must_finish = true},
    /* Imports hold files that may name the patient, and an undo changes even hidden records. */
    [JOB_ERASURE] = {"erasure", RESUMES_ANYWHERE, IMPORT_JOBS | WITH(JOB_ERASURE),
                     .must_finish = true},
    /* It could move records to a patient whom the undo has passed. */
    [JOB_MERGE] = {"merge", CRASH_ENDS_IT, .conflicts = WITH(JOB_UNDO)},
    [JOB_JOIN] = {"join", RESUMES_ANYWHERE, IMPORT_JOBS | WITH(JOB_ERASURE) | JOIN_JOBS,
                  .outlasts_failover = true, .must_finish = true},
    [JOB_UNJOIN] = {"unjoin", RESUMES_ANYWHERE, IMPORT_JOBS | WITH(JOB_ERASURE) | JOIN_JOBS,
                    .outlasts_failover = true, .must_finish = true},
    /* A store that cannot be written most needs a backup. */
    [JOB_BACKUP] = {"backup", CRASH_ENDS_IT, .needs_no_entry = true},
    /* Nodes may share the folder. */
    [JOB_SCHEDULED_BACKUP] = {"scheduled_backup", CRASH_ENDS_IT, WITH(JOB_SCHEDULED_BACKUP),
                              .needs_no_entry = true},
    [JOB_SPLIT] = {"split", RESUMES_ANYWHERE, .conflicts = REWRITE_JOBS},
    [JOB_COMPACTION] = {"compaction", RESUMES_ANYWHERE, .conflicts = REWRITE_JOBS},
    /* Each chooses its patients first, so two at once could both move one. */
    [JOB_REASSIGNMENT] = {"reassignment", RESUMES_ANYWHERE, WITH(JOB_REASSIGNMENT),
                          .outlasts_failover = true},
};

/* The watcher lets no entry of an unknown kind in. */
enum job_kind entry_kind(const json_t *entry)
{
    enum job_kind kind = 0;
    while (kind + 1 < JOB_KINDS && !entry_says(entry, "kind", job_rules[kind].name))
        kind++;
    return kind;
}

json_t *entry_find(const json_t *entries, uint32_t number)
{
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (entry_number(json_array_get(entries, i), "job") == number)
            return json_array_get(entries, i);
    return NULL;
}

struct job *jobs_find_own(const struct jobs *jobs, uint32_t number)
{
    struct job *job = jobs->own;
    while (job && job->number != number)
        job = job->next;
    return job;
}

bool node_is_up(struct store *store, const struct node_name *node)
{
    struct peer_calls calls = peers_calls_to_all(store, &(struct peer_call){0});
    bool is_up = false;
    for (size_t i = 0; i < calls.count; i++)
        is_up |= node_name_equal(&calls.each[i].node, node);
    peer_calls_free(&calls);
    return is_up;
}

bool entry_node_is_down(const struct jobs *jobs, const json_t *entry)
{
    struct node_name node = node_name_of(json_bytes(json_object_get(entry, "node")));
    return !entry_is_own(jobs, entry) && !node_is_up(jobs->store, &node);
}

bool entry_is_live(const struct jobs *jobs, const json_t *entry)
{
    const struct job *own = jobs_find_own(jobs, entry_number(entry, "job"));
    if (own && own->next_state && strcmp(own->next_state, "queued") != 0)
        return false;
    return job_rules[entry_kind(entry)].after_crash == RESUMES_ANYWHERE ||
           !entry_node_is_down(jobs, entry);
}

static bool kinds_conflict(enum job_kind one, enum job_kind other)
{
    return job_rules[one].conflicts & WITH(other) || job_rules[other].conflicts & WITH(one);
}

bool jobs_would_delay(struct jobs *jobs, enum job_kind kind)
{
    for (enum job_kind other = 0; other < JOB_KINDS; other++)
        if (other != kind && kinds_conflict(kind, other) && jobs_pending(jobs, other, NULL))
            return true;
    return false;
}

uint32_t entry_waits_for(const struct jobs *jobs, const json_t *entries, const json_t *entry)
{
    enum job_kind kind = entry_kind(entry);
    uint32_t number = entry_number(entry, "job");
    size_t turns = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *other = json_array_get(entries, i);
        uint32_t other_number = entry_number(other, "job");
        bool is_running = entry_says(other, "state", "running");
        if (other_number == number || (other_number > number && !is_running))
            continue;
        const struct job_rules *rules = &job_rules[entry_kind(other)];
        bool conflicts = kinds_conflict(kind, entry_kind(other));
        bool competes = rules->takes_turns && job_rules[kind].takes_turns &&
                        json_equal(json_object_get(other, "node"), json_object_get(entry, "node"));
        if (!(conflicts || competes) || !entry_is_live(jobs, other))
            continue;
        turns += is_running;
        if (conflicts || turns == TURNS_AT_ONCE ||
            entry_number(other, "author") == entry_number(entry, "author"))
            return other_number;
    }
    return 0;
}
