"""suifang itself, with every setting at its default."""
import copy
import http.client
import json
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ContextManager, Iterable, Iterator, Optional
from urllib.parse import urlencode

from .data import Visits
from .measure import Load, Throughput, seconds_of
from .programs import Command, Failure, expect_equal, remove, run, run_watching_memory, start


@dataclass
class Request:
    path: str
    body: Optional[str] = None
    content_type: str = "application/json"
    status: int = 200
    verb: Optional[str] = None  # unless it is GET, or POST with a body
    if_match: Optional[str] = None

    @property
    def method(self) -> str:
        return self.verb or ("GET" if self.body is None else "POST")

    def headers(self, token: str) -> dict[str, str]:
        headers = {"Host": "127.0.0.1", "Authorization": f"Bearer {token}"}
        if self.if_match:
            headers["If-Match"] = self.if_match
        if self.body is not None:
            # A batch then lists only its failures, as COPY does.
            headers.update({"Content-Type": self.content_type, "Prefer": "return=minimal",
                            "Content-Length": str(len(self.body.encode()))})
        return headers

    def for_replay(self, token: str) -> bytes:
        lines = [f"{self.method} {self.path} HTTP/1.1",
                 *(f"{name}: {value}" for name, value in self.headers(token).items())]
        text = "\r\n".join([*lines, "", self.body or ""]).encode()
        return f"{self.status} {len(text)}\n".encode() + text


def get(path: str, parameters: Optional[dict[str, object]] = None) -> Request:
    return Request(f"{path}?{urlencode(parameters)}" if parameters else path)


def sql(statement: str) -> Request:
    return Request("/v1/sql", json.dumps({"sql": statement}))


class Server:
    process_id = 0  # if it was started here

    def __init__(self, replay: Path, data: Path, port: int, token_file: Optional[Path] = None,
                 first_stamp: int = 0) -> None:
        self._replay, self.data, self.port = replay, data, port
        self._token = (token_file or data / "admin.token").read_text().strip()
        self._requests = data.with_name(f"requests-{data.name}")
        self._first_stamp = self._next_stamp = first_stamp

    def _exchange(self, connection: http.client.HTTPConnection, request: Request) -> bytes:
        connection.request(request.method, request.path, request.body and request.body.encode(),
                           request.headers(self._token))
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != request.status:
            raise Failure(f"{request.method} {request.path.split('?')[0]} gave {reply.status}: "
                          f"{body[:300].decode(errors='replace')}")
        return body

    def _connect(self) -> "closing[http.client.HTTPConnection]":
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600))

    def fetch(self, request: Request) -> bytes:
        with self._connect() as connection:
            return self._exchange(connection, request)

    def ask(self, request: Request) -> Any:
        return json.loads(self.fetch(request))

    def as_clinic(self, hospital: str) -> "Server":
        """The same server, asked with a new token of that hospital's."""
        body = json.dumps({"role": "clinic", "hospital": hospital, "name": hospital})
        clinic = copy.copy(self)
        clinic._token = self.ask(Request("/v1/tokens", body, status=201))["token"]
        return clinic

    def timings(self, request: Request, count: int) -> list[float]:
        with self._connect() as connection:
            return [seconds_of(lambda: self._exchange(connection, request)) for _ in range(count)]

    def count(self, item: str = "hypertension_followup") -> int:
        return int(self.ask(get("/v1/records", {"item": item, "total": "true"}))["total"])

    def replaying(self, requests: Iterable[Request]) -> Load:
        """A load of these requests. It replaces the one that the last call returned."""
        with self._requests.open("wb") as file:
            file.writelines(request.for_replay(self._token) for request in requests)
        position = 0

        def load(clients: int, seconds: float) -> Throughput:
            nonlocal position
            result = json.loads(run([self._replay, self._requests, self.port, clients,
                                     int(seconds * 1000), position, self._next_stamp]))
            position += result["requests"]
            self._next_stamp = result["next_stamp"]
            return Throughput(result["requests"], result["seconds"], result["p99_ms"],
                              result["longest_ms"])

        return load

    @property
    def records_sent(self) -> int:
        return self._next_stamp - self._first_stamp


class Suifang:
    def __init__(self, program: Path, visits: Visits) -> None:
        self.program, self.visits = program, visits
        self.peak_bytes: list[int] = []  # of each import so far
        self._scratch = visits.folder / "suifang-scratch"
        # Another build may store things otherwise, so it loads a store of its own.
        self._loaded = visits.folder / f"suifang-{program.stat().st_mtime_ns}"

    def import_file(self, data: Path, file: Path, **expected_counts: int) -> float:
        """Returns the seconds that the command took."""
        results = []
        seconds = seconds_of(lambda: results.append(
            run_watching_memory([self.program, "import", file, "--data", data, "--json"])))
        output, peak_bytes = results[0]
        self.peak_bytes.append(peak_bytes)
        counts = json.loads(output)
        expect_equal("the import's counts and the file's",
                     {name: counts[name] for name in expected_counts}, expected_counts)
        return seconds

    def import_into_new(self, file: Path, rows: int) -> float:
        remove(self._scratch)
        return self.import_file(self._scratch, file, created=rows)

    def load(self) -> float:
        remove(*self.visits.folder.glob("suifang-*"))
        seconds = self.import_into_new(self.visits.path, self.visits.rows)
        self._scratch.rename(self._loaded)
        return seconds

    @property
    def loaded(self) -> Path:
        if not self._loaded.exists():
            self.load()
        return self._loaded

    def copy(self) -> Path:
        """A copy of the loaded store, good until the next one. Even reading adds to a store: to
        its audit trail."""
        source = self.loaded
        remove(self._scratch)
        run(["cp", "-a", source, self._scratch])
        return self._scratch

    def serving(self, *options: str) -> ContextManager[Server]:
        """Serves a copy of the loaded store."""
        return self.serving_folder(self.copy(), *options)

    @contextmanager
    def serving_folder(self, data: Path, *options: str, exit_status: int = 0,
                       launcher: Command = ()) -> Iterator[Server]:
        log = self.visits.folder / "serve.log"
        with log.open("w") as errors, start(
                [*launcher, self.program, "serve", "--data", data, "--listen", "127.0.0.1:0",
                 *options],
                stdout=subprocess.PIPE, stderr=errors) as process:
            try:
                ready = next((line for line in process.stdout or () if "listening on" in line), "")
                if not ready:
                    raise Failure(f"the server did not start: {log.read_text()[-1000:]}")
                server = Server(self.program.with_name("replay"), data, int(ready.split(":")[-1]))
                server.process_id = process.pid
                yield server
            finally:
                process.terminate()
        expect_equal(f"the server's exit status (see {log}) and the one expected",
                     process.returncode, exit_status)
