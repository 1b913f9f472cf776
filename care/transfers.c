#include "care/transfers.h"

#include <stdlib.h>

#include "base/json_text.h"
#include "base/thread.h"
#include "care/lists.h"
#include "ingest/write/batch.h"
#include "query/scan/criterion.h"
#include "records/details.h"
#include "records/hospitals.h"
#include "schema/render.h"

/* All that both sides may know of a request. Its bytes travel between nodes as they are. */
struct transfer {
    struct rowkey key;
    struct hospital_key holder; /* zeros, unless the caller may answer */
    uint8_t kind, is_pending, date_only, can_answer;
};

/* The first `wanted` requests, and how many there are. */
struct transfers {
    struct transfer *items;
    size_t count, capacity, wanted;
    uint64_t total;
};

static int compare_transfers(const void *a, const void *b)
{
    return memcmp(a, b, ROWKEY_BYTES);
}

static void trim(struct transfers *transfers)
{
    if (transfers->count > 1)
        qsort(transfers->items, transfers->count, sizeof *transfers->items, compare_transfers);
    transfers->count = MIN(transfers->count, transfers->wanted);
}

static void keep(struct transfers *transfers, const struct transfer *transfer)
{
    if (transfers->count == 2 * transfers->wanted)
        trim(transfers);
    transfers->items =
        mem_grow(transfers->items, transfers->count, &transfers->capacity, sizeof *transfer);
    transfers->items[transfers->count++] = *transfer;
}

struct finding_requests {
    const struct scope *scope;
    enum transfer_side side;
    struct rowkey after;
    struct finding_worker {
        _Alignas(64) struct management management; /* no two workers share a cache line */
        struct transfers found;
        bool is_damaged;
    } workers[THREAD_WORKERS_MAX];
};

static void take_series(void *context, size_t number, struct scan_series *series)
{
    struct finding_worker *worker = &((struct finding_requests *)context)->workers[number];
    bool is_event = rowkey_item(&series->key) == DATASET_EVENT;
    for (const struct series_row *row = series->rows;
         row < series->rows + series->count &&
         (is_event || series_row_time(row) == series_row_time(series->rows));
         row++)
        worker->is_damaged |= !timeline_manage_row(&worker->management, series, row);
}

static enum status end_patient(void *context, size_t number, struct error *err)
{
    struct finding_requests *finding = context;
    struct finding_worker *worker = &finding->workers[number];
    struct management *management = &worker->management;
    if (worker->is_damaged)
        return error_set(err, ST_DAMAGED, "a stored record is malformed");
    management_finish(management);
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        if (!management_awaits(management, event))
            continue;
        bool can_answer =
            management_may_answer(management, finding->scope, event, STANDING_IN_FORCE);
        bool is_sent = scope_owns(finding->scope, &event->hospital);
        if (!(can_answer && finding->side != SIDE_SENT) &&
            !(is_sent && finding->side != SIDE_TO_ANSWER))
            continue;
        struct transfer transfer = {.key = event->key,
                                    .kind = (uint8_t)event->kind,
                                    .is_pending = !event_counts(event),
                                    .date_only = event->date_only,
                                    .can_answer = can_answer};
        const struct hospital_key *holder = management_holder(management, event);
        if (can_answer && holder)
            transfer.holder = *holder;
        worker->found.total++;
        if (compare_transfers(&transfer, &finding->after) > 0)
            keep(&worker->found, &transfer);
    }
    management_clear(management);
    return ST_OK;
}

