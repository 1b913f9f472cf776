#include <stdio.h>
#include <time.h>

#include "base/calendar.h"
#include "base/json_text.h"
#include "base/text.h"
#include "tests/unit/support.h"

static void test_days_agree_with_the_c_library(void **state)
{
    (void)state;
    for (int32_t day = -62000; day < 90000; day++) {
        struct tm parts;
        assert_non_null(gmtime_r(&(time_t){(time_t)day * 86400}, &parts));
        struct date date = calendar_date(day);
        if (date.year != parts.tm_year + 1900 || date.month != parts.tm_mon + 1 ||
            date.day != parts.tm_mday || !calendar_is_valid(date) || calendar_day(date) != day)
            fail_msg("day %d", day);
    }
}

static int32_t day_of(int year, int month, int day)
{
    return calendar_day((struct date){year, month, day});
}

static void test_months_ages_and_zones(void **state)
{
    (void)state;
    assert_false(calendar_is_valid((struct date){1900, 2, 29}));
    assert_int_equal(calendar_add_months(day_of(2023, 11, 30), 3), day_of(2024, 2, 29));
    assert_int_equal(calendar_add_months(day_of(2024, 1, 31), -2), day_of(2023, 11, 30));
    assert_int_equal(calendar_age(day_of(1960, 2, 29), day_of(2025, 2, 28)), 64);
    assert_int_equal(calendar_age(day_of(1960, 2, 29), day_of(2025, 3, 1)), 65);
    assert_int_equal(calendar_local_day(-1, 0), -1);
    assert_int_equal(calendar_local_day(-1, 480), 0);

    struct buffer out = {0};
    calendar_write_time(&out, -1, -210);
    assert_string_equal(buffer_text(&out), "1969-12-31T20:29:59.999-03:30");
    buffer_free(&out);
    int minutes = 0;
    assert_true(calendar_read_offset(bytes_of("-0330"), &minutes) && minutes == -210);
    assert_false(calendar_read_offset(bytes_of("+25:00"), &minutes));
}

static void test_search_keys(void **state)
{
    static const char *const same[][2] = {{"阿依古丽•买买提", "阿依古丽·买买提"},
                                          {"阿依古丽・买买提", "阿依古丽·买买提"},
                                          {"王　建国", "王建国"},
                                          {"ＪＯＳÉ Li", "joséli"},
                                          {"𠮷田", "𠮷田"}};
    (void)state;
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(same); i++)
        assert_string_equal(arena_text(&arena, text_search_key(bytes_of(same[i][0]), &arena)),
                            same[i][1]);
    arena_free(&arena);
}

static void test_validity_and_trimming(void **state)
{
    (void)state;
    assert_true(text_is_utf8(bytes_of("a𠮷")));
    assert_false(text_is_utf8(bytes_of("\xe7\x8e")));
    assert_false(text_is_utf8(bytes_of("\xed\xa0\x80")));
    assert_true(bytes_is(text_trim(bytes_of("\ufeff\t王 二\u3000\u200b\r\n")), "王 二"));
    assert_int_equal(text_distance(bytes_of("systolc"), bytes_of("systolic")), 1);
}

/* Texts are copied in pieces whose sizes depend on the length. */
static void test_json_escapes_at_every_place_and_length(void **state)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwx";
    static const char *const cases[][2] = {
        {"\"", "\\\""}, {"\\", "\\\\"}, {"\n", "\\u000a"}, {"王", "王"}, {"", ""}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int before = 0; before < 12; before++) {
            for (int after = 0; after < 12; after++) {
                char text[32], wanted[40];
                struct buffer out = {0};
                snprintf(text, sizeof text, "%.*s%s%.*s", before, letters, cases[i][0], after,
                         letters + before);
                snprintf(wanted, sizeof wanted, "\"%.*s%s%.*s\"", before, letters, cases[i][1],
                         after, letters + before);
                json_text_string(&out, bytes_of(text));
                assert_string_equal(buffer_text(&out), wanted);
                buffer_free(&out);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_days_agree_with_the_c_library),
        cmocka_unit_test(test_months_ages_and_zones),
        cmocka_unit_test(test_search_keys),
        cmocka_unit_test(test_validity_and_trimming),
        cmocka_unit_test(test_json_escapes_at_every_place_and_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
