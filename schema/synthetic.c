/* A patient's traits are drawn afresh from the seed and their number whenever they are needed, so
 * all that is kept for each is their next step, filed under the day when it falls.
 *
 * A county's hospitals are numbered as synthetic_hospital gives them, and its villages are dealt
 * out to the townships in turn. */
#include "schema/synthetic.h"

#include <assert.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "schema/drugs.h"
#include "schema/group.h"
#include "schema/resident_id.h"

enum {
    FIRST_BIRTH_DAY = -12784, /* 1 January 1935 */
    BIRTH_DAYS = 18000,
    SEQUENCES = 1000,
    ID_STRIDE = 11120017,      /* shares no factor with BIRTH_DAYS × SEQUENCES */
    EARLIEST_LAST_DAY = 10957, /* 1 January 2000 */
    FIRST_HOSPITAL = 470100001,
    DOCTORS_EACH = 4,  /* but a village has one */
    PENDING_DAYS = 45, /* the longest that a hand-over has waited */
    CUFF_EVERY = 8,    /* one patient in this many has a cuff */
    CUFF_DAYS = 14,
    NOBODY = -1,
};

enum visit_field {
    METHOD,
    SYMPTOMS,
    SYSTOLIC,
    DIASTOLIC,
    HEART_RATE,
    WEIGHT,
    TARGET_WEIGHT,
    BMI,
    CIGARETTES,
    ALCOHOL,
    EXERCISE_TIMES,
    EXERCISE_MINUTES,
    SALT,
    MENTAL,
    COMPLIANCE,
    ADHERENCE,
    ADVERSE_REACTION,
    CLASSIFICATION,
    MEDICATIONS,
    NEXT_VISIT,
    DOCTOR,
    VISIT_FIELD_COUNT,
};

#define COLUMNS                                                                               \
    "id_number", "name", "phone", "hospital", "time", "method", "symptoms", "systolic",       \
        "diastolic", "heart_rate", "weight", "target_weight", "bmi", "cigarettes", "alcohol", \
        "exercise_times", "exercise_minutes", "salt", "mental", "compliance", "adherence",    \
        "adverse_reaction", "classification", "medications", "next_visit", "doctor"

/* From the sixth on, these are in the order of enum visit_field. */
static const char *const visit_columns[] = {COLUMNS, NULL};
static const char *const mixed_columns[] = {"item", COLUMNS, "event", NULL};
static const char *const county_columns[] = {"item",  COLUMNS, "event",    "diagnosed",
                                             "grade", "risk",  "standing", NULL};
enum { COMMON_COLUMNS = 5 };

/* Step 0 is the enrolment, then come the visits, and last is what became of a patient who left. */
struct progress {
    int32_t next; /* the next patient with a step on the same day */
    uint32_t step;
};

struct synthetic {
    struct synthetic_options options;
    const struct dataset *visit, *reading, *event;
    const struct field *fields[VISIT_FIELD_COUNT];
    int32_t day_count, today; /* days count from the first */
    int32_t *first_on_day;
    struct progress *progress;
    size_t readings_today;
    bool has_told_of_move; /* by the patient whose step is next */
    struct record record;
    struct arena arena;
};

struct patient {
    size_t number;
    uint64_t dice;
    uint32_t visits;
    int32_t first_day, last_day;
    bool leaves;
    uint32_t moves_at; /* the first step at another village, or 0 */
};

/* SplitMix64, scaled to 0 to `sides` - 1. */
static int roll(uint64_t *dice, int sides)
{
    uint64_t mixed = *dice += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (int)((mixed >> 32) * (uint64_t)sides >> 32);
}

/* Bell-shaped, within `reach` of `middle`. */
static int around(uint64_t *dice, int middle, int reach)
{
    int bytes = roll(dice, 1 << 24);
    int sum = (bytes & 255) + (bytes >> 8 & 255) + (bytes >> 16);
    return middle - reach + sum * (2 * reach + 1) / (3 * 255 + 1);
}

/* 0, 1 or 2, with these chances in a hundred for the first two. */
static int one_of_three(uint64_t *dice, int first, int second)
{
    int thrown = roll(dice, 100);
    return (thrown >= first) + (thrown >= first + second);
}

