/* The route table against the OpenAPI files, and against itself. */
#include "tests/unit/support.h"

#include "api/openapi.h"
#include "base/words.h"
#include "schema/json.h"

static int build_description(void **state)
{
    *state = openapi_build();
    return 0;
}

static int free_description(void **state)
{
    json_decref(*state);
    return 0;
}

/* What `value` refers to, or `value` itself; NULL if the reference leads nowhere. */
static const json_t *follow(const json_t *description, const json_t *value)
{
    const char *path = json_string_value(json_object_get(value, "$ref"));
    if (!path)
        return value;
    value = description;
    for (path = strchr(path, '/'); path && value; path = strchr(path + 1, '/'))
        value = json_object_getn(value, path + 1, strcspn(path + 1, "/"));
    return value;
}

static void check_parameters(const json_t *description, const struct route *route)
{
    const json_t *parameters = json_object_get(openapi_operation(description, route), "parameters");
    size_t described = 0;
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = follow(description, json_array_get(parameters, i));
        struct bytes name = json_bytes(json_object_get(parameter, "name"));
        if (!bytes_is(json_bytes(json_object_get(parameter, "in")), "query"))
            continue;
        if (!words_find(route->params, name, NULL))
            fail_msg("%s does not take %.*s", route->pattern, BYTES_ARGS(name));
        described++;
    }
    size_t taken = 0;
    const char *names = route->params;
    for (struct bytes name; words_next(&names, &name);)
        taken++;
    if (described != taken)
        fail_msg("%s takes %zu parameters, and %zu are described", route->pattern, taken,
                 described);
}

static void test_every_route_is_described(void **state)
{
    for (const struct route *route = routes; route < routes + route_count; route++) {
        const json_t *operation = openapi_operation(*state, route);
        if (!json_object_get(operation, "summary") || !json_object_get(operation, "responses"))
            fail_msg("%s %s is not described", method_name(route->method), route->pattern);
        if (!json_object_get(operation, "requestBody") != !route->body_limit)
            fail_msg("%s and its description disagree about a body", route->pattern);
        if (strcmp(route->params, "*") != 0)
            check_parameters(*state, route);
    }
}

static void test_nothing_else_is_described(void **state)
{
    size_t operations = 0;
    const char *pattern = NULL;
    json_t *path = NULL;
    json_object_foreach(json_object_get(*state, "paths"), pattern, path) operations +=
        json_object_size(path);
    assert_int_equal(operations, route_count);
}

static void check_references(const json_t *description, json_t *value)
{
    if (!follow(description, value))
        fail_msg("%s leads nowhere", json_string_value(json_object_get(value, "$ref")));
    for (size_t i = 0; i < json_array_size(value); i++)
        check_references(description, json_array_get(value, i));
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach(value, name, member) check_references(description, member);
}

static void test_every_reference_resolves(void **state)
{
    check_references(*state, *state);
}

static void test_fhir_routes_fail_in_fhir(void **state)
{
    for (const struct route *route = routes; route < routes + route_count; route++) {
        bool is_fhir = bytes_starts_with(bytes_of(route->pattern), bytes_of("/fhir"));
        const char *type = is_fhir ? "application/fhir+json" : "application/problem+json";
        json_t *responses = json_object_get(openapi_operation(*state, route), "responses");
        for (void *at = json_object_iter(responses); at;
             at = json_object_iter_next(responses, at)) {
            const char *status = json_object_iter_key(at);
            const json_t *content =
                json_object_get(follow(*state, json_object_iter_value(at)), "content");
            bool must_match = !strcmp(status, "default") || (is_fhir && *status >= '4' && content);
            if (must_match && (json_object_size(content) != 1 || !json_object_get(content, type)))
                fail_msg("the %s reply of %s is not %s", status, route->pattern, type);
        }
    }
}

static void test_only_uploads_take_large_bodies_and_none_runs_inline(void **state)
{
    (void)state;
    for (const struct route *route = routes; route < routes + route_count; route++) {
        size_t most_bytes = route->run == RUN_INLINE ? 256 * KIB : 128 * MIB;
        if (route->run != RUN_UPLOAD && route->body_limit > most_bytes)
            fail_msg("%s buffers too large a body for where it runs", route->pattern);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_route_is_described),
        cmocka_unit_test(test_nothing_else_is_described),
        cmocka_unit_test(test_every_reference_resolves),
        cmocka_unit_test(test_fhir_routes_fail_in_fhir),
        cmocka_unit_test(test_only_uploads_take_large_bodies_and_none_runs_inline),
    };
    return cmocka_run_group_tests(tests, build_description, free_description);
}
