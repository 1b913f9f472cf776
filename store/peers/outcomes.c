#include "store/peers/outcomes.h"

#include "store/peers/node.h"

struct outcome {
    uint32_t first_home, last_home;
    uint64_t joint;
    struct position intent; /* zeroed once it is waived */
};

static struct bytes key_of_outcome(struct key *key, const struct outcome *outcome)
{
    key_of_replica(key, HOME_CATALOGUE, KEY_OUTCOME);
    key_add_be(key, outcome->first_home, 4);
    key_add_be(key, outcome->last_home, 4);
    return key_bytes(key);
}

static void encode(const struct outcome *outcome, struct buffer *changes)
{
    struct key key;
    uint8_t value[24];
    be_put(value, outcome->joint, 8);
    be_put(value + 8, outcome->intent.epoch, 8);
    be_put(value + 16, outcome->intent.number, 8);
    change_encode(&(struct change){key_of_outcome(&key, outcome), KEY_BYTES(&value), 0}, changes);
}

void outcome_encode(const struct view *view, uint64_t joint, struct position intent,
                    struct buffer *changes)
{
    encode(&(struct outcome){view->first_home, view->last_home, joint, intent}, changes);
}

static struct iter *iter_outcomes(struct view *catalogue)
{
    struct key first;
    struct iter *iter = iter_new(catalogue);
    iter_seek(iter, key_of_replica(&first, HOME_CATALOGUE, KEY_OUTCOME));
    return iter;
}

static bool next_outcome(struct iter *iter, struct outcome *outcome)
{
    struct key prefix;
    if (!iter_within(iter, key_of_replica(&prefix, HOME_CATALOGUE, KEY_OUTCOME)))
        return false;
    struct decoder homes = decoder_of(bytes_skip(iter->key, prefix.len));
    struct decoder in = decoder_of(iter->value);
    outcome->first_home = (uint32_t)decode_be(&homes, 4);
    outcome->last_home = (uint32_t)decode_be(&homes, 4);
    outcome->joint = decode_be(&in, 8);
    outcome->intent.epoch = decode_be(&in, 8);
    outcome->intent.number = decode_be(&in, 8);
    iter_next(iter);
    return (!homes.failed && !in.failed) || view_damaged(iter->view, "a job's outcome");
}

bool outcomes_include(struct view *catalogue, uint64_t joint)
{
    struct iter *iter = iter_outcomes(catalogue);
    bool is_there = false;
    for (struct outcome outcome; !is_there && next_outcome(iter, &outcome);)
        is_there = outcome.joint == joint;
    iter_free(iter);
    return is_there;
}

/* Appends the changes that would waive each outcome that the copy has not met. */
static enum status list_waivers(struct replica *replica, struct buffer *changes, struct error *err)
{
    struct view *catalogue = view_new(replica->store, HOME_CATALOGUE, false);
    struct iter *iter = iter_outcomes(catalogue);
    for (struct outcome outcome; next_outcome(iter, &outcome);) {
        if (outcome.first_home > replica->name.first_home ||
            outcome.last_home < replica->name.last_home || !outcome.intent.number ||
            replica_has_passed(replica, outcome.intent) ||
            replica_has_forgotten(replica, outcome.intent))
            continue;
        outcome.intent = (struct position){0};
        encode(&outcome, changes);
    }
    iter_free(iter);
    enum status st = view_status(catalogue, err);
    view_close(catalogue);
    return st;
}

enum status outcomes_are_met(struct replica *replica, bool *are_met, struct error *err)
{
    struct buffer waivers = {0};
    enum status st = list_waivers(replica, &waivers, err);
    *are_met = !waivers.len;
    buffer_free(&waivers);
    return st;
}

static enum status decide_waivers(void *waivers, struct txn *txn, struct error *err)
{
    (void)err;
    buffer_add(&txn->changes, buffer_bytes(waivers));
    return ST_OK;
}

enum status outcomes_waive(struct replica *replica, struct error *err)
{
    struct buffer waivers = {0};
    enum status st = list_waivers(replica, &waivers, err);
    if (st == ST_OK)
        st = commit_run(replica->store, decide_waivers, &waivers, err);
    buffer_free(&waivers);
    return st;
}
