/* Reading under /fhir: one resource, a page of a search, and every resource as NDJSON. */
#include <inttypes.h>

#include "api/params.h"
#include "api/routes.h"
#include "api/routes/fhir.h"
#include "base/decoder.h"
#include "base/words.h"
#include "query/output/cursor.h"
#include "query/scan/criterion.h"

enum { PIECE_BYTES = 256 * KIB };

enum status fhir_respond_resource(struct request *request, const struct fhir_sender *sender,
                                  enum fhir_type type, struct bytes id, struct error *err)
{
    struct fhir_search search;
    fhir_start_search(request, sender, type, &search);
    enum status st = fhir_search_where(&search, bytes_of("_id"), id, err);
    if (st == ST_OK)
        st = fhir_search_next(&search, err);
    if (st == ST_OK && !search.row)
        st = error_set(err, ST_NOT_FOUND, "there is no such %s", fhir_type_name(type));
    else if (st == ST_OK && type == FHIR_OBSERVATION)
        response_header(request, "ETag", "W/\"%" PRIu32 "\"", search.row->version);
    if (st == ST_OK)
        st = fhir_search_write(&search, &request->response.body, err);
    fhir_search_close(&search);
    return st;
}

enum status fhir_resource_get(struct request *request, struct error *err)
{
    struct fhir_sender *sender = NULL;
    if (fhir_begin(request, &sender, err) != ST_OK)
        return err->status;
    return fhir_respond_resource(request, sender, fhir_route_type(request), request->path_params[0],
                                 err);
}

struct paging {
    struct request *request;
    struct fhir_search search;
    int64_t limit;
    bool wants_total, forgoes_total;
    struct bytes mark;
};

/* A link's parameters may hold an ID number or a name, so they are sealed with its place. */
static uint64_t link_digest(const struct request *request)
{
    const uint64_t parts[] = {request->scope.cursor_tag, request->scope.author,
                              fhir_route_type(request)};
    return bytes_hash(bytes_at(parts, sizeof parts), bytes_hash(bytes_of("fhir"), 0));
}

static void write_link(struct request *request, const char *before, struct bytes mark,
                       struct buffer *out)
{
    struct buffer plain = {0};
    struct buffer quoted = {0};
    buffer_add_sized(&plain, mark);
    for (size_t i = 0; i < request->param_count; i++) {
        buffer_add_sized(&plain, request->params[i].name);
        buffer_add_sized(&plain, request->params[i].value);
    }
    cursor_write(store_vault(request->db->store), link_digest(request), buffer_bytes(&plain),
                 &quoted);
    buffer_printf(out, "%s,\"url\":\"%s/%s?_page=", before, fhir_base_url(request),
                  fhir_type_name(fhir_route_type(request)));
    buffer_add(out, bytes_skip(buffer_bytes(&quoted), 1));
    buffer_add_byte(out, '}');
    buffer_free(&plain);
    buffer_free(&quoted);
}

static struct bytes decode_text(struct decoder *in, struct arena *arena)
{
    return bytes_of(arena_text(arena, decode_sized(in)));
}

/* Puts the parameters that a link was made from in place of its own. */
static enum status follow_link(struct request *request, struct bytes *mark, struct error *err)
{
    struct bytes link = param_text(request, "_page");
    struct bytes plain;
    if (!link.data)
        return ST_OK;
    if (request->param_count > 1)
        return error_set(err, ST_BAD_REQUEST, "a page's link takes no other parameter");
    if (cursor_read(store_vault(request->db->store), link_digest(request), link, &request->arena,
                    &plain, err) != ST_OK)
        return error_hint(err, "Follow a link with the token that it was given to.");
    struct decoder in = decoder_of(plain);
    size_t capacity = request->param_count = 0;
    *mark = decode_sized(&in);
    for (request->params = NULL; in.left && !in.failed; request->param_count++) {
        request->params = arena_grow(&request->arena, request->params, request->param_count,
                                     &capacity, sizeof *request->params);
        request->params[request->param_count].name = decode_text(&in, &request->arena);
        request->params[request->param_count].value = decode_text(&in, &request->arena);
    }
    return ST_OK;
}

static enum status read_search(struct paging *paging, struct error *err)
{
    enum { TOTAL_UNSTATED = 3 };
    struct request *request = paging->request;
    struct fhir_search *search = &paging->search;
    unsigned ascending = 0, total = TOTAL_UNSTATED, only_count = 0;
    if (param_integer(request, "_count", 0, INT32_MAX, &paging->limit, err) != ST_OK ||
        param_choice(request, "_sort", "-date date", &ascending, err) != ST_OK ||
        param_choice(request, "_total", "none estimate accurate", &total, err) != ST_OK ||
        param_choice(request, "_summary", "false count", &only_count, err) != ST_OK)
        return err->status;
    if (search->type == FHIR_PATIENT && param_text(request, "_sort").data)
        return error_set(err, ST_BAD_REQUEST, "patients cannot be sorted");
    for (const struct param *param = request->params;
         param && param < request->params + request->param_count; param++)
        if (!words_find("_count _sort _total _summary _format _pretty", param->name, NULL) &&
            fhir_search_where(search, param->name, param->value, err) != ST_OK)
            return err->status;
    paging->limit = only_count ? 0 : MIN(paging->limit, PAGE_MAX_ROWS);
    paging->forgoes_total = !total;
    paging->wants_total =
        !paging->limit || (total == TOTAL_UNSTATED ? search->query.has_patient : total != 0);
    search->query.sort = ascending ? bytes_of("time") : BYTES_NONE;
    search->query.rows_wanted = (uint64_t)paging->limit + 1;
    return fhir_search_resume(search, paging->mark, err);
}

