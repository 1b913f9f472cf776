/* The readers alone: bytes in, rows of cells out. */
#include "tests/unit/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "ingest/readers/excel/number_formats.h"
#include "ingest/readers/reader.h"
#include "schema/json.h"
#include "tests/unit/rows_dump.h"

#define SAMPLES SOURCE_DIR "/../shared/samples/"
#define BYTES(literal)                                  \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }

struct text_case {
    const char *why;
    struct bytes content;
    const char *want; /* the rows, or the start of the error after "error: " */
    struct dump_options options;
};

static const char *outcome_of(struct bytes content, struct dump_options options, struct buffer *out)
{
    struct error err;
    out->len = 0;
    if (rows_dump(content, options, out, &err) != ST_OK) {
        out->len = 0;
        buffer_printf(out, "error: %s", err.message);
    }
    return buffer_text(out);
}

/* Wherever the pieces are cut, the result is the same. */
static void check_cases(const struct text_case *cases, size_t count)
{
    struct buffer out = {0};
    for (const struct text_case *c = cases; c < cases + count; c++) {
        struct dump_options options = c->options;
        for (options.piece_bytes = 0; options.piece_bytes <= 12; options.piece_bytes++) {
            const char *got = outcome_of(c->content, options, &out);
            if (strncmp(c->want, "error: ", 7) ? strcmp(got, c->want) != 0 : !strstr(got, c->want))
                fail_msg("%s, in pieces of %zu: got %s", c->why, options.piece_bytes, got);
        }
    }
    buffer_free(&out);
}

static void test_csv(void **state)
{
    static const struct text_case cases[] = {
        {"every line end",
         BYTES("a,b\r\nc,\rd\n\ne"),
         "1:[a][b]\n2:[c][]\n3:[d]\n4:[]\n5:[e]\n",
         {0}},
        {"a mark before a quote", BYTES("\xEF\xBB\xBF\"a,\",b\n"), "1:[a,][b]\n", {0}},
        {"line ends in a cell count",
         BYTES("\"a\r\nb\n\",c\nd\n"),
         "1:[a\r\nb\n][c]\n4:[d]\n",
         {0}},
        {"doubled quotes", BYTES("\"a\"\"\n\"\"\",\"\"\nb"), "1:[a\"\n\"][]\n3:[b]\n", {0}},
        {"a quote inside a cell", BYTES("5'11\",a\n6\",b\n"), "1:[5'11\"][a]\n2:[6\"][b]\n", {0}},
        {"a guarded number", BYTES("=\"0012\",a,\n"), "1:[=\"0012\"][a][]\n", {0}},
        {"spaces around quotes", BYTES("a, \"b,c\" ,d\n"), "1:[a][b,c][d]\n", {0}},
        {"doubled quotes in two cells", BYTES("\"\"\"a\",\"b\"\"\","), "1:[\"a][b\"][]\n", {0}},
        {"empty cells by tabs", BYTES("\t\"a\"\t\tb\t\n"), "1:[][a][][b][]\n", {.separator = '\t'}},
        {"text after a quote",
         BYTES("\"a\"b,c\nd\n"),
         "1:[\"a\"b][c]!a cell goes on after its closing quote\n2:[d]\n",
         {0}},
        {"a quote never closed", BYTES("a\nb,\"c\nd\n"), "error: line 2 opens a quote", {0}},
        {"a quote closed by another row's", BYTES("a\n\"b\nc,\"d\"\n"), "error: line 2 opens", {0}},
        {"a web page", BYTES("<html><table></table>"), "error: cannot read a web page", {0}},
    };
    (void)state;
    check_cases(cases, COUNT_OF(cases));
}

