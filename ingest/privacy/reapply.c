#include "ingest/privacy/reapply.h"

#include <stdlib.h>

#include "base/map.h"
#include "ingest/merge.h"
#include "records/audit/trail.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"

static bool is_action(const json_t *event, const char *action)
{
    return bytes_is(json_bytes(json_object_get(event, "action")), action);
}

static json_int_t time_of(const json_t *event)
{
    return json_integer_value(json_object_get(event, "time_ms"));
}

/* A restricted patient cannot be merged or parted, so these are the same until it is lifted. */
static void list_merged(struct database *db, const struct patient_key *patient,
                        const json_t *restriction, json_t *events)
{
    struct buffer keys = {0};
    survivors_list_merged(db->survivors, patient, &keys);
    for (size_t at = 0; at < keys.len; at += PATIENT_BYTES) {
        json_t *event = json_deep_copy(restriction);
        json_object_set_new(event, "with", patient_handle(patient));
        json_object_set_new(event, "patient",
                            patient_handle((const struct patient_key *)(keys.data + at)));
        json_array_append_new(events, event);
    }
    buffer_free(&keys);
}

/* Times are made to rise, so that they give the order even if a clock was put back. */
enum status reapply_list_events(struct database *db, const json_t *document, json_t *events,
                                struct error *err)
{
    struct patient_key patient;
    if (patient_read_handle(json_object_get(document, "patient"), &patient, err) != ST_OK)
        return err->status;
    const json_t *stored = json_object_get(document, "events");
    json_t *last = NULL;
    for (size_t i = 0; i < json_array_size(stored); i++) {
        json_t *event = json_deep_copy(json_array_get(stored, i));
        json_object_set_new(event, "patient", patient_handle(&patient));
        json_object_set_new(event, "time_ms", json_integer(MAX(time_of(event), time_of(last) + 1)));
        json_array_append_new(events, last = event);
    }
    if (withheld_is(document, "restricted"))
        list_merged(db, &patient, last, events);
    return ST_OK;
}

/* All that is known of one identity. */
struct privacy_history {
    struct patient_key patient;
    json_t *events;        /* oldest first */
    bool has_later_events; /* so its state is set anew */
    json_int_t held_erasure_ms, later_erasure_ms;
};

struct reapplying {
    struct database *db;
    struct map histories; /* by patient key */
    struct privacy_history *current;
    struct reapplied *counts;
    struct write_options options;
};

static struct privacy_history *history_of(const struct reapplying *reapplying, const json_t *handle)
{
    struct patient_key key;
    bool is_handle = hex_decode(key.bytes, PATIENT_BYTES, json_bytes(handle));
    return is_handle ? map_find(&reapplying->histories, KEY_BYTES(&key)) : NULL;
}

static enum status add_event(struct reapplying *reapplying, json_t *event, bool is_later,
                             struct error *err)
{
    struct patient_key key;
    if (patient_read_handle(json_object_get(event, "patient"), &key, err) != ST_OK)
        return err->status;
    struct privacy_history *history = map_add(&reapplying->histories, KEY_BYTES(&key), NULL);
    history->patient = key;
    if (!history->events)
        history->events = json_array();
    size_t at = json_array_size(history->events);
    while (at && time_of(json_array_get(history->events, at - 1)) > time_of(event))
        at--;
    /* An earlier restore made a merged identity's restriction its own. */
    const json_t *before = at ? json_array_get(history->events, at - 1) : NULL;
    if (time_of(before) == time_of(event) && is_action(before, "restrict") &&
        is_action(event, "restrict"))
        return ST_OK;
    json_array_insert(history->events, at, event);
    history->has_later_events |= is_later;
    json_int_t *erasure_ms = is_later ? &history->later_erasure_ms : &history->held_erasure_ms;
    if (is_action(event, "erase"))
        *erasure_ms = MAX(*erasure_ms, time_of(event));
    return ST_OK;
}

static bool is_lifted_after(const struct privacy_history *history, json_int_t time_ms)
{
    for (size_t i = 0; history && i < json_array_size(history->events); i++) {
        const json_t *event = json_array_get(history->events, i);
        if (is_action(event, "lift") && time_of(event) > time_ms)
            return true;
    }
    return false;
}

