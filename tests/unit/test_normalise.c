#include <stdio.h>

#include "tests/unit/normalise_support.h"

struct example {
    const char *members, *want;
};

/* Each example's members are laid over a patient, a hospital and a date. */
static void run_examples(struct trial *trial, const struct example *examples, size_t count)
{
    const struct raw defaults[] = {
        {.kind = RAW_TEXT, .name = bytes_of("id_number"), .text = bytes_of(PATIENT_A)},
        {.kind = RAW_TEXT, .name = bytes_of("hospital"), .text = bytes_of("470100018")},
        {.kind = RAW_TEXT, .name = bytes_of("time"), .text = bytes_of("2024-03-05")},
    };
    trial->rules.defaults = defaults;
    trial->rules.default_count = COUNT_OF(defaults);
    for (size_t i = 0; i < count; i++) {
        const char *json = arena_printf(&trial->arena, "{%s}", examples[i].members);
        trial_normalise(trial, trial_quoted(trial, json));
        expect_outcome(json, trial_outcome(trial), examples[i].want);
    }
    trial->rules.default_count = 0;
    trial->rules.defaults = NULL;
}

static void test_times(void **state)
{
    static const struct example examples[] = {
        {"`time`:`2024-04-01`", "`time`:`2024-04-01`"},
        {"`time`:`2024-03-31T16:30:00Z`", "`2024-04-01T00:30:00+08:00`"},
        {"`time`:`2024-03-05T08:30:15.1239-05:00`", "`2024-03-05T21:30:15.123+08:00`"},
        {"`time`:45356", "`time`:`2024-03-05`"},
        {"`time`:`45356.5`", "`2024-03-05T12:00:00+08:00`"},
        {"`time`:`2024年3月5日`", "`time`:`2024-03-05`"},
        {"`time`:`2024-03-05 晚上8点`", "`2024-03-05T20:00:00+08:00`"},
        {"`time`:`2024-03-05 晚上12点`", "time:not_a_date"},
        {"`time`:`2024 年 3 月 5 号 下午3点20分`", "`2024-03-05T15:20:00+08:00`"},
        {"`time`:`２０２４．３．５`", "`time`:`2024-03-05`"},
        {"`time`:20240305", "`time`:`2024-03-05`"},
        {"`time`:`20240305T083000`", "`2024-03-05T08:30:00+08:00`"},
        {"`time`:`20240305083000`", "`2024-03-05T08:30:00+08:00`"},
        {"`time`:`2024/3/5 0:00:00`", "`time`:`2024-03-05`"},
        {"`time`:`17.3.5`", "`time`:`2017-03-05`"},
        {"`time`:`Mar 5, 2024 12:05 AM`", "`2024-03-05T00:05:00+08:00`"},
        {"`time`:`5-Mar-24`", "`time`:`2024-03-05`"},
        {"`time`:`25/03/2024`", "`time`:`2024-03-25`"},
        {"`time`:`05/03/2024`", "time:ambiguous_date & --date-order"},
        {"`time`:`23/03/24`", "time:ambiguous_date"},
        {"`time`:`2023-02-29`", "time:not_a_date"},
        {"`time`:`2024-03`", "time:not_a_date"},
        {"`time`:`March 2024`", "time:not_a_date"},
        {"`time`:`2024-03-05 25:00`", "time:not_a_date"},
        {"`time`:`08:30`", "`2024-03-05T08:30:00+08:00`"},
        {"`time`:`2024-06-01T12:03:00`", "!refused"},
        {"`time`:`2024-06-02`", "time:in_the_future"},
        {"`time`:`2034-06-01T12:00:00`", "time:in_the_future"},
        {"`time`:`1950-01-01`", "time:before_birth"},
        {"`item`:`bp_reading`,`systolic`:130,`time`:`2000-01-01 00:00`",
         "`2000-01-01T00:00:00+08:00` & time:clock_reset"},
        {"`next_visit`:`1900-01-01`", "!refused & !next_visit"},
        {"`next_visit`:`0000-00-00 00:00:00`", "!refused & !next_visit"},
        {"`next_visit`:`2024-03-04`", "next_visit:before_time"},
    };
    run_examples(*state, examples, COUNT_OF(examples));
}

