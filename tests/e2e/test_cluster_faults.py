"""Faults in a cluster of three nodes on three NATS servers, under writes and reads."""
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import id_number, visit, visits, wait_until
from support.disk import UNLIMITED, Disk
from support.history import Workload
from support.nats import NatsServer
from support.network import FolderClient, Network, namespaces_work

pytestmark = pytest.mark.outages

LEASE_SECONDS = 5
SHARDS = ["--shards", "6"]


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(nats=3, options=SHARDS).start(3)


def placement(cluster):
    return cluster.shards().expect(200)


def leader(cluster):
    nodes = placement(cluster)["nodes"]
    return cluster.node(next(node["name"] for node in nodes if node["leader"]))


def owners(cluster):
    return {shard["node"] for shard in placement(cluster)["shards"]}


@pytest.mark.parametrize("victim", ["the leader", "another owner"])
def test_an_owner_is_killed_and_returns(cluster, victim):
    first = leader(cluster)
    node = first if victim == "the leader" else next(n for n in cluster.nodes if n is not first)
    assert node.name in owners(cluster)
    with Workload(cluster) as workload:
        node.kill()
        workload.progress()
        assert node.name not in owners(cluster)
        cluster.start()
        assert node.name in owners(cluster)
        workload.progress()
    workload.check()


def test_nats_servers_are_killed_in_turn(cluster):
    with Workload(cluster) as workload:
        for server in cluster.nats[:2]:
            server.kill()
            workload.progress()
            server.start().await_current()
            workload.progress()
    workload.check()


@pytest.mark.threads
def test_an_owner_is_paused_past_its_lease(cluster):
    node = leader(cluster)
    patients = range(2000, 2012)
    other = next(n for n in cluster.nodes if n is not node).client()
    sleeper = node.client()
    sleeper.create_all([visit(patient) for patient in patients])
    doomed = other.post("/v1/tokens", {"role": "analyst"}).expect(201)
    with Workload(cluster) as workload:
        node.pause()
        time.sleep(LEASE_SECONDS)
        workload.progress()
        other.post("/v1/records/batch", [visit(patient, systolic=160) for patient in patients],
                   on_conflict="correct", reason="retaken").expect(200)
        other.delete(f"/v1/tokens/{doomed['id']}").expect(200, 204)
        node.resume()
        assert node.connect(doomed["token"]).get("/v1/stats").status in (401, 503)
        for patient in patients:
            reply = sleeper.get(f"/v1/patients/{id_number(patient)}/records")
            assert reply.status == 503 or reply.json["records"][0]["systolic"] == 160
        cluster.settle()
        workload.progress()
    assert "no longer owns" in node.log
    workload.check()


@pytest.mark.skipif(not namespaces_work(), reason="network namespaces need root")
def test_a_host_is_cut_off_with_its_node_and_its_nats_server(make_cluster, tmp_path):
    (tmp_path / "password").write_text("s3cret-word\n")
    with closing(Network(3)) as network:
        cluster = make_cluster(options=SHARDS, nats=[
            NatsServer(tmp_path / f"nats{number}", address, network.addresses, host.launcher,
                       options=["--password-file", tmp_path / "password"])
            for number, (address, host) in enumerate(zip(network.addresses, network.hosts))])
        for server, host in zip(cluster.nats, network.hosts):
            node = cluster.add_node(urls=server.url.replace("//", "//suifang:s3cret-word@"))
            node.launcher, node.client_class = host.launcher, FolderClient
        cluster.start()
        alone = leader(cluster)
        number = cluster.nodes.index(alone)
        with Workload(cluster) as workload:
            network.cut(number)
            time.sleep(LEASE_SECONDS)
            workload.progress()
            assert alone.client().get("/healthz").status == 503
            network.mend(number)
            cluster.settle()
            workload.progress()
        assert alone.name in owners(cluster)
        workload.check(outage_seconds=30)  # NATS at times needs further rounds of an election
        cluster.end_nodes(signal.SIGTERM)  # which is slow once the network has gone


def test_an_owner_with_a_full_disk_gives_its_shards_up(make_cluster, tmp_path):
    disk = Disk(tmp_path / "disk")
    cluster = make_cluster(options=SHARDS).start(2)
    node = cluster.add_node(data=disk.data)
    node.env = disk.env
    client = cluster.start().nodes[0].client()
    assert node.name in owners(cluster)
    backed = next(shard for shard in placement(cluster)["shards"]
                  if shard["standbys"][0]["node"] == node.name)
    disk.control.shown_bytes = 0
    for action in ("split", "compact"):
        assert f"storage full on node {node.name}" in \
            client.post(f"/v1/shards/{backed['id']}/{action}").expect(507)["detail"]
    disk.control.room_bytes = 0
    records = visits(6000, 300)  # more than the room that its journal has in hand
    wait_until(lambda: client.post("/v1/records/batch", records).status == 200)
    client.post("/v1/tokens", {"role": "analyst"}).expect(201)
    assert client.get("/v1/stats").expect(200)["rows"][0]["count"] == len(records)
    assert node.name not in owners(cluster)
    disk.control.room_bytes = UNLIMITED


