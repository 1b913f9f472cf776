/* What the routes under /fhir share, and the statement of what they do. */
#include "api/routes/fhir.h"

#include <strings.h>

#include "api/api.h"
#include "api/language.h"
#include "api/params.h"
#include "api/problem.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "schema/json.h"
#include "schema/translate.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]"
enum { HOST_MAX_BYTES = 260 };

static void release_sender(void *sender)
{
    fhir_sender_close(sender);
}

enum status fhir_begin(struct request *request, struct fhir_sender **sender, struct error *err)
{
    const char *format = (const char *)param_text(request, "_format").data;
    const char *type = request_header(request, "Content-Type");
    if ((format && !strcasestr(format, "json")) || (type && strcasestr(type, "xml")))
        return error_set(err, ST_UNSUPPORTED_MEDIA, "only JSON is supported");
    struct rules rules;
    if (param_rules(request, &request->arena, &rules, err) != ST_OK)
        return err->status;
    *sender = arena_alloc(&request->arena, sizeof **sender);
    fhir_sender_open(*sender, request->db, &request->scope, &rules);
    request_on_end(request, release_sender, *sender);
    request->response.content_type = FHIR_MEDIA_TYPE;
    return ST_OK;
}

void fhir_start_search(const struct request *request, const struct fhir_sender *sender,
                       enum fhir_type type, struct fhir_search *search)
{
    struct care_rules rules = rulebook_read(request->api->rulebook);
    fhir_search_start(search, sender, type, &rules);
}

/* Both headers are the client's own word, and shape only the links in its own reply. */
const char *fhir_base_url(struct request *request)
{
    const char *host = request_header(request, "Host");
    const char *forwarded = request_header(request, "X-Forwarded-Proto");
    bool secure = request->is_over_tls || (forwarded && !strcasecmp(forwarded, "https"));
    if (!host || !*host || host[strspn(host, HOST_CHARACTERS)] || strlen(host) > HOST_MAX_BYTES)
        host = "localhost";
    return arena_printf(&request->arena, "%s://%s/fhir", secure ? "https" : "http", host);
}

enum fhir_type fhir_route_type(const struct request *request)
{
    return strstr(request->route->pattern, "Patient") ? FHIR_PATIENT : FHIR_OBSERVATION;
}

void fhir_add_issue(struct buffer *issues, const char *severity, const char *code,
                    const char *diagnostics, const char *expression)
{
    buffer_printf(issues, ",{\"severity\":\"%s\",\"code\":\"%s\",\"diagnostics\":", severity, code);
    problem_write_message(issues, diagnostics);
    if (expression)
        buffer_printf(issues, ",\"expression\":[\"%s\"]", expression);
    buffer_add_byte(issues, '}');
}

const char *fhir_issue_code(enum status status)
{
    switch (status) {
    case ST_BAD_REQUEST:
    case ST_INVALID:
        return "invalid";
    case ST_UNAUTHORIZED:
        return "login";
    case ST_FORBIDDEN:
        return "forbidden";
    case ST_NOT_FOUND:
        return "not-found";
    case ST_WRONG_METHOD:
    case ST_UNSUPPORTED_MEDIA:
        return "not-supported";
    case ST_CONFLICT:
    case ST_SUPERSEDED:
        return "conflict";
    case ST_STALE:
        return "multiple-matches";
    case ST_TOO_LARGE:
        return "too-costly";
    case ST_RATE_LIMITED:
        return "throttled";
    case ST_BUSY:
    case ST_UNAVAILABLE:
    case ST_ELSEWHERE:
        return "transient";
    case ST_DEADLINE:
        return "timeout";
    default:
        return "exception";
    }
}

void fhir_write_outcome(struct buffer *out, struct bytes issues)
{
    buffer_add_text(out, "{\"resourceType\":\"OperationOutcome\",\"issue\":[");
    buffer_add(out, bytes_skip(issues, 1));
    buffer_add_text(out, "]}");
}

void fhir_write_problem(const struct request *request, const struct error *error,
                        struct buffer *out)
{
    struct buffer issues = {0};
    struct buffer text = {0};
    struct field_labels labels = translate_labels(request->db->schema);
    if (*error->hint && language_is_chinese(request)) {
        /* Once joined, the two could not be told apart. */
        message_translate(&text, bytes_of(error->message), &labels);
        buffer_add_text(&text, "。");
        message_translate(&text, bytes_of(error->hint), &labels);
    } else {
        buffer_printf(&text, "%s%s%s", error->message, *error->hint ? ". " : "", error->hint);
    }
    buffer_add(&issues, buffer_bytes(&request->problem_members));
    if (!issues.len)
        fhir_add_issue(&issues, "error", fhir_issue_code(error->status), buffer_text(&text), NULL);
    fhir_write_outcome(out, buffer_bytes(&issues));
    buffer_free(&issues);
    buffer_free(&text);
}

static json_t *describe_type(enum fhir_type type)
{
    json_t *parameters = json_array();
    for (size_t i = 0; i < fhir_parameter_count; i++)
        if (fhir_parameters[i].type == type)
            json_array_append_new(parameters, json_pack("{ssss}", "name", fhir_parameters[i].name,
                                                        "type", fhir_parameters[i].kind));
    return json_pack("{ss s[{ss}{ss}{ss}] sb so}", "type", fhir_type_name(type), "interaction",
                     "code", "create", "code", "read", "code", "search-type", "conditionalCreate",
                     true, "searchParam", parameters);
}

enum status fhir_metadata_get(struct request *request, struct error *err)
{
    struct fhir_sender *sender = NULL;
    if (fhir_begin(request, &sender, err) != ST_OK)
        return err->status;
    struct buffer today = {0};
    calendar_write_date(
        &today, calendar_local_day(clock_now_ms(), store_utc_offset_minutes(request->db->store)));
    json_t *rest = json_pack("{ss s{ss} s[oo] s[{ss}{ss}]}", "mode", "server", "security",
                             "description", "Send Authorization: Bearer TOKEN.", "resource",
                             describe_type(FHIR_PATIENT), describe_type(FHIR_OBSERVATION),
                             "interaction", "code", "batch", "code", "transaction");
    json_t *statement =
        json_pack("{ss ss ss ss s{ss} s{ssss} ss s[ss] s[o]}", "resourceType",
                  "CapabilityStatement", "status", "active", "date", buffer_text(&today), "kind",
                  "instance", "software", "name", "suifang", "implementation", "description",
                  "Blood pressures and heart rates", "url", fhir_base_url(request), "fhirVersion",
                  "4.0.1", "format", "json", "application/fhir+json", "rest", rest);
    buffer_free(&today);
    return response_json(request, statement);
}
