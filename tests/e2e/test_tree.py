"""The tree of hospitals: loading and editing it, and the scopes, names and figures that follow."""
import io
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import openpyxl
import pytest

from support import csv_of, id_number, reading, visit
from support.importing import counts, import_rows

COUNTY = """某县基层机构一览表
序号,乡镇,村,机构代码
1,城关镇,,T1
2,,东村,V11
3,,西村,V12
4,河东乡,,T2
5,,东村,V21
6,,南村,
合计,2,4,
填表人：张三
"""


def path_of(hospital):
    return f"/v1/hospitals/{quote(hospital, safe='')}"


def load(admin, sheet, **options):
    body = sheet.encode() if isinstance(sheet, str) else sheet
    return admin.post("/v1/hospitals/import", body=body, **options)


def parents(client, **options):
    hospitals = client.get("/v1/hospitals", **options).expect(200)["hospitals"]
    return {entry["hospital"]: entry.get("parent") for entry in hospitals}


def sql(client, text):
    return client.post("/v1/sql", {"sql": text}).expect(200)["rows"]


def stored_as(client, hospital, patient):
    made = client.create(visit(patient, hospital=hospital))
    return client.get(f"/v1/records/{made['id']}").expect(200)["hospital"]


@pytest.fixture
def county(admin):
    load(admin, COUNTY).expect(200)
    return admin


def test_sheets_as_clerks_keep_them(admin):
    tree = {"T1": None, "V11": "T1", "V12": "T1", "T2": None, "V21": "T2", "T2/南村": "T2"}
    preview = load(admin, COUNTY.encode("gb18030"), dry_run=True).expect(200)
    assert (preview["added"], preview["passed_over"], parents(admin)) == (6, 3, {})
    assert load(admin, COUNTY).expect(200) == {**preview, "dry_run": False}
    assert parents(admin) == tree

    book = openpyxl.Workbook()
    book.active.append(["说明"])
    page = book.create_sheet("机构")
    for row in (["名称", "上级机构"], ["东村", "城关镇"], ["西村"], ["南村", "T2"], ["河东乡", "无"]):
        page.append(row)
    page.merge_cells("B2:B3")
    book.save(file := io.BytesIO())
    for again, rows in ((COUNTY, 6), (file.getvalue(), 4), ("Township;Village\n河东乡;东村\n", 2)):
        report = load(admin, again).expect(200)
        assert (report["unchanged"], report["changes"]) == (rows, [])

    admin.post(path_of("南村") + "/join", {"into": "V21"}).expect(200)
    assert load(admin, COUNTY).expect(200)["unchanged"] == 6
    admin.delete(path_of("南村") + "/join").expect(200)

    report = load(admin, "code\tname\tparent\nG1\t一组\tV12\nV12\t西村\t河东乡\nT2\t河东乡\tC\n"
                         "C\t某县\t\n").expect(200)
    assert (report["added"], report["moved"]) == (2, 2)
    assert parents(admin) == {**tree, "G1": "V12", "V12": "T2", "T2": "C", "C": None}
    assert sql(admin, "SELECT code, name, parent, depth FROM hospitals WHERE hospital = 'G1'") \
        == [["G1", "一组", "V12", 3]]


def test_a_bad_sheet_stores_nothing_and_names_its_rows(county):
    before = parents(county)
    for rows, blamed in (("A,甲,\nA,乙,\nB,甲,\n,,T1\nC,丙,东村", [3, 4, 5, 6]),
                         ("A,甲,\nB,乙,nowhere\nV11,北村,T1\nC,西村,T1\nT2,河东乡,V21", [3, 4, 5, 6]),
                         ("A,甲,B\nB,乙,A", [2]),
                         ("\n".join(f"L{n},级{n},{f'L{n - 1}' if n else ''}" for n in range(9)),
                          [10])):
        problem = load(county, f"code,name,parent\n{rows}\n").expect(422)
        assert sorted(error["message"].split(":")[0] for error in problem["errors"]) \
            == [f"row {row}" for row in blamed], problem
    assert "headings" in load(county, "a,b\n1,2\n").expect(422)["hint"]
    chinese = load(county, "名称,上级\n北村,东村\n", headers={"Accept-Language": "zh"}).expect(422)
    assert "第 2 行" in chinese["errors"][0]["message"] and "多个机构" in str(chinese)
    assert parents(county) == before


