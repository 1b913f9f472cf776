/* One field of a dataset file, and the headings that name it. */
#include <math.h>

#include "base/json_text.h"
#include "base/words.h"
#include "schema/dataset_file.h"
#include "schema/group.h"
#include "schema/heading.h"

enum { DEFAULT_LENGTH = 1000, LENGTH_LIMIT = 10000, CODES_LIMIT = 63, CODE_TABLE_LIMIT = 1000 };
#define MAGNITUDE_LIMIT 1e12

#define INVALID(reader, ...) error_set((reader)->err, ST_INVALID, __VA_ARGS__)

bool dataset_name_is_valid(const char *name)
{
    enum { NAME_MAX_BYTES = 40 };
    return words_is_name(name, NAME_MAX_BYTES);
}

enum status dataset_read_strings(const struct dataset_reader *reader, const json_t *list,
                                 const char *const **strings)
{
    size_t count = json_array_size(list);
    const char **items = arena_zeroed(&reader->dataset->arena, count + 1, sizeof *items);
    *strings = items;
    bool valid = !list || json_is_array(list);
    for (size_t i = 0; valid && i < count; i++) {
        items[i] = json_string_value(json_array_get(list, i));
        valid = items[i] != NULL;
    }
    return valid ? ST_OK : INVALID(reader, "a list of names must be an array of strings");
}

enum status dataset_read_terms(const struct dataset_reader *reader, const json_t *object,
                               const char *first, struct terms *terms)
{
    struct arena *arena = &reader->dataset->arena;
    if (object && !json_is_object(object))
        return INVALID(reader, "units and words must be objects");
    struct term *items = arena_zeroed(arena, json_object_size(object) + 1, sizeof *items);
    *terms = (struct terms){items, 0};
    if (first)
        items[terms->count++] = (struct term){heading_key(bytes_of(first), arena), MILLION, first};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, key, value)
    {
        if (!json_is_number(value) || fabs(json_number_value(value)) > MILLION)
            return INVALID(reader, "%s must stand for a number of at most a million", key);
        items[terms->count++] = (struct term){heading_key(bytes_of(key), arena),
                                              llround(json_number_value(value) * MILLION), key};
    }
    return ST_OK;
}

static struct bytes quoted(const char *before, struct bytes text, const char *after,
                           struct arena *arena)
{
    struct buffer out = {0};
    buffer_add_text(&out, before);
    json_text_string(&out, text);
    buffer_add_text(&out, after);
    uint8_t *padded = arena_zeroed(arena, 1, MAX(out.len, (size_t)PADDED_JSON_BYTES));
    struct bytes copy = bytes_at(memcpy(padded, out.data, out.len), out.len);
    buffer_free(&out);
    return copy;
}

static enum status add_spelling(const struct dataset_reader *reader, struct code_table *table,
                                const char *text)
{
    struct bytes key = heading_key(bytes_of(text), &reader->dataset->arena);
    struct term *items = (struct term *)table->spellings.items;
    const struct term *taken = terms_find(&table->spellings, key);
    if (!key.len || (taken && taken->number != (int64_t)table->count))
        return INVALID(reader, "in code table %s, \"%s\" does not name one code", table->id, text);
    if (!taken)
        items[table->spellings.count++] = (struct term){key, (int64_t)table->count, text};
    return ST_OK;
}

static enum status read_code(const struct dataset_reader *reader, json_t *definition,
                             struct code_table *table, struct code *code)
{
    const char *texts[LABELS_COUNT] = {0};
    json_t *alias_list = NULL;
    int alone = 0;
    json_error_t problem;
    if (json_unpack_ex(definition, &problem, JSON_STRICT, "{s:s s:s s:s s?o s?b}", "code",
                       &texts[LABELS_NONE], "zh", &texts[LABELS_ZH], "en", &texts[LABELS_EN],
                       "aliases", &alias_list, "alone", &alone))
        return INVALID(reader, "in code table %s: %s", table->id, problem.text);
    code->alone = alone;

    const char *const *aliases = NULL;
    enum status st = dataset_read_strings(reader, alias_list, &aliases);
    for (size_t i = 0; st == ST_OK && i < LABELS_COUNT; i++) {
        code->text[i] = bytes_of(texts[i]);
        code->json[i] = quoted("", code->text[i], "", &reader->dataset->arena);
        st = strchr(texts[i], ';') ? INVALID(reader, "a code or label cannot hold a semicolon")
                                   : add_spelling(reader, table, texts[i]);
    }
    for (; st == ST_OK && *aliases; aliases++)
        st = add_spelling(reader, table, *aliases);
    const char *digit = texts[LABELS_NONE];
    if (digit[0] >= '0' && digit[0] <= '9' && !digit[1])
        table->by_digit[digit[0] - '0'] = (int16_t)table->count;
    return st;
}

