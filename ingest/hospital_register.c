#include "ingest/hospital_register.h"

#include "base/map.h"
#include "base/text.h"
#include "schema/json.h"

enum { TEXT_LIMIT_CHARACTERS = 100 }; /* FIELD_HOSPITAL's */

static struct bytes member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(entry, name));
}

static void set_member(json_t *entry, const char *name, struct bytes text)
{
    if (text.len)
        json_object_set_new(entry, name, json_of_bytes(text));
}

json_t *register_describe(const struct hierarchy *hierarchy, const struct hospital_entry *root)
{
    struct arena arena = {0};
    struct hospital_keys keys = {0};
    json_t *aliases = json_array();
    json_t *joined = json_array();
    hierarchy_add_synonyms(hierarchy, &root->key, &arena, &keys);
    for (size_t i = 0, count = hospital_keys_sort(keys.items, keys.count); i < count; i++) {
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &keys.items[i]);
        if (entry->is_alias)
            json_array_append_new(aliases, json_of_bytes(entry->text));
        for (size_t n = 0; n < entry->former_name_count; n++)
            json_array_append_new(aliases, json_of_bytes(entry->former_names[n]));
        if (entry->join_into.len)
            json_array_append_new(joined,
                                  json_pack("{sososo}", "hospital", json_of_bytes(entry->text),
                                            "into", json_of_bytes(entry->join_into), "state",
                                            json_of_bytes(entry->join_state)));
    }
    arena_free(&arena);
    json_t *description = json_pack("{sososo}", "hospital", json_of_bytes(root->text), "aliases",
                                    aliases, "joined", joined);
    const struct hospital_key *parent = hierarchy_parent(hierarchy, &root->key);
    set_member(description, "code", root->code);
    set_member(description, "name", root->name);
    set_member(description, "parent",
               parent ? hierarchy_entry(hierarchy, parent)->text : BYTES_NONE);
    set_member(description, "closed", root->closed);
    return description;
}

/* The register as a job is changing it, since a job cannot read its own changes. Entries are
 * borrowed from it. One that cannot be read seems absent, and its failure ends the job. */
struct draft {
    struct txn *txn;
    const struct hierarchy *hierarchy;
    json_t *entries;     /* by text: each that has been read or made */
    json_t *changed;     /* by text: those to store */
    struct map siblings; /* a parent's text, a NUL and a name -> an entry that may have both */
    struct map names;    /* those whose stored hospitals are in `siblings` */
    struct arena arena;
    struct error failure;
};

static struct draft draft_open(struct database *db, struct txn *txn)
{
    return (struct draft){.txn = txn,
                          .hierarchy = hierarchy_now(db->hierarchy),
                          .entries = json_object(),
                          .changed = json_object(),
                          .siblings.value_size = sizeof(json_t *)};
}

/* Lists the changes if `st` is ST_OK, and gives the job's status. */
static enum status draft_close(struct draft *draft, enum status st, struct error *err)
{
    if (draft->failure.status != ST_OK)
        st = (*err = draft->failure).status;
    for (void *at = json_object_iter(draft->changed); st == ST_OK && at;
         at = json_object_iter_next(draft->changed, at))
        hospitals_put(draft->txn, json_object_iter_value(at));
    json_decref(draft->entries);
    json_decref(draft->changed);
    map_free(&draft->siblings);
    map_free(&draft->names);
    arena_free(&draft->arena);
    return st;
}

static json_t *with_entry(json_t *by_text, json_t *entry)
{
    json_object_set(by_text, json_string_value(json_object_get(entry, "text")), entry);
    return entry;
}

static json_t *entry_of(struct draft *draft, struct bytes text)
{
    if (!text.len)
        return NULL;
    json_t *entry = json_object_getn(draft->entries, (const char *)text.data, text.len);
    if (entry)
        return entry;
    struct error cause;
    enum status st = hospitals_get_in(draft->txn, text, &entry, &cause);
    if (st == ST_OK)
        json_decref(with_entry(draft->entries, entry));
    else if (st != ST_NOT_FOUND)
        draft->failure = cause;
    return entry;
}

static json_t *new_entry(struct draft *draft, struct bytes text)
{
    json_t *entry = json_pack("{so}", "text", json_of_bytes(text));
    json_decref(with_entry(draft->changed, with_entry(draft->entries, entry)));
    return entry;
}

