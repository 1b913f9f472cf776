"""The tree, the staff, the roster and the details together: in a random county, every route shows
each caller exactly what the model in support/roster.py does. $SUIFANG_SEEDS asks for more counties.
"""
import json
import os
import re
from collections import Counter
from dataclasses import replace

import pytest
from support import csv_of, id_number, reading, visit
from support.county import CHANGES, NAMES, County, locate
from support.importing import exported, finished, import_rows, undo
from test_tokens import operations

ITEMS = "hypertension_followup", "bp_reading", "care_event", "attachment"
YEAR_END = "2024-12-31"
READS = {f"GET {path}" for path in """
    /v1/patients/{patient}/records /v1/patients/{patient} /v1/patients/{patient}/details
    /v1/patients /v1/records /v1/records/{id} /v1/records/{id}/versions /v1/stats /v1/export
    /v1/attachments /v1/attachments/{id} /v1/transfers /v1/reports/overdue /v1/reports/alerts
    /v1/reports/roster
    /v1/reports/{report} /v1/reports/{report}/patients /fhir/Observation /fhir/Observation/{id}
    /fhir/Patient /fhir/Patient/{id} /fhir/$export /v1/hospitals /v1/hospitals/{hospital}
    /v1/imports /v1/imports/{id} /v1/jobs /v1/jobs/{id} /v1/users /v1/users/{username} /v1/audit
    """.split()} | {"POST /v1/patients/search", "POST /v1/sql"}
# These find nothing of what the caller may not see, by its id.
BY_ID = {
    "imports": ["POST /v1/imports/{id}/files", "DELETE /v1/imports/{id}/files",
                "POST /v1/imports/{id}/run", "POST /v1/imports/{id}/stop",
                "POST /v1/imports/{id}/undo", "GET /v1/imports/{id}/rejects"],
    "jobs": ["DELETE /v1/jobs/{id}"],
    "users": ["PUT /v1/users/{username}", "POST /v1/users/{username}/enable",
              "POST /v1/users/{username}/password", "DELETE /v1/users/{username}/second-factor"]}
EXCUSED = {
    "is only for an admin, who sees everything; test_tokens.py has the others refused": """
        POST /v1/patients/{patient}/merge, DELETE /v1/patients/{patient}/merge, GET /v1/merges,
        DELETE /v1/patients/{patient}, DELETE /v1/patients/{patient}/erasure, GET /v1/withheld,
        PUT /v1/patients/{patient}/restriction, DELETE /v1/patients/{patient}/restriction,
        POST /v1/hospitals, POST /v1/hospitals/import, POST /v1/hospitals/{hospital}/join,
        DELETE /v1/hospitals/{hospital}/join, DELETE /v1/hospitals/{hospital}/aliases/{alias},
        GET /v1/indexes, POST /v1/indexes, GET /v1/indexes/{name}, DELETE /v1/indexes/{name},
        POST /v1/indexes/{name}/rebuild, POST /v1/backup, POST /v1/check, PUT /v1/rules,
        GET /v1/tokens, POST /v1/tokens, POST /v1/tokens/links, POST /v1/tokens/resume,
        GET /v1/sign-in-policy, PUT /v1/sign-in-policy, GET /v1/shards, POST /v1/shards/compact,
        POST /v1/shards/{id}/split, POST /v1/shards/{id}/compact, POST /v1/shards/{id}/move,
        POST /v1/nodes/{name}/drain, DELETE /v1/nodes/{name}/drain, GET /v1/compression,
        PUT /v1/compression/{item}, PUT /v1/datasets/{item}""",
    "has headings only, and test_remembered.py has its scope": """
        GET /v1/mappings, DELETE /v1/mappings/{id}""",
    "is about the caller alone": """
        GET /v1/tokens/self, POST /v1/sessions, DELETE /v1/sessions/self, POST /sign-in,
        PUT /v1/users/self/password, POST /v1/users/self/second-factor,
        PUT /v1/users/self/second-factor""",
    "has nothing of any patient or hospital": """
        GET /v1/rules, GET /v1/datasets, GET /v1/datasets/{item}, GET /v1/datasets/{item}/file,
        GET /v1/datasets/{item}/template, GET /fhir/metadata, GET /v1/alerts, GET /metrics,
        GET /healthz, GET /openapi.json, GET /, GET /web/{folder}/{file}""",
}


def same(found, expected):
    assert Counter(found) == Counter(expected)


def contact(row):
    return row.get("name"), row.get("phone")