/* The question is side | wanted | the id to follow, and a part is total | each transfer. */
static enum status find_here(struct fold_run *job, struct error *err)
{
    struct finding_requests finding = {.scope = scan_scope(job->scan)};
    finding.side = (enum transfer_side)decode_below(&job->question, SIDE_EITHER + 1);
    size_t wanted = decode_varint(&job->question);
    decode_into(&job->question, &finding.after, sizeof finding.after);
    if (fold_check_read(&job->question, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < thread_workers(); i++) {
        management_open(&finding.workers[i].management, job->db->schema,
                        hierarchy_now(job->db->hierarchy));
        finding.workers[i].found.wanted = wanted;
    }
    struct scan_visitor visitor = {
        .series = take_series, .patient_end = end_patient, .context = &finding};
    enum status st = scan_visit(job->scan, &visitor, err);
    for (size_t i = 0; i < thread_workers(); i++) {
        struct transfers *found = &finding.workers[i].found;
        buffer_add_varint(&job->part, found->total);
        buffer_add(&job->part, bytes_at(found->items, found->count * sizeof *found->items));
        if (st == ST_OK)
            st = fold_submit(job, err);
        free(found->items);
        management_close(&finding.workers[i].management);
    }
    return st;
}

static enum status merge_part(void *context, struct bytes part, struct error *err)
{
    struct transfers *transfers = context;
    struct decoder in = decoder_of(part);
    transfers->total += decode_varint(&in);
    while (in.left && !in.failed) {
        struct transfer transfer;
        decode_into(&in, &transfer, sizeof transfer);
        in.failed |= transfer.kind >= EVENT_KINDS;
        keep(transfers, &transfer);
    }
    return fold_check_read(&in, err);
}

const struct fold fold_transfers = {"transfers", find_here, merge_part};

static enum status find_all(const struct transfers_query *query, struct transfers *transfers,
                            struct error *err)
{
    struct scan_query scan_query;
    struct scan *scan = NULL;
    timeline_query(&query->asker, "time", &scan_query);
    scan_query.use = SCAN_TO_COUNT;
    scan_query.has_patient = query->has_patient;
    scan_query.patient = query->patient;
    if (scan_open(query->asker.db, &scan_query, &scan, err) != ST_OK)
        return err->status;
    struct buffer question = {0};
    buffer_add_varint(&question, query->side);
    buffer_add_varint(&question, transfers->wanted);
    buffer_add(&question, KEY_BYTES(&query->after));
    enum status st = scan_fold(scan, &fold_transfers, buffer_bytes(&question), transfers, err);
    buffer_free(&question);
    scan_close(scan);
    trim(transfers);
    return st;
}

/* The first row that the caller may read, or NULL. Close `*scan` even on failure. */
static enum status read_first(const struct care_asker *asker, struct scan_query query,
                              struct scan **scan, const struct scan_row **row, struct error *err)
{
    query.scope = asker->scope;
    query.rows_wanted = 1;
    *row = NULL;
    return scan_open(asker->db, &query, scan, err) == ST_OK ? scan_next(*scan, row, err)
                                                            : err->status;
}

static struct scan_query query_of_patient(const struct patient_key *patient, const char *fields)
{
    return (struct scan_query){.has_patient = true,
                               .patient = *patient,
                               .order = SCAN_PATIENTS,
                               .fields = bytes_of(fields)};
}

/* Appends the query's fields, if the caller may read its row. */
static enum status write_readable(const struct care_asker *asker, struct scan_query query,
                                  struct render_options options, struct buffer *out,
                                  struct error *err)
{
    struct scan *scan = NULL;
    const struct scan_row *row = NULL;
    struct field_set shown = {0};
    enum status st = read_first(asker, query, &scan, &row, err);
    for (struct bytes name; row && comma_list_next(&query.fields, &name);) {
        const struct field *field = dataset_field(row->record.dataset, name);
        if (field)
            field_set_add(&shown, field->number);
    }
    options.allowed = &shown;
    if (row)
        render_members(out, &row->record, &options);
    scan_close(scan);
    return st;
}

/* A clinic cannot look up a hospital outside its scope, and a code tells a doctor nothing. */
static void write_name(const struct hierarchy *hierarchy, const char *member,
                       const struct hospital_key *hospital, struct buffer *out)
{
    struct bytes name = hierarchy_entry(hierarchy, hierarchy_join_root(hierarchy, hospital))->name;
    if (name.len) {
        buffer_printf(out, ",\"%s\":", member);
        json_text_string(out, name);
    }
}

static enum status write_transfer(const struct transfers_query *query,
                                  const struct transfer *transfer, struct buffer *out,
                                  struct error *err)
{
    const struct database *db = query->asker.db;
    const struct rowkey *key = &transfer->key;
    struct bytes hospital;
    struct bytes holder = BYTES_NONE;
    if (hospitals_text(db->hierarchy,
                       hierarchy_join_root(hierarchy_now(db->hierarchy), &key->hospital), &hospital,
                       err) != ST_OK ||
        (be_get(transfer->holder.bytes, HOSPITAL_BYTES) &&
         hospitals_text(db->hierarchy, &transfer->holder, &holder, err) != ST_OK))
        return err->status;
    buffer_add_text(out, "{\"id\":\"");
    buffer_add_hex(out, KEY_BYTES(key));
    buffer_add_text(out, "\",\"patient\":\"");
    buffer_add_hex(out, KEY_BYTES(&key->patient));
    buffer_printf(out, "\",\"event\":\"%s\",\"standing\":\"%s\",\"can_answer\":%s,\"from\":%s",
                  event_codes[transfer->kind], transfer->is_pending ? "pending" : "unconfirmed",
                  transfer->can_answer ? "true" : "false", holder.len ? "" : "null");
    if (holder.len) {
        json_text_string(out, holder);
        write_name(hierarchy_now(db->hierarchy), "from_name", &transfer->holder, out);
    }
    write_name(hierarchy_now(db->hierarchy), "hospital_name", &key->hospital, out);

