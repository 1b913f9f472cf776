#include "api/fhir/resource_search.h"

#include "base/thread.h"
#include "base/words.h"
#include "query/scan/criterion.h"
#include "query/scan/fold.h"
#include "records/management.h"

#define PATIENT_FIELDS "id_type,id_issuer,id_number,name,phone,address,record_number,sex,birth_date"
#define OBSERVATION_FIELDS "hospital,systolic,diastolic,heart_rate"
#define CATEGORIES "http://terminology.hl7.org/CodeSystem/observation-category"

void fhir_search_start(struct fhir_search *search, const struct fhir_sender *sender,
                       enum fhir_type type, const struct care_rules *rules)
{
    bool anonymous = scope_is_anonymous(&sender->scope);
    *search = (struct fhir_search){
        .sender = sender,
        .type = type,
        .query.scope = sender->scope,
        .renderer = {sender->rules.utc_offset_minutes, {.rules = *rules}},
        .views = FHIR_VIEW_BOTH,
    };
    if (type == FHIR_PATIENT) {
        search->query.order = SCAN_PATIENTS;
        search->query.with_cards = true;
        search->query.fields = bytes_of(anonymous ? "sex" : PATIENT_FIELDS);
    } else {
        search->query.fields =
            bytes_of(anonymous ? OBSERVATION_FIELDS : OBSERVATION_FIELDS ",identifier");
    }
}

void fhir_search_close(struct fhir_search *search)
{
    scan_close(search->scan);
    buffer_free(&search->before);
    arena_free(&search->arena);
}

static enum status where(struct fhir_search *search, const char *column, enum scan_operator op,
                         struct bytes value, struct error *err)
{
    return scan_query_where(&search->query, bytes_of(column), op, value, err);
}

void fhir_search_patient(struct fhir_search *search, const struct patient_key *patient)
{
    struct scan_query *query = &search->query;
    search->is_empty |= query->has_patient && !patient_key_equal(&query->patient, patient);
    query->has_patient = true;
    query->patient = *patient;
}

/* A patient that nobody knows has no resources, which is no error. */
static enum status narrow_to_found(struct fhir_search *search, enum status found,
                                   const struct patient_key *patient)
{
    if (found == ST_OK)
        fhir_search_patient(search, patient);
    search->is_empty |= found == ST_NOT_FOUND;
    return found == ST_NOT_FOUND ? ST_OK : found;
}

static enum status by_patient(struct fhir_search *search, struct bytes value, struct error *err)
{
    struct patient_key key;
    return narrow_to_found(
        search, fhir_key_of_reference(search->sender, value, &search->arena, &key, err), &key);
}

static bool has_system(struct bytes token)
{
    return memchr(token.data, '|', token.len);
}

static enum status by_patient_identifier(struct fhir_search *search, struct bytes token,
                                         struct error *err)
{
    struct patient_key key;
    struct bytes value = token;
    if (scope_is_anonymous(&search->sender->scope))
        return error_set(err, ST_FORBIDDEN, "an analyst may not search by an identifier");
    if (!has_system(token))
        return where(search, "id_number", SCAN_EQUAL, token, err);
    if (bytes_is(bytes_take_until(&value, '|'), FHIR_RECORD_NUMBER))
        return where(search, "record_number", SCAN_EQUAL, value, err);
    return narrow_to_found(
        search, fhir_key_of_token(search->sender, token, &search->arena, &key, err), &key);
}

static enum status by_identifier(struct fhir_search *search, struct bytes token, struct error *err)
{
    if (search->identifier.len)
        return error_set(err, ST_BAD_REQUEST, "it may be given only once");
    search->identifier = token;
    return where(search, "identifier", SCAN_CONTAINS, token, err);
}

