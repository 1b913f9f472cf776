/* Every entry of the catalogue must be found again from its own English, whatever the others are.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/embedded.h"
#include "base/text.h"
#include "schema/translate.h"

extern const struct embedded_file message_files[];

static struct schema *schema;

static const char *chinese_of(const char *english)
{
    static struct buffer out;
    struct field_labels labels = translate_labels(schema);
    out.len = 0;
    message_translate(&out, bytes_of(english), &labels);
    return buffer_text(&out);
}

static uint32_t mo_number(size_t offset)
{
    uint32_t number;
    memcpy(&number, message_files->content.data + offset, sizeof number);
    return number;
}

static const char *mo_text(size_t table_at, size_t entry)
{
    return (const char *)message_files->content.data +
           mo_number(mo_number(table_at) + 8 * entry + 4);
}

/* Argument N is N's digit three times, after a path's start if it is a string. */
static void add_argument(struct buffer *out, char number, bool is_string)
{
    buffer_printf(out, "%s%c%c%c", is_string ? "/x" : "", number, number, number);
}

static void fill(const char *id, const char *translation, struct buffer *english,
                 struct buffer *chinese)
{
    char conversions[10] = {0};
    for (size_t count = 0; *id; id++) {
        if (*id != '%' || id[1] == ' ' || *++id == '%') {
            buffer_add_byte(english, (uint8_t)*id);
            continue;
        }
        id += strcspn(id, "scduif");
        conversions[++count] = *id;
        if (*id == 'c')
            buffer_add_byte(english, 'x');
        else
            add_argument(english, (char)('0' + count), *id == 's');
    }
    for (const char *at = translation; *at; at++) {
        if (*at != '{' || !strchr("123456789", at[1])) {
            buffer_add_byte(chinese, (uint8_t)*at);
            continue;
        }
        if (conversions[at[1] - '0'] == 'c')
            buffer_add_byte(chinese, 'x');
        else
            add_argument(chinese, at[1], conversions[at[1] - '0'] == 's');
        at = strchr(at, '}');
    }
}

static bool equal_but_for_spaces(const char *left, const char *right)
{
    for (;; left++, right++) {
        left += strspn(left, " ");
        right += strspn(right, " ");
        if (*left != *right || !*left)
            return *left == *right;
    }
}

static void test_each_message_is_found_alone_and_after_a_prefix(void **state)
{
    (void)state;
    size_t tried = 0;
    size_t wrong = 0;
    for (size_t i = 0; i < 2 * (size_t)mo_number(8); i++) {
        const char *id = mo_text(12, i / 2);
        const char *translation = mo_text(16, i / 2);
        if (!*id || strchr(id, '\004') || !strcmp(id, translation))
            continue;
        struct buffer english = {0};
        struct buffer chinese = {0};
        buffer_add_text(&english, i % 2 ? "row 7: systolic: " : "");
        buffer_add_text(&chinese, i % 2 ? "第 7 行：收缩压：" : "");
        fill(id, translation, &english, &chinese);
        const char *got = chinese_of(buffer_text(&english));
        if (!equal_but_for_spaces(got, buffer_text(&chinese))) {
            print_error("%s gave %s\n", buffer_text(&english), got);
            wrong++;
        }
        tried++;
        buffer_free(&english);
        buffer_free(&chinese);
    }
    assert_true(tried > 1000);
    assert_int_equal(wrong, 0);
}

static void test_a_list_is_split_only_between_its_reasons(void **state)
{
    struct buffer out = {0};
    struct field_labels labels = translate_labels(schema);
    (void)state;
    message_translate_list(&out, bytes_of("weight is not a number | sheet \"一 | 二\" row 3"),
                           &labels);
    assert_string_equal(buffer_text(&out), "体重请填写数字 | 工作表“一 | 二”第 3 行");
    buffer_free(&out);
}

static void test_arguments(void **state)
{
    static const char *const cases[][2] = {
        {"could not read the journal: Permission denied", "无法读取预写日志：没有权限"},
        {"could not read /tmp/a b", "无法读取 /tmp/a b"},
        {"unknown parameter the journal", "不认识参数 the journal"},
        {"systolic: must exceed diastolic; are the two swapped?",
         "收缩压：应高于舒张压，是否填反了？"},
        {"could not read name", "无法读取 name"},
        {"unknown parameter x | is required", "不认识参数 x | is required"},
        {"file \"weight\": is required", "文件“weight”：必须填写"},
        {"file \"time: a | b\": is required", "文件“time: a | b”：必须填写"},
        {"another row has the same patient, hospital and time, and differs in systolic, weight; "
         "see a.csv line 2",
         "另一行的患者、机构和时间与此相同，但收缩压、体重不同；见 a.csv 第 2 行"},
        {"nothing: of the kind", "nothing: of the kind"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(chinese_of(cases[i][0]), cases[i][1]);
}

static void test_random_chains_stay_text(void **state)
{
    static const char *const pieces[] = {": ",     " | ",   " ",        "in ", "could not ",
                                         "; see ", "row 1", "{1}",      "%s",  "表",
                                         "\"",     "time",  " must be "};
    unsigned seed = 1;
    (void)state;
    for (int round = 0; round < 200; round++) {
        struct buffer english = {0};
        for (int left = rand_r(&seed) % 80; left >= 0; left--)
            buffer_add_text(&english, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
        assert_true(text_is_utf8(bytes_of(chinese_of(buffer_text(&english)))));
        buffer_free(&english);
    }
}

static void test_only_named_members_of_json_change(void **state)
{
    struct buffer json = {0};
    (void)state;
    buffer_add_text(&json, "{\"n\":1.10,\"a\":[{\"b\":\"is required\",\"c\":\"is required\\\"}\"}],"
                           "\"record\":{\"a\":{\"b\":\"is required\"}},\"d\":[\"is required\"]}");
    translate_json(&json, "a.b d.", schema);
    assert_string_equal(buffer_text(&json),
                        "{\"n\":1.10,\"a\":[{\"b\":\"必须填写\",\"c\":\"is required\\\"}\"}],"
                        "\"record\":{\"a\":{\"b\":\"is required\"}},\"d\":[\"必须填写\"]}");
    buffer_free(&json);
}

static void test_the_preferred_language(void **state)
{
    static const char *const chinese[] = {"zh",           "ZH-cn,en;q=0.9", "en;q=0.5, zh-Hans",
                                          "fr, zh;q=0.1", "zh_CN.UTF-8",    "fr:zh:en"};
    static const char *const english[] = {NULL,  "",      "en-US,zh;q=0.9", "zh;q=0", "*",
                                          "zha", "en,zh", "C.UTF-8",        ";=,"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(chinese); i++)
        assert_true(message_prefers_chinese(chinese[i]));
    for (size_t i = 0; i < COUNT_OF(english); i++)
        assert_false(message_prefers_chinese(english[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_message_is_found_alone_and_after_a_prefix),
        cmocka_unit_test(test_arguments),
        cmocka_unit_test(test_a_list_is_split_only_between_its_reasons),
        cmocka_unit_test(test_random_chains_stay_text),
        cmocka_unit_test(test_only_named_members_of_json_change),
        cmocka_unit_test(test_the_preferred_language),
    };
    schema = schema_open();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    schema_close(schema);
    return failed;
}
