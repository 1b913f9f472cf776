"""A random county, which makes each change both to a server and to the model in roster.py."""
import itertools
import random
from dataclasses import dataclass
from datetime import date, timedelta
from urllib.parse import quote

from .importing import finished
from .records import csv_of, id_number, reading, visit
from .roster import CLAIMS, EDITS, Entry, Patient

FIRST_PASSWORD, PASSWORD = "Given-at-the-desk-7", "Plum rain 2 weeks"
NAMES = "王建国", "李秀英", "赵德胜"
DOCTORS = "陈医生", "孙医生", "周医生"
NO_RECORD = "0" * 62
KINDS = (*6 * ["visit"], *2 * CLAIMS, *EDITS, "reading", "attachment", "called", "assigned", "lost",
         "moved_away", "moved_away", "died")
# Every route that a change goes through.
CHANGES = {
    "POST /v1/records", "POST /v1/records/batch", "POST /v1/imports", "POST /v1/attachments",
    "PUT /v1/records/{id}", "DELETE /v1/records/{id}", "POST /v1/records/{id}/restore",
    "POST /v1/transfers/{id}/accept", "POST /v1/transfers/{id}/decline",
    "POST /v1/transfers/accept", "POST /v1/transfers/decline", "POST /v1/reassignments",
    "PATCH /v1/patients/{patient}", "POST /v1/patients/{patient}/proposals/{proposal}/confirm",
    "POST /v1/patients/{patient}/proposals/{proposal}/dismiss", "PUT /v1/hospitals/{hospital}",
    "POST /v1/users", "DELETE /v1/users/{username}", "DELETE /v1/tokens/{id}"}


@dataclass(eq=False)
class Caller:
    client: object
    role: str
    scope: str = None  # a clinic's hospital
    shared_history: bool = False
    manages_users: bool = False
    username: str = None


def locate(route, *parts):
    """The method and the path of a route, with `parts` in the places that it has for them."""
    method, pattern = route.split()
    parts = iter(parts)
    return method, "/".join(quote(str(next(parts))) if piece.startswith("{") else piece
                            for piece in pattern.split("/"))


