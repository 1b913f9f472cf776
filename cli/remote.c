#include "cli/remote.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_S = 20, TRANSFER_BLOCK_BYTES = 256 * 1024 };

struct http_transfer {
    CURL *curl;
    const struct local_call *call;
    enum status status; /* of our own reading and writing */
    struct error *err;
};

void remote_start(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void remote_finish(void)
{
    curl_global_cleanup();
}

static void note_status(const struct http_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    *transfer->call->status = (unsigned)status;
}

static size_t on_download(char *data, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    const struct local_call *call = transfer->call;
    note_status(transfer);
    transfer->status = call->receive(call->context, bytes_at(data, size * count), transfer->err);
    return transfer->status == ST_OK ? size * count : 0;
}

static size_t on_upload(char *room, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    ssize_t got = TEMP_FAILURE_RETRY(read(transfer->call->body_fd, room, size * count));
    if (got >= 0)
        return (size_t)got;
    transfer->status = error_from_errno(transfer->err, errno, "could not read the input");
    return CURL_READFUNC_ABORT;
}

/* What is left of a regular file; -1 for a pipe, which is then sent in chunks. */
static curl_off_t bytes_left(int fd)
{
    struct stat facts;
    if (fstat(fd, &facts) || !S_ISREG(facts.st_mode))
        return -1;
    return facts.st_size - lseek(fd, 0, SEEK_CUR);
}

static void set_body(struct http_transfer *transfer)
{
    CURL *curl = transfer->curl;
    const struct local_call *call = transfer->call;
    if (call->body_fd >= 0) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_upload);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, bytes_left(call->body_fd));
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BLOCK_BYTES);
    } else if (call->body.len || call->method == METHOD_POST || call->method == METHOD_PUT) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         call->body.len ? (const char *)call->body.data : "");
    }
}

static struct curl_slist *list_headers(const struct remote *remote, const struct local_call *call,
                                       struct arena *arena)
{
    /* An empty one stops libcurl from adding its own. */
    struct curl_slist *list = mem_checked(curl_slist_append(NULL, "Content-Type:"));
    for (size_t i = 0; i < call->header_count; i++)
        list = mem_checked(curl_slist_append(
            list, arena_printf(arena, "%s: %s", call->headers[i].name, call->headers[i].value)));
    if (remote->token)
        list = mem_checked(curl_slist_append(list, arena_printf(arena, "Authorization: Bearer %.*s",
                                                                (int)strcspn(remote->token, "\r\n"),
                                                                remote->token)));
    return list;
}

void remote_set_url(CURL *curl, const char *url)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    /* A proxy named in the environment would see a token that is sent without TLS. */
    if (!curl_strnequal(url, "https:", strlen("https:")))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

static void set_destination(CURL *curl, const struct remote *remote, struct bytes target,
                            struct arena *arena)
{
    size_t url_len = strlen(remote->url);
    url_len -= url_len && remote->url[url_len - 1] == '/';
    remote_set_url(curl,
                   arena_printf(arena, "%.*s%.*s", (int)url_len, remote->url, BYTES_ARGS(target)));
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    if (remote->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, remote->ca_file);
    if (remote->socket_path)
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, remote->socket_path);
}

static enum status explain(CURLcode failure, unsigned http_status, struct error *err)
{
    if (http_status >= 200)
        return error_set(err, ST_IO, "the output was cut short: %s", curl_easy_strerror(failure));
    error_set(err, ST_IO, "could not get an answer from the server: %s",
              curl_easy_strerror(failure));
    if (failure == CURLE_PEER_FAILED_VERIFICATION)
        error_hint(err, "To trust a certificate of your own, name it with --ca-file.");
    return ST_IO;
}

enum status remote_send(const struct remote *remote, const struct local_call *call,
                        struct error *err)
{
    struct arena arena = {0};
    CURL *curl = mem_checked(curl_easy_init());
    struct http_transfer transfer = {.curl = curl, .call = call, .err = err};
    struct curl_slist *headers = list_headers(remote, call, &arena);
    set_destination(curl, remote, call->target, &arena);
    set_body(&transfer);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method_name(call->method));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_download);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BLOCK_BYTES);

    CURLcode failure = curl_easy_perform(curl);
    note_status(&transfer);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    arena_free(&arena);
    if (transfer.status != ST_OK || failure == CURLE_OK)
        return transfer.status;
    return explain(failure, *call->status, err);
}
