/* An entry is a varint of the members present, then their values: a text as its length and bytes,
 * anything else as a zigzag varint. `extra` is names and texts in turn. */
#include "schema/group.h"

bool group_next(const struct field *group, struct decoder *in, struct group_entry *entry)
{
    if (!in->left)
        return false;
    uint64_t present = decode_varint(in);
    if (present >> group->member_count)
        return false;
    entry->present = (uint32_t)present;
    for (; present; present &= present - 1) {
        const struct field *member = &group->members[__builtin_ctzll(present)];
        union value *value = &entry->values[member->number];
        if (member->type == TYPE_TEXT)
            value->text = decode_sized(in);
        else
            value->number = unzigzag(decode_varint(in));
        if (member->codes && (uint64_t)value->number >= member->codes->count)
            return false;
    }
    return !in->failed;
}

bool extra_next(struct decoder *in, struct bytes *name, struct bytes *text)
{
    if (!in->left)
        return false;
    *name = decode_sized(in);
    *text = decode_sized(in);
    return !in->failed;
}

/* A list's memory is at least this for its length, so most appends copy nothing. */
static size_t capacity_for(size_t length)
{
    size_t capacity = 128;
    while (capacity < length)
        capacity *= 2;
    return capacity;
}

static uint8_t *with_room(struct bytes list, size_t room, struct arena *arena)
{
    if (list.len && list.len + room <= capacity_for(list.len))
        return (uint8_t *)list.data;
    uint8_t *larger = arena_alloc(arena, capacity_for(list.len + room));
    bytes_put(larger, list);
    return larger;
}

struct bytes group_append(const struct field *group, struct bytes list,
                          const struct group_entry *entry, struct arena *arena)
{
    size_t room = VARINT_MAX_BYTES;
    for (uint32_t rest = entry->present; rest; rest &= rest - 1) {
        int member = __builtin_ctz(rest);
        room += VARINT_MAX_BYTES;
        if (group->members[member].type == TYPE_TEXT)
            room += entry->values[member].text.len;
    }
    uint8_t *start = with_room(list, room, arena);
    uint8_t *at = varint_put(start + list.len, entry->present);
    for (uint32_t rest = entry->present; rest; rest &= rest - 1) {
        int member = __builtin_ctz(rest);
        const union value *value = &entry->values[member];
        if (group->members[member].type == TYPE_TEXT)
            at = bytes_put(varint_put(at, value->text.len), value->text);
        else
            at = varint_put(at, zigzag(value->number));
    }
    return bytes_at(start, (size_t)(at - start));
}

struct bytes extra_append(struct bytes list, struct bytes name, struct bytes text,
                          struct arena *arena)
{
    uint8_t *start = with_room(list, name.len + text.len + (size_t)2 * VARINT_MAX_BYTES, arena);
    uint8_t *at = bytes_put(varint_put(start + list.len, name.len), name);
    at = bytes_put(varint_put(at, text.len), text);
    return bytes_at(start, (size_t)(at - start));
}
