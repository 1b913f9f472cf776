/* One row's cells, shared out among the records that the row holds. */
#include <stdlib.h>

#include "base/calendar.h"
#include "base/text.h"
#include "schema/heading.h"
#include "schema/table_plan.h"
#include "schema/text_cursor.h"

#define NO_DAY INT32_MIN

enum { GIVEN_LIMIT = 3, HALF_YEAR_MONTHS = 6 };

struct cell_state {
    struct sheet_remark remark;
    bool is_filled;
    bool is_taken; /* by an event, so that no visit has it */
};

struct visit_state {
    int32_t day;
    bool is_filled, has_findings;
};

struct split {
    const struct table *table;
    const struct table_plan *plan;
    struct evidence *evidence;
    struct record_draft draft; /* only to read single cells */
    const struct raw *row;
    struct cell_state *cells;
    struct visit_state visits[TABLE_VISIT_LIMIT];
    struct table_row *out;
    size_t width;
    struct table_record *first_ending;
};

static struct raw text_cell(const char *text)
{
    return (struct raw){.kind = RAW_TEXT, .text = bytes_of(text)};
}

static struct raw day_cell(struct split *split, int32_t day)
{
    struct date date = calendar_date(day);
    return text_cell(
        arena_printf(split->draft.arena, "%04d-%02d-%02d", date.year, date.month, date.day));
}

static bool is(const char *state, const char *name)
{
    return state && !strcmp(state, name);
}

static struct record_draft *draft_at(struct split *split, size_t column)
{
    split->draft.source = &split->plan->columns[column].source;
    split->draft.seen = &split->evidence->seen[column];
    return &split->draft;
}

static struct sheet_period period_at(const struct split *split, size_t column)
{
    size_t visit = split->plan->columns[column].visit;
    struct sheet_period period = split->plan->visits[visit == NO_VISIT ? 0 : visit].period;
    if (visit == NO_VISIT)
        period = (struct sheet_period){0};
    period.year = period.year ? period.year : split->plan->title.period.year;
    return period;
}

/* Gives a date with no year that of the period. It is left, to be refused, if it lies
 * outside the period's months, or is a number such as 2.1, to which a spreadsheet shortens 2.10. */
static struct raw with_year(struct split *split, struct sheet_period period, struct raw cell)
{
    struct bytes text = text_narrow(text_trim(cell.text), split->draft.arena);
    struct date date = {.year = period.year};
    if (cell.kind == RAW_NUMBER)
        text = bytes_of(arena_printf(split->draft.arena, "%.10g",
                                     strtod(arena_text(split->draft.arena, text), NULL)));
    if (!period.year || !text.data || !sheet_read_month_and_day(text, &date.month, &date.day) ||
        (cell.kind == RAW_NUMBER && date.day <= 3 && text.data[text.len - 2] == '.'))
        return cell;
    if (split->plan->rules.date_order == DATE_ORDER_DMY && text_is_ascii(text))
        date = (struct date){date.year, date.day, date.month};
    bool fits =
        !period.last_month || (date.month >= period.first_month && date.month <= period.last_month);
    return fits && calendar_is_valid(date) ? day_cell(split, calendar_day(date)) : cell;
}

static enum value_result read_day(struct split *split, size_t column, struct raw cell, int32_t *day)
{
    struct written_moment moment;
    enum value_result outcome = value_read_moment(draft_at(split, column), &cell, &moment);
    *day = outcome == VALUE_READ && moment.has_date ? moment.day : NO_DAY;
    return outcome;
}

/* The end of care stands at the last day that a vague date allows. */
static struct raw date_of_ending(struct split *split, size_t column, struct raw cell)
{
    struct sheet_period vague = {.year = period_at(split, column).year};
    int32_t day = 0;
    split->out->has_titles_year |= cell.text.len < 4 || text_fixed_number(cell.text.data, 4) < 0;
    if (sheet_read_vague_date(text_narrow(text_trim(cell.text), split->draft.arena), &vague) &&
        !(cell.kind == RAW_NUMBER && vague.last_month == 1) && sheet_period_end(vague, &day))
        return day_cell(split, day);
    return with_year(split, period_at(split, column), cell);
}

