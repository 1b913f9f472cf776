"""FHIR R4: resources in, the same records out, and other people's tools reading them."""
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import (HOSPITAL, OTHER_HOSPITAL, PATIENT, id_number, reading, visit, visits,
                     wait_until)
from support.importing import finished
from support.program import ROOT

RESIDENT = "urn:oid:2.16.156.10011.1.3"
LOCAL = "http://clinic.example/patients"
TIME = "2024-03-05T07:30:00+08:00"


def loinc(code):
    return {"coding": [{"system": "http://loinc.org", "code": code}]}


def component(code, value):
    quantity = value if isinstance(value, dict) else {"value": value, "code": "mm[Hg]"}
    return {"code": loinc(code), "valueQuantity": quantity}


def by_identifier(value, system=RESIDENT):
    return {"identifier": {"system": system, "value": value}}


def observation(subject=by_identifier(PATIENT), systolic=138, diastolic=88, **more):
    subject = {"reference": subject} if isinstance(subject, str) else subject
    made = {"resourceType": "Observation", "status": "final", "code": loinc("85354-9"),
            "subject": subject, "effectiveDateTime": TIME,
            "component": [component("8480-6", systolic), component("8462-4", diastolic)], **more}
    return {name: value for name, value in made.items() if value is not None}


def patient(number="A1", **more):
    return {"resourceType": "Patient", "identifier": [{"system": LOCAL, "value": number}],
            "name": [{"family": "王", "given": ["建国"]}], "gender": "male",
            "birthDate": "1956-03-12", **more}


def bundle(kind, *resources):
    return {"resourceType": "Bundle", "type": kind, "entry": [
        resource if "resource" in resource else
        {"resource": resource, "request": {"method": "POST", "url": resource["resourceType"]}}
        for resource in resources]}


def create(client, resource, status=201, **options):
    return client.post(f"/fhir/{resource['resourceType']}", resource, **options).expect(status)


def statuses(reply):
    return [int(entry["response"]["status"][:3]) for entry in reply["entry"]]


def link(page, relation):
    return next((item["url"] for item in page["link"] if item["relation"] == relation), None)


def search(client, query):
    found, path = [], f"/fhir/{query}"
    while path:
        page = client.get(path.removeprefix(client.server.url)).expect(200)
        found += [entry["resource"] for entry in page.get("entry", [])]
        path = link(page, "next")
    return found


def pressures(client):
    return sorted((row.get("systolic", 0), row.get("diastolic", 0))
                  for row in client.rows("/v1/records", item="bp_reading"))


def test_a_patient_is_kept_before_any_record_and_every_reference_finds_it(server, clinic, admin):
    sent = patient(id="mine")
    sent["identifier"].append({"system": "urn:oid:1.2.3", "value": "second"})
    made = create(clinic, sent)
    assert made == {"resourceType": "Patient", "id": made["id"], "gender": "male",
                    "identifier": sent["identifier"][:1], "name": [{"text": "王建国"}],
                    "birthDate": "1956-03-12"} == create(clinic, sent, 200)
    assert admin.post("/v1/check").expect(200)["problems"] == []
    server.restart()
    for query in "", "name=%E5%BB%BA", "gender=male&birthdate=lt1960", "identifier=A1":
        assert search(clinic, f"Patient?{query}") == [made]
    assert search(clinic, "Patient?gender=female") == []

    other = server.client("clinic", hospital=OTHER_HOSPITAL)
    assert search(other, "Patient") == []
    for reference in "Patient/mine", f"Patient/{made['id']}":
        other.get(f"/fhir/{reference}").expect(404)
        create(other, observation(reference), 422)

    first = create(clinic, observation("Patient/mine"))
    assert first["subject"] == {"reference": f"Patient/{made['id']}"}
    for subject in (f"Patient/{made['id']}", f"Patient?identifier={LOCAL}%7CA1",
                    by_identifier("A1", LOCAL), by_identifier("second", "urn:oid:1.2.3")):
        assert create(clinic, observation(subject), 200) == first
    assert create(clinic, observation("#p", contained=[patient(id="p")]), 200) == first
    assert search(clinic, "Patient") == [made]
    assert clinic.history(made["id"])[0].items() >= {
        "id_type": "99", "id_issuer": LOCAL, "id_number": "A1", "hospital": HOSPITAL}.items()

    twin = create(clinic, patient("B2", id="mine"))
    assert "several patients" in str(create(clinic, observation("Patient/mine"), 422))
    admin.post(f"/v1/patients/{twin['id']}/merge", {"into": made["id"]}, reason="one").expect(200)
    assert create(clinic, observation("Patient/mine"), 200) == first
    assert admin.post("/v1/check").expect(200)["problems"] == []


