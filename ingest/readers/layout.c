#include "ingest/readers/layout.h"

#include <stdlib.h>

#include "base/text.h"
#include "ingest/readers/header.h"
#include "ingest/readers/parallel.h"
#include "ingest/readers/placeholders.h"
#include "ingest/readers/remarks.h"

enum {
    HEAD_PIECE_BYTES = 16 * KIB,
    INSTRUCTION_ROWS = 3, /* how far below the header a template says how to fill it in */
    EXAMPLE_ROWS = 8,     /* and how far it may show that */
};

static enum status read_head(struct format_reader *reader, size_t sheet, char separator,
                             struct sheet_layout *layout, struct head *head, struct error *err)
{
    struct row_visitor *visitor = &head->visitor;
    const struct parallel_job job = {
        .reader = reader, .visitors = &visitor, .thread_count = 1, .piece_bytes = HEAD_PIECE_BYTES};
    head_start(head, layout->rules);
    layout->separator = separator;
    if (reader->format->start(reader, sheet, separator, &layout->sheet, err) != ST_OK)
        return err->status;
    head->sheet_name = layout->sheet.name;
    return parallel_read(&job, err);
}

/* The separator is the one that reveals the most headings or, with none, the most cells. Under a
 * wrong one quotes may not pair, so only the errors of the right one count. */
static enum status read_best_head(struct format_reader *reader, size_t sheet,
                                  struct sheet_layout *layout, struct head *head, struct error *err)
{
    const char *separators = reader->format->separators;
    if (!separators)
        return read_head(reader, sheet, 0, layout, head, err);
    char best = *separators;
    size_t best_score = 0;
    size_t best_width = 0;
    for (; *separators; separators++) {
        enum status st = read_head(reader, sheet, *separators, layout, head, err);
        if (st != ST_OK && st != ST_BAD_REQUEST && st != ST_TOO_LARGE)
            return st;
        size_t width = head->count ? head->shapes[head->count - 1].filled : 0;
        if (!best_score && width > best_width) {
            best = *separators;
            best_width = width;
        }
        if (!head_has_header(head) || head->best_score <= best_score)
            continue;
        if (head->records_below && 2 * head->best_score > head->shapes[head->best].filled)
            return st;
        best = *separators;
        best_score = head->best_score;
    }
    return read_head(reader, sheet, best, layout, head, err);
}

static uint64_t hash_row(const struct sheet_row *row)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < row->cell_count; i++) {
        struct bytes text = row_cell_text(row, i);
        if (text.len)
            hash = bytes_hash(text, hash + i);
    }
    return hash;
}

static void note_columns(struct sheet_layout *layout)
{
    const struct table *table = layout->table;
    layout->id_column = layout->name_column = layout->time_column = layout->margin_column =
        SIZE_MAX;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct table_column *column = &table->columns[i];
        if (column->use == COLUMN_UNNAMED)
            continue;
        layout->margin_column = MIN(layout->margin_column, i);
        layout->named_width = i + 1;
        if (column->use == COLUMN_FIELD && !strcmp(column->field, "id_number"))
            layout->id_column = i;
        if (column->use == COLUMN_FIELD && !strcmp(column->field, "name"))
            layout->name_column = i;
        if (column->use == COLUMN_FIELD && !strcmp(column->field, "time"))
            layout->time_column = MIN(layout->time_column, i);
    }
}

/* One odd row is a mistake; what all of them do is the writer's habit. */
static void note_widths(struct sheet_layout *layout, const struct head *head, size_t first_row)
{
    size_t records = 0;
    size_t short_rows = 0;
    size_t least = SIZE_MAX;
    size_t most = 0;
    bool ends_empty = false;
    for (size_t i = first_row; i < head->count; i++) {
        const struct sheet_row *row = &head->rows[i];
        if (!row_shape_is_record(&head->shapes[i]))
            continue;
        records++;
        short_rows += row->cell_count < layout->named_width;
        least = MIN(least, row->cell_count);
        most = MAX(most, row->cell_count);
        ends_empty |= !row_cell_text(row, row->cell_count - 1).len;
    }
    bool habit = records > 1 && least == most && most >= layout->named_width;
    layout->usual_width = habit ? most : layout->table->column_count;
    layout->ragged = short_rows > 1 && least < most && !ends_empty;
}

