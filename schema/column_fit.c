#include "schema/column_fit.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/calendar.h"
#include "base/text.h"
#include "base/words.h"
#include "schema/dataset_file.h"
#include "schema/record_draft.h"
#include "schema/sheet_words.h"
#include "schema/text_cursor.h"

enum {
    PROVING_CELLS = 256, /* a column with this many sound values is watched no longer */
    FEW_CELLS = 4,       /* this many bad ones are only rejected rows */
    MARK_LIMIT_BYTES = 120,
};

enum question {
    ASK_FIT,       /* are the values the field's? */
    ASK_SWAPPED,   /* did a spreadsheet swap days and months? */
    ASK_MARK,      /* is a cell of this unknown column a mark, such as "deleted"? */
    ASK_MARKED,    /* its heading is a mark: does a cell say anything but no? */
    ASK_NOT_ALIVE, /* its heading is the opposite, such as "valid": does a cell say no? */
};

struct column_watch {
    enum question question;
    size_t column;
    const struct field *field;
    atomic_bool is_proven;
    /* A digit is a code of nearly every table, so it says little about which one is meant. */
    _Atomic uint64_t fits, digits, misfits;
    _Atomic uint64_t first_misfit; /* a row's number */
    _Atomic uint64_t foreign_dates;
    _Atomic uint64_t rival; /* the least number of another field that a misfit is a label of */
};

struct column_fit {
    const struct rules *rules;
    const struct vocabulary *words;
    struct table *table;
    struct column_watch *watches;
    size_t count;
    uint64_t mark_starts[256]; /* a filter on the second and third bytes of marks and affixes */
};

static void lower_to(_Atomic uint64_t *least, uint64_t number)
{
    uint64_t held = *least;
    while (number < held && !atomic_compare_exchange_weak(least, &held, number))
        continue;
}

static void note_misfit(struct column_watch *watch, uint64_t number)
{
    watch->misfits++;
    lower_to(&watch->first_misfit, number);
}

static struct bytes skip_to_word(struct bytes text)
{
    (void)(text_take_word(&text, "（") || text_take_word(&text, "【"));
    while (text.len && text.data[0] < 0x80 && !text_starts_with_letter(text))
        text = bytes_skip(text, 1);
    return text;
}

/* Whether the text, or its first clause, is one of `marks` with nothing but affixes and a date
 * around it. So "已于3月去世" and "is_deleted" are marks, and "老伴去世" is a remark. */
static bool is_mark(const struct vocabulary *words, const struct terms *marks, struct bytes text)
{
    bool found = false;
    while ((text = skip_to_word(text)).len) {
        size_t mark = value_word_length(marks, text);
        size_t length = MAX(mark, value_word_length(&words->mark_affixes, text));
        if (!length)
            return found && text_class_of(text_next(&text)) != TEXT_LETTER;
        found |= mark == length;
        text = bytes_skip(text, length);
        if (found && text.len && strchr(",(:;", text.data[0]))
            break;
    }
    return found;
}

static bool cell_is_mark(const struct column_fit *fit, struct bytes text)
{
    if (text.len > MARK_LIMIT_BYTES)
        return false;
    text = skip_to_word(text);
    return text.len >= 3 && fit->mark_starts[text.data[1] | 0x20] >> (text.data[2] & 31) & 1 &&
           is_mark(fit->words, sheet_marks(), text);
}

static bool cell_changes_row(const struct column_fit *fit, enum question question,
                             struct bytes text, struct arena *scratch)
{
    if (question == ASK_MARK)
        return cell_is_mark(fit, text);
    const struct vocabulary *words = fit->words;
    struct bytes key = heading_key(text, scratch);
    bool says_no = bytes_is(key, "0") || terms_find(&words->no, key);
    if (question == ASK_NOT_ALIVE)
        return says_no || cell_is_mark(fit, text);
    struct written_moment moment;
    text = text_trim(text);
    return key.len && !says_no && !bytes_starts_with(key, bytes_of("未")) &&
           !bytes_is(key, "正常") && !terms_find(&words->missing, text) &&
           !terms_find(&words->missing_unless_free_text, text) &&
           !is_mark(words, &words->live_marks, text) &&
           moment_read(text, DATE_ORDER_UNKNOWN, fit->rules->now_ms, &moment) != MOMENT_EMPTY;
}

