#include "ingest/write/batch.h"

#include <assert.h>
#include <stdlib.h>

#include "ingest/write/decide.h"
#include "ingest/write/owners.h"
#include "records/audit/note.h"
#include "store/peers/peers.h"

struct batch {
    struct write_options options;
    struct packer packer;
    struct buffer entries;
    size_t count;
    struct sort_item *items;
    struct outcome *outcomes;
};

struct batch *batch_new(struct database *db, const struct write_options *options)
{
    struct batch *batch = mem_alloc(sizeof *batch);
    *batch = (struct batch){.options = *options, .packer = {.db = db, .scope = options->scope}};
    batch->options.is_brief = true;
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    packer_free(&batch->packer);
    buffer_free(&batch->entries);
    free(batch->items);
    free(batch->outcomes);
    free(batch);
}

enum status batch_add(struct batch *batch, const struct record *record, uint64_t place,
                      struct error *err)
{
    assert(!batch->items);
    enum status st = entry_pack(&batch->packer, record, place, &batch->entries, err);
    batch->count += st == ST_OK;
    return st;
}

/* Once all are added. */
static const struct sort_item *sorted_entries(struct batch *batch)
{
    if (batch->items)
        return batch->items;
    struct decoder in = decoder_of(buffer_bytes(&batch->entries));
    batch->items = mem_resize(NULL, batch->count, sizeof *batch->items);
    for (uint32_t i = 0; i < batch->count && entry_next(&in, &batch->items[i]); i++)
        batch->items[i].tag = i;
    sort_items(batch->items, batch->count);
    batch->outcomes = mem_resize(NULL, batch->count, sizeof *batch->outcomes);
    return batch->items;
}

static enum status decide_hospitals(void *context, struct txn *txn, struct error *err)
{
    const struct batch *batch = context;
    return packer_confirm(&batch->packer, txn, err);
}

struct batch_piece {
    struct batch *batch;
    const struct sort_item *items;
    size_t count;
};

static enum status decide_one_piece(void *context, struct txn *txn, struct error *err)
{
    const struct batch_piece *piece = context;
    struct batch *batch = piece->batch;
    if (packer_confirm(&batch->packer, txn, err) != ST_OK)
        return err->status;
    return decide_entries(batch->packer.db, txn, &batch->options, piece->items, piece->count,
                          batch->outcomes, err);
}

enum status batch_decide(void *context, struct txn *txn, struct error *err)
{
    struct batch *batch = context;
    return decide_one_piece(&(struct batch_piece){batch, sorted_entries(batch), batch->count}, txn,
                            err);
}

bool batch_is_local(const struct batch *batch)
{
    struct store *store = batch->packer.db->store;
    return !store_is_clustered(store) ||
           (batch->count == 1 && !packer_has_new_hospital(&batch->packer) &&
            peers_owns(store, batch_first_home(batch)));
}

static enum status enter_new_hospitals(struct batch *batch, struct error *err)
{
    if (!packer_has_new_hospital(&batch->packer))
        return ST_OK;
    struct audit_note *note = audit_note_switch(NULL); /* the records' entries tell of it */
    enum status st = commit_run(batch->packer.db->store, decide_hospitals, batch, err);
    audit_note_switch(note);
    return st;
}

static enum status store_piece(void *context, const struct sort_item *items, size_t count,
                               struct error *err)
{
    struct batch *batch = context;
    struct store *store = batch->packer.db->store;
    commit_await_room(store);
    if (batch_is_local(batch))
        return commit_run(store, decide_one_piece, &(struct batch_piece){batch, items, count}, err);
    struct buffer assumptions = {0};
    packer_write_assumptions(&batch->packer, &assumptions);
    struct forwarded_write write = {&batch->options, buffer_bytes(&assumptions), items, count,
                                    false};
    enum status st = owners_decide(batch->packer.db, &write, batch->outcomes, err);
    buffer_free(&assumptions);
    return st;
}

enum status batch_store(struct batch *batch, struct error *err)
{
    const struct sort_item *items = sorted_entries(batch); /* here, to spare the writer */
    if (!batch_is_local(batch) && enter_new_hospitals(batch, err) != ST_OK)
        return err->status;
    return decide_in_pieces(store_piece, batch, items, batch->count, err);
}

uint32_t batch_first_home(const struct batch *batch)
{
    return patient_home(entry_patient(buffer_bytes(&batch->entries)));
}

size_t batch_count(const struct batch *batch)
{
    return batch->count;
}

size_t batch_bytes(const struct batch *batch)
{
    return sizeof *batch + batch->entries.capacity + batch->packer.hospitals.arena.held_bytes;
}

const struct outcome *batch_outcomes(const struct batch *batch)
{
    return batch->outcomes;
}
