#include "query/output/spreadsheet.h"

#include <dlfcn.h>
#include <errno.h>
#include <xlsxwriter.h>
#include <xlsxwriter/third_party/ioapi.h>

#include "base/arena.h"
#include "base/calendar.h"
#include "base/text.h"
#include "store/files/spill.h"

enum {
    PIECE_BYTES = 256 * KIB,
    BLOCK_BYTES = 32 * KIB,
    SERIAL_OF_1970 = 25569,
    FIRST_SOUND_SERIAL = 61, /* spreadsheets take 1900 for a leap year */
    CHOICES_LIMIT = 255,     /* characters in a list, which is the most that the format allows */
    SHEET_NAME_BYTES = 24,   /* leaves room for a number within the format's 31 */
    ZIP64_CELLS = 10000000,  /* at 400 bytes a cell, a sheet this large could pass 4 GiB */
};

/* libxlsxwriter writes each part of the file to a temporary stream, and then zips them into a file
 * that it opens by name. It has no setting for what those are, so this file defines the functions
 * that make them. That also brings to light a full disk, which the library does not look for. */
struct scratch {
    struct spreadsheet *workbook;
    struct spill_file *file;
    uint64_t offset;
};

struct spreadsheet {
    struct spill *spill;
    struct arena arena;
    lxw_workbook *book; /* NULL once finished */
    lxw_format *heading_format, *formats[CELL_DATE + 1];
    struct buffer text;
    uint64_t cell_count;
    size_t scratch_count;
    struct error failure;

    struct scratch zipped; /* the file itself */
};

struct spreadsheet_table {
    struct spreadsheet *workbook;
    const char *name;
    const struct spreadsheet_column *columns;
    size_t column_count;
    lxw_worksheet *sheet;
    unsigned sheet_count;
    lxw_row_t next_row;
};

static _Thread_local struct spreadsheet *calling_workbook;

static bool has_failed(const struct spreadsheet *workbook)
{
    return workbook->failure.status != ST_OK;
}

static struct scratch scratch_of(struct spreadsheet *workbook)
{
    return (struct scratch){workbook, spill_file_new(workbook->spill), 0};
}

/* The library is never told of a failure, after which it would only complain on stderr. */
static ssize_t scratch_write(void *cookie, const char *data, size_t size)
{
    struct scratch *scratch = cookie;
    if (!has_failed(scratch->workbook) &&
        spill_file_write(scratch->file, bytes_at(data, size), scratch->offset,
                         &scratch->workbook->failure) == ST_OK)
        scratch->offset += size;
    return (ssize_t)size;
}

static int scratch_seek(void *cookie, off64_t *offset, int whence)
{
    struct scratch *scratch = cookie;
    if (whence != SEEK_SET)
        *offset += (off64_t)(whence == SEEK_CUR ? scratch->offset : spill_file_size(scratch->file));
    scratch->offset = (uint64_t)*offset;
    return 0;
}

static ssize_t scratch_read(void *cookie, char *out, size_t size)
{
    struct scratch *scratch = cookie;
    size = MIN(size, spill_file_size(scratch->file) - scratch->offset);
    if (has_failed(scratch->workbook) || spill_file_read(scratch->file, out, size, scratch->offset,
                                                         &scratch->workbook->failure) != ST_OK)
        return 0;
    scratch->offset += size;
    return (ssize_t)size;
}

