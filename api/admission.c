#include "api/admission.h"

#include <assert.h>
#include <strings.h>

#include "api/params.h"
#include "api/routes.h"
#include "api/staff/sessions.h"
#include "api/tokens.h"
#include "base/url.h"
#include "base/words.h"
#include "records/hierarchy.h"
#include "store/peers/peers.h"

/* Matches before decoding, so that an encoded slash stays within its segment. */
static bool match(const char *pattern, struct bytes path, struct bytes *parts)
{
    size_t at = 0;
    size_t count = 0;
    for (; *pattern && at < path.len; pattern++) {
        if (*pattern != '{') {
            if (path.data[at++] != (uint8_t)*pattern)
                return false;
            continue;
        }
        struct bytes rest = bytes_skip(path, at);
        struct bytes part = bytes_take_until(&rest, '/');
        if (!part.len)
            return false;
        assert(count < REQUEST_MAX_PATH_PARAMS);
        parts[count++] = part;
        at += part.len;
        pattern = strchr(pattern, '}');
    }
    if (*pattern || at < path.len)
        return false;
    memset(parts + count, 0, (REQUEST_MAX_PATH_PARAMS - count) * sizeof *parts);
    return true;
}

static const struct route *find_route(enum method method, struct bytes path, struct bytes *parts)
{
    for (const struct route *route = routes; route < routes + route_count; route++)
        if (route->method == method && match(route->pattern, path, parts))
            return route;
    return NULL;
}

static enum status refuse_path(struct request *request, struct bytes path, struct error *err)
{
    const char *allowed = NULL;
    for (enum method method = METHOD_GET; method < METHOD_OTHER; method++) {
        struct bytes parts[REQUEST_MAX_PATH_PARAMS];
        if (!find_route(method, path, parts))
            continue;
        const char *name = method_name(method);
        allowed = allowed ? arena_printf(&request->arena, "%s, %s", allowed, name) : name;
    }
    if (!allowed) {
        error_set(err, ST_NOT_FOUND, "there is no such route");
        return error_hint(err, "GET /openapi.json lists them.");
    }
    response_header(request, "Allow", "%s", allowed);
    return error_set(err, ST_WRONG_METHOD, "this route takes %s", allowed);
}

static enum status check_need(const struct route *route, enum session_need need, struct error *err)
{
    if (need == NEEDS_PASSWORD && !(route->roles & BEFORE_PASSWORD)) {
        error_set(err, ST_FORBIDDEN, "the password must be changed first");
        return error_hint(err, "Change it in the console, or with suifang user password.");
    }
    if (need == NEEDS_FACTOR && !(route->roles & BEFORE_FACTOR)) {
        error_set(err, ST_FORBIDDEN, "a second factor must be set up first");
        return error_hint(err, "Set it up in the console, or with suifang user second-factor.");
    }
    return ST_OK;
}

static enum status identify(struct exchange *exchange, struct error *err)
{
    static const char scheme[] = "Bearer ";
    struct request *request = &exchange->request;
    if (exchange->from_owner) {
        request->role = ROLE_ADMIN;
        request->scope = role_scope(ROLE_ADMIN);
        return ST_OK;
    }
    const char *credentials = request_header(request, "Authorization");
    if (!credentials || strncasecmp(credentials, scheme, sizeof scheme - 1) != 0) {
        error_set(err, ST_UNAUTHORIZED, "the request has no token");
        return error_hint(err, "Send the header Authorization: Bearer TOKEN.");
    }
    const char *secret = credentials + sizeof scheme - 1;
    secret += strspn(secret, " ");
    struct bytes given = bytes_at(secret, strcspn(secret, " \t"));
    /* The hash is keyed, so the time that finding it takes tells a caller nothing. */
    uint8_t hash[VAULT_HASH_BYTES];
    vault_hash(store_vault(request->db->store), HASH_TOKEN, given, hash, sizeof hash);
    enum status st = sessions_admit(request, given, hash, err);
    if (st == ST_OK)
        st = tokens_admit(request->api->tokens, request->session ? request->session->account : hash,
                          exchange->hops, &request->token, &request->scope, err);
    if (st == ST_OK && request->session)
        st = check_need(request->route, request->session->need, err);
    if (st == ST_OK)
        hierarchy_widen_scope(hierarchy_now(request->db->hierarchy), &request->scope);
    request->role = request->token ? request->token->role : ROLE_NONE;
    return st;
}