/* Whether no word can be in it, and no year is lacking. */
static bool is_whole_date(struct bytes text)
{
    enum { SHORTEST_BYTES = sizeof "2024.3.5" - 1, LONGEST_BYTES = sizeof "2024年12月31日" - 1 };
    if (text.len < SHORTEST_BYTES || !text_starts_with_digit(text))
        return !text.len;
    return text_is_ascii(text) || (text_fixed_number(text.data, 4) > 0 &&
                                   text.len <= LONGEST_BYTES && text_ends_with(text, "日"));
}

static bool is_date_of_visit(const struct split *split, size_t column)
{
    size_t visit = split->plan->columns[column].visit;
    return visit != NO_VISIT && split->plan->visits[visit].time_column == column;
}

/* Sets the cell's state to "unclear" if it must say something, and is not understood. */
static void read_state(struct split *split, size_t index)
{
    const struct column_plan *column = &split->plan->columns[index];
    struct cell_state *cell = &split->cells[index];
    cell->remark = sheet_read_remark(split->row[index].text, split->draft.arena);
    const char **state = &cell->remark.state;
    /* Only beside a status is it care that was refused, and not a drug or a referral. */
    if (is(*state, "refused"))
        *state = table_column_for(split->table, PURPOSE_STATUS) != SIZE_MAX ? "declined" : NULL;
    if (column->says_valid && !*state)
        *state = sheet_word("validity", heading_key(split->row[index].text, split->draft.arena));
    if (column->purpose == PURPOSE_FLAG && !is(*state, column->meaning) &&
        !(column->says_valid && is(*state, "continuing"))) {
        union value yes = {0};
        enum value_result outcome = value_read(draft_at(split, index), column->source.heading.field,
                                               &split->row[index], &yes);
        bool applies = outcome == VALUE_READ && (yes.number != 0) != column->says_valid;
        *state = outcome == VALUE_BAD ? "unclear" : applies ? column->meaning : NULL;
    } else if (column->purpose == PURPOSE_STATUS && !*state) {
        *state = "unclear";
    } else if (is(*state, "continuing")) {
        *state = NULL;
        cell->is_filled = column->purpose != PURPOSE_VISIT || split->plan->visit_count == 1;
    }
    cell->is_taken = *state;
}

/* Whether a value in the field shows that the patient was seen, and not only sought. */
static bool is_finding(const struct field *field)
{
    return field && field->number >= FIELD_FIRST_OWN && !is(field->section, "visit") &&
           !is(field->section, "next");
}

/* A ledger's keeper writes 失访 in place of a date or a pressure. */
static bool may_hold_word(const struct split *split, size_t index)
{
    const struct table_plan *plan = split->plan;
    const struct column_plan *column = &plan->columns[index];
    const struct field *field = column->source.heading.field;
    if (!plan->has_events || column->purpose != PURPOSE_VISIT || column->visit == NO_VISIT ||
        index + 1 == TABLE_COLUMN_LIMIT || is_whole_date(split->row[index].text))
        return false;
    return is_date_of_visit(split, index) ||
           (plan->visit_count > 1 && field && !field_holds_text(field) &&
            !text_is_ascii(split->row[index].text));
}

/* If a row's visits run backwards, a year has turned between them, and the title's cannot be that
 * of all. The question mark has the date refused in a rejects file too, where it stands alone. */
static void read_date_of_visit(struct split *split, size_t index, struct raw *raw)
{
    size_t visit = split->plan->columns[index].visit;
    struct sheet_period period = split->plan->visits[visit].period;
    struct sheet_period allowed = period_at(split, index), titled = split->plan->title.period;
    /* A quarter's sheet may have a late visit, but January on the fourth's is another year's. */
    if (!period.last_month && !period.year && titled.last_month && split->plan->visit_count == 1) {
        allowed.first_month = titled.first_month - HALF_YEAR_MONTHS;
        allowed.last_month = titled.last_month + HALF_YEAR_MONTHS;
    }
    struct raw dated = with_year(split, allowed, *raw);
    int32_t *day = &split->visits[visit].day;
    read_day(split, index, dated, day);
    bool has_titles_year = dated.text.data != raw->text.data && !period.year;
    split->out->has_titles_year |= has_titles_year;
    for (size_t i = 0; has_titles_year && !period.last_month && *day != NO_DAY && i < visit; i++) {
        if (split->visits[i].day > *day &&
            split->plan->visits[i].period.ordinal <= period.ordinal) {
            dated = text_cell(arena_printf(split->draft.arena, "%.*s?", BYTES_ARGS(raw->text)));
            *day = NO_DAY;
        }
    }
    *raw = dated;
}