def fhir_contact(resource):
    return resource.get("name", [{}])[0].get("text"), resource.get("telecom", [{}])[0].get("value")


def counts_of(row):
    return Counter({name: value for name, value in row.items()
                    if type(value) is int and not name.endswith("_rate")})


class View:
    """What one caller should see now, and the checks that it does."""

    def __init__(self, county, caller):
        self.county, self.caller, self.scope = county, caller, caller.scope
        self.is_named = caller.role != "analyst"
        self.asked = {}  # the last request that each route answered
        self.patients = {county.handles[number]: patient
                         for number, patient in county.patients.items() if number in county.handles}
        self.numbers = {handle: number for number, handle in county.handles.items()}
        self.entries = [(handle, entry) for handle, patient in self.patients.items()
                        for entry in patient.readable(self.scope)]
        self.known = {handle for handle, _ in self.entries}
        self.hospitals = [code for code in county.hospitals if self.covers(code)]

        # Whatever else a reply holds, it must have none of these.
        shown = [entry for patient in self.patients.values() for entry in patient.arrivals
                 if self.covers(entry.hospital) or entry in patient.readable(self.scope)]
        self.secrets = {entry.phone for patient in self.patients.values()
                        for entry in patient.arrivals} - {entry.phone for entry in shown} - {None}
        for handle, patient in self.patients.items():
            if not any(entry in shown for entry in patient.arrivals):
                self.secrets |= {handle, self.numbers[handle]}
        if not self.is_named:
            self.secrets = {*NAMES, *self.numbers.values(), *(e.phone for e in shown)} - {None}

    def covers(self, hospital):
        return self.county.covers(self.scope, hospital)

    def details(self, handle):
        return self.patients[handle].details(self.scope) if self.is_named else (None, None)

    def ids(self, entries, *kinds):
        return [self.county.stored[entry]["id"] for entry in entries
                if not kinds or entry.kind in kinds]

    def send(self, route, *parts, status=200, **options):
        reply = self.county.send(self.caller, route, *parts, **options)
        assert reply.status == status, f"{route} {parts} {options}: {reply.text}"
        text = reply.text
        assert not [secret for secret in self.secrets if secret in text and secret not in parts]
        if status == 200:
            self.asked[route] = parts, options
        return reply

    def get(self, path, *parts, **options):
        return self.send(f"GET {path}", *parts, **options).json

    def rows(self, path, key, *parts, limit=1000, **options):
        page = self.get(path, *parts, limit=limit, **options)
        if not page["next"]:
            return page[key]
        return page[key] + self.rows(path, key, *parts, limit=limit,
                                     **{**options, "cursor": page["next"]})

    def lines(self, path, **options):
        return [json.loads(line)
                for line in self.send(f"GET {path}", **options).body.splitlines()]

    def sql(self, statement):
        return map(tuple, self.send("POST /v1/sql", json={"sql": statement}).json["rows"])

    def resources(self, path, **options):
        return [entry["resource"]
                for entry in self.get(path, _count=1000, **options).get("entry", [])]

    def check_patient(self, handle):
        patient = self.patients[handle]
        key = self.numbers[handle] if self.is_named else handle
        readable = patient.readable(self.scope, self.caller.shared_history)
        history = self.rows("/v1/patients/{patient}/records", "records", key)
        same(((row["id"], row["hospital"], row.get("standing")) for row in history),
             ((*self.ids([entry]), entry.hospital, entry.standing) for entry in readable))

        status = 200 if readable else 404
        summary = self.get("/v1/patients/{patient}", key, status=status)
        resource = self.get("/fhir/Patient/{id}", handle, status=status)
        details = self.get("/v1/patients/{patient}/details", key,
                           status=status if self.is_named else 403)
        if not readable:
            return
        assert contact(summary) == contact(details) == fhir_contact(resource)
        assert contact(summary) == self.details(handle)
        assert summary["visits"] == sum(entry.kind == "visit" for entry in readable)
        known = replace(patient, entries=readable)
        if patient.manager() and self.covers(patient.manager()):
            assert (summary["hospital"], summary["status"]) == (patient.manager(), patient.status())
        elif known.manager() != patient.manager():
            assert (summary["hospital"], summary["status"]) == (
                None, "died" if known.status() == "died" else "managed_elsewhere")
        else:
            assert (summary["hospital"], summary["status"]) == (known.manager(), known.status())
        if self.is_named and len(readable) == len(patient.entries):
            assert summary["doctor"] == patient.doctor()

    def check_ids(self):
        everything = [(patient, entry) for patient in self.patients.values()
                      for entry in patient.entries]
        files = [pair for pair in everything if pair[1].kind == "attachment"]
        for patient, entry in self.county.random.sample(everything, 6) + files[:3]:
            [record] = self.ids([entry])
            may = entry in patient.readable(self.scope, self.caller.shared_history)
            self.get("/v1/records/{id}", record, status=200 if may else 404)
            self.get("/v1/records/{id}/versions", record,
                     status=200 if self.covers(entry.hospital) else 404)
            self.get("/fhir/Observation/{id}", record,
                     status=200 if may and entry.kind in ("visit", "reading") else 404)
            self.send("GET /v1/attachments/{id}", record, status=403 if not self.is_named else
                      200 if may and entry.kind == "attachment" else 404)

    def check_records(self):
        entries = [entry for _, entry in self.entries]
        for found in (self.rows("/v1/records", "records", limit=40), self.lines("/v1/export"),
                      self.rows("/v1/records", "records", sort="systolic")):
            same((row["id"] for row in found), self.ids(entries))
        assert self.get("/v1/records", total=True, limit=1)["total"] == len(entries)
        same((row["id"] for row in self.rows("/v1/attachments", "records")),
             self.ids(entries, "attachment"))
        same(self.sql(" UNION ALL ".join(f"SELECT id FROM {item}" for item in ITEMS)),
             ((record,) for record in self.ids(entries)))
        assert {row["hospital"]: row["count"]
                for row in self.get("/v1/stats", group_by="hospital")["rows"]} == Counter(
            entry.hospital for entry in entries)

        measured = self.ids(entries, "visit", "reading")
        same((found["id"] for found in self.resources("/fhir/Observation")), measured)
        same((found["id"] for found in self.lines("/fhir/$export")), [*self.known, *measured])

        top = self.county.random.choice(self.hospitals)
        below = [entry for entry in entries if self.county.covers(top, entry.hospital)]
        same((row["id"] for row in self.rows("/v1/records", "records", under=top)), self.ids(below))
        same((row["id"] for row in self.lines("/v1/export", hospital=top)),
             self.ids(entry for entry in below if entry.hospital == top))
        assert {row["child"]: row["count"]
                for row in self.get("/v1/stats", under=top, group_by="child")["rows"]} == Counter(
            self.branch(top, entry.hospital) for entry in below)

    def check_patients(self):
        expected = [(handle, *self.details(handle)) for handle in self.known]
        same(((row["patient"], *contact(row))
              for row in self.rows("/v1/patients", "patients", limit=7)), expected)
        same(((found["id"], *fhir_contact(found)) for found in self.resources("/fhir/Patient")),
             expected)
        same(self.sql("SELECT patient, name, phone FROM patients" if self.is_named else
                      "SELECT patient, NULL, NULL FROM patients"), expected)
        for handle in self.county.random.sample(list(self.patients), 3) * self.is_named:
            def search(**wanted):
                reply = self.send("POST /v1/patients/search", json=wanted)
                return [(row["patient"], *contact(row)) for row in reply.json["patients"]]

            entry = [found for found in expected if found[0] == handle]
            assert search(id_number=self.numbers[handle]) == entry
            _, phone = self.patients[handle].details(None)
            if phone in self.secrets or entry and phone and phone == entry[0][2]:
                assert search(phone=phone) == ([] if phone in self.secrets else entry)

    def branch(self, top, hospital):
        """The row under `top` that the hospital counts in."""
        while top not in (hospital, self.county.parents[hospital]):
            hospital = self.county.parents[hospital]
        return hospital

    def managed(self, suits, *day):
        return {handle: patient.manager(*day) for handle, patient in self.patients.items()
                if patient.manager(*day) and self.covers(patient.manager(*day)) and suits(patient)}

    def check_reports(self):
        def is_registered(patient):
            return patient.status() != "died" and (patient.visits() or any(
                event.counts for event in patient.events("enrolled")))

        for report, number, suits in (
                ("national", "managed", lambda patient: patient.visits()),
                ("hearts", "registered", is_registered),
                ("quality", "patients", lambda patient: patient.status(YEAR_END) == "active")):
            counted = self.managed(suits, YEAR_END)
            rows = self.get("/v1/reports/{report}", report, year=2024)["rows"]
            assert {row["hospital"]: row[number] for row in rows if row[number]} == Counter(
                counted.values())
            bureau = self.county.admin.client.get(f"/v1/reports/{report}", year=2024).json["rows"]
            if self.is_named:  # an analyst has no quality row for a hospital that sent nothing
                assert rows == [row for row in bureau if self.covers(row["hospital"])]
            listed = self.rows("/v1/reports/{report}/patients", "patients", report, year=2024,
                               number=number)
            same((row["patient"] for row in listed), list(counted))

            top = self.county.random.choice(self.hospitals)
            sums = {self.branch(top, code): Counter() for code in self.hospitals
                    if self.county.covers(top, code)}
            for row in bureau:
                if self.county.covers(top, row["hospital"]):
                    sums[self.branch(top, row["hospital"])] += counts_of(row)
            subtree = self.get("/v1/reports/{report}", report, year=2024, under=top)
            assert {row["hospital"]: +counts_of(row) for row in subtree["rows"]} == sums
            assert +counts_of(subtree["total"]) == sum(sums.values(), Counter())

    def check_work(self):
        def is_high(patient):
            latest = max(patient.visits(), key=lambda entry: entry.day, default=None)
            return latest and self.county.stored[latest]["systolic"] > 160

        active = self.managed(lambda patient: patient.status() == "active")
        in_care = self.managed(lambda patient: patient.status() in ("active", "not_enrolled"))
        top = self.county.random.choice(self.hospitals)
        for name, params, expected in (
                ("overdue", {}, active),
                ("roster", {}, in_care),
                ("overdue", {"under": top},
                 [handle for handle in active if self.county.covers(top, active[handle])]),
                ("alerts", {}, [handle for handle in active if is_high(self.patients[handle])])):
            same(((row["patient"], row["hospital"], *contact(row))
                  for row in self.rows(f"/v1/reports/{name}", "patients", **params)),
                 ((handle, in_care[handle], *self.details(handle)) for handle in expected))
        if not self.is_named:
            return
        same(((row["id"], row["can_answer"], row["from"], row.get("name"))
              for row in self.rows("/v1/transfers", "transfers")),
             ((*self.ids([request]), may, patient.holder(request) if may else None,
               self.details(handle)[0])
              for handle, patient in self.patients.items() for request in patient.requests()
              if (may := patient.may_answer(self.scope, request)) or self.covers(request.hospital)))

    def check_hospitals(self):
        same((row["hospital"] for row in self.get("/v1/hospitals")["hospitals"]), self.hospitals)
        same(self.sql("SELECT hospital FROM hospitals"), ((code,) for code in self.hospitals))
        for code in self.county.random.sample(self.county.hospitals, 2):
            self.get("/v1/hospitals/{hospital}", code, status=200 if self.covers(code) else 404)
            if not self.covers(code):
                self.get("/v1/reports/overdue", under=code, status=400)

    def check_owned(self, kind, route, name, visible):
        """`visible` says of each import, job or account whether the caller may see it."""
        listed = [row[name] for row in self.get(f"/v1/{kind}")[kind]]
        same((key for key in listed if self.scope or key in visible), filter(visible.get, visible))
        for key in self.county.random.sample(list(visible), min(3, len(visible))):
            self.get(route, key, status=200 if visible[key] else 404)
        hidden = [key for key in visible if not visible[key] and key != self.caller.username]
        for other in BY_ID[kind] * bool(hidden):
            has_body = other.startswith("PUT") or other.endswith("/files") and "POST" in other
            self.send(other, hidden[0], json={} if has_body else None, status=404)

    def check_administration(self):
        county = self.county
        for kind, name in ("imports", "import"), ("jobs", "job"):
            self.check_owned(kind, f"/v1/{kind}/{{id}}", name, {
                key: not self.scope or bool(owner) and self.covers(owner)
                for key, owner in county.owners[kind].items()})
        if self.caller.manages_users or not self.scope:
            self.check_owned("users", "/v1/users/{username}", "username", {
                name: county.reaches(self.caller, account)
                for name, account in county.accounts.items()})
        else:
            self.get("/v1/users", status=403)

    def check_trail(self, auditor):
        """It tells of a history that was read, and whether others' records were in it."""
        handles = sorted(self.known or self.patients, key=self.numbers.get)
        handle = self.county.random.choice(handles)
        readable = self.patients[handle].readable(self.scope, self.caller.shared_history)
        self.get("/v1/audit", status=403 if self.caller.role != "admin" else 200)
        token = self.caller.client.get("/v1/tokens/self").json["id"]
        self.get("/v1/patients/{patient}/records", handle, limit=1000)
        entries = auditor.get("/v1/audit", token=token, patient=handle, bulk=False).json["entries"]
        assert ("GET /v1/patients/{patient}/records", len(readable),
                not all(self.covers(entry.hospital) for entry in readable)) in [
            (entry["route"], entry.get("records", 0), entry.get("shared_history", False))
            for entry in entries]

    def check(self, auditor):
        for handle in self.patients:
            self.check_patient(handle)
        self.check_ids()
        self.check_records()
        self.check_patients()
        self.check_reports()
        self.check_work()
        self.check_hospitals()
        if self.is_named:
            self.check_administration()
        self.check_trail(auditor)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUIFANG_SEEDS", 2))))