static enum status by_record(struct fhir_search *search, struct bytes id, struct error *err)
{
    (void)err;
    struct rowkey key = {0};
    struct bytes suffix = bytes_skip(id, MIN(id.len, 2 * sizeof key));
    id.len -= suffix.len;
    search->is_empty |= !hex_decode((uint8_t *)&key, sizeof key, id) ||
                        (suffix.len && !bytes_is(suffix, FHIR_HEART_RATE_SUFFIX)) ||
                        (search->query.has_id && memcmp(&key, &search->query.id, sizeof key) != 0);
    search->query.has_id = true;
    search->query.id = key;
    search->views &= suffix.len ? FHIR_VIEW_HEART_RATE : FHIR_VIEW_PRESSURE;
    return ST_OK;
}

/* Whether any of the tokens, with commas between them, is one of `codes` in `system`. */
static bool names_code(struct bytes tokens, const char *system, const char *codes)
{
    for (struct bytes token; comma_list_next(&tokens, &token);)
        if (token.len && (!has_system(token) || bytes_is(bytes_take_until(&token, '|'), system)) &&
            (!token.len || words_find(codes, token, NULL)))
            return true;
    return false;
}

static enum status by_code(struct fhir_search *search, struct bytes tokens, struct error *err)
{
    (void)err;
    search->views &= (names_code(tokens, FHIR_LOINC, FHIR_PANELS) ? FHIR_VIEW_PRESSURE : 0U) |
                     (names_code(tokens, FHIR_LOINC, FHIR_HEART_RATE) ? FHIR_VIEW_HEART_RATE : 0U);
    return ST_OK;
}

static enum status by_category(struct fhir_search *search, struct bytes tokens, struct error *err)
{
    (void)err;
    search->is_empty |= !names_code(tokens, CATEGORIES, "vital-signs");
    return ST_OK;
}

static enum status by_span(struct fhir_search *search, const char *column, struct bytes value,
                           struct error *err)
{
    static const enum scan_operator operators[] = {SCAN_EQUAL, SCAN_GT, SCAN_GTE, SCAN_LT,
                                                   SCAN_LTE,   SCAN_GT, SCAN_LT};
    unsigned prefix = 0;
    if (value.len > 2 && value.data[0] > '9') {
        if (!words_find("eq gt ge lt le sa eb", bytes_at(value.data, 2), &prefix))
            return error_set(err, ST_BAD_REQUEST, "the prefixes are eq, gt, ge, lt, le, sa and eb");
        value = bytes_skip(value, 2);
    }
    /* The plus of an offset that was not escaped has been decoded as a space. */
    char *text = arena_text(&search->arena, value);
    char *space = strchr(text, 'T') ? strchr(text, ' ') : NULL;
    if (space)
        *space = '+';
    return where(search, column, operators[prefix], bytes_of(text), err);
}

static enum status by_date(struct fhir_search *search, struct bytes value, struct error *err)
{
    return by_span(search, "time", value, err);
}

static enum status by_birth_date(struct fhir_search *search, struct bytes value, struct error *err)
{
    return by_span(search, "birth_date", value, err);
}

static enum status by_name(struct fhir_search *search, struct bytes value, struct error *err)
{
    return where(search, "name", SCAN_CONTAINS, value, err);
}

static enum status by_phone(struct fhir_search *search, struct bytes value, struct error *err)
{
    return where(search, "phone", SCAN_EQUAL, value, err);
}

static enum status by_gender(struct fhir_search *search, struct bytes value, struct error *err)
{
    unsigned sex = 0;
    if (!words_find(FHIR_GENDERS, value, &sex))
        return error_set(err, ST_BAD_REQUEST, "it must be one of: " FHIR_GENDERS);
    const struct dataset *common = schema_dataset(search->sender->rules.schema, DATASET_DEFAULT);
    return where(search, "sex", SCAN_EQUAL,
                 common->fields[FIELD_SEX]->codes->codes[sex].text[LABELS_NONE], err);
}

