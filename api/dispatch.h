/* dispatch.h: taking a request from its first line to its response, for whatever carries it.
 *
 * A carrier zeroes an exchange, fills its first group of members, and calls:
 *
 *     while (!dispatch_begin) dispatch_launch     policy; wait for `wake` between
 *     dispatch_receive                            for each piece of a body that is not an upload
 *     while (!dispatch_advance) dispatch_launch   the handler's steps, likewise
 *     dispatch_pull, then the same loop           for each further piece of a stream
 *     dispatch_end
 *
 * Failure sticks: after it the calls do nothing, and dispatch_advance makes the problem.
 */
#ifndef API_DISPATCH_H
#define API_DISPATCH_H
#include "api/api.h"
#include "base/budget.h"
#include "records/audit/note.h"

enum { QUERY_DEADLINE_MS = 30000 };
#define CALLER_UNKNOWN UINT32_MAX /* all who show no valid token have one share between them */

struct exchange;

struct carrier {
    /* What dispatch_launch started has finished. Called once for each, on any thread. */
    void (*wake)(struct exchange *exchange);
    /* Does request_read, but for the route's limit. */
    enum status (*read)(struct exchange *exchange, struct bytes *piece, struct error *err);
};

struct exchange {
    struct request request; /* the carrier sets `api`, `method`, `body_bytes` and `body_fd` */
    const struct carrier *carrier;
    bool from_owner;         /* of the data folder, who needs no token */
    struct in6_addr address; /* the client's (address.h) */
    struct bytes target;     /* the path and query as sent */
    const struct http_header *headers;
    size_t header_count;
    unsigned hops; /* from node to node. One that has made any keeps the `id` that it came with */

    char id[17]; /* for the log, and the client */
    int64_t begun_us, answered_us;
    enum status status;
    struct error error;   /* meaningful once `status` is not ST_OK */
    struct buffer blamed; /* the problem's `errors`, each with a comma before it */
    bool is_fhir;         /* so that a problem is an OperationOutcome */
    bool was_held;        /* for this node to be ready */
    bool has_run;         /* one of its steps */
    bool answered;        /* the response's status is settled */

    route_handler *step; /* what runs next, and where; or after `commit`, if that has a `decide` */
    enum run step_run;
    struct pool *lane;       /* for RUN_RELAY, if not the api's own pool */
    int64_t queued_until_us; /* at the latest, under RUN_RELAY */
    struct commit commit;
    commit_decide decide;
    void *decide_context;

    struct audit_note note;     /* current during each step, and each transaction */
    struct allowance allowance; /* current during each step */
    uint64_t received_bytes;
    struct release *releases;
};

/* The exchange that `request` is the first member of. */
static inline struct exchange *exchange_of(const struct request *request)
{
    return (struct exchange *)request;
}

/* False if the request must first wait for this node to be ready. */
MUST_CHECK bool dispatch_begin(struct exchange *exchange);

/* Fails the request for a reason of the carrier's, unless it has failed already. */
void dispatch_refuse(struct exchange *exchange, enum status status, const char *message);

void dispatch_receive(struct exchange *exchange, struct bytes piece);

/* Whether the handler is to be started now, and fed by the carrier's `read`. */
bool dispatch_is_upload(const struct exchange *exchange);

/* Runs the steps that are inline. True when the response, or a stream's piece, is ready. */
bool dispatch_advance(struct exchange *exchange);

/* Starts the step that is not. Leave the exchange alone until `wake`, which may come at once. */
void dispatch_launch(struct exchange *exchange);

/* Asks for a stream's next piece in `response.body`. It is empty at the end, or if `status` is no
 * longer ST_OK, which the carrier must let the client see. */
void dispatch_pull(struct exchange *exchange);

/* Releases all that the exchange holds. */
void dispatch_end(struct exchange *exchange);
#endif
