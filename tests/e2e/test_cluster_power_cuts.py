"""A shared power cut takes the streams' tails, and the nodes with most to tell come back last."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import id_number, visit, wait_until
from support.cluster import cut_power, lose_unsynced, save_streams
from support.records import OTHER_HOSPITAL
from test_cluster_files import once_served
from test_cluster_placement import leader_of

pytestmark = pytest.mark.outages

PAIR = ("INSERT INTO care_event (id_number, hospital, time, event) "
        "VALUES (?, ?, '2024-05-01', 'called'), (?, ?, '2024-05-01', 'called')")


def patients_by_shard(cluster):
    """Stores a visit for several patients in each shard, and returns their ID numbers."""
    stored = cluster.nodes[0].client().create_all([visit(patient) for patient in range(60)])
    return {shard["id"]: [id_number(patient) for patient, result in enumerate(stored)
                          if shard["first"] <= result["patient"][:4] <= shard["last"]]
            for shard in cluster.shards().json["shards"]}


def move(cluster, shard, *nodes):
    """To each in turn. Its standby stays, unless they change places."""
    for node in nodes:
        cluster.nodes[0].client().post(f"/v1/shards/{shard}/move", node=node.name).expect(200)


def insert_pair(client, patients):
    params = [patients[1][0], OTHER_HOSPITAL, patients[2][0], OTHER_HOSPITAL]
    return client.post("/v1/sql", {"sql": PAIR, "params": params})


def restart_without_tails(cluster, nodes):
    cut_power(cluster)
    lose_unsynced(cluster)
    cluster.nats[0].start()
    for node in nodes:
        node.launch()


@pytest.mark.parametrize("fate", ["returns", "is drained"])
def test_half_of_a_statement_is_never_served_while_its_owner_may_return(make_cluster, fate):
    cluster = make_cluster(options=["--shards", "2"]).start(3)
    leader = cluster.node(leader_of(cluster))
    late, stale = (node for node in cluster.nodes if node is not leader)
    patients = patients_by_shard(cluster)
    move(cluster, 1, leader)
    move(cluster, 2, stale)
    move(cluster, 2, cluster.node(cluster.shards().json["shards"][1]["standbys"][0]["node"]), late)

    save_streams(cluster)
    stale.kill()  # the leader then waits for it, between committing a job and answering
    admin = leader.client()
    with ThreadPoolExecutor(1) as pool:
        unanswered = pool.submit(insert_pair, leader.client(), patients)
        wait_until(lambda: OTHER_HOSPITAL in admin.get("/v1/hospitals").text, "the commit")
        earlier = len(stale.log)
        restart_without_tails(cluster, [leader, stale])
        assert unanswered.exception()
    wait_until(lambda: "shard 2" in stale.log[earlier:], "the standby's turn")
    assert f"start node {late.name}" in stale.log[earlier:]
    assert "now owns shard 2" not in stale.log[earlier:]

    leader.await_listening()
    if fate == "returns":
        stale.await_listening()
        cluster.start()
    else:
        admin.post(f"/v1/nodes/{late.name}/drain").expect(200)
    events = once_served(lambda: admin.get("/v1/records", item="care_event")).expect(200)
    assert len(events["records"]) == (2 if fate == "returns" else 1)
    assert ("no copy of shard 2 is left" in stale.log) == (fate == "is drained")


def test_what_only_the_last_node_knew_was_taken_away_stays_so(make_cluster):
    cluster = make_cluster(options=["--shards", "2"]).start(3)
    last = cluster.node(leader_of(cluster))
    first, second = (node for node in cluster.nodes if node is not last)
    patients = patients_by_shard(cluster)
    restricted, erased, kept = patients[1][1:4]
    for shard in patients:
        move(cluster, shard, last)
    admin = last.client()
    doomed = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    first.stop()
    second.stop()

    save_streams(cluster)
    admin.delete(f"/v1/tokens/{doomed['id']}").expect(200)
    admin.put(f"/v1/patients/{restricted}/restriction", reason="disputed").expect(200)
    admin.delete(f"/v1/patients/{erased}", reason="asked").expect(200)
    admin.create(visit(kept, "2024-06-01", hospital="Hill Clinic"))
    assert "fewer than half of the nodes" in insert_pair(admin, patients).expect(503)["detail"]

    restart_without_tails(cluster, [first])
    wait_until(lambda: "only 1 of 3 nodes are up" in first.log, "the lone node's turn")
    second.start()
    first.await_listening()
    admin = second.client()
    heir = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    cluster.start()
    assert "reconciled the catalogue" in last.log
    for node in cluster.nodes:
        node.connect(doomed["token"]).get("/v1/tokens/self").expect(401)
        node.connect(heir["token"]).get("/v1/tokens/self").expect(200)

    def withheld():
        return sorted((patient["state"], *(event["reason"] for event in patient["events"]))
                      for patient in admin.get("/v1/withheld").expect(200)["patients"])

    wait_until(lambda: withheld() == [("erased", "asked"), ("restricted", "disputed")])
    assert admin.get("/v1/stats").expect(200)["rows"][0]["count"] == 60 - 2 + 1
    assert admin.history(kept)[0]["hospital"] == "Hill Clinic"
    assert admin.post("/v1/check").expect(200)["problems"] == []


def test_the_survivor_of_a_pair_restarts_alone(make_cluster):
    cluster = make_cluster(options=["--shards", "2"]).start(2)
    gone, survivor = cluster.nodes
    gone.stop()
    wait_until(lambda: f"node {gone.name} is down" in survivor.log)
    survivor.restart().client().get("/v1/tokens/self").expect(200)
