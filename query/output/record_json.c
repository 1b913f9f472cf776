#include "query/output/record_json.h"

#include "base/json_text.h"

/* Every row of a page or an export starts so, and whole pieces are quicker than a call for each. */
void record_json_open(struct buffer *out, const struct rowkey *key, uint32_t version,
                      const struct record *record, const struct render_options *options)
{
    char id[2 * ROWKEY_BYTES];
    hex_encode(id, KEY_BYTES(key));
    buffer_add_text(out, "{\"id\":\"");
    buffer_add(out, bytes_at(id, sizeof id));
    buffer_add_text(out, "\",\"patient\":\"");
    buffer_add(out, bytes_at(id, 2 * sizeof key->patient));
    buffer_add_text(out, "\",\"version\":");
    if (version < 10)
        buffer_add_byte(out, (uint8_t)('0' + version));
    else
        json_text_decimal(out, version, 0);
    render_members(out, record, options);
}

void patient_json_open(struct buffer *out, const struct patient_key *key,
                       const struct record *record, const struct render_options *options)
{
    json_put_object(out, NULL);
    json_put_hex(out, "patient", KEY_BYTES(key));
    render_members(out, record, options);
}
