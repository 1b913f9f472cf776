#include "cli/locale.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/words.h"
#include "schema/translate.h"

static const struct schema *built_in;
static struct bytes command_group;

static void open_built_in(void)
{
    built_in = schema_open();
}

static const struct schema *built_in_schema(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_built_in);
    return built_in;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* In gettext's order, in which LANGUAGE counts only outside the C locale. */
bool locale_is_chinese(void)
{
    const char *locale = variable("LC_ALL");
    locale = locale ? locale : variable("LC_MESSAGES");
    locale = locale ? locale : variable("LANG");
    if (!locale || words_find("C POSIX", bytes_of(locale), NULL))
        return false;
    return message_prefers_chinese(variable("LANGUAGE") ? variable("LANGUAGE") : locale);
}

/* NULL if the catalogue has none, or the user reads English. */
static const char *find_word(struct bytes english)
{
    if (!locale_is_chinese())
        return NULL;
    char *qualified = mem_printf("%.*s: %.*s", BYTES_ARGS(command_group), BYTES_ARGS(english));
    const char *word = message_word(bytes_of(qualified));
    free(qualified);
    return word ? word : message_word(english);
}

static void print_log_line(const char *level, const char *message)
{
    struct arena arena = {0};
    fprintf(stderr, "%s: %s：%s\n", "suifang", locale_text(level), locale_message(&arena, message));
    arena_free(&arena);
}

void locale_set_command(const char *name)
{
    words_next(&name, &command_group);
    if (locale_is_chinese())
        log_print_with(print_log_line);
}

const char *locale_text(const char *english)
{
    const char *chinese = find_word(bytes_of(english));
    return chinese ? chinese : english;
}

struct bytes locale_field(struct bytes name)
{
    if (!locale_is_chinese())
        return name;
    struct field_labels labels = translate_labels(built_in_schema());
    const char *label = labels.find(labels.context, name);
    return label ? bytes_of(label) : name;
}

struct bytes locale_heading(struct bytes name)
{
    const char *word = find_word(name);
    return word ? bytes_of(word) : locale_field(name);
}

/* `id` is NULL if it is not known. */
static const char *translated(struct arena *arena, const char *id, const char *english)
{
    if (!locale_is_chinese())
        return english;
    struct field_labels labels = translate_labels(built_in_schema());
    struct buffer chinese = {0};
    if (id)
        message_translate_as(&chinese, id, bytes_of(english), &labels);
    else
        message_translate(&chinese, bytes_of(english), &labels);
    const char *text = arena_text(arena, buffer_bytes(&chinese));
    buffer_free(&chinese);
    return text;
}

const char *locale_vformat(struct arena *arena, const char *format, va_list args)
{
    return translated(arena, format, arena_vprintf(arena, format, args));
}

const char *locale_format(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = locale_vformat(arena, format, args);
    va_end(args);
    return text;
}

const char *locale_message(struct arena *arena, const char *message)
{
    return translated(arena, NULL, message);
}

void locale_json(struct buffer *json, const char *members)
{
    if (locale_is_chinese())
        translate_json(json, members, built_in_schema());
}