/* An appointment with no year has its visit's, or the next if it is for March in December. */
static struct raw date_after(struct split *split, int32_t visit_day, struct raw cell)
{
    struct date visit = calendar_date(visit_day);
    struct sheet_period next = {visit.year + 1, 1, visit.month - HALF_YEAR_MONTHS, 0};
    if (next.last_month > 0)
        cell = with_year(split, next, cell);
    return with_year(split, (struct sheet_period){.year = visit.year}, cell);
}

static void read_cell(struct split *split, size_t index, struct raw *raw)
{
    const struct column_plan *column = &split->plan->columns[index];
    struct cell_state *cell = &split->cells[index];
    int32_t day = 0;
    cell->is_filled =
        raw->kind >= RAW_ERROR || !value_is_missing(&split->draft, text_trim(raw->text));
    bool is_date = column->purpose == PURPOSE_EVENT_DATE || column->purpose == PURPOSE_END_DATE;
    if (is_date && !bytes_is(text_trim(raw->text), "不详"))
        cell->is_filled = read_day(split, index, *raw, &day) != VALUE_ABSENT;
    else if (is_date)
        cell->is_filled = true; /* it happened, on a date that is unknown */
    if (!cell->is_filled)
        return;
    if (column->purpose >= PURPOSE_FLAG || may_hold_word(split, index))
        read_state(split, index);
    if (column->purpose != PURPOSE_VISIT || column->visit == NO_VISIT || cell->is_taken ||
        !cell->is_filled)
        return;
    struct visit_state *visit = &split->visits[column->visit];
    const struct field *field = column->source.heading.field;
    visit->is_filled = true;
    visit->has_findings |= is_finding(field);
    if (is_date_of_visit(split, index))
        read_date_of_visit(split, index, raw);
    else if (field && field->not_before_time && visit->day != NO_DAY)
        *raw = date_after(split, visit->day, *raw);
}

static void share(struct split *split, struct table_record *record, size_t column, bool is_read)
{
    record->written[column] = split->row[column];
    if (is_read)
        ((struct raw *)record->cells)[column] = split->row[column];
}

static void give(struct table_record *record, const char *name, struct raw value, size_t column,
                 uint16_t verdict)
{
    const struct field *field = dataset_field(record->binding->dataset, bytes_of(name));
    if (field)
        record->given[record->given_count++] = (struct given_value){
            {.heading = {.kind = HEADING_VALUE, .field = field}, .verdict = verdict},
            value,
            column};
}

/* It starts with the patient's cells, and with any beyond the header, for which it is refused. */
static struct table_record *add_record(struct split *split, const struct binding *binding,
                                       size_t part)
{
    struct arena *arena = split->draft.arena;
    struct table_record *record = &split->out->records[split->out->count++];
    *record =
        (struct table_record){.part = (unsigned)part,
                              .cells = arena_zeroed(arena, split->width, sizeof(struct raw)),
                              .written = arena_zeroed(arena, split->width, sizeof(struct raw)),
                              .cell_count = split->width,
                              .binding = binding,
                              .given = arena_alloc(arena, GIVEN_LIMIT * sizeof *record->given)};
    for (size_t i = 0; i < split->width; i++)
        if (i >= split->table->column_count || split->plan->columns[i].purpose == PURPOSE_PATIENT)
            share(split, record, i, true);
    return record;
}