static void test_identity(void **state)
{
    static const struct example examples[] = {
        {"", "`id_type`:`01` & `sex`:`1`,`birth_date`:`1956-03-12`"},
        {"`id_number`:`11019919560312018x`", "`11019919560312018X`"},
        {"`id_number`:`11019919560312018Ｘ`", "`11019919560312018X`"},
        {"`id_number`:`11019919560312018Ⅹ`", "`11019919560312018X`"},
        {"`id_number`:`'11019919560312018X`", "`11019919560312018X`"},
        {"`id_number`:`11019919560312018X\\t`", "`11019919560312018X`"},
        {"`id_number`:`=\\`11019919560312018X\\``", "`11019919560312018X`"},
        {"`id_number`:`110199 19560312 018X`", "`11019919560312018X`"},
        {"`id_number`:`110199560312001`", "`" PATIENT_A "`"},
        {"`id_number`:110199560312001", "`" PATIENT_A "`"},
        {"`id_number`:`1.10199E+17`", "id_number:damaged_by_spreadsheet & as text"},
        {"`id_number`:" PATIENT_A, "id_number:damaged_by_spreadsheet"},
        {"`id_number`:`110199195603180000`", "!refused"},
        {"`id_number`:`110199195603120017`", "id_number:check_digit & !110199"},
        {"`id_number`:`0001`", "id_number:invalid_id"},
        {"`id_number`:`0001`,`id_type`:`99`", "`id_issuer`:`470100018`,`id_number`:`0001`"},
        {"`id_number`:`e 1234567`,`id_type`:`护照`", "`id_type`:`03`,`id_number`:`E1234567`"},
        {"`id_type`:2", "`id_type`:`02`"},
        {"`sex`:`女`,`birth_date`:`1956-03-13`", "sex:contradicts_id & birth_date:contradicts_id"},
        {"`sex`:`男`,`birth_date`:19560312", "!refused"},
        {"`name`:`阿依古丽·买买提`", "`阿依古丽·买买提`"},
        {"`name`:`刘䶮`", "`刘䶮`"},
        {"`name`:`　𠮷田 `", "`𠮷田`"},
        {"`name`:`Jose\\u0301 O'Neil 2`", "`José O'Neil 2`"},
        {"`name`:`Иван Петров`", "!refused"},
        {"`name`:`ئايگۈل`", "!refused"},
        {"`name`:`Nguyễn Đức Işığı`", "!refused"},
        {"`name`:`\xd6\xa3\xce\xb0`", "name:misdecoded & --encoding"},
        {"`name`:`\xd2\xb6\xce\xb0`", "name:misdecoded"},
        {"`name`:`\xc5\xa3\xc6\xbd`", "name:misdecoded"},
        {"`name`:`\xd0\xbb\xd0\xa1`", "name:misdecoded"}, /* 谢小 */
        {"`name`:`\xce\xba\xce\xb0`", "name:misdecoded"}, /* 魏伟 */
        {"`name`:`\xd0\xa4\xd3\xb1`", "name:misdecoded"}, /* 肖颖 */
        {"`name`:`\xd0\xa4\xd0\xbd`", "name:misdecoded"}, /* 肖薪 */
        {"`name`:`\xd5\xb2\xd5\xb9`", "name:misdecoded"}, /* 詹展 */
        {"`name`:`\xd0\xa4\xd0\xbe`", "name:misdecoded"}, /* 肖芯, or Фо */
        {"`name`:`\xce\xa4\xce\xb5`", "name:misdecoded"}, /* 韦蔚, or Τε */
        {"`name`:`\xd0\xbb\xcd\xae`", "name:misdecoded"}, /* 谢彤, a letter and an accent */
        {"`name`:`\xca\xb7\xd4\xb4`", "name:misdecoded"}, /* 史源 */
        {"`name`:`\xc2\xb7\xd0\xbd`", "name:misdecoded"}, /* 路薪 */
        {"`name`:`\xc3\xa9\xcc\xa3`", "name:misdecoded"}, /* 茅蹋, which composes */
        {"`name`:`علي`", "`name`:`علي`"},
        {"`name`:`Фан Ли`", "`name`:`Фан Ли`"},
        {"`name`:`Ян`", "`name`:`Ян`"},
        {"`name`:`Ли`", "`name`:`Ли`"},
        {"`name`:`???`,`hospital`:`同上`", "name:misdecoded & hospital:ditto"},
        {"`name`:`王\\t建国`", "name:control_character"},
        {"`hospital`:`470100018.0`", "`hospital`:`470100018`"},
        {"`hospital`:`470100018.000`", "`hospital`:`470100018`"},
        {"`hospital`:`470.100.018,00`", "`hospital`:`470100018`"},
        {"`hospital`:`470\u202f100\u202f018`", "`hospital`:`470100018`"},
        {"`hospital`:`470'100'018`", "`hospital`:`470100018`"},
        {"`hospital`:`1.001`", "`hospital`:`1.001`"},
        {"`hospital`:`4.70100018E8`", "hospital:damaged_by_spreadsheet"},
        {"`name`:`Ö£Î°`", "name:misdecoded"},
        {"`name`:`王\\ufffd`", "name:misdecoded"},
        {"`name`:`锟斤拷`", "name:misdecoded"},
        {"`phone`:`无`,`hospital`:470100018", "!phone & `hospital`:`470100018`"},
        {"`hospital`:`470,100,018`", "`hospital`:`470100018`"},
        {"`hospital`:`470 100 018.00`", "`hospital`:`470100018`"},
        {"`hospital`:`470100018.0`", "`hospital`:`470100018`"},
        {"`hospital`:`47.01`", "`hospital`:`47.01`"},
        {"`name`:`王\\n建国`", "name:control_character"},
        {"`hospital`:`城关（东）卫生院`", "`城关（东）卫生院`"},
    };
    run_examples(*state, examples, COUNT_OF(examples));
}

