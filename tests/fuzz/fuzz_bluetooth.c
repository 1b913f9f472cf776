/* A cuff's packet, as it is and in either of its written forms. */
#include <assert.h>

#include "ingest/readers/bluetooth.h"
#include "tests/fuzz/support.h"

static void read_packet(struct bytes packet, struct arena *arena)
{
    struct bluetooth_packet read;
    struct error err;
    if (bluetooth_read(packet, arena, &read, &err) == ST_OK)
        assert(!read.systolic.len == !read.diastolic.len && packet.len >= 7 && packet.len <= 19);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct bytes packet;
    read_packet(bytes_at(data, size), &arena);
    if (bluetooth_from_hex(bytes_at(data, size), &arena, &packet))
        read_packet(packet, &arena);
    if (bluetooth_from_base64(bytes_at(data, size), &arena, &packet))
        read_packet(packet, &arena);
    arena_free(&arena);
    return 0;
}