def test_each_caller_sees_what_the_model_says(start_server, seed):
    server = start_server()
    county, auditor = County(server, seed), server.client("auditor")
    for last in county.revoke, county.disable:
        for change, *terms in county.deal() + [(last,)]:
            change(*terms)
        views = [View(county, caller) for caller in (county.admin, county.analyst, *county.clinics)]
        for view in views:
            view.check(auditor)

    shut_out = [(caller.client, 401) for caller in county.disabled]
    for client, status in shut_out + [(server.client("device"), 403), (auditor, 403)]:
        for route, (parts, options) in views[0].asked.items():
            if (client, route) != (auditor, "GET /v1/audit"):
                client.request(*locate(route, *parts), **options).expect(status)
    assert READS | CHANGES <= county.routes_used <= READS.union(CHANGES, *BY_ID.values())


def fhir_patient(number):
    return {"resourceType": "Patient", "name": [{"text": NAMES[1]}],
            "identifier": [{"system": "urn:oid:2.16.156.10011.1.3", "value": number}]}


def fhir_observation(number, day):
    return {"resourceType": "Observation", "status": "final", "effectiveDateTime": day,
            "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]},
            "subject": {"identifier": fhir_patient(number)["identifier"][0]},
            "valueQuantity": {"value": 70, "system": "http://unitsofmeasure.org", "code": "/min"}}


