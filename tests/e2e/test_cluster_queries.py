"""Queries run beside the data: they answer as one machine does, or not at all."""
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from urllib.request import urlopen

import pytest

from support import HOSPITAL, Server, id_number, reading, visit, visits
from support.cluster import Cluster
from support.records import OTHER_HOSPITAL
from test_audit import token_of, trail

PATIENTS, VISITS = 300, 6000
TABLE = "hypertension_followup"
PAGES = [
    ("/v1/records", {"limit": 700, "total": True}),
    ("/v1/records", {"limit": 97, "systolic.gt": 170, "sort": "-weight,name", "fields": "age"}),
    ("/v1/records", {"limit": 50, "offset": 1900, "order": "asc", "to": "2024-05"}),
    ("/v1/records", {"limit": 9, "id_number": id_number(7), "total": True}),
    ("/v1/patients", {"limit": 41, "name.contains": "娜", "total": True}),
    *((f"/v1/patients/{id_number(n)}/records", {"limit": 8, "total": True}) for n in range(6)),
    ("/v1/reports/overdue", {"limit": 60, "as_of": "2025-06-01", "total": True}),
    ("/v1/reports/alerts", {"limit": 60, "as_of": "2025-01-01"}),
    ("/v1/reports/national/patients", {"limit": 120, "year": 2024, "hospital": HOSPITAL}),
]
FIGURES = [
    "/v1/stats?group_by=hospital,method&measures=patients,avg(weight),p90(systolic)",
    "/v1/reports/national?year=2024",
    "/v1/reports/hearts?month=2024-12&months=6",
    "/v1/reports/quality?month=2024-12",
    "/v1/reports/overdue?as_of=2025-06-01&total=true&limit=1",
    "/v1/records?systolic.gt=120&total=true&limit=1",
    "/fhir/Observation?_summary=count",
]
EXPORTS = ["/v1/export", "/v1/export?format=csv&sort=-weight", "/v1/export?sort=name&method=1",
           "/fhir/$export", f"/v1/stats?id_number={id_number(3)}"]
STATEMENTS = [
    f"SELECT method, count(*), sum(systolic) FROM {TABLE} GROUP BY method",
    f"SELECT id FROM {TABLE} ORDER BY systolic DESC, time DESC LIMIT 30 OFFSET 400",
    f"SELECT a.id, b.id FROM bp_reading a JOIN {TABLE} b USING (patient) WHERE b.systolic > 185",
]