static uint64_t dice_for(const struct synthetic *synthetic, uint64_t who, uint64_t purpose)
{
    uint64_t both = htole64(who << 24 | purpose);
    return bytes_hash(bytes_at(&both, sizeof both), synthetic->options.seed);
}

enum { FOR_TRAITS, FOR_DOCTOR, FOR_MOVE, FOR_DIAGNOSIS };
enum { FOR_DAY = 1 << 16, FOR_STEP = 2 << 16, FOR_READING = 3 << 16 };

static bool has_events(const struct synthetic *synthetic)
{
    return synthetic->options.other_items || synthetic->options.townships;
}

static struct patient patient_of(const struct synthetic *synthetic, size_t number)
{
    const struct synthetic_options *options = &synthetic->options;
    struct patient patient = {.number = number, .dice = dice_for(synthetic, number, FOR_TRAITS)};
    patient.visits = (uint32_t)(options->visits / options->patients +
                                (number < options->visits % options->patients));
    patient.first_day = roll(&patient.dice, synthetic->day_count / 6);
    patient.leaves = roll(&patient.dice, 12) == 0;
    patient.last_day = synthetic->day_count - 1;
    if (patient.leaves)
        patient.last_day -= roll(&patient.dice, synthetic->day_count / 3);
    if (options->townships && options->hospitals > 1 && !patient.leaves) {
        uint64_t dice = dice_for(synthetic, number, FOR_MOVE);
        if (patient.visits && roll(&dice, 50) == 0)
            patient.moves_at = 1 + (uint32_t)roll(&dice, (int)patient.visits);
    }
    return patient;
}

/* Each visit has a stretch of days to itself, so no two fall on one day. */
static int32_t day_of_step(const struct synthetic *synthetic, const struct patient *patient,
                           uint32_t step)
{
    if (step == 0 || step > patient->visits)
        return step ? patient->last_day : patient->first_day;
    int32_t days = patient->last_day - patient->first_day;
    int32_t end = patient->first_day + (int32_t)((uint32_t)days * step / patient->visits);
    uint64_t dice = dice_for(synthetic, patient->number, FOR_DAY + step);
    return end - roll(&dice, days / (int32_t)patient->visits);
}

static void schedule(struct synthetic *synthetic, const struct patient *patient, uint32_t step)
{
    if (step > patient->visits + (patient->leaves && has_events(synthetic)))
        return;
    int32_t *first = &synthetic->first_on_day[day_of_step(synthetic, patient, step)];
    synthetic->progress[patient->number] = (struct progress){*first, step};
    *first = (int32_t)patient->number;
}

static uint8_t *put_digits(uint8_t *out, unsigned number, size_t count)
{
    for (size_t i = count; i--; number /= 10)
        out[i] = (uint8_t)('0' + number % 10);
    return out + count;
}

static struct bytes digits(struct arena *arena, const char *prefix, unsigned number, size_t count)
{
    uint8_t *text = arena_alloc(arena, strlen(prefix) + count);
    return bytes_at(text,
                    (size_t)(put_digits(bytes_put(text, bytes_of(prefix)), number, count) - text));
}

static uint8_t *put_one_of(uint8_t *out, uint64_t *dice, const char *characters)
{
    size_t chosen = (size_t)roll(dice, (int)(strlen(characters) / 3));
    return bytes_put(out, bytes_at(characters + 3 * chosen, 3));
}

static struct bytes invent_name(uint64_t *dice, bool male, struct arena *arena)
{
    const char *given = male ? "建国志强永明德福春生海军文忠金山长林宝庆学义振华立新光荣玉成兴旺"
                             : "秀英桂兰玉珍淑芬凤琴丽华春梅素芳金花爱云月娥红霞美玲翠萍惠敏小燕";
    uint8_t *name = arena_alloc(arena, 9);
    uint8_t *end =
        put_one_of(name, dice,
                   "王王王李李李张张张刘刘陈陈杨杨黄赵吴周徐孙马朱胡郭何高林罗郑梁谢宋唐"
                   "许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程苏魏吕丁任沈姚卢姜崔钟谭陆汪范");
    end = put_one_of(end, dice, given);
    if (roll(dice, 5))
        end = put_one_of(end, dice, given);
    return bytes_at(name, (size_t)(end - name));
}

