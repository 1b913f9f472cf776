/* The rules that involve more than one value: identity, time, and fields held against each other.
 */
#include <ctype.h>

#include "base/calendar.h"
#include "schema/record_draft.h"
#include "schema/resident_id.h"

/* A cuff that was set in another zone may be most of a day ahead; a bare date may not. */
#define CLOCK_LEAD_LIMIT_MS MS_PER_DAY
#define DATE_LEAD_LIMIT_MS (10 * MS_PER_MINUTE)

enum { DAY_OF_1900 = -25567, DAY_OF_1985 = 5479, DAY_OF_2001 = 11323 };

static void refuse(struct record_draft *draft, unsigned field, const char *code,
                   const char *message)
{
    draft_refuse_field(draft, draft->dataset->fields[field], code, message);
}

static void derive(struct record_draft *draft, unsigned field, int64_t number)
{
    struct record *record = draft->record;
    int64_t sent = record_has(record, field) ? record->values[field].number : number;
    bool unstated = field == FIELD_SEX && (sent == SEX_UNKNOWN || sent == SEX_NOT_STATED);
    if (sent != number && !unstated)
        refuse(draft, field, "contradicts_id", "differs from what the ID number says");
    record_set_number(record, field, number);
}

static void settle_resident_id(struct record_draft *draft)
{
    struct resident_id id;
    enum resident_id_fault fault =
        resident_id_read(record_text(draft->record, FIELD_ID_NUMBER), draft->arena, &id);
    if (fault == RESIDENT_ID_MALFORMED) {
        refuse(
            draft, FIELD_ID_NUMBER, "invalid_id",
            "is not 18 characters or 15 digits; for another document, give its id_type, and for a "
            "hospital's own numbers, --id-type local");
        return;
    }
    bool ends_in_zeros = !memcmp(id.number.data + RESIDENT_ID_LENGTH - 3, "000", 3) &&
                         record_text(draft->record, FIELD_ID_NUMBER).len >= RESIDENT_ID_LENGTH;
    if (ends_in_zeros && fault != RESIDENT_ID_BAD_DATE)
        *draft->id_seen |= fault ? SEEN_ZEROS_FAIL : SEEN_ZEROS_PASS;
    if (fault == RESIDENT_ID_BAD_DATE ||
        id.birth_day > calendar_local_day(draft->rules->now_ms, draft->rules->utc_offset_minutes)) {
        refuse(draft, FIELD_ID_NUMBER, "invalid_id", "does not hold a possible date of birth");
    } else if (ends_in_zeros && (fault || draft->id_verdict & SEEN_ZEROS_FAIL)) {
        refuse(draft, FIELD_ID_NUMBER, "damaged_by_spreadsheet", DAMAGED_BY_SPREADSHEET);
    } else if (fault) {
        refuse(draft, FIELD_ID_NUMBER, "check_digit",
               "fails its check digit; compare it with the card");
    } else {
        record_set_text(draft->record, FIELD_ID_NUMBER, id.number);
        derive(draft, FIELD_SEX, id.male ? SEX_MALE : SEX_FEMALE);
        derive(draft, FIELD_BIRTH_DATE, id.birth_day);
    }
}

/* Passports and permits print capitals, and no spaces. */
static struct bytes document_number(struct bytes text, struct arena *arena)
{
    uint8_t *number = arena_alloc(arena, text.len);
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != ' ')
            number[length++] = text.data[i] < 0x80 ? (uint8_t)toupper(text.data[i]) : text.data[i];
    return bytes_at(number, length);
}

void draft_settle_identity(struct record_draft *draft)
{
    struct record *record = draft->record;
    if (!record_has(record, FIELD_ID_TYPE))
        record_set_number(record, FIELD_ID_TYPE, ID_RESIDENT_CARD);
    if (!record_has(record, FIELD_ID_NUMBER) || field_set_has(&draft->refused, FIELD_ID_TYPE))
        return;
    int64_t type = record->values[FIELD_ID_TYPE].number;
    if (id_type_is_resident(type))
        settle_resident_id(draft);
    else if (type != ID_LOCAL)
        record_set_text(record, FIELD_ID_NUMBER,
                        document_number(record_text(record, FIELD_ID_NUMBER), draft->arena));
    else if (!record_has(record, FIELD_ID_ISSUER) && record_has(record, FIELD_HOSPITAL))
        record_set_text(record, FIELD_ID_ISSUER, record_text(record, FIELD_HOSPITAL));
}

static bool clock_looks_reset(const struct written_moment *moment)
{
    struct date date = calendar_date(moment->day);
    return moment->day < DAY_OF_2001 ||
           (moment->has_clock && !moment->clock_ms && date.month == 1 && date.day == 1);
}

