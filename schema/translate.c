#include "schema/translate.h"

#include <ctype.h>

#include "base/json_text.h"
#include "base/text.h"
#include "base/words.h"
#include "schema/json.h"
#include "schema/tabular.h"

enum { DEPTH_MAX = 16 };

static const struct field *find_field(const struct dataset *item, struct bytes name)
{
    const uint8_t *dot = memchr(name.data, '.', name.len);
    size_t len = dot ? (size_t)(dot - name.data) : name.len;
    const struct field *field = dataset_field(item, bytes_at(name.data, len));
    return field && dot ? field_member(field, bytes_skip(name, len + 1)) : field;
}

/* A message does not say its item, so the first that has the field gives the label. Each item has a
 * label of its own for `time`, which therefore goes by the catalogue's word. */
static const char *find_label(const void *schema, struct bytes name)
{
    if (bytes_is(name, "time"))
        return message_word(name);
    for (const struct dataset *item = NULL; name.len && (item = schema_next(schema, item));) {
        const struct field *field = find_field(item, name);
        if (field)
            return field->label_zh;
    }
    return NULL;
}

struct field_labels translate_labels(const struct schema *schema)
{
    return (struct field_labels){find_label, schema};
}

static bool is_listed(const char *members, struct bytes parent, struct bytes name)
{
    for (struct bytes word; words_next(&members, &word);)
        if (word.len == parent.len + 1 + name.len && word.data[parent.len] == '.' &&
            bytes_starts_with(word, parent) && bytes_equal(bytes_skip(word, parent.len + 1), name))
            return true;
    return false;
}

/* The string that `json` starts with, and its quotes. */
static struct bytes string_at(struct bytes json)
{
    size_t len = 1;
    while (len < json.len && json.data[len] != '"')
        len += 1 + (json.data[len] == '\\');
    return bytes_at(json.data, MIN(len + 1, json.len));
}

static bool is_name(struct bytes after)
{
    while (after.len && isspace(*after.data))
        after = bytes_skip(after, 1);
    return after.len && *after.data == ':';
}

static void add_translated(struct buffer *out, struct bytes string, bool is_list,
                           const struct schema *schema)
{
    json_t *english = json_loadb((const char *)string.data, string.len, JSON_DECODE_ANY, NULL);
    struct field_labels labels = translate_labels(schema);
    struct buffer chinese = {0};
    (is_list ? message_translate_list : message_translate)(&chinese, json_bytes(english), &labels);
    if (chinese.len)
        json_text_string(out, text_valid_start(buffer_bytes(&chinese)));
    else
        buffer_add(out, string);
    buffer_free(&chinese);
    json_decref(english);
}

/* Where a reading of JSON text stands. */
struct json_position {
    struct bytes parents[DEPTH_MAX]; /* of each open object or list */
    struct bytes name;               /* of the member in hand; empty in a list */
    size_t depth;
    size_t data_depth; /* if not 0, that of the outermost value which holds no message */
};

static void enter(struct json_position *at)
{
    at->depth++;
    if (!at->data_depth &&
        (at->depth == DEPTH_MAX || bytes_is(at->name, "record") || bytes_is(at->name, "extra")))
        at->data_depth = at->depth;
    if (!at->data_depth)
        at->parents[at->depth] = at->name.len ? at->name : at->parents[at->depth - 1];
    at->name = BYTES_NONE;
}

static void leave(struct json_position *at)
{
    if (at->data_depth == at->depth)
        at->data_depth = 0;
    at->depth -= at->depth > 0;
    at->name = BYTES_NONE;
}

void translate_json(struct buffer *json, const char *members, const struct schema *schema)
{
    struct bytes text = buffer_bytes(json);
    struct json_position at = {0};
    struct buffer out = {0};
    size_t copied = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '{' || text.data[i] == '[')
            enter(&at);
        else if (text.data[i] == '}' || text.data[i] == ']')
            leave(&at);
        if (text.data[i] != '"')
            continue;
        struct bytes string = string_at(bytes_skip(text, i));
        size_t end = i + string.len;
        if (is_name(bytes_skip(text, end))) {
            at.name = bytes_at(string.data + 1, string.len - 2);
        } else if (!at.data_depth && is_listed(members, at.parents[at.depth], at.name)) {
            buffer_add(&out, bytes_at(text.data + copied, i - copied));
            add_translated(&out, string, bytes_is(at.name, TABLE_REJECTED_REASON), schema);
            copied = end;
        }
        i = end - 1;
    }
    if (!copied)
        return;
    buffer_add(&out, bytes_skip(text, copied));
    buffer_free(json);
    *json = out;
}