static struct bytes invent_doctor(struct synthetic *synthetic, size_t hospital, int which)
{
    bool is_village = synthetic->options.townships && hospital < synthetic->options.hospitals;
    uint64_t dice =
        dice_for(synthetic, DOCTORS_EACH * hospital + (size_t)(is_village ? 0 : which), FOR_DOCTOR);
    bool male = roll(&dice, 2);
    return invent_name(&dice, male, &synthetic->arena);
}

static size_t township_of(const struct synthetic_options *options, size_t village)
{
    return options->hospitals + village % options->townships;
}

/* A village's code is its township's and three more digits. */
static struct bytes code_of(struct synthetic *synthetic, size_t hospital)
{
    const struct synthetic_options *options = &synthetic->options;
    bool is_village = options->townships && hospital < options->hospitals;
    size_t above = is_village ? township_of(options, hospital) : hospital;
    size_t place = options->townships ? above - options->hospitals : hospital;
    uint8_t *code = arena_alloc(&synthetic->arena, 12);
    uint8_t *end = put_digits(code, FIRST_HOSPITAL + (unsigned)place, 9);
    if (is_village)
        end = put_digits(end, (unsigned)(hospital / options->townships + 1), 3);
    return bytes_at(code, (size_t)(end - code));
}

/* One of 20 characters and one of 10, so that 200 numbers in a row give different names. */
static struct bytes name_place(struct arena *arena, size_t number, const char *firsts,
                               const char *seconds, const char *ending)
{
    return bytes_of(arena_printf(arena, "%.3s%.3s%s", firsts + 3 * (number % 20),
                                 seconds + 3 * ((number + number / 20) % 10), ending));
}

bool synthetic_hospital(struct synthetic *synthetic, size_t number,
                        struct synthetic_hospital *hospital)
{
    const struct synthetic_options *options = &synthetic->options;
    struct arena *arena = &synthetic->arena;
    if (!options->townships || number > options->hospitals + options->townships)
        return false;
    arena_reset(arena);
    *hospital = (struct synthetic_hospital){.code = code_of(synthetic, number),
                                            .name = bytes_of("县人民医院"),
                                            .doctor = invent_doctor(synthetic, number, 0)};
    if (number < options->hospitals) {
        hospital->parent = code_of(synthetic, township_of(options, number));
        hospital->name = name_place(
            arena, number / options->townships + 7 * (number % options->townships),
            "王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗", "庄湾沟坪屯岗营寨楼坝", "村卫生室");
    } else if (number < options->hospitals + options->townships) {
        hospital->name = name_place(arena, number - options->hospitals,
                                    "青柳石白南西东北金龙双长新永红松云梅清太",
                                    "山林桥水湖岭河川溪泉", "镇卫生院");
    }
    return true;
}

static size_t another_village(const struct synthetic *synthetic, const struct patient *patient,
                              size_t village)
{
    size_t villages = synthetic->options.hospitals;
    uint64_t dice = ~dice_for(synthetic, patient->number, FOR_MOVE);
    return (village + 1 + (size_t)roll(&dice, (int)villages - 1)) % villages;
}

/* Starts the record with who the patient is, and returns the hospital that has them at `step`. */
static size_t start_record(struct synthetic *synthetic, const struct dataset *item,
                           struct patient *patient, uint32_t step)
{
    struct record *record = &synthetic->record;
    struct arena *arena = &synthetic->arena;
    const struct synthetic_options *options = &synthetic->options;
    uint64_t ids = (uint64_t)BIRTH_DAYS * SEQUENCES;
    uint64_t id = (patient->number * ID_STRIDE + options->seed % ids * 7919) % ids;
    int32_t birth_day = FIRST_BIRTH_DAY + (int32_t)(id / SEQUENCES);
    struct date born = calendar_date(birth_day);
    bool male = id % 2;
    uint8_t *number = arena_alloc(arena, RESIDENT_ID_LENGTH);
    uint8_t *at = bytes_put(number, bytes_of("110199"));
    at = put_digits(at, (unsigned)(born.year * 10000 + born.month * 100 + born.day), 8);
    at = put_digits(at, (unsigned)(id % SEQUENCES), 3);
    *at = resident_id_check_character(number);

