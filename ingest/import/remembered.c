/* A mapping's id is a keyed hash of its hospital and of the headings that it gives its table, which
 * a rejects file repeats. Without the mapping the same table may seem to have other headings, as
 * when only one of its header's rows is understood. An alias leads from those to the id. */
#include "ingest/import/remembered.h"

#include <stdlib.h>

#include "base/words.h"
#include "ingest/import/settings.h"
#include "ingest/readers/layout.h"
#include "jobs/jobs.h"
#include "records/hospitals.h"
#include "schema/heading.h"
#include "schema/json.h"
#include "schema/table_plan.h"
#include "store/catalogue.h"
#include "store/vault.h"

#define MAPPING_KIND "mapping"

/* Any other constant, such as the ID number for one cuff's export, is true of one file only. */
#define SOURCE_CONSTANTS "item id_type id_issuer programme method timezone"

enum {
    ID_BYTES = 8,
    EVIDENT_HEADER_SCORE = 2, /* which no row of data reaches */
};

/* The rules for one table. */
struct recalled_rules {
    struct recalled_rules *next;
    struct rules rules;
    struct mapping *mapping;
};

struct recall {
    struct database *db;
    const struct rules *rules;
    struct rules bare; /* with no mapping and no item */
    bool is_in_scope, is_pinned;
    struct hospital_key hospital; /* zeros if the rows name their own */
    json_t *hospital_text;
    json_t *given;              /* a mapping file, with the options among its constants */
    json_t *findings, *lessons; /* documents, by id */
    json_t *used;
    struct recalled_rules *recalled;
    struct arena arena;
};

static json_t *section(const json_t *mapping, const char *name)
{
    return json_object_get(mapping, name);
}

static json_t *mapping_of_sections(const json_t *file)
{
    json_t *mapping = json_pack("{s{}s{}s{}}", "columns", "codes", "constants");
    json_object_update_new(mapping, json_deep_copy(file));
    return mapping;
}

static void find_hospital(struct recall *recall, const struct scope *scope)
{
    struct bytes text = json_bytes(section(section(recall->given, "constants"), "hospital"));
    struct hospital found;
    if (!text.len) {
        recall->is_in_scope = scope_can(scope, CAN_MANAGE);
    } else if (hospitals_find(recall->db->hierarchy, scope, HOSPITAL_TO_STORE, text, &found,
                              &(struct error){0}) == ST_OK) { /* or else each row is refused */
        recall->is_in_scope = scope_owns(scope, &found.key);
        recall->hospital = found.sent_as;
        recall->hospital_text = json_of_bytes(
            found.is_new
                ? text
                : hierarchy_entry(hierarchy_now(recall->db->hierarchy), &found.sent_as)->text);
    }
}

struct recall *recall_new(struct database *db, const struct scope *scope, const struct rules *rules,
                          struct bytes mapping, const json_t *pinned)
{
    struct recall *recall = mem_alloc(sizeof *recall);
    *recall = (struct recall){.db = db,
                              .rules = rules,
                              .bare = *rules,
                              .is_pinned = pinned,
                              .findings = pinned ? json_deep_copy(pinned) : json_object(),
                              .lessons = json_object(),
                              .used = json_array()};
    recall->bare.mapping = NULL;
    recall->bare.item = NULL;
    recall->bare.default_count = 0;
    json_t *file = NULL;
    bool has_file =
        mapping.len && json_parse(mapping, &recall->arena, &file, &(struct error){0}) == ST_OK;
    recall->given = mapping_of_sections(has_file ? file : NULL);
    for (const struct raw *value = rules->defaults; value < rules->defaults + rules->default_count;
         value++)
        json_object_set_new(section(recall->given, "constants"),
                            arena_text(&recall->arena, value->name), json_of_bytes(value->text));
    find_hospital(recall, scope);
    return recall;
}

void recall_free(struct recall *recall)
{
    if (!recall)
        return;
    for (struct recalled_rules *each = recall->recalled; each; each = each->next)
        mapping_free(each->mapping);
    json_decref(recall->hospital_text);
    json_decref(recall->given);
    json_decref(recall->findings);
    json_decref(recall->lessons);
    json_decref(recall->used);
    arena_free(&recall->arena);
    free(recall);
}

static bool is_named(const struct table_column *column)
{
    return column->heading.len && !table_heading_is_rejected(column->heading);
}

static uint64_t hash_heading(struct recall *recall, struct bytes heading)
{
    return bytes_hash(heading_key(heading, &recall->arena), 0);
}

