/* The normaliser of objects. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_intake(bytes_at(data, size), "json", "utf-8");
    return 0;
}
