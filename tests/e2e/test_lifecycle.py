"""However records are written, changed, imported, merged, joined and erased, in turn or at once and
with kills between, each hospital has exactly what was sent as it.

$SUIFANG_SEEDS gives the number of walks.
"""
import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException

import pytest
from support import csv_of, id_number, visit, wait_until
from support.cluster import ClusterAsServer
from support.importing import exported

HOSPITALS = ["470100018", "470100026", "470100034", "470100042"]
DAYS = ["2024-03-05", "2024-03-06", "2024-03-07"]  # few, so that records meet
DIRECT = "direct"


@dataclass(eq=False)
class Record:
    """As one hospital sent it. Its values are one number, which no unrelated record has."""
    family: int  # shared with other hospitals' twins, and with its successors
    hospital: str
    patient: str
    day: str
    versions: list  # each a value, or None for a void, and the set of its sources
    id: str = None
    outlives: list = field(default_factory=list)  # twins that were void when a join met them

    def standing(self):
        return [value for value, sources in self.versions if sources]

    @property
    def value(self):
        return (self.standing() or [None])[-1]

    def sent(self, value, **changes):
        return visit(self.patient, self.day, hospital=self.hospital, doctor=f"医生{value}") | changes


def value_of(row):
    return int(row["doctor"][2:])


def root(parents, key):
    return root(parents, parents[key]) if key in parents else key


@dataclass
class Model:
    records: list = field(default_factory=list)
    joins: dict = field(default_factory=dict)
    merges: dict = field(default_factory=dict)

    def send(self, like, hospital, value, source):
        """Gives the record that it makes, or None for a repeat."""
        for record in self.records:
            if (record.hospital, record.day) == (hospital, like.day) and value in record.standing():
                for held, sources in record.versions:
                    if held == value and sources:
                        sources.add(source)
                return None
        self.records.append(
            Record(like.family, hospital, like.patient, like.day, [(value, {source})]))
        return self.records[-1]

    def joined_with(self, record):
        return [other for other in self.records if other.family == record.family
                and root(self.joins, other.hospital) == root(self.joins, record.hospital)]

    def may_be_hidden(self, record):
        """A joined hospital has corrected the same values, or voided them other than before a
        join."""
        return any(record.value in other.standing() and other.value != record.value
                   for other in self.joined_with(record)
                   if other.hospital != record.hospital and other not in record.outlives)

    def join(self, hospital, into):
        before = {record: self.joined_with(record) for record in self.records if record.value}
        self.joins[hospital] = into
        for record, known in before.items():
            record.outlives += [other for other in self.joined_with(record)
                                if other not in known and not other.value]

    def row(self, record):
        return (root(self.joins, record.hospital), root(self.merges, record.patient), record.day,
                record.value)


class Again(Exception):
    """The step met another, or a server that had been killed, and is to be repeated."""


def settled(reply, *statuses):
    if reply.status not in statuses and reply.status in (404, 409, 412, 422, 503):
        raise Again(reply.text)
    return reply.expect(*statuses)


