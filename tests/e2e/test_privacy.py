"""Restricting a patient, and erasing one down to the bytes."""
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import HOSPITAL, PATIENT, Program, csv_of, id_number, reading, visit, visits
from support.disk import UNLIMITED, Disk, sample
from support.importing import amend, exported, finished, import_rows
from support.records import OTHER_HOSPITAL
from support.traces import CATALOGUE, DRUG, holders, journalled, own_visits, traces_of

PATH = f"/v1/patients/{PATIENT}"


def assert_sound(admin):
    assert admin.post("/v1/check").expect(200)["problems"] == []


def add_indexes(suifang):
    suifang("sql", "CREATE INDEX by_pressure ON hypertension_followup (systolic)")
    suifang("sql", "CREATE GLOBAL INDEX by_day ON hypertension_followup (diastolic) "
                   "INCLUDE (medications)")


def answers(admin):
    reads = [("/v1/records", {"total": True, "limit": 1000}),
             ("/v1/records", {"systolic": 150, "total": True, "limit": 1000}),
             ("/v1/records", {"diastolic": 95, "fields": "diastolic", "limit": 1000}),
             ("/v1/records", {"hospital": HOSPITAL, "total": True, "limit": 1000}),
             (PATH + "/records", {}), ("/v1/attachments", {}), ("/v1/patients", {"total": True}),
             ("/v1/patients", {"name": "欧阳明珠"}), ("/v1/patients", {"phone": "19900001234"}),
             ("/v1/stats", {"measures": "count,patients"}),
             ("/v1/reports/national", {"year": 2000}),
             ("/v1/reports/overdue", {"as_of": "2015-06-01"}), ("/v1/export", {})]
    count = {"sql": "SELECT count(*) FROM hypertension_followup UNION ALL "
                    "SELECT count(*) FROM patients"}
    return [re.sub(r'"next":"[^"]*"', "", admin.get(path, **params).text)
            for path, params in reads] + \
        [admin.get(PATH).status, admin.post("/v1/sql", count).expect(200)]


def attach(admin):
    return admin.post("/v1/attachments", body=b"a scan", patient=PATIENT, hospital=HOSPITAL
                      ).expect(201)


def test_a_restricted_patient_is_as_if_never_stored_and_comes_back(server, admin, suifang):
    add_indexes(suifang)
    admin.create_all(visits(30, 10))
    without = answers(admin)
    stored = admin.create_all(own_visits(5))[0]
    file = attach(admin)
    before = answers(admin)
    assert all(a != b for a, b in zip(before, without))

    admin.put(PATH + "/restriction").expect(400)
    assert admin.put(PATH + "/restriction", reason="asked").expect(200)["records"] == 6
    admin.put(PATH + "/restriction", reason="again").expect(200)
    server.restart()
    assert answers(admin) == without
    for path in (f"/v1/records/{stored['id']}", f"/v1/records/{stored['id']}/versions",
                 f"/v1/attachments/{file['id']}"):
        admin.get(path).expect(404)
    admin.get(f"/fhir/Patient/{stored['patient']}").expect(404)
    assert stored["patient"] not in admin.get("/fhir/$export").text
    amend(admin, stored).expect(404)
    assert "restricted" in admin.post("/v1/records", visit()).expect(422)["detail"]
    admin.delete(PATH + "/erasure", reason="the wrong one").expect(404)
    [listed] = admin.get("/v1/withheld").expect(200)["patients"]
    assert (listed["patient"], listed["state"]) == (stored["patient"], "restricted")
    assert_sound(admin)

    admin.delete(PATH + "/restriction", reason="withdrawn").expect(200)
    assert answers(admin) == before
    assert admin.get("/v1/withheld").expect(200)["patients"] == []
    [listed] = admin.get("/v1/withheld", state="lifted").expect(200)["patients"]
    assert [event["reason"] for event in listed["events"]] == ["asked", "withdrawn"]
    assert_sound(admin)


