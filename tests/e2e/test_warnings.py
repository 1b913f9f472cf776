"""What a write tells its sender: superseded records, restoring them, and doubtful follow-ups."""
import json
import random

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, id_number, reading, visit
from support.importing import amend, counts, import_rows, undo

RECORDS, BATCH = "/v1/records", "/v1/records/batch"


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def restore(client, stored, version, **options):
    return client.post(f"{RECORDS}/{stored['id']}/restore", version=version,
                       **{"reason": "the first was right", **options})


def pressures(client):
    return [record["systolic"] for record in client.history(PATIENT)]


def event(name, time, patient=PATIENT, hospital=HOSPITAL):
    return {"item": "care_event", "id_number": patient, "hospital": hospital, "time": time,
            "event": name}


def write_sql(client, record, verb="INSERT"):
    columns = {name: value for name, value in record.items() if name != "item"}
    return client.post("/v1/sql", {
        "sql": f"{verb} INTO {record.get('item', 'hypertension_followup')} ({','.join(columns)}) "
               f"VALUES ({','.join('?' * len(columns))})", "params": list(columns.values())})


def observation(systolic, **more):
    def component(code, value):
        return {"code": {"coding": [{"system": "http://loinc.org", "code": code}]},
                "valueQuantity": {"value": value, "unit": "mmHg"}}

    return {"resourceType": "Observation", "status": "final",
            "code": {"coding": [{"system": "http://loinc.org", "code": "85354-9"}]},
            "effectiveDateTime": "2024-03-05T07:30:00+08:00",
            "component": [component("8480-6", systolic), component("8462-4", 88)], **more}


def bundle(resource):
    return {"resourceType": "Bundle", "type": "batch", "entry": [{"resource": resource}]}


WAYS = {
    "single": lambda client, record: codes(client.post(RECORDS, record).expect(200, 201)),
    "batch": lambda client, record: codes(client.post(BATCH, [record]).json["results"][0]),
    "import": lambda client, record: codes(import_rows(client, [record])),
    "preview": lambda client, record: codes(import_rows(client, [record], dry_run=True)),
    "sql": lambda client, record: codes(write_sql(client, record).expect(200)),
}


@pytest.mark.parametrize("replacement", [visit(systolic=135), None], ids=["corrected", "voided"])
def test_a_superseded_record_says_so_by_every_way_and_can_be_restored(clinic, replacement):
    first = visit(systolic=185, other_signs="水肿")
    stored = clinic.create(first)
    amend(clinic, stored, replacement).expect(200)
    shown = pressures(clinic)
    for way, write in WAYS.items():
        assert write(clinic, first) == ["superseded"], way
    for mode, expected in ((None, (0, 1, 0, 0)), ("correct", (0, 0, 0, 1))):
        for reply in (clinic.post(BATCH, [first], on_conflict=mode).expect(200),
                      import_rows(clinic, [first], on_conflict=mode)):
            assert counts(reply) == expected and reply["superseded"] == 1
    assert reply["problems"][0]["code"] == "superseded"
    result = clinic.post(BATCH, [first], on_conflict="correct").json["results"][0]
    assert result["errors"][0]["code"] == "superseded"
    problem = clinic.post(RECORDS, first, on_conflict="correct").expect(409)
    assert (problem["code"], problem["id"], problem["version"]) == ("superseded", stored["id"], 2)
    assert write_sql(clinic, first).expect(200)["superseded"] == 1
    assert write_sql(clinic, first, "UPSERT").expect(409)["code"] == "superseded"
    assert pressures(clinic) == shown

    restored = restore(clinic, stored, 1).expect(200)
    assert (restored["status"], restored["version"]) == ("corrected", 3) and restored["alert"]
    assert restore(clinic, stored, 1).expect(200) == {**restored, "status": "duplicate"}
    assert [(record["systolic"], record["other_signs"]) for record in clinic.history(PATIENT)] == \
        [(185, "水肿")]
    assert codes(clinic.post(RECORDS, first, on_conflict="correct").expect(200)) == []
    assert clinic.get(f"{RECORDS}/{stored['id']}/versions").json["versions"][2]["reason"] == \
        "the first was right"