static void note_header(struct sheet_layout *layout, const struct head *head, struct header header)
{
    layout->headings = header.table;
    layout->header_first = head->rows[header.first].number;
    layout->header_last = head->rows[header.last].number;
}

static void settle(struct sheet_layout *layout, const struct head *head, struct arena *arena)
{
    /* In a workbook no cell can slip, so one beside the table is just a column with no heading. */
    size_t widest = 0;
    for (size_t i = head->best; i < head->count && !layout->sheet.positional; i++)
        widest = MAX(widest, head->rows[i].cell_count);
    struct header header = header_find(head, widest, arena);
    layout->content = SHEET_HEADER;
    note_header(layout, head, header);
    if (table_check(header.table, &layout->problem) != ST_OK)
        return;
    layout->content = SHEET_TABLE;
    layout->table = header.table;
    size_t size = header.table->column_count * sizeof *layout->bound;
    layout->bound = memcpy(arena_alloc(arena, size), header.table->columns, size);
    layout->head_count = header.last + 1;
    layout->head_hashes = arena_alloc(arena, layout->head_count * sizeof *layout->head_hashes);
    for (size_t i = 0; i < layout->head_count; i++)
        layout->head_hashes[i] = hash_row(&head->rows[i]);
    note_columns(layout);
    note_widths(layout, head, header.last + 1);
    for (size_t i = header.first + 1; i <= header.last + 1 && i + 1 < head->count; i++)
        if (remarks_is_instruction(&head->rows[i], arena))
            layout->row_after_instructions = head->rows[i + 1].number;
}

enum status layout_find(struct format_reader *reader, size_t sheet, const struct rules *rules,
                        struct arena *arena, struct sheet_layout *layout, struct error *err)
{
    struct head *head = mem_zeroed(1, sizeof *head);
    *layout = (struct sheet_layout){.rules = rules};
    enum status st = read_best_head(reader, sheet, layout, head, err);
    layout->content = head->count ? SHEET_TEXT : SHEET_BLANK;
    if (st == ST_OK && head_has_header(head)) {
        settle(layout, head, arena);
    } else if (!head->count) {
        error_set(&layout->problem, ST_BAD_REQUEST, "there is nothing in it");
    } else {
        struct header likeliest = header_guess(head, arena);
        if (likeliest.table)
            note_header(layout, head, likeliest);
        error_set(&layout->problem, ST_BAD_REQUEST, "no header was found in the first %d rows",
                  HEAD_ROW_LIMIT);
        error_hint(
            &layout->problem,
            "A row must name the columns, as 身份证号 and 随访日期 or id_number and time do. "
            "Use --map COLUMN=FIELD for other names%s.",
            layout->sheet.encoding ? ", or --encoding if the text is misread" : "");
    }
    arena_free(&head->arena);
    free(head);
    return st;
}

static bool repeats_head(const struct sheet_layout *layout, const struct sheet_row *row)
{
    uint64_t hash = hash_row(row);
    for (size_t i = 0; i < layout->head_count; i++)
        if (layout->head_hashes[i] == hash)
            return true;
    return false;
}

/* A header that is spelled another way, as where two files were pasted together. */
static enum row_role role_of_headings(const struct sheet_layout *layout,
                                      const struct sheet_row *row, struct arena *scratch)
{
    const struct table *theirs = table_bind(layout->rules, row->cells, row->cell_count, scratch);
    for (size_t i = 0; i < theirs->column_count; i++) {
        const struct table_column *column = &theirs->columns[i];
        const struct table_column *ours =
            i < layout->table->column_count ? &layout->bound[i] : NULL;
        /* A note tells of a unit, which must be the same too. */
        if (ours ? !header_columns_agree(column, ours) ||
                       (ours->use == COLUMN_FIELD &&
                        !bytes_equal(bytes_of(column->note), bytes_of(ours->note)))
                 : column->use == COLUMN_FIELD)
            return ROLE_OTHER_HEADER;
    }
    return ROLE_HEADER_AGAIN;
}

