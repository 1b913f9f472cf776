#include "ingest/stray/graft.h"

#define NO_TIE SIZE_MAX
#define NO_VERSION SIZE_MAX

/* How far one stray record has been accounted for. Ties are named by position, as they may move. */
struct cursor {
    struct tie *stray;
    size_t at;                  /* its next version */
    const struct row *previous; /* in its lineage */
    size_t tie, next;           /* the cluster's record, and that one's next version */
    size_t first_added;         /* of its versions, or NO_VERSION */
};

struct grafting {
    struct graft *graft;
    /* For each version that the cluster's slot began with, whether a stray one is taken for it. */
    bool *taken[SLOT_MAX_TIES];
    size_t counts[SLOT_MAX_TIES];
    struct cursor cursors[SLOT_MAX_TIES];
    size_t cursor_count;
};

static bool in_lineage(const struct row *row)
{
    return row->sources.len && !(row->flags & ROW_BY_UNDO);
}

static bool written_together(const struct row *a, const struct row *b)
{
    return a->author == b->author && a->written_s == b->written_s;
}

/* An erasure blanks the versions of a record that went to its patient, leaving them all voids. */
struct tie *graft_kin(const struct slot *stray, size_t position, const struct slot *slot)
{
    if (position >= slot->count || memcmp(&stray->key, &slot->key, SLOT_BYTES) != 0)
        return NULL;
    const struct row *theirs = &stray->ties[position].versions->row;
    const struct row *ours = &slot->ties[position].versions->row;
    bool is_kin = written_together(theirs, ours) &&
                  (ours->flags & ROW_VOIDED || bytes_equal(theirs->body, ours->body));
    return is_kin ? &slot->ties[position] : NULL;
}

/* Moves `*at` on to a version of the lineage. NULL at the end. */
static struct version *next_in_lineage(const struct tie *tie, size_t *at)
{
    while (*at < tie->count && !in_lineage(&tie->versions[*at].row))
        ++*at;
    return *at < tie->count ? &tie->versions[*at] : NULL;
}

static bool is_free(const struct grafting *grafting, size_t tie, size_t version)
{
    return version < grafting->counts[tie] && !grafting->taken[tie][version];
}

static void pass(struct cursor *cursor)
{
    cursor->previous = &cursor->stray->versions[cursor->at++].row;
}

/* Whether a stray version has the values of `row`, which is of `tie` in `slot`, or both are voids.
 */
static enum status agree(const struct graft *graft, const struct cursor *cursor,
                         const struct row *stray, struct slot *slot, const struct tie *tie,
                         const struct row *row, bool *agrees, struct error *err)
{
    struct entry entry;
    *agrees = stray->flags & row->flags & ROW_VOIDED;
    if (stray->flags & ROW_VOIDED || !bytes_equal(stray->body, row->body))
        return ST_OK;
    if (slot_entry_of(graft->from, cursor->stray, stray, &entry, err) != ST_OK)
        return err->status;
    return slot_holds(slot, tie, row, &entry, agrees, err);
}

/* Goes on while the two lineages agree, crediting the cluster's with the stray one's senders. */
static enum status follow(struct grafting *grafting, struct cursor *cursor, struct error *err)
{
    struct slot *to = grafting->graft->to;
    while (cursor->tie != NO_TIE) {
        struct tie *tie = &to->ties[cursor->tie];
        const struct version *theirs = next_in_lineage(cursor->stray, &cursor->at);
        struct version *ours = next_in_lineage(tie, &cursor->next);
        bool agrees = false;
        if (theirs && ours && is_free(grafting, cursor->tie, cursor->next) &&
            agree(grafting->graft, cursor, &theirs->row, to, tie, &ours->row, &agrees, err) !=
                ST_OK)
            return err->status;
        if (!agrees)
            break;
        for (struct decoder in = decoder_of(theirs->row.sources); in.left;)
            slot_add_source(to, ours, decode_varint(&in));
        grafting->taken[cursor->tie][cursor->next++] = true;
        pass(cursor);
    }
    return ST_OK;
}

/* Looks for a version with the values of `row` that is not taken, or with `any` for one that is
 * too. It prefers a copy of `row` itself, and passes over the cursor's own record if `elsewhere`.
 */
struct search {
    const struct row *row;
    bool any, elsewhere;
    size_t tie, version; /* found; NO_TIE if none is */
};

