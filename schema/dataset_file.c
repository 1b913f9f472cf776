#include "schema/dataset_file.h"

#include <stdlib.h>

#include "schema/heading.h"

enum { DATASET_FORMAT = 1 };

#define INVALID(reader, ...) error_set((reader)->err, ST_INVALID, __VA_ARGS__)

static struct terms read_words(const json_t *list, bool as_keys, struct arena *arena)
{
    struct term *items = arena_zeroed(arena, json_array_size(list), sizeof *items);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct bytes word = json_bytes(json_array_get(list, i));
        items[i].key = as_keys ? heading_key(word, arena) : word;
    }
    return (struct terms){items, json_array_size(list)};
}

static void add_general_headings(struct dataset *dataset, const json_t *list,
                                 enum heading_kind kind)
{
    struct terms words = read_words(list, true, &dataset->arena);
    for (size_t i = 0; i < words.count; i++) {
        struct heading *slot = map_add(&dataset->headings, words.items[i].key, NULL);
        if (!slot->kind)
            slot->kind = kind;
    }
}

static void note_starts(struct vocabulary *vocabulary, const struct terms *words)
{
    for (size_t i = 0; i < words->count; i++) {
        struct bytes word = words->items[i].key;
        vocabulary->missing_starts[word.data[0]] |= (uint64_t)1 << (word.data[word.len - 1] & 63);
    }
}

static enum status read_vocabulary(const struct dataset_reader *reader)
{
    struct dataset *dataset = reader->dataset;
    struct arena *arena = &dataset->arena;
    const json_t *words = json_object_get(reader->common, "vocabulary");
    struct vocabulary *vocabulary = arena_zeroed(arena, 1, sizeof *vocabulary);
    vocabulary->missing = read_words(json_object_get(words, "missing"), false, arena);
    vocabulary->missing_unless_free_text =
        read_words(json_object_get(words, "missing_unless_free_text"), false, arena);
    note_starts(vocabulary, &vocabulary->missing);
    note_starts(vocabulary, &vocabulary->missing_unless_free_text);
    vocabulary->yes = read_words(json_object_get(words, "yes"), true, arena);
    vocabulary->no = read_words(json_object_get(words, "no"), true, arena);
    vocabulary->live_marks = read_words(json_object_get(words, "live_marks"), false, arena);
    vocabulary->mark_affixes = read_words(json_object_get(words, "mark_affixes"), false, arena);
    vocabulary->number_remarks = read_words(json_object_get(words, "number_remarks"), false, arena);
    vocabulary->vague_amounts = read_words(json_object_get(words, "vague_amounts"), false, arena);
    vocabulary->no_drug = read_words(json_object_get(words, "no_drug"), false, arena);
    vocabulary->complaints = read_words(json_object_get(words, "complaints"), false, arena);
    vocabulary->denials = read_words(json_object_get(words, "denials"), false, arena);
    dataset->vocabulary = vocabulary;
    add_general_headings(dataset, json_object_get(words, "ambiguous_headings"), HEADING_AMBIGUOUS);
    add_general_headings(dataset, json_object_get(words, "zone_headings"), HEADING_ZONE);
    add_general_headings(dataset, json_object_get(words, "plain_headings"), HEADING_PLAIN);
    return dataset_read_terms(reader, json_object_get(words, "zones"), NULL, &vocabulary->zones);
}

static enum record_part part_of(const struct field *field)
{
    if (field->number == FIELD_EXTRA)
        return PART_EXTRA;
    if (field->number < FIELD_EXTRA)
        return PART_IDENTITY;
    return field->sealed ? PART_NOTES : PART_BODY;
}

static uint64_t largest_stored(const struct field *field)
{
    if (field->type == TYPE_CODE)
        return field->codes->count - 1;
    if (field->type == TYPE_CODES)
        return ((uint64_t)1 << field->codes->count) - 1;
    return UINT64_MAX;
}

static void enter_field(struct dataset *dataset, const struct field *field)
{
    unsigned number = field->number;
    dataset->fields[number] = field;
    *(const struct field **)map_add(&dataset->by_name, bytes_of(field->name), NULL) = field;
    dataset->largest_stored[number] = largest_stored(field);
    field_set_add(&dataset->all, number);
    if (number > FIELD_TIME)
        field_set_add(&dataset->parts[part_of(field)], number);
    if (field->required)
        field_set_add(&dataset->required, number);
    if (field->disclosure != DISCLOSE_NOTHING)
        field_set_add(&dataset->anonymous, number);
    if (field->disclosure != DISCLOSE_VALUE)
        field_set_add(&dataset->masked, number);
    if (field_holds_text(field))
        field_set_add(&dataset->texts, number);
    if (field->type == TYPE_DATE)
        field_set_add(&dataset->dates, number);
}

