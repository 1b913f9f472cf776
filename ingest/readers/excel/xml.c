#include "ingest/readers/excel/xml.h"

#include <expat.h>

#include "base/memory.h"
#include "base/text.h"
#include "ingest/readers/excel/number_formats.h"
#include "ingest/readers/reader.h"
#include "schema/text_cursor.h"

enum {
    DEPTH_LIMIT = 64,
    TAG_LIMIT_BYTES = 4 * MIB,
    SLICE_BYTES = MIB, /* expat copies all that it is given at once */
    ESCAPE_BYTES = sizeof "_x000D_" - 1,
};

static const char *local_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (*at == ':')
            return at + 1;
    return name;
}

static bool is_running(const struct xml *xml)
{
    return !xml->stopped && xml->error.status == ST_OK;
}

static void stop_if_asked(struct xml *xml)
{
    if (!is_running(xml))
        XML_StopParser(xml->parser, XML_FALSE);
}

/* The UTF-16 unit that `text` begins by escaping, or -1. */
static int32_t escaped_unit(struct bytes text)
{
    uint8_t unit[2];
    if (text.len < ESCAPE_BYTES || !bytes_starts_with(text, bytes_of("_x")) ||
        text.data[ESCAPE_BYTES - 1] != '_' ||
        !hex_decode(unit, sizeof unit, bytes_at(text.data + 2, 2 * sizeof unit)))
        return -1;
    return (int32_t)be_get(unit, sizeof unit);
}

static void undo_escapes(struct buffer *text, size_t start)
{
    if (text->len - start < ESCAPE_BYTES || !memchr(text->data + start, '_', text->len - start))
        return;
    struct bytes rest = bytes_skip(buffer_bytes(text), start);
    uint8_t *out = text->data + start;
    while (rest.len) {
        int32_t character = escaped_unit(rest);
        size_t used = ESCAPE_BYTES;
        if (character >> 10 == 0xD800 >> 10) {
            int32_t low = escaped_unit(bytes_skip(rest, used));
            if (low >> 10 == 0xDC00 >> 10) {
                character = 0x10000 + ((character & 0x3FF) << 10) + (low & 0x3FF);
                used += ESCAPE_BYTES;
            }
        }
        uint8_t *end = text_put(out, (uint32_t)character);
        if (end != out) {
            out = end;
        } else {
            *out++ = rest.data[0];
            used = 1;
        }
        rest = bytes_skip(rest, used);
    }
    text->len = (size_t)(out - text->data);
}

static void end_text(struct xml *xml)
{
    if (xml->text)
        undo_escapes(xml->text, xml->text_start);
    xml->text = NULL;
}

static void on_open(void *context, const char *name, const char **attributes)
{
    struct xml *xml = context;
    if (!is_running(xml))
        return;
    end_text(xml);
    if (++xml->depth > DEPTH_LIMIT)
        error_set(&xml->error, ST_TOO_LARGE, "the workbook's XML nests more than %d deep",
                  DEPTH_LIMIT);
    else
        xml->open(xml, local_name(name), attributes);
    stop_if_asked(xml);
}

static void on_close(void *context, const char *name)
{
    struct xml *xml = context;
    if (!is_running(xml))
        return;
    end_text(xml);
    if (xml->close)
        xml->close(xml, local_name(name));
    xml->depth--;
    stop_if_asked(xml);
}

static void on_text(void *context, const char *text, int len)
{
    struct xml *xml = context;
    if (!xml->text || !is_running(xml))
        return;
    if (xml->text->len + (size_t)len > xml->text_limit)
        error_set(&xml->error, ST_TOO_LARGE, READER_LONG_CELL);
    else
        buffer_add(xml->text, bytes_at(text, (size_t)len));
    stop_if_asked(xml);
}

static void on_document_type(void *context, const char *name, const char *system_id,
                             const char *public_id, int has_subset)
{
    struct xml *xml = context;
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    spreadsheet_refuse_damage("it declares a document type", &xml->error);
    stop_if_asked(xml);
}

void xml_begin(struct xml *xml)
{
    xml_free(xml);
    *xml = (struct xml){.open = xml->open, .close = xml->close};
    xml->parser = mem_checked(XML_ParserCreate(NULL));
    XML_SetUserData(xml->parser, xml);
    XML_SetElementHandler(xml->parser, on_open, on_close);
    XML_SetCharacterDataHandler(xml->parser, on_text);
    XML_SetStartDoctypeDeclHandler(xml->parser, on_document_type);
}

static void feed_slice(struct xml *xml, struct bytes slice, bool last)
{
    xml->fed_bytes += slice.len;
    bool parsed = XML_Parse(xml->parser, (const char *)slice.data, (int)slice.len, last);
    if (!parsed && is_running(xml))
        spreadsheet_refuse_damage(XML_ErrorString(XML_GetErrorCode(xml->parser)), &xml->error);
    /* expat keeps an unfinished tag in memory, however long it grows. */
    XML_Index reached = XML_GetCurrentByteIndex(xml->parser);
    if (parsed && reached >= 0 && xml->fed_bytes - (uint64_t)reached > TAG_LIMIT_BYTES)
        error_set(&xml->error, ST_TOO_LARGE, "the workbook has an XML tag of more than %zu MiB",
                  TAG_LIMIT_BYTES / MIB);
}

enum status xml_feed(struct xml *xml, struct bytes part, bool last, struct error *err)
{
    for (; part.len > SLICE_BYTES && is_running(xml); part = bytes_skip(part, SLICE_BYTES))
        feed_slice(xml, bytes_at(part.data, SLICE_BYTES), false);
    if (is_running(xml))
        feed_slice(xml, part, last);
    if (xml->error.status != ST_OK)
        *err = xml->error;
    return xml->error.status;
}

void xml_free(struct xml *xml)
{
    XML_ParserFree(xml->parser);
    xml->parser = NULL;
}

void xml_collect_text(struct xml *xml, struct buffer *out, size_t limit_bytes)
{
    xml->text = out;
    xml->text_start = out->len;
    xml->text_limit = limit_bytes;
}

const char *xml_attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (!strcmp(local_name(attributes[0]), name))
            return attributes[1];
    return "";
}

int64_t xml_number(struct bytes text)
{
    return text.len && text.len <= 9 ? text_fixed_number(text.data, text.len) : -1;
}