def test_what_is_refused_and_what_is_converted(clinic):
    for faulty in (
            observation(systolic={"value": 138, "code": "cm[H2O]"}),
            observation(systolic={"value": 138, "code": "mm[Hg]", "unit": "kPa"}),
            observation(systolic={"value": 138}),
            observation(systolic={"value": "138", "code": "mm[Hg]"}),
            observation(systolic={"value": 138, "code": "mm[Hg]", "comparator": ">"}),
            observation(systolic=18.7, diastolic=12), observation(systolic=80),
            observation(component=[component("8480-6", 138), component("8480-6", 150)]),
            observation(status="cancelled"), observation(status="entered-in-error"),
            observation(status=None), observation(effectiveDateTime="2024"),
            observation(modifierExtension=[{"url": "urn:x", "valueBoolean": True}]),
            observation(implicitRules="urn:x"), observation(focus=[{"display": "the fetus"}]),
            observation(subject=None), observation("Patient/nobody"),
            observation(by_identifier(PATIENT[:-1] + "7")), patient(identifier=[])):
        outcome = create(clinic, faulty, 422)
        assert outcome["issue"][0]["severity"] == "error" and PATIENT[:14] not in str(outcome)
    performer = [{"type": "Organization", "identifier": {"value": OTHER_HOSPITAL}}]
    create(clinic, observation(performer=performer), 403)
    assert pressures(clinic) == []
    create(clinic, observation(systolic={"value": 18.7, "code": "kPa"},
                               diastolic={"value": 12, "unit": "kPa"}))
    assert pressures(clinic) == [(140, 90)]


def test_a_batch_keeps_the_good_and_a_transaction_all_or_none(clinic):
    named = {"identifier": [{"system": "urn:x", "value": "1"}]}
    good = [observation("urn:uuid:1"), {"resourceType": "Claim"},
            {"fullUrl": "urn:uuid:1", "resource": patient(id="mine")},
            observation(status="cancelled"), observation(**named)]
    invalid, conflicting = observation(systolic=500), observation(systolic=139, **named)
    for bad, status in (invalid, 422), (conflicting, 409):
        outcome = clinic.post("/fhir", bundle("transaction", *good, bad)).expect(status)
        assert outcome["issue"][0]["expression"][0].startswith("Bundle.entry[5]")
        assert pressures(clinic) == search(clinic, "Patient") == []
    reply = clinic.post("/fhir", bundle("batch", *good, invalid, conflicting)).expect(200)
    assert statuses(reply) == [201, 422, 201, 422, 201, 422, 409]
    again = clinic.post("/fhir", bundle("transaction", *good)).expect(200)
    assert statuses(again) == [200, 422, 200, 422, 200]
    clinic.get("/fhir/" + again["entry"][0]["response"]["location"]).expect(200)
    assert create(clinic, conflicting, 200, on_conflict="correct")["status"] == "corrected"
    assert pressures(clinic) == [(138, 88), (139, 88)]