/* A spreadsheet set to month first makes 3 May of 05/03, and leaves 25/03 as text. */
static void note_date(const struct column_fit *fit, struct column_watch *watch, uint64_t number,
                      const struct raw *cell)
{
    struct written_moment moment;
    if (moment_read(text_trim(cell->text), DATE_ORDER_UNKNOWN, fit->rules->now_ms, &moment) !=
            MOMENT_READ ||
        !moment.has_date)
        return;
    struct date date = calendar_date(moment.day);
    if (cell->kind != RAW_DATE)
        watch->foreign_dates +=
            moment.orders == 1U << DATE_ORDER_DMY || moment.orders == 1U << DATE_ORDER_MDY;
    else if (date.day > 12)
        watch->is_proven = true;
    else if (date.day != date.month)
        note_misfit(watch, number);
}

/* Any text can be stored as a name or a phone number, so these are judged by their look. */
static bool looks_wrong(const struct field *field, struct bytes text)
{
    bool has_digit = false, has_letter = false;
    while (text.len) {
        uint32_t point = text_next(&text);
        has_digit |= point - '0' <= 9;
        has_letter |= text_class_of(point) == TEXT_LETTER;
    }
    return field->syntax == SYNTAX_NAME ? has_digit && !has_letter : !has_digit;
}

/* A value that is only out of range or ambiguous is of the right kind. */
static enum value_result try_cell(const struct rules *rules, const struct dataset *item,
                                  const struct field *field, const struct raw *cell,
                                  struct arena *scratch)
{
    struct record record;
    struct findings findings;
    struct record_draft draft;
    struct value_source source = {.heading = {.kind = HEADING_VALUE, .field = field},
                                  .codes = mapping_codes(rules->mapping, field->name)};
    draft_start(&draft, rules, item, scratch, &record, &findings);
    draft.in_table = true;
    draft_take(&draft, &source, cell, &draft.unwatched);
    if (findings.error_count)
        return words_find("not_a_number not_a_date not_yes_or_no unknown_code",
                          bytes_of(findings.errors[0].code), NULL)
                   ? VALUE_BAD
                   : VALUE_READ;
    if (!record_has(&record, field->number))
        return VALUE_ABSENT;
    return field->type == TYPE_TEXT && looks_wrong(field, record_text(&record, field->number))
               ? VALUE_BAD
               : VALUE_READ;
}

static void note_rival(const struct column_fit *fit, struct column_watch *watch, struct bytes key)
{
    const struct dataset *item = draft_default_item(fit->rules);
    for (size_t i = 0; !text_starts_with_digit(key) && i < item->field_count; i++)
        if (item->listed[i]->codes && terms_find(&item->listed[i]->codes->spellings, key))
            lower_to(&watch->rival, item->listed[i]->number);
}

/* A table may mix items, so a value fits if any item's field of that name takes it. */
static void note_value(const struct column_fit *fit, struct column_watch *watch, uint64_t number,
                       const struct raw *cell, struct arena *scratch)
{
    enum value_result outcome = VALUE_BAD;
    for (const struct dataset *item = NULL;
         outcome == VALUE_BAD && (item = schema_next(fit->rules->schema, item));) {
        const struct field *field = dataset_field(item, bytes_of(watch->field->name));
        if (field)
            outcome = try_cell(fit->rules, item, field, cell, scratch);
    }
    if (outcome == VALUE_BAD && !cell_is_mark(fit, cell->text)) {
        note_misfit(watch, number);
        note_rival(fit, watch, heading_key(cell->text, scratch));
    } else if (outcome == VALUE_READ) {
        ++*(watch->field->codes && cell->text.len == 1 ? &watch->digits : &watch->fits);
        if (watch->fits + watch->digits >= PROVING_CELLS)
            watch->is_proven = true;
    }
}