static void test_values(void **state)
{
    static const struct example examples[] = {
        {"`血压`:`150/95`", "`systolic`:150,`diastolic`:95,"},
        {"`血压`:`150／95 mmHg`", "`systolic`:150,`diastolic`:95,"},
        {"`血压`:`150-95`", "`systolic`:150,`diastolic`:95,"},
        {"`血压`:`140.90`", "systolic:ambiguous"},
        {"`血压`:140.9", "systolic:ambiguous"},
        {"`血压`:`140.0`", "`systolic`:140,"},
        {"`收缩压`:`140.90`", "`systolic`:141,"},
        {"`运动`:`3/30`", "exercise_times:not_a_number"},
        {"`运动(次/周)`:`3/5`", "`exercise_times`:3,`target_exercise_times`:5,"},
        {"`next_visit`:`2104-06-05`", "next_visit:out_of_range"},
        {"`血压`:`150,95`", "systolic:not_a_number"},
        {"`血压`:`18.7/12.0`", "systolic:out_of_range & diastolic:out_of_range & kPa"},
        {"`血压`:`18.7/12.0kPa`", "`systolic`:140,`diastolic`:90,"},
        {"`血压`:`80/130`", "systolic:not_above & swapped"},
        {"`systolic`:`１５０`,`diastolic`:`未测`", "`systolic`:150, & !diastolic"},
        {"`systolic`:131.06,`diastolic`:`84.5`", "`systolic`:131,`diastolic`:85,"},
        {"`systolic`:0,`heart_rate`:`72次/分`", "!systolic & `heart_rate`:72,"},
        {"`systolic`:1e30", "systolic:out_of_range"},
        {"`systolic`:`abc`,`weight`:-70,`method`:7,`bmi`:[]",
         "systolic:not_a_number & weight:out_of_range & method:unknown_code & bmi:wrong_type"},
        {"`体重`:`70/65`", "`weight`:70,`target_weight`:65,"},
        {"`体重`:`140/130斤`", "`weight`:70,`target_weight`:65,"},
        {"`体重`:`/65`", "`target_weight`:65, & !`weight`"},
        {"`体重`:`70/`", "`weight`:70, & !target"},
        {"`体重`:`70/65`,`target_weight`:66", "target_weight:doubled"},
        {"`weight`:`70,5`,`height`:1.7", "`weight`:70.5, & `height`:170,"},
        {"`weight`:63.9,`bmi`:`24.555`", "`weight`:63.9,`bmi`:24.56,"},
        {"`cigarettes`:`半包`,`alcohol`:`二两`", "`cigarettes`:10,`alcohol`:2,"},
        {"`cigarettes`:`无`,`weight`:`无`", "`cigarettes`:0, & !weight"},
        {"`运动`:`3次/周 30分钟/次`", "`exercise_times`:3,`exercise_minutes`:30,"},
        {"`salt`:`中/轻`", "`salt`:`2` & `target_salt`:`1`"},
        {"`method`:`2.家庭`", "`method`:`2`"},
        {"`method`:`Home Visit`", "`method`:`2`"},
        {"`method`:`3.家庭`", "method:unknown_code"},
        {"`exercise_frequency`:`2.1`", "exercise_frequency:unknown_code"},
        {"`symptoms`:`2、6`", "`symptoms`:[`2`,`6`]"},
        {"`symptoms`:[6,`头晕`,`6`]", "`symptoms`:[`2`,`6`]"},
        {"`symptoms`:`2 头痛头晕，8.四肢发麻`", "`symptoms`:[`2`,`8`]"},
        {"`symptoms`:`2 6`", "`symptoms`:[`2`,`6`]"},
        {"`symptoms`:`无`", "`symptoms`:[`1`]"},
        {"`symptoms`:`1,2`", "symptoms:contradictory & !refused"},
        {"`symptoms`:`2、咳嗽`", "symptoms:unknown_code"},
        {"`symptoms`:[]", "!symptoms"},
        {"`adverse_reaction`:1", "`adverse_reaction`:false & form_code"},
        {"`adverse_reaction`:`2.有`", "`adverse_reaction`:true"},
        {"`adverse_reaction`:`有：干咳`",
         "`adverse_reaction`:true & `adverse_reaction_text`:`干咳`"},
        {"`tests`:`a\\r\\n10⁹/L 5μg`", "`tests`:`a\\u000a10⁹/L 5μg`"},
        {"`tests`:`'=1+1`", "`tests`:`'=1+1`"},
        {"`tests`:`a\\u0007`", "tests:control_character"},
        {"`systolc`:150", "systolc:unknown_field & did you mean systolic?"},
        {"`id`:`x`,`patient`:`y`,`version`:3", "!refused"},
        {"`extra`:{`村`:`东村`,`n`:5,`gap`:`-`}", "`extra`:{`村`:`东村`,`n`:`5`,`gap`:`-`}"},
        {"`item`:`visit`", "item:unknown_item"},
        {"`item`:`care_event`", "event:required"},
        {"`item`:`bp_reading`", "systolic:required"},
        {"`item`:`diabetes_followup`,`空腹血糖`:`6.8mmol/L`,`hba1c`:`7.1%`,`symptoms`:`多饮`",
         "`fasting_glucose`:6.8,`hba1c`:7.1,`symptoms`:[`2`]"},
    };
    run_examples(*state, examples, COUNT_OF(examples));
}

