#include <unistd.h>

#include "cli/commands.h"
#include "cli/saving.h"

static enum status refuse_terminal(struct invocation *invocation, struct error *err)
{
    if (option_text(invocation, "output") || !isatty(STDOUT_FILENO))
        return ST_OK;
    return command_misused(invocation, err, "a workbook needs --output FILE");
}

static enum status run_export(struct invocation *invocation, struct error *err)
{
    const char *path = option_text(invocation, "output");
    const char *format = option_text(invocation, "format");
    unsigned choice = 0;
    if (option_choice(invocation, "format", "ndjson csv xlsx", &choice, err) != ST_OK ||
        option_choice(invocation, "labels", "zh en", &choice, err) != ST_OK)
        return err->status;
    if (!format)
        format = path_ends_with(path, ".csv")    ? "csv"
                 : path_ends_with(path, ".xlsx") ? "xlsx"
                                                 : "ndjson";
    if (!strcmp(format, "xlsx") && refuse_terminal(invocation, err) != ST_OK)
        return err->status;

    struct call call = call_route(invocation, "GET /v1/export");
    call_param(&call, "format", format);
    const char *filter = NULL;
    for (size_t i = 0; (filter = option_nth(invocation, "where", i)); i++) {
        const char *equals = strchr(filter, '=');
        if (!equals || equals == filter) {
            call_free(&call);
            return command_misused(invocation, err, "--where takes FIELD=VALUE or FIELD.gte=VALUE");
        }
        call_param(&call,
                   arena_text(&invocation->arena, bytes_at(filter, (size_t)(equals - filter))),
                   equals + 1);
    }
    return saving_download(invocation, &call, path, err);
}

static enum status run_template(struct invocation *invocation, struct error *err)
{
    const char *item = option_text(invocation, "item");
    unsigned choice = 0;
    if (option_choice(invocation, "labels", "zh en", &choice, err) != ST_OK ||
        refuse_terminal(invocation, err) != ST_OK)
        return err->status;
    struct call call = {0};
    call_path(&call, "/v1/datasets");
    call_segment(&call, item ? item : "hypertension_followup");
    call_path(&call, "/template");
    call_add_options(&call, invocation);
    return saving_download(invocation, &call, option_text(invocation, "output"), err);
}

const struct command export_command = {
    .name = "export",
    .summary = "write the current records as NDJSON, CSV or a workbook",
    .details = "The file holds identities in the clear, and imports back to the same records.\n\n"
               "  suifang export > all.ndjson\n"
               "  suifang export --hospital 470100018 --from 2024 --labels zh --output 2024.xlsx\n"
               "  suifang export --where systolic.gte=180 --format csv",
    .options =
        (const struct command_option[]){
            {"format", "FORMAT", .help = "ndjson, csv or xlsx (default: by --output, else ndjson)"},
            {"output", "FILE", .help = "where to save it (default: standard output)"},
            {"item", "ITEM", "only this item's records", "item", false},
            {"hospital", "HOSPITAL", "only this hospital's", "hospital", false},
            {"under", "HOSPITAL", "only this hospital's, and those below it", "under", false},
            {"from", "WHEN", "from this time, day, month or year", "from", false},
            {"to", "WHEN", "to the end of this one", "to", false},
            {"where", "FILTER", "any filter of /v1/records; may be repeated", NULL, true},
            {"fields", "A,B", "only these fields", "fields", false},
            {"sort", "FIELD", "as -time (default: patient by patient)", "sort", false},
            {"labels", "LANGUAGE", "zh or en, for labels in place of codes", "labels", false},
            {0},
        },
    .run = run_export,
};

const struct command template_command = {
    .name = "template",
    .summary = "write a blank workbook to type records into",
    .details = "Its ID column is text, so the numbers keep their digits, and coded columns offer\n"
               "their choices.\n\n"
               "  suifang template --output 随访.xlsx",
    .options =
        (const struct command_option[]){
            {"output", "FILE", .help = "where to save it (default: standard output)"},
            {"item", "ITEM", .help = "which form (default: hypertension_followup)"},
            {"labels", "LANGUAGE", "zh or en (default: zh)", "labels", false},
            {0},
        },
    .run = run_template,
};