def fhir_bundle(number, day):
    return {"resourceType": "Bundle", "type": "batch", "entry": [
        {"request": {"method": "POST", "url": resource["resourceType"]}, "resource": resource}
        for resource in (fhir_patient(number), fhir_observation(number, day))]}


def event(number, kind, day, hospital, **fields):
    return {"item": "care_event", "id_number": number, "event": kind, "time": day,
            "hospital": hospital, **fields}


def probes(number):
    """Each way for the clinic B to type an ID number, short of storing a request."""
    def seen(day):
        return visit(number, day, hospital="B", name=NAMES[1], phone="13900000009")

    return [
        ("POST /v1/imports", {"body": csv_of([event(number, "enrolled", "2024-06-01", "B")]),
                              "dry_run": True}),
        ("POST /v1/imports", {"body": json.dumps([
            event(number, "died", "2024-07-20", "B"), seen("2024-08-01")]), "dry_run": True}),
        ("POST /fhir/Patient", {"json": fhir_patient(number)}),
        ("POST /fhir/Observation", {"json": fhir_observation(number, "2024-08-01")}),
        ("POST /fhir", {"json": fhir_bundle(number, "2024-08-02")}),
        ("POST /fhir/", {"json": fhir_bundle(number, "2024-08-03")}),
        ("POST /v1/devices/readings", {"json": [reading(number, hospital="B")]}),
        ("POST /v1/attachments", {"body": "a form", "patient": number, "time": "2024-08-01"}),
        ("POST /v1/records", {"json": event(number, "assigned", "2024-07-01", "B", doctor="孙医生")}),
        ("POST /v1/records", {"json": seen("2024-03-05"), "on_conflict": "correct"}),
        ("POST /v1/records/batch", {"json": [seen("2024-08-04")]}),
        ("POST /v1/sql", {"json": {"sql": "INSERT INTO hypertension_followup (id_number, hospital,"
                                          f" time) VALUES ('{number}', 'B', '2024-08-05')"}}),
        ("GET /v1/records", {"id_number": number, "total": True})]