static enum status find_holder(struct grafting *grafting, const struct cursor *cursor,
                               struct search *search, struct error *err)
{
    struct slot *to = grafting->graft->to;
    search->tie = NO_TIE;
    for (size_t t = 0; t < to->count; t++) {
        const struct tie *tie = &to->ties[t];
        if (search->elsewhere && (t == cursor->tie || tie_is_folded(to, tie)))
            continue;
        for (size_t v = 0; next_in_lineage(tie, &v); v++) {
            const struct row *row = &tie->versions[v].row;
            bool is_copy = written_together(row, search->row);
            bool holds = false;
            if ((search->any || is_free(grafting, t, v)) && (is_copy || search->tie == NO_TIE) &&
                agree(grafting->graft, cursor, search->row, to, tie, row, &holds, err) != ST_OK)
                return err->status;
            if (!holds)
                continue;
            search->tie = t;
            search->version = v;
            if (is_copy)
                return ST_OK;
        }
    }
    return ST_OK;
}

/* A name that only undone imports sent stays behind, and so does that of a patient who has been
 * parted from this one. */
static enum status bring_spelling(struct graft *graft, const struct row *row, uint32_t *spelling,
                                  struct error *err)
{
    struct chart *stray = graft->from->chart;
    struct chart *chart = graft->to->chart;
    struct patient_key owner;
    struct bytes identity;
    struct bytes sources;
    if (rulings_patient(stray, row->spelling, &owner, err) != ST_OK ||
        rulings_sift(graft->rulings, stray->patient.spellings[row->spelling].sources, &stray->arena,
                     &sources, NULL, err) != ST_OK)
        return err->status;
    enum status st = ST_OK;
    if (!patient_key_equal(&owner, &chart->patient.key) && chart->patient.spelling_count)
        st = chart_document(chart, 0, &identity, err);
    else if (!sources.len)
        st = chart_document(stray, row->spelling, &identity, err);
    else
        identity = stray->patient.spellings[row->spelling].identity;
    return st == ST_OK ? chart_spelling_from(chart, &graft->to->key.hospital, identity,
                                             sources.len ? sources : row->sources, spelling, err)
                       : st;
}

static enum status add_version(struct graft *graft, struct cursor *cursor, struct error *err)
{
    const struct row *row = &cursor->stray->versions[cursor->at].row;
    struct rowkey stray_key = slot_rowkey(graft->from, cursor->stray);
    struct tie *tie = &graft->to->ties[cursor->tie];
    uint32_t spelling = tie->count ? tie_current(tie)->spelling : 0;
    struct row *copy = NULL;
    if ((!(row->flags & ROW_VOIDED) && bring_spelling(graft, row, &spelling, err) != ST_OK) ||
        slot_append_copy(graft->to, tie, &stray_key, row, spelling, &copy, err) != ST_OK ||
        (row->flags & ROW_LINKED &&
         rulings_note_trace(graft->rulings->txn, &row->link.patient, err) != ST_OK))
        return err->status;
    cursor->next = tie->count;
    cursor->first_added = MIN(cursor->first_added, cursor->at);
    pass(cursor);
    return ST_OK;
}

static bool is_behind(const struct graft *graft, struct cursor *cursor)
{
    return cursor->tie != NO_TIE && !next_in_lineage(&graft->to->ties[cursor->tie], &cursor->next);
}

/* The lineages have parted at `row`. A void, or a correction that left the values alone, is about
 * values that the cluster has already gone on from, so only new values find a place. */
static enum status branch(struct grafting *grafting, struct cursor *cursor, const struct row *row,
                          struct error *err)
{
    struct graft *graft = grafting->graft;
    bool is_moot = row->flags & ROW_VOIDED;
    if (!is_moot && cursor->previous &&
        agree(graft, cursor, row, graft->from, cursor->stray, cursor->previous, &is_moot, err) !=
            ST_OK)
        return err->status;
    if (is_moot) {
        pass(cursor);
        return ST_OK;
    }
    struct search search = {.row = row};
    if (find_holder(grafting, cursor, &search, err) != ST_OK)
        return err->status;
    if (search.tie != NO_TIE) {
        cursor->tie = search.tie;
        cursor->next = search.version;
        return ST_OK;
    }
    if (is_behind(graft, cursor)) /* its kin, where nothing stands */
        return add_version(graft, cursor, err);
    if (graft->to->count == SLOT_MAX_TIES)
        return error_set(err, ST_CONFLICT, "%s", SLOT_FULL);
    cursor->tie = graft->to->count;
    slot_add_tie(graft->to, &graft->to->key.hospital);
    return add_version(graft, cursor, err);
}

static enum status finish(struct grafting *grafting, struct cursor *cursor, struct error *err)
{
    struct graft *graft = grafting->graft;
    enum status st = ST_OK;
    for (const struct version *theirs; st == ST_OK &&
                                       (st = follow(grafting, cursor, err)) == ST_OK &&
                                       (theirs = next_in_lineage(cursor->stray, &cursor->at));) {
        st = cursor->previous && is_behind(graft, cursor)
                 ? add_version(graft, cursor, err)
                 : branch(grafting, cursor, &theirs->row, err);
    }
    return st;
}