static void test_encodings(void **state)
{
    static const struct text_case cases[] = {
        {"one accent", BYTES("name\nJos\xC3\xA9\n"), "1:[name]\n2:[José]\n", {0}},
        {"an emoji first", BYTES("✅👍,王\n"), "1:[✅👍][王]\n", {0}},
        {"UTF-16",
         BYTES("\xFF\xFE"
               "a\0,\0\x0A\x4E\n\0\x22\x4E"),
         "1:[a][上]\n2:[丢]\n",
         {0}},
        {"big-endian", BYTES("\xFE\xFF\0a\0\n\x4E\x0A"), "1:[a]\n2:[上]\n", {0}},
        {"half a unit",
         BYTES("\xFF\xFE"
               "a\0\n\0b"),
         "error: line 2 holds bytes",
         {0}},
        {"GB18030's mark and rare characters",
         BYTES("\x84\x31\x95\x33\xFE\x9F,\x95\x34\xB2\x35\n"),
         "1:[䶮][𠮷]\n",
         {.encoding = "gb18030"}},
        {"a bar as a second byte",
         BYTES("\x96\x7C\"|a\nb\n"),
         "1:[東\"][a]\n2:[b]\n",
         {.encoding = "gbk", .separator = '|'}},
        {"a backslash as a second byte",
         BYTES("[{\"a\":\"\xD5\x5C\"}]"),
         "1:{{\"a\":\"誠\"}}\n",
         {.encoding = "gbk"}},
        {"not UTF-8",
         BYTES("a\r\nb\r\n\xCD\xF5\r\n"),
         "error: line 3 holds",
         {.encoding = "utf-8"}},
        {"not GBK", BYTES("a\n\xCD\xF5\n\xFF\n"), "error: line 3 holds", {.encoding = "gbk"}},
        {"a doubtful answer", BYTES("M\xFCller\n"), "error: cannot tell which encoding", {0}},
        {"once named", BYTES("M\xFCller\n"), "1:[Müller]\n", {.encoding = "windows-1252"}},
        {"an unknown name", BYTES("a"), "error: the encoding that", {.encoding = "klingon"}},
        {"no dropping of bytes", BYTES("a"), "error: the encoding", {.encoding = "gbk//IGNORE"}},
    };
    (void)state;
    check_cases(cases, COUNT_OF(cases));
}

static void test_json(void **state)
{
    static const struct text_case cases[] = {
        {"an array",
         BYTES(" [{\"a\":\"]\\\"\"} ,\n{},]\n"),
         "1:{{\"a\":\"]\\\"\"}}\n2:{{}}\n",
         {0}},
        {"an empty array", BYTES("[ ]"), "", {0}},
        {"lines", BYTES("{}\r\n\r\n{\"a\":1}"), "1:{{}}\n3:{{\"a\":1}}\n", {0}},
        {"a broken first line",
         BYTES("{\"a\n{}\n"),
         "1:[{\"a]!the JSON ends too soon\n2:{{}}\n",
         {0}},
        {"indented objects", BYTES("{\n}\n{\n}"), "1:{{\n}}\n2:{{\n}}\n", {0}},
        {"a page", BYTES("{\"records\":[{}],\"next\":null}"), "1:{{}}\n", {0}},
        {"a page that says more",
         BYTES("{\"records\":[],\"item\":\"x\"}"),
         "error: line 1: the JSON goes on",
         {0}},
        {"not an object", BYTES("[{},7]"), "1:{{}}\n2:<7>!a record must be a JSON object\n", {0}},
        {"a repeated key",
         BYTES("[{\"a\":1,\"a\":2}]"),
         "1:[{\"a\":1,\"a\":2}]!the JSON repeats a key\n",
         {0}},
        {"no comma", BYTES("[{},\n{}\n{}]"), "error: line 3: the JSON lacks a comma", {0}},
        {"two commas", BYTES("[{},,{}]"), "error: line 1: the JSON has a stray comma", {0}},
        {"cut in a record", BYTES("[{},\n{\"a\""), "error: line 2: the JSON begins a record", {0}},
        {"cut between records", BYTES("[{},{},"), "error: line 1: the JSON ends before", {0}},
        {"two arrays", BYTES("[{}]\n[{}]"), "error: line 2: the JSON goes on", {0}},
        {"a comment", BYTES("// x\n[{\"a\":1}]"), "error: line 1: the JSON has a comment", {0}},
        {"a title in brackets", BYTES("[2024]\n"), "1:[[2024]]\n", {0}},
    };
    (void)state;
    check_cases(cases, COUNT_OF(cases));
}

static void test_limits(void **state)
{
    static const struct {
        const char *before, *unit;
        size_t count;
        const char *after, *want;
    } cases[] = {
        {"", "x", READER_CELL_LIMIT_BYTES + 1, "\nb\n", "!" READER_LONG_CELL "\n2:[b]"},
        {"", ",", READER_COLUMN_LIMIT, "x\n", "!" READER_WIDE_ROW},
        {"a", ",", 16384, "\nb\n", "[]\n2:[b]"},
        {"a\n\"", "x\n", READER_ROW_LIMIT_BYTES, "", "error: line 2 begins a row of more than"},
        {"[{},\n", "[", 2 * (size_t)READER_ROW_LIMIT_BYTES, "", "error: line 2 begins a row of"},
    };
    struct buffer content = {0};
    struct buffer out = {0};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        content.len = 0;
        buffer_add_text(&content, cases[i].before);
        for (size_t n = 0; n < cases[i].count; n++)
            buffer_add_text(&content, cases[i].unit);
        buffer_add_text(&content, cases[i].after);
        if (!strstr(outcome_of(buffer_bytes(&content), (struct dump_options){0}, &out),
                    cases[i].want))
            fail_msg("case %zu: got %.200s", i, buffer_text(&out));
    }
    buffer_free(&content);
    buffer_free(&out);
}

