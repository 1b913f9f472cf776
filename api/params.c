#include "api/params.h"

#include <inttypes.h>

#include "api/routes.h"
#include "api/tokens.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/words.h"
#include "query/output/page.h"
#include "records/patient.h"
#include "schema/json.h"

struct rules request_rules(const struct request *request)
{
    const struct token *token = request->token;
    return (struct rules){.schema = request->db->schema,
                          .utc_offset_minutes = store_utc_offset_minutes(request->db->store),
                          .now_ms = clock_now_ms(),
                          .defaults = token ? token->defaults : NULL,
                          .default_count = token ? token->default_count : 0};
}

struct bytes param_text(const struct request *request, const char *name)
{
    for (size_t i = 0; i < request->param_count; i++)
        if (!strcmp((const char *)request->params[i].name.data, name))
            return request->params[i].value;
    return BYTES_NONE;
}

static enum status refuse_integer(struct request *request, enum status status, const char *name,
                                  int64_t least, int64_t most, struct error *err)
{
    return request_refuse(request, err, status, name,
                          "%s must be a whole number from %" PRId64 " to %" PRId64, name, least,
                          most);
}

enum status param_integer(struct request *request, const char *name, int64_t least, int64_t most,
                          int64_t *number, struct error *err)
{
    const char *text = (const char *)param_text(request, name).data;
    if (!text || words_read_integer(text, least, most, number))
        return ST_OK;
    return refuse_integer(request, ST_BAD_REQUEST, name, least, most, err);
}

enum status param_choice(struct request *request, const char *name, const char *choices,
                         unsigned *position, struct error *err)
{
    struct bytes text = param_text(request, name);
    if (!text.data || words_find(choices, text, position))
        return ST_OK;
    return request_refuse(request, err, ST_BAD_REQUEST, name, "%s must be one of: %s", name,
                          choices);
}

enum status param_boolean(struct request *request, const char *name, bool *flag, struct error *err)
{
    unsigned position = *flag;
    enum status st = param_choice(request, name, "false true", &position, err);
    *flag = position;
    return st;
}

/* A parameter that names a default takes the place of the token's. */
enum status param_rules(struct request *request, struct arena *arena, struct rules *rules,
                        struct error *err)
{
    static const char *const names[] = {"item", "hospital", "id_type"};
    *rules = request_rules(request);
    struct raw *defaults =
        arena_zeroed(arena, COUNT_OF(names) + rules->default_count, sizeof *defaults);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (param_text(request, names[i]).data)
            defaults[count++] =
                (struct raw){.kind = RAW_TEXT,
                             .name = bytes_of(names[i]),
                             .text = arena_copy(arena, param_text(request, names[i]))};
    for (size_t i = 0; i < rules->default_count; i++)
        if (!param_text(request, arena_text(&request->arena, rules->defaults[i].name)).data)
            defaults[count++] = rules->defaults[i];
    rules->defaults = defaults;
    rules->default_count = count;

    struct bytes item = param_text(request, "item");
    if (item.data && !(rules->item = schema_find(rules->schema, item)))
        return request_refuse(
            request, err, ST_BAD_REQUEST, "item",
            "there is no such item; GET /v1/datasets and 'suifang dataset list' name them");
    struct bytes order = param_text(request, "date_order");
    return order.data ? normalise_date_order(order, &rules->date_order, err) : ST_OK;
}

enum status param_labels(struct request *request, enum labels *labels, struct error *err)
{
    unsigned position = 0;
    enum status st = param_choice(request, "labels", "zh en", &position, err);
    *labels = param_text(request, "labels").data ? LABELS_ZH + position : LABELS_NONE;
    return st;
}

enum status param_page(struct request *request, struct page_options *page, struct error *err)
{
    int64_t limit = PAGE_DEFAULT_ROWS;
    int64_t offset = 0;
    *page = (struct page_options){.cursor = param_text(request, "cursor")};
    if (param_integer(request, "limit", 1, PAGE_MAX_ROWS, &limit, err) != ST_OK ||
        param_integer(request, "offset", 0, UINT32_MAX, &offset, err) != ST_OK ||
        param_boolean(request, "total", &page->total, err) != ST_OK ||
        param_boolean(request, "explain", &page->explain, err) != ST_OK)
        return err->status;
    page->limit = (uint64_t)limit;
    page->offset = (uint64_t)offset;
    return param_labels(request, &page->labels, err);
}

enum status param_write_options(struct request *request, struct write_options *options,
                                struct error *err)
{
    static const enum on_conflict modes[] = {ON_CONFLICT_REJECT, ON_CONFLICT_CORRECT,
                                             ON_CONFLICT_KEEP, ON_CONFLICT_DEFAULT};
    unsigned mode = COUNT_OF(modes) - 1;
    if (param_choice(request, "on_conflict", "reject correct keep", &mode, err) != ST_OK)
        return err->status;
    *options = (struct write_options){.scope = request->scope,
                                      .on_conflict = modes[mode],
                                      .reason = param_text(request, "reason")};
    if (options->reason.len > REASON_MAX_BYTES)
        return request_refuse(request, err, ST_BAD_REQUEST, "reason", "reason is over %d bytes",
                              REASON_MAX_BYTES);
    return ST_OK;
}

