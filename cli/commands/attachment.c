#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/outcome_text.h"
#include "cli/output.h"
#include "cli/saving.h"

static enum status add(struct invocation *invocation, struct error *err)
{
    const char *path = invocation->arguments[1];
    const char *title = option_text(invocation, "title");
    /* Escaped to ASCII, in a header: a proxy's log would keep a query. */
    json_t *metadata = json_pack("{ss ss}", "patient", invocation->arguments[0], "title",
                                 title ? title : basename(path));
    char header[4 * KIB] = "";
    size_t size = metadata ? json_dumpb(metadata, header, sizeof header - 1, JSON_ENSURE_ASCII) : 0;
    json_decref(metadata);
    if (!size || size >= sizeof header)
        return command_misused(invocation, err,
                               "the title is not UTF-8, or too long: give --title");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);
    struct call call = call_route(invocation, "POST /v1/attachments");
    call.headers[0] = (struct http_header){"Attachment-Metadata", header};
    call.upload = true;
    call.upload_fd = fd;
    enum status st = client_show(invocation, &call, outcome_text_print, err);
    close(fd);
    return st;
}

static void show_list(const json_t *reply)
{
    const char *next = json_string_value(json_object_get(reply, "next"));
    output_rows(json_object_get(reply, "records"),
                "time name title media_type bytes pages width height duration uploader id");
    if (next)
        output_line(stderr, "There are more: add --cursor %s", next);
}

static enum status list(struct invocation *invocation, struct error *err)
{
    const char *route = invocation->argument_count ? "GET /v1/patients/{}/records?item=attachment"
                                                   : "GET /v1/attachments";
    struct call call = call_route(invocation, route);
    return client_show(invocation, &call, show_list, err);
}

static enum status get(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "GET /v1/attachments/{}");
    return saving_download(invocation, &call, invocation->arguments[1], err);
}

const struct command attachment_add_command = {
    .name = "attachment add",
    .arguments = "PATIENT FILE",
    .summary = "keep a file, such as an ECG or a scanned form, with a patient's records",
    .details = "PATIENT is an ID number or a handle. A file holds up to 2 GiB.",
    .options =
        (const struct command_option[]){
            {"hospital", "HOSPITAL", "whose record it is (default a clinic's own)", "hospital",
             false},
            {"title", "TEXT", .help = "what it is (default the file's name)"},
            {"time", "WHEN", "when it was made (default now)", "time", false},
            {"type", "TYPE", "its media type, if the file does not show it", "media_type", false},
            {"id-type", "TYPE", "the kind of ID number (default resident card)", "id_type", false},
            {0},
        },
    .run = add,
};

const struct command attachment_list_command = {
    .name = "attachment list",
    .arguments = "[PATIENT]",
    .summary = "find attachments, newest first",
    .options =
        (const struct command_option[]){
            {"title", "TEXT", "part of the title", "title.contains", false},
            {"type", "TEXT", "part of the media type, such as image or pdf", "media_type.contains",
             false},
            {"from", "WHEN", "the first day or time", "from", false},
            {"to", "WHEN", "the last day or time", "to", false},
            {"hospital", "HOSPITAL", "only that hospital's", "hospital", false},
            {"uploader", "WHO", "as the list shows it", "uploader", false},
            {"limit", "N", "how many (default 20)", "limit", false},
            {"cursor", "CURSOR", "go on from an earlier list", "cursor", false},
            {0},
        },
    .run = list,
};

const struct command attachment_get_command = {
    .name = "attachment get",
    .arguments = "ID FILE",
    .summary = "save an attachment's bytes as FILE, or with - print them",
    .run = get,
};
