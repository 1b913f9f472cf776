/* Which changes to a dataset file leave stored records meaning what they meant. */
#include "schema/dataset_file.h"

static bool codes_are_kept(const struct code_table *old, const struct code_table *new)
{
    if (new->count < old->count)
        return false;
    for (size_t i = 0; i < old->count; i++)
        for (size_t form = 0; form < LABELS_COUNT; form++)
            if (!bytes_equal(old->codes[i].text[form], new->codes[i].text[form]))
                return false;
    return true;
}

/* NULL if the change is harmless. Either field may be absent. */
static const char *harm(const struct field *old, const struct field *new)
{
    if (new &&new->required && !(old && old->required))
        return "become required";
    if (!old)
        return NULL;
    if (!new || strcmp(old->name, new->name) != 0)
        return "be removed, renamed or renumbered";
    if (old->type != new->type || old->syntax != new->syntax)
        return "change its type or syntax";
    if (old->decimals != new->decimals || !bytes_equal(bytes_of(old->unit), bytes_of(new->unit)))
        return "change its unit or decimals";
    if (old->sealed != new->sealed || (old->identifying && !new->identifying))
        return "change whether it is sealed or identifying";
    if (new->min > old->min || new->max < old->max || new->length_limit < old->length_limit ||
        (new->zero_is_missing && !old->zero_is_missing))
        return "narrow its range or length";
    if (old->codes && !codes_are_kept(old->codes, new->codes))
        return "remove, reorder or relabel its codes";
    const char *found = NULL;
    for (size_t i = 0; !found && i < MAX(old->member_count, new->member_count); i++)
        found = harm(i < old->member_count ? &old->members[i] : NULL,
                     i < new->member_count ? &new->members[i] : NULL);
    return found;
}

enum status dataset_check_change(const struct dataset *old, const struct dataset *new,
                                 struct error *err)
{
    if (old->number != new->number || strcmp(old->name, new->name) != 0) {
        error_set(err, ST_CONFLICT, "item %s has the number %u, and neither can change", old->name,
                  old->number);
        return error_hint(err, "Give a new item a name and a number of its own.");
    }
    for (unsigned number = 0; number < FIELD_LIMIT; number++) {
        const struct field *field = old->fields[number];
        const char *change = harm(field, new->fields[number]);
        if (!change)
            continue;
        error_set(err, ST_CONFLICT, "field %s cannot %s: stored records would be misread",
                  (field ? field : new->fields[number])->name, change);
        return error_hint(err, "Add an optional field under a new number. Add codes and members at "
                               "the end of their lists.");
    }
    return ST_OK;
}
