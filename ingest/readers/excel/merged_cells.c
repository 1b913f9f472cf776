#include "ingest/readers/excel/merged_cells.h"

#include <stdlib.h>

#include "base/memory.h"

enum { MERGE_LIMIT = 2 * 1000 * 1000 };

struct merged_cell {
    uint32_t last_row;
    enum raw_kind kind;
    struct buffer text;
};

enum status merges_add(struct merges *merges, struct merged_cells merge, struct error *err)
{
    if (merge.last_row <= merge.first_row || merge.column >= READER_COLUMN_LIMIT)
        return ST_OK;
    if (merges->count == MERGE_LIMIT)
        return error_set(err, ST_TOO_LARGE, "the sheet has more than %d merged cells", MERGE_LIMIT);
    merges->list = mem_grow(merges->list, merges->count, &merges->capacity, sizeof merge);
    merges->list[merges->count++] = merge;
    return ST_OK;
}

static int by_first_row(const void *a, const void *b)
{
    uint32_t left = ((const struct merged_cells *)a)->first_row;
    uint32_t right = ((const struct merged_cells *)b)->first_row;
    return (left > right) - (left < right);
}

bool merges_settle(struct merges *merges, uint64_t header_row)
{
    size_t kept = 0;
    for (size_t i = 0; i < merges->count; i++)
        if (merges->list[i].first_row > header_row)
            merges->list[kept++] = merges->list[i];
    merges->count = kept;
    if (kept)
        qsort(merges->list, kept, sizeof *merges->list, by_first_row);
    merges->filling = kept;
    return kept;
}

void merges_rewind(struct merges *merges)
{
    for (size_t i = 0; merges->columns && i < READER_COLUMN_LIMIT; i++)
        buffer_free(&merges->columns[i].text);
    free(merges->columns);
    merges->columns = NULL;
    merges->next = 0;
}

size_t merges_fill(struct merges *merges, uint64_t row, struct raw *cells, size_t count)
{
    if (!merges->filling)
        return count;
    if (!merges->columns)
        merges->columns = mem_zeroed(READER_COLUMN_LIMIT, sizeof *merges->columns);
    for (; merges->next < merges->count && merges->list[merges->next].first_row <= row;
         merges->next++) {
        const struct merged_cells *merge = &merges->list[merges->next];
        if (merge->first_row != row || merge->column >= count)
            continue;
        struct merged_cell *merged = &merges->columns[merge->column];
        merged->last_row = merge->last_row;
        merged->kind = cells[merge->column].kind;
        merged->text.len = 0;
        buffer_add(&merged->text, cells[merge->column].text);
    }
    for (size_t column = 0; count && column < READER_COLUMN_LIMIT; column++) {
        const struct merged_cell *merged = &merges->columns[column];
        if (merged->last_row < row)
            continue;
        while (count <= column)
            cells[count++] = (struct raw){.kind = RAW_NULL};
        if (!cells[column].text.len)
            cells[column] = (struct raw){.kind = merged->kind, .text = buffer_bytes(&merged->text)};
    }
    return count;
}

void merges_free(struct merges *merges)
{
    merges_rewind(merges);
    free(merges->list);
}
