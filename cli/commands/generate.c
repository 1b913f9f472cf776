#include <unistd.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/commands.h"
#include "schema/normalise.h"
#include "schema/render.h"
#include "schema/synthetic.h"

enum { CHINA_OFFSET_MINUTES = 480, USUAL_PATIENTS = 1000, USUAL_VISITS_EACH = 16 };
enum { USUAL_HOSPITALS = 10, USUAL_VILLAGES_EACH = 15 };
enum format { FORMAT_CSV, FORMAT_NDJSON };

struct layout {
    unsigned format;
    bool chinese, mixed;
    const char *const *names;
    size_t count;
    int numbers[DATASET_LIMIT][FIELD_LIMIT]; /* each column's field in each item, or -1 */
};

static void write_header(const struct schema *schema, struct layout *layout, struct buffer *out)
{
    for (; layout->names[layout->count]; layout->count++) {
        const char *name = layout->names[layout->count];
        const char *label = NULL;
        for (const struct dataset *item = NULL; (item = schema_next(schema, item));) {
            const struct field *field = dataset_field(item, bytes_of(name));
            layout->numbers[item->number][layout->count] = field ? (int)field->number : -1;
            if (field && !label)
                label = field->label_zh;
            else if (field && layout->mixed && strcmp(label, field->label_zh) != 0)
                label = name; /* items label it differently */
        }
        buffer_add_text(out, layout->chinese ? label : name);
        buffer_add_byte(out, ',');
    }
    out->len--;
    buffer_add_byte(out, '\n');
}

/* No invented value holds a comma, a quote or a formula, so cells need no quoting or guard. */
static void write_record(const struct record *record, const struct layout *layout,
                         struct buffer *out)
{
    struct render_options options = {.labels = layout->chinese ? LABELS_ZH : LABELS_NONE,
                                     .utc_offset_minutes = CHINA_OFFSET_MINUTES};
    if (layout->format == FORMAT_NDJSON) {
        buffer_add_byte(out, '{');
        render_members(out, record, &options);
        buffer_add_text(out, "}\n");
        return;
    }
    const int *numbers = layout->numbers[record->dataset->number];
    for (size_t i = 0; i < layout->count; i++) {
        if (numbers[i] >= 0)
            render_field_text(out, record, (unsigned)numbers[i], &options);
        buffer_add_byte(out, ',');
    }
    out->len--;
    buffer_add_byte(out, '\n');
}

static enum status write_all(const struct schema *schema, struct synthetic *synthetic,
                             struct layout *layout, struct error *err)
{
    struct buffer out = {0};
    layout->names = synthetic_columns(synthetic);
    if (layout->format == FORMAT_CSV)
        write_header(schema, layout, &out);
    enum status st = ST_OK;
    for (bool more = true; st == ST_OK && more;) {
        const struct record *record = synthetic_next(synthetic);
        more = record != NULL;
        if (more)
            write_record(record, layout, &out);
        if (more && out.len < 256 * KIB)
            continue;
        st = file_write(STDOUT_FILENO, buffer_bytes(&out), "standard output", err);
        out.len = 0;
    }
    buffer_free(&out);
    return st;
}

static enum status write_tree(struct synthetic *synthetic, bool chinese, struct error *err)
{
    struct buffer out = {0};
    buffer_add_text(&out, chinese ? "机构代码,机构名称,上级机构代码,医生\n"
                                  : "code,name,parent,doctor\n");
    struct synthetic_hospital hospital;
    for (size_t i = 0; synthetic_hospital(synthetic, i, &hospital); i++) {
        struct bytes cells[] = {hospital.code, hospital.name, hospital.parent, hospital.doctor};
        for (size_t c = 0; c < COUNT_OF(cells); c++) {
            buffer_add(&out, cells[c]);
            buffer_add_byte(&out, c + 1 < COUNT_OF(cells) ? ',' : '\n');
        }
    }
    enum status st = file_write(STDOUT_FILENO, buffer_bytes(&out), "standard output", err);
    buffer_free(&out);
    return st;
}

static enum status read_last_day(struct invocation *invocation, int32_t *day, struct error *err)
{
    struct rules rules = {.utc_offset_minutes = CHINA_OFFSET_MINUTES, .now_ms = clock_now_ms()};
    int64_t first_ms = 0, last_ms = rules.now_ms;
    const char *until = option_text(invocation, "until");
    if (until && normalise_span(&rules, bytes_of(until), &first_ms, &last_ms, err) != ST_OK)
        return command_misused(invocation, err, "--until takes a date such as 2024-12-31");
    *day = calendar_local_day(last_ms, CHINA_OFFSET_MINUTES);
    return ST_OK;
}

