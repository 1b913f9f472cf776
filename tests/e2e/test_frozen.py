"""A store and a backup that version 1.0.0 made, which every later one must open whole."""
import json
import tarfile

import freeze_joins as joins
import pytest
from freeze import (CORRECTED, ERASED, FHIR, JOINED, JOURNALLED, MERGED, MONITORED, RESTRICTED,
                    UNDONE, VOIDED)
from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, Server, reading, visit
from support.frozen import ARCHIVE, MACHINE, PASSPHRASE, ask, audit_trail
from support.importing import amend, exported

TYPED = ["doctor", "medications", "insulin", "referral_to", "referral_department", "device",
         "media_type", "uploader"]


def narrowed(found, expected):
    """`found`, less the members that a later version has added to its objects."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {name: narrowed(found[name], expected[name]) for name in found if name in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(narrowed, found, expected))
    return found


@pytest.fixture
def expected(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.fixture(params=["store", "backup"])
def thawed(request, expected, suifang, tmp_path):
    if request.param == "backup":
        suifang("restore", tmp_path / "backup", env=PASSPHRASE)
        suifang("token", "resume")
        # Or the server would make a token, which the answers do not list.
        (suifang.data / "admin.token").write_text(expected["tokens"]["admin"])
    elif expected["machine"] == MACHINE:
        (tmp_path / "store").rename(suifang.data)
    else:
        pytest.skip(f"its LMDB files are for another machine: {expected['machine']}")
    server = Server(suifang.data, tmp_path / "log").start()
    yield server
    server.close()


def keep_first_name(answer):
    """1.0.0 let a later record, or a merged identity's, rename PATIENT."""
    if not isinstance(answer, dict):
        return
    if answer.get("id_number") == PATIENT and "status" in answer and "name" in answer:
        answer["name"] = visit()["name"]
    if answer.get("columns", [])[:1] == ["patient"] and "name" in answer["columns"]:
        for row in answer["rows"]:
            if PATIENT in row:
                row[answer["columns"].index("name")] = visit()["name"]


def assert_same_answers(clients, expected):
    for asked in expected["answers"]:
        answer = ask(clients[asked["token"]], asked["path"], asked["body"])
        if asked["token"] == "analyst":  # 1.0.0 gave it typed texts too
            for record in asked["answer"]["json"]["records"]:
                for name in TYPED:
                    record.pop(name, None)
        keep_first_name(asked["answer"].get("json"))
        assert narrowed(answer, asked["answer"]) == asked["answer"], asked["path"]
    trail = audit_trail(clients["admin"])[:len(expected["audit"])]
    assert narrowed(trail, expected["audit"]) == expected["audit"]


def assert_as_it_was_sent(admin):
    """These do not rest on what the program answered when it was frozen."""
    def pressures(patient):
        return [row["systolic"] for row in admin.history(patient)]

    assert [pressures(patient) for patient in (CORRECTED, VOIDED, UNDONE, ERASED, RESTRICTED)] \
        == [[160], [], [], [], []]
    assert pressures(MONITORED) == [110 + n % 61 for n in reversed(range(3000))]
    assert [row.get("weight") for row in admin.history(JOURNALLED)] == [None, 84.1]
    assert [row["hospital"] for row in admin.history(JOINED)] == [HOSPITAL]
    assert {row["id_number"] for row in admin.history(MERGED)} == {PATIENT}
    assert len({row["item"] for row in admin.rows("/v1/records", fields="item")}) == 6


def assert_takes_writes(clients, suifang):
    admin = clients["admin"]
    assert admin.post("/v1/records", visit(VOIDED)).expect(200)["status"] == "duplicate"
    for patient in (ERASED, RESTRICTED):
        assert admin.post("/v1/records", visit(patient)).status == 422
    admin.create(visit(UNDONE, weight=99))
    admin.create(reading(MONITORED))
    clients["device"].post("/v1/devices/readings", {
        "systolic": 131, "diastolic": 81, "time": "2024-07-01T07:00:00", "user": 1}).expect(201)
    admin.post("/fhir/Observation", {
        "resourceType": "Observation", "status": "final", "effectiveDateTime": "2024-07-01",
        "subject": {"reference": "Patient/theirs-1"},
        "valueQuantity": {"value": 70, "code": "/min"},
        "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]}},
        hospital=HOSPITAL).expect(201)
    suifang("merge", "undo", MERGED, "--reason", "they are twins")
    suifang("hospital", "unjoin", "城关医院")
    suifang("restrict", "lift", RESTRICTED, "--reason", "request withdrawn")
    suifang("imports", "undo", 1)


def test_it_opens_whole_and_goes_on(thawed, expected, suifang):
    clients = {name: thawed.connect(secret) for name, secret in expected["tokens"].items()}
    admin = clients["admin"]
    assert_same_answers(clients, expected)
    assert_as_it_was_sent(admin)
    suifang("check", "--audit-head", expected["audit_head"])

    assert_takes_writes(clients, suifang)
    thawed.restart()
    suifang("check", "--audit-head", expected["audit_head"])
    for patient in (UNDONE, MERGED, RESTRICTED, FHIR):
        assert len(admin.history(patient)) == 1
    assert [row["hospital"] for row in admin.history(JOINED)] == ["城关医院"]
    assert admin.rows("/v1/records", item="hypertension_followup", to="2023") == []


@pytest.mark.parametrize("finishes", [False, True])
def test_joins_that_gave_records_new_keys_can_be_undone(finishes, suifang, start_server):
    def held(hospital):
        return sorted((row["id_number"], row["time"], row["systolic"])
                      for row in exported(admin, hospital=hospital))

    suifang("restore", joins.BACKUP, env=PASSPHRASE)
    server = start_server(data=suifang.data)
    admin = server.client()
    assert len(held(OTHER_HOSPITAL)) == 256 + 41 and len(held(HOSPITAL)) == 7
    if finishes:
        suifang("hospital", "join", joins.STOPPED, OTHER_HOSPITAL)
    suifang("hospital", "unjoin", joins.STOPPED)
    assert (len(held(OTHER_HOSPITAL)), len(held(joins.STOPPED))) == (256, 41)

    [plain], [later] = admin.history(joins.PLAIN), admin.history(joins.LATER)
    amend(admin, later, joins.SENT[6] | {"time": "2024-05-01", "hospital": HOSPITAL}).expect(200)
    assert admin.post("/v1/records/batch", joins.SENT).expect(200)["duplicate"] == len(joins.SENT)
    suifang("hospital", "unjoin", joins.FINISHED)
    server.restart()
    assert held(HOSPITAL) == [(joins.TWIN, "2024-03-05", 141), (joins.SURVIVOR, "2024-01-01", 150)]
    assert held(joins.FINISHED) == [
        (joins.PLAIN, "2024-03-05", 140), (joins.TWIN, "2024-03-05", 141),
        (joins.REDATED, "2024-04-01", 143), (joins.SURVIVOR, "2024-03-05", 144),
        (joins.SURVIVOR, "2024-04-01", 145), (joins.LATER, "2024-05-01", 146)]
    assert admin.get(f"/v1/records/{plain['id']}").expect(200)["hospital"] == joins.FINISHED
    again = joins.SENT + joins.SENT_AS_STOPPED
    assert admin.post("/v1/records/batch", again).expect(200)["duplicate"] == len(again)
    suifang("merge", "undo", joins.MERGED, "--reason", "two people")
    assert [row["hospital"] for row in admin.history(joins.MERGED)] == [joins.FINISHED]
    suifang("check")
