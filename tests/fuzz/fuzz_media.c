/* The readers of attachments' headers. */
#include "ingest/attachments/media.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = input_of_bytes(bytes_at(data, size));
    media_measure(&input);
    return 0;
}
