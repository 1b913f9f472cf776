"""No request stops the server, and no caller takes all of anything (invariant 13)."""
import io
import json
import re
import resource
import select
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from support import PATIENT, csv_of, reading, visit, visits, wait_until
from support.importing import finished, import_rows
from support.sockets import dial, head, reply_on

MIB = 1 << 20
BUNDLE = b'{"resourceType":"Bundle","type":"batch","entry":[%s]}'
ENDLESS = json.dumps({"sql": "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) "
                             "SELECT count(*) FROM c"}).encode()
WEAKEST_FIRST = ["device", "analyst", "monitor", "clinic", "admin"]


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


@pytest.fixture
def small(start_server):
    """One caller may hold 64 MiB, 64 connections and 32 files."""
    server = start_server("--memory-mib", "128", "--shards", "2")
    server.stop()
    return server.start(preexec_fn=few_descriptors)


def metric(client, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)$", client.get("/metrics").text, re.M)[1])


def send(stack, server, client, line, body=b"", declared=None):
    """Leaves a request on a connection of its own, without waiting for the answer."""
    connection = stack.enter_context(dial(server))
    connection.sendall(head(server, line, f"Content-Length: {declared or len(body)}",
                            token=client.token) + body)
    return connection


def answered(connections):
    return select.select(connections, [], [], 0)[0]


def assert_served(client, number=0):
    client.create(visit(number))
    assert len(client.history(visit(number)["id_number"])) == 1
    assert client.post("/v1/records/batch", visits(300, 300)).expect(200)["rejected"] == 0
    assert client.post("/v1/sql", {"sql": "SELECT 7"}).expect(200)["rows"] == [[7]]
    assert import_rows(client, [visit(number)])["duplicate"] == 1


def test_a_bundle_of_empty_entries_is_refused_before_it_is_built(server, device):
    refusal = device.post("/fhir", body=BUNDLE % b",".join([b"{}"] * (10 * MIB))).expect(413)
    assert "2000000 values" in refusal["issue"][0]["diagnostics"]


@pytest.mark.parametrize("path, body", [
    ("/fhir", BUNDLE % b",".join([b"{}"] * 500_000)),
    ("/v1/records/batch", b"[[%s]]" % b",".join([b"{}"] * 300_000)),
    ("/v1/records/batch", csv_of([reading(systolic="x")] * 200_000)),
], ids=["bundle", "one row", "many faults"])
def test_what_needs_more_than_a_share_of_memory_is_too_large(small, path, body):
    reply = small.client("device").post(path, body=body)
    assert reply.status == 413 and "64 MiB that one may have" in reply.text
    assert small.client().rows("/v1/records") == []


