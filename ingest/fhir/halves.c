#include "ingest/fhir/halves.h"

enum { SYSTOLIC, DIASTOLIC, HALF_COUNT, PAIR_LIMIT = 1000000 };

static const char *const half_names[HALF_COUNT] = {"systolic", "diastolic"};

/* What was sent for one subject, time and hospital. */
struct pressure_pair {
    struct bytes halves[HALF_COUNT];
    struct bytes identifier; /* the systolic's */
    bool is_ambiguous;       /* one half came with two values */
};

/* HALF_COUNT unless the values are sound and hold one pressure alone. */
static unsigned half_of(const struct fhir_values *values)
{
    bool has_systolic = fhir_values_text(values, "systolic").len;
    if (values->fault.code || fhir_values_text(values, "heart_rate").len ||
        has_systolic == (fhir_values_text(values, "diastolic").len > 0))
        return HALF_COUNT;
    return has_systolic ? SYSTOLIC : DIASTOLIC;
}

/* Nothing for a contained subject, whose reference means another patient in each resource. */
static struct bytes pair_key(const struct raw *observation, const struct fhir_values *values)
{
    const struct raw *subject = fhir_element(observation, "subject");
    struct bytes reference = fhir_text(subject, "reference");
    if (bytes_starts_with(reference, bytes_of("#")))
        return BYTES_NONE;
    struct bytes token = fhir_token(fhir_element(subject, "identifier"), values->arena);
    struct bytes time = fhir_values_text(values, "time"), hospital = fhir_performer(observation);
    return bytes_of(arena_printf(values->arena, "%.*s\n%.*s\n%.*s\n%.*s", BYTES_ARGS(reference),
                                 BYTES_ARGS(token), BYTES_ARGS(time), BYTES_ARGS(hospital)));
}

void fhir_halves_note(struct fhir_sender *sender, const struct raw *entry, struct arena *scratch)
{
    const struct raw *resource = fhir_resource(entry);
    struct fhir_values values = {.arena = scratch};
    if (!fhir_is(resource, "Observation") || fhir_why_not_kept(resource))
        return;
    fhir_read_observation(&values, resource);
    unsigned half = half_of(&values);
    struct bytes key = half < HALF_COUNT ? pair_key(resource, &values) : BYTES_NONE;
    if (!key.len || (sender->pairs.count == PAIR_LIMIT && !map_find(&sender->pairs, key)))
        return;
    sender->pairs.value_size = sizeof(struct pressure_pair);
    struct pressure_pair *pair = map_add(&sender->pairs, key, NULL);
    struct bytes value = fhir_values_text(&values, half_names[half]);
    if (pair->halves[half].len) {
        pair->is_ambiguous |= !bytes_equal(pair->halves[half], value);
        return;
    }
    pair->halves[half] = arena_copy(&sender->arena, value);
    if (half == SYSTOLIC)
        pair->identifier = arena_copy(&sender->arena, fhir_values_text(&values, "identifier"));
}

void fhir_halves_complete(const struct fhir_sender *sender, const struct raw *observation,
                          struct fhir_values *values)
{
    unsigned half = sender->pairs.count ? half_of(values) : HALF_COUNT;
    const struct pressure_pair *pair =
        half < HALF_COUNT ? map_find(&sender->pairs, pair_key(observation, values)) : NULL;
    if (!pair || pair->is_ambiguous || !pair->halves[!half].len)
        return;
    /* The identifier is the last that fhir_read_observation adds. */
    values->count -= fhir_values_text(values, "identifier").len > 0;
    fhir_values_add(values, "identifier", pair->identifier);
    fhir_values_add(values, half_names[!half], pair->halves[!half]);
}
