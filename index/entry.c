#include "index/entry.h"

#include "base/text.h"
#include "index/search_terms.h"

/* A value's first number holds these, then a bit for each carried field, then the spelling. */
enum { HEAD_DATE_ONLY = 1, HEAD_HAS_VERSION = 2, HEAD_FLAG_BITS = 2 };

struct bytes entry_prefix(struct key *key, const struct index *index)
{
    key->data[0] = (uint8_t)index->table;
    be_put(key->data + 1, index->number, ENTRY_PREFIX_BYTES - 1);
    key->len = ENTRY_PREFIX_BYTES;
    return key_bytes(key);
}

size_t entry_column_bytes(const struct index_column *column)
{
    if (column_is(&column->column, FIELD_HOSPITAL))
        return HOSPITAL_BYTES;
    bool is_cut = field_holds_text(column->column.field) && !column_in_identity(&column->column);
    return is_cut ? ENTRY_COLUMN_MAX_BYTES : SORTABLE_BYTES;
}

static void put_hashed(struct vault *vault, const struct field *field, const union value *value,
                       struct arena *arena, uint8_t *out)
{
    uint8_t number[sizeof value->number];
    struct bytes plain = bytes_at(number, sizeof number);
    if (field_holds_text(field))
        plain = text_search_key(value->text, arena);
    else
        be_put(number, (uint64_t)value->number, sizeof number);
    search_hash(vault, field->number, plain, arena, out, SORTABLE_BYTES - 1);
}

void entry_put_column(struct vault *vault, const struct index_column *column,
                      const union value *value, struct arena *arena, uint8_t *out)
{
    if (entry_column_is_exact(column)) {
        sortable_put(out, value ? &value->number : NULL, column->descending);
        return;
    }
    size_t width = entry_column_bytes(column);
    memset(out, 0, width);
    out[0] = !value;
    if (value && column_in_identity(&column->column)) {
        put_hashed(vault, column->column.field, value, arena, out + 1);
    } else if (value) {
        bytes_put(out + 1, bytes_at(value->text.data, MIN(value->text.len, width - 1)));
        for (size_t i = 1; column->descending && i < width; i++)
            out[i] = (uint8_t)~out[i];
    }
}

static void put_from_record(struct index_entry *entry, const struct index_column *column,
                            struct arena *arena, uint8_t *out)
{
    union value value;
    bool present = column_value(&column->column, &entry->record, &value);
    entry_put_column(entry->vault, column, present ? &value : NULL, arena, out);
}

static enum status hash_identity(struct index_entry *entry, const struct index *index,
                                 struct patient *patient, uint32_t spelling, struct arena *arena,
                                 struct error *err)
{
    if (entry->hashed_index == index && entry->hashed_spelling == spelling &&
        patient_key_equal(&entry->hashed_patient, &patient->key))
        return ST_OK;
    enum status st =
        patient_decode_identity(entry->vault, patient, spelling, arena, &entry->record, err);
    if (st != ST_OK)
        return st;
    for (size_t i = 0; i < index->column_count; i++)
        if (column_in_identity(&index->columns[i].column))
            put_from_record(entry, &index->columns[i], arena, entry->hashed[i]);
    entry->hashed_index = index;
    entry->hashed_patient = patient->key;
    entry->hashed_spelling = spelling;
    return ST_OK;
}

static void make_key(struct index_entry *entry, const struct index *index, const struct rowkey *key,
                     struct arena *arena)
{
    uint8_t *out = entry->key.data + entry_prefix(&entry->key, index).len;
    for (size_t i = 0; i < index->column_count; i++) {
        const struct index_column *column = &index->columns[i];
        if (column_is(&column->column, FIELD_HOSPITAL))
            memcpy(out, &key->hospital, HOSPITAL_BYTES);
        else if (column_in_identity(&column->column))
            memcpy(out, entry->hashed[i], SORTABLE_BYTES);
        else
            put_from_record(entry, column, arena, out);
        out += entry_column_bytes(column);
    }
    out = bytes_put(out, bytes_at(key->time, TIME_BYTES));
    out = bytes_put(out, KEY_BYTES(&key->patient));
    if (index->table != TABLE_HOSPITAL_INDEX)
        out = bytes_put(out, KEY_BYTES(&key->hospital));
    *out++ = key->ordinal;
    entry->key.len = (size_t)(out - entry->key.data);
}

