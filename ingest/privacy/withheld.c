#include "ingest/privacy/withheld.h"

#include "base/clock.h"
#include "index/walk.h"
#include "records/audit/note.h"
#include "records/survivors.h"
#include "schema/json.h"
#include "store/catalogue.h"

enum status withheld_get(struct txn *txn, const struct patient_key *patient, json_t **document,
                         struct error *err)
{
    *document = NULL;
    enum status st = catalogue_get_in(txn, WITHHELD_KIND, KEY_BYTES(patient), document, err);
    if (st != ST_NOT_FOUND)
        return st;
    *document = json_pack("{so s[]}", "patient", patient_handle(patient), "events");
    return ST_OK;
}

bool withheld_is(const json_t *document, const char *state)
{
    return bytes_is(json_bytes(json_object_get(document, "state")), state);
}

void withheld_put(struct txn *txn, const struct patient_key *patient, json_t *document,
                  const char *state, const char *action, const struct write_options *options)
{
    json_object_set_new(document, "state", json_string(state));
    if (action)
        json_array_append_new(json_object_get(document, "events"),
                              json_pack("{ss so sI sI}", "action", action, "reason",
                                        json_of_bytes(options->reason), "author",
                                        (json_int_t)options->scope.author, "time_ms",
                                        (json_int_t)clock_now_ms()));
    catalogue_put(txn, WITHHELD_KIND, KEY_BYTES(patient), document);
}

enum status withheld_hide(struct chart *chart, bool hidden, uint64_t *records, struct error *err)
{
    struct patient *patient = &chart->patient;
    bool changes = hidden != !!(patient->state & PATIENT_RESTRICTED);
    patient->state &= ~(uint32_t)PATIENT_RESTRICTED; /* or upkeep would do nothing */
    enum status st = ST_OK;
    for (const struct rowkey *key; st == ST_OK && (key = walk_row(chart->iter, patient));
         iter_next(chart->iter)) {
        struct row row;
        if (!row_decode(chart->iter->value, &row))
            return error_set(err, ST_DAMAGED, "a record is malformed");
        if (row.flags & ROW_VOIDED)
            continue;
        ++*records;
        audit_note_patient(&patient->key, 1);
        if (changes)
            st = upkeep_row(chart->upkeep, patient, &chart->arena, key, hidden ? &row : NULL,
                            hidden ? NULL : &row, err);
    }
    patient->state |= hidden ? PATIENT_RESTRICTED : 0;
    patient_put_state(chart->txn, &patient->key, patient->state);
    return st;
}

struct state_change {
    struct withholding *withholding;
    struct patient_key given; /* which may be merged, or parted, between two decisions */
    enum status (*change)(struct withholding *withholding, struct chart *chart, json_t *document,
                          struct error *err);
};

static enum status decide(void *context, struct txn *txn, struct error *err)
{
    const struct state_change *order = context;
    struct withholding *withholding = order->withholding;
    withholding->records = 0;
    withholding->patient = order->given;
    json_t *document = NULL;
    if (survivors_follow_in(txn, &withholding->patient, NULL, err) != ST_OK ||
        withheld_get(txn, &withholding->patient, &document, err) != ST_OK)
        return err->status;
    struct chart chart;
    chart_open(&chart, withholding->db, txn, &withholding->options);
    chart_turn_to(&chart, &withholding->patient);
    enum status st = withheld_is(document, "erasing")
                         ? error_set(err, ST_CONFLICT, "this patient is being erased")
                         : order->change(withholding, &chart, document, err);
    chart_close(&chart);
    json_decref(document);
    return st;
}

static enum status restrict_chart(struct withholding *withholding, struct chart *chart,
                                  json_t *document, struct error *err)
{
    if (!chart->patient.spelling_count)
        return error_set(err, ST_NOT_FOUND, "there is no such patient");
    if (chart->patient.state & PATIENT_RESTRICTED && withheld_is(document, "restricted"))
        return ST_OK;
    withheld_put(chart->txn, &withholding->patient, document, "restricted", "restrict",
                 &withholding->options);
    return withheld_hide(chart, true, &withholding->records, err);
}

static enum status unrestrict_chart(struct withholding *withholding, struct chart *chart,
                                    json_t *document, struct error *err)
{
    if (!(chart->patient.state & PATIENT_RESTRICTED))
        return error_set(err, ST_NOT_FOUND, "this patient is not restricted");
    withheld_put(chart->txn, &withholding->patient, document, "lifted", "lift",
                 &withholding->options);
    return withheld_hide(chart, false, &withholding->records, err);
}

static enum status unerase_chart(struct withholding *withholding, struct chart *chart,
                                 json_t *document, struct error *err)
{
    if (!(chart->patient.state & PATIENT_ERASED))
        return error_set(err, ST_NOT_FOUND, "this patient is not erased");
    withheld_put(chart->txn, &withholding->patient, document, "lifted", "lift",
                 &withholding->options);
    patient_put_state(chart->txn, &withholding->patient, 0);
    return ST_OK;
}

static enum status run(struct state_change order, struct error *err)
{
    order.given = order.withholding->patient;
    return commit_run(order.withholding->db->store, decide, &order, err);
}

enum status restrict_patient(struct withholding *withholding, struct error *err)
{
    return run((struct state_change){withholding, .change = restrict_chart}, err);
}

enum status lift_restriction(struct withholding *withholding, struct error *err)
{
    return run((struct state_change){withholding, .change = unrestrict_chart}, err);
}

enum status lift_erasure(struct withholding *withholding, struct error *err)
{
    return run((struct state_change){withholding, .change = unerase_chart}, err);
}
