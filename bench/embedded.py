"""SQLite and DuckDB, through their own command-line programs."""
import re
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from .data import Visits
from .measure import CORES, seconds_of
from .programs import expect_equal, remove, run
from .tables import COVERED, TABLE, UNIQUE_KEY, create_table, hospital_index, literal


class Embedded(ABC):
    name: str

    def __init__(self, program: str, visits: Visits) -> None:
        self.program = shutil.which(program)
        self.visits = visits
        self._file = visits.folder / f"{self.name.lower()}.db"

    @abstractmethod
    def _load_script(self) -> str:
        ...

    def _run(self, file: Path, script: str) -> str:
        return run([self.program, "-init", "/dev/null", "-bail", "-list", "-noheader", file],
                   script)

    def load(self) -> float:
        """Loads the visits into a new file, and returns the seconds taken."""
        draft = self._file.with_name("draft_" + self._file.name)
        remove(self._file, draft)
        script = self._load_script()
        seconds = seconds_of(lambda: self._run(draft, script))
        expect_equal(f"rows in the file and in {self.name}", self.visits.rows,
                     int(self._run(draft, f"SELECT count(*) FROM {TABLE};")))
        draft.rename(self._file)
        return seconds

    @property
    def loaded(self) -> Path:
        if not self._file.exists():
            self.load()
        return self._file

    def rows(self, query: str) -> list[list[str]]:
        return [line.split("|") for line in self._run(self.loaded, query + ";").splitlines()]


class SQLite(Embedded):
    name = "SQLite"

    def _load_script(self) -> str:
        # A new file has nothing to roll back to, so its journal stays empty: quicker than WAL.
        return f"""PRAGMA page_size = 16384; PRAGMA synchronous = FULL;
            PRAGMA cache_size = -2000000; PRAGMA temp_store = MEMORY; PRAGMA threads = {CORES};
            BEGIN; {create_table(self.visits.columns)}
.import --csv --skip 1 "{self.visits.path}" {TABLE}
            {UNIQUE_KEY} {hospital_index(", " + COVERED)} COMMIT;"""


class DuckDB(Embedded):
    name = "DuckDB"

    def _load_script(self) -> str:
        return f"""{create_table(self.visits.columns)}
            COPY {TABLE} FROM {literal(self.visits.path)} (HEADER, AUTO_DETECT false);
            {UNIQUE_KEY} {hospital_index("")} CHECKPOINT;"""

    def timings(self, query: str, count: int) -> list[float]:
        output = self._run(self.loaded, ".timer on\n" + f"{query};\n" * count)
        # The timer shows whole milliseconds, and a ratio needs more than nothing.
        return [max(float(seconds), 0.0005) for seconds in re.findall(r"real ([\d.]+)", output)]
