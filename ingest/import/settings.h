/* settings.h: how to run an import, as a request gives it and as its job's terms keep it. */
#ifndef INGEST_IMPORT_SETTINGS_H
#define INGEST_IMPORT_SETTINGS_H
#include <jansson.h>

#include "index/database.h"
#include "ingest/write/outcome.h"
#include "schema/normalise.h"

/* It borrows all that it points at. */
struct import_settings {
    struct rules rules;   /* but for its mapping and its time; the defaults are texts */
    struct bytes mapping; /* a mapping file, or nothing */
    const char *format, *encoding;
    struct write_options writing;
    bool dry_run, keep_rejects;
    bool remembers; /* mappings are recalled and remembered (remembered.h) */
};

json_t *import_settings_pack(const struct import_settings *settings);

const char *import_date_order_name(enum date_order order); /* NULL if it is unknown */

/* As a request would give them again: its parameters, and its `mapping`. */
json_t *import_settings_describe(const struct import_settings *settings);

/* What they point at is held by `arena`. */
MUST_CHECK enum status import_settings_unpack(const struct database *db, const json_t *packed,
                                              struct arena *arena, struct import_settings *settings,
                                              struct error *err);
#endif
