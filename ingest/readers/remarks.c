#include "ingest/readers/remarks.h"

#include <ctype.h>

#include "base/text.h"
#include "schema/text_cursor.h"

enum { LABEL_LIMIT_BYTES = 256, MIDDLE_DOT = 0xB7, LONGEST_NAME_CHARACTERS = 4 };

/* As text_search_key gives them: in lower case, with no spaces. */
static const char *const total_words[] = {
    "合计",       "总计", "小计",    "共计",   "累计",  "汇总",   "总数",
    "总人数",     "平均", "平均值",  "平均数", "total", "totals", "subtotal",
    "grandtotal", "sum",  "average", "mean",   NULL,
};
static const char *const note_openings[] = {
    "注:",  "注意", "备注", "说明",   "填表",     "填报",      "制表",       "审核",      "复核",
    "签名", "签字", "盖章", "负责人", "单位",     "统计人",    "录入",       "打印",      "导出",
    "上报", "院长", "村医", "经办",   "以下空白", "数据来源",  "note:",      "notes:",    "source:",
    "#",    "※",    "```",  "---",    "signed",   "signature", "preparedby", "checkedby", NULL,
};
static const char *const instruction_words[] = {
    "必填", "选填", "填写", "请填", "请选",     "请输入",   "格式",   "例如", "示例",
    "单选", "多选", "18位", "yyyy", "required", "optional", "format", NULL,
};

/* A mark of an example is a whole cell, the start of one, or any part of one. */
static const char *const example_labels[] = {"例",   "例1",  "例一",    "例如",   "例子", "范例",
                                             "示范", "模板", "example", "sample", "e.g.", NULL};
static const char *const example_openings[] = {
    "示例", "样例", "举例", "范例:", "例:", "例如:", "如:", "example:", NULL};
static const char *const example_marks[] = {"(示例",     "(样例",    "(范例",  "(例)",
                                            "(example)", "为示例",   "是示例", "填写示例",
                                            "填写样例",  "填写范例", NULL};

static bool holds(struct bytes key, struct bytes word)
{
    return key.len >= word.len && memmem(key.data, key.len, word.data, word.len);
}

static bool any_word(struct bytes key, bool (*fits)(struct bytes key, struct bytes word),
                     const char *const *words)
{
    while (*words && !fits(key, bytes_of(*words)))
        words++;
    return *words;
}

static struct bytes key_of(const struct sheet_row *row, size_t column, struct arena *scratch)
{
    struct bytes text = row_cell_text(row, column);
    size_t len = MIN(text.len, LABEL_LIMIT_BYTES);
    while (len < text.len && (text.data[len] & 0xC0) == 0x80)
        len--;
    return text_search_key(bytes_at(text.data, len), scratch);
}

bool remarks_is_total(const struct sheet_row *row, const struct row_shape *shape,
                      size_t name_column, struct arena *scratch)
{
    if (shape->has_date)
        return false;
    size_t column = shape->first;
    while (column < row->cell_count &&
           (!row_cell_text(row, column).len || row_text_is_numeric(row_cell_text(row, column))))
        column++;
    struct bytes key = key_of(row, column, scratch);
    for (const char *const *at = total_words; *at; at++) {
        struct bytes word = bytes_of(*at);
        /* The sum of a column of ID numbers is as long as one, so only a bare word outweighs it. */
        if (bytes_equal(key, word) && (column == shape->first || !shape->has_long_number))
            return true;
        bool may_be_name = column == name_column && bytes_is(word, "平均") &&
                           text_length(key) <= LONGEST_NAME_CHARACTERS;
        if (key.len <= word.len || shape->has_long_number || may_be_name)
            continue;
        bool latin = isalpha(word.data[0]);
        if ((bytes_starts_with(key, word) && !(latin && isalpha(key.data[word.len]))) ||
            (!latin && text_ends_with(key, *at)))
            return true;
    }
    return false;
}

bool remarks_is_instruction(const struct sheet_row *row, struct arena *scratch)
{
    size_t cells = 0;
    for (size_t column = 0; column < row->cell_count; column++)
        cells += any_word(key_of(row, column, scratch), holds, instruction_words);
    return cells >= 2;
}

bool remarks_is_example(const struct sheet_row *row, struct arena *scratch)
{
    for (size_t column = 0; column < row->cell_count; column++) {
        struct bytes key = key_of(row, column, scratch);
        if (any_word(key, bytes_equal, example_labels) ||
            any_word(key, bytes_starts_with, example_openings) ||
            any_word(key, holds, example_marks))
            return true;
    }
    return false;
}

/* Words and then a colon, as in 填表人：; a time of day is not one. */
static bool is_labelled(struct bytes key)
{
    for (size_t i = 0; i < key.len && !isdigit(key.data[i]); i++)
        if (key.data[i] == ':')
            return i > 0;
    return false;
}

/* Longer than a name, and not a row that was written with some other separator. */
static bool is_sentence(struct bytes text)
{
    size_t ideographs = 0;
    size_t spaces = 0;
    size_t numbers_after_separators = 0;
    uint32_t before = 0;
    while (text.len) {
        uint32_t character = text_next(&text);
        if (character == MIDDLE_DOT)
            return false;
        ideographs += character >= 0x3000;
        spaces += character == ' ' && before != ' ';
        numbers_after_separators +=
            character - '0' < 10 && before && before < 0x80 && strchr(",;|\t ", (int)before);
        before = character;
    }
    return (ideographs >= 6 || spaces >= 3) && numbers_after_separators < 3;
}

bool remarks_is_note(const struct sheet_row *row, const struct row_shape *shape, bool in_margin,
                     bool in_field, struct arena *scratch)
{
    if (shape->numeric > 2)
        return false;
    struct bytes key = key_of(row, shape->first, scratch);
    if (any_word(key, bytes_starts_with, note_openings))
        return true;
    if (in_field && !in_margin)
        return false;
    if (is_labelled(key))
        return true;
    /* A lone cell in no field's column is most often the serial number of a row left unfilled. */
    struct bytes text = row_cell_text(row, shape->first);
    return shape->filled == 1 && (is_sentence(text) || (!in_field && text_length(text) < 16));
}
