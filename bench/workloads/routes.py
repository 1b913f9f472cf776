"""Every kind of route and command, on stores of sizes and shapes that nothing was tuned to."""
import csv
import os
import random
import signal
from datetime import datetime, timedelta
from pathlib import Path
from typing import Callable, Iterable, Iterator, Optional

from ..data import Visit, Visits
from ..lab import Lab
from ..programs import kept, remove, run
from ..results import Figure, Row
from ..survey import survey, time_start
from .writes import batch_requests

SHAPE_ROWS, FEW_ROWS, MANY_HOSPITALS = 200_000, 1000, 5000
Shape = Callable[[list[Visit], random.Random], Iterable[Visit]]


def one_patient(visits: list[Visit], _: random.Random) -> Iterable[Visit]:
    first = {name: visits[0][name] for name in ("id_number", "name", "hospital")}
    return ({**first, "item": "bp_reading", "systolic": visit["systolic"],
             "diastolic": visit["diastolic"],
             "time": (datetime(2021, 6, 1) + timedelta(minutes=10 * place)).isoformat()}
            for place, visit in enumerate(visits))


def many_hospitals(visits: list[Visit], chance: random.Random) -> Iterable[Visit]:
    return ({**visit, "hospital": str(470200000 + chance.randrange(MANY_HOSPITALS))}
            for visit in visits)


def long_texts(visits: list[Visit], chance: random.Random) -> Iterable[Visit]:
    """A hundred characters in each of two fields, and a thousand in a column of the file's own."""
    text = "".join(chr(chance.randrange(0x4E00, 0x6000)) for _ in range(100_000))

    def piece(length: int) -> str:
        start = chance.randrange(len(text) - length)
        return text[start:start + length]

    return ({**visit, "other_signs": piece(100), "symptoms_other": piece(100),
             "clinic_remarks": piece(1000)} for visit in visits)


SHAPES: dict[str, Shape] = {
    "usual": lambda visits, _: visits,
    "one patient": one_patient,
    f"{MANY_HOSPITALS:,} hospitals": many_hospitals,
    "long texts": long_texts,
    "random order": lambda visits, chance: chance.sample(visits, len(visits)),
}


def survey_file(lab: Lab, file: Path) -> dict[str, float]:
    data = lab.visits.folder / "surveyed"
    remove(data)
    seconds = lab.suifang.import_file(data, file, rejected=0)
    figures = {"`suifang import`": 1000 * seconds,
               "Heap in that import, MiB": lab.suifang.peak_bytes.pop() / 2 ** 20,
               **survey(lab.suifang, data)}
    remove(data)
    return figures


def generated(lab: Lab, rows: int) -> Path:
    folder = lab.visits.folder / f"{rows}-rows"
    folder.mkdir(exist_ok=True)
    return Visits(lab.options.suifang, folder, rows, lab.options.seed).path


def side_by_side(surveys: dict[str, dict[str, float]]) -> Iterator[Row]:
    (first, ours), *others = surveys.items()
    for work, value in ours.items():
        beside: dict[str, Optional[Figure]] = {name: Figure([figures[work]])
                                               for name, figures in others}
        yield Row(work.removesuffix(", MiB"), "MiB" if work.endswith("MiB") else "ms",
                  Figure([value], first), beside)


def by_size(lab: Lab) -> Iterator[Row]:
    """every kind of route and command, beside a store of 1,000 visits"""
    yield from side_by_side({f"{lab.visits.rows:,}": survey_file(lab, lab.visits.path),
                             f"{FEW_ROWS:,}": survey_file(lab, generated(lab, FEW_ROWS))})


def by_shape(lab: Lab) -> Iterator[Row]:
    """the same on 200,000 records of odd shapes"""
    source = generated(lab, SHAPE_ROWS)
    with source.open(encoding="utf-8", newline="") as file:
        visits = list(csv.DictReader(file))

    def shaped(name: str) -> Path:
        def write(draft: Path) -> None:
            rows = iter(SHAPES[name](visits, lab.random()))
            first = next(rows)
            with draft.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(first))
                writer.writeheader()
                writer.writerow(first)
                writer.writerows(rows)

        return kept(source.with_name(f"{name}.csv"), write)

    yield from side_by_side({name: survey_file(lab, shaped(name)) for name in SHAPES})


def recovery(lab: Lab) -> Iterator[Row]:
    """a start after kill -9 in the midst of batches"""
    samples = []
    for _ in range(lab.options.repeats):
        data = lab.suifang.copy()
        with lab.suifang.serving_folder(data, exit_status=-signal.SIGKILL) as server:
            server.replaying(batch_requests(lab))(4, lab.options.seconds)
            os.kill(server.process_id, signal.SIGKILL)
        journal_mib = int(run(["du", "-sm", data / "journal"]).split()[0])
        samples.append(1000 * time_start(lab.suifang, data, lambda server: None)[0])
    yield Row("Start after kill -9", "ms", Figure(samples, f"a journal of {journal_mib} MiB"))
