#include "ingest/villages.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "ingest/hospital_register.h"
#include "records/audit/trail.h"
#include "schema/json.h"
#include "schema/text_cursor.h"

enum { TEXT_LIMIT_CHARACTERS = 100 }; /* FIELD_HOSPITAL's */

/* A hospital on the way down from the import's own. */
struct village {
    struct bytes text;     /* as records show it, or will */
    struct bytes stand_in; /* the same if it is in the tree; or else the nearest above that is */
    struct register_entry *entry; /* if it is not in the catalogue */
    bool is_new;                  /* and only the roster names it */
};

struct villages {
    struct database *db;
    struct scope *scope;
    pthread_mutex_t lock;
    struct map known; /* a parent's text, a line feed, a level and a name -> struct village */
    struct register_entry *entries[VILLAGES_NEW_LIMIT];
    size_t entry_count;
    bool has_entered; /* so no more may be noted, or a stand-in would be stored */
    struct buffer key;
    struct arena arena;
};

struct villages *villages_new(struct database *db, struct scope *scope)
{
    struct villages *villages = mem_alloc(sizeof *villages);
    *villages = (struct villages){.db = db,
                                  .scope = scope,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .known.value_size = sizeof(struct village)};
    return villages;
}

void villages_free(struct villages *villages)
{
    if (!villages)
        return;
    map_free(&villages->known);
    buffer_free(&villages->key);
    arena_free(&villages->arena);
    free(villages);
}

/* A clinic is called after its place: 河湾村卫生室 is 河湾村's. */
static bool is_called(const struct hospital_entry *entry, struct bytes place)
{
    struct bytes name = entry->name.len ? entry->name : entry->text;
    if (!bytes_starts_with(name, place))
        return hospital_entry_has_name(entry, place);
    name = bytes_skip(name, place.len);
    return !name.len || bytes_starts_with(name, bytes_of("卫生")) ||
           bytes_starts_with(name, bytes_of("中心卫生")) ||
           bytes_starts_with(name, bytes_of("社区卫生"));
}

/* The nearest at any depth below `top`, which a township that shares its name with one of its
 * villages is not. ST_CONFLICT if two are as near. */
static enum status find_below(const struct hierarchy *hierarchy, const struct hospital_key *top,
                              struct bytes name, const struct hospital_entry **found,
                              struct error *err)
{
    struct arena arena = {0};
    struct hospital_keys keys = {0};
    size_t children = 0, others = 0;
    hierarchy_add_covered(hierarchy, top, &arena, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &keys.items[i]);
        const struct hospital_key *parent = hierarchy_parent(hierarchy, &entry->key);
        if (!parent || entry->is_alias ||
            hospital_key_equal(hierarchy_join_root(hierarchy, &entry->key), top) ||
            !(is_called(entry, name) || bytes_equal(entry->code, name)))
            continue;
        bool is_child = hospital_key_equal(parent, top);
        if (is_child || !children)
            *found = entry;
        *(is_child ? &children : &others) += 1;
    }
    arena_free(&arena);
    return children > 1 || (!children && others > 1)
               ? error_set(err, ST_CONFLICT,
                           "several hospitals have the name of this township or "
                           "village; write its code")
               : ST_OK;
}

static bool holds(struct bytes name, const char *word)
{
    return name.len && memmem(name.data, name.len, word, strlen(word));
}

static bool is_like_township(struct bytes name)
{
    return text_ends_with(name, "卫生院") || text_ends_with(name, "服务中心") ||
           text_ends_with(name, "乡") || text_ends_with(name, "镇") || text_ends_with(name, "街道");
}

/* Whether there are hospitals below it, and none of them is a township's or larger. */
static bool has_only_villages(const struct hierarchy *hierarchy, const struct hospital_key *top)
{
    struct arena arena = {0};
    struct hospital_keys keys = {0};
    size_t below = 0, larger = 0;
    hierarchy_add_covered(hierarchy, top, &arena, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        const struct hospital_entry *entry = hierarchy_entry(hierarchy, &keys.items[i]);
        if (!hierarchy_parent(hierarchy, &entry->key) || entry->is_alias ||
            hospital_key_equal(hierarchy_join_root(hierarchy, &entry->key), top))
            continue;
        struct bytes name = entry->name.len ? entry->name : entry->text;
        below++;
        larger += is_like_township(name) || holds(name, "医院");
    }
    arena_free(&arena);
    return below && !larger;
}

