"""The audit trail: every interface leaves an entry, and none holds an identity."""
import json
import shutil

import pytest

from support import HOSPITAL, PATIENT, Program, csv_of, id_number, visit, visits, wait_until
from support.disk import UNLIMITED, Disk, copy_store
from support.importing import exported, import_rows, undo
from support.records import OTHER_HOSPITAL
from test_secrecy import IDENTITY, NOTE, REFUSED, assert_folder_is_private, leaks


def trail(admin, **search):
    return admin.rows("/v1/audit", "entries", **search)


def token_of(client):
    return client.get("/v1/tokens/self").expect(200)["id"]


def gist(entries):
    return [(entry["action"], entry.get("route"), entry.get("status"), entry["records"])
            for entry in reversed(entries)]


def test_one_patients_trail_through_every_interface(server, admin, clinic, analyst, suifang):
    stored = clinic.create(visit())
    admin.create(visit(7))
    clinic.post("/v1/records", visit(systolic=170)).expect(409)
    clinic.history(PATIENT)
    clinic.get(f"/v1/records/{stored['id']}/versions").expect(200)
    analyst.post("/v1/sql", {"sql": "SELECT systolic FROM hypertension_followup"}).expect(200)
    analyst.get(f"/v1/patients/{PATIENT}/records").expect(403)
    analyst.get("/v1/stats", group_by="hospital").expect(200)
    clinic.get("/v1/reports/overdue", as_of="2024-09-01").expect(200)
    admin.post("/v1/sql", {"sql": "INSERT INTO bp_reading (id_number, hospital, time, systolic, "
                                  "diastolic) VALUES (?, ?, '2024-04-01', 130, 80)",
                           "params": [PATIENT, HOSPITAL]}).expect(200)
    suifang("history", PATIENT)
    server.stop()
    suifang("history", PATIENT, "--limit", 1)
    server.start()

    entries = trail(admin, patient=PATIENT)
    history = "GET /v1/patients/{patient}/records"
    assert gist(entries) == [
        ("write", "POST /v1/records", None, 1), ("write", "POST /v1/records", 409, 0),
        ("read", history, None, 1), ("read", "GET /v1/records/{id}/versions", None, 1),
        ("read", "POST /v1/sql", None, 2), ("refused", history, 403, 0),
        ("read", "GET /v1/reports/overdue", None, 2), ("write", "POST /v1/sql", None, 1),
        ("read", history, None, 2), ("read", history, None, 1)]
    assert all(stored["patient"] in entry["patients"] for entry in entries)
    assert [entry["author"] for entry in entries[:2]] == ["local", "local"]
    assert len(trail(admin, patient=stored["patient"], token=token_of(clinic))) == 5
    assert trail(admin, patient=PATIENT, limit=3) == entries
    assert trail(admin, patient=PATIENT, params={"from": entries[1]["time"]}) == entries[:2]
    assert trail(admin, to="2020") == []
    page = admin.get("/v1/audit", patient=PATIENT, offset=2, limit=2, total=True).expect(200)
    assert (page["entries"], page["total"]) == (entries[2:4], 10)


def test_fhir_attachments_and_the_console(admin, clinic, anonymous):
    handle = clinic.post("/fhir/Patient", {
        "resourceType": "Patient",
        "identifier": [{"system": "urn:oid:2.16.156.10011.1.3", "value": PATIENT}]}
    ).expect(201)["id"]
    clinic.get(f"/fhir/Patient/{handle}").expect(200)
    file = clinic.post("/v1/attachments", body=b"a scan", id_number=PATIENT).expect(201)
    assert clinic.get(f"/v1/attachments/{file['id']}").body == b"a scan"
    clinic.post("/v1/patients/search", {"id_number": PATIENT}).expect(200)
    assert clinic.get("/fhir/$export").status == 200
    assert [row[:2] for row in gist(trail(admin, patient=PATIENT))] == [
        ("write", "POST /fhir/Patient"), ("read", "POST /fhir/Patient"),
        ("read", "GET /fhir/Patient/{id}"),
        ("write", "POST /v1/attachments"), ("read", "GET /v1/attachments/{id}"),
        ("read", "POST /v1/patients/search"), ("export", "GET /fhir/$export")]
    anonymous.post("/sign-in", {"code": "stale"}).expect(401)
    assert gist(trail(admin, token="none")) == [("refused", "POST /sign-in", 401, 0)]


def test_a_page_names_only_those_it_showed_and_shared_history_is_marked(server, admin):
    enrolment = {"item": "care_event", "event": "enrolled", "id_number": id_number(0),
                 "hospital": HOSPITAL, "time": "2014-01-01"}
    admin.create_all([*visits(9, 9), enrolment, visit(0, "2014-01-01", hospital=OTHER_HOSPITAL)])
    sharing = server.client("clinic", shared_history=True)
    shown = sharing.get("/v1/records", hospital=HOSPITAL, limit=4, offset=2).expect(200)["records"]
    sharing.history(id_number(0))
    sharing.history(id_number(1))
    own, shared, page = trail(admin, token=token_of(sharing), action="read")[1:]
    assert page["patients"] == sorted(row["patient"] for row in shown)
    assert shared["shared_history"] and "shared_history" not in own


