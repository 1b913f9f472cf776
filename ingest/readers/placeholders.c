#include "ingest/readers/placeholders.h"

#include "base/words.h"
#include "ingest/readers/row_shape.h"

#define STOCK_NAMES "张三 李四 王五 张某某 某某 某某某 XXX xxx ×××"
#define STOCK_NUMBERS                                                                 \
    "13800138000 13800000000 13888888888 13812345678 12345678901 11010519491231002X " \
    "110101199001011237 123456789012345678"
#define BLANKS "XX xx ×× 某某 某村 某乡 某镇" /* as in XX村卫生室 */
#define EXAMPLE_WORDS "示例 样例 范例 Example example"

static bool holds_any(struct bytes text, const char *words)
{
    for (struct bytes word; text.len && words_next(&words, &word);)
        if (memmem(text.data, text.len, word.data, word.len))
            return true;
    return false;
}

bool placeholders_fill_row(const struct sheet_row *row, const char *sheet,
                           bool follows_instructions)
{
    bool has_name = false, has_number = false, has_blank = false;
    bool in_template = follows_instructions || holds_any(bytes_of(sheet), EXAMPLE_WORDS);
    for (size_t i = 0; i < row->cell_count; i++) {
        struct bytes text = row_cell_text(row, i);
        bool is_name = words_find(STOCK_NAMES, text, NULL);
        has_name |= is_name;
        has_number |= words_find(STOCK_NUMBERS, text, NULL);
        has_blank |= !is_name && holds_any(text, BLANKS);
        in_template |= holds_any(text, EXAMPLE_WORDS); /* as its reason in a rejects file does */
    }
    return has_name + has_number + has_blank + in_template >= 2;
}
