#include "ingest/write/claims.h"

#include "base/calendar.h"
#include "ingest/write/copies.h"
#include "ingest/write/move.h"

void claims_turn(struct claims *claims, struct chart *chart)
{
    claims->chart = chart;
    claims->is_loaded = claims->has_move = false;
    if (claims->opened.count)
        map_free(&claims->opened);
}

void claims_close(struct claims *claims)
{
    management_close(&claims->management);
    map_free(&claims->opened);
}

static struct management *load(struct claims *claims)
{
    const struct chart *chart = claims->chart;
    if (!claims->management.schema)
        management_open(&claims->management, chart->db->schema, chart->hierarchy);
    if (!claims->is_loaded)
        management_load(&claims->management, chart->iter->view, &chart->patient.key);
    claims->is_loaded = true;
    return &claims->management;
}

/* An event's body, open for changes. */
struct draft {
    struct event_fields fields;
    struct record record;
    struct care_event event;
};

static void draft_open(struct draft *draft, const struct chart *chart, const struct rowkey *key,
                       struct bytes body)
{
    event_fields_find(chart->db->schema, &draft->fields);
    record_start(&draft->record, schema_dataset(chart->db->schema, DATASET_EVENT));
    if (!codec_decode(body, PART_BODY, NULL, &draft->record)) {
        view_damaged(chart->iter->view, "a record");
        record_start(&draft->record, draft->record.dataset);
    }
    draft->event =
        (struct care_event){.key = *key,
                            .hospital = *hierarchy_join_root(chart->hierarchy, &key->hospital),
                            .day = calendar_local_day(key_get_time(key->time),
                                                      store_utc_offset_minutes(chart->db->store)),
                            .author = chart->options->scope.author};
    event_read(&draft->fields, &draft->record, &draft->event);
}

static void put_number(struct draft *draft, const struct field *field, int64_t number)
{
    if (field && number >= 0)
        record_set_number(&draft->record, field->number, number);
    else if (field)
        field_set_remove(&draft->record.present, field->number);
}

static void put_code(struct draft *draft, const struct field *field, const char *code)
{
    put_number(draft, field, field ? field_code_position(field, code) : -1);
}

/* With the standing and the sequence that its event now has. */
static struct bytes draft_body(struct draft *draft, struct arena *arena)
{
    const struct care_event *event = &draft->event;
    put_code(draft, draft->fields.standing,
             event_needs_standing(event) ? standing_codes[event->standing] : "");
    put_number(draft, draft->fields.sequence,
               event->kind > EVENT_CALLED ? (int64_t)event->sequence : -1);
    if (event_is_claim(event) && event->is_hypertension)
        put_code(draft, draft->fields.programme, "hypertension");
    return event_encode(&draft->record, arena);
}

/* Most events need no sequence, and so mean the same in whatever order they arrive. One that hands
 * the patient over, or names a doctor, must follow those that its day has already. Its sender
 * reads the sequence, so only a hand-over follows an event that `scope` may not read. */
static uint32_t next_sequence(const struct management *management, const struct scope *scope,
                              const struct care_event *event, bool hands_over)
{
    bool follows_all = hands_over || management_shares(management, scope);
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *last = &management->events[i];
        if (last->day == event->day && last->kind > EVENT_CALLED && event_counts(last) &&
            (follows_all || scope_covers(scope, &last->hospital)) &&
            memcmp(&last->key, &event->key, sizeof last->key) != 0)
            return last->sequence || hands_over || event->doctor.len ? last->sequence + 1 : 0;
    }
    return 0;
}

static bool has_room(const struct management *management, const struct care_event *event)
{
    size_t count = 0;
    for (size_t i = 0; i < management->event_count; i++)
        count += management->events[i].kind > EVENT_CALLED &&
                 hospital_key_equal(&management->events[i].hospital, &event->hospital);
    return count < CLAIMS_MAX_EVENTS;
}