def test_a_workbook_that_unpacks_past_the_share_is_too_large(small):
    def links(**targets):
        return "<Relationships>%s</Relationships>" % "".join(
            f'<Relationship Id="{kind}" Type="/{kind}" Target="{target}"/>'
            for kind, target in targets.items())

    swollen = io.BytesIO()
    with zipfile.ZipFile(swollen, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", links(officeDocument="book.xml"))
        book.writestr("_rels/book.xml.rels", links(worksheet="sheet.xml", sharedStrings="sst.xml"))
        book.writestr("book.xml", '<workbook><sheets><sheet id="worksheet"/></sheets></workbook>')
        book.writestr("sheet.xml", "<worksheet><sheetData/></worksheet>")
        book.writestr("sst.xml", "<sst>%s</sst>" % (f"<si><t>{'a' * 30_000}</t></si>" * 2300))
    clinic = small.client("clinic")
    clinic.post("/v1/records/batch", body=swollen.getvalue()).expect(413)
    ended = finished(clinic, clinic.post("/v1/imports", body=swollen.getvalue()))
    assert (ended["state"], ended["error"]["code"]) == ("failed", "too_large")


def test_a_report_of_very_many_columns_has_an_end(server, clinic):
    def sheet(number):
        return csv_of([visit(number, **{f"甲{number}乙{n}": "" for n in range(1000)})])

    number = clinic.post("/v1/imports", body=sheet(0), hold=True).expect(201)["import"]
    for more in range(1, 12):
        clinic.post(f"/v1/imports/{number}/files", body=sheet(more)).expect(200)
    ended = finished(clinic, clinic.post(f"/v1/imports/{number}/run"))
    assert (ended["created"], ended["more_columns"]) == (12, True)
    assert 5000 < len(ended["unknown_columns"]) < 12_000


def test_an_import_makes_do_with_little_memory(small):
    rows = visits(22_000, 2000, remarks="y" * 2000)
    assert import_rows(small.client("clinic"), rows)["created"] == len(rows)


def test_an_import_outlasts_its_own_callers_other_requests(small):
    clinic = small.client("clinic")
    held = clinic.post("/v1/imports", body=csv_of(visits(3000, 300)), hold=True).expect(201)
    with ExitStack() as stack:
        send(stack, small, clinic, "POST /v1/records/batch", b" ", 60 * MIB)
        wait_until(lambda: metric(small.client(), "suifang_http_buffered_bytes") > 60 * MIB)
        ended = finished(clinic, clinic.post(f"/v1/imports/{held['import']}/run"))
    assert (ended["state"], ended["created"]) == ("done", 3000)


def test_a_batch_that_meets_very_many_versions_is_stored_in_pieces(device, admin):
    def readings(values):
        return csv_of([reading(time=f"2024-01-01T{slot // 60:02}:{slot % 60:02}:00+08:00",
                               systolic=100 + value % 100, diastolic=60 + value // 100)
                       for slot in range(170) for value in values])

    assert device.post("/v1/records/batch", body=readings(range(200))).json["created"] == 34_000
    reply = device.post("/v1/records/batch", body=readings([7, 250])).expect(200)
    assert [result["status"] for result in reply["results"]] == ["duplicate", "created"] * 170
    assert admin.get("/v1/records", total=True).json["total"] == 34_170


def test_those_with_no_token_cannot_keep_others_from_signing_in(small):
    code = small.client().post("/v1/tokens/links").expect(201)["code"]
    with ExitStack() as stack:
        for _ in range(80):
            assert reply_on(send(stack, small, small.connect("none"), "GET /healthz")).status == 200
        small.connect(None).post("/sign-in", {"code": code}).expect(200)


def test_unfinished_bodies_use_up_only_their_own_callers_share(small):
    hog, admin = small.client("device"), small.client()
    with ExitStack() as stack:
        connections = [send(stack, small, hog, "POST /v1/records/batch", b" ", 30 * MIB)
                       for _ in range(4)]
        wait_until(lambda: len(answered(connections)) == 2, "two to be refused")
        for refusal in map(reply_on, answered(connections)):
            assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
        hog.create(reading())
        assert_served(small.client("clinic"))
    wait_until(lambda: metric(admin, "suifang_http_buffered_bytes") < MIB, "the memory to be free")


def test_bodies_that_arrive_together_cannot_take_the_same_room(small):
    hog, admin = small.client("device"), small.client()
    request = head(small, "POST /v1/records/batch", f"Content-Length: {30 * MIB}", token=hog.token)
    for _ in range(40):
        with ExitStack() as stack:
            connections = [stack.enter_context(dial(small)) for _ in range(8)]
            for connection in connections:
                connection.sendall(request)
            wait_until(lambda: len(answered(connections)) >= 5, "most to be refused")
            assert metric(admin, "suifang_http_buffered_bytes") < 64 * MIB
        wait_until(lambda: metric(admin, "suifang_http_buffered_bytes") < MIB, "free memory")


def test_endless_statements_leave_workers_for_others_and_stop_with_their_clients(server, analyst,
                                                                                 admin, clinic):
    def jobs():
        return metric(admin, 'suifang_worker_jobs{pool="analysis"}')

    with ExitStack() as stack:
        connections = [send(stack, server, analyst, "POST /v1/sql", ENDLESS) for _ in range(70)]
        wait_until(lambda: jobs() == 70, "the statements to arrive")
        assert_served(clinic)
        assert not answered(connections)
    wait_until(lambda: jobs() == 0, "the statements to stop")
    assert '"status":504' not in server.log.replace(" ", "")


def test_slow_uploads_leave_room_for_others(server, clinic):
    hog = server.client("clinic")
    with ExitStack() as stack:
        connections = [send(stack, server, hog, "POST /v1/imports", b"a", MIB) for _ in range(40)]
        wait_until(lambda: len(answered(connections)) == 8, "those past the share to be refused")
        assert_served(clinic)


def test_held_files_cannot_use_up_the_descriptors(small):
    hog = small.client("clinic")
    first = hog.post("/v1/imports", body="a", hold=True).expect(201)["import"]
    statuses = [hog.post(f"/v1/imports/{first}/files", body="a").status for _ in range(250)]
    assert set(statuses) == {200, 503} and statuses.count(200) < 32
    assert_served(small.client("clinic"))

    hog.delete(f"/v1/imports/{first}/files").expect(204)
    for _ in range(20):  # older ones are let go
        held = hog.post("/v1/imports", body="a", hold=True).expect(201)["import"]
        for _ in range(5):
            hog.post(f"/v1/imports/{held}/files", body="a").expect(200)


@pytest.mark.parametrize("habit", ["silent", "stalled", "busy"])
def test_connections_cannot_all_be_taken(small, habit):
    hog, clinic = small.client("device"), small.client("clinic")
    with ExitStack() as stack:
        for _ in range(200):
            if habit == "silent":
                stack.enter_context(dial(small))
            elif habit == "stalled":
                send(stack, small, hog, "POST /v1/records", b"{", 100)
            else:
                send(stack, small, hog, "GET /v1/tokens/self")
        clinic.timeout = 30  # under the 60 s after which they would all be dropped anyway
        assert_served(clinic)


@pytest.mark.threads
def test_callers_take_turns_at_the_writer_and_lose_nothing(server):
    def write(number):
        client, created = server.client("clinic"), 0
        for part in range(3 if number < 3 else 60):
            rows = [visit(number * 10_000 + n, f"2020-01-{part % 28 + 1:02}T00:{part:02}")
                    for n in range(1500 if number < 3 else 1)]
            created += len(client.create_all(rows))
        return created

    with ThreadPoolExecutor(5) as pool:
        created = sum(pool.map(write, range(5)))
    assert server.client().get("/v1/records", total=True).expect(200)["total"] == created


def worst_bodies(limit):
    """The largest, deepest and most repetitive that fit."""
    size = min(limit, 2 * MIB)
    members = b",".join(b'"%x":0' % n for n in range(size // 11))
    return [b"[%s]" % b",".join([b"{}"] * (size // 3 - 1)), b"[" * size,
            b'{"a":' * (size // 6) + b"0" + b"}" * (size // 6 - 1), b"{%s}" % members,
            b'"%s"' % (b"a" * (size - 2)), b"," * size, b"a\n" * (size // 2)]


def worst_queries(operation):
    names = [parameter["name"] for parameter in operation["parameters"]
             if parameter.get("in") == "query"]
    values = ["9" * 18, "-1", "a," * 2000, "(" * 4000, "time," * 900 + "time"]
    return [""] + [f"?{quote(name)}={quote(value)}" for name in names for value in values]


def test_every_route_outlasts_the_worst_that_its_weakest_role_can_send(start_server):
    server = start_server("--shards", "2", "--memory-mib", "256")
    stored = server.client().create_all([visit(), reading()])[0]
    clients = {role: server.client(role) for role in WEAKEST_FIRST}
    description = clients["admin"].get("/openapi.json").json
    shared = description["components"]["parameters"]
    parts = {"{patient}": PATIENT, "{id}": stored["id"], "{report}": "national",
             "{item}": "bp_reading"}
    for pattern, operations in description["paths"].items():
        for method, operation in operations.items():
            client = clients[next(role for role in WEAKEST_FIRST if role in operation["x-roles"])]
            operation["parameters"] = [shared[parameter["$ref"].split("/")[-1]]
                                       if "$ref" in parameter else parameter
                                       for parameter in operation["parameters"]]
            likely = re.sub("{.*?}", lambda part: parts.get(part[0], "1") if method == "get"
                            else "0" * 32, pattern)
            requests = [(likely + query, None) for query in worst_queries(operation)]
            requests.append((re.sub("{.*?}", "9" * 4000, pattern), None))
            if limit := operation.get("x-body-limit"):
                requests += [(likely, body) for body in worst_bodies(limit)]
            for target, body in requests:
                reply = client.request(method.upper(), target, body=body)
                assert reply.status < 500, f"{method} {target[:80]}: {reply.text[:300]}"
    assert_served(clients["clinic"], 5)
