/* number_formats.h: what the two workbook formats share: number formats and date serials. */
#ifndef INGEST_READERS_EXCEL_NUMBER_FORMATS_H
#define INGEST_READERS_EXCEL_NUMBER_FORMATS_H
#include "base/buffer.h"
#include "base/error.h"
#include "schema/raw.h"

/* Serial 0 of the 1904 date system, in the usual one. */
enum { SPREADSHEET_SERIAL_OF_1904 = 1462 };

/* What a cell's number format says about its meaning. Zeroed, it is a plain number. */
struct number_style {
    bool date, time, milliseconds;
    uint8_t least_digits; /* "0000" shows 17 as 0017, and that is how identifiers are kept */
};

struct number_style spreadsheet_builtin_style(unsigned format_id);
struct number_style spreadsheet_style_of(const char *format_code);

/* The decimal number at the end of `text`, from `start` on, is rewritten as its style shows it.
 * Returns RAW_DATE or RAW_NUMBER. */
enum raw_kind spreadsheet_show_number(struct number_style style, bool from_1904,
                                      struct buffer *text, size_t start);

enum status spreadsheet_refuse_damage(const char *cause, struct error *err);
#endif