static void make_value(struct index_entry *entry, const struct index *index, const struct row *row)
{
    const struct record *record = &entry->record;
    uint64_t present = 0;
    for (size_t i = 0; i < index->carried_count; i++)
        if (index->carried[i] && record_has(record, index->carried[i]->number))
            present |= (uint64_t)1 << i;
    uint64_t head = ((uint64_t)row->spelling << index->carried_count | present) << HEAD_FLAG_BITS;
    head |= (row->flags & ROW_DATE_ONLY ? HEAD_DATE_ONLY : 0) |
            (row->version > 1 ? HEAD_HAS_VERSION : 0);

    entry->value.len = 0;
    buffer_add_varint(&entry->value, head);
    if (head & HEAD_HAS_VERSION)
        buffer_add_varint(&entry->value, row->version);
    for (; present; present &= present - 1) {
        const struct field *field = index->carried[__builtin_ctzll(present)];
        if (field_holds_text(field))
            buffer_add_sized(&entry->value, record->values[field->number].text);
        else
            buffer_add_varint(&entry->value, (uint64_t)record->values[field->number].number);
    }
}

void entry_free(struct index_entry *entry)
{
    buffer_free(&entry->value);
    codec_memo_free(&entry->memo);
}

enum status entry_make(struct index_entry *entry, const struct index *index,
                       struct patient *patient, struct arena *arena, const struct rowkey *key,
                       const struct row *row, struct error *err)
{
    record_start(&entry->record, entry->dataset);
    record_set_number(&entry->record, FIELD_TIME, key_get_time(key->time));
    if (!codec_decode_body(&entry->memo, row->body, &index->carries, &entry->record))
        return error_set(err, ST_DAMAGED, "a record is malformed");
    if (index->hashes_identity &&
        hash_identity(entry, index, patient, row->spelling, arena, err) != ST_OK)
        return err->status;
    make_key(entry, index, key, arena);
    make_value(entry, index, row);
    return ST_OK;
}

struct rowkey entry_rowkey(const struct index *index, struct bytes key)
{
    bool built_in = index->table == TABLE_HOSPITAL_INDEX;
    struct rowkey rowkey;
    const uint8_t *ordinal = key.data + key.len - 1;
    const uint8_t *hospital = built_in ? key.data + ENTRY_PREFIX_BYTES : ordinal - HOSPITAL_BYTES;
    const uint8_t *patient = (built_in ? ordinal : hospital) - PATIENT_BYTES;
    memcpy(&rowkey.patient, patient, PATIENT_BYTES);
    memcpy(&rowkey.hospital, hospital, HOSPITAL_BYTES);
    be_put(rowkey.item, index->dataset->number, ITEM_BYTES);
    memcpy(rowkey.time, patient - TIME_BYTES, TIME_BYTES);
    rowkey.ordinal = *ordinal;
    return rowkey;
}

/* Pressures lie on both sides of the step from one byte to two, so a branch would guess badly. */
static inline uint64_t decode_measure(struct decoder *in)
{
    if (in->left < 2 || in->at[0] & in->at[1] & 0x80)
        return decode_varint(in);
    size_t has_second = in->at[0] >> 7;
    uint64_t number = (in->at[0] & 0x7fU) | ((uint64_t)in->at[1] << 7 & -has_second);
    in->at += 1 + has_second;
    in->left -= 1 + has_second;
    return number;
}

bool entry_decode(const struct index *index, struct bytes value, struct row *row,
                  struct record *record)
{
    struct decoder in = decoder_of(value);
    uint64_t head = decode_varint(&in);
    row->flags = head & HEAD_DATE_ONLY ? ROW_DATE_ONLY : 0;
    row->version = head & HEAD_HAS_VERSION ? (uint32_t)decode_varint(&in) : 1;
    head >>= HEAD_FLAG_BITS;
    for (size_t i = 0; i < index->carried_count; i++, head >>= 1) {
        const struct field *field = index->carried[i];
        if (!(head & 1))
            continue;
        if (!field)
            return false;
        if (field_holds_text(field))
            record_set_text(record, field->number, decode_sized(&in));
        else
            record_set_number(record, field->number, (int64_t)decode_measure(&in));
    }
    row->spelling = (uint32_t)head;
    return !in.failed;
}
