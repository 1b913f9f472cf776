#include "ingest/write/decide.h"

#include "ingest/attachments/attachments.h"
#include "ingest/write/claims.h"
#include "ingest/write/copies.h"
#include "ingest/write/deaths.h"
#include "ingest/write/move.h"
#include "ingest/write/resend.h"
#include "ingest/write/resumed.h"
#include "records/audit/trail.h"
#include "schema/dataset.h"

/* What a brief transaction may load beyond USUAL_VERSIONS for each entry. It takes some 30 ms. */
enum { BRIEF_VERSIONS = 30000, USUAL_VERSIONS = 2, BYTES_LIKE_A_VERSION = 2048 };

struct decision {
    atomic_llong *versions_left; /* of all the transaction's parts; NULL unless it is brief */
    struct chart chart;
    struct slot slot;
    struct deaths deaths;
    struct claims claims;
    struct resends resends;
    int64_t last_followup_ms; /* of the patient's that stand; INT64_MIN if there is none */
    size_t spellings_hidden;  /* how many, from the first, are known not to be the caller's */
    /* For each spelling that this write has added to the patient, its earliest record. */
    size_t first_new, first_user_count, first_user_capacity;
    struct outcome **first_users;
    const struct sort_item *prefetched; /* the first item whose patient has not been */
};

enum on_conflict decide_conflict_mode(const struct database *db,
                                      const struct write_options *options, unsigned item)
{
    /* A device reads nothing, so it may neither learn of a difference nor correct one. */
    if (options->on_conflict != ON_CONFLICT_DEFAULT &&
        !scope_can(&options->scope, CAN_SEND_READINGS))
        return options->on_conflict;
    return schema_dataset(db->schema, item)->keeps_conflicts ? ON_CONFLICT_KEEP
                                                             : ON_CONFLICT_REJECT;
}

static enum status refuse(struct outcome *outcome, const char *why)
{
    outcome->kind = OUTCOME_REFUSED;
    outcome->refusal = why;
    outcome->warnings = 0;
    return ST_OK;
}

static void note_first_user(struct decision *decision, uint32_t spelling, struct outcome *outcome)
{
    if (spelling < decision->first_new)
        return;
    size_t at = spelling - decision->first_new;
    if (at == decision->first_user_count) {
        decision->first_users =
            arena_grow(&decision->chart.arena, decision->first_users, decision->first_user_count++,
                       &decision->first_user_capacity, sizeof(struct outcome *));
        decision->first_users[at] = outcome;
    }
    if (outcome->place < decision->first_users[at]->place)
        decision->first_users[at] = outcome;
}

/* What an entry that repeats nothing does, and to which record, if to one that exists. */
static enum outcome_kind judge_new(const struct slot *slot, struct slot_record **met)
{
    size_t live = 0;
    for (size_t t = 0; t < slot->count; t++) {
        if (slot_record_is_live(&slot->records[t])) {
            *met = &slot->records[t];
            live++;
        }
    }
    if (!live)
        return OUTCOME_CREATED;
    const struct chart *chart = slot->chart;
    enum on_conflict mode =
        decide_conflict_mode(chart->db, chart->options, rowkey_item(&slot->key));
    if (mode == ON_CONFLICT_KEEP)
        return OUTCOME_CREATED;
    /* Among several, nothing says which one is meant. */
    return mode == ON_CONFLICT_CORRECT && live == 1 ? OUTCOME_CORRECTED : OUTCOME_CONFLICT;
}

/* Readings at one time normally all stay, but one that the sender identifies as a stored one is at
 * odds with it. A device may not learn of that. */
static enum status judge_unrepeated(struct slot *slot, const struct entry *entry,
                                    struct slot_record **met, enum outcome_kind *kind,
                                    struct error *err)
{
    const struct write_options *options = slot->chart->options;
    if (options->on_conflict != ON_CONFLICT_KEEP &&
        !scope_can(&options->scope, CAN_SEND_READINGS) &&
        slot_find_identified(slot, entry, met, err) != ST_OK)
        return err->status;
    if (*met)
        *kind = options->on_conflict == ON_CONFLICT_CORRECT ? OUTCOME_CORRECTED : OUTCOME_CONFLICT;
    else
        *kind = judge_new(slot, met);
    return ST_OK;
}

