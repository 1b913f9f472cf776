#include "records/audit/note.h"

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

void audit_note_absorb(const struct audit_note *part)
{
    for (size_t at = 0; at < part->earlier.len; at += PATIENT_BYTES)
        audit_note_patient((const void *)(part->earlier.data + at), 0);
    if (part->patient_count)
        audit_note_patient(&part->latest, part->facts.count);
    if (part->facts.bulk)
        audit_note_bulk();
}

void audit_note_rewind(struct audit_note *note, const struct audit_note *before)
{
    struct buffer earlier = note->earlier; /* which may have moved */
    earlier.len = before->earlier.len;
    *note = *before;
    note->earlier = earlier;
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

/* Work that no request began, such as an import's end, has no route. */
static struct bytes with_nul(const char *text)
{
    return text ? bytes_at(text, strlen(text) + 1) : BYTES_NONE;
}

void audit_note_write(struct audit_note *note, struct buffer *out)
{
    struct bytes patients = audit_note_patients(note, MOST_PATIENTS);
    const struct audit_facts *facts = &note->facts;
    const uint64_t numbers[] = {facts->action, facts->author, facts->import,    facts->count,
                                facts->bulk,   facts->shared, note->is_recorded};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_varint(out, numbers[i]);
    buffer_add_varint(out, facts->account);
    buffer_add(out, KEY_BYTES(&facts->address));
    buffer_add_sized(out, with_nul(note->method));
    buffer_add_sized(out, with_nul(note->route));
    buffer_add_sized(out, patients);
}

static const char *keep_text(struct decoder *in, struct map *texts)
{
    struct bytes text = decode_sized(in);
    in->failed |= text.len && text.data[text.len - 1];
    if (!text.len || in->failed)
        return NULL;
    bool added = false;
    texts->value_size = sizeof(const char *);
    const char **kept = map_add(texts, text, &added);
    if (added)
        *kept = (const char *)texts->entries[texts->count - 1].key.data;
    return *kept;
}

void audit_note_read(struct decoder *in, struct map *texts, struct audit_note *note)
{
    struct audit_facts *facts = &note->facts;
    facts->action = decode_varint(in) % AUDIT_ACTION_COUNT;
    facts->author = (uint32_t)decode_varint(in);
    facts->import = (uint32_t)decode_varint(in);
    facts->count = decode_varint(in);
    facts->bulk = decode_varint(in);
    facts->shared = decode_varint(in);
    bool is_recorded = decode_varint(in);
    facts->account = (uint32_t)decode_varint(in);
    decode_into(in, &facts->address, sizeof facts->address);
    note->method = keep_text(in, texts);
    note->route = keep_text(in, texts);
    struct audit_note *outer = audit_note_switch(note);
    for (struct decoder patients = decoder_of(decode_sized(in)); patients.left >= PATIENT_BYTES;)
        audit_note_patient((const void *)decode_bytes(&patients, PATIENT_BYTES).data, 0);
    audit_note_switch(outer);
    note->is_recorded = is_recorded;
}
