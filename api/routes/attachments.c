/* /v1/attachments: uploading a file, finding files, and downloading one. */
#include "ingest/attachments/attachments.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "api/authors.h"
#include "api/params.h"
#include "api/records.h"
#include "api/routes.h"
#include "base/calendar.h"
#include "base/text.h"
#include "base/words.h"
#include "ingest/attachments/media.h"
#include "query/scan/scan.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "schema/render.h"

#define METADATA_HEADER "Attachment-Metadata"
#define UNKNOWN_TYPE "application/octet-stream"
#define IDENTITY_FIELDS "id_type,id_issuer,id_number,name"

enum { PIECE_BYTES = 4 * SEALED_CHUNK_BYTES, IMPLIED_MAX = 8 };

/* A record's members, as they are gathered from a request. */
struct metadata {
    struct raw *members;
    size_t count;
};

static void add_member(struct metadata *metadata, struct bytes name, struct bytes text)
{
    metadata->members[metadata->count++] = (struct raw){RAW_TEXT, name, .text = text};
}

static struct raw *find_member(const struct metadata *metadata, const char *name)
{
    for (size_t i = 0; i < metadata->count; i++)
        if (bytes_is(metadata->members[i].name, name))
            return &metadata->members[i];
    return NULL;
}

static enum status gather_metadata(struct request *request, struct metadata *metadata,
                                   struct error *err)
{
    struct raw stated = {.kind = RAW_OBJECT};
    const char *header = request_header(request, METADATA_HEADER);
    enum status st =
        header ? json_parse_raw(bytes_of(header), &request->arena, &stated, err) : ST_OK;
    metadata->members = arena_zeroed(
        &request->arena, stated.item_count + request->param_count + IMPLIED_MAX, sizeof stated);
    if (st != ST_OK)
        return error_prefix(err, METADATA_HEADER);
    if (stated.kind != RAW_OBJECT)
        return error_set(err, ST_BAD_REQUEST, METADATA_HEADER " must be a JSON object");
    for (size_t i = 0; i < stated.item_count; i++)
        metadata->members[metadata->count++] = stated.items[i];
    for (size_t i = 0; i < request->param_count; i++) {
        const char *name = (const char *)request->params[i].name.data;
        if (!strcmp(name, "on_conflict"))
            continue;
        if (find_member(metadata, name))
            return request_refuse(request, err, ST_BAD_REQUEST, name,
                                  "%s is in both the query and " METADATA_HEADER, name);
        add_member(metadata, request->params[i].name, request->params[i].value);
    }
    return ST_OK;
}

/* A handle is looked up in the caller's scope, so that it tells a clinic of no stranger. */
static enum status add_identity(struct request *request, struct bytes named,
                                struct metadata *metadata, struct error *err)
{
    struct scan_query query = {.scope = request->scope,
                               .has_patient = true,
                               .order = SCAN_PATIENTS,
                               .fields = bytes_of(IDENTITY_FIELDS)};
    if (find_member(metadata, "id_number"))
        return request_refuse(request, err, ST_BAD_REQUEST, "patient",
                              "give patient or id_number, not both");
    if (!hex_decode(query.patient.bytes, PATIENT_BYTES, named)) {
        add_member(metadata, bytes_of("id_number"), named);
        return ST_OK;
    }
    survivors_resolve(request->db->survivors, &query.patient);
    struct scan *scan = NULL;
    const struct scan_row *row = NULL;
    enum status st = scan_open(request->db, &query, &scan, err);
    if (st == ST_OK && (st = scan_next(scan, &row, err)) == ST_OK && !row)
        st = request_refuse(request, err, ST_INVALID, "patient", "no patient has that handle");
    for (unsigned number = FIELD_ID_TYPE; row && number <= FIELD_NAME; number++) {
        const char *name = row->record.dataset->fields[number]->name;
        struct buffer text = {0};
        render_field_text(&text, &row->record, number, &(struct render_options){0});
        if (text.len && !find_member(metadata, name))
            add_member(metadata, bytes_of(name), arena_copy(&request->arena, buffer_bytes(&text)));
        buffer_free(&text);
    }
    scan_close(scan);
    return st;
}

