/* Reading records: one, a patient's history, a filtered list, and the patients who match. */
#include <inttypes.h>

#include "api/filters.h"
#include "api/params.h"
#include "api/routes.h"
#include "base/budget.h"
#include "base/clock.h"
#include "query/output/page.h"
#include "records/audit/note.h"
#include "records/survivors.h"

#define PAGE_PARAMS "limit offset cursor total explain labels"
#define LIST_PARAMS PAGE_PARAMS " fields sort order"

#define PATIENT_FIELDS "id_type,id_issuer,id_number,name,phone,address,record_number,sex,birth_date"
#define ANONYMOUS_PATIENT_FIELDS "sex"

/* Most pages take less time than handing them to a worker would. So one of no more rows than this
 * is tried on the connection's own thread, for this long. */
enum { QUICK_ROWS = 200, QUICK_US = 1000 };

struct slow_page {
    struct scan_query query;
    struct page_options page;
};

static enum status read_list(struct request *request, struct scan_query *query, struct error *err)
{
    unsigned ascending = 0;
    if (filters_read(request, LIST_PARAMS, query, err) != ST_OK ||
        param_choice(request, "order", "desc asc", &ascending, err) != ST_OK)
        return err->status;
    query->fields = param_text(request, "fields");
    query->sort = param_text(request, "sort");
    if (query->sort.data && param_text(request, "order").data)
        return request_refuse(request, err, ST_BAD_REQUEST, "order",
                              "give sort or order, not both");
    if (ascending)
        query->sort = bytes_of("time");
    return ST_OK;
}

static enum status write_page(struct request *request, struct scan_query *query,
                              const struct page_options *page, struct error *err)
{
    struct scan *scan = NULL;
    query->rows_wanted = page->offset + page->limit + 1;
    enum status st = scan_open(request->db, query, &scan, err);
    if (st == ST_OK)
        st = page_write(request->db, scan, query, page, &request->response.body, err);
    scan_close(scan);
    return st;
}

static enum status write_slow_page(struct request *request, struct error *err)
{
    struct slow_page *slow = request->state;
    return write_page(request, &slow->query, &slow->page, err);
}

static enum status respond_page(struct request *request, struct scan_query *query,
                                const struct page_options *page, struct error *err)
{
    if (!request_is_inline(request))
        return write_page(request, query, page, err);
    if (page->offset + page->limit <= QUICK_ROWS) {
        struct audit_note note = *audit_note_current();
        allowance_shorten(clock_steady_us() + QUICK_US);
        enum status st = write_page(request, query, page, err);
        allowance_current()->deadline_us = 0;
        if (st != ST_DEADLINE)
            return st;
        request->response.body.len = 0;
        audit_note_rewind(audit_note_current(), &note);
    }
    struct slow_page *slow = request->state = arena_alloc(&request->arena, sizeof *slow);
    *slow = (struct slow_page){*query, *page};
    return request_move(request, RUN_QUERY, write_slow_page);
}

static enum status respond_list(struct request *request, const struct dataset *item,
                                struct error *err)
{
    struct scan_query query;
    struct page_options page;
    if (param_page(request, &page, err) != ST_OK || read_list(request, &query, err) != ST_OK)
        return err->status;
    query.item = item;
    return respond_page(request, &query, &page, err);
}

enum status records_get(struct request *request, struct error *err)
{
    return respond_list(request, NULL, err);
}

enum status attachments_get(struct request *request, struct error *err)
{
    return respond_list(request, schema_dataset(request->db->schema, DATASET_ATTACHMENT), err);
}

enum status history_get(struct request *request, struct error *err)
{
    struct scan_query query;
    struct page_options page;
    if (param_page(request, &page, err) != ST_OK || read_list(request, &query, err) != ST_OK)
        return err->status;
    if (query.has_patient)
        return request_refuse(request, err, ST_BAD_REQUEST, "patient",
                              "the path names the patient");
    query.has_patient = true;
    if (param_patient(request, request->path_params[0], &query.patient, err) != ST_OK)
        return err->status;
    survivors_resolve(request->db->survivors, &query.patient);
    return respond_page(request, &query, &page, err);
}

enum status patients_get(struct request *request, struct error *err)
{
    struct scan_query query;
    struct page_options page;
    if (param_page(request, &page, err) != ST_OK ||
        filters_read(request, PAGE_PARAMS, &query, err) != ST_OK)
        return err->status;
    query.order = SCAN_PATIENTS;
    query.fields =
        bytes_of(scope_is_anonymous(&request->scope) ? ANONYMOUS_PATIENT_FIELDS : PATIENT_FIELDS);
    return respond_page(request, &query, &page, err);
}

enum status record_get(struct request *request, struct error *err)
{
    struct scan_query query = {
        .scope = request->scope, .has_id = true, .fields = param_text(request, "fields")};
    enum labels labels = LABELS_NONE;
    struct scan *scan = NULL;
    if (param_labels(request, &labels, err) != ST_OK ||
        param_record_id(request->path_params[0], &query.id, err) != ST_OK ||
        scan_open(request->db, &query, &scan, err) != ST_OK)
        return err->status;
    const struct scan_row *row = NULL;
    enum status st = scan_next(scan, &row, err);
    if (row) {
        response_header(request, "ETag", "\"%" PRIu32 "\"", row->version);
        scan_render(scan, labels, &request->response.body);
    } else if (st == ST_OK) {
        st = error_set(err, ST_NOT_FOUND, "there is no such record");
    }
    scan_close(scan);
    return st;
}
