"""A tuned, durable PostgreSQL of the benchmark's own, reached only by a private Unix socket."""
import os
import pwd
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from .data import Visits
from .measure import CORES, Job, Throughput, seconds_of
from .programs import Failure, expect_equal, kept, remove, run
from .tables import COVERED, TABLE, UNIQUE_KEY, create_table, hospital_index, literal

MEMORY_MB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
SETTINGS = {
    "listen_addresses": "", "max_connections": 200,
    "fsync": "on", "synchronous_commit": "on", "full_page_writes": "on",
    "wal_level": "minimal", "max_wal_senders": 0, "wal_buffers": "64MB",
    "min_wal_size": "2GB", "max_wal_size": "16GB", "checkpoint_timeout": "30min",
    "shared_buffers": f"{MEMORY_MB // 4}MB", "effective_cache_size": f"{MEMORY_MB * 3 // 4}MB",
    "work_mem": "256MB", "maintenance_work_mem": "2GB", "random_page_cost": 1.1, "jit": "off",
    "max_parallel_workers_per_gather": CORES, "max_parallel_maintenance_workers": CORES,
}
INDEXES = UNIQUE_KEY + hospital_index(f") INCLUDE ({COVERED}")
# Indexes that only queries use. Imports, writes and the size on disk are measured without them.
QUERY_AIDS = f"""
    CREATE INDEX latest_visit ON {TABLE} (id_number, time DESC)
        INCLUDE (next_visit, systolic, diastolic);
    CREATE INDEX by_time ON {TABLE} USING brin (time);
    CREATE TABLE patients AS
        SELECT DISTINCT ON (id_number) id_number, name FROM {TABLE} ORDER BY id_number, time DESC;
    CREATE EXTENSION pg_trgm;
    CREATE FUNCTION pairs(name text) RETURNS text[] IMMUTABLE PARALLEL SAFE COST 1000 RETURN
        ARRAY(SELECT substr(name, at, 2) FROM generate_series(1, length(name) - 1) at);
    ALTER TABLE patients ADD name_pairs text[] GENERATED ALWAYS AS (pairs(name)) STORED;
    CREATE INDEX ON patients (name);
    CREATE INDEX ON patients USING gin (name gin_trgm_ops);
    CREATE INDEX ON patients USING gin (name_pairs);
    VACUUM (FREEZE, ANALYZE);"""


