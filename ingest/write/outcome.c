#include "ingest/write/outcome.h"

#include <assert.h>

#include "ingest/attachments/attachments.h"
#include "ingest/write/claims.h"
#include "schema/normalise.h"

/* Between nodes, a refusal is its position here. */
static const char *const refusals[] = {
    CHART_ERASED,       CHART_RESTRICTED,        CHART_MERGED,           CHART_TOO_MANY_SPELLINGS,
    SLOT_FULL,          ATTACHMENT_NEEDS_UPLOAD, SLOT_TOO_MANY_VERSIONS, CLAIMS_TOO_MANY,
    CLAIMS_NO_STANDING,
};

const char *outcome_name(enum outcome_kind kind)
{
    static const char *const names[] = {"created", "duplicate", "corrected",
                                        "updated", "conflict",  "refused"};
    return names[kind];
}

const struct finding *outcome_next_warning(const struct outcome *outcome, unsigned *at)
{
    /* In the order of enum write_warning. */
    static const struct finding warnings[] = {
        {"name", "name_differs", "the name differs from the one that this patient already has"},
        {"", "superseded", SUPERSEDED_MESSAGE "; to bring it back, restore that version"},
        {"", "no_pressure", "the follow-up has no blood pressure"},
        {"", "half_pressure", "the follow-up has only one of the two pressures"},
        {"time", "after_death", "the follow-up is dated after the patient's recorded death"},
        {"", "details_ignored",
         "a device cannot set a patient's name or other details, so those are left out"},
        {"extra", "extra_ignored",
         "the record is stored already, with other values in its unknown columns; those stay"},
        {"event", "not_in_force",
         "the event is stored, but takes effect only if the hospital that has the patient accepts "
         "it"},
    };
    unsigned left = (unsigned)outcome->warnings >> *at;
    if (!left || outcome->kind == OUTCOME_CONFLICT || outcome->kind == OUTCOME_REFUSED)
        return NULL;
    *at += (unsigned)__builtin_ctz(left) + 1;
    return *at <= COUNT_OF(warnings) ? &warnings[*at - 1] : NULL;
}

void write_options_write(const struct write_options *options, struct buffer *out)
{
    scope_write(&options->scope, out);
    buffer_add_byte(out, (uint8_t)options->on_conflict);
    buffer_add_byte(out, options->brings_file);
    buffer_add_byte(out, options->is_resumed);
    buffer_add_varint(out, options->source);
    buffer_add_sized(out, options->reason);
}

void write_options_read(struct decoder *in, const struct database *db,
                        struct write_options *options)
{
    scope_read(in, hierarchy_now(db->hierarchy), &options->scope);
    options->on_conflict = (enum on_conflict)decode_be(in, 1);
    options->brings_file = decode_be(in, 1);
    options->is_resumed = decode_be(in, 1);
    options->source = decode_varint(in);
    options->reason = decode_sized(in);
    in->failed |= options->on_conflict > ON_CONFLICT_KEEP;
}

static uint8_t refusal_number(const char *refusal)
{
    size_t number = 0;
    while (number < COUNT_OF(refusals) && strcmp(refusals[number], refusal) != 0)
        number++;
    assert(number < COUNT_OF(refusals));
    return (uint8_t)number;
}

void outcome_write(const struct outcome *outcome, struct buffer *out)
{
    buffer_add_byte(out, (uint8_t)outcome->kind);
    buffer_add(out, KEY_BYTES(&outcome->key.hospital));
    buffer_add_byte(out, outcome->key.ordinal);
    buffer_add_byte(out, outcome->warnings);
    buffer_add_varint(out, outcome->version);
    if (outcome->kind == OUTCOME_REFUSED)
        buffer_add_byte(out, refusal_number(outcome->refusal));
    if (outcome->kind != OUTCOME_CONFLICT)
        return;
    buffer_add_varint(out, outcome->other_place);
    for (size_t i = 0; i < COUNT_OF(outcome->differing.words); i++)
        buffer_add_varint(out, outcome->differing.words[i]);
}

void outcome_read(struct decoder *in, struct outcome *outcome)
{
    outcome->kind = (enum outcome_kind)decode_be(in, 1);
    decode_into(in, &outcome->key.hospital, HOSPITAL_BYTES);
    outcome->key.ordinal = (uint8_t)decode_be(in, 1);
    outcome->warnings = (uint8_t)decode_be(in, 1);
    outcome->version = (uint32_t)decode_varint(in);
    outcome->other_place = PLACE_NONE;
    in->failed |= outcome->kind > OUTCOME_REFUSED;
    if (outcome->kind == OUTCOME_REFUSED) {
        size_t number = decode_be(in, 1);
        in->failed |= number >= COUNT_OF(refusals);
        outcome->refusal = refusals[number % COUNT_OF(refusals)];
    }
    if (outcome->kind != OUTCOME_CONFLICT)
        return;
    outcome->other_place = decode_varint(in);
    for (size_t i = 0; i < COUNT_OF(outcome->differing.words); i++)
        outcome->differing.words[i] = decode_varint(in);
}
