"""Tokens, hospitals, merges, datasets, rules, codecs and indexes are the same on every node."""
import threading
from concurrent.futures import ThreadPoolExecutor

from support import HOSPITAL, PATIENT, Program, id_number, visit, visits, wait_until
from test_cluster_files import SECRET, back_up
from test_cluster_placement import leader_of
from test_datasets import ASTHMA, ROUTE, asthma
from test_hospitals import NAME
from test_indexes import PULSE, create, wait_for_builds
from test_merges import OLD, merge, unmerge


def admins(cluster):
    return [node.client() for node in cluster.nodes]


def statuses_at_once(clients, send):
    with ThreadPoolExecutor(len(clients)) as pool:
        return sorted(reply.status for reply in pool.map(send, clients, range(len(clients))))


def assert_index_is_whole(admin, name, total):
    page = admin.get("/v1/records", systolic=170, total=True, explain=True).expect(200)
    assert (page["total"], page["plan"]["indexes"]) == (total, [name])
    assert admin.post("/v1/check").expect(200)["problems"] == []


def at_170(records):
    return sum(record["systolic"] == 170 for record in records)


def test_a_token_made_or_revoked_on_one_node_holds_at_once_on_all(cluster):
    clients = admins(cluster)
    for turn in range(9):
        made = clients[turn % 3].post("/v1/tokens", {"role": "analyst"}).expect(201)
        holders = [node.connect(made["token"]) for node in cluster.nodes]
        assert [holder.get("/v1/tokens/self").status for holder in holders] == [200] * 3
        clients[turn // 3].delete(f"/v1/tokens/{made['id']}").expect(200)
        assert [holder.get("/v1/tokens/self").status for holder in holders] == [401] * 3


def test_a_node_that_was_down_or_is_new_knows_what_the_others_do(cluster):
    first, second, _ = admins(cluster)
    survivor = first.create_all([visit(), visit(OLD, "2024-01-10")])[0]["patient"]
    parted = first.create(visit(8))["patient"]
    merge(first, id_number(8)).expect(200)
    cluster.nodes[2].stop()
    unmerge(second, id_number(8)).expect(200)
    merge(second).expect(200)
    first.post("/v1/hospitals", {"code": HOSPITAL, "name": NAME}).expect(200, 201)
    second.put(ROUTE, ASTHMA).expect(201)
    first.post("/v1/indexes", {"name": "twice", "item": "asthma_followup",
                               "columns": ["peak_flow * 2 AS doubled"]}).expect(201)
    second.put("/v1/rules", {"elderly_age": 80}).expect(200)
    first.put("/v1/compression/asthma_followup", {"codec": "lz4"}).expect(200)

    cluster.start(1)
    for month, admin in enumerate(admins(cluster), 1):
        time = f"2023-0{month}-01"
        assert admin.create(visit(OLD, time))["patient"] == survivor
        assert admin.create(visit(8, time))["patient"] == parted
        admin.create(asthma(month, hospital=NAME, peak_flow=100 * month))
        [record] = admin.rows("/v1/records", doubled=200 * month)
        assert record["hospital"] == HOSPITAL
        assert admin.get("/v1/rules").expect(200)["elderly_age"] == 80
        assert {"item": "asthma_followup", "codec": "lz4"} in \
            admin.get("/v1/compression").expect(200)["items"]


def test_of_rival_definitions_on_different_nodes_one_stands(cluster):
    clients = admins(cluster)
    assert statuses_at_once(clients, lambda admin, n: admin.put(
        f"/v1/datasets/item_{n}", {**ASTHMA, "name": f"item_{n}"})) == [201, 409, 409]
    assert statuses_at_once(clients, lambda admin, n: admin.post(
        "/v1/indexes", {"name": "rival", "columns": ["bmi"]})) == [201, 409, 409]
    assert statuses_at_once(clients, lambda admin, n: admin.post("/v1/indexes", {
        "name": f"rival_{n}", "columns": [f"weight + {n} AS more"]})) == [201, 422, 422]


def test_indexes_built_under_writes_through_every_node_are_whole(cluster):
    clients = admins(cluster)
    records = visits(3000, 300)
    clients[0].create_all(records)
    built = threading.Event()

    def write(node, first):
        admin, written = node.client(), []
        while not built.is_set() or not written:
            batch = [visit(first + len(written) + n, systolic=160 + n) for n in range(20)]
            voided = admin.create_all(batch)[0]
            admin.delete(f"/v1/records/{voided['id']}", reason="a mistake",
                         headers={"If-Match": '"1"'}).expect(200)
            written += batch
        return written

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, node, 10_000 * n) for n, node in enumerate(cluster.nodes, 1)]
        try:
            create(clients[0], "by_systolic", ["systolic"], kind="global")
            create(clients[1], "by_pulse", [PULSE], ["weight"])
            clients[2].post("/v1/indexes/by_systolic/rebuild").expect(200)
            for admin in clients:
                shown = admin.get("/v1/indexes/by_systolic").expect(200)
                assert (shown["state"], shown["kind"]) == ("ready", "global")
        finally:
            built.set()
        for writer in writers:
            records += writer.result()
    for admin in clients:
        assert_index_is_whole(admin, "by_systolic", at_170(records))


def test_a_build_finishes_after_its_leader_is_killed(cluster):
    leader = cluster.node(leader_of(cluster))
    admin = next(node for node in cluster.nodes if node is not leader).client()
    records = visits(6000, 600)
    admin.create_all(records)
    for number in range(4):  # so that the last is still waiting its turn
        create(admin, f"by_rate_{number}", ["heart_rate", "name"], wait=False)
    assert create(admin, "by_systolic", ["systolic"], wait=False)["state"] == "building"
    leader.kill()
    wait_for_builds(admin)
    wait_until(lambda: admin.post("/v1/check").status == 200, "every shard to have an owner")
    assert_index_is_whole(admin, "by_systolic", at_170(records))


def test_a_global_index_goes_into_a_cluster_and_back(make_cluster, data, start_server, tmp_path):
    alone = start_server("--shards", 4, data=data)
    records = visits(1000, 100)
    alone.client().create_all(records)
    create(alone.client(), "by_systolic", ["systolic"], kind="global")
    alone.stop()

    cluster = make_cluster(key_file=data / "store.key")
    founder = cluster.add_node(data=data)
    admin = cluster.start().nodes[0].client()
    assert admin.get("/v1/records", systolic=170, total=True).json["total"] == at_170(records)
    wait_for_builds(admin)
    assert_index_is_whole(admin, "by_systolic", at_170(records))

    back_up(founder, tmp_path / "backup")
    Program(tmp_path / "restored")("restore", tmp_path / "backup", "--ledger", data, env=SECRET)
    admin = start_server(data=tmp_path / "restored").connect(founder.admin_token)
    admin.create(visit(PATIENT, "2024-12-01", systolic=170))
    assert_index_is_whole(admin, "by_systolic", at_170(records) + 1)
    admin.post("/v1/indexes/by_systolic/rebuild").expect(200)
    assert_index_is_whole(admin, "by_systolic", at_170(records) + 1)
