"""Invariant 1: what was acknowledged survives kill -9, whenever it comes."""
import http.client
import itertools
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from support import Program, csv_of, visit, visits, wait_until

SEGMENT_HEADER_BYTES, FRAME_HEADER_BYTES = 32, 20


def essence(record):
    return record["id_number"], record["time"], record["systolic"], record["diastolic"]


def essences(records):
    return sorted(map(essence, records))


class Writer:
    """Sends new records until the server dies, alone or in batches that span the shards."""

    def __init__(self, client, number, batch_size):
        self.client, self.batch_size = client, batch_size
        self.sent, self.acknowledged = [], []
        self._records = (visit(100 * number + n % 50, date(2000, 1, 1) + timedelta(n // 50),
                               systolic=110 + n % 61, diastolic=60 + n % 41)
                         for n in itertools.count())

    def run(self):
        try:
            while True:
                batch = list(itertools.islice(self._records, self.batch_size))
                self.sent += batch
                if self.batch_size == 1:
                    self.client.create(batch[0])
                else:
                    self.client.create_all(batch)
                self.acknowledged += batch
        except (OSError, http.client.HTTPException):
            pass


@pytest.mark.threads
@pytest.mark.parametrize("seed", [1, 2])
def test_kills_under_concurrent_writes_lose_nothing_acknowledged(server, suifang, seed):
    moments = random.Random(seed)
    writers = [Writer(server.client(), n, size) for n, size in enumerate([1, 1, 1, 7, 20])]

    def acknowledged():
        return sum(len(writer.acknowledged) for writer in writers)

    for _ in range(3):
        enough = acknowledged() + moments.randrange(1, 300)
        with ThreadPoolExecutor(len(writers)) as pool:
            runs = [pool.submit(writer.run) for writer in writers]
            try:
                wait_until(lambda: acknowledged() >= enough or any(run.done() for run in runs))
            finally:
                server.kill()
        for run in runs:
            run.result()
        assert acknowledged() >= enough
        stored = essences(server.start().client().rows("/v1/records"))
        assert len(set(stored)) == len(stored)
        assert set(stored) >= {essence(r) for writer in writers for r in writer.acknowledged}
        assert set(stored) <= {essence(r) for writer in writers for r in writer.sent}

    sent = [record for writer in writers for record in writer.sent]
    resent = server.client().post("/v1/records/batch", sent).expect(200)
    assert (resent["duplicate"], resent["created"]) == (len(stored), len(sent) - len(stored))
    server.kill()
    suifang("check")
    assert essences(suifang("export").ndjson) == essences(sent)


def changed_files(data):
    """A number that rises as the store is made and each of its shards is filled."""
    count = 0
    for folder, _, names in os.walk(data):
        for name in names:
            try:
                count += 1 + (os.stat(f"{folder}/{name}").st_blocks > 64)
            except FileNotFoundError:
                pass
    return count


def test_an_import_killed_at_any_point_is_completed_by_running_it_again(tmp_path):
    records = visits(8000, patients=400)
    file = tmp_path / "visits.csv"
    file.write_text(csv_of(records))
    whole = Program(tmp_path / "whole")
    whole("import", file)
    steps, killed = changed_files(whole.data), 0

    # The first moment is while the store is being made, the others while its shards are filled.
    moments = random.Random(1)
    for step in [moments.randrange(1, steps // 2), *moments.sample(range(steps - 14, steps), 2)]:
        suifang = Program(tmp_path / f"killed-at-{step}")
        with suifang.start("import", file, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and changed_files(suifang.data) < step:
                time.sleep(0.0002)
            process.kill()
        killed += process.returncode == -signal.SIGKILL
        suifang("check")
        before = len(suifang("export").ndjson)
        counts = suifang("import", file, "--json").json
        assert (counts["duplicate"], counts["created"]) == (before, len(records) - before)
        suifang("check")
        assert essences(suifang("export").ndjson) == essences(records)
    assert killed


def frames_of(segment):
    """Where each frame that holds changes starts and ends."""
    content, frames, start = segment.read_bytes(), [], SEGMENT_HEADER_BYTES
    while size := int.from_bytes(content[start + 16:start + FRAME_HEADER_BYTES], "big"):
        frames.append((start, start + FRAME_HEADER_BYTES + size))
        start = frames[-1][1]
    return frames


@pytest.fixture
def crashed(server):
    """Kills the server while its last three writes are in the journal alone. Gives the records,
    the journal's segment and those writes' frames."""
    records = []
    for attempt in range(20):  # a pause in writing lets a checkpoint empty the journal
        client = server.client()
        for day in range(1, 6):
            records.append(visit(time=date(2000 + attempt, 1, day)))
            client.create(records[-1])
        server.kill()
        segment = max((server.data / "journal").glob("*.log"))
        if len(frames := frames_of(segment)) >= 3:
            return records, segment, frames[-3:]
        server.start()
    pytest.fail("the journal never held three frames")


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1:]


@pytest.mark.parametrize("tear", [
    pytest.param(lambda frame: frame[:-1], id="cut short"),
    pytest.param(lambda frame: frame[:5], id="cut in its header"),
    pytest.param(lambda frame: frame[:30] + bytes(4096), id="only its start written"),
    pytest.param(lambda frame: bytes(30) + frame[30:] + bytes(4096), id="only its end written"),
])
def test_a_torn_journal_tail_is_dropped(server, suifang, crashed, tear):
    records, segment, frames = crashed
    content, (start, end) = segment.read_bytes(), frames[-1]
    # The empty frame that follows a synced one goes too: this one's sync never finished.
    segment.write_bytes(content[:start] + tear(content[start:end]))

    admin = server.start().client()
    assert essences(admin.rows("/v1/records")) == essences(records[:-1])
    admin.create(records[-1])
    server.kill()
    suifang("check")
    assert essences(suifang("export").ndjson) == essences(records)


def test_damage_in_the_middle_of_the_journal_is_an_error(suifang, crashed):
    records, segment, frames = crashed
    content = segment.read_bytes()
    start, end = frames[1]
    # The segment's header, then a frame's checksum, sequence number, length and changes, and
    # then the last frame, which is known to have been synced.
    for place in [SEGMENT_HEADER_BYTES - 1, start, start + 15, start + 19, end - 1, end + 30]:
        segment.write_bytes(flipped(content, place))
        refusal = suifang("export", status=1)
        assert "journal is damaged" in refusal.stderr and not refusal.output
    assert "journal is damaged" in suifang("serve", "--listen", "127.0.0.1:0", status=1).stderr
    suifang("check", status=1)

    segment.write_bytes(content)  # the refusals changed nothing
    assert essences(suifang("export").ndjson) == essences(records)
