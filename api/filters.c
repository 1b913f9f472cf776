#include "api/filters.h"

#include "api/params.h"
#include "base/words.h"
#include "query/scan/criterion.h"
#include "records/survivors.h"

#define EVERY_HOSPITAL "*"

enum status filters_normalise_hospital(struct request *request, struct bytes *text,
                                       struct error *err)
{
    struct rules rules = request_rules(request);
    const struct field *field =
        schema_dataset(rules.schema, DATASET_DEFAULT)->fields[FIELD_HOSPITAL];
    union value value = {.text = BYTES_NONE};
    enum status st = normalise_value(&rules, field, *text, &request->arena, &value, err);
    *text = value.text;
    return st;
}

static enum status find_hospital(struct request *request, const char *name, struct bytes text,
                                 bool may_be_anothers, struct hospital *hospital, struct error *err)
{
    const struct scope *scope = &request->scope;
    if (filters_normalise_hospital(request, &text, err) != ST_OK ||
        hospitals_find(request->db->hierarchy, scope, HOSPITAL_TO_SELECT, text, hospital, err) !=
            ST_OK)
        return request_refuse(request, err, ST_BAD_REQUEST, name, "%s", err->message);
    if (may_be_anothers ||
        (scope->has_every_hospital ? !hospital->is_new : scope_covers(scope, &hospital->key)))
        return ST_OK;
    request_refuse(request, err, ST_BAD_REQUEST, name, "%s names no hospital that you may read",
                   name);
    return error_hint(err, "GET /v1/hospitals lists them.");
}

enum status filters_find_hospital(struct request *request, const char *name, struct bytes text,
                                  struct hospital *hospital, struct error *err)
{
    return find_hospital(request, name, text, false, hospital, err);
}

enum status filters_read_top(struct request *request, struct hospital_key *top, struct error *err)
{
    struct bytes text = param_text(request, "under");
    struct hospital hospital = {
        .key = *hierarchy_join_root(request->scope.hierarchy, &request->scope.hospital)};
    if (text.data && !bytes_is(text, EVERY_HOSPITAL) &&
        filters_find_hospital(request, "under", text, &hospital, err) != ST_OK)
        return err->status;
    *top = hospital.key;
    return ST_OK;
}

/* Gives the scan texts that need no scope to be understood. A history that is shared may name any
 * hospital, so there an unknown one must pass too, or the error would tell which have records. */
static enum status find_hospitals(struct request *request, const struct scan_query *query,
                                  struct scan_condition *condition, struct error *err)
{
    bool is_shared = scope_can(&request->scope, CAN_READ_SHARED) &&
                     (query->has_patient || request->path_params[0].len);
    const char *name = condition->op == SCAN_UNDER ? "under" : "hospital";
    struct buffer exact = {0};
    enum status st = ST_OK;
    for (struct bytes rest = condition->value, text = rest; st == ST_OK && rest.data;) {
        struct hospital hospital = {0};
        if (condition->op == SCAN_IN)
            comma_list_next(&rest, &text);
        else
            rest.data = NULL;
        if ((st = find_hospital(request, name, text, is_shared, &hospital, err)) == ST_OK)
            buffer_printf(&exact, "%.*s%s", BYTES_ARGS(hospital.exact), rest.data ? "," : "");
    }
    condition->value = arena_copy(&request->arena, buffer_bytes(&exact));
    buffer_free(&exact);
    return st;
}

enum status filters_read(struct request *request, const char *others, struct scan_query *query,
                         struct error *err)
{
    *query = (struct scan_query){.scope = request->scope};
    for (size_t i = 0; i < request->param_count; i++) {
        const struct param *param = &request->params[i];
        bool takes_all = bytes_is(param->name, "under") && bytes_is(param->value, EVERY_HOSPITAL);
        if (!takes_all && !words_find(others, param->name, NULL) &&
            scan_query_filter(query, param->name, param->value, err) != ST_OK)
            return err->status;
    }
    for (size_t i = 0; i < query->condition_count; i++) {
        struct scan_condition *condition = &query->conditions[i];
        bool names_some =
            condition->op == SCAN_EQUAL || condition->op == SCAN_IN || condition->op == SCAN_UNDER;
        if (names_some && condition->value.len && bytes_is(condition->column, "hospital") &&
            find_hospitals(request, query, condition, err) != ST_OK)
            return err->status;
    }
    if (query->has_patient)
        survivors_resolve(request->db->survivors, &query->patient);
    return ST_OK;
}
