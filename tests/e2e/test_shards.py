"""Splitting, compacting and compressing shards, by hand and by the balancer."""
import random
import threading
import time

import pytest
from support import Program, Server, csv_of, id_number, visit, visits
from support.program import BINARY
from support.waiting import wait_until
from test_jobs import settled


def shards_of(admin):
    return admin.get("/v1/shards").expect(200)["shards"]


def shard_files(data):
    return sorted(path.name for path in (data / "shards").iterdir() if "-lock" not in path.name)


@pytest.mark.threads
def test_a_split_under_load_loses_and_doubles_nothing(start_server, suifang, data):
    server = start_server("--shards", "2", data=data)
    admin = server.client()
    admin.create_all(visits(600, patients=100))
    before = [row["id"] for row in admin.rows("/v1/records")]
    acknowledged = []
    stop = threading.Event()

    def write():
        client = server.client()
        while not stop.is_set():
            acknowledged.append(client.create(visit(id_number(1000 + len(acknowledged))))["id"])

    writer = threading.Thread(target=write)
    writer.start()
    seen = []
    try:
        page = {"next": None}
        for _ in range(5):
            page = admin.get("/v1/records", limit=100, cursor=page["next"]).expect(200)
            seen += [row["id"] for row in page["records"]]
            largest = max(shards_of(admin), key=lambda shard: shard["records"])
            suifang("shards", "split", largest["id"])
    finally:
        stop.set()
        writer.join()
    seen += [row["id"] for row in admin.rows("/v1/records", cursor=page["next"])]
    assert len(seen) == len(set(seen))
    assert [row for row in seen if row in set(before)] == before
    assert sorted(row["id"] for row in admin.rows("/v1/records")) == sorted(before + acknowledged)
    shards = shards_of(admin)
    assert sum(shard["records"] for shard in shards) == len(before + acknowledged)
    assert shard_files(data) == sorted(f"{shard['id']:04}.mdb" for shard in shards)
    assert len(shards) == 7
    admin.post("/v1/shards/1/split").expect(404)
    suifang("check")


def test_a_kill_during_rewrites_leaves_the_old_state_or_the_new(start_server, suifang, data):
    server = start_server("--shards", "1", data=data)
    server.client().create_all(visits(3000, patients=500))
    moments = random.Random(11)

    def rewrite(admin):
        try:
            while True:
                largest = max(shards_of(admin), key=lambda shard: shard["records"])
                admin.post(f"/v1/shards/{largest['id']}/compact")
                admin.post(f"/v1/shards/{largest['id']}/split")
        except OSError:
            pass

    for turn in range(5):
        server.client().create(visit(id_number(9000 + turn)))
        worker = threading.Thread(target=rewrite, args=[server.client()])
        worker.start()
        time.sleep(moments.uniform(0.01, 0.1))
        server.kill()
        worker.join()
        admin = server.start().client()
        settled(admin)
        shards = shards_of(admin)
        assert sum(shard["records"] for shard in shards) == 3001 + turn
        assert shard_files(data) == sorted(f"{shard['id']:04}.mdb" for shard in shards)
    suifang("check")


def test_each_codec_keeps_the_records(start_server, suifang, data):
    admin = start_server("--shards", "1", data=data).client()
    draw = random.Random(2).randrange
    admin.create_all([{**row, "weight": draw(400, 999) / 10, "heart_rate": draw(50, 99)}
                      for row in visits(3000, patients=200, medications="氨氯地平 5mg qd")])
    expected = admin.rows("/v1/records")
    sizes = []
    for codec in ("none", "lz4", "zstd"):
        assert codec in suifang("shards", "compression", "hypertension_followup", codec).stdout
        sizes.append(suifang("shards", "compact", "--json").json["shards"][0]["used_bytes"])
        assert admin.rows("/v1/records") == expected
    assert sizes[0] > sizes[1] > sizes[2]
    admin.put("/v1/compression/hypertension_followup", {"codec": "gzip"}).expect(400)
    suifang("check")


def test_the_balancer_measures_plans_and_splits_on_size(start_server, suifang, data):
    options = ["--shards", "1", "--balance-seconds", "1", "--shard-limit-mib", "1"]
    server = start_server(*options, "--no-balancer", data=data)
    admin = server.client()
    admin.create_all(visits(6000, patients=6000))
    wait_until(lambda: shards_of(admin)[0]["forecast"] > 0)
    suifang("shards", "compact")
    plan = admin.get("/v1/shards").json["plan"]
    assert [(step["action"], step["shard"]) for step in plan] == [("split", 1)]
    assert "over the limit" in suifang("shards").stdout
    server.stop()
    admin = start_server(*options, data=data).client()
    wait_until(lambda: len(shards_of(admin)) > 1)
    assert sum(shard["records"] for shard in shards_of(admin)) == 6000


@pytest.mark.parametrize("shards", [16, 255])
def test_a_store_lives_in_the_address_space_of_a_39_bit_kernel(start_server, tmp_path, shards):
    """It asks for `start_server` so as to be run among the tests that have no sanitizer."""
    if b"san.so" in BINARY.read_bytes():
        pytest.skip("a sanitizer needs more address space than that")
    limited = {"launcher": ["prlimit", f"--as={512 << 30}"],
               "env": {"SUIFANG_PASSPHRASE": "a passphrase of some length"}}
    suifang, restored = Program(tmp_path / "data"), Program(tmp_path / "restored")
    server = Server(suifang.data, tmp_path / "log", ["--shards", shards])
    server.launcher = limited["launcher"]
    try:
        server.start()
        suifang("import", "-", stdin=csv_of(visits(600, patients=300)), **limited)
        suifang("shards", "split", 1, **limited)
        suifang("shards", "compact", shards + 1, **limited)
        suifang("backup", tmp_path / "backup", **limited)
    finally:
        server.close()
    restored("restore", tmp_path / "backup", **limited)
    report = restored("check", "--json", **limited).json
    assert (report["shards"], report["records"]) == (shards + 1, 600)