    struct render_options options = {query->labels, NULL, store_utc_offset_minutes(db->store)};
    struct record record;
    record_start(&record, schema_dataset(db->schema, DATASET_EVENT));
    record.date_only = transfer->date_only;
    record_set_text(&record, FIELD_HOSPITAL, hospital);
    record_set_number(&record, FIELD_TIME, key_get_time(key->time));
    render_members(out, &record, &options);
    struct scan_query event = {
        .has_id = true, .id = *key, .fields = bytes_of("programme,doctor,reason")};
    if (write_readable(&query->asker, query_of_patient(&key->patient, "id_number,name"), options,
                       out, err) != ST_OK ||
        write_readable(&query->asker, event, options, out, err) != ST_OK)
        return err->status;
    buffer_add_byte(out, '}');
    return ST_OK;
}

enum status transfers_write_page(const struct transfers_query *query, struct buffer *out,
                                 struct error *err)
{
    /* One more than the page shows whether another follows. */
    struct transfers transfers = {.wanted = query->limit + 1};
    enum status st = find_all(query, &transfers, err);
    buffer_add_text(out, "{\"transfers\":[");
    for (size_t i = 0; st == ST_OK && i < MIN(transfers.count, query->limit); i++) {
        buffer_add_text(out, i ? "," : "");
        st = write_transfer(query, &transfers.items[i], out, err);
    }
    bool has_more = transfers.count > query->limit;
    buffer_add_text(out, has_more ? "],\"next\":\"" : "],\"next\":null");
    if (has_more)
        buffer_add_hex(out, KEY_BYTES(&transfers.items[query->limit - 1].key));
    buffer_printf(out, "%s,\"total\":%ju}", has_more ? "\"" : "", (uintmax_t)transfers.total);
    free(transfers.items);
    return st;
}

/* A transfer carries the patient's details, which is how the new hospital comes to have them. An
 * assignment must not, since the caller may have them from records that the hospital cannot read.
 */
static enum status add_event(const struct reassignment *reassignment,
                             const struct patient_key *patient, struct batch *batch,
                             struct error *err)
{
    const struct care_asker *asker = &reassignment->care.asker;
    struct event_fields fields;
    event_fields_find(asker->db->schema, &fields);
    int code = field_code_position(
        fields.event, event_codes[reassignment->is_transfer ? EVENT_TRANSFERRED : EVENT_ASSIGNED]);
    if (code < 0 || !fields.doctor)
        return error_set(err, ST_CONFLICT, "this store's own care_event cannot name a doctor");
    struct scan *scan = NULL;
    const struct scan_row *row = NULL;
    const char *carried =
        "id_type,id_issuer,id_number,name,phone,address,record_number,sex,birth_date";
    enum status st = read_first(asker, query_of_patient(patient, carried), &scan, &row, err);
    if (row) {
        struct record event = row->record;
        event.dataset = schema_dataset(asker->db->schema, DATASET_EVENT);
        event.date_only = false;
        event.present =
            (struct field_set){{event.present.words[0] & ((2U << FIELD_BIRTH_DATE) - 1)}};
        if (!reassignment->is_transfer)
            details_put((struct bytes[DETAIL_COUNT]){0}, &event);
        record_set_text(&event, FIELD_HOSPITAL, reassignment->to_hospital);
        record_set_number(&event, FIELD_TIME, reassignment->time_ms);
        record_set_number(&event, fields.event->number, code);
        if (reassignment->to_doctor.len)
            record_set_text(&event, fields.doctor->number, reassignment->to_doctor);
        st = batch_add(batch, &event, batch_count(batch), err);
    }
    scan_close(scan);
    return st;
}

static enum status reassign_some(struct reassignment *reassignment,
                                 const struct patient_key *patients, size_t count,
                                 struct error *err)
{
    const struct care_asker *asker = &reassignment->care.asker;
    struct batch *batch = batch_new(asker->db, &(struct write_options){.scope = asker->scope});
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < count; i++)
        st = add_event(reassignment, &patients[i], batch, err);
    if (st == ST_OK && batch_count(batch))
        st = batch_store(batch, err);
    for (size_t i = 0; st == ST_OK && i < batch_count(batch); i++) {
        const struct outcome *outcome = &batch_outcomes(batch)[i];
        if (outcome->kind == OUTCOME_REFUSED)
            st = error_set(err, ST_CONFLICT, "%s", outcome->refusal);
        reassignment->pending += !!(outcome->warnings & WARNING_NOT_IN_FORCE);
    }
    reassignment->patients += batch_count(batch);
    batch_free(batch);
    return st;
}

enum status transfers_reassign(struct reassignment *reassignment, struct progress *progress,
                               struct error *err)
{
    enum { PATIENTS_AT_ONCE = 500 };
    struct list_query query = {.kind = LIST_MANAGED,
                               .report.care = reassignment->care,
                               .doctor = reassignment->doctor,
                               .day = reassignment->care.today};
    struct patient_key *patients = NULL;
    size_t listed = 0;
    enum status st = list_keys(&query, &patients, &listed, err);
    size_t count = reassignment->is_dry_run ? 0 : listed;
    reassignment->patients = listed - count;
    progress_start(progress, PHASE_STORING, count);
    for (size_t at = 0; st == ST_OK && at < count; at += PATIENTS_AT_ONCE) {
        if ((st = progress_check(progress, err)) == ST_OK)
            st = reassign_some(reassignment, patients + at,
                               MIN(count - at, (size_t)PATIENTS_AT_ONCE), err);
        progress->done = progress->rows = reassignment->patients;
    }
    free(patients);
    return st;
}