/* The entry that a text was given to: that of a joined hospital, rather than the one it is in. */
static json_t *owner_of(struct draft *draft, struct bytes text)
{
    json_t *entry = entry_of(draft, text);
    while (member(entry, "same_as").len && !json_object_get(entry, "join"))
        entry = entry_of(draft, member(entry, "same_as"));
    return entry;
}

static json_t *root_of(struct draft *draft, struct bytes text)
{
    json_t *entry = entry_of(draft, text);
    while (member(entry, "same_as").len)
        entry = entry_of(draft, member(entry, "same_as"));
    return entry;
}

static json_t *parent_of(struct draft *draft, const json_t *entry)
{
    return root_of(draft, member(entry, "parent"));
}

static json_t *above(struct draft *draft, const json_t *entry)
{
    struct bytes same_as = member(entry, "same_as");
    return entry_of(draft, same_as.len ? same_as : member(entry, "parent"));
}

/* A hospital that records brought is called by its text. */
static struct bytes name_of(const json_t *entry)
{
    return member(entry, json_object_get(entry, "name") ? "name" : "text");
}

static json_t **sibling_slot(struct draft *draft, const json_t *parent, struct bytes name)
{
    struct buffer key = {0};
    buffer_printf(&key, "%.*s%c%.*s", BYTES_ARGS(member(parent, "text")), 0, BYTES_ARGS(name));
    json_t **slot = map_add(&draft->siblings, buffer_bytes(&key), NULL);
    buffer_free(&key);
    return slot;
}

/* Those with that name in the store, and the one whose text it is. */
static struct hospital_keys stored_namesakes(struct draft *draft, struct bytes name)
{
    struct hospital_keys keys = {0};
    struct hospital_key own;
    hospitals_key(draft->hierarchy->store, name, &own);
    hospital_keys_add(&keys, &own, &draft->arena);
    hierarchy_add_named(draft->hierarchy, name, &draft->arena, &keys);
    return keys;
}

static json_t *child_named(struct draft *draft, const json_t *parent, struct bytes name)
{
    bool is_first = false;
    map_add(&draft->names, name, &is_first);
    struct hospital_keys keys =
        is_first ? stored_namesakes(draft, name) : (struct hospital_keys){0};
    for (size_t i = 0; i < keys.count; i++) {
        json_t *entry = entry_of(draft, hierarchy_entry(draft->hierarchy, &keys.items[i])->text);
        json_t **slot = sibling_slot(draft, parent_of(draft, entry), name);
        /* One that was joined is still found, so that its sheet can be loaded again. */
        if (bytes_equal(name_of(entry), name) && (!*slot || !json_object_get(entry, "same_as")))
            *slot = entry;
    }
    json_t *found = *sibling_slot(draft, parent, name);
    return found && parent_of(draft, found) == parent && bytes_equal(name_of(found), name) ? found
                                                                                           : NULL;
}

static bool is_at_or_below(struct draft *draft, const json_t *entry, const json_t *top)
{
    while (entry && entry != top)
        entry = above(draft, entry);
    return entry;
}

static enum status refuse_cycle(struct error *err)
{
    error_set(err, ST_CONFLICT, "that would put a hospital below itself");
    return error_hint(err, "Move the lower one out first.");
}

/* Of the entry, and of all that its hospital covers in the store. */
static enum status check_depth(struct draft *draft, const json_t *top, struct error *err)
{
    struct hospital_keys keys = {0};
    struct hospital_key key;
    hospitals_key(draft->hierarchy->store, member(top, "text"), &key);
    hierarchy_add_covered(draft->hierarchy, &key, &draft->arena, &keys);
    for (size_t i = 0; i <= keys.count; i++) {
        const json_t *at =
            i ? entry_of(draft, hierarchy_entry(draft->hierarchy, &keys.items[i - 1])->text) : top;
        for (size_t depth = 0; at; at = above(draft, at))
            if ((depth += !member(at, "same_as").len) > REGISTER_DEPTH_LIMIT)
                return error_set(err, ST_CONFLICT, "the tree would have more than %d levels",
                                 REGISTER_DEPTH_LIMIT);
    }
    return ST_OK;
}

enum status register_check_place(struct database *db, struct txn *txn, json_t *entry,
                                 struct error *err)
{
    struct draft draft = draft_open(db, txn);
    with_entry(draft.entries, entry);
    enum status st = is_at_or_below(&draft, above(&draft, entry), entry)
                         ? refuse_cycle(err)
                         : check_depth(&draft, entry, err);
    return draft_close(&draft, st, err);
}

