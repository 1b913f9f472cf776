#include "ingest/write/resend.h"

#include "base/clock.h"
#include "base/text.h"
#include "ingest/write/details_edit.h"

/* A value that a hospital has sent. */
struct sent {
    bool is_to_credit; /* a change brought it, which this transaction's source has not been counted
                          for */
    struct rowkey change;
};

void resends_turn(struct resends *resends, const struct sort_item *items, size_t count)
{
    resends->items = items;
    resends->item_count = count;
    resends->last_ms = 0;
    if (resends->sent.count)
        map_free(&resends->sent);
    resends->sent.value_size = sizeof(struct sent);
}

void resends_close(struct resends *resends)
{
    map_free(&resends->sent);
    slot_free(&resends->slot);
}

/* One entry on its way through. */
struct resend {
    struct resends *all;
    struct chart *chart;
    const struct hospital_key *root; /* of its hospital */
    struct error *err;
};

/* With no value, the key stands for any of that detail. It lasts until `chart->value` is used. */
static struct bytes key_of_value(const struct resend *resend, enum detail detail,
                                 struct bytes value)
{
    struct chart *chart = resend->chart;
    chart->value.len = 0;
    buffer_add(&chart->value, KEY_BYTES(resend->root));
    buffer_add_byte(&chart->value, (uint8_t)detail);
    buffer_add(&chart->value,
               detail == DETAIL_NAME ? text_search_key(value, &chart->arena) : value);
    return buffer_bytes(&chart->value);
}

static struct sent *find_sent(const struct resend *resend, enum detail detail, struct bytes value)
{
    return map_find(&resend->all->sent, key_of_value(resend, detail, value));
}

static void note_values(const struct resend *resend, const struct record *identity,
                        struct sent sent)
{
    struct map *map = &resend->all->sent;
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
        struct bytes value = record_text(identity, FIELD_NAME + detail);
        if (!value.len || find_sent(resend, detail, value))
            continue;
        map_add(map, key_of_value(resend, detail, BYTES_NONE), NULL);
        *(struct sent *)map_add(map, key_of_value(resend, detail, value), NULL) = sent;
    }
}

static enum status note_spelling(const struct resend *resend, size_t spelling, struct sent sent)
{
    struct record identity;
    if (chart_read_spelling(resend->chart, spelling, &identity, resend->err) != ST_OK)
        return resend->err->status;
    if (!spelling_is_withdrawn(&resend->chart->patient.spellings[spelling]))
        note_values(resend, &identity, sent);
    return ST_OK;
}

/* Voided events count too, but not those that an undo voided. */
static enum status note_event(const struct resend *resend, const struct iter *iter)
{
    const struct chart *chart = resend->chart;
    const struct rowkey *key = key_as_rowkey(iter->key);
    struct row row;
    if (!key || !row_decode(iter->value, &row))
        return error_set(resend->err, ST_DAMAGED, "a stored record is malformed");
    enum mention_kind kind = details_kind_of(chart->db->schema, key, &row);
    resend->all->last_ms = MAX(resend->all->last_ms, key_get_time(key->time));
    if (kind == MENTION_DISMISSAL || !row.sources.len)
        return ST_OK;
    bool is_to_credit = kind == MENTION_CHANGE && !row_has_source(&row, SOURCE_DIRECT);
    return note_spelling(resend, row.spelling, (struct sent){is_to_credit, *key});
}

static enum status note_stored_events(const struct resend *resend)
{
    bool is_first = false;
    map_add(&resend->all->sent, KEY_BYTES(resend->root), &is_first);
    struct chart *chart = resend->chart;
    struct join_group group = hierarchy_join_group(chart->hierarchy, resend->root);
    enum status st = ST_OK;
    for (size_t i = 0; is_first && st == ST_OK && i < group.count; i++) {
        struct rowkey slot = details_slot(chart, &group.members[i], 0);
        struct key room;
        struct bytes prefix = bytes_at(key_of_row(&room, &slot).data, 1 + SLOT_BYTES - TIME_BYTES);
        struct iter *iter = iter_new(chart->iter->view);
        for (iter_seek(iter, prefix); st == ST_OK && iter_within(iter, prefix); iter_next(iter))
            st = note_event(resend, iter);
        iter_free(iter);
    }
    return st;
}

