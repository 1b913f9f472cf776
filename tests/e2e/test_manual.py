"""Every `sh` block of the manual, run as it is written.

A page's blocks are one script, at the top of a checkout whose ./data has a new server. Each line of
its `text` blocks must be in what that prints. A block that cannot be run here is indented instead.
"""
import os
import re
import subprocess

import pytest
from support.program import BINARY, ROOT, assert_no_sanitizer_report

# What else a page must print.
PRINTS = {
    "docs/roster.md": ["1 of 1 patient", "Patients reassigned: 1,", "Requests waiting: 0."],
    "README.md": ['"status":"created"', "5 created", '"time":"2024-06-18"', '"next":"'],
    "README.zh.md": ['"status":"created"'],
    "docs/accounts.md": ["赵敏", "disabled", "admins"],
    "docs/api.md": ['"status":"created"', '"created":4'],
    "docs/attachments.md": ["心电图.txt", '"title":"form.txt"', "}form"],
    "docs/backup.md": ["restored and checked", "The backup is whole"],
    "docs/commands.md": ["front desk", "Token 2 is revoked"],
    "docs/datasets.md": [" 0 rejected"],
    "docs/devices.md": ['"created":2', '"critical":[1]'],
    "docs/fhir.md": ['"total":1', "0 created, 2 duplicate"],
    "docs/first-week.md": ['"status":"corrected"'],
    "docs/importing.md": ['"reason":"misread"', '"voided":true', "records moved"],
    "docs/queries.md": ['"systolic":150', '"patients":[{', "by_pulse"],
    "docs/reports.md": ["control_rate", "mistyped at the desk"],
    "docs/security.md": ["trail is whole", "restricted", "erased", "lifted"],
    "docs/shards.md": ["zstd"],
    "docs/sql.md": ['"count":3', "2024-03-19"],
}

# A refused request fails the script, and an import that rejects rows does not.
PRELUDE = """
curl() { command curl --silent --show-error --fail-with-body "$@"; }
suifang() { command suifang "$@" || [ $? = 3 ]; }
build/suifang() { suifang "$@"; }
"""


def blocks(page, language):
    text = (ROOT / page).read_text()
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M))


def pages():
    listed = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    return sorted(str(path.relative_to(ROOT)) for path in listed)


@pytest.mark.parametrize("page", [page for page in pages() if blocks(page, "sh")])
def test_the_commands_of_a_page(page, server, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/suifang").symlink_to(BINARY)
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    script = blocks(page, "sh").replace("http://127.0.0.1:8365", server.url)
    env = {name: value for name, value in os.environ.items() if not name.startswith("SUIFANG_")}
    env.update(PATH=f"{tmp_path}/build:{env['PATH']}", URL=server.url, TOKEN=server.admin_token,
               no_proxy="*")
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", PRELUDE + script], cwd=tmp_path,
                          env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert_no_sanitizer_report(done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    for wanted in *PRINTS[page], *blocks(page, "text").splitlines():
        assert wanted in done.stdout


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages())
def test_the_links_of_a_page(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
