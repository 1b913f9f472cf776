"""A power cut to every machine, and NATS servers that lose writes all the same."""
import os
import random
import shutil
import time

import pytest

from support import Program, id_number, visit, wait_until
from support.cluster import cut_power, roll_streams_back, save_streams
from support.disk import Disk
from support.history import Workload
from test_cluster_placement import leader_of

pytestmark = pytest.mark.outages


def count(node):
    """Of all records; None while that is a 503."""
    reply = node.client().get("/v1/stats")
    return None if reply.status == 503 else reply.expect(200)["rows"][0]["count"]


def test_a_power_cut_to_everything_loses_no_acknowledged_write(make_cluster, tmp_path):
    """The nodes lose what they had not synced. POWER_CUT_SEED chooses the order of starting."""
    chance = random.Random(os.environ.get("POWER_CUT_SEED", "1"))
    tears = random.Random(chance.random())
    cluster = make_cluster(nats=3, options=["--shards", "4"])
    disks = [Disk(tmp_path / f"disk{number}") for number in range(3)]
    for disk in disks:
        cluster.add_node(data=disk.data).env = disk.env
    with Workload(cluster.start()) as workload:
        with workload.everything_down():
            cut_power(cluster)
            for node, disk in zip(cluster.nodes, disks):
                left = disk.cut_power(tmp_path / node.name, survives=lambda: tears.random() < 0.5)
                node.data, node.env = left / "data", {}
            for start in chance.sample([*(server.start for server in cluster.nats),
                                        *(node.launch for node in cluster.nodes)], 6):
                start()
                time.sleep(chance.random() / 2)
        for node in cluster.nodes:
            node.await_listening()
        workload.progress()
    workload.check(outage_seconds=40)  # JetStream elects its own leader, and then each stream's
    assert not any("has lost" in node.log or "had lost" in node.log for node in cluster.nodes)


def test_a_stale_standby_that_starts_alone_has_every_acknowledged_write(make_cluster):
    cluster = make_cluster(options=["--shards", "2"]).start(2)
    owner, stale = cluster.nodes
    admin = owner.client()
    doomed = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    stale.stop()
    admin.create_all([visit(patient) for patient in range(40)])
    admin.delete(f"/v1/tokens/{doomed['id']}").expect(200)
    cut_power(cluster)
    stale.launch()
    cluster.nats[0].start()
    stale.await_listening().connect(doomed["token"]).get("/v1/tokens/self").expect(401)
    assert wait_until(lambda: count(stale)) == 40


def test_streams_that_lose_their_ends_go_on_from_the_furthest_copies(make_cluster):
    cluster = make_cluster(options=["--shards", "2"]).start(2)
    first, last = cluster.nodes
    save_streams(cluster)
    first.client().create_all([visit(patient) for patient in range(20)])
    first.client().post("/v1/tokens", {"role": "analyst"}).expect(201)
    first.stop()
    last.client().create_all([visit(patient) for patient in range(20, 40)])
    cut_power(cluster)
    roll_streams_back(cluster)
    cluster.nats[0].start()
    first.launch()
    wait_until(lambda: f"node {last.name} may have the latest" in first.log)
    last.start()
    first.await_listening()
    assert [count(node) for node in cluster.settle().nodes] == [40, 40]
    assert "had lost entries" in last.log
    assert not any((node.data / "set-aside").exists() for node in cluster.nodes)


def alerts(node):
    return {alert["name"]: alert["severity"]
            for alert in node.client().get("/v1/alerts").expect(200)["alerts"]}