static void read_level(struct split *split, struct table_record *record, size_t column)
{
    bool is_village = split->plan->columns[column].purpose == PURPOSE_VILLAGE;
    struct bytes text = BYTES_NONE;
    struct record_draft *draft = draft_at(split, column);
    enum value_result outcome =
        value_read_text(draft, draft->dataset->fields[FIELD_HOSPITAL], &split->row[column], &text);
    if (outcome == VALUE_READ && !record->levels[is_village].len)
        record->levels[is_village] = text;
    if (outcome == VALUE_BAD)
        record->fault = (struct finding){"hospital", draft->problem.code, draft->problem.message};
}

static bool is_enrolments_own(const struct table_plan *plan, size_t column)
{
    return heading_is_read(&plan->enrolment->sources[column].heading) &&
           !heading_is_read(&plan->ending->sources[column].heading);
}

static struct table_record *add_event(struct split *split, const char *event, size_t column)
{
    const struct table_plan *plan = split->plan;
    bool is_enrolment = is(event, "enrolled");
    struct table_record *record =
        add_record(split, is_enrolment ? plan->enrolment : plan->ending, column + 1);
    record->event = event;
    record->levels[1] = plan->village;
    record->has_titles_village = plan->village.len;
    give(record, "event", text_cell(event), column, 0);
    if (is(plan->title.item, "diabetes_followup") || is(plan->item->name, "diabetes_followup"))
        give(record, "programme", text_cell("diabetes"), column, 0);
    for (size_t i = 0; i < split->table->column_count; i++) {
        enum purpose purpose = plan->columns[i].purpose;
        if (purpose == PURPOSE_TOWNSHIP || purpose == PURPOSE_VILLAGE) {
            share(split, record, i, false);
            read_level(split, record, i);
            split->cells[i].is_taken = true;
        } else if (heading_is_read(&record->binding->sources[i].heading) &&
                   !split->cells[i].is_taken) {
            share(split, record, i, true);
            split->cells[i].is_taken = is_enrolment && is_enrolments_own(plan, i);
        }
    }
    if (!is_enrolment && !split->first_ending)
        split->first_ending = record;
    return record;
}

static void add_dated_event(struct split *split, size_t index)
{
    const struct column_plan *column = &split->plan->columns[index];
    struct table_record *record = add_event(split, column->meaning, index);
    share(split, record, index, false);
    give(record, "time",
         is(column->meaning, "enrolled") ? split->row[index]
                                         : date_of_ending(split, index, split->row[index]),
         index, column->source.verdict);
}

/* The visit at which the word stands, if its date is all that it says: the doctor went, and found
 * the patient dead or gone. It is then no visit, and its cells are the event's. */
static size_t vain_visit(const struct split *split, size_t column)
{
    size_t visit = split->plan->visit_count == 1 ? 0 : split->plan->columns[column].visit;
    return visit != NO_VISIT && split->visits[visit].is_filled && !split->visits[visit].has_findings
               ? visit
               : NO_VISIT;
}

static void take_vain_visit(struct split *split, struct table_record *record, size_t visit)
{
    split->visits[visit].is_filled = false;
    for (size_t i = 0; i < split->table->column_count; i++)
        if (split->plan->columns[i].visit == visit && !split->cells[i].is_taken)
            share(split, record, i, !is_date_of_visit(split, i));
}

/* The day must follow from the sheet alone, or importing it again would store the event twice. */
static int32_t assume_day(const struct split *split, size_t index)
{
    const struct table_plan *plan = split->plan;
    const struct column_plan *column = &plan->columns[index];
    int32_t day = NO_DAY;
    if (period_at(split, index).last_month && sheet_period_end(period_at(split, index), &day))
        return day;
    /* An export may repeat a patient's present status beside each of the visits of many years. */
    bool may_be_later = plan->visit_count == 1 && column->purpose != PURPOSE_REMARK &&
                        is(split->cells[index].remark.state, "died");
    /* The newest visit may stand first. One with no sound date could be the newest. */
    for (size_t i = 0; i < plan->visit_count && i <= column->visit && !may_be_later; i++) {
        if (split->visits[i].is_filled && split->visits[i].day == NO_DAY)
            return NO_DAY;
        day = split->visits[i].is_filled ? MAX(day, split->visits[i].day) : day;
    }
    if (day != NO_DAY)
        return day;
    return sheet_period_end(plan->title.period, &day) ? day : NO_DAY;
}

