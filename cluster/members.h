/* members.h: what each node last said of itself. It serves for routing and placing, and may be
 * stale: only a stream's fence decides who owns a shard. Threads: any. */
#ifndef CLUSTER_MEMBERS_H
#define CLUSTER_MEMBERS_H
#include <pthread.h>

#include "base/buffer.h"
#include "cluster/cluster.h"
#include "store/peers/replica.h"

enum { HEARTBEAT_MS = 500, MEMBER_SILENCE_US = 3000000 };

struct copy_report {
    struct shard_name shard;
    enum copy_role role;
    uint64_t number;     /* of its last entry */
    uint64_t stream_seq; /* before which it needs no message */
};

struct node_report {
    struct node_name name;
    uint64_t process;
    int64_t started_ms;
    bool is_ready, has_left;
    size_t copy_count;
    struct copy_report copies[REPLICAS_MAX];

    int64_t heard_us;   /* these two are by this node's clock */
    int64_t unready_us; /* since when it has said that it is not ready; or 0 */
};

static inline bool shard_name_equal(struct shard_name a, struct shard_name b)
{
    return a.id == b.id && a.first_home == b.first_home && a.last_home == b.last_home;
}

bool member_is_up(const struct node_report *member);
bool member_was_up(const struct node_report *member, int64_t at_us);

/* What it said of that shard; COPY_NONE if nothing. */
struct copy_report member_copy(const struct node_report *member, struct shard_name shard);

void member_write(const struct node_report *member, struct buffer *out);
MUST_CHECK bool member_read(struct bytes news, struct node_report *member);

struct member_table {
    pthread_mutex_t lock;
    struct node_report *all;
    size_t count, capacity;
};

/* Returns whether it says anything new, but for how far its copies have got. */
bool members_note(struct member_table *members, const struct node_report *member);

/* Every node heard since this one started, itself included. The caller frees the array. */
size_t members_list(struct member_table *members, struct node_report **list);

/* False, with a zeroed member, if it has not been heard. */
bool members_find(struct member_table *members, const struct node_name *name,
                  struct node_report *member);

/* These leave out the nodes that are not up, and `self`. */
bool members_find_owner(struct member_table *members, const struct node_name *self, uint32_t home,
                        struct node_name *owner);
size_t members_others(struct member_table *members, const struct node_name *self, bool only_owners,
                      struct node_name nodes[NODES_MAX]);
uint64_t members_furthest(struct member_table *members, const struct node_name *self,
                          struct shard_name shard); /* the highest number of any copy */
#endif
