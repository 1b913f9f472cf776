#include "ingest/readers/excel/xlsx_book.h"

#include <stdlib.h>
#include <strings.h>

#include "base/map.h"
#include "ingest/readers/excel/xml.h"
#include "ingest/readers/reader.h"
#include "schema/text_cursor.h"

#define INDEX_PART_LIMIT_BYTES (32 * MIB)
#define STRINGS_PART_LIMIT_BYTES GIB
#define STRINGS_LIMIT_BYTES (256 * MIB) /* the texts, and four bytes for each */
enum { READ_BYTES = 256 * KIB, PART_NAME_LIMIT_BYTES = 256 };

struct relation {
    const char *part;
    bool is_worksheet;
};

struct loading {
    struct xml xml;
    struct xlsx_book *workbook;
    struct package *package;

    struct bytes folder;  /* that relations' targets are relative to, with its slash */
    struct map relations; /* by id */
    const char *main_part, *styles_part, *strings_part;
    struct map formats; /* a struct number_style by its id as written */
    bool in_list;       /* of cell styles */
    bool in_phonetics;
};

static void open_relation(struct xml *xml, const char *name, const char **attributes)
{
    struct loading *loading = (struct loading *)xml;
    if (strcmp(name, "Relationship") != 0)
        return;
    struct bytes type = bytes_of(xml_attribute(attributes, "Type"));
    const char *target = xml_attribute(attributes, "Target");
    if (strlen(target) > PART_NAME_LIMIT_BYTES)
        return; /* a link to somewhere else */
    struct bytes folder = *target == '/' ? BYTES_NONE : loading->folder;
    const char *part = arena_printf(&loading->workbook->arena, "%.*s%s", BYTES_ARGS(folder),
                                    target + (*target == '/'));
    if (text_ends_with(type, "/officeDocument"))
        loading->main_part = part;
    else if (text_ends_with(type, "/styles"))
        loading->styles_part = part;
    else if (text_ends_with(type, "/sharedStrings"))
        loading->strings_part = part;
    struct relation *relation =
        map_add(&loading->relations, bytes_of(xml_attribute(attributes, "Id")), NULL);
    *relation = (struct relation){.part = part, .is_worksheet = text_ends_with(type, "/worksheet")};
}

static void add_sheet(struct loading *loading, const char **attributes)
{
    struct xlsx_book *book = loading->workbook;
    const struct relation *relation =
        map_find(&loading->relations, bytes_of(xml_attribute(attributes, "id")));
    if (!relation) {
        spreadsheet_refuse_damage("a sheet is missing", &loading->xml.error);
        return;
    }
    if (!relation->is_worksheet)
        return;
    if (book->sheet_count == READER_SHEET_LIMIT) {
        error_set(&loading->xml.error, ST_TOO_LARGE, READER_MANY_SHEETS);
        return;
    }
    /* Or a small file could have one large part read a thousand times. */
    for (size_t i = 0; i < book->sheet_count; i++)
        if (!strcasecmp(book->sheets[i].part, relation->part))
            spreadsheet_refuse_damage("two sheets share one part", &loading->xml.error);
    book->sheets =
        mem_grow(book->sheets, book->sheet_count, &book->sheet_capacity, sizeof *book->sheets);
    book->sheets[book->sheet_count++] = (struct xlsx_sheet){
        arena_text(&book->arena, bytes_of(xml_attribute(attributes, "name"))), relation->part};
}

static void open_in_workbook(struct xml *xml, const char *name, const char **attributes)
{
    struct loading *loading = (struct loading *)xml;
    if (xml->depth == 2 && !strcmp(name, "workbookPr")) {
        const char *from_1904 = xml_attribute(attributes, "date1904");
        loading->workbook->from_1904 = !strcmp(from_1904, "1") || !strcmp(from_1904, "true");
    } else if (xml->depth == 3 && !strcmp(name, "sheet")) {
        add_sheet(loading, attributes);
    }
}

static void open_in_styles(struct xml *xml, const char *name, const char **attributes)
{
    struct loading *loading = (struct loading *)xml;
    struct xlsx_book *book = loading->workbook;
    struct bytes id = bytes_of(xml_attribute(attributes, "numFmtId"));
    if (xml->depth == 2) {
        loading->in_list = !strcmp(name, "cellXfs");
    } else if (xml->depth == 3 && !strcmp(name, "numFmt")) {
        struct number_style *style = map_add(&loading->formats, id, NULL);
        *style = spreadsheet_style_of(xml_attribute(attributes, "formatCode"));
    } else if (xml->depth == 3 && loading->in_list && !strcmp(name, "xf")) {
        const struct number_style *own = map_find(&loading->formats, id);
        book->styles =
            mem_grow(book->styles, book->style_count, &book->style_capacity, sizeof *book->styles);
        book->styles[book->style_count++] =
            own ? *own : spreadsheet_builtin_style((unsigned)xml_number(id));
    }
}