const struct fhir_parameter fhir_parameters[] = {
    {FHIR_PATIENT, "_id", "token", by_patient},
    {FHIR_PATIENT, "identifier", "token", by_patient_identifier},
    {FHIR_PATIENT, "name", "string", by_name},
    {FHIR_PATIENT, "phone", "token", by_phone},
    {FHIR_PATIENT, "gender", "token", by_gender},
    {FHIR_PATIENT, "birthdate", "date", by_birth_date},
    {FHIR_OBSERVATION, "_id", "token", by_record},
    {FHIR_OBSERVATION, "identifier", "token", by_identifier},
    {FHIR_OBSERVATION, "patient", "reference", by_patient},
    {FHIR_OBSERVATION, "subject", "reference", by_patient},
    {FHIR_OBSERVATION, "code", "token", by_code},
    {FHIR_OBSERVATION, "category", "token", by_category},
    {FHIR_OBSERVATION, "date", "date", by_date},
};

const size_t fhir_parameter_count = COUNT_OF(fhir_parameters);

enum status fhir_search_where(struct fhir_search *search, struct bytes name, struct bytes value,
                              struct error *err)
{
    static const struct fhir_parameter chained = {FHIR_OBSERVATION, "patient.identifier", "token",
                                                  by_patient_identifier};
    const struct fhir_parameter *found = NULL;
    if (search->type == FHIR_OBSERVATION &&
        words_find("patient.identifier subject.identifier patient:identifier subject:identifier "
                   "subject:Patient.identifier",
                   name, NULL))
        found = &chained;
    name = bytes_is(name, "name:contains") ? bytes_of("name") : name;
    for (size_t i = 0; i < fhir_parameter_count; i++)
        if (fhir_parameters[i].type == search->type && bytes_is(name, fhir_parameters[i].name))
            found = &fhir_parameters[i];
    if (!found) {
        error_set(err, ST_BAD_REQUEST, "parameter %.*s is not supported", BYTES_ARGS(name));
        return error_hint(err, "GET /fhir/metadata lists those that are.");
    }
    enum status st = ST_OK;
    if (!value.len)
        st = error_set(err, ST_BAD_REQUEST, "it has no value");
    else if (found->apply != by_code && found->apply != by_category &&
             memchr(value.data, ',', value.len))
        st = error_set(err, ST_BAD_REQUEST, "it takes one value, not a list");
    else
        st = found->apply(search, value, err);
    return st == ST_OK ? st : error_prefix(err, "%s", found->name);
}

static enum status open_scan(struct fhir_search *search, struct error *err)
{
    if (search->scan)
        return ST_OK;
    if (search->views == FHIR_VIEW_HEART_RATE &&
        where(search, "heart_rate", SCAN_BLANK, bytes_of("false"), err) != ST_OK)
        return err->status;
    search->is_empty |= !search->views;
    return scan_open(search->sender->db, &search->query, &search->scan, err);
}

/* The scan finds part of an identifier, loosely; a search means the whole value. */
static bool is_identified_by(struct bytes stored, struct bytes wanted)
{
    if (stored.len && has_system(stored) && !has_system(wanted))
        bytes_take_until(&stored, '|');
    return bytes_equal(stored, wanted);
}

static unsigned views_wanted(const struct fhir_search *search, struct fhir_renderer *renderer,
                             const struct record *record)
{
    if (search->type == FHIR_PATIENT)
        return FHIR_VIEW_PRESSURE; /* any one will do */
    unsigned views = fhir_views_of(renderer, record);
    if (search->identifier.len) {
        if (!is_identified_by(fhir_identifier_of(renderer, record), search->identifier))
            return 0;
        views &= -views; /* only the first shows it */
    }
    return views & search->views;
}

enum status fhir_search_next(struct fhir_search *search, struct error *err)
{
    if (open_scan(search, err) != ST_OK)
        return err->status;
    while (!search->views_left && !search->is_empty) {
        search->before.len = 0;
        buffer_add(&search->before, scan_position(search->scan));
        enum status st = scan_next(search->scan, &search->row, err);
        if (!search->row)
            return st;
        search->views_left = views_wanted(search, &search->renderer, &search->row->record);
        if (!memcmp(&search->row->key, &search->begun, sizeof search->begun))
            search->views_left &= FHIR_VIEW_HEART_RATE;
    }
    search->view = search->views_left & -search->views_left;
    search->views_left ^= search->view;
    return ST_OK;
}

