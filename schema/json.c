#include "schema/json.h"

#include <math.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/json_text.h"

/* jansson's allocator is process-wide and takes no context, so the arena is passed beside it. */
static _Thread_local struct arena *parse_arena;

static void *allocate(size_t size)
{
    return parse_arena ? arena_alloc(parse_arena, size) : mem_alloc(size);
}

static void release(void *memory)
{
    if (!parse_arena)
        free(memory);
}

__attribute__((constructor)) static void set_allocator(void)
{
    json_set_alloc_funcs(allocate, release);
}

static const char *explain(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_invalid_utf8:
        return "is not UTF-8";
    case json_error_premature_end_of_input:
        return "ends too soon";
    case json_error_end_of_input_expected:
        return "goes on after its end";
    case json_error_duplicate_key:
        return "repeats a key";
    case json_error_stack_overflow:
        return "is nested too deeply";
    case json_error_numeric_overflow:
        return "has a number that is too large";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "has a NUL character";
    default:
        return "is malformed";
    }
}

/* A tree can be a hundred times the size of its text, so it is sized up before it is built. */
static enum status reserve_tree(struct bytes text, size_t *reserved_bytes, struct error *err)
{
    enum { SMALL_TEXT_BYTES = 8 * KIB, VALUE_BYTES = 170, OBJECT_BYTES = 200 }; /* with its raw */
    if (text.len <= SMALL_TEXT_BYTES)
        return ST_OK;
    size_t values = 1;
    size_t objects = 0;
    for (size_t at = 0; at < text.len && values <= JSON_VALUE_LIMIT; at++) {
        uint8_t byte = text.data[at];
        while (byte == '"' && ++at < text.len && text.data[at] != '"')
            at += text.data[at] == '\\';
        values += byte == ',' || byte == '[' || byte == '{';
        objects += byte == '[' || byte == '{';
    }
    if (values > JSON_VALUE_LIMIT) {
        error_set(err, ST_TOO_LARGE, "the JSON has over %d values", JSON_VALUE_LIMIT);
        return error_hint(err, "Send less at a time, or import it as a file.");
    }
    *reserved_bytes = 2 * text.len + values * VALUE_BYTES + objects * OBJECT_BYTES;
    return allowance_take(allowance_current(), RESOURCE_MEMORY, *reserved_bytes, err);
}

enum status json_parse(struct bytes text, struct arena *arena, json_t **tree, struct error *err)
{
    struct bytes byte_order_mark = bytes_of("\xef\xbb\xbf");
    if (bytes_starts_with(text, byte_order_mark))
        text = bytes_skip(text, byte_order_mark.len);

    *tree = NULL;
    size_t reserved_bytes = 0;
    if (reserve_tree(text, &reserved_bytes, err) != ST_OK)
        return err->status;
    json_error_t error;
    parse_arena = arena;
    *tree = json_loadb(text.len ? (const char *)text.data : "", text.len,
                       JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    parse_arena = NULL;
    if (reserved_bytes) /* the tree is now counted for what it is */
        allowance_give_back(allowance_current(), RESOURCE_MEMORY, reserved_bytes);
    if (*tree)
        return ST_OK;
    return error_set(err, ST_BAD_REQUEST, "the JSON %s at line %d, column %d", explain(&error),
                     error.line, error.column);
}

static struct bytes decimal_text(int64_t scaled, unsigned decimals, struct arena *arena)
{
    enum { ROOM = 32 }; /* more than any number needs, so the buffer never grows */
    struct buffer out = {arena_alloc(arena, ROOM), 0, ROOM};
    json_text_decimal(&out, scaled, decimals);
    return buffer_bytes(&out);
}

/* Most reals are measurements of a few decimals, which printf is slow to find. */
static struct bytes real_text(double number, struct arena *arena)
{
    double scaled = round(number * 1e4);
    if (fabs(scaled) < 1e15 && scaled / 1e4 == number)
        return decimal_text((int64_t)scaled, 4, arena);
    return bytes_of(arena_printf(arena, "%.15g", number));
}

static struct raw convert(const json_t *tree, unsigned depth, struct arena *arena);

static struct raw convert_items(const json_t *tree, unsigned depth, struct arena *arena)
{
    if (depth > JSON_RAW_DEPTH_LIMIT)
        return (struct raw){.kind = RAW_ERROR};
    bool is_list = json_is_array(tree);
    size_t count = is_list ? json_array_size(tree) : json_object_size(tree);
    struct raw *items = arena_alloc(arena, count * sizeof *items);
    void *member = json_object_iter((json_t *)tree);
    for (size_t i = 0; i < count; i++) {
        if (is_list) {
            items[i] = convert(json_array_get(tree, i), depth, arena);
            continue;
        }
        items[i] = convert(json_object_iter_value(member), depth, arena);
        items[i].name = bytes_at(json_object_iter_key(member), json_object_iter_key_len(member));
        member = json_object_iter_next((json_t *)tree, member);
    }
    return (struct raw){
        .kind = is_list ? RAW_LIST : RAW_OBJECT, .items = items, .item_count = count};
}

static struct raw convert(const json_t *tree, unsigned depth, struct arena *arena)
{
    switch (json_typeof(tree)) {
    case JSON_STRING:
        return (struct raw){.kind = RAW_TEXT, .text = json_bytes(tree)};
    case JSON_INTEGER:
        return (struct raw){.kind = RAW_NUMBER,
                            .text = decimal_text(json_integer_value(tree), 0, arena)};
    case JSON_REAL:
        return (struct raw){.kind = RAW_NUMBER, .text = real_text(json_real_value(tree), arena)};
    case JSON_TRUE:
    case JSON_FALSE:
        return (struct raw){.kind = RAW_BOOLEAN,
                            .text = bytes_of(json_is_true(tree) ? "true" : "false")};
    case JSON_ARRAY:
    case JSON_OBJECT:
        return convert_items(tree, depth + 1, arena);
    default:
        return (struct raw){.kind = RAW_NULL};
    }
}

struct raw json_to_raw(const json_t *tree, struct arena *arena)
{
    return convert(tree, 0, arena);
}

enum status json_parse_raw(struct bytes text, struct arena *arena, struct raw *raw,
                           struct error *err)
{
    json_t *tree = NULL;
    enum status st = json_parse(text, arena, &tree, err);
    if (st == ST_OK)
        *raw = json_to_raw(tree, arena);
    return st;
}

static int append(const char *text, size_t size, void *out)
{
    buffer_add(out, bytes_at(text, size));
    return 0;
}

void json_write(struct buffer *out, const json_t *tree)
{
    json_dump_callback(tree, append, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}
