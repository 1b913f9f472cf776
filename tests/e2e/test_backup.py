"""Backup and restore, through the commands."""
import random
import threading

import pytest
from support import PATIENT, Program, id_number, visit, visits
from support.waiting import wait_until

SECRET = {"SUIFANG_PASSPHRASE": "correct 马 battery staple"}


@pytest.fixture(scope="module")
def backup(start_module_server, tmp_path_factory):
    server = start_module_server()
    admin = server.client("admin")
    admin.create_all(visits(300, patients=40) + [visit(name="王建国")])
    path = tmp_path_factory.mktemp("backups") / "one.backup"
    summary = Program(server.data)("backup", path, "--json", env=SECRET).json
    assert summary["records"] == 301 and summary["bytes"] == path.stat().st_size
    return path, server


def test_a_restored_store_has_the_same_records_and_tokens(backup, suifang, data, start_server):
    path, original = backup
    assert suifang("restore", path, "--ledger", original.data, "--json",
                   env=SECRET).json["records"] == 301
    restored = start_server(data=data).connect(original.admin_token)
    assert restored.rows("/v1/records") == original.client("admin").rows("/v1/records")
    assert restored.post("/v1/records", visit(name="王建国")).json["status"] == "duplicate"


def test_a_backup_is_private(backup):
    path, server = backup
    content = path.read_bytes()
    key = bytes.fromhex((server.data / "store.key").read_text().split()[1])
    assert path.stat().st_mode & 0o777 == 0o600
    assert not any(secret in content for secret in (key, PATIENT.encode(), "王建国".encode()))


def test_nothing_is_overwritten(backup, suifang):
    path, _ = backup
    before = path.read_bytes()
    assert "exists" in suifang("backup", path, env=SECRET, status=1).stderr
    suifang("check")
    assert "holds a store" in suifang("restore", path, env=SECRET, status=1).stderr
    assert path.read_bytes() == before
    assert sorted(path.parent.iterdir()) == [path]


def test_a_passphrase_is_needed_and_may_come_from_a_file(backup, suifang, data, tmp_path):
    path, _ = backup
    assert "SUIFANG_PASSPHRASE" in suifang("restore", path, status=2).stderr
    wrong = suifang("restore", path, env={"SUIFANG_PASSPHRASE": "another"}, status=1)
    assert "passphrase is wrong" in wrong.stderr
    saved = tmp_path / "passphrase.txt"
    saved.write_text(SECRET["SUIFANG_PASSPHRASE"] + "\r\n", encoding="utf-8-sig")
    suifang("restore", path, "--verify", "--passphrase-file", saved)
    assert not data.exists()


def test_a_damaged_backup_restores_nothing(backup, suifang, data, tmp_path):
    content = backup[0].read_bytes()
    spoiled = [content[:-1], content[:len(content) // 2]]
    for at in [7, 12] + random.Random(5).sample(range(25, len(content)), 3):
        spoiled.append(content[:at] + bytes([content[at] ^ 4]) + content[at + 1:])
    for bad in spoiled:
        (tmp_path / "bad").write_bytes(bad)
        message = suifang("restore", tmp_path / "bad", env=SECRET, status=1).stderr
        assert any(cause in message for cause in ("damaged", "cut short", "newer")), message
        assert not data.exists()


def test_an_unfinished_restore_refuses_to_open_and_can_be_repeated(backup, suifang, data):
    suifang("restore", backup[0], env=SECRET)
    (data / "restoring").touch()
    assert "did not finish" in suifang("check", status=1).stderr
    assert suifang("restore", backup[0], "--json", env=SECRET).json["records"] == 301


@pytest.mark.threads
def test_a_backup_under_load_is_one_moment(server, suifang, tmp_path, start_server):
    """Patients fall in random shards, so only a consistent copy holds an unbroken run of them."""
    acknowledged = []
    stop = threading.Event()

    def write():
        client = server.client("admin")
        while not stop.is_set():
            client.create(visit(id_number(len(acknowledged))))
            acknowledged.append(id_number(len(acknowledged)))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: len(acknowledged) >= 50)
        suifang("backup", tmp_path / "busy.backup", env=SECRET)
    finally:
        stop.set()
        writer.join()
    Program(tmp_path / "restored")("restore", tmp_path / "busy.backup", env=SECRET)
    rows = start_server(data=tmp_path / "restored").client("admin").rows("/v1/records")
    assert len(rows) >= 50
    assert sorted(row["id_number"] for row in rows) == sorted(acknowledged[:len(rows)])


def test_the_schedule_keeps_the_newest(start_server, tmp_path):
    folder = tmp_path / "backups"
    server = start_server("--backup-dir", folder, "--backup-keep", "2", env=SECRET)
    wait_until(lambda: "backed up" in server.log)
    admin = server.connect(server.admin_token)
    assert len(admin.rows("/v1/audit", "entries", action="export")) == 1
    server.stop()
    first, = folder.glob("*.backup")
    prefix = first.name.rsplit("-", 1)[0]
    old = [folder / f"{prefix}-20{year}0101T000000Z.backup" for year in (20, 21, 22)]
    others = [folder / "notes.txt", folder / "suifang-00000000-20200101T000000Z.backup"]
    for path in old + others:
        path.touch()
    first.unlink()
    server.start()
    wait_until(lambda: not old[0].exists())
    kept = set(folder.iterdir()) - {old[2], *others, *folder.glob("*.ledger")}
    assert old[2].exists() and all(path.exists() for path in others) and len(kept) == 1
    Program(tmp_path / "unused")("restore", kept.pop(), "--verify", env=SECRET)
