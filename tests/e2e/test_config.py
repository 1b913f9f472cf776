"""The config file, and root's commands in another account's folder."""
import json
import os
import tempfile
from pathlib import Path

import pytest

from support import PATIENT, visit

PASSPHRASE = {"SUIFANG_PASSPHRASE": "correct horse battery"}
ACCOUNT = 54321


@pytest.fixture
def config(tmp_path):
    return tmp_path / "suifang.conf"


@pytest.mark.parametrize("content", [
    'data = "随访 #1"\nkey-file = key\n'.encode(),
    "\ufeffDATA='随访 #1'\r\n\r\n\tkey_file\t=\tkey  # apart\r\nno-balancer = Yes".encode(),
    "; note\r--data\u3000＝\u3000“随访 #1”\rkey-file\u00a0=\u00a0key\u3000; x\r".encode(),
    "# 数据\n".encode("gbk") + 'data = "随访 #1"\nkey-file = key # '.encode() + "密钥".encode("gbk"),
])
def test_a_file_as_people_save_it(suifang, config, content):
    config.write_bytes(content)
    suifang.run("token", "list", "--config", config)
    assert {path.name for path in config.parent.iterdir()} == {"随访 #1", "key", config.name}


@pytest.mark.parametrize("content, complaint", [
    (b"\r\nlisen = x", "line 2: unknown setting lisen\nDid you mean listen?"),
    (b"json = yes", "line 1: unknown setting json"),
    (b"listen 127.0.0.1:0", "line 1: expected name = value"),
    (b"shards = 2\n\nshards = 3", "line 3: shards is already set on line 1"),
    (b"shards = # none", "line 1: shards needs a value"),
    (b"shards =", "line 1: shards needs a value"),
    (b"#\nshards = many", "line 2: --shards must be a whole number"),
    (b"listen = nowhere", "line 1: --listen: the address"),
    (b"behind-proxy = maybe", "line 1: behind-proxy must be yes or no"),
    (b"key-file = 'open", "line 1: the value's quote is not closed"),
    (b"key-file = 'a' b", "line 1: there is more after"),
    (b"key-file = ~/key", "line 1: key-file cannot start with ~"),
    ("key-file = 密钥".encode("gbk"), "line 1: the value is not UTF-8"),
    ("shards = 2".encode("utf-16"), "it may be UTF-16"),
])
def test_a_mistake_names_its_line(suifang, config, content, complaint):
    config.write_bytes(content)
    assert complaint in suifang("serve", "--config", config, status=2).stderr
    assert not suifang.data.exists()


def test_the_command_line_wins(start_server, suifang, config):
    config.write_text("data = unused\nshards = 3\nlisten = nowhere\nlog-requests = off\n")
    server = start_server("--config", config)
    listed = suifang.run("shards", "--json", "--config", config, "--url", server.url,
                         env={"SUIFANG_TOKEN": server.admin_token})
    assert len(listed.json["shards"]) == 3
    assert "/v1/shards" not in server.log and not (config.parent / "unused").exists()


def test_any_command_makes_the_store_with_the_files_shards(suifang, config):
    config.write_text("data = made\nshards = 3\n")
    assert len(suifang.run("shards", "--json", "--config", config).json["shards"]) == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_nothing_of_its_own_in_the_folder(start_server, suifang, tmp_path):
    def owners():
        return {(path.stat().st_uid, path.stat().st_gid) for path in home.rglob("*")}

    def run(*arguments):
        return suifang.run(*arguments, "--config", config, env=PASSPHRASE)

    config, private, backup = tmp_path / "conf", tmp_path / "visit.json", tmp_path / "backup"
    private.write_text(json.dumps(visit()))
    private.chmod(0o600)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        os.chown(home, ACCOUNT, ACCOUNT)
        config.write_text(f"data = {home}/data\nkey-file = {home}/key\nshards = 1\n")
        run("import", private)
        run("shards", "split", 1)
        run("backup", backup)
        assert owners() == {(ACCOUNT, ACCOUNT)} and backup.stat().st_uid == 0

        (home / "data").rename(home / "old")
        (home / "key").unlink()
        run("restore", backup)
        server = start_server(data=home / "data")
        assert len(run("history", PATIENT, "--json").json["records"]) == 1
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert f"Uid:\t{ACCOUNT}\t{ACCOUNT}" in status
        server.kill()
        assert owners() == {(ACCOUNT, ACCOUNT)}
