"""Running the commands that a page of the manual shows."""
import os
import re
import subprocess

from .program import BINARY, ROOT


def run_manual(page, server, folder):
    """Runs the page's `sh` blocks in `folder`, against `server`, and returns what they print."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))
    prelude = 'suifang() { "$BINARY" "$@" --data "$DATA"; }\n'
    settings = {"BINARY": str(BINARY), "DATA": str(server.data), "URL": server.url,
                "TOKEN": server.admin_token, "no_proxy": "*"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", prelude + script], cwd=folder,
                          capture_output=True, text=True, env={**os.environ, **settings})
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout
