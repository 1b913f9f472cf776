#include "schema/heading.h"
#include "schema/json.h"
#include "schema/render.h"
#include "tests/unit/normalise_support.h"

#define PEAK "{`number`:16,`name`:`peak`,`zh`:`峰值`,`en`:`Peak`,`type`:`number`,`min`:50,`max`:900"
#define GRADE "{`number`:100,`name`:`grade`,`zh`:`级`,`en`:`Grade`,`type`:`code`,`codes`:`g`}"
#define MILD "{`code`:`1`,`zh`:`轻`,`en`:`mild`}"
#define SEVERE "{`code`:`2`,`zh`:`重`,`en`:`severe`}"

static struct bytes file_of(struct trial *trial, int number, const char *fields, const char *codes)
{
    return trial_quoted(
        trial, arena_printf(&trial->arena,
                            "{`format`:1,`name`:`asthma`,`number`:%d,`zh`:`哮喘`,`en`:`Asthma`,"
                            "`fields`:[%s],`code_tables`:{`g`:[%s]}}",
                            number, fields, codes));
}

static void test_a_users_dataset_and_its_changes(void **state)
{
    static const struct {
        const char *fields, *codes;
        enum status want;
    } changes[] = {
        {PEAK ",`aliases`:[`PEF`]}," GRADE ",{`number`:17,`use`:`weight`}", MILD "," SEVERE, ST_OK},
        {PEAK "}", MILD, ST_CONFLICT},
        {PEAK ",`decimals`:1}," GRADE, MILD, ST_CONFLICT},
        {PEAK ",`unit`:`L`}," GRADE, MILD, ST_CONFLICT},
        {PEAK ",`sealed`:true}," GRADE, MILD, ST_CONFLICT},
        {PEAK ",`required`:true}," GRADE, MILD, ST_CONFLICT},
        {PEAK "}," GRADE, SEVERE "," MILD, ST_CONFLICT},
        {"{`number`:16,`use`:`heart_rate`}," GRADE, MILD, ST_CONFLICT},
        {PEAK ",`colour`:1}," GRADE, MILD, ST_INVALID},
        {PEAK ",`pair`:`nothing`}," GRADE, MILD, ST_INVALID},
        {PEAK "}," GRADE "," GRADE, MILD, ST_INVALID},
        {PEAK "}," GRADE, MILD "," MILD, ST_INVALID},
        {PEAK "}," GRADE, "", ST_INVALID},
        {"{`number`:5,`use`:`weight`}", MILD, ST_INVALID},
        {"{`number`:128,`use`:`weight`}", MILD, ST_INVALID},
        {"7", MILD, ST_INVALID},
        {"{", MILD, ST_BAD_REQUEST},
    };
    struct trial *trial = *state;
    struct error err;
    const struct dataset *first = NULL;
    assert_int_equal(schema_check(trial->schema, file_of(trial, 2, PEAK "}", MILD), &err),
                     ST_CONFLICT);
    assert_ok(schema_add(trial->schema, file_of(trial, 100, PEAK "}," GRADE, MILD), &first, &err),
              &err);
    assert_int_equal(schema_check(trial->schema, file_of(trial, 101, PEAK "}," GRADE, MILD), &err),
                     ST_CONFLICT);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (schema_check(trial->schema, file_of(trial, 100, changes[i].fields, changes[i].codes),
                         &err) != changes[i].want)
            fail_msg("change %zu: %s", i, err.message);

    assert_true(trial_normalise(
        trial, trial_quoted(trial, "{`item`:`asthma`,`id_number`:`" PATIENT_A "`,`hospital`:`1`,"
                                   "`time`:`2024-03-05`,`峰值`:400,`grade`:`轻`}")));
    struct buffer body = {0};
    codec_encode(&trial->record, PART_BODY, &body);
    const struct dataset *second = NULL;
    assert_ok(schema_add(trial->schema, file_of(trial, 100, changes[0].fields, changes[0].codes),
                         &second, &err),
              &err);
    assert_ptr_equal(schema_find(trial->schema, bytes_of(first->name)), second);
    record_start(&trial->record, second);
    assert_true(codec_decode(buffer_bytes(&body), PART_BODY, NULL, &trial->record));
    expect_outcome("the old record", trial_outcome(trial), "`peak`:400,`grade`:`1`");
    buffer_free(&body);
}

