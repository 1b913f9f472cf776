/* /v1/jobs: listing long work, following it and cancelling it. */
#include "jobs/jobs.h"

#include "api/authors.h"
#include "api/params.h"
#include "api/routes.h"

static json_t *with_author(struct request *request, json_t *job)
{
    uint32_t author = (uint32_t)json_integer_value(json_object_get(job, "author"));
    json_object_set_new(job, "author", json_string(author_name(request, author)));
    return job;
}

enum status jobs_get(struct request *request, struct error *err)
{
    json_t *list = NULL;
    if (jobs_list(request->db->jobs, &request->scope, &list, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < json_array_size(list); i++)
        with_author(request, json_array_get(list, i));
    return response_json(request, json_pack("{so}", "jobs", list));
}

static enum status find(struct request *request, uint32_t *number, json_t **job, struct error *err)
{
    if (param_number_of("job", request->path_params[0], number, err) != ST_OK)
        return err->status;
    return jobs_describe(request->db->jobs, &request->scope, *number, job, err);
}

enum status job_get(struct request *request, struct error *err)
{
    json_t *job = NULL;
    if (find(request, &(uint32_t){0}, &job, err) != ST_OK)
        return err->status;
    return response_json(request, with_author(request, job));
}

enum status job_delete(struct request *request, struct error *err)
{
    uint32_t number = 0;
    json_t *job = NULL;
    if (find(request, &number, &job, err) != ST_OK)
        return err->status;
    json_decref(job);
    if (jobs_cancel(request->db->jobs, number, err) != ST_OK)
        return err->status;
    request->response.status = 202;
    return job_get(request, err);
}