static void test_medications(void **state)
{
    static const struct example examples[] = {
        {"`medications`:`硝苯地平缓释片 20mg bid`",
         "[{`name`:`硝苯地平缓释片`,`times_per_day`:2,`dose`:`20mg`}]"},
        {"`medications`:`氨氯地平 每日1次，每次5mg；缬沙坦80mg QD`",
         "[{`name`:`氨氯地平`,`times_per_day`:1,`dose`:`5mg`},{`name`:`缬沙坦`,`times_per_day`:1,`"
         "dose`:`80mg`}]"},
        {"`medications`:`阿司匹林 半片 qn`", "`dose`:`半片`,`frequency`:`03`"},
        {"`medications`:`自服中药，具体不详`", "[{`name`:`自服中药，具体不详`}]"},
        {"`medications`:`维生素B12片`", "[{`name`:`维生素B12片`}]"},
        {"`medications`:`甲\u00a05\u00a0mg qd`", "`name`:`甲`,`times_per_day`:1,"},
        {"`medications`:`甲 2,5mg qd`", "[{`name`:`甲`,`times_per_day`:1,`dose`:`2,5mg`}]"},
        {"`medications`:`甲 早5mg 晚2.5mg；乙 1片`", "[{`name`:`甲 早5mg 晚2.5mg`},{`name`:`乙`,"},
        {"`medications`:`甲 5mg qd 乙 10mg bid`", "[{`name`:`甲 5mg qd 乙 10mg bid`}]"},
        {"`medications`:`甲 30mg 1片`", "[{`name`:`甲 30mg`,`dose`:`1片`}]"},
        {"`medications`:`无`", "!medications"},
        {"`medications`:[{`name`:`a 5mg`,`dose`:2.5}]", "[{`name`:`a 5mg`,`dose`:`2.5`}]"},
        {"`medications`:[{`name`:`a`,`dos`:1}]", "medications.dos:unknown_field & dose?"},
        {"`medications`:[{`name`:`a`,`times_per_day`:99}]",
         "medications.times_per_day:out_of_range"},
        {"`药物名称1`:`甲`,`药物名称2`:`乙`,`每日次数1`:2",
         "[{`name`:`甲`,`times_per_day`:2},{`name`:`乙`}]"},
    };
    run_examples(*state, examples, COUNT_OF(examples));
}