class County:
    def __init__(self, server, seed):
        self.server = server
        self.random = random.Random(seed)
        self.serials = itertools.count(1)
        self.routes_used = set()
        self.admin = Caller(server.client(), "admin")
        self.analyst = Caller(server.client("analyst"), "analyst")

        self.parents = {}
        for code in (f"H{n}" for n in range(8)):
            self.parents[code] = self.random.choice([None, *list(self.parents)[:4]])
            self.admin.client.post("/v1/hospitals", {
                "code": code, "name": f"村{code}", "parent": self.parents[code]}).expect(200)
        self.hospitals = list(self.parents)
        self.covers = Patient(self.parents).covers

        self.patients = {id_number(n): Patient(self.parents) for n in range(12)}
        self.handles = {}
        self.stored = {}  # each entry's record, as the admin last read it
        self.voided = []  # (ID number, entry)
        self.owners = {"imports": {}, "jobs": {}}  # the hospital of whoever began each

        self.clinics, self.disabled = [], []
        self.accounts = {}
        for hospital, shares in zip(self.random.sample(self.hospitals, 5),
                                    itertools.cycle([True, False])):
            client = server.client("clinic", hospital=hospital, shared_history=shares)
            self.clinics.append(Caller(client, "clinic", hospital, shares))
        for hospital in "H0", self.random.choice(self.hospitals):
            self.sign_in(self.add_account(self.admin, hospital, manages_users=True))

    def send(self, caller, route, *parts, **options):
        self.routes_used.add(route)
        return caller.client.request(*locate(route, *parts), **options)

    def pick_writer(self):
        return self.random.choice([self.admin, *self.clinics])

    def pick_hospital(self, caller):
        """Now and then it is one that the caller does not cover."""
        own = [hospital for hospital in self.hospitals if self.covers(caller.scope, hospital)]
        return self.random.choice(own if self.random.random() < 0.9 else self.hospitals)

    def pick_patient(self, suits=bool):
        """One that suits, if any does."""
        everyone = list(self.patients.items())
        return self.random.choice([pair for pair in everyone if suits(pair[1])] or everyone)

    def new_phone(self):
        return f"138{next(self.serials):08}"

    def read_new(self, number):
        """The one record of the patient's that the model lacks."""
        known = {record["id"] for record in self.stored.values()}
        [record] = [row for row in self.admin.client.history(number) if row["id"] not in known]
        self.handles[number] = record["patient"]
        return record

    def enter(self, caller, number, entry, record):
        """Gives the model an entry that the server has just stored, and perhaps dated."""
        entry.day, _, entry.clock = record["time"].partition("T")
        entry.author = caller
        self.stored[entry] = record
        self.patients[number].add(caller.scope, entry, caller.shared_history)

    def note_jobs(self, caller):
        for job in self.admin.client.get("/v1/jobs").expect(200)["jobs"]:
            if job["kind"] in ("import", "reassignment"):
                self.owners["jobs"].setdefault(job["job"], caller.scope)

    def pick_day(self, patient, kind):
        """No two are equal, and deaths follow the rest."""
        days = (str(date(2024, 1, 1) + timedelta(n))
                for n in (range(336, 366) if kind == "died" else range(335)))
        taken = {entry.day for entry in patient.arrivals}
        return self.random.choice([day for day in days if day not in taken])

    def draft(self, number, entry, **more):
        fields = {"hospital": entry.hospital, "name": entry.name, "phone": entry.phone, **more}
        if entry.kind in ("visit", "reading"):
            return (visit if entry.kind == "visit" else reading)(
                number, entry.day, **self.random.choice([{"systolic": 120, "diastolic": 70},
                                                         {"systolic": 170, "diastolic": 100}]),
                **fields)
        return {"item": "care_event", "id_number": number, "time": entry.day, "event": entry.kind,
                "doctor": entry.doctor, **fields}

    def write(self, kind=None, route=None, caller=None):
        caller, kind = caller or self.pick_writer(), kind or self.random.choice(KINDS)
        number, patient = self.pick_patient()
        entry = Entry(kind, self.pick_hospital(caller), self.pick_day(patient, kind))
        may = self.covers(caller.scope, entry.hospital)
        if kind != "attachment":
            entry.name = self.random.choice(NAMES if kind == "renamed" else [NAMES[0], NAMES[0],
                                                                             *NAMES[:2], None])
            entry.phone = self.random.choice([None, self.new_phone()])
        if kind in (*CLAIMS, "assigned"):
            entry.doctor = self.random.choice([None, *DOCTORS[:2]])

        if kind == "attachment":
            self.send(caller, "POST /v1/attachments", body=f"{number} {entry.day}", patient=number,
                      hospital=entry.hospital, time=entry.day).expect(201 if may else 403)
        elif route == "import":
            report = finished(caller.client, self.send(caller, "POST /v1/imports",
                                                       body=csv_of([self.draft(number, entry)])))
            assert report["created"] == may
            self.owners["imports"][report["import"]] = caller.scope
            self.note_jobs(caller)
        elif route == "batch":
            reply = self.send(caller, "POST /v1/records/batch", json=[self.draft(number, entry)])
            assert reply.expect(200)["created"] == may
        else:
            self.send(caller, "POST /v1/records",
                      json=self.draft(number, entry)).expect(201 if may else 403)
        if may:
            self.enter(caller, number, entry, self.read_new(number))

    def refresh(self, entry):
        record = self.admin.client.get(f"/v1/records/{self.stored[entry]['id']}").expect(200)
        self.stored[entry] = record
        return record

    def amend(self, route):
        """Corrects a visit, or voids any record."""
        def choices(patient):
            return patient.visits() if route.startswith("PUT") else patient.entries

        caller, (number, patient) = self.pick_writer(), self.pick_patient(choices)
        entry = self.random.choice(choices(patient))
        record, may = self.refresh(entry), self.covers(caller.scope, entry.hospital)
        better = route.startswith("PUT") and self.draft(
            number, entry, symptoms_other=f"no. {next(self.serials)}")
        self.send(caller, route, record["id"], json=better or None, reason="test",
                  headers={"If-Match": f'"{record["version"]}"'}).expect(200 if may else 404)
        if may and better:
            entry.author = caller
            self.refresh(entry)
        elif may:
            patient.entries.remove(entry)
            self.voided.append((number, entry))

    def restore(self):
        """A clinic's, since an admin's keeps the standing that the event had."""
        caller = self.random.choice(self.clinics)
        number, entry = self.random.choice(self.voided or [(None, None)])
        may = entry and self.covers(caller.scope, entry.hospital)
        record = self.stored[entry] if entry else {"id": NO_RECORD, "version": 1}
        self.send(caller, "POST /v1/records/{id}/restore", record["id"], version=record["version"],
                  reason="test").expect(200 if may else 404)
        if may:
            self.voided.remove((number, entry))
            entry.standing, entry.sequence = None, 0
            self.enter(caller, number, entry, self.refresh(entry))

    def answer(self, verb, in_bulk):
        caller, (_, patient) = self.pick_writer(), self.pick_patient(Patient.requests)
        request = self.random.choice(patient.requests() or [None])
        may = bool(request) and patient.may_answer(caller.scope, request)
        record = self.stored[request]["id"] if request else NO_RECORD
        if in_bulk:
            reply = self.send(caller, f"POST /v1/transfers/{verb}", json={"ids": [record]})
            assert reply.expect(200)["answered"] == may
        else:
            is_own = request and self.covers(caller.scope, request.hospital)
            self.send(caller, "POST /v1/transfers/{id}/" + verb, record).expect(
                200 if may else 403 if is_own else 404)
        if may:
            patient.answer(request, "in_force" if verb == "accept" else "declined", caller)

    def reassign(self):
        caller = self.pick_writer()
        old = self.pick_hospital(caller)
        new = self.random.choice([old, self.pick_hospital(caller)])
        doctor = self.random.choice([None, *DOCTORS[:2]])
        reply = self.send(caller, "POST /v1/reassignments", json={
            "hospital": old, "doctor": doctor, "to_hospital": f"村{new}", "to_doctor": DOCTORS[2]})
        if not (self.covers(caller.scope, old) and self.covers(caller.scope, new)):
            reply.expect(403)
            return
        moved = {}
        for number, patient in self.patients.items():
            if (patient.manager() == old and patient.status() in ("active", "not_enrolled")
                    and doctor in (None, patient.doctor())):
                entry = moved[number] = Entry("assigned", new, None, doctor=DOCTORS[2])
                if new != old:
                    entry.kind = "transferred"
                    entry.name, entry.phone = patient.details(caller.scope)
                self.enter(caller, number, entry, self.read_new(number))
        assert (reply.expect(200)["patients"], reply.json["pending"]) == (
            len(moved), sum(not entry.counts for entry in moved.values()))
        self.note_jobs(caller)

    def edit(self, verb=None):
        """Gives new details, or with a `verb` answers a proposal."""
        caller, (number, patient) = self.pick_writer(), self.pick_patient()
        is_known = bool(patient.readable(caller.scope))
        if verb:
            listed = caller.client.get(f"/v1/patients/{number}/details").json.get("proposals")
            given = listed[0] if listed else {"id": "0" * 16}
            is_known &= bool(listed)
            reply = self.send(caller, "POST /v1/patients/{patient}/proposals/{proposal}/" + verb,
                              number, given["id"])
        else:
            given = {"phone": self.new_phone(), "name": self.random.choice([None, None, *NAMES])}
            reply = self.send(caller, "PATCH /v1/patients/{patient}", number, json=given)
        reply.expect(200 if is_known else 404)
        if not is_known:
            return
        record = self.read_new(number)
        assert self.covers(caller.scope, record["hospital"])
        entry = Entry(record["event"], record["hospital"], None, name=record.get("name"),
                      phone=record.get("phone"))
        self.enter(caller, number, entry, record)
        assert (reply.json.get("name"), reply.json.get("phone")) == patient.details(caller.scope)
        for detail in () if verb == "dismiss" else ("name", "phone"):
            assert given.get(detail) in (None, reply.json.get(detail))

    def move_hospital(self):
        hospital, parent = self.random.choice(self.hospitals), self.random.choice(
            [None, *self.hospitals])
        is_cycle = parent and self.covers(hospital, parent)
        self.send(self.admin, "PUT /v1/hospitals/{hospital}", hospital,
                  json={"parent": parent}).expect(409 if is_cycle else 200)
        if not is_cycle:
            self.parents[hospital] = parent

    def reaches(self, caller, account):
        return caller is self.admin or (
            caller.manages_users and self.covers(caller.scope, account.scope)
            and not (account.manages_users and account.scope == caller.scope)
            and caller.shared_history >= account.shared_history)

    def add_account(self, caller, hospital, manages_users):
        account = Caller(None, "clinic", hospital, self.random.random() < 0.3, manages_users,
                         f"staff{next(self.serials)}")
        may = self.reaches(caller, account)
        self.send(caller, "POST /v1/users", json={
            "username": account.username, "name": "李医生", "role": "clinic", "hospital": hospital,
            "shared_history": account.shared_history, "manages_users": manages_users,
            "password": FIRST_PASSWORD}).expect(201 if may else 403)
        if may:
            self.accounts[account.username] = account
        return account

    def sign_in(self, account):
        client = account.client = self.server.connect(None)
        client.token = client.post("/v1/sessions", {
            "username": account.username, "password": FIRST_PASSWORD}).expect(201)["token"]
        client.token = client.put("/v1/users/self/password", {
            "current": FIRST_PASSWORD, "password": PASSWORD}).expect(200)["token"]
        self.clinics.append(account)

    def hire(self):
        manager = self.random.choice([self.admin] + [c for c in self.clinics if c.manages_users])
        self.add_account(manager, self.pick_hospital(manager), self.random.random() < 0.3)

    def disable(self):
        caller = self.random.choice([self.admin] + [c for c in self.clinics if c.manages_users])
        account = self.random.choice([a for a in self.accounts.values() if a is not caller])
        may = self.reaches(caller, account)
        self.send(caller, "DELETE /v1/users/{username}",
                  account.username).expect(200 if may else 404)
        if may and account in self.clinics:
            self.clinics.remove(account)
            self.disabled.append(account)

    def revoke(self):
        caller = self.random.choice([clinic for clinic in self.clinics if not clinic.username])
        token = caller.client.get("/v1/tokens/self").expect(200)["id"]
        self.send(self.admin, "DELETE /v1/tokens/{id}", token).expect(200, 204)
        self.clinics.remove(caller)
        self.disabled.append(caller)

    def deal(self):
        """Changes of every kind, shuffled but for the first, which make the rest possible."""
        rest = 28 * [(self.write,)] + 5 * [(self.write, "transferred", None, self.admin)]
        rest += 3 * [(self.edit,)] + 2 * [
            (self.write, None, "batch"), (self.write, "attachment"), (self.reassign,),
            (self.amend, "PUT /v1/records/{id}"), (self.amend, "DELETE /v1/records/{id}"),
            (self.restore,), (self.edit, "confirm"), (self.edit, "dismiss"), (self.move_hospital,),
            *itertools.product([self.answer], ["accept", "decline"], [False, True]),
            (self.answer, "accept", False)] + [
            (self.write, "visit", "import"), (self.write, "enrolled", "import"), (self.hire,)]
        self.random.shuffle(rest)
        return 6 * [(self.write, "visit")] + rest