def test_an_owner_whose_checkpoint_hangs_is_replaced(make_cluster, tmp_path):
    """Its writer hangs in no sync, but waits behind the checkpoint's."""
    disk = Disk(tmp_path / "disk")
    cluster = make_cluster(options=SHARDS).start(2)
    node = cluster.add_node(data=disk.data)
    node.env = {**disk.env, "FAULT_STALLED_THREAD": "checkpoint"}
    admin = cluster.start().nodes[0].client()
    assert node.name in owners(cluster)
    disk.control.stalled = 1
    try:
        admin.create_all(visits(2000, patients=200, other_signs="水肿" * 150))
        wait_until(lambda: disk.control.stalled == 2, "a checkpoint")
        wait_until(lambda: "its lease ran out" in node.log, "its leases to end")
        wait_until(lambda: admin.get("/v1/stats").status == 200, "the standbys to take over")
        assert node.name not in owners(cluster)
    finally:
        node.kill()
    admin.create_all([visit(patient) for patient in range(3000, 3030)])
    assert admin.get("/v1/stats").json["rows"] == [{"count": 2030}]


def test_an_owner_whose_disk_hangs_is_replaced_and_its_last_write_audited(make_cluster, tmp_path):
    disk = Disk(tmp_path / "disk")
    cluster = make_cluster(options=SHARDS).start(2)
    node = cluster.add_node(data=disk.data)
    node.env = disk.env
    admin = cluster.start().nodes[0].client()
    shard = next(shard for shard in placement(cluster)["shards"] if shard["node"] == node.name)
    stored = admin.create_all([visit(patient) for patient in range(3000, 3100)])
    patient = next(id_number(number) for number, result in enumerate(stored, 3000)
                   if shard["first"] <= result["patient"][:4] <= shard["last"])

    def writes_audited():
        return [entry["route"] for entry in admin.rows("/v1/audit", "entries", patient=patient,
                                                       action="write")].count("POST /v1/records")

    assert [writes_audited(), writes_audited()] == [0, 0]  # which empties the node's outbox
    with ThreadPoolExecutor(1) as pool:
        disk.control.stalled = 1
        pool.submit(node.client().post, "/v1/records", visit(patient, "2024-06-01"))
        try:
            with Workload(cluster, avoided=node) as workload:
                assert node.name not in owners(cluster)
        finally:
            node.kill()
    assert len(admin.history(patient)) == 2
    assert writes_audited() == 1

    cluster.settle()
    assert not any(copy["node"] == node.name or copy["state"] != "ready"
                   for shard in placement(cluster)["shards"] for copy in shard["standbys"])
    workload.check()
    disk.control.stalled = 0
    cluster.start()
    assert writes_audited() == 1


def test_a_node_that_returns_to_a_trimmed_stream_takes_a_copy(cluster):
    shard = placement(cluster)["shards"][0]
    owner, standby = cluster.node(shard["node"]), cluster.node(shard["standbys"][0]["node"])
    with Workload(cluster) as workload:
        standby.stop()
        workload.progress()
        owner.client().post(f"/v1/shards/{shard['id']}/compact").expect(200)  # which trims
        earlier = len(standby.log)
        cluster.start()
        assert f"copied shard {shard['id']} from its owner" in standby.log[earlier:]
        assert not (standby.data / "set-aside").exists()
        owner.kill()
        workload.progress()
        cluster.start()
    workload.check()


@pytest.mark.threads
def test_shards_are_moved_and_split(cluster):
    client = cluster.nodes[0].client()
    with Workload(cluster) as workload:
        for shard in placement(cluster)["shards"][:3]:
            holders = {shard["node"], *(standby["node"] for standby in shard["standbys"])}
            stranger = next(node.name for node in cluster.nodes if node.name not in holders)
            client.post(f"/v1/shards/{shard['id']}/move", node=stranger).expect(200)
            workload.progress(10)
            client.post(f"/v1/shards/{shard['id']}/split").expect(200)
            workload.progress(10)
    assert len(placement(cluster)["shards"]) == 9
    workload.check()


def test_three_nodes_grow_to_five_and_one_is_drained(cluster):
    with Workload(cluster) as workload:
        cluster.start(2)
        assert len(owners(cluster)) == 5
        workload.progress()
        first = leader(cluster)
        cluster.nodes[4].client().post(f"/v1/nodes/{first.name}/drain", wait=True).expect(200)
        assert first.name not in owners(cluster)
        first.stop()
        workload.progress()
    workload.check()