static void date_stated_event(struct split *split, struct table_record *record, size_t index)
{
    const struct table_plan *plan = split->plan;
    struct raw written = {.kind = RAW_TEXT, .text = split->cells[index].remark.date};
    size_t column = written.text.len ? index : table_column_for(split->table, PURPOSE_END_DATE);
    size_t visit = vain_visit(split, index);
    if (visit != NO_VISIT)
        take_vain_visit(split, record, visit);
    if (column != SIZE_MAX && split->cells[column].is_filled) {
        share(split, record, column, column == index);
        split->cells[column].is_taken = true;
        written = date_of_ending(split, column, column == index ? written : split->row[column]);
    } else if (visit != NO_VISIT && (column = plan->visits[visit].time_column) != SIZE_MAX &&
               column != index && split->cells[column].is_filled) {
        written = split->row[column];
    } else {
        int32_t day = assume_day(split, column = index);
        if (day == NO_DAY ||
            day > calendar_local_day(plan->rules.now_ms, plan->rules.utc_offset_minutes)) {
            record->fault = (struct finding){
                "", "undated_event",
                "the end of care has no date; write one before the word, as in 2024-03-05 死亡"};
            return;
        }
        written = day_cell(split, day);
        record->doubt = (struct finding){"", "date_assumed",
                                         "the end of care has no date, so it was given the "
                                         "period's last day or the last visit's"};
        /* A rejects file may lack the cells that the day came from. */
        record->written[index] = ((struct raw *)record->cells)[index] = text_cell(
            arena_printf(split->draft.arena, "%.*s %s", BYTES_ARGS(written.text),
                         plan->columns[index].purpose == PURPOSE_FLAG
                             ? sheet_first_word("states", record->event, split->draft.arena)
                             : arena_text(split->draft.arena, text_trim(split->row[index].text))));
    }
    give(record, "time", written, column, plan->columns[column].source.verdict);
}

/* The event that a word only says again. A patient who was seen in between can be lost twice. */
static struct table_record *said_before(const struct split *split, size_t index)
{
    const struct table_plan *plan = split->plan;
    for (size_t i = split->out->count; i--;) {
        struct table_record *earlier = &split->out->records[i];
        if (!is(earlier->event, split->cells[index].remark.state))
            continue;
        size_t visit = plan->columns[earlier->part - 1].visit, own = plan->columns[index].visit;
        while (visit < own && own != NO_VISIT && !split->visits[visit + 1].is_filled)
            visit++;
        return visit >= own || own == NO_VISIT || is(earlier->event, "died") ? earlier : NULL;
    }
    return NULL;
}

static void add_stated_event(struct split *split, size_t index)
{
    struct table_record *record = said_before(split, index);
    bool is_new = !record;
    if (is_new)
        record = add_event(split, split->cells[index].remark.state, index);
    share(split, record, index, true);
    if (is_new)
        date_stated_event(split, record, index);
    else if (vain_visit(split, index) != NO_VISIT)
        take_vain_visit(split, record, vain_visit(split, index));
}

static struct finding unclear_state(void)
{
    return (struct finding){
        "", "unclear_status",
        "the status is not understood; write 是 or 否 under a question, and "
        "otherwise 继续随访, 死亡, 迁出, 失访 or 拒绝; or map the column to extra"};
}

/* 终止管理 says nothing new beside an event, and too little without one. */
static void add_unclear_state(struct split *split, size_t index)
{
    struct table_record *record = split->first_ending;
    if (!record) {
        record = add_event(split, "", index);
        record->fault = unclear_state();
        if (vain_visit(split, index) != NO_VISIT)
            take_vain_visit(split, record, vain_visit(split, index));
        size_t date = table_column_for(split->table, PURPOSE_END_DATE);
        if (date != SIZE_MAX)
            share(split, record, date, false);
    }
    share(split, record, index, true);
}

static bool is_unclear(const char *state)
{
    return is(state, "ended") || is(state, "unclear");
}

