/* The search for patients, with its parameters in the body, where no log or history keeps them. */
#include "api/admission.h"
#include "api/params.h"
#include "api/routes.h"

enum status patient_search_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, NULL, &body, err) != ST_OK)
        return err->status;
    if (json_object_size(body) > REQUEST_MAX_PARAMS)
        return error_set(err, ST_BAD_REQUEST, "more than %d parameters", REQUEST_MAX_PARAMS);
    request->params = arena_alloc(&request->arena, REQUEST_MAX_PARAMS * sizeof(struct param));
    for (void *at = json_object_iter(body); at; at = json_object_iter_next(body, at)) {
        const char *name = json_object_iter_key(at);
        const char *value = NULL;
        if (member_text(request, body, name, &value, err) != ST_OK)
            return err->status;
        if (value)
            request->params[request->param_count++] =
                (struct param){bytes_of(name), bytes_of(value)};
    }
    return patients_get(request, err);
}
