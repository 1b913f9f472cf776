#include "query/scan/filter.h"

#include "base/clock.h"
#include "base/text.h"
#include "index/search_terms.h"
#include "query/scan/mask.h"
#include "records/hospitals.h"
#include "records/patient.h"
#include "records/survivors.h"
#include "store/peers/peers.h"

struct making {
    struct filter *filter;
    struct arena *arena;
    struct rules rules;
    struct error *err;
};

struct rules filter_rules(const struct filter *filter)
{
    return (struct rules){.schema = filter->db->schema,
                          .utc_offset_minutes = filter->utc_offset_minutes,
                          .now_ms = clock_now_ms()};
}

bool filter_find_resident(const struct filter *filter, struct bytes number, struct arena *arena,
                          struct patient_key *patient)
{
    struct rules rules = filter_rules(filter);
    struct record record;
    struct error not_resident;
    if (normalise_resident_id(&rules, number, arena, &record, &not_resident) != ST_OK)
        return false;
    patient_key_of(filter->vault, &record, patient);
    survivors_resolve(filter->db->survivors, patient);
    return true;
}

static void needs_add_fields(struct needs *needs, const struct dataset *dataset,
                             const struct field_set *fields)
{
    for (size_t i = 0; i < COUNT_OF(fields->words); i++) {
        needs->body.words[i] |= fields->words[i] & dataset->parts[PART_BODY].words[i];
        needs->has_body |= needs->body.words[i] != 0;
        needs->identity |= (fields->words[i] & dataset->parts[PART_IDENTITY].words[i]) != 0;
        needs->notes |= (fields->words[i] & dataset->parts[PART_NOTES].words[i]) != 0;
    }
    needs->extra |= field_set_has(fields, FIELD_EXTRA);
    needs->hospital |= field_set_has(fields, FIELD_HOSPITAL);
}

void needs_add(struct needs *needs, const struct dataset *dataset, const struct column *column)
{
    struct field_set fields = {0};
    column_add_inputs(column, &fields);
    if (column_is(column, FIELD_AGE)) {
        needs->age = true;
        field_set_add(&fields, FIELD_BIRTH_DATE);
    }
    needs_add_fields(needs, dataset, &fields);
}

bool filter_may_replace(const struct filter *filter, const struct selection *selection,
                        const struct column *column)
{
    struct field_set inputs = {0};
    column_add_inputs(column, &inputs);
    struct field_set masked = field_set_both(&inputs, &selection->dataset->masked);
    return filter_may_inherit(filter, &inputs) || (filter->masks && !field_set_is_empty(&masked));
}

bool needs_covered(const struct needs *needs, const struct index *index)
{
    return index_carries(index, &needs->body) && !needs->notes && !needs->extra;
}

/* Keeps `keys`, which it reorders. */
static void narrow_hospitals(struct filter *filter, struct hospital_keys keys)
{
    size_t count = hospital_keys_sort(keys.items, keys.count);
    size_t kept = 0;
    for (size_t i = 0; keys.items && i < count; i++)
        if (filter_has_hospital(filter, &keys.items[i]))
            keys.items[kept++] = keys.items[i];
    filter->hospitals = keys.items;
    filter->hospital_count = kept;
    filter->is_empty |= !kept;
}

static enum status narrow_to_named_hospitals(struct making *making,
                                             const struct criterion *criterion)
{
    struct filter *filter = making->filter;
    struct hospital_keys keys = {0};
    for (size_t i = 0; i < criterion->count; i++) {
        struct hospital hospital;
        if (hospitals_resolve(filter->db->hierarchy, criterion->texts[i], &hospital, making->err) !=
            ST_OK)
            return making->err->status;
        struct join_group group = hierarchy_join_group(filter->hierarchy, &hospital.sent_as);
        if (criterion->op == SCAN_UNDER)
            hierarchy_add_covered(filter->hierarchy, group.root, making->arena, &keys);
        for (size_t m = 0; m < group.count; m++)
            hospital_keys_add(&keys, &group.members[m], making->arena);
    }
    narrow_hospitals(filter, keys);
    return ST_OK;
}