/* Values that were added may have been sent to the cluster meanwhile, as another record. Of the
 * two, one that ends on those values gives way. */
static enum status fold_if_doubled(struct grafting *grafting, const struct cursor *cursor,
                                   struct error *err)
{
    struct slot *to = grafting->graft->to;
    for (size_t at = cursor->first_added; next_in_lineage(cursor->stray, &at); at++) {
        const struct row *row = &cursor->stray->versions[at].row;
        bool is_last = row == cursor->previous;
        struct search search = {.row = row,
                                .any =
                                    is_last && tie_is_folded(grafting->graft->from, cursor->stray),
                                .elsewhere = true};
        if (row->flags & ROW_VOIDED)
            continue;
        if (find_holder(grafting, cursor, &search, err) != ST_OK)
            return err->status;
        if (search.tie == NO_TIE)
            continue;
        struct tie *own = &to->ties[cursor->tie];
        struct tie *other = &to->ties[search.tie];
        size_t after = search.version + 1;
        if (is_last && tie_is_live(own))
            tie_fold(to, own, other);
        else if (!is_last && tie_is_live(other) && !next_in_lineage(other, &after))
            tie_fold(to, other, own);
    }
    return ST_OK;
}

static enum status add_cursor(struct grafting *grafting, size_t position, struct error *err)
{
    struct graft *graft = grafting->graft;
    struct tie *stray = &graft->from->ties[position];
    const struct tie *kin = graft_kin(graft->from, position, graft->to);
    if (stray->versions->row.flags & ROW_VOIDED || (kin && kin->versions->row.flags & ROW_VOIDED))
        return ST_OK; /* blanked */
    for (struct version *version = stray->versions; version < stray->versions + stray->count;
         version++)
        if (rulings_sift(graft->rulings, version->row.sources, &graft->from->arena,
                         &version->row.sources, NULL, err) != ST_OK)
            return err->status;
    struct cursor *cursor = &grafting->cursors[grafting->cursor_count++];
    *cursor =
        (struct cursor){.stray = stray, .tie = kin ? position : NO_TIE, .first_added = NO_VERSION};
    return follow(grafting, cursor, err);
}

static void start(struct grafting *grafting, struct graft *graft)
{
    *grafting = (struct grafting){.graft = graft};
    for (size_t i = 0; i < graft->to->count; i++) {
        grafting->counts[i] = graft->to->ties[i].count;
        grafting->taken[i] = arena_zeroed(&graft->to->arena, grafting->counts[i], sizeof(bool));
    }
}

/* Every record takes what it shares with its kin before any looks further afield, and those that
 * were folded come last, so that the ones that were shown still are. */
enum status graft_records(struct graft *graft, struct error *err)
{
    struct slot *from = graft->from;
    struct grafting grafting;
    start(&grafting, graft);
    enum status st = ST_OK;
    for (int folded = 0; folded <= 1; folded++)
        for (size_t i = 0; i < from->count && st == ST_OK; i++)
            if (graft->chosen[i] && tie_is_folded(from, &from->ties[i]) == folded)
                st = add_cursor(&grafting, i, err);
    for (size_t i = 0; i < grafting.cursor_count && st == ST_OK; i++)
        st = finish(&grafting, &grafting.cursors[i], err);
    for (size_t i = grafting.cursor_count; i-- && st == ST_OK;)
        st = fold_if_doubled(&grafting, &grafting.cursors[i], err);
    return st;
}

enum status graft_move(struct rulings *rulings, struct move *move, struct tie *tie,
                       struct error *err)
{
    struct graft graft = {rulings, move->from, move->to, {false}};
    struct grafting grafting;
    struct cursor cursor = {.stray = tie, .tie = NO_TIE, .first_added = NO_VERSION};
    struct search search = {.tie = NO_TIE};
    start(&grafting, &graft);
    for (size_t v = 0; search.tie == NO_TIE && next_in_lineage(tie, &v); v++) {
        search.row = &tie->versions[v].row;
        if (!(search.row->flags & ROW_VOIDED) &&
            find_holder(&grafting, &cursor, &search, err) != ST_OK)
            return err->status;
    }
    if (search.tie == NO_TIE)
        return move_records(move, err);
    if (finish(&grafting, &cursor, err) != ST_OK ||
        fold_if_doubled(&grafting, &cursor, err) != ST_OK)
        return err->status;
    tie_depart(move->from, tie, slot_rowkey(move->to, &move->to->ties[cursor.tie]), move->flags);
    return slot_unfold(move->from, 0, err);
}