def test_what_a_restore_refuses(server, clinic, suifang):
    stored = clinic.create(visit(systolic=160))
    amend(clinic, stored).expect(200)
    for version, status in ((None, 400), (0, 400), (2, 422), (3, 404)):
        restore(clinic, stored, version).expect(status)
    restore(clinic, stored, 1, reason=None).expect(400)
    for tag in ('"1"', "nonsense"):
        restore(clinic, stored, 1, headers={"If-Match": tag}).expect(412)
    restore(server.client("clinic", hospital=OTHER_HOSPITAL), stored, 1).expect(404)

    successor = clinic.create(visit(systolic=140))
    assert restore(clinic, stored, 1).expect(409)["id"] == successor["id"]
    assert "corrected" in suifang("record", "restore", stored["id"], "1", "--reason", "two visits",
                                  "--on-conflict", "keep").stdout
    assert "two visits" in suifang("record", "versions", stored["id"]).stdout
    amend(clinic, successor, visit(time="2024-03-06", systolic=140)).expect(200)
    assert "moved_to" in restore(clinic, successor, 1).expect(409)["hint"]
    assert pressures(clinic) == [140, 160]
    suifang("check")


def test_a_restore_outlasts_the_undo_of_its_import_and_follows_a_merge(admin, suifang):
    imported = import_rows(admin, [visit(0, systolic=170, name="李秀英")])
    stored = admin.history(id_number(0))[0]
    amend(admin, stored).expect(200)
    restore(admin, stored, 1).expect(200)
    undo(admin, imported)
    assert [record["name"] for record in admin.history(id_number(0))] == ["李秀英"]
    admin.create(visit(time="2024-01-01"))
    admin.post(f"/v1/patients/{id_number(0)}/merge", {"into": PATIENT}, reason="one").expect(200)
    restore(admin, stored, 1).expect(404)
    moved = admin.history(PATIENT)[0]
    amend(admin, moved).expect(200)
    restore(admin, moved, moved["version"]).expect(200)
    assert pressures(admin) == [170, 150]
    suifang("check")


def test_a_superseded_file(clinic):
    def upload(title="ecg", **options):
        return clinic.post("/v1/attachments", body=b"tracing", patient=PATIENT, title=title,
                           **options)

    stored = upload().expect(201)
    assert codes(upload("another title").expect(200)) == []
    amend(clinic, stored).expect(200)
    assert codes(upload().expect(200)) == ["superseded"]
    assert upload(on_conflict="correct").expect(409)["code"] == "superseded"
    restore(clinic, stored, 1).expect(200)
    assert clinic.get(f"/v1/attachments/{stored['id']}").body == b"tracing"
    assert codes(upload(on_conflict="correct").expect(200)) == []


def test_a_superseded_reading_from_a_cuff_and_through_fhir(clinic, device):
    device.post("/fhir/Observation", observation(138)).expect(201)
    stored = clinic.history(PATIENT)[0]
    amend(clinic, stored, reading(systolic=128)).expect(200)
    backlog = device.post("/v1/devices/readings", [reading()]).expect(200)
    assert (backlog["duplicate"], backlog["superseded"]) == (1, 1)
    assert codes(device.post(RECORDS, reading(), on_conflict="correct").expect(200)) == \
        ["superseded"]
    again = observation(138, subject={"reference": f"Patient/{stored['patient']}"})
    for mode, status in ((None, 200), ("correct", 409)):
        reply = clinic.post("/fhir/Observation", again, on_conflict=mode).expect(status)
        assert reply["resourceType"] == "OperationOutcome" and "superseded" in str(reply)
        entry = clinic.post("/fhir", bundle(again), on_conflict=mode).json["entry"][0]["response"]
        assert entry["status"].startswith(str(status)) and "superseded" in str(entry["outcome"])
    assert pressures(clinic) == [128]


def test_doubtful_followups_by_every_way(clinic):
    def corrected(client, record):
        stored = client.create(visit(record["id_number"], "2020-01-01", other_signs=record["time"]))
        return codes(amend(client, stored, record).expect(200))

    for number, (way, write) in enumerate({**WAYS, "put": corrected}.items()):
        patient = id_number(number)
        clinic.create(event("died", "2024-06-01T09:00", patient))
        for record, expected in (
                (visit(patient, "2024-06-01T23:00"), []),
                (visit(patient, "2024-01-02", systolic=None, diastolic=None), ["no_pressure"]),
                (visit(patient, "2024-01-03", systolic=None), ["half_pressure"]),
                (visit(patient, "2024-06-02"), ["after_death"]),
                (visit(patient, "2024-06-03", item="diabetes_followup", diastolic=None),
                 ["half_pressure", "after_death"]),
                (reading(patient, "2024-06-04T07:00", diastolic=None), [])):
            if way != "put" or "item" not in record:
                assert write(clinic, record) == expected, (way, record)