/* A proxy may have weakened the tag, and a shell may have eaten its quotes. */
struct bytes request_if_match(const struct request *request)
{
    struct bytes tag = text_trim(bytes_of(request_header(request, "If-Match")));
    if (tag.len > 2 && bytes_starts_with(tag, bytes_of("W/")))
        tag = bytes_skip(tag, 2);
    if (tag.len > 2 && tag.data[0] == '"' && tag.data[tag.len - 1] == '"')
        return bytes_at(tag.data + 1, tag.len - 2);
    return bytes_is(tag, "*") ? BYTES_NONE : tag;
}

enum status param_require_reason(struct request *request, const struct write_options *options,
                                 struct error *err)
{
    if (!text_trim(options->reason).len)
        return request_refuse(request, err, ST_BAD_REQUEST, "reason", "a change needs a reason");
    return ST_OK;
}

/* As param_patient, but the same whoever asks, and blaming nothing. */
static enum status param_patient_key(struct request *request, struct bytes text,
                                     struct patient_key *patient, struct error *err)
{
    if (hex_decode(patient->bytes, PATIENT_BYTES, text))
        return ST_OK;
    struct rules rules = request_rules(request);
    struct record record;
    if (normalise_resident_id(&rules, text, &request->arena, &record, err) != ST_OK)
        return err->status;
    patient_key_of(store_vault(request->db->store), &record, patient);
    return ST_OK;
}

enum status param_patient(struct request *request, struct bytes text, struct patient_key *patient,
                          struct error *err)
{
    if (scope_is_anonymous(&request->scope) && !hex_decode(patient->bytes, PATIENT_BYTES, text))
        return error_set(err, ST_FORBIDDEN, "an analyst may name a patient only by its handle");
    if (param_patient_key(request, text, patient, err) == ST_OK)
        return ST_OK;
    request_blame(request, bytes_of("patient"), status_code(err->status), err->message);
    return error_hint(err, "A patient is named by a handle or a resident ID number.");
}

enum status param_record_id(struct bytes text, struct rowkey *key, struct error *err)
{
    if (hex_decode((uint8_t *)key, ROWKEY_BYTES, text))
        return ST_OK;
    return error_set(err, ST_NOT_FOUND, "there is no such record");
}

bool param_path_patient(struct request *request, struct patient_key *patient)
{
    const char *pattern = request->route->pattern;
    struct bytes text = request->path_params[0];
    struct rowkey key;
    struct error ignored;
    if (strstr(pattern, "{patient}"))
        return text_is_utf8(text) && param_patient_key(request, text, patient, &ignored) == ST_OK;
    if (!strstr(pattern, "{id}") || param_record_id(text, &key, &ignored) != ST_OK)
        return false;
    *patient = key.patient;
    return true;
}

enum status param_number_of(const char *what, struct bytes text, uint32_t *number,
                            struct error *err)
{
    int64_t value = 0;
    if (!text.data || !words_read_integer((const char *)text.data, 1, UINT32_MAX, &value))
        return error_set(err, ST_NOT_FOUND, "there is no such %s", what);
    *number = (uint32_t)value;
    return ST_OK;
}

enum status body_object(struct request *request, const char *members, json_t **object,
                        struct error *err)
{
    if (json_parse(buffer_bytes(&request->body), &request->arena, object, err) != ST_OK)
        return err->status;
    if (!json_is_object(*object))
        return error_set(err, ST_BAD_REQUEST, "the body must be a JSON object");
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(*object, name, value)
    {
        if (!members || words_find(members, bytes_of(name), NULL))
            continue;
        request_refuse(request, err, ST_INVALID, name, "unknown member %s", name);
        return error_hint(err, "The body may have: %s.", members);
    }
    return ST_OK;
}

static const json_t *member(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

enum status member_text(struct request *request, const json_t *object, const char *name,
                        const char **text, struct error *err)
{
    const json_t *value = member(object, name);
    if (value && !json_is_string(value))
        return request_refuse(request, err, ST_INVALID, name, "%s must be a string", name);
    if (value)
        *text = json_string_value(value);
    return ST_OK;
}

enum status member_integer(struct request *request, const json_t *object, const char *name,
                           int64_t least, int64_t most, int64_t *number, struct error *err)
{
    const json_t *value = member(object, name);
    if (!value)
        return ST_OK;
    int64_t given = json_integer_value(value);
    if (!json_is_integer(value) || given < least || given > most)
        return refuse_integer(request, ST_INVALID, name, least, most, err);
    *number = given;
    return ST_OK;
}

enum status member_boolean(struct request *request, const json_t *object, const char *name,
                           bool *flag, struct error *err)
{
    const json_t *value = member(object, name);
    if (value && !json_is_boolean(value))
        return request_refuse(request, err, ST_INVALID, name, "%s must be true or false", name);
    if (value)
        *flag = json_is_true(value);
    return ST_OK;
}