def test_every_route_is_checked_or_excused(anonymous):
    checked = READS.union(CHANGES, *BY_ID.values(), dict(probes(id_number(0))))
    excused = [route.strip() for routes in EXCUSED.values() for route in routes.split(",")]
    same((f"{method} {pattern}" for method, pattern, _ in operations(anonymous)),
         [*checked, *excused])


@pytest.fixture(scope="module")
def small_county(start_module_server):
    """The township T has the villages V and W. A and B stand alone."""
    server = start_module_server()
    for code, parent in {"T": None, "V": "T", "W": "T", "A": None, "B": None}.items():
        server.client().post("/v1/hospitals", {"code": code, "parent": parent}).expect(200)
    return server.client(), *(server.client("clinic", hospital=code) for code in "ABT")


def test_a_stranger_is_answered_as_nobody_would_be(small_county):
    _, a, b, _ = small_county
    stranger, nobody = id_number(1), id_number(3)
    a.create_all([event(stranger, "enrolled", "2024-01-10", "A", phone="13800000001"),
                  visit(stranger, hospital="A"), event(stranger, "died", "2024-07-01", "A")])

    def answers(number):
        for route, options in probes(number):
            reply = b.request(*locate(route), **options)
            assert reply.status < 300, (route, reply.text)
            body = reply.json
            if route == "POST /v1/imports":
                body = {name: value for name, value in finished(b, reply).items()
                        if name not in ("import", "job", "started", "finished", "seconds")}
            text = json.dumps(body).replace(number, "")
            yield route, reply.status, re.sub(r'[0-9a-f]{32,}|"lastModified": "[^"]*"', "", text)

    for told, usual in zip(answers(stranger), answers(nobody)):
        assert told == usual


