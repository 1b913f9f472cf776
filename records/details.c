#include "records/details.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/map.h"
#include "base/text.h"
#include "records/management.h"
#include "schema/codec.h"

static const char *const edit_codes[] = {"details_changed", "renamed", "details_dismissed"};

enum mention_kind details_kind_of(const struct schema *schema, const struct rowkey *key,
                                  const struct row *row)
{
    if (rowkey_item(key) != DATASET_EVENT)
        return MENTION_RECORD;
    struct record record;
    record_start(&record, schema_dataset(schema, DATASET_EVENT));
    const struct field *event = dataset_field(record.dataset, bytes_of("event"));
    if (!codec_decode(row->body, PART_BODY, NULL, &record) || !record_has(&record, event->number))
        return MENTION_RECORD;
    enum mention_kind kind = 0;
    while (kind < MENTION_RECORD &&
           record.values[event->number].number != field_code_position(event, edit_codes[kind]))
        kind++;
    return kind;
}

enum status details_set_event(struct record *event, enum mention_kind kind, struct error *err)
{
    const struct field *field = dataset_field(event->dataset, bytes_of("event"));
    int position = field_code_position(field, edit_codes[kind]);
    if (position < 0)
        return error_set(err, ST_CONFLICT, "this store's file for care_event lacks the event %s",
                         edit_codes[kind]);
    record_set_number(event, field->number, position);
    return ST_OK;
}

void details_put(const struct bytes values[DETAIL_COUNT], struct record *record)
{
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
        field_set_remove(&record->present, FIELD_NAME + detail);
        if (values[detail].len)
            record_set_text(record, FIELD_NAME + detail, values[detail]);
    }
}

/* What is known of a spelling. */
struct spelt {
    struct bytes values[DETAIL_COUNT], name_key; /* blank unless the caller may read them */
    uint32_t name;                               /* as in a mention */
    bool has_details, is_used;
    bool was_the_name, is_name_inside; /* in the first spelling of each name */
};

struct folding {
    const struct details_reader *reader;
    struct patient *patient;
    struct arena *arena;
    struct details *details;
    struct spelt *spelt;
    size_t capacity;
    struct management management;
};

static bool is_known_to_several(const struct folding *fold)
{
    const struct spelling *spellings = fold->patient->spellings;
    for (size_t i = 1; i < fold->patient->spelling_count; i++)
        if (!hospital_key_equal(&spellings[i].hospital, &spellings->hospital))
            return true;
    return false;
}

static void add_mention(struct folding *fold, struct mention mention)
{
    struct details *details = fold->details;
    details->mentions =
        arena_grow(fold->arena, details->mentions, details->count, &fold->capacity, sizeof mention);
    details->mentions[details->count++] = mention;
}

/* Reads the patient's rows in TABLE_RECORDS. Of TABLE_VERSIONS it only notes the spellings. */
static void read_rows(struct folding *fold, struct view *view, enum key_table table, bool manages)
{
    struct key prefix;
    key_start(&prefix, table);
    key_add(&prefix, KEY_BYTES(&fold->patient->key));
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, key_bytes(&prefix)); iter_within(iter, key_bytes(&prefix));
         iter_next(iter)) {
        const struct rowkey *key = (const struct rowkey *)(iter->key.data + 1);
        struct row row = {0};
        if (iter->key.len <= ROWKEY_BYTES)
            continue;
        bool decides =
            manages && (rowkey_item(key) == DATASET_DEFAULT || rowkey_item(key) == DATASET_EVENT);
        if (row_decode_head(iter->value, &row).failed ||
            row.spelling >= fold->patient->spelling_count ||
            (decides && !management_add_row(&fold->management, key, &row))) {
            view_damaged(view, "a record");
            break;
        }
        fold->spelt[row.spelling].is_used = true;
        if (table == TABLE_VERSIONS || row.flags & ROW_VOIDED)
            continue;
        fold->details->is_found |= scope_owns(fold->reader->scope, &key->hospital);
        /* A patient's only spelling is shown without asking here, so it cannot be dismissed. */
        enum mention_kind kind = details_kind_of(fold->reader->schema, key, &row);
        if (kind == MENTION_DISMISSAL && fold->patient->spelling_count == 1)
            kind = MENTION_RECORD;
        add_mention(
            fold, (struct mention){kind, *key, key_get_time(key->time), .spelling = row.spelling});
    }
    iter_free(iter);
}