@pytest.mark.threads
def test_of_equal_conditional_creates_one_creates(server, clinic):
    def send(number):
        sent = observation(systolic=130 + number, effectiveDateTime=f"2024-03-0{number + 1}",
                           identifier=[{"system": "urn:x", "value": "1"}])
        return clients[number].post("/fhir/Observation", sent,
                                    headers={"If-None-Exist": "identifier=urn:x|1"})

    clients = [server.connect(clinic.token) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(send, range(8)))
    assert sorted(reply.status for reply in replies) == [200] * 7 + [201]
    assert len({reply.headers["Location"] for reply in replies}) == len(pressures(clinic)) == 1
    create(clinic, observation())
    create(clinic, observation(), 412, headers={"If-None-Exist": "code=85354-9"})

    known = create(clinic, patient())
    entry = {"fullUrl": "urn:uuid:1", "resource": patient("B2"),
             "request": {"method": "POST", "url": "Patient", "ifNoneExist": "identifier=A1"}}
    reply = clinic.post("/fhir", bundle("transaction", entry, observation("urn:uuid:1")))
    assert statuses(reply.expect(200)) == [200, 201]
    assert len(search(clinic, f"Observation?patient={known['id']}")) == 1


def test_searches_and_their_pages(admin):
    stored = admin.create_all(visits(12, patients=2, heart_rate=70) + [
        reading(0, systolic=None, diastolic=None, heart_rate=66),
        visit(0, systolic=None, diastolic=None)])
    everything = search(admin, "Observation?_count=1000")
    assert len({found["id"] for found in everything}) == 25
    assert max(len(found["id"]) for found in everything) == 64
    for count in 1, 2, 3:
        assert search(admin, f"Observation?_count={count}") == everything
    times = [found["effectiveDateTime"] for found in search(admin, "Observation?_sort=date")]
    assert times == sorted(times)
    for query, expected in {
            "code=http://loinc.org|85354-9": 12, "code=8867-4": 13, "code=1-1": 0,
            "category=vital-signs&date=ge2015-01-02&date=lt2015-01-04": 8, "date=2024": 1,
            "date=gt2024-03-05T07:00:00+08:00": 1, f"subject=Patient/{stored[1]['patient']}": 12,
            f"patient.identifier={RESIDENT}|{id_number(0)}": 13, "patient=nobody": 0}.items():
        assert len(search(admin, f"Observation?{query}&_count=5")) == expected, query
        assert admin.get(f"/fhir/Observation?{query}&_summary=count").json["total"] == expected
    assert admin.get(f"/fhir/Observation/{everything[0]['id']}").expect(200) == everything[0]
    admin.get("/fhir/Observation?patinet=1").expect(400)

    path = f"/fhir/Observation?patient.identifier={id_number(0)}&_count=1"
    page = admin.get(path, headers={"Host": "fhir.example", "X-Forwarded-Proto": "https"})
    assert link(page.json, "next").startswith("https://fhir.example/fhir/Observation?")
    assert id_number(0) not in page.text and id_number(0).encode().hex() not in page.text
    assert '"><' not in admin.get(path, headers={"Host": 'a"><b'}).text


def test_each_role(admin, analyst, device, anonymous):
    create(admin, patient(identifier=[{"system": RESIDENT, "value": PATIENT}]))
    outcome = create(device, observation(None, 190, 115, identifier=[{"value": "secret"}]))
    assert "critical" in outcome["issue"][0]["diagnostics"]
    create(device, observation(by_identifier(id_number(1))), 403)
    create(admin, observation())
    assert {row["hospital"] for row in admin.history(PATIENT)} == {HOSPITAL, "unstated"}

    exported = analyst.get("/fhir/$export").text
    assert len(exported.splitlines()) == 3
    assert set(json.loads(exported.splitlines()[0])) == {"resourceType", "id", "gender"}
    assert "secret" not in exported and "secret" in admin.get("/fhir/$export").text
    for client, path, status in [
            (analyst, f"Observation?patient.identifier={RESIDENT}|{PATIENT}", 403),
            (analyst, "Observation?identifier=secret", 403), (analyst, "Patient?name=a", 403),
            (analyst, "Patient?birthdate=1956", 403), (device, "Observation", 403),
            (anonymous, "Patient", 401), (admin, "Claim", 404),
            (admin, "Patient?_format=xml", 415)]:
        reply = client.get(f"/fhir/{path}")
        assert reply.expect(status)["resourceType"] == "OperationOutcome"
        assert reply.headers["Content-Type"].startswith("application/fhir+json")
    assert anonymous.get("/fhir/metadata").expect(200)["fhirVersion"] == "4.0.1"