static void open_in_strings(struct xml *xml, const char *name, const char **attributes)
{
    struct loading *loading = (struct loading *)xml;
    struct xlsx_book *book = loading->workbook;
    (void)attributes;
    if (xml->depth == 3)
        loading->in_phonetics = !strcmp(name, "rPh");
    if (xml->depth >= 3 && !loading->in_phonetics && !strcmp(name, "t")) {
        size_t start = book->string_count ? book->string_ends[book->string_count - 1] : 0;
        xml_collect_text(xml, &book->strings, start + READER_CELL_LIMIT_BYTES);
    }
}

static void close_in_strings(struct xml *xml, const char *name)
{
    struct xlsx_book *book = ((struct loading *)xml)->workbook;
    if (xml->depth != 2 || strcmp(name, "si") != 0)
        return;
    if (book->strings.len + book->string_count * sizeof *book->string_ends > STRINGS_LIMIT_BYTES) {
        error_set(&xml->error, ST_TOO_LARGE,
                  "the workbook holds more than %zu MiB of distinct text",
                  STRINGS_LIMIT_BYTES / MIB);
        error_hint(&xml->error, "Save its sheets as CSV.");
        return;
    }
    book->string_ends = mem_grow(book->string_ends, book->string_count, &book->string_capacity,
                                 sizeof *book->string_ends);
    book->string_ends[book->string_count++] = (uint32_t)book->strings.len;
}

static enum status parse_part(struct loading *loading, const char *part, uint64_t limit_bytes,
                              struct xml handlers, struct error *err)
{
    struct buffer block = {0};
    struct package_progress progress = {0};
    loading->xml = handlers;
    xml_begin(&loading->xml);
    enum status st = package_open_part(loading->package, part, limit_bytes, err);
    while (st == ST_OK && !progress.part_ended) {
        block.len = 0;
        st = package_read(loading->package, READ_BYTES, &block, &progress, err);
        if (st == ST_OK)
            st = xml_feed(&loading->xml, buffer_bytes(&block), progress.part_ended, err);
    }
    xml_free(&loading->xml);
    buffer_free(&block);
    return st;
}

static enum status refuse_other_archive(struct error *err)
{
    error_set(err, ST_UNSUPPORTED_MEDIA, "the file is a zip archive, but not an .xlsx workbook");
    return error_hint(err, "Unpack an archive first. Save an .ods, .xlsb or Numbers file as .xlsx "
                           "or CSV.");
}

static enum status load_sheet_list(struct loading *loading, struct error *err)
{
    static const char root[] = "_rels/.rels";
    const struct xml relations = {.open = open_relation};
    if (package_has_part(loading->package, root) &&
        parse_part(loading, root, INDEX_PART_LIMIT_BYTES, relations, err) != ST_OK)
        return err->status;
    const char *main_part = loading->main_part;
    if (!main_part || !text_ends_with(bytes_of(main_part), ".xml"))
        return refuse_other_archive(err);

    const char *slash = strrchr(main_part, '/');
    loading->folder = bytes_at(main_part, slash ? (size_t)(slash + 1 - main_part) : 0);
    const char *own = arena_printf(&loading->workbook->arena, "%.*s_rels/%s.rels",
                                   BYTES_ARGS(loading->folder), main_part + loading->folder.len);
    if (parse_part(loading, own, INDEX_PART_LIMIT_BYTES, relations, err) != ST_OK ||
        parse_part(loading, main_part, INDEX_PART_LIMIT_BYTES,
                   (struct xml){.open = open_in_workbook}, err) != ST_OK)
        return err->status;
    return loading->workbook->sheet_count ? ST_OK : refuse_other_archive(err);
}

enum status xlsx_book_load(struct xlsx_book *workbook, struct package *package, struct error *err)
{
    struct loading loading = {
        .workbook = workbook,
        .package = package,
        .relations = {.value_size = sizeof(struct relation)},
        .formats = {.value_size = sizeof(struct number_style)},
    };
    enum status st = load_sheet_list(&loading, err);
    if (st == ST_OK && loading.styles_part)
        st = parse_part(&loading, loading.styles_part, INDEX_PART_LIMIT_BYTES,
                        (struct xml){.open = open_in_styles}, err);
    /* Some writers name the part and leave it out; a cell that needs it is an error. */
    if (st == ST_OK && loading.strings_part && package_has_part(package, loading.strings_part))
        st = parse_part(&loading, loading.strings_part, STRINGS_PART_LIMIT_BYTES,
                        (struct xml){.open = open_in_strings, .close = close_in_strings}, err);
    map_free(&loading.relations);
    map_free(&loading.formats);
    return st;
}

void xlsx_book_free(struct xlsx_book *workbook)
{
    free(workbook->sheets);
    free(workbook->styles);
    free(workbook->string_ends);
    buffer_free(&workbook->strings);
    arena_free(&workbook->arena);
}
