/* The configuration of one of a cluster's NATS servers. */
#include <stdio.h>

#include "base/file.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cluster/startup.h"

#define DEFAULT_STORE_DIR "/var/lib/nats"
#define UNRESERVED "-._0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum { DEFAULT_PORT = 4222, PORT_MAX = 65535 - NATS_MONITOR_PORT_OFFSET };

struct nats_address {
    const char *host; /* with its brackets, if it is IPv6 */
    int port;
};

static enum status read_address(struct invocation *invocation, const char *text,
                                struct nats_address *address, struct error *err)
{
    size_t len = *text == '[' ? 1 + strspn(text + 1, UNRESERVED ":") : strspn(text, UNRESERVED);
    bool is_sound = *text == '[' ? text[len++] == ']' : len > 0;
    int64_t port = DEFAULT_PORT;
    if (!is_sound || (text[len] && (text[len] != ':' ||
                                    !words_read_integer(text + len + 1, 1, PORT_MAX, &port))))
        return command_misused(invocation, err,
                               "an address is HOST or HOST:PORT, with a port up to %d", PORT_MAX);
    *address =
        (struct nats_address){arena_text(&invocation->arena, bytes_at(text, len)), (int)port};
    return ST_OK;
}

static bool is_loopback(const char *host)
{
    return words_find("localhost [::1]", bytes_of(host), NULL) ||
           (!strncmp(host, "127.", strlen("127.")) && !host[strspn(host, ".0123456789")]);
}

/* It goes into URLs, so it may hold nothing that needs escaping. */
static enum status read_password(struct invocation *invocation, const char *path,
                                 const char **password, struct error *err)
{
    struct buffer content = {0};
    enum status st = file_load(path, KIB, &content, err);
    const char *text = buffer_text(&content);
    size_t len = strcspn(text, "\r\n");
    if (st == ST_OK && (!len || strspn(text, UNRESERVED) != len))
        st = command_misused(invocation, err, "the password takes letters, digits, dots, - and _");
    *password = arena_text(&invocation->arena, bytes_at(text, len));
    buffer_wipe(&content);
    return st;
}

static void add_setting(struct buffer *out, const char *before, const char *value)
{
    buffer_printf(out, "%s\"", before);
    for (const char *at = value; *at; at++)
        buffer_printf(out, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    buffer_add_byte(out, '"');
}

/* The same lines guard the clients' port and the other servers'. */
static void add_guards(struct buffer *out, const struct invocation *invocation,
                       const char *password, const char *indent)
{
    if (password)
        buffer_printf(out, "%sauthorization {user: suifang, password: \"%s\"}\n", indent, password);
    if (!option_text(invocation, "tls-cert"))
        return;
    buffer_add_text(out, indent);
    add_setting(out, "tls {cert_file: ", option_text(invocation, "tls-cert"));
    add_setting(out, ", key_file: ", option_text(invocation, "tls-key"));
    if (option_text(invocation, "tls-ca"))
        add_setting(out, ", ca_file: ", option_text(invocation, "tls-ca"));
    buffer_add_text(out, "}\n");
}

static void add_server(struct buffer *out, const struct invocation *invocation,
                       struct nats_address self, const char *password)
{
    const char *store_dir = option_text(invocation, "store-dir");
    buffer_printf(out,
                  "server_name: \"%s:%d\"\nlisten: \"%s:%d\"\n"
                  "# Each node reads here that the server syncs. It shows no records.\n"
                  "http: \"%s:%d\"\n"
                  "# So that a machine which has gone silent is soon given up.\n"
                  "ping_interval: 2s\nwrite_deadline: 2s\n",
                  self.host, self.port, self.host, self.port, self.host,
                  self.port + NATS_MONITOR_PORT_OFFSET);
    add_guards(out, invocation, password, "");
    add_setting(out, "jetstream {\n    store_dir: ", store_dir ? store_dir : DEFAULT_STORE_DIR);
    buffer_add_text(out, "\n    sync_interval: always\n}\n");
}

/* Its own address is among the routes, since JetStream counts them to learn how many servers to
 * expect. */
static void add_cluster(struct buffer *out, const struct invocation *invocation,
                        const struct nats_address *addresses, const char *password)
{
    buffer_printf(out, "cluster {\n    name: suifang\n    listen: \"%s:%d\"\n", addresses->host,
                  addresses->port + NATS_ROUTE_PORT_OFFSET);
    add_guards(out, invocation, password, "    ");
    buffer_add_text(out, "    routes: [\n");
    for (size_t i = 0; i < invocation->argument_count; i++) {
        buffer_add_text(out, "        \"nats://");
        if (password)
            buffer_printf(out, "suifang:%s@", password);
        buffer_printf(out, "%s:%d\"\n", addresses[i].host,
                      addresses[i].port + NATS_ROUTE_PORT_OFFSET);
    }
    buffer_add_text(out, "    ]\n}\n");
}

static enum status print_config(struct invocation *invocation, struct error *err)
{
    size_t count = invocation->argument_count;
    struct nats_address *addresses = arena_zeroed(&invocation->arena, count + 1, sizeof *addresses);
    *addresses = (struct nats_address){"127.0.0.1", DEFAULT_PORT};
    for (size_t i = 0; i < count; i++)
        if (read_address(invocation, invocation->arguments[i], &addresses[i], err) != ST_OK)
            return err->status;
    const char *password_file = option_text(invocation, "password-file");
    const char *password = NULL;
    if (count == 2)
        return command_misused(invocation, err, "a NATS cluster needs three servers or more");
    if (!option_text(invocation, "tls-cert") != !option_text(invocation, "tls-key"))
        return command_misused(invocation, err, "--tls-cert and --tls-key go together");
    if (!password_file && !is_loopback(addresses->host))
        return command_misused(invocation, err, "a server beyond loopback needs --password-file");
    if (password_file && read_password(invocation, password_file, &password, err) != ST_OK)
        return err->status;

    struct buffer out = {0};
    add_server(&out, invocation, *addresses, password);
    if (count > 1)
        add_cluster(&out, invocation, addresses, password);
    fputs(buffer_text(&out), stdout);
    buffer_wipe(&out);
    return ST_OK;
}

const struct command nats_config_command = {
    .name = "nats-config",
    .arguments = "[ADDRESS [OTHER...]]",
    .summary = "print the configuration of one of a cluster's NATS servers",
    .details =
        "Name that server first, and then the others, each as HOST or HOST:PORT. Its port is 4222\n"
        "by default. The servers reach each other 2000 above that, and nodes reach its monitoring\n"
        "port 4000 above. It needs NATS 2.10 or later.\n\n"
        "  suifang nats-config 10.0.0.1 10.0.0.2 10.0.0.3 --password-file nats.password",
    .options =
        (const struct command_option[]){
            {"store-dir", "DIR", .help = "where it keeps streams (default " DEFAULT_STORE_DIR ")"},
            {"password-file", "FILE", .help = "the user suifang's; needed beyond loopback"},
            {"tls-cert", "FILE", .help = "use TLS, with this PEM certificate chain"},
            {"tls-key", "FILE", .help = "its PEM private key"},
            {"tls-ca", "FILE", .help = "the authority that signed the other servers' certificates"},
            {0},
        },
    .reach = REACH_NOTHING,
    .run = print_config,
};
