"""Where a cluster keeps its shards: joining, draining, moving and splitting."""
import threading
from collections import Counter
from contextlib import contextmanager

from support import id_number, visit, visits
from support.program import Program
from support.waiting import wait_until
from test_monitoring import raised, total

CLUSTER_ALERTS = {"node_down", "shard_without_owner", "shard_without_standby"}


def placement(cluster):
    """Once it has settled, each shard's owner and standby by its id."""
    reply = cluster.settle().shards().json
    for shard in [*reply["shards"], reply["audit"]]:
        assert [copy["state"] for copy in shard["standbys"]] == ["ready"]
        assert shard["standbys"][0]["node"] != shard["node"]
    return {shard["id"]: (shard["node"], shard["standbys"][0]["node"]) for shard in reply["shards"]}


def owned(cluster):
    return sorted(Counter(owner for owner, _ in placement(cluster).values()).values())


def nodes_of(cluster):
    return {node["name"]: node for node in cluster.shards().json["nodes"]}


def leader_of(cluster):
    return next(name for name, node in nodes_of(cluster).items() if node["leader"])


@contextmanager
def writes_going_on(node):
    """Afterwards, the store must hold what it did and each write, once."""
    admin = node.client()
    admin.create_all(visits(200, patients=100))
    expected = [row["id"] for row in admin.rows("/v1/records")]
    stop = threading.Event()
    refusals = []

    def write():
        client = node.client()
        while not stop.wait(0.005):
            reply = client.post("/v1/records", visit(id_number(1000 + len(expected))))
            if reply.status < 300:
                expected.append(reply.json["id"])
            else:
                refusals.append(reply.json)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()
    assert not refusals
    assert sorted(row["id"] for row in admin.rows("/v1/records")) == sorted(expected)


def test_a_new_node_takes_its_share_and_a_drained_one_is_forgotten(make_cluster):
    cluster = make_cluster(options=["--shards", "8"]).start(3)
    assert owned(cluster) == [2, 3, 3]
    leader = cluster.node(leader_of(cluster))
    other = next(node for node in cluster.nodes if node is not leader)
    suifang = Program(other.data)
    with writes_going_on(other):
        cluster.start(1)
        assert owned(cluster) == [2, 2, 2, 2]
        assert leader_of(cluster) == leader.name
        assert "up, drained" in suifang("drain", leader.name).stdout
        assert nodes_of(cluster)[leader.name]["held"] == 0
        assert owned(cluster) == [2, 3, 3]
        suifang("drain", leader.name, "--cancel")
        assert owned(cluster) == [2, 2, 2, 2]
        suifang("shards", "drain", leader.name)
        leader.stop()
        wait_until(lambda: leader.name not in nodes_of(cluster))
        assert owned(cluster) == [2, 3, 3]


def test_shards_are_moved_and_split_from_any_node(cluster):
    admin = cluster.nodes[1].client()
    with writes_going_on(cluster.nodes[2]):
        for node in cluster.nodes:
            before = placement(cluster)
            Program(cluster.nodes[0].data)("shards", "move", 1, node.name)
            after = placement(cluster)
            assert after[1][0] == node.name
            assert {**after, 1: before[1]} == before
        for node, shard in zip(cluster.nodes, (4, 6, 7)):
            node.client().post(f"/v1/shards/{shard}/split").expect(200)
        admin.post("/v1/shards/5/compact").expect(200)
    assert list(placement(cluster)) == [1, 2, 3, 5, 9, 10, 8]
    assert owned(cluster) == [2, 2, 3]
    admin.post("/v1/shards/4/split").expect(404)
    admin.post("/v1/shards/4/move?node=n1").expect(404)
    admin.post("/v1/shards/1/move?node=n9").expect(404)
    admin.post("/v1/shards/1/move").expect(400)

    def shards_with_streams():
        folders = (cluster.nats[0].storage / "jetstream/$G/streams").glob("suifang-shard-*")
        return {int(folder.name.split("-")[-1]) for folder in folders}

    cluster.node(leader_of(cluster)).stop()
    wait_until(lambda: shards_with_streams() == {1, 2, 3, 5, 8, 9, 10}, "spent streams to go")


def test_a_stopped_node_is_shown_and_draining_it_replaces_its_copies(cluster):
    gone, kept, last = cluster.nodes
    admin = kept.client()
    with writes_going_on(kept):
        gone.stop()
        wait_until(lambda: not nodes_of(cluster)["n1"]["up"])
        wait_until(lambda: any(shard["state"] == "no_standby"  # at first they may be moving
                               for shard in admin.get("/v1/shards").expect(200)["shards"]))
        assert not admin.get("/v1/shards").expect(200)["settled"]
        admin.post("/v1/shards/1/move?node=n1").expect(409)
        admin.post("/v1/nodes/n1/drain").expect(200)
        wait_until(lambda: "n1" not in nodes_of(cluster))
        assert owned(cluster) == [2, 2]
        admin.post(f"/v1/nodes/{last.name}/drain").expect(200)
    admin.post(f"/v1/nodes/{kept.name}/drain").expect(409)


def test_the_balancer_moves_a_skewed_load(make_cluster):
    cluster = make_cluster(options=["--shards", "4", "--balance-seconds", "1"]).start(2)
    admin = cluster.nodes[0].client()
    before = placement(cluster)
    ranges = [(shard["first"], shard["last"]) for shard in cluster.shards().json["shards"]
              if shard["node"] == "n1"]
    admin.create_all(visits(40, patients=40))
    patients = [row["patient"] for row in admin.rows("/v1/records")]
    busy = [next(patient for patient in patients if first <= patient[:4] <= last)
            for first, last in ranges]

    def read_until_moved():
        for patient in busy * 20:
            admin.get(f"/v1/patients/{patient}/records").expect(200)
        return "moved shard" in "".join(node.log for node in cluster.nodes)

    wait_until(read_until_moved, "a move")
    after = placement(cluster)
    assert [(before[shard][0], after[shard][0]) for shard in before
            if before[shard] != after[shard]] == [("n1", "n2")]
    wait_until(lambda: all(node["capacity"] for node in nodes_of(cluster).values()))


def test_metrics_and_alerts_show_what_is_lost(make_cluster):
    cluster = make_cluster(options=["--shards", "6", "--alert-seconds", "1"]).start(3)
    holders = placement(cluster)
    last = cluster.node(leader_of(cluster))
    admin = last.client()
    pages = [node.client().get("/metrics").text for node in cluster.nodes]
    assert [total(page, "suifang_node_owned_shards") for page in pages] == [2, 2, 2]
    assert sum(total(page, "suifang_node_leader") for page in pages) == 1
    assert sum(page.count("\nsuifang_shard_records{") for page in pages) == 6
    assert sum(page.count("\nsuifang_standby_lag_entries{") for page in pages) == 7
    assert all(total(page, "suifang_nats_sent_bytes_total") for page in pages)
    assert not raised(admin) & CLUSTER_ALERTS

    for node in cluster.nodes:
        if node is not last:
            node.stop()
    wait_until(lambda: raised(admin) >= CLUSTER_ALERTS)
    shards = admin.get("/v1/shards").expect(200)["shards"]
    lost = [shard for shard in shards if last.name not in holders[shard["id"]]]
    assert {(shard["state"], shard["node"], shard["records"]) for shard in lost} == {
        ("no_owner", None, None)}
    cluster.start()
    assert owned(cluster) == [2, 2, 2]
    wait_until(lambda: not raised(admin) & CLUSTER_ALERTS)
    cluster.nats[0].kill()
    wait_until(lambda: "nats_unreachable" in last.log)
