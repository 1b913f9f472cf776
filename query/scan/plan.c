#include "query/scan/plan.h"

#include <math.h>

#include "query/scan/estimate.h"
#include "store/peers/peers.h"

enum {
    COST_ROW = 30,         /* passed in a scan */
    COST_GATHERED = 120,   /* an entry copied and sorted */
    COST_NEAR_FETCH = 800, /* in rowkey order */
    COST_UNSEAL = 1000,
    ROWS_A_PATIENT = 16,
    FEW_HOSPITALS = 8,
    /* Added to a way that grows with the store, or that reads records where an index covers the
     * query. A small store then takes the plan that it will need when it is large. */
    COST_SECOND_BEST = 1000000,
};

#define FEW_PATIENTS 1e-4 /* as a share of all */

/* One index, as it would serve one item. */
struct option {
    struct bounds bounds;
    double entries;    /* within its bounds */
    double candidates; /* that pass all that an entry can tell */
    double seeks;
    bool is_narrowed, covers;
};

struct item_plan {
    const struct selection *selection;
    struct estimate estimate;
    double rows; /* that pass everything */
    struct option *options;
    size_t option_count;
    bool has_covering;
};

struct planner {
    const struct plan_request *request;
    const struct filter *filter;
    struct arena *arena;
    struct plan *plan;
    double records, shards;
    struct item_plan *items;
    size_t item_count;
    double rows;
    bool has_covering;
};

static uint32_t low_bits(size_t count)
{
    return ((uint32_t)1 << count) - 1;
}

static double runs_of(const struct bounds *bounds, size_t columns)
{
    double runs = 1;
    for (size_t i = 0; i < columns; i++)
        runs *= bounds->columns[i].values;
    return runs;
}

static double places_of(const struct planner *planner, const struct option *option)
{
    return option->bounds.index->table == TABLE_GLOBAL_INDEX ? 1 : planner->shards;
}

static uint32_t carried_conditions(const struct bounds *bounds)
{
    return bounds->criteria | bounds->carried | ESTIMATE_TIME;
}

static bool is_true_to_rows(const struct filter *filter, const struct selection *selection,
                            const struct index *index)
{
    for (size_t i = 0; i < index->column_count; i++)
        if (filter_may_replace(filter, selection, &index->columns[i].column))
            return false;
    return true;
}

static void add_option(struct planner *planner, struct item_plan *item, const struct index *index)
{
    const struct filter *filter = planner->filter;
    struct option *option = &item->options[item->option_count++];
    struct bounds *bounds = &option->bounds;
    bounds_of_index(filter, item->selection, index, planner->arena, bounds);
    double share = estimate_identity_share(filter, bounds->on_identity);
    option->entries = share * estimate_rows(&item->estimate, bounds->criteria | ESTIMATE_TIME) *
                      (bounds->by_hospital ? 1 : item->estimate.widening);
    option->candidates = share * estimate_rows(&item->estimate, carried_conditions(bounds));

    /* It leaps once for each value of the columns before the last that is narrowed. */
    bool timed = filter->newest || filter->oldest != KEY_TIME_LIMIT;
    size_t last = index->column_count;
    while (!timed && last && !bounds->columns[--last].ranges)
        ;
    double unleapt = share * estimate_rows(&item->estimate, 0) * item->estimate.widening;
    double leaps = runs_of(bounds, last) * (double)MAX(bounds->columns[last].count, 1);
    option->seeks = MIN(leaps * places_of(planner, option), unleapt + planner->shards);
    option->is_narrowed = index->column_count ? bounds->columns[0].ranges != NULL : timed;
    /* A subtree may be most of the county, which a scan reads for less. */
    if (bounds->by_hospital && filter->hospital_count > FEW_HOSPITALS &&
        option->entries * COST_GATHERED > planner->records * COST_ROW)
        option->is_narrowed = false;
    option->covers = needs_covered(&item->selection->needs[planner->request->stage], index);
    item->has_covering |= option->is_narrowed && option->covers;
}

static void note_items(const struct planner *planner)
{
    const struct filter *filter = planner->filter;
    bool all_known = true;
    for (size_t i = 0; i < filter->selection_count; i++)
        all_known &= indexes_item_in_use(filter->db, filter->selections[i].dataset->number);
    if (!all_known)
        indexes_note_items(filter->db, &planner->request->snapshot->shards);
}

