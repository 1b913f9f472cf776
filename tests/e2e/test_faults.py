"""Failed writes, syncs and allocations, and a full or stalled disk."""
import errno
import io
import json
import os
import random
import selectors
import shutil
import signal
import socket
from contextlib import suppress

import openpyxl
import pytest

from support import Program, Server, csv_of, wait_until
from support.disk import ALLOCATORS, IO_KINDS, UNLIMITED, Disk, copy_store, sample
from support.program import assert_no_sanitizer_report, use_one_core
from support.workload import (FAILURES, STEPS, Ledger, Refused, accepted, import_file, import_many,
                              records, split, write_batch, write_one, write_some)
from test_http import dial, head, reply_on

SECRET = {"SUIFANG_PASSPHRASE": "correct horse battery staple"}
OPTIONS = ("--shards", 2, "--no-balancer")


@pytest.fixture(scope="module")
def filled(start_module_server, tmp_path_factory):
    """A ledger whose disk holds records both in shards and in the journal alone."""
    ledger = Ledger(Disk(tmp_path_factory.mktemp("filled") / "disk"))
    server = start_module_server(*OPTIONS, data=ledger.disk.data, env=ledger.disk.env)
    write_batch(server.client(), ledger, 700, 200)
    write_batch(server.restart().client(), ledger, 900, 20)
    server.kill()
    return ledger


class Trial:
    """A server on a disk of its own, which starts as a copy of `filled`, or empty."""

    def __init__(self, folder, filled=None):
        self.folder = folder
        self.disk = Disk(folder, filled and filled.disk.data)
        self.ledger = filled.copy_to(self.disk) if filled else Ledger(self.disk)
        self.endings = [1, -signal.SIGKILL]
        self.server = Server(self.disk.data, folder / "log", OPTIONS, self.disk.env)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        self.server.close()
        if not failure:
            shutil.rmtree(self.folder)

    def kill(self):
        """The server may have stopped by itself, but not by crashing."""
        if process := self.server.process:
            self.server.process = None
            process.kill()
            assert process.wait() in self.endings, self.server.log
        assert_no_sanitizer_report(self.server.log)

    def start_if_it_can(self):
        try:
            return self.server.start().client()
        except AssertionError:
            assert "suifang: " in self.server.log
            return None

    def recover(self, step):
        """After a restart nothing is lost, and the step succeeds and then outlasts a power cut."""
        self.kill()
        client = self.server.start().client()
        wait_until(lambda: '"progress"' not in client.get("/v1/jobs").text, "resumed jobs")
        self.ledger.verify(export_of(client))
        step(client, self.ledger)
        self.kill()
        self.ledger.verify_folder(self.disk.cut_power(self.folder / "image") / "data")


def export_of(client):
    return [json.loads(line) for line in accepted(client.get("/v1/export")).body.splitlines()]


def calls_of(step, folder, filled):
    with Trial(folder, filled) as trial:
        client = trial.server.start().client()
        before = trial.disk.calls()
        step(client, trial.ledger)
        return {kind: calls - before[kind] for kind, calls in trial.disk.calls().items()}


def each_call(calls, kinds):
    return [(kind, number) for kind in kinds for number in range(1, calls[kind] + 1)]


def fail_once(step, folder, filled, kind, number, error=errno.EIO):
    """Returns whether the call came: threads make the count vary a little."""
    print(f"failing {kind} {number} of {step.__name__} with {errno.errorcode[error]}")
    with Trial(folder / f"{kind}-{number}-{error}", filled) as trial:
        client = trial.server.start().client()
        trial.disk.fail(kind, number, error)
        if kind == "libxlsxwriter":  # it takes no allocator, and uses some of its NULLs
            trial.endings.append(-signal.SIGSEGV)
        with suppress(*FAILURES):
            step(client, trial.ledger)
        failed = trial.disk.mend()
        with suppress(*FAILURES):
            write_one(client, trial.ledger, 999)
        try:
            trial.ledger.verify(export_of(client))
        except FAILURES as failure:
            assert kind in ALLOCATORS or "a write of its header failed" in str(failure)
        trial.recover(step)
    return failed


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_write_sync_or_change_of_name(filled, tmp_path, step):
    calls = each_call(calls_of(step, tmp_path / "count", filled), IO_KINDS)
    cases = [(*call, error) for call in calls for error in (errno.EIO, errno.ENOSPC)]
    assert any([fail_once(step, tmp_path, filled, *case)
                for case in sample(random.Random(1), cases, 4)])


def test_a_failure_in_a_large_import(filled, tmp_path):
    calls = each_call(calls_of(import_many, tmp_path / "count", filled), ["sync"])
    for case in sample(random.Random(1), calls[1:-1], 1):
        fail_once(import_many, tmp_path, filled, *case)


