#include "ingest/write/details_edit.h"

#include "base/clock.h"

struct rowkey details_slot(const struct chart *chart, const struct hospital_key *hospital,
                           int64_t time_ms)
{
    struct rowkey key = {.patient = chart->patient.key, .hospital = *hospital};
    be_put(key.item, DATASET_EVENT, ITEM_BYTES);
    key_put_time(key.time, time_ms);
    return key;
}

enum status details_append(struct slot *slot, enum mention_kind kind, const struct record *person,
                           const struct bytes values[DETAIL_COUNT], struct outcome *outcome,
                           struct error *err)
{
    struct chart *chart = slot->chart;
    struct record event = *person;
    event.dataset = schema_dataset(chart->db->schema, DATASET_EVENT);
    event.present = (struct field_set){{person->present.words[0] & ((1U << FIELD_FIRST_OWN) - 1)}};
    details_put(values, &event);
    if (details_set_event(&event, kind, err) != ST_OK)
        return err->status;
    if (!slot_has_room(slot, &slot->key.hospital))
        return error_set(err, ST_TOO_LARGE, "%s", SLOT_FULL);

    struct entry entry = {.place = outcome->place};
    for (enum record_part part = PART_IDENTITY; part <= PART_BODY; part++) {
        chart->value.len = 0;
        codec_encode(&event, part, &chart->value);
        entry.parts[part] = arena_copy(&slot->arena, buffer_bytes(&chart->value));
    }
    uint32_t spelling = 0;
    if (chart_spelling(chart, &slot->key.hospital, entry.parts[PART_IDENTITY], &spelling, err) !=
        ST_OK)
        return err->status;
    struct slot_record *record = slot_add_record(slot, &slot->key.hospital);
    slot_append(slot, record, &entry, spelling, chart->options->reason);
    slot_report(slot, record, OUTCOME_UPDATED, outcome);
    return slot_store(slot, err);
}

struct editing {
    struct details_edit *edit;
    struct chart chart;
    struct details details;

    /* The event. */
    enum mention_kind kind;
    struct bytes values[DETAIL_COUNT];
    const struct hospital_key *hospital; /* NULL for any of the caller's */
};

/* A dismissal repeats what it dismisses, so it goes to a hospital that may read that already. */
static enum status take_proposal(struct editing *editing, struct error *err)
{
    const struct details *details = &editing->details;
    size_t count = 0;
    const struct details_proposal *proposal =
        details_proposals(details, &editing->chart.arena, &count);
    while (count &&
           !bytes_is(editing->edit->proposal, details_tag(details, proposal->values).text)) {
        proposal++;
        count--;
    }
    if (!count) {
        error_set(err, ST_NOT_FOUND, "there is no such proposal");
        return error_hint(err, "It may have been confirmed or dismissed already.");
    }
    memcpy(editing->values, proposal->values, sizeof editing->values);
    if (editing->edit->action == EDIT_DISMISS && !details->reads_everywhere)
        editing->hospital = &proposal->source->key.hospital;
    return ST_OK;
}

/* Leaves out what is so already, and gives false if that is everything. A change keeps the name, so
 * that it is held along with any records that were sent under a mistyped ID number. */
static bool keep_changes(struct editing *editing)
{
    const struct details *details = &editing->details;
    bool changes = false;
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
        if (bytes_equal(editing->values[detail], details->values[detail]))
            editing->values[detail] = BYTES_NONE;
        changes |= editing->values[detail].len > 0;
    }
    const struct mention *named = details->sources[DETAIL_NAME];
    editing->kind = editing->values[DETAIL_NAME].len ? MENTION_RENAME : MENTION_CHANGE;
    if (editing->kind == MENTION_CHANGE && named && (named->is_inside || details->reads_everywhere))
        editing->values[DETAIL_NAME] = details->values[DETAIL_NAME];
    return changes;
}

/* The hospital's first spelling has the patient's own document, if it knows that. */
static const struct spelling *first_spelling(const struct editing *editing)
{
    const struct chart *chart = &editing->chart;
    const struct spelling *first = NULL;
    for (size_t i = 0; i < chart->patient.spelling_count; i++) {
        const struct spelling *spelling = &chart->patient.spellings[i];
        if (!spelling_is_visible(spelling, &chart->options->scope))
            continue;
        first = first ? first : spelling;
        if (!editing->hospital ||
            hospital_key_equal(hierarchy_join_root(chart->hierarchy, &spelling->hospital),
                               hierarchy_join_root(chart->hierarchy, editing->hospital)))
            return spelling;
    }
    return first;
}

