/* render.h: records and values as JSON and as plain text, appended straight to a buffer. */
#ifndef SCHEMA_RENDER_H
#define SCHEMA_RENDER_H
#include "schema/dataset.h"

struct render_options {
    enum labels labels;
    const struct field_set *allowed; /* NULL for every field */
    int utc_offset_minutes;
};

/* The fields that are present and allowed, as members of an object that the caller opens and
 * closes. A comma goes first unless `out` ends with the opening brace. The item is written if
 * FIELD_ITEM is present. */
void render_members(struct buffer *out, const struct record *record,
                    const struct render_options *options);

/* One field of a record; null, or no text, if it is absent. `options->allowed` is not consulted. */
void render_field_json(struct buffer *out, const struct record *record, unsigned field,
                       const struct render_options *options);
void render_field_text(struct buffer *out, const struct record *record, unsigned field,
                       const struct render_options *options);

/* One value of a field or a group's member, but not of FIELD_ITEM; a time is written in full.
 * The plain text normalises back to the same value. Spreadsheets need schema/guard.h too. */
void render_value_json(struct buffer *out, const struct field *field, union value value,
                       const struct render_options *options);
void render_value_text(struct buffer *out, const struct field *field, union value value,
                       const struct render_options *options);

/* A JSON object that describes the dataset and its fields; and {"datasets": [...]} of them all. */
void render_dataset(struct buffer *out, const struct dataset *dataset);
void render_schema(struct buffer *out, const struct schema *schema);
#endif