/* A spelling that came with a card, or with a repeat of a record, has no version. One whose records
 * were corrected has, and says nothing any more. */
static void add_undated(struct folding *fold, struct view *view)
{
    bool has_read_versions = false;
    for (uint32_t i = 0; i < fold->patient->spelling_count; i++) {
        const struct spelling *spelling = &fold->patient->spellings[i];
        if (!fold->spelt[i].is_used && !has_read_versions) {
            read_rows(fold, view, TABLE_VERSIONS, false);
            has_read_versions = true;
        }
        if (fold->spelt[i].is_used)
            continue;
        fold->details->is_found |= spelling_is_visible(spelling, fold->reader->scope);
        add_mention(fold, (struct mention){MENTION_UNDATED, .key.hospital = spelling->hospital,
                                           .time_ms = INT64_MIN + i, .spelling = i});
    }
}

static void find_manager(struct folding *fold)
{
    struct details *details = fold->details;
    management_finish(&fold->management);
    const struct hospital_key *manager = management_hospital(&fold->management, DAY_NEVER);
    if (!manager)
        return;
    details->manager = *manager;
    details->is_managing = scope_owns(fold->reader->scope, manager);
    details->is_managed_elsewhere = !details->is_managing;
    details->reads_everywhere =
        details->is_managing &&
        management_shares(&fold->management,
                          &(struct scope){.capabilities = CAN_READ_MANAGED,
                                          .hospital = *manager,
                                          .hierarchy = fold->management.hierarchy});
}

static enum status open_spellings(struct folding *fold, struct error *err)
{
    const struct scope *scope = fold->reader->scope;
    bool reads_all = fold->details->reads_everywhere; /* in every interface alike */
    for (uint32_t i = 0; i < fold->patient->spelling_count; i++) {
        const struct spelling *spelling = &fold->patient->spellings[i];
        struct spelt *spelt = &fold->spelt[i];
        struct record identity;
        if (reads_all ? spelling_is_withdrawn(spelling) : !spelling_is_visible(spelling, scope))
            continue;
        record_start(&identity, NULL);
        if (patient_decode_identity(fold->details->vault, fold->patient, i, fold->arena, &identity,
                                    err) != ST_OK)
            return err->status;
        for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
            spelt->values[detail] = record_text(&identity, FIELD_NAME + detail);
            spelt->has_details |= spelt->values[detail].len > 0;
        }
        spelt->name_key = text_search_key(spelt->values[DETAIL_NAME], fold->arena);
        while (!bytes_equal(fold->spelt[spelt->name].name_key, spelt->name_key))
            spelt->name++;
    }
    return ST_OK;
}

/* At one time the values decide, so that the order of arrival cannot. */
static int compare_mentions(const void *first, const void *second)
{
    const struct mention *a = first;
    const struct mention *b = second;
    int order = (a->time_ms > b->time_ms) - (a->time_ms < b->time_ms);
    for (enum detail detail = 0; !order && detail < DETAIL_COUNT; detail++)
        order = bytes_compare(a->values[detail], b->values[detail]);
    return order ? order : memcmp(&a->key, &b->key, sizeof a->key);
}

/* Drops the mentions that say nothing to the caller, and sorts the rest. */
static void fill_mentions(struct folding *fold)
{
    struct details *details = fold->details;
    size_t kept = 0;
    for (size_t i = 0; i < details->count; i++) {
        struct mention mention = details->mentions[i];
        const struct spelt *spelt = &fold->spelt[mention.spelling];
        mention.values = spelt->values;
        mention.name = spelt->name;
        if (spelt->has_details)
            details->mentions[kept++] = mention;
    }
    details->count = kept;
    if (kept)
        qsort(details->mentions, kept, sizeof *details->mentions, compare_mentions);
}

