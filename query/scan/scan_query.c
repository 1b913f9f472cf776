/* Describing a query; scan.c runs one. */
#include "query/scan/scan.h"

static const struct {
    const char *suffix;
    enum scan_operator op;
} suffixes[] = {
    {".in", SCAN_IN},       {".gt", SCAN_GT},   {".gte", SCAN_GTE},
    {".lt", SCAN_LT},       {".lte", SCAN_LTE}, {".contains", SCAN_CONTAINS},
    {".blank", SCAN_BLANK},
};

enum status scan_query_where(struct scan_query *query, struct bytes column, enum scan_operator op,
                             struct bytes value, struct error *err)
{
    if (query->condition_count == SCAN_MAX_CONDITIONS)
        return error_set(err, ST_BAD_REQUEST, "a query has at most %d conditions",
                         SCAN_MAX_CONDITIONS);
    query->conditions[query->condition_count++] = (struct scan_condition){column, op, value};
    return ST_OK;
}

static enum status read_handle(const char *what, struct bytes text, void *key, size_t size,
                               bool *has, struct error *err)
{
    if (*has)
        return error_set(err, ST_BAD_REQUEST, "%s is given twice", what);
    *has = hex_decode(key, size, text);
    return *has ? ST_OK : error_set(err, ST_BAD_REQUEST, "%s must be as a record shows it", what);
}

enum status scan_query_filter(struct scan_query *query, struct bytes name, struct bytes value,
                              struct error *err)
{
    if (bytes_is(name, "patient"))
        return read_handle("patient", value, &query->patient, PATIENT_BYTES, &query->has_patient,
                           err);
    if (bytes_is(name, "id"))
        return read_handle("id", value, &query->id, ROWKEY_BYTES, &query->has_id, err);
    if (bytes_is(name, "under"))
        return scan_query_where(query, bytes_of("hospital"), SCAN_UNDER, value, err);
    if (bytes_is(name, "from") || bytes_is(name, "to"))
        return scan_query_where(query, bytes_of("time"), bytes_is(name, "to") ? SCAN_LTE : SCAN_GTE,
                                value, err);

    const uint8_t *dot = name.len ? memchr(name.data, '.', name.len) : NULL;
    if (!dot)
        return scan_query_where(query, name, SCAN_EQUAL, value, err);
    struct bytes column = bytes_at(name.data, (size_t)(dot - name.data));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (bytes_is(bytes_skip(name, column.len), suffixes[i].suffix))
            return scan_query_where(query, column, suffixes[i].op, value, err);
    error_set(err, ST_BAD_REQUEST, "a filter has an unknown operator");
    return error_hint(err,
                      "After a field and a dot, write gt, gte, lt, lte, in, contains or blank.");
}

uint64_t scan_query_digest(const struct scan_query *query)
{
    uint64_t conditions = 0; /* a sum, since their order does not matter */
    for (size_t i = 0; i < query->condition_count; i++) {
        const struct scan_condition *condition = &query->conditions[i];
        conditions += bytes_hash(condition->value, bytes_hash(condition->column, condition->op));
    }
    const uint64_t parts[] = {
        conditions,
        query->scope.cursor_tag,
        query->scope.author,
        query->item ? query->item->number : 0,
        query->has_patient ? bytes_hash(KEY_BYTES(&query->patient), 0) : 0,
        query->has_id ? bytes_hash(KEY_BYTES(&query->id), 0) : 0,
        bytes_hash(query->sort, query->order),
    };
    return bytes_hash(bytes_at(parts, sizeof parts), 0);
}