static const char *id_of_hash(struct recall *recall, uint64_t hash)
{
    uint8_t text[HOSPITAL_BYTES + sizeof hash];
    uint8_t keyed[ID_BYTES];
    char *id = arena_zeroed(&recall->arena, 2 * ID_BYTES + 1, 1);
    memcpy(text, &recall->hospital, HOSPITAL_BYTES);
    be_put(text + HOSPITAL_BYTES, hash, sizeof hash);
    vault_hash(store_vault(recall->db->store), HASH_HOSPITAL, bytes_at(text, sizeof text), keyed,
               sizeof keyed);
    hex_encode(id, bytes_at(keyed, sizeof keyed));
    return id;
}

/* A sum does not depend on the order of the columns. A list of deaths may have the headings of a
 * list of visits, so what a title says of the rows counts too. Its period does not. */
static const char *id_of_table(struct recall *recall, const struct table *table)
{
    uint64_t sum = 0;
    for (size_t i = 0; table && i < table->column_count; i++)
        if (is_named(&table->columns[i]))
            sum += hash_heading(recall, table->columns[i].heading);
    if (!sum)
        return NULL;
    const struct sheet_title *title = &table->plan->title;
    return id_of_hash(recall,
                      bytes_hash(bytes_of(title->event), bytes_hash(bytes_of(title->item), sum)));
}