/* Leaves the search at the first resource after the page, if there is one. */
static enum status write_entries(struct paging *paging, uint64_t *count, struct error *err)
{
    struct fhir_search *search = &paging->search;
    struct buffer *out = &paging->request->response.body;
    const char *base = fhir_base_url(paging->request);
    for (; paging->limit; ++*count) {
        if (fhir_search_next(search, err) != ST_OK)
            return err->status;
        if (!search->row || *count == (uint64_t)paging->limit)
            break;
        buffer_printf(out, "%s{\"fullUrl\":\"%s/", *count ? "," : ",\"entry\":[", base);
        fhir_write_path(out, search->type, &search->row->key, search->view);
        buffer_add_text(out, "\",\"resource\":");
        if (fhir_search_write(search, out, err) != ST_OK)
            return err->status;
        buffer_add_text(out, ",\"search\":{\"mode\":\"match\"}}");
    }
    if (*count)
        buffer_add_byte(out, ']');
    return ST_OK;
}

static enum status write_page(struct paging *paging, struct error *err)
{
    struct request *request = paging->request;
    struct buffer *out = &request->response.body;
    uint64_t count = 0;
    buffer_add_text(out, "{\"resourceType\":\"Bundle\",\"type\":\"searchset\"");
    if (write_entries(paging, &count, err) != ST_OK)
        return err->status;
    write_link(request, ",\"link\":[{\"relation\":\"self\"", paging->mark, out);
    write_link(request, ",{\"relation\":\"first\"", BYTES_NONE, out);
    bool has_next = paging->search.row;
    if (has_next) {
        struct buffer mark = {0};
        fhir_search_mark(&paging->search, &mark);
        write_link(request, ",{\"relation\":\"next\"", buffer_bytes(&mark), out);
        buffer_free(&mark);
    }
    buffer_add_byte(out, ']');
    scan_pause(paging->search.scan);

    bool is_whole = paging->limit && !has_next && !paging->mark.len;
    if (paging->wants_total && !is_whole &&
        fhir_search_count(&paging->search, &count, err) != ST_OK)
        return err->status;
    if (paging->wants_total || (is_whole && !paging->forgoes_total))
        buffer_printf(out, ",\"total\":%" PRIu64, count);
    buffer_add_byte(out, '}');
    return ST_OK;
}

enum status fhir_search_get(struct request *request, struct error *err)
{
    struct paging paging = {.request = request, .limit = PAGE_DEFAULT_ROWS};
    struct fhir_sender *sender = NULL;
    if (follow_link(request, &paging.mark, err) != ST_OK ||
        fhir_begin(request, &sender, err) != ST_OK)
        return err->status;
    fhir_start_search(request, sender, fhir_route_type(request), &paging.search);
    enum status st = read_search(&paging, err);
    if (st == ST_OK)
        st = write_page(&paging, err);
    fhir_search_close(&paging.search);
    return st;
}

/* Patients come first, so that a reader meets each before its Observations. */
struct exporting {
    struct fhir_search searches[FHIR_TYPES];
    bool wanted[FHIR_TYPES]; /* and not yet finished */
};

static void release_exporting(void *context)
{
    struct exporting *exporting = context;
    for (enum fhir_type type = 0; type < FHIR_TYPES; type++)
        fhir_search_close(&exporting->searches[type]);
}

static enum status export_piece(void *context, struct buffer *out, struct error *err)
{
    struct exporting *exporting = context;
    enum status st = ST_OK;
    for (enum fhir_type type = 0; type < FHIR_TYPES; type++) {
        struct fhir_search *search = &exporting->searches[type];
        while (st == ST_OK && exporting->wanted[type] &&
               (out->len < PIECE_BYTES || search->views_left)) {
            st = fhir_search_next(search, err);
            exporting->wanted[type] = search->row;
            if (st == ST_OK && search->row && (st = fhir_search_write(search, out, err)) == ST_OK)
                buffer_add_byte(out, '\n');
        }
        if (search->scan)
            scan_pause(search->scan);
    }
    return st;
}

enum status fhir_export_get(struct request *request, struct error *err)
{
    struct fhir_sender *sender = NULL;
    if (fhir_begin(request, &sender, err) != ST_OK)
        return err->status;
    struct exporting *exporting = arena_alloc(&request->arena, sizeof *exporting);
    struct bytes types = param_text(request, "_type");
    for (enum fhir_type type = 0; type < FHIR_TYPES; type++) {
        fhir_start_search(request, sender, type, &exporting->searches[type]);
        exporting->wanted[type] = !types.data;
    }
    exporting->searches[FHIR_OBSERVATION].query.order = SCAN_STORED;
    request_on_end(request, release_exporting, exporting);
    for (struct bytes name; comma_list_next(&types, &name);) {
        unsigned type = 0;
        if (!words_find(FHIR_TYPE_NAMES, name, &type))
            return error_set(err, ST_BAD_REQUEST, "_type takes Patient and Observation");
        exporting->wanted[type] = true;
    }
    request->response.content_type = "application/fhir+ndjson";
    response_stream(request, export_piece, exporting, -1);
    return ST_OK;
}