static void narrow_times(struct filter *filter, int64_t first_ms, int64_t last_ms)
{
    int64_t earliest_ms = KEY_TIME_MAX_MS - (int64_t)KEY_TIME_LIMIT;
    if (first_ms > KEY_TIME_MAX_MS || last_ms < earliest_ms) {
        filter->is_empty = true;
        return;
    }
    filter->newest =
        MAX(filter->newest, (uint64_t)(KEY_TIME_MAX_MS - MIN(last_ms, KEY_TIME_MAX_MS)));
    filter->oldest = MIN(filter->oldest, (uint64_t)(KEY_TIME_MAX_MS - MAX(first_ms, earliest_ms)));
    filter->is_empty |= filter->newest > filter->oldest;
}

/* Gives the column in the first selected item that has one of that name. False sets the error,
 * which does not depend on what is stored. */
static bool find_column(struct making *making, struct bytes name, struct column *column)
{
    const struct filter *filter = making->filter;
    *column = (struct column){0};
    for (size_t i = 0; i < filter->selection_count; i++) {
        struct column found;
        if (!indexes_find_column(filter->db, filter->selections[i].dataset, name, &found))
            continue;
        if (filter->masks &&
            mask_check_column(filter->selections[i].dataset, &found, making->err) != ST_OK)
            return false;
        if (!column->field)
            *column = found;
        if (found.field->number < FIELD_FIRST_OWN || !filter->masks)
            break;
    }
    if (!column->field)
        column_unknown(filter->selections[0].dataset, name, making->err);
    return column->field;
}

/* An item that lacks the column, or whose code table lacks the value, has no row that passes. */
static enum status add_to_selections(struct making *making, const struct scan_condition *condition,
                                     bool *excluded)
{
    struct filter *filter = making->filter;
    bool wants_blank = condition->op == SCAN_BLANK && bytes_is(condition->value, "true");
    bool understood = false;
    struct error first = {0};
    for (size_t i = 0; i < filter->selection_count; i++) {
        struct selection *selection = &filter->selections[i];
        struct criterion *criterion = &selection->criteria[selection->criterion_count];
        struct column column;
        if (!indexes_find_column(filter->db, selection->dataset, condition->column, &column)) {
            excluded[i] |= !wants_blank;
        } else if ((filter->masks ? mask_read_criterion : criterion_read)(
                       &making->rules, &column, condition, making->arena, criterion, making->err) !=
                   ST_OK) {
            if (making->err->status == ST_FORBIDDEN)
                return ST_FORBIDDEN;
            first = first.status == ST_OK ? *making->err : first;
            excluded[i] = true;
        } else {
            understood = true;
            selection->criterion_count++;
            needs_add(&selection->needs[TO_CHOOSE], selection->dataset, &column);
        }
    }
    return understood ? ST_OK : (*making->err = first).status;
}

static enum status add_condition(struct making *making, const struct scan_condition *condition,
                                 bool *excluded)
{
    struct filter *filter = making->filter;
    struct column column;
    if (!find_column(making, condition->column, &column))
        return error_prefix(making->err, "in a filter");
    if (column_is(&column, FIELD_ITEM))
        return ST_OK;
    if (column.field->number > FIELD_RECORD_NUMBER)
        return add_to_selections(making, condition, excluded);

    struct criterion *criterion = &filter->on_identity[filter->identity_count];
    if (criterion_read(&making->rules, &column, condition, making->arena, criterion, making->err) !=
        ST_OK)
        return making->err->status;
    if (column_in_identity(&column)) {
        filter->identity_count++;
        return ST_OK;
    }
    if (criterion->kind == CRITERION_ANY_TEXT)
        return narrow_to_named_hospitals(making, criterion);
    if (criterion->kind == CRITERION_INTERVALS) {
        narrow_times(filter, criterion->intervals[0].least,
                     criterion->intervals[criterion->count - 1].most);
        if (criterion->count == 1)
            return ST_OK;
    }
    return add_to_selections(making, condition, excluded);
}

static enum status select_items(struct making *making, const struct scan_query *query)
{
    struct filter *filter = making->filter;
    const struct schema *schema = filter->db->schema;
    const struct dataset *datasets[DATASET_LIMIT];
    size_t count = 0;
    for (const struct dataset *at = NULL; (at = schema_next(schema, at));)
        if (!query->item || query->item->number == at->number)
            datasets[count++] = at;