/* Who the spelling is of, with the sex and birth date of a record that came under its document. */
static enum status read_person(struct chart *chart, const struct spelling *spelling,
                               struct record *person, struct error *err)
{
    size_t number = (size_t)(spelling - chart->patient.spellings);
    struct bytes document = BYTES_NONE;
    struct bytes other = BYTES_NONE;
    if (chart_document(chart, number, &document, err) != ST_OK ||
        chart_read_spelling(chart, number, person, err) != ST_OK)
        return err->status;
    struct key start;
    key_of_patient(&start, &chart->patient.key);
    key_add(&start, KEY_BYTES(&spelling->hospital));
    struct iter *iter = iter_new(chart->iter->view);
    enum status st = ST_OK;
    for (iter_seek(iter, key_bytes(&start)); st == ST_OK && iter_within(iter, key_bytes(&start));
         iter_next(iter)) {
        const struct rowkey *key = key_as_rowkey(iter->key);
        struct row row;
        if (!key || row_decode_head(iter->value, &row).failed || row.flags & ROW_VOIDED ||
            (st = chart_document(chart, row.spelling, &other, err)) != ST_OK ||
            !bytes_equal(document, other))
            continue;
        person->dataset = schema_dataset(chart->db->schema, rowkey_item(key));
        if (!person->dataset || !codec_decode(row.body, PART_BODY, NULL, person))
            st = error_set(err, ST_DAMAGED, "a stored record is malformed");
        break;
    }
    iter_free(iter);
    return st;
}

/* It must come after every record that counts, though one is dated by a clock that is ahead. */
static int64_t time_of_edit(const struct details *details)
{
    int64_t time_ms = clock_now_ms();
    for (size_t i = 0; i < details->count; i++)
        if (details->mentions[i].is_inside)
            time_ms = MAX(time_ms, details->mentions[i].time_ms + 1);
    return time_ms;
}

static enum status write_event(struct editing *editing, struct error *err)
{
    struct chart *chart = &editing->chart;
    const struct spelling *spelling = first_spelling(editing);
    struct rowkey key = details_slot(chart, &spelling->hospital, time_of_edit(&editing->details));
    struct record person = {0};
    struct slot slot = {0};
    enum status st = read_person(chart, spelling, &person, err);
    if (st == ST_OK)
        st = slot_load(&slot, chart, &key, err);
    if (st == ST_OK)
        st = details_append(&slot, editing->kind, &person, editing->values, &editing->edit->result,
                            err);
    slot_free(&slot);
    return st;
}

static enum status edit_chart(struct editing *editing, struct error *err)
{
    struct details_edit *edit = editing->edit;
    struct chart *chart = &editing->chart;
    struct details *details = &editing->details;
    struct details_reader reader = {edit->db->store, edit->db->schema, chart->hierarchy,
                                    &edit->options.scope};
    chart_turn_to(chart, &edit->patient);
    if (details_read(&reader, chart->iter->view, &chart->patient, &chart->arena, details, err) !=
        ST_OK)
        return err->status;
    if (!details->is_found)
        return error_set(err, ST_NOT_FOUND, "there is no such patient");
    if (edit->expected.len &&
        !bytes_is(edit->expected, details_tag(details, details->values).text)) {
        error_set(err, ST_STALE, "the patient's details have changed meanwhile");
        return error_hint(err, "Read them again, and make the change anew.");
    }
    edit->is_proposed = details->is_managed_elsewhere;
    editing->hospital = details->is_managing ? &details->manager : NULL;
    memcpy(editing->values, edit->values, sizeof editing->values);
    if (edit->action != EDIT_GIVE && take_proposal(editing, err) != ST_OK)
        return err->status;
    editing->kind = MENTION_DISMISSAL;
    return edit->action == EDIT_DISMISS || keep_changes(editing) ? write_event(editing, err)
                                                                 : ST_OK;
}

enum status details_edit_decide(void *context, struct txn *txn, struct error *err)
{
    struct editing editing = {.edit = context};
    editing.edit->result = (struct outcome){.kind = OUTCOME_DUPLICATE};
    chart_open(&editing.chart, editing.edit->db, txn, &editing.edit->options);
    enum status st = edit_chart(&editing, err);
    chart_close(&editing.chart);
    return st;
}
