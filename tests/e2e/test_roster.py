"""The managing hospital, hand-overs and reassigning. One server holds every test's own patients."""
import itertools
import json
import random
from collections import Counter
from datetime import date, timedelta

import freeze_roster as frozen
import pytest
from support import HOSPITAL, OTHER_HOSPITAL, Program, id_number, reading, visit
from support.frozen import PASSPHRASE
from support.importing import exported, import_rows, undo
from support.roster import Entry, Patient

numbers = itertools.count()


@pytest.fixture(scope="module")
def county(start_module_server):
    return start_module_server()


@pytest.fixture(scope="module")
def admin(county):
    return county.client("admin")


class Clinic:
    """A hospital of its own, so that its lists hold only one test's patients."""

    def __init__(self, server, **options):
        self.code = f"H{next(numbers):04}"
        self.client = server.client("clinic", hospital=self.code, **options)

    def __getattr__(self, name):
        return getattr(self.client, name)

    def event(self, patient, kind, time, **fields):
        return {"item": "care_event", "id_number": patient, "hospital": self.code, "time": time,
                "event": kind, **fields}

    def record(self, *event, **fields):
        return self.create(self.event(*event, **fields))

    def see(self, patient, time, **fields):
        return self.create(visit(patient, time, hospital=self.code, **fields))


@pytest.fixture
def a(county):
    return Clinic(county)


@pytest.fixture
def b(county):
    return Clinic(county)


@pytest.fixture
def patient():
    return id_number(next(numbers))


def summary(client, patient, **params):
    return client.get(f"/v1/patients/{patient}", **params).expect(200)


def listed(client, name="overdue", **params):
    entries = client.rows(f"/v1/reports/{name}", "patients", **params)
    return [entry["id_number"] for entry in entries]


def requests(client, **params):
    return client.rows("/v1/transfers", "transfers", **params)


def standing(client, stored):
    return client.get(f"/v1/records/{stored['id']}").expect(200).get("standing")


def hospitals_read(client, patient):
    return {record["hospital"] for record in client.history(patient)}


def change(client, method, stored, record=None):
    version = client.get(f"/v1/records/{stored['id']}").expect(200)["version"]
    return client.request(method, f"/v1/records/{stored['id']}", record, reason="test",
                          headers={"If-Match": f'"{version}"'}).expect(200)


def test_a_patient_is_on_the_roster_before_any_visit(county, a, patient):
    stored = a.record(patient, "纳入管理", "2024-01-10", doctor="陈医生", diagnosed="2020-05-01",
                      grade="2级", risk="高危")
    a.record(id_number(next(numbers)), "enrolled", "2024-01-10", programme="diabetes")
    assert a.get(f"/v1/records/{stored['id']}").json["programme"] == "hypertension"
    assert {"hospital": a.code, "doctor": "陈医生", "status": "active", "visits": 0,
            "diagnosis": {"diagnosed": "2020-05-01", "grade": "2", "risk": "high"},
            "next_due": "2024-04-10"}.items() <= summary(a, patient).items()
    assert listed(a) == listed(a, doctor="陈医生") == [patient] and not listed(a, doctor="李医生")
    assert listed(a, "national/patients", year=2024, number="enrolled_unseen") == [patient]

    analyst = county.client("analyst")
    handle = summary(analyst, stored["patient"])["doctor"]
    assert analyst.get(f"/v1/records/{stored['id']}").json["doctor"] == handle != "陈医生"
    assert len(analyst.rows("/v1/reports/overdue", "patients", doctor=handle)) == 1
    analyst.get("/v1/reports/overdue", doctor="陈医生").expect(403)

    a.record(patient, "lost", "2024-06-01", reason="联系不上")
    assert summary(a, patient)["status"] == "lost" and not listed(a)
    a.see(patient, "2024-06-02")
    assert listed(a) == [patient]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("enrolled", [None, "2024-01-10", "2024-03-01"])
def test_a_move_and_a_transfer_hand_the_patient_over(admin, a, b, patient, order, enrolled):
    if enrolled:
        a.record(patient, "enrolled", enrolled)
    a.see(patient, "2024-01-10", systolic=171)
    for clinic, kind in [(a, "moved_away"), (b, "transferred")][::order]:
        clinic.record(patient, kind, "2024-03-01")
    assert (listed(a), listed(b)) == ([], [patient])
    assert summary(b, patient)["systolic"] == 171 and not requests(b)
    assert (hospitals_read(a, patient), hospitals_read(b, patient)) == ({a.code}, {a.code, b.code})
    assert summary(a, patient)["status"] == "managed_elsewhere"
    assert summary(admin, patient, as_of="2024-02-29")["hospital"] == a.code