    for (size_t c = 0; c < query->condition_count && count; c++) {
        struct column column = {.field = datasets[0]->fields[FIELD_ITEM]};
        struct criterion criterion;
        if (!bytes_is(query->conditions[c].column, column.field->name))
            continue;
        if (criterion_read(&making->rules, &column, &query->conditions[c], making->arena,
                           &criterion, making->err) != ST_OK)
            return making->err->status;
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            struct record record;
            record_start(&record, datasets[i]);
            record_set_number(&record, FIELD_ITEM, datasets[i]->number);
            if (criterion_passes(&criterion, &record, making->arena))
                datasets[kept++] = datasets[i];
        }
        filter->is_empty |= !kept;
        count = kept ? kept : count; /* the other names must still be checked against some */
    }
    filter->selections = arena_zeroed(making->arena, count, sizeof *filter->selections);
    filter->selection_count = count;
    for (size_t i = 0; i < count; i++) {
        filter->selections[i].dataset = datasets[i];
        filter->selections[i].criteria =
            arena_alloc(making->arena, query->condition_count * sizeof(struct criterion));
    }
    return ST_OK;
}

static enum status add_sort_column(struct making *making, struct bytes name, bool descending)
{
    struct filter *filter = making->filter;
    if (filter->sort_count == SCAN_MAX_SORT_COLUMNS)
        return error_set(making->err, ST_BAD_REQUEST, "there are over %d columns",
                         SCAN_MAX_SORT_COLUMNS);
    for (size_t i = 0; i < filter->selection_count; i++) {
        struct selection *selection = &filter->selections[i];
        struct column *column = &selection->sort[filter->sort_count];
        if (!indexes_find_column(filter->db, selection->dataset, name, column))
            continue;
        enum field_type type = column->field->type;
        if (type == TYPE_GROUP || type == TYPE_CODES || type == TYPE_EXTRA)
            return error_set(making->err, ST_BAD_REQUEST, "%s is a list, and has no order",
                             column->field->name);
        needs_add(&selection->needs[TO_CHOOSE], selection->dataset, column);
    }
    filter->descending[filter->sort_count++] = descending;
    return ST_OK;
}

static enum status add_sort(struct making *making, struct bytes list)
{
    for (struct bytes name; comma_list_next(&list, &name);) {
        bool descending = bytes_starts_with(name, bytes_of("-"));
        name = bytes_skip(name, descending || bytes_starts_with(name, bytes_of("+")));
        struct column column;
        if (!find_column(making, name, &column))
            return error_prefix(making->err, "in sort");
        if (column_is(&column, FIELD_TIME) && !list.data)
            making->filter->oldest_first = !descending;
        else if (add_sort_column(making, name, descending) != ST_OK)
            return error_prefix(making->err, "in sort");
    }
    return ST_OK;
}

static void show_column(struct making *making, struct selection *selection, struct bytes name)
{
    struct column column;
    if (!indexes_find_column(making->filter->db, selection->dataset, name, &column))
        return;
    needs_add(&selection->needs[TO_SHOW], selection->dataset, &column);
    if (!column.formula && !column_is(&column, FIELD_AGE)) {
        field_set_add(&selection->shown, column.field->number);
        return;
    }
    for (size_t i = 0; i < selection->derived_count; i++)
        if (selection->derived[i].field == column.field)
            return;
    if (!selection->derived)
        selection->derived =
            arena_alloc(making->arena, (1 + INDEXES_MAX * INDEX_MAX_COLUMNS) * sizeof column);
    selection->derived[selection->derived_count++] = column;
}

static enum status add_shown(struct making *making, struct bytes list)
{
    struct filter *filter = making->filter;
    for (size_t i = 0; i < filter->selection_count; i++) {
        struct selection *selection = &filter->selections[i];
        const struct dataset *dataset = selection->dataset;
        selection->needs[TO_CHOOSE].identity |= filter->identity_count != 0;
        selection->needs[TO_SHOW] = selection->needs[TO_CHOOSE];
        if (!list.data)
            selection->shown = filter->masks ? dataset->anonymous : dataset->all;
    }
    struct field_set common = {0}; /* which every item has, and so need finding only once */
    for (struct bytes name; comma_list_next(&list, &name);) {
        struct column column;
        if (!name.len || bytes_is(name, "id") || bytes_is(name, "patient") ||
            bytes_is(name, "version"))
            continue;
        if (!find_column(making, name, &column))
            return error_prefix(making->err, "in fields");
        if (!column.formula && column.field->number <= FIELD_BIRTH_DATE) {
            field_set_add(&common, column.field->number);
            continue;
        }
        for (size_t i = 0; i < filter->selection_count; i++)
            show_column(making, &filter->selections[i], name);
    }
    for (size_t i = 0; i < filter->selection_count; i++) {
        struct selection *selection = &filter->selections[i];
        selection->shown.words[0] |= common.words[0];
        needs_add_fields(&selection->needs[TO_SHOW], selection->dataset, &selection->shown);
    }
    return ST_OK;
}

