"""Invariant 1: a power cut keeps what was acknowledged, whatever it does to what was not synced.

A workload is traced once. The disk is then rebuilt as a cut at each moment would leave it.
"""
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Program
from support.disk import Disk, everything, lasting_files, sample
from support.workload import STEPS, Ledger, import_many, write_batch, write_one, write_some

SECRET = {"SUIFANG_PASSPHRASE": "correct horse battery staple"}


def run_workload(start_server, disk):
    ledger = Ledger(disk)
    server = start_server("--shards", 2, data=disk.data, env=disk.env)
    for step in STEPS:
        step(server.client(), ledger)
    server.kill()
    server.start()
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write_batch, server.client(), ledger, 500 + 10 * n, 10)
                   for n in range(6)]
        server.client().post("/v1/shards/compact").expect(200)
    for writer in writers:
        writer.result()
    write_one(server.client(), ledger, 600)
    server.stop()
    return ledger


def verify_cuts(disk, ledger, moments, image):
    for moment in sorted(moments):
        chance = random.Random(moment)
        share = chance.choice([0, 0.5, 0.5, 0.95])
        print(f"a cut at {moment} keeps {share:.0%} of what is unsynced")
        disk.cut_power(image, moment, lambda: chance.random() < share)
        ledger.verify_folder(image / "data", moment)


def before_syncs(disk, start=0):
    """The moments when most is at risk. A cut at any other leaves what one of these may."""
    events = list(disk.events(start))
    return [moment for (moment, _), (_, call) in zip(events, events[1:])
            if call[0] in ("sync", "write-through")]


def test_a_cut_at_any_moment(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    ledger = run_workload(start_server, disk)
    chance = random.Random(1)
    moments = sample(chance, before_syncs(disk), 24) + \
        sample(chance, sorted(set(ledger.acknowledged.values())), 6)
    verify_cuts(disk, ledger, moments, tmp_path / "image")
    # The trace has missed no call.
    assert lasting_files(disk.cut_power(tmp_path / "image", survives=everything)) == \
        lasting_files(disk.root)


@pytest.mark.parametrize("unsynced, complaint", [
    (".log", "acknowledged records are lost"),
    ("/journal", "holds no segment"),
])
def test_the_same_check_fails_without_the_journals_syncs(start_server, tmp_path, unsynced,
                                                         complaint):
    disk = Disk(tmp_path / "disk")
    disk.control.unsynced = unsynced.encode()
    ledger = Ledger(disk)
    server = start_server("--shards", 2, data=disk.data, env=disk.env)
    write_some(server.client(), ledger)
    server.kill()
    with pytest.raises(AssertionError, match=complaint):
        ledger.verify_folder(disk.cut_power(tmp_path / "image") / "data")


def test_a_cut_during_a_large_import(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    ledger = Ledger(disk)
    server = start_server("--shards", 2, data=disk.data, env=disk.env)
    write_some(server.client(), ledger)
    start = disk.now
    import_many(server.client(), ledger)
    server.kill()
    moments = sample(random.Random(2), before_syncs(disk, start), 2)
    verify_cuts(disk, ledger, [*moments, disk.now], tmp_path / "image")


def test_a_cut_after_a_backup_and_during_its_restore(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    ledger = Ledger(disk)
    server = start_server("--shards", 2, data=disk.data, env=disk.env)
    write_some(server.client(), ledger)
    server.stop()
    Program(disk.data)("backup", disk.root / "backup", env=disk.env | SECRET)
    backup = disk.cut_power(tmp_path / "saved") / "backup"

    other = Disk(tmp_path / "other")
    Program(other.data)("restore", backup, env=other.env | SECRET)
    for moment in sample(random.Random(3), before_syncs(other), 4):
        data = other.cut_power(tmp_path / "image", moment) / "data"
        if (data / "store.json").exists():
            result = Program(data)("export", status=None)
            if result.status:
                assert "did not finish" in result.stderr
            else:
                ledger.verify(result.ndjson)
    ledger.verify_folder(other.cut_power(tmp_path / "image") / "data")
