/* build.h: filling an index from the records, and emptying one, while writes go on.
 *
 * Each chunk is a job that reads rows and stores their entries, so no write falls between the two.
 * It runs on the shard's owner. Upkeep has started before the first, so there is nothing to catch
 * up with afterwards. Both can be run again from the start, after a crash or a failover.
 */
#ifndef INDEX_BUILD_H
#define INDEX_BUILD_H
#include "base/thread.h"
#include "index/kept.h"

/* Other writes wait for a chunk, which at these sizes takes about a tenth of a second. In a cluster
 * it goes through the journal and the shard's stream. */
enum { BUILD_CHUNK_ROWS = 300000, BUILD_REPLICATED_CHUNK_ROWS = 20000 };

/* What one node needs in order to drive chunks, or to run those that it is sent. */
struct build_site {
    struct database *db;
    pthread_mutex_t lock;
    struct buffer rooms[THREAD_WORKERS_MAX]; /* spare ones, for a chunk to list its entries in */
    size_t room_count;
};

void build_site_open(struct build_site *site, struct database *db);
void build_site_shed(struct build_site *site); /* frees the spare rooms */

/* Whether this node is the one to drive chunks, and the index's job has not been stopped. */
bool build_may_go_on(struct build_site *site, const struct kept *kept);

/* They end early, with ST_BUSY, once it is not, or the index has left the state that they serve. */
MUST_CHECK enum status build_fill(struct build_site *site, struct kept *kept, struct error *err);
MUST_CHECK enum status build_empty(struct build_site *site, struct kept *kept, struct error *err);

/* For build.c and presort.c. */
MUST_CHECK enum status build_presorted(struct build_site *site, struct kept *kept,
                                       struct error *err);
enum status build_stopped(struct error *err);
#endif