def test_hospitals_that_records_brought_take_their_places(admin):
    admin.create_all([visit(n, hospital=name) for n, name in enumerate(["西村", "东村", "V21"])])
    load(admin, COUNTY).expect(200)
    found = parents(admin)
    assert (found["西村"], found["V21"], found["东村"], "V12" in found) == ("T1", "T2", None, False)
    # What records show still selects them, but is too doubtful to store more under.
    assert len(admin.rows("/v1/records", hospital="东村")) == 1
    admin.post("/v1/records", visit(5, hospital="东村")).expect(409)
    admin.post(path_of("东村") + "/join", {"into": "城关镇/东村"}).expect(200)
    assert len(admin.rows("/v1/records", under="城关镇")) == 2


def test_a_name_is_found_in_the_senders_scope_or_under_its_township(server, county):
    township = server.client("clinic", hospital="河东乡")
    refusal = county.post("/v1/records", visit(hospital="东村")).expect(409)["detail"]
    assert "城关镇/东村" in refusal and "河东乡/东村" in refusal
    county.get("/v1/records", hospital="东村").expect(400)
    county.post("/v1/tokens", {"role": "clinic", "hospital": "东村"}).expect(422)
    county.post("/v1/records", visit(hospital="城关镇/南村")).expect(409)
    assert [stored_as(county, name, 1) for name in ("城关镇/东村", "西村", "南村")] \
        == ["V11", "V12", "T2/南村"]
    assert stored_as(township, "东村", 2) == "V21"
    for elsewhere in "西村", "城关镇/东村", "V11", "无此村":
        township.post("/v1/records", visit(hospital=elsewhere)).expect(403)

    # A local identifier is one patient however its hospital is written.
    village = server.client("clinic", hospital="河东乡/东村")
    rows = [visit("0001", hospital="东村", id_type="99")]
    assert counts(import_rows(township, rows)) == (1, 0, 0, 0)
    assert counts(import_rows(village, [{**rows[0], "hospital": "V21"}])) == (0, 1, 0, 0)
    assert [len(client.get("/v1/imports").json["imports"]) for client in (township, village)] \
        == [2, 1]

    county.post("/v1/hospitals", {"code": "X", "name": "东村", "parent": "T1"}).expect(409)
    county.put(path_of("V11"), {"parent": "T2"}).expect(409)
    assert county.put(path_of("V11"), {"name": "新村"}).expect(200)["aliases"] == ["东村"]
    county.post("/v1/records", visit(3, hospital="东村")).expect(409)
    county.delete(path_of("V11") + "/aliases/" + quote("东村")).expect(200)
    assert stored_as(county, "东村", 3) == "V21"

    county.post("/v1/hospitals", {"code": "V22", "name": "河东乡", "parent": "T2"}).expect(200)
    assert [stored_as(township, name, 4) for name in (None, "河东乡/河东乡")] == ["T2", "V22"]


def test_an_unknown_hospital_is_an_error_that_tells_a_clinic_nothing(server, county):
    county.create(visit(hospital="V11"))
    township = server.client("clinic", hospital="T2")
    for path in ("/v1/records", f"/v1/patients/{id_number(0)}/records", "/v1/stats", "/v1/export",
                 "/v1/reports/national", "/v1/reports/overdue"):
        for name in "hospital", "under":
            assert name in county.get(path, **{name: "V99"}).expect(400)["detail"]
            answers = [township.get(path, **{name: text}).expect(400) for text in ("V99", "V11")]
            assert answers[0] == {**answers[1], "request_id": answers[0]["request_id"]}
    county.get("/v1/records", params={"hospital.in": "V11,V99"}).expect(400)
    assert len(county.rows("/v1/records", params={"hospital.in": "西村,城关镇/东村"})) == 1
    assert sql(county, "SELECT count(*) FROM hypertension_followup WHERE hospital = 'V99'") == [[0]]


