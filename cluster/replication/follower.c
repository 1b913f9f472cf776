/* Following a stream: each message in order, and each entry that goes on from this copy's position.
 * One that does not is only noted, and leaves the copy short of level. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/replication/copy.h"

#define APPLY_BYTES (4 * MIB)

/* A message may have been missed, so after a silence longer than an owner's it asks. */
enum { WAIT_MS = 100, QUIET_US = 3 * RENEWAL_US / 2, ASK_AGAIN_US = 250000, STEP_US = 200000 };

static void set_key(struct shard_copy *copy)
{
    struct follower *follower = &copy->follower;
    vault_free(follower->vault);
    follower->vault =
        vault_derive(copy->cluster->vault, HASH_STREAM_KEY, KEY_BYTES(&follower->state.stream_key));
}

void follower_stop(struct shard_copy *copy)
{
    struct follower *follower = &copy->follower;
    stream_unfollow(copy->stream);
    vault_free(follower->vault);
    buffer_free(&follower->parts);
    buffer_free(&follower->heard.body);
    buffer_free(&follower->fetched.body);
    arena_free(&follower->arena);
    free(follower->entries);
    explicit_bzero(follower, sizeof *follower);
}

void follower_restart(struct shard_copy *copy)
{
    struct follower *follower = &copy->follower;
    follower_stop(copy);
    follower->state = replica_state(copy->replica);
    follower->seen_seq = follower->state.stream_seq;
    set_key(copy);
    copy->number = follower->state.position.number;
    copy->needed_seq = follower->seen_seq;
}

bool follower_is_level(const struct follower *follower)
{
    const struct message_head *last = &follower->last;
    return follower->knows_last && last->seq &&
           position_equal(head_after(last), follower->state.position) &&
           (last->wipes || last->key_check == stream_key_check(&follower->state));
}

static enum status apply_entries(struct shard_copy *copy, struct error *err)
{
    struct follower *follower = &copy->follower;
    if (follower->entry_count &&
        replica_apply(copy->replica, follower->entries, follower->entry_count, err) != ST_OK) {
        follower_restart(copy);
        return err->status;
    }
    follower->entry_count = follower->entry_bytes = 0;
    arena_free(&follower->arena);
    copy->number = follower->state.position.number;
    if (follower_is_level(follower) && !follower->part_count)
        copy->needed_seq = follower->seen_seq;
    return ST_OK;
}

static void take_entry(struct shard_copy *copy, const struct message_head *head)
{
    struct follower *follower = &copy->follower;
    struct replica_entry entry = {head->epoch, head->seq, head->wipes, {0}};
    struct bytes sealed = buffer_bytes(&follower->parts);
    if (vault_unseal(follower->vault, bytes_of(stream_name(copy->stream)), sealed,
                     arena_alloc(&follower->arena, sealed.len), &entry.changes,
                     &(struct error){0}) != ST_OK)
        return;
    follower->entries =
        mem_grow(follower->entries, follower->entry_count, &follower->entry_capacity, sizeof entry);
    follower->entries[follower->entry_count++] = entry;
    follower->entry_bytes += sealed.len;
    replica_state_advance(store_vault(copy->cluster->store), &follower->state, &entry);
    if (entry.wipes)
        set_key(copy);
}

static bool is_same(const struct message_head *a, const struct message_head *b)
{
    return a->seq == b->seq && a->epoch == b->epoch && a->kind == b->kind &&
           position_equal(a->before, b->before);
}

static enum status take(struct shard_copy *copy, const struct stream_message *message,
                        struct error *err)
{
    struct follower *follower = &copy->follower;
    struct message_head head = {0};
    struct bytes part = BYTES_NONE;
    if (message->seq && !message_read(copy->cluster->vault, stream_name(copy->stream),
                                      buffer_bytes(&message->body), &head, &part))
        return error_set(err, ST_DAMAGED,
                         "the stream %s holds a message that no node of this version sent",
                         stream_name(copy->stream));
    if (head.seq != message->seq) /* it got past the fence, and its sender knows that it failed */
        head = (struct message_head){
            .seq = message->seq, .before = head.before, .key_check = head.key_check};
    if (follower->knows_last && is_same(&head, &follower->last))
        return ST_OK;
    follower->seen_seq = message->seq;
    follower->last = head;
    follower->knows_last = true;
    follower->heard_us = clock_steady_us();

