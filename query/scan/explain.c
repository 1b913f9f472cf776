#include "query/scan/explain.h"

#include <stdlib.h>

#include "base/json_text.h"

static bool has_index(const struct explanation *explanation, struct bytes name)
{
    for (size_t i = 0; i < explanation->index_count; i++)
        if (bytes_is(name, explanation->indexes[i]))
            return true;
    return false;
}

static void note_index(struct explanation *explanation, const char *name)
{
    if (explanation->index_count < COUNT_OF(explanation->indexes) &&
        !has_index(explanation, bytes_of(name)))
        explanation->indexes[explanation->index_count++] = name;
}

void explain_order(struct explanation *explanation, const struct plan *plan)
{
    for (size_t i = 0; i < plan->source_count; i++) {
        const struct index *index = plan->sources[i].bounds.index;
        explanation->ranged |= !index;
        explanation->merged |= index != NULL;
        if (index)
            note_index(explanation, index->name);
    }
}

void explain_parts(struct explanation *explanation, const struct plan *plan)
{
    explanation->scanned |= plan->access == ACCESS_SCAN;
    explanation->ranged |= plan->patient_count > 0;
    explanation->searched |= plan->choice_count > 0;
    if (plan->choice_count)
        note_index(explanation, SEARCH_INDEX);
    for (size_t i = 0; i < plan->lookup_count; i++) {
        const struct lookup *lookup = &plan->lookups[i];
        note_index(explanation, lookup->first->index->name);
        if (lookup->second)
            note_index(explanation, lookup->second->index->name);
        explanation->looked_up |= !lookup->second;
        explanation->intersected |= lookup->second != NULL;
    }
}

void explain_tally(struct explanation *explanation, const struct scan_tally *tally)
{
    explanation->tally.entries += tally->entries;
    explanation->tally.records += tally->records;
    explanation->tally.shared |= tally->shared;
}

#define WAYS(e)                                                                         \
    {                                                                                   \
        &(e)->ranged, &(e)->searched, &(e)->merged, &(e)->looked_up, &(e)->intersected, \
            &(e)->scanned, &(e)->sorted                                                 \
    }

void explain_encode(const struct explanation *explanation, struct buffer *out)
{
    const bool *ways[] = WAYS(explanation);
    uint64_t taken = 0;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        taken |= (uint64_t)*ways[i] << i;
    buffer_add_varint(out, taken);
    buffer_add_varint(out, explanation->tally.shared);
    buffer_add_varint(out, explanation->tally.entries);
    buffer_add_varint(out, explanation->tally.records);
    for (size_t i = 0; i < explanation->index_count; i++)
        buffer_add_sized(out, bytes_of(explanation->indexes[i]));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool explain_merge(struct explanation *explanation, struct decoder *in, struct arena *arena)
{
    bool *ways[] = WAYS(explanation);
    uint64_t taken = decode_varint(in);
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        *ways[i] |= taken >> i & 1;
    struct scan_tally tally = {.shared = decode_varint(in)};
    tally.entries = decode_varint(in);
    tally.records = decode_varint(in);
    explain_tally(explanation, &tally);
    while (in->left) {
        struct bytes name = decode_sized(in);
        if (!has_index(explanation, name))
            note_index(explanation, arena_text(arena, name));
    }
    /* So that their order does not depend on which node was asked. */
    qsort(explanation->indexes, explanation->index_count, sizeof(char *), compare_names);
    return tally.shared;
}

void explain_write(const struct explanation *explanation, struct buffer *out)
{
    const struct {
        bool taken;
        const char *name;
    } steps[] = {
        {explanation->merged, "index in order"},
        {explanation->searched, "patient search"},
        {explanation->ranged, "rowkey range"},
        {explanation->looked_up, "index range"},
        {explanation->intersected, "intersection"},
        {explanation->scanned, "scan"},
        {explanation->sorted, "sort"},
    };
    struct buffer method = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].taken)
            buffer_printf(&method, "%s%s", method.len ? ", " : "", steps[i].name);
    json_put_object(out, NULL);
    json_put_text(out, "method", method.len ? buffer_text(&method) : "nothing to read");
    json_put_array(out, "indexes");
    for (size_t i = 0; i < explanation->index_count; i++)
        json_put_text(out, NULL, explanation->indexes[i]);
    json_end_array(out);
    json_put_bool(out, "covered",
                  explanation->index_count && !explanation->tally.records &&
                      !explanation->scanned && !explanation->searched);
    json_put_number(out, "entries_read", explanation->tally.entries);
    json_put_number(out, "records_read", explanation->tally.records);
    json_end_object(out);
    buffer_free(&method);
}
