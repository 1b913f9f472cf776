#include "cluster/members.h"

#include "base/clock.h"
#include "base/decoder.h"
#include "base/memory.h"

bool member_was_up(const struct node_report *member, int64_t at_us)
{
    return member->heard_us && !member->has_left && at_us - member->heard_us < MEMBER_SILENCE_US;
}

bool member_is_up(const struct node_report *member)
{
    return member_was_up(member, clock_steady_us());
}

struct copy_report member_copy(const struct node_report *member, struct shard_name shard)
{
    for (size_t i = 0; i < member->copy_count; i++)
        if (shard_name_equal(member->copies[i].shard, shard))
            return member->copies[i];
    return (struct copy_report){.shard = shard};
}

void member_write(const struct node_report *member, struct buffer *out)
{
    buffer_add_byte(out, PEERS_PROTOCOL);
    buffer_add_sized(out, bytes_of(member->name.text));
    buffer_add_be(out, member->process, 8);
    buffer_add_be(out, (uint64_t)member->started_ms, 8);
    buffer_add_byte(out, member->is_ready);
    buffer_add_byte(out, member->has_left);
    for (const struct copy_report *copy = member->copies;
         copy < member->copies + member->copy_count; copy++) {
        const uint64_t numbers[] = {copy->shard.id, copy->shard.first_home, copy->shard.last_home,
                                    copy->role,     copy->number,           copy->stream_seq};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            buffer_add_varint(out, numbers[i]);
    }
}

bool member_read(struct bytes news, struct node_report *member)
{
    struct decoder in = decoder_of(news);
    if (decode_be(&in, 1) != PEERS_PROTOCOL)
        return false;
    member->name = node_name_of(decode_sized(&in));
    member->process = decode_be(&in, 8);
    member->started_ms = (int64_t)decode_be(&in, 8);
    member->is_ready = decode_be(&in, 1);
    member->has_left = decode_be(&in, 1);
    for (member->copy_count = 0; in.left && member->copy_count < REPLICAS_MAX;) {
        struct copy_report *copy = &member->copies[member->copy_count++];
        copy->shard.id = (uint32_t)decode_varint(&in);
        copy->shard.first_home = (uint32_t)decode_varint(&in);
        copy->shard.last_home = (uint32_t)decode_varint(&in);
        copy->role = decode_varint(&in) % (COPY_OWNER + 1);
        copy->number = decode_varint(&in);
        copy->stream_seq = decode_varint(&in);
    }
    return !in.failed;
}

static struct node_report *find(struct member_table *members, const struct node_name *name)
{
    for (size_t i = 0; i < members->count; i++)
        if (node_name_equal(&members->all[i].name, name))
            return &members->all[i];
    return NULL;
}

static bool says_the_same(const struct node_report *a, const struct node_report *b)
{
    bool is_same = a->process == b->process && a->is_ready == b->is_ready &&
                   a->has_left == b->has_left && a->copy_count == b->copy_count;
    for (size_t i = 0; is_same && i < a->copy_count; i++)
        is_same = a->copies[i].role == b->copies[i].role &&
                  shard_name_equal(a->copies[i].shard, b->copies[i].shard);
    return is_same;
}

bool members_note(struct member_table *members, const struct node_report *member)
{
    pthread_mutex_lock(&members->lock);
    struct node_report *known = find(members, &member->name);
    bool is_new = !known || !member_is_up(known) || !says_the_same(known, member);
    int64_t unready_us = known && known->process == member->process ? known->unready_us : 0;
    if (!known) {
        members->all = mem_grow(members->all, members->count, &members->capacity, sizeof *known);
        known = &members->all[members->count++];
    }
    *known = *member;
    known->heard_us = clock_steady_us();
    known->unready_us = member->is_ready ? 0 : unready_us ? unready_us : known->heard_us;
    pthread_mutex_unlock(&members->lock);
    return is_new;
}

size_t members_list(struct member_table *members, struct node_report **list)
{
    pthread_mutex_lock(&members->lock);
    size_t count = members->count;
    *list = mem_resize(NULL, count + 1, sizeof **list);
    bytes_put((uint8_t *)*list, bytes_at(members->all, count * sizeof **list));
    pthread_mutex_unlock(&members->lock);
    return count;
}

bool members_find(struct member_table *members, const struct node_name *name,
                  struct node_report *member)
{
    pthread_mutex_lock(&members->lock);
    const struct node_report *known = find(members, name);
    *member = known ? *known : (struct node_report){0};
    pthread_mutex_unlock(&members->lock);
    return known;
}

static bool is_other(const struct node_report *member, const struct node_name *self)
{
    return member_is_up(member) && !node_name_equal(&member->name, self);
}

static bool owns(const struct node_report *member, uint32_t home)
{
    for (const struct copy_report *copy = member->copies;
         copy < member->copies + member->copy_count; copy++)
        if (copy->role == COPY_OWNER && copy->shard.first_home <= home &&
            home <= copy->shard.last_home)
            return true;
    return false;
}

bool members_find_owner(struct member_table *members, const struct node_name *self, uint32_t home,
                        struct node_name *owner)
{
    const struct node_report *latest = NULL;
    pthread_mutex_lock(&members->lock);
    for (size_t i = 0; i < members->count; i++) {
        const struct node_report *member = &members->all[i];
        if (owns(member, home) && is_other(member, self) &&
            (!latest || member->heard_us > latest->heard_us))
            latest = member;
    }
    if (latest)
        *owner = latest->name;
    pthread_mutex_unlock(&members->lock);
    return latest;
}

static bool owns_any(const struct node_report *member)
{
    for (size_t i = 0; i < member->copy_count; i++)
        if (member->copies[i].role == COPY_OWNER)
            return true;
    return false;
}

size_t members_others(struct member_table *members, const struct node_name *self, bool only_owners,
                      struct node_name nodes[NODES_MAX])
{
    size_t count = 0;
    pthread_mutex_lock(&members->lock);
    for (size_t i = 0; i < members->count && count + 1 < NODES_MAX; i++)
        if (is_other(&members->all[i], self) && (!only_owners || owns_any(&members->all[i])))
            nodes[count++] = members->all[i].name;
    pthread_mutex_unlock(&members->lock);
    return count;
}

uint64_t members_furthest(struct member_table *members, const struct node_name *self,
                          struct shard_name shard)
{
    uint64_t number = 0;
    pthread_mutex_lock(&members->lock);
    for (size_t i = 0; i < members->count; i++)
        if (is_other(&members->all[i], self))
            number = MAX(number, member_copy(&members->all[i], shard).number);
    pthread_mutex_unlock(&members->lock);
    return number;
}
