#include "cli/config.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/options.h"

#define FILE_MAX_BYTES (64 * KIB)

enum { NAME_MAX_BYTES = 64, NEAR_DISTANCE = 2 };

struct config_reading {
    struct arena *arena;
    const char *folder;
    unsigned line;
    struct given_option *settings; /* a flag that is off has no value */
    size_t count, capacity;
};

const char *config_installed_path(struct arena *arena)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return NULL;
    char *folder = dirname(program);
    if (strcmp(basename(folder), "bin") != 0)
        return NULL;
    const char *prefix = dirname(folder);
    const char *path =
        arena_printf(arena, "%s/etc/suifang/suifang.conf", strcmp(prefix, "/usr") ? prefix : "");
    return access(path, F_OK) == 0 || errno != ENOENT ? path : NULL;
}

static enum status find_option(struct bytes name, const struct command_option **found,
                               struct error *err)
{
    const struct command_option *tables[] = {serve_command.options, options_common(REACH_API)};
    const char *nearest = NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct command_option *option = tables[i]; option->name; option++) {
            if (words_find("config help json", bytes_of(option->name), NULL))
                continue;
            *found = option;
            if (bytes_is(name, option->name))
                return ST_OK;
            if (text_distance(name, bytes_of(option->name)) <= NEAR_DISTANCE)
                nearest = option->name;
        }
    }
    error_set(err, ST_BAD_REQUEST, "unknown setting %.*s", BYTES_ARGS(name));
    if (nearest)
        return error_hint(err, "Did you mean %s?", nearest);
    return error_hint(err, "The settings are the options in 'suifang serve --help'.");
}

/* In lower case and with plain signs. In a name, underscores count as dashes. */
static struct bytes fold(struct bytes word, struct arena *arena)
{
    char *text = arena_text(arena, text_narrow(word, arena));
    for (char *at = text; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return bytes_of(text);
}

/* A comment starts with # or ; at the start, or after a space of any width. It may be in any
 * encoding; false if what comes before it is not UTF-8. */
static bool cut_comment(struct bytes *text)
{
    struct bytes valid = text_valid_start(*text);
    for (size_t at = 0; at < valid.len; at++) {
        if (valid.data[at] != '#' && valid.data[at] != ';')
            continue;
        struct bytes before = text_trim(bytes_at(valid.data, at));
        if (!before.len || before.data + before.len < valid.data + at) {
            *text = before;
            return true;
        }
    }
    return valid.len == text->len;
}

/* Leaves in `rest` what follows the closing quote. False if there is none. */
static bool take_quoted(struct bytes *rest, struct bytes *value)
{
    static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};
    for (size_t i = 0; i < COUNT_OF(quotes); i++) {
        if (!bytes_starts_with(*rest, bytes_of(quotes[i][0])))
            continue;
        struct bytes inside = bytes_skip(*rest, strlen(quotes[i][0]));
        const uint8_t *end = memmem(inside.data, inside.len, quotes[i][1], strlen(quotes[i][1]));
        if (!end)
            return false;
        *value = bytes_at(inside.data, (size_t)(end - inside.data));
        *rest = bytes_skip(inside, value->len + strlen(quotes[i][1]));
        break;
    }
    return true;
}

static enum status read_value(struct bytes rest, struct bytes *value, struct error *err)
{
    *value = BYTES_NONE;
    /* The spaces before it, of any width, lie in the part that is valid. */
    const uint8_t *start = text_trim(text_valid_start(rest)).data;
    rest = bytes_skip(rest, start ? (size_t)(start - rest.data) : 0);
    if (!take_quoted(&rest, value))
        return error_set(err, ST_BAD_REQUEST, "the value's quote is not closed");
    if (!cut_comment(&rest) || !text_is_utf8(*value))
        return error_set(err, ST_BAD_REQUEST, "the value is not UTF-8");
    rest = text_trim(rest);
    if (value->data && rest.len)
        return error_set(err, ST_BAD_REQUEST, "there is more after the value's closing quote");
    if (!value->data)
        *value = rest;
    return ST_OK;
}