/* Why a record of that kind cannot be stored in the slot; NULL if it can. */
static const char *slot_refusal(const struct slot *slot, const struct entry *entry,
                                const struct repeat *repeat, enum outcome_kind kind)
{
    bool may_add = kind == OUTCOME_CREATED || (slot->is_joined && !repeat->is_own);
    const char *lack_of_room =
        may_add && !slot_has_room(slot, &entry->key.hospital) ? SLOT_FULL : NULL;
    if (kind == OUTCOME_DUPLICATE)
        return lack_of_room;
    if (rowkey_item(&slot->key) == DATASET_ATTACHMENT && !slot->chart->options->brings_file)
        return ATTACHMENT_NEEDS_UPLOAD;
    if (lack_of_room)
        return lack_of_room;
    return kind == OUTCOME_CORRECTED && !slot_takes_correction(slot, false) ? SLOT_TOO_MANY_VERSIONS
                                                                            : NULL;
}

/* Unknown columns play no part in whether a record is a repeat, so a repeat's are dropped. */
static enum status warn_of_extra(struct slot *slot, const struct slot_record *record,
                                 const struct entry *entry, struct outcome *outcome,
                                 struct error *err)
{
    struct entry stored;
    if (!entry->parts[PART_EXTRA].len || scope_can(&slot->chart->options->scope, CAN_SEND_READINGS))
        return ST_OK;
    if (slot_entry_of(slot, record, current_row(record), &stored, err) != ST_OK)
        return err->status;
    if (!bytes_equal(stored.parts[PART_EXTRA], entry->parts[PART_EXTRA]))
        outcome->warnings |= WARNING_EXTRA_IGNORED;
    return ST_OK;
}

/* Gives the entry's spelling, and writes the change of details that it brings, if any. That makes
 * a duplicate an update. `slot` is NULL for a card. */
static enum status take_details(struct decision *decision, const struct slot *slot,
                                const struct entry *entry, uint32_t *spelling,
                                enum outcome_kind *kind, struct outcome *outcome, struct error *err)
{
    struct chart *chart = &decision->chart;
    size_t added = chart->patient.spelling_count;
    bool is_update = false;
    enum status st =
        chart_spelling(chart, &entry->key.hospital, entry->parts[PART_IDENTITY], spelling, err);
    if (st == ST_OK && !outcome_is_superseded(outcome))
        st = resends_note(&decision->resends, chart, slot, entry, *spelling, &is_update, err);
    for (; added < chart->patient.spelling_count; added++)
        note_first_user(decision, (uint32_t)added, outcome);
    if (st == ST_OK)
        note_first_user(decision, *spelling, outcome);
    if (is_update && *kind == OUTCOME_DUPLICATE)
        *kind = OUTCOME_UPDATED;
    return st;
}

static enum status decide_card(struct decision *decision, const struct entry *entry,
                               struct outcome *outcome, struct error *err)
{
    struct chart *chart = &decision->chart;
    const struct patient *patient = &chart->patient;
    size_t *hidden = &decision->spellings_hidden;
    while (*hidden < patient->spelling_count &&
           !spelling_is_visible(&patient->spellings[*hidden], &chart->options->scope))
        ++*hidden;
    outcome->kind = *hidden < patient->spelling_count ? OUTCOME_DUPLICATE : OUTCOME_CREATED;
    uint32_t spelling = 0;
    enum status st = take_details(decision, NULL, entry, &spelling, &outcome->kind, outcome, err);
    return st == ST_TOO_LARGE ? refuse(outcome, CHART_TOO_MANY_SPELLINGS) : st;
}

/* A correction, or a repeat of what only another of the joined hospitals has sent. */
static enum status write_to_met(struct decision *decision, const struct entry *entry,
                                enum outcome_kind kind, struct slot_record **met,
                                struct outcome *outcome, struct error *err)
{
    struct slot *slot = &decision->slot;
    size_t spelling = decision->chart.patient.spelling_count;
    if (kind == OUTCOME_CORRECTED && copies_correct(slot, *met, entry, err) != ST_OK)
        return err->status;
    for (; spelling < decision->chart.patient.spelling_count; spelling++)
        note_first_user(decision, (uint32_t)spelling, outcome);
    return slot->is_joined ? copies_add(slot, met, entry, NULL, err) : ST_OK;
}

