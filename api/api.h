/* api.h: the routes over one open database, with the tokens and workers that they need.
 * Threads: any. */
#ifndef API_API_H
#define API_API_H
#include <netinet/in.h>
#include <stdatomic.h>

#include "api/request.h"

struct api {
    struct database *db;
    struct cluster *cluster; /* NULL on one machine; set before any request comes */
    struct relay *relay;     /* NULL on one machine */
    struct tokens *tokens;
    struct sessions *sessions;
    struct attempts *attempts;
    struct ledger *ledger;
    struct sign_in *sign_in;
    const char *address; /* as https://host:port, set before a server starts; otherwise NULL */
    const struct in6_addr *proxies; /* those that are believed (address.h), set likewise */
    size_t proxy_count;
    struct balancer *balancer;
    struct monitor *monitor;
    struct rulebook *rulebook;
    struct imports *imports;
    struct erasures *erasures;
    struct backup_schedule *backup_schedule; /* or NULL */
    struct pool *pools[RUN_KINDS];
    bool serves_tls;         /* set before any request comes */
    atomic_bool is_starting; /* a node that listens, and has yet to be ready for the first time */
    atomic_bool stopping;    /* long work looks at this now and then, and gives up */
    /* By callers' numbers: until when their requests go straight to workers (dispatch.c). */
    _Atomic int64_t off_inline_until_us[64];
};

/* Every fold that one node may ask of another, and then NULL. */
extern const struct fold *const api_folds[];

/* Opens the database too. ST_LOCKED if another process has it open. */
MUST_CHECK enum status api_open(const struct store_options *options, struct api **api,
                                struct error *err);

/* Every request must have ended. Sets `stopping`, and waits for background work. */
void api_close(struct api *api);
#endif
