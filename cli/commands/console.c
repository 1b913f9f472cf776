#include "api/sign_in.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static enum status print_link(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/tokens/links");
    enum status st = client_send(invocation, &call, err);
    const char *code = json_string_value(json_object_get(call.document, "code"));
    const char *link = json_string_value(json_object_get(call.document, "link"));
    /* Behind a proxy, the address that reached the server is not the one that it listens on. */
    const char *url = option_text(invocation, "url");
    if (st == ST_OK && invocation->json)
        output_line(stdout, "%s", buffer_text(&call.reply));
    else if (code && url)
        output_line(stdout, "%.*s" SIGN_IN_FRAGMENT "%s",
                    (int)strlen(url) - (url[strlen(url) - 1] == '/'), url, code);
    else if (link)
        output_line(stdout, "%s", link);
    call_free(&call);
    return st;
}

const struct command console_command = {
    .name = "console",
    .summary = "print a link that opens the web console as an admin",
    .details = "The link works once, within 10 minutes, and signs in for 12 hours. A server must\n"
               "be running.",
    .run = print_link,
};
