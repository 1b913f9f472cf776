#include "ingest/readers/bluetooth.h"

#include "base/decoder.h"
#include "base/json_text.h"

enum { IN_KPA = 1, HAS_TIME = 2, HAS_PULSE = 4, HAS_USER = 8, HAS_STATUS = 16 };
enum { SFLOAT_FIRST_SPECIAL = 0x07FE, SFLOAT_LAST_SPECIAL = 0x0802 }; /* NaN, infinities and such */

static unsigned take_16(struct decoder *in)
{
    return __builtin_bswap16((uint16_t)decode_be(in, 2));
}

/* A signed 4-bit power of ten, above a signed 12-bit mantissa. */
static struct bytes take_sfloat(struct decoder *in, const char *unit, struct arena *arena)
{
    unsigned word = take_16(in);
    if (word >= SFLOAT_FIRST_SPECIAL && word <= SFLOAT_LAST_SPECIAL)
        return BYTES_NONE;
    int64_t mantissa = (int64_t)((word & 0xFFF) ^ 0x800) - 0x800;
    int power = (int)((word >> 12) ^ 8) - 8;
    if (!mantissa)
        return BYTES_NONE;
    for (; power > 0; power--)
        mantissa *= 10;
    struct buffer text = {0};
    json_text_decimal(&text, mantissa, (unsigned)-power);
    buffer_add_text(&text, unit);
    struct bytes kept = arena_copy(arena, buffer_bytes(&text));
    buffer_free(&text);
    return kept;
}

static struct bytes take_time(struct decoder *in, struct arena *arena)
{
    unsigned year = take_16(in);
    uint8_t rest[5] = {0}; /* month, day, hour, minute, second */
    decode_into(in, rest, sizeof rest);
    if (!year || !rest[0] || !rest[1])
        return BYTES_NONE;
    return bytes_of(arena_printf(arena, "%04u-%02d-%02dT%02d:%02d:%02d", year, rest[0], rest[1],
                                 rest[2], rest[3], rest[4]));
}

static struct bytes take_status(struct decoder *in, struct arena *arena)
{
    static const struct {
        unsigned mask, value;
        const char *code;
    } meanings[] = {
        {0x01, 0x01, "movement"},   {0x02, 0x02, "loose_cuff"}, {0x04, 0x04, "irregular_pulse"},
        {0x18, 0x08, "pulse_high"}, {0x18, 0x10, "pulse_low"},  {0x20, 0x20, "bad_position"},
    };
    unsigned status = take_16(in);
    const char *codes = NULL;
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if ((status & meanings[i].mask) == meanings[i].value)
            codes =
                codes ? arena_printf(arena, "%s;%s", codes, meanings[i].code) : meanings[i].code;
    return bytes_of(codes);
}

enum status bluetooth_read(struct bytes packet, struct arena *arena, struct bluetooth_packet *read,
                           struct error *err)
{
    struct decoder in = decoder_of(packet);
    uint64_t flags = decode_be(&in, 1);
    const char *unit = flags & IN_KPA ? " kPa" : " mmHg";
    *read = (struct bluetooth_packet){.user = BLUETOOTH_NO_USER};
    read->systolic = take_sfloat(&in, unit, arena);
    read->diastolic = take_sfloat(&in, unit, arena);
    if (!read->systolic.len || !read->diastolic.len)
        read->systolic = read->diastolic = BYTES_NONE;
    take_16(&in); /* the mean pressure, which is not kept */
    if (flags & HAS_TIME)
        read->time = take_time(&in, arena);
    if (flags & HAS_PULSE)
        read->pulse = take_sfloat(&in, "", arena);
    if (flags & HAS_USER)
        read->user = (int)decode_be(&in, 1);
    if (flags & HAS_STATUS)
        read->flags = take_status(&in, arena);
    if (in.failed)
        return error_set(err, ST_INVALID, "the packet is shorter than its flags say");
    if (decode_rest(&in).len)
        return error_set(err, ST_INVALID, "the packet is longer than its flags say");
    return ST_OK;
}

bool bluetooth_from_hex(struct bytes text, struct arena *arena, struct bytes *packet)
{
    uint8_t *out = arena_alloc(arena, text.len + 1);
    *packet = bytes_at(out, 0);
    if (bytes_starts_with(text, bytes_of("0x")))
        text = bytes_skip(text, 2);
    while (text.len) {
        bool between = text.data[0] == ' ' || text.data[0] == ':' || text.data[0] == '-';
        if (!between && !hex_decode(&out[packet->len++], 1, bytes_at(text.data, MIN(text.len, 2))))
            return false;
        text = bytes_skip(text, between ? 1 : 2);
    }
    return true;
}

bool bluetooth_from_base64(struct bytes text, struct arena *arena, struct bytes *packet)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *out = arena_alloc(arena, text.len + 1);
    *packet = bytes_at(out, 0);
    while (text.len && (text.data[text.len - 1] == '=' || text.data[text.len - 1] == '\n'))
        text.len--;
    for (size_t i = 0, held = 0, held_bits = 0; i < text.len; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        held = held << 6 | (size_t)(digit - digits);
        if ((held_bits += 6) >= 8)
            out[packet->len++] = (uint8_t)(held >> (held_bits -= 8));
    }
    return true;
}
