#include "cli/commands.h"
#include "cli/following.h"
#include "cli/import_text.h"
#include "cli/output.h"

static void show_list(const json_t *reply)
{
    output_rows(json_object_get(reply, "imports"),
                "import state started author files created duplicate corrected rejected");
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/imports");
    return client_show(invocation, &call, show_list, err);
}

static void show_one(const json_t *import)
{
    struct error failure;
    import_text_print(import);
    if (json_object_get(import, "undo"))
        import_text_print_undo(import);
    if (import_error(import, &failure) != ST_OK)
        output_line(stdout, "It did not finish: %s", failure.message);
}

static enum status show(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/imports");
    call_segment(&call, invocation->arguments[0]);
    return client_show(invocation, &call, show_one, err);
}

static enum status undo(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_POST};
    call_path(&call, "/v1/imports");
    call_segment(&call, invocation->arguments[0]);
    call_path(&call, "/undo");
    enum status st = follow_import(invocation, &call, err);
    if (invocation->json && call.document)
        output_reply(buffer_bytes(&call.reply));
    else if (st == ST_OK)
        import_text_print_undo(call.document);
    if (st == ST_OK && import_error(call.document, err) != ST_OK)
        st = error_hint(err, "Undo it again to finish.");
    call_free(&call);
    return st;
}

const struct command imports_command = {
    .name = "imports",
    .summary = "list the imports, newest first",
    .run = list,
};

const struct command imports_show_command = {
    .name = "imports show",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "print an import's summary again",
    .run = show,
};

const struct command imports_undo_command = {
    .name = "imports undo",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "take an import back",
    .details =
        "Voids what that import alone sent, and reverts what it corrected. Records that were\n"
        "also sent some other way, or edited since, stay. The file can then be imported\n"
        "again. If an undo is interrupted, run it again.",
    .run = undo,
};
