/* The container and the records of an old workbook, as far as they are read without FreeXL. */
#include "base/text.h"
#include "ingest/readers/excel/biff.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct biff_book book = {0};
    struct error err;
    if (biff_read(bytes_at(data, size), &book, &err) == ST_OK)
        for (size_t i = 0; i < book.sheet_count; i++)
            for (size_t cell = 0; cell < book.sheets[i].cell_count; cell++)
                assert(text_is_utf8(book.sheets[i].cells[cell].text));
    biff_free(&book);
    return 0;
}
