"""The binary under test, run as a user runs it."""
import json
import os
import re
import subprocess
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from .waiting import PATIENCE_SECONDS

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SUIFANG", ROOT / "build/suifang")).resolve()
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")


def assert_no_sanitizer_report(log):
    found = SANITIZER_REPORT.search(log)
    assert not found, log[found.start():][:8000]


def use_one_core():
    """For `preexec_fn`."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def spawn(arguments, env=None, launcher=(), **options):
    """Starts the binary. The developer's own SUIFANG_* settings do not reach it."""
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith("SUIFANG_")}
    return subprocess.Popen([*launcher, BINARY, *map(str, arguments)],
                            env={**inherited, **(env or {})}, **options)


@dataclass
class Result:
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self):
        return self.output.decode()

    @property
    def json(self):
        return json.loads(self.output)

    @property
    def ndjson(self):
        return [json.loads(line) for line in self.output.splitlines()]


class Program:
    """Runs commands on one data folder: `suifang("import", path, "--json").json`."""

    stopped_clusters = {}  # by data folder. A node's cannot be opened alone, so these are woken

    def __init__(self, data):
        self.data = data

    def __call__(self, *arguments, **options):
        cluster = self.stopped_clusters.get(self.data)
        with cluster.awake() if cluster else nullcontext():
            return self.run(*arguments, "--data", self.data, **options)

    def run(self, *arguments, status=0, stdin=b"", env=None, **options):
        """Runs exactly `arguments`, and asserts the exit status unless `status` is None."""
        with spawn(arguments, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                   stderr=subprocess.PIPE, **options) as process:
            try:
                output, errors = process.communicate(
                    stdin.encode() if isinstance(stdin, str) else stdin, PATIENCE_SECONDS)
            finally:
                process.kill()
        result = Result(process.returncode, output, errors.decode(errors="replace"))
        assert_no_sanitizer_report(result.stderr)
        assert result.status >= 0, f"died of signal {-result.status}: {result.stderr}"
        assert status in (None, result.status), \
            f"exit status {result.status}, not {status}: {result.stderr}{output[:2000]!r}"
        return result

    def start(self, *arguments, **options):
        """Starts a command on the data folder and returns its process, for the caller to end."""
        return spawn([*arguments, "--data", self.data], **options)
