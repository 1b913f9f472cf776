#include "care/wording.h"

#include <assert.h>

#include "base/embedded.h"
#include "schema/json.h"

extern const struct embedded_file care_files[];

json_t *care_file(const char *name)
{
    const struct embedded_file *file = care_files;
    while (strcmp(file->name, name) != 0)
        file++;
    json_t *document = json_loadb((const char *)file->content.data, file->content.len,
                                  JSON_REJECT_DUPLICATES, NULL);
    assert(document);
    return document;
}

/* Puts each {rule}'s value in its place, and adds that rule to `cited`. */
static json_t *fill_in(const char *text, const json_t *rules, json_t *cited)
{
    struct buffer filled = {0};
    for (const char *open; (open = strchr(text, '{'));) {
        size_t name_len = strcspn(open + 1, "}");
        json_t *value = json_object_getn(rules, open + 1, name_len);
        assert(value);
        json_object_setn(cited, open + 1, name_len, value);
        buffer_add(&filled, bytes_at(text, (size_t)(open - text)));
        json_write(&filled, value);
        text = open + name_len + 2;
    }
    buffer_add_text(&filled, text);
    json_t *string = json_of_bytes(buffer_bytes(&filled));
    buffer_free(&filled);
    return string;
}

json_t *wording_of(const char *report, const struct care_rules *rules, enum labels language)
{
    json_t *file = care_file("wording.json");
    json_t *values = care_rules_json(rules);
    json_t *terms = json_object_get(file, "every report");
    json_object_update(terms, json_object_get(file, report));

    json_t *wording = json_object();
    json_t *labels = json_object();
    json_t *definitions = json_object();
    for (void *at = json_object_iter(terms); at; at = json_object_iter_next(terms, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *words =
            json_object_get(json_object_iter_value(at), language == LABELS_ZH ? "zh" : "en");
        json_object_set(labels, name, json_array_get(words, 0));
        const char *definition = json_string_value(json_array_get(words, 1));
        if (definition)
            json_object_set_new(definitions, name, fill_in(definition, values, wording));
    }
    json_object_set_new(wording, "labels", labels);
    json_object_set_new(wording, "definitions", definitions);
    json_decref(values);
    json_decref(file);
    return wording;
}