static enum status refuse_taken(const json_t *stored, struct error *err)
{
    error_set(err, ST_CONFLICT, "a code, name or alias of this entry is another hospital's: %.*s",
              BYTES_ARGS(member(stored, "text")));
    return error_hint(err, "To change that hospital, edit it. If the two are one and both are "
                           "entered, join them.");
}

static bool differs(struct bytes given, struct bytes stored)
{
    return given.len && stored.len && !bytes_equal(given, stored);
}

/* Whether a new entry repeats a stored one, or only adds to it. A name that is registered may well
 * be a second hospital's too, so outside a tree it is not enough to give the first a code. */
static bool describes(const struct register_entry *entry, const json_t *stored, bool is_in_tree)
{
    struct bytes text = member(stored, "text");
    struct bytes code = member(stored, "code");
    struct bytes name = member(stored, "name");
    if (differs(entry->code, code) || differs(entry->name, name))
        return false;
    if ((is_in_tree || !name.len) && bytes_equal(entry->name, name_of(stored)))
        return true;
    if (entry->code.len)
        return code.len || (bytes_equal(entry->code, text) && !bytes_equal(name, text));
    return name.len;
}

/* For an entry with a parent, a name means the sibling that has it. It means a hospital at the top
 * only if records brought that one or the sheet shows it to be a parent, and no other could be
 * meant.
 */
static json_t *child_meant(struct draft *draft, const struct register_entry *entry,
                           const json_t *parent)
{
    json_t *found = child_named(draft, parent, entry->name);
    if (found || entry->has_namesake || !(found = root_of(draft, entry->name)))
        return found;
    bool is_registered = json_object_get(found, "name") || json_object_get(found, "code");
    bool is_free = !json_object_get(found, "parent") && !is_at_or_below(draft, parent, found);
    return is_free && (entry->is_parent || !is_registered) && describes(entry, found, true) ? found
                                                                                            : NULL;
}

/* With no parent given, a name may still be that of a hospital which has one. */
static enum status find_by_name(struct draft *draft, const struct register_entry *entry,
                                json_t **found, struct error *err)
{
    static const struct scope everywhere = SCOPE_OF_SERVER;
    struct hospital hospital;
    if ((*found = owner_of(draft, entry->name)))
        return ST_OK;
    if (hospitals_find(draft->hierarchy->cache, &everywhere, HOSPITAL_TO_STORE, entry->name,
                       &hospital, err) != ST_OK)
        return entry->code.len ? ST_OK : err->status;
    json_t *named = owner_of(draft, hospital.exact);
    *found = named && describes(entry, named, true) ? named : NULL;
    return ST_OK;
}

/* The entry that is to be changed; NULL if the hospital is new. */
static enum status find_target(struct draft *draft, const struct register_entry *entry,
                               const json_t *parent, json_t **target, struct error *err)
{
    if (entry->hospital.len) {
        *target = root_of(draft, entry->hospital);
        return ST_OK;
    }
    *target = owner_of(draft, entry->code);
    if (!*target && entry->name.len && parent)
        *target = child_meant(draft, entry, parent);
    else if (!*target && entry->name.len && find_by_name(draft, entry, target, err) != ST_OK)
        return err->status;
    for (size_t i = 0; !*target && i < entry->alias_count; i++)
        *target = owner_of(draft, entry->aliases[i]);
    return !*target || describes(entry, *target, parent || entry->is_from_sheet)
               ? ST_OK
               : refuse_taken(*target, err);
}

/* With no code, a hospital in a tree shows its parent's text before its name, for good. */
static enum status make_target(struct draft *draft, const struct register_entry *entry,
                               const json_t *parent, json_t **target, struct error *err)
{
    struct bytes text = entry->hospital.len ? entry->hospital : entry->code;
    if (!text.len && parent)
        text = bytes_of(arena_printf(&draft->arena, "%.*s/%.*s", BYTES_ARGS(member(parent, "text")),
                                     BYTES_ARGS(entry->name)));
    text = text.len ? text : entry->name;
    if (text_length(text) > TEXT_LIMIT_CHARACTERS)
        return error_set(err, ST_CONFLICT, "its name and its parent's are too long without a code");
    if (entry_of(draft, text))
        return refuse_taken(root_of(draft, text), err);
    *target = new_entry(draft, text);
    return ST_OK;
}