static enum status follow_id(struct filter *filter, struct error *err)
{
    struct view *view = NULL;
    if (view_open(filter->db->store, patient_home(&filter->id.patient), &view, err) != ST_OK)
        return err->status;
    hierarchy_follow_id(filter->hierarchy, view, &filter->id);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

/* The hospitals that it has so far then choose patients, and no longer rows. */
static void choose_patients_by_hospital(struct filter *filter)
{
    filter->reads_patients_whole = true;
    filter->seen_at = filter->hospitals;
    filter->seen_at_count = filter->hospital_count;
    filter->hospitals = NULL;
    filter->hospital_count = 0;
}

/* Only a care event lets a scope read another hospital's records without naming the patient. */
static bool may_manage(const struct filter *filter)
{
    return scope_can(&filter->scope, CAN_READ_MANAGED) &&
           indexes_item_may_be_stored(filter->db, DATASET_EVENT);
}

/* A query about the scope's own hospitals needs nothing shared, so any index can serve it. */
static void share_only_if_asked(struct filter *filter)
{
    bool is_own = filter->may_share && filter->hospitals;
    for (size_t i = 0; is_own && i < filter->hospital_count; i++)
        is_own = scope_covers(&filter->scope, &filter->hospitals[i]);
    if (is_own)
        filter->may_share = filter->reads_patients_whole = false;
}

static void narrow_to_scope(struct making *making, const struct scan_query *query)
{
    struct filter *filter = making->filter;
    filter->has_patient = query->has_patient || query->has_id;
    filter->has_id = query->has_id;
    if (!query->has_id) {
        filter->id.patient = query->patient;
    } else {
        int64_t time_ms = key_get_time(query->id.time);
        filter->is_empty |=
            query->has_patient && !patient_key_equal(&query->patient, &query->id.patient);
        struct hospital_keys only = {0};
        hospital_keys_add(&only, &filter->id.hospital, making->arena);
        narrow_hospitals(filter, only);
        narrow_times(filter, time_ms, time_ms);
    }
    const struct scope *scope = &query->scope;
    filter->sees_everywhere = scope->has_every_hospital;
    if (filter->sees_everywhere)
        return;
    if (!filter->has_patient)
        scope_give_up(&filter->scope, CAN_READ_SHARED);
    filter->may_share = query->use != SCAN_TO_COUNT &&
                        (filter->has_patient ? scope_may_share(scope) : may_manage(filter));
    if (filter->may_share && filter->has_patient)
        return;
    if (query->has_id) {
        filter->is_empty |= !scope_covers(scope, &filter->id.hospital);
        return;
    }
    struct hospital_keys covered = {0};
    if (scope_can(scope, CAN_SEND_READINGS))
        hierarchy_add_synonyms(scope->hierarchy, &scope->hospital, making->arena, &covered);
    else
        hierarchy_add_covered(scope->hierarchy, &scope->hospital, making->arena, &covered);
    narrow_hospitals(filter, covered);
    if (filter->may_share)
        choose_patients_by_hospital(filter);
}

/* Whether a resident's number can be nobody else's, and no index has been made to look for one. */
static bool may_seek_resident(const struct filter *filter)
{
    const struct index_set *set = indexes_now(filter->db);
    for (size_t i = 0; i < set->count; i++)
        if (set->all[i]->column_count &&
            column_is(&set->all[i]->columns[0].column, FIELD_ID_NUMBER))
            return false;
    if (filter->snapshot)
        return filter->snapshot->lacks_lookalikes;
    struct scan_snapshot snapshot;
    struct error left_for_the_scan;
    if (scan_snapshot_open(filter->db, &snapshot, &left_for_the_scan) != ST_OK)
        return false;
    bool lacks_lookalikes = snapshot.lacks_lookalikes;
    scan_snapshot_close(&snapshot);
    return lacks_lookalikes;
}

/* Where only one patient can pass, the query is read as a history is. Unlike naming the patient,
 * this gives nothing through a shared history. */
static void narrow_to_resident(struct making *making)
{
    struct filter *filter = making->filter;
    for (size_t i = 0; i < filter->identity_count && !filter->has_patient; i++) {
        const struct criterion *criterion = &filter->on_identity[i];
        filter->has_patient =
            column_is(&criterion->column, FIELD_ID_NUMBER) &&
            criterion->kind == CRITERION_ANY_TEXT && criterion->count == 1 &&
            criterion->texts[0].len == LOOKALIKE_BYTES &&
            filter_find_resident(filter, criterion->texts[0], making->arena, &filter->id.patient) &&
            may_seek_resident(filter);
    }
}

static void drop_excluded(struct filter *filter, const bool *excluded)
{
    size_t kept = 0;
    for (size_t i = 0; i < filter->selection_count; i++) {
        unsigned item = filter->selections[i].dataset->number;
        if (excluded[i] || (filter->has_id && item != rowkey_item(&filter->id)))
            continue;
        if (kept != i)
            filter->selections[kept] = filter->selections[i];
        filter->selection_of[item] = (uint8_t)++kept;
    }
    filter->selection_count = kept;
    filter->is_empty |= !kept;
}

static bool needs_identities(const struct filter *filter)
{
    bool needed = filter->identity_count || filter->order == SCAN_PATIENTS;
    for (size_t i = 0; i < filter->selection_count; i++)
        for (size_t stage = 0; stage < STAGE_COUNT; stage++)
            needed |= filter->selections[i].needs[stage].identity;
    return needed;
}

enum status filter_make(struct database *db, const struct scan_query *query, struct arena *arena,
                        struct filter *filter, struct error *err)
{
    bool finds_resend = query->use == SCAN_TO_DERIVE && query->has_patient &&
                        scope_can(&query->scope, CAN_SEND_READINGS);
    if (!scope_can(&query->scope, CAN_READ) && !finds_resend)
        return error_set(err, ST_FORBIDDEN, "this token may not read records");
    if (!text_is_utf8(query->sort) || !text_is_utf8(query->fields))
        return error_set(err, ST_BAD_REQUEST, "a list of columns is not UTF-8");
    *filter = (struct filter){
        .db = db,
        .vault = store_vault(db->store),
        .utc_offset_minutes = store_utc_offset_minutes(db->store),
        .scope = query->scope,
        .masks = scope_is_anonymous(&query->scope) && query->use == SCAN_TO_SHOW,
        .hierarchy = hierarchy_now(db->hierarchy),
        .snapshot = query->snapshot,
        .id = query->id,
        .oldest = KEY_TIME_LIMIT,
        .on_identity = arena_alloc(arena, query->condition_count * sizeof(struct criterion)),
        .order = query->order,
        .with_cards = query->with_cards,
        .shows_patients = query->order == SCAN_PATIENTS || query->use != SCAN_TO_SHOW,
    };
    struct making making = {filter, arena, filter_rules(filter), err};
    bool excluded[DATASET_LIMIT] = {0};
    if (query->has_id && hierarchy_has_joins(filter->hierarchy) && follow_id(filter, err) != ST_OK)
        return err->status;
    narrow_to_scope(&making, query);
    enum status st = select_items(&making, query);
    for (size_t i = 0; st == ST_OK && i < query->condition_count; i++)
        st = add_condition(&making, &query->conditions[i], excluded);
    if (st == ST_OK && query->order == SCAN_SORTED && query->sort.len)
        st = add_sort(&making, query->sort);
    if (st == ST_OK)
        st = add_shown(&making, query->fields);
    if (st == ST_OK)
        narrow_to_resident(&making);
    drop_excluded(filter, excluded);
    share_only_if_asked(filter);
    if (query->use == SCAN_TO_COUNT) {
        filter->sees_everywhere = true;
        choose_patients_by_hospital(filter);
    }
    filter->reads_identities = filter->may_share || needs_identities(filter);
    filter->has_merges = survivors_may_include(db->survivors, NULL);
    return st;
}