@pytest.mark.parametrize("is_new", [True, False], ids=["making a store", "recovering one"])
def test_a_failure_while_starting(filled, tmp_path, is_new):
    filled = None if is_new else filled
    with Trial(tmp_path / "count", filled) as trial:
        trial.server.start()
        cases = each_call(trial.disk.calls(), IO_KINDS)
    failed = []
    for kind, number in sample(random.Random(1), cases, 4 if is_new else 2):
        print(f"failing {kind} {number}")
        with Trial(tmp_path / f"{kind}-{number}", filled) as trial:
            trial.disk.fail(kind, number, errno.EIO)
            trial.start_if_it_can()
            failed.append(trial.disk.mend())
            trial.recover(write_some)
    assert any(failed)


def test_a_failed_sync_is_not_trusted_after_a_restart(filled, tmp_path):
    """The write is still in the cache, so the client that sends it again is told `duplicate`."""
    def step(client, ledger):
        write_one(client, ledger, 1)

    with Trial(tmp_path / "disk", filled) as trial:
        client = trial.server.start().client()
        write_one(client, trial.ledger, 0)
        trial.disk.fail("sync", 1, errno.EIO)
        for _ in range(2):
            with pytest.raises(Refused):
                step(client, trial.ledger)
        assert client.get("/healthz").status != 200
        trial.recover(step)


def split_first(client):
    return client.post(f"/v1/shards/{client.get('/v1/shards').json['shards'][0]['id']}/split")


def test_a_split_whose_last_sync_failed_is_settled_by_the_restart(filled, tmp_path):
    """The new store.json is in force only in the cache, while the old shard is about to go."""
    number = 1000
    for attempt in range(30):  # the audit trail's own syncs may shift the count
        with Trial(tmp_path / str(attempt), filled) as trial:
            client = trial.server.start().client()
            start = trial.disk.now
            trial.disk.fail("sync", number, errno.EIO)
            status = split_first(client).status
            trial.disk.mend()
            calls = [(call[0], call[3]) for _, call in trial.disk.events(start)]
            if ("rename", b"/data/store.json") not in calls:
                number += 1
                continue
            renamed = calls.index(("rename", b"/data/store.json"))
            if calls[renamed + 1][0] == "failed-sync":
                assert status == 500
                return trial.recover(write_some)
            number = calls[:renamed].count(("sync", b"")) + 1
    pytest.fail("that sync was never the one that failed")


def test_a_failure_in_a_backup_leaves_a_whole_one_or_none(filled, tmp_path):
    def back_up(disk, **options):
        return Program(disk.data)("backup", disk.root / "backup", env=disk.env | SECRET, **options)

    sound = copy_store(filled.disk.data, tmp_path / "sound")
    Program(sound)("check")
    counted = Disk(tmp_path / "count", sound)
    back_up(counted)
    for kind, number in sample(random.Random(1), each_call(counted.calls(), IO_KINDS), 2):
        disk = Disk(tmp_path / f"{kind}-{number}", sound)
        disk.fail(kind, number, errno.EIO)
        status = back_up(disk, status=None).status
        image = disk.cut_power(tmp_path / "image")
        assert status == 1 or (image / "backup").exists()
        if (image / "backup").exists():
            verified = Program(None).run("restore", image / "backup", "--verify", "--json",
                                         env=SECRET)
            assert verified.json["records"] == len(filled.acknowledged)
        filled.verify_folder(image / "data")


def workbook_of(rows):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for cells in [rows[0].keys(), *(row.values() for row in rows)]:
        workbook.active.append(list(cells))
    workbook.save(file)
    return file.getvalue()


def use_every_library(client, ledger):
    write_some(client, ledger)
    import_file(client, ledger, 200, 30, lambda rows: csv_of(rows).encode("gbk"))
    import_file(client, ledger, 230, 30, workbook_of)
    split(client, ledger)
    stored = export_of(client)
    ledger.verify(stored)
    query = {"sql": "SELECT count(other_signs) FROM hypertension_followup"}
    assert accepted(client.post("/v1/sql", query)).json["rows"] == [[len(stored)]]
    day = records(0, 1)[0]["time"]
    saved = accepted(client.get("/v1/export", format="xlsx", to=day)).body
    header, *rows = openpyxl.load_workbook(io.BytesIO(saved)).active.values
    for name in ("id_number", "name", "phone", "systolic", "doctor", "other_signs"):
        assert [row[header.index(name)] for row in rows] == \
            [record[name] for record in stored if record["time"] == day]


def test_a_failed_allocation_stops_the_server_or_fails_the_request(filled, tmp_path):
    calls = calls_of(use_every_library, tmp_path / "count", filled)
    assert calls["suifang"] and calls["liblmdb"]
    assert not calls["libjansson"], "it must allocate through base/memory.h, which never gives NULL"
    chance = random.Random(1)
    assert any([fail_once(use_every_library, tmp_path, filled, *case, errno.ENOMEM)
                for kind in ALLOCATORS for case in sample(chance, each_call(calls, [kind]), 1)])


