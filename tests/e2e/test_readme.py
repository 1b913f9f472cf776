"""The README's first screen, run as it is written."""
import os
import re
import subprocess

from support.program import BINARY, ROOT


def test_the_first_screen(start_server, tmp_path):
    server = start_server(data=tmp_path / "data")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/suifang").symlink_to(BINARY)
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    script = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    done = subprocess.run(["bash", "-ec", script.replace("http://127.0.0.1:8365", server.url)],
                          cwd=tmp_path, capture_output=True, text=True,
                          env={**os.environ, "no_proxy": "127.0.0.1"})
    assert done.returncode == 0, done.stderr
    assert '"status":"created"' in done.stdout and "5 created" in done.stdout
    page = done.stdout[done.stdout.index('{"records"'):]
    assert re.findall(r'"time":"(.*?)"', page) == ["2024-06-18", "2024-03-19"]
    assert '"next":"' in page
