"""Indexes: their lives, the plans that use them, and that they never change an answer."""
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from conftest import IN_CLUSTER
from support import HOSPITAL, OTHER_HOSPITAL, id_number, reading, visit, visits, wait_until

HOSPITALS = [HOSPITAL, OTHER_HOSPITAL, "470100034"]
NAMES = ["王建国", "王建", "李建国", "李娜", "张伟", None]
DOCTORS = ["刘", "刘医生", "心血管内科第一病区值班医生甲", "心血管内科第一病区值班医生乙", None]
PULSE = "systolic - diastolic AS pulse_pressure"
INDEX_KINDS = {
    "none": [],
    "local": [(["systolic"], []), (["weight DESC"], []), (["doctor DESC"], []), (["time"], []),
              (["method", "systolic DESC"], [])],
    "covered": [(["systolic DESC", "time"], ["diastolic", "weight", "doctor"]),
                (["id_number"], ["name", "time"]), (["name", "weight"], ["systolic"]),
                (["hospital", "method", "weight"], ["systolic"])],
    "global": [(["systolic"], ["weight"]), (["doctor"], []), (["name"], []), (["weight"], [])],
    "functional": [([PULSE], []), (["method", PULSE + " DESC"], ["weight"])],
}
COLUMNS = ["id", "item", "id_number", "name", "hospital", "time", "method", "systolic",
           "diastolic", "weight", "doctor"]
OPERATORS = {"": "= ?", ".gt": "> ?", ".gte": ">= ?", ".lt": "< ?", ".lte": "<= ?"}


def create(client, name, columns, include=(), kind="local", **options):
    definition = {"name": name, "columns": columns, "include": include, "kind": kind}
    return client.post("/v1/indexes", definition, **options).expect(201, 202)


def create_kind(client, kind, **options):
    for number, (columns, include) in enumerate(INDEX_KINDS[kind]):
        create(client, f"{kind}_{number}", columns, include,
               "global" if kind == "global" else "local", **options)


def wait_for_builds(client):
    wait_until(lambda: all(index["state"] == "ready"
                           for index in client.get("/v1/indexes").json["indexes"]))