/* Rule 1. On the day of a hand-over both hospitals have the patient. */
static void place_mentions(struct folding *fold)
{
    const struct details *details = fold->details;
    const struct hierarchy *hierarchy = fold->reader->hierarchy;
    const struct care_event *before = NULL;
    const struct care_event *after = NULL;
    int32_t known_day = DAY_NEVER;
    for (struct mention *at = details->mentions; at < details->mentions + details->count; at++) {
        const struct hospital_key *hospital = &at->key.hospital;
        at->is_inside =
            !details->is_managing || hierarchy_covers(hierarchy, &details->manager, hospital);
        fold->spelt[at->name].is_name_inside |= at->is_inside && at->kind != MENTION_DISMISSAL;
        if (at->is_inside || at->kind == MENTION_UNDATED)
            continue;
        int32_t day = calendar_local_day(at->time_ms, fold->management.utc_offset_minutes);
        if (day != known_day) {
            before = management_claim(&fold->management, day - 1);
            after = management_claim(&fold->management, known_day = day);
        }
        at->is_unclaimed = !before;
        at->was_inside = (after && hierarchy_covers(hierarchy, &after->hospital, hospital)) ||
                         (before && hierarchy_covers(hierarchy, &before->hospital, hospital));
    }
}

static bool is_named(const struct mention *mention)
{
    return mention->values[DETAIL_NAME].len && mention->kind != MENTION_DISMISSAL;
}

/* Rule 3. Gives the name as a mention has it. */
static uint32_t choose_name(struct folding *fold)
{
    const struct details *details = fold->details;
    uint32_t first = UINT32_MAX;
    uint32_t renamed = UINT32_MAX;
    for (const struct mention *at = details->mentions; at < details->mentions + details->count;
         at++) {
        if (!is_named(at))
            continue;
        first = MIN(first, at->name);
        bool is_taken_up = at->is_unclaimed && fold->spelt[at->name].is_name_inside;
        if (at->kind == MENTION_RENAME && (at->is_inside || at->was_inside || is_taken_up))
            fold->spelt[renamed = at->name].was_the_name = true;
    }
    if (first != UINT32_MAX)
        fold->spelt[first].was_the_name = true;
    return renamed == UINT32_MAX ? first : renamed;
}

/* If the managing hospital reads only its own records, those go first for its superiors too. */
static bool goes_first(const struct details *details, const struct mention *mention)
{
    return mention->is_inside || (mention->was_inside && details->reads_everywhere);
}

static int rank_of(const struct details *details, const struct mention *mention)
{
    return mention->counts + (mention->counts && goes_first(details, mention));
}

/* Rules 2 and 4. A name or a record number that does not count may still fill a blank. */
static void choose_values(struct folding *fold)
{
    struct details *details = fold->details;
    uint32_t name = choose_name(fold);
    for (struct mention *at = details->mentions; at < details->mentions + details->count; at++) {
        at->has_other_name = is_named(at) && !fold->spelt[at->name].was_the_name;
        if (at->has_other_name || at->kind == MENTION_DISMISSAL)
            continue;
        at->counts = at->is_inside || at->was_inside || at->is_unclaimed;
        for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
            const struct mention **source = &details->sources[detail];
            bool may_stand = detail == DETAIL_NAME ? at->name == name
                                                   : at->counts || detail == DETAIL_RECORD_NUMBER;
            if (may_stand && at->values[detail].len &&
                (!*source || rank_of(details, at) >= rank_of(details, *source))) {
                *source = at;
                details->values[detail] = at->values[detail];
            }
        }
    }
}

enum status details_read(const struct details_reader *reader, struct view *view,
                         struct patient *patient, struct arena *arena, struct details *details,
                         struct error *err)
{
    *details = (struct details){.vault = store_vault(reader->store), .patient = patient->key};
    if (patient->state || !patient->spelling_count || !scope_can(reader->scope, CAN_EDIT))
        return view_status(view, err);
    struct folding fold = {reader, patient, arena, details,
                           .spelt =
                               arena_zeroed(arena, patient->spelling_count, sizeof *fold.spelt)};
    bool needs_manager = is_known_to_several(&fold);
    if (needs_manager)
        management_open(&fold.management, reader->schema, reader->hierarchy);
    read_rows(&fold, view, TABLE_RECORDS, needs_manager);
    add_undated(&fold, view);
    if (needs_manager)
        find_manager(&fold);
    enum status st = view_status(view, err);
    if (st == ST_OK && (st = open_spellings(&fold, err)) == ST_OK) {
        fill_mentions(&fold);
        place_mentions(&fold);
        choose_values(&fold);
    }
    management_close(&fold.management);
    return st;
}