static bool has_enrolment_details(const struct split *split)
{
    for (size_t i = 0; i < split->table->column_count; i++)
        if (split->cells[i].is_filled && is_enrolments_own(split->plan, i))
            return true;
    return false;
}

static void add_events(struct split *split)
{
    const struct table_plan *plan = split->plan;
    size_t count = split->table->column_count;
    for (size_t i = 0; i < count; i++)
        if (plan->columns[i].purpose == PURPOSE_EVENT_DATE &&
            (split->cells[i].is_filled ||
             (!plan->visit_count && is(plan->columns[i].meaning, "enrolled") &&
              has_enrolment_details(split))))
            add_dated_event(split, i);
    for (size_t i = 0; i < count; i++)
        if (split->cells[i].remark.state && !is_unclear(split->cells[i].remark.state))
            add_stated_event(split, i);
    for (size_t i = 0; i < count; i++)
        if (is_unclear(split->cells[i].remark.state))
            add_unclear_state(split, i);
}

static void add_visit(struct split *split, size_t visit)
{
    const struct table_plan *plan = split->plan;
    size_t time_column = plan->visits[visit].time_column;
    struct table_record *record =
        add_record(split, &plan->bindings[visit], plan->visit_count > 1 ? time_column + 1 : 0);
    for (size_t i = 0; i < split->table->column_count; i++) {
        const struct column_plan *column = &plan->columns[i];
        bool is_mark = column->purpose == PURPOSE_EVENT_DATE ||
                       (column->purpose == PURPOSE_FLAG && is(column->meaning, "deleted"));
        if ((column->visit == visit || column->visit == NO_VISIT) && !is_mark &&
            !split->cells[i].is_taken)
            share(split, record, i, true);
        if (column->dates_first_visit && plan->visit_count == 1 && !record->given_count &&
            split->cells[i].is_filled &&
            (time_column == SIZE_MAX || !split->cells[time_column].is_filled)) {
            share(split, record, i, false);
            give(record, "time", split->row[i], i, column->source.verdict);
        }
    }
}

/* What no record has taken goes under the first event's `extra`, so that nothing is lost. */
static void keep_unknown_cells(struct split *split)
{
    for (size_t i = 0; i < split->table->column_count; i++) {
        bool is_kept = false;
        for (size_t n = 0; n < split->out->count; n++)
            is_kept |= split->out->records[n].written[i].text.len > 0;
        if (!is_kept && split->cells[i].is_filled &&
            split->plan->columns[i].purpose != PURPOSE_FLAG)
            share(split, split->out->records, i, true);
    }
}

static int compare_parts(const void *left, const void *right)
{
    const struct table_record *a = left, *b = right;
    return (int)a->part - (int)b->part;
}

static void add_records(struct split *split)
{
    const struct table_plan *plan = split->plan;
    struct table_row *out = split->out;
    if (plan->has_events)
        add_events(split);
    for (size_t i = 0; i < plan->visit_count; i++)
        if (split->visits[i].is_filled || (plan->visit_count == 1 && !out->count))
            add_visit(split, i);
    /* A row that lacks its event's date is refused for that. A ledger's may await its visits. */
    size_t date = table_column_for(split->table, PURPOSE_EVENT_DATE);
    if (!out->count && date != SIZE_MAX && (!plan->visit_count || plan->has_enrolments))
        add_dated_event(split, date);
    else if (!out->count && !plan->visit_count)
        add_unclear_state(split, table_column_for(split->table, PURPOSE_STATUS));
    if (!out->count)
        return;
    keep_unknown_cells(split);
    qsort(out->records, out->count, sizeof *out->records, compare_parts);
    for (size_t i = 0; i < split->table->column_count; i++)
        if (split->cells[i].remark.is_doubtful && !split->first_ending)
            out->records->doubt = (struct finding){
                "", "unread_remark",
                "a remark mentions a death, a move or a loss, and no event was stored for it; if "
                "it is the patient's, begin the remark with the word, as in 2024-03-05 死亡"};
}

/* The column of a detail that carries a note, as 王建国（已故） does; or SIZE_MAX. A phone or an
 * address must say nothing else, since 搬迁小区 is a place and 失联 may be said of a number. */
