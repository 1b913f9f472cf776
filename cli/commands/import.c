#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/following.h"
#include "cli/import_text.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "cli/saving.h"
#include "schema/json.h"

#define MAPPING_LIMIT_BYTES MIB

static bool is_standard_input(const char *path)
{
    return !strcmp(path, "-");
}

static bool is_an_input(const struct invocation *invocation, const char *path)
{
    struct stat output;
    if (stat(path, &output) != 0 || !S_ISREG(output.st_mode))
        return false;
    for (size_t i = 0; i <= invocation->argument_count; i++) {
        const char *name = i < invocation->argument_count ? invocation->arguments[i]
                                                          : option_text(invocation, "mapping");
        struct stat input;
        if (name &&
            (is_standard_input(name) ? fstat(STDIN_FILENO, &input) : stat(name, &input)) == 0 &&
            input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return true;
    }
    return false;
}

static enum status check_usage(struct invocation *invocation, struct error *err)
{
    unsigned choice = 0;
    if (option_choice(invocation, "on-conflict", "reject correct keep", &choice, err) != ST_OK ||
        option_choice(invocation, "date-order", "dmy mdy ymd", &choice, err) != ST_OK ||
        option_choice(invocation, "format", "csv tsv json ndjson fhir xlsx xls", &choice, err) !=
            ST_OK)
        return err->status;
    const char *rejects = option_text(invocation, "rejects");
    if (rejects && is_an_input(invocation, rejects))
        return command_misused(invocation, err, "--rejects names a file that is being imported");
    if (rejects && is_standard_input(rejects))
        return command_misused(invocation, err, "--rejects needs a file's name");
    for (size_t i = 0; i < invocation->argument_count; i++) {
        const char *path = invocation->arguments[i];
        struct stat facts;
        if (is_standard_input(path))
            continue;
        if (stat(path, &facts) != 0 || access(path, R_OK) != 0)
            return error_from_errno(err, errno, "cannot read %s", path);
        if (S_ISDIR(facts.st_mode))
            return error_from_errno(err, EISDIR, "cannot read %s", path);
    }
    return rejects ? saving_check(rejects, err) : ST_OK;
}

static enum status load_mapping(struct invocation *invocation, const char *path, json_t **mapping,
                                struct error *err)
{
    struct buffer text = {0};
    json_t *tree = NULL;
    enum status st = file_load(path, MAPPING_LIMIT_BYTES, &text, err);
    if (st == ST_OK && json_parse(buffer_bytes(&text), &invocation->arena, &tree, err) != ST_OK)
        st = error_prefix(err, "file \"%s\"", path);
    if (st == ST_OK && !json_is_object(tree))
        st = error_set(err, ST_BAD_REQUEST, "%s must hold one JSON object", path);
    *mapping = st == ST_OK ? json_deep_copy(tree) : NULL;
    buffer_free(&text);
    return st;
}

/* The mapping file, with each --map on top of it. NULL if there is neither. */
static enum status read_mapping(struct invocation *invocation, json_t **mapping, struct error *err)
{
    const char *path = option_text(invocation, "mapping");
    if (path && load_mapping(invocation, path, mapping, err) != ST_OK)
        return err->status;
    const char *assignment = NULL;
    for (size_t i = 0; (assignment = option_nth(invocation, "map", i)); i++) {
        const char *equals = strrchr(assignment, '=');
        if (!equals || equals == assignment || !equals[1] || !text_is_utf8(bytes_of(assignment)))
            return command_misused(invocation, err, "--map takes COLUMN=FIELD");
        if (!*mapping)
            *mapping = json_object();
        if (!json_object_get(*mapping, "columns"))
            json_object_set_new(*mapping, "columns", json_object());
        json_object_setn_new(json_object_get(*mapping, "columns"), assignment,
                             (size_t)(equals - assignment), json_string(equals + 1));
    }
    return ST_OK;
}

/* A name from an old archive may be in any encoding, and is only a label. */
static const char *label_of(struct invocation *invocation, const char *path)
{
    if (is_standard_input(path))
        return locale_text("standard input");
    char *label = arena_text(&invocation->arena, bytes_of(basename(path)));
    bool readable = text_is_utf8(bytes_of(label));
    for (char *at = label; !readable && *at; at++)
        if (*at & 0x80)
            *at = '?';
    return label;
}

static enum status upload(struct invocation *invocation, const char *path, json_int_t *number,
                          struct error *err)
{
    int fd = is_standard_input(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot read %s", path);
    struct call call = {.method = METHOD_POST, .upload = true, .upload_fd = fd};
    if (*number)
        call_import(&call, *number, "/files");
    else
        call_path(&call, "/v1/imports?hold=true");
    call_param(&call, "name", label_of(invocation, path));
    enum status st = client_send(invocation, &call, err);
    if (st == ST_OK)
        *number = integer_member(call.document, "import");
    call_free(&call);
    close(fd);
    return st;
}

/* rejects.csv, then rejects-2.csv and so on. */
static const char *path_of_part(struct invocation *invocation, const char *path, size_t part,
                                bool tabular)
{
    const char *dot = strrchr(basename(path), '.');
    int stem_len = (int)(dot ? (size_t)(dot - path) : strlen(path));
    const char *ending = !tabular ? "ndjson" : path_ends_with(path, ".xlsx") ? "xlsx" : "csv";
    return part == 1
               ? path
               : arena_printf(&invocation->arena, "%.*s-%zu.%s", stem_len, path, part, ending);
}

static enum status save_rejects(struct invocation *invocation, const json_t *import,
                                const char *first_path, struct error *err)
{
    const json_t *parts = json_object_get(import, "rejects");
    /* What an earlier run left there must not pass for this run's. */
    if (!parts && truncate(first_path, 0) != 0 && errno != ENOENT && errno != EINVAL)
        return error_from_errno(err, errno, "could not empty %s", first_path);
    for (size_t part = 1; part <= json_array_size(parts); part++) {
        const json_t *facts = json_array_get(parts, part - 1);
        bool tabular = flag_member(facts, "tabular");
        const char *path = path_of_part(invocation, first_path, part, tabular);
        while (is_an_input(invocation, path))
            path = path_of_part(invocation, path, part, tabular);
        struct call call = {0};
        call_import(&call, integer_member(import, "import"), "/rejects");
        call_param(&call, "part", arena_printf(&invocation->arena, "%zu", part));
        call_param(&call, "format", tabular && path_ends_with(path, ".xlsx") ? "xlsx" : NULL);
        if (saving_download(invocation, &call, path, err) != ST_OK)
            return error_prefix(err, "the rejects could not be saved");
        output_line(invocation->json ? stderr : stdout,
                    "Rejected rows saved in %s: %" JSON_INTEGER_FORMAT, path,
                    integer_member(facts, "rows"));
    }
    return ST_OK;
}

static enum status report(struct invocation *invocation, const struct call *call, struct error *err)
{
    const json_t *import = call->document;
    enum status st = import_error(import, err);
    bool stored = integer_member(import, "created") || integer_member(import, "corrected") ||
                  integer_member(import, "updated");
    if (invocation->json)
        output_reply(buffer_bytes(&call->reply));
    else if (st == ST_OK || stored)
        import_text_print(import);
    else
        import_text_print_unread(import);
    fflush(stdout);
    const char *rejects = option_text(invocation, "rejects");
    if (st == ST_OK && rejects)
        st = save_rejects(invocation, import, rejects, err);
    if (st != ST_OK || !integer_member(import, "rejected"))
        return st;
    if (!rejects && !invocation->json)
        output_line(stderr, "To save the rejected rows for mending, run it with --rejects FILE.");
    invocation->exit_status = EXIT_REJECTED;
    return ST_OK;
}

/* A server would let go of them itself within a day, so a failure here is of no account. */
static void release_files(struct invocation *invocation, json_int_t number)
{
    struct call call = {.method = METHOD_DELETE};
    call_import(&call, number, "/files");
    (void)!client_send(invocation, &call, &(struct error){0});
    call_free(&call);
}

static enum status run_import(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_POST};
    json_int_t number = 0;
    enum status st = check_usage(invocation, err);
    if (st == ST_OK)
        st = read_mapping(invocation, &call.json, err);
    for (size_t i = 0; st == ST_OK && i < invocation->argument_count; i++)
        st = upload(invocation, invocation->arguments[i], &number, err);
    if (st == ST_OK) {
        call_import(&call, number, "/run");
        call_add_options(&call, invocation);
        call_param(&call, "rejects", option_text(invocation, "rejects") ? NULL : "false");
        call_param(&call, "remember", option_text(invocation, "no-remember") ? "false" : NULL);
        st = follow_import(invocation, &call, err);
    }
    if (st == ST_OK)
        st = report(invocation, &call, err);
    if (number)
        release_files(invocation, number);
    call_free(&call);
    return st;
}

const struct command import_command = {
    .name = "import",
    .arguments = "FILE...",
    .summary = "store the records in CSV, Excel or JSON files",
    .details =
        "Good rows are stored and bad ones are reported by line; the exit status is then 3.\n"
        "Importing a file again stores nothing twice. A FILE of - is standard input.\n\n"
        "  suifang import --dry-run 2024.xlsx\n"
        "  suifang import 2023.csv 2024.xlsx --hospital 470100018 --rejects rejects.csv\n"
        "  suifang import old.csv --map 高压=systolic --date-order dmy",
    .options =
        (const struct command_option[]){
            {"item", "ITEM", "what the rows are (default: hypertension_followup)", "item", false},
            {"hospital", "HOSPITAL", "for rows that name none", "hospital", false},
            {"id-type", "TYPE", "for rows that name none; 99 is a local identifier", "id_type",
             false},
            {"map", "COLUMN=FIELD", "say what a column holds; may be repeated", NULL, true},
            {"mapping", "FILE", .help = "a mapping file of columns, codes and constants"},
            {"no-remember", NULL, .help = "neither use a remembered mapping nor remember this one"},
            {"encoding", "NAME", "such as GB18030 (default: detected)", "encoding", false},
            {"format", "FORMAT", "csv, tsv, json, ndjson, fhir, xlsx or xls (default: detected)",
             "format", false},
            {"date-order", "ORDER", "dmy or mdy, for dates such as 05/03/2024", "date_order",
             false},
            {"on-conflict", "MODE", "reject, correct or keep a row that differs from a stored one",
             "on_conflict", false},
            {"reason", "TEXT", "kept with each correction", "reason", false},
            {"dry-run", NULL, "show what would be done, and store nothing", "dry_run", false},
            {"rejects", "FILE", .help = "save the rejected rows, with reasons, as .csv or .xlsx"},
            {0},
        },
    .run = run_import,
};