void column_fit_note(struct column_fit *fit, uint64_t number, const struct raw *cells, size_t count,
                     struct arena *scratch)
{
    for (struct column_watch *watch = fit->watches, *end = watch + fit->count; watch < end;
         watch++) {
        if (watch->is_proven || watch->column >= count || !cells[watch->column].text.len)
            continue;
        const struct raw *cell = &cells[watch->column];
        if (watch->question == ASK_FIT)
            note_value(fit, watch, number, cell, scratch);
        else if (watch->question == ASK_SWAPPED)
            note_date(fit, watch, number, cell);
        else if (cell_changes_row(fit, watch->question, cell->text, scratch))
            note_misfit(watch, number);
    }
}

static void add_watch(struct column_fit *fit, enum question question, size_t column,
                      const struct field *field)
{
    fit->watches[fit->count++] = (struct column_watch){
        question, column, field, .first_misfit = UINT64_MAX, .rival = FIELD_LIMIT};
}

static const struct field *field_of_column(const struct rules *rules,
                                           const struct table_column *column)
{
    const struct field *field = NULL;
    for (const struct dataset *item = NULL;
         column->use == COLUMN_FIELD && !field && (item = schema_next(rules->schema, item));)
        field = dataset_field(item, bytes_of(column->field));
    return field;
}

/* A program that writes a field's own name means what it says. Only a code's name may be a vendor's
 * word for another code. */
static bool can_misfit(const struct field *field, struct bytes heading)
{
    if (bytes_is(heading, field->name))
        return field->type == TYPE_CODE;
    if (field->type == TYPE_TEXT)
        return field->syntax == SYNTAX_NAME || field->number == FIELD_PHONE;
    return field->type < TYPE_GROUP;
}

static void note_starts(struct column_fit *fit, const struct terms *terms)
{
    for (const struct term *term = terms->items; term < terms->items + terms->count; term++)
        fit->mark_starts[term->key.data[1] | 0x20] |=
            term->key.len < 3 ? UINT64_MAX : UINT64_C(1) << (term->key.data[2] & 31);
}

/* As 配偶 状态 is. In one word, as in 家属反馈, the other person may be speaking of the patient. */
static bool is_under_other_person(struct bytes heading, struct arena *arena)
{
    const uint8_t *space = heading.len ? memchr(heading.data, ' ', heading.len) : NULL;
    struct bytes upper = bytes_at(heading.data, space ? (size_t)(space - heading.data) : 0);
    return !text_is_ascii(upper) &&
           bytes_is(bytes_of(sheet_word_within("other_owners", heading_key(upper, arena))),
                    "person");
}

struct column_fit *column_fit_new(const struct rules *rules, struct table *table,
                                  bool has_date_cells, struct arena *arena)
{
    struct column_fit *fit = arena_alloc(arena, sizeof *fit);
    const struct vocabulary *words = draft_default_item(rules)->vocabulary;
    *fit = (struct column_fit){
        rules, words, table,
        .watches = arena_zeroed(arena, 2 * table->column_count, sizeof *fit->watches)};
    note_starts(fit, sheet_marks());
    note_starts(fit, &words->mark_affixes);

    /* A rejects file holds only bad rows, which say nothing about its headings. */
    bool holds_rejects = false;
    for (size_t i = 0; i < table->column_count; i++)
        holds_rejects |= table_heading_is_rejected(table->columns[i].heading);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct table_column *column = &table->columns[i];
        const struct field *field = field_of_column(rules, column);
        if (field && has_date_cells && (field->type == TYPE_DATE || field->type == TYPE_TIME))
            add_watch(fit, ASK_SWAPPED, i, field);
        if (column->mapped || column->is_read_in_context)
            continue;
        if (field && !holds_rejects && can_misfit(field, column->heading))
            add_watch(fit, ASK_FIT, i, field);
        else if ((table_column_is_unknown(column) || column->use == COLUMN_UNNAMED) &&
                 !is_under_other_person(column->heading, arena))
            add_watch(fit,
                      is_mark(words, sheet_marks(), column->heading)        ? ASK_MARKED
                      : is_mark(words, &words->live_marks, column->heading) ? ASK_NOT_ALIVE
                                                                            : ASK_MARK,
                      i, NULL);
    }
    return fit;
}