def test_a_visit_elsewhere_leaves_the_credit_where_it_was(admin, a, b, patient):
    a.record(patient, "enrolled", "2024-01-05")
    for month in 2, 5, 8, 11:
        a.see(patient, f"2024-{month:02}-10")
    b.see(patient, "2024-12-20", systolic=125, diastolic=75)
    [row] = a.get("/v1/reports/national", year=2024).expect(200)["rows"]
    assert {"hospital": a.code, "managed": 1, "standard": 1, "controlled": 1}.items() <= row.items()
    assert row in admin.get("/v1/reports/national", year=2024).expect(200)["rows"]
    assert b.get("/v1/reports/national", year=2024).expect(200)["rows"] == []


def test_no_list_shows_what_its_caller_may_not_read(admin, a, b, patient):
    a.see(patient, "2024-01-11", systolic=193, phone="13800000002", next_visit="2024-01-25")
    b.see(patient, "2024-02-01", systolic=None, diastolic=None)
    for name in "overdue", "alerts", "national/patients?year=2024":
        assert listed(b, name) == listed(admin, name, hospital=b.code) == [patient]
        [entry] = b.rows(f"/v1/reports/{name}", "patients")
        assert not any(value in json.dumps(entry)
                       for value in (": 193", "13800000002", "2024-01-", '"critical"', a.code))


def test_typing_an_id_number_gives_a_stranger_nothing(county, admin, a, patient):
    b = Clinic(county, shared_history=True)
    a.record(patient, "enrolled", "2024-01-10", doctor="陈医生")
    a.see(patient, "2024-01-10")
    before = summary(a, patient)
    claim = b.event(patient, "enrolled", "2024-06-01", standing="in_force", day_sequence=9)
    stored = b.create(claim)
    assert [warning["code"] for warning in stored["warnings"]] == ["not_in_force"]
    b.post(f"/v1/transfers/{stored['id']}/accept").expect(403)
    b.record(patient, "transferred", "2020-01-01")
    for kind in "moved_away", "assigned", "lost":
        b.record(patient, kind, "2024-07-01", doctor="李医生")
    change(b, "PUT", stored, {**claim, "doctor": "李医生"})
    change(b, "DELETE", stored)
    b.post(f"/v1/records/{stored['id']}/restore", version=1, reason="test").expect(200)
    change(b, "PUT", b.record(patient, "called", "2024-06-02"), {**claim, "time": "2024-06-02"})
    b.record(patient, "called", "2024-06-03")
    b.post("/v1/records", {**claim, "time": "2024-06-03"}, on_conflict="correct").expect(200)
    import_rows(b, [{**claim, "time": "2024-06-04"}])
    change(b, "PUT", b.record(id_number(next(numbers)), "enrolled", "2024-06-05"),
           {**claim, "time": "2024-06-05"})

    alias = id_number(next(numbers))
    own = b.record(alias, "enrolled", "2024-06-06")
    admin.post(f"/v1/patients/{alias}/merge", {"into": patient}, reason="test").expect(200)
    assert summary(a, patient) == before and hospitals_read(b, patient) == {b.code}
    assert len(requests(a, side="to_answer")) == len(requests(b, side="sent")) == 7
    assert not listed(b) and not requests(b, side="to_answer")
    admin.delete(f"/v1/patients/{alias}/merge", reason="test").expect(200)
    assert standing(b, own) == "in_force"


def test_one_visit_does_not_let_a_clinic_answer_itself(a, b, patient):
    a.see(patient, "2024-01-10")
    b.see(patient, "2024-02-10", name="王建")
    asked = b.record(patient, "enrolled", "2024-02-10", doctor="李医生", reason="随子女居住")
    b.record(patient, "moved_away", "2024-02-11")
    b.post(f"/v1/transfers/{asked['id']}/accept").expect(403)
    both = {"id": asked["id"], "patient": asked["patient"], "id_number": patient,
            "event": "enrolled", "standing": "pending", "hospital": b.code, "time": "2024-02-10"}
    assert requests(a) == [{**both, "can_answer": True, "from": a.code, "name": "王建国"}]
    assert requests(b) == [{**both, "can_answer": False, "from": None, "name": "王建",
                            "programme": "hypertension", "doctor": "李医生", "reason": "随子女居住"}]


