/* Where JSON records begin and end. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_reader(bytes_at(data, size), (struct dump_options){.format = "json", .encoding = "utf-8"});
    return 0;
}