def test_a_closed_hospital_keeps_its_records_and_takes_no_later_visit(server, county):
    village = server.client("clinic", hospital="V11")
    village.create(visit(1, "2024-03-05", hospital=None))
    assert county.put(path_of("V11"), {"closed": "2024-06-30"}).json["closed"] == "2024-06-30"
    county.put(path_of("V11"), {"closed": "soon"}).expect(422)
    late = visit(1, "2024-07-01", hospital="V11")
    assert "closed" in village.post("/v1/records", late).expect(409)["detail"]
    rows = [visit(1, "2024-06-30T23:00", hospital="V11"), late]
    assert counts(import_rows(village, rows)) == (1, 0, 0, 1)
    village.create(reading(1, "2024-08-01", hospital="V11"))
    village.create({"item": "care_event", "event": "moved_away", "id_number": id_number(1),
                    "time": "2024-08-01"})
    for year, listed in (2024, ["T1", "V11", "V12"]), (2025, ["T1", "V12"]):
        rows = county.get("/v1/reports/national", year=year, under="T1").json["rows"]
        assert [row["hospital"] for row in rows] == listed
    assert "closed" not in county.put(path_of("V11"), {"closed": False}).expect(200)
    village.create(late)


def test_no_edit_join_or_race_makes_a_cycle(server, county):
    county.put(path_of("T1"), {"parent": "T1"}).expect(409)
    county.put(path_of("T1"), {"parent": "V11"}).expect(409)
    county.put(path_of("T1"), {"parent": "nowhere"}).expect(422)
    county.post(path_of("T1") + "/join", {"into": "V11"}).expect(409)
    county.post(path_of("V11") + "/join", {"into": "T2"}).expect(200)
    county.post("/v1/hospitals", {"code": "G", "name": "一组", "parent": "V12"}).expect(200)
    county.post(path_of("V12") + "/join", {"into": "V21"}).expect(200)
    county.put(path_of("T1"), {"parent": "G"}).expect(200)
    county.delete(path_of("V12") + "/join").expect(409)

    clients = [server.client("admin") for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for turn in range(10):
            ring = [f"R{turn}-{n}" for n in range(3)]
            load(county, "code,name\n" + "".join(f"{code},{code}\n" for code in ring)).expect(200)
            replies = pool.map(
                lambda n: clients[n].put(path_of(ring[n]), {"parent": ring[n - 1]}), range(3))
            assert sorted(reply.status for reply in replies) == [200, 200, 409]


def test_commands(suifang, tmp_path):
    (file := tmp_path / "county.csv").write_text(COUNTY)
    assert "dry run" in suifang("hospital", "import", file, "--dry-run").stdout
    assert "6 added" in suifang("hospital", "import", file).stdout
    suifang("hospital", "add", "V13", "北村", "--parent", "城关镇")
    suifang("import", "-", stdin=csv_of([visit(1, hospital="北村"), visit(2, hospital="T1")]))
    assert "(Own patients)" in suifang("report", "national", "--year", "2024",
                                       "--under", "城关镇").stdout
    assert len(suifang("export", "--under", "T1").ndjson) == 2
    moved = suifang("hospital", "edit", "北村", "--top", "--closed", "2025", "--json").json
    assert ("parent" in moved, moved["closed"]) == (False, "2025-12-31")
    suifang("hospital", "edit", "北村", "--top", "--parent", "T1", status=2)
    assert "V13" not in suifang("hospital", "list", "--under", "T1").stdout
    file.write_text("name,parent\n一组,东村\n")
    assert "row 2" in suifang("hospital", "import", file, status=1).stderr


class Model:
    """Each hospital has one above it: the one that it was joined into, or else its parent."""

    def __init__(self, parent):
        self.parent, self.into = parent, {}

    def chain(self, code):
        while code:
            yield code
            code = self.into.get(code) or self.parent[code]

    def roots_above(self, code):
        return [at for at in self.chain(code) if at not in self.into]

    def root(self, code):
        return self.roots_above(code)[0]

    def covers(self, top, code):
        return not top or self.root(top) in self.chain(code)

    def branch(self, top, code):
        above = self.roots_above(code)
        return above[max(above.index(self.root(top)) - 1, 0)] if top else above[-1]


def check_reads(client, model, own, top, sent):
    def held(top):
        return [code for code in sent if model.covers(top, code)]

    shown = Counter(map(model.root, held(top)))
    under = top or "*"
    assert Counter(row["hospital"] for row in client.rows("/v1/records", under=under)) == shown
    lines = client.get("/v1/export", under=under).text.splitlines()
    assert Counter(json.loads(line)["hospital"] for line in lines) == shown
    overdue = client.rows("/v1/reports/overdue", "patients", under=under, as_of="2024-09-01")
    assert Counter(row["hospital"] for row in overdue) == shown

    branches = Counter(model.branch(top, code) for code in held(top))
    stats = client.get("/v1/stats", under=under, group_by="child").expect(200)["rows"]
    assert {row["child"]: row["count"] for row in stats} == branches
    report = client.get("/v1/reports/national", under=under, year=2024).expect(200)
    assert +Counter({row["hospital"]: row["managed"] for row in report["rows"]}) == branches
    assert report["total"]["managed"] == len(held(top))
    if top:
        assert {row["hospital"]: "own" in row for row in report["rows"]} == {
            model.branch(top, code): model.branch(top, code) == model.root(top)
            for code in model.parent if model.covers(top, code)}
        assert len(client.rows("/v1/records", hospital=top)) == shown[model.root(top)]

    visible = {code: (model.roots_above(code) + [None])[1] for code in model.parent
               if code not in model.into and model.covers(own, code)}
    assert parents(client) == dict(sql(client, "SELECT hospital, parent FROM hospitals")) == visible
    assert dict(sql(client, "SELECT code, count(*) FROM hypertension_followup "
                            "JOIN hospitals USING (hospital) GROUP BY code")) \
        == Counter(map(model.root, held(own)))


def test_every_route_follows_a_random_tree_through_moves_and_joins(server, admin):
    rng = random.Random(15)
    codes = [f"H{n}" for n in range(14)]
    model = Model({code: rng.choice([None] + codes[:n // 2]) for n, code in enumerate(codes)})
    rows = [f"{code},名{code},{parent or ''}\n" for code, parent in model.parent.items()]
    load(admin, "code,name,parent\n" + "".join(rng.sample(rows, len(rows)))).expect(200)
    sent = [rng.choice(codes) for _ in range(60)]
    admin.create_all([visit(n, hospital=code) for n, code in enumerate(sent)])
    clinics = {code: server.client("clinic", hospital=code) for code in codes[:6]}

    for _ in range(24):
        one, other = rng.sample([code for code in codes if code not in model.into], 2)
        is_cycle = model.covers(one, other)
        if rng.random() < 0.2:
            admin.post(path_of(one) + "/join", {"into": other}).expect(409 if is_cycle else 200)
            model.into.update({} if is_cycle else {one: other})
        else:
            other = rng.choice([other, other, None])
            is_cycle = other and is_cycle
            admin.put(path_of(one), {"parent": other}).expect(409 if is_cycle else 200)
            model.parent.update({} if is_cycle else {one: other})

        own, target = rng.choice(list(clinics)), rng.choice(codes)
        may_write = model.covers(own, target)
        clinics[own].post("/v1/records", visit(len(sent), hospital=target)) \
            .expect(201 if may_write else 403)
        sent += [target] * may_write
        check_reads(admin, model, None, rng.choice([None, *codes[:4]]), sent)
        check_reads(clinics[own], model, own,
                    rng.choice([own] + [code for code in codes if model.covers(own, code)]), sent)
