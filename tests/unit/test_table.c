#include "schema/tabular.h"
#include "tests/unit/normalise_support.h"

enum { CELL_LIMIT = 16, ROW_LIMIT = 4 };

struct line {
    struct raw cells[CELL_LIMIT];
    size_t count;
};

/* Cells are parted by |, and a heading under another is written UPPER^LOWER. */
static struct line split(struct trial *trial, const char *text)
{
    struct line line = {0};
    char *rest = arena_text(&trial->arena, trial_quoted(trial, text));
    for (char *cell; (cell = strsep(&rest, "|"));) {
        const char *upper = strchr(cell, '^') ? strsep(&cell, "^") : NULL;
        line.cells[line.count++] =
            (struct raw){.kind = RAW_TEXT, .name = bytes_of(upper), .text = bytes_of(cell)};
    }
    return line;
}

struct example {
    const char *header;
    struct {
        const char *cells, *want;
    } rows[ROW_LIMIT];
    const char *mapping;
};

static void read_row(struct trial *trial, const struct table *table, const struct line *row,
                     struct evidence *evidence)
{
    bool stored = table_normalise(table, row->cells, row->count, evidence, &trial->arena,
                                  &trial->record, &trial->findings);
    assert_int_equal(stored, trial->findings.error_count == 0);
}

static struct table *bind_header(struct trial *trial, const char *header)
{
    struct line line = split(trial, header);
    return table_bind(&trial->rules, line.cells, line.count, &trial->arena);
}

/* A row's cells as a rejects file would hold them must read the same in a table of their own. */
static void check_resolved(struct trial *trial, const struct table *table, const char *header,
                           struct line row, const char *want)
{
    for (size_t i = 0; i < row.count; i++)
        row.cells[i].text = table_resolve_cell(table, i, &row.cells[i], &trial->arena);
    struct evidence evidence = {0};
    struct table *alone = bind_header(trial, header);
    read_row(trial, alone, &row, &evidence);
    assert_false(table_judge(alone, &evidence));
    expect_outcome(header, trial_outcome(trial), strstr(want, "ambiguous_code") ? "refused" : want);
}

static void run_example(struct trial *trial, const struct example *example)
{
    struct error err;
    struct mapping *mapping = mapping_new();
    if (example->mapping)
        assert_ok(mapping_add_file(mapping, trial_quoted(trial, example->mapping), &err), &err);
    const char *constants =
        "{`constants`:{`id_number`:`" PATIENT_A "`,`hospital`:`470100018`,`time`:`2024-03-05`}}";
    assert_ok(mapping_add_file(mapping, trial_quoted(trial, constants), &err), &err);
    assert_ok(mapping_check(mapping, trial->schema, &err), &err);
    trial->rules.mapping = mapping;

    struct table *table = bind_header(trial, example->header);
    assert_ok(table_check(table, &err), &err);
    struct evidence all = {0};
    struct line rows[ROW_LIMIT];
    const char *first_outcomes[ROW_LIMIT];
    size_t count = 0;
    for (; count < ROW_LIMIT && example->rows[count].cells; count++) {
        struct evidence own = {0};
        rows[count] = split(trial, example->rows[count].cells);
        read_row(trial, table, &rows[count], &own);
        first_outcomes[count] = trial_outcome(trial);
        evidence_merge(&all, &own);
    }
    bool again = table_judge(table, &all);
    for (size_t i = 0; i < count; i++) {
        read_row(trial, table, &rows[i], &all);
        if (!again)
            assert_string_equal(trial_outcome(trial), first_outcomes[i]);
        expect_outcome(example->header, trial_outcome(trial), example->rows[i].want);
        check_resolved(trial, table, example->header, rows[i], example->rows[i].want);
    }
    trial->rules.mapping = NULL;
    mapping_free(mapping);
}

/* clang-format off */
static const struct example whole_columns[] = {
    {.header = "随访日期", {{"05/03/2024", "`2024-03-05`"}, {"25/03/2024", "`2024-03-25`"}}},
    {.header = "随访日期", {{"05/03/2024 8:30", "`2024-05-03T08:30:00+08:00`"},
                           {"3/25/2024", "`2024-03-25`"}}},
    {.header = "随访日期", {{"05/03/2024", "--date-order"}, {"2024-03-25", "!refused"}}},
    {.header = "随访日期", {{"05/03/2024", "--date-order"}, {"25/03/2024", "!refused"},
                           {"03/25/2024", "!refused"}}},
    {.header = "随访日期", {{"17.3.15", "`2017-03-15`"}, {"17.3.5", "`2017-03-05`"}}},
    {.header = "身份证号", {{"110199195603180000", "damaged_by_spreadsheet"},
                           {"110199195603120000", "damaged_by_spreadsheet"},
                           {PATIENT_A, "!refused"}}},
    {.header = "身份证号", {{"110199195603180000", "!refused"},
                           {"110199195603120017", "check_digit"}}},
    {.header = "药物不良反应", {{"1", "reaction`:false"}, {"2", "reaction`:true"}}},
    {.header = "药物不良反应", {{"1", "reaction`:true"}, {"0", "reaction`:false"}}},
    {.header = "药物不良反应", {{"1", "reaction`:false"}}},
    {.header = "药物不良反应", {{"1", "ambiguous_code"}, {"0", "!refused"}, {"2", "!refused"}}},
    {.header = "是否转诊", {{"1", "ambiguous_code"}, {"2", "ambiguous_code"}}},
};

