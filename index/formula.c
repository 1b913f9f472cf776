#include "index/formula.h"

#include <math.h>
#include <stdlib.h>

#include "index/column.h"
#include "schema/dataset_file.h"

enum { MAX_DEPTH = 16 };

/* Beyond this a double no longer holds every whole number. */
#define EXACT_LIMIT 9e15

/* Failure sticks in `err`. Each parse_* returns the decimals of what it parsed. */
struct formula_parser {
    struct lexer *lexer;
    const struct dataset *dataset;
    struct arena *arena;
    struct formula *formula;
    unsigned depth;
    struct error err;
};

static unsigned fail(struct formula_parser *parser, const char *why)
{
    if (parser->err.status == ST_OK)
        error_set(&parser->err, ST_BAD_REQUEST, "%s", why);
    return 0;
}

static void emit(struct formula_parser *parser, struct formula_step step)
{
    if (parser->formula->step_count == FORMULA_MAX_STEPS)
        fail(parser, "the expression is too long");
    else
        parser->formula->steps[parser->formula->step_count++] = step;
}

static unsigned parse_constant(struct formula_parser *parser)
{
    const char *text = arena_text(parser->arena, parser->lexer->text);
    char *end = NULL;
    emit(parser, (struct formula_step){'c', .operand = strtod(text, &end)});
    if (*end)
        return fail(parser, "the expression has a malformed number");
    lexer_advance(parser->lexer);
    const char *point = strchr(text, '.');
    return point ? (unsigned)strlen(point + 1) : 0;
}

static unsigned parse_field(struct formula_parser *parser)
{
    const char *name = lexer_take_name(parser->lexer, parser->arena);
    if (!name)
        return fail(parser, "expected a field, a number or a bracket");
    const struct field *field = dataset_field(parser->dataset, bytes_of(name));
    if (!field) {
        column_unknown(parser->dataset, bytes_of(name), &parser->err);
        return 0;
    }
    if (field->type != TYPE_NUMBER || field->identifying)
        return fail(parser, "an expression may use only the fields that are measured numbers");
    field_set_add(&parser->formula->inputs, field->number);
    emit(parser, (struct formula_step){'f', field->number, pow(10, field->decimals)});
    return field->decimals;
}

static unsigned parse_sum(struct formula_parser *parser);

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */
static unsigned parse_factor(struct formula_parser *parser)
{
    if (parser->err.status != ST_OK || parser->depth == MAX_DEPTH)
        return fail(parser, "the expression is nested too deeply");
    unsigned decimals = 0;
    parser->depth++;
    if (lexer_take(parser->lexer, "-")) {
        emit(parser, (struct formula_step){.operation = 'c'});
        decimals = parse_factor(parser);
        emit(parser, (struct formula_step){.operation = '-'});
    } else if (lexer_take(parser->lexer, "(")) {
        decimals = parse_sum(parser);
        if (!lexer_take(parser->lexer, ")"))
            fail(parser, "a bracket is not closed");
    } else {
        decimals =
            parser->lexer->kind == LEXEME_NUMBER ? parse_constant(parser) : parse_field(parser);
    }
    parser->depth--;
    return decimals;
}

static unsigned parse_product(struct formula_parser *parser)
{
    unsigned decimals = parse_factor(parser);
    for (;;) {
        bool divides = lexer_take(parser->lexer, "/");
        if (!divides && !lexer_take(parser->lexer, "*"))
            return decimals;
        unsigned right = parse_factor(parser);
        decimals = divides ? DECIMALS_LIMIT : decimals + right;
        emit(parser, (struct formula_step){.operation = divides ? '/' : '*'});
    }
}

static unsigned parse_sum(struct formula_parser *parser)
{
    unsigned decimals = parse_product(parser);
    for (;;) {
        bool adds = lexer_take(parser->lexer, "+");
        if (!adds && !lexer_take(parser->lexer, "-"))
            return decimals;
        unsigned right = parse_product(parser);
        decimals = MAX(decimals, right);
        emit(parser, (struct formula_step){.operation = adds ? '+' : '-'});
    }
}
/* NOLINTEND(misc-no-recursion) */

enum status formula_parse(struct lexer *lexer, const struct dataset *dataset, struct arena *arena,
                          struct formula *formula, struct error *err)
{
    *formula = (struct formula){0};
    struct formula_parser parser = {
        .lexer = lexer, .dataset = dataset, .arena = arena, .formula = formula};
    unsigned decimals = parse_sum(&parser);
    formula->decimals = MIN(decimals, DECIMALS_LIMIT);
    formula->scale = pow(10, formula->decimals);
    if (parser.err.status != ST_OK)
        *err = parser.err;
    return parser.err.status;
}

static double apply(char operation, double left, double right)
{
    switch (operation) {
    case '+':
        return left + right;
    case '-':
        return left - right;
    case '*':
        return left * right;
    default:
        return right == 0 ? NAN : left / right;
    }
}

bool formula_value(const struct formula *formula, const struct record *record, int64_t *scaled)
{
    double below[FORMULA_MAX_STEPS];
    size_t depth = 0;
    double top = 0;
    for (size_t i = 0; i < formula->step_count; i++) {
        const struct formula_step *step = &formula->steps[i];
        if (step->operation == 'f' && !record_has(record, step->field))
            return false;
        if (step->operation == 'f' || step->operation == 'c') {
            below[depth++] = top;
            top = step->operation == 'c'
                      ? step->operand
                      : (double)record->values[step->field].number / step->operand;
        } else if (depth) {
            top = apply(step->operation, below[--depth], top);
        }
    }
    top *= formula->scale;
    if (!(fabs(top) < EXACT_LIMIT))
        return false;
    *scaled = llround(top);
    return true;
}

bool formula_equal(const struct formula *a, const struct formula *b)
{
    bool equal = a->step_count == b->step_count && a->decimals == b->decimals;
    for (size_t i = 0; equal && i < a->step_count; i++)
        equal = a->steps[i].operation == b->steps[i].operation &&
                a->steps[i].field == b->steps[i].field &&
                a->steps[i].operand == b->steps[i].operand;
    return equal;
}
