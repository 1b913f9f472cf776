"""`cmake --install` and the Debian package, from the build that is under test."""
import gzip
import re
import subprocess

import pytest

from support import PATIENT
from support.program import BINARY, ROOT

BUILD = BINARY.parent
pytestmark = pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(),
                                reason="the program is not in its build folder")


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_an_installed_program_finds_its_config_file(prefix, tmp_path):
    def suifang(*arguments):
        return run(prefix / "bin/suifang", *arguments, cwd=tmp_path, env={})

    assert not (prefix / "etc").exists()
    (prefix / "etc/suifang").mkdir(parents=True)
    (prefix / "etc/suifang/suifang.conf").write_text("data = ../../store\nkey-file = store.key\n")
    suifang("import", ROOT / "fixtures/visits.csv")
    assert "2024" in suifang("history", PATIENT)
    assert (prefix / "store/shards").is_dir() and (prefix / "etc/suifang/store.key").exists()
    suifang("token", "list", "--data", "own")
    assert (tmp_path / "own/store.key").exists() and not (tmp_path / "data").exists()


def test_the_man_page_has_every_command(prefix, suifang):
    source = gzip.decompress((prefix / "share/man/man1/suifang.1.gz").read_bytes())
    page = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou"], input=source,
                          capture_output=True, check=True)
    assert not page.stderr
    names = re.findall(r"(?m)^  ([a-z]+(?: [a-z]+)?)  ", suifang.run("--help").stdout)
    assert len(names) > 30 and all(f"suifang {name}" in page.stdout.decode() for name in names)
    assert "--backup-dir DIR" in page.stdout.decode()


@pytest.mark.parametrize("typed, offered", [
    ("tok", ["token"]),
    ("token rev", ["revoke"]),
    ("token create --ro", ["--role"]),
    ("serve --shards 2 --tls", ["--tls-cert", "--tls-key"]),
    ("import vis", []),
])
def test_completion(prefix, typed, offered):
    script = ('source "$1"; shift; COMP_WORDS=(suifang "$@"); COMP_CWORD=$#; _suifang; '
              'echo "${COMPREPLY[@]}"')
    assert run("bash", "-c", script, "bash", prefix / "share/bash-completion/completions/suifang",
               *typed.split()).split() == offered


def test_the_package(tmp_path, suifang):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    [package] = tmp_path.glob("suifang_*.deb")
    assert "liblmdb0" in run("dpkg-deb", "--field", package, "Depends")
    root = tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/suifang/suifang.conf\n"
    for path in ("DEBIAN/postinst", "lib/systemd/system/suifang.service", "usr/bin/suifang",
                 "usr/share/man/man1/suifang.1.gz", "usr/share/doc/suifang/operations.md"):
        assert (root / path).is_file(), path
    # What a package does not own, removing it cannot remove.
    assert not (root / "var").exists() and not (root / "etc/suifang/key").exists()

    config = root / "etc/suifang/suifang.conf"
    config.write_text(re.sub(r"(?m)^#(?=\w)", "", config.read_text()))
    suifang("token", "list", "--config", config, "--key-file", tmp_path / "key")
