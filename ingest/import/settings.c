/* Packed settings are these bytes, in hexadecimal:
 *
 *     write options | dry run 1 | flags 1 | date order 1 | item, format, encoding and mapping,
 *     each sized | for each default: its name and its text, each sized */
#include "ingest/import/settings.h"

#include "schema/json.h"

enum { KEEPS_REJECTS = 1, REMEMBERS = 2 };

json_t *import_settings_pack(const struct import_settings *settings)
{
    const struct rules *rules = &settings->rules;
    struct buffer out = {0};
    write_options_write(&settings->writing, &out);
    buffer_add_byte(&out, settings->dry_run);
    buffer_add_byte(&out, (settings->keep_rejects ? KEEPS_REJECTS : 0) |
                              (settings->remembers ? REMEMBERS : 0));
    buffer_add_byte(&out, (uint8_t)rules->date_order);
    buffer_add_sized(&out, bytes_of(rules->item ? rules->item->name : ""));
    buffer_add_sized(&out, bytes_of(settings->format));
    buffer_add_sized(&out, bytes_of(settings->encoding));
    buffer_add_sized(&out, settings->mapping);
    for (size_t i = 0; i < rules->default_count; i++) {
        buffer_add_sized(&out, rules->defaults[i].name);
        buffer_add_sized(&out, rules->defaults[i].text);
    }
    struct buffer text = {0};
    buffer_add_hex(&text, buffer_bytes(&out));
    json_t *packed = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    buffer_free(&out);
    return packed;
}

const char *import_date_order_name(enum date_order order)
{
    static const char *const names[] = {
        [DATE_ORDER_DMY] = "dmy", [DATE_ORDER_MDY] = "mdy", [DATE_ORDER_YMD] = "ymd"};
    return names[order];
}

json_t *import_settings_describe(const struct import_settings *settings)
{
    static const char *const modes[] = {[ON_CONFLICT_DEFAULT] = NULL,
                                        [ON_CONFLICT_REJECT] = "reject",
                                        [ON_CONFLICT_CORRECT] = "correct",
                                        [ON_CONFLICT_KEEP] = "keep"};
    const struct rules *rules = &settings->rules;
    struct bytes reason = settings->writing.reason;
    struct arena arena = {0};
    json_t *mapping = NULL;
    if (json_parse(settings->mapping, &arena, &mapping, &(struct error){0}) != ST_OK)
        mapping = NULL;
    json_t *described = json_pack(
        "{ss* ss* ss* ss* so* sb so*}", "format", settings->format, "encoding", settings->encoding,
        "date_order", import_date_order_name(rules->date_order), "on_conflict",
        modes[settings->writing.on_conflict], "reason", reason.len ? json_of_bytes(reason) : NULL,
        "remember", settings->remembers, "mapping", json_deep_copy(mapping));
    for (size_t i = 0; i < rules->default_count; i++)
        json_object_set_new(described, arena_text(&arena, rules->defaults[i].name),
                            json_of_bytes(rules->defaults[i].text));
    arena_free(&arena);
    return described;
}

static const char *decode_optional_text(struct decoder *in, struct arena *arena)
{
    struct bytes text = decode_sized(in);
    return text.len ? arena_text(arena, text) : NULL;
}

enum status import_settings_unpack(const struct database *db, const json_t *packed,
                                   struct arena *arena, struct import_settings *settings,
                                   struct error *err)
{
    size_t size = json_string_length(packed) / 2;
    uint8_t *bytes = arena_alloc(arena, size + 1);
    struct decoder in =
        decoder_of(bytes_at(bytes, hex_decode(bytes, size, json_bytes(packed)) ? size : 0));
    struct rules *rules = &settings->rules;
    *settings = (struct import_settings){
        .rules = {.schema = db->schema, .utc_offset_minutes = store_utc_offset_minutes(db->store)}};
    write_options_read(&in, db, &settings->writing);
    settings->dry_run = decode_be(&in, 1);
    uint64_t flags = decode_be(&in, 1);
    settings->keep_rejects = flags & KEEPS_REJECTS;
    settings->remembers = flags & REMEMBERS;
    rules->date_order = (enum date_order)decode_be(&in, 1);
    struct bytes item = decode_sized(&in);
    rules->item = item.len ? schema_find(db->schema, item) : NULL;
    settings->format = decode_optional_text(&in, arena);
    settings->encoding = decode_optional_text(&in, arena);
    settings->mapping = decode_sized(&in);
    struct raw *defaults = NULL;
    for (size_t capacity = 0; in.left && !in.failed; rules->default_count++) {
        defaults = arena_grow(arena, defaults, rules->default_count, &capacity, sizeof *defaults);
        defaults[rules->default_count] = (struct raw){.kind = RAW_TEXT, .name = decode_sized(&in)};
        defaults[rules->default_count].text = decode_sized(&in);
    }
    rules->defaults = defaults;
    return in.failed || (item.len && !rules->item)
               ? error_set(err, ST_DAMAGED, "an import's settings are malformed")
               : ST_OK;
}