/* Those of merged identities come last, since they end with their patient's restriction. */
static enum status add_events(struct reapplying *reapplying, const json_t *held,
                              const json_t *later, struct error *err)
{
    enum status st = ST_OK;
    for (int pass = 0; pass < 4; pass++) {
        bool of_merged = pass >= 2;
        const json_t *events = pass % 2 ? later : held;
        for (size_t i = 0; st == ST_OK && i < json_array_size(events); i++) {
            json_t *event = json_array_get(events, i);
            const json_t *with = json_object_get(event, "with");
            if ((with != NULL) == of_merged &&
                !is_lifted_after(history_of(reapplying, with), time_of(event)))
                st = add_event(reapplying, event, events == later, err);
        }
    }
    return st;
}

/* Records that are stored after an erasure which the store has had are newer than any before it. */
static bool needs_erasing(const struct privacy_history *history)
{
    return history && history->later_erasure_ms > history->held_erasure_ms;
}

/* The erasure or restriction that is in force at the end, or NULL. */
static const json_t *standing_event(const struct privacy_history *history)
{
    const json_t *standing = NULL;
    for (size_t i = 0; history && i < json_array_size(history->events); i++) {
        const json_t *event = json_array_get(history->events, i);
        if (is_action(event, "lift"))
            standing = NULL;
        else if (!is_action(standing, "erase"))
            standing = event;
    }
    return standing;
}

/* The handle of the patient under whose restriction this one ends, or nothing. */
static struct bytes restricted_under(const struct privacy_history *history)
{
    const json_t *event = standing_event(history);
    const json_t *with = json_object_get(event, "with");
    return is_action(event, "restrict")
               ? json_bytes(with ? with : json_object_get(event, "patient"))
               : BYTES_NONE;
}

static bool were_parted(const struct privacy_history *one, const struct privacy_history *other)
{
    if (needs_erasing(one) || needs_erasing(other))
        return needs_erasing(one) != needs_erasing(other);
    return ((one && one->has_later_events) || (other && other->has_later_events)) &&
           !bytes_equal(restricted_under(one), restricted_under(other));
}

static enum status unmerge_identities(struct reapplying *reapplying, struct error *err)
{
    json_t *merges = NULL;
    enum status st = catalogue_list(reapplying->db->store, MERGE_KIND, &merges, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(merges); i++) {
        const json_t *handle = json_object_get(json_array_get(merges, i), "patient");
        const json_t *into = json_object_get(json_array_get(merges, i), "into");
        struct merge merge = {.db = reapplying->db, .options = reapplying->options};
        if (were_parted(history_of(reapplying, handle), history_of(reapplying, into)) &&
            (st = patient_read_handle(handle, &merge.patient, err)) == ST_OK)
            st = unmerge_patient(&merge, err);
    }
    json_decref(merges);
    return st;
}

/* A step for one patient, which may change its document and store it. */
typedef enum status (*reapply_step)(struct reapplying *reapplying, struct chart *chart,
                                    json_t *document, struct error *err);

/* Identities cannot be parted while they are hidden. The last step hides them again. */
static enum status unhide(struct reapplying *reapplying, struct chart *chart, json_t *document,
                          struct error *err)
{
    (void)reapplying;
    return withheld_is(document, "restricted") ? withheld_hide(chart, false, &(uint64_t){0}, err)
                                               : ST_OK;
}

static enum status begin_erasing(struct reapplying *reapplying, struct chart *chart,
                                 json_t *document, struct error *err)
{
    (void)err;
    if (needs_erasing(reapplying->current))
        withheld_put(chart->txn, &chart->patient.key, document, "erasing", NULL, NULL);
    return ST_OK;
}

static json_t *as_in_register(const json_t *events)
{
    json_t *copies = json_deep_copy(events);
    for (size_t i = 0; i < json_array_size(copies); i++) {
        json_object_del(json_array_get(copies, i), "kind");
        json_object_del(json_array_get(copies, i), "patient");
        json_object_del(json_array_get(copies, i), "with");
    }
    return copies;
}

