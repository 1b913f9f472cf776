"""A patient's name, phone and address: one answer in every view (invariant 12), and their edits."""
import itertools
import random
from dataclasses import dataclass
from datetime import date, timedelta

import pytest
from support import HOSPITAL, OTHER_HOSPITAL, Program, csv_of, id_number, visit
from support.importing import amend, exported, import_rows, undo

NAME, OTHER_NAME = "王建国", "李秀英"
A, B, C = "13800000001", "13800000002", "13800000003"
DETAILS = ("name", "phone", "address")
numbers = (id_number(index) for index in itertools.count(100))


@pytest.fixture(scope="module")
def server(start_module_server):
    return start_module_server()


@pytest.fixture(scope="module")
def admin(server):
    return server.client("admin")


@pytest.fixture(scope="module")
def clinic(server):
    return server.client("clinic")


@pytest.fixture(scope="module")
def other(server):
    return server.client("clinic", hospital=OTHER_HOSPITAL)


@pytest.fixture
def patient():
    return next(numbers)


def enrolment(patient, **fields):
    return {"item": "care_event", "event": "enrolled", "id_number": patient, "hospital": HOSPITAL,
            "time": "2023-01-10", "name": NAME, **fields}


def patch(client, patient, headers=None, reason=None, **details):
    return client.request("PATCH", f"/v1/patients/{patient}", details, headers=headers,
                          reason=reason)


def details(client, patient):
    return client.get(f"/v1/patients/{patient}/details").expect(200)


def values(row):
    return tuple(row.get(name) for name in DETAILS)


def proposed(client, patient):
    return [values(proposal) for proposal in details(client, patient)["proposals"]]


def settle(client, patient, answer):
    proposal = details(client, patient)["proposals"][0]["id"]
    return client.post(f"/v1/patients/{patient}/proposals/{proposal}/{answer}").expect(200)


def shown(client, patient):
    """The details, on which every view of the patient must agree."""
    own = details(client, patient)
    handle = own["patient"]
    resource = client.get(f"/fhir/Patient/{handle}").expect(200)
    statement = f"SELECT name, phone, address FROM patients WHERE patient = '{handle}'"
    views = [values(own), values(client.get(f"/v1/patients/{patient}").expect(200)),
             *map(values, client.rows("/v1/patients", "patients", id_number=patient)),
             *map(tuple, client.post("/v1/sql", {"sql": statement}).expect(200)["rows"]),
             tuple(resource.get(member, [{}])[0].get(part) for member, part in
                   [("name", "text"), ("telecom", "value"), ("address", "text")])]
    assert views == [views[0]] * 5
    return views[0]


def test_a_roster_sent_again_updates_the_phone_everywhere(admin, clinic, patient):
    old, new = [enrolment(patient, phone=A, address="东村")], [enrolment(patient, phone=B)]
    import_rows(clinic, old)
    clinic.create(visit(patient, name=NAME, phone=A))
    assert import_rows(clinic, new, dry_run=True)["updated"] == 1
    changed = import_rows(clinic, new)
    assert (changed["updated"], changed["duplicate"], changed["created"]) == (1, 0, 0)
    assert shown(clinic, patient) == shown(admin, patient) == (NAME, B, "东村")
    for client in (clinic, admin):
        calls = client.rows("/v1/reports/overdue", "patients")
        assert [row["phone"] for row in calls if row["id_number"] == patient] == [B]
    for phone in (A, B):
        found, = clinic.rows("/v1/patients", "patients", phone=phone, id_number=patient)
        assert (found["phone"], found["birth_date"][:4]) == (B, patient[6:10])
    assert [row.get("phone") for row in exported(clinic, id_number=patient)].count(B) == 1

    assert import_rows(clinic, old)["duplicate"] == 1
    again = import_rows(clinic, new)
    assert (again["updated"], again["duplicate"]) == (0, 1)
    undo(clinic, changed)
    assert shown(clinic, patient) == (NAME, B, "东村")
    undo(clinic, again)
    assert shown(clinic, patient) == (NAME, A, "东村")
    assert proposed(clinic, patient) == []
    assert clinic.post("/v1/records", new[0]).expect(200)["status"] == "updated"