static void study_items(struct planner *planner)
{
    const struct filter *filter = planner->filter;
    const struct index_set *set = planner->request->snapshot->indexes;
    struct database *db = filter->db;
    planner->items = arena_zeroed(planner->arena, filter->selection_count, sizeof *planner->items);
    if (store_is_clustered(db->store))
        note_items(planner);
    const struct sample *sample =
        statistics_borrow(db->statistics, &planner->request->snapshot->shards);
    planner->records = (double)sample->records;
    for (size_t i = 0; i < filter->selection_count; i++) {
        if (!indexes_item_in_use(db, filter->selections[i].dataset->number))
            continue;
        struct item_plan *item = &planner->items[planner->item_count++];
        item->selection = &filter->selections[i];
        estimate_make(filter, item->selection, sample, planner->arena, &item->estimate);
    }
    statistics_give_back(db->statistics);

    for (struct item_plan *item = planner->items; item < planner->items + planner->item_count;
         item++) {
        const struct dataset *dataset = item->selection->dataset;
        item->options = arena_alloc(planner->arena, (set->count + 1) * sizeof *item->options);
        for (size_t i = 0; i < set->count; i++)
            if (set->ready[i] && set->all[i]->dataset->number == dataset->number &&
                is_true_to_rows(filter, item->selection, set->all[i]))
                add_option(planner, item, set->all[i]);
        add_option(planner, item, indexes_built_in(db, dataset));
        item->rows = estimate_rows(&item->estimate,
                                   low_bits(item->selection->criterion_count) | ESTIMATE_TIME) *
                     estimate_identity_share(filter, low_bits(filter->identity_count));
        planner->rows += item->rows;
        planner->has_covering |= item->has_covering;
    }
}

static double handicap(const struct item_plan *item, const struct option *option)
{
    return item->has_covering && !option->covers ? COST_SECOND_BEST : 0;
}

static double gathering_cost(const struct option *option)
{
    return option->seeks * COST_SEEK + option->entries * COST_ENTRY +
           option->candidates * COST_GATHERED;
}

/* Of turning one candidate into a row, where a seek costs `fetch`. */
static double loading_cost(const struct item_plan *item, const struct option *option,
                           enum stage stage, double fetch)
{
    const struct needs *needs = &item->selection->needs[stage];
    bool covers = needs_covered(needs, option->bounds.index);
    return (covers && !needs->identity ? 0 : fetch) + (needs->identity ? COST_UNSEAL : 0);
}

static double plan_lookup(const struct planner *planner, const struct item_plan *item,
                          enum stage stage, struct lookup *lookup)
{
    double best = INFINITY;
    struct option *end = item->options + item->option_count;
    for (struct option *first = item->options; first < end; first++) {
        double each = loading_cost(item, first, stage, COST_NEAR_FETCH);
        double base = gathering_cost(first) + handicap(item, first) +
                      (first->is_narrowed ? 0 : COST_SECOND_BEST);
        if (base + first->candidates * each < best) {
            best = base + first->candidates * each;
            *lookup = (struct lookup){&first->bounds, NULL};
        }
        for (struct option *second = item->options; second < end; second++) {
            if (second == first || !second->is_narrowed)
                continue;
            uint32_t conditions =
                carried_conditions(&first->bounds) | carried_conditions(&second->bounds);
            double both = estimate_rows(&item->estimate, conditions) *
                          estimate_identity_share(planner->filter, first->bounds.on_identity |
                                                                       second->bounds.on_identity);
            if (base + gathering_cost(second) + both * each < best) {
                best = base + gathering_cost(second) + both * each;
                *lookup = (struct lookup){&first->bounds, &second->bounds};
            }
        }
    }
    return best;
}

/* False, leaving the plan as it was, unless terms can find whoever passes. */
static bool plan_patients(struct planner *planner, const struct criterion *criterion)
{
    const struct filter *filter = planner->filter;
    unsigned field = criterion->column.field->number;
    if (criterion->kind != CRITERION_ANY_TEXT && criterion->kind != CRITERION_CONTAINS)
        return false;
    struct search_terms *choices = arena_alloc(planner->arena, criterion->count * sizeof *choices);
    for (size_t i = 0; i < criterion->count; i++) {
        choices[i] = search_terms_of(filter->vault, field, criterion->texts[i],
                                     criterion->kind == CRITERION_ANY_TEXT, planner->arena);
        if (!choices[i].count)
            return false;
    }
    struct plan *plan = planner->plan;
    *plan = (struct plan){
        .access = ACCESS_PATIENTS, .choices = choices, .choice_count = criterion->count};
    plan->patients = arena_alloc(planner->arena, criterion->count * sizeof *plan->patients);
    for (size_t i = 0; field == FIELD_ID_NUMBER && i < criterion->count; i++)
        plan->patient_count += filter_find_resident(filter, criterion->texts[i], planner->arena,
                                                    &plan->patients[plan->patient_count]);
    return true;
}

