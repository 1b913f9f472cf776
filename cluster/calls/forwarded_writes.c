/* Both sides of owners_decide (ingest/write/owners.h).
 *
 *     CALL_DECIDE  dry run 1 | write options | the packers' assumptions, sized | entries, sorted
 *              ->  for each entry: whether the audit trail has it 1 | outcome
 */

#include <stdlib.h>

#include "cluster/calls/rpc.h"
#include "ingest/import/imports.h"
#include "ingest/write/decide.h"
#include "ingest/write/owners.h"
#include "records/audit/note.h"
#include "records/row.h"

/* What one owner has been sent. */
struct received_write {
    struct packer packer;
    struct write_options options;
    bool dry_run;
    struct sort_item *items;
    size_t count;
    struct outcome *outcomes;
};

/* One shard's entries. A transaction may become a distributed transaction and run beside the
 * others, so each has a note. */
struct shard_batch {
    struct received_write *received;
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

static bool read_received(struct decoder *in, struct received_write *received,
                          struct bytes *assumptions)
{
    received->dry_run = decode_be(in, 1);
    write_options_read(in, received->packer.db, &received->options);
    *assumptions = decode_sized(in);
    size_t capacity = 0;
    for (struct sort_item item; in->left && entry_next(in, &item);) {
        item.tag = (uint32_t)received->count;
        received->items = mem_grow(received->items, received->count, &capacity, sizeof item);
        received->items[received->count++] = item;
    }
    received->outcomes = mem_resize(NULL, received->count, sizeof *received->outcomes);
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

static enum status decide_batch(void *context, struct txn *txn, struct error *err)
{
    const struct shard_batch *batch = context;
    const struct received_write *received = batch->received;
    enum status st = refuse_if_undone(txn, (uint32_t)received->options.source, err);
    if (st == ST_OK)
        st = packer_confirm(&received->packer, txn, err);
    return st == ST_OK ? decide_entries(received->packer.db, txn, &received->options, batch->items,
                                        batch->count, received->outcomes, err)
                       : st;
}

static enum status store_received(struct received_write *received, struct buffer *reply,
                                  struct error *err)
{
    struct store *store = received->packer.db->store;
    struct shard_batch *batches = NULL;
    size_t count = 0;
    for (size_t done = 0, capacity = 0; done < received->count; done += batches[count++].count) {
        const struct sort_item *items = received->items + done;
        batches = mem_grow(batches, count, &capacity, sizeof *batches);
        batches[count] = (struct shard_batch){
            received, items, count_in_shard(store, items, received->count - done), blank_note()};
    }
    struct commit *commits = mem_resize(NULL, count, sizeof *commits);
    for (size_t i = 0; i < count; i++)
        commits[i] = (struct commit){.decide = decide_batch,
                                     .context = &batches[i],
                                     .note = batches[i].note.route ? &batches[i].note : NULL};
    enum status st = received->dry_run ? ST_OK : commit_run_each(store, commits, count, err);
    for (struct shard_batch *batch = batches; batch < batches + count; batch++) {
        if (st == ST_OK && received->dry_run)
            st = commit_dry_run(store, decide_batch, batch, err);
        for (size_t i = 0; st == ST_OK && i < batch->count; i++) {
            buffer_add_byte(reply, batch->note.is_recorded);
            outcome_write(&received->outcomes[batch->items[i].tag], reply);
        }
        audit_note_free(&batch->note);
    }
    free(commits);
    free(batches);
    return st;
}

static enum status answer(void *db, const struct peer_request *request, struct buffer *reply,
                          struct error *err)
{
    struct received_write received = {.packer.db = db};
    struct decoder in = decoder_of(request->body);
    struct bytes assumptions;
    enum status st = read_received(&in, &received, &assumptions)
                         ? packer_read_assumptions(&received.packer, assumptions, err)
                         : peers_malformed(err);
    if (st == ST_OK)
        st = store_received(&received, reply, err);
    if (audit_note_current()) /* the sender audits the records that changed nothing */
        audit_note_mark_recorded(audit_note_current());
    packer_free(&received.packer);
    free(received.items);
    free(received.outcomes);
    return st;
}

void writes_serve(struct cluster *cluster)
{
    peers_serve(cluster->store, CALL_DECIDE, answer, cluster->db);
}

/* What is sent to one node. */
struct node_batch {
    struct node_name owner; /* empty for a shard that has none, which then travels alone */
    struct buffer body;
    struct decoder reply;
};

struct fan_out {
    const struct forwarded_write *write;
    struct node_batch *batches;
    struct peer_call *calls;
    size_t count;
    uint16_t *batch_of; /* for each item */
};

/* A call names a home and not a node, so that it follows a shard which has just moved. */
static size_t batch_for(struct fan_out *fan_out, struct store *store, uint32_t home)
{
    struct node_name owner;
    bool is_owned = peers_find_owner(store, home, &owner);
    for (size_t i = 0; is_owned && i < fan_out->count; i++)
        if (node_name_equal(&fan_out->batches[i].owner, &owner))
            return i;
    size_t at = fan_out->count++;
    fan_out->batches = mem_resize(fan_out->batches, fan_out->count, sizeof *fan_out->batches);
    fan_out->calls = mem_resize(fan_out->calls, fan_out->count, sizeof *fan_out->calls);
    fan_out->batches[at] = (struct node_batch){.owner = is_owned ? owner : (struct node_name){""}};
    fan_out->calls[at] =
        (struct peer_call){.procedure = CALL_DECIDE, .home = home, .with_note = true};
    struct buffer *body = &fan_out->batches[at].body;
    buffer_add_byte(body, fan_out->write->dry_run);
    write_options_write(fan_out->write->options, body);
    buffer_add_sized(body, fan_out->write->assumptions);
    return at;
}

static void divide(struct fan_out *fan_out, struct store *store)
{
    const struct sort_item *items = fan_out->write->items;
    size_t count = fan_out->write->count;
    fan_out->batch_of = mem_resize(NULL, count, sizeof *fan_out->batch_of);
    for (size_t i = 0; i < count;) {
        size_t at = batch_for(fan_out, store, patient_home(entry_item_patient(&items[i])));
        for (size_t end = i + count_in_shard(store, &items[i], count - i); i < end; i++) {
            buffer_add(&fan_out->batches[at].body, entry_bytes(&items[i]));
            fan_out->batch_of[i] = (uint16_t)at;
        }
    }
    for (size_t i = 0; i < fan_out->count; i++)
        fan_out->calls[i].body = buffer_bytes(&fan_out->batches[i].body);
}

/* Patients for whom nothing changed are left in this thread's note, as on one machine. */
static enum status read_outcomes(struct fan_out *fan_out, struct outcome *outcomes,
                                 struct error *err)
{
    struct audit_note *note = audit_note_current();
    for (size_t i = 0; i < fan_out->count; i++)
        fan_out->batches[i].reply = decoder_of(buffer_bytes(&fan_out->calls[i].reply));
    for (size_t i = 0; i < fan_out->write->count; i++) {
        const struct sort_item *item = &fan_out->write->items[i];
        struct decoder *in = &fan_out->batches[fan_out->batch_of[i]].reply;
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

static enum status forward(struct database *db, const struct forwarded_write *write,
                           struct outcome *outcomes, struct error *err)
{
    struct fan_out fan_out = {.write = write};
    divide(&fan_out, db->store);
    struct audit_note travelling = blank_note();
    struct audit_note *note = audit_note_switch(travelling.route ? &travelling : NULL);
    enum status st = peers_call(db->store, fan_out.calls, fan_out.count, err);
    audit_note_switch(note);
    audit_note_free(&travelling);
    if (st == ST_OK)
        st = read_outcomes(&fan_out, outcomes, err);
    for (size_t i = 0; i < fan_out.count; i++) {
        buffer_free(&fan_out.batches[i].body);
        buffer_free(&fan_out.calls[i].reply);
    }
    free(fan_out.batches);
    free(fan_out.calls);
    free(fan_out.batch_of);
    return st;
}

const struct write_hooks forwarded_writes = {forward};