static void settle_time(struct record_draft *draft)
{
    struct record *record = draft->record;
    const struct rules *rules = draft->rules;
    struct written_moment *moment = &draft->moment;
    if (!moment->has_date) {
        if (moment->has_clock)
            refuse(draft, FIELD_TIME, "not_a_date", "is a time of day with no date");
        return;
    }
    /* Programs append 0:00:00 to a visit's date, but a cuff's midnight is a real time. */
    bool device = draft->dataset->device_clock;
    record->date_only = !moment->has_clock || (!moment->clock_ms && !moment->has_offset && !device);
    moment->has_offset &= !record->date_only;
    int64_t time_ms = moment_ms(moment, rules->utc_offset_minutes);
    bool reset = device && clock_looks_reset(moment);

    if (time_ms > rules->now_ms + (record->date_only ? DATE_LEAD_LIMIT_MS : CLOCK_LEAD_LIMIT_MS))
        refuse(draft, FIELD_TIME, "in_the_future", "is in the future");
    else if (moment->day < DAY_OF_1900)
        refuse(draft, FIELD_TIME, "out_of_range", "is before 1900");
    else if (moment->is_serial && moment->day < DAY_OF_1985 && !(device && moment->has_clock))
        refuse(draft, FIELD_TIME, "not_a_date",
               "is a small number, such as 24305, that a spreadsheet takes for a day before 1985; "
               "write it as 2024-03-05");
    else if (!reset && record_has(record, FIELD_BIRTH_DATE) &&
             calendar_local_day(time_ms, rules->utc_offset_minutes) <
                 record->values[FIELD_BIRTH_DATE].number)
        refuse(draft, FIELD_TIME, "before_birth", "is before the patient's date of birth");
    else
        record_set_number(record, FIELD_TIME, time_ms);
    if (reset)
        draft_warn(draft, "time", "clock_reset",
                   "the device's clock looks reset, so this time may be wrong");
}

static void compare(struct record_draft *draft, const struct field *field)
{
    const struct record *record = draft->record;
    int64_t number = record->values[field->number].number;
    const struct field *lower = field->exceeds;
    if (lower && record_has(record, lower->number) &&
        number <= record->values[lower->number].number)
        draft_refuse_field(
            draft, field, "not_above",
            arena_printf(draft->arena, "must exceed %s; are the two swapped?", lower->name));
    if (field->not_before_time && record_has(record, FIELD_TIME)) {
        enum { TEN_YEARS_IN_DAYS = 3653 };
        int64_t days = number - calendar_local_day(record->values[FIELD_TIME].number,
                                                   draft->rules->utc_offset_minutes);
        if (days < 0)
            draft_refuse_field(draft, field, "before_time", "is before the record's own date");
        else if (days > TEN_YEARS_IN_DAYS)
            draft_refuse_field(draft, field, "out_of_range",
                               "is over ten years after the record's own date");
    }
    if (field->type != TYPE_CODES || !(number & (number - 1)))
        return;
    for (uint64_t bits = (uint64_t)number; bits; bits &= bits - 1)
        if (field->codes->codes[__builtin_ctzll(bits)].alone)
            draft_warn(draft, field->name, "contradictory",
                       "holds the code for \"none\" together with others");
}

static void check_presence(struct record_draft *draft)
{
    const struct dataset *dataset = draft->dataset;
    const struct record *record = draft->record;
    struct field_set required = dataset->required;
    for (unsigned number; field_set_take(&required, &number);)
        if (!record_has(record, number))
            refuse(draft, number, "required", "is required");

    struct field_set needed = dataset->needs_one_of;
    struct field_set present = field_set_both(&needed, &record->present);
    struct field_set refused = field_set_both(&needed, &draft->refused);
    unsigned first = 0;
    if (!field_set_is_empty(&present) || !field_set_is_empty(&refused) ||
        !field_set_take(&needed, &first))
        return;
    const char *message = "is required";
    for (unsigned number; field_set_take(&needed, &number);)
        message = arena_printf(draft->arena, "%s, or %s", message, dataset->fields[number]->name);
    refuse(draft, first, "required", message);
}

bool draft_finish(struct record_draft *draft)
{
    draft_settle_identity(draft);
    settle_time(draft);
    draft_settle_remarks(draft);
    struct field_set compared = field_set_both(&draft->dataset->compared, &draft->record->present);
    for (unsigned number; field_set_take(&compared, &number);)
        compare(draft, draft->dataset->fields[number]);
    check_presence(draft);
    return !draft->findings->error_count;
}