def test_a_summary_gives_a_stranger_no_date_to_search_for(small_county):
    _, a, b, _ = small_county
    number = id_number(4)
    a.create(visit(number, "2024-03-05", hospital="A"))
    b.create(event(number, "called", "2024-01-01", "B"))
    assert {b.get(f"/v1/patients/{number}", as_of=day).json["status"]
            for day in ("2024-03-04", "2024-03-05")} == {"managed_elsewhere"}


def test_a_stranger_changes_no_detail_by_dating_a_record_early(small_county):
    admin, a, b, _ = small_county
    number, own = id_number(5), (NAMES[0], "13800000001")
    a.create_all([visit(number, "2023-03-01", hospital="A", phone=own[1]),
                  event(number, "enrolled", "2024-01-10", "A")])
    b.create_all([event(number, "renamed", "2001-01-01", "B", name=NAMES[1]),
                  visit(number, "2023-06-01", hospital="B", phone="13800000002"),
                  event(number, "details_dismissed", "2024-06-01", "B", phone="13800000002")])
    for client in a, admin:
        details = client.get(f"/v1/patients/{number}/details").expect(200)
        assert contact(details) == own
        assert list(map(contact, details["proposals"])) == [(None, "13800000002"), (NAMES[1], None)]


def test_reassigning_gives_a_clinic_no_details_of_others(small_county):
    admin, a, b, _ = small_county
    number = id_number(8)
    a.create(visit(number, "2024-01-10", hospital="A", phone="13800000001"))
    b.create(visit(number, "2024-02-10", hospital="B"))
    admin.post("/v1/reassignments", {"hospital": "B", "to_doctor": "孙医生"}).expect(200)
    summary = b.get(f"/v1/patients/{number}").expect(200)
    assert (summary["doctor"], *contact(summary)) == ("孙医生", NAMES[0], None)


def test_a_township_cannot_make_itself_the_one_to_ask(small_county):
    _, a, _, township = small_county
    number = id_number(6)
    a.create(event(number, "called", "2024-01-10", "A", result="在外地"))
    township.create_all([visit(number, hospital="V"),
                         event(number, "moved_away", "2024-04-01", "V")])
    asked = township.create(event(number, "enrolled", "2024-05-01", "W"))
    township.post(f"/v1/transfers/{asked['id']}/accept").expect(403)
    assert {row["hospital"] for row in township.history(number)} == {"V", "W"}


def test_a_township_cannot_undo_what_has_left_it(small_county):
    admin, _, _, township = small_county
    admin.post("/v1/hospitals", {"code": "X", "parent": "T"}).expect(200)
    report = import_rows(township, [visit(7, hospital="X")])
    admin.put("/v1/hospitals/X", {"parent": "A"}).expect(200)
    refused = finished(township, township.post(f"/v1/imports/{report['import']}/undo"))
    assert refused["error"]["code"] == "forbidden" and len(exported(admin, hospital="X")) == 1
    undo(admin, report)
    assert not exported(admin, hospital="X")
