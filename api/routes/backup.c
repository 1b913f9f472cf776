#include "store/backup/backup.h"
#include "api/params.h"
#include "api/routes.h"
#include "ingest/attachments/attachments.h"
#include "jobs/jobs.h"

struct download {
    struct job *job;
    struct backup *backup;
};

static enum status next_piece(void *context, struct buffer *out, struct error *err)
{
    struct download *download = context;
    enum status st = progress_check(job_progress(download->job), err);
    if (st == ST_OK)
        st = backup_next(download->backup, out, err);
    if (st == ST_OK && out->len)
        return ST_OK;
    if (st == ST_OK)
        backup_note_done(download->backup);
    job_end(download->job, st, err);
    download->job = NULL;
    return st;
}

/* It may be called on a connection's thread, which must not wait. */
static void release(void *context)
{
    struct download *download = context;
    backup_close(download->backup);
    if (download->job)
        job_abandon(download->job);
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
    struct download *download = arena_zeroed(&request->arena, 1, sizeof *download);
    struct job_order order = {JOB_BACKUP, .author = request->scope.author};
    if (job_begin(request->db->jobs, &order, &download->job, err) != ST_OK)
        return err->status;
    if (backup_open(request->db->store, bytes_of(passphrase), attachments_file_of, request->db,
                    &download->backup, err) != ST_OK)
        return job_end(download->job, err->status, err);
    request_on_end(request, release, download);
    request->response.content_type = "application/octet-stream";
    response_header(request, "Content-Disposition", "attachment; filename=\"suifang.backup\"");
    response_stream(request, next_piece, download, -1);
    return ST_OK;
}
