/* The web console's files, and signing in to it by a one-time link. */
#include <inttypes.h>

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/sign_in.h"
#include "api/tokens.h"
#include "base/clock.h"
#include "base/embedded.h"

/* Nothing inline, nothing from elsewhere, and no way to turn a string into markup. */
#define CONTENT_POLICY                                                              \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " \
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; "                   \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

enum { LINK_TOKEN_MS = 12 * 3600 * 1000 };

extern const struct embedded_file web_files[];

static const char *media_type(const char *name)
{
    const char *extension = strrchr(name, '.');
    if (!strcmp(extension, ".js"))
        return "text/javascript; charset=utf-8";
    if (!strcmp(extension, ".css"))
        return "text/css; charset=utf-8";
    return !strcmp(extension, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

static enum status respond_file(struct request *request, const char *name, struct error *err)
{
    const struct embedded_file *file = web_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    if (!file->name)
        return error_set(err, ST_NOT_FOUND, "the console has no such file");

    /* A browser may keep a file but must ask before each use, so an upgrade shows at once. */
    const char *tag =
        arena_printf(&request->arena, "\"%016" PRIx64 "\"", bytes_hash(file->content, 0));
    const char *known = request_header(request, "If-None-Match");
    response_header(request, "ETag", "%s", tag);
    response_header(request, "Cache-Control", "no-cache");
    response_header(request, "Content-Security-Policy", CONTENT_POLICY);
    response_header(request, "Referrer-Policy", "no-referrer");
    request->response.content_type = media_type(name);
    if (known && strstr(known, tag))
        request->response.status = 304;
    else
        buffer_add(&request->response.body, file->content);
    return ST_OK;
}

enum status console_get(struct request *request, struct error *err)
{
    return respond_file(request, "web/index.html", err);
}

enum status console_file_get(struct request *request, struct error *err)
{
    const struct bytes *parts = request->path_params;
    const char *name =
        arena_printf(&request->arena, "%.*s/%.*s", BYTES_ARGS(parts[0]), BYTES_ARGS(parts[1]));
    return respond_file(request, name, err);
}

enum status sign_in_link_post(struct request *request, struct error *err)
{
    if (!request->api->address) {
        error_set(err, ST_CONFLICT, "no server is running on this data folder");
        return error_hint(err, "Start one with suifang serve --link.");
    }
    char code[SIGN_IN_CODE_SIZE];
    if (sign_in_issue(request->api->sign_in, code, err) != ST_OK)
        return err->status;
    request->response.status = 201;
    return response_json(request,
                         json_pack("{ss ss++ si}", "code", code, "link", request->api->address,
                                   SIGN_IN_FRAGMENT, code, "seconds", SIGN_IN_CODE_SECONDS));
}

static enum status grant_token(struct request *request, struct error *err)
{
    if (sign_in_redeem(request->api->sign_in, bytes_of(request->state), err) != ST_OK)
        return err->status;
    json_t *document =
        json_pack("{ss ss sI}", "role", role_name(ROLE_ADMIN), "name", "console link", "expires_ms",
                  (json_int_t)clock_now_ms() + LINK_TOKEN_MS);
    char secret[TOKEN_SECRET_SIZE];
    enum status st = tokens_create(request->api->tokens, document, secret, err);
    json_decref(document);
    return st == ST_OK ? response_json(request, json_pack("{ss}", "token", secret)) : st;
}

/* The code is screened inline, so that a caller without one never takes a worker. */
enum status sign_in_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    const char *code = NULL;
    if (body_object(request, "code", &body, err) != ST_OK ||
        member_text(request, body, "code", &code, err) != ST_OK ||
        sign_in_screen(request->api->sign_in, bytes_of(code), err) != ST_OK)
        return err->status;
    request->state = arena_text(&request->arena, bytes_of(code));
    return request_move(request, RUN_WRITE, grant_token);
}