static enum status decide_entry(struct decision *decision, struct entry *entry,
                                struct outcome *outcome, struct error *err)
{
    struct slot *slot = &decision->slot;
    struct chart *chart = &decision->chart;
    *outcome =
        (struct outcome){.place = entry->place, .key = entry->key, .other_place = PLACE_NONE};
    if (chart_refusal(chart))
        return refuse(outcome, chart_refusal(chart));
    if (rowkey_item(&entry->key) == ITEM_OF_CARD)
        return decide_card(decision, entry, outcome, err);

    struct repeat repeat;
    enum outcome_kind kind = OUTCOME_DUPLICATE;
    enum status st = slot_find_repeat(slot, entry, false, &repeat, err);
    struct slot_record *record = repeat.record;
    if (st != ST_OK || (!record && judge_unrepeated(slot, entry, &record, &kind, err) != ST_OK))
        return err->status;
    const struct care_event *death =
        kind == OUTCOME_CREATED ? claims_known_death(&decision->claims, entry) : NULL;
    if (death) {
        outcome->key = death->key;
        outcome->version = death->version;
        return decide_card(decision, entry, outcome, err); /* only its details can be new */
    }
    const char *refusal = slot_refusal(slot, entry, &repeat, kind);
    if (refusal)
        return refuse(outcome, refusal);
    enum outcome_kind reported = kind;
    if (chart->options->is_resumed && replay_entry(slot, entry, &repeat, &reported, err) != ST_OK)
        return err->status;
    bool is_superseded = repeat.record && !repeat.is_shown;
    outcome->warnings = entry->warnings | (is_superseded ? WARNING_SUPERSEDED : 0);
    if (kind == OUTCOME_CONFLICT || (is_superseded && write_options_correct(chart->options)))
        return slot_conflict(slot, record, entry, outcome, err);
    if (repeat.record && repeat.is_shown &&
        warn_of_extra(slot, repeat.record, entry, outcome, err) != ST_OK)
        return err->status;
    bool is_event = rowkey_item(&entry->key) == DATASET_EVENT;
    if (is_event && !repeat.is_own)
        refusal =
            claims_judge(&decision->claims, entry, slot, kind == OUTCOME_CREATED ? NULL : record);
    if (refusal)
        return refuse(outcome, refusal);

    uint32_t spelling = 0;
    st = take_details(decision, slot, entry, &spelling, &reported, outcome, err);
    if (st != ST_OK)
        return st == ST_TOO_LARGE ? refuse(outcome, CHART_TOO_MANY_SPELLINGS) : st;
    if (kind == OUTCOME_CREATED) {
        record = slot_add_record(slot, &entry->key.hospital);
        slot_append(slot, record, entry, spelling, BYTES_NONE);
    } else if (repeat.is_own) {
        st = slot_find_repeat(slot, entry, true, &repeat, err);
    } else {
        st = write_to_met(decision, entry, kind, &record, outcome, err);
    }
    slot_report(slot, record, reported, outcome);
    if (is_event)
        outcome->warnings |= claims_warning(slot, record);
    if (entry->is_followup)
        decision->last_followup_ms = MAX(decision->last_followup_ms, key_get_time(entry->key.time));
    return st;
}

/* Once all of a patient's items are decided, since the death may be among them. */
static void warn_of_death(struct decision *decision, const struct sort_item *items, size_t count,
                          struct outcome *outcomes)
{
    if (decision->last_followup_ms == INT64_MIN)
        return;
    int64_t from_ms = deaths_next_day_ms(&decision->deaths, decision->last_followup_ms);
    for (size_t i = 0; from_ms != INT64_MAX && i < count; i++) {
        struct entry entry;
        entry_unpack(&items[i], &entry);
        if (entry.is_followup && key_get_time(entry.key.time) >= from_ms)
            outcomes[items[i].tag].warnings |= WARNING_AFTER_DEATH;
    }
}