/* A new date could take the patient back, so then only a standing that gives nothing is kept. */
static bool keeps_standing(const struct management *management, const struct scope *scope,
                           const struct care_event *before, const struct care_event *event)
{
    const struct hospital_key *manager = management_hospital(management, DAY_NEVER);
    bool stays = hospital_key_equal(&before->hospital, &event->hospital) &&
                 !memcmp(before->key.time, event->key.time, TIME_BYTES);
    return before->kind == event->kind &&
           (stays || !event_counts(before) ||
            (before->standing == STANDING_UNSTATED && event_needs_standing(event) && manager &&
             scope_covers(scope, manager)));
}

/* Whoever could answer any request may also restate one, so that an export makes a true copy. */
static void judge_anew(const struct management *management, const struct scope *scope,
                       struct draft *draft)
{
    struct care_event *event = &draft->event;
    const struct field *sequence = draft->fields.sequence;
    bool needs_consent =
        event_needs_standing(event) && !management_admits(management, scope, event);
    if (!scope->has_every_hospital || event_counts(event))
        event->standing = needs_consent && !management_is_released(management, event)
                              ? STANDING_PENDING
                              : STANDING_IN_FORCE;
    if (!scope->has_every_hospital || !sequence || !record_has(&draft->record, sequence->number))
        event->sequence =
            event_counts(event) ? next_sequence(management, scope, event, needs_consent) : 0;
}

const char *claims_judge(struct claims *claims, struct entry *entry,
                         const struct slot *replaced_slot, const struct slot_record *replaced)
{
    struct chart *chart = claims->chart;
    const struct scope *scope = &chart->options->scope;
    struct draft draft;
    struct draft before;
    before.event = (struct care_event){.kind = EVENT_OTHER};
    draft_open(&draft, chart, &entry->key, entry->parts[PART_BODY]);
    if (replaced && slot_record_is_live(replaced) &&
        rowkey_item(&replaced_slot->key) == DATASET_EVENT) {
        struct rowkey key = slot_rowkey(replaced_slot, replaced);
        draft_open(&before, chart, &key, current_row(replaced)->body);
    }
    if (draft.event.kind > EVENT_CALLED || before.event.kind > EVENT_CALLED) {
        const struct management *management = load(claims);
        if (before.event.kind <= EVENT_CALLED && !has_room(management, &draft.event))
            return CLAIMS_TOO_MANY;
        if (keeps_standing(management, scope, &before.event, &draft.event)) {
            draft.event.standing = before.event.standing;
            draft.event.sequence = before.event.sequence;
        } else {
            /* Until it is stored, its key would pass for that of its slot's first event. */
            draft.event.key = before.event.key;
            judge_anew(management, scope, &draft);
        }
    }
    /* Stored without its standing, a request would count. */
    if (!draft.fields.standing && !event_counts(&draft.event))
        return CLAIMS_NO_STANDING;
    claims->has_move |= draft.event.kind == EVENT_MOVED_AWAY;
    entry->parts[PART_BODY] = draft_body(&draft, &chart->arena);
    return NULL;
}

const struct care_event *claims_known_death(struct claims *claims, const struct entry *entry)
{
    struct bytes notes = entry->parts[PART_NOTES];
    if (rowkey_item(&entry->key) != DATASET_EVENT || !notes.len ||
        !memmem(notes.data, notes.len, CLAIMS_UNDATED_DEATH, strlen(CLAIMS_UNDATED_DEATH)))
        return NULL;
    struct draft draft;
    draft_open(&draft, claims->chart, &entry->key, entry->parts[PART_BODY]);
    const struct management *management = load(claims);
    for (size_t i = 0; draft.event.kind == EVENT_DIED && i < management->event_count; i++) {
        const struct care_event *known = &management->events[i];
        if (known->kind == EVENT_DIED && known->day <= draft.event.day &&
            known->standing != STANDING_DECLINED &&
            hospital_key_equal(&known->hospital, &draft.event.hospital))
            return known;
    }
    return NULL;
}

