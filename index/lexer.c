#include "index/lexer.h"

#include <ctype.h>
#include <strings.h>

static int is_in_word(int c)
{
    return isalnum(c) || c == '_';
}

static int is_in_number(int c)
{
    return isdigit(c) || c == '.';
}

static size_t span(struct bytes text, int (*belongs)(int))
{
    size_t len = 0;
    while (len < text.len && belongs(text.data[len]))
        len++;
    return len;
}

static struct bytes skip_past(struct bytes text, const char *end)
{
    const uint8_t *found = memmem(text.data + 2, text.len - 2, end, strlen(end));
    return bytes_skip(text, found ? (size_t)(found - text.data) + strlen(end) : text.len);
}

static struct bytes skip_blanks(struct bytes text)
{
    for (;;) {
        text = bytes_skip(text, span(text, isspace));
        if (bytes_starts_with(text, bytes_of("--")))
            text = skip_past(text, "\n");
        else if (bytes_starts_with(text, bytes_of("/*")))
            text = skip_past(text, "*/");
        else
            return text;
    }
}

/* 0 unless `text` starts with a word in double quotes. */
static size_t quoted_length(struct bytes text)
{
    size_t end = 1 + span(bytes_skip(text, 1), is_in_word);
    return text.data[0] == '"' && end > 1 && end < text.len && text.data[end] == '"' ? end + 1 : 0;
}

void lexer_advance(struct lexer *lexer)
{
    struct bytes text = skip_blanks(lexer->rest);
    size_t len = 0;
    if (!text.len) {
        lexer->kind = LEXEME_END;
    } else if (is_in_number(text.data[0])) {
        lexer->kind = LEXEME_NUMBER;
        len = span(text, is_in_number);
    } else {
        len = MAX(span(text, is_in_word), quoted_length(text));
        lexer->kind = len ? LEXEME_WORD : LEXEME_SIGN;
        len = MAX(len, 1);
    }
    lexer->taken_end = lexer->rest.data;
    lexer->text = bytes_at(text.data, len);
    lexer->rest = bytes_skip(text, len);
}

struct lexer lexer_of(struct bytes text)
{
    struct lexer lexer = {.rest = text};
    lexer_advance(&lexer);
    return lexer;
}

bool lexer_take(struct lexer *lexer, const char *token)
{
    if (lexer->text.len != strlen(token) ||
        strncasecmp((const char *)lexer->text.data, token, lexer->text.len) != 0)
        return false;
    lexer_advance(lexer);
    return true;
}

const char *lexer_take_name(struct lexer *lexer, struct arena *arena)
{
    if (lexer->kind != LEXEME_WORD)
        return NULL;
    struct bytes word = lexer->text;
    char *name =
        arena_text(arena, word.data[0] == '"' ? bytes_at(word.data + 1, word.len - 2) : word);
    for (char *at = name; *at; at++)
        *at = (char)tolower(*at);
    lexer_advance(lexer);
    return name;
}
