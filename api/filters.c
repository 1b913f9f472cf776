#include "api/filters.h"

#include "base/words.h"
#include "records/survivors.h"

enum status filters_read(struct request *request, const char *others, struct scan_query *query,
                         struct error *err)
{
    *query = (struct scan_query){.scope = request->scope};
    for (size_t i = 0; i < request->param_count; i++) {
        const struct param *param = &request->params[i];
        if (!words_find(others, param->name, NULL) &&
            scan_query_filter(query, param->name, param->value, err) != ST_OK)
            return err->status;
    }
    if (query->has_patient)
        survivors_resolve(request->db->survivors, &query->patient);
    return ST_OK;
}