static enum status write_patient(struct fhir_search *search, struct buffer *out, struct error *err)
{
    struct database *db = search->sender->db;
    struct scan_query query = {
        .scope = search->query.scope,
        .item = schema_find(db->schema, bytes_of("care_event")),
        .has_patient = true,
        .patient = search->row->key.patient,
        .conditions = {{bytes_of("event"), SCAN_EQUAL, bytes_of("died")}},
        .condition_count = 1,
        .fields = bytes_of("time,standing"),
        .sort = bytes_of("time"), /* the register goes by the earliest */
        .rows_wanted = 1,
    };
    struct scan *scan = NULL;
    const struct scan_row *death = NULL;
    enum status st = scan_open(db, &query, &scan, err);
    while (st == ST_OK && (st = scan_next(scan, &death, err)) == ST_OK && death &&
           !event_record_counts(db->schema, &death->record))
        ;
    fhir_write_patient(&search->renderer, search->row, death ? &death->record : NULL, out);
    scan_close(scan);
    return st;
}

enum status fhir_search_write(struct fhir_search *search, struct buffer *out, struct error *err)
{
    if (search->type == FHIR_PATIENT)
        return write_patient(search, out, err);
    fhir_write_observation(&search->renderer, search->row, search->view, out);
    return ST_OK;
}

void fhir_search_mark(const struct fhir_search *search, struct buffer *out)
{
    bool is_second = search->view == FHIR_VIEW_HEART_RATE;
    buffer_add(out, KEY_BYTES(is_second ? &search->row->key : &search->begun));
    buffer_add(out, buffer_bytes(&search->before));
}

enum status fhir_search_resume(struct fhir_search *search, struct bytes mark, struct error *err)
{
    if (open_scan(search, err) != ST_OK)
        return err->status;
    if (mark.len < sizeof search->begun)
        return ST_OK;
    memcpy(&search->begun, mark.data, sizeof search->begun);
    scan_resume(search->scan, bytes_skip(mark, sizeof search->begun));
    search->views_left = 0;
    return ST_OK;
}

struct observation_count {
    const struct fhir_search *search;
    struct {
        struct fhir_renderer renderer;
        uint64_t count;
    } workers[THREAD_WORKERS_MAX];
};

static enum status count_row(void *context, size_t worker, const struct scan_row *row,
                             struct error *err)
{
    (void)err;
    struct observation_count *counting = context;
    counting->workers[worker].count += (unsigned)__builtin_popcount(
        views_wanted(counting->search, &counting->workers[worker].renderer, &row->record));
    return ST_OK;
}

/* The question:  views | identifier */
static enum status count_here(struct fold_run *job, struct error *err)
{
    struct fhir_search search = {.type = FHIR_OBSERVATION,
                                 .views = (unsigned)decode_varint(&job->question)};
    search.identifier = decode_rest(&job->question);
    struct observation_count counting = {.search = &search};
    struct scan_visitor visitor = {.row = count_row, .context = &counting};
    if (scan_visit(job->scan, &visitor, err) != ST_OK)
        return err->status;
    uint64_t count = 0;
    for (size_t i = 0; i < THREAD_WORKERS_MAX; i++)
        count += counting.workers[i].count;
    return fold_submit_sum(job, count, err);
}

const struct fold fold_observations = {"observations", count_here, fold_merge_sum};

enum status fhir_search_count(struct fhir_search *search, uint64_t *count, struct error *err)
{
    *count = 0;
    enum status st = open_scan(search, err);
    if (st != ST_OK || search->is_empty)
        return st;
    if (search->type == FHIR_PATIENT)
        return scan_count(search->scan, count, err);
    struct buffer question = {0};
    buffer_add_varint(&question, search->views);
    buffer_add(&question, search->identifier);
    st = scan_fold(search->scan, &fold_observations, buffer_bytes(&question), count, err);
    buffer_free(&question);
    return st;
}
