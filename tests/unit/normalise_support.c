#include "tests/unit/normalise_support.h"

#include <stdlib.h>

#include "schema/json.h"
#include "schema/render.h"

int trial_new(void **state)
{
    struct trial *trial = *state = mem_zeroed(1, sizeof *trial);
    trial->schema = schema_open();
    trial->rules = (struct rules){
        .schema = trial->schema, .utc_offset_minutes = 480, .now_ms = INT64_C(1717214400000)};
    return 0;
}

int trial_free(void **state)
{
    struct trial *trial = *state;
    schema_close(trial->schema);
    arena_free(&trial->arena);
    free(trial);
    return 0;
}

static char *replaced(char *text, char from, char to)
{
    for (char *at = text; (at = strchr(at, from));)
        *at = to;
    return text;
}

struct bytes trial_quoted(struct trial *trial, const char *text)
{
    return bytes_of(replaced(arena_text(&trial->arena, bytes_of(text)), '`', '"'));
}

bool trial_normalise(struct trial *trial, struct bytes json)
{
    struct error err;
    struct raw raw;
    if (json_parse_raw(json, &trial->arena, &raw, &err) != ST_OK)
        fail_msg("%.*s: %s", BYTES_ARGS(json), err.message);
    return normalise_object(&trial->rules, &raw, &trial->arena, &trial->record, &trial->findings);
}

static void add_findings(struct buffer *out, const struct finding *findings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, " %s:%s %s", findings[i].field, findings[i].code, findings[i].message);
}

const char *trial_outcome(struct trial *trial)
{
    struct buffer out = {0};
    buffer_add_text(&out, trial->findings.error_count ? "refused" : "{");
    if (!trial->findings.error_count) {
        render_members(&out, &trial->record, &(struct render_options){.utc_offset_minutes = 480});
        buffer_add_text(&out, ",}");
    }
    add_findings(&out, trial->findings.errors, trial->findings.error_count);
    add_findings(&out, trial->findings.warnings, trial->findings.warning_count);
    char *text = arena_text(&trial->arena, buffer_bytes(&out));
    buffer_free(&out);
    return replaced(text, '"', '`');
}

void expect_outcome(const char *input, const char *outcome, const char *want)
{
    for (const char *part = want; part;) {
        const char *end = strstr(part, " & ");
        bool absent = *part == '!';
        size_t length = (end ? (size_t)(end - part) : strlen(part)) - absent;
        if ((memmem(outcome, strlen(outcome), part + absent, length) == NULL) != absent)
            fail_msg("%s\n  gave %s\n  not  %s", input, outcome, want);
        part = end ? end + strlen(" & ") : NULL;
    }
}
