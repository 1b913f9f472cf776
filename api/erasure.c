#include "api/erasure.h"

#include "api/tokens.h"
#include "ingest/import/imports.h"
#include "ingest/privacy/erase.h"
#include "store/audit/note.h"

enum status erasure_resume(struct api *api, struct error *err)
{
    struct buffer patients = {0};
    enum status st = erase_list_unfinished(api->db->store, &patients, err);
    if (!patients.len)
        return st;
    /* An undo or a join changes even a restricted patient's records. */
    imports_pause(api->imports);
    imports_release_all(api->imports);
    for (size_t at = 0; st == ST_OK && at < patients.len; at += PATIENT_BYTES) {
        const struct patient_key *patient = (const struct patient_key *)(patients.data + at);
        st = tokens_forget_patient(api->tokens, patient, err);
        if (st == ST_OK)
            st = erase_finish(api->db, patient, &api->stopping, err);
    }
    imports_resume(api->imports);
    buffer_free(&patients);
    return st;
}

enum status erasure_run(struct api *api, struct withholding *withholding, json_t *merged,
                        struct error *err)
{
    pthread_mutex_lock(&api->erasing);
    enum status st = erase_begin(withholding, merged, err);
    struct audit_note *note = audit_note_switch(NULL); /* the first job's entry stands for all */
    if (st == ST_OK && (st = erasure_resume(api, err)) != ST_OK)
        error_hint(err, "The patient is hidden. Ask again, or restart, to finish the erasure.");
    audit_note_switch(note);
    pthread_mutex_unlock(&api->erasing);
    return st;
}
