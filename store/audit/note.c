#include "store/audit/note.h"

#include <stdlib.h>

enum { MOST_PATIENTS = 1024 }; /* a little over the longest page */

static _Thread_local struct audit_note *current;

void audit_note_free(struct audit_note *note)
{
    buffer_free(&note->earlier);
}

struct audit_note *audit_note_switch(struct audit_note *note)
{
    struct audit_note *before = current;
    current = note;
    return before;
}

struct audit_note *audit_note_current(void)
{
    return current;
}

void audit_note_patient(const struct patient_key *patient, uint64_t records)
{
    struct audit_note *note = current;
    if (!note)
        return;
    note->is_recorded = false;
    note->facts.count += records;
    if (note->facts.bulk || (note->patient_count && patient_key_equal(&note->latest, patient)))
        return;
    if (note->patient_count++)
        buffer_add(&note->earlier, KEY_BYTES(&note->latest));
    note->latest = *patient;
    note->facts.bulk = note->patient_count > MOST_PATIENTS;
}

void audit_note_shared(void)
{
    if (current)
        current->facts.shared = true;
}

void audit_note_bulk(void)
{
    if (current && !current->facts.bulk) {
        current->facts.bulk = true;
        current->is_recorded = false;
    }
}

static int compare_patients(const void *a, const void *b)
{
    return memcmp(a, b, PATIENT_BYTES);
}

struct bytes audit_note_patients(struct audit_note *note, size_t most)
{
    if (note->facts.bulk || !note->patient_count)
        return BYTES_NONE;
    if (note->patient_count == 1)
        return KEY_BYTES(&note->latest);
    buffer_add(&note->earlier, KEY_BYTES(&note->latest));
    struct patient_key *all = (struct patient_key *)note->earlier.data;
    qsort(all, note->patient_count, sizeof *all, compare_patients);
    size_t count = 1;
    for (size_t i = 1; i < note->patient_count; i++)
        if (!patient_key_equal(&all[i], &all[count - 1]))
            all[count++] = all[i];
    note->patient_count = count;
    note->latest = all[count - 1];
    note->earlier.len = (count - 1) * sizeof *all;
    note->facts.bulk = count > most;
    return note->facts.bulk ? BYTES_NONE : bytes_at(all, count * sizeof *all);
}

void audit_note_mark_recorded(struct audit_note *note)
{
    note->is_recorded = true;
    note->facts.count = note->patient_count = note->earlier.len = 0;
}