static enum status check_param_name(struct request *request, struct bytes name, struct error *err)
{
    const char *allowed = request->route->params;
    const char *text = (const char *)name.data;
    /* Each repeat of a FHIR search's own parameter narrows it further. */
    bool may_repeat = exchange_of(request)->is_fhir && *allowed == '*' && *text != '_';
    if (!may_repeat && param_text(request, text).data)
        return request_refuse(request, err, ST_BAD_REQUEST, text, "parameter %s is repeated", text);
    if (*allowed == '*' || words_find(allowed, name, NULL))
        return ST_OK;
    request_refuse(request, err, ST_BAD_REQUEST, text, "unknown parameter %s", text);
    return error_hint(err, "This route takes: %s.", *allowed ? allowed : "none");
}

static enum status read_query(struct request *request, struct bytes query, struct error *err)
{
    if (query.len)
        request->params = arena_alloc(&request->arena, REQUEST_MAX_PARAMS * sizeof(struct param));
    while (query.len) {
        struct param param = {.value = bytes_take_until(&query, '&')};
        if (!param.value.len)
            continue;
        if (request->param_count == REQUEST_MAX_PARAMS)
            return error_set(err, ST_BAD_REQUEST, "more than %d parameters", REQUEST_MAX_PARAMS);
        param.name = bytes_take_until(&param.value, '=');
        if (url_decode(&param.name, ' ', &request->arena, err) != ST_OK ||
            url_decode(&param.value, ' ', &request->arena, err) != ST_OK ||
            check_param_name(request, param.name, err) != ST_OK)
            return err->status;
        request->params[request->param_count++] = param;
    }
    return ST_OK;
}

enum status admission_check_size(const struct route *route, uint64_t body_bytes, struct error *err)
{
    if (body_bytes <= route->body_limit)
        return ST_OK;
    if (!route->body_limit)
        return error_set(err, ST_TOO_LARGE, "this route takes no body");
    bool in_mib = route->body_limit >= MIB;
    return error_set(err, ST_TOO_LARGE, "the body is over this route's limit of %zu %s",
                     route->body_limit / (in_mib ? MIB : KIB), in_mib ? "MiB" : "KiB");
}

static enum status check_body(const struct request *request, struct error *err)
{
    if (!request->body_bytes)
        return ST_OK;
    const char *coding = request_header(request, "Content-Encoding");
    if (coding && strcasecmp(coding, "identity") != 0)
        return error_set(err, ST_UNSUPPORTED_MEDIA, "a compressed body cannot be read");
    return admission_check_size(request->route, (uint64_t)MAX(request->body_bytes, 0), err);
}

bool admission_is_fhir(struct bytes path)
{
    return bytes_is(path, "/fhir") || bytes_starts_with(path, bytes_of("/fhir/"));
}

enum status admission_decide(struct exchange *exchange, struct error *err)
{
    struct request *request = &exchange->request;
    struct bytes query = exchange->target;
    struct bytes path = bytes_take_until(&query, '?');
    exchange->is_fhir = admission_is_fhir(path);
    const struct route *route = find_route(request->method, path, request->path_params);
    if (!route)
        return refuse_path(request, path, err);
    request->route = route;

    if (route->roles != PUBLIC && !peers_is_ready(request->db->store))
        return error_set(err, ST_UNAVAILABLE, "this node is out of touch with its cluster");
    if (route->roles != PUBLIC && identify(exchange, err) != ST_OK)
        return err->status;
    if (!(route->roles & 1U << request->role))
        return error_set(err, ST_FORBIDDEN, "the %s role may not use this route",
                         role_name(request->role));

    for (size_t i = 0; i < REQUEST_MAX_PATH_PARAMS && request->path_params[i].len; i++)
        if (url_decode(&request->path_params[i], '+', &request->arena, err) != ST_OK)
            return err->status;
    if (read_query(request, query, err) != ST_OK)
        return err->status;
    return check_body(request, err);
}
