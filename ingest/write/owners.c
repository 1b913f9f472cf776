#include "ingest/write/owners.h"

#include <stdlib.h>

#include "ingest/import/imports.h"
#include "ingest/write/decide.h"
#include "records/row.h"
#include "store/audit/note.h"
#include "store/peers/peers.h"
#include "store/peers/replica.h"

/* What one owner has been sent. */
struct delivery {
    struct packer packer;
    struct write_options options;
    bool dry_run;
    struct sort_item *items;
    size_t count;
    struct outcome *outcomes;
};

/* One shard's entries. A job that turns into a span runs beside the others, so each has a note. */
struct parcel {
    struct delivery *delivery;
    const struct sort_item *items;
    size_t count;
    struct audit_note note;
};

/* How many items, from the first, are in one shard. */
static size_t count_in_shard(struct store *store, const struct sort_item *items, size_t count)
{
    uint32_t last_home = replica_of(store, patient_home(entry_item_patient(items)))->name.last_home;
    size_t within = 1;
    while (within < count && patient_home(entry_item_patient(&items[within])) <= last_home)
        within++;
    return within;
}

/* Of the same request as this thread's note, with nothing gathered. */
static struct audit_note blank_note(void)
{
    const struct audit_note *current = audit_note_current();
    if (!current)
        return (struct audit_note){0};
    struct audit_note note = {current->facts, current->method, current->route,
                              .is_recorded = false};
    note.facts.count = 0;
    return note;
}

static bool read_delivery(struct decoder *in, struct delivery *delivery, struct bytes *assumptions)
{
    delivery->dry_run = decode_be(in, 1);
    write_options_read(in, &delivery->options);
    *assumptions = decode_sized(in);
    size_t capacity = 0;
    for (struct sort_item item; in->left && entry_next(in, &item);) {
        item.tag = (uint32_t)delivery->count;
        delivery->items = mem_grow(delivery->items, delivery->count, &capacity, sizeof item);
        delivery->items[delivery->count++] = item;
    }
    delivery->outcomes = mem_resize(NULL, delivery->count, sizeof *delivery->outcomes);
    return !in->failed;
}

/* An importing node that was cut off may go on after another has undone its import. */
static enum status refuse_if_undone(struct txn *txn, uint32_t source, struct error *err)
{
    bool is_undone = false;
    if (source != SOURCE_DIRECT && import_is_undone(txn, source, &is_undone, err) != ST_OK)
        return err->status;
    return is_undone ? error_set(err, ST_CONFLICT, "import %u has been undone", source) : ST_OK;
}

static enum status decide_parcel(void *context, struct txn *txn, struct error *err)
{
    const struct parcel *parcel = context;
    const struct delivery *delivery = parcel->delivery;
    enum status st = refuse_if_undone(txn, (uint32_t)delivery->options.source, err);
    if (st == ST_OK)
        st = packer_confirm(&delivery->packer, txn, err);
    return st == ST_OK ? decide_entries(delivery->packer.db, txn, &delivery->options, parcel->items,
                                        parcel->count, delivery->outcomes, err)
                       : st;
}

static enum status store_delivery(struct delivery *delivery, struct buffer *reply,
                                  struct error *err)
{
    struct store *store = delivery->packer.db->store;
    struct parcel *parcels = NULL;
    size_t count = 0;
    for (size_t done = 0, capacity = 0; done < delivery->count; done += parcels[count++].count) {
        const struct sort_item *items = delivery->items + done;
        parcels = mem_grow(parcels, count, &capacity, sizeof *parcels);
        parcels[count] = (struct parcel){
            delivery, items, count_in_shard(store, items, delivery->count - done), blank_note()};
    }
    struct commit_job *jobs = mem_resize(NULL, count, sizeof *jobs);
    for (size_t i = 0; i < count; i++)
        jobs[i] = (struct commit_job){.decide = decide_parcel,
                                      .context = &parcels[i],
                                      .note = parcels[i].note.route ? &parcels[i].note : NULL};
    enum status st = delivery->dry_run ? ST_OK : commit_run_each(store, jobs, count, err);
    for (struct parcel *parcel = parcels; parcel < parcels + count; parcel++) {
        if (st == ST_OK && delivery->dry_run)
            st = commit_dry_run(store, decide_parcel, parcel, err);
        for (size_t i = 0; st == ST_OK && i < parcel->count; i++) {
            buffer_add_byte(reply, parcel->note.is_recorded);
            outcome_write(&delivery->outcomes[parcel->items[i].tag], reply);
        }
        audit_note_free(&parcel->note);
    }
    free(jobs);
    free(parcels);
    return st;
}