def test_a_roster_changes_only_what_is_new_in_it(clinic, patient):
    clinic.create(enrolment(patient, phone=A, address="东村"))
    patch(clinic, patient, phone=C).expect(200)
    rows = [enrolment(patient, phone=A, address="西村")] * 2 + [enrolment(patient)]
    reply = clinic.post("/v1/records/batch", body=csv_of(rows), content_type="text/csv").expect(200)
    assert (reply["updated"], reply["duplicate"]) == (1, 2)
    assert shown(clinic, patient) == (NAME, C, "西村")
    assert proposed(clinic, patient) == []
    mistyped = clinic.post("/v1/records", enrolment(patient, name=OTHER_NAME, phone=B)).expect(200)
    assert mistyped["status"] == "duplicate"
    assert shown(clinic, patient) == (NAME, C, "西村")
    assert proposed(clinic, patient) == [(OTHER_NAME, B, None)]


def test_an_edit_has_versions_and_a_guard(server, clinic, other, patient):
    clinic.create(visit(patient, name=NAME, phone=A))
    guard = {"If-Match": clinic.get(f"/v1/patients/{patient}/details").headers["ETag"]}
    edit = patch(clinic, patient, guard, "new number", phone=B, address=" ").expect(200)
    assert (edit["status"], [warning["code"] for warning in edit["warnings"]]) == \
        ("updated", ["blank_ignored"])
    patch(clinic, patient, guard, phone=C).expect(412)
    assert patch(clinic, patient, name=NAME, phone=B).expect(200)["status"] == "duplicate"
    patch(clinic, patient, name="王建华").expect(200)
    assert shown(clinic, patient) == ("王建华", B, None)
    assert [row["patient"] for row in clinic.rows("/v1/patients", "patients", name="王建华")] == \
        [edit["patient"]]
    versions = details(clinic, patient)["versions"]
    assert [(v["kind"], v.get("reason")) for v in versions] == \
        [("with_record", None), ("change", "new number"), ("rename", None)]
    assert all(v["author"].startswith("token ") and v["written"] for v in versions)
    assert clinic.history(patient)[-1]["phone"] == A

    amend(clinic, {"id": edit["record"], "version": 1}).expect(200)
    assert shown(clinic, patient) == ("王建华", A, None)
    patch(clinic, patient).expect(422)
    patch(clinic, patient, name="王" * 51).expect(422)
    patch(clinic, patient, sex="1").expect(400, 422)
    patch(other, patient, phone=C).expect(404)
    other.get(f"/v1/patients/{patient}/details").expect(404)
    server.client("analyst").get(f"/v1/patients/{edit['patient']}/details").expect(403)


def test_a_mistyped_id_renames_nobody_and_tells_its_sender_nothing(admin, clinic, other, patient):
    admin.create_all([visit(patient, "2024-03-01", name=NAME, phone=A),
                      visit(patient, "2024-06-01", name=OTHER_NAME, phone=B,
                            hospital=OTHER_HOSPITAL)])
    patch(other, patient, phone=C).expect(200)
    assert shown(admin, patient) == shown(clinic, patient) == (NAME, A, None)
    assert proposed(admin, patient) == [(OTHER_NAME, C, None)]
    settle(admin, patient, "dismiss")
    patch(admin, patient, address="东村").expect(200)
    assert shown(admin, patient) == (NAME, A, "东村")
    assert proposed(admin, patient) == proposed(clinic, patient) == []
    seen = other.get(f"/v1/patients/{patient}/details").text + str(other.history(patient))
    assert NAME not in seen and A not in seen


def test_details_from_outside_wait_for_the_managing_hospital(admin, clinic, other, patient):
    clinic.create(enrolment(patient, phone=A))
    other.create(visit(patient, name=NAME, phone=B, hospital=OTHER_HOSPITAL))
    assert shown(admin, patient) == shown(clinic, patient) == (NAME, A, None)
    assert settle(admin, patient, "confirm")["phone"] == B
    assert shown(admin, patient) == shown(clinic, patient) == (NAME, B, None)
    edit = patch(other, patient, name=OTHER_NAME).expect(200)
    assert (edit["name"], edit["warnings"][0]["code"]) == (OTHER_NAME, "details_proposed")
    assert shown(admin, patient) == shown(clinic, patient) == (NAME, B, None)
    assert proposed(admin, patient) == [(OTHER_NAME, None, None)]
    admin.post(f"/v1/patients/{patient}/proposals/{'0' * 16}/confirm").expect(404)