class Mirror:
    """Makes random changes to a server and to a plain SQLite table, and asks both."""

    def __init__(self, client, seed):
        self.client = client
        self.random = random.Random(seed)
        self.records = {}
        self.indexes_used = set()
        self.table = sqlite3.connect(":memory:")
        self.table.execute(f"CREATE TABLE r ({', '.join(COLUMNS)}, "
                           "pulse_pressure AS (CASE item WHEN 'bp_reading' THEN NULL "
                           "ELSE systolic - diastolic END), PRIMARY KEY (id))")

    def value(self, column):
        pick = self.random.choice
        return {"id_number": id_number(pick(range(40))), "name": pick(NAMES),
                "hospital": pick(HOSPITALS), "method": pick(["1", "2", "3", None]),
                "time": str(date(2024, 1, 1) + timedelta(pick(range(12)))),
                "systolic": pick(range(130, 150)), "diastolic": pick(range(80, 90)),
                "weight": pick([60, 60.5, 70.1, 82, None]), "doctor": pick(DOCTORS),
                "pulse_pressure": pick(range(45, 65))}[column]

    def record(self):
        record = {column: self.value(column) for column in COLUMNS[2:]}
        if self.random.random() < 0.2:
            record.update(item="bp_reading", method=None, weight=None, doctor=None)
        elif self.random.random() < 0.1:
            record.update(systolic=None, diastolic=None)
        return {name: value for name, value in record.items() if value is not None}

    def remember(self, result, record):
        self.records[result["id"]] = result["version"]
        row = {"item": "hypertension_followup", **record, "id": result["id"]}
        self.table.execute(f"REPLACE INTO r VALUES ({', '.join('?' * len(COLUMNS))})",
                           [row.get(column) for column in COLUMNS])

    def change(self, count):
        for on_conflict in ["keep", "correct"]:
            records = [self.record() for _ in range(count // 2)]
            reply = self.client.post("/v1/records/batch", records, on_conflict=on_conflict,
                                     reason="measured again").expect(200)
            for record, result in zip(records, reply["results"]):
                if result["status"] in ("created", "corrected"):
                    self.remember(result, record)
        for voided in self.random.sample(sorted(self.records), count // 30):
            self.client.delete(f"/v1/records/{voided}", reason="a mistake",
                               headers={"If-Match": f'"{self.records.pop(voided)}"'}).expect(200)
            self.table.execute("DELETE FROM r WHERE id = ?", [voided])

    def condition(self, column):
        """A filter's name and value, and the same in SQL with its parameters."""
        value, other = self.value(column), self.value(column)
        if value is None:
            return f"{column}.blank", "true", f"{column} IS NULL", []
        if other is not None and self.random.random() < 0.25:
            return f"{column}.in", f"{value},{other}", f"{column} IN (?, ?)", [value, other]
        if column in ("name", "doctor") and self.random.random() < 0.3:
            part = value[self.random.randrange(len(value)):][:self.random.randint(1, 3)]
            return f"{column}.contains", part, f"instr({column}, ?)", [part]
        suffix = "" if column in ("id_number", "name", "hospital") else \
            self.random.choice(list(OPERATORS))
        return column + suffix, value, f"{column} {OPERATORS[suffix]}", [value]

    def ask(self, columns):
        pick = self.random.choice
        params, where, values = {}, ["1"], []
        for _ in range(pick([0, 1, 1, 2, 2, 3])):
            name, value, sql, bound = self.condition(pick(columns))
            if name not in params:
                params[name] = value
                where.append(sql)
                values += bound
        if self.random.random() < 0.5:
            params["item"] = "hypertension_followup"
            where.append("item = 'hypertension_followup'")

        sort = [(column, pick(["", "-"])) for column in self.random.sample(
            [column for column in columns if column != "time"], pick([0, 0, 1, 1, 2]))]
        order = [f"{column} {'DESC' if sign else 'ASC'} NULLS LAST" for column, sign in sort]
        oldest_first = self.random.random() < 0.3
        order += ["time ASC", "id DESC"] if oldest_first else ["time DESC", "id ASC"]
        params["sort"] = ",".join([sign + column for column, sign in sort]
                                  + ["time" if oldest_first else "-time"])
        shown = self.random.sample(columns, pick([1, 2, len(columns)]))
        params["fields"] = ",".join(shown)
        wanted = self.table.execute(f"SELECT id, {', '.join(shown)} FROM r WHERE "
                                    f"{' AND '.join(where)} ORDER BY {', '.join(order)}",
                                    values).fetchall()

        limit = max(len(wanted) // pick([1, 3, 7]), 1)
        got = self.client.rows("/v1/records", params=params, limit=limit)
        assert [(row["id"], *map(row.get, shown)) for row in got] == wanted, params
        page = self.client.get("/v1/records", params=params, offset=limit, limit=2, total=True,
                               explain=True).expect(200)
        assert (page["records"], page["total"]) == (got[limit:limit + 2], len(wanted)), params
        assert not (page["plan"]["covered"] and page["plan"]["records_read"])
        self.indexes_used.update(page["plan"]["indexes"])

        # A patient passes a filter on the name by any spelling, which the table does not keep.
        filters = {name: params[name] for name in params.keys() - {"sort", "fields"}}
        if not any(name.startswith("name") for name in filters):
            patients = self.client.rows("/v1/patients", "patients", params=filters, limit=15)
            assert sorted((row["id_number"],) for row in patients) == self.table.execute(
                f"SELECT DISTINCT id_number FROM r WHERE {' AND '.join(where)} ORDER BY 1",
                values).fetchall(), filters

    def ask_many(self, count, kind):
        columns = COLUMNS[2:] + ["pulse_pressure"] * (kind == "functional")
        for _ in range(count):
            self.ask(columns)


@pytest.mark.threads
@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_every_kind_of_index_answers_as_sqlite_does(server, admin, kind):
    mirror = Mirror(admin, kind)
    mirror.change(400)
    create_kind(admin, kind, wait=False)
    mirror.change(100)
    mirror.ask_many(5, kind)
    server.kill()
    server.start()
    mirror.change(100)
    mirror.ask_many(5, kind)
    wait_for_builds(admin)
    mirror.change(100)
    mirror.ask_many(40, kind)
    server.restart()
    mirror.ask_many(40, kind)
    assert kind == "none" or any(name.startswith(kind) for name in mirror.indexes_used)
    assert admin.post("/v1/check").json["problems"] == []


@pytest.mark.parametrize("kind", ["local", "global"])
def test_a_build_goes_on_after_a_crash(start_server, kind):
    server = start_server("--shards", 64)
    admin = server.client()
    admin.create_all(visits(6000, 600))
    assert create(admin, "by_systolic", ["systolic"], kind=kind, wait=False)["state"] == "building"
    server.kill()
    server.start()
    admin.create(visit(systolic=170))
    assert admin.get("/v1/records", systolic=170, total=True).json["total"] == 99
    wait_for_builds(admin)
    page = admin.get("/v1/records", systolic=170, total=True, explain=True).json
    assert (page["total"], page["plan"]["indexes"]) == (99, ["by_systolic"])
    assert admin.post("/v1/check").json["problems"] == []


def correct_during_rebuilds(server, admin, records, rebuilds):
    builder = server.client()
    with ThreadPoolExecutor(1) as pool:
        for _ in range(rebuilds):
            building = pool.submit(builder.post, "/v1/indexes/by_systolic/rebuild")
            while records and not building.done():
                admin.post("/v1/records", {**records.pop(), "systolic": 201}, on_conflict="correct",
                           reason="measured again").expect(200)
            building.result().expect(200)
            assert admin.post("/v1/check").json["problems"] == []


@pytest.mark.threads
def test_a_global_build_keeps_no_entry_that_was_corrected_meanwhile(server, admin):
    records = visits(6000, 600)
    admin.create_all(records)
    create(admin, "by_systolic", ["systolic"], kind="global")
    correct_during_rebuilds(server, admin, records, 3)


def test_a_large_shard_is_indexed_whole_beside_corrections(start_server):
    server = start_server("--shards", 1, "--no-balancer")
    admin = server.client()
    records = visits(3000, 3000)
    admin.create_all(records)
    for year in range(1981, 1985):
        rows = "".join(f"{id_number(n)},{HOSPITAL},{year}-{1 + turn % 12}-{1 + turn // 12},"
                       f"{120 + (n + turn) % 50}\n" for n in range(3000) for turn in range(51))
        admin.post("/v1/records/batch", body=f"id_number,hospital,time,systolic\n{rows}",
                   content_type="text/csv", headers={"Prefer": "return=minimal"}).expect(200)
    assert admin.get("/v1/records", total=True).json["total"] == 615_000
    create(admin, "by_systolic", ["systolic"])
    correct_during_rebuilds(server, admin, records, 1)


@pytest.fixture(scope="module")
def indexed(start_module_server):
    client = start_module_server().client()
    client.create_all([{**record, "weight": 50 + n % 13, "heart_rate": 60 + n % 11}
                       for n, record in enumerate(visits(3000, 300))])
    create(client, "by_id", ["id_number"], ["name", "time"])
    create(client, "by_pulse", [PULSE])
    create(client, "by_weight", ["weight"], ["bmi"], "global")
    create(client, "by_rate", ["heart_rate DESC"])
    return client


@pytest.mark.parametrize("query, indexes, records_read", [
    (f"hospital={HOSPITAL}&from=2015-01-03&fields=time,systolic,diastolic", ["hospital_time"], 0),
    (f"hospital={HOSPITAL}&systolic.gte=165", ["hospital_time"], 20),
    (f"id_number={id_number(5)}&fields=name,time", ["by_id"], 0),
    ("pulse_pressure.gte=100&fields=pulse_pressure,systolic", ["by_pulse"], 0),
    ("weight=55&fields=bmi&total=true", ["by_weight"], 0),
    ("sort=-heart_rate", ["by_rate"], 20),
    ("heart_rate=61&weight=55&sort=method&limit=1000", ["by_rate", "by_weight"], 21),
    ("sort=method", [], 3000),
])
def test_a_plan_reads_no_more_than_it_must(indexed, query, indexes, records_read):
    page = indexed.get(f"/v1/records?{query}", explain=True).expect(200)
    plan = page["plan"]
    assert page["records"]
    if IN_CLUSTER and records_read == 20:  # each node reads up to a page, and one to see more
        assert plan["indexes"] == indexes and 20 <= plan["records_read"] <= 3 * 21
    elif IN_CLUSTER and not indexes:  # a node with few records may prefer an index to a scan
        assert plan["records_read"] == records_read
    else:
        assert (sorted(plan["indexes"]), plan["records_read"]) == (indexes, records_read)
    assert plan["covered"] == (records_read == 0)


def test_a_wrong_guess_changes_the_plan_within_a_page(admin):
    """Notes are sealed, so the planner cannot know that so few records have this one."""
    records = visits(3000, 300)
    for record in records[:3] + records[-3:]:
        record["referral_reason"] = "胸闷"
    ids = [result["id"] for result in admin.create_all(records)]
    page = admin.get("/v1/records", hospital=HOSPITAL, referral_reason="胸闷", explain=True).json
    assert [row["id"] for row in page["records"]] == sorted(ids[-3:]) + sorted(ids[:3])
    steps = page["plan"]["method"].split(", ")
    assert (steps[0], steps[-1]) == ("index in order", "sort")
    assert IN_CLUSTER or steps[1:-1] == ["scan"]


@pytest.mark.parametrize("definition, status, named", [
    ({"name": "by_id"}, 409, "already"), ({"name": "hospital_time"}, 409, "already"),
    ({"name": "Bad name"}, 400, "name"), ({"columns": []}, 400, "columns"),
    ({"columns": ["wieght"]}, 400, "weight"), ({"columns": [7]}, 400, "column 1"),
    ({"columns": ["referral_reason"]}, 400, "sealed"), ({"include": ["extra"]}, 400, "sealed"),
    ({"columns": ["symptoms"]}, 400, "symptoms"), ({"columns": ["bmi", "bmi"]}, 400, "twice"),
    ({"columns": ["systolic - diastolic"]}, 400, "AS"), ({"item": "nothing"}, 400, "item"),
    ({"columns": ["birth_date + 0 AS born"]}, 400, "numbers"), ({"kind": "other"}, 400, "kind"),
    ({"columns": ["weight * 2 AS height"]}, 400, "height"),
    ({"columns": ["weight * 2 AS pulse_pressure"]}, 422, "another"),
    ({"columns": ["(" * 5000 + "1"]}, 400, "nested"),
])
def test_a_faulty_definition_is_refused(indexed, definition, status, named):
    reply = indexed.post("/v1/indexes", {"name": "new", "columns": ["bmi"], **definition})
    assert reply.status == status and named in reply.text


def test_an_expression_is_a_column_while_its_index_lasts(admin):
    admin.create_all([visit(0, weight=70.5), visit(1, weight=60, systolic=105), visit(2),
                      reading(3)])
    create(admin, "odd", ["-(weight * 0.5) / (systolic - diastolic - 10) AS odd"])
    rows = admin.rows("/v1/records", sort="odd", fields="odd,systolic")
    assert [row.get("odd") for row in rows] == [-0.7833, None, None, None]
    admin.delete("/v1/indexes/odd").expect(200)
    admin.get("/v1/records", sort="odd").expect(400)
    admin.delete("/v1/indexes/odd").expect(404)
    admin.delete("/v1/indexes/hospital_time").expect(409)


def test_the_index_commands(suifang, server, admin):
    admin.create_all(visits(50, 5))
    server.stop()
    entries = suifang("check", "--json").json["index_entries"]
    suifang("index", "create", "mine", "method,systolic DESC", "--include", "bmi,name", "--global")
    assert suifang("index", "rebuild", "mine", "--json").json == {
        "name": "mine", "item": "hypertension_followup", "kind": "global", "state": "ready",
        "columns": ["method", "systolic DESC"], "include": ["bmi", "name"], "progress": 100}
    assert "mine" in suifang("index", "list").stdout
    assert suifang("check", "--json").json["index_entries"] == entries + 50
    suifang("index", "drop", "mine")
    assert "mine" not in suifang("index", "list").stdout
    suifang("index", "drop", "mine", status=1)
