/* What this node keeps between other nodes' calls: open views, uploads and streamed responses. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/calls/rpc.h"

struct handle {
    uint64_t id;
    void *object;
    void (*release)(void *object);
    int64_t idle_limit_us, used_us;
    bool is_held;
    struct handle *next;
};

uint64_t cluster_keep(struct cluster *cluster, void *object, void (*release)(void *object),
                      int64_t idle_limit_us)
{
    uint64_t id = vault_random_id() | 1;
    struct handle *handle = mem_alloc(sizeof *handle);
    pthread_mutex_lock(&cluster->handles_lock);
    *handle = (struct handle){
        id, object, release, idle_limit_us, clock_steady_us(), .next = cluster->handles};
    cluster->handles = handle;
    pthread_mutex_unlock(&cluster->handles_lock);
    return id;
}

/* Takes the lock. With `waits`, it first waits for whoever holds that handle. */
static struct handle **lock_and_find(struct cluster *cluster, uint64_t id, bool waits)
{
    pthread_mutex_lock(&cluster->handles_lock);
    for (;; pthread_cond_wait(&cluster->handle_returned, &cluster->handles_lock)) {
        struct handle **link = &cluster->handles;
        while (*link && (*link)->id != id)
            link = &(*link)->next;
        if (!waits || !*link || !(*link)->is_held)
            return link;
    }
}

enum status handles_hold(struct cluster *cluster, uint64_t id, void **object, struct error *err)
{
    if (!id)
        return ST_OK;
    struct handle *handle = *lock_and_find(cluster, id, true);
    if (handle) {
        handle->is_held = true;
        *object = handle->object;
    }
    pthread_mutex_unlock(&cluster->handles_lock);
    return handle ? ST_OK : error_set(err, ST_ELSEWHERE, "it has given up on this request");
}

void handles_return(struct cluster *cluster, uint64_t id)
{
    if (!id)
        return;
    struct handle *handle = *lock_and_find(cluster, id, false);
    handle->is_held = false;
    handle->used_us = clock_steady_us();
    pthread_cond_broadcast(&cluster->handle_returned);
    pthread_mutex_unlock(&cluster->handles_lock);
}

/* False if there is no handle at `link`. */
static bool unlock_and_release(struct cluster *cluster, struct handle **link)
{
    struct handle *handle = *link;
    if (handle)
        *link = handle->next;
    pthread_mutex_unlock(&cluster->handles_lock);
    if (!handle)
        return false;
    if (handle->release)
        handle->release(handle->object);
    free(handle);
    return true;
}

void handles_release(struct cluster *cluster, uint64_t id)
{
    unlock_and_release(cluster, lock_and_find(cluster, id, true));
}

void handles_expire(struct cluster *cluster, int64_t by_us)
{
    struct handle **link = NULL;
    do {
        pthread_mutex_lock(&cluster->handles_lock);
        link = &cluster->handles;
        while (*link && ((*link)->is_held || (*link)->used_us + (*link)->idle_limit_us > by_us))
            link = &(*link)->next;
    } while (unlock_and_release(cluster, link));
}