    /* Every hospital has a patient; past that, the first ones are the larger. */
    int hospitals = (int)options->hospitals;
    int drawn = roll(&patient->dice, hospitals), again = roll(&patient->dice, 2 * hospitals);
    size_t hospital =
        patient->number < options->hospitals ? patient->number : (size_t)MIN(drawn, again);
    if (patient->moves_at && step >= patient->moves_at)
        hospital = another_village(synthetic, patient, hospital);

    record_start(record, item);
    record->date_only = true;
    record_set_number(record, FIELD_ITEM, item->number);
    record_set_text(record, FIELD_HOSPITAL, code_of(synthetic, hospital));
    record_set_number(
        record, FIELD_TIME,
        calendar_midnight_ms(options->last_day - synthetic->day_count + 1 + synthetic->today,
                             options->utc_offset_minutes));
    record_set_number(record, FIELD_ID_TYPE, ID_RESIDENT_CARD);
    record_set_text(record, FIELD_ID_NUMBER, bytes_at(number, RESIDENT_ID_LENGTH));
    record_set_text(record, FIELD_NAME, invent_name(&patient->dice, male, arena));
    /* No mobile network has numbers that start with 120. */
    record_set_text(record, FIELD_PHONE,
                    digits(arena, "120", (unsigned)roll(&patient->dice, 100000000), 8));
    record_set_number(record, FIELD_SEX, male ? SEX_MALE : SEX_FEMALE);
    record_set_number(record, FIELD_BIRTH_DATE, birth_day);
    return hospital;
}

struct pressure {
    int systolic, diastolic, heart_rate;
};

static struct pressure measure(struct patient *patient, uint64_t *dice, int raised_by)
{
    int usual = around(&patient->dice, 134, 26);
    int usual_diastolic = around(&patient->dice, 80 + (usual - 134) / 2, 10);
    int swing = raised_by + around(dice, 0, 20) + (roll(dice, 60) ? 0 : 32);
    return (struct pressure){usual + swing, around(dice, usual_diastolic + swing / 2, 7),
                             around(dice, around(&patient->dice, 74, 14), 10)};
}

static void set(struct synthetic *synthetic, enum visit_field field, int64_t number)
{
    record_set_number(&synthetic->record, synthetic->fields[field]->number, number);
}

static void add_habits(struct synthetic *synthetic, struct patient *patient, uint64_t *dice)
{
    bool male = synthetic->record.values[FIELD_SEX].number == SEX_MALE;
    int64_t height_cm = around(&patient->dice, male ? 168 : 157, 15);
    int64_t usual_bmi = around(&patient->dice, 2500, 800);
    int64_t weight = (usual_bmi * height_cm * height_cm / 10000 + around(dice, 0, 200)) / 50 * 50;
    int64_t bmi = weight * 10000 / (height_cm * height_cm) / 10 * 10;
    set(synthetic, WEIGHT, weight);
    set(synthetic, BMI, bmi);
    if (bmi >= 2400)
        set(synthetic, TARGET_WEIGHT, (weight - 200) / 100 * 100);
    bool smokes = roll(&patient->dice, 100) < (male ? 45 : 3);
    bool drinks = roll(&patient->dice, 100) < (male ? 35 : 4);
    set(synthetic, CIGARETTES, smokes ? 5 + 5 * roll(dice, 4) : 0);
    set(synthetic, ALCOHOL, drinks ? 10 + 5 * roll(dice, 6) : 0);
    int sessions = roll(&patient->dice, 8);
    set(synthetic, EXERCISE_TIMES, sessions);
    set(synthetic, EXERCISE_MINUTES, sessions ? 20 + 10 * roll(dice, 5) : 0);
    set(synthetic, SALT, one_of_three(&patient->dice, 45, 40));
    set(synthetic, MENTAL, one_of_three(dice, 75, 22));
    set(synthetic, COMPLIANCE, one_of_three(dice, 68, 27));
}

