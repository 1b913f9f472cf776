#include "schema/heading.h"

#include <ctype.h>

#include "base/text.h"
#include "schema/sheet_words.h"

enum { HEADING_LIMIT_BYTES = 400, PATH_STEP_LIMIT = 4, OTHER_ENTRY = 100 };

struct bytes heading_key(struct bytes text, struct arena *arena)
{
    struct bytes folded = text_search_key(text, arena);
    uint8_t *start = arena_alloc(arena, folded.len);
    uint8_t *at = start;
    while (folded.len) {
        const uint8_t *from = folded.data;
        uint32_t point = text_next(&folded);
        bool is_punctuation = point < 0x80 ? !isalnum((int)point) && !strchr("%+<>?", (int)point)
                                           : point == 0xb7 || (point >= 0x3001 && point <= 0x3011);
        if (!is_punctuation)
            at = bytes_put(at, bytes_at(from, (size_t)(folded.data - from)));
    }
    return bytes_at(start, (size_t)(at - start));
}

const struct term *terms_find(const struct terms *terms, struct bytes key)
{
    for (size_t i = 0; i < terms->count; i++)
        if (bytes_equal(terms->items[i].key, key))
            return &terms->items[i];
    return NULL;
}

static struct bytes join(struct bytes a, struct bytes b, struct arena *arena)
{
    uint8_t *both = arena_alloc(arena, a.len + b.len);
    bytes_put(bytes_put(both, a), b);
    return bytes_at(both, a.len + b.len);
}

static struct heading find_exact(const struct dataset *dataset, struct bytes key)
{
    const struct heading *found = map_find(&dataset->headings, key);
    for (const char *const *prefix = dataset->heading_prefixes; !found && *prefix; prefix++)
        if (bytes_starts_with(key, bytes_of(*prefix)))
            found = map_find(&dataset->headings, bytes_skip(key, strlen(*prefix)));
    return found ? *found : (struct heading){0};
}

/* One entry of a group: "药物名称2", "药物2名称", or "其他药物名称" for the form's last line. */
static struct heading find_numbered(const struct dataset *dataset, struct bytes key,
                                    struct arena *arena)
{
    unsigned entry = 0;
    size_t start = 0;
    while (start < key.len && !isdigit(key.data[start]))
        start++;
    size_t end = start;
    while (end < key.len && end < start + 2 && isdigit(key.data[end]))
        entry = entry * 10 + (unsigned)(key.data[end++] - '0');
    if (start == key.len && bytes_starts_with(key, bytes_of("其他"))) {
        start = 0;
        end = strlen("其他");
        entry = OTHER_ENTRY;
    }
    if (!entry)
        return (struct heading){0};

    struct bytes before = bytes_at(key.data, start);
    struct bytes after = bytes_skip(key, end);
    struct heading found = find_exact(dataset, join(before, after, arena));
    const struct field *group = find_exact(dataset, before).field;
    if (!found.kind && group) {
        found = find_exact(dataset, after);
        if (!found.kind)
            found = find_exact(dataset, join(bytes_of(group->name), after, arena));
        if (found.field != group)
            return (struct heading){0};
    }
    found.entry = entry;
    return found.field && found.field->type == TYPE_GROUP ? found : (struct heading){0};
}

static bool take_unit(struct heading *heading, struct bytes key)
{
    if (heading->kind != HEADING_VALUE)
        return false;
    heading->unit = terms_find(&(heading->member ? heading->member : heading->field)->units, key);
    return heading->unit != NULL;
}

static struct heading find_key(const struct dataset *dataset, struct bytes key, struct arena *arena)
{
    struct heading found = find_exact(dataset, key);
    if (!found.kind)
        found = find_numbered(dataset, key, arena);
    /* 本次血压 is 血压. */
    for (struct bytes rest = key; !found.kind && sheet_take_word("prefixes", &rest);) {
        found = find_exact(dataset, rest);
        if (found.kind != HEADING_VALUE ||
            (found.field->number < FIELD_FIRST_OWN && found.field->number != FIELD_ID_NUMBER))
            found = (struct heading){0};
    }
    for (size_t split = key.len; !found.kind && split-- > 1;) {
        found = find_exact(dataset, bytes_at(key.data, split));
        if (!take_unit(&found, bytes_skip(key, split)))
            found = (struct heading){0};
    }
    return found;
}

/* Splits "weight (kg)" at its first bracket. Both parts are keys. */
struct bracketed {
    struct bytes name, remark;
};

static struct bracketed split_at_bracket(struct bytes text, struct arena *arena)
{
    struct bytes rest = text;
    while (rest.len) {
        struct bytes name = bytes_at(text.data, text.len - rest.len);
        uint32_t point = text_next(&rest);
        if (point == '(' || point == '[' || point == 0xff08 || point == 0xff3b || point == 0x3010)
            return (struct bracketed){heading_key(name, arena), heading_key(rest, arena)};
    }
    return (struct bracketed){heading_key(text, arena), BYTES_NONE};
}