static const struct example headings[] = {
    {.header = "收缩压（mmHg）|舒 张 压|体重(斤)|gxy_sffs|HeartRate",
     {{"150|95|140|电话随访|72", "`systolic`:150,`diastolic`:95,`method`:`3`,`heart_rate`:72,"
                                 "`weight`:70,"}}},
    {.header = "血压(kPa)", {{"18.7/12", "`systolic`:140,`diastolic`:90"}}},
    {.header = "体重(stone)|xl||村|村",
     {{"11|20|a|东|西", "{`体重(stone)`:`11`,`xl`:`20`,`column 3`:`a`,`村`:`东`,"
                        "`村 (column 5)`:`西`}"}}},
    {.header = "血压(mmHg)^收缩压|血压(mmHg)^舒张压|体重^目前|体重^目标|姓名^|家属^姓名",
     {{"150|95|70|65|甲|乙", "`name`:`甲` & `systolic`:150,`diastolic`:95,`weight`:70,"
                             "`target_weight`:65 & `家属 姓名`:`乙`"}}},
    {.header = "机构名称|机构代码", {{"城关|47", "`hospital`:`47` & `机构名称`:`城关`"}}},
    {.header = "收缩压|SBP", {{"150|150", "!refused"}, {"150|140", "systolic:doubled"},
                             {"150|150|x", "too_many_cells"}, {"150", "!refused"}}},
    {.header = "药物名称1|每日次数1|每次剂量1|ywmc2|yfyl2|其他药物",
     {{"甲|2|5mg|乙|1片 qd|", "[{`name`:`甲`,`times_per_day`:2,`dose`:`5mg`},"
                              "{`name`:`乙`,`times_per_day`:1,`dose`:`1片`}]"},
      {"甲 5mg|||无||", "[{`name`:`甲`,`dose`:`5mg`}]"}}},
    {.header = "药物名称|每次剂量|药物名称|每次剂量",
     {{"甲||乙|5mg", "[{`name`:`甲`},{`name`:`乙`,`dose`:`5mg`}]"}}},
    {.header = "药物1^名称|药物1^每日次数|药物2^名称|药物2^用法",
     {{"甲|1|乙|bid", "[{`name`:`甲`,`times_per_day`:1},{`name`:`乙`,`times_per_day`:2}]"}}},
    {.header = "药物名称1|用法用量|其他药物|用法用量",
     {{"甲|qd|乙|bid", "[{`name`:`甲`,`times_per_day`:1},{`name`:`乙`,`times_per_day`:2}]"}}},
    {.header = "其他药物", {{"乙 5mg", "[{`name`:`乙`,`dose`:`5mg`}]"}}},
    {.header = "体征^体质指数（BMI）（kg/m2）", {{"24.2/22.5", "`bmi`:24.2 & `target_bmi`:22.5"}}},
    {.header = "日吸烟量", {{"10月5日", "is a date"}}},
    {.header = "item|SYS(mmHg)|Irregular heartbeat detected|Body Movement",
     {{"bp_reading|138|Detected|Not detected", "`flags`:[`irregular_pulse`]"}}},
    {.header = "头痛头晕|四肢发麻|呼吸困难", {{"1|√|0", "`symptoms`:[`2`,`8`]"}}},
    {.header = "tests|other_signs|symptoms_other",
     {{"'=1+1|'-头晕|'tis", "`=1+1` & `-头晕` & `'tis`"}}},
    {.header = "id|patient|version|rejected_reason|extra",
     {{"a|b|1|c|{`k`:`'=v`}", "`extra`:{`k`:`'=v`},"}}},
    {.header = "id|patient", {{"7|王", "`extra`:{`id`:`7`,`patient`:`王`}"}}},
    {.header = "item|systolic|event",
     {{"bp_reading|130|", "`bp_reading` & `systolic`:130"}, {"care_event||died", "`event`:`died`"},
      {"|130|", "`hypertension_followup`"}, {"other||", "item:unknown_item"}}},
};