static size_t find_noted_detail(const struct table_plan *plan, const struct raw *cells,
                                size_t count, struct arena *arena)
{
    enum { NOTE_LIMIT_BYTES = sizeof "患者已去世" - 1 };
    for (size_t i = 0; plan->has_events && i < plan->detail_count; i++) {
        size_t column = plan->details[i];
        struct bytes text = column < count ? cells[column].text : BYTES_NONE;
        bool is_name = plan->columns[column].source.heading.field->number == FIELD_NAME;
        if ((!is_name && (text.len > NOTE_LIMIT_BYTES || text_starts_with_digit(text))) ||
            !sheet_remark_may_matter(text) || text_is_ascii(text))
            continue;
        const char *state = sheet_read_remark(text, arena).state;
        if (is(state, "died") || is(state, "moved_away") ||
            (is_name && sheet_word_within("states", heading_key(text, arena))))
            return column;
    }
    return SIZE_MAX;
}

bool table_row_is_plain(const struct table *table, const struct raw *cells, size_t count,
                        struct arena *arena)
{
    const struct table_plan *plan = table->plan;
    for (size_t i = 0; plan->is_plain && i < plan->watched_count; i++) {
        size_t column = plan->watched[i];
        if (column >= count || !cells[column].text.len)
            continue;
        if (plan->columns[column].purpose != PURPOSE_REMARK)
            return false;
        if (!sheet_remark_may_matter(cells[column].text))
            continue;
        struct sheet_remark remark = sheet_read_remark(cells[column].text, arena);
        if (remark.state || remark.is_doubtful)
            return false;
    }
    size_t time_column = plan->visits->time_column;
    return plan->is_plain && (time_column >= count || is_whole_date(cells[time_column].text)) &&
           find_noted_detail(plan, cells, count, arena) == SIZE_MAX;
}

struct table_row table_split(const struct table *table, const struct raw *cells, size_t count,
                             struct evidence *evidence, struct arena *arena)
{
    const struct table_plan *plan = table->plan;
    struct table_row out = {0};
    struct split split = {.table = table, .plan = plan, .evidence = evidence, .out = &out};
    struct record record;
    struct findings findings;
    draft_start(&split.draft, &plan->rules, plan->bindings->dataset, arena, &record, &findings);
    split.draft.in_table = true;
    split.width = MAX(count, table->column_count);
    struct raw *row = arena_zeroed(arena, split.width, sizeof *row);
    split.row = memcpy(row, cells, count * sizeof *row);
    split.cells = arena_zeroed(arena, split.width, sizeof *split.cells);
    for (size_t i = 0; i < plan->visit_count; i++)
        split.visits[i].day = NO_DAY;

    size_t most_records = plan->visit_count + 1, unclear = SIZE_MAX;
    for (size_t i = 0; i < table->column_count; i++) {
        read_cell(&split, i, &row[i]);
        const char *state = split.cells[i].remark.state;
        most_records += state || plan->columns[i].purpose == PURPOSE_EVENT_DATE;
        out.is_deleted |= is(state, "deleted");
        /* In a column that only a mapping makes a status, an unknown code may mean deleted. */
        if ((state && is(plan->columns[i].meaning, "deleted")) ||
            (is(state, "unclear") && plan->columns[i].purpose == PURPOSE_STATUS &&
             plan->columns[i].source.mapped))
            unclear = i;
    }
    out.records = arena_alloc(arena, most_records * sizeof *out.records);
    if (out.is_deleted)
        return out;
    struct finding fault = unclear_state();
    size_t noted = find_noted_detail(plan, cells, count, arena);
    if (noted != SIZE_MAX) {
        unclear = noted;
        fault = (struct finding){plan->columns[noted].source.heading.field->name, "misplaced_note",
                                 "holds a note of a death, a move or a loss; move that to a column "
                                 "备注, with its date, as in 2024-03-05 死亡"};
    }
    if (unclear == SIZE_MAX)
        add_records(&split);
    else
        out.records[out.count++] = (struct table_record){.part = (unsigned)unclear + 1,
                                                         .written = row,
                                                         .cell_count = split.width,
                                                         .fault = fault};
    return out;
}