static struct heading find_with_remark(const struct dataset *dataset, struct bytes name,
                                       struct bytes remark, struct arena *arena)
{
    struct heading found = find_key(dataset, join(name, remark, arena), arena);
    if (found.kind || !remark.len)
        return found;
    found = find_key(dataset, join(remark, name, arena), arena);
    if (found.kind)
        return found;
    found = find_key(dataset, name, arena);
    if (take_unit(&found, remark) || find_exact(dataset, remark).kind == HEADING_PLAIN)
        return found;
    /* Beside a number, a remark that is not understood may be a unit. 姓名(家属) is not the name.
     */
    const struct field *field = found.member ? found.member : found.field;
    if ((field && field->type == TYPE_NUMBER) || sheet_word_within("other_owners", remark))
        return (struct heading){0};
    found.rank |= HEADING_RANK_PARTIAL;
    return found;
}

static bool is_neutral(struct bytes key)
{
    while (sheet_take_word("upper_headings", &key))
        continue;
    return !key.len;
}

bool heading_is_neutral(struct bytes upper, struct arena *arena)
{
    return is_neutral(heading_key(upper, arena));
}

/* Whether a field's heading above another says only what the columns are about, as 血压 does. */
static bool is_subject(const struct heading *above, struct bytes key, const struct heading *below)
{
    if (!above->field || !below->field)
        return false;
    if (above->field == below->field)
        return true;
    return below->field->number >= FIELD_FIRST_OWN && above->field->number >= FIELD_FIRST_OWN &&
           !sheet_word_within("other_owners", key);
}

static struct heading find_under(const struct dataset *dataset, struct bracketed upper,
                                 struct bracketed lower, struct arena *arena)
{
    if (sheet_word_within("other_owners", upper.remark) && lower.remark.len)
        return (struct heading){0};
    struct bytes remark = lower.remark.len ? lower.remark : upper.remark;
    bool is_under_neutral = is_neutral(upper.name);
    if (!lower.name.len || find_exact(dataset, lower.name).kind == HEADING_PLAIN)
        return find_with_remark(dataset, upper.name, remark, arena);
    struct heading found =
        find_with_remark(dataset, join(upper.name, lower.name, arena), remark, arena);
    if (!found.kind)
        found = find_with_remark(dataset, join(lower.name, upper.name, arena), remark, arena);
    if (!found.kind && is_neutral(lower.name) && !is_under_neutral)
        found = find_with_remark(dataset, upper.name, remark, arena);
    if (found.kind)
        return found;

    found = find_with_remark(dataset, lower.name, remark, arena);
    struct heading above = find_key(dataset, upper.name, arena);
    if (above.field && above.field->syntax == SYNTAX_NAME && found.field &&
        found.field->number == FIELD_NAME)
        return above;
    if (found.field && found.field == above.field && !found.entry)
        found.entry = above.entry;
    return is_under_neutral || is_subject(&above, upper.name, &found) ? found : (struct heading){0};
}

/* Tries each space as the step from an upper heading to a lower, past those that are neutral. */
static struct heading find_path(const struct dataset *dataset, struct bytes path,
                                struct arena *arena)
{
    struct bracketed whole = split_at_bracket(path, arena);
    struct heading found = find_with_remark(dataset, whole.name, whole.remark, arena);
    for (size_t at = 1, start = 0, steps = 0; at < path.len && steps < PATH_STEP_LIMIT; at++) {
        if (path.data[at] != ' ' || (found.kind && found.rank < HEADING_RANK_PARTIAL))
            continue;
        steps++;
        struct bytes upper = bytes_at(path.data + start, at - start);
        struct heading under = find_under(dataset, split_at_bracket(upper, arena),
                                          split_at_bracket(bytes_skip(path, at), arena), arena);
        if (under.kind)
            found = under;
        if (heading_is_neutral(upper, arena))
            start = at;
    }
    return found;
}

struct heading heading_find(const struct dataset *dataset, struct bytes upper, struct bytes text,
                            struct arena *arena)
{
    if (upper.len + text.len > HEADING_LIMIT_BYTES)
        return (struct heading){0};
    struct heading found = {0};
    if (upper.len && !bytes_equal(upper, text)) {
        found = find_under(dataset, split_at_bracket(upper, arena), split_at_bracket(text, arena),
                           arena);
        text = memchr(upper.data, ' ', upper.len)
                   ? join(join(upper, bytes_of(" "), arena), text, arena)
                   : BYTES_NONE;
    }
    if (!found.kind && text.len)
        found = find_path(dataset, text, arena);
    return found.kind == HEADING_PLAIN ? (struct heading){0} : found;
}
