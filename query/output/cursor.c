#include "query/output/cursor.h"

#include "base/json_text.h"

#define LABEL "cursor"

struct context {
    uint8_t label[sizeof LABEL], digest[sizeof(uint64_t)];
};

static struct context context_of(uint64_t digest)
{
    struct context context = {.label = LABEL};
    be_put(context.digest, digest, sizeof digest);
    return context;
}

void cursor_write(struct vault *vault, uint64_t digest, struct bytes position, struct buffer *out)
{
    struct context context = context_of(digest);
    struct buffer sealed = {0};
    vault_seal(vault, bytes_at(&context, sizeof context), position, &sealed);
    json_put_hex(out, NULL, buffer_bytes(&sealed));
    buffer_free(&sealed);
}

enum status cursor_read(struct vault *vault, uint64_t digest, struct bytes text,
                        struct arena *arena, struct bytes *position, struct error *err)
{
    struct context context = context_of(digest);
    size_t size = text.len / 2;
    uint8_t *sealed = arena_alloc(arena, 2 * size);
    if (size > VAULT_SEAL_OVERHEAD && hex_decode(sealed, size, text) &&
        vault_unseal(vault, bytes_at(&context, sizeof context), bytes_at(sealed, size),
                     sealed + size, position, err) == ST_OK)
        return ST_OK;
    error_set(err, ST_BAD_REQUEST, "the cursor is not from this list");
    return error_hint(err, "Send it with the token, filters and order of the page that gave it.");
}