static enum status read_options(struct invocation *invocation, struct synthetic_options *options,
                                struct error *err)
{
    int64_t patients = 0, visits = 0, hospitals = 0, townships = 0, seed = 1;
    enum status st =
        option_integer(invocation, "patients", 1, SYNTHETIC_PATIENT_LIMIT, &patients, err);
    if (st == ST_OK)
        st = option_integer(invocation, "records", 1, INT32_MAX, &visits, err);
    if (st == ST_OK)
        st = option_integer(invocation, "hospitals", 1, SYNTHETIC_HOSPITAL_LIMIT, &hospitals, err);
    if (st == ST_OK)
        st = option_integer(invocation, "seed", 0, INT64_MAX, &seed, err);
    if (st == ST_OK)
        st = option_integer(invocation, "townships", 1, SYNTHETIC_TOWNSHIP_LIMIT, &townships, err);
    if (st == ST_OK && townships && hospitals)
        st = command_misused(invocation, err, "--townships takes --villages, not --hospitals");
    if (st == ST_OK && !townships &&
        (option_text(invocation, "villages") || option_text(invocation, "tree")))
        st = command_misused(invocation, err, "--villages and --tree need --townships");
    int64_t most_villages = MIN(townships * SYNTHETIC_VILLAGES_EACH_LIMIT, SYNTHETIC_VILLAGE_LIMIT);
    if (st == ST_OK)
        st = option_integer(invocation, "villages", townships, most_villages, &hospitals, err);
    if (!hospitals)
        hospitals = townships ? townships * USUAL_VILLAGES_EACH : USUAL_HOSPITALS;
    if (!patients)
        patients = visits ? (visits + USUAL_VISITS_EACH - 1) / USUAL_VISITS_EACH : USUAL_PATIENTS;
    *options = (struct synthetic_options){
        .seed = (uint64_t)seed,
        .patients = (size_t)patients,
        .hospitals = (size_t)hospitals,
        .townships = (size_t)townships,
        .visits = (size_t)(visits ? visits : patients * USUAL_VISITS_EACH),
        .other_items = option_text(invocation, "other-items") != NULL,
        .utc_offset_minutes = CHINA_OFFSET_MINUTES,
    };
    return st == ST_OK ? read_last_day(invocation, &options->last_day, err) : st;
}

static enum status run(struct invocation *invocation, struct error *err)
{
    struct synthetic_options options;
    struct layout *layout = arena_zeroed(&invocation->arena, 1, sizeof *layout);
    layout->chinese = option_text(invocation, "chinese") != NULL;
    enum status st = read_options(invocation, &options, err);
    if (st == ST_OK)
        st = option_choice(invocation, "format", "csv ndjson", &layout->format, err);
    bool is_tree = option_text(invocation, "tree") != NULL;
    if (st == ST_OK && is_tree && layout->format != FORMAT_CSV)
        st = command_misused(invocation, err, "--tree prints only CSV");
    if (st != ST_OK)
        return st;

    layout->mixed = options.other_items || options.townships;
    struct schema *schema = schema_open();
    struct synthetic *synthetic = NULL;
    st = synthetic_open(schema, &options, &synthetic, err);
    if (st == ST_OK)
        st = is_tree ? write_tree(synthetic, layout->chinese, err)
                     : write_all(schema, synthetic, layout, err);
    else
        invocation->exit_status = EXIT_USAGE;
    synthetic_close(synthetic);
    schema_close(schema);
    return st;
}

const struct command generate_command = {
    .name = "generate",
    .summary = "print the records of invented patients, for demos and tests",
    .details =
        "Records come in order of time, about one visit a quarter for each patient. The same\n"
        "options on the same day give the same bytes; --until fixes the day. ID numbers are\n"
        "valid, in an area that does not exist.\n"
        "\n"
        "  suifang generate --patients 500 --other-items | suifang import - --data demo\n"
        "\n"
        "A county's patients are enrolled at its villages, and sometimes seen at a township or\n"
        "the county hospital. A few die, move, or wait to be handed over. Load its tree first:\n"
        "\n"
        "  suifang generate --townships 30 --tree > tree.csv\n"
        "  suifang hospital import tree.csv --data demo\n"
        "  suifang generate --townships 30 --patients 9000 | suifang import - --data demo",
    .options =
        (const struct command_option[]){
            {.name = "patients", .value = "N", .help = "how many patients (default 1000)"},
            {.name = "records", .value = "N", .help = "how many visits in all (default 16 each)"},
            {.name = "hospitals", .value = "N", .help = "how many hospitals (default 10)"},
            {.name = "townships",
             .value = "N",
             .help = "make a county of N townships, with a roster"},
            {.name = "villages",
             .value = "N",
             .help = "how many villages in all (default 15 each)"},
            {.name = "tree", .help = "print the county's hospitals instead of its records"},
            {.name = "other-items", .help = "add home readings and care events to the visits"},
            {.name = "until", .value = "DATE", .help = "the last day (default today)"},
            {.name = "seed", .value = "N", .help = "gives other patients (default 1)"},
            {.name = "format", .value = "csv|ndjson", .help = "the format (default csv)"},
            {.name = "chinese", .help = "use the paper form's headings and labels"},
            {0},
        },
    .reach = REACH_NOTHING,
    .run = run,
};