static enum status check_own_field(const struct dataset_reader *reader, const struct field *field)
{
    static const char *const reserved[] = {"id", "patient", "version", "age", "from", "to"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (!strcmp(field->name, reserved[i]))
            return INVALID(reader, "that name is reserved");
    if (field->number < FIELD_FIRST_OWN || field->number >= FIELD_LIMIT)
        return INVALID(reader, "\"number\" must be from %d to %d", FIELD_FIRST_OWN,
                       FIELD_LIMIT - 1);
    if (reader->dataset->fields[field->number] ||
        dataset_field(reader->dataset, bytes_of(field->name)))
        return INVALID(reader, "another field has the same number or name");
    if (field->type > TYPE_GROUP)
        return INVALID(reader, "that type belongs to a common field");
    return ST_OK;
}

/* An item may call a common field by names of its own, but every item stores it the same way. */
static enum status check_overlays(const struct dataset_reader *reader, json_t *overlays)
{
    const char *name = NULL;
    json_t *overlay = NULL;
    json_object_foreach(overlays, name, overlay)
    {
        json_error_t problem;
        if (json_unpack_ex(overlay, &problem, JSON_STRICT | JSON_VALIDATE_ONLY,
                           "{s?s s?s s?s s?o s?o}", "zh", "en", "element", "aliases",
                           "weak_aliases"))
            return INVALID(reader, "common field %s: %s", name, problem.text);
    }
    return ST_OK;
}

static enum status find_link(const struct dataset_reader *reader, const struct field *field,
                             const char *name, bool same_scale, const struct field **link)
{
    if (!name)
        return ST_OK;
    *link = dataset_field(reader->dataset, bytes_of(name));
    if (!*link || *link == field || (*link)->number < FIELD_FIRST_OWN ||
        (*link)->type > TYPE_CODE || field->type > TYPE_CODE ||
        (same_scale && ((*link)->type != field->type || (*link)->decimals != field->decimals ||
                        field->type == TYPE_TEXT)))
        return INVALID(reader, "field %s: %s is not a field that it can go with", field->name,
                       name);
    return ST_OK;
}

static enum status link_field(const struct dataset_reader *reader, const struct field_keys *keys,
                              struct field *field)
{
    /* A shared field may be used without the fields that usually come with it. */
    const char *names[] = {keys->pair, keys->exceeds, keys->followed_by};
    const struct field **links[] = {&field->pair, &field->exceeds, &field->followed_by};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < COUNT_OF(names); i++)
        if (!keys->use || dataset_field(reader->dataset, bytes_of(names[i])))
            st = find_link(reader, field, names[i], links[i] != &field->followed_by, links[i]);
    if (field->exceeds || field->not_before_time || field->type == TYPE_CODES)
        field_set_add(&reader->dataset->compared, field->number);
    return st;
}

static enum status read_fields(const struct dataset_reader *reader, const json_t *own,
                               const json_t *overlays)
{
    struct dataset *dataset = reader->dataset;
    const json_t *common = json_object_get(reader->common, "fields");
    size_t common_count = json_array_size(common);
    size_t count = common_count + json_array_size(own);
    if (count == common_count || json_array_size(own) > FIELD_LIMIT - FIELD_FIRST_OWN)
        return INVALID(reader, "\"fields\" must list 1 to %d fields",
                       FIELD_LIMIT - FIELD_FIRST_OWN);
    struct field *fields = arena_zeroed(&dataset->arena, count, sizeof *fields);
    const struct field **listed = arena_zeroed(&dataset->arena, count, sizeof(struct field *));
    struct field_keys *keys = arena_zeroed(&dataset->arena, count, sizeof *keys);
    dataset->listed = listed;

    for (size_t i = 0; i < count; i++) {
        bool is_own = i >= common_count;
        const json_t *definition =
            is_own ? json_array_get(own, i - common_count) : json_array_get(common, i);
        const char *name = json_string_value(json_object_get(definition, "name"));
        const json_t *overlay = is_own ? NULL : json_object_get(overlays, name);
        enum status st = field_read(reader, definition, overlay, &keys[i], &fields[i]);
        if (st == ST_OK && is_own)
            st = check_own_field(reader, &fields[i]);
        if (st != ST_OK)
            return error_prefix(reader->err, "field %s", keys[i].name ? keys[i].name : "(no name)");
        enter_field(dataset, &fields[i]);
        listed[dataset->field_count++] = &fields[i];
    }
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < count; i++) {
        st = link_field(reader, &keys[i], &fields[i]);
        struct bytes key = heading_key(bytes_of(fields[i].name), &dataset->arena);
        *(struct heading *)map_add(&dataset->headings, key, NULL) =
            (struct heading){.kind = HEADING_VALUE, .field = &fields[i]};
    }
    return st;
}

static bool section_is_used(const struct dataset *dataset, const char *name)
{
    for (size_t i = 0; i < dataset->field_count; i++)
        if (dataset->listed[i]->section && !strcmp(dataset->listed[i]->section, name))
            return true;
    return false;
}

