"""Any node answers any request, whichever holds its shard, and whichever has gone."""
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support import csv_of, id_number, visit, visits, wait_until
from test_fhir import LOCAL, bundle, by_identifier, observation, patient, pressures, statuses

HISTORY = "/v1/patients/{patient}/records"
PATIENTS = 24


def stored_by_owner(cluster):
    """Stores a visit for each of the first patients. Gives each node's name its own results."""
    results = cluster.nodes[0].client().create_all(visits(PATIENTS, patients=PATIENTS))
    owned = {node.name: [] for node in cluster.nodes}
    for shard in cluster.shards().json["shards"]:
        owned[shard["node"]] += [{**result, "number": id_number(index)}
                                 for index, result in enumerate(results)
                                 if shard["first"] <= result["patient"][:4] <= shard["last"]]
    assert all(owned.values())
    return owned


def parts(cluster):
    """The leader, and then the others."""
    leader = next(node["name"] for node in cluster.shards().json["nodes"] if node["leader"])
    return sorted(cluster.nodes, key=lambda node: node.name != leader)


def counted(node, route):
    return sum(int(count) for count in re.findall(
        rf'suifang_http_requests_total{{.*route="{re.escape(route)}".*}} (\d+)',
        node.client().get("/metrics").text))


def send_unanswered(node, path, method="GET", more=""):
    address = urlsplit(node.url)
    connection = socket.create_connection((address.hostname, address.port))
    connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: test\r\n{more}"
                       f"Authorization: Bearer {node.admin_token}\r\n\r\n".encode())
    return connection


def test_a_relayed_request_is_limited_counted_logged_and_audited_once(make_cluster):
    cluster = make_cluster(options=["--shards", "4", "--log-requests"]).start(3)
    front, owner, _ = cluster.nodes
    stored = stored_by_owner(cluster)[owner.name][0]
    clinic = front.client("clinic", rate_limit=1)
    path = HISTORY.format(patient=stored["number"])

    replies = [clinic.get(path, limit=limit) for limit in [1] * 19 + ["many"]]
    assert [reply.status for reply in replies] == [200] * 19 + [400]
    direct = owner.connect(clinic.token)
    assert [direct.get(path).status for _ in range(20)] == [200] * 20, "its burst there is whole"
    problem = replies[-1].json
    assert problem["errors"][0]["field"] == "limit"
    assert problem["request_id"] == replies[-1].headers["X-Request-Id"]
    assert [node.log.count(problem["request_id"]) for node in cluster.nodes] == [1, 0, 0]
    assert [counted(node, HISTORY) for node in cluster.nodes] == [20, 20, 0]
    entries = front.client().rows("/v1/audit", "entries", patient=stored["patient"], action="read")
    assert sorted(entry.get("status", 200) for entry in entries) == [200] * 39 + [400]


def test_a_silent_node_holds_up_no_other_shard_and_no_stop(cluster):
    leader, front, silent = parts(cluster)
    owned = stored_by_owner(cluster)
    lost = owned[silent.name][0]["patient"]
    admin = front.client()
    silent.pause()
    waiting = [send_unanswered(front, path) for _ in range(140)
               for path in (HISTORY.format(patient=lost), f"/fhir/Patient/{lost}")]

    for result in owned[front.name][0], owned[leader.name][0]:
        assert len(admin.history(result["patient"])) == 1
        admin.get(f"/fhir/Patient/{result['patient']}").expect(200)
        admin.create(visit(result["number"]))
    for connection in waiting:
        with pytest.raises(BlockingIOError):
            connection.recv(1, socket.MSG_DONTWAIT)

    head = waiting[0].recv(4096)
    assert head.startswith(b"HTTP/1.1 503") and b"Retry-After: 1" in head
    front.stop()
    for connection in waiting:
        connection.close()
    silent.kill()