/* curl calls any body a form unless it is told otherwise. */
static struct bytes sent_type(struct request *request)
{
    const char *header = request_header(request, "Content-Type");
    if (!header || !*header || !text_is_ascii(bytes_of(header)) ||
        request_has_type(request, "application/x-www-form-urlencoded"))
        return bytes_of(UNKNOWN_TYPE);
    char *type = arena_text(&request->arena, bytes_at(header, strcspn(header, "; ")));
    for (char *at = type; *at; at++)
        *at = (char)tolower(*at);
    return bytes_of(type);
}

static enum status read_record(struct request *request, struct record *record,
                               struct record_notes *notes, struct error *err)
{
    struct rules rules = request_rules(request);
    struct metadata metadata = {0};
    rules.item = schema_dataset(rules.schema, DATASET_ATTACHMENT);
    if (gather_metadata(request, &metadata, err) != ST_OK)
        return err->status;
    const struct raw *patient = find_member(&metadata, "patient");
    if (patient && add_identity(request, patient->text, &metadata, err) != ST_OK)
        return err->status;
    if (!find_member(&metadata, "media_type"))
        add_member(&metadata, bytes_of("media_type"), sent_type(request));
    if (!find_member(&metadata, "time")) {
        struct buffer now = {0};
        calendar_write_time(&now, rules.now_ms, rules.utc_offset_minutes);
        add_member(&metadata, bytes_of("time"), arena_copy(&request->arena, buffer_bytes(&now)));
        buffer_free(&now);
    }
    struct raw object = {RAW_OBJECT, .items = metadata.members, .item_count = metadata.count};
    if (object_record(request, &rules, &object, record, notes, err) != ST_OK)
        return err->status;
    if (record->dataset != rules.item)
        return request_refuse(request, err, ST_INVALID, "item", "item must be attachment");
    const struct field *fixed = attachment_fixed_field(record);
    if (fixed)
        return request_refuse(request, err, ST_INVALID, fixed->name, "%s is set by the server",
                              fixed->name);
    /* A token's name may be a person's, and analysts read this field. */
    uint32_t author = request->scope.author;
    record_set_text(record, ATTACHMENT_UPLOADER, bytes_of(author_number(request, author)));
    return ST_OK;
}

static enum status receive(struct request *request, struct attachment_draft *draft,
                           struct error *err)
{
    enum status st = attachment_draft_open(request->db->store, draft, err);
    struct bytes piece = BYTES_NONE;
    while (st == ST_OK && (st = request_read(request, &piece, err)) == ST_OK && piece.len)
        st = attachment_draft_append(draft, piece, err);
    if (st == ST_OK && (st = attachment_draft_finish(draft, err)) == ST_OK &&
        !sealed_file_size(draft->file))
        st = error_set(err, ST_INVALID, "the file is empty");
    return st;
}

enum status attachments_post(struct request *request, struct error *err)
{
    if (request_has_type(request, "multipart/form-data")) {
        error_set(err, ST_UNSUPPORTED_MEDIA, "the body must be the file itself, not a form");
        return error_hint(err, "With curl, use --data-binary @FILE in place of -F.");
    }
    struct record record;
    struct record_notes notes;
    struct write_options options;
    if (param_write_options(request, &options, err) != ST_OK ||
        read_record(request, &record, &notes, err) != ST_OK)
        return err->status;
    struct attachment_draft draft;
    struct outcome outcome;
    enum status st = receive(request, &draft, err);
    if (st == ST_OK)
        st = attachments_store(request->db, &options, &record, &draft, &outcome, err);
    attachment_draft_close(&draft);
    return st == ST_OK ? respond_outcome(request, &outcome, &notes, err) : st;
}

struct download {
    struct sealed_file *file;
    uint64_t next, end;
};

static void release_download(void *download)
{
    sealed_file_close(((struct download *)download)->file);
}

static enum status next_piece(void *context, struct buffer *out, struct error *err)
{
    struct download *download = context;
    uint64_t at = download->next;
    size_t size = MIN(PIECE_BYTES - at % SEALED_CHUNK_BYTES, download->end - at);
    download->next += size;
    return size ? sealed_file_read(download->file, buffer_extend(out, size), size, at, err) : ST_OK;
}