static enum status read_code_table(const struct dataset_reader *reader, const char *id,
                                   struct field *field)
{
    const json_t *list = json_object_get(json_object_get(reader->file, "code_tables"), id);
    if (!list)
        list = json_object_get(json_object_get(reader->common, "code_tables"), id);
    size_t count = json_array_size(list);
    size_t limit = field->type == TYPE_CODES ? CODES_LIMIT : CODE_TABLE_LIMIT;
    if (!count || count > limit)
        return INVALID(reader, "\"codes\" must name a table of 1 to %zu codes", limit);

    struct arena *arena = &reader->dataset->arena;
    struct code *codes = arena_zeroed(arena, count, sizeof *codes);
    struct code_table *table = arena_zeroed(arena, 1, sizeof *table);
    size_t spellings = count * LABELS_COUNT;
    for (size_t i = 0; i < count; i++)
        spellings += json_array_size(json_object_get(json_array_get(list, i), "aliases"));
    *table = (struct code_table){.id = id, .codes = codes};
    table->spellings.items = arena_zeroed(arena, spellings, sizeof(struct term));
    memset(table->by_digit, -1, sizeof table->by_digit);
    field->codes = table;

    enum status st = ST_OK;
    for (; st == ST_OK && table->count < count; table->count++)
        st = read_code(reader, json_array_get(list, table->count), table, &codes[table->count]);
    return st;
}

static enum status find_unit(const struct dataset_reader *reader, const struct field *field,
                             const char *name, const struct term **unit)
{
    if (!name)
        return ST_OK;
    *unit = terms_find(&field->units, heading_key(bytes_of(name), &reader->dataset->arena));
    return *unit ? ST_OK : INVALID(reader, "%s is not one of its units", name);
}

static enum status read_number(const struct dataset_reader *reader, const struct field_keys *keys,
                               struct field *field)
{
    if (keys->decimals < 0 || keys->decimals > DECIMALS_LIMIT)
        return INVALID(reader, "\"decimals\" must be from 0 to %d", DECIMALS_LIMIT);
    if (!(keys->min <= keys->max && keys->min > -MAGNITUDE_LIMIT && keys->max < MAGNITUDE_LIMIT))
        return INVALID(reader, "a number needs a \"min\" and a \"max\" of at most 12 digits");
    field->decimals = (unsigned)keys->decimals;
    field->min = llround(keys->min * pow(10, keys->decimals));
    field->max = llround(keys->max * pow(10, keys->decimals));
    enum status st = dataset_read_terms(reader, keys->units, keys->unit, &field->units);
    if (st == ST_OK)
        st = dataset_read_terms(reader, keys->words, NULL, &field->words);
    if (st == ST_OK)
        st = find_unit(reader, field, keys->small_unit, &field->small_unit);
    return st == ST_OK ? find_unit(reader, field, keys->mistaken_unit, &field->mistaken_unit) : st;
}

/* Keys that `definition` lacks keep the values that they had. */
static enum status unpack(const struct dataset_reader *reader, const json_t *definition,
                          struct field_keys *k)
{
    json_error_t problem;
    if (json_unpack_ex(
            (json_t *)definition, &problem, JSON_STRICT,
            "{s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s s?s"
            " s?i s?i s?i s?b s?b s?b s?b s?b s?b s?F s?F s?o s?o s?o s?o s?o s?o s?o}",
            "use", &k->use, "name", &k->name, "zh", &k->zh, "en", &k->en, "type", &k->type,
            "element", &k->element, "section", &k->section, "unit", &k->unit, "codes", &k->codes,
            "syntax", &k->syntax, "small_unit", &k->small_unit, "mistaken_unit", &k->mistaken_unit,
            "pair", &k->pair, "followed_by", &k->followed_by, "exceeds", &k->exceeds, "number",
            &k->number, "decimals", &k->decimals, "length", &k->length, "required", &k->required,
            "sealed", &k->sealed, "identifying", &k->identifying, "zero_is_missing",
            &k->zero_is_missing, "one_means_no", &k->one_means_no, "not_before_time",
            &k->not_before_time, "min", &k->min, "max", &k->max, "aliases", &k->aliases,
            "joint_aliases", &k->joint_aliases, "weak_aliases", &k->weak_aliases, "usage_aliases",
            &k->usage_aliases, "units", &k->units, "words", &k->words, "members", &k->members))
        return INVALID(reader, "%s", problem.text);
    return ST_OK;
}