def test_a_long_batch_of_few_patients_names_them_all(admin):
    reply = admin.post("/v1/records/batch", visits(1500, 60)).expect(200)
    entries = [entry for entry in trail(admin, action="write") if entry["records"]]
    assert sum(entry["records"] for entry in entries) == 1500
    assert ({patient for entry in entries for patient in entry["patients"]}
            == {result["patient"] for result in reply["results"]})


def test_bulk_work_is_counted_and_found_from_any_patient(admin):
    imported = import_rows(admin, visits(3000, 1500))
    assert len(exported(admin)) == 3000
    admin.get("/v1/stats", group_by="name").expect(200)
    undo(admin, imported)
    entries = trail(admin, patient=id_number(5))
    assert all(entry["bulk"] and not entry["patients"] for entry in entries)
    counts = {}
    for entry in entries:
        key = entry["action"], entry.get("import")
        counts[key] = counts.get(key, 0) + entry["records"]
    assert counts == {("import", 1): 3000, ("export", None): 3000, ("read", None): 0,
                      ("undo", 1): 3000}
    assert trail(admin, patient=id_number(5), bulk=False) == []


def test_a_flood_of_refusals_is_counted_and_hides_no_other(admin, anonymous, clinic):
    for _ in range(500):
        anonymous.get("/v1/records").expect(401)
    number = token_of(clinic)
    clinic.get("/v1/audit").expect(403)
    admin.delete(f"/v1/tokens/{number}").expect(200)
    clinic.get("/v1/records").expect(401)
    flood = trail(admin, token="none")
    tallies = [entry["requests"] for entry in flood if "requests" in entry]
    assert (len(flood) - len(tallies), sum(tallies)) == (200, 300)
    assert len(tallies) < 100  # in a cluster, one for each half second
    assert [entry["status"] for entry in trail(admin, token=number, action="refused")] == [401, 403]


@pytest.mark.parametrize("search", [{"token": "x"}, {"action": "x"}, {"to": "x"}, {"cursor": "x"}])
def test_a_bad_search_is_refused(admin, search):
    assert admin.get("/v1/audit", **search).expect(400)["errors"][0]["field"] in search


def test_invariant_7(server, admin, anonymous, analyst):
    admin.create(visit(**IDENTITY), reason=NOTE)
    admin.post("/v1/imports", body=csv_of([visit(**IDENTITY)]), name=NOTE, hold=True).expect(201)
    admin.get("/v1/patients", **IDENTITY).expect(200)
    admin.get(f"/v1/patients/{REFUSED}").expect(404)
    admin.get(f"/v1/records/{PATIENT}").expect(404)
    anonymous.get(f"/v1/patients/{PATIENT}/records").expect(401)
    analyst.get("/v1/records", name=IDENTITY["name"]).expect(403)
    admin.post("/v1/sql", {"sql": f"SELECT '{NOTE}' FROM patients WHERE id_number = '{PATIENT}'"}
               ).expect(200)
    admin.put(f"/v1/patients/{PATIENT}/restriction", reason=NOTE).expect(200)
    assert len(trail(admin, patient=PATIENT)) == 5
    assert not leaks(json.dumps(trail(admin), ensure_ascii=False).encode())
    assert_folder_is_private(server.data)
    server.stop()
    assert_folder_is_private(server.data)


def actions_after_power_cut(disk, image):
    program = Program(disk.cut_power(image) / "data")
    entries = program("audit", "--patient", PATIENT, "--json").json["entries"]
    assert program("check", "--json").json["ok"]
    return [entry["action"] for entry in entries]


def test_entries_outlast_a_power_cut_and_wait_out_a_full_disk(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    server = start_server("--shards", 1, data=disk.data, env=disk.env)
    admin = server.client()
    admin.create(visit())
    assert actions_after_power_cut(disk, tmp_path / "image") == ["write"]
    admin.history(PATIENT)
    wait_until(lambda: actions_after_power_cut(disk, tmp_path / "image") == ["read", "write"])

    server.stop()
    disk.control.room_bytes = 0
    server.start()
    assert len(admin.history(PATIENT)) == 1
    admin.post("/v1/records", visit(time="2024-04-01")).expect(507)
    assert admin.post("/v1/backup", {"passphrase": "correct horse battery staple"}).status == 200
    disk.control.room_bytes = UNLIMITED
    assert [(entry["action"], entry.get("status")) for entry in trail(admin, patient=PATIENT)[:3]] \
        == [("export", None), ("write", 507), ("read", None)]


def test_a_kept_head_shows_that_the_folder_was_put_back(suifang, tmp_path):
    first = suifang("check", "--json").json["audit_head"]
    earlier = copy_store(suifang.data, tmp_path / "earlier")
    suifang("history", PATIENT)
    second = suifang("check", "--audit-head", first, "--json").json["audit_head"]
    suifang("check", "--audit-head", second)
    shutil.rmtree(suifang.data)
    earlier.rename(suifang.data)
    assert "does not hold the head" in suifang("check", "--audit-head", second, status=1).stdout
