#include "base/text.h"
#include "tests/fuzz/support.h"

void fuzz_reader(struct bytes content, struct dump_options options)
{
    struct buffer whole = {0};
    struct buffer pieces = {0};
    struct error err;
    enum status st = rows_dump(content, options, &whole, &err);
    assert(text_is_utf8(buffer_bytes(&whole)));
    options.piece_bytes = 1 + content.len % 61;
    bool read = rows_dump(content, options, &pieces, &err) == ST_OK;
    assert(read == (st == ST_OK));
    assert(!read || bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    buffer_free(&whole);
    buffer_free(&pieces);
}
