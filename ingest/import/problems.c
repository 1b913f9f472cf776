#include "ingest/import/problems.h"

#include <stdlib.h>

static const struct finding other_causes = {"", "other", "other causes, too many to list"};

static const char *keep(struct problems *problems, const char *text)
{
    return arena_text(&problems->causes.arena, bytes_of(text));
}

static struct problem *problem_of(struct problems *problems, const struct finding *cause)
{
    problems->key.len = 0;
    buffer_add_sized(&problems->key, bytes_of(cause->field));
    buffer_add_text(&problems->key, cause->message);
    struct problem *problem = map_find(&problems->causes, buffer_bytes(&problems->key));
    if (problem)
        return problem;
    if (problems->causes.count >= PROBLEM_CAUSE_LIMIT) {
        cause = &other_causes;
        problems->key.len = 0;
    }
    bool added = false;
    problems->causes.value_size = sizeof *problem;
    problem = map_add(&problems->causes, buffer_bytes(&problems->key), &added);
    if (added) {
        problem->number = problems->causes.count - 1;
        problem->cause = (struct finding){keep(problems, cause->field), keep(problems, cause->code),
                                          keep(problems, cause->message)};
    }
    return problem;
}

static void add_example(struct problem *problem, struct example example)
{
    size_t at = problem->example_count;
    while (at && problem->examples[at - 1].place > example.place)
        at--;
    if (at == PROBLEM_EXAMPLE_LIMIT)
        return;
    problem->example_count = MIN(problem->example_count + 1, PROBLEM_EXAMPLE_LIMIT);
    memmove(&problem->examples[at + 1], &problem->examples[at],
            (problem->example_count - at - 1) * sizeof example);
    problem->examples[at] = example;
}

size_t problems_add(struct problems *problems, const struct finding *cause, struct example example)
{
    struct problem *problem = problem_of(problems, cause);
    problem->count++;
    add_example(problem, example);
    return problem->number;
}

const struct finding *problems_cause(const struct problems *problems, size_t number)
{
    return &((const struct problem *)problems->causes.entries[number].value)->cause;
}

void problems_merge(struct problems *into, const struct problems *from)
{
    for (size_t i = 0; i < from->causes.count; i++) {
        const struct problem *part = from->causes.entries[i].value;
        struct problem *problem = problem_of(into, &part->cause);
        problem->count += part->count;
        for (size_t j = 0; j < part->example_count; j++)
            add_example(problem, part->examples[j]);
    }
}

void problems_free(struct problems *problems)
{
    map_free(&problems->causes);
    buffer_free(&problems->key);
}

static int compare_problems(const void *left, const void *right)
{
    const struct problem *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->examples[0].place != b->examples[0].place)
        return a->examples[0].place < b->examples[0].place ? -1 : 1;
    return strcmp(a->cause.field, b->cause.field);
}

size_t problems_sorted(const struct problems *problems, struct problem **sorted)
{
    size_t count = problems->causes.count;
    *sorted = mem_zeroed(count + 1, sizeof **sorted);
    for (size_t i = 0; i < count; i++)
        (*sorted)[i] = *(const struct problem *)problems->causes.entries[i].value;
    qsort(*sorted, count, sizeof **sorted, compare_problems);
    return count;
}