def test_an_erased_patient_is_in_no_answer(server, admin, suifang):
    add_indexes(suifang)
    admin.create_all(visits(30, 10))
    without = answers(admin)
    device = server.client("device", name="欧阳's cuff")
    stored = admin.create_all(own_visits(5))
    amend(admin, stored[0], own_visits(1)[0] | {"systolic": 160}).expect(200)
    attach(admin)
    device.create(reading())

    assert admin.delete(PATH, reason="asked").expect(200)["state"] == "erased"
    assert answers(admin) == without
    device.post("/v1/records", reading()).expect(401)
    assert "欧阳" not in admin.get("/v1/tokens").text
    assert_sound(admin)


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_erased_bytes_are_in_no_file(start_server, data, suifang, codec):
    server = start_server("--shards", 1, "--no-balancer", data=data)
    admin = server.client()
    admin.put("/v1/compression/hypertension_followup", {"codec": codec}).expect(200)
    add_indexes(suifang)
    import_rows(admin, visits(8000, 800))
    without = answers(admin)

    server.restart()
    device = server.client("device", name="欧阳's cuff")
    token = [value[-12:] for key, value in journalled(data) if key[0] == CATALOGUE
             and len(value) > 200]
    stored = admin.create_all(own_visits(200))
    amend(admin, stored[0], own_visits(1)[0] | {"systolic": 160}).expect(200)
    amend(admin, stored[1]).expect(200)
    attach(admin)
    traces = traces_of(data, stored[0]["patient"]) | set(token)
    assert len(traces) > 200 and token
    admin.post("/v1/shards/compact").expect(200)
    assert [path.suffix for path in holders(data, traces)] == [".mdb"] * 3
    device.create(reading())

    reply = admin.delete(PATH, reason="asked").expect(200)
    assert (reply["state"], reply["records"]) == ("erased", 201)
    assert holders(data, traces) == set()
    assert not [path for path in (data / "attachments").rglob("*") if path.is_file()]
    assert answers(admin) == without
    assert_sound(admin)


def test_an_erased_patient_is_refused_until_that_is_lifted(server, admin, clinic, suifang):
    admin.delete(PATH, reason="asked").expect(404)
    handle = admin.create(visit())["patient"]
    cuff = server.client("device", patient=None, users={"1": id_number(1), "2": PATIENT})
    rejecting = import_rows(admin, [visit(systolic="abc"), visit(2)])
    held = admin.post("/v1/imports", body=csv_of([visit()]), hold=True).expect(201)
    clinic.delete(PATH, reason="asked").expect(403)
    admin.delete(PATH).expect(400)
    suifang("erase", PATIENT, status=2)
    assert suifang("erase", PATIENT, "--reason", "asked", "--json").json["records"] == 1
    assert admin.delete(PATH, reason="again").expect(200)["records"] == 0
    assert list(cuff.get("/v1/tokens/self").expect(200)["users"]) == ["1"]
    measured = {"systolic": 138, "diastolic": 88}
    cuff.post("/v1/devices/readings", {**measured, "user": 1}).expect(201)
    assert "unbound_user" in cuff.post("/v1/devices/readings", {**measured, "user": 2}).text
    admin.get(f"/v1/imports/{rejecting['import']}/rejects").expect(404)
    admin.post(f"/v1/imports/{held['import']}/run").expect(404)

    server.restart()
    assert "erased" in clinic.post("/v1/records", visit()).expect(422)["detail"]
    assert finished(admin, admin.post("/v1/imports", body=csv_of([visit()])))["rejected"] == 1
    admin.put(PATH + "/restriction", reason="too late").expect(404)
    assert handle in suifang("withheld", "--state", "erased").stdout
    entry = admin.rows("/v1/audit", "entries", patient=PATIENT, action="erase", token="local")[0]
    assert (entry["patients"], entry["records"]) == ([handle], 1)
    suifang("erase", "lift", PATIENT, "--reason", "consent")
    assert admin.history(PATIENT) == []
    assert clinic.create(visit())["version"] == 1
    assert_sound(admin)


def merge(admin, patient, into):
    admin.post(f"/v1/patients/{patient}/merge", {"into": into}, reason="one person").expect(200)


