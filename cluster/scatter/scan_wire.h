/* scan_wire.h: what nodes say to each other about a scan. Numbers are varints.
 *
 *     CALL_PULL        request | run -> explanation, sized | rows | 1 if there are no more
 *     CALL_FOLD        request | fold's name, sized | question
 *                      -> each part, sized, and last the explanation, sized
 *     CALL_LOOKALIKES  nothing -> 1 if the node's shards have any
 *
 *     request      query | 1 and the one patient that can pass, or 0 | microseconds left, or 0 |
 *                  ready indexes
 *     run          form | most rows | 1 if it was paused | position, sized | places, sized
 *     place        position, sized | rowkey
 *     row          place; and unless that is its form:  flags 1 | version | item | fields 1 |
 *                  for each: its number, with 0x80 for a text 1 | zigzag number, or text, sized
 */
#ifndef CLUSTER_SCATTER_SCAN_WIRE_H
#define CLUSTER_SCATTER_SCAN_WIRE_H
#include "base/decoder.h"
#include "query/scan/filter.h"

void query_write(const struct scan_query *query, struct buffer *out);

/* A query as another node is to run it. Its texts are borrowed from the message. */
struct remote_query {
    struct scan_query query; /* with no snapshot */
    bool has_patient;        /* though the query may name only an ID number */
    struct patient_key patient;
    int64_t deadline_us; /* the asker's, by this node's clock; or 0 */
    struct index_set indexes;
};

/* `query` is from query_write. `indexes` are those of the snapshot, or NULL. */
void remote_query_write(struct bytes query, const struct filter *filter,
                        const struct index_set *indexes, struct buffer *out);
void remote_query_read(struct database *db, struct decoder *in, struct remote_query *asked);

/* An index that has become ready since a snapshot was opened may be incomplete in it (invariant 5).
 * So a node reads its own indexes as ready only if they were in the asker's `set`. */
void ready_indexes_write(const struct index_set *set, struct buffer *out);
void ready_indexes_read(struct database *db, struct decoder *in, struct index_set *set);

enum row_form { FORM_PLACE, FORM_SHOWN, FORM_COUNT };

struct run_request {
    enum row_form form;
    uint64_t most_rows;
    bool was_paused;
    struct bytes after; /* a position, or nothing */
    struct bytes among; /* places: if there are any, only their rows are wanted */
};

void run_request_write(const struct run_request *request, struct buffer *out);
struct run_request run_request_read(struct decoder *in);

struct place {
    struct bytes position; /* borrowed */
    struct rowkey key;
};

void place_write(struct bytes position, const struct rowkey *key, struct buffer *out);
struct place place_read(struct decoder *in);

/* What follows a row's place. `shared` is whether the scan has by now read another hospital's. */
void row_write(const struct scan_row *row, bool shared, struct buffer *out);

/* Leaves the key alone, and borrows the texts. Returns `shared`. */
bool row_read(const struct schema *schema, struct decoder *in, struct scan_row *row);
#endif