def test_replicas_that_the_cluster_went_on_without_are_set_aside_and_recovered(make_cluster):
    cluster = make_cluster(options=["--shards", "2", "--alert-seconds", "1"]).start(2)
    ahead = cluster.node(leader_of(cluster))
    other, = (node for node in cluster.nodes if node is not ahead)
    kept, corrected, restricted, erased, erased_later, lifted, erased_last = \
        map(id_number, range(7))
    admin = ahead.client()
    admin.create_all([visit(patient) for patient in range(20)])
    doomed = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    other.stop()
    wait_until(lambda: count(ahead))

    save_streams(cluster)
    admin.create_all([visit(patient, "2024-06-01", hospital="Hill Clinic")
                      for patient in range(20)])
    admin.post("/v1/records", visit(corrected, systolic=161), on_conflict="correct").expect(200)
    admin.delete(f"/v1/tokens/{doomed['id']}").expect(200)
    lost = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    admin.delete(f"/v1/tokens/{lost['id']}").expect(200)
    admin.put(f"/v1/patients/{restricted}/restriction", reason="disputed").expect(200)
    admin.delete(f"/v1/patients/{erased}", reason="asked").expect(200)
    cut_power(cluster)
    roll_streams_back(cluster)

    cluster.nats[0].start()
    admin = other.start().client()
    assert wait_until(lambda: count(other)) == 20
    successor = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    assert successor["id"] == lost["id"]
    for patient in erased_later, lifted:
        admin.delete(f"/v1/patients/{patient}", reason="asked").expect(200)
    admin.delete(f"/v1/patients/{lifted}/erasure", reason="returned").expect(200)

    cluster.start()
    wait_until(lambda: alerts(ahead).get("replica_set_aside") == "critical")
    folder, = (ahead.data / "set-aside").iterdir()
    assert f"suifang recover {folder}" in ahead.log
    assert count(ahead) == 18, "nothing is merged unasked"

    def held():
        return {record["id_number"] for record in Program(folder)("export").ndjson}

    assert {kept, erased_last} <= held()
    admin.delete(f"/v1/patients/{erased_last}", reason="asked").expect(200)
    wait_until(lambda: time.sleep(0.3) or not {erased_later, lifted, erased_last} & held(),
               "the folder to forget the erased")

    recover = Program(ahead.data)
    recover("recover", folder, "--dry-run", status=3)
    other.connect(doomed["token"]).get("/v1/tokens/self").expect(200)
    assert count(other) == 17
    assert f"token {doomed['id']}" in recover("recover", folder, status=3).stderr  # a conflict
    recover("recover", folder, "--on-conflict", "correct")
    other.connect(doomed["token"]).get("/v1/tokens/self").expect(401)
    other.connect(successor["token"]).get("/v1/tokens/self").expect(200)
    records = admin.rows("/v1/records")
    assert len(records) == 2 * 15
    assert not {restricted, erased, erased_later, lifted, erased_last} & \
        {record["id_number"] for record in records}
    assert admin.history(kept)[0]["hospital"] == "Hill Clinic"
    assert admin.history(corrected)[1]["systolic"] == 161
    assert sorted(patient["state"] for patient in admin.get("/v1/withheld").json["patients"]) == \
        ["erased"] * 3 + ["restricted"]
    assert admin.post("/v1/check").expect(200)["problems"] == []

    assert "replica_set_aside" in alerts(ahead)
    shutil.rmtree(folder)
    wait_until(lambda: "replica_set_aside" not in alerts(ahead))
    assert "holds no replicas" in recover("recover", folder, status=1).stderr


def test_records_are_recovered_as_the_hospitals_that_sent_them(make_cluster):
    cluster = make_cluster(options=["--shards", "2", "--alert-seconds", "1"]).start(2)
    ahead = cluster.node(leader_of(cluster))
    other, = (node for node in cluster.nodes if node is not ahead)
    admin = ahead.client()
    sent = [visit(number, hospital=name) for number, name in enumerate("ABC")]
    admin.create_all(sent)
    for hospital, into in "CB", "BA":
        admin.post(f"/v1/hospitals/{hospital}/join", {"into": into}).expect(200)
    other.stop()
    wait_until(lambda: count(ahead))
    save_streams(cluster)
    lost = [visit(3, hospital="B")] + [visit(4, hospital=name) for name in "ABC"]
    admin.post("/v1/records/batch", lost).expect(200)
    cut_power(cluster)
    roll_streams_back(cluster)
    cluster.nats[0].start()
    admin = other.start().client()
    assert wait_until(lambda: count(other)) == 3
    cluster.start()
    wait_until(lambda: alerts(ahead).get("replica_set_aside"))
    folder, = (ahead.data / "set-aside").iterdir()

    Program(ahead.data)("recover", folder)
    assert count(other) == 5
    assert {row["hospital"] for row in Program(folder)("export").ndjson} == {"A"}
    for hospital in "BC":
        admin.delete(f"/v1/hospitals/{hospital}/join").expect(200)
    assert sorted((row["id_number"], row["hospital"]) for row in admin.rows("/v1/records")) == \
        sorted((row["id_number"], row["hospital"]) for row in sent + lost)