/* In a batch each patient is far from the last, so that deciding is mostly waiting for memory. */
static void look_ahead(struct decision *decision, const struct sort_item *items, size_t count)
{
    const struct view *view = decision->chart.iter->view;
    struct view_seek seeks[VIEW_PREFETCH_MAX];
    size_t wanted = 0;
    while (wanted < MIN(count - 1, COUNT_OF(seeks)) &&
           (!wanted || items + 1 >= decision->prefetched)) {
        const struct patient_key *next = entry_item_patient(&items[wanted + 1]);
        if (patient_key_equal(next, entry_item_patient(&items[wanted])) ||
            !view_has_home(view, patient_home(next)))
            break;
        seeks[wanted].view = view;
        key_of_patient(&seeks[wanted++].key, next);
    }
    if (!wanted)
        return;
    if (items + 1 >= decision->prefetched) {
        view_prefetch(seeks, wanted);
        decision->prefetched = items + 1 + wanted;
    }
    view_expect(view, key_bytes(&seeks->key));
}

static enum status load_slot(struct decision *decision, const struct rowkey *key, struct error *err)
{
    struct slot *slot = &decision->slot;
    /* An unjoin may not have reached this slot yet. */
    if (slot_load(slot, &decision->chart, key, err) != ST_OK ||
        (hierarchy_has_joins(decision->chart.hierarchy) &&
         slot_unfold(slot, ROW_BY_UNDO, err) != ST_OK))
        return err->status;
    long long excess =
        (long long)(slot->version_count + slot->version_bytes / BYTES_LIKE_A_VERSION) -
        USUAL_VERSIONS;
    /* One slot alone always passes, so that a transaction can be made small enough. */
    if (excess <= 0 || !decision->versions_left ||
        atomic_fetch_sub(decision->versions_left, excess) > 0)
        return ST_OK;
    error_set(err, ST_TOO_LARGE, "the records meet over %d stored versions", BRIEF_VERSIONS);
    return error_hint(err, "Nothing was stored. Send fewer at a time, or send them as a batch.");
}

static bool brings_name(const struct entry *entry)
{
    struct record identity;
    record_start(&identity, NULL);
    return rowkey_item(&entry->key) != DATASET_ATTACHMENT && /* which may yet be refused */
           codec_decode(entry->parts[PART_IDENTITY], PART_IDENTITY, NULL, &identity) &&
           record_has(&identity, FIELD_NAME);
}

enum { ITEMS_AHEAD = 8 };

static void prefetch_item(const struct sort_item *item)
{
    enum { CACHE_LINE = 64 };
    for (size_t line = 0; line < 3; line++)
        __builtin_prefetch(item->key + line * CACHE_LINE);
}

/* A patient keeps the name that arrives first. Within one write that is the earliest-dated, so that
 * an export gives the same name wherever it is imported. */
static enum status spell_first_name(struct decision *decision, const struct sort_item *items,
                                    size_t count, struct outcome *outcomes, struct error *err)
{
    struct chart *chart = &decision->chart;
    if (chart->patient.spelling_count || chart->patient.state ||
        rowkey_item((const struct rowkey *)items->key) == ITEM_OF_CARD) /* which goes first */
        return ST_OK;
    size_t end = 1;
    for (; end < count && !memcmp(items[end].key, items->key, PATIENT_BYTES); end++)
        prefetch_item(&items[MIN(end + ITEMS_AHEAD, count - 1)]);
    const struct sort_item *first = NULL;
    struct entry entry;
    for (size_t i = end > 1 ? end : 0; i--;) {
        const struct sort_item *item = &items[i];
        const size_t at = offsetof(struct rowkey, time); /* which is inverted */
        if (first && memcmp(item->key + at, first->key + at, TIME_BYTES) < 0)
            continue;
        entry_unpack(item, &entry);
        first = brings_name(&entry) ? item : first;
    }
    if (!first)
        return ST_OK;
    uint32_t spelling = 0;
    entry_unpack(first, &entry);
    outcomes[first->tag].place = entry.place;
    note_first_user(decision, spelling, &outcomes[first->tag]);
    return chart_spelling(chart, &entry.key.hospital, entry.parts[PART_IDENTITY], &spelling, err);
}