static void add_drugs(struct synthetic *synthetic, struct patient *patient, uint32_t step)
{
    enum { VISITS_PER_REGIMEN = 7 };
    static const struct {
        const char *name, *dose;
        int times_per_day;
    } drugs[] = {{"氨氯地平", "5mg", 1},  {"硝苯地平缓释片", "20mg", 2}, {"非洛地平", "5mg", 1},
                 {"缬沙坦", "80mg", 1},   {"厄贝沙坦", "150mg", 1},      {"依那普利", "10mg", 2},
                 {"美托洛尔", "25mg", 2}, {"氢氯噻嗪", "12.5mg", 1},     {"吲达帕胺", "2.5mg", 1}};
    const struct field *group = synthetic->fields[MEDICATIONS];
    int count = one_of_three(&patient->dice, 8, 67);
    int first = roll(&patient->dice, COUNT_OF(drugs)) + (int)(step / VISITS_PER_REGIMEN);
    struct bytes list = BYTES_NONE;
    for (int i = 0; i < count; i++) {
        size_t chosen = (size_t)(first + 3 * i) % COUNT_OF(drugs);
        struct group_entry entry;
        entry.present = 1U << DRUG_NAME | 1U << DRUG_TIMES | 1U << DRUG_DOSE;
        entry.values[DRUG_NAME].text = bytes_of(drugs[chosen].name);
        entry.values[DRUG_TIMES].number = drugs[chosen].times_per_day;
        entry.values[DRUG_DOSE].text = bytes_of(drugs[chosen].dose);
        list = group_append(group, list, &entry, &synthetic->arena);
    }
    if (count)
        record_set_text(&synthetic->record, group->number, list);
}

/* Codes are set by their position in the table, which a dataset file can never change. */
static void make_visit(struct synthetic *synthetic, struct patient patient, uint32_t step)
{
    struct record *record = &synthetic->record;
    size_t hospital = start_record(synthetic, synthetic->visit, &patient, step);
    uint64_t dice = dice_for(synthetic, patient.number, FOR_STEP + step);
    int adherence = one_of_three(&dice, 80, 16);
    struct pressure pressure = measure(&patient, &dice, 7 * adherence + 12 / (int)step);
    int32_t day = calendar_local_day(record->values[FIELD_TIME].number,
                                     synthetic->options.utc_offset_minutes);
    bool elderly = calendar_age((int32_t)record->values[FIELD_BIRTH_DATE].number, day) >= 65;
    bool controlled = pressure.systolic < (elderly ? 150 : 140) && pressure.diastolic < 90;
    bool reaction = roll(&dice, 50) == 0;

    set(synthetic, METHOD, one_of_three(&dice, 70, 20));
    int64_t symptoms = 1;
    if (roll(&dice, 100) < (controlled ? 6 : 30))
        symptoms = 2 | 2 << roll(&dice, 8);
    set(synthetic, SYMPTOMS, symptoms);
    set(synthetic, SYSTOLIC, pressure.systolic);
    set(synthetic, DIASTOLIC, pressure.diastolic);
    set(synthetic, HEART_RATE, pressure.heart_rate);
    set(synthetic, ADHERENCE, adherence);
    set(synthetic, ADVERSE_REACTION, reaction);
    set(synthetic, CLASSIFICATION, reaction ? 2 : !controlled);
    set(synthetic, NEXT_VISIT, controlled && !reaction ? calendar_add_months(day, 3) : day + 14);
    add_habits(synthetic, &patient, &dice);
    add_drugs(synthetic, &patient, step);
    const struct synthetic_options *options = &synthetic->options;
    int level = options->townships ? one_of_three(&dice, 90, 8) : 0;
    if (level) {
        hospital =
            level == 1 ? township_of(options, hospital) : options->hospitals + options->townships;
        record_set_text(record, FIELD_HOSPITAL, code_of(synthetic, hospital));
        set(synthetic, METHOD, 0); /* at the clinic */
    }
    record_set_text(record, synthetic->fields[DOCTOR]->number,
                    invent_doctor(synthetic, hospital, roll(&patient.dice, DOCTORS_EACH)));
}

static void set_named(struct record *record, const char *name, int64_t number)
{
    record_set_number(record, dataset_field(record->dataset, bytes_of(name))->number, number);
}

