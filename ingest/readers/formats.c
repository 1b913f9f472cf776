#include "ingest/readers/formats.h"

#include <strings.h>

enum { HEAD_BYTES = 4 * KIB };

/* The first to recognise an input reads it. */
static const struct file_format *const formats[] = {
    &format_xlsx, &format_xls, &format_fhir, &format_json, &format_ndjson, &format_csv,
};

static enum status format_named(const char *name, const struct file_format **format,
                                struct error *err)
{
    const char *wanted = strcasecmp(name, "tsv") ? name : format_csv.name;
    struct buffer names = {0};
    *format = NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        buffer_printf(&names, "%s%s", i ? ", " : "", formats[i]->name);
        if (!strcasecmp(formats[i]->name, wanted))
            *format = formats[i];
    }
    if (!*format) {
        error_set(err, ST_BAD_REQUEST, "the format is not one that can be read");
        error_hint(err, "The formats are %s.", buffer_text(&names));
    }
    buffer_free(&names);
    return *format ? ST_OK : err->status;
}

static enum status format_shown(const struct input *input, const struct file_format **format,
                                struct error *err)
{
    uint8_t head[HEAD_BYTES];
    size_t head_len = MIN(input->size_bytes, sizeof head);
    if (input_read(input, head, head_len, 0, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        *format = formats[i];
        if (formats[i]->recognises && formats[i]->recognises(bytes_at(head, head_len)))
            return ST_OK;
    }
    error_set(err, ST_UNSUPPORTED_MEDIA, "cannot read a web page, an XML file or a PDF as a table");
    return error_hint(err, "Some systems save these under an .xls name. Open it in a spreadsheet "
                           "program and save it as .xlsx or CSV.");
}

enum status reader_open(const struct input *input, const char *format_name, const char *encoding,
                        struct format_reader **reader, struct error *err)
{
    const struct file_format *format = NULL;
    *reader = NULL;
    enum status st =
        format_name ? format_named(format_name, &format, err) : format_shown(input, &format, err);
    if (st != ST_OK || !format)
        return st;
    st = format->open(input, encoding, reader, err);
    (*reader)->format = format;
    return st;
}
