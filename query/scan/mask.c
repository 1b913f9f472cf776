#include "query/scan/mask.h"

#include "schema/group.h"
#include "store/vault.h"

enum { HANDLE_BYTES = 16, HANDLE_DIGITS = 2 * HANDLE_BYTES };

struct masking {
    struct vault *vault;
    const struct hospital_key *hospital;
    struct arena *arena;
};

static struct bytes handle_of(const struct masking *masking, struct bytes name)
{
    uint8_t *text = arena_alloc(masking->arena, HOSPITAL_BYTES + name.len);
    memcpy(text, masking->hospital->bytes, HOSPITAL_BYTES);
    bytes_put(text + HOSPITAL_BYTES, name);
    uint8_t hash[HANDLE_BYTES];
    vault_hash(masking->vault, HASH_NAME_HANDLE, bytes_at(text, HOSPITAL_BYTES + name.len), hash,
               sizeof hash);
    char *digits = arena_alloc(masking->arena, HANDLE_DIGITS);
    hex_encode(digits, bytes_at(hash, sizeof hash));
    return bytes_at(digits, HANDLE_DIGITS);
}

struct bytes mask_name(struct vault *vault, const struct hospital_key *hospital, struct bytes name,
                       struct arena *arena)
{
    return handle_of(&(struct masking){vault, hospital, arena}, name);
}

/* An entry stays though nothing is left of it, so that entries can be counted. */
static struct bytes mask_entries(const struct masking *masking, const struct field *group,
                                 struct bytes entries)
{
    struct bytes masked = BYTES_NONE;
    struct decoder in = decoder_of(entries);
    for (struct group_entry entry; group_next(group, &in, &entry);) {
        for (unsigned i = 0; i < group->member_count; i++) {
            enum disclosure disclosure = group->members[i].disclosure;
            if (disclosure == DISCLOSE_HANDLE && group_entry_has(&entry, i))
                entry.values[i].text = handle_of(masking, entry.values[i].text);
            else if (disclosure != DISCLOSE_VALUE)
                entry.present &= ~(1U << i);
        }
        masked = group_append(group, masked, &entry, masking->arena);
    }
    return masked;
}

OUT_OF_LINE void mask_record(struct vault *vault, const struct hospital_key *hospital,
                             struct record *record, struct arena *arena)
{
    struct masking masking = {vault, hospital, arena};
    struct field_set left = field_set_both(&record->present, &record->dataset->masked);
    for (unsigned number; field_set_take(&left, &number);) {
        const struct field *field = record->dataset->fields[number];
        union value *value = &record->values[number];
        if (field->disclosure == DISCLOSE_HANDLE)
            value->text = handle_of(&masking, value->text);
        else if (field->disclosure == DISCLOSE_MEMBERS)
            value->text = mask_entries(&masking, field, value->text);
        else
            field_set_remove(&record->present, number);
    }
}

static enum status explain_refusal(const struct field *field, struct error *err)
{
    return error_hint(err, field->identifying
                               ? "Name a patient by handle, and use age in place of the birth date."
                               : "It is text that someone typed, which could name a patient.");
}

enum status mask_check_field(const struct field *field, struct error *err)
{
    if (field->disclosure != DISCLOSE_NOTHING)
        return ST_OK;
    error_set(err, ST_FORBIDDEN, "an analyst may not use %s", field->name);
    return explain_refusal(field, err);
}

enum status mask_check_column(const struct dataset *dataset, const struct column *column,
                              struct error *err)
{
    if (!column->formula)
        return mask_check_field(column->field, err);
    /* A field may have been marked as identifying since the expression was made. */
    struct field_set inputs = field_set_both(&column->formula->inputs, &dataset->masked);
    for (unsigned number = 0; field_set_take(&inputs, &number);)
        if (mask_check_field(dataset->fields[number], err) != ST_OK)
            return err->status;
    return ST_OK;
}

enum status mask_check_member(const struct field *group, const struct field *member,
                              struct error *err)
{
    if (member->disclosure != DISCLOSE_NOTHING)
        return ST_OK;
    error_set(err, ST_FORBIDDEN, "an analyst may not use the %s in %s", member->name, group->name);
    return explain_refusal(member, err);
}

static enum status check_digits(const struct field *field, struct bytes text, bool is_whole,
                                struct error *err)
{
    bool could_match = !is_whole || text.len == HANDLE_DIGITS;
    for (size_t i = 0; i < text.len; i++)
        could_match &= text.data[i] && strchr("0123456789abcdef", text.data[i]);
    if (could_match)
        return ST_OK;
    error_set(err, ST_FORBIDDEN, "an analyst may give %s only as a handle", field->name);
    return error_hint(err, "Group by %s to list the handles.", field->name);
}

enum status mask_check_handle(const struct field *field, struct bytes text, struct error *err)
{
    return check_digits(field, text, true, err);
}

enum status mask_read_criterion(const struct rules *rules, const struct column *column,
                                const struct scan_condition *condition, struct arena *arena,
                                struct criterion *criterion, struct error *err)
{
    const struct field *field = column->field;
    for (size_t i = 0; condition->op == SCAN_CONTAINS && i < field->member_count; i++)
        if (field->members[i].type == TYPE_TEXT &&
            mask_check_member(field, &field->members[i], err) != ST_OK)
            return err->status;
    if (field->disclosure != DISCLOSE_HANDLE)
        return criterion_read(rules, column, condition, arena, criterion, err);

    struct field *plain = arena_alloc(arena, sizeof *plain); /* without the rules for a name */
    *plain = *field;
    plain->syntax = SYNTAX_FREE;
    plain->length_limit = MAX(field->length_limit, (size_t)HANDLE_DIGITS);
    if (criterion_read(rules, &(struct column){.field = plain}, condition, arena, criterion, err) !=
        ST_OK)
        return err->status;
    for (size_t i = 0; i < criterion->count; i++)
        if (check_digits(field, criterion->texts[i], criterion->kind == CRITERION_ANY_TEXT, err) !=
            ST_OK)
            return err->status;
    return ST_OK;
}
