/* support.h: what the fuzz targets share. A broken promise is a failed assertion. */
#ifndef TESTS_FUZZ_SUPPORT_H
#define TESTS_FUZZ_SUPPORT_H
#include <assert.h>

#include "tests/unit/rows_dump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); // NOLINT: libFuzzer's name

/* The rows are valid UTF-8, and the same wherever the pieces are cut. */
void fuzz_reader(struct bytes content, struct dump_options options);

/* Through the layout and the normaliser: places rise, a refusal has a reason, every row that is
 * counted was delivered, and a record comes back the same from its own JSON. */
void fuzz_intake(struct bytes content, const char *format, const char *encoding);
#endif