static void test_required_fields_and_limits(void **state)
{
    struct trial *trial = *state;
    assert_false(trial_normalise(trial, bytes_of("{}")));
    expect_outcome("{}", trial_outcome(trial),
                   "id_number:required & hospital:required & time:required");
    assert_false(trial_normalise(trial, bytes_of("[]")));

    struct buffer drugs = {0};
    for (int i = 0; i < 32; i++)
        buffer_add_text(&drugs, "a;");
    const struct example examples[] = {
        {arena_printf(&trial->arena, "`name`:`a%049d`", 0), "!refused"},
        {arena_printf(&trial->arena, "`name`:`a%050d`", 0), "name:too_long"},
        {arena_printf(&trial->arena, "`medications`:`%s`", buffer_text(&drugs)), "!refused"},
        {arena_printf(&trial->arena, "`medications`:`%sb`", buffer_text(&drugs)), "too_many"},
    };
    buffer_free(&drugs);
    run_examples(trial, examples, COUNT_OF(examples));
}

static void test_published_id_numbers(void **state)
{
    struct trial *trial = *state;
    FILE *file = fopen(SOURCE_DIR "/../shared/samples/cn-id/vectors.csv", "r");
    if (!file)
        skip();
    char line[256], number[32], verdict[16];
    int count = 0;
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%31[0-9X],%15[a-z]", number, verdict) != 2)
            continue;
        struct error err;
        enum status st = normalise_resident_id(&trial->rules, bytes_of(number), &trial->arena,
                                               &trial->record, &err);
        if ((st == ST_OK) != !strcmp(verdict, "valid"))
            fail_msg("%s should be %s", number, verdict);
        count++;
    }
    fclose(file);
    assert_int_equal(count, 20);
}