/* `*document` is borrowed, and is NULL if there is none. */
static enum status look_up(struct recall *recall, const char *id, json_t **document,
                           struct error *err)
{
    *document = id ? json_object_get(recall->findings, id) : NULL;
    if (!id || *document || recall->is_pinned)
        return ST_OK;
    enum status st = catalogue_get(recall->db->store, MAPPING_KIND, bytes_of(id), document, err);
    if (st == ST_OK)
        json_object_set_new(recall->findings, id, *document);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

/* What is given overrides a remembered column by naming its heading, or by giving its field. */
static bool is_overridden(struct recall *recall, const char *heading, const json_t *field)
{
    const struct mapping *given = recall->rules->mapping;
    bool is_shared = bytes_is(json_bytes(field), "extra");
    for (size_t i = 0; !is_shared && i < mapping_column_count(given); i++)
        if (bytes_equal(mapping_column_at(given, i)->field, json_bytes(field)))
            return true;
    return mapping_column(given, heading_key(bytes_of(heading), &recall->arena));
}

/* Adds to `mapping` what it does not override. True if that is anything. */
static bool add_remembered(struct recall *recall, const json_t *document, const struct table *table,
                           json_t *mapping)
{
    const json_t *remembered = section(document, "mapping");
    json_t *columns = json_deep_copy(section(remembered, "columns"));
    for (size_t i = 0; i < table->column_count; i++) {
        struct bytes heading = table->columns[i].heading;
        json_t *field = section(section(document, "hashed_columns"),
                                id_of_hash(recall, hash_heading(recall, heading)));
        if (field)
            json_object_set(columns, arena_text(&recall->arena, heading), field);
    }
    const char *heading = NULL;
    json_t *field = NULL;
    json_object_foreach(columns, heading, field)
    {
        if (!is_overridden(recall, heading, field))
            json_object_set(section(mapping, "columns"), heading, field);
    }
    json_decref(columns);
    json_object_update_missing(section(mapping, "codes"), section(remembered, "codes"));
    json_object_update_missing(section(mapping, "constants"), section(remembered, "constants"));
    return !json_equal(mapping, recall->given) ||
           (!recall->rules->date_order && section(document, "date_order"));
}

/* The given columns come first in `mapping`, and so keep their positions. */
static enum status make_rules(struct recall *recall, const json_t *document, const json_t *mapping,
                              const struct rules **made, struct error *err)
{
    struct recalled_rules *own = arena_alloc(&recall->arena, sizeof *own);
    *own = (struct recalled_rules){recall->recalled, *recall->rules, mapping_new()};
    recall->recalled = own;
    struct rules *rules = &own->rules;
    *made = rules;
    rules->mapping = own->mapping;
    if (!rules->item)
        rules->item =
            schema_find(rules->schema, json_bytes(section(section(mapping, "constants"), "item")));
    struct bytes order = json_bytes(section(document, "date_order"));
    if (!rules->date_order && order.len &&
        normalise_date_order(order, &rules->date_order, err) != ST_OK)
        return err->status;
    struct buffer file = {0};
    json_write(&file, mapping);
    enum status st = mapping_add_file(own->mapping, buffer_bytes(&file), err);
    buffer_free(&file);
    return st;
}

static bool identifies(const struct schema *schema, const char *name)
{
    for (const struct dataset *item = NULL; (item = schema_next(schema, item));) {
        const struct field *field = dataset_field(item, bytes_of(name));
        if (field && field->identifying)
            return !words_find(SOURCE_CONSTANTS, bytes_of(name), NULL);
    }
    return false;
}

/* Copies the members of a section that may be remembered, and names the others in `omitted`. */
static void keep_section(const struct recall *recall, const json_t *mapping, const char *name,
                         json_t *document)
{
    const char *field = NULL;
    json_t *value = NULL;
    bool is_codes = !strcmp(name, "codes");
    json_object_foreach(section(mapping, name), field, value)
    {
        if (is_codes ? !identifies(recall->db->schema, field)
                     : words_find(SOURCE_CONSTANTS, bytes_of(field), NULL))
            json_object_set(section(section(document, "mapping"), name), field, value);
        else if (strcmp(field, "hospital") != 0)
            json_array_append_new(section(document, "omitted"), json_string(field));
    }
}

static void keep_columns(struct recall *recall, const struct table *table, json_t *document)
{
    struct raw *cells = arena_zeroed(&recall->arena, table->column_count, sizeof *cells);
    for (size_t i = 0; i < table->column_count; i++)
        cells[i] = (struct raw){.kind = RAW_TEXT, .text = table->columns[i].heading};
    bool is_evident =
        table_score_header(&recall->bare, cells, table->column_count) >= EVIDENT_HEADER_SCORE;
    for (const struct table_column *column = table->columns;
         column < table->columns + table->column_count; column++) {
        if (is_evident && is_named(column))
            json_array_append_new(section(document, "headings"), json_of_bytes(column->heading));
        if (column->mapped && is_evident)
            json_object_set_new(section(section(document, "mapping"), "columns"),
                                arena_text(&recall->arena, column->mapped->heading),
                                json_of_bytes(column->mapped->field));
        else if (column->mapped)
            json_object_set_new(section(document, "hashed_columns"),
                                id_of_hash(recall, hash_heading(recall, column->heading)),
                                json_of_bytes(column->mapped->field));
    }
}

static bool reads_alike(const json_t *first, const json_t *second)
{
    return json_equal(section(first, "mapping"), section(second, "mapping")) &&
           json_equal(section(first, "hashed_columns"), section(second, "hashed_columns")) &&
           bytes_equal(json_bytes(section(first, "date_order")),
                       json_bytes(section(second, "date_order")));
}

static json_t *blank_document(void)
{
    return json_pack("{s[] so s{} s[]}", "headings", "mapping", mapping_of_sections(NULL),
                     "hashed_columns", "omitted");
}

/* A mapping that is only used again stays the lesson of the import that taught it. */
static void note_lesson(struct recall *recall, const struct sheet_layout *layout,
                        const char *bare_id, const json_t *mapping, const json_t *known)
{
    const char *id = id_of_table(recall, layout->table);
    if (!id)
        return;
    json_t *blank = blank_document();
    json_t *document = blank_document();
    keep_columns(recall, layout->table, document);
    keep_section(recall, mapping, "codes", document);
    keep_section(recall, mapping, "constants", document);
    json_object_update_new(document, json_pack("{ss sO* ss*}", "id", id, "hospital",
                                               recall->hospital_text, "date_order",
                                               import_date_order_name(layout->rules->date_order)));
    if (!reads_alike(document, known ? known : blank)) {
        json_object_set(recall->lessons, id, document);
        if (bare_id && strcmp(bare_id, id) != 0)
            json_object_set_new(recall->lessons, bare_id, json_pack("{ss}", "same_as", id));
    }
    json_decref(document);
    json_decref(blank);
}

static json_t *describe(const json_t *document)
{
    json_t *description = json_deep_copy(document);
    json_t *fields = json_array();
    const char *hash = NULL;
    json_t *field = NULL;
    json_object_foreach(section(description, "hashed_columns"), hash, field)
        json_array_append(fields, field);
    json_object_del(description, "hashed_columns");
    json_object_set_new(description, "unnamed_columns", fields);
    return description;
}

static void note_use(struct recall *recall, const json_t *document)
{
    for (size_t i = 0; i < json_array_size(recall->used); i++)
        if (json_equal(section(json_array_get(recall->used, i), "id"), section(document, "id")))
            return;
    json_array_append_new(recall->used, describe(document));
}

static enum status find_document(struct recall *recall, const char *bare_id, const char *given_id,
                                 json_t **document, struct error *err)
{
    enum status st = look_up(recall, bare_id, document, err);
    if (st == ST_OK && !*document && given_id != bare_id)
        st = look_up(recall, given_id, document, err);
    const char *target = json_string_value(section(*document, "same_as"));
    if (st == ST_OK && target)
        st = look_up(recall, target, document, err);
    if (!section(*document, "mapping"))
        *document = NULL;
    return st;
}

static enum status find_layout(void *context, struct format_reader *reader, size_t sheet,
                               struct arena *arena, struct sheet_layout *layout, struct error *err)
{
    struct recall *recall = context;
    const struct rules *rules = recall->rules;
    if (layout_find(reader, sheet, rules, arena, layout, err) != ST_OK)
        return err->status;
    const char *given_id = id_of_table(recall, layout->headings);
    const char *bare_id = given_id;
    struct sheet_layout trial;
    if (rules->mapping || rules->item) {
        if (layout_find(reader, sheet, &recall->bare, arena, &trial, err) != ST_OK)
            return err->status;
        bare_id = id_of_table(recall, trial.headings);
    }
    json_t *document = NULL;
    enum status st = find_document(recall, bare_id, given_id, &document, err);
    json_t *mapping = json_deep_copy(recall->given);
    const struct table *seen = layout->headings ? layout->headings : &(struct table){0};
    if (st == ST_OK && document && add_remembered(recall, document, seen, mapping)) {
        st = make_rules(recall, document, mapping, &rules, err);
        if (st == ST_OK)
            st = layout_find(reader, sheet, rules, arena, &trial, err);
        /* The table that an alias was made for may have had another row above or below. */
        if (st == ST_OK && bytes_equal(json_bytes(section(document, "id")),
                                       bytes_of(id_of_table(recall, trial.headings)))) {
            *layout = trial;
            note_use(recall, document);
        } else {
            document = NULL;
        }
    }
    if (st == ST_OK)
        note_lesson(recall, layout, bare_id, document ? mapping : recall->given, document);
    json_decref(mapping);
    return st;
}

void recall_serve(struct recall *recall, struct intake_options *options)
{
    options->find_layout = recall && recall->is_in_scope ? find_layout : NULL;
    options->layout_context = recall;
}

json_t *recall_findings(const struct recall *recall)
{
    return recall->findings;
}

json_t *recall_used(const struct recall *recall)
{
    return recall->used;
}

void recall_teach(const struct recall *recall, const json_t *summary, struct txn *txn)
{
    const char *id = NULL;
    json_t *lesson = NULL;
    json_object_foreach(recall->lessons, id, lesson)
    {
        json_t *document =
            json_pack("{ss sO sO sO}", "id", id, "import", section(summary, "import"), "author",
                      section(summary, "author"), "remembered", section(summary, "finished"));
        json_object_update(document, lesson);
        catalogue_put(txn, MAPPING_KIND, bytes_of(id), document);
        json_decref(document);
    }
}

enum status remembered_forget_import(struct txn *txn, uint32_t import, size_t *count,
                                     struct error *err)
{
    json_t *documents = NULL;
    enum status st = catalogue_list_in(txn, MAPPING_KIND, &documents, err);
    *count = 0;
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++) {
        const json_t *document = json_array_get(documents, i);
        if (json_integer_value(section(document, "import")) != import)
            continue;
        catalogue_delete(txn, MAPPING_KIND, json_bytes(section(document, "id")));
        *count += section(document, "mapping") != NULL;
    }
    json_decref(documents);
    return st;
}

