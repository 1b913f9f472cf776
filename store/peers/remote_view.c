#include "store/peers/remote_view.h"

#include <stdlib.h>

#include "store/peers/node.h"

/* A seek most often wants one patient; an iterator that walks on wants more each time. */
#define FIRST_RUN_BYTES (4 * KIB)
#define LONGEST_RUN_BYTES (1024 * KIB)

void view_host_release(struct view_host *host)
{
    if (--host->references)
        return;
    peers_release(host->store, &host->node, host->handle);
    free(host);
}

void remote_view_free(struct remote_view *remote)
{
    if (remote)
        view_host_release(remote->host);
    free(remote);
}

struct view *view_reach(struct store *store, uint32_t home)
{
    struct view *view = NULL;
    struct error ignored;
    if (home == HOME_CATALOGUE || home == HOME_GLOBAL)
        return view_new(store, home, false);
    return view_open_owned(store, home, &view, &ignored) == ST_OK
               ? view
               : store->peers->hooks->open_view(store, home);
}

void gathered_free(struct gathered *gathered)
{
    if (gathered)
        free(gathered->own.views);
    free(gathered);
}

struct peer_calls snapshot_calls(struct store *store, const struct snapshot *snapshot,
                                 const struct peer_call *call)
{
    const struct gathered *gathered = snapshot->gathered;
    const struct snapshot *own = gathered ? &gathered->own : snapshot;
    size_t host_count = gathered ? gathered->host_count : 0;
    struct peer_call *calls = mem_resize(NULL, host_count + 1, sizeof *calls);
    size_t count = 0;
    for (; count < host_count; count++) {
        calls[count] = *call;
        calls[count].node = gathered->hosts[count]->node;
        calls[count].handle = gathered->hosts[count]->handle;
    }
    if (own->count) {
        calls[count] = *call;
        calls[count].node = store->peers->name;
        calls[count++].own_snapshot = own;
    }
    return (struct peer_calls){calls, count};
}

void view_address_call(const struct view *remote, struct peer_call *call)
{
    call->node = remote->remote->host->node;
    call->handle = remote->remote->host->handle;
}

struct remote_run {
    struct buffer entries; /* all that there are from `first` on, as far as they go */
    struct key first;
    bool is_last;
    struct decoder rest;
    size_t wanted_bytes;
};

struct remote_run *remote_run_new(void)
{
    return mem_zeroed(1, sizeof(struct remote_run));
}

void remote_run_free(struct remote_run *run)
{
    if (run)
        buffer_free(&run->entries);
    free(run);
}

static bool step(struct remote_run *run, struct iter *iter)
{
    struct change change;
    iter->valid = change_decode(&run->rest, &change);
    if (iter->valid) {
        iter->key = change.key;
        iter->value = change.value;
    }
    return iter->valid;
}

static bool fetch(struct remote_run *run, struct iter *iter, struct bytes key, size_t most_bytes)
{
    struct view *view = iter->view;
    struct view_host *host = view->remote->host;
    struct buffer body = {0};
    buffer_add_varint(&body, view->first_home);
    buffer_add_varint(&body, most_bytes);
    buffer_add(&body, key);
    struct peer_call call = {.procedure = CALL_READ_VIEW,
                             .node = host->node,
                             .body = buffer_bytes(&body),
                             .is_bare = true,
                             .handle = host->handle};
    bool has_come = view->failure.status == ST_OK &&
                    peers_call(host->store, &call, 1, &view->failure) == ST_OK && call.reply.len;
    run->first.len = 0;
    key_add(&run->first, bytes_skip(buffer_bytes(&body), body.len - key.len));
    buffer_free(&body);
    buffer_free(&run->entries);
    run->entries = call.reply;
    run->entries.len = has_come ? run->entries.len - 1 : 0;
    run->is_last = has_come && run->entries.data[run->entries.len];
    run->rest = decoder_of(buffer_bytes(&run->entries));
    run->wanted_bytes = most_bytes;
    return step(run, iter);
}

bool remote_run_seek(struct remote_run *run, struct iter *iter, struct bytes key)
{
    if (run->wanted_bytes && bytes_compare(key_bytes(&run->first), key) <= 0) {
        if (!iter->valid || bytes_compare(key, iter->key) < 0) {
            run->rest = decoder_of(buffer_bytes(&run->entries));
            step(run, iter);
        }
        while (iter->valid && bytes_compare(iter->key, key) < 0)
            step(run, iter);
        if (iter->valid || run->is_last)
            return iter->valid;
    }
    return fetch(run, iter, key, FIRST_RUN_BYTES);
}

bool remote_run_seek_before(struct remote_run *run, struct iter *iter, struct bytes key)
{
    return fetch(run, iter, key, 0);
}

bool remote_run_next(struct remote_run *run, struct iter *iter)
{
    if (run->rest.left || run->is_last)
        return step(run, iter);
    size_t most_bytes = MIN(MAX(4 * run->wanted_bytes, FIRST_RUN_BYTES), LONGEST_RUN_BYTES);
    if (!fetch(run, iter, iter->key, most_bytes)) /* which starts with the one that it was at */
        return false;
    return step(run, iter);
}
