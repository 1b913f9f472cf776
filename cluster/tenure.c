/* An owner's messages. One that is not confirmed ends the tenure, whatever became of it: the copy
 * then follows the stream like any other, finds out, and claims again. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/copy.h"

/* A message, or an entry's several, on the way to one stream. Its copy is locked. */
struct sending {
    struct copy *copy;
    enum message_kind kind;
    struct node_name heir;
    bool wipes;
    struct buffer sealed;

    struct decoder rest;
    uint32_t part;
    struct flight *flight;
    int64_t sent_us;
    bool is_done;
    struct error result;
};

static void set_key(struct copy *copy)
{
    struct tenure *tenure = &copy->tenure;
    vault_free(tenure->vault);
    tenure->vault =
        vault_derive(copy->cluster->vault, HASH_STREAM_KEY, KEY_BYTES(&tenure->state.stream_key));
}

static void resign(struct copy *copy)
{
    replica_set_lease(copy->replica, 0);
    vault_free(copy->tenure.vault);
    copy->tenure = (struct tenure){0};
    copy_set_role(copy, COPY_BEHIND);
}

static void lose(struct copy *copy, const char *why)
{
    log_message(LOG_WARNING, "no longer owns %s: %s", copy->title, why);
    resign(copy);
}

/* C1: a lease that has lapsed is not renewed, since the stream may be another by now. */
static bool is_in_tenure(struct copy *copy)
{
    if (copy->tenure.epoch && clock_steady_us() >= copy->tenure.until_us)
        lose(copy, "its lease ran out");
    return copy->tenure.epoch;
}

static void offer(struct sending *sending)
{
    struct copy *copy = sending->copy;
    const struct tenure *tenure = &copy->tenure;
    struct bytes part =
        decode_bytes(&sending->rest, MIN(sending->rest.left, stream_part_bytes(copy->stream)));
    struct message_head head = {.kind = sending->rest.left ? MESSAGE_PART : sending->kind,
                                .seq = tenure->seq + 1,
                                .epoch = tenure->epoch,
                                .node = copy->cluster->membership.node,
                                .heir = sending->heir,
                                .before = tenure->state.position,
                                .key_check = stream_key_check(&tenure->state),
                                .part = sending->part++,
                                .wipes = sending->wipes};
    struct buffer message = {0};
    message_write(copy->cluster->vault, stream_name(copy->stream), &head, part, &message);
    sending->sent_us = clock_steady_us();
    sending->flight = stream_offer(copy->stream, tenure->seq, buffer_bytes(&message));
    buffer_free(&message);
}

static void confirm(struct sending *sending)
{
    struct tenure *tenure = &sending->copy->tenure;
    sending->result.status = stream_confirm(sending->flight, tenure->seq, &sending->result);
    sending->is_done = sending->result.status != ST_OK || !sending->rest.left;
    if (sending->result.status != ST_OK)
        return;
    sending->copy->needed_seq = ++tenure->seq;
    tenure->until_us = sending->sent_us + LEASE_US;
    if (sending->copy->replica->lease_until_us)
        replica_set_lease(sending->copy->replica, tenure->until_us);
}

/* The streams side by side, and each one's parts in turn. */
static void send_all(struct sending *sendings, size_t count)
{
    struct sending *end = sendings + count;
    for (struct sending *sending = sendings; sending < end; sending++)
        sending->rest = decoder_of(buffer_bytes(&sending->sealed));
    for (bool is_done = false; !is_done;) {
        is_done = true;
        for (struct sending *sending = sendings; sending < end; sending++)
            if (!sending->is_done)
                offer(sending);
        for (struct sending *sending = sendings; sending < end; sending++) {
            if (!sending->is_done)
                confirm(sending);
            is_done &= sending->is_done;
        }
    }
}

