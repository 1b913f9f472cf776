/* An owner's messages. One that is not confirmed ends the ownership, whatever became of it: the
 * copy then follows the stream like any other, finds out, and claims again. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/log.h"
#include "base/memory.h"
#include "cluster/replication/copy.h"

/* How long the writer waits for one stream, while the writes to every other wait for the writer;
 * and how long a lease that has been renewed stays locked for another's sake. */
enum { WRITER_PATIENCE_US = 200000, RENEWER_PATIENCE_US = 5000 };
#define FOR_EVER (INT64_MAX / 2)

/* A message, or an entry's several, on the way to one stream. */
struct stream_write {
    struct shard_copy *copy;
    enum message_kind kind;
    struct node_name successor;
    bool wipes;
    bool has_lock;        /* an entry takes it as its first step */
    uint64_t epoch;       /* in which the entry was decided */
    struct bytes changes; /* the entry's */
    struct buffer sealed;

    struct decoder rest;
    uint32_t part;
    struct flight *flight;
    int64_t sent_us; /* or, until then, when it began to wait for the lock */
    bool is_done;
    struct error result;
};

static void set_key(struct shard_copy *copy)
{
    struct ownership *ownership = &copy->ownership;
    vault_free(ownership->vault);
    ownership->vault = vault_derive(copy->cluster->vault, HASH_STREAM_KEY,
                                    KEY_BYTES(&ownership->state.stream_key));
}

static void resign(struct shard_copy *copy)
{
    replica_set_lease(copy->replica, 0);
    vault_free(copy->ownership.vault);
    copy->ownership = (struct ownership){0};
    copy_set_role(copy, COPY_BEHIND);
}

static void lose(struct shard_copy *copy, const char *why)
{
    log_message(LOG_WARNING, "no longer owns %s: %s", copy->title, why);
    resign(copy);
}

/* C1: a lease that has lapsed is not renewed, since the stream may be another by now. */
static bool is_still_owner(struct shard_copy *copy)
{
    if (copy->ownership.epoch && clock_steady_us() >= copy->ownership.until_us)
        lose(copy, "its lease ran out");
    return copy->ownership.epoch;
}

static void offer(struct stream_write *sending)
{
    struct shard_copy *copy = sending->copy;
    const struct ownership *ownership = &copy->ownership;
    struct bytes part =
        decode_bytes(&sending->rest, MIN(sending->rest.left, stream_part_bytes(copy->stream)));
    struct message_head head = {.kind = sending->rest.left ? MESSAGE_PART : sending->kind,
                                .seq = ownership->seq + 1,
                                .epoch = ownership->epoch,
                                .node = copy->cluster->membership.node,
                                .successor = sending->successor,
                                .before = ownership->state.position,
                                .key_check = stream_key_check(&ownership->state),
                                .part = sending->part++,
                                .wipes = sending->wipes};
    struct buffer message = {0};
    message_write(copy->cluster->vault, stream_name(copy->stream), &head, part, &message);
    sending->sent_us = clock_steady_us();
    sending->flight = stream_offer(copy->stream, ownership->seq, buffer_bytes(&message));
    buffer_free(&message);
}

static void confirm(struct stream_write *sending)
{
    struct ownership *ownership = &sending->copy->ownership;
    sending->result.status = stream_confirm(sending->flight, ownership->seq, &sending->result);
    sending->is_done = sending->result.status != ST_OK || !sending->rest.left;
    if (sending->result.status != ST_OK)
        return;
    sending->copy->needed_seq = ++ownership->seq;
    ownership->until_us = sending->sent_us + LEASE_US;
    if (sending->copy->replica->lease_until_us)
        replica_set_lease(sending->copy->replica, ownership->until_us);
}

static void seal_entry(struct stream_write *sending)
{
    struct shard_copy *copy = sending->copy;
    sending->is_done = !is_still_owner(copy) || copy->ownership.epoch != sending->epoch;
    if (!sending->is_done)
        vault_seal(copy->ownership.vault, bytes_of(stream_name(copy->stream)), sending->changes,
                   &sending->sealed);
    sending->rest = decoder_of(buffer_bytes(&sending->sealed));
}

/* Takes it as far as its next offer. False if it is done, or has waited that long to no end. */
static bool advance(struct stream_write *sending, int64_t patience_us)
{
    int64_t until_us = sending->sent_us + patience_us;
    if (sending->is_done)
        return false;
    if (!sending->has_lock) {
        if (!(sending->has_lock = copy_lock_by(sending->copy, until_us)))
            return false;
        seal_entry(sending);
    } else if (sending->flight) {
        if (!stream_can_confirm(sending->flight, until_us))
            return false;
        confirm(sending);
    }
    if (!sending->is_done)
        offer(sending);
    return true;
}

/* The streams side by side, and each one's parts in turn. One that takes longer over a step is
 * left undone. */
static void send_all(struct stream_write *sendings, size_t count, int64_t patience_us)
{
    for (size_t i = 0; i < count; i++)
        advance(&sendings[i], 0);
    for (bool has_advanced = true; has_advanced;) {
        has_advanced = false;
        for (size_t i = 0; i < count; i++)
            has_advanced |= advance(&sendings[i], patience_us);
    }
}