class Database:
    def __init__(self, server: "Postgres", name: str) -> None:
        self.name = name
        self.transactions = 0  # of every pgbench run so far
        self._programs = server.programs
        self._scratch = server.visits.folder / "pgbench"
        self._address = ["-h", server.folder, "-p", 5432, "-U", "bench", name]

    def _psql(self, script: str, *options: object) -> str:
        return run([self._programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *options,
                    *self._address], script, env={"PGCLIENTENCODING": "UTF8"})

    def execute(self, script: str) -> str:
        return self._psql(script)

    def execute_together(self, scripts: Sequence[Path]) -> None:
        """Runs each file on a connection of its own."""
        with ThreadPoolExecutor(len(scripts)) as pool:
            list(pool.map(lambda path: self._psql("", "-f", path), scripts))

    def rows(self, query: str) -> list[list[str]]:
        return [line.split("|") for line in self.execute(query).splitlines()]

    def count(self) -> int:
        return int(self.execute(f"SELECT count(*) FROM {TABLE}"))

    def table_bytes(self) -> int:
        """With its indexes."""
        return int(self.execute(f"SELECT pg_total_relation_size('{TABLE}')"))

    def timings(self, query: str, count: int) -> list[float]:
        output = self.execute("\\timing on\n" + f"{query};\n" * count)
        return [float(ms) / 1000 for ms in re.findall(r"^Time: ([\d.]+) ms", output, re.M)]

    def warmed(self) -> "Database":
        self.execute("""CREATE EXTENSION IF NOT EXISTS pg_prewarm;
            SELECT pg_prewarm(oid) FROM pg_class
            WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i');""")
        return self

    def pgbench(self, scripts: Sequence[str], variables: Mapping[str, object], clients: int,
                seconds: float) -> Throughput:
        """Runs prepared statements, a script drawn at random for each transaction. New connections
        are slow at first, so it runs for longer than `seconds` and counts only the end."""
        remove(self._scratch)
        self._scratch.mkdir()
        options: list[object] = [f"-D{name}={value}" for name, value in variables.items()]
        for number, script in enumerate(scripts):
            (self._scratch / f"{number}.sql").write_text(script, "utf-8")
            options += ["-f", f"{number}.sql"]
        run([self._programs / "pgbench", "-n", "-M", "prepared", "-c", clients,
             "-j", min(clients, CORES), "-T", ceil(seconds + clients / 100), "--log",
             *options, *self._address], cwd=self._scratch, env={"PGCLIENTENCODING": "UTF8"})
        # Each line: client, number, latency in µs, script, and the end in seconds and µs.
        lines = [line.split() for log in self._scratch.glob("pgbench_log*")
                 for line in log.read_text().splitlines()]
        self.transactions += len(lines)
        if not lines:
            raise Failure("pgbench finished no transaction; is the machine busy?")
        ends = [int(line[4]) + int(line[5]) / 1e6 for line in lines]
        start = max(min(ends), max(ends) - seconds)
        latencies_us = sorted(int(line[2]) for line, end in zip(lines, ends) if end >= start)
        return Throughput(len(latencies_us), max(ends) - start,
                          latencies_us[len(latencies_us) * 99 // 100] / 1000)


def pgbench_lookup(values: Sequence[str], first: int = 0) -> str:
    """A pgbench expression for values[:pick]. It has no arrays, and a table of them would cost
    the server a second look-up, so this is a binary search."""
    if len(set(values[:2])) == 1 and len(set(values)) == 1:
        return values[0]
    half = len(values) // 2
    return (f"case when :pick<{first + half} then {pgbench_lookup(values[:half], first)} "
            f"else {pgbench_lookup(values[half:], first + half)} end")


class Postgres:
    def __init__(self, programs: Path, visits: Visits) -> None:
        self.programs, self.visits = programs, visits
        self.folder = visits.folder / "postgres"
        self._admin = Database(self, "postgres")
        self._owner: dict[str, Any] = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            account = pwd.getpwnam("postgres")
            self._owner = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}

    def _as_owner(self, program: str, *arguments: object) -> None:
        run([self.programs / program, *arguments], cwd="/", env={}, **self._owner)

    def _initialise(self, folder: Path) -> None:
        folder.mkdir(0o700)
        if self._owner:
            os.chown(folder, self._owner["user"], self._owner["group"])
        # Bytewise comparison is the quickest; pg_trgm needs a locale that knows Chinese letters.
        self._as_owner("initdb", "-D", folder, "-U", "bench", "-A", "trust", "-E", "UTF8",
                       "--lc-collate=C", "--lc-ctype=C.UTF-8")

    @contextmanager
    def running(self) -> Iterator["Postgres"]:
        kept(self.folder, self._initialise)
        settings: dict[str, object] = {**SETTINGS, "unix_socket_directories": self.folder}
        (self.folder / "postgresql.auto.conf").write_text(
            "".join(f"{name} = {literal(value)}\n" for name, value in settings.items()))
        self._as_owner("pg_ctl", "start", "-D", self.folder, "-l", self.folder / "log")
        try:
            yield self
        finally:
            self._as_owner("pg_ctl", "stop", "-D", self.folder, "-m", "fast", "-t", 600)

    def _exists(self, name: str) -> bool:
        return [name] in self._admin.rows("SELECT datname FROM pg_database")

    def _create(self, name: str, template: str) -> Database:
        self._admin.execute(f"DROP DATABASE IF EXISTS {name};\n"
                            f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy;")
        return Database(self, name)

    def _keep_draft(self, name: str) -> None:
        self._admin.execute(f"DROP DATABASE IF EXISTS {name};\n"
                            f"ALTER DATABASE draft RENAME TO {name};\nCHECKPOINT;")

    def load_methods(self) -> dict[str, Job]:
        """Ways to load the visits into a new database. Both build the indexes afterwards."""
        table, rows = create_table(self.visits.columns), self.visits.rows
        share = -(-rows // CORES)
        parts = [self.visits.slice(first, share) for first in range(0, rows, share)]

        def copy(path: Path, options: str = "") -> str:
            return f"COPY {TABLE} FROM {literal(path)} (FORMAT csv, HEADER{options});"

        def load(before: str, together: list[str], after: list[str]) -> float:
            draft = self._create("draft", "template0")
            with ThreadPoolExecutor(CORES) as pool:
                seconds = seconds_of(lambda: [list(pool.map(draft.execute, scripts))
                                              for scripts in ([before], together, after)])
            expect_equal("rows in the file and in PostgreSQL", rows, draft.count())
            draft.execute("VACUUM (FREEZE, ANALYZE);")
            self._keep_draft("loaded")
            return seconds

        frozen = f"BEGIN; {table} {copy(self.visits.path, ', FREEZE')} COMMIT;"
        return {"one COPY a core": lambda: load(table, [copy(part) for part in parts], [INDEXES]),
                "COPY FREEZE": lambda: load(frozen, [], [INDEXES])}

    def loaded(self) -> Database:
        """The visits and their two indexes. Callers leave it unchanged."""
        if not self._exists("loaded"):
            self.load_methods()["COPY FREEZE"]()
        return Database(self, "loaded")

    def for_queries(self) -> Database:
        """The same with QUERY_AIDS."""
        if not self._exists("queries"):
            self._create("draft", self.loaded().name).execute(QUERY_AIDS)
            self._keep_draft("queries")
        return Database(self, "queries").warmed()

    @contextmanager
    def copy(self) -> Iterator[Database]:
        """A copy of the loaded database to write to."""
        try:
            yield self._create("scratch", self.loaded().name).warmed()
        finally:
            self._admin.execute("DROP DATABASE IF EXISTS scratch;")