def test_only_a_death_that_stands_and_may_be_read_is_told(server, admin, clinic):
    sharing = server.client("clinic", shared_history=True)
    death = admin.create(event("died", "2024-01-01", hospital=OTHER_HOSPITAL))
    assert WAYS["preview"](sharing, visit()) == []
    assert codes(clinic.create(visit())) == []
    assert codes(sharing.create(visit(time="2024-03-04"))) == []
    admin.create(event("enrolled", "2023-01-01"))
    assert codes(sharing.create(visit(time="2024-03-06"))) == ["after_death"]
    assert codes(admin.create(visit(time="2024-03-07"))) == ["after_death"]
    amend(admin, death).expect(200)
    assert codes(admin.create(visit(time="2024-03-08"))) == []

    rows = [event("died", "2024-01-01", id_number(1)), visit(1), visit(2)]
    assert list(map(codes, clinic.create_all(rows))) == [[], ["after_death"], []]
    rows = [event("called", "2024-01-01", id_number(1)), visit(1, "2024-04-01")]
    assert list(map(codes, clinic.post(BATCH, rows, on_conflict="correct").json["results"])) == \
        [[], []]


def test_after_death_matches_a_model(server):
    chance = random.Random(1)
    hospitals = [HOSPITAL, OTHER_HOSPITAL, "470100034"]
    deaths = {(patient, chance.choice(hospitals)): chance.randint(1, 28)
              for patient in chance.choices(range(40), k=40)}
    server.client().create_all([event("died", f"2024-02-{day:02}", id_number(patient), hospital)
                                for (patient, hospital), day in deaths.items()])
    for role, readable in (("clinic", [HOSPITAL]), ("admin", hospitals)):
        sent = [(chance.randrange(50), chance.randint(1, 28)) for _ in range(600)]
        reply = server.client(role).post(
            BATCH, [visit(patient, f"2024-02-{day:02}") for patient, day in sent]).expect(200)
        assert [codes(result) == ["after_death"] for result in reply["results"]] == \
            [any(deaths.get((patient, hospital), 99) < day for hospital in readable)
             for patient, day in sent]


def test_a_device_sets_no_details_by_any_route(clinic, device):
    clinic.create(visit(phone="13800000001", address="城关镇"))
    details = {"name": "别人", "phone": "13800000002", "address": "别处", "record_number": "7"}
    sent = [reading(time=f"2024-04-0{day}T07:30:00+08:00", **details) for day in (1, 2, 3)]
    assert WAYS["single"](device, sent[0]) == WAYS["batch"](device, sent[1]) == \
        codes(device.post("/v1/devices/readings", sent[2]).expect(201)) == ["details_ignored"]
    contained = {"resourceType": "Patient", "id": "p", "name": [{"text": "别人"}],
                 "identifier": [{"value": PATIENT}]}
    assert "a device cannot set" in str(device.post("/fhir/Observation", observation(
        141, contained=[contained], subject={"reference": "#p"})).expect(201))
    flood = [reading(id_issuer=f"issuer {n}", phone=str(13900000000 + n)) for n in range(1100)]
    assert device.post(BATCH, flood).expect(200)["rejected"] == 0

    patient = clinic.get(f"/v1/patients/{PATIENT}").expect(200)
    assert (patient["name"], patient["phone"], patient["address"]) == \
        ("王建国", "13800000001", "城关镇")
    assert "别" not in json.dumps(clinic.history(PATIENT), ensure_ascii=False)
    clinic.create(visit(time="2024-05-01", phone="13800000003"))


def test_a_device_sets_no_sex_or_birth_date(server, clinic):
    passport = {"id_type": "03", "id_number": "E12345678"}
    patient = clinic.create(visit(**passport, sex="1", birth_date="1950-02-03"))["patient"]
    sent = reading(time="2024-04-01T07:30:00+08:00", **passport, sex="2", birth_date="1990-01-01")
    assert codes(server.client("device", patient=patient).create(sent)) == ["details_ignored"]
    shown = clinic.get(f"/v1/patients/{patient}").expect(200)
    assert (shown["sex"], shown["birth_date"]) == ("1", "1950-02-03")
