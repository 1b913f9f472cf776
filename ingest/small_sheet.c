#include "ingest/small_sheet.h"

#include "base/budget.h"
#include "base/text.h"
#include "base/words.h"
#include "ingest/readers/parallel.h"
#include "ingest/readers/row_shape.h"

enum { HEADER_SOUGHT_ROWS = 20, PIECE_BYTES = 64 * KIB };

void sheet_findings_add(struct sheet_findings *findings, const char *sheet_name, uint64_t row,
                        const char *message)
{
    struct error problem;
    error_set(&problem, ST_INVALID, "%s", message);
    error_prefix(&problem, "row %llu", (unsigned long long)row);
    if (sheet_name)
        error_prefix(&problem, "sheet %s", sheet_name);
    if (findings->problem_count < SMALL_SHEET_PROBLEMS_LISTED)
        findings->problems[findings->problem_count] =
            arena_text(findings->arena, text_valid_start(bytes_of(problem.message)));
    findings->problem_count++;
}

static bool read_header(const struct small_sheet *table, const struct sheet_row *row,
                        size_t columns[SMALL_SHEET_COLUMNS])
{
    struct arena arena = {0};
    unsigned found = 0;
    for (size_t i = 0; i < row->cell_count; i++) {
        int column = table->column_of(text_search_key(row_cell_text(row, i), &arena));
        if (column < 0)
            continue;
        columns[column] = i + 1;
        found |= 1U << column;
    }
    arena_free(&arena);
    return found & table->key_columns;
}

/* The header again, a total, or a line such as 填表人：. */
static bool is_remark(const struct small_sheet *table, const struct sheet_row *row)
{
    size_t columns[SMALL_SHEET_COLUMNS] = {0};
    struct bytes first = row_cell_text(row, row_shape_of(row).first);
    return (read_header(table, row, columns) && !memcmp(columns, table->columns, sizeof columns)) ||
           words_find("合计 总计 小计 Total total", first, NULL) ||
           memmem(first.data, first.len, "：", strlen("：")) || memchr(first.data, ':', first.len);
}

static enum status read_cells(struct small_sheet *table, const struct sheet_row *row,
                              struct error *err)
{
    struct bytes cells[SMALL_SHEET_COLUMNS] = {0};
    if (row->fault)
        return error_set(err, ST_INVALID, "%s", row->fault);
    for (size_t i = 0; i < SMALL_SHEET_COLUMNS; i++) {
        struct bytes text =
            table->columns[i] ? row_cell_text(row, table->columns[i] - 1) : BYTES_NONE;
        if (!text.len || words_find("无 - — /", text, NULL))
            continue;
        enum raw_kind kind = row->cells[table->columns[i] - 1].kind;
        if (kind != RAW_TEXT && kind != RAW_NUMBER &&
            !(kind == RAW_BOOLEAN && table->flag_columns & 1U << i))
            return error_set(err, ST_INVALID,
                             "a code or a name is a date or an error, and not text");
        cells[i] = text;
    }
    table->row = row->number;
    enum status st = table->read_row(table, cells, err);
    table->is_first_row = false;
    return st;
}

static enum status seek_header(struct row_visitor *visitor, const struct sheet_row *row,
                               struct error *err)
{
    struct small_sheet *table = (struct small_sheet *)visitor;
    (void)err;
    memset(table->columns, 0, sizeof table->columns);
    if (read_header(table, row, table->columns))
        table->header_row = row->number;
    visitor->satisfied = table->header_row || row->number >= HEADER_SOUGHT_ROWS;
    return ST_OK;
}

static enum status take_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    struct small_sheet *table = (struct small_sheet *)visitor;
    struct error problem;
    if (row->number == table->header_row || (!row_shape_of(row).filled && !row->fault))
        return ST_OK;
    if (row->number < table->header_row || (!row->fault && is_remark(table, row)))
        table->findings->passed_rows++;
    else if (++table->row_count > SMALL_SHEET_ROW_LIMIT)
        return error_set(err, ST_TOO_LARGE, "the file has more than %d rows",
                         SMALL_SHEET_ROW_LIMIT);
    else if (read_cells(table, row, &problem) != ST_OK)
        sheet_findings_add(table->findings, table->sheet_name, row->number, problem.message);
    return allowance_check(err);
}

static enum status pass_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    (void)visitor, (void)row;
    return allowance_check(err);
}

static enum status read_rows(struct small_sheet *table, struct format_reader *reader, size_t index,
                             char separator, struct row_visitor visitor, struct error *err)
{
    struct sheet facts;
    struct row_visitor *visitors = &table->visitor;
    table->visitor = visitor;
    if (reader->format->start(reader, index, separator, &facts, err) != ST_OK)
        return err->status;
    if (reader->sheet_count > 1)
        table->sheet_name = arena_text(table->findings->arena, bytes_of(facts.name));
    return parallel_read(&(struct parallel_job){reader, &visitors, 1, .piece_bytes = PIECE_BYTES},
                         err);
}

/* A sheet with no header is passed over, as a page of notes would be. */
static enum status read_sheet(struct small_sheet *table, struct format_reader *reader, size_t index,
                              struct error *err)
{
    const struct file_format *format = reader->format;
    const char *separator = format->separators ? format->separators : " ";
    table->header_row = 0;
    table->is_first_row = true;
    for (; *separator; separator++) {
        enum status st = read_rows(table, reader, index, *separator,
                                   (struct row_visitor){.visit = seek_header}, err);
        if (table->header_row)
            break;
        if (st != ST_OK && !separator[1])
            return st;
    }
    if (!table->header_row)
        return ST_OK;
    /* Merged cells are known only once the end of the sheet has been read. */
    if (format->found_merged_rows) {
        if (read_rows(table, reader, index, *separator, (struct row_visitor){.visit = pass_row},
                      err) != ST_OK)
            return err->status;
        format->found_merged_rows(reader, table->header_row);
    }
    return read_rows(table, reader, index, *separator, (struct row_visitor){.visit = take_row},
                     err);
}

enum status small_sheet_read(struct small_sheet *table, struct bytes content, struct error *err)
{
    struct input input = input_of_bytes(content);
    struct format_reader *reader = NULL;
    enum status st = reader_open(&input, NULL, NULL, &reader, err);
    for (size_t i = 0; st == ST_OK && reader && reader->format->tabular && i < reader->sheet_count;
         i++)
        st = read_sheet(table, reader, i, err);
    if (reader)
        reader->format->close(reader);
    return st;
}