#define CUFF "{`constants`:{`item`:`bp_reading`}}"
static const struct example mapped[] = {
    {"Measurement Date|Timezone|SYS(mmHg)|DIA(mmHg)|Pulse(bpm)|Irregular heartbeat detected|Device",
     {{"2024/03/05 07:30|Asia/Tokyo|135|85|70|1|HEM", "`2024-03-05T06:30:00+08:00` & "
       "`heart_rate`:70,`device`:`HEM`,`flags`:[`irregular_pulse`]"},
      {"2024/03/05 07:30|Europe/Paris|135|85", "time:unknown_zone"}}, CUFF},
    {"Date|Time|Systolic (mmHg)|Diastolic (mmHg)|Pulse (Beats/Min)|Notes",
     {{"Mar 5, 2024|7:30 PM|135|85|70|x", "`2024-03-05T19:30:00+08:00` & `note`:`x`"}}, CUFF},
    {"Date|Heart rate|Systolic|Diastolic|Comments",
     {{"2024-03-05 07:30:10|70|||", "`heart_rate`:70, & !systolic"}}, CUFF},
    {"xl|way|zz|姓名|ADR",
     {{"72|5|10,2|甲|1", "`heart_rate`:72 & `method`:`3` & `symptoms`:[`2`] & "
                         "`extra`:{`姓名`:`甲`} & reaction`:true"}},
     "{`columns`:{`XL`:`heart_rate`,`way`:`method`,`zz`:`症状`,`姓名`:`extra`},"
     "`codes`:{`method`:{`5`:`3`,`3`:`9`},`symptoms`:{`10`:null},`adverse_reaction`:{`1`:true}}}"},
};
/* clang-format on */

static void test_whole_columns(void **state)
{
    for (size_t i = 0; i < COUNT_OF(whole_columns); i++)
        run_example(*state, &whole_columns[i]);
}

static void test_headings(void **state)
{
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        run_example(*state, &headings[i]);
}

static void test_cuff_exports_and_mappings(void **state)
{
    for (size_t i = 0; i < COUNT_OF(mapped); i++)
        run_example(*state, &mapped[i]);
}

static void test_stated_date_order(void **state)
{
    static const struct example example = {
        .header = "time", {{"05/03/2024", "`2024-03-05`"}, {"03/25/2024", "not_a_date"}}};
    struct trial *trial = *state;
    trial->rules.date_order = DATE_ORDER_DMY;
    run_example(trial, &example);
    trial->rules.date_order = DATE_ORDER_UNKNOWN;
}

static void test_header_is_told_from_other_rows(void **state)
{
    struct trial *trial = *state;
    static const struct {
        const char *line;
        size_t score;
    } cases[] = {{"姓名|身份证号|随访日期|村", 3},
                 {"高血压随访表||", 0},
                 {"王|头痛头晕|150/95|良好", 0},
                 {"Date|SYS|DIA", 3}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct line line = split(trial, cases[i].line);
        assert_int_equal(table_score_header(&trial->rules, line.cells, line.count), cases[i].score);
    }
    struct error err;
    assert_int_equal(table_check(bind_header(trial, "身份证号|随访日期"), &err), ST_BAD_REQUEST);
    assert_non_null(strstr(err.hint, "--hospital"));
    assert_int_equal(table_check(bind_header(trial, "Date|SYS|DIA"), &err), ST_BAD_REQUEST);
    assert_non_null(strstr(err.hint, "--item bp_reading"));
    assert_ok(table_check(bind_header(trial, "身份证号|医院|随访日期|血压|空腹血糖"), &err), &err);
    assert_int_equal(
        table_check(bind_header(trial, "身份证号|医院|随访日期|血压|空腹血糖|主食"), &err),
        ST_BAD_REQUEST);
    assert_non_null(strstr(err.hint, "--item diabetes_followup"));
}

static void test_faulty_mappings(void **state)
{
    struct trial *trial = *state;
    static const char *const files[] = {"[]",
                                        "{`column`:{}}",
                                        "{`columns`:{`a`:`sistolic`}}",
                                        "{`codes`:{`method`:1}}",
                                        "{`codes`:{`随访方式`:{}}}",
                                        "{`constants`:{`item`:`x`}}"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct error err;
        struct mapping *mapping = mapping_new();
        enum status st = mapping_add_file(mapping, trial_quoted(trial, files[i]), &err);
        assert_int_equal(st == ST_OK ? mapping_check(mapping, trial->schema, &err) : st,
                         ST_BAD_REQUEST);
        mapping_free(mapping);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_whole_columns),
        cmocka_unit_test(test_headings),
        cmocka_unit_test(test_cuff_exports_and_mappings),
        cmocka_unit_test(test_stated_date_order),
        cmocka_unit_test(test_header_is_told_from_other_rows),
        cmocka_unit_test(test_faulty_mappings),
    };
    return cmocka_run_group_tests(tests, trial_new, trial_free);
}
