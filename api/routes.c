#include "api/routes.h"

#define GET METHOD_GET
#define POST METHOD_POST
#define PUT METHOD_PUT
#define DELETE METHOD_DELETE

#define DOCUMENT (64 * KIB)
#define RECORD (256 * KIB)
#define BATCH (128 * MIB)

#define WRITE_PARAMS "on_conflict reason"
#define BATCH_PARAMS WRITE_PARAMS " item hospital id_type encoding date_order"

/* Each row also has an operation in a file of openapi/. */
const struct route routes[] = {
    /* method, pattern, roles, body limit, query parameters, where it runs, handler */
    {POST, "/v1/records", WRITERS, RECORD, WRITE_PARAMS, RUN_INLINE, records_post},
    {POST, "/v1/records/batch", WRITERS, BATCH, BATCH_PARAMS, RUN_WRITE, batch_post},

    {GET, "/v1/patients/{patient}/records", READERS, 0, "*", RUN_INLINE, history_get},
    {GET, "/v1/patients", READERS, 0, "*", RUN_QUERY, patients_get},
    {GET, "/v1/records", READERS, 0, "*", RUN_QUERY, records_get},
    {GET, "/v1/records/{id}", READERS, 0, "fields labels", RUN_INLINE, record_get},

    {GET, "/v1/indexes", ADMIN, 0, "", RUN_QUERY, indexes_get},
    {POST, "/v1/indexes", ADMIN, DOCUMENT, "wait", RUN_TASK, indexes_post},
    {GET, "/v1/indexes/{name}", ADMIN, 0, "", RUN_QUERY, index_get},
    {DELETE, "/v1/indexes/{name}", ADMIN, 0, "", RUN_WRITE, index_delete},
    {POST, "/v1/indexes/{name}/rebuild", ADMIN, 0, "wait", RUN_TASK, index_rebuild_post},
    {POST, "/v1/check", ADMIN, 0, "", RUN_TASK, check_post},

    {GET, "/v1/tokens/self", ANY_TOKEN, 0, "", RUN_INLINE, token_self_get},
    {GET, "/v1/tokens", ADMIN, 0, "", RUN_QUERY, tokens_get},
    {POST, "/v1/tokens", ADMIN, DOCUMENT, "", RUN_WRITE, tokens_post},
    {DELETE, "/v1/tokens/{id}", ADMIN, 0, "", RUN_WRITE, token_delete},

    {GET, "/v1/datasets", READERS, 0, "", RUN_INLINE, datasets_get},
    {GET, "/v1/datasets/{item}", READERS, 0, "", RUN_INLINE, dataset_get},
    {GET, "/v1/shards", ADMIN, 0, "", RUN_INLINE, shards_get},
    {GET, "/healthz", PUBLIC, 0, "", RUN_INLINE, health_get},
    {GET, "/openapi.json", PUBLIC, 0, "", RUN_INLINE, openapi_get},
};

const size_t route_count = COUNT_OF(routes);
