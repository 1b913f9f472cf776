#include "cli/commands.h"
#include "cli/following.h"
#include "cli/import_text.h"
#include "cli/locale.h"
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

static enum status undo_one(struct invocation *invocation, struct error *err)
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

static enum status undo(struct invocation *invocation, struct error *err)
{
    enum status st = ST_OK;
    for (; st == ST_OK && invocation->argument_count; invocation->argument_count--) {
        st = undo_one(invocation, err);
        invocation->arguments++;
    }
    return st;
}

static void show_mappings(const json_t *reply)
{
    const json_t *mappings = json_object_get(reply, "mappings");
    for (size_t i = 0; i < json_array_size(mappings); i++) {
        const json_t *mapping = json_array_get(mappings, i);
        const char *hospital = text_member(mapping, "hospital");
        output_line(stdout, "%s  %s, from import %lld by %s", text_member(mapping, "id"),
                    *hospital ? hospital : locale_text("(the rows name their hospitals)"),
                    integer_member(mapping, "import"), text_member(mapping, "author"));
        import_text_print_mapping(mapping, true);
    }
    if (!json_array_size(mappings))
        output_line(stdout, "No mapping is remembered.");
}

static void show_forgotten(const json_t *reply)
{
    output_line(stdout, "The mapping %s is forgotten.", text_member(reply, "forgotten"));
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
    .arguments = "ID...",
    .summary = "take an import back",
    .details =
        "Voids what that import alone sent, and reverts what it corrected. Records that were\n"
        "also sent some other way, or edited since, stay. The file can then be imported\n"
        "again. If an undo is interrupted, run it again.",
    .run = undo,
};

const struct command mappings_command = {
    .name = "mappings",
    .summary = "list the mappings that are remembered from imports",
    .route = "GET /v1/mappings",
    .show = show_mappings,
};

const struct command mappings_forget_command = {
    .name = "mappings forget",
    .arguments = "ID",
    .summary = "stop using a remembered mapping",
    .route = "DELETE /v1/mappings/{}",
    .show = show_forgotten,
};
