#include "store/backup/backup.h"
#include "api/params.h"
#include "api/routes.h"
#include "ingest/attachments/attachments.h"

static enum status next_piece(void *context, struct buffer *out, struct error *err)
{
    enum status st = backup_next(context, out, err);
    if (st == ST_OK && !out->len)
        backup_note_done(context);
    return st;
}

static void release(void *backup)
{
    backup_close(backup);
}

enum status backup_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    const char *passphrase = "";
    if (body_object(request, "passphrase", &body, err) != ST_OK ||
        member_text(request, body, "passphrase", &passphrase, err) != ST_OK)
        return err->status;
    if (!*passphrase)
        return request_refuse(request, err, ST_BAD_REQUEST, "passphrase",
                              "a backup needs a passphrase");
    struct backup *backup = NULL;
    if (backup_open(request->db->store, bytes_of(passphrase), attachments_file_of, request->db,
                    &backup, err) != ST_OK)
        return err->status;
    request_on_end(request, release, backup);
    request->response.content_type = "application/octet-stream";
    response_header(request, "Content-Disposition", "attachment; filename=\"suifang.backup\"");
    response_stream(request, next_piece, backup, -1);
    return ST_OK;
}