/* Makes `text` mean the target, wherever it is written. */
static enum status claim(struct draft *draft, struct bytes text, const json_t *target,
                         struct error *err)
{
    const json_t *holder = root_of(draft, text);
    if (holder)
        return holder == root_of(draft, member(target, "text")) ? ST_OK : refuse_taken(holder, err);
    if (text.len)
        set_member(new_entry(draft, text), "same_as", member(target, "text"));
    return ST_OK;
}

static bool drop_former_name(json_t *entry, struct bytes name)
{
    json_t *names = json_object_get(entry, "former_names");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (bytes_equal(json_bytes(json_array_get(names, i)), name))
            return !json_array_remove(names, i);
    return false;
}

/* The old name is kept, or what is still sent under it could go to a namesake. */
static enum status set_name(struct draft *draft, json_t *target, struct bytes name,
                            struct error *err)
{
    struct bytes old = member(target, "name");
    if (differs(name, old) && root_of(draft, old) != target) {
        if (!json_object_get(target, "former_names"))
            json_object_set_new(target, "former_names", json_array());
        json_t *names = json_object_get(target, "former_names");
        if (json_array_size(names) == REGISTER_TEXT_LIMIT)
            return error_set(err, ST_CONFLICT, "a hospital keeps at most %d former names",
                             REGISTER_TEXT_LIMIT);
        json_array_append_new(names, json_of_bytes(old));
    }
    drop_former_name(target, name);
    set_member(target, "name", name);
    return ST_OK;
}

/* Gives the target its parent and its name, which depend on each other. */
static enum status place(struct draft *draft, const struct register_entry *entry, json_t *target,
                         json_t *parent, struct error *err)
{
    json_t *old_parent = parent_of(draft, target);
    struct bytes name = entry->name.len ? entry->name : name_of(target);
    if (is_at_or_below(draft, parent, target))
        return refuse_cycle(err);
    if (!parent && !entry->leaves_parent)
        parent = old_parent;
    const json_t *namesake = parent ? child_named(draft, parent, name) : NULL;
    if (namesake && namesake != target && !json_object_get(namesake, "same_as") &&
        (parent != old_parent || !bytes_equal(name, name_of(target))))
        return refuse_taken(namesake, err);
    if (!parent && (entry->name.len || old_parent) && claim(draft, name, target, err) != ST_OK)
        return err->status;
    if (parent)
        *sibling_slot(draft, parent, name) = target;
    if (parent != old_parent) {
        json_object_del(target, "parent");
        set_member(target, "parent", member(parent, "text"));
    }
    return set_name(draft, target, entry->name, err);
}

static enum status change(struct draft *draft, const struct register_entry *entry, json_t *target,
                          json_t *parent, struct error *err)
{
    enum status st = claim(draft, entry->code, target, err);
    if (st == ST_OK)
        st = place(draft, entry, target, parent, err);
    for (size_t i = 0; st == ST_OK && i < entry->alias_count; i++)
        st = claim(draft, entry->aliases[i], target, err);
    set_member(target, "code", entry->code);
    if (entry->sets_last_open_day && entry->last_open_day == HOSPITAL_NEVER_CLOSED)
        json_object_del(target, "last_open_day");
    else if (entry->sets_last_open_day)
        json_object_set_new(target, "last_open_day", json_integer(entry->last_open_day));
    return st;
}

static enum status apply(struct draft *draft, struct register_entry *entry, struct arena *arena,
                         struct error *err)
{
    struct bytes parent_text = entry->parent_entry ? entry->parent_entry->text : entry->parent;
    json_t *parent = root_of(draft, parent_text);
    json_t *target = NULL;
    if (parent_text.len && !parent)
        return error_set(err, ST_CONFLICT, "the parent is not a known hospital");
    if (find_target(draft, entry, parent, &target, err) != ST_OK)
        return err->status;
    bool is_new = !target;
    if (is_new && make_target(draft, entry, parent, &target, err) != ST_OK)
        return err->status;
    json_t *before = json_deep_copy(target);
    enum status st = change(draft, entry, target, parent, err);
    entry->text = arena_copy(arena, member(target, "text"));
    entry->outcome = REGISTER_UNCHANGED;
    if (is_new || !json_equal(before, target)) {
        bool stays = bytes_equal(member(before, "parent"), member(target, "parent"));
        entry->outcome = is_new ? REGISTER_ADDED : stays ? REGISTER_CHANGED : REGISTER_MOVED;
        with_entry(draft->changed, target);
    }
    json_decref(before);
    return st;
}