/* A bad number or code costs its row. But a wrong name would be stored, and so would the digits
 * beside another field's labels, so those need less to stop the table. */
static bool is_in_doubt(const struct column_watch *watch)
{
    uint64_t misfits = watch->misfits, fits = watch->fits, digits = watch->digits;
    if (!misfits || watch->is_proven)
        return false;
    if (watch->question != ASK_FIT)
        return watch->question != ASK_SWAPPED || watch->foreign_dates;
    if (watch->field->type == TYPE_TEXT)
        return misfits > fits;
    if (watch->rival < FIELD_LIMIT && !fits && misfits + digits > 1 && 4 * misfits >= digits)
        return true;
    return misfits > FEW_CELLS && misfits >= 3 * (fits + digits);
}

static enum status explain(const struct column_fit *fit, const struct column_watch *watch,
                           const char *unit, struct error *err)
{
    struct bytes name = draft_shown_name(fit->table->columns[watch->column].extra_name);
    char place[40], quoted[sizeof err->hint];
    const char *quote = memchr(name.data, ' ', name.len) ? "\"" : "";
    snprintf(quoted, sizeof quoted, "%s%.*s%s", quote, BYTES_ARGS(name), quote);
    struct bytes argument = bytes_of(quoted);
    snprintf(place, sizeof place, "%s %" PRIu64, unit, (uint64_t)watch->first_misfit);
    if (watch->question == ASK_SWAPPED) {
        error_set(err, ST_BAD_REQUEST,
                  "a spreadsheet may have swapped days and months in column \"%.*s\", as at %s",
                  BYTES_ARGS(name), place);
        return error_hint(err, "Only the dates that cannot be swapped were left as text. Check the "
                               "others against the source, and write them all as 2024-03-05.");
    }
    if (watch->question != ASK_FIT) {
        error_set(err, ST_BAD_REQUEST,
                  "column \"%.*s\" is not understood, and may mark %s as deleted, dead or lost",
                  BYTES_ARGS(name), place);
        return error_hint(err,
                          "Take such rows out. If they are ordinary records, delete the column or "
                          "import with --map %.*s=extra.",
                          BYTES_ARGS(argument));
    }
    error_set(err, ST_BAD_REQUEST, "the values of column \"%.*s\" do not fit %s, as at %s",
              BYTES_ARGS(name), watch->field->name, place);
    const struct field *rival =
        watch->rival < FIELD_LIMIT ? draft_default_item(fit->rules)->fields[watch->rival] : NULL;
    if (rival)
        return error_hint(err,
                          "They look like %s. Change the heading, or import with --map %.*s=%s.",
                          rival->name, BYTES_ARGS(argument), rival->name);
    return error_hint(err,
                      "Change the heading, or say what it holds with --map %.*s=FIELD; the field "
                      "extra keeps it as text only.",
                      BYTES_ARGS(argument));
}

enum status column_fit_check(const struct column_fit *fit, const char *unit, struct error *err)
{
    for (const struct column_watch *watch = fit->watches; watch < fit->watches + fit->count;
         watch++) {
        if (is_in_doubt(watch)) {
            fit->table->columns[watch->column].note = "this column stopped the import";
            return explain(fit, watch, unit, err);
        }
    }
    return ST_OK;
}
