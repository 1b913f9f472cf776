#include "ingest/register.h"

#include <stdlib.h>

#include "schema/json.h"
#include "store/catalogue.h"

static struct bytes member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(entry, name));
}

static json_t *description_of(json_t *by_text, struct bytes text)
{
    json_t *description = json_object_getn(by_text, (const char *)text.data, text.len);
    if (description)
        return description;
    description = json_pack("{sos[]s[]}", "hospital", json_of_bytes(text), "aliases", "joined");
    json_object_setn_new(by_text, (const char *)text.data, text.len, description);
    return description;
}

static void describe_entry(json_t *description, json_t *entry)
{
    json_t *text = json_object_get(entry, "text");
    json_t *join = json_object_get(entry, "join");
    if (!json_object_get(entry, "same_as")) {
        json_object_set(description, "code", json_object_get(entry, "code"));
        json_object_set(description, "name", json_object_get(entry, "name"));
    } else if (!join) {
        json_array_append(json_object_get(description, "aliases"), text);
    }
    if (join)
        json_array_append_new(json_object_get(description, "joined"),
                              json_pack("{sOsOsO}", "hospital", text, "into",
                                        json_object_get(join, "into"), "state",
                                        json_object_get(join, "state")));
}

static int compare_descriptions(const void *left, const void *right)
{
    return bytes_compare(member(*(json_t *const *)left, "hospital"),
                         member(*(json_t *const *)right, "hospital"));
}

static json_t *in_order(json_t *by_text)
{
    json_t **items = mem_zeroed(json_object_size(by_text) + 1, sizeof(json_t *));
    size_t count = 0;
    for (void *at = json_object_iter(by_text); at; at = json_object_iter_next(by_text, at))
        items[count++] = json_object_iter_value(at);
    qsort(items, count, sizeof(json_t *), compare_descriptions);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(list, items[i]);
    free(items);
    return list;
}

enum status register_list(struct store *store, const struct scope *scope, json_t **descriptions,
                          struct error *err)
{
    json_t *entries = NULL;
    json_t *by_text = json_object();
    enum status st = catalogue_list(store, HOSPITAL_KIND, &entries, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        struct hospital hospital;
        st = hospitals_resolve(store, member(entry, "text"), &hospital, err);
        if (st == ST_OK && scope_covers(scope, &hospital.key))
            describe_entry(description_of(by_text, hospital.text), entry);
    }
    *descriptions = st == ST_OK ? in_order(by_text) : NULL;
    json_decref(by_text);
    json_decref(entries);
    return st;
}

enum status register_describe(struct store *store, const struct scope *scope, struct bytes text,
                              json_t **description, struct error *err)
{
    struct hospital hospital;
    json_t *all = NULL;
    if (hospitals_resolve(store, text, &hospital, err) != ST_OK ||
        register_list(store, scope, &all, err) != ST_OK)
        return err->status;
    *description = NULL;
    for (size_t i = 0; i < json_array_size(all); i++)
        if (bytes_equal(member(json_array_get(all, i), "hospital"), hospital.text))
            *description = json_incref(json_array_get(all, i));
    json_decref(all);
    return *description ? ST_OK : error_set(err, ST_NOT_FOUND, "there is no such hospital");
}

/* The entry that a text was given to: that of a joined hospital, rather than the one it is in. */
static enum status find_owner(struct txn *txn, struct bytes text, json_t **owner, struct error *err)
{
    enum status st = hospitals_get_in(txn, text, owner, err);
    while (st == ST_OK && member(*owner, "same_as").len && !json_object_get(*owner, "join")) {
        json_t *alias = *owner;
        *owner = NULL;
        st = hospitals_get_in(txn, member(alias, "same_as"), owner, err);
        json_decref(alias);
    }
    return st;
}

/* Whether a new entry repeats a stored one, or only adds to it. A name that is registered may well
 * be a second hospital's too, so it is not enough to give the first a code. */
static bool describes(const struct register_entry *entry, const json_t *stored)
{
    struct bytes text = member(stored, "text");
    struct bytes code = member(stored, "code");
    struct bytes name = member(stored, "name");
    if ((entry->code.len && code.len && !bytes_equal(entry->code, code)) ||
        (entry->name.len && name.len && !bytes_equal(entry->name, name)))
        return false;
    if (!name.len && bytes_equal(entry->name, text))
        return true;
    if (entry->code.len)
        return code.len || (bytes_equal(entry->code, text) && !bytes_equal(name, text));
    return name.len;
}

