#include "cli/commands.h"
#include "cli/following.h"
#include "cli/import_text.h"
#include "cli/output.h"

static void show_one(const json_t *import)
{
    struct error failure;
    import_text_print(import);
    if (json_object_get(import, "undo"))
        import_text_print_undo(import);
    if (import_error(import, &failure) != ST_OK)
        output_line(stdout, "It did not finish: %s", failure.message);
}

static enum status undo(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/imports/{}/undo");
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
    .route = "GET /v1/imports",
    .table = TABLE_OF("imports",
                      "import state started author files created duplicate corrected rejected"),
};

const struct command imports_show_command = {
    .name = "imports show",
    .arguments = "ID",
    .summary = "print an import's summary again",
    .route = "GET /v1/imports/{}",
    .show = show_one,
};

const struct command imports_undo_command = {
    .name = "imports undo",
    .arguments = "ID",
    .summary = "take an import back",
    .details =
        "Voids what that import alone sent, and reverts what it corrected. Records that were\n"
        "also sent some other way, or edited since, stay. The file can then be imported\n"
        "again. If an undo is interrupted, run it again.",
    .run = undo,
};