static void expect_heading(struct trial *trial, const struct dataset *item, const char *text,
                           const struct field *field)
{
    struct heading found = heading_find(item, BYTES_NONE, bytes_of(text), &trial->arena);
    if (found.kind != HEADING_VALUE || (found.member ? found.member : found.field) != field)
        fail_msg("in %s, %s does not name %s", item->name, text, field->name);
}

static void expect_headings(struct trial *trial, const struct dataset *item,
                            const struct field *field)
{
    expect_heading(trial, item, field->label_zh, field);
    expect_heading(trial, item, field->label_en, field);
    for (const char *const *alias = field->aliases; *alias; alias++)
        expect_heading(trial, item, *alias, field);
    for (size_t i = 0; i < field->member_count; i++)
        expect_headings(trial, item, &field->members[i]);
}

static void test_every_label_and_alias_names_its_own_field(void **state)
{
    struct trial *trial = *state;
    for (const struct dataset *item = NULL; (item = schema_next(trial->schema, item));)
        for (size_t i = 0; i < item->field_count; i++)
            expect_headings(trial, item, item->listed[i]);
}

static void test_description(void **state)
{
    struct trial *trial = *state;
    struct buffer out = {0};
    render_schema(&out, trial->schema);
    struct error err;
    json_t *tree = NULL;
    assert_ok(json_parse(buffer_bytes(&out), &trial->arena, &tree, &err), &err);
    assert_true(json_array_size(json_object_get(tree, "datasets")) >= 5);
    assert_non_null(strstr(buffer_text(&out), "\"element\":\"DE04.10.174.00\""));
    buffer_free(&out);
}

/* The kept files were made when care_event had only its first field, and no item was bp_reading. */
static void test_kept_files_outlive_a_release_that_adds_to_them(void **state)
{
    struct trial *trial = *state;
    struct schema *schema = schema_open();
    struct error err;
    const char *files[] = {
        "{`format`:1,`name`:`care_event`,`number`:3,`zh`:`事件`,`en`:`Event`,`fields`:["
        "{`number`:16,`name`:`event`,`zh`:`事件`,`en`:`Event`,`type`:`code`,`codes`:`g`},"
        "{`number`:127,`name`:`note`,`zh`:`己见`,`en`:`Ours`,`type`:`boolean`}],"
        "`code_tables`:{`g`:[" SEVERE "]}}",
        "{`format`:1,`name`:`bp_reading`,`number`:100,`zh`:`自有`,`en`:`Own`,`fields`:[" PEAK "}]}",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_ok(schema_restore(schema, trial_quoted(trial, files[i]), &err), &err);
    const struct dataset *events = schema_find(schema, bytes_of("care_event"));
    assert_int_equal(dataset_field(events, bytes_of("result"))->number, 17);
    assert_int_equal(dataset_field(events, bytes_of("note"))->number, 127);
    assert_int_equal(field_code_position(events->fields[16], "2"), 0);
    assert_int_equal(schema_find(schema, bytes_of("bp_reading"))->number, 100);
    assert_ok(schema_check(schema, events->source, &err), &err);
    schema_close(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_users_dataset_and_its_changes),
        cmocka_unit_test(test_every_label_and_alias_names_its_own_field),
        cmocka_unit_test(test_description),
        cmocka_unit_test(test_kept_files_outlive_a_release_that_adds_to_them),
    };
    return cmocka_run_group_tests(tests, trial_new, trial_free);
}
