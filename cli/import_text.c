#include "cli/import_text.h"

#include "base/words.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "schema/json.h"

enum { ROWS_NAMED = 10, RECORDS_SHOWN = 5 };

static struct bytes field_of(const json_t *object)
{
    return locale_field(bytes_of(text_member(object, "field")));
}

static void print_list(const char *title, const json_t *texts)
{
    struct buffer line = {0};
    for (size_t i = 0; i < json_array_size(texts); i++)
        buffer_printf(&line, "%s%.*s", i ? ", " : "",
                      BYTES_ARGS(json_bytes(json_array_get(texts, i))));
    if (line.len)
        output_line(stdout, "%s: %s", locale_text(title), buffer_text(&line));
    buffer_free(&line);
}

static void print_columns(const json_t *columns)
{
    struct text_table *table = table_new(3);
    table_add(table, "column");
    table_add(table, "read as");
    table_add(table, "note");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const char *use = text_member(column, "use");
        table_add(table, "%s", text_member(column, "heading"));
        if (*text_member(column, "field"))
            table_add(table, "%.*s", BYTES_ARGS(field_of(column)));
        else
            table_add(table, strcmp(use, "ignored") ? "extra (%s)" : "(%s)", use);
        table_add(table, "%s", text_member(column, "note"));
    }
    table_finish(table, stdout);
    putchar('\n');
}

static void print_table(const json_t *table, bool in_full)
{
    struct arena arena = {0};
    struct buffer line = {0};
    buffer_add_text(&line, text_member(table, "file"));
    if (*text_member(table, "sheet"))
        buffer_add_text(&line, locale_format(&arena, ", sheet %s", text_member(table, "sheet")));
    long long rows = integer_member(table, "rows");
    buffer_add_text(&line, locale_format(&arena, ": %lld row%s of %s", rows, words_plural(rows),
                                         text_member(table, "format")));
    if (*text_member(table, "encoding"))
        buffer_add_text(&line, locale_format(&arena, " in %s", text_member(table, "encoding")));
    if (*text_member(table, "skipped"))
        buffer_add_text(&line,
                        locale_format(&arena, "; not read: %s", text_member(table, "skipped")));
    output_line(stdout, "%s", buffer_text(&line));
    buffer_free(&line);
    arena_free(&arena);

    const json_t *columns = json_object_get(table, "columns");
    if (in_full && json_array_size(columns))
        print_columns(columns);
    for (size_t i = 0; !in_full && i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        if (*text_member(column, "note"))
            output_line(stdout, "  %s: %s", text_member(column, "heading"),
                        text_member(column, "note"));
    }
}

static void print_preview(const json_t *preview)
{
    struct buffer text = {0};
    for (size_t i = 0; i < MIN(json_array_size(preview), RECORDS_SHOWN); i++) {
        const json_t *row = json_array_get(preview, i);
        text.len = 0;
        json_write(&text, json_object_get(row, "record"));
        output_line(stdout, "%s: %s", text_member(row, "place"), buffer_text(&text));
    }
    if (text.len)
        putchar('\n');
    buffer_free(&text);
}

static void print_problem(const json_t *problem)
{
    const json_t *rows = json_object_get(problem, "rows");
    struct bytes field = field_of(problem);
    const char *message = text_member(problem, "message");
    long long count = integer_member(problem, "count");
    if (field.len)
        output_line(stdout, "  %lld row%s: %.*s: %s", count, words_plural(count), BYTES_ARGS(field),
                    message);
    else
        output_line(stdout, "  %lld row%s: %s", count, words_plural(count), message);
    struct arena arena = {0};
    struct buffer line = {0};
    size_t named = MIN(json_array_size(rows), ROWS_NAMED);
    for (size_t i = 0; i < named; i++) {
        const json_t *row = json_array_get(rows, i);
        buffer_printf(&line, "%s%s", i ? ", " : "", text_member(row, "place"));
        const char *column = text_member(row, "column");
        if (!strstr(text_member(row, "place"), column) &&
            strcmp(column, text_member(problem, "field")) != 0)
            buffer_printf(&line, " [%s]", column);
        if (*text_member(row, "conflicts_with"))
            buffer_add_text(
                &line, locale_format(&arena, " (with %s)", text_member(row, "conflicts_with")));
    }
    if (count > (long long)named)
        buffer_add_text(&line, locale_format(&arena, " and %lld more", count - (long long)named));
    output_line(stdout, "    %s", buffer_text(&line));
    arena_free(&arena);
    buffer_free(&line);
}

static void print_problems(const char *title, const json_t *problems)
{
    if (json_array_size(problems))
        output_line(stdout, "%s:", locale_text(title));
    for (size_t i = 0; i < json_array_size(problems); i++)
        print_problem(json_array_get(problems, i));
}

static void print_passed_over(json_t *passed)
{
    struct arena arena = {0};
    struct buffer line = {0};
    for (void *at = json_object_iter(passed); at; at = json_object_iter_next(passed, at))
        buffer_printf(&line, "%s%s", line.len ? ", " : "",
                      locale_format(&arena, "%lld %s",
                                    json_integer_value(json_object_iter_value(at)),
                                    json_object_iter_key(at)));
    if (line.len)
        output_line(stdout, "Rows passed over: %s", buffer_text(&line));
    arena_free(&arena);
    buffer_free(&line);
}