/* A transaction may open a slot only once, so those of its own entries are left to them. */
static bool is_in_job(const struct resend *resend, struct rowkey slot)
{
    const struct resends *all = resend->all;
    slot.hospital = *resend->root;
    size_t low = 0;
    for (size_t high = all->item_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(all->items[middle].key, &slot, SLOT_BYTES) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < all->item_count && !memcmp(all->items[low].key, &slot, SLOT_BYTES);
}

/* Counts this transaction's source among the senders of a change, which then outlasts the others'
 * undo. */
static enum status credit(const struct resend *resend, struct rowkey change, bool *is_update)
{
    struct chart *chart = resend->chart;
    struct slot *slot = &resend->all->slot;
    bool is_first = false;
    map_add(&resend->all->sent, bytes_at(&change, SLOT_BYTES), &is_first);
    if (!is_first || is_in_job(resend, change))
        return ST_OK;
    if (slot_load(slot, chart, &change, resend->err) != ST_OK)
        return resend->err->status;
    struct slot_record *record = slot_find(slot, &change);
    if (!record)
        return ST_OK;
    struct version *version = &record->versions[record->count - 1];
    *is_update |=
        chart->options->is_resumed && row_has_source(&version->row, chart->options->source);
    slot_add_source(slot, version, chart->options->source);
    chart_credit_spelling(chart, version->row.spelling, version->row.sources);
    return slot_store(slot, resend->err);
}

static enum status write_change(const struct resend *resend, const struct entry *entry,
                                const struct record *person, const struct bytes *values)
{
    struct resends *all = resend->all;
    struct rowkey key;
    do {
        all->last_ms = MAX(clock_now_ms(), all->last_ms + 1);
        key = details_slot(resend->chart, &entry->key.hospital, all->last_ms);
    } while (is_in_job(resend, key));
    struct outcome outcome = {.place = entry->place};
    if (slot_load(&all->slot, resend->chart, &key, resend->err) != ST_OK ||
        details_append(&all->slot, MENTION_CHANGE, person, values, &outcome, resend->err) != ST_OK)
        return resend->err->status;
    note_values(resend, person, (struct sent){0});
    return ST_OK;
}

/* All that was sent before has been noted. */
static enum status compare(const struct resend *resend, const struct entry *entry,
                           const struct record *person, bool *is_update)
{
    struct bytes values[DETAIL_COUNT] = {record_text(person, FIELD_NAME)};
    bool changes = values[DETAIL_NAME].len && !find_sent(resend, DETAIL_NAME, values[DETAIL_NAME]);
    if (changes && find_sent(resend, DETAIL_NAME, BYTES_NONE))
        return ST_OK;
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
        struct bytes value = record_text(person, FIELD_NAME + detail);
        const struct sent *sent = value.len ? find_sent(resend, detail, value) : NULL;
        if (value.len && !sent) {
            values[detail] = value;
            changes = true;
        } else if (sent && sent->is_to_credit && detail != DETAIL_NAME &&
                   credit(resend, sent->change, is_update) != ST_OK) {
            return resend->err->status;
        }
    }
    *is_update |= changes;
    return changes ? write_change(resend, entry, person, values) : ST_OK;
}

static bool is_enrolment(const struct chart *chart, struct bytes body, struct record *record)
{
    const struct dataset *dataset = schema_dataset(chart->db->schema, DATASET_EVENT);
    const struct field *event = dataset_field(dataset, bytes_of("event"));
    record_start(record, dataset);
    return codec_decode(body, PART_BODY, NULL, record) && record_has(record, event->number) &&
           record->values[event->number].number == field_code_position(event, "enrolled");
}

/* These two note what the entry follows, and say whether that is anything but itself. */
static enum status note_enrolments(const struct resend *resend, const struct slot *slot,
                                   uint32_t spelling, bool *follows)
{
    struct record event;
    for (const struct slot_record *at = slot->records; at < slot->records + slot->count; at++) {
        for (size_t i = 0; i < at->count; i++) {
            const struct row *row = &at->versions[i].row;
            if (!row->sources.len || !is_enrolment(resend->chart, row->body, &event))
                continue;
            if (row->spelling == spelling) {
                *follows = false;
                return ST_OK;
            }
            *follows |= slot_record_is_live(at);
            if (note_spelling(resend, row->spelling, (struct sent){0}) != ST_OK)
                return resend->err->status;
        }
    }
    return ST_OK;
}

static enum status note_cards(const struct resend *resend, uint32_t spelling, bool *follows)
{
    struct chart *chart = resend->chart;
    for (uint32_t i = 0; i < chart->patient.spelling_count; i++) {
        const struct spelling *other = &chart->patient.spellings[i];
        struct record card;
        if (i == spelling || spelling_is_withdrawn(other) ||
            !hospital_key_equal(hierarchy_join_root(chart->hierarchy, &other->hospital),
                                resend->root))
            continue;
        if (chart_read_spelling(chart, i, &card, resend->err) != ST_OK)
            return resend->err->status;
        if (record_has(&card, FIELD_SEX)) {
            *follows = i < spelling;
            note_values(resend, &card, (struct sent){0});
        }
    }
    return ST_OK;
}

enum status resends_note(struct resends *resends, struct chart *chart, const struct slot *slot,
                         const struct entry *entry, uint32_t spelling, bool *is_update,
                         struct error *err)
{
    if (chart->patient.spelling_count == 1 || (slot && rowkey_item(&entry->key) != DATASET_EVENT))
        return ST_OK;
    struct resend resend = {resends, chart,
                            hierarchy_join_root(chart->hierarchy, &entry->key.hospital), err};
    struct record person;
    bool follows = false;
    record_start(&person, NULL);
    if (slot && !is_enrolment(chart, entry->parts[PART_BODY], &person))
        return ST_OK;
    if ((slot ? note_enrolments(&resend, slot, spelling, &follows)
              : note_cards(&resend, spelling, &follows)) != ST_OK)
        return err->status;
    if (!follows)
        return ST_OK;
    if (note_stored_events(&resend) != ST_OK ||
        patient_decode_identity(chart->vault, &chart->patient, spelling, &chart->arena, &person,
                                err) != ST_OK)
        return err->status;
    return compare(&resend, entry, &person, is_update);
}
