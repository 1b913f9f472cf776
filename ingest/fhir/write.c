#include "ingest/fhir/write.h"

#include "ingest/fhir/halves.h"
#include "ingest/fhir/resource.h"
#include "records/audit/note.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

enum { CARDS_PER_JOB = 1024 };

struct fhir_naming {
    uint8_t key[FHIR_NAME_KEY_BYTES];
    size_t position; /* of the card in the batch */
};

/* A name's document, as this job will leave it. */
struct named {
    json_t *document;
    bool changed;
};

void fhir_write_free(struct fhir_write *write)
{
    batch_free(write->batch);
    arena_free(&write->arena);
}

enum status fhir_write_card(struct fhir_write *write, const struct fhir_card *card, uint64_t place,
                            struct error *err)
{
    struct record patient;
    fhir_card_open(write->sender, card->encoded, &patient);
    if (batch_add(write->batch, &patient, place, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < card->name_count; i++) {
        write->namings = arena_grow(&write->arena, write->namings, write->naming_count,
                                    &write->naming_capacity, sizeof *write->namings);
        struct fhir_naming *naming = &write->namings[write->naming_count++];
        naming->position = batch_count(write->batch) - 1;
        fhir_name_key(write->sender, card->names[i], &write->arena, naming->key);
    }
    return ST_OK;
}

static void add_patient(struct named *named, const struct patient_key *patient)
{
    char digits[2 * PATIENT_BYTES];
    hex_encode(digits, KEY_BYTES(patient));
    struct bytes handle = bytes_at(digits, sizeof digits);
    json_t *handles = json_object_get(named->document, "patients");
    for (size_t i = 0; i < json_array_size(handles); i++)
        if (bytes_equal(json_bytes(json_array_get(handles, i)), handle))
            return;
    if (json_array_size(handles) == FHIR_NAMESAKES_MAX)
        return;
    json_array_append_new(handles, json_of_bytes(handle));
    named->changed = true;
}

static enum status decide_names(void *context, struct txn *txn, struct error *err)
{
    struct fhir_write *write = context;
    struct map names = {.value_size = sizeof(struct named)};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < write->naming_count; i++) {
        const struct outcome *outcome = &batch_outcomes(write->batch)[write->namings[i].position];
        struct bytes key = bytes_at(write->namings[i].key, FHIR_NAME_KEY_BYTES);
        if (outcome->kind == OUTCOME_REFUSED)
            continue;
        struct named *named = map_add(&names, key, NULL);
        if (!named->document && (st = catalogue_get_in(txn, FHIR_NAME_KIND, key, &named->document,
                                                       err)) == ST_NOT_FOUND) {
            named->document = json_pack("{s[]}", "patients");
            st = ST_OK;
        }
        if (st == ST_OK)
            add_patient(named, &outcome->key.patient);
    }
    for (size_t i = 0; i < names.count; i++) {
        const struct named *named = names.entries[i].value;
        if (named->changed)
            catalogue_put(txn, FHIR_NAME_KIND, names.entries[i].key, named->document);
        json_decref(named->document);
    }
    map_free(&names);
    return st;
}

enum status fhir_write_decide(void *context, struct txn *txn, struct error *err)
{
    struct fhir_write *write = context;
    return batch_decide(write->batch, txn, err) == ST_OK ? decide_names(write, txn, err)
                                                         : err->status;
}

enum status fhir_write_store(struct fhir_write *write, struct error *err)
{
    struct store *store = write->sender->db->store;
    if (!store_is_clustered(store) || !batch_count(write->batch))
        return commit_run(store, fhir_write_decide, write, err);
    enum status st = batch_store(write->batch, err);
    struct audit_note *note = audit_note_switch(NULL); /* the cards' entries tell of it */
    if (st == ST_OK && write->naming_count)
        st = commit_run(store, decide_names, write, err);
    audit_note_switch(note);
    return st;
}

void fhir_patient_list_add(struct fhir_patient_list *patients, const struct raw *entry,
                           struct arena *scratch)
{
    struct fhir_content content;
    struct error ignored; /* a Patient needs nothing from the store */
    fhir_halves_note(&patients->sender, entry, scratch);
    if (!fhir_is(fhir_resource(entry), "Patient") ||
        fhir_read(&patients->sender, entry, scratch, &content, &ignored) != ST_OK ||
        !content.has_patient)
        return;
    patients->cards = arena_grow(&patients->sender.arena, patients->cards, patients->card_count,
                                 &patients->card_capacity, sizeof *patients->cards);
    patients->cards[patients->card_count++] =
        fhir_sender_add(&patients->sender, entry, &content.patient);
}

enum status fhir_patient_list_store(const struct fhir_patient_list *patients,
                                    const struct write_options *options, struct error *err)
{
    enum status st = ST_OK;
    for (size_t next = 0; st == ST_OK && next < patients->card_count;) {
        struct fhir_write write = {.sender = &patients->sender,
                                   .batch = batch_new(patients->sender.db, options)};
        for (size_t end = MIN(next + CARDS_PER_JOB, patients->card_count);
             st == ST_OK && next < end; next++) {
            st = fhir_write_card(&write, &patients->cards[next], next, err);
            st = st == ST_FORBIDDEN ? ST_OK : st;
        }
        if (st == ST_OK)
            st = fhir_write_store(&write, err);
        fhir_write_free(&write);
    }
    return st;
}
