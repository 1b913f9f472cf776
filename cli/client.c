#include "cli/client.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/http/listener.h"
#include "base/clock.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "jobs/jobs.h"
#include "schema/json.h"
#include "store/manifest.h"

enum { LOCK_PATIENCE_US = 10000000, LOCK_POLL_US = 20000 };

struct client {
    struct api *api; /* or else `remote` */
    struct owner owner;
    struct remote remote;
    struct owner_socket socket;
};

void call_free(struct call *call)
{
    buffer_free(&call->target);
    buffer_free(&call->reply);
    json_decref(call->json);
    json_decref(call->document);
    call->json = call->document = NULL;
}

static void add_encoded(struct buffer *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        buffer_printf(out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

void call_path(struct call *call, const char *path)
{
    buffer_add_text(&call->target, path);
}

void call_segment(struct call *call, const char *segment)
{
    buffer_add_byte(&call->target, '/');
    add_encoded(&call->target, segment);
}

void call_param(struct call *call, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_add_byte(&call->target, strchr(buffer_text(&call->target), '?') ? '&' : '?');
    add_encoded(&call->target, name);
    buffer_add_byte(&call->target, '=');
    add_encoded(&call->target, value);
}

void call_add_options(struct call *call, const struct invocation *invocation)
{
    for (const struct command_option *option = invocation->command->options; option && option->name;
         option++) {
        const char *value = option_text(invocation, option->name);
        if (option->param && value)
            call_param(call, option->param, option->value ? value : "true");
    }
}

struct call call_route(const struct invocation *invocation, const char *route)
{
    struct call call = {0};
    struct bytes method;
    words_next(&route, &method);
    while (call.method < METHOD_OTHER && !bytes_is(method, method_name(call.method)))
        call.method++;
    size_t next = 0;
    for (const char *gap; (gap = strstr(route, "{}")); route = gap + strlen("{}"), next++) {
        bool is_given = next < invocation->argument_count;
        buffer_add(&call.target, bytes_at(route, (size_t)(gap - route) - !is_given));
        add_encoded(&call.target, is_given ? invocation->arguments[next] : "");
    }
    call_path(&call, route);
    call_add_options(&call, invocation);
    return call;
}

/* The key's volume may have been removed since the server started; then neither is found. */
static bool is_same_file(const char *named, const char *used)
{
    struct stat first;
    struct stat second;
    if (stat(used, &second) != 0)
        return access(named, F_OK) != 0;
    return stat(named, &first) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The server's store is open already, so nothing else would notice a zone that it does not have, or
 * a key file that it is not using. */
static enum status check_settings(const struct store_options *store, struct error *err)
{
    struct manifest manifest = {0};
    if (!store->has_utc_offset && !store->key_file)
        return ST_OK;
    if (manifest_read(store->folder, &manifest, err) != ST_OK)
        return err->status;
    char *key_file =
        manifest.key_file ? manifest.key_file : mem_printf("%s/" MANIFEST_OWN_KEY, store->folder);
    enum status st = ST_OK;
    if (store->has_utc_offset && manifest.utc_offset_minutes != store->utc_offset_minutes) {
        st = error_set(err, ST_BAD_REQUEST, "cannot change the UTC offset of an existing store");
    } else if (store->key_file && !is_same_file(store->key_file, key_file)) {
        error_set(err, ST_CONFLICT, "the running server has its key from %s", key_file);
        st = error_hint(err, "Leave out --key-file or, to move the key, stop the server first.");
    }
    free(key_file);
    return st;
}

/* A command would otherwise see such a job half done, and break it off again as it ends. */
static void await_resumed_jobs(const struct database *db)
{
    static const enum job_kind kinds[] = {JOB_IMPORT,  JOB_UNDO,         JOB_JOIN,  JOB_UNJOIN,
                                          JOB_ERASURE, JOB_REASSIGNMENT, JOB_SPLIT, JOB_COMPACTION};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        while (jobs_pending(db->jobs, kinds[i], NULL) && !store_is_full(db->store) &&
               store_health(db->store, &(struct error){0}) == ST_OK)
            usleep(LOCK_POLL_US);
}

/* Whoever holds the folder is a server, which answers on its socket once it has started, or another
 * command, which may soon be done. */
static enum status reach_folder(struct client *client, const struct store_options *store,
                                struct error *err)
{
    int64_t give_up_us = clock_steady_us() + LOCK_PATIENCE_US;
    for (;; usleep(LOCK_POLL_US)) {
        owner_enter(client->owner);
        enum status st = api_open(store, &client->api, err);
        if (st == ST_OK)
            await_resumed_jobs(client->api->db);
        owner_leave(client->owner);
        if (st != ST_LOCKED)
            return st;
        if (client->socket.folder_fd < 0 &&
            owner_socket_locate(store->folder, &client->socket, err) != ST_OK)
            return err->status;
        if (owner_socket_answers(&client->socket))
            break;
        if (clock_steady_us() > give_up_us)
            return error_hint(err, "Wait for the other command to end. While a server is running, "
                                   "commands can run side by side.");
    }
    client->remote =
        (struct remote){.url = "http://localhost", .socket_path = client->socket.address.sun_path};
    return check_settings(store, err);
}

static enum status reach_url(struct client *client, struct invocation *invocation,
                             struct error *err)
{
    const char *token = getenv("SUIFANG_TOKEN");
    if ((!token || !*token) && invocation->command != &user_sign_in_command)
        return command_misused(invocation, err, "--url needs a token in SUIFANG_TOKEN");
    client->remote = (struct remote){.url = option_text(invocation, "url"),
                                     .token = token,
                                     .ca_file = option_text(invocation, "ca-file")};
    return ST_OK;
}

enum status client_connect(struct invocation *invocation, struct error *err)
{
    if (invocation->client)
        return ST_OK;
    struct client *client = mem_zeroed(1, sizeof *client);
    client->socket.folder_fd = -1;
    client->owner = invocation->owner;
    enum status st = option_text(invocation, "url") ? reach_url(client, invocation, err)
                                                    : reach_folder(client, &invocation->store, err);
    if (client->remote.url)
        remote_start();
    if (st == ST_OK)
        invocation->client = client;
    else
        client_close(client);
    return st;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    owner_enter(client->owner);
    api_close(client->api);
    owner_leave(client->owner);
    if (client->remote.url)
        remote_finish();
    if (client->socket.folder_fd >= 0)
        close(client->socket.folder_fd);
    free(client);
}

static bool succeeded(const struct call *call)
{
    return call->status / 100 == 2;
}

static enum status receive(void *context, struct bytes piece, struct error *err)
{
    struct call *call = context;
    if (call->download && succeeded(call))
        return call->download(call->download_context, piece, err);
    buffer_add(&call->reply, piece);
    return ST_OK;
}

static enum status read_problem(const struct call *call, struct error *err)
{
    const char *detail = json_string_value(json_object_get(call->document, "detail"));
    if (!detail)
        return error_set(err, ST_IO, "the server answered with status %u", call->status);
    error_set(err, status_of_code(text_member(call->document, "code")), "%s", detail);
    return error_hint(err, "%s", text_member(call->document, "hint"));
}

static enum status deliver(struct client *client, const struct local_call *call, struct error *err)
{
    if (!client->api)
        return remote_send(&client->remote, call, err);
    owner_enter(client->owner);
    enum status st = local_send(client->api, call, err);
    owner_leave(client->owner);
    return st;
}

enum status client_send(struct invocation *invocation, struct call *call, struct error *err)
{
    if (client_connect(invocation, err) != ST_OK)
        return err->status;
    struct http_header headers[CALL_MAX_HEADERS + 2];
    struct local_call sent = {.method = call->method,
                              .target = buffer_bytes(&call->target),
                              .headers = headers,
                              .body = call->body,
                              .body_fd = call->upload ? call->upload_fd : -1,
                              .receive = receive,
                              .context = call,
                              .status = &call->status};
    for (size_t i = 0; i < CALL_MAX_HEADERS && call->headers[i].name; i++)
        headers[sent.header_count++] = call->headers[i];
    if (locale_is_chinese())
        headers[sent.header_count++] = (struct http_header){"Accept-Language", "zh"};
    struct buffer json = {0};
    if (call->json) {
        json_write(&json, call->json);
        sent.body = buffer_bytes(&json);
        headers[sent.header_count++] = (struct http_header){"Content-Type", "application/json"};
    }
    call->reply.len = 0;
    enum status st = deliver(invocation->client, &sent, err);
    buffer_free(&json);
    if (st != ST_OK)
        return st;
    json_decref(call->document);
    call->document = json_loadb(buffer_text(&call->reply), call->reply.len, JSON_ALLOW_NUL, NULL);
    return succeeded(call) ? ST_OK : read_problem(call, err);
}

enum status client_show(struct invocation *invocation, struct call *call,
                        void (*show)(const json_t *reply), struct error *err)
{
    const struct command *command = invocation->command;
    enum status st = client_send(invocation, call, err);
    if (invocation->json && call->document)
        output_reply(buffer_bytes(&call->reply));
    else if (st == ST_OK && !call->document)
        st = error_set(err, ST_IO, "the server's answer is not JSON");
    else if (st == ST_OK && show)
        show(call->document);
    else if (st == ST_OK && command->table.member)
        output_rows(json_object_get(call->document, command->table.member), command->table.columns);
    else if (st == ST_OK)
        output_row(call->document, command->table.columns);
    call_free(call);
    return st;
}

enum status client_run_route(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, invocation->command->route);
    return client_show(invocation, &call, invocation->command->show, err);
}