struct adding {
    struct database *db;
    struct register_entry *const *entries;
    size_t count;
    struct arena *arena;
    struct error first_refusal;
};

static void refuse(struct adding *adding, struct register_entry *entry, const struct error *cause)
{
    entry->outcome = REGISTER_REFUSED;
    entry->refusal = arena_text(adding->arena, bytes_of(cause->message));
    if (adding->first_refusal.status == ST_OK)
        adding->first_refusal = *cause;
}

/* Applies the highest entry that is waiting, of this one and those above it. */
static void apply_highest(struct adding *adding, struct draft *draft, struct register_entry *entry)
{
    struct error cause;
    for (size_t steps = 0; entry->parent_entry && entry->parent_entry->outcome == REGISTER_WAITING;
         entry = entry->parent_entry) {
        if (++steps > REGISTER_DEPTH_LIMIT) {
            error_set(&cause, ST_CONFLICT, "its parents form a cycle, or more than %d levels",
                      REGISTER_DEPTH_LIMIT);
            refuse(adding, entry, &cause);
            return;
        }
    }
    if (entry->parent_entry && entry->parent_entry->outcome == REGISTER_REFUSED)
        entry->outcome = REGISTER_REFUSED;
    else if (apply(draft, entry, adding->arena, &cause) != ST_OK)
        refuse(adding, entry, &cause);
}

static enum status decide_add(void *context, struct txn *txn, struct error *err)
{
    struct adding *adding = context;
    struct draft draft = draft_open(adding->db, txn);
    adding->first_refusal.status = ST_OK;
    for (size_t i = 0; i < adding->count; i++) {
        adding->entries[i]->outcome = REGISTER_WAITING;
        adding->entries[i]->refusal = NULL;
    }
    for (size_t i = 0; i < adding->count; i++)
        while (adding->entries[i]->outcome == REGISTER_WAITING)
            apply_highest(adding, &draft, adding->entries[i]);
    for (size_t i = 0; i < adding->count; i++) {
        struct register_entry *entry = adding->entries[i];
        if ((entry->outcome == REGISTER_ADDED || entry->outcome == REGISTER_MOVED) &&
            check_depth(&draft, entry_of(&draft, entry->text), err) != ST_OK)
            refuse(adding, entry, err);
    }
    *err = adding->first_refusal;
    return draft_close(&draft, err->status, err);
}

enum status register_add(struct database *db, struct register_entry *const *entries, size_t count,
                         bool is_dry_run, struct arena *arena, struct error *err)
{
    struct adding adding = {.db = db, .entries = entries, .count = count, .arena = arena};
    return (is_dry_run ? commit_dry_run : commit_run)(db->store, decide_add, &adding, err);
}

struct dropping {
    struct database *db;
    struct bytes text, alias;
};

static enum status drop_alias(struct draft *draft, json_t *root, struct bytes text,
                              struct error *err)
{
    const json_t *alias = entry_of(draft, text);
    with_entry(draft->changed, root);
    if (drop_former_name(root, text))
        return ST_OK;
    if (!json_object_get(alias, "same_as") || root_of(draft, text) != root)
        return error_set(err, ST_NOT_FOUND, "the hospital has no such alias");
    if (json_object_get(alias, "join")) {
        error_set(err, ST_CONFLICT, "that is a hospital that was joined to this one");
        return error_hint(err, "Undo the join to part them.");
    }
    if (bytes_equal(member(root, "code"), text))
        json_object_del(root, "code");
    if (bytes_equal(member(root, "name"), text))
        json_object_del(root, "name");
    hospitals_delete(draft->txn, text);
    return ST_OK;
}

static enum status decide_drop(void *context, struct txn *txn, struct error *err)
{
    const struct dropping *dropping = context;
    struct draft draft = draft_open(dropping->db, txn);
    json_t *root = root_of(&draft, dropping->text);
    enum status st = root ? drop_alias(&draft, root, dropping->alias, err)
                          : error_set(err, ST_NOT_FOUND, "there is no such hospital");
    return draft_close(&draft, st, err);
}

enum status register_drop_alias(struct database *db, struct bytes text, struct bytes alias,
                                struct error *err)
{
    return commit_run(db->store, decide_drop, &(struct dropping){db, text, alias}, err);
}