static enum status set_final_state(struct reapplying *reapplying, struct chart *chart,
                                   json_t *document, struct error *err)
{
    const struct privacy_history *history = reapplying->current;
    const json_t *standing = standing_event(history);
    bool is_restricted = is_action(standing, "restrict");
    if (is_restricted && chart->patient.state & PATIENT_MERGED)
        return ST_OK; /* its records are its survivor's, and are hidden with those */
    json_object_set_new(document, "events", as_in_register(history->events));
    withheld_put(chart->txn, &history->patient, document,
                 is_restricted ? "restricted"
                 : standing    ? "erased"
                               : "lifted",
                 NULL, NULL);
    reapplying->counts->erased += needs_erasing(history);
    reapplying->counts->restricted += is_restricted;
    reapplying->counts->lifted += !standing;
    audit_note_current()->facts.action = needs_erasing(history) ? AUDIT_ERASE
                                         : is_restricted        ? AUDIT_RESTRICT
                                                                : AUDIT_LIFT;
    audit_note_patient(&history->patient, 0);
    if (standing && !is_restricted)
        return ST_OK;
    chart->patient.state &= ~(uint32_t)PATIENT_ERASED;
    return withheld_hide(chart, is_restricted, &(uint64_t){0}, err);
}

struct stepping {
    struct reapplying *reapplying;
    reapply_step step;
};

static enum status decide_step(void *context, struct txn *txn, struct error *err)
{
    const struct stepping *stepping = context;
    struct reapplying *reapplying = stepping->reapplying;
    json_t *document = NULL;
    if (withheld_get(txn, &reapplying->current->patient, &document, err) != ST_OK)
        return err->status;
    struct chart chart;
    chart_open(&chart, reapplying->db, txn, &reapplying->options);
    chart_turn_to(&chart, &reapplying->current->patient);
    enum status st = stepping->step(reapplying, &chart, document, err);
    chart_close(&chart);
    json_decref(document);
    return st;
}

/* The last step's entry in the audit trail stands for all. */
static enum status run_step(struct reapplying *reapplying, reapply_step step, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < reapplying->histories.count; i++) {
        reapplying->current = reapplying->histories.entries[i].value;
        struct audit_note note = {.facts.author = AUTHOR_LOCAL};
        struct commit job = {.decide = decide_step,
                             .context = &(struct stepping){reapplying, step},
                             .note = step == set_final_state ? &note : NULL};
        if (reapplying->current->has_later_events)
            st = commit_run_each(reapplying->db->store, &job, 1, err);
        audit_note_free(&note);
    }
    return st;
}

/* A restricted patient who holds the records of one with later events must be unhidden to give them
 * up. */
static void include_survivors(struct reapplying *reapplying)
{
    for (size_t i = 0; i < reapplying->histories.count; i++) {
        const struct privacy_history *history = reapplying->histories.entries[i].value;
        struct patient_key key = history->patient;
        survivors_resolve(reapplying->db->survivors, &key);
        struct privacy_history *survivor = map_find(&reapplying->histories, KEY_BYTES(&key));
        if (history->has_later_events && restricted_under(survivor).len)
            survivor->has_later_events = true;
    }
}

enum status reapply_events(struct database *db, const json_t *held, const json_t *later,
                           erasure_finisher finish, void *context, struct reapplied *counts,
                           struct error *err)
{
    struct reapplying reapplying = {
        .db = db,
        .histories.value_size = sizeof(struct privacy_history),
        .counts = counts,
        .options = {.scope = SCOPE_OF_SERVER, .reason = bytes_of("parted after the backup")}};
    enum status st = add_events(&reapplying, held, later, err);
    include_survivors(&reapplying);
    if (st == ST_OK)
        st = run_step(&reapplying, unhide, err);
    if (st == ST_OK)
        st = unmerge_identities(&reapplying, err);
    if (st == ST_OK)
        st = run_step(&reapplying, begin_erasing, err);
    if (st == ST_OK)
        st = finish(context, err);
    if (st == ST_OK)
        st = run_step(&reapplying, set_final_state, err);
    for (size_t i = 0; i < reapplying.histories.count; i++)
        json_decref(((struct privacy_history *)reapplying.histories.entries[i].value)->events);
    map_free(&reapplying.histories);
    return st;
}