def test_an_answer_is_a_version_and_a_repeat_stays_a_repeat(county, admin, a, b, patient):
    old = a.record(patient, "enrolled", "2024-03-01")
    claim = b.event(patient, "enrolled", "2024-03-01")
    stored = b.create(claim)
    Clinic(county).post(f"/v1/transfers/{stored['id']}/accept").expect(404)
    for _ in range(2):
        assert a.post(f"/v1/transfers/{stored['id']}/accept").expect(200)["version"] == 2
    admin.post(f"/v1/transfers/{stored['id']}/decline").expect(409)
    versions = b.get(f"/v1/records/{stored['id']}/versions").expect(200)["versions"]
    assert [version["standing"] for version in versions] == ["pending", "in_force"]
    assert versions[0]["author"] != versions[1]["author"]
    [shown] = b.history(patient, hospital=b.code)
    for again in claim, {**claim, "programme": "hypertension"}, shown:
        reply = b.post("/v1/records", again, on_conflict="reject").expect(200)
        assert (reply["status"], reply["warnings"]) == ("duplicate", [])

    moved = change(a, "PUT", old, a.event(patient, "enrolled", "2024-09-01"))
    assert standing(a, moved) == "pending" and summary(admin, patient)["hospital"] == b.code


def test_a_death_from_elsewhere_waits_on_the_list(admin, a, b):
    dead, alive = id_number(next(numbers)), id_number(next(numbers))
    for number in dead, alive:
        a.see(number, "2024-01-10")
    true, false = (b.record(number, "died", "2024-05-01")["id"] for number in (dead, alive))
    assert [entry["death_pending"] for entry in a.rows("/v1/reports/overdue", "patients")] == [
        True, True]
    assert "deceased" not in admin.get(f"/fhir/Patient/{summary(a, dead)['patient']}").text
    assert a.see(alive, "2024-06-01")["warnings"] == []
    reply = a.post("/v1/transfers/accept", {"ids": [true, "0" * 62, "x"]}).expect(200)
    assert (reply["answered"], reply["refused"]) == (1, 2)
    a.post("/v1/transfers/decline", {"ids": [false]}, reason="同名").expect(200)
    a.post(f"/v1/transfers/{false}/accept", {}).expect(409)
    a.post("/v1/transfers/accept", {"ids": [1]}).expect(422)
    for number, verb in (dead, "accept"), (alive, "decline"):
        trail = admin.rows("/v1/audit", "entries", patient=summary(a, number)["patient"])
        assert any(entry["route"].endswith(f"/v1/transfers/{verb}") for entry in trail)
    assert listed(a) == [alive] and not summary(a, alive)["death_pending"] and not requests(a)


def test_undoing_an_import_voids_its_accepted_events(admin, a, b, patient):
    a.record(patient, "enrolled", "2024-01-10")
    report = import_rows(b, [b.event(patient, "transferred", "2024-03-01")])
    a.post(f"/v1/transfers/{requests(a)[0]['id']}/accept").expect(200)
    undo(b, report)
    assert summary(admin, patient)["hospital"] == a.code and not b.history(patient)


def test_reassigning_moves_a_leavers_patients(county, admin, a, b):
    people = [id_number(next(numbers)) for _ in range(5)]
    a.create_all([a.event(number, "enrolled", "2024-01-10", name="王建国", phone="13800000001",
                          doctor="李医生" if number == people[0] else "陈医生") for number in people])
    a.record(people[1], "died", "2024-02-01")
    order = {"doctor": "陈医生", "to_doctor": "赵医生"}
    assert a.post("/v1/reassignments", order, dry_run=True).expect(200)["patients"] == 3
    assert [a.post("/v1/reassignments", order).expect(200)["patients"] for _ in "12"] == [3, 0]
    assert sorted(listed(a, doctor="赵医生")) == sorted(people[2:])
    assert summary(a, people[2], as_of="2024-12-31")["doctor"] == "陈医生"
    assert a.get("/v1/jobs").expect(200)["jobs"][0]["kind"] == "reassignment"

    b.see(id_number(next(numbers)), "2024-01-10")
    order = {"hospital": a.code, "doctor": "赵医生", "to_hospital": b.code, "to_doctor": "孙医生"}
    for clinic in a, b:
        clinic.post("/v1/reassignments", order).expect(403)
    for wrong in {"to_hospital": "nowhere"}, {"hospital": None}, {"to_doctor": 5}:
        admin.post("/v1/reassignments", {**order, **wrong}).expect(422)
    a.post("/v1/reassignments", {"doctor": "赵医生"}).expect(422)
    assert admin.post("/v1/reassignments", order).expect(200)["patients"] == 3
    assert listed(a) == people[:1] and sorted(listed(b, doctor="孙医生")) == sorted(people[2:])
    assert summary(b, people[2])["phone"] == "13800000001"


