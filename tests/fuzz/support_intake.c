#include "tests/fuzz/support.h"

#include <stdio.h>

#include "base/text.h"
#include "ingest/fhir/write.h"
#include "ingest/intake.h"
#include "schema/json.h"
#include "schema/render.h"

enum { UTC_OFFSET_MINUTES = 8 * 60 };
#define START_OF_2026_MS INT64_C(1767225600000)

struct watch {
    struct rules rules;
    uint64_t last_place, rows;
};

static void render(const struct record *record, struct buffer *out)
{
    buffer_add_byte(out, '{');
    render_members(out, record, &(struct render_options){.utc_offset_minutes = UTC_OFFSET_MINUTES});
    buffer_add_byte(out, '}');
}

static void check_round_trip(const struct rules *rules, const struct record *record)
{
    static struct record again;
    static struct findings findings;
    struct buffer first = {0};
    struct buffer second = {0};
    struct arena arena = {0};
    struct raw object;
    struct error err;
    render(record, &first);
    bool read = json_parse_raw(buffer_bytes(&first), &arena, &object, &err) == ST_OK &&
                normalise_object(rules, &object, &arena, &again, &findings);
    if (read)
        render(&again, &second);
    if (!bytes_equal(buffer_bytes(&first), buffer_bytes(&second)))
        fprintf(stderr, "%s\n%s\n", buffer_text(&first), buffer_text(&second));
    assert(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
    buffer_free(&first);
    buffer_free(&second);
    arena_free(&arena);
}

static enum status watch_row(void *context, size_t thread, const struct intake_row *row,
                             struct error *err)
{
    struct watch *watch = context;
    (void)thread, (void)err;
    assert(row->place > watch->last_place);
    assert(!row->record == (row->findings->error_count > 0));
    for (size_t i = 0; i < row->findings->error_count; i++)
        assert(text_is_utf8(bytes_of(row->findings->errors[i].field)) &&
               text_is_utf8(bytes_of(row->findings->errors[i].message)));
    watch->last_place = row->place;
    watch->rows++;
    if (row->record)
        check_round_trip(&watch->rules, row->record);
    return ST_OK;
}

static enum status start_over(void *context, struct error *err)
{
    struct watch *watch = context;
    (void)err;
    watch->last_place = watch->rows = 0;
    return ST_OK;
}

void fuzz_intake(struct bytes content, const char *format, const char *encoding)
{
    static struct schema *schema;
    if (!schema)
        schema = schema_open();
    struct watch watch = {.rules = {.schema = schema,
                                    .utc_offset_minutes = UTC_OFFSET_MINUTES,
                                    .now_ms = START_OF_2026_MS}};
    struct fhir_patient_list patients = {0};
    fhir_sender_open(&patients.sender, NULL, &(struct scope)SCOPE_OF_SERVER, &watch.rules);
    const struct intake_options options = {format, encoding, &watch.rules, &patients};
    const struct intake_sink sink = {.context = &watch, .row = watch_row, .start_over = start_over};
    struct input input = input_of_bytes(content);
    struct intake *intake;
    struct error err;
    if (intake_open(&input, &options, &intake, &err) == ST_OK &&
        intake_run(intake, &sink, &err) == ST_OK) {
        for (size_t i = 0; i < intake_table_count(intake); i++)
            watch.rows -= intake_table(intake, i)->records + intake_table(intake, i)->refused;
        assert(!watch.rows);
    } else {
        assert(text_is_utf8(bytes_of(err.message)));
    }
    intake_close(intake);
    fhir_sender_close(&patients.sender);
}