def test_edits_follow_merges_restriction_and_erasure(admin, patient):
    twin = next(numbers)
    admin.create_all([visit(patient, name=NAME, phone=A), visit(twin, "2024-05-01", name=NAME)])
    patch(admin, twin, phone=B).expect(200)
    admin.post(f"/v1/patients/{twin}/merge", {"into": patient}, reason="one").expect(200)
    assert patch(admin, twin, address="东村").expect(200)["phone"] == B
    assert shown(admin, patient) == (NAME, B, "东村")
    admin.delete(f"/v1/patients/{twin}/merge", reason="two").expect(200)
    assert (shown(admin, patient), shown(admin, twin)) == ((NAME, A, "东村"), (NAME, B, None))

    admin.put(f"/v1/patients/{twin}/restriction", reason="asked").expect(200)
    patch(admin, twin, phone=C).expect(404)
    admin.get(f"/v1/patients/{twin}/details").expect(404)
    admin.delete(f"/v1/patients/{twin}/restriction", reason="asked").expect(200)
    assert shown(admin, twin) == (NAME, B, None)
    admin.delete(f"/v1/patients/{twin}", reason="asked").expect(200)
    admin.get(f"/v1/patients/{twin}/details").expect(404)
    assert admin.post("/v1/check").expect(200)["ok"]


def test_the_commands_edit_confirm_and_leave_nothing_in_the_clear(suifang, data, tmp_path, patient):
    sheet = tmp_path / "visits.csv"
    sheet.write_text(csv_of([visit(patient, name=NAME, phone=A),
                             visit(patient, "2024-06-01", name=OTHER_NAME, phone=B)]))
    suifang("import", sheet)
    assert C in suifang("patient", "edit", patient, "--phone", C, "--reason", "said so").stdout
    assert "said so" in suifang("patient", patient).stdout
    proposal, = suifang("patient", patient, "--json").json["proposals"]
    confirmed = suifang("patient", "confirm", patient, proposal["id"], "--json").json
    assert values(confirmed) == (OTHER_NAME, B, None)
    stored = b"".join(path.read_bytes() for path in data.rglob("*") if path.is_file())
    assert not [text for text in (C, OTHER_NAME, "said so") if text.encode() in stored]


def test_a_copy_and_a_restored_backup_have_the_edits(suifang, tmp_path, patient):
    sheet, secret = tmp_path / "roster.csv", {"SUIFANG_PASSPHRASE": "a long enough passphrase"}
    sheet.write_text(csv_of([enrolment(patient, phone=A)]))
    suifang("import", sheet)
    suifang("patient", "edit", patient, "--phone", C)
    suifang("patient", "edit", patient, "--phone", B, "--name", OTHER_NAME)
    (tmp_path / "all.ndjson").write_bytes(suifang("export", "--format", "ndjson").output)
    suifang("backup", tmp_path / "backup", env=secret)
    copy, restored = Program(tmp_path / "copy"), Program(tmp_path / "restored")
    copy("import", tmp_path / "all.ndjson")
    restored("restore", tmp_path / "backup", env=secret)
    for store in (copy, restored):
        answer = store("patient", patient, "--json").json
        assert (values(answer), answer["proposals"]) == ((OTHER_NAME, B, None), [])


def test_a_fhir_patient_sent_again_changes_the_phone(clinic, patient):
    def send(phone):
        clinic.post("/fhir/Patient", {
            "resourceType": "Patient", "name": [{"text": NAME}],
            "identifier": [{"system": system, "value": patient}],
            "telecom": [{"system": "phone", "value": phone}]}).expect(200, 201)
        return shown(clinic, patient)[1]

    handle = clinic.create(visit(patient, name=NAME, phone=A))["patient"]
    system = clinic.get(f"/fhir/Patient/{handle}").json["identifier"][0]["system"]
    assert [send(phone) for phone in (A, B, C, A, B)] == [A, B, C, C, C]


