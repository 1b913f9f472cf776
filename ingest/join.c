/* Joining hospitals, for register.h. The register changes first, so that new records go to the
 * right place, and then the stored ones follow. The entry of the hospital that is given up has
 * "join": {"into", "state"}, whose state is joining, joined or undoing. */
#include "ingest/register.h"
#include "ingest/write/move.h"
#include "schema/json.h"
#include "store/catalogue.h"

enum { COUNT_MOVED, COUNT_FOLDED, COUNT_CONFLICTING };

struct terms {
    struct hospital_key from, into;
    uint8_t undoing;
};
_Static_assert(sizeof(struct terms) == 2 * HOSPITAL_BYTES + 1, "the terms are only bytes");

struct join {
    const struct joining *joining;
    json_t *entry; /* of the hospital that is given up */
    struct terms terms;
};

static struct bytes join_member(const json_t *entry, const char *name)
{
    return json_bytes(json_object_get(json_object_get(entry, "join"), name));
}

static struct bytes text_of(const json_t *entry)
{
    return json_bytes(json_object_get(entry, "text"));
}

/* Records left half moved would be missed by a join that came after. */
static enum status refuse_if_unfinished(struct txn *txn, const json_t *own, struct error *err)
{
    json_t *entries = NULL;
    enum status st = catalogue_list_in(txn, HOSPITAL_KIND, &entries, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct bytes state = join_member(entry, "state");
        if (!state.len || bytes_is(state, "joined") || bytes_equal(text_of(entry), text_of(own)))
            continue;
        error_set(err, ST_CONFLICT, "the join of %.*s, or its undo, is not finished",
                  BYTES_ARGS(text_of(entry)));
        st = error_hint(err, "Run that again first.");
    }
    json_decref(entries);
    return st;
}

/* A plain alias stands for the hospital that it was given to, joined since or not. */
static enum status find_entry(struct txn *txn, struct bytes text, json_t **entry, struct error *err)
{
    enum status st = hospitals_get_in(txn, text, entry, err);
    if (st != ST_OK || json_object_get(*entry, "join") || !json_object_get(*entry, "same_as"))
        return st;
    json_t *alias = *entry;
    st = hospitals_get_in(txn, json_bytes(json_object_get(alias, "same_as")), entry, err);
    json_decref(alias);
    return st;
}

static enum status start_join(json_t *entry, json_t *target, struct error *err)
{
    struct bytes into = join_member(entry, "into");
    if (bytes_equal(text_of(entry), text_of(target)))
        return error_set(err, ST_CONFLICT, "these are already one hospital");
    if (into.len && !bytes_equal(into, text_of(target))) {
        error_set(err, ST_CONFLICT, "that hospital is joined to %.*s", BYTES_ARGS(into));
        return error_hint(err, "Undo that join first.");
    }
    json_t *text = json_object_get(target, "text");
    json_object_set(entry, "same_as", text);
    json_object_set_new(entry, "join", json_pack("{sOss}", "into", text, "state", "joining"));
    return ST_OK;
}

static enum status start_undo(json_t *entry, const json_t *target, struct error *err)
{
    if (!bytes_equal(join_member(entry, "into"), text_of(target))) {
        error_set(err, ST_CONFLICT, "%.*s has itself been joined to another hospital since",
                  BYTES_ARGS(join_member(entry, "into")));
        return error_hint(err, "Undo that join first.");
    }
    json_object_del(entry, "same_as");
    json_object_set_new(json_object_get(entry, "join"), "state", json_string("undoing"));
    return ST_OK;
}

static enum status decide_start(void *context, struct txn *txn, struct error *err)
{
    struct join *join = context;
    json_t *target = NULL;
    json_decref(join->entry);
    if (find_entry(txn, join->joining->hospital, &join->entry, err) != ST_OK ||
        refuse_if_unfinished(txn, join->entry, err) != ST_OK)
        return err->status;
    struct bytes into =
        join->terms.undoing ? join_member(join->entry, "into") : join->joining->into;
    if (!into.len)
        return error_set(err, ST_CONFLICT, "that hospital is not joined to another");
    if (hospitals_root_in(txn, into, &target, err) != ST_OK)
        return err->status;
    enum status st = join->terms.undoing ? start_undo(join->entry, target, err)
                                         : start_join(join->entry, target, err);
    hospitals_key(txn_store(txn), text_of(join->entry), &join->terms.from);
    hospitals_key(txn_store(txn), text_of(target), &join->terms.into);
    hospitals_put(txn, join->entry);
    json_decref(target);
    return st;
}

