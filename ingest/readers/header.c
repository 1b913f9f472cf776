#include "ingest/readers/header.h"

#include "base/text.h"
#include "schema/heading.h"
#include "schema/sheet_words.h"

#define HEAD_LIMIT_BYTES (8 * MIB)
enum {
    HEADER_ROW_LIMIT = 3,
    HEADER_LEAST_SCORE = 2,
    TITLE_LIMIT_CHARACTERS = 60,
    UPPER_LIMIT_CHARACTERS = 20,
    SAMPLE_RECORDS = 32, /* enough to see how the rows end */
};

static enum status keep_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    struct head *head = (struct head *)visitor;
    struct row_shape shape = row_shape_of(row);
    (void)err;
    if (!shape.filled)
        return ST_OK;
    struct raw *cells = arena_alloc(&head->arena, row->cell_count * sizeof *cells);
    for (size_t i = 0; i < row->cell_count; i++)
        cells[i] = (struct raw){.kind = row->cells[i].kind,
                                .text = arena_copy(&head->arena, row->cells[i].text)};
    head->rows[head->count] = (struct sheet_row){row->number, cells, row->cell_count, NULL};
    head->shapes[head->count] = shape;

    if (row_shape_is_record(&shape) || head->records_below) {
        head->records_below += head_has_header(head);
    } else if (shape.filled > head->best_score && !row->fault) {
        size_t score = table_score_header(head->rules, cells, row->cell_count);
        if (score > head->best_score) {
            head->best = head->count;
            head->best_score = score;
        } else if (head_has_header(head) && shape.numeric >= 2 && !shape.has_label) {
            head->records_below = head->best_score > HEADER_LEAST_SCORE;
        }
    }
    visitor->satisfied = ++head->count == HEAD_ROW_LIMIT || head->records_below == SAMPLE_RECORDS ||
                         head->arena.held_bytes > HEAD_LIMIT_BYTES;
    return ST_OK;
}

void head_start(struct head *head, const struct rules *rules)
{
    arena_free(&head->arena);
    head->visitor = (struct row_visitor){.visit = keep_row};
    head->rules = rules;
    head->count = head->best = head->best_score = head->records_below = 0;
}

bool head_has_header(const struct head *head)
{
    return head->best_score >= HEADER_LEAST_SCORE;
}

/* A merged heading is only in its leftmost cell, in a workbook as in its CSV. So a heading is taken
 * to reach right for as long as the cells beside it are blank and those below them are not. */
static struct raw join_column(const struct head *head, struct header rows, size_t column,
                              struct bytes *reaching, struct arena *arena)
{
    struct raw heading = {.kind = RAW_TEXT};
    size_t lowest = rows.last;
    while (lowest > rows.first && !row_cell_text(&head->rows[lowest], column).len)
        lowest--;
    bool new_group = false;
    for (size_t i = rows.first; i <= rows.last; i++) {
        struct bytes own = row_cell_text(&head->rows[i], column);
        struct bytes *text = &reaching[i - rows.first];
        new_group |= own.len || i >= lowest;
        if (new_group)
            *text = own;
        if (text->len && !bytes_equal(*text, heading.text)) {
            heading.name = !heading.name.len
                               ? heading.text
                               : bytes_of(arena_printf(arena, "%.*s %.*s", BYTES_ARGS(heading.name),
                                                       BYTES_ARGS(heading.text)));
            heading.text = *text;
        }
        if (i == lowest)
            *text = BYTES_NONE;
    }
    return heading;
}

static bool has_colon(struct bytes text)
{
    return text.len &&
           (memchr(text.data, ':', text.len) || memmem(text.data, text.len, "：", strlen("：")));
}

/* Leaves out notes, and labels with their values: 填表日期：2025年1月 is not the visits' year. */
static struct bytes title_above(const struct head *head, size_t first, struct arena *arena)
{
    struct buffer lines = {0};
    buffer_add(&lines, bytes_of(head->sheet_name));
    for (size_t i = 0; i < first; i++) {
        for (size_t n = 0; n < head->rows[i].cell_count && !head->shapes[i].has_label; n++) {
            struct bytes text = row_cell_text(&head->rows[i], n);
            if (text.len && !has_colon(text) && text_length(text) <= TITLE_LIMIT_CHARACTERS &&
                !row_shape_is_record(&head->shapes[i]))
                buffer_printf(&lines, "\n%.*s", BYTES_ARGS(text));
        }
    }
    struct bytes title = arena_copy(arena, buffer_bytes(&lines));
    buffer_free(&lines);
    return title;
}

static struct header bind_rows(const struct head *head, size_t first, size_t last, size_t width,
                               struct arena *arena)
{
    struct header header = {first, last, NULL};
    struct bytes reaching[HEADER_ROW_LIMIT] = {0};
    for (size_t i = first; i <= last; i++)
        width = MAX(width, head->rows[i].cell_count);
    struct raw *headings = arena_alloc(arena, width * sizeof *headings);
    for (size_t column = 0; column < width; column++)
        headings[column] = join_column(head, header, column, reaching, arena);
    header.table =
        table_bind_titled(head->rules, title_above(head, first, arena), headings, width, arena);
    return header;
}