static enum status gather_keys(const struct dataset_reader *reader, const json_t *definition,
                               const json_t *overlay, struct field_keys *keys)
{
    *keys = (struct field_keys){.syntax = "free", .length = DEFAULT_LENGTH, .min = NAN, .max = NAN};
    struct bytes use = json_bytes(json_object_get(definition, "use"));
    const json_t *shared = json_object_get(reader->common, "shared_fields");
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < json_array_size(shared); i++)
        if (bytes_equal(json_bytes(json_object_get(json_array_get(shared, i), "name")), use))
            st = unpack(reader, json_array_get(shared, i), keys);
    if (use.len && !keys->name)
        return INVALID(reader, "there is no shared field %.*s", BYTES_ARGS(use));
    if (st == ST_OK)
        st = unpack(reader, definition, keys);
    return st == ST_OK && overlay ? unpack(reader, overlay, keys) : st;
}

static int position_of(const char *name, const char *const *names, int count)
{
    for (int i = 0; name && i < count; i++)
        if (!strcmp(name, names[i]))
            return i;
    return -1;
}

static enum status read_definition(const struct dataset_reader *reader,
                                   const struct field_keys *keys, struct field *field)
{
    static const char *const syntaxes[] = {"free", "name", "identifier", "drugs"};
    int type = position_of(keys->type, field_type_names, TYPE_EXTRA + 1);
    int syntax = position_of(keys->syntax, syntaxes, COUNT_OF(syntaxes));
    if (!dataset_name_is_valid(keys->name))
        return INVALID(reader, "a name is up to 40 lower-case letters, digits and underscores");
    if (!keys->zh || !keys->en)
        return INVALID(reader, "it needs the labels \"zh\" and \"en\"");
    if (type < 0)
        return INVALID(reader,
                       "\"type\" must be text, number, boolean, date, code, codes or group");
    if (syntax < 0 || (syntax && type != (syntax == SYNTAX_DRUGS ? TYPE_GROUP : TYPE_TEXT)))
        return INVALID(reader, "\"syntax\" must be name or identifier for text, drugs for a group");
    if (keys->length < 1 || keys->length > LENGTH_LIMIT)
        return INVALID(reader, "\"length\" must be from 1 to %d", LENGTH_LIMIT);

    *field = (struct field){
        .name = keys->name,
        .number = (unsigned)keys->number,
        .type = (enum field_type)type,
        .label_zh = keys->zh,
        .label_en = keys->en,
        .element = keys->element,
        .section = keys->section,
        .required = keys->required,
        .sealed = keys->sealed,
        .identifying = keys->sealed || keys->identifying,
        .unit = keys->unit,
        .length_limit = (size_t)keys->length,
        .syntax = (enum field_syntax)syntax,
        .zero_is_missing = keys->zero_is_missing,
        .one_means_no = keys->one_means_no,
        .not_before_time = keys->not_before_time && type == TYPE_DATE,
        .json_key = quoted(",", bytes_of(keys->name), ":", &reader->dataset->arena),
    };
    enum status st = dataset_read_strings(reader, keys->aliases, &field->aliases);
    if (st == ST_OK && type == TYPE_NUMBER)
        st = read_number(reader, keys, field);
    if (st == ST_OK && (type == TYPE_CODE || type == TYPE_CODES))
        st = read_code_table(reader, keys->codes ? keys->codes : "", field);
    return st;
}

/* A label that two fields share names neither, unless it is the very name of one. */
static void add_heading(const struct dataset_reader *reader, const char *text,
                        struct heading heading)
{
    struct dataset *dataset = reader->dataset;
    struct bytes key = heading_key(bytes_of(text), &dataset->arena);
    if (!key.len)
        return;
    struct heading *slot = map_add(&dataset->headings, key, NULL);
    if (!slot->kind || (slot->field == heading.field && slot->member == heading.member))
        *slot = heading;
    else if (heading.kind != HEADING_TICK)
        *slot = slot->kind == HEADING_TICK ? heading : (struct heading){.kind = HEADING_AMBIGUOUS};
}