static int scratch_close(void *cookie)
{
    struct scratch *scratch = cookie;
    spill_file_free(scratch->file);
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library declares it so. */
__attribute__((used)) FILE *lxw_tmpfile(char *tmpdir)
{
    (void)tmpdir;
    struct spreadsheet *workbook = calling_workbook;
    struct scratch *scratch = arena_alloc(&workbook->arena, sizeof *scratch);
    *scratch = scratch_of(workbook);
    workbook->scratch_count++;
    cookie_io_functions_t functions = {scratch_read, scratch_write, scratch_seek, scratch_close};
    return mem_checked(fopencookie(scratch, "w+", functions));
}

static void *open_zipped(void *unused, const void *path, int mode)
{
    (void)unused, (void)path, (void)mode;
    cookie_io_functions_t functions = {.write = scratch_write, .seek = scratch_seek};
    return mem_checked(fopencookie(&calling_workbook->zipped, "w", functions));
}

/* Minizip's, which comes with libxlsxwriter and is not linked by name. It keeps its usual ways to
 * write a stream, and is given ours to open one. */
void *open_zip(const char *path, int append) __asm__("zipOpen");

__attribute__((used)) void *open_zip(const char *path, int append)
{
    void (*fill)(zlib_filefunc64_def *) = dlsym(RTLD_DEFAULT, "fill_fopen64_filefunc");
    void *(*open_with)(const void *, int, const char **, zlib_filefunc64_def *) =
        dlsym(RTLD_DEFAULT, "zipOpen2_64");
    if (!fill || !open_with)
        return NULL;
    zlib_filefunc64_def functions;
    fill(&functions);
    functions.zopen64_file = open_zipped;
    return open_with(path, append, NULL, &functions);
}

static void check(struct spreadsheet *workbook, lxw_error code)
{
    /* With no memory for a cell, the library leaves it out and reports success. */
    if (errno == ENOMEM)
        code = LXW_ERROR_MEMORY_MALLOC_FAILED;
    errno = 0;
    if (code == LXW_NO_ERROR || has_failed(workbook))
        return;
    if (code == LXW_ERROR_MAX_STRING_LENGTH_EXCEEDED) {
        error_set(&workbook->failure, ST_TOO_LARGE,
                  "a text is longer than a workbook's cell holds");
        error_hint(&workbook->failure, "Use CSV or NDJSON.");
    } else {
        error_set(&workbook->failure, ST_IO, "could not write the workbook: %s",
                  lxw_strerror(code));
    }
}

struct spreadsheet_column spreadsheet_column_of(const struct field *field, const char *heading)
{
    enum cell_kind kind = field->type == TYPE_NUMBER ? CELL_NUMBER : CELL_TEXT;
    bool dated = field->type == TYPE_DATE || field->type == TYPE_TIME;
    return (struct spreadsheet_column){heading, dated ? CELL_DATE : kind, NULL};
}

static lxw_format *number_format(lxw_workbook *book, const char *pattern)
{
    lxw_format *format = mem_checked(workbook_add_format(book));
    format_set_num_format(format, pattern);
    return format;
}

struct spreadsheet *spreadsheet_new(struct store *store)
{
    struct spreadsheet *workbook = mem_zeroed(1, sizeof *workbook);
    workbook->spill = spill_new(store_folder(store), BLOCK_BYTES);
    workbook->zipped = scratch_of(workbook);
    lxw_workbook_options options = {.constant_memory = LXW_TRUE};
    /* No file can have this name, so a build of the library that opened it itself would fail. */
    workbook->book = mem_checked(workbook_new_opt("/dev/null/workbook", &options));
    workbook->formats[CELL_TEXT] = number_format(workbook->book, "@");
    workbook->formats[CELL_DATE] = number_format(workbook->book, "yyyy-mm-dd");
    workbook->heading_format = number_format(workbook->book, "@");
    format_set_bold(workbook->heading_format);
    format_set_bottom(workbook->heading_format, LXW_BORDER_THIN);
    return workbook;
}

/* Readers take _x0041_ for an escaped character, unless its first underscore is escaped too. */
static bool starts_with_escape(struct bytes text)
{
    uint8_t unit[2];
    return text.len >= 7 && bytes_starts_with(text, bytes_of("_x")) && text.data[6] == '_' &&
           hex_decode(unit, sizeof unit, bytes_at(text.data + 2, 4));
}

static void write_text(struct spreadsheet_table *table, lxw_col_t column, struct bytes text,
                       lxw_format *format)
{
    struct buffer *escaped = &table->workbook->text;
    escaped->len = 0;
    for (; text.len; text = bytes_skip(text, 1)) {
        if (text.data[0] == '_' && starts_with_escape(text))
            buffer_add_text(escaped, "_x005F");
        buffer_add_byte(escaped, text.data[0]);
    }
    check(table->workbook, worksheet_write_string(table->sheet, table->next_row, column,
                                                  buffer_text(escaped), format));
}

static void offer_choices(struct spreadsheet_table *table, lxw_col_t column,
                          const char *const *choices)
{
    size_t length = 0;
    for (size_t i = 0; choices[i]; i++)
        length += text_length(bytes_of(choices[i])) + 1;
    if (length > CHOICES_LIMIT)
        return;
    lxw_data_validation list = {.validate = LXW_VALIDATION_TYPE_LIST,
                                .value_list = (char **)choices,
                                .show_error = LXW_VALIDATION_OFF};
    check(table->workbook, worksheet_data_validation_range(
                               table->sheet, 1, column, SPREADSHEET_ROW_LIMIT - 1, column, &list));
}

static void write_header(struct spreadsheet_table *table)
{
    static const size_t least_widths[] = {[CELL_TEXT] = 20, [CELL_NUMBER] = 8, [CELL_DATE] = 12};
    struct spreadsheet *workbook = table->workbook;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct spreadsheet_column *column = &table->columns[i];
        struct bytes heading = bytes_of(column->heading);
        size_t width = MAX(least_widths[column->kind], heading.len + 2);
        check(workbook, worksheet_set_column(table->sheet, (lxw_col_t)i, (lxw_col_t)i,
                                             (double)width, workbook->formats[column->kind]));
        write_text(table, (lxw_col_t)i, heading, workbook->heading_format);
        if (column->choices)
            offer_choices(table, (lxw_col_t)i, column->choices);
    }
    worksheet_freeze_panes(table->sheet, 1, 0);
    table->next_row++;
}