static struct bytes document_of(struct trial *trial, const char *members)
{
    const char *json = arena_printf(&trial->arena, "{`time`:`2024-03-05`,%s}", members);
    assert_true(trial_normalise(trial, trial_quoted(trial, json)));
    struct buffer out = {0};
    codec_encode_document(&trial->record, &out);
    struct bytes document = arena_copy(&trial->arena, buffer_bytes(&out));
    buffer_free(&out);
    return document;
}

static void test_which_documents_are_one_patient(void **state)
{
    static const struct {
        const char *a, *b;
        bool same;
    } cases[] = {
        {"`hospital`:`1`,`id_type`:`99`,`id_number`:`0001`",
         "`hospital`:`2`,`id_type`:`99`,`id_number`:`0001`", false},
        {"`hospital`:`1`,`id_type`:`99`,`id_number`:`0001`",
         "`hospital`:`2`,`id_type`:`99`,`id_number`:`0001`,`id_issuer`:`1`", true},
        {"`hospital`:`1`,`id_type`:`99`,`id_number`:`23`",
         "`hospital`:`12`,`id_type`:`99`,`id_number`:`3`", false},
        {"`hospital`:`1`,`id_number`:`" PATIENT_A "`",
         "`hospital`:`2`,`id_type`:`05`,`id_number`:`110199560312001`", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(
            bytes_equal(document_of(*state, cases[i].a), document_of(*state, cases[i].b)),
            cases[i].same);
}

static void test_filter_values(void **state)
{
    struct trial *trial = *state;
    const struct dataset *visit = schema_dataset(trial->schema, DATASET_DEFAULT);
    static const struct {
        const char *field, *text;
        enum status want;
        int64_t number;
    } values[] = {
        {"systolic", "0", ST_OK, 0},         {"systolic", "139.5", ST_BAD_REQUEST, 0},
        {"weight", "70.5", ST_OK, 7050},     {"method", "电话", ST_OK, 2},
        {"symptoms", "2;6", ST_OK, 34},      {"symptoms", "x", ST_BAD_REQUEST, 0},
        {"item", "bp_reading", ST_OK, 2},    {"next_visit", "1970-01-02", ST_OK, 1},
        {"name", "\xff", ST_BAD_REQUEST, 0}, {"name", "", ST_BAD_REQUEST, 0},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        union value value;
        enum status st =
            normalise_value(&trial->rules, dataset_field(visit, bytes_of(values[i].field)),
                            bytes_of(values[i].text), &trial->arena, &value, &err);
        if (st != values[i].want || (st == ST_OK && value.number != values[i].number))
            fail_msg("%s=%s", values[i].field, values[i].text);
    }

    static const struct {
        const char *text;
        int64_t first_s, length_ms;
    } spans[] = {
        {"2024-03-05", 1709568000, 86400000},
        {"2024-02", 1706716800, INT64_C(29) * 86400000},
        {"2024", 1704038400, INT64_C(366) * 86400000},
        {"2024-03-05T00:00:00 08:00", 1709568000, 1},
        {"1900-01-01", -2209017600, 86400000},
    };
    int64_t first = 0, last = 0;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        assert_ok(normalise_span(&trial->rules, bytes_of(spans[i].text), &first, &last, &err),
                  &err);
        assert_int_equal(first, spans[i].first_s * 1000);
        assert_int_equal(last - first + 1, spans[i].length_ms);
    }
    assert_int_equal(normalise_span(&trial->rules, bytes_of("2024-13"), &first, &last, &err),
                     ST_BAD_REQUEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times),
        cmocka_unit_test(test_identity),
        cmocka_unit_test(test_values),
        cmocka_unit_test(test_medications),
        cmocka_unit_test(test_required_fields_and_limits),
        cmocka_unit_test(test_published_id_numbers),
        cmocka_unit_test(test_which_documents_are_one_patient),
        cmocka_unit_test(test_filter_values),
    };
    return cmocka_run_group_tests(tests, trial_new, trial_free);
}