def records():
    chance = random.Random(8)
    days = chance.sample(range(PATIENTS * 360), VISITS)
    enrolments = [{"item": "care_event", "event": "enrolled", "id_number": id_number(n),
                   "hospital": HOSPITAL, "time": "2024-01-01"} for n in range(0, PATIENTS, 3)]
    return enrolments + [reading(n) for n in range(40)] + [
        visit(day % PATIENTS, date(2024, 1, 1) + timedelta(day // PATIENTS),
              hospital=chance.choice([HOSPITAL, OTHER_HOSPITAL]), method=chance.choice("123"),
              name=["李娜", "王建国", "张娜"][day % 3], systolic=chance.randint(110, 190),
              weight=chance.choice([None, 60, 61.5, 80]), other_signs="水肿" * chance.randint(1, 9))
        for day in days]


def pages(client, path, params):
    """At most four, each without its cursor. An error stands as its status."""
    for _ in range(4):
        reply = client.get(path, params=params)
        page = reply.json if reply.status == 200 else {"status": reply.status, "next": None}
        params = {**params, "offset": None, "cursor": page.pop("next")}
        yield page
        if not params["cursor"]:
            return


def answers(server, tokens):
    """What each token is told, and what the audit trail then says of it."""
    told = {}
    for role, token in tokens.items():
        client = server.connect(token)
        number = token_of(client)
        before = len(trail(server.client(), token=number))
        for turn, (path, params) in enumerate(PAGES):
            told[role, path, turn] = list(pages(client, path, params))
        for path in FIGURES[:4] + EXPORTS:
            reply = client.get(path)
            told[role, path] = reply.body if reply.status == 200 else reply.status
        told[role, "count"] = client.get(FIGURES[-1]).json.get("total")
        for sql in STATEMENTS:
            told[role, sql] = client.post("/v1/sql", {"sql": sql}).expect(200)["rows"]
        entries = trail(server.client(), token=number)
        told[role, "trail"] = sorted(
            json.dumps({name: entry.get(name) for name in
                        ("route", "status", "records", "patients", "bulk", "shared_history")})
            for entry in entries[:len(entries) - before])
    checked = server.client().post("/v1/check").expect(200)
    told["check"] = {name: checked[name] for name in checked if not name.startswith("audit")}
    return told


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """A store that has founded a cluster, with its tokens and the answers that it gave alone."""
    folder = tmp_path_factory.mktemp("grown")
    alone = Server(folder / "data", folder / "alone.log", ["--shards", "6"]).start()
    try:
        alone.client().create_all(records())
        tokens = {"sharing": alone.client("clinic", shared_history=True).token,
                  "analyst": alone.client("analyst").token}
        expected = answers(alone, tokens)
    finally:
        alone.close()
    cluster = Cluster(folder / "cluster", key_file=alone.data / "store.key")
    try:
        cluster.add_node(data=alone.data)
        yield cluster.start().start(2), tokens, expected
    finally:
        cluster.close()


def test_answers_and_the_audit_trail_are_those_of_one_machine(grown):
    cluster, tokens, expected = grown
    assert len({shard["node"] for shard in cluster.shards().json["shards"]}) == 3
    assert all(expected["sharing", path].count(b"\n") > 900 for path in EXPORTS[:4])
    assert any('"shared_history": true' in entry for entry in expected["sharing", "trail"])
    told = answers(cluster.nodes[1], tokens)
    for key in expected:
        assert told[key] == expected[key], key


def test_figures_move_few_bytes_between_nodes(grown):
    cluster = grown[0]
    admin = cluster.nodes[2].client()

    def bytes_moved(path):
        def so_far():
            with urlopen(f"{cluster.nats[0].monitor_url}/varz") as reply:
                return json.load(reply)["in_bytes"]

        def once():
            before = so_far()
            assert admin.get(path).status == 200
            return so_far() - before

        return min(once() for _ in range(3))  # since the nodes also talk among themselves

    assert bytes_moved("/v1/export?fields=systolic") > 30 * VISITS
    assert {path: moved for path in FIGURES if (moved := bytes_moved(path)) > 3 * VISITS} == {}


def test_a_deadline_holds_on_every_node(grown):
    sql = f"SELECT count(*) FROM {TABLE} a, {TABLE} b WHERE a.weight < b.systolic - 1000"
    assert grown[0].nodes[0].client().post("/v1/sql", {"sql": sql, "timeout_ms": 50}).status == 504


@pytest.mark.outages
def test_without_a_shard_every_query_fails_and_none_is_short(make_cluster):
    cluster = make_cluster(options=["--shards", "6"]).start(4)
    cluster.nodes[0].client().create_all(visits(120, 60))
    shard = cluster.shards().json["shards"][0]
    holders = {shard["node"], *(standby["node"] for standby in shard["standbys"])}
    survivor = next(node for node in cluster.nodes if node.name not in holders)
    paths = [*FIGURES, *EXPORTS, "/fhir/Patient", "/v1/patients?name=x", "/v1/reports/alerts",
             "/v1/records?sort=weight", "/v1/reports/national/patients?year=2024"]
    requests = [("GET", path, None) for path in paths]
    requests += [("POST", "/v1/sql", {"sql": sql}) for sql in STATEMENTS]
    requests += [("POST", "/v1/check", None)]
    clients = [survivor.client() for _ in requests]
    for name in holders:
        cluster.node(name).kill()
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = pool.map(lambda client, request: client.request(*request), clients, requests)
        assert [(request, reply.status) for request, reply in zip(requests, replies)
                if reply.status != 503] == []


def test_check_finds_damage_in_a_standbys_copy(make_cluster):
    cluster = make_cluster(options=["--shards", "1"]).start(2)
    cluster.nodes[0].client().create_all(visits(2000, 200))
    standby = cluster.node(cluster.shards().json["shards"][0]["standbys"][0]["node"])
    assert standby.client().post("/v1/check").expect(200)["problems"] == []
    standby.stop()
    file = max((standby.data / "shards").glob("*.mdb"), key=lambda path: path.stat().st_size)
    content = bytearray(file.read_bytes())
    for at in range(len(content) // 4096 // 3 * 4096 + 1000, len(content) // 2, 4096):
        content[at] ^= 1
    file.write_bytes(content)
    report = cluster.start().nodes[0].client().post("/v1/check").expect(200)
    assert report["records"] == 2000
    assert [problem.split(",")[0] for problem in report["problems"]] == [f"on node {standby.name}"]
