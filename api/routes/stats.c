/* GET /v1/stats: aggregates. */
#include "query/stats/stats.h"
#include "api/filters.h"
#include "api/params.h"
#include "api/routes.h"

static enum status answer(struct request *request, struct stats *stats, struct scan *scan,
                          bool explains, struct error *err)
{
    struct buffer *out = &request->response.body;
    buffer_add_text(out, "{\"rows\":");
    if (stats_gather(stats, scan, err) != ST_OK || stats_render(stats, out, err) != ST_OK)
        return err->status;
    if (explains) {
        buffer_add_text(out, ",\"plan\":");
        scan_explain(scan, out);
    }
    buffer_add_byte(out, '}');
    return ST_OK;
}

enum status stats_get(struct request *request, struct error *err)
{
    struct stats_question question = {.group_by = param_text(request, "group_by"),
                                      .measures = param_text(request, "measures")};
    struct scan_query query;
    struct stats *stats = NULL;
    bool explains = false;
    if (filters_read(request, "group_by measures labels explain", &query, err) != ST_OK ||
        filters_read_top(request, &question.top, err) != ST_OK ||
        param_labels(request, &question.labels, err) != ST_OK ||
        param_boolean(request, "explain", &explains, err) != ST_OK ||
        stats_open(request->db, &question, &query, &stats, err) != ST_OK)
        return err->status;

    struct scan *scan = NULL;
    enum status st = scan_open(request->db, &query, &scan, err);
    if (st == ST_OK)
        st = answer(request, stats, scan, explains, err);
    scan_close(scan);
    stats_close(stats);
    return st;
}
