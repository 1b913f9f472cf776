/* request.h: one request and its response, as a handler sees them, whatever carried them.
 *
 * Before a handler runs, its row in routes.c has been enforced: the token, the role, the names of
 * the query parameters and the size of the body. A handler fills `response` and returns ST_OK, or
 * returns an error, which becomes an RFC 9457 problem in place of whatever it wrote.
 *
 * Threads: a request is used by one thread at a time, which may change between its steps.
 */
#ifndef API_REQUEST_H
#define API_REQUEST_H
#include <jansson.h>

#include "api/roles.h"
#include "base/arena.h"
#include "base/buffer.h"
#include "index/database.h"
#include "store/commit.h"

enum { REQUEST_MAX_PATH_PARAMS = 3, RESPONSE_MAX_HEADERS = 8 };

enum method { METHOD_GET, METHOD_POST, METHOD_PUT, METHOD_DELETE, METHOD_PATCH, METHOD_OTHER };

/* Where a handler runs. Each kind of worker has threads of its own, so none holds up another. An
 * inline step that finds it needs another node is begun again on a worker, so it must be
 * repeatable up to that point. */
enum run {
    RUN_INLINE,   /* on a connection's thread: it must never wait, so writes use request_commit */
    RUN_QUERY,    /* a read that may be slow, and has a deadline */
    RUN_ANALYSIS, /* the same, where a user may ask for any amount of work: SQL and aggregates */
    RUN_WRITE,    /* a write that may be large, and may wait in commit_run */
    RUN_TASK,     /* work that takes as long as it takes, such as a check or an index build */
    RUN_UPLOAD,   /* the same, but started before the body has come: see request_read */
    RUN_STREAM,   /* the pieces of a response_stream */
    RUN_PASSWORD, /* a step that hashes a password, which is slow on purpose */
    RUN_RELAY,    /* in a cluster, a step that only waits for another node */
    RUN_KINDS,
};

struct request;
typedef enum status route_handler(struct request *request, struct error *err);

/* Appends the next piece of a response to `out`, ideally some 256 KiB; nothing at the end. */
typedef enum status (*response_piece)(void *context, struct buffer *out, struct error *err);

/* Percent-decoded, valid UTF-8, and followed by a NUL. Held by the request's arena. */
struct param {
    struct bytes name, value;
};

struct http_header {
    const char *name, *value;
};

struct response {
    unsigned status;          /* starts as 200 */
    const char *content_type; /* starts as application/json; static or arena-held */
    struct buffer body;
    struct http_header headers[RESPONSE_MAX_HEADERS];
    size_t header_count;

    response_piece next_piece; /* these three are set by response_stream */
    void *stream;
    int64_t stream_bytes;
};

struct request {
    struct api *api;
    struct database *db;
    const struct route *route;
    enum method method;
    bool is_over_tls;
    enum role role;
    struct scope scope;
    const struct token *token;     /* NULL for the data folder's owner, and on a public route */
    const struct session *session; /* NULL unless that token is a person's account */

    struct bytes path_params[REQUEST_MAX_PATH_PARAMS]; /* the pattern's {parts}, as a param's */
    struct param *params;                              /* of the query, in order; names differ */
    size_t param_count;
    struct buffer body; /* empty under RUN_UPLOAD */
    int64_t body_bytes; /* as declared, or -1 */
    int body_fd;        /* RUN_UPLOAD in process: the body's file, free to use directly; else -1 */

    struct arena arena; /* freed once the response has been sent */
    void *state;        /* the handler's own, to carry from one step to the next */
    struct response response;
    struct buffer problem_members; /* more for a problem, if it comes to one: `,"name":value` */
};

const char *method_name(enum method method);

/* NULL if absent. Names are matched without regard to case. */
const char *request_header(const struct request *request, const char *name);

/* Whether Content-Type, less its parameters, is `media_type`. */
bool request_has_type(const struct request *request, const char *media_type);

/* Under RUN_UPLOAD, waits for the next piece of the body, which is borrowed until the next call
 * and is empty at the end. A body cut short, or past the route's limit, is an error. */
MUST_CHECK enum status request_read(struct request *request, struct bytes *piece,
                                    struct error *err);

/* Has `release(thing)` called when the request ends, however it ends; the last added goes first. */
void request_on_end(struct request *request, void (*release)(void *), void *thing);

/* Returns `document`, which may be NULL, and releases it when the request ends. */
json_t *request_keep(struct request *request, json_t *document);

/* A handler ends with `return request_commit(...)` to run a transaction (store/commit.h) while no
 * thread waits. Once the transaction is durable `then` runs, inline; if it fails, that is the
 * request's error. */
MUST_CHECK enum status request_commit(struct request *request, commit_decide decide, void *context,
                                      size_t commit_bytes, route_handler *then);

/* A handler that finds more work than it may do where it is ends with `return request_move(...)`,
 * and `then` runs on that kind of worker. */
MUST_CHECK enum status request_move(struct request *request, enum run run, route_handler *then);

bool request_is_inline(const struct request *request);

/* Adds an entry to the `errors` of the problem that the handler is about to return. */
void request_blame(struct request *request, struct bytes field, const char *code,
                   const char *message);

/* Sets `err`, blames `field` for it, and returns `status`. */
PRINTF_LIKE(5, 6)
enum status request_refuse(struct request *request, struct error *err, enum status status,
                           const char *field, const char *format, ...);

/* `name` is static. The value must hold no text of a user's that is not percent-encoded. */
PRINTF_LIKE(3, 4)
void response_header(struct request *request, const char *name, const char *format, ...);

/* Appends `document` to the body, releases it, and returns ST_OK. */
enum status response_json(struct request *request, json_t *document);

/* Makes the body a stream, of `total_bytes` or else -1. Pieces are pulled on a worker as the client
 * takes them, so hold no view between them. An error in the first is an ordinary problem; a later
 * one breaks the connection, so that the client sees it. Free `context` with request_on_end. */
void response_stream(struct request *request, response_piece next_piece, void *context,
                     int64_t total_bytes);
#endif
