/* Headers, layout, and the normaliser of cells. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_intake(bytes_at(data, size), "csv", "utf-8");
    return 0;
}