/* The same for every key that leads to one slot. */
static struct rowkey slot_name(const struct claims *claims, const struct rowkey *key)
{
    struct rowkey name = *key;
    name.hospital = *hierarchy_join_root(claims->chart->hierarchy, &key->hospital);
    name.ordinal = 0;
    return name;
}

void claims_note(struct claims *claims, const struct slot *slot)
{
    struct management *management = &claims->management;
    struct rowkey name = slot_name(claims, &slot->key);
    bool has_changed = false;
    map_add(&claims->opened, KEY_BYTES(&name), NULL);
    for (size_t i = 0; claims->is_loaded && i < slot->count; i++) {
        struct slot_record *record = &slot->records[i];
        struct rowkey key = slot_rowkey(slot, record);
        if (record->count == MAX(record->stored_count, record->noted))
            continue;
        const struct care_event *old = record->count > 1 ? management_find(management, &key) : NULL;
        if (old)
            management->events[old - management->events] =
                management->events[--management->event_count];
        if (!management_add_row(management, &key, current_row(record)))
            view_damaged(claims->chart->iter->view, "a record");
        /* Calls bear on no standing, and may be very many. */
        if (slot_record_is_live(record) &&
            management->events[management->event_count - 1].kind <= EVENT_CALLED)
            management->event_count--;
        else
            has_changed = true;
        has_changed |= old != NULL;
        record->noted = record->count;
    }
    if (has_changed)
        management_finish(management);
}

/* The new version has the sources of the old, so that undoing its import still voids the event. */
static enum status restate(const struct management *management, struct slot *slot,
                           struct slot_record *shown, enum standing standing, struct error *err)
{
    struct slot_record **records = NULL;
    if (copies_list(slot, shown, &records, err) != ST_OK)
        return err->status;
    for (; *records; records++) {
        struct row values =
            *(*records == shown ? current_row(shown) : slot_record_values(*records));
        struct rowkey key = slot_rowkey(slot, shown);
        struct entry entry;
        struct draft draft;
        if (slot_entry_of(slot, *records, &values, &entry, err) != ST_OK)
            return err->status;
        draft_open(&draft, slot->chart, &key, values.body);
        if (standing == STANDING_IN_FORCE && !event_counts(&draft.event))
            draft.event.sequence =
                next_sequence(management, &slot->chart->options->scope, &draft.event, true);
        draft.event.standing = standing;
        entry.parts[PART_BODY] = draft_body(&draft, &slot->arena);
        slot_append(slot, *records, &entry, values.spelling, slot->chart->options->reason)
            ->sources = values.sources;
        if (*records != shown)
            slot_record_fold(slot, *records, shown);
    }
    return ST_OK;
}

/* A patient can go to only one hospital, so any earlier claim is left for that one to answer. */
static void find_released(struct claims *claims, const struct care_event *released[2])
{
    const struct management *management = &claims->management;
    for (size_t i = 0; i < management->event_count; i++) {
        const struct care_event *event = &management->events[i];
        struct rowkey name = slot_name(claims, &event->key);
        const struct care_event **place = &released[event->kind == EVENT_DIED];
        if (!*place && event->standing == STANDING_PENDING &&
            !map_find(&claims->opened, KEY_BYTES(&name)) &&
            management_is_released(management, event))
            *place = event;
    }
}

enum status claims_release(struct claims *claims, struct error *err)
{
    if (!claims->has_move)
        return ST_OK;
    const struct care_event *released[2] = {0};
    struct slot slot = {0};
    enum status st = ST_OK;
    find_released(claims, released);
    for (size_t i = 0; st == ST_OK && i < COUNT_OF(released); i++) {
        if (!released[i])
            continue;
        if (!slot_find(&slot, &released[i]->key) && (st = slot_store(&slot, err)) == ST_OK)
            st = slot_load(&slot, claims->chart, &released[i]->key, err);
        struct slot_record *record = slot_find(&slot, &released[i]->key);
        if (st == ST_OK && record)
            st = restate(&claims->management, &slot, record, STANDING_IN_FORCE, err);
    }
    if (st == ST_OK)
        st = slot_store(&slot, err);
    slot_free(&slot);
    return st;
}

