#include "index/statistics.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "records/row.h"
#include "store/peers/peers.h"

enum {
    SAMPLE_ROWS = 1024,
    MAX_STRIDE = 8,  /* takes one row in so many, so that the sample holds more patients */
    STALE_SHARE = 8, /* stale once one record in so many has changed */
    STALE_US = 30000000,
};

struct statistics {
    pthread_rwlock_t lock;
    struct sample sample;
    struct arena arena;
    int64_t drawn_us; /* 0 before the first */
    atomic_uint_fast64_t changes;
};

struct statistics *statistics_new(void)
{
    struct statistics *statistics = mem_zeroed(1, sizeof *statistics);
    pthread_rwlock_init(&statistics->lock, NULL);
    return statistics;
}

void statistics_free(struct statistics *statistics)
{
    if (!statistics)
        return;
    pthread_rwlock_destroy(&statistics->lock);
    arena_free(&statistics->arena);
    free(statistics);
}

/* Patients lie in the order of a keyed hash, so a shard's first are as random as any. */
static void draw_shard(struct statistics *statistics, struct view *view, size_t quota)
{
    struct sample *sample = &statistics->sample;
    uint64_t records = view_facts(view).records;
    uint64_t stride = MIN(records / quota + 1, MAX_STRIDE);
    size_t first = sample->count;
    struct key table;
    key_start(&table, TABLE_RECORDS);
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, key_bytes(&table));
         iter_within(iter, key_bytes(&table)) && sample->count < first + quota; iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        struct row row;
        if (!key || rowkey_item(key) >= DATASET_LIMIT || bytes_hash(iter->key, 0) % stride ||
            row_decode_head(iter->value, &row).failed || row.flags & ROW_VOIDED)
            continue;
        sample->of_item[rowkey_item(key)]++;
        sample->rows[sample->count++] =
            (struct sample_row){key->hospital, rowkey_item(key), be_get(key->time, TIME_BYTES),
                                arena_copy(&statistics->arena, row.body), 0};
    }
    iter_free(iter);
    for (size_t i = first; i < sample->count; i++)
        sample->rows[i].weight = (double)records / (double)(sample->count - first);
    sample->records += records;
}

static int compare_hospitals(const void *a, const void *b)
{
    return memcmp(a, b, HOSPITAL_BYTES);
}

static void draw(struct statistics *statistics, const struct snapshot *snapshot)
{
    statistics->changes = 0;
    statistics->drawn_us = clock_steady_us();
    arena_free(&statistics->arena);
    statistics->sample = (struct sample){
        .rows = arena_alloc(&statistics->arena, SAMPLE_ROWS * sizeof(struct sample_row))};
    for (size_t i = 0; i < snapshot->count; i++)
        draw_shard(statistics, snapshot->views[i], SAMPLE_ROWS / snapshot->count);
    qsort(statistics->sample.rows, statistics->sample.count, sizeof(struct sample_row),
          compare_hospitals);
}

static bool is_stale(const struct statistics *statistics)
{
    return !statistics->drawn_us ||
           statistics->changes > statistics->sample.records / STALE_SHARE ||
           clock_steady_us() - statistics->drawn_us > STALE_US;
}

const struct sample *statistics_borrow(struct statistics *statistics,
                                       const struct snapshot *snapshot)
{
    pthread_rwlock_rdlock(&statistics->lock);
    if (is_stale(statistics)) {
        pthread_rwlock_unlock(&statistics->lock);
        pthread_rwlock_wrlock(&statistics->lock);
        if (is_stale(statistics))
            draw(statistics, snapshot);
    }
    return &statistics->sample;
}

void statistics_give_back(struct statistics *statistics)
{
    pthread_rwlock_unlock(&statistics->lock);
}

void statistics_note_changes(struct statistics *statistics, uint64_t rows)
{
    statistics->changes += rows;
}

static void forget(struct statistics *statistics)
{
    pthread_rwlock_wrlock(&statistics->lock);
    statistics->drawn_us = 0;
    arena_free(&statistics->arena);
    pthread_rwlock_unlock(&statistics->lock);
}

/* CALL_FORGET_SAMPLE has no bytes, and nor has its reply. */
static enum status serve_forget(void *statistics, const struct peer_request *request,
                                struct buffer *reply, struct error *err)
{
    (void)request;
    (void)reply;
    (void)err;
    forget(statistics);
    return ST_OK;
}

void statistics_serve(struct statistics *statistics, struct store *store)
{
    peers_serve(store, CALL_FORGET_SAMPLE, serve_forget, statistics);
}

enum status statistics_update(struct statistics *statistics, struct store *store, struct error *err)
{
    struct peer_call call = {.procedure = CALL_FORGET_SAMPLE};
    struct peer_calls calls = peers_calls_to_all(store, &call);
    size_t others = calls.count - 1;
    forget(statistics);
    enum status st = others ? peers_call(store, calls.each, others, err) : ST_OK;
    peer_calls_free(&calls);
    return st;
}
