#include "query/scan/shards.h"

#include <stdlib.h>

#include "index/search_terms.h"
#include "query/scan/query_hooks.h"
#include "store/peers/peers.h"

enum status shards_lack_lookalikes(const struct snapshot *snapshot, bool *lacks, struct error *err)
{
    *lacks = true;
    for (size_t i = 0; i < snapshot->count; i++) {
        *lacks &= !search_terms_have_lookalikes(snapshot->views[i]);
        if (view_status(snapshot->views[i], err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

enum status scan_snapshot_open(struct database *db, struct scan_snapshot *snapshot,
                               struct error *err)
{
    *snapshot = (struct scan_snapshot){0};
    struct snapshot *shards = &snapshot->shards;
    enum status st = indexes_snapshot(db, shards, &snapshot->indexes, err);
    if (st == ST_OK)
        st = store_is_clustered(db->store)
                 ? query_hooks_of(db->store)->lacks_lookalikes(db->store, shards,
                                                               &snapshot->lacks_lookalikes, err)
                 : shards_lack_lookalikes(shards, &snapshot->lacks_lookalikes, err);
    if (st != ST_OK)
        scan_snapshot_close(snapshot);
    return st;
}

void scan_snapshot_close(struct scan_snapshot *snapshot)
{
    snapshot_close(&snapshot->shards);
}

enum status shards_open(struct shards *shards, const struct filter *filter, struct error *err)
{
    uint32_t home = patient_home(&filter->id.patient);
    shards->snapshot = filter->snapshot;
    if (!filter->has_patient) {
        if (!filter->snapshot &&
            indexes_snapshot(filter->db, &shards->own.shards, &shards->own.indexes, err) != ST_OK)
            return err->status;
        shards->snapshot = filter->snapshot ? filter->snapshot : &shards->own;
    } else if (filter->snapshot) {
        shards->only = snapshot_view(&filter->snapshot->shards, home);
    } else if (view_open(filter->db->store, home, &shards->only, err) != ST_OK) {
        return err->status;
    }
    shards->views = shards->only ? &shards->only : shards->snapshot->shards.views;
    shards->count = shards->only ? 1 : shards->snapshot->shards.count;
    shards->records = mem_zeroed(shards->count, sizeof(struct iter *));
    return ST_OK;
}

void shards_close(struct shards *shards)
{
    for (size_t i = 0; i < shards->count; i++)
        iter_free(shards->records[i]);
    free(shards->records);
    if (!shards->snapshot)
        view_close(shards->only);
    scan_snapshot_close(&shards->own);
    *shards = (struct shards){0};
}

enum status shards_status(const struct shards *shards, struct error *err)
{
    for (size_t i = 0; i < shards->count; i++)
        if (view_status(shards->views[i], err) != ST_OK)
            return err->status;
    return shards->only ? ST_OK : view_status(shards_global(shards), err);
}

void shards_prefetch(const struct shards *shards, struct bytes prefix)
{
    struct view_seek seeks[VIEW_PREFETCH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < MIN(shards->count, COUNT_OF(seeks)); i++) {
        if (view_lacks(shards->views[i], prefix))
            continue;
        seeks[count].view = shards->views[i];
        seeks[count].key.len = 0;
        key_add(&seeks[count++].key, prefix);
    }
    view_prefetch(seeks, count);
}

size_t shards_find(const struct shards *shards, const struct patient_key *patient)
{
    if (shards->only)
        return 0;
    const struct view *view = snapshot_view(&shards->snapshot->shards, patient_home(patient));
    size_t at = 0;
    while (shards->views[at] != view)
        at++;
    return at;
}

struct iter *shards_records(struct shards *shards, size_t shard)
{
    if (!shards->records[shard])
        shards->records[shard] = iter_new(shards->views[shard]);
    return shards->records[shard];
}
