"""Running other programs."""
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Callable, Sequence

Command = Sequence[object]


class Failure(Exception):
    """A workload could not be measured, or its sides did not do the same work."""


def expect_equal(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise Failure(f"{what} differ: {ours!s:.300} against {theirs!s:.300}")


def start(command: Command, **options: Any) -> "subprocess.Popen[str]":
    return subprocess.Popen([str(word) for word in command], encoding="utf-8", **options)


def _check(command: Command, status: int, errors: str) -> None:
    if status != 0:
        raise Failure(f"{Path(str(command[0])).name} ended with {status}: {errors[-1000:]}")


def run(command: Command, stdin: str = "", **options: Any) -> str:
    """Returns the standard output, unless `options` send that elsewhere."""
    options.setdefault("stdout", subprocess.PIPE)
    with start(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        output, errors = process.communicate(stdin)
    _check(command, process.returncode, errors)
    return output


def run_watching_memory(command: Command) -> tuple[str, int]:
    """Returns the output and the peak bytes of anonymous memory. Mapped files are the kernel's
    cache, which it can drop, so they are left out."""
    peak_kib = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with start(command, stdout=output, stderr=errors) as process:
            while process.returncode is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kib = max([peak_kib, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
                try:
                    process.wait(0.02)
                except subprocess.TimeoutExpired:
                    pass
        output.seek(0)
        errors.seek(0)
        _check(command, process.returncode, errors.read())
        return output.read(), peak_kib * 1024


def remove(*paths: Path) -> None:
    run(["rm", "-rf", "--", *paths])


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write `path` unless an earlier run finished doing so."""
    if not path.exists():
        draft = path.with_name("draft-" + path.name)
        remove(draft)
        make(draft)
        draft.rename(path)
    return path


def disk_bytes(path: Path) -> int:
    return int(run(["du", "--summarize", "--block-size=1", path]).split()[0])