enum status ownership_begin(struct shard_copy *copy, bool serves, struct error *err)
{
    struct stream_write claim = {.copy = copy, .kind = MESSAGE_LEASE, .has_lock = true};
    uint64_t epoch = vault_random_id();
    if (replica_lead(copy->replica, epoch, err) != ST_OK)
        return err->status;
    copy_lock(copy);
    copy->ownership = (struct ownership){
        .epoch = epoch, .seq = copy->follower.seen_seq, .state = copy->follower.state};
    send_all(&claim, 1, FOR_EVER);
    if (claim.result.status == ST_OK) {
        set_key(copy);
        if (serves || copy->replica->locked_by)
            replica_set_lease(copy->replica, copy->ownership.until_us);
        copy_set_role(copy, COPY_OWNER);
    } else {
        copy->ownership = (struct ownership){0};
        *err = claim.result;
    }
    copy_unlock(copy);
    return claim.result.status;
}

void ownership_end(struct shard_copy *copy, enum message_kind kind,
                   const struct node_name *successor)
{
    struct stream_write last = {
        .copy = copy, .kind = kind, .successor = *successor, .has_lock = true};
    copy_lock(copy);
    if (is_still_owner(copy) && !(kind == MESSAGE_SEAL && copy->replica->locked_by)) {
        replica_set_lease(copy->replica, 0);
        send_all(&last, 1, FOR_EVER);
        resign(copy);
    }
    copy_unlock(copy);
}

static void finish_entry(struct stream_write *sending, struct append *append)
{
    struct shard_copy *copy = sending->copy;
    struct ownership *ownership = &copy->ownership;
    if (!sending->sealed.len)
        return;
    if (sending->result.status != ST_OK) {
        lose(copy, sending->result.message);
        return;
    }
    replica_state_advance(
        store_vault(copy->cluster->store), &ownership->state,
        &(struct replica_entry){ownership->epoch, ownership->seq, append->wipes, {0}});
    if (append->wipes)
        set_key(copy);
    ownership->untrimmed_bytes += sending->sealed.len;
    copy->number = ownership->state.position.number;
    append->accepted = true;
    append->state = ownership->state;
}

static void end_entry(struct stream_write *sending)
{
    copy_unlock(sending->copy);
    buffer_free(&sending->sealed);
}

void ownership_append(struct append *appends, size_t count, bool must_wait)
{
    struct stream_write *sendings = mem_zeroed(count, sizeof *sendings);
    for (size_t i = 0; i < count; i++)
        sendings[i] = (struct stream_write){.copy = appends[i].replica->keeper,
                                            .kind = MESSAGE_ENTRY,
                                            .wipes = appends[i].wipes,
                                            .epoch = appends[i].replica->epoch,
                                            .changes = appends[i].changes,
                                            .sent_us = clock_steady_us()};
    send_all(sendings, count, must_wait ? FOR_EVER : WRITER_PATIENCE_US);
    for (size_t i = 0; i < count; i++) {
        if (sendings[i].is_done) {
            finish_entry(&sendings[i], &appends[i]);
            end_entry(&sendings[i]);
        } else {
            appends[i].late = mem_alloc(sizeof *sendings);
            *appends[i].late = sendings[i];
        }
    }
    free(sendings);
}

void ownership_await_late(struct append *append)
{
    send_all(append->late, 1, FOR_EVER);
    finish_entry(append->late, append);
}

void ownership_end_late(struct append *append, bool is_stored)
{
    if (append->accepted && !is_stored)
        lose(append->late->copy, "it could not store an entry that its stream has");
    end_entry(append->late);
    free(append->late);
}

/* Unlocks the copies of those that are done, and keeps the rest. Returns how many that is. */
static size_t end_renewals(struct stream_write *sendings, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!sendings[i].is_done) {
            sendings[kept++] = sendings[i];
            continue;
        }
        if (sendings[i].result.status != ST_OK)
            lose(sendings[i].copy, sendings[i].result.message);
        copy_unlock(sendings[i].copy);
    }
    return kept;
}

void ownership_renew_all(void *cluster)
{
    struct stream_write *sendings = NULL;
    size_t count = 0;
    size_t capacity = 0;
    bool is_stuck = peers_is_stuck(((struct cluster *)cluster)->store); /* so let the leases end */
    for (struct shard_copy *copy = cluster_copies(cluster); copy; copy = copy->next) {
        /* One that is locked is sending a message, which renews it. */
        if (copy->role != COPY_OWNER || !copy_lock_by(copy, 0))
            continue;
        if (!is_still_owner(copy) || is_stuck ||
            clock_steady_us() < copy->ownership.until_us - LEASE_US + RENEWAL_US) {
            copy_unlock(copy);
            continue;
        }
        sendings = mem_grow(sendings, count, &capacity, sizeof *sendings);
        sendings[count++] =
            (struct stream_write){.copy = copy, .kind = MESSAGE_LEASE, .has_lock = true};
    }
    for (int64_t patience_us = RENEWER_PATIENCE_US; count; patience_us += RENEWER_PATIENCE_US) {
        send_all(sendings, count, patience_us);
        count = end_renewals(sendings, count);
    }
    free(sendings);
}