/* Decides the run of items that share the first one's patient, and counts them. */
static enum status decide_patient(struct decision *decision, const struct sort_item *items,
                                  size_t count, struct outcome *outcomes, size_t *taken,
                                  struct error *err)
{
    struct chart *chart = &decision->chart;
    chart_turn_to(chart, entry_item_patient(items));
    look_ahead(decision, items, count);
    decision->first_new = chart->patient.spelling_count;
    decision->first_user_count = decision->first_user_capacity = decision->spellings_hidden = 0;
    decision->last_followup_ms = INT64_MIN;
    deaths_turn(&decision->deaths);
    claims_turn(&decision->claims, chart);
    resends_turn(&decision->resends, items, count);

    enum status st = spell_first_name(decision, items, count, outcomes, err);
    size_t i = 0;
    for (; st == ST_OK && i < count && !memcmp(items[i].key, items->key, PATIENT_BYTES); i++) {
        prefetch_item(&items[MIN(i + ITEMS_AHEAD, count - 1)]);
        struct entry entry;
        entry_unpack(&items[i], &entry);
        if (hierarchy_has_joins(chart->hierarchy))
            st = entry_confirm_root(&items[i], &entry, chart->hierarchy, err);
        if (st == ST_OK && (!i || memcmp(items[i].key, items[i - 1].key, SLOT_BYTES) != 0))
            st = load_slot(decision, &entry.key, err);
        if (st == ST_OK)
            st = decide_entry(decision, &entry, &outcomes[items[i].tag], err);
        if (st == ST_OK && rowkey_item(&entry.key) == DATASET_EVENT)
            claims_note(&decision->claims, &decision->slot);
        if (st == ST_OK &&
            (i + 1 == count || memcmp(items[i].key, items[i + 1].key, SLOT_BYTES) != 0)) {
            deaths_note(&decision->deaths, &decision->slot);
            st = slot_store(&decision->slot, err);
        }
    }
    *taken = i;
    if (st != ST_OK || claims_release(&decision->claims, err) != ST_OK)
        return err->status;
    warn_of_death(decision, items, i, outcomes);
    return chart_compare_names(chart, decision->first_new, decision->first_users, err);
}

struct sorted_entries {
    struct database *db;
    const struct write_options *options;
    const struct sort_item *items;
    size_t count;
    struct outcome *outcomes;
    atomic_llong versions_left;
};

/* The first item from `at` on that is a patient's first, or else `end`. */
static size_t next_patient_at(const struct sort_item *items, size_t at, size_t end)
{
    while (at && at < end &&
           patient_key_equal(entry_item_patient(&items[at]), entry_item_patient(&items[at - 1])))
        at++;
    return at;
}

/* A patient belongs to the part that has their first item. */
static enum status decide_part(void *context, struct txn *txn, size_t first, size_t end,
                               struct error *err)
{
    struct sorted_entries *sorted = context;
    first = next_patient_at(sorted->items, first, end);
    if (first == end)
        return ST_OK;
    end = next_patient_at(sorted->items, end, sorted->count);
    struct decision decision = {.versions_left =
                                    sorted->options->is_brief ? &sorted->versions_left : NULL,
                                .prefetched = sorted->items};
    chart_open(&decision.chart, sorted->db, txn, sorted->options);
    deaths_open(&decision.deaths, &decision.chart);
    enum status st = ST_OK;
    for (size_t taken = 0; first < end && st == ST_OK; first += taken)
        st = decide_patient(&decision, sorted->items + first, end - first, sorted->outcomes, &taken,
                            err);
    deaths_close(&decision.deaths);
    claims_close(&decision.claims);
    resends_close(&decision.resends);
    slot_free(&decision.slot);
    chart_close(&decision.chart);
    return st;
}

enum status decide_entries(struct database *db, struct txn *txn,
                           const struct write_options *options, const struct sort_item *items,
                           size_t count, struct outcome *outcomes, struct error *err)
{
    struct sorted_entries sorted = {db, options, items, count, outcomes, BRIEF_VERSIONS};
    return audit_decide_parts(txn, decide_part, &sorted, count, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves the items */
enum status decide_in_pieces(decide_piece store, void *context, const struct sort_item *items,
                             size_t count, struct error *err)
{
    enum status st = store(context, items, count, err);
    if (st != ST_TOO_LARGE || count == 1)
        return st;
    if (decide_in_pieces(store, context, items, count / 2, err) != ST_OK)
        return err->status;
    return decide_in_pieces(store, context, items + count / 2, count - count / 2, err);
}
