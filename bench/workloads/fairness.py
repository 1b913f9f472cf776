"""One token does its worst to a small server, while another reads histories and writes visits."""
import asyncio
import multiprocessing
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from json import dumps
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Iterator, Optional

from ..data import Stamps, Visit
from ..hogs import Hog, other_hogs, reading_hogs, route_hogs, writing_hogs
from ..lab import Lab
from ..programs import Failure
from ..results import Figure, Row
from ..suifang import Request, Server, get
from .writes import write_request

CAPS = ["prlimit", f"--data={2 << 30}", "--nofile=1024"]
TARGET_MS, PACE_SECONDS = 250, 0.02
WORST_CASE_SECONDS, ROUTE_SECONDS = 8, 1


def token_for(server: Server, role: Optional[str], patient: Visit) -> str:
    bindings = {"device": {"hospital": patient["hospital"], "patient": patient["id_number"]},
                "clinic": {"hospital": patient["hospital"]}}
    wanted = {"role": role, **bindings.get(role or "", {})}
    if not role:
        return ""
    return str(server.ask(Request("/v1/tokens", dumps(wanted), status=201))["token"])


async def read_reply(reader: asyncio.StreamReader) -> str:
    """Returns its status."""
    head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    if length := re.search(r"content-length: (\d+)", head):
        await reader.readexactly(int(length[1]))
    elif "chunked" in head:
        while size := int(await reader.readline() or b"0", 16):
            await reader.readexactly(size + 2)
        await reader.readline()
    return head.split()[1]


async def keep_sending(hog: Hog, port: int, token: str, body: bytes, seen: Counter[str]) -> None:
    head = (f"{hog.line} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {len(body) + hog.withheld_bytes}\r\n\r\n").encode()
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer), suppress(OSError, EOFError):
            while True:
                writer.write(head if hog.line else b"")
                for start in range(0, len(body), 1 << 18):
                    writer.write(body[start:start + (1 << 18)])
                    await writer.drain()
                if not hog.reads:
                    await asyncio.Event().wait()
                seen[await read_reply(reader)] += 1


def be_hog(hog: Hog, port: int, token: str, parent: Connection) -> None:
    """In a process of its own, which yields the cores as if it were on another machine."""
    bodies = [hog.body(number) for number in range(hog.connections)]
    seen: Counter[str] = Counter()
    os.nice(19)

    async def until_told() -> None:
        tasks = [asyncio.create_task(keep_sending(hog, port, token, body, seen)) for body in bodies]
        parent.send(None)
        await asyncio.to_thread(parent.recv)
        parent.send(seen)
        for task in tasks:
            task.cancel()

    asyncio.run(until_told())


@contextmanager
def hogging(hog: Hog, port: int, token: str) -> Iterator[Counter[str]]:
    """The statuses that the hog got are counted once it has stopped."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=be_hog, args=(hog, port, token, theirs))
    process.start()
    seen: Counter[str] = Counter()
    try:
        ours.recv()
        yield seen
        ours.send(None)
        seen.update(ours.recv())
    finally:
        process.kill()
        process.join()


async def delays_of(port: int, token: str, requests: Iterator[Request],
                    seconds: float) -> list[float]:
    """Requests fall due at a steady pace, however long the earlier ones take. One that finds no
    idle connection opens its own."""
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def delay_of(request: Request, due: float) -> float:
        await asyncio.sleep(due - time.monotonic())
        while idle and idle[-1][0].at_eof():
            idle.pop()
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        writer.write(request.for_replay(token).split(b"\n", 1)[1])
        if (status := await read_reply(reader)) != str(request.status):
            raise Failure(f"another token got {status}")
        idle.append((reader, writer))
        return time.monotonic() - due

    due = [(request, number * PACE_SECONDS)
           for number, request in zip(range(int(seconds / PACE_SECONDS)), requests)]
    start = time.monotonic() + 0.05
    delays = await asyncio.gather(*(delay_of(request, start + at) for request, at in due))
    for _, writer in idle:
        writer.close()
    return list(delays)


def p99_ms(port: int, token: str, requests: Iterator[Request], seconds: float) -> float:
    delays = asyncio.run(delays_of(port, token, requests, seconds))
    return 1000 * sorted(delays)[len(delays) * 99 // 100]


def peak_heap_mib(server: Server, seconds: float) -> float:
    peak_kib, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        status = Path(f"/proc/{server.process_id}/status").read_text()
        peak_kib = max([peak_kib, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.05)
    return peak_kib / 1024


class Bystander:
    """A clinic that is not the hog's."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.stamps = lab, Stamps()
        self.hogs_patient, *others = lab.shuffled_patients()
        hospital = next(p["hospital"] for p in others
                        if p["hospital"] != self.hogs_patient["hospital"])
        self.patients = [patient for patient in others if patient["hospital"] == hospital]

    def histories(self) -> Iterator[Request]:
        return (get(f"/v1/patients/{p['id_number']}/records") for p in cycle(self.patients))

    def writes(self) -> Iterator[Request]:
        for patient in cycle(self.patients):
            visit = self.lab.visits.new_visit(patient)
            yield write_request({**visit, "time": self.stamps.fill(visit["time"])})

    def beside(self, server: Server, name: str, hog: Hog, seconds: float) -> Row:
        own = token_for(server, "clinic", self.patients[0])
        with hogging(hog, server.port, token_for(server, hog.role, self.hogs_patient)) as seen, \
                ThreadPoolExecutor() as threads:
            loads = [threads.submit(p99_ms, server.port, own, requests, seconds)
                     for requests in (self.histories(), self.writes())]
            heap_mib = peak_heap_mib(server, seconds)
            history, write = (load.result() for load in loads)
        replies = ", ".join(f"{count} of {status}" for status, count in sorted(seen.items()))
        method = (f"history {history:.0f}, write {write:.0f}; heap {heap_mib:.0f} MiB; "
                  f"the hog got {replies or 'no reply yet'}")
        return Row(f"Another token's p99, beside {name}", "ms",
                   Figure([max(history, write)], method), {"limit": Figure([TARGET_MS])}, 1)


@contextmanager
def small_server(lab: Lab) -> Iterator[Server]:
    data = lab.suifang.copy()
    os.sync()  # or the copy would be written out during the measurement
    with lab.suifang.serving_folder(data, launcher=CAPS) as server:
        yield server


def worst_cases(lab: Lab) -> Iterator[Row]:
    """the worst of each kind, under 2 GiB and 1,024 descriptors; $HOGS may choose some"""
    bystander = Bystander(lab)
    hogs = {**reading_hogs(), **writing_hogs(lab.visits, bystander.hogs_patient), **other_hogs()}
    for name in filter(re.compile(os.environ.get("HOGS", "")).search, hogs):
        with small_server(lab) as server:
            yield bystander.beside(server, name, hogs[name], WORST_CASE_SECONDS)


def every_route(lab: Lab) -> Iterator[Row]:
    """the same for a flood on each route in turn, of which the five worst are shown"""
    bystander = Bystander(lab)
    with small_server(lab) as server:
        hogs = route_hogs(server.ask(get("/openapi.json")), bystander.hogs_patient)
        rows = [bystander.beside(server, name, hog, ROUTE_SECONDS) for name, hog in hogs.items()]
    yield from sorted(rows, key=lambda row: -row.ours.median)[:5]