/* A township is not added among another's villages. 城关 is one if there is a 城关卫生院. */
static enum status check_new_township(struct villages *villages, const struct hospital_key *own,
                                      struct bytes name, struct error *err)
{
    struct hospital centre;
    if (!has_only_villages(hierarchy_now(villages->db->hierarchy), own))
        return ST_OK;
    const char *text = arena_printf(&villages->arena, "%.*s卫生院", BYTES_ARGS(name));
    if (hospitals_resolve(villages->db->hierarchy, bytes_of(text), &centre, err) != ST_OK)
        return err->status;
    if (centre.is_new && !is_like_township(name))
        return ST_OK;
    error_set(err, ST_BAD_REQUEST,
              "the roster names the township %.*s, but the row's hospital has villages of its own",
              BYTES_ARGS(name));
    return error_hint(err, "Take out the rows of other townships. If the name is this hospital's, "
                           "make it an alias, or map its column to extra.");
}

/* A sheet may begin its path at the hospital itself, or above it. A name that is another's beside
 * it is refused, and not entered a second time. */
static enum status find_known(struct villages *villages, struct bytes parent, struct bytes name,
                              bool is_township, struct bytes *text, struct error *err)
{
    const struct hierarchy *hierarchy = hierarchy_now(villages->db->hierarchy);
    const struct hospital_entry *found = NULL;
    struct hospital own, named;
    if (hospitals_resolve(villages->db->hierarchy, parent, &own, err) != ST_OK ||
        hospitals_resolve(villages->db->hierarchy, name, &named, err) != ST_OK ||
        find_below(hierarchy, &own.key, name, &found, err) != ST_OK)
        return err->status;
    *text = found ? found->text : BYTES_NONE;
    bool is_own = hospital_key_equal(&named.key, &own.key) ||
                  is_called(&(struct hospital_entry){.text = parent}, name);
    for (const struct hospital_key *at = &own.key; at && !is_own;
         at = is_township ? hierarchy_parent(hierarchy, at) : NULL)
        is_own = is_called(hierarchy_entry(hierarchy, at), name);
    if (is_own && (is_township || !found))
        *text = parent;
    const struct hospital_key *above = hierarchy_parent(hierarchy, &own.key);
    if (!text->len && above && find_below(hierarchy, above, name, &found, err) != ST_OK)
        return err->status;
    bool is_beside =
        found && above && hospital_key_equal(hierarchy_parent(hierarchy, &found->key), above);
    if (!text->len && (is_beside || (is_township && !named.is_new)))
        return error_set(err, ST_CONFLICT,
                         "the row's township or village is not below the row's hospital");
    if (!text->len && !scope_owns(villages->scope, &own.key))
        return error_set(err, ST_FORBIDDEN, "a clinic may write only its own hospital's records");
    return !text->len && is_township ? check_new_township(villages, &own.key, name, err) : ST_OK;
}

static struct register_entry *add_entry(struct villages *villages, struct register_entry entry)
{
    return villages->entries[villages->entry_count++] =
               memcpy(arena_alloc(&villages->arena, sizeof entry), &entry, sizeof entry);
}

static enum status note_new(struct villages *villages, struct village *parent, struct bytes name,
                            struct village *child, struct error *err)
{
    if (memchr(name.data, '/', name.len) ||
        text_length(parent->text) + 1 + text_length(name) > TEXT_LIMIT_CHARACTERS)
        return error_set(err, ST_CONFLICT,
                         "a new township or village has a slash in its name, or too long a name");
    if (villages->has_entered || villages->entry_count + 2 > VILLAGES_NEW_LIMIT)
        return error_set(err, ST_CONFLICT, "one file may add at most %d hospitals",
                         VILLAGES_NEW_LIMIT);
    /* The import's own hospital may have no entry yet either. */
    if (!parent->entry)
        parent->entry = add_entry(villages, (struct register_entry){.hospital = parent->text});
    struct bytes text = bytes_of(
        arena_printf(&villages->arena, "%.*s/%.*s", BYTES_ARGS(parent->text), BYTES_ARGS(name)));
    /* As one with a namesake, it never draws in a hospital of that name from outside. */
    *child = (struct village){
        text, parent->stand_in,
        add_entry(villages, (struct register_entry){.name = arena_copy(&villages->arena, name),
                                                    .parent_entry = parent->entry,
                                                    .has_namesake = true}),
        true};
    return ST_OK;
}

static struct bytes key_of(struct villages *villages, struct bytes parent, int level,
                           struct bytes name)
{
    villages->key.len = 0;
    buffer_printf(&villages->key, "%.*s\n%d%.*s", BYTES_ARGS(parent), level, BYTES_ARGS(name));
    return buffer_bytes(&villages->key);
}

