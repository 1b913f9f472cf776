/* Whatever the normaliser accepts survives being stored, rendered, exported and read again. */
#include <stdlib.h>

#include "schema/guard.h"
#include "schema/json.h"
#include "schema/render.h"
#include "schema/synthetic.h"
#include "schema/tabular.h"
#include "tests/unit/normalise_support.h"

static struct bytes stored_form(const struct record *record, struct arena *arena)
{
    struct buffer out = {0};
    buffer_printf(&out, "%u %lld %d %.*s", record->dataset->number,
                  (long long)record->values[FIELD_TIME].number, record->date_only,
                  BYTES_ARGS(record_text(record, FIELD_HOSPITAL)));
    for (enum record_part part = 0; part < PART_COUNT; part++)
        codec_encode(record, part, &out);
    struct bytes form = arena_copy(arena, buffer_bytes(&out));
    buffer_free(&out);
    return form;
}

static void expect_same(struct trial *trial, const struct record *record, struct bytes written)
{
    if (trial->findings.error_count || !bytes_equal(stored_form(record, &trial->arena),
                                                    stored_form(&trial->record, &trial->arena)))
        fail_msg("%.*s\n  came back as %s", BYTES_ARGS(written), trial_outcome(trial));
}

/* A memo that has met the body often takes the same numbers from it as a plain decoding does. */
static void check_memo(struct bytes encoded, const struct dataset *dataset, unsigned field)
{
    struct field_set wanted = {0};
    field_set_add(&wanted, field);
    struct record plain, remembered;
    record_start(&plain, dataset);
    assert_true(codec_decode(encoded, PART_BODY, &wanted, &plain));
    struct codec_memo memo = {0};
    for (int times = 0; times < 2; times += memo.shapes != NULL) {
        record_start(&remembered, dataset);
        assert_true(codec_decode_body(&memo, encoded, &wanted, &remembered));
    }
    assert_int_equal(record_has(&remembered, field), record_has(&plain, field));
    if (record_has(&plain, field))
        assert_int_equal(remembered.values[field].number, plain.values[field].number);
    codec_memo_free(&memo);
}

/* Whatever a changed byte makes of a part, no text that is read from it lies outside it. */
static void check_spoiled(struct bytes encoded, enum record_part part,
                          const struct dataset *dataset, const struct field_set *wanted,
                          unsigned *seed)
{
    uint8_t *spoiled = memcpy(mem_alloc(encoded.len), encoded.data, encoded.len);
    spoiled[(size_t)rand_r(seed) % encoded.len] = (uint8_t)rand_r(seed);
    struct record record;
    record_start(&record, dataset);
    if (codec_decode(bytes_at(spoiled, encoded.len), part, wanted, &record)) {
        struct field_set texts = field_set_both(&record.present, &dataset->texts);
        for (unsigned field; field_set_take(&texts, &field);) {
            struct bytes text = record.values[field].text;
            assert_true(text.data >= spoiled && text.data + text.len <= spoiled + encoded.len);
        }
    }
    free(spoiled);
}

static void check_codec(struct trial *trial, const struct record *record, unsigned *seed)
{
    struct record whole = *record, some;
    struct field_set wanted = {0};
    unsigned chosen = (unsigned)rand_r(seed) % 70;
    field_set_add(&wanted, chosen);
    whole.present = (struct field_set){{1 << FIELD_ITEM | 1 << FIELD_HOSPITAL | 1 << FIELD_TIME}};
    memset(&whole.values[FIELD_ID_TYPE], 0,
           sizeof whole.values - FIELD_ID_TYPE * sizeof *whole.values);
    record_start(&some, record->dataset);
    for (enum record_part part = 0; part < PART_COUNT; part++) {
        struct buffer out = {0};
        codec_encode(record, part, &out);
        struct bytes encoded = arena_copy(&trial->arena, buffer_bytes(&out));
        assert_true(codec_decode(encoded, part, NULL, &whole));
        assert_true(codec_decode(encoded, part, &wanted, &some));
        if (part != PART_EXTRA && out.len)
            assert_false(codec_decode(bytes_at(out.data, out.len - 1), part, NULL,
                                      &(struct record){.dataset = record->dataset}));
        if (part == PART_BODY)
            check_memo(encoded, record->dataset, chosen);
        if (out.len)
            check_spoiled(encoded, part, record->dataset, chosen % 2 ? &wanted : NULL, seed);
        buffer_free(&out);
    }
    assert_true(
        bytes_equal(stored_form(record, &trial->arena), stored_form(&whole, &trial->arena)));
    if (chosen > FIELD_TIME && record_has(record, chosen)) {
        assert_true(record_has(&some, chosen));
        assert_int_equal(some.values[chosen].number, whole.values[chosen].number);
    }
}