static bool is_listed(struct store *store, const struct scope *scope, const json_t *document)
{
    return section(document, "mapping") && job_is_visible(store, scope, document);
}

enum status remembered_list(struct store *store, const struct scope *scope, json_t **list,
                            struct error *err)
{
    json_t *documents = NULL;
    if (catalogue_list(store, MAPPING_KIND, &documents, err) != ST_OK)
        return err->status;
    *list = json_array();
    for (size_t i = 0; i < json_array_size(documents); i++)
        if (is_listed(store, scope, json_array_get(documents, i)))
            json_array_append_new(*list, describe(json_array_get(documents, i)));
    json_decref(documents);
    return ST_OK;
}

struct forgetting {
    struct store *store;
    const struct scope *scope;
    struct bytes id;
};

/* An alias that is left behind leads nowhere, and so does no harm. */
static enum status decide_forget(void *context, struct txn *txn, struct error *err)
{
    const struct forgetting *order = context;
    json_t *document = NULL;
    enum status st = order->id.len == (size_t)2 * ID_BYTES
                         ? catalogue_get_in(txn, MAPPING_KIND, order->id, &document, err)
                         : ST_NOT_FOUND;
    if (st == ST_NOT_FOUND || (st == ST_OK && !is_listed(order->store, order->scope, document)))
        st = error_set(err, ST_NOT_FOUND, "there is no such remembered mapping");
    if (st == ST_OK)
        catalogue_delete(txn, MAPPING_KIND, order->id);
    json_decref(document);
    return st;
}

enum status remembered_forget(struct store *store, const struct scope *scope, struct bytes id,
                              struct error *err)
{
    return commit_run(store, decide_forget, &(struct forgetting){store, scope, id}, err);
}
