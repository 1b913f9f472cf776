#include "records/scope.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/map.h"

/* The map's own copy of a key is the set. */
static struct {
    pthread_mutex_t lock;
    struct map sets;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const struct hospital_key *keep_set(struct bytes set)
{
    pthread_mutex_lock(&known.lock);
    known.sets.value_size = sizeof(struct bytes);
    bool is_new = false;
    struct bytes *kept = map_add(&known.sets, set, &is_new);
    if (is_new)
        *kept = known.sets.entries[known.sets.count - 1].key;
    const struct hospital_key *hospitals = (const struct hospital_key *)kept->data;
    pthread_mutex_unlock(&known.lock);
    return hospitals;
}

void scope_set_hospitals(struct scope *scope, const struct hospital_key *hospitals, size_t count)
{
    if (count > 1) {
        struct hospital_key *sorted = mem_resize(NULL, count, sizeof *sorted);
        count = hospital_keys_sort(memcpy(sorted, hospitals, count * sizeof *sorted), count);
        hospitals = keep_set(bytes_at(sorted, count * sizeof *sorted));
        free(sorted);
    }
    scope->has_every_hospital = false;
    scope->hospital_count = count;
    scope->only_hospital = count == 1 ? *hospitals : (struct hospital_key){0};
    scope->several_hospitals = count > 1 ? hospitals : NULL;
}

static struct bytes hospital_bytes(const struct scope *scope)
{
    return bytes_at(scope_hospitals(scope), scope->hospital_count * HOSPITAL_BYTES);
}

void scope_write(const struct scope *scope, struct buffer *out)
{
    buffer_add_varint(out, scope->capabilities);
    buffer_add_varint(out, scope->mask);
    buffer_add_varint(out, scope->author);
    buffer_add(out, KEY_BYTES(&scope->patient));
    buffer_add_byte(out, scope->has_every_hospital);
    buffer_add_sized(out, hospital_bytes(scope));
}

void scope_read(struct decoder *in, struct scope *scope)
{
    scope->capabilities = (unsigned)decode_varint(in);
    scope->mask = (enum field_mask)decode_varint(in);
    scope->author = (uint32_t)decode_varint(in);
    decode_into(in, &scope->patient, sizeof scope->patient);
    bool has_every_hospital = decode_be(in, 1);
    struct bytes hospitals = decode_sized(in);
    scope_set_hospitals(scope, (const struct hospital_key *)hospitals.data,
                        hospitals.len / HOSPITAL_BYTES);
    scope->has_every_hospital = has_every_hospital;
    in->failed |= scope->mask > MASK_ANONYMOUS || hospitals.len % HOSPITAL_BYTES;
}