class Walk:
    """Each step changes the model and gives what does the same to the server, which may be repeated
    until it succeeds. Steps that are taken at once touch different families, so that they have one
    result in any order."""

    def __init__(self, server, seed):
        self.server, self.admin = server, server.client()
        self.random, self.model, self.numbers = random.Random(seed), Model(), itertools.count(1)
        self.clinics = {each: server.client("clinic", hospital=each) for each in HOSPITALS}
        self.patients, self.imports, self.taken, self.is_alone = [], [], set(), True
        self.turns, self.kills_left = (35, 1) if isinstance(server, ClusterAsServer) else (100, 8)
        for hospital in HOSPITALS:
            self.admin.post("/v1/hospitals", {"code": hospital}).expect(200)

    def fresh(self, patient=None):
        number, choice = next(self.numbers), self.random.choice
        self.taken.add(number)
        return Record(number, choice(HOSPITALS), patient or choice(self.patients), choice(DAYS),
                      [(number, {DIRECT})])

    def take(self, records):
        record = self.random.choice([each for each in records if each.family not in self.taken]
                                    or [None])
        self.taken.add(record and record.family)
        return record

    def draw(self, source, patient=None):
        """A new record, a repeat or another hospital's twin. Gives what to send, and the record."""
        old = not patient and self.random.random() < 0.6 and self.take(self.model.records)
        like = old or self.fresh(patient)
        value = self.random.choice([value for value, _ in like.versions if value])
        hospital = self.random.choice([like.hospital, self.random.choice(HOSPITALS)])
        return like.sent(value, hospital=hospital), self.model.send(like, hospital, value, source)

    def write(self, patient=None):
        sent, record = self.draw(DIRECT, patient)
        is_alone = self.is_alone

        def run(client):
            reply = settled(client.post("/v1/records", sent, on_conflict="keep"), 200, 201)
            assert record or not is_alone or reply["status"] == "duplicate"
            if record and is_alone and reply["status"] == "created":
                record.id = reply["id"]
        return run

    def batch(self):
        sent = [self.draw(DIRECT)[0] for _ in range(self.random.randint(2, 8))]

        def run(client):
            reply = settled(client.post("/v1/records/batch", sent, on_conflict="keep"), 200)
            if reply["created"] + reply["duplicate"] != len(sent):
                raise Again(reply)
        return run

    def amend(self):
        """A void, or a correction that may change the day."""
        model = self.model
        # Whether a twin changes too depends on whether a join came first.
        record = self.take([each for each in model.records if each.value
                            and not model.may_be_hidden(each)
                            and (self.is_alone or
                                 sum(other.family == each.family for other in model.records) == 1)])
        if not record:
            return None
        old, new = record.value, self.random.choice([None, next(self.numbers), next(self.numbers)])
        day = self.random.choice(DAYS) if new else record.day
        hospital = root(model.joins, record.hospital) if self.is_alone else record.hospital
        for twin in [each for each in model.joined_with(record) if each.value == old]:
            twin.versions.append((new if day == twin.day else None, {DIRECT}))
            if day != twin.day:
                model.records.append(
                    Record(twin.family, twin.hospital, twin.patient, day, [(new, {DIRECT})]))

        def run(client):
            found = settled(client.get("/v1/records", hospital=hospital, doctor=f"医生{old}"), 200)
            for row in found["records"]:
                replacement = new and record.sent(new, time=day, hospital=hospital)
                settled(client.request("PUT" if new else "DELETE", f"/v1/records/{row['id']}",
                                       replacement, reason="checked", on_conflict=new and "keep",
                                       headers={"If-Match": f'"{row["version"]}"'}), 200)
        return run

    def import_file(self):
        numbers, source = [], next(self.numbers)
        sent = [self.draw(source)[0] for _ in range(self.random.randint(2, 12))]
        before = import_numbers(self.admin)
        self.imports.append((source, numbers))

        def run(client):
            number = settled(client.post("/v1/imports", body=csv_of(sent), on_conflict="keep"),
                             202)["import"]
            result = ended(client, number)
            if result["state"] != "done" or result["rejected"]:
                raise Again(result)
            numbers[:] = import_numbers(client) - before  # with the attempts that were cut short
        return run

    def undo(self):
        if not self.imports or not self.imports[0][1]:
            return None
        source, numbers = self.random.choice([each for each in self.imports if each[1]])
        families = {record.family for record in self.model.records
                    if any(source in sources for _, sources in record.versions)}
        if families & self.taken:
            return None
        self.taken |= families
        self.imports.remove((source, numbers))
        for record in self.model.records:
            for _, sources in record.versions:
                sources.discard(source)

        def run(client):
            for number in numbers:
                if ended(client, number)["state"] != "undone":
                    settled(client.post(f"/v1/imports/{number}/undo"), 202)
                if (result := ended(client, number))["state"] != "undone":
                    raise Again(result)
        return run

    def merge(self):
        merges, patient = self.model.merges, self.random.choice(self.patients)
        into = root(merges, self.random.choice(self.patients))
        path = f"/v1/patients/{patient}/merge"
        for record in self.model.records:
            if root(merges, record.patient) == root(merges, patient):
                record.id = None
        if merges.pop(patient, None):
            return lambda client: settled(client.delete(path, reason="two people"), 200, 404)
        if into == patient:
            return None
        merges[patient] = into
        return lambda client: settled(client.post(path, {"into": into}, reason="one person"), 200)

    def join(self):
        joins, hospital = self.model.joins, self.random.choice(HOSPITALS)
        into = root(joins, self.random.choice(HOSPITALS))
        if hospital in joins:
            return None if joins[hospital] in joins else self.unjoin(hospital)
        if into == hospital:
            return None
        self.model.join(hospital, into)
        return lambda client: settled(
            client.post(f"/v1/hospitals/{hospital}/join", {"into": into}), 200)

    def void_and_send_elsewhere(self):
        """What a clerk does on finding a visit under the wrong hospital."""
        model, wrong = self.model, self.fresh()
        right = self.random.choice(HOSPITALS)
        if not self.is_alone or root(model.joins, right) == root(model.joins, wrong.hospital):
            return None
        value = wrong.value
        model.send(wrong, wrong.hospital, value, DIRECT).versions.append((None, {DIRECT}))
        model.send(wrong, right, value, DIRECT)

        def run(client):
            made = client.post("/v1/records", wrong.sent(value), on_conflict="keep").expect(201)
            client.delete(f"/v1/records/{made['id']}", reason="elsewhere",
                          headers={"If-Match": '"1"'}).expect(200)
            client.post("/v1/records", wrong.sent(value, hospital=right),
                        on_conflict="keep").expect(201)
        return run

    def unjoin(self, hospital):
        del self.model.joins[hospital]

        def run(client):
            reply = client.delete(f"/v1/hospitals/{hospital}/join")
            if "is not joined" not in reply.text:
                settled(reply, 200)
        return run

    def erase(self):
        """It is drawn first, so that no other step of its turn names the patient."""
        model = self.model
        erased = root(model.merges, self.random.choice(self.patients))
        self.patients = [each for each in self.patients if root(model.merges, each) != erased]
        model.records = [each for each in model.records if each.patient in self.patients]
        self.add_patients()
        return lambda client: settled(client.delete(f"/v1/patients/{erased}", reason="asked"), 200)

    def add_patients(self):
        while len(self.patients) < 5:
            self.patients.append(id_number(next(self.numbers)))
            self.write(self.patients[-1])(self.admin)

    def finish(self, run):
        client, last = self.server.connect(self.admin.token), [None]

        def attempt():
            try:
                run(client)
                return True
            except (Again, OSError, HTTPException) as cause:
                last[0] = cause
        try:
            wait_until(attempt, "a step to succeed")
        except AssertionError as failure:
            raise failure from last[0]
        finally:
            client.close()

    def turn(self):
        weights = {"erase": 1, "join": 8, "merge": 5, "undo": 3, "import_file": 4, "amend": 10,
                   "batch": 4, "write": 8, "void_and_send_elsewhere": 4}
        self.is_alone, self.taken, kinds = self.random.random() < 0.6, set(), set()
        for kind in self.random.choices(list(weights), list(weights.values()),
                                        k=1 if self.is_alone else 8):
            kinds.add(kind)
        runs = [run for kind in weights if kind in kinds and (run := getattr(self, kind)())]
        kills = not self.is_alone and self.kills_left and self.random.random() < 0.3
        print(sorted(kinds), "and a kill" if kills else "", self.model.joins)
        with ThreadPoolExecutor(len(weights)) as pool:
            running = [pool.submit(self.finish, run) for run in runs]
            if kills:
                self.kills_left -= 1
                time.sleep(self.random.random() * 0.03)
                self.server.kill()
                self.server.start()
            for each in running:
                each.result()

    def compare(self):
        model, rows = self.model, exported(self.admin)
        shown = Counter((row["hospital"], row["id_number"], row["time"], value_of(row))
                        for row in rows)
        live = [record for record in model.records if record.value]
        assert max(shown.values(), default=1) == 1
        assert set(shown) - set(map(model.row, live)) == set()
        assert {model.row(each) for each in live if not model.may_be_hidden(each)} - set(shown) \
            == set()

        hospital = self.random.choice(HOSPITALS)
        own = [row["id"] for row in rows if row["hospital"] == root(model.joins, hospital)]
        assert sorted(row["id"] for row in exported(self.clinics[hospital])) == sorted(own)
        assert sorted(row["id"] for row in self.admin.rows("/v1/records", hospital=hospital)) \
            == sorted(own)
        issued = [each for each in live if each.id and not model.may_be_hidden(each)]
        for record in self.random.sample(issued, min(len(issued), 2)):
            read = self.clinics[record.hospital].get(f"/v1/records/{record.id}").expect(200)
            assert value_of(read) == record.value


def import_numbers(client):
    return {each["import"] for each in settled(client.get("/v1/imports"), 200)["imports"]}


def ended(client, number):
    def described():
        summary = settled(client.get(f"/v1/imports/{number}"), 200)
        return "progress" not in summary and summary
    return wait_until(described, "the import to end")


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(int(os.environ.get("SUIFANG_SEEDS", 1))))
def test_each_hospital_keeps_what_was_sent_as_it(server, suifang, seed):
    walk = Walk(server, seed)
    walk.add_patients()
    for _ in range(walk.turns):
        walk.turn()
        walk.compare()
    while joins := walk.model.joins:
        walk.finish(walk.unjoin(next(each for each in joins if joins[each] not in joins)))
        walk.compare()
    again = [record.sent(value) for record in walk.model.records
             for value in record.standing() if value]
    assert walk.admin.post("/v1/records/batch", again).expect(200)["duplicate"] == len(again)
    suifang("check")