def test_a_flood_of_events_is_refused(a, patient):
    reply = a.post("/v1/records/batch", [
        a.event(patient, "enrolled", str(date(2020, 1, 1) + timedelta(n))) for n in range(1001)])
    assert reply.expect(200)["created"] == 1000 and "at most 1000 events" in reply.text
    a.record(patient, "called", "2024-01-01")


def test_the_commands(county, a, b):
    suifang = Program(county.data)
    people = [id_number(next(numbers)) for _ in range(3)]
    for number in people:
        a.record(number, "enrolled", "2024-01-10", name="王建国", doctor="陈医生")
    first, *_ = (b.record(number, "transferred", "2024-03-01")["id"] for number in people)
    assert first in suifang("transfers", "--patient", people[0]).stdout
    suifang("transfers", "accept", status=2)
    refused = suifang("transfers", "decline", first, "0" * 62, status=3)
    assert "Answered: 1." in refused.stdout and "no such request" in refused.stderr
    suifang.run("transfers", "accept", "--all", "--url", county.url, env={"SUIFANG_TOKEN": a.token})
    assert sorted(listed(b)) == sorted(people[1:])
    moved = suifang("reassign", "--hospital", b.code, "--to-doctor", "孙医生")
    assert "reassigned: 2," in moved.stdout and len(listed(b, doctor="孙医生")) == 2


def test_an_export_makes_a_true_copy(start_server, admin, a, b, patient):
    a.record(patient, "transferred", "2024-01-10")
    a.post(f"/v1/transfers/{b.record(patient, 'enrolled', '2024-01-10')['id']}/accept").expect(200)
    a.record(patient, "enrolled", "2024-02-01")
    b.post(f"/v1/transfers/{a.record(patient, 'died', '2024-03-01')['id']}/decline").expect(200)
    copy = start_server().client("admin")
    copy.create_all(exported(admin, id_number=patient))
    assert {**summary(copy, patient), "patient": 0} == {**summary(admin, patient), "patient": 0}
    assert summary(copy, patient)["hospital"] == b.code and len(requests(copy)) == 1


def test_a_joined_hospitals_copy_has_the_same_standing(county, admin, a, b, patient):
    twin = Clinic(county)
    a.record(patient, "enrolled", "2024-01-10")
    asked = b.record(patient, "transferred", "2024-03-01")
    twin.see(id_number(next(numbers)), "2024-01-10")
    admin.post(f"/v1/hospitals/{twin.code}/join", {"into": b.code}).expect(200)
    twin.post("/v1/records", twin.event(patient, "transferred", "2024-03-01",
                                        standing="in_force")).expect(200)
    a.post(f"/v1/transfers/{asked['id']}/decline").expect(200)
    admin.delete(f"/v1/hospitals/{twin.code}/join").expect(200)
    assert [record["standing"] for record in twin.history(patient)] == ["declined"]