static bool holds_number(const struct sheet_row *row, size_t column)
{
    return column < row->cell_count && row_text_is_numeric(row->cells[column].text);
}

enum table_caption layout_caption(const struct sheet_layout *layout, const struct sheet_row *row,
                                  struct arena *scratch)
{
    struct bytes text = text_narrow(row_cell_text(row, row_shape_of(row).first), scratch);
    bool is_labelled = memchr(text.data, ':', text.len ? text.len - 1 : 0);
    return is_labelled || text_is_ascii(text) ? CAPTION_NONE
                                              : table_read_caption(layout->table, text, scratch);
}

static enum row_role role_below_header(const struct sheet_layout *layout,
                                       const struct sheet_row *row, const struct row_shape *shape,
                                       struct arena *scratch)
{
    if (repeats_head(layout, row) && !row_shape_is_record(shape))
        return ROLE_HEADER_AGAIN;
    if (remarks_is_total(row, shape, layout->name_column, scratch))
        return ROLE_TOTAL;
    if (row->number <= layout->header_last + INSTRUCTION_ROWS &&
        !(shape->has_long_number && holds_number(row, layout->id_column)) &&
        remarks_is_instruction(row, scratch))
        return ROLE_NOTE;
    if (row_shape_is_record(shape))
        return ROLE_RECORD;
    if (shape->first <= layout->margin_column && shape->filled == 1 && !shape->has_date &&
        !row->fault && layout_caption(layout, row, scratch) != CAPTION_NONE)
        return ROLE_CAPTION;
    if (!shape->has_label && !shape->has_date && shape->filled > 2) {
        size_t score = table_score_header(layout->rules, row->cells, row->cell_count);
        if (score > 2 || (score == 2 && layout->table->field_count == 2))
            return role_of_headings(layout, row, scratch);
    }
    if (holds_number(row, layout->id_column) && shape->numeric > 1)
        return ROLE_RECORD;
    bool in_margin = shape->first <= layout->margin_column;
    bool in_field = shape->first < layout->table->column_count &&
                    layout->table->columns[shape->first].use == COLUMN_FIELD;
    return remarks_is_note(row, shape, in_margin, in_field, scratch) ? ROLE_NOTE : ROLE_RECORD;
}

enum row_role layout_role(const struct sheet_layout *layout, const struct sheet_row *row,
                          struct arena *scratch)
{
    bool below = layout->table && row->number > layout->header_last;
    if (below && holds_number(row, layout->id_column) && holds_number(row, layout->time_column))
        return ROLE_RECORD;
    struct row_shape shape = row_shape_of(row);
    if (!shape.filled)
        return row->fault && below ? ROLE_RECORD : ROLE_EMPTY;
    if (below)
        return role_below_header(layout, row, &shape, scratch);
    if (layout->table && row->number >= layout->header_first)
        return ROLE_HEADER;
    return row_shape_is_record(&shape) ? ROLE_STRAY_RECORD : ROLE_TITLE;
}

bool layout_shows_example(const struct sheet_layout *layout, const struct sheet_row *row,
                          struct arena *scratch)
{
    return row->number <= layout->header_last + EXAMPLE_ROWS && remarks_is_example(row, scratch);
}

bool layout_shows_placeholders(const struct sheet_layout *layout, const struct sheet_row *row)
{
    return row->number <= layout->header_last + EXAMPLE_ROWS &&
           placeholders_fill_row(row, layout->sheet.name,
                                 row->number == layout->row_after_instructions);
}

bool layout_fits(const struct sheet_layout *layout, size_t cell_count)
{
    return !layout->sheet.positional || cell_count == layout->table->column_count ||
           cell_count == layout->usual_width || cell_count == layout->named_width ||
           (layout->ragged && cell_count < layout->named_width);
}