def test_erasing_reaches_merged_identities(server, admin):
    first, second = id_number(1), id_number(2)
    handles = [admin.create_all(own_visits(3, patient))[0]["patient"]
               for patient in (PATIENT, first, second)]
    merge(admin, second, first)
    merge(admin, first, PATIENT)
    traces = set().union(*(traces_of(server.data, handle) for handle in handles))
    reply = admin.delete(f"/v1/patients/{second}", reason="asked").expect(200)
    assert (reply["patient"], set(reply["merged"])) == (handles[0], set(handles[1:]))
    assert holders(server.data, traces) == set()
    assert admin.get("/v1/merges").expect(200)["merges"] == []
    admin.delete(f"/v1/patients/{first}/erasure", reason="consent").expect(200)
    assert admin.create(visit(first))["patient"] == handles[1]
    admin.post("/v1/records", visit(second)).expect(422)
    assert_sound(admin)


def test_erasing_reaches_what_was_left_under_other_patients(server, admin):
    misfiled = admin.create(own_visits(1, 1)[0])
    moved = amend(admin, misfiled, own_visits(1, 2)[0]).expect(200)
    handle = amend(admin, moved, own_visits(1)[0], reason="it is 欧阳明珠's").expect(200)["patient"]
    taken = amend(admin, admin.create(visit(hospital=OTHER_HOSPITAL)),
                  visit(3, symptoms_other="kept"), reason="not 欧阳明珠's").expect(200)
    admin.create(visit(4))
    merge(admin, PATIENT, id_number(4))
    admin.delete(PATH + "/merge", reason="two people").expect(200)
    others = [row for row in exported(admin) if row["patient"] != handle]

    admin.delete(PATH, reason="asked").expect(200)
    assert holders(server.data, {DRUG.encode()}) == set()
    assert exported(admin) == others and len(others) == 2
    for record in (misfiled, moved, taken):
        versions = admin.get(f"/v1/records/{record['id']}/versions")
        assert versions.status == 200 and handle not in versions.text and "欧阳" not in versions.text
    assert_sound(admin)


@pytest.mark.threads
def test_writes_and_reads_go_on_during_erasures(server, admin):
    admin.create_all(visits(400, 4))

    def erase(patient):
        return server.client().delete(f"/v1/patients/{id_number(patient)}", reason="asked")

    with ThreadPoolExecutor() as pool:
        erasures = [pool.submit(erase, patient) for patient in (0, 1, 1)]
        for n in range(100):
            admin.create(visit(100 + n))
            admin.post("/v1/records", visit(0, f"{1950 + n % 60}-01-02")).expect(200, 201, 422)
            assert len(admin.history(id_number(2))) == 100
    assert [erasure.result().status for erasure in erasures] == [200] * 3
    assert len(exported(admin)) == 300
    assert_sound(admin)


def test_an_erasure_that_is_cut_short_is_finished(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    server = start_server("--shards", 1, "--no-balancer", data=disk.data, env=disk.env)
    admin = server.client()
    traces = traces_of(disk.data, admin.create_all(own_visits(20))[0]["patient"])
    attach(admin)
    admin.create_all(visits(200, 20))
    start = disk.now
    disk.control.room_bytes = 0  # the journal has some left, but a rewrite has none
    assert "hidden" in admin.delete(PATH, reason="asked").expect(507)["hint"]
    assert admin.history(PATIENT) == []
    admin.delete(PATH + "/restriction", reason="no").expect(409)
    disk.control.room_bytes = UNLIMITED
    admin.delete(PATH, reason="asked").expect(200)
    assert holders(disk.data, traces) == set()

    moments = [moment for moment, call in disk.events(start) if call[0] == "sync"]
    for moment in sorted({*moments[:3], *sample(random.Random(1), moments, 6)}):
        program = Program(disk.cut_power(tmp_path / "image", moment) / "data")
        report = program("check", "--json").json
        listed = [row["state"] for row in program("withheld", "--json").json["patients"]]
        assert (listed, report["records"], report["attachments"]) in [([], 221, 1),
                                                                      (["erased"], 200, 0)]
        assert bool(holders(program.data, traces)) == (not listed)
    assert listed