/* Appends a random cell to the file, and to what must be read from it. Counts its line ends. */
static unsigned add_random_cell(struct buffer *file, struct buffer *want, unsigned *seed)
{
    static const char *const parts[] = {"a", "王", "1", ",", "\"", "x\nx", "x\r\nx", "x\rx"};
    bool quoted = rand_r(seed) % 3 == 0;
    unsigned line_ends = 0;
    buffer_add_text(file, quoted ? "\"" : "");
    buffer_add_text(want, "[");
    for (int n = rand_r(seed) % 4; n; n--) {
        const char *part = parts[(size_t)rand_r(seed) % (quoted ? COUNT_OF(parts) : 3)];
        buffer_add_text(file, *part == '"' ? "\"\"" : part);
        buffer_add_text(want, part);
        line_ends += *part == 'x';
    }
    buffer_add_text(file, quoted ? "\"" : "");
    buffer_add_text(want, "]");
    return line_ends;
}

static void test_any_table_reads_back_with_its_lines(void **state)
{
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    struct buffer file = {0};
    struct buffer want = {0};
    struct buffer got = {0};
    (void)state;
    for (unsigned round = 0; round < 200; round++) {
        unsigned seed = round;
        file.len = want.len = 0;
        for (unsigned line = 1; line < 200; line++) {
            buffer_printf(&want, "%u:", line);
            for (int cell = 0; cell < 4; cell++) {
                line += add_random_cell(&file, &want, &seed);
                buffer_add_text(&file, cell < 3 ? "," : ends[rand_r(&seed) % 3]);
            }
            buffer_add_text(&want, "\n");
        }
        struct dump_options options = {.piece_bytes = 1 + round, .parallel = true};
        assert_string_equal(outcome_of(buffer_bytes(&file), options, &got), buffer_text(&want));
    }
    buffer_free(&file);
    buffer_free(&want);
    buffer_free(&got);
}

static void test_number_formats(void **state)
{
    static const struct {
        const char *format, *value, *want;
        bool from_1904;
    } cases[] = {
        {"yyyy-mm-dd", "45356", "2024-03-05", false},
        {"yyyy-mm-dd", "43894", "2024-03-05", true},
        {"[$-804]yyyy\"年\"m\"月\"d\"日\";@", "45356.354166667", "2024-03-05T08:30:00", false},
        {"m/d/yy h:mm", "45356.999999999", "2024-03-06T00:00:00", false},
        {"hh:mm:ss.000", "0.5000029", "12:00:00.251", false},
        {"yyyy-mm-dd", "1", "1900-01-01", false},
        {"yyyy-mm-dd", "0", "1899-12-30", true},
        {"yyyy-mm-dd", "20240305", "20240305", false},
        {"0 \"mmHg\"", "150", "150", false},
        {"0_);[Red]\\(0\\)", "150", "150", false},
        {"General", "70.549999999999997", "70.55", false},
        {"General", "1.10199195603120E+17", "1.10199195603120E+17", false},
        {"0000", "17", "0017", false},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        buffer_add_text(&text, cases[i].value);
        spreadsheet_show_number(spreadsheet_style_of(cases[i].format), cases[i].from_1904, &text,
                                0);
        assert_string_equal(buffer_text(&text), cases[i].want);
        buffer_free(&text);
    }
}

static void load_sample(const char *folder, const char *name, const char *ending,
                        struct buffer *out)
{
    char path[512];
    struct error err;
    if (access(SAMPLES, R_OK) != 0)
        skip();
    snprintf(path, sizeof path, SAMPLES "%s%s%s", folder, name, ending);
    out->len = 0;
    assert_ok(file_load(path, 4 * MIB, out, &err), &err);
}

