#include "query/stats/groups.h"

#include <stdlib.h>

#include "base/decoder.h"

enum { PART_FORMAT = 1, TALLY_FIRST_SLOTS = 4, RECENT_BITS = 10, WORD_BYTES = 8 };

struct groups groups_of(size_t key_words, size_t width, size_t summary_count)
{
    size_t row_bytes = (width + 1) * WORD_BYTES + summary_count * sizeof(struct running_summary);
    return (struct groups){key_words, width, summary_count, .rows.value_size = row_bytes,
                           .recent = mem_zeroed(1 << RECENT_BITS, sizeof(struct map_entry))};
}

void groups_free(struct groups *groups)
{
    for (size_t i = 0; i < groups->rows.count; i++)
        for (size_t j = 0; j < groups->summary_count; j++)
            free(groups_summaries(groups, groups->rows.entries[i].value)[j].tallies);
    map_free(&groups->rows);
    free(groups->recent);
}

/* Most keys are only words, and their rows are found here in a fraction of the map's time. */
uint64_t *groups_row(struct groups *groups, struct bytes key)
{
    if (key.len != WORD_BYTES * groups->key_words)
        return map_add(&groups->rows, key, NULL);
    uint64_t hash = 0;
    for (size_t at = 0; at < key.len; at += WORD_BYTES)
        hash = (hash + be_get(key.data + at, WORD_BYTES)) * GOLDEN_RATIO;
    struct map_entry *recent = &groups->recent[hash >> (64 - RECENT_BITS)];
    uint64_t differing = !recent->value;
    for (size_t at = 0; at < recent->key.len; at += WORD_BYTES)
        differing |= be_get(recent->key.data + at, WORD_BYTES) ^ be_get(key.data + at, WORD_BYTES);
    if (differing)
        *recent = map_add_entry(&groups->rows, key, NULL);
    return recent->value;
}

/* The slot that holds `value`, or the free one where it belongs. */
static struct value_tally *tally_slot(struct value_tally *tallies, size_t slots, int64_t value)
{
    for (size_t at = ((uint64_t)value * GOLDEN_RATIO) >> 40;; at++) {
        struct value_tally *tally = &tallies[at & (slots - 1)];
        if (!tally->count || tally->value == value)
            return tally;
    }
}

static void add_tally(struct groups *groups, struct running_summary *summary, int64_t value,
                      uint64_t count)
{
    if (2 * summary->tally_count >= summary->tally_slots) {
        uint32_t slots = MAX(2 * summary->tally_slots, TALLY_FIRST_SLOTS);
        struct value_tally *tallies = mem_zeroed(slots, sizeof *tallies);
        for (size_t i = 0; i < summary->tally_slots; i++)
            if (summary->tallies[i].count)
                *tally_slot(tallies, slots, summary->tallies[i].value) = summary->tallies[i];
        free(summary->tallies);
        summary->tallies = tallies;
        summary->tally_slots = slots;
    }
    struct value_tally *tally = tally_slot(summary->tallies, summary->tally_slots, value);
    if (!tally->count) {
        summary->tally_count++;
        groups->tally_count++;
    }
    tally->value = value;
    tally->count += count;
}

static void add_numbers(struct running_summary *summary, uint64_t count, wide_sum sum, int64_t min,
                        int64_t max)
{
    summary->min = summary->count ? MIN(summary->min, min) : min;
    summary->max = summary->count ? MAX(summary->max, max) : max;
    summary->count += count;
    summary->sum += sum;
}

void groups_summarise(struct groups *groups, uint64_t *row, size_t summary, int64_t number)
{
    struct running_summary *running = &groups_summaries(groups, row)[summary];
    add_numbers(running, 1, number, number, number);
    if (groups->tallied >> summary & 1)
        add_tally(groups, running, number, 1);
}

static void write_summary(const struct running_summary *summary, struct buffer *out)
{
    buffer_add_varint(out, summary->count);
    buffer_add_varint(out, zigzag((int64_t)(summary->sum >> 64)));
    buffer_add_varint(out, (uint64_t)summary->sum);
    buffer_add_varint(out, zigzag(summary->min));
    buffer_add_varint(out, zigzag(summary->max));
    buffer_add_varint(out, summary->tally_count);
    for (size_t i = 0; i < summary->tally_slots; i++) {
        if (!summary->tallies[i].count)
            continue;
        buffer_add_varint(out, zigzag(summary->tallies[i].value));
        buffer_add_varint(out, summary->tallies[i].count);
    }
}

void groups_encode(const struct groups *groups, struct buffer *out)
{
    buffer_add_byte(out, PART_FORMAT);
    for (size_t i = 0; i < groups->rows.count; i++) {
        uint64_t *row = groups->rows.entries[i].value;
        buffer_add_sized(out, groups->rows.entries[i].key);
        for (size_t j = 0; j < groups->width; j++)
            buffer_add_varint(out, row[j]);
        for (size_t j = 0; j < groups->summary_count; j++)
            write_summary(&groups_summaries(groups, row)[j], out);
    }
}

static void merge_summary(struct groups *groups, struct running_summary *summary, bool tallies,
                          struct decoder *in)
{
    uint64_t count = decode_varint(in);
    wide_sum sum = unzigzag(decode_varint(in)) * ((wide_sum)1 << 64);
    sum += decode_varint(in);
    int64_t min = unzigzag(decode_varint(in));
    int64_t max = unzigzag(decode_varint(in));
    if (count)
        add_numbers(summary, count, sum, min, max);
    uint64_t tallied = 0;
    for (uint64_t left = decode_varint(in); left && !in->failed; left--) {
        int64_t value = unzigzag(decode_varint(in));
        uint64_t times = decode_varint(in);
        add_tally(groups, summary, value, times);
        tallied += times;
    }
    in->failed |= tallied != (tallies ? count : 0);
}

enum status groups_merge(struct groups *groups, struct bytes encoded, struct error *err)
{
    struct decoder in = decoder_of(encoded);
    if (decode_be(&in, 1) > PART_FORMAT)
        return error_set(err, ST_NEWER_FORMAT, "a partial result has a newer format");
    while (in.left && !in.failed) {
        struct bytes key = decode_sized(&in);
        in.failed |= key.len < WORD_BYTES * groups->key_words;
        uint64_t *row = map_add(&groups->rows, key, NULL);
        for (size_t i = 0; i < groups->width; i++)
            row[i] += decode_varint(&in);
        for (size_t i = 0; i < groups->summary_count; i++)
            merge_summary(groups, &groups_summaries(groups, row)[i], groups->tallied >> i & 1, &in);
    }
    return in.failed ? error_set(err, ST_DAMAGED, "a partial result is malformed") : ST_OK;
}
