/*     CALL_INDEX_REPORT  index -> homes done | status of its failure | that one's message */
#include "index/builder.h"

#include <stdlib.h>

#include "base/decoder.h"
#include "base/log.h"
#include "base/ticker.h"
#include "index/build.h"
#include "store/peers/peers.h"

enum { LOOK_EVERY_MS = 500 }; /* for whether this node has become the leader */
enum { QUIET_SETBACKS = 3 };  /* enough to outlast a failover */

struct builder {
    struct database *db;
    struct build_site site;
    struct ticker ticker;
    pthread_mutex_t finishing; /* held until every node knows that an index is ready */
};

/* Whether the same work may succeed later. */
static bool may_pass(enum status status)
{
    return status == ST_UNAVAILABLE || status == ST_BUSY;
}

static enum status do_work(struct builder *builder, struct kept *kept, enum index_state state,
                           struct error *err)
{
    if (state == INDEX_BUILDING && kept_is_stranded(kept))
        return kept_replace(builder->db, kept, err);
    if ((state == INDEX_BUILDING ? build_fill : build_empty)(&builder->site, kept, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&builder->finishing);
    enum status st = kept_finish(builder->db, kept, state, err);
    pthread_mutex_unlock(&builder->finishing);
    return st;
}

/* False if the next work had better wait a little. */
static bool work_on(struct builder *builder, struct kept *kept, enum index_state state)
{
    struct indexes *indexes = builder->db->indexes;
    struct error err;
    if (do_work(builder, kept, state, &err) == ST_OK || kept->state != state)
        return true;
    if (builder->site.is_stopping || (may_pass(err.status) && ++kept->setbacks <= QUIET_SETBACKS))
        return false;
    pthread_mutex_lock(&indexes->lock);
    bool is_news = kept->failure.status != err.status;
    if (kept->state == state)
        kept->failure = err;
    pthread_cond_broadcast(&indexes->changed);
    pthread_mutex_unlock(&indexes->lock);
    if (is_news)
        log_message(LOG_ERROR, "could not finish %s the index %s: %s", index_state_names[state],
                    kept->index.name, err.message);
    return !may_pass(err.status);
}

/* Removals go first, so that a rebuilt index takes the room of the old one. */
static struct kept *next_work(struct indexes *indexes, enum index_state *state)
{
    struct kept *chosen = NULL;
    *state = INDEX_BUILDING;
    pthread_mutex_lock(&indexes->lock);
    for (struct kept *kept = indexes->first; kept && *state != INDEX_DROPPING; kept = kept->next) {
        if (kept->failure.status != ST_OK && !may_pass(kept->failure.status))
            continue;
        if (kept->state == INDEX_DROPPING || (kept->state == INDEX_BUILDING && !chosen)) {
            chosen = kept;
            *state = kept->state;
        }
    }
    pthread_mutex_unlock(&indexes->lock);
    return chosen;
}

static void tick(void *context)
{
    struct builder *builder = context;
    enum index_state state = INDEX_BUILDING;
    struct kept *kept = NULL;
    while (build_may_go_on(&builder->site) && (kept = next_work(builder->db->indexes, &state)) &&
           work_on(builder, kept, state))
        continue;
    build_site_shed(&builder->site);
}

static enum status give_report(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    struct builder *builder = context;
    struct indexes *indexes = builder->db->indexes;
    struct decoder in = decoder_of(request->body);
    const struct kept *kept = kept_numbered(indexes, (uint32_t)decode_varint(&in));
    if (!kept)
        return index_not_found(BYTES_NONE, err);
    if (kept->state == INDEX_READY) {
        pthread_mutex_lock(&builder->finishing);
        pthread_mutex_unlock(&builder->finishing);
    }
    pthread_mutex_lock(&indexes->lock);
    buffer_add_varint(reply, MIN((uint32_t)kept->homes_done, PATIENT_HOMES));
    buffer_add_varint(reply, kept->failure.status);
    buffer_add(reply, bytes_of(kept->failure.message));
    pthread_mutex_unlock(&indexes->lock);
    return ST_OK;
}

struct build_report builder_report(struct builder *builder, const struct kept *kept)
{
    struct build_report report = {0};
    struct buffer body = {0};
    buffer_add_varint(&body, kept->index.number);
    struct peer_call call = {
        .procedure = CALL_INDEX_REPORT, .home = HOME_CATALOGUE, .body = buffer_bytes(&body)};
    if (peers_call(builder->db->store, &call, 1, &(struct error){0}) == ST_OK) {
        struct decoder in = decoder_of(buffer_bytes(&call.reply));
        report.percent = (unsigned)(99 * decode_varint(&in) / PATIENT_HOMES);
        enum status status = (enum status)(decode_varint(&in) % ST_COUNT);
        struct bytes message = decode_rest(&in);
        error_set(&report.failure, status, "%.*s", BYTES_ARGS(message));
        report.is_given_up = status != ST_OK && !may_pass(status);
    }
    buffer_free(&call.reply);
    buffer_free(&body);
    return report;
}

struct builder *builder_new(struct database *db)
{
    struct builder *builder = mem_alloc(sizeof *builder);
    *builder = (struct builder){.db = db, .finishing = PTHREAD_MUTEX_INITIALIZER};
    build_site_open(&builder->site, db);
    peers_serve(db->store, CALL_INDEX_REPORT, give_report, builder);
    return builder;
}

enum status builder_start(struct builder *builder, struct error *err)
{
    return ticker_start(&builder->ticker, "indexer", LOOK_EVERY_MS, tick, builder, err);
}

void builder_hurry(struct builder *builder)
{
    ticker_hurry(&builder->ticker);
}

void builder_stop(struct builder *builder)
{
    builder->site.is_stopping = true;
    ticker_stop(&builder->ticker);
}

void builder_free(struct builder *builder)
{
    build_site_shed(&builder->site);
    free(builder);
}
