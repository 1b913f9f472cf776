/* Erasing and restricting a patient, lifting either, and listing those patients. */
#include "api/authors.h"
#include "api/erasure.h"
#include "api/params.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "schema/json.h"
#include "store/catalogue.h"

static enum status read_withholding(struct request *request, struct withholding *withholding,
                                    struct error *err)
{
    *withholding = (struct withholding){.db = request->db};
    if (param_write_options(request, &withholding->options, err) != ST_OK ||
        param_require_reason(request, &withholding->options, err) != ST_OK)
        return err->status;
    return param_patient(request, request->path_params[0], &withholding->patient, err);
}

static json_t *reply_of(const struct withholding *withholding, const char *state)
{
    return json_pack("{so ss sI}", "patient", patient_handle(&withholding->patient), "state", state,
                     "records", (json_int_t)withholding->records);
}

enum status patient_delete(struct request *request, struct error *err)
{
    struct withholding withholding;
    json_t *merged = json_array();
    if (read_withholding(request, &withholding, err) != ST_OK ||
        erasure_run(request->api, &withholding, merged, err) != ST_OK) {
        json_decref(merged);
        return err->status;
    }
    json_t *reply = reply_of(&withholding, "erased");
    json_object_set_new(reply, "merged", merged);
    return response_json(request, reply);
}

static enum status change(struct request *request,
                          enum status (*run)(struct withholding *, struct error *),
                          const char *state, struct error *err)
{
    struct withholding withholding;
    if (read_withholding(request, &withholding, err) != ST_OK || run(&withholding, err) != ST_OK)
        return err->status;
    return response_json(request, reply_of(&withholding, state));
}

enum status erasure_delete(struct request *request, struct error *err)
{
    return change(request, lift_erasure, "lifted", err);
}

enum status restriction_put(struct request *request, struct error *err)
{
    return change(request, restrict_patient, "restricted", err);
}

enum status restriction_delete(struct request *request, struct error *err)
{
    return change(request, lift_restriction, "lifted", err);
}

static void show_event(struct request *request, json_t *event)
{
    struct buffer time = {0};
    calendar_write_time(&time, json_integer_value(json_object_get(event, "time_ms")),
                        store_utc_offset_minutes(request->db->store));
    json_object_set_new(event, "time", json_of_bytes(buffer_bytes(&time)));
    json_object_del(event, "time_ms");
    buffer_free(&time);
    uint32_t author = (uint32_t)json_integer_value(json_object_get(event, "author"));
    json_object_set_new(event, "author", json_string(author_name(request, author)));
}

enum status withheld_list_get(struct request *request, struct error *err)
{
    const char *state = (const char *)param_text(request, "state").data;
    json_t *documents = NULL;
    if (param_choice(request, "state", WITHHELD_STATES, NULL, err) != ST_OK ||
        catalogue_list(request->db->store, WITHHELD_KIND, &documents, err) != ST_OK)
        return err->status;
    json_t *patients = json_array();
    for (size_t i = 0; i < json_array_size(documents); i++) {
        json_t *document = json_array_get(documents, i);
        if (state ? !withheld_is(document, state) : withheld_is(document, "lifted"))
            continue;
        json_t *events = json_object_get(document, "events");
        for (size_t n = 0; n < json_array_size(events); n++)
            show_event(request, json_array_get(events, n));
        json_object_del(document, "homes");
        json_array_append(patients, document);
    }
    json_decref(documents);
    return response_json(request, json_pack("{so}", "patients", patients));
}