@dataclass
class Said:
    day: int  # edits come after every visit
    hospital: str
    name: str
    phone: str
    renames: bool = False


def expected(said, hospital):
    """The name and phone for a caller who goes by that hospital's records, given in their order of
    arrival."""
    own = sorted((s for s in said if s.hospital == hospital), key=lambda s: s.day)
    first = next(s.name for s in said if s.hospital == hospital)
    names = [first] + [s.name for s in own if s.renames]
    phones = [s.phone for s in own if s.phone and s.name in (None, *names)]
    return names[-1], phones[-1] if phones else None, None


@pytest.mark.parametrize("seed", range(4))
def test_random_visits_rosters_and_edits_agree_with_a_model(admin, clinic, other, patient, seed):
    dice = random.Random(seed)
    clients = {HOSPITAL: clinic, OTHER_HOSPITAL: other}
    days, now = iter(dice.sample(range(2, 600), 40)), itertools.count(1000)
    said = [Said(0, HOSPITAL, NAME, A), Said(1, OTHER_HOSPITAL, NAME, None)]
    in_events = {A}
    clinic.create(enrolment(patient, phone=A))
    other.create(visit(patient, "2023-01-11", name=NAME, hospital=OTHER_HOSPITAL))
    for _ in range(30):
        hospital = dice.choice([HOSPITAL, HOSPITAL, OTHER_HOSPITAL])
        name = dice.choice([NAME, NAME, None, OTHER_NAME, "赵德胜"])
        phone = dice.choice([None, *(f"1380000000{n}" for n in range(1, 8))])
        step = dice.choice(["visit", "visit", "edit", "roster"])
        if step == "visit":
            day = next(days)
            clients[hospital].create(visit(patient, date(2023, 1, 10) + timedelta(day), name=name,
                                           phone=phone, hospital=hospital))
            said.append(Said(day, hospital, name, phone))
        elif step == "edit":
            old_name, old_phone, _ = expected(said, hospital)
            patch(clients[hospital], patient, name=name, phone=phone).expect(200)
            phone = None if phone == old_phone else phone
            said.append(Said(next(now), hospital, name, phone, name not in (None, old_name)))
            in_events |= {phone} if hospital == HOSPITAL else set()
        else:
            is_new = phone not in {None, *in_events}
            row = enrolment(patient, **({"phone": phone} if phone else {}))
            assert clinic.post("/v1/records", row).expect(200)["status"] == \
                ("updated" if is_new else "duplicate")
            said += [Said(next(now), HOSPITAL, NAME, phone)] * is_new
            in_events.add(phone)
        assert values(details(admin, patient)) == expected(said, HOSPITAL)
        assert values(details(other, patient)) == expected(said, OTHER_HOSPITAL)
    assert shown(admin, patient) == shown(clinic, patient) == expected(said, HOSPITAL)
    assert shown(other, patient) == expected(said, OTHER_HOSPITAL)


def test_the_manager_answers_proposals_and_a_hand_over_keeps_the_details(admin, clinic, other,
                                                                         patient):
    clinic.create(enrolment(patient, phone=A, address="东村"))
    other.create(visit(patient, name=OTHER_NAME, phone=C, hospital=OTHER_HOSPITAL))
    assert proposed(clinic, patient) == [(OTHER_NAME, C, None)]
    assert "author" not in details(clinic, patient)["proposals"][0]
    assert {row["name"] for row in clinic.history(patient)} == {NAME}
    settle(clinic, patient, "dismiss")
    other.create(visit(patient, "2024-04-01", name=NAME, phone=C, hospital=OTHER_HOSPITAL))
    clinic.create(visit(patient, "2024-05-01", name=NAME, phone=B))
    admin.create(enrolment(patient, event="transferred", time="2025-01-10",
                           hospital=OTHER_HOSPITAL))
    assert shown(other, patient) == shown(admin, patient) == (NAME, B, "东村")
    assert other.rows("/v1/patients", "patients", phone=B, id_number=patient)
    admin.post("/v1/reassignments", {"hospital": OTHER_HOSPITAL, "to_doctor": "赵芳"}).expect(200)
    assert shown(other, patient) == (NAME, B, "东村")