static void set_code(struct record *record, const char *name, const char *code)
{
    set_named(record, name,
              field_code_position(dataset_field(record->dataset, bytes_of(name)), code));
}

static void set_claim(struct synthetic *synthetic, const char *event, size_t village)
{
    struct record *record = &synthetic->record;
    set_code(record, "event", event);
    record_set_text(record, FIELD_HOSPITAL, code_of(synthetic, village));
    record_set_text(record, dataset_field(record->dataset, bytes_of("doctor"))->number,
                    invent_doctor(synthetic, village, 0));
}

static void add_diagnosis(struct synthetic *synthetic, const struct patient *patient)
{
    struct record *record = &synthetic->record;
    uint64_t dice = dice_for(synthetic, patient->number, FOR_DIAGNOSIS);
    int32_t today = calendar_local_day(record->values[FIELD_TIME].number,
                                       synthetic->options.utc_offset_minutes);
    int grade = one_of_three(&dice, 50, 35);
    set_named(record, "diagnosed", today - roll(&dice, 5 * 365));
    set_named(record, "grade", grade);
    set_named(record, "risk", grade + roll(&dice, 2));
}

/* In a county, those who left lately have gone to another village, which has asked for them. */
static void make_event(struct synthetic *synthetic, struct patient patient, uint32_t step)
{
    static const char *const endings[] = {"called", "called", "moved_away", "died"};
    size_t hospital = start_record(synthetic, synthetic->event, &patient, step);
    bool in_county = synthetic->options.townships;
    if (in_county && !step) {
        set_claim(synthetic, "enrolled", hospital);
        add_diagnosis(synthetic, &patient);
    } else if (step && step == patient.moves_at) {
        set_claim(synthetic, "transferred", hospital);
    } else if (in_county && synthetic->options.hospitals > 1 &&
               synthetic->day_count - patient.last_day <= PENDING_DAYS) {
        set_claim(synthetic, "transferred", another_village(synthetic, &patient, hospital));
        set_code(&synthetic->record, "standing", "pending");
    } else {
        set_code(&synthetic->record, "event",
                 step ? endings[roll(&patient.dice, COUNT_OF(endings))] : "enrolled");
    }
}

/* Cuffs are used morning and evening in the last fortnight, but not on the last day, whose
 * evening may be still to come. False when today has no more. */
static bool make_reading(struct synthetic *synthetic)
{
    int32_t days_left = synthetic->day_count - 1 - synthetic->today;
    size_t cuffs = (synthetic->options.patients + CUFF_EVERY - 1) / CUFF_EVERY;
    if (!synthetic->options.other_items || days_left < 1 || days_left > CUFF_DAYS)
        return false;
    while (synthetic->readings_today < 2 * cuffs) {
        size_t turn = synthetic->readings_today++;
        size_t is_evening = turn / cuffs;
        struct patient patient = patient_of(synthetic, turn % cuffs * CUFF_EVERY);
        if (patient.leaves || patient.moves_at)
            continue;
        struct record *record = &synthetic->record;
        start_record(synthetic, synthetic->reading, &patient, 0);
        size_t minute = (6 + 13 * is_evening) * 60 + turn % cuffs * 150 / cuffs;
        record->date_only = false;
        record->values[FIELD_TIME].number += (int64_t)minute * MS_PER_MINUTE;
        uint64_t dice =
            dice_for(synthetic, patient.number, FOR_READING + 2 * (size_t)days_left + is_evening);
        struct pressure pressure = measure(&patient, &dice, -4);
        set_named(record, "systolic", pressure.systolic);
        set_named(record, "diastolic", pressure.diastolic);
        set_named(record, "heart_rate", pressure.heart_rate);
        return true;
    }
    return false;
}

