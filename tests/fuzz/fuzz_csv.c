/* Rows and cells of text, under each separator and way of decoding. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const encodings[] = {"utf-8", "gb18030", "utf-16le", "utf-8", NULL};
    fuzz_reader(bytes_at(data, size),
                (struct dump_options){.format = "csv",
                                      .encoding = encodings[size % COUNT_OF(encodings)],
                                      .separator = ",\t;|"[size % 4]});
    return 0;
}