bool header_columns_agree(const struct table_column *a, const struct table_column *b)
{
    if (a->use == COLUMN_FIELD && b->use == COLUMN_FIELD)
        return !strcmp(a->field, b->field);
    return a->use != COLUMN_FIELD && b->use != COLUMN_FIELD;
}

/* Whether the joined rows name more fields, or as many but other ones: 目标 above 体重. */
static bool says_more(const struct table *joined, const struct table *table)
{
    if (joined->field_count != table->field_count)
        return joined->field_count > table->field_count;
    for (size_t i = 0; i < table->column_count; i++)
        if (!header_columns_agree(&joined->columns[i], &table->columns[i]))
            return true;
    return false;
}

/* Units, or the headings in a second language: nothing that could be a patient's name or number. */
static bool only_explains(const struct head *head, size_t index, const struct table *table)
{
    const struct sheet_row *row = &head->rows[index];
    for (size_t i = 0; i < MIN(row->cell_count, table->column_count); i++) {
        const struct table_column *column = &table->columns[i];
        struct bytes text = row_cell_text(row, i);
        if (!text.len || column->use != COLUMN_FIELD ||
            (strcmp(column->field, "name") != 0 && strcmp(column->field, "id_number") != 0))
            continue;
        uint32_t first = text_next(&text);
        if (text_class_of(first) == TEXT_LETTER &&
            !table_score_header(head->rules, &row->cells[i], 1))
            return false;
    }
    return true;
}

static bool could_be_headings(const struct row_shape *shape)
{
    return !shape->numeric && !shape->has_long_number && !shape->has_label;
}

/* Whether the row just above a header groups its columns, and is not a title. It then belongs to
 * the header even if it takes fields away, as 监护人 does. */
static bool groups_columns(const struct head *head, size_t index, struct arena *arena)
{
    const struct sheet_row *row = &head->rows[index];
    const struct row_shape *shape = &head->shapes[index];
    bool is_other = false, is_neutral = true;
    for (size_t i = 0; i < row->cell_count; i++) {
        struct bytes text = row_cell_text(row, i);
        struct bytes key = heading_key(text, arena);
        bool is_owner = sheet_word_within("other_owners", key);
        if (has_colon(text) || text_length(text) > UPPER_LIMIT_CHARACTERS ||
            (i == shape->first && sheet_word_within("title_words", key) && (!is_owner || !i)))
            return false;
        is_other |= is_owner;
        is_neutral &= heading_is_neutral(text, arena);
    }
    return row->number + 1 == row[1].number && !is_neutral && (is_other || !shape->numeric) &&
           (shape->filled > 1 || shape->first > shape[1].first);
}

/* 左侧 and 右侧 under 血压 belong to the header, though they take its field away. */
static bool names_arms(const struct sheet_row *row, struct arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < row->cell_count; i++)
        count += sheet_word("arms", heading_key(row_cell_text(row, i), arena)) != NULL;
    return count > 1;
}

struct header header_find(const struct head *head, size_t least_columns, struct arena *arena)
{
    struct arena trials = {0};
    struct header header = bind_rows(head, head->best, head->best, 0, &trials);
    while (header.last - header.first + 1 < HEADER_ROW_LIMIT && header.last + 1 < head->count &&
           could_be_headings(&head->shapes[header.last + 1])) {
        struct header joined = bind_rows(head, header.first, header.last + 1, 0, &trials);
        if (joined.table->field_count <= header.table->field_count &&
            ((joined.table->field_count < header.table->field_count &&
              !names_arms(&head->rows[joined.last], &trials)) ||
             !only_explains(head, joined.last, header.table)))
            break;
        header = joined;
    }
    while (header.last - header.first + 1 < HEADER_ROW_LIMIT && header.first &&
           !row_shape_is_record(&head->shapes[header.first - 1]) &&
           !head->shapes[header.first - 1].has_label) {
        struct header joined = bind_rows(head, header.first - 1, header.last, 0, &trials);
        if (!says_more(joined.table, header.table) && !groups_columns(head, joined.first, &trials))
            break;
        header = joined;
    }
    arena_free(&trials);
    return bind_rows(head, header.first, header.last, least_columns, arena);
}

struct header header_guess(const struct head *head, struct arena *arena)
{
    size_t best = 0;
    size_t most = 0;
    for (size_t i = 0; i < head->count && !row_shape_is_record(&head->shapes[i]); i++) {
        if (could_be_headings(&head->shapes[i]) && head->shapes[i].filled > most) {
            best = i;
            most = head->shapes[i].filled;
        }
    }
    return most < HEADER_LEAST_SCORE ? (struct header){0} : bind_rows(head, best, best, 0, arena);
}