static void check_json(struct trial *trial, const struct record *record,
                       const struct render_options *options)
{
    struct buffer ours = {0}, theirs = {0};
    buffer_add_byte(&ours, '{');
    render_members(&ours, record, options);
    buffer_add_byte(&ours, '}');
    struct error err;
    json_t *tree = NULL;
    assert_ok(json_parse(buffer_bytes(&ours), &trial->arena, &tree, &err), &err);
    json_write(&theirs, tree);
    /* The two spell control characters differently, and nothing else. */
    if (!strstr(buffer_text(&ours), "\\u00"))
        assert_string_equal(buffer_text(&ours), buffer_text(&theirs));
    trial_normalise(trial, buffer_bytes(&theirs));
    expect_same(trial, record, buffer_bytes(&ours));
    buffer_free(&ours);
    buffer_free(&theirs);
}

static void check_cells(struct trial *trial, const struct record *record,
                        const struct render_options *options,
                        void (*guard)(struct buffer *, struct bytes))
{
    const struct dataset *item = record->dataset;
    struct raw headings[FIELD_LIMIT], cells[FIELD_LIMIT];
    struct buffer text = {0}, row = {0};
    size_t count = 0;
    for (size_t i = 0; i < item->field_count; i++) {
        const struct field *field = item->listed[i];
        size_t start = row.len;
        text.len = 0;
        render_field_text(&text, record, field->number, options);
        if (!text.len)
            continue;
        guard(&row, buffer_bytes(&text));
        headings[count] =
            (struct raw){.kind = RAW_TEXT,
                         .text = bytes_of(options->labels == LABELS_ZH ? field->label_zh
                                          : options->labels            ? field->label_en
                                                                       : field->name)};
        cells[count++] =
            (struct raw){.kind = RAW_TEXT,
                         .text = arena_copy(&trial->arena, bytes_skip(buffer_bytes(&row), start))};
        buffer_add_byte(&row, '|');
    }
    struct evidence evidence = {0};
    struct table *table = table_bind(&trial->rules, headings, count, &trial->arena);
    if (table_normalise(table, cells, count, &evidence, &trial->arena, &trial->record,
                        &trial->findings))
        assert_false(table_judge(table, &evidence));
    expect_same(trial, record, buffer_bytes(&row));
    buffer_free(&text);
    buffer_free(&row);
}

static void check_record(struct trial *trial, struct record record, unsigned *seed)
{
    struct render_options options = {.labels = (enum labels)(rand_r(seed) % LABELS_COUNT),
                                     .utc_offset_minutes = 480};
    check_codec(trial, &record, seed);
    check_json(trial, &record, &options);
    check_cells(trial, &record, &options, rand_r(seed) % 2 ? guard_csv_text : guard_typed_text);
}

static json_t *awkward_text(unsigned *seed)
{
    static const char *const pieces[] = {
        "=", "-", "'", "\"", "\\", "头晕", " ", ";", "，",      "\n", "5mg", "qd", "0",  "12", "a",
        "/", "[", "{", "]",  "无", "５",   "é", "@", "每日2次", "𠮷", "（",  ".",  "\t", "E+"};
    struct buffer text = {0};
    for (int count = 1 + rand_r(seed) % 5; count--;)
        buffer_add_text(&text, pieces[(size_t)rand_r(seed) % COUNT_OF(pieces)]);
    json_t *string = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return string;
}

static json_t *any_code(const struct field *field, unsigned *seed)
{
    return json_of_bytes(
        field->codes->codes[(size_t)rand_r(seed) % field->codes->count].text[LABELS_NONE]);
}

