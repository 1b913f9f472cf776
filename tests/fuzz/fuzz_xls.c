/* The container and the records of an old workbook, and the rows that they come to. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_reader(bytes_at(data, size), (struct dump_options){.format = "xls"});
    return 0;
}
