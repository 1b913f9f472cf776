/* formats.h: the readers. A new format adds a line here and a row in formats.c. */
#ifndef INGEST_READERS_FORMATS_H
#define INGEST_READERS_FORMATS_H
#include "ingest/readers/reader.h"

extern const struct file_format format_csv;
extern const struct file_format format_json;
extern const struct file_format format_ndjson;
extern const struct file_format format_fhir;
extern const struct file_format format_xlsx;
extern const struct file_format format_xls;
#endif