static json_t *any_value(const struct field *field, unsigned *seed)
{
    json_t *entry = NULL;
    double number = (double)(field->min + rand_r(seed) % (field->max - field->min + 1));
    switch (field->type) {
    case TYPE_NUMBER:
        for (unsigned i = 0; i < field->decimals; i++)
            number /= 10;
        return json_real(number);
    case TYPE_BOOLEAN:
        return json_boolean(rand_r(seed) % 2);
    case TYPE_DATE:
        return json_string("2024-05-06");
    case TYPE_CODE:
        return any_code(field, seed);
    case TYPE_CODES:
        return json_pack("[o o]", any_code(field, seed), any_code(field, seed));
    case TYPE_GROUP:
        entry = json_object();
        for (size_t i = 0; i < field->member_count; i++)
            if (rand_r(seed) % (i < 3 ? 2 : 12) == 0)
                json_object_set_new(entry, field->members[i].name,
                                    any_value(&field->members[i], seed));
        return json_pack("[o {s:o}]", entry, field->members[0].name, awkward_text(seed));
    case TYPE_EXTRA:
        return json_pack("{s:o s:o}", "a\"", awkward_text(seed), "村", awkward_text(seed));
    default:
        return awkward_text(seed);
    }
}

static void test_awkward_records(void **state)
{
    struct trial *trial = *state;
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 1500; round++) {
        const struct dataset *item = schema_dataset(trial->schema, 1 + (unsigned)round % 5);
        json_t *object =
            json_pack("{s:s s:s s:s s:s}", "item", item->name, "id_number", PATIENT_A, "hospital",
                      "0047", "time", round % 2 ? "2024-03-05" : "2024-03-05T00:00:00.25Z");
        for (size_t i = 0; i < item->field_count; i++) {
            const struct field *field = item->listed[i];
            bool is_derived = field->number == FIELD_SEX || field->number == FIELD_BIRTH_DATE;
            if (!json_object_get(object, field->name) && !is_derived && rand_r(&seed) % 3 == 0)
                json_object_set_new(object, field->name, any_value(field, &seed));
        }
        struct raw raw = json_to_raw(object, &trial->arena);
        if (normalise_object(&trial->rules, &raw, &trial->arena, &trial->record,
                             &trial->findings)) {
            check_record(trial, trial->record, &seed);
            accepted++;
        }
        json_decref(object);
        arena_reset(&trial->arena);
    }
    assert_true(accepted > 800);
}

static void test_synthetic_records(void **state)
{
    struct trial *trial = *state;
    struct synthetic_options options = {.seed = 7,
                                        .patients = 40,
                                        .hospitals = 3,
                                        .visits = 410,
                                        .other_items = true,
                                        .last_day = 19875,
                                        .utc_offset_minutes = 480};
    struct synthetic *synthetic = NULL;
    struct error err;
    assert_ok(synthetic_open(trial->schema, &options, &synthetic, &err), &err);
    struct map keys = {.value_size = 1};
    unsigned seed = 1, counts[DATASET_LIMIT] = {0};
    int64_t latest_ms = 0;
    for (const struct record *record; (record = synthetic_next(synthetic));) {
        check_record(trial, *record, &seed);
        assert_true(record->values[FIELD_TIME].number >= latest_ms);
        latest_ms = record->values[FIELD_TIME].number;
        bool added = false;
        const char *key = arena_printf(&trial->arena, "%.*s %s %lld",
                                       BYTES_ARGS(record_text(record, FIELD_ID_NUMBER)),
                                       record->dataset->name, (long long)latest_ms);
        assert_true(map_add(&keys, bytes_of(key), &added) && added);
        counts[record->dataset->number]++;
        arena_reset(&trial->arena);
    }
    assert_int_equal(counts[DATASET_DEFAULT], options.visits);
    assert_true(counts[2] > 0 && counts[3] >= options.patients);
    map_free(&keys);
    synthetic_close(synthetic);
}

static void test_guards(void **state)
{
    static const char *const cases[][2] = {
        {"=1+1", "'=1+1"},           {"-头晕", "'-头晕"}, {"'=1", "''=1"},    {"'tis", "'tis"},
        {PATIENT_A, PATIENT_A "\t"}, {"01", "01\t"},      {"10/5", "10/5\t"}, {"47", "47"}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        guard_csv_text(&out, bytes_of(cases[i][0]));
        assert_string_equal(buffer_text(&out), cases[i][1]);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_awkward_records),
        cmocka_unit_test(test_synthetic_records),
        cmocka_unit_test(test_guards),
    };
    return cmocka_run_group_tests(tests, trial_new, trial_free);
}
