"""Concurrent writes and reads through every node of a cluster, and the check of their history."""
import http.client
import itertools
import random
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from .records import HOSPITAL, id_number, reading, visit
from .waiting import wait_until

OUTAGE_SECONDS = 15
WRITERS, PATIENTS_EACH, READERS = 4, 8, 2
PAUSE_SECONDS = 0.03
PAIRED_PATIENTS = range(1000, 1016)


def moment(number):
    start = datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=8)))
    return (start + timedelta(seconds=number + 1)).isoformat()


@dataclass
class Write:
    """`kind` is "reading", a new record; "correction"; or "pair", one SQL statement."""
    kind: str
    patient: int
    number: int
    sent: float = field(default_factory=time.monotonic)
    acknowledged: float = float("inf")
    replies: list = field(default_factory=list)


@dataclass
class Read:
    """What was seen of one patient or, with none, how many records of each item there were."""
    patient: int
    started: float
    ended: float
    seen: dict


class Workload:
    """Each write is sent again, to any node, until it is acknowledged. Use it in a `with`."""

    def __init__(self, cluster, seed=1, avoided=None):
        self.cluster = cluster
        self.avoided = avoided
        self.writes, self.reads, self.faults = [], [], []
        self.down = (0, 0)  # from and until when no service could be expected
        self.numbers = itertools.count()
        self.stopping = threading.Event()
        jobs = [(self.write, n) for n in range(WRITERS)] + [(self.read, n) for n in range(READERS)]
        jobs += [(self.write_pairs, 0)]
        self.threads = [threading.Thread(target=self.run, args=(job, n, seed * 100 + place))
                        for place, (job, n) in enumerate(jobs)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.progress()
        return self

    def __exit__(self, *failure):
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def run(self, job, number, seed):
        chance = random.Random(seed)
        clients = {}

        def send(method, path, json=None, **params):
            """A reply, or None if that node is down, silent or says to try again."""
            nodes = [node for node in self.cluster.running if node.url and node is not self.avoided]
            node = chance.choice(nodes or [None])
            time.sleep(PAUSE_SECONDS)
            if not node:
                return None
            if node not in clients:
                clients[node] = node.client()
                clients[node].timeout = 2
            try:
                reply = clients[node].request(method, path, json, **params)
            except (OSError, http.client.HTTPException):
                return None
            assert reply.status in (200, 201, 503), f"{path}: {reply.status} {reply.text}"
            return None if reply.status == 503 else reply

        try:
            while not self.stopping.is_set():
                job(send, number, chance)
        except Exception as failure:
            self.faults.append(repr(failure))

    def insist(self, write, send):
        self.writes.append(write)
        while not self.stopping.is_set():
            if reply := send():
                write.replies.append(reply.json)
                write.acknowledged = time.monotonic()
                return
            write.replies.append(None)

    def write(self, send, writer, chance):
        patient = writer * PATIENTS_EACH + chance.randrange(PATIENTS_EACH)
        kind = chance.choice(["reading", "reading", "correction"])
        write = Write(kind, patient, next(self.numbers))
        if write.kind == "reading":
            record, mode = reading(patient, moment(write.number)), "keep"
        else:
            record, mode = visit(patient, other_signs=str(write.number)), "correct"
        self.insist(write, lambda: send("POST", "/v1/records", record, on_conflict=mode))

    def write_pairs(self, send, _, chance):
        write = Write("pair", -1, next(self.numbers))
        values = [value for patient in chance.sample(PAIRED_PATIENTS, 2)
                  for value in (id_number(patient), HOSPITAL, moment(write.number))]
        sql = ("INSERT INTO care_event (id_number, hospital, time, event) "
               "VALUES (?, ?, ?, 'called'), (?, ?, ?, 'called')")
        self.insist(write, lambda: send("POST", "/v1/sql", {"sql": sql, "params": values}))
        time.sleep(5 * PAUSE_SECONDS)

    @staticmethod
    def seen_in(records):
        return {"reading": [record["time"] for record in records if record["item"] == "bp_reading"],
                "correction": [int(record["other_signs"]) for record in records
                               if "other_signs" in record]}

    def read(self, send, _, chance):
        patient = chance.randrange(WRITERS * PATIENTS_EACH) if chance.random() < 0.7 else None
        started = time.monotonic()
        if patient is None:
            reply = send("GET", "/v1/stats", group_by="item")
            seen = reply and {row["item"]: row["count"] for row in reply.json["rows"]}
        else:
            reply = send("GET", f"/v1/patients/{id_number(patient)}/records", limit=1000)
            seen = reply and self.seen_in(reply.json["records"])
        if reply:
            self.reads.append(Read(patient, started, time.monotonic(), seen))

    @contextmanager
    def everything_down(self):
        """The time within this counts towards no outage."""
        since = time.monotonic()
        yield
        self.down = (since, time.monotonic())

    def progress(self, count=40):
        """Waits for that many more writes, a pair among them, and for a read of every shard."""
        since = time.monotonic()

        def has_progressed():
            assert not self.faults, self.faults
            done = [write for write in list(self.writes)
                    if write.sent > since and write.acknowledged < float("inf")]
            return len(done) >= count and any(write.kind == "pair" for write in done) and any(
                read.patient is None and read.started > since for read in self.reads[-200:])

        wait_until(lambda: time.sleep(0.1) or has_progressed(), "writes and reads to go on")

    def outages(self):
        """From and until when any one write waited, or no read of every shard succeeded."""
        whole = sorted(read.ended for read in self.reads if read.patient is None)
        return [*zip(whole, whole[1:]), *((write.sent, write.acknowledged) for write in self.writes
                                          if write.acknowledged < float("inf"))]

    def check_outages(self, limit_seconds):
        went, came = self.down
        longest = max(until - since - max(min(until, came) - max(since, went), 0)
                      for since, until in self.outages())
        print(f"{len(self.writes)} writes, {len(self.reads)} reads, longest outage {longest:.1f} s")
        assert longest < limit_seconds

    def check_read(self, read):
        writes = [write for write in self.writes if read.patient in (None, write.patient)]
        sure = [write for write in writes if write.acknowledged < read.started]
        possible = [write for write in writes if write.sent < read.ended]

        def of(kind, some):
            return [write.number for write in some if write.kind == kind]

        if read.patient is None:
            readings, events = read.seen.get("bp_reading", 0), read.seen.get("care_event", 0)
            assert len(of("reading", sure)) <= readings <= len(of("reading", possible)), read
            assert events % 2 == 0, f"half of a statement was seen: {read}"
            assert len(of("pair", sure)) <= events // 2 <= len(of("pair", possible)), read
            return
        times = read.seen["reading"]
        assert len(times) == len(set(times)), f"a write was doubled: {read}"
        assert set(map(moment, of("reading", sure))) <= set(times), f"a stale read: {read}"
        assert set(times) <= set(map(moment, of("reading", possible))), read
        latest = max(of("correction", sure), default=-1)
        allowed = [[number] for number in of("correction", possible) if number >= latest]
        assert read.seen["correction"] in allowed + [[]] * (latest < 0), f"a stale read: {read}"

    def check(self, outage_seconds=OUTAGE_SECONDS):
        """For a workload that has ended, on a cluster that is whole again."""
        assert not self.faults, self.faults
        for write in self.writes:
            if write.kind != "pair" and len(write.replies) == 1 and write.replies[0]:
                assert write.replies[0]["status"] != "duplicate", write
        client = self.cluster.settle().running[0].client()
        ended = time.monotonic()
        last = {patient: self.seen_in(client.history(id_number(patient)))
                for patient in range(WRITERS * PATIENTS_EACH)}
        counts = {row["item"]: row["count"]
                  for row in client.get("/v1/stats", group_by="item").expect(200)["rows"]}
        finals = [Read(patient, ended, time.monotonic(), seen)
                  for patient, seen in [*last.items(), (None, counts)]]
        for read in self.reads + finals:
            self.check_read(read)
            if read.patient is not None:
                assert set(read.seen["reading"]) <= set(last[read.patient]["reading"]), \
                    f"a record was read, and then lost: {read}"
        assert client.post("/v1/check").expect(200)["ok"]
        self.check_outages(outage_seconds)
