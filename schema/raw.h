/* raw.h: a value as a reader found it, before any rule is applied. */
#ifndef SCHEMA_RAW_H
#define SCHEMA_RAW_H
#include "base/bytes.h"

enum raw_kind {
    RAW_NULL,    /* JSON's null, or a cell that is not there */
    RAW_TEXT,    /* every CSV cell is one */
    RAW_NUMBER,  /* a JSON number or a numeric cell, as decimal text that may have an exponent */
    RAW_BOOLEAN, /* "true" or "false" */
    RAW_DATE,    /* a numeric cell styled as a date or time, as ISO 8601 text without an offset */
    RAW_ERROR,   /* a spreadsheet's error cell, such as #REF! */
    RAW_LIST,
    RAW_OBJECT,
};

/* All pointers are borrowed from the reader until it yields its next row. */
struct raw {
    enum raw_kind kind;
    struct bytes name; /* of a member of an object */
    struct bytes text; /* valid UTF-8 */
    const struct raw *items;
    size_t item_count;
};
#endif
