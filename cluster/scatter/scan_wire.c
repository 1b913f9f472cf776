#include "cluster/scatter/scan_wire.h"

#include "base/budget.h"
#include "base/clock.h"

enum { ROW_IS_DATE_ONLY = 1, ROW_IS_SHARED = 2 };
enum { VALUE_IS_TEXT = FIELD_LIMIT };

void query_write(const struct scan_query *query, struct buffer *out)
{
    scope_write(&query->scope, out);
    const uint64_t numbers[] = {
        query->item ? query->item->number + 1U : 0,
        query->has_patient,
        query->has_id,
        query->fields.data != NULL,
        query->use,
        query->order,
        query->with_cards,
        query->rows_wanted,
        query->condition_count,
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_varint(out, numbers[i]);
    buffer_add(out, KEY_BYTES(&query->patient));
    buffer_add(out, KEY_BYTES(&query->id));
    buffer_add_sized(out, query->fields);
    buffer_add_sized(out, query->sort);
    for (size_t i = 0; i < query->condition_count; i++) {
        buffer_add_sized(out, query->conditions[i].column);
        buffer_add_varint(out, query->conditions[i].op);
        buffer_add_sized(out, query->conditions[i].value);
    }
}

static void query_read(const struct database *db, struct decoder *in, struct scan_query *query)
{
    *query = (struct scan_query){0};
    scope_read(in, hierarchy_now(db->hierarchy), &query->scope);
    unsigned item = (unsigned)decode_below(in, DATASET_LIMIT + 1);
    query->item = item ? schema_dataset(db->schema, item - 1) : NULL;
    in->failed |= item && !query->item;
    query->has_patient = decode_varint(in);
    query->has_id = decode_varint(in);
    bool has_fields = decode_varint(in);
    query->use = (enum scan_use)decode_below(in, SCAN_TO_COUNT + 1);
    query->order = (enum scan_order)decode_below(in, SCAN_PATIENTS + 1);
    query->with_cards = decode_varint(in);
    query->rows_wanted = decode_varint(in);
    query->condition_count = decode_below(in, SCAN_MAX_CONDITIONS + 1);
    decode_into(in, &query->patient, sizeof query->patient);
    decode_into(in, &query->id, sizeof query->id);
    query->fields = decode_sized(in);
    if (!has_fields)
        query->fields.data = NULL;
    query->sort = decode_sized(in);
    for (size_t i = 0; i < query->condition_count; i++) {
        query->conditions[i].column = decode_sized(in);
        query->conditions[i].op = (enum scan_operator)decode_below(in, SCAN_BLANK + 1);
        query->conditions[i].value = decode_sized(in);
    }
}

void remote_query_write(struct bytes query, const struct filter *filter,
                        const struct index_set *indexes, struct buffer *out)
{
    buffer_add(out, query);
    buffer_add_varint(out, filter->has_patient);
    if (filter->has_patient)
        buffer_add(out, KEY_BYTES(&filter->id.patient));
    int64_t deadline_us = allowance_current() ? allowance_current()->deadline_us : 0;
    buffer_add_varint(out, deadline_us ? (uint64_t)MAX(deadline_us - clock_steady_us(), 0) + 1 : 0);
    ready_indexes_write(indexes, out);
}

void remote_query_read(struct database *db, struct decoder *in, struct remote_query *asked)
{
    query_read(db, in, &asked->query);
    asked->has_patient = decode_varint(in);
    if (asked->has_patient)
        decode_into(in, &asked->patient, sizeof asked->patient);
    int64_t left_us = (int64_t)decode_below(in, INT64_MAX / 2);
    asked->deadline_us = left_us ? clock_steady_us() + left_us - 1 : 0;
    ready_indexes_read(db, in, &asked->indexes);
}

void ready_indexes_write(const struct index_set *set, struct buffer *out)
{
    for (size_t i = 0; set && i < set->count; i++)
        if (set->ready[i])
            buffer_add_varint(out, (uint64_t)set->all[i]->number + 1);
    buffer_add_varint(out, 0);
}

void ready_indexes_read(struct database *db, struct decoder *in, struct index_set *set)
{
    *set = *indexes_now(db);
    memset(set->ready, 0, sizeof set->ready);
    for (uint64_t number; (number = decode_varint(in));)
        for (size_t i = 0; i < set->count; i++)
            set->ready[i] |= set->all[i]->number == number - 1;
}

void run_request_write(const struct run_request *request, struct buffer *out)
{
    buffer_add_varint(out, request->form);
    buffer_add_varint(out, request->most_rows);
    buffer_add_varint(out, request->was_paused);
    buffer_add_sized(out, request->after);
    buffer_add_sized(out, request->among);
}

struct run_request run_request_read(struct decoder *in)
{
    struct run_request request;
    request.form = (enum row_form)decode_below(in, FORM_COUNT);
    request.most_rows = decode_varint(in);
    request.was_paused = decode_varint(in);
    request.after = decode_sized(in);
    request.among = decode_sized(in);
    return request;
}

void place_write(struct bytes position, const struct rowkey *key, struct buffer *out)
{
    buffer_add_sized(out, position);
    buffer_add(out, KEY_BYTES(key));
}

struct place place_read(struct decoder *in)
{
    struct place place = {.position = decode_sized(in)};
    decode_into(in, &place.key, sizeof place.key);
    return place;
}

void row_write(const struct scan_row *row, bool shared, struct buffer *out)
{
    const struct record *record = &row->record;
    buffer_add_byte(out, (record->date_only ? ROW_IS_DATE_ONLY : 0) | (shared ? ROW_IS_SHARED : 0));
    buffer_add_varint(out, row->version);
    buffer_add_varint(out, record->dataset->number);
    size_t count_at = out->len;
    buffer_add_byte(out, 0);
    struct field_set left = record->present;
    for (unsigned number; field_set_take(&left, &number); out->data[count_at]++) {
        const struct field *field = record->dataset->fields[number]; /* NULL for the age */
        if (field && field_holds_text(field)) {
            buffer_add_byte(out, (uint8_t)(number | VALUE_IS_TEXT));
            buffer_add_sized(out, record->values[number].text);
        } else {
            buffer_add_byte(out, (uint8_t)number);
            buffer_add_varint(out, zigzag(record->values[number].number));
        }
    }
}

bool row_read(const struct schema *schema, struct decoder *in, struct scan_row *row)
{
    struct record *record = &row->record;
    uint64_t flags = decode_be(in, 1);
    row->version = (uint32_t)decode_varint(in);
    /* The newest, whose code tables are at least as long as the sender's. */
    record_start(record, schema_dataset(schema, (unsigned)decode_below(in, DATASET_LIMIT)));
    in->failed |= !record->dataset;
    record->date_only = flags & ROW_IS_DATE_ONLY;
    for (uint64_t count = decode_be(in, 1); count; count--) {
        unsigned number = (unsigned)decode_be(in, 1);
        if (number & VALUE_IS_TEXT)
            record_set_text(record, number - VALUE_IS_TEXT, decode_sized(in));
        else
            record_set_number(record, number, unzigzag(decode_varint(in)));
    }
    return flags & ROW_IS_SHARED;
}