static enum status answer(void *db, const struct peer_request *request, struct buffer *reply,
                          struct error *err)
{
    struct delivery delivery = {.packer.db = db};
    struct decoder in = decoder_of(request->body);
    struct bytes assumptions;
    enum status st = read_delivery(&in, &delivery, &assumptions)
                         ? packer_read_assumptions(&delivery.packer, assumptions, err)
                         : peers_malformed(err);
    if (st == ST_OK)
        st = store_delivery(&delivery, reply, err);
    if (audit_note_current()) /* what no job has entered, the sender will */
        audit_note_mark_recorded(audit_note_current());
    packer_free(&delivery.packer);
    free(delivery.items);
    free(delivery.outcomes);
    return st;
}

void owners_serve(struct database *db)
{
    peers_serve(db->store, CALL_DECIDE, answer, db);
}

/* What is sent to one node. */
struct load {
    struct node_name owner; /* empty for a shard that has none, which then travels alone */
    struct buffer body;
    struct decoder reply;
};

struct sending {
    const struct consignment *consignment;
    struct load *loads;
    struct peer_call *calls;
    size_t count;
    uint16_t *load_of; /* for each item */
};

/* A call names a home and not a node, so that it follows a shard which has just moved. */
static size_t load_for(struct sending *sending, struct store *store, uint32_t home)
{
    struct node_name owner;
    bool is_owned = peers_find_owner(store, home, &owner);
    for (size_t i = 0; is_owned && i < sending->count; i++)
        if (node_name_equal(&sending->loads[i].owner, &owner))
            return i;
    size_t at = sending->count++;
    sending->loads = mem_resize(sending->loads, sending->count, sizeof *sending->loads);
    sending->calls = mem_resize(sending->calls, sending->count, sizeof *sending->calls);
    sending->loads[at] = (struct load){.owner = is_owned ? owner : (struct node_name){""}};
    sending->calls[at] =
        (struct peer_call){.procedure = CALL_DECIDE, .home = home, .with_note = true};
    struct buffer *body = &sending->loads[at].body;
    buffer_add_byte(body, sending->consignment->dry_run);
    write_options_write(sending->consignment->options, body);
    buffer_add_sized(body, sending->consignment->assumptions);
    return at;
}

static void divide(struct sending *sending, struct store *store)
{
    const struct sort_item *items = sending->consignment->items;
    size_t count = sending->consignment->count;
    sending->load_of = mem_resize(NULL, count, sizeof *sending->load_of);
    for (size_t i = 0; i < count;) {
        size_t at = load_for(sending, store, patient_home(entry_item_patient(&items[i])));
        for (size_t end = i + count_in_shard(store, &items[i], count - i); i < end; i++) {
            buffer_add(&sending->loads[at].body, entry_bytes(&items[i]));
            sending->load_of[i] = (uint16_t)at;
        }
    }
    for (size_t i = 0; i < sending->count; i++)
        sending->calls[i].body = buffer_bytes(&sending->loads[i].body);
}

/* Patients for whom nothing changed are left in this thread's note, as on one machine. */
static enum status read_outcomes(struct sending *sending, struct outcome *outcomes,
                                 struct error *err)
{
    struct audit_note *note = audit_note_current();
    for (size_t i = 0; i < sending->count; i++)
        sending->loads[i].reply = decoder_of(buffer_bytes(&sending->calls[i].reply));
    for (size_t i = 0; i < sending->consignment->count; i++) {
        const struct sort_item *item = &sending->consignment->items[i];
        struct decoder *in = &sending->loads[sending->load_of[i]].reply;
        if (!decode_be(in, 1))
            audit_note_patient(entry_item_patient(item), 0);
        else if (note && !note->patient_count && !note->facts.count)
            audit_note_mark_recorded(note);
        struct outcome *outcome = &outcomes[item->tag];
        *outcome = (struct outcome){.place = entry_place(item)};
        memcpy(&outcome->key, item->key, SLOT_BYTES);
        outcome_read(in, outcome);
        if (in->failed)
            return peers_malformed(err);
    }
    return ST_OK;
}

enum status owners_decide(struct database *db, const struct consignment *consignment,
                          struct outcome *outcomes, struct error *err)
{
    struct sending sending = {.consignment = consignment};
    divide(&sending, db->store);
    struct audit_note travelling = blank_note();
    struct audit_note *note = audit_note_switch(travelling.route ? &travelling : NULL);
    enum status st = peers_call(db->store, sending.calls, sending.count, err);
    audit_note_switch(note);
    audit_note_free(&travelling);
    if (st == ST_OK)
        st = read_outcomes(&sending, outcomes, err);
    for (size_t i = 0; i < sending.count; i++) {
        buffer_free(&sending.loads[i].body);
        buffer_free(&sending.calls[i].reply);
    }
    free(sending.loads);
    free(sending.calls);
    free(sending.load_of);
    return st;
}