/* Adds NAME=VALUE for each of the object's members. */
static void add_assignments(json_t *texts, json_t *object)
{
    struct buffer text = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        text.len = 0;
        buffer_printf(&text, "%s=", json_object_iter_key(at));
        if (json_is_string(value))
            buffer_add(&text, json_bytes(value));
        else
            json_write(&text, value);
        json_array_append_new(texts, json_of_bytes(buffer_bytes(&text)));
    }
    buffer_free(&text);
}

void import_text_print_mapping(const json_t *remembered, bool with_headings)
{
    json_t *mapping = json_object_get(remembered, "mapping");
    json_t *settings = json_array();
    for (void *at = json_object_iter(mapping); at; at = json_object_iter_next(mapping, at))
        add_assignments(settings, json_object_iter_value(at));
    if (json_object_get(remembered, "date_order"))
        json_array_append_new(settings,
                              json_sprintf("date_order=%s", text_member(remembered, "date_order")));
    if (with_headings)
        print_list("  Its headings", json_object_get(remembered, "headings"));
    print_list("  Its settings", settings);
    print_list("  Columns whose headings are not kept",
               json_object_get(remembered, "unnamed_columns"));
    print_list("  Not remembered, so give them each time", json_object_get(remembered, "omitted"));
    json_decref(settings);
}

static void print_memory(const json_t *import)
{
    const json_t *earlier = json_object_get(import, "imported_before");
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        const json_t *each = json_array_get(earlier, i);
        output_line(stdout, "%s was imported before, as import %lld on %.10s",
                    text_member(each, "file"), integer_member(each, "import"),
                    text_member(each, "started"));
    }
    const json_t *used = json_object_get(import, "remembered");
    for (size_t i = 0; i < json_array_size(used); i++) {
        const json_t *mapping = json_array_get(used, i);
        output_line(stdout, "Read with the mapping %s, remembered from import %lld:",
                    text_member(mapping, "id"), integer_member(mapping, "import"));
        import_text_print_mapping(mapping, false);
    }
}

void import_text_print_unread(const json_t *import)
{
    const json_t *tables = json_object_get(import, "tables");
    print_memory(import);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        if (*text_member(table, "skipped") && json_array_size(json_object_get(table, "columns")))
            print_table(table, true);
    }
}

void import_text_print(const json_t *import)
{
    bool dry_run = flag_member(import, "dry_run");
    const json_t *tables = json_object_get(import, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++)
        print_table(json_array_get(tables, i), dry_run);
    print_preview(json_object_get(import, "preview"));
    print_memory(import);
    print_passed_over(json_object_get(import, "passed_over"));
    print_list("Unknown columns, kept under extra", json_object_get(import, "unknown_columns"));
    print_list("Mapped columns that no table has", json_object_get(import, "absent_columns"));
    print_list("New hospitals", json_object_get(import, "new_hospitals"));
    print_problems("Warnings", json_object_get(import, "warnings"));
    print_problems("Rejected", json_object_get(import, "problems"));
    if (dry_run)
        fputs(locale_text("Dry run, so nothing was stored. A real run would give: "), stdout);
    else
        output_part(stdout, "Import %lld: ", integer_member(import, "import"));
    if (json_object_get(import, "created"))
        output_line(stdout, "%lld created, %lld duplicate, %lld corrected, %lld rejected",
                    integer_member(import, "created"), integer_member(import, "duplicate"),
                    integer_member(import, "corrected"), integer_member(import, "rejected"));
    else
        output_line(stdout, "%s", locale_text(text_member(import, "state")));
    if (integer_member(import, "updated"))
        output_line(stdout, "Sent again with other contact details, and so updated: %lld",
                    integer_member(import, "updated"));
    if (integer_member(import, "superseded"))
        output_line(stdout, "Superseded by a later correction or void, and so not shown: %lld",
                    integer_member(import, "superseded"));
}

void import_text_print_undo(const json_t *import)
{
    const json_t *undo = json_object_get(import, "undo");
    const json_t *edited = json_object_get(undo, "edited_records");
    bool whole = !strcmp(text_member(import, "state"), "undone");
    output_line(stdout, "Import %lld is %s: %lld voided, %lld reverted",
                integer_member(import, "import"), whole ? "undone" : "partly undone",
                integer_member(undo, "voided"), integer_member(undo, "reverted"));
    if (integer_member(undo, "shared"))
        output_line(stdout, "Left in place, having also been sent some other way: %lld",
                    integer_member(undo, "shared"));
    const json_t *sharers = json_object_get(undo, "shared_with");
    struct buffer numbers = {0};
    for (size_t i = 0; i < json_array_size(sharers); i++)
        buffer_printf(&numbers, "%s%lld", i ? " " : "",
                      json_integer_value(json_array_get(sharers, i)));
    if (numbers.len)
        output_line(stdout, "  Also sent by import %s. To undo that too: suifang imports undo %s",
                    buffer_text(&numbers), buffer_text(&numbers));
    buffer_free(&numbers);
    if (integer_member(undo, "forgotten_mappings"))
        output_line(stdout, "The mapping that was remembered from it is forgotten.");
    if (integer_member(undo, "edited_since"))
        output_line(stdout, "Left in place, having been edited since: %lld",
                    integer_member(undo, "edited_since"));
    for (size_t i = 0; i < json_array_size(edited); i++)
        output_line(stdout, "  %.*s", BYTES_ARGS(json_bytes(json_array_get(edited, i))));
}