def test_a_workbook_is_not_short_of_a_cell_for_want_of_memory(filled, tmp_path):
    def cells(reply):
        return list(openpyxl.load_workbook(io.BytesIO(accepted(reply).body)).active.values)

    day = records(700, 1)[0]["time"]
    with Trial(tmp_path / "disk", filled) as trial:
        trial.endings.append(-signal.SIGSEGV)
        client = trial.server.start().client()
        whole = cells(client.get("/v1/export", format="xlsx", to=day))
        first = trial.disk.calls()["libxlsxwriter"] // 5  # by when it is making cells
        for number in range(first, first + 6):
            trial.disk.fail("libxlsxwriter", number)
            try:
                assert cells(client.get("/v1/export", format="xlsx", to=day)) == whole
            except FAILURES:
                trial.kill()
                trial.server.start()
            assert trial.disk.mend()


def test_a_disk_that_fills_during_an_import_and_a_slow_export(filled, tmp_path):
    """On one core, so that the shards take their shares in turn, and do not race for the room."""
    with Trial(tmp_path / "disk", filled) as trial, \
            dial(trial.server.start(preexec_fn=use_one_core)) as slow:
        client, ledger = trial.server.client(), trial.ledger
        slow.sendall(head(trial.server, "GET /v1/export"))
        slow.recv(1, socket.MSG_PEEK)  # the export has begun
        # Room for the upload and one shard's share, and not for the other's.
        trial.disk.control.room_bytes = len(csv_of(records(1000, 20000)).encode()) + (2 << 20)
        with pytest.raises(Refused, match="storage full"):
            import_many(client, ledger)
        stored = export_of(client)
        ledger.verify(stored)
        assert len(filled.sent) < len(stored) < len(ledger.sent)
        filled.verify([json.loads(line) for line in reply_on(slow).body.splitlines()])

        trial.disk.control.room_bytes = UNLIMITED
        assert import_many(client, ledger)["duplicate"] == len(stored) - len(filled.sent)
        trial.kill()
        ledger.verify_folder(trial.disk.cut_power(tmp_path / "image") / "data")


def test_a_full_disk_refuses_writes_and_serves_reads_even_after_a_restart(filled, tmp_path):
    with Trial(tmp_path / "disk", filled) as trial:
        trial.disk.control.room_bytes = 0
        client = trial.server.start().client()
        for _ in range(2):
            refusal = client.post("/v1/records", records(0, 1)[0]).expect(507)
            assert "storage full" in refusal["detail"]
            trial.ledger.verify(export_of(client))
            trial.server.restart()
        trial.disk.control.room_bytes = UNLIMITED
        write_some(client, trial.ledger)
        trial.recover(write_some)


def test_writes_resume_wherever_a_split_ran_out_of_room(filled, tmp_path):
    with Trial(tmp_path / "count", filled) as trial:
        client = trial.server.start().client()
        trial.disk.control.room_bytes = UNLIMITED
        split_first(client).expect(200)
        needed = UNLIMITED - trial.disk.control.room_bytes
    refusals = []
    with Trial(tmp_path / "disk", filled) as trial:
        client = trial.server.start().client()
        files = sorted(trial.disk.data.glob("shards/*"))
        # The first is short of room only for store.json, which is written last.
        for room in [needed - 100, needed // 2, needed // 4, needed // 8, 0]:
            trial.disk.control.room_bytes = room
            if (reply := split_first(client)).status == 200:
                files = sorted(trial.disk.data.glob("shards/*"))
                continue
            refusals.append(reply.expect(507)["detail"])
            assert sorted(trial.disk.data.glob("shards/*")) == files
        assert refusals
        trial.disk.control.room_bytes = UNLIMITED
        split(client, trial.ledger)
        trial.recover(write_some)


def test_a_reader_needs_no_room(server):
    """LMDB maps its table of readers, and a full disk would kill whoever first touched a hole."""
    locks = [path.stat() for path in server.data.rglob("*.mdb-lock")]
    assert locks and all(lock.st_blocks * 512 >= lock.st_size for lock in locks)


def test_a_compacted_shard_does_not_share_the_old_files_readers(server, admin):
    lock = server.data / "shards/0001.mdb-lock"
    with lock.open("rb") as old:
        admin.post("/v1/shards/1/compact").expect(200)
        assert os.fstat(old.fileno()).st_ino != lock.stat().st_ino


def test_writes_wait_for_a_stalled_disk_and_reads_go_on(filled, tmp_path):
    with Trial(tmp_path / "disk", filled) as trial:
        server, ledger = trial.server.start(), trial.ledger
        trial.disk.control.stalled = 1
        waiting = {}
        for record in records(1000, 1200):
            body = json.dumps([record]).encode()
            connection = dial(server)
            connection.sendall(head(server, "POST /v1/records/batch", "Connection: close",
                                    f"Content-Length: {len(body)}") + body)
            waiting[connection] = record
        wait_until(lambda: trial.disk.control.stalled == 2, "a sync to stall")
        filled.verify(server.client().rows("/v1/records"))  # and none of the unsynced
        with selectors.DefaultSelector() as replies:
            for connection in waiting:
                replies.register(connection, selectors.EVENT_READ)
            assert replies.select(0.2) == []

        trial.disk.control.stalled = 0
        for connection, record in waiting.items():
            with connection:
                assert reply_on(connection).status == 200
            ledger.send([record], lambda: None)
        trial.kill()
        ledger.verify_folder(trial.disk.cut_power(tmp_path / "image") / "data")
