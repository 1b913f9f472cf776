/* What GET /v1/datasets says: enough to build a form or a template from. */
#include <math.h>

#include "schema/json.h"
#include "schema/render.h"

static json_t *describe_limit(int64_t scaled, unsigned decimals)
{
    double number = (double)scaled / pow(10, decimals);
    return number == floor(number) ? json_integer((json_int_t)number) : json_real(number);
}

static json_t *describe_codes(const struct code_table *table)
{
    json_t *list = json_array();
    for (size_t i = 0; i < table->count; i++) {
        const struct bytes *text = table->codes[i].text;
        json_array_append_new(list, json_pack("{s:o s:o s:o s:o*}", "code", json_of_bytes(text[0]),
                                              "zh", json_of_bytes(text[LABELS_ZH]), "en",
                                              json_of_bytes(text[LABELS_EN]), "alone",
                                              table->codes[i].alone ? json_true() : NULL));
    }
    return list;
}

static json_t *describe_field(const struct field *field)
{
    json_t *aliases = json_array();
    for (const char *const *alias = field->aliases; *alias; alias++)
        json_array_append_new(aliases, json_string(*alias));
    json_t *object =
        json_pack("{s:s s:i s:s s:s s:s s:s* s:s* s:s* s:b s:b s:b s:o}", "name", field->name,
                  "number", (int)field->number, "type", field_type_names[field->type], "zh",
                  field->label_zh, "en", field->label_en, "element", field->element, "section",
                  field->section, "unit", field->unit, "required", field->required, "sealed",
                  field->sealed, "identifying", field->identifying, "aliases", aliases);
    static const char *const disclosures[] = {[DISCLOSE_NOTHING] = "nothing",
                                              [DISCLOSE_VALUE] = "value",
                                              [DISCLOSE_HANDLE] = "handle",
                                              [DISCLOSE_MEMBERS] = "members"};
    json_object_set_new(object, "analyst", json_string(disclosures[field->disclosure]));
    if (field->type == TYPE_TEXT)
        json_object_set_new(object, "length", json_integer((json_int_t)field->length_limit));
    if (field->type == TYPE_NUMBER) {
        json_object_set_new(object, "decimals", json_integer(field->decimals));
        json_object_set_new(object, "min", describe_limit(field->min, field->decimals));
        json_object_set_new(object, "max", describe_limit(field->max, field->decimals));
    }
    if (field->codes) {
        json_object_set_new(object, "code_table", json_string(field->codes->id));
        json_object_set_new(object, "codes", describe_codes(field->codes));
    }
    if (field->member_count)
        json_object_set_new(object, "members", json_array());
    for (size_t i = 0; i < field->member_count; i++)
        json_array_append_new(json_object_get(object, "members"),
                              describe_field(&field->members[i]));
    return object;
}

void render_dataset(struct buffer *out, const struct dataset *dataset)
{
    json_t *sections = json_array();
    for (size_t i = 0; i < dataset->section_count; i++) {
        const struct section *section = &dataset->sections[i];
        json_array_append_new(sections, json_pack("{s:s s:s s:s}", "name", section->name, "zh",
                                                  section->label_zh, "en", section->label_en));
    }
    json_t *fields = json_array();
    for (size_t i = 0; i < dataset->field_count; i++)
        json_array_append_new(fields, describe_field(dataset->listed[i]));
    json_t *object = json_pack("{s:s s:i s:s s:s s:s s:o s:o}", "name", dataset->name, "number",
                               dataset->number, "zh", dataset->label_zh, "en", dataset->label_en,
                               "on_conflict", dataset->keeps_conflicts ? "keep" : "reject",
                               "sections", sections, "fields", fields);
    json_write(out, object);
    json_decref(object);
}

void render_schema(struct buffer *out, const struct schema *schema)
{
    const char *before = "{\"datasets\":[";
    for (const struct dataset *dataset = NULL; (dataset = schema_next(schema, dataset));) {
        buffer_add_text(out, before);
        render_dataset(out, dataset);
        before = ",";
    }
    buffer_add_text(out, "]}");
}