/* What has become of a value. */
enum { VALUE_DATED = 1, VALUE_SETTLED = 2 /* dismissed, or proposed already */ };

static uint8_t *marks_of(struct map *marks, const struct mention *mention, enum detail detail)
{
    return map_add(&marks[detail],
                   detail == DETAIL_NAME ? KEY_BYTES(&mention->name) : mention->values[detail],
                   NULL);
}

/* Whether that detail of a mention under the patient's own name is news. */
static bool is_news(const struct details *details, const struct mention *mention,
                    enum detail detail, uint8_t marks)
{
    const struct mention *source = details->sources[detail];
    if (detail == DETAIL_NAME || marks & VALUE_SETTLED)
        return false;
    if (mention->kind != MENTION_UNDATED)
        return !source || mention->time_ms >= source->time_ms;
    return !(marks & VALUE_DATED) && (!source || mention->spelling > source->spelling);
}

/* Rule 5. Another name is proposed with all that came with it, or not at all. */
static bool propose(const struct details *details, struct map *marks,
                    struct details_proposal *proposal)
{
    const struct mention *mention = proposal->source;
    if (mention->has_other_name && *marks_of(marks, mention, DETAIL_NAME) & VALUE_SETTLED)
        return false;
    bool proposes = false;
    for (enum detail detail = 0; detail < DETAIL_RECORD_NUMBER; detail++) {
        struct bytes value = mention->values[detail];
        uint8_t *marked = marks_of(marks, mention, detail);
        if (!value.len || bytes_equal(value, details->values[detail]) ||
            !(mention->has_other_name || is_news(details, mention, detail, *marked)))
            continue;
        proposal->values[detail] = value;
        *marked |= VALUE_SETTLED;
        proposes = true;
    }
    return proposes;
}

/* A dismissal is stored at the managing hospital if that reads every record, so then no other
 * hospital's can hide a proposal from it. */
static uint8_t mark_of(const struct details *details, const struct mention *mention)
{
    if (mention->kind != MENTION_DISMISSAL)
        return mention->kind == MENTION_UNDATED ? 0 : VALUE_DATED;
    return !details->reads_everywhere || goes_first(details, mention) ? VALUE_SETTLED : 0;
}

const struct details_proposal *details_proposals(const struct details *details, struct arena *arena,
                                                 size_t *count)
{
    struct map marks[DETAIL_COUNT] = {0};
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
        marks[detail].value_size = 1;
        for (const struct mention *at = details->mentions; at < details->mentions + details->count;
             at++)
            *marks_of(marks, at, detail) |= mark_of(details, at);
    }
    struct details_proposal *proposals = arena_zeroed(arena, details->count + 1, sizeof *proposals);
    *count = 0;
    for (size_t i = details->count; i--;) {
        proposals[*count].source = &details->mentions[i];
        if (details->mentions[i].kind != MENTION_DISMISSAL)
            *count += propose(details, marks, &proposals[*count]);
    }
    for (enum detail detail = 0; detail < DETAIL_COUNT; detail++)
        map_free(&marks[detail]);
    return proposals;
}

struct details_tag details_tag(const struct details *details,
                               const struct bytes values[DETAIL_COUNT])
{
    struct details_tag tag = {0};
    uint8_t hash[sizeof tag.text / 2];
    struct buffer text = {0};
    buffer_add(&text, KEY_BYTES(&details->patient));
    for (enum detail detail = 0; detail < DETAIL_RECORD_NUMBER; detail++)
        buffer_add_sized(&text, values[detail]);
    vault_hash(details->vault, HASH_DETAILS, buffer_bytes(&text), hash, sizeof hash);
    hex_encode(tag.text, bytes_at(hash, sizeof hash));
    buffer_free(&text);
    return tag;
}
