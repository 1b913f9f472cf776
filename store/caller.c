#include "store/caller.h"

void caller_write(const struct caller *caller, struct buffer *out)
{
    buffer_add_byte(out, (uint8_t)caller->role);
    buffer_add_byte(out, caller->shared_history);
    buffer_add_be(out, caller->author, sizeof caller->author);
    buffer_add(out, KEY_BYTES(&caller->hospital));
    buffer_add(out, KEY_BYTES(&caller->patient));
}

void caller_read(struct decoder *in, struct caller *caller)
{
    caller->role = (enum role)decode_be(in, 1);
    caller->shared_history = decode_be(in, 1);
    caller->author = (uint32_t)decode_be(in, sizeof caller->author);
    decode_into(in, &caller->hospital, sizeof caller->hospital);
    decode_into(in, &caller->patient, sizeof caller->patient);
    in->failed |= caller->role > ROLE_MONITOR;
}
