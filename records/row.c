#include "records/row.h"

bool row_decode(struct bytes value, struct row *row)
{
    struct decoder in = row_decode_head(value, row);
    row->version = (uint32_t)decode_varint(&in);
    row->author = (uint32_t)decode_varint(&in);
    row->written_s = (int64_t)decode_varint(&in);
    row->sources = decode_sized(&in);
    if (row->flags & ROW_LINKED)
        decode_into(&in, &row->link, sizeof row->link);
    row->sealed = decode_rest(&in);
    return !in.failed && row->version;
}

void row_encode(const struct row *row, struct buffer *out)
{
    size_t most = (size_t)7 * VARINT_MAX_BYTES + ROWKEY_BYTES + row->body.len + row->sources.len +
                  row->sealed.len;
    uint8_t *at = buffer_reserve(out, most);
    at = varint_put(at, row->flags);
    at = varint_put(at, row->spelling);
    at = bytes_put(varint_put(at, row->body.len), row->body);
    at = varint_put(at, row->version);
    at = varint_put(at, row->author);
    at = varint_put(at, (uint64_t)row->written_s);
    at = bytes_put(varint_put(at, row->sources.len), row->sources);
    if (row->flags & ROW_LINKED)
        at = bytes_put(at, KEY_BYTES(&row->link));
    out->len = (size_t)(bytes_put(at, row->sealed) - out->data);
}

bool sources_hold(struct bytes sources, uint64_t source)
{
    for (struct decoder in = decoder_of(sources); in.left;)
        if (decode_varint(&in) == source)
            return true;
    return false;
}

struct bytes sources_with(struct bytes sources, uint64_t source, struct arena *arena)
{
    if (sources_hold(sources, source))
        return sources;
    uint8_t *start = arena_alloc(arena, sources.len + VARINT_MAX_BYTES);
    uint8_t *end = varint_put(bytes_put(start, sources), source);
    return bytes_at(start, (size_t)(end - start));
}

struct bytes sources_without(struct bytes sources, uint64_t source, struct arena *arena)
{
    if (!sources_hold(sources, source))
        return sources;
    uint8_t *start = arena_alloc(arena, sources.len + VARINT_MAX_BYTES);
    uint8_t *end = start;
    for (struct decoder in = decoder_of(sources); in.left;) {
        uint64_t other = decode_varint(&in);
        if (other != source)
            end = varint_put(end, other);
    }
    return bytes_at(start, (size_t)(end - start));
}

void row_seal(struct vault *vault, const struct rowkey *key, const struct row_secrets *secrets,
              struct arena *arena, struct row *row)
{
    row->flags = (row->flags & ~(uint32_t)ROW_HAS_NOTES) | (secrets->notes.len ? ROW_HAS_NOTES : 0);
    row->sealed = BYTES_NONE;
    if (!secrets->notes.len && !secrets->extra.len && !secrets->reason.len)
        return;
    struct buffer plain = {0};
    struct buffer sealed = {0};
    buffer_add_sized(&plain, secrets->notes);
    buffer_add_sized(&plain, secrets->extra);
    buffer_add(&plain, secrets->reason);
    vault_seal(vault, KEY_BYTES(key), buffer_bytes(&plain), &sealed);
    row->sealed = arena_copy(arena, buffer_bytes(&sealed));
    buffer_free(&plain);
    buffer_free(&sealed);
}

enum status row_unseal(struct vault *vault, const struct rowkey *key, const struct row *row,
                       struct arena *arena, struct row_secrets *secrets, struct error *err)
{
    *secrets = (struct row_secrets){0};
    if (!row->sealed.len)
        return ST_OK;
    struct bytes plain;
    enum status st = vault_unseal(vault, KEY_BYTES(key), row->sealed,
                                  arena_alloc(arena, row->sealed.len), &plain, err);
    if (st != ST_OK)
        return st;
    struct decoder in = decoder_of(plain);
    secrets->notes = decode_sized(&in);
    secrets->extra = decode_sized(&in);
    secrets->reason = decode_rest(&in);
    return in.failed ? error_set(err, ST_DAMAGED, "a record's notes are malformed") : ST_OK;
}
