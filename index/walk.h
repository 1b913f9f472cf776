/* walk.h: going through TABLE_RECORDS patient by patient.
 *
 *     while (walk_patient(iter, &arena, &patient))
 *         for (const struct rowkey *key; (key = walk_row(iter, &patient)); iter_next(iter))
 */
#ifndef INDEX_WALK_H
#define INDEX_WALK_H
#include "records/patient.h"
#include "records/row.h"

/* A row starts with its flags, lowest bits first. */
static inline bool row_is_voided(struct bytes value)
{
    return value.len && value.data[0] & ROW_VOIDED;
}

/* The key of the row at `iter`, borrowed; NULL once the patient has no more. */
static inline const struct rowkey *walk_row(const struct iter *iter, const struct patient *patient)
{
    const struct rowkey *key = iter->valid ? key_as_rowkey(iter->key) : NULL;
    return key && patient_key_equal(&key->patient, &patient->key) ? key : NULL;
}

/* Reads the patient whose first entry `iter` is at. False at the end of the table, or on damage. */
static inline bool walk_patient(struct iter *iter, struct arena *arena, struct patient *patient)
{
    if (!iter->valid || key_table_of(iter->key) != TABLE_RECORDS)
        return false;
    if (iter->key.len < 1 + PATIENT_BYTES)
        return view_damaged(iter->view, "a patient's key");
    struct patient_key key;
    memcpy(&key, iter->key.data + 1, PATIENT_BYTES);
    patient_read(iter, &key, arena, patient);
    if (!patient->spelling_count && !patient->state)
        return view_damaged(iter->view, "a patient's identity");
    return true;
}
#endif
