/* Uploads, streams and steps, through a real server and in process. The route table here takes the
 * place of the product's, to have handlers that fail on demand. */
#include "tests/unit/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/http/listener.h"
#include "api/http/server.h"
#include "api/params.h"
#include "api/routes.h"
#include "base/file.h"
#include "cli/remote.h"

#define PIECE_BYTES (100 * KIB)

static atomic_int unreleased, uploads_cut_short;
static atomic_size_t largest_piece;

static void note_release(void *nothing)
{
    (void)nothing;
    unreleased--;
}

static int64_t start_counting(struct request *request, const char *name, struct error *err)
{
    unreleased++;
    request_on_end(request, note_release, NULL);
    int64_t number = INT64_MAX;
    return param_integer(request, name, 0, INT64_MAX, &number, err) == ST_OK ? number : 0;
}

static enum status count_upload(struct request *request, struct error *err)
{
    size_t room = (size_t)start_counting(request, "room", err);
    size_t total = 0;
    for (struct bytes piece = bytes_of("."); piece.len; total += piece.len) {
        if (total > room)
            return error_set(err, ST_STORAGE_FULL, "no room");
        if (request_read(request, &piece, err) != ST_OK) {
            uploads_cut_short += err->status == ST_BAD_REQUEST;
            return err->status;
        }
        if (request->body_fd < 0 && piece.len > largest_piece)
            largest_piece = piece.len;
        usleep(2000); /* slower than the sender, which must then be held back */
    }
    buffer_printf(&request->response.body, "%zu", total);
    return ST_OK;
}

struct countdown {
    int64_t pieces;
    bool fails;
};

static enum status next_piece(void *context, struct buffer *out, struct error *err)
{
    struct countdown *countdown = context;
    if (countdown->pieces-- > 0)
        memset(buffer_extend(out, PIECE_BYTES), 'a', PIECE_BYTES);
    else if (countdown->fails)
        return error_set(err, ST_DAMAGED, "a bad block");
    return ST_OK;
}

static enum status start_stream(struct request *request, struct error *err)
{
    struct countdown *countdown = arena_alloc(&request->arena, sizeof *countdown);
    *countdown = (struct countdown){start_counting(request, "pieces", err),
                                    param_text(request, "fail").data};
    response_stream(request, next_piece, countdown, -1);
    return ST_OK;
}

static enum status move_to_stream(struct request *request, struct error *err)
{
    (void)err;
    return request_move(request, RUN_QUERY, start_stream);
}

const struct route routes[] = {
    {METHOD_POST, "/upload", ADMIN, 16 * MIB, "room", RUN_UPLOAD, count_upload, AT_ANY_NODE},
    {METHOD_GET, "/stream", ADMIN, 0, "pieces fail", RUN_INLINE, move_to_stream, AT_ANY_NODE},
};
const size_t route_count = COUNT_OF(routes);

static struct api *api;
static struct server *server;
static struct owner_socket place;

static int start_server(void **state)
{
    struct error err;
    struct listener listener;
    scratch_folder_new(state);
    assert_ok(api_open(&(struct store_options){.folder = *state, .shards = 1}, &api, &err), &err);
    assert_ok(listener_open("127.0.0.1:0", false, &listener, &err), &err);
    struct server_options options = {.listen_fd = listener.fd, .timeout_s = 60, .connections = 8};
    assert_ok(server_start(api, &options, &server, &err), &err);
    assert_ok(owner_socket_locate(*state, &place, &err), &err);
    return 0;
}

static int stop_server(void **state)
{
    server_stop(server);
    api_close(api);
    close(place.folder_fd);
    return scratch_folder_free(state) || unreleased;
}

static enum status keep(void *reply, struct bytes piece, struct error *err)
{
    (void)err;
    buffer_add(reply, piece);
    return ST_OK;
}

static const struct transfer_case {
    const char *target;
    size_t upload_bytes;
    unsigned status;
    bool cut_short;
    size_t reply_bytes; /* unless it is a problem */
} cases[] = {
    {"/upload", 0, 200, false, 1},
    {"/upload", 12 * MIB, 200, false, 8},
    {"/upload", 17 * MIB, 413, false, 0},
    {"/upload?room=10", 12 * MIB, 507, false, 0},
    {"/stream?pieces=0", 0, 200, false, 0},
    {"/stream?pieces=50", 0, 200, false, 50 * PIECE_BYTES},
    {"/stream?pieces=0&fail", 0, 500, false, 0},
    {"/stream?pieces=3&fail", 0, 200, true, 3 * PIECE_BYTES},
};

static void check_transfer(const struct transfer_case *want, bool in_process, const char *folder)
{
    struct error err;
    struct buffer reply = {0};
    unsigned status = 0;
    struct local_call call = {.target = bytes_of(want->target),
                              .body_fd = -1,
                              .receive = keep,
                              .context = &reply,
                              .status = &status};
    if (bytes_starts_with(call.target, bytes_of("/upload"))) {
        call.method = METHOD_POST;
        assert_ok(file_open_scratch(folder, &call.body_fd, &err), &err);
        assert_int_equal(ftruncate(call.body_fd, (off_t)want->upload_bytes), 0);
    }
    struct remote remote = {.url = "http://localhost", .socket_path = place.address.sun_path};
    enum status st = in_process ? local_send(api, &call, &err) : remote_send(&remote, &call, &err);
    if (status != want->status || (st != ST_OK) != want->cut_short ||
        (status == 200 && reply.len != want->reply_bytes))
        fail_msg("%s, in process %d: %u, %zu bytes", want->target, in_process, status, reply.len);
    if (call.body_fd >= 0 && status == 200)
        assert_int_equal(strtoul(buffer_text(&reply), NULL, 10), want->upload_bytes);
    if (call.body_fd >= 0)
        close(call.body_fd);
    buffer_free(&reply);
}

static void test_both_carriers_agree(void **state)
{
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++)
        check_transfer(&cases[i / 2], i % 2, *state);
    assert_in_range(largest_piece, 1, 2 * MIB);
}

/* Returns once the server has started the handler. */
static int begin_request(const char *text)
{
    int before = unreleased;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&place.address, sizeof place.address), 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    while (unreleased == before)
        usleep(1000);
    return fd;
}

static void test_clients_that_vanish_leave_nothing_behind(void **state)
{
    (void)state;
    static const char *const requests[] = {
        "POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\nabc",
        "POST /upload HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
        "GET /stream HTTP/1.1\r\nHost: a\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        close(begin_request(requests[i]));
        while (unreleased)
            usleep(1000);
    }
    assert_int_equal(uploads_cut_short, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_both_carriers_agree, start_server, stop_server),
        cmocka_unit_test_setup_teardown(test_clients_that_vanish_leave_nothing_behind, start_server,
                                        stop_server),
    };
    signal(SIGPIPE, SIG_IGN);
    alarm(120); /* a request that is never released fails, and does not hang */
    remote_start();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remote_finish();
    return failures;
}
