#include "care/rules.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "care/wording.h"
#include "store/catalogue.h"

static const char kind[] = "rules";
#define DOCUMENT_NAME bytes_of("care")

#define RULE_ROW(name, least, most) {#name, offsetof(struct care_rules, name), least, most},
static const struct rule {
    const char *name;
    size_t offset;
    int least, most;
} known[] = {CARE_RULES(RULE_ROW)};

struct rulebook {
    struct store *store;
    pthread_mutex_t lock;
    struct care_rules rules;
};

json_t *care_rules_json(const struct care_rules *rules)
{
    json_t *object = json_object();
    for (const struct rule *rule = known; rule < known + COUNT_OF(known); rule++) {
        int value = 0;
        memcpy(&value, (const char *)rules + rule->offset, sizeof value);
        json_object_set_new(object, rule->name, json_integer(value));
    }
    return object;
}

static enum status set_rule(struct care_rules *rules, const char *name, const json_t *given,
                            struct error *err)
{
    const struct rule *rule = known;
    while (strcmp(rule->name, name) != 0)
        if (++rule == known + COUNT_OF(known)) {
            error_set(err, ST_INVALID, "there is no rule named %s", name);
            return error_hint(err, "GET /v1/rules and 'suifang report rules' list them.");
        }
    json_int_t number = json_integer_value(given);
    if (!json_is_integer(given) || number < rule->least || number > rule->most)
        return error_set(err, ST_INVALID, "%s must be a whole number from %d to %d", name,
                         rule->least, rule->most);
    int value = (int)number;
    memcpy((char *)rules + rule->offset, &value, sizeof value);
    return ST_OK;
}

/* `changes` may be NULL. */
static enum status amend_defaults(const json_t *changes, struct care_rules *rules,
                                  struct error *err)
{
    json_t *all = care_file("rules.json");
    json_object_update(all, (json_t *)changes);
    enum status st = ST_OK;
    for (void *at = json_object_iter(all); at && st == ST_OK; at = json_object_iter_next(all, at))
        st = set_rule(rules, json_object_iter_key(at), json_object_iter_value(at), err);
    json_decref(all);
    if (st == ST_OK && rules->home_least_days > rules->home_days)
        return error_set(err, ST_INVALID, "home_least_days must not exceed home_days");
    return st;
}

static enum status remember(void *context, struct bytes name, const json_t *changes,
                            struct error *err)
{
    struct rulebook *book = context;
    struct care_rules rules = {0};
    (void)name;
    if (amend_defaults(changes, &rules, err) != ST_OK)
        return err->status;
    pthread_mutex_lock(&book->lock);
    book->rules = rules;
    pthread_mutex_unlock(&book->lock);
    return ST_OK;
}

enum status rulebook_open(struct store *store, struct rulebook **opened, struct error *err)
{
    struct rulebook *book = mem_alloc(sizeof *book);
    *book = (struct rulebook){.store = store, .lock = PTHREAD_MUTEX_INITIALIZER};
    enum status st = amend_defaults(NULL, &book->rules, err);
    if (st == ST_OK)
        st = catalogue_watch(store, kind, remember, book, err);
    if (st == ST_OK)
        *opened = book;
    else
        rulebook_close(book);
    return st;
}

void rulebook_close(struct rulebook *book)
{
    if (book)
        catalogue_unwatch(book->store, book);
    free(book);
}

struct care_rules rulebook_read(struct rulebook *book)
{
    pthread_mutex_lock(&book->lock);
    struct care_rules rules = book->rules;
    pthread_mutex_unlock(&book->lock);
    return rules;
}

enum status rulebook_replace(struct rulebook *book, const json_t *changes, struct error *err)
{
    struct care_rules rules = {0};
    if (amend_defaults(changes, &rules, err) != ST_OK)
        return err->status;
    return catalogue_save(book->store, kind, DOCUMENT_NAME, changes, err);
}