/* The expected objects as a dump would show their table. */
static void dump_objects(const struct raw *list, struct buffer *out)
{
    unsigned line = 1;
    for (size_t row = 0; row <= list->item_count; row++) {
        const struct raw *object = &list->items[row ? row - 1 : 0];
        size_t start = out->len;
        buffer_printf(out, "%u:", line);
        for (size_t i = 0; i < object->item_count; i++)
            buffer_printf(out, "[%.*s]",
                          BYTES_ARGS(row ? object->items[i].text : object->items[i].name));
        buffer_add_text(out, "\n");
        for (size_t at = start; at < out->len; at++)
            line += out->data[at] == '\n';
    }
}

static void test_csv_spectrum(void **state)
{
    static const char *const names[] = {
        "comma_in_quotes",
        "empty",
        "empty_crlf",
        "escaped_quotes",
        "json",
        "newlines",
        "newlines_crlf",
        "quotes_and_newlines",
        "simple",
        "simple_crlf",
        "utf8",
    };
    struct buffer file = {0};
    struct buffer want = {0};
    struct buffer got = {0};
    struct arena arena = {0};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error err;
        struct raw list;
        load_sample("csv-spectrum/json/", names[i], ".json", &file);
        assert_ok(json_parse_raw(buffer_bytes(&file), &arena, &list, &err), &err);
        want.len = 0;
        dump_objects(&list, &want);
        load_sample("csv-spectrum/csvs/", names[i], ".csv", &file);
        assert_string_equal(outcome_of(buffer_bytes(&file), (struct dump_options){0}, &got),
                            buffer_text(&want));
    }
    buffer_free(&file);
    buffer_free(&want);
    buffer_free(&got);
    arena_free(&arena);
}

static void test_public_samples(void **state)
{
    static const struct {
        const char *name, *want;
    } cases[] = {
        {"xlsx/date.xlsx", "1:(2021-01-01)<15>\n2:(2021-01-02)<16>\n"},
        {"xlsx/date_1904.xlsx", "1:(2021-01-01)<15>\n2:(2021-01-02)<16>\n"},
        {"xlsx/date.xls", "1:(2021-01-01)<15>\n2:(2021-01-02)<16>\n"},
        {"xlsx/date_iso.xlsx", "1:(2021-01-01)\n2:(2021-01-01T10:10:10)\n3:(10:10:10)\n"},
        {"xlsx/empty_sheet.xlsx", "=Sheet1\n"},
        {"xlsx/errors.xlsx", "5:{#REF!}\n6:{#NUM!}\n7:{#N/A}\n"},
        {"xlsx/has_x000D_.xlsx", "1:[ABC\r\nDEF]\n"},
        {"xlsx/inlineStr_cdata.xlsx", "1:[Hello CDATA][World]\n"},
        {"xlsx/inlineStr_with_value.xlsx", "1:[NN][Hierarchy][][Outline Number]"},
        {"xlsx/merge_cells.xlsx", "1:[Row Merge][][Not Merged]\n"},
        {"xlsx/merged_range.xlsx", "=Sheet2\n1:[A1][B1][C1][][E1][F1]\n3:[][B3]"},
        {"xlsx/richtext-namespaced.xlsx", "Line 3][][][][][][][shared string"},
        {"xlsx/rph.xlsx", "1:[課きく　毛こ]\n"},
        {"chinese/dataformat.xlsx", "5:(2020-01-01T01:01:01)[2020年1月1日]"},
        {"chinese/dataformatv2.xlsx", "2:(2023-01-01T00:00:01)\n3:(2023-01-01T00:00:00)\n"},
        {"chinese/demo.xlsx", "2:[表2字符串0](2020-01-01T01:01:01)<1>\n"},
        {"chinese/demo.csv", "1:[字符串标题][日期标题][数字标题]\n"},
        {"chinese/office_bom.csv", "1:[姓名][年纪]\n"},
        {"chinese/no_bom.csv", "1:[姓名][年纪]\n"},
        {"chinese/gbk.csv", "1:[的大范甘迪]\n"},
        {"chinese/utf-8.csv", "1:[测试一下]\n"},
    };
    struct buffer file = {0};
    struct buffer got = {0};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        load_sample("", cases[i].name, "", &file);
        struct dump_options options = {.piece_bytes = 64, .parallel = true};
        if (!strstr(outcome_of(buffer_bytes(&file), options, &got), cases[i].want))
            fail_msg("%s: got %.300s", cases[i].name, buffer_text(&got));
    }
    buffer_free(&file);
    buffer_free(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_csv),
        cmocka_unit_test(test_encodings),
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_any_table_reads_back_with_its_lines),
        cmocka_unit_test(test_number_formats),
        cmocka_unit_test(test_csv_spectrum),
        cmocka_unit_test(test_public_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
