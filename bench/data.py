"""The synthetic visits that every side loads, and the same rows in other forms."""
import csv
import io
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from .programs import kept, run
from .workbook import write_workbook

VISITS_A_PATIENT = 16
HOSPITALS = 30
# Stands for a time of day that was not used before; replay.c knows it too.
STAMP_MARK = "@@:@@:@@.@@@"
Visit = dict[str, str]


def csv_lines(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


class Stamps:
    """Hands out the odd milliseconds of a day, which no generated visit has."""

    def __init__(self) -> None:
        self.next = 0

    def fill(self, text: str) -> str:
        head, *pieces = text.split(STAMP_MARK)
        first, self.next = 2 * self.next + 1, self.next + len(pieces)
        return head + "".join(
            f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms % 60000 / 1000:06.3f}{piece}"
            for ms, piece in zip(range(first, 2 * self.next, 2), pieces))


class Visits:
    last_day = date(2025, 6, 30)

    def __init__(self, program: Path, folder: Path, rows: int, seed: int) -> None:
        self.program, self.folder, self.rows, self.seed = program, folder, rows, seed

    def written(self, name: str, command: Sequence[object]) -> Path:
        def write(draft: Path) -> None:
            with draft.open("w") as file:
                run(command, stdout=file)

        return kept(self.folder / name, write)

    @cached_property
    def path(self) -> Path:
        return self.written("visits.csv", [
            self.program, "generate", "--patients", self.rows // VISITS_A_PATIENT,
            "--records", self.rows, "--hospitals", HOSPITALS, "--seed", self.seed,
            "--until", self.last_day])

    @contextmanager
    def _reader(self) -> Iterator[Iterator[list[str]]]:
        with self.path.open(encoding="utf-8", newline="") as file:
            yield csv.reader(file)

    @cached_property
    def columns(self) -> list[str]:
        with self._reader() as reader:
            return next(reader)

    @cached_property
    def chinese_headers(self) -> list[str]:
        sample = run([self.program, "generate", "--patients", 1, "--chinese"])
        return next(csv.reader(io.StringIO(sample)))

    @cached_property
    def patients(self) -> list[Visit]:
        """Each patient's first visit. pgbench has only numbers for variables, so the one patient
        in eleven whose ID ends in X is left out of the requests to both sides."""
        path = self.written("patients.csv", ["awk", "-F,", "!seen[$1]++", self.path])
        with path.open(encoding="utf-8", newline="") as file:
            return [row for row in csv.DictReader(file) if row["id_number"].isdigit()]

    def new_visit(self, patient: Visit) -> Visit:
        """A further visit on the last day, with STAMP_MARK for its time."""
        return {**patient, "time": f"{self.last_day}T{STAMP_MARK}",
                "next_visit": str(self.last_day + timedelta(90))}

    def slice(self, first: int, count: int) -> Path:
        """The header and `count` rows, from row `first` on, counting from 0."""
        return self.written(f"rows-{first}-{count}.csv", [
            "sed", "-n", f"1p;{first + 2},{first + count + 1}p;{first + count + 1}q", self.path])

    def in_gbk(self) -> Path:
        def write(draft: Path) -> None:
            with self.path.open(encoding="utf-8") as source, \
                    draft.open("w", encoding="gbk", newline="\r\n") as target:
                source.readline()
                target.write(csv_lines([self.chinese_headers]))
                while text := source.read(1 << 20):
                    target.write(text)

        return kept(self.folder / "visits-gbk.csv", write)

    def in_workbook(self, count: int) -> Path:
        with self._reader() as reader:
            rows = chain([self.chinese_headers], islice(reader, 1, count + 1))
            return kept(self.folder / f"visits-{count}.xlsx",
                        lambda draft: write_workbook(draft, rows))
