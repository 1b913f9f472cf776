"""Measures suifang beside PostgreSQL, SQLite and DuckDB, and prints a Markdown table."""
import argparse
import fcntl
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from .chart import chart
from .lab import Lab
from .measure import CORES
from .postgres import MEMORY_MB
from .programs import Failure, run
from .results import TABLE_HEAD, failure_line, markdown_line
from .workloads import WORKLOADS


def parse_options() -> argparse.Namespace:
    listing = "".join(f"\n  {name:16}{work.__doc__}" for name, work in WORKLOADS.items())
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__,
                                     epilog="workloads:" + listing,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)

    def option(name: str, default: object, kind: Any, meaning: str) -> None:
        parser.add_argument(name, default=default, type=kind, help=f"{meaning} (%(default)s)")

    def path(text: str) -> Path:
        return Path(text).resolve()

    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    option("--rows", 4_000_000, int, "visits in the store")
    option("--seed", 1, int, "of the visits and the requests")
    option("--repeats", 3, int, "runs of each measurement")
    option("--seconds", 2, float, "length of one run of a load")
    option("--work", f"/var/tmp/suifang-bench-{os.geteuid()}", path,
           "folder for data and stores, on the disk to be measured")
    option("--suifang", "build/suifang", path, "the program, with `replay` beside it")
    option("--postgres", "/usr/lib/postgresql/15/bin", path, "folder of PostgreSQL's programs")
    option("--duckdb", os.environ.get("DUCKDB", "duckdb"), str, "DuckDB's program; also $DUCKDB")
    parser.add_argument("--json", type=path, metavar="FILE",
                        help="where every sample goes (results.json in the work folder)")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if options.rows < 10_000 or options.repeats < 1:
        parser.error("--rows must be at least 10000, and --repeats at least 1")
    return options


def claim(work: Path) -> None:
    """Takes the work folder until this process ends."""
    os.umask(0o022)  # PostgreSQL may read the data as another user
    work.mkdir(parents=True, exist_ok=True)
    if work.stat().st_uid != os.geteuid():
        sys.exit(f"{work} belongs to another user; name another folder with --work")
    try:
        fcntl.flock(os.open(work, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit(f"another run is using {work}")


def describe(lab: Lab) -> str:
    versions = [run([program, "--version"]).split(maxsplit=place + 1)[place] if program
                else "absent" for program, place in [(lab.options.postgres / "postgres", 2),
                                                     (lab.sqlite.program, 0),
                                                     (lab.duckdb.program, 0)]]
    return ("{:,} visits; {} cores, {:.0f} GiB; PostgreSQL {}, SQLite {}, DuckDB {}"
            .format(lab.visits.rows, CORES, MEMORY_MB / 1024, *versions))


def main() -> int:
    options = parse_options()
    claim(options.work)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped
    rows, failed, seconds = [], {}, {}
    with Lab(options, options.rows) as lab:
        setting = describe(lab)
        print(f"{setting}\n\n{TABLE_HEAD}", flush=True)
        for name in options.workloads or WORKLOADS:
            started = time.monotonic()
            try:
                for row in WORKLOADS[name](lab):
                    rows.append({"workload": name, **row.as_json()})
                    print(markdown_line(row.cells()), flush=True)
            except (Failure, OSError, KeyError) as failure:
                failed[name] = f"{type(failure).__name__}: {failure}"
                print(failure_line(name, failed[name]), flush=True)
            seconds[name] = round(time.monotonic() - started)
    results = {"setting": setting, "rows": rows, "failed": failed, "seconds": seconds}
    (options.json or options.work / "results.json").write_text(json.dumps(results, indent=1))
    (options.work / "chart.svg").write_text(chart(rows), "utf-8")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
