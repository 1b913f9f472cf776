"""One timing of every kind of route and command, on whatever store it is given."""
import json
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

from .measure import seconds_of
from .programs import remove, run
from .suifang import Request, Server, Suifang, get, sql

Timings = Iterator[tuple[str, float]]
TABLE = "hypertension_followup"
YEAR = 2024
READ_REPEATS, READ_BUDGET_SECONDS = 5, 2


def reads(record: dict[str, str]) -> dict[str, Request]:
    patient, hospital = record["patient"], record["hospital"]
    return {
        "History page": get(f"/v1/patients/{patient}/records"),
        "Patient summary": get(f"/v1/patients/{patient}"),
        "A record's versions": get(f"/v1/records/{record['id']}/versions"),
        "Newest records": get("/v1/records"),
        "A hospital's page, with its total": get("/v1/records", {"hospital": hospital,
                                                                 "total": "true"}),
        "Page sorted by pressure": get("/v1/records", {"sort": "-systolic"}),
        "Patients by name": get("/v1/patients", {"name": record["name"]}),
        "Stats by month": get("/v1/stats", {"group_by": "month",
                                            "measures": "count,patients,avg(systolic)"}),
        "National report": get("/v1/reports/national", {"year": YEAR}),
        "HEARTS report": get("/v1/reports/hearts", {"month": f"{YEAR}-07"}),
        "Overdue list": get("/v1/reports/overdue"),
        "Alerts": get("/v1/reports/alerts"),
        "SQL, one patient": sql(f"SELECT max(systolic) FROM {TABLE} WHERE patient = '{patient}'"),
        "SQL, group by": sql(f"SELECT hospital, avg(systolic) FROM {TABLE} GROUP BY 1"),
        "SQL, join": sql(f"SELECT p.name, v.systolic FROM {TABLE} v JOIN patients p "
                         f"USING (patient) WHERE v.hospital = '{hospital}' LIMIT 1000"),
        "FHIR, a patient's observations": get("/fhir/Observation", {"patient": patient}),
        "FHIR, newest observations": get("/fhir/Observation", {"_sort": "-date"}),
        "Audit of a patient": get("/v1/audit", {"patient": patient}),
        "Hospitals": get("/v1/hospitals"),
        "Shards": get("/v1/shards"),
        "Metrics": get("/metrics"),
    }


def time_reads(server: Server, record: dict[str, str]) -> Timings:
    for name, request in reads(record).items():
        seconds = server.timings(request, 2)[1:]
        while len(seconds) < READ_REPEATS and sum(seconds) < READ_BUDGET_SECONDS:
            seconds += server.timings(request, 1)
        yield name, statistics.median(seconds)


def time_changes(server: Server, record: dict[str, str]) -> Timings:
    """Each once, in an order that leaves the patient to be erased last."""
    def once(request: Request) -> float:
        return server.timings(request, 1)[0]

    visit = {name: record[name] for name in ("id_number", "name", "hospital")}
    visit["time"] = "2025-06-30T12:00:01"
    twin = {**visit, "id_number": "S-1", "id_type": "99"}
    yield "New record", once(Request("/v1/records", json.dumps(visit), status=201))
    stored = server.ask(Request("/v1/records", json.dumps(twin), status=201))
    path, patient = f"/v1/records/{stored['id']}?reason=survey", f"/v1/patients/{record['patient']}"
    yield "Correction", once(Request(path, json.dumps({**twin, "heart_rate": 70}), verb="PUT",
                                     if_match='"1"'))
    yield "Void", once(Request(path, verb="DELETE", if_match='"2"'))
    yield "Attachment of 1 MB", once(Request(
        f"/v1/attachments?patient={record['patient']}&hospital={record['hospital']}",
        "ECG\n" * 250_000, "text/plain", 201))
    yield "Merge", once(Request(f"{patient}/merge?reason=survey",
                                json.dumps({"into": stored["patient"]})))
    yield "Index build", once(sql(f"CREATE INDEX surveyed ON {TABLE} (heart_rate)"))
    yield "Split of a shard", once(Request("/v1/shards/1/split", ""))
    yield "Erasure", once(Request(f"{patient}?reason=survey", verb="DELETE"))


def time_commands(program: Path, data: Path, record: dict[str, str]) -> Timings:
    def command(*words: object, folder: Path = data) -> float:
        settings = {**os.environ, "SUIFANG_PASSPHRASE": "a surveyed store"}
        return seconds_of(lambda: run([program, *words, "--data", folder],
                                      stdout=subprocess.DEVNULL, env=settings))

    backup, restored = data.with_name("surveyed.backup"), data.with_name("surveyed-restored")
    remove(backup, restored)
    yield "`suifang history`", command("history", record["id_number"])
    yield "`suifang export`", command("export", "--format", "ndjson")
    yield "`suifang check`", command("check")
    yield "`suifang backup`", command("backup", backup)
    yield "`suifang restore`", command("restore", backup, folder=restored)
    remove(backup)
    yield "`suifang imports undo`", command("imports", "undo", 1, folder=restored)
    remove(restored)


def forget_cached(data: Path) -> None:
    """Has the kernel drop the store's files from its cache. No process may have them mapped."""
    os.sync()
    for path in data.rglob("*.mdb"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_start(suifang: Suifang, data: Path,
               then: Callable[[Server], object]) -> tuple[float, float]:
    """The seconds until a server listens, and those that `then` takes."""
    started = time.perf_counter()
    with suifang.serving_folder(data) as server:
        return time.perf_counter() - started, seconds_of(lambda: then(server))


def time_cold(suifang: Suifang, data: Path, record: dict[str, str]) -> Timings:
    for name in ("History page", "National report"):
        forget_cached(data)
        starting, asking = time_start(suifang, data, lambda server: server.ask(reads(record)[name]))
        yield f"{name}, cold cache", asking
    yield "Start, cold cache", starting


def anonymous_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process_id}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


def survey(suifang: Suifang, data: Path) -> dict[str, float]:
    """Milliseconds by the name of the work, or MiB where the name says so. It changes the store."""
    seconds: dict[str, float] = {}
    with suifang.serving_folder(data) as server:
        record = server.ask(get("/v1/records", {"limit": 1}))["records"][0]
        seconds.update(time_reads(server, record))
        memory = anonymous_mib(server)
    seconds["Start"] = time_start(suifang, data, lambda server: None)[0]
    seconds.update(time_cold(suifang, data, record))
    seconds.update(time_commands(suifang.program, data, record))
    with suifang.serving_folder(data) as server:
        seconds.update(time_changes(server, record))
    return {**{name: 1000 * value for name, value in seconds.items()},
            "Heap after those reads, MiB": memory}