static enum status read_sections(const struct dataset_reader *reader, const json_t *own)
{
    struct dataset *dataset = reader->dataset;
    const json_t *common = json_object_get(reader->common, "sections");
    size_t common_count = json_array_size(common);
    size_t count = common_count + json_array_size(own);
    struct section *sections = arena_zeroed(&dataset->arena, count, sizeof *sections);
    dataset->sections = sections;
    for (size_t i = 0; i < count; i++) {
        struct section *section = &sections[dataset->section_count];
        json_error_t problem;
        if (json_unpack_ex(i < common_count ? json_array_get(common, i)
                                            : json_array_get(own, i - common_count),
                           &problem, JSON_STRICT, "{s:s s:s s:s}", "name", &section->name, "zh",
                           &section->label_zh, "en", &section->label_en))
            return INVALID(reader, "sections: %s", problem.text);
        dataset->section_count += section_is_used(dataset, section->name);
    }
    for (size_t i = 0; i < dataset->field_count; i++) {
        const struct field *field = dataset->listed[i];
        bool known = !field->section;
        for (size_t j = 0; !known && j < dataset->section_count; j++)
            known = !strcmp(sections[j].name, field->section);
        if (!known)
            return INVALID(reader, "field %s: there is no section %s", field->name, field->section);
    }
    return ST_OK;
}

static enum status read_needs(const struct dataset_reader *reader, const json_t *list)
{
    const char *const *names = NULL;
    enum status st = dataset_read_strings(reader, list, &names);
    for (; st == ST_OK && *names; names++) {
        const struct field *field = dataset_field(reader->dataset, bytes_of(*names));
        if (!field)
            return INVALID(reader, "needs_one_of: there is no field %s", *names);
        field_set_add(&reader->dataset->needs_one_of, field->number);
    }
    return st;
}

static enum status read_dataset(const struct dataset_reader *reader)
{
    struct dataset *dataset = reader->dataset;
    if (json_integer_value(json_object_get(reader->file, "format")) > DATASET_FORMAT)
        return INVALID(reader, "its format is newer than this program's, %d", DATASET_FORMAT);
    int format = 0, number = 0, device_clock = 0;
    const char *on_conflict = "reject";
    json_t *fields = NULL, *overlays = NULL, *sections = NULL;
    json_t *prefixes = NULL, *needs = NULL, *tables = NULL;
    json_error_t problem;
    if (json_unpack_ex((json_t *)reader->file, &problem, JSON_STRICT,
                       "{s:i s:s s:i s:s s:s s?s s?b s:o s?o s?o s?o s?o s?o}", "format", &format,
                       "name", &dataset->name, "number", &number, "zh", &dataset->label_zh, "en",
                       &dataset->label_en, "on_conflict", &on_conflict, "device_clock",
                       &device_clock, "fields", &fields, "common", &overlays, "sections", &sections,
                       "heading_prefixes", &prefixes, "needs_one_of", &needs, "code_tables",
                       &tables))
        return INVALID(reader, "%s", problem.text);
    if (!dataset_name_is_valid(dataset->name) || !strcmp(dataset->name, "patients"))
        return INVALID(reader, "\"name\" must be up to 40 lower-case letters, digits and "
                               "underscores, and not \"patients\"");
    if (number < 1 || number >= DATASET_LIMIT)
        return INVALID(reader, "\"number\" must be from 1 to %d", DATASET_LIMIT - 1);
    dataset->number = (uint16_t)number;
    dataset->device_clock = device_clock;
    dataset->keeps_conflicts = !strcmp(on_conflict, "keep");
    if (!dataset->keeps_conflicts && strcmp(on_conflict, "reject") != 0)
        return INVALID(reader, "\"on_conflict\" must be reject or keep");

    enum status st = check_overlays(reader, overlays);
    if (st == ST_OK)
        st = read_fields(reader, fields, overlays);
    if (st == ST_OK)
        st = read_sections(reader, sections);
    if (st == ST_OK)
        st = read_needs(reader, needs);
    if (st == ST_OK)
        st = dataset_read_strings(reader, prefixes, &dataset->heading_prefixes);
    return st == ST_OK ? read_vocabulary(reader) : st;
}

enum status dataset_read(struct bytes file, const json_t *common, struct dataset **dataset,
                         struct error *err)
{
    if (file.len > DATASET_FILE_LIMIT_BYTES)
        return error_set(err, ST_TOO_LARGE, "a dataset file may hold at most %d bytes",
                         DATASET_FILE_LIMIT_BYTES);
    struct dataset *read = mem_zeroed(1, sizeof *read);
    read->by_name.value_size = sizeof(struct field *);
    read->headings.value_size = sizeof(struct heading);
    read->source = arena_copy(&read->arena, file);
    json_t *tree = NULL;
    enum status st = json_parse(file, &read->arena, &tree, err);
    if (st == ST_OK)
        st = read_dataset(&(struct dataset_reader){read, tree, common, err});
    if (st != ST_OK) {
        dataset_free(read);
        return error_prefix(err, "dataset file");
    }
    *dataset = read;
    return ST_OK;
}

void dataset_free(struct dataset *dataset)
{
    if (!dataset)
        return;
    map_free(&dataset->by_name);
    map_free(&dataset->headings);
    arena_free(&dataset->arena);
    free(dataset);
}
