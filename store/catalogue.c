#include "store/catalogue.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/words.h"
#include "store/vault.h"

static const char counter_kind[] = "counter";

static struct bytes key_of_document(struct key *key, const char *kind, struct bytes name)
{
    key_start(key, TABLE_CATALOGUE);
    key_add(key, bytes_at(kind, strlen(kind) + 1));
    key_add(key, name);
    return key_bytes(key);
}

bool catalogue_key_is_of(struct bytes key, const char *kinds)
{
    if (key_table_of(key) != TABLE_CATALOGUE)
        return false;
    const char *kind = (const char *)key.data + 1;
    return words_find(kinds, bytes_at(kind, strnlen(kind, key.len - 1)), NULL);
}

static enum status open_document(struct store *store, const struct iter *iter, json_t **document,
                                 struct error *err)
{
    uint8_t *room = mem_alloc(iter->value.len);
    struct bytes text;
    enum status st = vault_unseal(store_vault(store), iter->key, iter->value, room, &text, err);
    if (st == ST_OK) {
        *document = json_loadb((const char *)text.data, text.len, JSON_DECODE_ANY, NULL);
        if (!*document)
            st = error_set(err, ST_DAMAGED, "an entry in the catalogue is malformed");
    }
    free(room);
    return st;
}

static enum status get(struct store *store, struct view *view, const char *kind, struct bytes name,
                       json_t **document, struct error *err)
{
    struct key key;
    struct iter *iter = iter_new(view);
    bool fits = strlen(kind) + 2 + name.len <= KEY_MAX_BYTES;
    bool found = fits && iter_find(iter, key_of_document(&key, kind, name));
    enum status st = view_status(view, err);
    if (st == ST_OK)
        st = found ? open_document(store, iter, document, err)
                   : error_set(err, ST_NOT_FOUND, "there is no such %s", kind);
    iter_free(iter);
    return st;
}

static enum status list(struct store *store, struct view *view, const char *kind,
                        json_t **documents, struct error *err)
{
    struct key key;
    struct bytes prefix = key_of_document(&key, kind, BYTES_NONE);
    struct iter *iter = iter_new(view);
    json_t *found = json_array();
    enum status st = ST_OK;
    for (iter_seek(iter, prefix); st == ST_OK && iter_within(iter, prefix); iter_next(iter)) {
        json_t *document = NULL;
        st = open_document(store, iter, &document, err);
        json_array_append_new(found, document);
    }
    iter_free(iter);
    if (st == ST_OK)
        st = view_status(view, err);
    if (st == ST_OK)
        *documents = found;
    else
        json_decref(found);
    return st;
}

OUT_OF_LINE enum status catalogue_get(struct store *store, const char *kind, struct bytes name,
                                      json_t **document, struct error *err)
{
    struct view *view = NULL;
    *document = NULL;
    enum status st = view_open(store, HOME_CATALOGUE, &view, err);
    if (st == ST_OK)
        st = get(store, view, kind, name, document, err);
    view_close(view);
    return st;
}

enum status catalogue_list(struct store *store, const char *kind, json_t **documents,
                           struct error *err)
{
    struct view *view = NULL;
    *documents = NULL;
    enum status st = view_open(store, HOME_CATALOGUE, &view, err);
    if (st == ST_OK)
        st = list(store, view, kind, documents, err);
    view_close(view);
    return st;
}

enum status catalogue_get_in(struct txn *txn, const char *kind, struct bytes name,
                             json_t **document, struct error *err)
{
    *document = NULL;
    return get(txn_store(txn), txn_view(txn, HOME_CATALOGUE), kind, name, document, err);
}

enum status catalogue_list_in(struct txn *txn, const char *kind, json_t **documents,
                              struct error *err)
{
    *documents = NULL;
    return list(txn_store(txn), txn_view(txn, HOME_CATALOGUE), kind, documents, err);
}

void catalogue_put(struct txn *txn, const char *kind, struct bytes name, const json_t *document)
{
    struct key stored;
    struct bytes key = key_of_document(&stored, kind, name);
    char *text = mem_checked(json_dumps(document, JSON_COMPACT | JSON_ENCODE_ANY));
    struct buffer sealed = {0};
    vault_seal(store_vault(txn_store(txn)), key, bytes_of(text), &sealed);
    txn_put(txn, key, buffer_bytes(&sealed));
    buffer_free(&sealed);
    free(text);
}

void catalogue_delete(struct txn *txn, const char *kind, struct bytes name)
{
    struct key key;
    txn_delete(txn, key_of_document(&key, kind, name));
}

/* Moves the kind's counter on by `step`, and at least to `*number`, where it leaves the result. */
static enum status count(struct txn *txn, const char *kind, uint32_t step, uint32_t *number,
                         struct error *err)
{
    json_t *last = NULL;
    enum status st = catalogue_get_in(txn, counter_kind, bytes_of(kind), &last, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    *number = MAX(*number, (uint32_t)json_integer_value(last) + step);
    json_t *taken = json_integer(*number);
    catalogue_put(txn, counter_kind, bytes_of(kind), taken);
    json_decref(taken);
    json_decref(last);
    return ST_OK;
}

enum status catalogue_take_number(struct txn *txn, const char *kind, uint32_t *number,
                                  struct error *err)
{
    *number = 0;
    return count(txn, kind, 1, number, err);
}

enum status catalogue_skip_numbers(struct txn *txn, const char *kind, uint32_t last,
                                   struct error *err)
{
    return count(txn, kind, 0, &last, err);
}

struct catalogue_entry {
    const char *kind;
    struct bytes name;
    const json_t *document;
};

static enum status decide_save(void *context, struct txn *txn, struct error *err)
{
    const struct catalogue_entry *saving = context;
    (void)err;
    catalogue_put(txn, saving->kind, saving->name, saving->document);
    return ST_OK;
}

enum status catalogue_save(struct store *store, const char *kind, struct bytes name,
                           const json_t *document, struct error *err)
{
    return commit_run(store, decide_save, &(struct catalogue_entry){kind, name, document}, err);
}