static enum status add_setting(struct config_reading *reading, const struct command_option *option,
                               struct bytes value, struct error *err)
{
    for (size_t i = 0; i < reading->count && !option->repeats; i++)
        if (reading->settings[i].name == option->name)
            return error_set(err, ST_BAD_REQUEST, "%s is already set on line %u", option->name,
                             reading->settings[i].line);
    const char *text = arena_text(reading->arena, value);
    if (!option->value) {
        unsigned position = 0;
        if (!words_find("no yes false true off on 0 1", fold(value, reading->arena), &position))
            return error_set(err, ST_BAD_REQUEST, "%s must be yes or no", option->name);
        text = position % 2 ? "" : NULL;
    } else if (!*text) {
        return error_set(err, ST_BAD_REQUEST, "%s needs a value", option->name);
    } else if (*text != '/' && words_find("FILE DIR", bytes_of(option->value), NULL)) {
        if (*text == '~')
            return error_set(err, ST_BAD_REQUEST, "%s cannot start with ~: write it in full",
                             option->name);
        text = arena_printf(reading->arena, "%s/%s", reading->folder, text);
    }
    reading->settings = arena_grow(reading->arena, reading->settings, reading->count,
                                   &reading->capacity, sizeof *reading->settings);
    reading->settings[reading->count++] = (struct given_option){option->name, text, reading->line};
    return ST_OK;
}

/* Splits at the first equals sign of either width. */
static bool take_name(struct bytes *rest, struct bytes *name)
{
    static const char wide[] = "＝";
    for (size_t at = 0; at < MIN(rest->len, NAME_MAX_BYTES); at++) {
        bool is_wide = bytes_starts_with(bytes_skip(*rest, at), bytes_of(wide));
        if (is_wide || rest->data[at] == '=') {
            *name = text_trim(bytes_at(rest->data, at));
            *rest = bytes_skip(*rest, at + (is_wide ? strlen(wide) : 1));
            return name->len;
        }
    }
    return false;
}

static enum status read_line(struct config_reading *reading, struct bytes line, struct error *err)
{
    struct bytes rest = line;
    if (cut_comment(&rest) && !text_trim(rest).len)
        return ST_OK;
    rest = text_trim(text_valid_start(line));
    struct bytes name;
    if (!take_name(&rest, &name))
        return error_set(err, ST_BAD_REQUEST, "expected name = value");
    name = fold(name, reading->arena);
    name = bytes_skip(name, bytes_starts_with(name, bytes_of("--")) ? 2 : 0);
    const struct command_option *option = NULL;
    struct bytes value;
    if (find_option(name, &option, err) != ST_OK ||
        read_value(bytes_skip(line, (size_t)(rest.data - line.data)), &value, err) != ST_OK)
        return err->status;
    return add_setting(reading, option, value, err);
}

static enum status read_lines(struct config_reading *reading, char *text, struct error *err)
{
    enum { LINE_MAX_BYTES = 2048 };
    for (reading->line = 1; *text; reading->line++) {
        size_t len = strcspn(text, "\r\n");
        if (len > LINE_MAX_BYTES)
            return error_set(err, ST_BAD_REQUEST, "the line is over %d bytes", LINE_MAX_BYTES);
        if (read_line(reading, bytes_at(text, len), err) != ST_OK)
            return err->status;
        text += len + (!strncmp(text + len, "\r\n", 2) ? 2 : text[len] != '\0');
    }
    return ST_OK;
}

enum status config_read(const char *path, struct arena *arena, struct given_option **settings,
                        size_t *count, struct error *err)
{
    struct buffer file = {0};
    enum status st = file_load(path, FILE_MAX_BYTES, &file, err);
    char *text = arena_text(arena, buffer_bytes(&file));
    bool has_nul = strlen(text) < file.len;
    buffer_free(&file);
    if (st != ST_OK)
        return st;
    if (has_nul) {
        error_set(err, ST_BAD_REQUEST, "%s is not UTF-8 text; it may be UTF-16", path);
        return error_hint(err, "Save it as UTF-8.");
    }
    struct config_reading reading = {.arena = arena,
                                     .folder = dirname(arena_text(arena, bytes_of(path)))};
    if (read_lines(&reading, text, err) != ST_OK)
        return error_prefix(err, "%s, line %u", path, reading.line);
    *settings = reading.settings;
    *count = 0;
    for (size_t i = 0; i < reading.count; i++)
        if (reading.settings[i].value)
            reading.settings[(*count)++] = reading.settings[i];
    return ST_OK;
}
