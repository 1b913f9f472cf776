/* client.h: sending a command's requests to wherever the data is: to --url, over the socket of the
 * server that holds the data folder, or else to the same routes in this process.
 * Threads: once one call has returned, or client_connect has, any number may call at once. */
#ifndef CLI_CLIENT_H
#define CLI_CLIENT_H
#include "api/request.h"
#include "cli/command.h"

enum { CALL_MAX_HEADERS = 4 };

/* Zero it, set what is needed, and build `target` with the functions below. */
struct call {
    enum method method;
    struct buffer target;
    struct http_header headers[CALL_MAX_HEADERS]; /* those in use come first */

    /* The body is one of these, or none. Only `json` brings its own Content-Type. */
    json_t *json; /* owned */
    struct bytes body;
    bool upload; /* stream `upload_fd` from where it is to its end */
    int upload_fd;

    /* If set, takes a successful reply's body piece by piece, in place of `reply`. */
    enum status (*download)(void *context, struct bytes piece, struct error *err);
    void *download_context;

    /* The answer, which is kept even when it is a problem. */
    unsigned status;
    struct buffer reply;
    json_t *document; /* `reply` parsed, or NULL if it is not JSON */
};

void call_free(struct call *call);

/* `path` is appended as it is; a segment gets a slash before it, and is percent-encoded. */
void call_path(struct call *call, const char *path);
void call_segment(struct call *call, const char *segment);

/* These follow the path. A NULL `value` adds nothing. */
void call_param(struct call *call, const char *name, const char *value);
void call_add_options(struct call *call, const struct invocation *invocation);

/* A call of `route`, such as "POST /v1/imports/{}/undo", with the command's options added. Each {}
 * takes the command's next argument; if there is none, it is left out with its slash. */
struct call call_route(const struct invocation *invocation, const char *route);

/* Sends `call`. A problem in reply becomes `err`. */
MUST_CHECK enum status client_send(struct invocation *invocation, struct call *call,
                                   struct error *err);

/* All that most commands need: sends `call`, prints the reply as it came under --json and otherwise
 * through `show`, and frees the call. With no `show` it prints the command's table. */
MUST_CHECK enum status client_show(struct invocation *invocation, struct call *call,
                                   void (*show)(const json_t *reply), struct error *err);

/* Runs a command that is declared by its route. */
MUST_CHECK enum status client_run_route(struct invocation *invocation, struct error *err);

/* The first call does this itself. */
MUST_CHECK enum status client_connect(struct invocation *invocation, struct error *err);
void client_close(struct client *client);
#endif
