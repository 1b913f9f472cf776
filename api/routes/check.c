/* /v1/check: reading the whole store, to see that it is sound. */
#include "query/check.h"

#include "api/api.h"
#include "api/params.h"
#include "api/routes.h"
#include "records/audit/search.h"

static enum status check_trail(struct request *request, const struct audit_head *known,
                               json_t *report, struct error *err)
{
    struct audit_proof proof;
    enum status st = audit_verify(request->db->store, known, &request->api->stopping, &proof, err);
    if (st == ST_DAMAGED)
        json_array_append_new(json_object_get(report, "problems"), json_string(err->message));
    if (st != ST_OK)
        return st == ST_DAMAGED ? ST_OK : st;
    struct buffer head = {0};
    audit_head_write(&proof.head, &head);
    json_object_set_new(report, "audit_entries", json_integer((json_int_t)proof.entries));
    json_object_set_new(report, "audit_head", json_string(buffer_text(&head)));
    buffer_free(&head);
    return ST_OK;
}

enum status check_post(struct request *request, struct error *err)
{
    struct bytes text = param_text(request, "audit_head");
    struct audit_head known;
    if (text.data && !audit_head_read(text, &known))
        return request_refuse(request, err, ST_BAD_REQUEST, "audit_head",
                              "audit_head must be as an earlier check gave it");
    json_t *report = NULL;
    if (check_database(request->db, &request->api->stopping, &report, err) != ST_OK)
        return err->status;
    const json_t *problems = json_object_get(report, "problems");
    /* Damage to the trail's file has been reported already. */
    if (!json_array_size(problems) &&
        check_trail(request, text.data ? &known : NULL, report, err) != ST_OK) {
        json_decref(report);
        return err->status;
    }
    json_object_set_new(report, "ok", json_boolean(!json_array_size(problems)));
    return response_json(request, report);
}
