#include <zip.h>

#include "query/output/spreadsheet.h"
#include "tests/unit/support.h"

static void read_part(zip_t *zip, const char *name, struct buffer *out)
{
    zip_file_t *part = zip_fopen(zip, name, 0);
    assert_non_null(part);
    out->len = 0;
    for (zip_int64_t got = 1; got > 0; out->len += (size_t)got)
        assert_true((got = zip_fread(part, buffer_reserve(out, KIB), KIB)) >= 0);
    zip_fclose(part);
}

static void test_a_full_sheet_is_continued_under_the_same_header(void **state)
{
    static const struct spreadsheet_column column = {"heading", CELL_TEXT, NULL};
    struct error err = {0};
    struct store *store = NULL;
    assert_ok(store_open(&(struct store_options){.folder = *state, .shards = 1}, &store, &err),
              &err);
    struct spreadsheet *spreadsheet = spreadsheet_new(store);
    struct spreadsheet_table *table = spreadsheet_add_table(spreadsheet, "visits", &column, 1);
    for (size_t row = 2; row < SPREADSHEET_ROW_LIMIT; row++)
        spreadsheet_add_row(table, &(struct cell){0});
    spreadsheet_add_row(table, &(struct cell){CELL_TEXT, bytes_of("last"), 0});
    spreadsheet_add_row(table, &(struct cell){CELL_TEXT, bytes_of("beyond"), 0});
    assert_ok(spreadsheet_finish(spreadsheet, &err), &err);
    struct buffer file = {0};
    for (size_t before = SIZE_MAX; file.len != before;) {
        before = file.len;
        assert_ok(spreadsheet_read(spreadsheet, &file, &err), &err);
    }

    static const struct {
        const char *part, *holds;
    } cases[] = {
        {"xl/workbook.xml", "\"visits 2\""},      {"xl/worksheets/sheet1.xml", "\"A1048576\""},
        {"xl/worksheets/sheet1.xml", ">last<"},   {"xl/worksheets/sheet2.xml", ">heading<"},
        {"xl/worksheets/sheet2.xml", ">beyond<"},
    };
    zip_t *zip =
        zip_open_from_source(zip_source_buffer_create(file.data, file.len, 0, NULL), 0, NULL);
    struct buffer text = {0};
    assert_non_null(zip);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        read_part(zip, cases[i].part, &text);
        if (!strstr(buffer_text(&text), cases[i].holds))
            fail_msg("%s lacks %s", cases[i].part, cases[i].holds);
    }
    zip_discard(zip);
    buffer_free(&text);
    buffer_free(&file);
    spreadsheet_free(spreadsheet);
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_sheet_is_continued_under_the_same_header)};
    return cmocka_run_group_tests(tests, scratch_folder_new, scratch_folder_free);
}
