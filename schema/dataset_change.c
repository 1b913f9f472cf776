/* Which changes to a dataset file leave stored records meaning what they meant. */
#include <stdlib.h>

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

/* Owned, and free to change. */
static json_t *tree_of(const struct dataset *dataset)
{
    struct arena arena = {0};
    json_t *tree = NULL;
    struct error impossible; /* it has been read once */
    if (json_parse(dataset->source, &arena, &tree, &impossible) != ST_OK)
        abort();
    tree = json_deep_copy(tree);
    arena_free(&arena);
    return tree;
}

static void add_to_list(json_t *file, const char *list, json_t *entry)
{
    if (!json_object_get(file, list))
        json_object_set_new(file, list, json_array());
    json_array_append(json_object_get(file, list), entry);
}

static json_t *find_section(const json_t *file, const json_t *name)
{
    const json_t *sections = json_object_get(file, "sections");
    for (size_t i = 0; i < json_array_size(sections); i++)
        if (json_equal(json_object_get(json_array_get(sections, i), "name"), name))
            return json_array_get(sections, i);
    return NULL;
}

/* Takes `file`, and makes it the dataset's if it can be read. */
static bool try_file(struct dataset **dataset, json_t *file, const json_t *common)
{
    char *text = mem_checked(json_dumps(file, JSON_INDENT(2)));
    struct dataset *grown = NULL;
    struct error clash;
    bool fits = dataset_read(bytes_of(text), common, &grown, &clash) == ST_OK;
    if (fits) {
        dataset_free(*dataset);
        *dataset = grown;
    }
    free(text);
    json_decref(file);
    return fits;
}

static bool try_field(struct dataset **dataset, json_t *field, const json_t *newer,
                      const json_t *common)
{
    json_t *file = tree_of(*dataset);
    add_to_list(file, "fields", field);
    const json_t *section = json_object_get(field, "section");
    if (!find_section(file, section) && find_section(newer, section))
        add_to_list(file, "sections", find_section(newer, section));
    json_t *tables = json_object();
    json_object_update(tables, json_object_get(newer, "code_tables"));
    json_object_update(tables, json_object_get(file, "code_tables"));
    json_object_set_new(file, "code_tables", tables);
    return try_file(dataset, file, common);
}

/* New codes go after those that the store added itself. */
static void try_codes(struct dataset **dataset, const struct field *newer_field,
                      const json_t *newer, const json_t *common)
{
    const char *id = newer_field->codes->id;
    const json_t *codes = json_object_get(json_object_get(newer, "code_tables"), id);
    for (size_t i = 0; i < json_array_size(codes); i++) {
        json_t *code = json_array_get(codes, i);
        const struct field *field = dataset_field(*dataset, bytes_of(newer_field->name));
        if (!field || !field->codes || strcmp(field->codes->id, id) != 0 ||
            field_code_position(field, json_string_value(json_object_get(code, "code"))) >= 0)
            continue;
        json_t *file = tree_of(*dataset);
        json_array_append(json_object_get(json_object_get(file, "code_tables"), id), code);
        try_file(dataset, file, common);
    }
}

void dataset_catch_up(struct dataset **dataset, const struct dataset *newer, const json_t *common)
{
    json_t *file = tree_of(newer);
    const json_t *fields = json_object_get(file, "fields");
    /* A field fits only after those that it is paired with. */
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < json_array_size(fields); i++) {
            json_t *field = json_array_get(fields, i);
            if (!(*dataset)->fields[json_integer_value(json_object_get(field, "number"))])
                grew |= try_field(dataset, field, file, common);
        }
    }
    for (size_t i = 0; i < newer->field_count; i++)
        if (newer->listed[i]->codes)
            try_codes(dataset, newer->listed[i], file, common);
    json_decref(file);
}