def test_events_of_release_1_decide_who_manages_but_open_nothing(start_server, suifang):
    suifang("restore", frozen.BACKUP, env=PASSPHRASE)
    server = start_server(data=suifang.data)
    admin, clinic = server.client("admin"), server.client("clinic")
    other = server.client("clinic", hospital=OTHER_HOSPITAL)
    sharing = server.client("clinic", shared_history=True)
    assert listed(clinic, "hearts/patients") == listed(admin, "hearts/patients", hospital=HOSPITAL)
    assert sorted(listed(clinic)) == [frozen.TAKEN, frozen.DISPUTED, frozen.OWN]
    assert {row["hospital"] for row in exported(clinic)} == {HOSPITAL}
    for number in frozen.TAKEN, frozen.VISITED:
        assert hospitals_read(sharing, number) == {HOSPITAL, OTHER_HOSPITAL}
    assert clinic.post("/v1/records/batch", frozen.ENROLMENTS).expect(200)["duplicate"] == 3

    waiting = {found["id_number"]: found for found in requests(other)}
    assert {number: found["standing"] for number, found in waiting.items()} == {
        frozen.TAKEN: "unconfirmed", frozen.DISPUTED: "unconfirmed"}
    again = clinic.create({**frozen.ENROLMENTS[1], "time": "2024-05-01"})
    assert standing(clinic, again) == "pending"
    taken, disputed = (f"/v1/transfers/{waiting[number]['id']}" for number in sorted(waiting))
    clinic.post(f"{taken}/accept").expect(403)
    other.post(f"{taken}/accept").expect(200)
    assert hospitals_read(clinic, frozen.TAKEN) == {HOSPITAL, OTHER_HOSPITAL}
    other.post(f"{disputed}/decline").expect(403)
    admin.post(f"{disputed}/decline").expect(200)
    assert summary(admin, frozen.DISPUTED)["hospital"] == OTHER_HOSPITAL

    # The store's own field and code keep their places beside those that this release adds.
    clinic.create({**frozen.ENROLMENTS[2], "event": "lost", "time": "2024-06-01"})
    assert {(row["event"], row.get("group")) for row in clinic.history(frozen.OWN)} == {
        ("lost", None), ("enrolled", None), ("reminded", 7)}


