#include "records/scope.h"

void scope_write(const struct scope *scope, struct buffer *out)
{
    buffer_add_varint(out, scope->capabilities);
    buffer_add_varint(out, scope->mask);
    buffer_add_varint(out, scope->author);
    buffer_add(out, KEY_BYTES(&scope->patient));
    buffer_add_byte(out, scope->has_every_hospital);
    buffer_add_sized(out, KEY_BYTES(&scope->hospital));
}

void scope_read(struct decoder *in, const struct hierarchy *hierarchy, struct scope *scope)
{
    scope->capabilities = (unsigned)decode_varint(in);
    scope->mask = (enum field_mask)decode_varint(in);
    scope->author = (uint32_t)decode_varint(in);
    decode_into(in, &scope->patient, sizeof scope->patient);
    scope->has_every_hospital = decode_be(in, 1);
    struct bytes hospitals = decode_sized(in);
    scope->hospital = (struct hospital_key){0};
    bytes_put(scope->hospital.bytes, bytes_at(hospitals.data, MIN(hospitals.len, HOSPITAL_BYTES)));
    scope->hierarchy = hierarchy;
    in->failed |= scope->mask > MASK_ANONYMOUS || hospitals.len % HOSPITAL_BYTES;
}