uint8_t claims_warning(const struct slot *slot, const struct slot_record *record)
{
    struct draft draft;
    if (rowkey_item(&slot->key) != DATASET_EVENT || !slot_record_is_live(record))
        return 0;
    draft_open(&draft, slot->chart, &slot->key, current_row(record)->body);
    return event_counts(&draft.event) ? 0 : WARNING_NOT_IN_FORCE;
}

enum status claims_judge_merged(struct chart *from, struct slot *slot, struct slot_record *record,
                                struct error *err)
{
    struct draft draft;
    if (rowkey_item(&slot->key) != DATASET_EVENT || !slot_record_is_live(record))
        return ST_OK;
    draft_open(&draft, slot->chart, &slot->key, current_row(record)->body);
    if (draft.event.standing != STANDING_IN_FORCE)
        return ST_OK;
    struct claims merged = {.chart = from};
    struct claims survivor = {.chart = slot->chart};
    const struct care_event *claim = management_claim(load(&merged), DAY_NEVER);
    enum status st = ST_OK;
    if (!management_admits(load(&survivor), NULL, claim ? claim : &draft.event)) {
        st = restate(&survivor.management, slot, record, STANDING_PENDING, err);
        current_row(record)->flags |= ROW_BY_MERGE;
    }
    claims_close(&merged);
    claims_close(&survivor);
    return st;
}

static enum status answer_event(struct claim_answer *answer, struct claims *claims,
                                struct slot *slot, struct error *err)
{
    const struct scope *scope = &answer->options.scope;
    const struct management *management = load(claims);
    const struct care_event *event = management_find(management, &answer->key);
    if (slot_load(slot, claims->chart, &answer->key, err) != ST_OK)
        return err->status;
    struct slot_record *record = slot_find(slot, &answer->key);
    bool is_request = event && record && event_needs_standing(event) && !chart_refusal(slot->chart);
    bool is_repeat = is_request && event->standing == answer->standing;
    /* One who has accepted no longer has the patient. */
    if (!is_request || !(management_may_answer(management, scope, event, answer->standing) ||
                         (is_repeat && event->author == scope->author))) {
        if (!is_request || !(scope_owns(scope, &event->hospital) ||
                             management_may_answer(management, scope, event, STANDING_IN_FORCE)))
            return error_set(err, ST_NOT_FOUND, "there is no such request");
        error_set(err, ST_FORBIDDEN, "this request is for someone else to answer");
        return error_hint(err, "Ask the hospital that has the patient, or someone above both.");
    }
    if (!is_repeat &&
        (event->standing == STANDING_IN_FORCE || event->standing == STANDING_DECLINED)) {
        error_set(err, ST_CONFLICT, "the request has been answered already");
        return error_hint(err, "Its sender can void it, or ask again with another date.");
    }
    if (!management->fields.standing)
        return error_set(err, ST_CONFLICT, "%s", CLAIMS_NO_STANDING);
    if (!is_repeat && restate(management, slot, record, answer->standing, err) != ST_OK)
        return err->status;
    answer->version = (uint32_t)record->count;
    return slot_store(slot, err);
}

enum status claims_answer(void *context, struct txn *txn, struct error *err)
{
    struct claim_answer *answer = context;
    struct chart chart;
    struct claims claims = {.chart = &chart};
    struct slot slot = {0};
    chart_open(&chart, answer->db, txn, &answer->options);
    chart_turn_to(&chart, &answer->key.patient);
    enum status st = answer_event(answer, &claims, &slot, err);
    slot_free(&slot);
    claims_close(&claims);
    chart_close(&chart);
    return st;
}