/* Reads digits, if there are any. A number too large stands for one past any file's end. */
static bool take_offset(const char **text, uint64_t *offset)
{
    char *end = NULL;
    if (!isdigit((unsigned char)**text))
        return false;
    uint64_t number = strtoull(*text, &end, 10);
    *offset = MIN(number, INT64_MAX);
    *text = end;
    return true;
}

/* False unless the header is one range of bytes, since RFC 9110 lets any other be ignored. */
static bool read_range(const char *range, struct download *download)
{
    uint64_t first = 0;
    uint64_t last = INT64_MAX;
    if (!range || strncasecmp(range, "bytes=", strlen("bytes=")) != 0)
        return false;
    range += strlen("bytes=");
    bool has_first = take_offset(&range, &first);
    if (*range++ != '-')
        return false;
    bool has_last = take_offset(&range, &last);
    if (*range || (!has_first && !has_last) || last < first)
        return false;
    download->next = has_first ? first : download->end - MIN(last, download->end);
    download->end = has_first ? MIN(last + 1, download->end) : download->end;
    return true;
}

static void name_download(struct request *request, struct bytes title)
{
    struct buffer value = {0};
    buffer_add_text(&value, title.len ? "attachment; filename*=UTF-8''" : "attachment");
    for (size_t i = 0; i < title.len; i++) {
        uint8_t byte = title.data[i];
        if (byte == '/' || byte == '\\' || iscntrl(byte))
            byte = '_';
        buffer_printf(&value, isalnum(byte) || strchr("._-", byte) ? "%c" : "%%%02X", byte);
    }
    response_header(request, "Content-Disposition", "%s", buffer_text(&value));
    buffer_free(&value);
}

static enum status respond_file(struct request *request, const struct record *record,
                                struct error *err)
{
    struct download *download = arena_zeroed(&request->arena, 1, sizeof *download);
    if (attachments_open(request->db, record, &download->file, err) != ST_OK)
        return err->status;
    request_on_end(request, release_download, download);
    uint64_t size = download->end = sealed_file_size(download->file);
    const char *tag = arena_printf(&request->arena, "\"%.*s\"",
                                   BYTES_ARGS(record_text(record, ATTACHMENT_SHA256)));
    const char *resumed = request_header(request, "If-Range");
    if ((!resumed || !strcmp(resumed, tag)) &&
        read_range(request_header(request, "Range"), download)) {
        if (download->next >= download->end) {
            response_header(request, "Content-Range", "bytes */%" PRIu64, size);
            return error_set(err, ST_BAD_RANGE, "the range lies past the end of the file");
        }
        request->response.status = 206;
        response_header(request, "Content-Range", "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                        download->next, download->end - 1, size);
    }
    struct bytes type = record_text(record, ATTACHMENT_MEDIA_TYPE);
    request->response.content_type =
        words_find(MEDIA_TYPES, type, NULL) ? arena_text(&request->arena, type) : UNKNOWN_TYPE;
    name_download(request, record_text(record, ATTACHMENT_TITLE));
    response_header(request, "Content-Security-Policy", "sandbox; default-src 'none'");
    response_header(request, "Accept-Ranges", "bytes");
    response_header(request, "ETag", "%s", tag);
    response_stream(request, next_piece, download, (int64_t)(download->end - download->next));
    return ST_OK;
}

enum status attachment_get(struct request *request, struct error *err)
{
    struct scan_query query = {.scope = request->scope,
                               .item = schema_dataset(request->db->schema, DATASET_ATTACHMENT),
                               .has_id = true,
                               .fields = bytes_of("title,media_type,sha256,file")};
    struct scan *scan = NULL;
    if (param_record_id(request->path_params[0], &query.id, err) != ST_OK ||
        scan_open(request->db, &query, &scan, err) != ST_OK)
        return err->status;
    const struct scan_row *row = NULL;
    enum status st = scan_next(scan, &row, err);
    if (st == ST_OK)
        st = row ? respond_file(request, &row->record, err)
                 : error_set(err, ST_NOT_FOUND, "there is no such attachment");
    scan_close(scan);
    return st;
}