def test_an_upload_crosses_in_pieces_and_one_that_stalls_holds_up_no_stop(cluster):
    holder, front, other = cluster.nodes
    rows = csv_of(visits(4000, patients=100, other_signs="水肿" * 150)).encode()
    first = holder.client().post("/v1/imports", body=csv_of([visit()]), hold=True).json
    path = f"/v1/imports/{first['import']}"
    with send_unanswered(front, f"{path}/files", "POST", "Content-Length: 99999999\r\n") as stalled:
        stalled.sendall(rows * 4)  # more than the sockets hold, so the holder is reading it
        front.stop()

    admin = other.client()
    wait_until(lambda: admin.post(f"{path}/files", body=rows, name="whole.csv").status < 300)
    admin.post(f"{path}/run", {}).expect(200, 202)
    wait_until(lambda: admin.get(path).json.get("state") == "done")
    assert admin.get(path).json["created"] == 4001


def test_a_node_that_was_away_judges_a_token_only_once_it_has_caught_up(cluster):
    leader, away, _ = parts(cluster)
    admin = leader.client()
    revoked = leader.client("clinic")
    token = revoked.get("/v1/tokens/self").expect(200)["id"]
    away.pause()
    admin.delete(f"/v1/tokens/{token}").expect(200)
    newer = leader.client("clinic")
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(away.connect(client.token).post, "/v1/records", visit())
                   for client in (revoked, newer)]
        away.resume()
    assert [reply.result().status for reply in replies] == [401, 201]


def test_a_link_from_one_node_signs_in_once_on_any(cluster):
    for maker in cluster.nodes:
        made = maker.client().post("/v1/tokens/links").expect(201)
        assert made["link"].startswith(maker.url)
        with ThreadPoolExecutor() as pool:
            replies = pool.map(
                lambda node: node.connect(None).post("/sign-in", {"code": made["code"]}),
                cluster.nodes)
        assert sorted(reply.status for reply in replies) == [200, 401, 401]


def test_of_equal_conditional_creates_on_every_node_one_creates(cluster):
    def race(number):
        def send(turn):
            sent = patient(number, text="x" * 3_000_000 * (turn == 1))  # this one goes in pieces
            sent["identifier"].insert(0, {"system": f"{LOCAL}/{turn}", "value": number})
            entry = {"resource": sent, "request": {
                "method": "POST", "url": "Patient", "ifNoneExist": f"identifier={LOCAL}|{number}"}}
            client = cluster.running[turn % len(cluster.running)].client("clinic")
            return statuses(client.post("/fhir", bundle("batch", entry)).expect(200))[0]

        with ThreadPoolExecutor(6) as pool:
            assert sorted(pool.map(send, range(6))) == [200] * 5 + [201]

    race("A1")
    parts(cluster)[0].stop()
    wait_until(lambda: all(node.connect(None).get("/healthz").status == 200
                           for node in cluster.running))
    race("A2")


def test_a_transaction_across_shards_is_stored_whole_or_not_at_all(cluster):
    def transaction(systolic, last_systolic):
        return bundle("transaction", *[
            observation(by_identifier(id_number(index)), value, identifier=[{"value": str(value)}])
            for index, value in enumerate([systolic] * (PATIENTS - 1) + [last_systolic])])

    _, front, doomed = parts(cluster)
    stored_by_owner(cluster)
    clinic = front.client("clinic")
    assert statuses(clinic.post("/fhir", transaction(130, 130)).expect(200)) == [201] * PATIENTS

    conflicting = transaction(140, 130)
    conflicting["entry"][-1]["resource"]["component"][0]["valueQuantity"]["value"] = 131
    issues = clinic.post("/fhir", conflicting).expect(409)["issue"]
    assert [issue["expression"] for issue in issues if "expression" in issue] == [
        [f"Bundle.entry[{PATIENTS - 1}].resource"]]
    assert pressures(clinic) == [(130, 88)] * PATIENTS

    doomed.pause()
    refusal = clinic.post("/fhir", transaction(150, 150))
    assert refusal.expect(503)["issue"][0]["code"] == "transient"
    assert refusal.headers["Retry-After"]
    doomed.kill()
    wait_until(lambda: clinic.get("/v1/records", limit=1).status == 200, "the shards to fail over")
    assert pressures(clinic) == [(130, 88)] * PATIENTS
    assert statuses(clinic.post("/fhir", transaction(150, 150)).expect(200)) == [201] * PATIENTS