    bool has_changes = head.kind == MESSAGE_PART || head.kind == MESSAGE_ENTRY;
    if (!head.part)
        follower->parts.len = follower->part_count = 0;
    if (!has_changes || head.part != follower->part_count ||
        !position_equal(head.before, follower->state.position))
        return ST_OK;
    buffer_add(&follower->parts, part);
    follower->part_count++;
    if (head.kind == MESSAGE_PART)
        return ST_OK;
    take_entry(copy, &head);
    buffer_free(&follower->parts);
    follower->part_count = 0;
    return follower->entry_bytes < APPLY_BYTES ? ST_OK : apply_entries(copy, err);
}

/* Whether all that lies between can only be leases, which an idle shard has many of. */
static bool follows_on(struct shard_copy *copy, const struct stream_message *message)
{
    struct message_head head;
    struct bytes part;
    return message_read(copy->cluster->vault, stream_name(copy->stream),
                        buffer_bytes(&message->body), &head, &part) &&
           !head.part && position_equal(head.before, copy->follower.state.position);
}

/* Fetches those that were missed before it, for as long as they are of use. */
static enum status take_in_turn(struct shard_copy *copy, const struct stream_message *message,
                                struct error *err)
{
    struct follower *follower = &copy->follower;
    bool is_useful = follower->state.position.number && follower->seen_seq + 1 < message->seq &&
                     !follows_on(copy, message);
    while (is_useful && follower->seen_seq + 1 < message->seq) {
        if (copy->cluster->leaving)
            return error_set(err, ST_BUSY, "the server is stopping");
        if (stream_read(copy->stream, follower->seen_seq + 1, &follower->fetched, err) != ST_OK) {
            follower->knows_last = false;
            return err->status;
        }
        if (follower->fetched.seq >= message->seq || follower->fetched.seq <= follower->seen_seq)
            break;
        if (take(copy, &follower->fetched, err) != ST_OK)
            return err->status;
        is_useful = head_after(&follower->last).number <= follower->state.position.number;
    }
    return take(copy, message, err);
}

/* This is also how a stream that has gone back is noticed. */
static enum status ask_for_last(struct shard_copy *copy, struct error *err)
{
    struct follower *follower = &copy->follower;
    enum status st = stream_last(copy->stream, &follower->heard, err);
    follower->asked_us = clock_steady_us();
    if (st != ST_OK) {
        follower->contact_us = 0;
        return st;
    }
    if (!follower->contact_us)
        follower->contact_us = follower->asked_us;
    return take_in_turn(copy, &follower->heard, err);
}

void follower_retrace(struct follower *follower)
{
    if (follower->knows_last && clock_steady_us() - follower->heard_us > 2 * (int64_t)RENEWAL_US &&
        head_after(&follower->last).number > follower->state.position.number) {
        follower->seen_seq = 0;
        follower->knows_last = false;
    }
}

enum status follower_step(struct shard_copy *copy, struct error *err)
{
    struct follower *follower = &copy->follower;
    int64_t started_us = clock_steady_us();
    enum status st = ST_OK;
    for (int64_t wait_ms = follower->asked_us ? WAIT_MS : 0;
         st == ST_OK && clock_steady_us() - started_us < STEP_US &&
         stream_follow(copy->stream, wait_ms, &follower->heard);
         wait_ms = 0)
        if (follower->heard.seq > follower->seen_seq)
            st = take_in_turn(copy, &follower->heard, err);
    int64_t now_us = clock_steady_us();
    if (st == ST_OK && (!follower->asked_us || now_us - follower->asked_us > ASK_AGAIN_US) &&
        (!follower->contact_us || !follower->knows_last || now_us - follower->heard_us > QUIET_US))
        st = ask_for_last(copy, err);
    struct error failure;
    return apply_entries(copy, &failure) == ST_OK ? st : (*err = failure).status;
}