static enum status add_headings(const struct dataset_reader *reader, const struct field_keys *keys,
                                const struct field *field, const struct field *member)
{
    struct heading heading = {.kind = HEADING_VALUE, .field = field, .member = member};
    struct arena *arena = &reader->dataset->arena;
    add_heading(reader,
                member ? arena_printf(arena, "%s.%s", field->name, member->name) : keys->name,
                heading);
    add_heading(reader, keys->zh, heading);
    add_heading(reader, keys->en, heading);
    for (const char *const *alias = (member ? member : field)->aliases; *alias; alias++)
        add_heading(reader, *alias, heading);

    const char *const *aliases = NULL;
    enum status st = dataset_read_strings(reader, keys->joint_aliases, &aliases);
    for (; st == ST_OK && *aliases; aliases++)
        add_heading(reader, *aliases,
                    (struct heading){HEADING_VALUE, field, member, .is_joint = true});
    if (st == ST_OK)
        st = dataset_read_strings(reader, keys->weak_aliases, &aliases);
    for (; st == ST_OK && *aliases; aliases++) {
        heading.rank++;
        add_heading(reader, *aliases, heading);
    }
    if (st == ST_OK)
        st = dataset_read_strings(reader, keys->usage_aliases, &aliases);
    for (; st == ST_OK && field->syntax == SYNTAX_DRUGS && *aliases; aliases++)
        add_heading(reader, *aliases, (struct heading){.kind = HEADING_USAGE, .field = field});

    const struct terms *spellings = field->type == TYPE_CODES ? &field->codes->spellings : NULL;
    for (size_t i = 0; spellings && i < spellings->count; i++) {
        const struct term *term = &spellings->items[i];
        heading = (struct heading){HEADING_TICK, field, .code = (size_t)term->number};
        /* Digits and short words such as "none" are too common to be taken for headings. */
        if (term->key.len > strlen("none"))
            add_heading(reader, arena_text(arena, term->key), heading);
    }
    return st;
}

/* A group's members must have theirs already. */
static enum disclosure disclosure_of(const struct field *field)
{
    if (field->identifying)
        return DISCLOSE_NOTHING;
    for (size_t i = 0; i < field->member_count; i++)
        if (field->members[i].disclosure != DISCLOSE_VALUE)
            return DISCLOSE_MEMBERS;
    if (field->type == TYPE_GROUP || !field_holds_text(field))
        return DISCLOSE_VALUE;
    return field->syntax == SYNTAX_NAME ? DISCLOSE_HANDLE : DISCLOSE_NOTHING;
}

static enum status read_members(const struct dataset_reader *reader, const json_t *list,
                                struct field *group)
{
    size_t count = json_array_size(list);
    if (!count || count > GROUP_MEMBER_LIMIT)
        return INVALID(reader, "a group needs 1 to %d members", GROUP_MEMBER_LIMIT);
    struct field *members = arena_zeroed(&reader->dataset->arena, count, sizeof *members);
    group->members = members;
    for (unsigned i = 0; i < count; i++) {
        struct field_keys keys;
        enum status st = gather_keys(reader, json_array_get(list, i), NULL, &keys);
        if (st == ST_OK)
            st = read_definition(reader, &keys, &members[i]);
        if (st == ST_OK &&
            (members[i].type > TYPE_CODE || field_member(group, bytes_of(keys.name))))
            st = INVALID(reader, "a member needs a name of its own, and holds one value");
        if (st == ST_OK && keys.sealed && !group->sealed)
            st = INVALID(reader, "a group is sealed whole or not at all");
        if (st == ST_OK)
            st = add_headings(reader, &keys, group, &members[i]);
        if (st != ST_OK)
            return error_prefix(reader->err, "member %u", i + 1);
        members[i].number = i;
        members[i].sealed = group->sealed;
        members[i].identifying |= group->identifying;
        members[i].disclosure = disclosure_of(&members[i]);
        group->member_count++;
    }
    if (group->syntax == SYNTAX_DRUGS &&
        (count < 3 || members[0].type != TYPE_TEXT || members[1].type != TYPE_NUMBER ||
         members[1].decimals || members[2].type != TYPE_TEXT))
        return INVALID(reader, "drugs start with a name, a whole number of times and a dose");
    return ST_OK;
}

enum status field_read(const struct dataset_reader *reader, const json_t *definition,
                       const json_t *overlay, struct field_keys *keys, struct field *field)
{
    enum status st = gather_keys(reader, definition, overlay, keys);
    if (st == ST_OK)
        st = read_definition(reader, keys, field);
    if (st == ST_OK && field->type == TYPE_GROUP)
        st = read_members(reader, keys->members, field);
    if (st != ST_OK)
        return st;
    /* A hospital's code or name is the register's, and every figure is given by it. */
    field->disclosure = field->number == FIELD_HOSPITAL ? DISCLOSE_VALUE : disclosure_of(field);
    return add_headings(reader, keys, field, NULL);
}
