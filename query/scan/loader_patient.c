/* The loader's current patient: whether any row can pass, and which identity each is shown with. */
#include <assert.h>

#include "query/scan/loader.h"
#include "records/management.h"
#include "records/survivors.h"

#define NO_SPELLING SIZE_MAX

static bool sees_spelling(const struct loader *loader, size_t spelling)
{
    assert(loader->patient.spellings); /* they are left unread only where no identity is needed */
    return spelling_is_visible(&loader->patient.spellings[spelling], &loader->filter->scope);
}

static bool decode_spelling(struct loader *loader, size_t spelling, struct record *identity)
{
    struct bytes encoded;
    return patient_identity(loader->filter->vault, &loader->patient, spelling,
                            &loader->patient_arena, &encoded, &loader->failure) == ST_OK &&
           (codec_decode(encoded, PART_IDENTITY, NULL, identity) ||
            loader_damaged(loader, "a patient's identity is malformed"));
}

/* Any ID number of a survivor's names them all, with the type and issuer that go with it. */
static uint32_t try_document(struct loader *loader, const struct record *identity)
{
    const struct filter *filter = loader->filter;
    uint32_t passed = 0;
    bool is_named = false;
    for (size_t i = 0; i < filter->identity_count; i++) {
        const struct criterion *criterion = &filter->on_identity[i];
        if (criterion->kind != CRITERION_ANY_TEXT ||
            criterion->column.field->number > FIELD_ID_NUMBER ||
            !criterion_passes(criterion, identity, &loader->patient_arena))
            continue;
        passed |= (uint32_t)1 << i;
        is_named |= column_is(&criterion->column, FIELD_ID_NUMBER);
    }
    return is_named ? passed : 0;
}

static void read_birth(struct loader *loader, const struct record *document)
{
    struct rules rules = filter_rules(loader->filter);
    struct record resident;
    struct error not_resident;
    if (!id_type_is_resident(document->values[FIELD_ID_TYPE].number) ||
        normalise_resident_id(&rules, record_text(document, FIELD_ID_NUMBER),
                              &loader->patient_arena, &resident, &not_resident) != ST_OK)
        return;
    loader->has_birth = true;
    loader->sex = resident.values[FIELD_SEX].number;
    loader->birth_date = resident.values[FIELD_BIRTH_DATE].number;
}

/* A clinic that knows the patient only by a merged identity is not shown the survivor's. An analyst
 * is shown none, but its ages must be everyone's. */
static void read_documents(struct loader *loader, struct view *view)
{
    if (!loader->patient.spellings) {
        struct patient_key key = loader->patient.key;
        struct iter *iter = iter_new(view);
        arena_reset(&loader->patient_arena);
        patient_find(iter, &key, &loader->patient_arena, &loader->patient);
        iter_free(iter);
    }
    for (size_t i = 0; i < loader->patient.spelling_count; i++) {
        struct record identity;
        struct patient_key key;
        record_start(&identity, NULL);
        bool is_seen = sees_spelling(loader, i);
        if (!(is_seen || (loader->filter->sees_everywhere &&
                          !spelling_is_withdrawn(&loader->patient.spellings[i]))) ||
            !decode_spelling(loader, i, &identity))
            continue;
        loader->document_passes |= try_document(loader, &identity);
        patient_key_of(loader->filter->vault, &identity, &key);
        if (!loader->has_document && patient_key_equal(&key, &loader->patient.key)) {
            loader->document = identity;
            loader->has_document = is_seen;
            read_birth(loader, &identity);
        }
    }
}

/* Adds the spelling's fields to `identity`, over any that are there. */
static bool open_spelling(struct loader *loader, size_t spelling, struct record *identity)
{
    if (!decode_spelling(loader, spelling, identity))
        return false;
    for (unsigned field = FIELD_ID_TYPE; loader->has_document && field <= FIELD_ID_NUMBER;
         field++) {
        field_set_remove(&identity->present, field);
        if (record_has(&loader->document, field)) {
            field_set_add(&identity->present, field);
            identity->values[field] = loader->document.values[field];
        }
    }
    return true;
}

/* A bit for each condition on the identity that it passes. */
static uint32_t try_identity(struct loader *loader, const struct record *identity)
{
    const struct filter *filter = loader->filter;
    uint32_t passed = loader->document_passes;
    for (size_t i = 0; i < filter->identity_count; i++)
        passed |=
            (uint32_t)criterion_passes(&filter->on_identity[i], identity, &loader->patient_arena)
            << i;
    return passed;
}

static uint32_t try_spelling(struct loader *loader, size_t spelling, struct record *identity)
{
    record_start(identity, NULL);
    return spelling == NO_SPELLING || open_spelling(loader, spelling, identity)
               ? try_identity(loader, identity)
               : 0;
}