def test_an_export_comes_back_whole_through_import(admin, start_server):
    admin.create_all([reading(n, f"2024-03-{day:02}T07:00:00+08:00") for n in range(30)
                      for day in range(1, 13)]
                     + [reading("甲 7", id_type="99"), reading("E1234567", id_type="03")])
    lines = admin.get("/fhir/$export").body.splitlines()
    assert len(lines) == 32 + 362
    other = start_server().client()
    done = other.post("/v1/imports", body=b"\n".join(reversed(lines)))
    assert done.status in (200, 201, 202)

    def readings(client):
        return sorted((row["id_type"], row.get("id_issuer", ""), row["id_number"], row["hospital"],
                       row["time"], row["systolic"]) for row in client.rows("/v1/records"))

    wait_until(lambda: "progress" not in other.get(f"/v1/imports/{done.json['import']}").json)
    assert readings(other) == readings(admin)


def test_undo_and_erasure_reach_a_patient_who_has_no_record(admin, suifang, tmp_path):
    path = tmp_path / "patients.ndjson"
    path.write_text(json.dumps(patient("wrong", id="mine")))
    done = suifang("import", "--json", path).json
    [wrong] = search(admin, "Patient")
    suifang("imports", "undo", done["import"])
    assert search(admin, "Patient") == []
    for reference in "Patient/mine", f"Patient/{wrong['id']}":
        create(admin, observation(reference), 422)

    right = create(admin, patient(id="mine"))
    assert right["id"] in create(admin, observation("Patient/mine"))["subject"]["reference"]
    erased = create(admin, patient("wrong", id="other"))
    admin.delete(f"/v1/patients/{erased['id']}", reason="asked").expect(200)
    assert search(admin, "Patient") == [right]
    create(admin, patient("wrong"), 422)
    create(admin, observation("Patient/other"), 422)
    assert admin.post("/v1/check").expect(200)["problems"] == []


def test_the_published_examples(clinic, samples):
    def send(name, status):
        return create(clinic, json.loads((samples / f"{name}.json").read_text()), status)

    example = "fhir-r4/observation-example-"
    assert send("fhir-r4/patient-example", 201)["name"] == [{"text": "Peter James Chalmers"}]
    send(example + "bloodpressure", 201)
    send(example + "bloodpressure", 200)
    send(example + "bloodpressure-dar", 409)
    send(example + "bloodpressure-cancel", 422)
    assert send(example + "heart-rate", 201)["valueQuantity"]["value"] == 44
    send("us-core/Observation-blood-pressure", 201)
    assert "dataAbsentReason" in send("us-core/Observation-bp-data-absent", 201)["component"][1]
    assert pressures(clinic) == [(0, 0), (107, 60), (109, 0), (109, 44)]

    chinese = send("fhir-r4/patient-example-chinese", 201)
    assert chinese["name"] == [{"text": "张无忌"}] and chinese["identifier"][0]["system"] != RESIDENT
    assert len({send(f"fhir-r4/patient-example-{linked}", 201)["id"] for linked in "ab"}) == 2
    assert send("fhir-r4/patient-example-c", 201)["deceasedDateTime"] == "2015-02-14T11:42:00+08:00"

    synthea = json.loads((samples / "synthea/bundle.json").read_text())
    first, second = (statuses(clinic.post("/fhir", synthea).expect(200)) for _ in range(2))
    assert (len(first), first.count(201), second.count(201)) == (237, 1 + 17, 0)
    assert len(pressures(clinic)) == 4 + 17 and (131, 80) in pressures(clinic)


def test_importing_the_published_examples(suifang, samples, tmp_path):
    synthea = samples / "synthea/bundle.json"
    first = suifang("import", "--json", synthea).json
    assert (first["created"], first["rejected"]) == (17, 0)
    assert first["passed_over"] == {"patient": 1, "resource_not_kept": 219}
    reordered = tmp_path / "reordered"
    reordered.write_text(json.dumps(json.loads(synthea.read_text()), sort_keys=True))
    again = suifang("import", "--json", reordered).json
    assert (again["created"], again["duplicate"]) == (0, 17)

    files = sorted((samples / "fhir-r4").glob("*.json"))
    done = suifang("import", "--json", *files, "--hospital", HOSPITAL, status=3).json
    assert (done["created"], done["rejected"], done["conflicts"]) == (3, 1, 1)
    later = suifang("import", "--json", samples / "us-core/Observation-blood-pressure.json",
                    "--hospital", HOSPITAL).json
    assert later["created"] == 1
    suifang("check")


