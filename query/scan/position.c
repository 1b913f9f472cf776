#include "query/scan/position.h"

#include "index/entry.h"

void position_put_tail(const struct filter *filter, const struct rowkey *key, uint8_t *out)
{
    memcpy(out, key->time, TIME_BYTES);
    memcpy(out + TIME_BYTES, key, offsetof(struct rowkey, time));
    out[ROWKEY_BYTES - 1] = key->ordinal;
    for (size_t i = 0; filter->oldest_first && i < ROWKEY_BYTES; i++)
        out[i] = (uint8_t)~out[i];
}

/* UTF-8 has no byte 0xff, so adding one to each leaves zero free to end the text. */
static void add_sortable_text(struct buffer *out, struct bytes text, bool descending)
{
    uint8_t invert = descending ? UINT8_MAX : 0;
    uint8_t *at = buffer_extend(out, text.len + 2);
    *at++ = 0;
    for (size_t i = 0; i < text.len; i++)
        *at++ = (uint8_t)(text.data[i] + 1) ^ invert;
    *at = invert;
}

void position_add(const struct filter *filter, const struct scan_row *row, struct buffer *out)
{
    const struct selection *selection =
        &filter->selections[filter->selection_of[rowkey_item(&row->key)] - 1];
    for (size_t i = 0; i < filter->sort_count; i++) {
        const struct column *column = &selection->sort[i];
        union value value;
        bool present = column->field && column_value(column, &row->record, &value);
        if (present && field_holds_text(column->field))
            add_sortable_text(out, value.text, filter->descending[i]);
        else
            sortable_put(buffer_extend(out, SORTABLE_BYTES), present ? &value.number : NULL,
                         filter->descending[i]);
    }
    position_put_tail(filter, &row->key, buffer_extend(out, ROWKEY_BYTES));
}

void found_encode(const struct found *found, bool key_only, struct buffer *out)
{
    out->len = 0;
    buffer_add(out, KEY_BYTES(&found->key));
    if (key_only)
        return;
    buffer_add(out, bytes_at(&found->index, sizeof(struct index *)));
    buffer_add(out, found->value);
}

struct found found_decode(struct bytes encoded)
{
    struct decoder in = decoder_of(encoded);
    struct found found;
    decode_into(&in, &found.key, sizeof found.key);
    decode_into(&in, &found.index, sizeof(struct index *));
    found.value = decode_rest(&in);
    return found;
}