static uint32_t all_conditions(const struct filter *filter)
{
    return ((uint32_t)1 << filter->identity_count) - 1;
}

static void hold_spelling(struct loader *loader, size_t spelling)
{
    loader->identity_spelling = spelling;
    loader->identity_passes =
        try_spelling(loader, spelling, &loader->identity) == all_conditions(loader->filter);
}

static bool some_spelling_passes(struct loader *loader)
{
    for (size_t i = loader->patient.spelling_count; i-- && !loader->identity_passes;)
        if (sees_spelling(loader, i))
            hold_spelling(loader, i);
    return loader->identity_passes;
}

/* Later spellings stand over earlier ones, and those that were searched for over the rest. */
static bool gather_spellings(struct loader *loader)
{
    struct record tried;
    uint32_t passed = 0;
    if (loader->patient.spelling_count == 1 && sees_spelling(loader, 0)) { /* as most patients' */
        hold_spelling(loader, 0);
        return loader->identity_passes &= loader->failure.status == ST_OK;
    }
    record_start(&loader->identity, NULL);
    for (size_t i = 0; i < loader->patient.spelling_count; i++)
        if (sees_spelling(loader, i) && !open_spelling(loader, i, &loader->identity))
            return false;
    for (size_t i = 0; loader->filter->identity_count && i < loader->patient.spelling_count; i++) {
        uint32_t passes = sees_spelling(loader, i) ? try_spelling(loader, i, &tried) : 0;
        if (passes && !open_spelling(loader, i, &loader->identity))
            return false;
        passed |= passes;
    }
    /* The current details may have come from the hospital that had the patient before. */
    if (passed != all_conditions(loader->filter) &&
        record_has(&loader->identity, FIELD_ID_NUMBER) &&
        loader_put_details(loader, &loader->identity))
        passed |= try_identity(loader, &loader->identity);
    loader->identity_spelling = 0;
    return loader->identity_passes = passed == all_conditions(loader->filter);
}

/* Every record has a spelling of its own hospital, so most patients need no closer look. */
static bool shares_others(const struct loader *loader, struct view *view)
{
    const struct filter *filter = loader->filter;
    const struct patient *patient = &loader->patient;
    size_t own = 0;
    for (size_t i = 0; i < patient->spelling_count; i++)
        own += scope_covers(&filter->scope, &patient->spellings[i].hospital);
    if (!own || own == patient->spelling_count)
        return false;
    struct management management;
    management_open(&management, filter->db->schema, filter->hierarchy);
    management_load(&management, view, &patient->key);
    bool shares = management_shares(&management, &filter->scope);
    management_close(&management);
    return shares;
}

bool loader_take_patient(struct loader *loader, struct view *view)
{
    const struct filter *filter = loader->filter;
    loader->has_patient = true;
    loader->view = view;
    loader->has_details = false;
    loader->identity_spelling = NO_SPELLING;
    loader->identity_passes = false;
    loader->patient_passes = !loader->patient.state && loader->patient.spelling_count;
    loader->has_document = loader->has_birth = false;
    loader->document_passes = 0;
    if (loader->patient_passes && filter->has_merges && loader->patient.spelling_count > 1 &&
        survivors_may_include(filter->db->survivors, &loader->patient.key))
        read_documents(loader, view);
    if (loader->patient_passes && filter->identity_count)
        loader->patient_passes = filter->order == SCAN_PATIENTS ? gather_spellings(loader)
                                                                : some_spelling_passes(loader);
    loader->is_shared = filter->may_share && loader->patient_passes && shares_others(loader, view);
    return loader->patient_passes;
}

bool loader_find_patient(struct loader *loader, struct iter *iter, const struct patient_key *key)
{
    arena_reset(&loader->patient_arena);
    patient_find(iter, key, &loader->patient_arena, &loader->patient);
    return loader_take_patient(loader, iter->view);
}

bool loader_choose_identity(struct loader *loader, size_t spelling)
{
    if (loader->filter->order == SCAN_PATIENTS)
        return loader->identity_spelling != NO_SPELLING || gather_spellings(loader);
    if (spelling >= loader->patient.spelling_count)
        return loader_damaged(loader, "a record's identity is missing");
    if (!sees_spelling(loader, spelling))
        for (spelling = loader->patient.spelling_count - 1;
             spelling != NO_SPELLING && !sees_spelling(loader, spelling);)
            spelling--;
    if (spelling != loader->identity_spelling || spelling == NO_SPELLING)
        hold_spelling(loader, spelling);
    return loader->identity_passes && loader->failure.status == ST_OK;
}