def test_an_independent_client_pages_and_a_validator_agrees(server, clinic):
    clinic.create_all(visits(8, patients=4, heart_rate=70, phone="13800000000", address="一村")
                      + [reading("甲 7", id_type="99", systolic=190, diastolic=None)])
    replies = [
        clinic.post("/fhir", bundle(
            "batch", patient(deceasedDateTime="2024-01-01"), patient("B2"), observation(systolic=1),
            {"resourceType": "Claim"}, observation(identifier=[{"value": "1"}],
                                                   effectiveDateTime="2025-01-01"))).expect(200),
        clinic.get("/fhir/Observation?date=1999").expect(200),
        clinic.get("/fhir/Patient/nobody").expect(404)]
    done = subprocess.run(
        ["node", ROOT / "tests/e2e/support/fhir_client.js", f"{server.url}/fhir", clinic.token],
        input=json.dumps(replies), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["faults"] == [] and seen["noticesFaults"]
    assert len(seen["patients"]) == len(set(seen["patients"])) == 8
    assert len(seen["observations"]) == len(set(seen["observations"])) == 18
    assert statuses(seen["resent"]) == [200]


def half(code, value, day=3, **more):
    return observation(component=None, effectiveDateTime=f"2024-03-0{day}T08:00:00+08:00",
                       **component(code, value), **more)


def test_a_pressure_sent_as_two_observations_is_one_reading(clinic):
    def named(value):
        return [{"system": "urn:x", "value": value}]

    sent = bundle("batch", half("8462-4", 95, identifier=named("d")), half("8480-6", 160, day=4),
                  half("8480-6", 150, identifier=named("s")),
                  half("8462-4", 70, day=4, subject=by_identifier(id_number(1))),
                  half("8480-6", 141, day=5), half("8480-6", 142, day=5), half("8462-4", 81, day=5))
    wanted = [(0, 70), (0, 81), (141, 0), (142, 0), (150, 95), (160, 0)]
    job = finished(clinic, clinic.post("/v1/imports", body=json.dumps(sent)))
    assert (job["created"], job["duplicate"]) == (6, 1) and pressures(clinic) == wanted
    assert statuses(clinic.post("/fhir", sent).expect(200)) == [200] * 7
    assert pressures(clinic) == wanted


def test_snomed_codes_and_deaths_with_no_day(clinic):
    def snomed(code):
        return {"coding": [{"system": "http://snomed.info/sct", "code": code}]}

    create(clinic, observation(code=snomed("163020007"), component=[
        {**component("", 150), "code": snomed("72313002")},
        {**component("", 95), "code": snomed("1091811000000102")}]))
    create(clinic, {**half("8480-6", 120), "code": snomed("8480-6")}, 422)
    assert pressures(clinic) == [(150, 95)]

    for sent, day in (({"deceasedDateTime": "2024-02"}, "2024-02-29"),
                      ({"deceasedDateTime": "2023"}, "2023-12-31"),
                      ({"deceasedBoolean": True, "meta": {"lastUpdated": TIME}}, TIME[:10])):
        assert create(clinic, patient(day, **sent))["deceasedDateTime"] == day
    assert "deceasedDateTime" in create(clinic, patient("dead", deceasedBoolean=True))
    for day in ("2023-12-31", TIME[:10]):
        again = create(clinic, patient(day, deceasedBoolean=True), 200)
        assert again["deceasedDateTime"] == day
    assert "deceasedDateTime" not in create(clinic, patient("alive", deceasedBoolean=False))
    create(clinic, patient("later", deceasedDateTime="2999"), 422)
    deaths = clinic.rows("/v1/records", item="care_event", event="died")
    assert len(deaths) == 4 and all("unknown" in death["note"] for death in deaths)
