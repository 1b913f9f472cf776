"""What every command shares: help, usage, tables, and the three ways of reaching the data."""
import re
import stat
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import HOSPITAL, Program, visit

CLINIC_TOKEN = ("token", "create", "--role", "clinic", "--hospital", HOSPITAL)


def test_every_command_has_help_that_touches_nothing(suifang, tmp_path):
    overview = suifang.run("--help").stdout
    names = re.findall(r"^  (\w+(?: \w+)?)  ", overview, re.MULTILINE)
    assert {"serve", "token create"} <= set(names)
    for name in names:
        text = suifang.run(*name.split(), "--help", cwd=tmp_path).stdout
        assert text.startswith(f"Usage: suifang {name} ")
        assert max(map(len, text.splitlines())) <= 100, name
    assert suifang.run("help", "serve").stdout == suifang.run("serve", "-h").stdout
    assert "token revoke" in suifang.run("token", "--help").stdout
    assert re.fullmatch(r"suifang \d+\.\d+\.\d+\n", suifang.run("--version").stdout)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, complaint", [
    ("", "Usage"),
    ("frobnicate", "unknown command"),
    ("token", "token create"),
    ("token list --colour=red", "unknown option --colour"),
    ("token list -x", "unknown option -x"),
    ("token list --json=1", "takes no value"),
    ("token list extra", "too many"),
    ("token revoke", "needs ID"),
    ("token create --role", "needs a value"),
    ("token create --role root", "one of"),
    ("token create --role admin --role clinic", "twice"),
    ("token list --utc-offset east", "+08:00"),
    ("token list --url http://127.0.0.1:1 --data here", "--url cannot"),
    ("serve --shards 0", "from 1"),
    ("serve --listen 8365", "HOST:PORT"),
    ("serve --tls-cert cert.pem", "together"),
])
def test_wrong_usage(suifang, tmp_path, arguments, complaint):
    result = suifang.run(*arguments.split(), status=2, cwd=tmp_path)
    assert complaint in result.stderr and not result.stdout
    assert not list(tmp_path.iterdir())


def test_in_process_over_the_socket_and_by_url(start_server, tmp_path):
    suifang = Program(tmp_path / ("deep" * 50) / "data")
    tokens = [suifang(*CLINIC_TOKEN).stdout.strip()]
    alone = suifang("token", "list", "--json").json
    refusal = suifang("token", "revoke", "99", status=1).stderr

    server = start_server(data=suifang.data)
    assert stat.S_IMODE((suifang.data / "socket").stat().st_mode) == 0o600
    assert suifang("token", "list", "--json").json["tokens"][:1] == alone["tokens"]
    assert suifang("token", "revoke", "99", status=1).stderr == refusal
    suifang("token", "list", "--utc-offset", "+08:00")
    assert "UTC offset" in suifang("token", "list", "--utc-offset", "+06:00", status=1).stderr
    assert "stop the server first" in suifang("token", "list", "--key-file", __file__,
                                              status=1).stderr
    tokens.append(suifang(*CLINIC_TOKEN, "--json").json["token"])

    remote = ("--url", server.url + "/")
    tokens.append(suifang.run(*CLINIC_TOKEN, *remote,
                              env={"SUIFANG_TOKEN": server.admin_token}).stdout.strip())
    assert "SUIFANG_TOKEN" in suifang.run("token", "list", *remote, status=2).stderr
    assert "clinic role" in suifang.run("token", "list", *remote, status=1,
                                        env={"SUIFANG_TOKEN": tokens[0]}).stderr
    for patient, token in enumerate(tokens):
        server.connect(token).create(visit(patient))

    server.kill()
    suifang("token", "revoke", "1")
    server.start().connect(tokens[0]).get("/v1/tokens/self").expect(401)


def test_commands_take_turns_at_a_folder(suifang):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: suifang(*CLINIC_TOKEN, "--json").json["id"], range(4)))
    assert sorted(made) == [1, 2, 3, 4]


def test_where_the_data_folder_is(suifang, tmp_path):
    suifang.run("token", "list", cwd=tmp_path)
    suifang.run("token", "list", cwd=tmp_path, env={"SUIFANG_DATA": "named"})
    suifang.run("--data", "given", "token", "list", cwd=tmp_path, env={"SUIFANG_DATA": "unused"})
    assert {path.name for path in tmp_path.iterdir()} == {"data", "named", "given"}


def test_tables_align_and_cannot_steer_the_terminal(suifang):
    for name in ("城关镇卫生院", "desk", "a\x1b[2Jb\nc\x9b\u202e"):
        suifang(*CLINIC_TOKEN, "--name", name)
    lines = suifang("token", "list").stdout.splitlines()[1:]
    assert len(lines) == 3 and r"a\x1b[2Jb\nc\x9b\u202e" in lines[2]
    assert len({sum(1 + (unicodedata.east_asian_width(character) == "W")
                    for character in line[:line.index(HOSPITAL)]) for line in lines}) == 1


def test_a_new_store_and_a_new_hospital_are_pointed_out(suifang):
    first = suifang(*CLINIC_TOKEN).stderr
    assert "made a new store" in first and "hospital is a new one" in first
    suifang("hospital", "add", HOSPITAL, "城关镇卫生院")
    assert "new" not in suifang(*CLINIC_TOKEN).stderr
