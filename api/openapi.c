#include "api/openapi.h"

#include <assert.h>
#include <pthread.h>

#include "api/admission.h"
#include "api/tokens.h"
#include "base/embedded.h"
#include "schema/json.h"

extern const struct embedded_file openapi_files[];

json_t *openapi_operation(const json_t *description, const struct route *route)
{
    static const char *const keys[] = {"get", "post", "put", "delete", "patch"};
    const json_t *path = json_object_get(json_object_get(description, "paths"), route->pattern);
    return json_object_get(path, keys[route->method]);
}

static bool has_path_parameter(const json_t *parameters, struct bytes name)
{
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        if (bytes_is(json_bytes(json_object_get(parameter, "in")), "path") &&
            bytes_equal(json_bytes(json_object_get(parameter, "name")), name))
            return true;
    }
    return false;
}

static void add_path_parameters(json_t *operation, const char *pattern)
{
    if (!json_object_get(operation, "parameters"))
        json_object_set_new(operation, "parameters", json_array());
    json_t *parameters = json_object_get(operation, "parameters");
    size_t position = 0;
    for (const char *brace = pattern; (brace = strchr(brace, '{')); brace++) {
        struct bytes name = bytes_at(brace + 1, strcspn(brace + 1, "}"));
        if (!has_path_parameter(parameters, name))
            json_array_insert_new(parameters, position++,
                                  json_pack("{so ss sb s{ss}}", "name", json_of_bytes(name), "in",
                                            "path", "required", true, "schema", "type", "string"));
    }
}

static void add_errors(json_t *responses, const struct route *route)
{
    const char *prefix = admission_is_fhir(bytes_of(route->pattern)) ? "#/components/responses/Fhir"
                                                                     : "#/components/responses/";
    json_object_set_new(responses, "default", json_pack("{ss+}", "$ref", prefix, "Problem"));
    if (!json_object_get(responses, "503"))
        json_object_set_new(responses, "503", json_pack("{ss+}", "$ref", prefix, "Unavailable"));
}

static void add_policy(json_t *operation, const struct route *route)
{
    json_t *roles = json_array();
    for (enum role role = ROLE_ADMIN; role < ROLE_COUNT; role++)
        if (route->roles & 1U << role)
            json_array_append_new(roles, json_string(role_name(role)));
    json_object_set_new(operation, "x-roles", roles);
    if (route->roles == PUBLIC)
        json_object_set_new(operation, "security", json_array());
    if (route->body_limit && route->body_limit <= INT64_MAX)
        json_object_set_new(operation, "x-body-limit", json_integer((json_int_t)route->body_limit));
    add_path_parameters(operation, route->pattern);
    add_errors(json_object_get(operation, "responses"), route);
}

json_t *openapi_build(void)
{
    json_t *description = json_object();
    for (const struct embedded_file *file = openapi_files; file->name; file++) {
        json_t *fragment = json_loadb((const char *)file->content.data, file->content.len,
                                      JSON_REJECT_DUPLICATES, NULL);
        assert(fragment);
        json_object_update_recursive(description, fragment);
        json_decref(fragment);
    }
    json_object_set_new(json_object_get(description, "info"), "version",
                        json_string(SUIFANG_VERSION));
    for (const struct route *route = routes; route < routes + route_count; route++)
        if (openapi_operation(description, route))
            add_policy(openapi_operation(description, route), route);
    return description;
}

static struct buffer rendered;

static void render(void)
{
    json_t *description = openapi_build();
    json_write(&rendered, description);
    json_decref(description);
}

enum status openapi_get(struct request *request, struct error *err)
{
    (void)err;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, render);
    buffer_add(&request->response.body, buffer_bytes(&rendered));
    return ST_OK;
}
