"""Any mix of writes, repeats, restarts and paged reads behaves as a dictionary does."""
import random
from datetime import date, timedelta

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, visit

# Few enough that writes often meet, and many visits share a date.
PATIENTS = [id_number(n) for n in range(8)]
HOSPITALS = [HOSPITAL, OTHER_HOSPITAL]
DAYS = [str(date(2024, 2, 25) + timedelta(n)) for n in range(10)]
HTTP_STATUS = {"created": 201, "duplicate": 200, "corrected": 200, "conflict": 409}


def key_of(record):
    return record["id_number"], record["hospital"], record["time"]


class Model:
    """Every version of each visit, oldest first."""

    def __init__(self):
        self.versions = {}

    def write(self, record, on_conflict):
        versions = self.versions.setdefault(key_of(record), [])
        if record["systolic"] in versions:
            is_superseded = record["systolic"] != versions[-1]
            return "conflict" if is_superseded and on_conflict == "correct" else "duplicate"
        if versions and on_conflict == "reject":
            return "conflict"
        versions.append(record["systolic"])
        return "created" if len(versions) == 1 else "corrected"

    def rows(self, wanted):
        return sorted((*key, versions[-1], len(versions))
                      for key, versions in self.versions.items() if wanted(*key))


class Walk:
    """Takes random steps on a server and on the model, and compares what they answer."""

    def __init__(self, server, suifang, seed):
        self.server, self.suifang, self.client = server, suifang, server.client()
        self.random, self.model, self.sent = random.Random(seed), Model(), []

    def record(self):
        if self.sent and self.random.random() < 0.25:
            return self.random.choice(self.sent)
        choice = self.random.choice
        self.sent.append(visit(choice(PATIENTS), choice(DAYS), hospital=choice(HOSPITALS),
                               systolic=choice([130, 140, 150, 160])))
        return self.sent[-1]

    def write_one(self):
        record, mode = self.record(), self.random.choice(["reject", "correct"])
        expected = self.model.write(record, mode)
        reply = self.client.post("/v1/records", record, on_conflict=mode)
        reply.expect(HTTP_STATUS[expected])
        assert expected == "conflict" or reply.json["status"] == expected

    def restore(self):
        if not self.model.versions:
            return
        key = self.random.choice(list(self.model.versions))
        versions = self.model.versions[key]
        stored, = self.client.history(key[0], hospital=key[1], to=key[2], params={"from": key[2]})
        number = self.random.randint(1, len(versions))
        reply = self.client.post(f"/v1/records/{stored['id']}/restore", version=number,
                                 reason="right after all").expect(200)
        if versions[number - 1] != versions[-1]:
            versions.append(versions[number - 1])
        assert reply["version"] == len(versions)

    def write_batch(self):
        records = [self.record() for _ in range(self.random.randint(1, 12))]
        mode = self.random.choice(["reject", "correct"])
        reply = self.client.post("/v1/records/batch", records, on_conflict=mode).expect(200)
        assert [result["status"] for result in reply["results"]] == \
            [self.model.write(record, mode) for record in records]

    def import_file(self):
        records = [self.record() for _ in range(self.random.randint(1, 25))]
        expected = [self.model.write(record, "reject") for record in records]
        counts = self.suifang("import", "-", "--json", stdin=csv_of(records),
                              status=3 if "conflict" in expected else 0).json
        assert [counts["created"], counts["duplicate"], counts["rejected"]] == \
            [expected.count(status) for status in ("created", "duplicate", "conflict")]

    def restart(self):
        self.random.choice([self.server.stop, self.server.kill])()
        if self.random.random() < 0.5:
            self.import_file()  # in the command's own process, this time
        self.server.start()

    def read(self, path, wanted, **filters):
        first, last = sorted(self.random.choices(DAYS, k=2))
        order = self.random.choice(["asc", None]) if "patients" in path else None
        filters.update(params={"from": first, "to": last}, order=order)
        limit, rows = self.random.randint(1, 9), []
        for page in self.client.pages(path, limit=limit, **filters):
            assert len(rows) % limit == 0 and len(page) <= limit
            rows += page
            if self.random.random() < 0.02:  # invariant 6: a cursor outlives its server
                self.server.restart()

        assert sorted((*key_of(row), row["systolic"], row["version"]) for row in rows) == \
            self.model.rows(lambda *key: first <= key[2] <= last and wanted(*key))
        times = [row["time"] for row in rows]
        assert times == sorted(times, reverse=order != "asc")
        offset = self.random.randint(0, len(rows))
        page = self.client.get(path, limit=limit, offset=offset, total=True, **filters).expect(200)
        assert (page["records"], page["total"]) == (rows[offset:offset + limit], len(rows))

    def read_history(self):
        if self.model.versions:
            chosen = self.random.choice(list(self.model.versions))[0]
            self.read(f"/v1/patients/{chosen}/records", lambda patient, *_: patient == chosen)

    def read_hospital(self):
        chosen = self.random.choice(HOSPITALS)
        self.read("/v1/records", lambda _, hospital, __: hospital == chosen, hospital=chosen)

    def step(self):
        weights = {self.write_one: 40, self.write_batch: 12, self.import_file: 2, self.restart: 3,
                   self.read_history: 20, self.read_hospital: 12, self.restore: 10}
        self.random.choices(list(weights), list(weights.values()))[0]()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_random_walk_matches_the_model(server, suifang, seed):
    walk = Walk(server, suifang, seed)
    for _ in range(120):
        walk.step()
    server.stop()
    suifang("check")
    assert sorted((*key_of(row), row["systolic"]) for row in suifang("export").ndjson) == \
        [row[:4] for row in walk.model.rows(lambda *_: True)]
