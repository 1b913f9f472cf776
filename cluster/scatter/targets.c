#include "cluster/scatter/targets.h"

bool targets_are_needed(const struct filter *filter)
{
    struct store *store = filter->db->store;
    const struct scan_snapshot *snapshot = filter->snapshot;
    if (filter->is_empty || (snapshot && snapshot->is_part))
        return false;
    if (!filter->has_patient)
        return true;
    uint32_t home = patient_home(&filter->id.patient);
    return snapshot ? view_is_remote(snapshot_view(&snapshot->shards, home))
                    : !peers_owns(store, home);
}

void targets_of_snapshot(struct targets *targets, struct store *store,
                         const struct snapshot *snapshot, const struct peer_call *call)
{
    targets->snapshot = snapshot;
    targets->calls = snapshot_calls(store, snapshot, call);
}

enum status targets_open(struct targets *targets, const struct filter *filter,
                         enum procedure procedure, struct error *err)
{
    const struct scan_snapshot *given = filter->snapshot;
    struct peer_call call = {.procedure = procedure};
    if (filter->has_patient) {
        call.home = patient_home(&filter->id.patient);
        if (given)
            view_address_call(snapshot_view(&given->shards, call.home), &call);
        targets->calls = (struct peer_calls){mem_alloc(sizeof call), 1};
        targets->calls.each[0] = call;
        return ST_OK;
    }
    if (given)
        targets->indexes = given->indexes;
    else if (indexes_snapshot(filter->db, &targets->own, &targets->indexes, err) != ST_OK)
        return err->status;
    targets_of_snapshot(targets, filter->db->store, given ? &given->shards : &targets->own, &call);
    return ST_OK;
}

bool targets_hold(const struct targets *targets, const struct peer_call *call,
                  const struct patient_key *patient)
{
    if (!targets->snapshot)
        return true;
    const struct view *view = snapshot_view(targets->snapshot, patient_home(patient));
    if (!view_is_remote(view))
        return call->own_snapshot;
    struct peer_call owner;
    view_address_call(view, &owner);
    return node_name_equal(&owner.node, &call->node);
}

enum status targets_call(struct targets *targets, struct store *store, struct bytes body,
                         struct error *err)
{
    for (size_t i = 0; i < targets->calls.count; i++)
        targets->calls.each[i].body = body;
    return peers_call(store, targets->calls.each, targets->calls.count, err);
}

void targets_close(struct targets *targets)
{
    peer_calls_free(&targets->calls);
    snapshot_close(&targets->own);
    *targets = (struct targets){0};
}
