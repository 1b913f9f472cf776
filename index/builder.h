/* builder.h: the jobs that build and remove indexes. The leader enters one for each index that
 * needs it. Two may overlap after a failover, which costs only time. Threads: any. */
#ifndef INDEX_BUILDER_H
#define INDEX_BUILDER_H
#include "index/kept.h"

struct builder *builder_new(struct database *db);
void builder_start(struct builder *builder);
void builder_free(struct builder *builder); /* after jobs_stop */

struct build_report {
    unsigned percent;
    struct error failure; /* ST_OK if there is none */
    bool is_given_up;     /* until a restart, or another leader */
};

/* Asks the leader how a build stands; one that cannot be reached has got nowhere. If the leader is
 * making the index ready, this waits until it is so on every node. */
struct build_report builder_report(struct builder *builder, const struct kept *kept);
#endif
