#include "ingest/batch.h"

#include <stdlib.h>

#include "ingest/decide.h"

struct batch {
    struct write_options options;
    struct packer packer;
    struct buffer entries;
    size_t count;
    struct outcome *outcomes;
};

struct batch *batch_new(struct database *db, const struct write_options *options)
{
    struct batch *batch = mem_alloc(sizeof *batch);
    *batch = (struct batch){.options = *options, .packer = {.db = db, .caller = options->caller}};
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    packer_free(&batch->packer);
    buffer_free(&batch->entries);
    free(batch->outcomes);
    free(batch);
}

enum status batch_add(struct batch *batch, const struct record *record, uint64_t place,
                      struct error *err)
{
    enum status st = entry_pack(&batch->packer, record, place, &batch->entries, err);
    batch->count += st == ST_OK;
    return st;
}

enum status batch_decide(void *context, struct txn *txn, struct error *err)
{
    struct batch *batch = context;
    struct decoder in = decoder_of(buffer_bytes(&batch->entries));
    struct sort_item *items = mem_resize(NULL, batch->count, sizeof *items);
    for (uint32_t i = 0; i < batch->count && entry_next(&in, &items[i]); i++)
        items[i].tag = i;
    sort_items(items, batch->count);
    batch->outcomes = mem_resize(batch->outcomes, batch->count, sizeof *batch->outcomes);
    enum status st = packer_enter_hospitals(&batch->packer, txn, err);
    if (st == ST_OK)
        st = decide_entries(batch->packer.db, txn, &batch->options, items, batch->count,
                            batch->outcomes, err);
    free(items);
    return st;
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