static enum status decide_finish(void *context, struct txn *txn, struct error *err)
{
    const struct join *join = context;
    json_t *entry = NULL;
    if (hospitals_get_in(txn, text_of(join->entry), &entry, err) != ST_OK)
        return err->status;
    if (join->terms.undoing)
        json_object_del(entry, "join");
    else
        json_object_set_new(json_object_get(entry, "join"), "state", json_string("joined"));
    hospitals_put(txn, entry);
    json_decref(entry);
    return ST_OK;
}

/* To join, whatever is still here. To undo, whatever the join took away: not what the undo of an
 * earlier join, the other way round, sent home. */
static bool is_to_move(const void *context, const struct rowkey *key, const struct row *row)
{
    const struct terms *join = context;
    if (!bytes_equal(KEY_BYTES(&key->hospital), KEY_BYTES(&join->from)))
        return false;
    const struct rowkey *went = move_destination(key, row);
    if (!join->undoing)
        return !went;
    return went && !(row->flags & ROW_BY_UNDO) && !memcmp(went, key, PATIENT_BYTES) &&
           bytes_equal(KEY_BYTES(&went->hospital), KEY_BYTES(&join->into));
}

static enum status move_slot(const void *context, struct slot *slot, struct slot *other,
                             struct sweep_tally *tally, struct error *err)
{
    const struct terms *join = context;
    struct rowkey other_key = slot->key;
    other_key.hospital = join->into;
    if (slot_load(other, slot->chart, &other_key, err) != ST_OK)
        return err->status;
    bool taken[SLOT_MAX_TIES] = {0};
    for (size_t i = 0; join->undoing && i < slot->count; i++)
        if (is_to_move(join, &slot->key, tie_current(&slot->ties[i])))
            taken[tie_current(&slot->ties[i])->link.tie] = true;
    struct move move =
        join->undoing
            ? (struct move){.from = other, .to = slot, .chosen = taken, .flags = ROW_BY_UNDO}
            : (struct move){.from = slot, .to = other};
    if (move_records(&move, err) != ST_OK)
        return err->status;
    tally->counts[COUNT_MOVED] += move.moved;
    tally->counts[COUNT_FOLDED] += move.folded;
    tally->counts[COUNT_CONFLICTING] += move.conflicting;
    for (size_t i = 0; move.conflicting && i < move.to->count; i++) {
        struct rowkey key = slot_rowkey(move.to, &move.to->ties[i]);
        if (tie_is_live(&move.to->ties[i]))
            sweep_name(tally, &key);
    }
    return slot_store(other, err);
}

const struct sweep_kind join_sweep = {
    .terms_bytes = sizeof(struct terms), .chooses = is_to_move, .change = move_slot};

static enum status run(const struct joining *joining, bool undoing, json_t **report,
                       struct error *err)
{
    struct join join = {.joining = joining, .terms.undoing = undoing};
    struct sweep_tally tally = {0};
    const char *reason = undoing ? "a join of hospitals was undone" : "two hospitals were joined";
    struct sweep sweep = {.db = joining->db,
                          .options = {.scope = joining->scope, .reason = bytes_of(reason)},
                          .progress = joining->progress,
                          .kind = &join_sweep,
                          .terms = &join.terms};
    enum status st = commit_run(joining->db->store, decide_start, &join, err);
    if (st == ST_OK && (st = sweep_run(&sweep, &tally, err)) != ST_OK)
        error_hint(err, "Some records have moved. Run it again to finish.");
    if (st == ST_OK)
        st = commit_run(joining->db->store, decide_finish, &join, err);
    if (st == ST_OK)
        *report = json_pack("{sososIsIsIso}", "hospital", json_of_bytes(text_of(join.entry)),
                            "into", json_of_bytes(join_member(join.entry, "into")), "moved",
                            (json_int_t)tally.counts[COUNT_MOVED], "duplicate",
                            (json_int_t)tally.counts[COUNT_FOLDED], "conflicts",
                            (json_int_t)tally.counts[COUNT_CONFLICTING], "conflicting_records",
                            sweep_named_ids(&tally));
    json_decref(join.entry);
    return st;
}

enum status register_join(const struct joining *joining, json_t **report, struct error *err)
{
    return run(joining, false, report, err);
}

enum status register_undo_join(const struct joining *joining, json_t **report, struct error *err)
{
    return run(joining, true, report, err);
}
