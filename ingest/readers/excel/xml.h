/* xml.h: a workbook's XML (expat), with limits on depth, tag and text, and no document types.
 * Names come without their namespace prefix. */
#ifndef INGEST_READERS_EXCEL_XML_H
#define INGEST_READERS_EXCEL_XML_H
#include "base/buffer.h"
#include "base/error.h"

/* The first member of its user's state. Set `open` and, if wanted, `close`; zero the rest. */
struct xml {
    void (*open)(struct xml *xml, const char *name, const char **attributes);
    void (*close)(struct xml *xml, const char *name);
    unsigned depth; /* of the element being opened or closed; the root is 1 */

    struct error error; /* a handler sets it to stop the parse */
    bool stopped;       /* or sets this to stop without one */

    struct XML_ParserStruct *parser;
    struct buffer *text;
    size_t text_start, text_limit;
    uint64_t fed_bytes;
};

void xml_begin(struct xml *xml); /* before each document */
MUST_CHECK enum status xml_feed(struct xml *xml, struct bytes part, bool last, struct error *err);
void xml_free(struct xml *xml);

/* Appends the text of the element being opened to `out`, with the _x000D_ escapes of workbooks
 * undone. The parse fails if `out` would grow past `limit_bytes`. */
void xml_collect_text(struct xml *xml, struct buffer *out, size_t limit_bytes);

const char *xml_attribute(const char **attributes, const char *name); /* "" if absent */

/* A whole number of at most nine digits, or -1. */
int64_t xml_number(struct bytes text);
#endif
