/* FHIR bundles and resources: where entries end, and the records that they come to. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_reader(bytes_at(data, size), (struct dump_options){.format = "fhir", .encoding = "utf-8"});
    fuzz_intake(bytes_at(data, size), "fhir", "utf-8");
    return 0;
}