static struct village *remember(struct villages *villages, struct village village)
{
    struct village *kept = map_add(&villages->known, buffer_bytes(&villages->key), NULL);
    *kept = village;
    return kept;
}

static enum status descend(struct villages *villages, struct village **at, int level,
                           struct bytes name, struct error *err)
{
    struct village *child = map_find(&villages->known, key_of(villages, (*at)->text, level, name));
    struct village found = {0};
    if (!child && !(*at)->is_new &&
        find_known(villages, (*at)->text, name, !level, &found.text, err) != ST_OK)
        return err->status;
    found.stand_in = found.text;
    if (!child && !found.text.len && note_new(villages, *at, name, &found, err) != ST_OK)
        return err->status;
    *at = child ? child : remember(villages, found);
    return ST_OK;
}

/* A title adds no village, since its words may only look like a name. */
static enum status descend_by_title(struct villages *villages, struct village **at,
                                    struct bytes name, struct finding *doubt, struct error *err)
{
    struct village *child =
        map_find(&villages->known, key_of(villages, (*at)->text, TABLE_LEVEL_COUNT, name));
    struct bytes text = BYTES_NONE;
    if (!child && !(*at)->is_new &&
        find_known(villages, (*at)->text, name, false, &text, err) != ST_OK)
        return err->status;
    child = child ? child : remember(villages, (struct village){.text = text, .stand_in = text});
    if (child->text.len)
        *at = child;
    else
        *doubt = (struct finding){"", "unknown_village",
                                  "the sheet's name or title has a village that is not below the "
                                  "row's hospital, so the event stays with that hospital; to add "
                                  "the village, give the sheet a column 村"};
    return ST_OK;
}

enum status villages_place(struct villages *villages, const struct intake_row *row,
                           struct record *placed, struct bytes *shown, struct finding *doubt,
                           struct error *err)
{
    struct bytes sent = record_text(row->record, FIELD_HOSPITAL);
    struct hospital own;
    if (hospitals_find(villages->db->hierarchy, villages->scope, HOSPITAL_TO_STORE, sent, &own,
                       err) != ST_OK)
        return err->status;
    *placed = *row->record;
    if (own.issuer.len && bytes_equal(record_text(placed, FIELD_ID_ISSUER), sent))
        record_set_text(placed, FIELD_ID_ISSUER, own.issuer);

    pthread_mutex_lock(&villages->lock);
    struct village *at = map_find(&villages->known, key_of(villages, own.text, 0, BYTES_NONE));
    if (!at) {
        struct bytes text = arena_copy(&villages->arena, own.text);
        at = remember(villages, (struct village){.text = text, .stand_in = text});
    }
    enum status st = ST_OK;
    for (int level = 0; level < TABLE_LEVEL_COUNT && st == ST_OK; level++)
        if (level && row->has_titles_village)
            st = descend_by_title(villages, &at, row->levels[level], doubt, err);
        else if (row->levels[level].len)
            st = descend(villages, &at, level, row->levels[level], err);
    if (!bytes_equal(at->stand_in, own.text))
        record_set_text(placed, FIELD_HOSPITAL, at->stand_in);
    *shown = at->text;
    pthread_mutex_unlock(&villages->lock);
    return st;
}

void villages_list_new(const struct villages *villages, json_t *texts)
{
    for (size_t i = 0; i < villages->known.count; i++) {
        const struct village *village = villages->known.entries[i].value;
        if (village->is_new)
            json_array_append_new(texts, json_of_bytes(village->text));
    }
}

/* The trail shows it as it shows any other addition to the tree. */
static void audit_entering(const struct villages *villages)
{
    const struct audit_note *cause = audit_note_current();
    struct audit_note note = {.facts = {.action = AUDIT_ADMIN, .author = villages->scope->author},
                              .method = "POST",
                              .route = "/v1/hospitals"};
    if (cause) {
        note.facts.import = cause->facts.import;
        note.facts.address = cause->facts.address;
    }
    audit_record(villages->db->store, &note);
    audit_note_free(&note);
}

enum status villages_enter(struct villages *villages, bool *entered, struct error *err)
{
    *entered = villages->entry_count;
    if (!*entered)
        return ST_OK;
    enum status st = register_add(villages->db, villages->entries, villages->entry_count, false,
                                  &villages->arena, err);
    if (st == ST_OK)
        audit_entering(villages);
    villages->has_entered = true;
    map_free(&villages->known);
    villages->known.value_size = sizeof(struct village);
    villages->scope->hierarchy = hierarchy_now(villages->db->hierarchy);
    return st == ST_OK ? ST_OK : error_prefix(err, "its villages cannot be entered");
}
