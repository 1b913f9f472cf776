#include "ingest/fhir/resource.h"

#include "ingest/fhir/halves.h"

static bool is_sound(const struct fhir_values *values, struct findings *findings)
{
    if (values->fault.code)
        findings->errors[findings->error_count++] = values->fault;
    return !values->fault.code;
}

static bool make_record(const struct fhir_sender *sender, const struct fhir_values *values,
                        struct fhir_content *content)
{
    /* The names are ours already, so a mapping meant for tables has nothing to say. */
    struct rules rules = sender->rules;
    rules.mapping = NULL;
    struct raw object = {.kind = RAW_OBJECT, .items = values->members, .item_count = values->count};
    return is_sound(values, &content->findings) &&
           normalise_object(&rules, &object, values->arena, &content->record, &content->findings);
}

static bool lacks_issuer(const struct fhir_values *values)
{
    return bytes_is(fhir_values_text(values, "id_type"), "99") &&
           !fhir_values_text(values, "id_issuer").len;
}

static void read_patient(const struct fhir_sender *sender, const struct raw *resource,
                         struct fhir_values *values, struct fhir_content *content)
{
    fhir_read_patient(values, resource);
    fhir_values_add(values, "hospital", sender->hospital);
    if (!sender->states_hospital && lacks_issuer(values))
        fhir_values_refuse(values, "identifier", FHIR_NO_SYSTEM);
    if (!is_sound(values, &content->findings) ||
        !normalise_patient(&sender->rules, values->members, values->count, values->arena,
                           &content->patient, &content->findings))
        return;
    struct fhir_values death = {.arena = values->arena};
    if (fhir_read_death(&death, &sender->rules, resource)) {
        fhir_values_add_patient(&death, &content->patient);
        fhir_values_add(&death, "hospital", sender->hospital);
        content->has_record = make_record(sender, &death, content);
    }
    content->has_patient = !content->findings.error_count;
    findings_warn(&content->findings, death.warning);
}

static enum status read_observation(const struct fhir_sender *sender, const struct raw *resource,
                                    struct fhir_values *values, struct fhir_content *content,
                                    struct error *err)
{
    fhir_read_observation(values, resource);
    fhir_halves_complete(sender, resource, values);
    enum status st = fhir_read_subject(sender, resource, values, err);
    if (st == ST_NOT_FOUND || st == ST_CONFLICT)
        fhir_values_refuse(values, "subject", arena_text(values->arena, bytes_of(err->message)));
    else if (st != ST_OK)
        return st;
    /* Whoever performed it, an identifier with no system is the sender's. */
    if (lacks_issuer(values) && !sender->states_hospital)
        fhir_values_refuse(values, "subject", FHIR_NO_SYSTEM);
    else if (lacks_issuer(values))
        fhir_values_add(values, "id_issuer", sender->hospital);
    struct bytes stated = fhir_performer(resource);
    fhir_values_add(values, "hospital", stated.len ? stated : sender->hospital);
    content->has_record = make_record(sender, values, content);
    if (!stated.len && !sender->states_hospital)
        findings_warn(&content->findings,
                      (struct finding){"hospital", "unstated",
                                       "is not stated, so it is stored as \"" FHIR_UNSTATED_HOSPITAL
                                       "\""});
    return ST_OK;
}

enum status fhir_read(const struct fhir_sender *sender, const struct raw *entry,
                      struct arena *arena, struct fhir_content *content, struct error *err)
{
    const struct raw *resource = fhir_resource(entry);
    struct fhir_values values = {.arena = arena};
    enum status st = ST_OK;
    content->has_patient = content->has_record = false;
    content->findings.error_count = content->findings.warning_count = 0;
    content->not_kept = NULL;
    if (!fhir_text(resource, "resourceType").len)
        content->findings.errors[content->findings.error_count++] =
            (struct finding){"resourceType", "required", "is required"};
    else if (fhir_is(resource, "Bundle") && fhir_element(resource, "entry")->item_count)
        content->findings.errors[content->findings.error_count++] = (struct finding){
            "resourceType", "nested_bundle", "a bundle must be a file or a request of its own"};
    else if (fhir_is(resource, "Patient"))
        read_patient(sender, resource, &values, content);
    else if (!(content->not_kept = fhir_why_not_kept(resource)))
        st = read_observation(sender, resource, &values, content, err);
    findings_warn(&content->findings, values.warning);
    return st;
}
