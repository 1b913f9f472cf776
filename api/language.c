#include "api/language.h"

#include "api/dispatch.h"
#include "api/routes.h"
#include "base/words.h"
#include "schema/translate.h"

/* The members that hold messages, as schema/translate.h names them. */
#define FINDINGS "errors.message warnings.message alert.message issue.diagnostics "
#define IN_PROBLEMS FINDINGS ".title .detail .hint"
#define IN_REPLIES                                                                           \
    FINDINGS                                                                                 \
    "column_notes.message problems.message problems. error.message error.detail error.hint " \
    "rows.place "                                                                            \
    "rows.conflicts_with preview.place tables.skipped columns.note alerts.message "          \
    "alerts.hint .error indexes.error plan.reason"

/* Other reads give stored values, under names that a dataset file may choose. */
#define READS_WITH_MESSAGES "/v1/imports /v1/jobs /v1/alerts /v1/indexes /v1/shards"

bool language_is_chinese(const struct request *request)
{
    return message_prefers_chinese(request_header(request, "Accept-Language"));
}

static bool has_messages(const struct request *request)
{
    const char *starts = READS_WITH_MESSAGES;
    if (request->response.next_piece || !strstr(request->response.content_type, "json"))
        return false;
    for (struct bytes start; words_next(&starts, &start);)
        if (bytes_starts_with(bytes_of(request->route->pattern), start))
            return true;
    return request->method != METHOD_GET;
}

void language_translate_response(struct request *request)
{
    bool has_failed = exchange_of(request)->status != ST_OK;
    if (language_is_chinese(request) && (has_failed || has_messages(request)))
        translate_json(&request->response.body, has_failed ? IN_PROBLEMS : IN_REPLIES,
                       request->db->schema);
}