class Trial:
    """Random changes, made both to the server and to the model."""
    KINDS = 3 * ["visit"] + 2 * ["enrolled", "transferred", "moved_away"] + [
        "reading", "assigned", "lost", "called", "died"]
    ANSWERS = 2 * [("accept", "in_force")] + [("decline", "declined")]

    def __init__(self, server, admin, seed):
        self.random = random.Random(seed)
        self.clinics = [Clinic(server), Clinic(server), Clinic(server, shared_history=True)]
        self.callers = {None: admin, **{clinic.code: clinic for clinic in self.clinics}}
        self.patients = {id_number(next(numbers)): Patient() for _ in range(16)}

    def stored(self, number):
        """Each of the patient's records, under what tells an entry from the others."""
        return {(record["hospital"], record["time"]): record
                for record in self.callers[None].history(number)}

    def write(self, number, patient):
        clinic, kind = self.random.choice(self.clinics), self.random.choice(self.KINDS)
        scope = self.random.choice([clinic.code] * 6 + [None])
        day = f"2024-{self.random.randint(1, 12):02}-{self.random.choice([10, 20])}"
        entry = Entry(kind, clinic.code, day, author=scope)
        if any(self.is_tie(entry, other) for other in patient.entries):
            return
        if kind in ("visit", "reading"):
            record = (visit if kind == "visit" else reading)(number, day, hospital=clinic.code)
        else:
            entry.doctor = self.random.choice([None, "陈医生", "李医生"])
            record = clinic.event(number, kind, day, doctor=entry.doctor)
        # Or it could be a repeat of one that was voided.
        record["symptoms_other" if kind == "visit" else "note"] = f"no. {self.random.random()}"
        self.callers[scope].create(record)
        patient.add(scope, entry, shared_history=scope == self.clinics[-1].code)

    @staticmethod
    def is_tie(a, b):
        return a.day == b.day and (a.hospital == b.hospital or a.kind == b.kind == "visit")

    def answer(self, number, patient):
        for request in patient.requests()[:2]:
            scope = self.random.choice(list(self.callers))
            verb, result = self.random.choice(self.ANSWERS)
            record = self.stored(number)[request.hospital, request.day]
            may = patient.may_answer(scope, request)
            self.callers[scope].post(f"/v1/transfers/{record['id']}/{verb}").expect(
                200 if may else 403 if scope == request.hospital else 404)
            if may:
                patient.answer(request, result, scope)

    def void(self, number, patient):
        if patient.entries:
            entry = patient.entries.pop(self.random.randrange(len(patient.entries)))
            change(self.callers[entry.hospital], "DELETE",
                   self.stored(number)[entry.hospital, entry.day])

    def merge(self, number, patient):
        alias, merged = id_number(next(numbers)), Patient()
        for _ in range(3):
            self.write(alias, merged)
        if not patient.entries or any(self.is_tie(*pair) for pair in
                                      itertools.product(patient.entries, merged.entries)):
            self.patients[alias] = merged
            return
        self.callers[None].post(f"/v1/patients/{alias}/merge", {"into": number},
                                reason="test").expect(200)
        patient.absorb(merged, author=None)

    def check_patient(self, number, patient):
        for scope, caller in self.callers.items():
            readable = patient.readable(scope, shared_history=caller is self.clinics[-1])
            assert {(record["hospital"], record["time"], record.get("standing"))
                    for record in caller.history(number)} == {
                (entry.hospital, entry.day, entry.standing) for entry in readable}
        day = self.random.choice(["2024-06-30", "2024-12-31"])
        for scope in {None, patient.manager(day)} if patient.entries else []:
            found = summary(self.callers[scope], number, as_of=day)
            assert (found["hospital"], found["status"], found["doctor"]) == (
                patient.manager(day), patient.status(day), patient.doctor(day))

    @staticmethod
    def check_routes(clinic, readable):
        """Those that name no patient."""
        def keys(records):
            return sorted((row["patient"], row["hospital"], row["time"]) for row in records)

        for found in (exported(clinic), clinic.rows("/v1/records", limit=7),
                      clinic.rows("/v1/records", sort="systolic", limit=20)):
            assert keys(found) == sorted(readable)
        assert keys(clinic.rows("/v1/records", params={"from": "2024-07"})) == sorted(
            key for key in readable if key[2] >= "2024-07")
        assert keys(clinic.rows("/v1/records", hospital=clinic.code)) == sorted(
            key for key in readable if key[1] == clinic.code)
        by_hospital = Counter(hospital for _, hospital, _ in readable)
        stats = clinic.get("/v1/stats", group_by="hospital").expect(200)["rows"]
        assert {row["hospital"]: row["count"] for row in stats} == by_hospital
        every = " UNION ALL ".join(f"SELECT hospital FROM {item}" for item in
                                   ("hypertension_followup", "bp_reading", "care_event"))
        rows = clinic.post("/v1/sql", {"sql": every}).expect(200)["rows"]
        assert Counter(hospital for hospital, in rows) == by_hospital

    def check_lists(self):
        admin = self.callers[None]
        handles = {number: summary(admin, number)["patient"]
                   for number, patient in self.patients.items() if patient.entries}
        for clinic in self.clinics:
            overdue = clinic.rows("/v1/reports/overdue", "patients")
            assert {entry["patient"] for entry in overdue} == {
                handles[number] for number, patient in self.patients.items()
                if patient.manager() == clinic.code and patient.status() == "active"}
            assert sorted((found["patient"], found["hospital"], found["time"], found["can_answer"])
                          for found in requests(clinic, limit=3)) == sorted(
                (handles[number], request.hospital, request.day, may)
                for number, patient in self.patients.items() for request in patient.requests()
                if (may := patient.may_answer(clinic.code, request))
                or request.hospital == clinic.code)
            self.check_routes(clinic, {(handles[number], entry.hospital, entry.day)
                                       for number, patient in self.patients.items()
                                       for entry in patient.readable(clinic.code)})
        for report in "national", "hearts", "quality":
            asked = {"month": "2024-12", "months": 12}
            bureau = admin.get(f"/v1/reports/{report}", **asked).expect(200)["series"]
            for clinic in self.clinics:
                own = clinic.get(f"/v1/reports/{report}", **asked).expect(200)["series"]
                assert [month["rows"] for month in own] == [
                    [row for row in month["rows"] if row["hospital"] == clinic.code]
                    for month in bureau]


@pytest.mark.parametrize("seed", range(2))
def test_random_histories_follow_the_model(county, admin, seed):
    trial = Trial(county, admin, seed)
    for step in range(1, 241):
        number, patient = trial.random.choice(list(trial.patients.items()))
        [act] = trial.random.choices([trial.write, trial.answer, trial.void, trial.merge],
                                     [24, 8, 3, 1])
        act(number, patient)
        trial.check_patient(number, patient)
        if step % 80 == 0:
            trial.check_lists()
    assert {entry.standing for patient in trial.patients.values() for entry in patient.entries} == {
        None, "in_force", "pending", "declined"}
