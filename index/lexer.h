/* lexer.h: the tokens of a statement about indexes, as SQL writes them. */
#ifndef INDEX_LEXER_H
#define INDEX_LEXER_H
#include "base/arena.h"

enum lexeme { LEXEME_END, LEXEME_WORD, LEXEME_NUMBER, LEXEME_SIGN };

struct lexer {
    enum lexeme kind;  /* of the token that comes next */
    struct bytes text; /* that token, with its quotes if it has any */
    struct bytes rest;
    const uint8_t *taken_end; /* the end of the token before it */
};

struct lexer lexer_of(struct bytes text);
void lexer_advance(struct lexer *lexer);

/* Takes the next token if it is that keyword, in either case, or that sign. */
bool lexer_take(struct lexer *lexer, const char *token);

/* Takes a name, unquoted and in lower case, held by `arena`. NULL if none comes next. */
const char *lexer_take_name(struct lexer *lexer, struct arena *arena);
#endif