enum status tenure_begin(struct copy *copy, bool serves, struct error *err)
{
    struct sending claim = {.copy = copy, .kind = MESSAGE_LEASE};
    uint64_t epoch = vault_random_id();
    if (replica_lead(copy->replica, epoch, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&copy->lock);
    copy->tenure = (struct tenure){
        .epoch = epoch, .seq = copy->follower.seen_seq, .state = copy->follower.state};
    send_all(&claim, 1);
    if (claim.result.status == ST_OK) {
        set_key(copy);
        if (serves || copy->replica->joint)
            replica_set_lease(copy->replica, copy->tenure.until_us);
        copy_set_role(copy, COPY_OWNER);
    } else {
        copy->tenure = (struct tenure){0};
        *err = claim.result;
    }
    pthread_mutex_unlock(&copy->lock);
    return claim.result.status;
}

void tenure_end(struct copy *copy, enum message_kind kind, const struct node_name *heir)
{
    struct sending last = {.copy = copy, .kind = kind, .heir = *heir};
    pthread_mutex_lock(&copy->lock);
    if (is_in_tenure(copy) && !(kind == MESSAGE_SEAL && copy->replica->joint)) {
        replica_set_lease(copy->replica, 0);
        send_all(&last, 1);
        resign(copy);
    }
    pthread_mutex_unlock(&copy->lock);
}

static void finish_entry(struct sending *sending, struct append *append)
{
    struct copy *copy = sending->copy;
    struct tenure *tenure = &copy->tenure;
    if (sending->result.status != ST_OK) {
        lose(copy, sending->result.message);
        return;
    }
    replica_state_advance(store_vault(copy->cluster->store), &tenure->state,
                          &(struct replica_entry){tenure->epoch, tenure->seq, append->wipes, {0}});
    if (append->wipes)
        set_key(copy);
    tenure->untrimmed_bytes += sending->sealed.len;
    copy->number = tenure->state.position.number;
    append->accepted = true;
    append->state = tenure->state;
}

void tenure_append(void *cluster, struct append *appends, size_t count)
{
    (void)cluster;
    struct sending *sendings = mem_zeroed(count, sizeof *sendings);
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = appends[i].replica->keeper;
        sendings[i] =
            (struct sending){.copy = copy, .kind = MESSAGE_ENTRY, .wipes = appends[i].wipes};
        pthread_mutex_lock(&copy->lock);
        sendings[i].is_done = !is_in_tenure(copy);
        if (!sendings[i].is_done)
            vault_seal(copy->tenure.vault, bytes_of(stream_name(copy->stream)), appends[i].changes,
                       &sendings[i].sealed);
    }
    send_all(sendings, count);
    for (size_t i = 0; i < count; i++) {
        if (sendings[i].sealed.len)
            finish_entry(&sendings[i], &appends[i]);
        pthread_mutex_unlock(&sendings[i].copy->lock);
        buffer_free(&sendings[i].sealed);
    }
    free(sendings);
}

void tenures_renew(void *cluster)
{
    struct sending *sendings = NULL;
    size_t count = 0;
    size_t capacity = 0;
    bool is_stuck = peers_is_stuck(((struct cluster *)cluster)->store); /* so let the leases end */
    for (struct copy *copy = cluster_copies(cluster); copy; copy = copy->next) {
        /* One that is locked is sending a message, which renews it. */
        if (copy->role != COPY_OWNER || pthread_mutex_trylock(&copy->lock) != 0)
            continue;
        if (!is_in_tenure(copy) || is_stuck ||
            clock_steady_us() < copy->tenure.until_us - LEASE_US + RENEWAL_US) {
            pthread_mutex_unlock(&copy->lock);
            continue;
        }
        sendings = mem_grow(sendings, count, &capacity, sizeof *sendings);
        sendings[count++] = (struct sending){.copy = copy, .kind = MESSAGE_LEASE};
    }
    if (count)
        send_all(sendings, count);
    for (size_t i = 0; i < count; i++) {
        if (sendings[i].result.status != ST_OK)
            lose(sendings[i].copy, sendings[i].result.message);
        pthread_mutex_unlock(&sendings[i].copy->lock);
    }
    free(sendings);
}
