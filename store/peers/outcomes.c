#include "store/peers/outcomes.h"

#include "store/peers/node.h"

void outcome_encode(const struct view *view, uint64_t joint, struct buffer *changes)
{
    struct key key;
    key_of_replica(&key, HOME_CATALOGUE, KEY_OUTCOME);
    key_add_be(&key, view->first_home, 4);
    key_add_be(&key, view->last_home, 4);
    uint8_t value[sizeof joint];
    be_put(value, joint, sizeof value);
    change_encode(&(struct change){key_bytes(&key), KEY_BYTES(&value), 0}, changes);
}

bool outcomes_include(struct view *catalogue, uint64_t joint)
{
    struct key key;
    struct bytes prefix = key_of_replica(&key, HOME_CATALOGUE, KEY_OUTCOME);
    struct iter *iter = iter_new(catalogue);
    bool is_there = false;
    for (iter_seek(iter, prefix); !is_there && iter_within(iter, prefix); iter_next(iter)) {
        struct decoder in = decoder_of(iter->value);
        is_there = decode_be(&in, sizeof joint) == joint;
        if (in.failed)
            view_damaged(catalogue, "a job's outcome");
    }
    iter_free(iter);
    return is_there;
}