/* `stage` is how far a part loads each row. */
static void plan_parts(struct planner *planner, enum stage stage)
{
    const struct filter *filter = planner->filter;
    struct plan *plan = planner->plan;
    double patients = planner->records / ROWS_A_PATIENT;
    double reads_records = planner->has_covering ? COST_SECOND_BEST : 0;
    plan->cost = planner->records * COST_ROW +
                 (filter->identity_count ? patients * COST_UNSEAL : 0) + 2 * COST_SECOND_BEST +
                 reads_records;

    for (size_t i = 0; i < filter->identity_count; i++) {
        double found = patients * estimate_identity_share(filter, (uint32_t)1 << i);
        double cost = planner->shards * COST_SEEK + reads_records +
                      found * (COST_SEEK + COST_UNSEAL + ROWS_A_PATIENT * COST_ROW);
        if (cost < plan->cost && plan_patients(planner, &filter->on_identity[i]))
            plan->cost = cost;
    }

    struct lookup *lookups = arena_alloc(planner->arena, planner->item_count * sizeof *lookups);
    double cost = 0;
    bool is_narrowed = !planner->item_count;
    for (size_t i = 0; i < planner->item_count; i++) {
        cost += plan_lookup(planner, &planner->items[i], stage, &lookups[i]);
        for (size_t o = 0; o < planner->items[i].option_count; o++)
            is_narrowed |= planner->items[i].options[o].is_narrowed;
    }
    /* A scan in key order can stop as soon as the page is full, and gathering cannot. */
    if (plan->access == ACCESS_SCAN && planner->request->rows_wanted &&
        filter->order != SCAN_SORTED) {
        double share =
            MIN(1, ROWS_A_PATIENT * (double)planner->request->rows_wanted / (planner->rows + 1));
        if (plan->cost * share < cost * MAX(share, 1 / planner->shards))
            return;
    }
    if (cost < plan->cost || (is_narrowed && planner->has_covering && plan->access == ACCESS_SCAN))
        *plan = (struct plan){.access = ACCESS_INDEXES,
                              .lookups = lookups,
                              .lookup_count = planner->item_count,
                              .cost = cost};
}

/* Either the sort columns are the index's last, in its directions, or they are the same throughout
 * each run. False if neither can be. */
static bool fit_order(const struct filter *filter, const struct selection *selection,
                      struct ordered_source *source)
{
    const struct index *index = source->bounds.index;
    bool are_last = !filter->oldest_first;
    for (size_t s = 0; s < filter->sort_count; s++) {
        size_t at = 0;
        while (at < index->column_count &&
               !(selection->sort[s].field &&
                 column_equal(&selection->sort[s], &index->columns[at].column)))
            at++;
        if (at == index->column_count || !entry_column_is_exact(&index->columns[at]))
            return false;
        source->sort_columns[s] = at;
        are_last &= at + filter->sort_count == index->column_count + s &&
                    index->columns[at].descending == filter->descending[s];
    }
    source->run_columns = index->column_count - (are_last ? filter->sort_count : 0);
    return true;
}

/* `share` is how much of the result will be pulled. */
static double plan_source(const struct planner *planner, const struct item_plan *item, double share,
                          struct ordered_source *best)
{
    double least = INFINITY;
    for (const struct option *option = item->options; option < item->options + item->option_count;
         option++) {
        struct ordered_source source = {.bounds = option->bounds};
        if (!fit_order(planner->filter, item->selection, &source))
            continue;
        double runs = MIN(runs_of(&source.bounds, source.run_columns) * places_of(planner, option),
                          option->entries + 1);
        double step = planner->filter->oldest_first ? COST_SEEK : COST_ENTRY;
        bool is_apt = option->is_narrowed || !source.run_columns || planner->filter->sort_count;
        double cost = (runs + places_of(planner, option)) * COST_SEEK + handicap(item, option) +
                      (is_apt ? 0 : COST_SECOND_BEST) +
                      share * (option->entries * step +
                               option->candidates *
                                   (COST_ENTRY + loading_cost(item, option, TO_SHOW, COST_FETCH)));
        if (runs <= PLAN_MAX_RUNS && cost < least) {
            least = cost;
            *best = source;
        }
    }
    return least;
}

