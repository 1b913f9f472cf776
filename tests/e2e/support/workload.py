"""Work for the fault tests, which remembers what it sent and when each was acknowledged."""
import http.client
from datetime import date, timedelta

from .importing import finished
from .program import Program
from .records import csv_of, visit

ADDED = {"id", "patient", "version", "item", "id_type", "sex", "birth_date"}


class Refused(Exception):
    """The server said that it could not do a step."""


FAILURES = (Refused, OSError, http.client.HTTPException)


def accepted(reply):
    if reply.status >= 500 or reply.status == 413:  # which is how SQL runs out of memory
        raise Refused(reply.text)
    assert reply.status < 300, reply.text
    return reply


def records(first, count):
    """Visits with fields in every stored part, no two alike."""
    return [visit(n % 40, date(1990, 1, 1) + timedelta(n // 40), systolic=110 + n % 61,
                  diastolic=60 + n % 41, phone=f"139{n % 40:08}", doctor=f"医生{n % 7}",
                  other_signs=f"双下肢无水肿{n}") for n in range(first, first + count)]


def key_of(record):
    return record["id_number"], record["time"]


class Ledger:
    def __init__(self, disk):
        self.disk = disk
        self.sent, self.acknowledged = {}, {}

    def send(self, batch, deliver):
        self.sent.update((key_of(record), record) for record in batch)
        deliver()
        now = self.disk.now
        for record in batch:
            self.acknowledged.setdefault(key_of(record), now)

    def copy_to(self, disk):
        """For a new disk that starts with all of this."""
        ledger = Ledger(disk)
        ledger.sent, ledger.acknowledged = dict(self.sent), dict.fromkeys(self.acknowledged, 0)
        return ledger

    def verify(self, stored, moment=float("inf")):
        """Each record is whole, was sent and is there once, and none acknowledged is missing."""
        keys = {key_of(record) for record in stored}
        assert len(keys) == len(stored), "a record is doubled"
        for record in stored:
            given = {name: value for name, value in record.items() if name not in ADDED}
            assert given == self.sent.get(key_of(record)), "a record is not as it was sent"
        lost = [key for key, at in self.acknowledged.items() if at <= moment and key not in keys]
        assert not lost, f"{len(lost)} acknowledged records are lost"

    def verify_folder(self, data, moment=float("inf")):
        suifang = Program(data)
        stored = suifang("export").ndjson
        self.verify(stored, moment)
        assert suifang("check", "--json").json["records"] == len(stored)


def write_one(client, ledger, number):
    batch = records(number, 1)
    ledger.send(batch, lambda: accepted(client.post("/v1/records", batch[0])))


def write_batch(client, ledger, first, count):
    def deliver():
        assert not accepted(client.post("/v1/records/batch", batch)).json["rejected"]

    batch = records(first, count)
    ledger.send(batch, deliver)


def import_file(client, ledger, first, count, encode=csv_of):
    def deliver():
        result.update(finished(client, accepted(client.post("/v1/imports", body=encode(batch)))))
        if result["state"] != "done":
            raise Refused(str(result))
        assert result["created"] + result["duplicate"] == count, result

    batch, result = records(first, count), {}
    ledger.send(batch, deliver)
    return result


def write_some(client, ledger):
    write_one(client, ledger, 0)
    write_batch(client, ledger, 1, 150)
    write_one(client, ledger, 151)


def import_some(client, ledger):
    import_file(client, ledger, 200, 100)


def split(client, ledger):
    """A rewrite starts with a checkpoint, so this and `compact` cover that too."""
    write_one(client, ledger, 300)
    first = accepted(client.get("/v1/shards")).json["shards"][0]
    accepted(client.post(f"/v1/shards/{first['id']}/split"))
    write_one(client, ledger, 301)


def compact(client, ledger):
    write_batch(client, ledger, 400, 20)
    last = accepted(client.get("/v1/shards")).json["shards"][-1]
    accepted(client.post(f"/v1/shards/{last['id']}/compact"))
    write_one(client, ledger, 420)


def import_many(client, ledger):
    """Enough to go straight to the shards' files, and not through the journal."""
    return import_file(client, ledger, 1000, 20000)


STEPS = [write_some, import_some, split, compact]