static void start_sheet(struct spreadsheet_table *table)
{
    struct spreadsheet *workbook = table->workbook;
    if (has_failed(workbook))
        return;
    struct bytes rest = bytes_of(table->name);
    size_t whole_len = rest.len;
    while (rest.len && whole_len - rest.len < SHEET_NAME_BYTES)
        text_next(&rest);
    int name_len = (int)(whole_len - rest.len);
    const char *name =
        ++table->sheet_count == 1
            ? arena_printf(&workbook->arena, "%.*s", name_len, table->name)
            : arena_printf(&workbook->arena, "%.*s %u", name_len, table->name, table->sheet_count);
    if (workbook_validate_sheet_name(workbook->book, name) != LXW_NO_ERROR)
        name = NULL; /* the library numbers it */
    size_t scratch_count = workbook->scratch_count;
    calling_workbook = workbook;
    table->sheet = mem_checked(workbook_add_worksheet(workbook->book, name));
    table->next_row = 0;
    if (workbook->scratch_count == scratch_count)
        error_set(&workbook->failure, ST_IO,
                  "this build of libxlsxwriter would write records to the disk unsealed");
    else
        write_header(table);
}

struct spreadsheet_table *spreadsheet_add_table(struct spreadsheet *workbook, const char *name,
                                                const struct spreadsheet_column *columns,
                                                size_t count)
{
    struct spreadsheet_table *table = arena_alloc(&workbook->arena, sizeof *table);
    *table = (struct spreadsheet_table){
        .workbook = workbook, .name = name, .columns = columns, .column_count = count};
    start_sheet(table);
    return table;
}

static void write_cell(struct spreadsheet_table *table, lxw_col_t column, const struct cell *cell)
{
    struct spreadsheet *workbook = table->workbook;
    double number = cell->number + (cell->kind == CELL_DATE ? SERIAL_OF_1970 : 0);
    if (cell->kind == CELL_TEXT) {
        write_text(table, column, cell->text, workbook->formats[CELL_TEXT]);
    } else if (cell->kind == CELL_DATE && number < FIRST_SOUND_SERIAL) {
        struct buffer date = {0};
        calendar_write_date(&date, (int32_t)cell->number);
        write_text(table, column, buffer_bytes(&date), workbook->formats[CELL_TEXT]);
        buffer_free(&date);
    } else {
        check(workbook, worksheet_write_number(table->sheet, table->next_row, column, number,
                                               workbook->formats[cell->kind]));
    }
    workbook->cell_count++;
}

void spreadsheet_add_row(struct spreadsheet_table *table, const struct cell *cells)
{
    if (table->next_row == SPREADSHEET_ROW_LIMIT)
        start_sheet(table);
    if (has_failed(table->workbook))
        return;
    for (size_t i = 0; i < table->column_count; i++)
        if (cells[i].kind != CELL_EMPTY)
            write_cell(table, (lxw_col_t)i, &cells[i]);
    table->next_row++;
}

enum status spreadsheet_status(const struct spreadsheet *workbook, struct error *err)
{
    if (has_failed(workbook))
        *err = workbook->failure;
    return workbook->failure.status;
}

/* Only closing a book releases its streams. After a failure they give nothing, so that is quick. */
static void close_book(struct spreadsheet *workbook)
{
    workbook->book->options.use_zip64 = workbook->cell_count >= ZIP64_CELLS;
    calling_workbook = workbook;
    check(workbook, workbook_close(workbook->book));
    workbook->book = NULL;
}

enum status spreadsheet_finish(struct spreadsheet *workbook, struct error *err)
{
    close_book(workbook);
    workbook->zipped.offset = 0;
    return spreadsheet_status(workbook, err);
}

enum status spreadsheet_read(struct spreadsheet *workbook, struct buffer *out, struct error *err)
{
    char *piece = (char *)buffer_reserve(out, PIECE_BYTES);
    out->len += (size_t)scratch_read(&workbook->zipped, piece, PIECE_BYTES);
    return spreadsheet_status(workbook, err);
}

void spreadsheet_free(struct spreadsheet *workbook)
{
    if (!workbook)
        return;
    if (workbook->book) {
        error_set(&workbook->failure, ST_IO, "the workbook was given up");
        close_book(workbook);
    }
    spill_file_free(workbook->zipped.file);
    spill_free(workbook->spill);
    buffer_free(&workbook->text);
    arena_free(&workbook->arena);
    free(workbook);
}