const struct record *synthetic_next(struct synthetic *synthetic)
{
    arena_reset(&synthetic->arena);
    for (; synthetic->today < synthetic->day_count; synthetic->today++) {
        int32_t *first = &synthetic->first_on_day[synthetic->today];
        if (*first != NOBODY) {
            struct patient patient = patient_of(synthetic, (size_t)*first);
            struct progress progress = synthetic->progress[*first];
            synthetic->has_told_of_move = patient.moves_at && progress.step == patient.moves_at &&
                                          !synthetic->has_told_of_move;
            if (synthetic->has_told_of_move) {
                make_event(synthetic, patient, progress.step);
                return &synthetic->record;
            }
            *first = progress.next;
            schedule(synthetic, &patient, progress.step + 1);
            if (progress.step >= 1 && progress.step <= patient.visits)
                make_visit(synthetic, patient, progress.step);
            else
                make_event(synthetic, patient, progress.step);
            return &synthetic->record;
        }
        if (make_reading(synthetic))
            return &synthetic->record;
        synthetic->readings_today = 0;
    }
    return NULL;
}

static enum status check_options(const struct synthetic_options *options, struct error *err)
{
    if (!options->patients || options->patients > SYNTHETIC_PATIENT_LIMIT)
        return error_set(err, ST_BAD_REQUEST, "there may be 1 to %d patients",
                         SYNTHETIC_PATIENT_LIMIT);
    if (options->townships > SYNTHETIC_TOWNSHIP_LIMIT || options->townships > options->hospitals ||
        (options->townships &&
         options->hospitals >
             MIN(options->townships * SYNTHETIC_VILLAGES_EACH_LIMIT, SYNTHETIC_VILLAGE_LIMIT)))
        return error_set(
            err, ST_BAD_REQUEST, "there may be up to %d townships and %d villages, 1 to %d in each",
            SYNTHETIC_TOWNSHIP_LIMIT, SYNTHETIC_VILLAGE_LIMIT, SYNTHETIC_VILLAGES_EACH_LIMIT);
    if (!options->townships &&
        (!options->hospitals || options->hospitals > SYNTHETIC_HOSPITAL_LIMIT))
        return error_set(err, ST_BAD_REQUEST, "there may be 1 to %d hospitals",
                         SYNTHETIC_HOSPITAL_LIMIT);
    if (!options->visits || options->visits > options->patients * SYNTHETIC_VISITS_EACH_LIMIT)
        return error_set(err, ST_BAD_REQUEST,
                         "there must be a visit, and at most %d for each patient",
                         SYNTHETIC_VISITS_EACH_LIMIT);
    if (options->last_day < EARLIEST_LAST_DAY)
        return error_set(err, ST_BAD_REQUEST, "the last day must be in 2000 or later");
    return ST_OK;
}

enum status synthetic_open(const struct schema *schema, const struct synthetic_options *options,
                           struct synthetic **synthetic, struct error *err)
{
    enum status st = check_options(options, err);
    if (st != ST_OK)
        return st;
    struct synthetic *made = *synthetic = mem_zeroed(1, sizeof *made);
    made->options = *options;
    made->visit = schema_dataset(schema, DATASET_DEFAULT);
    made->reading = schema_find(schema, bytes_of("bp_reading"));
    made->event = schema_find(schema, bytes_of("care_event"));
    for (size_t i = 0; i < VISIT_FIELD_COUNT; i++) {
        made->fields[i] = dataset_field(made->visit, bytes_of(visit_columns[COMMON_COLUMNS + i]));
        assert(made->fields[i]);
    }
    /* About a visit a quarter, over one to ten years. */
    size_t most_visits = (options->visits + options->patients - 1) / options->patients;
    made->day_count = (int32_t)MIN(MAX(most_visits * 92, 365), 3650);
    made->first_on_day = mem_alloc((size_t)made->day_count * sizeof *made->first_on_day);
    memset(made->first_on_day, NOBODY, (size_t)made->day_count * sizeof *made->first_on_day);
    made->progress = mem_zeroed(options->patients, sizeof *made->progress);
    for (size_t i = 0; i < options->patients; i++) {
        struct patient patient = patient_of(made, i);
        schedule(made, &patient, has_events(made) ? 0 : 1);
    }
    return ST_OK;
}

void synthetic_close(struct synthetic *synthetic)
{
    if (!synthetic)
        return;
    free(synthetic->first_on_day);
    free(synthetic->progress);
    arena_free(&synthetic->arena);
    free(synthetic);
}

const char *const *synthetic_columns(const struct synthetic *synthetic)
{
    if (synthetic->options.townships)
        return county_columns;
    return synthetic->options.other_items ? mixed_columns : visit_columns;
}
