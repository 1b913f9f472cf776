/* Merging two identities of one person, parting them, and listing the merges. */
#include "api/params.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "ingest/merge.h"
#include "jobs/jobs.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"

static enum status read_merge(struct request *request, struct merge *merge, struct error *err)
{
    *merge = (struct merge){.db = request->db};
    if (param_write_options(request, &merge->options, err) != ST_OK ||
        param_require_reason(request, &merge->options, err) != ST_OK)
        return err->status;
    return param_patient(request, request->path_params[0], &merge->patient, err);
}

static enum status run_as_job(enum status (*change)(struct merge *, struct error *),
                              struct merge *merge, struct error *err)
{
    struct job_order order = {JOB_MERGE, .author = merge->options.scope.author};
    struct job *job = NULL;
    if (job_begin(merge->db->jobs, &order, &job, err) != ST_OK)
        return err->status;
    return job_end(job, change(merge, err), err);
}

static enum status respond_merge(struct request *request, const struct merge *merge)
{
    struct buffer *out = &request->response.body;
    buffer_add_text(out, "{\"patient\":\"");
    buffer_add_hex(out, KEY_BYTES(&merge->patient));
    buffer_add_text(out, "\",\"into\":\"");
    buffer_add_hex(out, KEY_BYTES(&merge->into));
    buffer_printf(out, "\",\"moved\":%zu,\"folded\":%zu,\"conflicting\":%zu}", merge->moved,
                  merge->folded, merge->conflicting);
    return ST_OK;
}

enum status merge_post(struct request *request, struct error *err)
{
    struct merge merge;
    json_t *body = NULL;
    const char *into = NULL;
    if (read_merge(request, &merge, err) != ST_OK ||
        body_object(request, "into", &body, err) != ST_OK ||
        member_text(request, body, "into", &into, err) != ST_OK)
        return err->status;
    if (!into)
        return request_refuse(request, err, ST_INVALID, "into", "into must name the survivor");
    if (param_patient(request, bytes_of(into), &merge.into, err) != ST_OK ||
        run_as_job(merge_patient, &merge, err) != ST_OK)
        return err->status;
    return respond_merge(request, &merge);
}

enum status merge_delete(struct request *request, struct error *err)
{
    struct merge merge;
    if (read_merge(request, &merge, err) != ST_OK ||
        run_as_job(unmerge_patient, &merge, err) != ST_OK)
        return err->status;
    return respond_merge(request, &merge);
}

enum status merges_get(struct request *request, struct error *err)
{
    json_t *merges = NULL;
    if (catalogue_list(request->db->store, MERGE_KIND, &merges, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < json_array_size(merges); i++) {
        json_t *merge = json_array_get(merges, i);
        struct buffer time = {0};
        calendar_write_time(&time, json_integer_value(json_object_get(merge, "time_ms")),
                            store_utc_offset_minutes(request->db->store));
        json_object_set_new(merge, "time", json_of_bytes(buffer_bytes(&time)));
        json_object_del(merge, "time_ms");
        buffer_free(&time);
    }
    return response_json(request, json_pack("{so}", "merges", merges));
}