static enum status refuse_taken(const json_t *stored, struct error *err)
{
    error_set(err, ST_CONFLICT, "a code, name or alias of this entry is another hospital's: %.*s",
              BYTES_ARGS(member(stored, "text")));
    return error_hint(err, "To change that hospital, edit it. If the two are one and both are "
                           "entered, join them.");
}

/* The one hospital that the known texts mean, and the first of those; NULL if none is known. */
static enum status find_root(struct txn *txn, const struct register_entry *entry, json_t **root,
                             size_t *first, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < entry->count; i++) {
        json_t *meant = NULL;
        struct bytes text = entry->texts[i];
        if ((st = hospitals_root_in(txn, text, &meant, err)) == ST_NOT_FOUND) {
            st = ST_OK;
            continue;
        }
        if (st != ST_OK)
            return st;
        if (!*root) {
            *root = json_incref(meant);
            *first = i;
        } else if (!json_equal(*root, meant)) {
            st = refuse_taken(meant, err);
        }
        json_decref(meant);
    }
    return st;
}

/* The stored entry that is to be changed, or a new one. The caller owns it, even on failure. */
static enum status find_target(struct txn *txn, const struct register_entry *entry, json_t **target,
                               struct error *err)
{
    size_t first = 0;
    if (find_root(txn, entry, target, &first, err) != ST_OK)
        return err->status;
    if (!*target) {
        *target = json_pack("{so}", "text", json_of_bytes(entry->texts[0]));
        return ST_OK;
    }
    if (entry->is_edit)
        return first ? refuse_taken(*target, err) : ST_OK;
    json_decref(*target);
    *target = NULL;
    if (find_owner(txn, entry->texts[first], target, err) != ST_OK)
        return err->status;
    return describes(entry, *target) ? ST_OK : refuse_taken(*target, err);
}

static enum status add_alias(struct txn *txn, struct bytes alias, struct bytes meaning,
                             struct error *err)
{
    json_t *entry = NULL;
    enum status st = hospitals_get_in(txn, alias, &entry, err);
    if (st == ST_NOT_FOUND) {
        entry =
            json_pack("{soso}", "text", json_of_bytes(alias), "same_as", json_of_bytes(meaning));
        hospitals_put(txn, entry);
        st = ST_OK;
    }
    json_decref(entry);
    return st;
}

static enum status decide_add(void *context, struct txn *txn, struct error *err)
{
    const struct register_entry *entry = context;
    json_t *root = NULL;
    enum status st = find_target(txn, entry, &root, err);
    struct bytes meaning = member(root, "text");
    for (size_t i = 0; st == ST_OK && i < entry->count; i++)
        if (!bytes_equal(entry->texts[i], meaning))
            st = add_alias(txn, entry->texts[i], meaning, err);
    if (st == ST_OK) {
        if (entry->code.len)
            json_object_set_new(root, "code", json_of_bytes(entry->code));
        if (entry->name.len)
            json_object_set_new(root, "name", json_of_bytes(entry->name));
        hospitals_put(txn, root);
    }
    json_decref(root);
    return st;
}

enum status register_add(struct store *store, const struct register_entry *entry, struct error *err)
{
    return commit_run(store, decide_add, (void *)entry, err);
}

struct dropping {
    struct bytes text, alias;
};

static enum status decide_drop(void *context, struct txn *txn, struct error *err)
{
    const struct dropping *dropping = context;
    json_t *root = NULL, *alias = NULL, *alias_root = NULL;
    enum status st = hospitals_root_in(txn, dropping->text, &root, err);
    if (st == ST_OK)
        st = hospitals_get_in(txn, dropping->alias, &alias, err);
    if (st == ST_OK)
        st = hospitals_root_in(txn, dropping->alias, &alias_root, err);
    if (st == ST_OK && (!json_object_get(alias, "same_as") || !json_equal(root, alias_root)))
        st = error_set(err, ST_NOT_FOUND, "the hospital has no such alias");
    if (st == ST_OK && json_object_get(alias, "join")) {
        error_set(err, ST_CONFLICT, "that is a hospital that was joined to this one");
        st = error_hint(err, "Undo the join to part them.");
    }
    if (st == ST_OK) {
        if (bytes_equal(member(root, "code"), dropping->alias))
            json_object_del(root, "code");
        if (bytes_equal(member(root, "name"), dropping->alias))
            json_object_del(root, "name");
        hospitals_put(txn, root);
        hospitals_delete(txn, dropping->alias);
    }
    json_decref(root);
    json_decref(alias);
    json_decref(alias_root);
    return st;
}

enum status register_drop_alias(struct store *store, struct bytes text, struct bytes alias,
                                struct error *err)
{
    return commit_run(store, decide_drop, &(struct dropping){text, alias}, err);
}
