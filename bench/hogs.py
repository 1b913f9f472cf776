"""What one token can do at its worst, as requests from the weakest role that may send them."""
import io
import json
import zipfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from typing import Any, Callable, Iterator, Optional
from urllib.parse import quote

from .data import Visit, Visits
from .workbook import DECLARATION, FIXED_PARTS, MAIN

MIB = 1 << 20
ROLES = ["device", "analyst", "monitor", "clinic", "admin"]  # weakest first
ENDLESS = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) "


@dataclass
class Hog:
    role: Optional[str]  # None sends no token
    line: str  # such as "GET /v1/export"; empty for connections that say nothing
    connections: int
    # Given the number of the connection, so that each can send records of its own.
    body: Callable[[int], bytes] = lambda _: b""
    withheld_bytes: int = 0  # of the body: declared, and never sent
    reads: bool = True  # its replies


def same(body: bytes) -> Callable[[int], bytes]:
    return lambda _: body


def statement(text: str, connections: int = 16) -> Hog:
    return Hog("analyst", "POST /v1/sql", connections, same(json.dumps({"sql": text}).encode()))


def repeated(item: bytes, size: int, before: bytes = b"[", after: bytes = b"]") -> bytes:
    return before + b",".join([item] * ((size - len(before + after)) // (len(item) + 1))) + after


def times(connection: int) -> Iterator[str]:
    start = datetime(2001 + connection, 1, 1)
    return ((start + timedelta(seconds=30 * step)).isoformat() for step in count())


def readings(rows: int, remark: str = "") -> Callable[[int], bytes]:
    return lambda connection: ("time,systolic,diastolic,remarks\n" + "".join(
        f"{time},130,80,{remark}\n" for time, _ in zip(times(connection), range(rows)))).encode()


def observations(rows: int) -> Callable[[int], bytes]:
    def loinc(code: str) -> dict[str, Any]:
        return {"coding": [{"system": "http://loinc.org", "code": code}]}

    def part(code: str, value: int) -> dict[str, Any]:
        return {"code": loinc(code), "valueQuantity": {"value": value, "unit": "mmHg"}}

    def entry(time: str) -> dict[str, Any]:
        return {"resource": {
            "resourceType": "Observation", "code": loinc("85354-9"),
            "status": "final", "effectiveDateTime": f"{time}+08:00",
            "component": [part("8480-6", 130), part("8462-4", 80)]}}

    return lambda connection: json.dumps({
        "resourceType": "Bundle", "type": "transaction",
        "entry": [entry(time) for time, _ in zip(times(connection), range(rows))]}).encode()


def workbook_of_strings(size: int) -> bytes:
    """Small to send, and `size` bytes of text once it is opened."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, xml in FIXED_PARTS.items():
            book.writestr(name, DECLARATION + xml)
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet {MAIN}><sheetData/></worksheet>")
        book.writestr("xl/sharedStrings.xml", f"<sst {MAIN}>" + "".join(
            f"<si><t>{f'{n:x} ' * 200}</t></si>" for n in range(size // 1200)) + "</sst>")
        book.writestr("padding", bytes(2 * MIB), zipfile.ZIP_STORED)
    return file.getvalue()


def reading_hogs() -> dict[str, Hog]:
    table = "hypertension_followup"
    chain = ", ".join(f"c{n + 1} AS (SELECT x FROM c{n})" for n in range(26_000))
    return {
        "endless statements": statement(ENDLESS + "SELECT count(*) FROM c"),
        "endless sorts": statement(ENDLESS + "SELECT printf('%.900c', 'x') || x FROM c ORDER BY 1"),
        "26,000 chained subqueries": statement(
            f"WITH c0 AS (SELECT 1 x), {chain} SELECT * FROM c26000"),
        "self-joins": statement(f"SELECT count(*) FROM {table} a, {table} b "
                                "WHERE a.weight > b.systolic"),
        "groups by patient": Hog("analyst", "GET /v1/stats?group_by=patient,month", 16),
        "sorted exports": Hog("analyst", "GET /v1/export?sort=-weight", 12),
        "unread sorted exports": Hog("analyst", "GET /v1/export?sort=-weight", 100, reads=False),
        "unread pages": Hog("analyst", "GET /v1/records?limit=1000", 250, reads=False),
        "deep pages": Hog("analyst", "GET /v1/records?sort=-weight&offset=3000000", 64),
        "slow filters": Hog("analyst", "GET /v1/records?weight=299&limit=200", 250),
        "list workbooks": Hog("analyst", "GET /v1/reports/overdue?format=xlsx", 8),
        "monthly reports": Hog("analyst", "GET /v1/reports/hearts?months=60", 16),
    }


def writing_hogs(visits: Visits, patient: Visit) -> dict[str, Hog]:
    batch, bundle = "POST /v1/records/batch", b'{"resourceType":"Bundle","type":"batch","entry":['
    corrections = "id_number,time,systolic,diastolic,other_signs\n" + "".join(
        f"{patient['id_number']},2020-01-01,130,80,{n}\n" for n in range(10_000))
    return {
        "bundles of {}": Hog("device", "POST /fhir", 16,
                             same(repeated(b"{}", 30 * MIB, bundle, b"]}"))),
        "bundles just under the limit": Hog("device", "POST /fhir", 16,
                                            same(repeated(b"{}", 2 * MIB, bundle, b"]}"))),
        "transactions of 5,000": Hog("device", "POST /fhir", 16, observations(5000)),
        "batches of 250,000": Hog("device", batch, 16, readings(250_000)),
        "batches of long rows": Hog("device", batch, 4, readings(2000, "x" * 60_000)),
        "batches of faults": Hog("device", batch, 16, same(repeated(b'{"a":1}', 1900_000))),
        "batches of blank lines": Hog("device", batch, 4, same(b"{}" + b"\n" * (127 * MIB))),
        "workbooks of 250 MiB of text": Hog("device", batch, 8,
                                            same(workbook_of_strings(250 * MIB))),
        "unfinished batches": Hog("device", batch, 8, same(b" " * (126 * MIB)), 2 * MIB),
        "records of {}": Hog("device", "POST /v1/records", 250, same(repeated(b"{}", 8000))),
        "corrections of one visit": Hog("clinic", f"{batch}?on_conflict=correct", 8,
                                        same(corrections.encode())),
        "unfinished uploads": Hog("clinic", "POST /v1/imports", 100, same(b"a"), MIB),
        "held files": Hog("clinic", "POST /v1/imports?hold=true", 8, same(b"a")),
        "an import of 2 million": Hog(
            "admin", "POST /v1/imports?on_conflict=keep", 1,
            lambda _: visits.slice(0, min(visits.rows, 2_000_000)).read_bytes()
            .replace(b",202", b",201")),
    }


def other_hogs() -> dict[str, Hog]:
    return {
        "silent connections": Hog(None, "", 900),
        "busy connections with no token": Hog(None, "GET /openapi.json", 900),
        "busy connections": Hog("analyst", "GET /v1/datasets", 900),
        "checks": Hog("admin", "POST /v1/check", 8),
        "compactions": Hog("admin", "POST /v1/shards/compact", 2),
        "backups": Hog("admin", "POST /v1/backup", 16,
                       same(b'{"passphrase": "only an example of several words"}')),
        "index builds": Hog("admin", "POST /v1/sql", 1, same(json.dumps({
            "sql": "CREATE INDEX heavy ON hypertension_followup (weight)"}).encode())),
    }


def route_hogs(description: dict[str, Any], patient: Visit) -> dict[str, Hog]:
    """Every route, with the largest body of empty objects that it takes, up to 32 MiB."""
    hogs = {}
    for pattern, operations in description["paths"].items():
        path = pattern.replace("{patient}", patient["id_number"]).replace("{report}", "national")
        for method, operation in operations.items():
            role = next(role for role in ROLES if role in operation["x-roles"])
            size = min(operation.get("x-body-limit", 0), 32 * MIB)
            hogs[f"{method.upper()} {pattern}"] = Hog(
                role, f"{method.upper()} {quote(path, safe='/$')}", 32,
                same(repeated(b"{}", size) if size else b""))
    return hogs