static void plan_order(struct planner *planner)
{
    struct plan *plan = planner->plan;
    double wanted = (double)planner->request->rows_wanted;
    double pulled = wanted > 0 ? MIN(wanted, planner->rows) : planner->rows;
    struct ordered_source *sources =
        arena_alloc(planner->arena, planner->item_count * sizeof *sources);
    double cost = 0;
    for (size_t i = 0; i < planner->item_count; i++)
        cost += plan_source(planner, &planner->items[i], pulled / planner->rows, &sources[i]);
    double passes = 1 + floor(pulled / PLAN_MAX_BEST);
    if (cost <= passes * plan->cost + pulled * COST_FETCH) {
        plan->sources = sources;
        plan->source_count = planner->item_count;
        /* A page may seek in every village of a county, where a scan would be dearer. An export
         * would do so again after every pause. */
        double affordable = wanted > 0 ? 2 * plan->cost / COST_SEEK : 0;
        plan->run_limit = (size_t)MIN(MAX(affordable, 2 * PLAN_MAX_RUNS), 8 * PLAN_MAX_RUNS);
    }
}

static void plan_history(struct planner *planner)
{
    const struct filter *filter = planner->filter;
    struct plan *plan = planner->plan;
    plan->access = ACCESS_PATIENTS;
    plan->patients = arena_alloc(planner->arena, sizeof *plan->patients);
    plan->patients[plan->patient_count++] = filter->id.patient;
    if (!planner->request->pulls || filter->order != SCAN_SORTED || filter->sort_count)
        return;
    plan->sources = arena_alloc(planner->arena, sizeof *plan->sources);
    plan->source_count = 1;
    bounds_of_patient(filter, planner->arena, &plan->sources->bounds);
    plan->sources->run_columns = plan->sources->bounds.count - 1;
}

/* Terms are the way to find patients, and to find the records of a few unless an index on their
 * identity may cover those. Neither needs statistics. */
static bool plan_search(struct planner *planner)
{
    const struct filter *filter = planner->filter;
    const struct index_set *set = planner->request->snapshot->indexes;
    bool lists_patients = filter->order == SCAN_PATIENTS;
    for (size_t i = 0; !lists_patients && i < set->count; i++)
        if (set->all[i]->hashes_identity)
            return false;
    double least = lists_patients ? 1 : FEW_PATIENTS;
    for (size_t i = 0; i < filter->identity_count; i++) {
        double share = estimate_identity_share(filter, (uint32_t)1 << i);
        if (share <= least && plan_patients(planner, &filter->on_identity[i])) {
            least = share;
            planner->plan->cost = share > FEW_PATIENTS ? COST_SECOND_BEST : 0;
        }
    }
    return planner->plan->access == ACCESS_PATIENTS;
}

static void look_up_seen(struct planner *planner, const struct filter *filter,
                         const struct selection *selection)
{
    struct lookup *lookup = &planner->plan->lookups[planner->plan->lookup_count++];
    *lookup = (struct lookup){arena_alloc(planner->arena, sizeof(struct bounds)), NULL};
    bounds_of_index(filter, selection, indexes_built_in(filter->db, selection->dataset),
                    planner->arena, lookup->first);
}

/* No index of rows will do, but the hospital index finds the patients: those with a row that may
 * pass and, if others' rows are shared, those with any care event. */
static void plan_whole_patients(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct filter filter = *planner->filter;
    filter.hospitals = filter.seen_at;
    filter.hospital_count = filter.seen_at_count;
    plan->cost = COST_SECOND_BEST;
    if (!filter.hospitals)
        return;
    plan->access = ACCESS_PATIENTS;
    plan->lookups =
        arena_alloc(planner->arena, (filter.selection_count + 1) * sizeof(struct lookup));
    for (size_t i = 0; i < filter.selection_count; i++)
        look_up_seen(planner, &filter, &filter.selections[i]);
    if (!filter.may_share)
        return;
    struct selection *events = arena_zeroed(planner->arena, 1, sizeof *events);
    events->dataset = schema_dataset(filter.db->schema, DATASET_EVENT);
    filter.newest = 0;
    filter.oldest = KEY_TIME_LIMIT;
    look_up_seen(planner, &filter, events);
}

void plan_make(const struct plan_request *request, struct arena *arena, struct plan *plan)
{
    struct planner planner = {
        .request = request, .filter = request->filter, .arena = arena, .plan = plan};
    *plan = (struct plan){.access = ACCESS_SCAN};
    if (request->filter->has_patient) {
        plan_history(&planner);
        return;
    }
    if (plan_search(&planner) || request->filter->with_cards) /* no index of records has those */
        return;
    if (request->filter->reads_patients_whole) {
        plan_whole_patients(&planner);
        return;
    }
    bool sorts = request->pulls && request->filter->order == SCAN_SORTED;
    planner.shards = (double)request->snapshot->shards.count;
    study_items(&planner);
    plan_parts(&planner, sorts ? TO_CHOOSE : request->stage);
    if (sorts && planner.item_count)
        plan_order(&planner);
}
