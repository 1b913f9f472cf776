"""Loading files, and the room that their rows then take."""
from functools import partial
from pathlib import Path
from typing import Iterator

from ..data import Stamps, csv_lines
from ..lab import Lab
from ..measure import seconds_of
from ..programs import disk_bytes, expect_equal, kept, remove, run
from ..results import POSTGRES, Figure, Row
from ..tables import TABLE, literal

MIB = 1 << 20
# The workbook and the further files hold this share of the rows: 500,000 of 4 million.
PART = 8


def clean_csv(lab: Lab) -> Iterator[Row]:
    """a CSV file into an empty store, and the memory that takes"""
    lab.visits.path  # made before any clock starts
    lab.suifang.peak_bytes.clear()
    ours = lab.measure.job({"": lab.suifang.load})
    yield Row("CSV import", "s", ours, {
        POSTGRES: lab.measure.job(lab.postgres.load_methods()),
        **{peer.name: lab.measure.job({"": peer.load}) if peer.program else None
           for peer in (lab.sqlite, lab.duckdb)}}, target=2.5)
    yield Row("CSV import, peak heap", "MiB",
              Figure([peak / MIB for peak in lab.suifang.peak_bytes]),
              {"the limit": Figure([1024])}, target=1)


def size(lab: Lab) -> Iterator[Row]:
    """bytes on disk for each record, indexes included"""
    def each(total_bytes: int) -> Figure:
        return Figure([total_bytes / lab.visits.rows])

    yield Row("Size on disk", "bytes a record", each(disk_bytes(lab.suifang.loaded)), {
        POSTGRES: each(lab.postgres.loaded().table_bytes()),
        **{peer.name: each(disk_bytes(peer.loaded)) if peer.program else None
           for peer in (lab.sqlite, lab.duckdb)}}, target=2, against=POSTGRES)


def gbk(lab: Lab) -> Iterator[Row]:
    """the same file in GBK with Chinese headers"""
    ours, clean = (
        lab.measure.job({"": partial(lab.suifang.import_into_new, file, lab.visits.rows)})
        for file in (lab.visits.in_gbk(), lab.visits.path))
    yield Row("Import of GBK with Chinese headers", "s", ours, {"clean CSV": clean}, 1 / 1.5)


def workbook(lab: Lab) -> Iterator[Row]:
    """an Excel workbook, against xlsx2csv only converting it"""
    rows, converted = lab.visits.rows // PART, lab.visits.folder / "converted.csv"
    file = lab.visits.in_workbook(rows)
    ours = lab.measure.job({"": partial(lab.suifang.import_into_new, file, rows)})
    theirs = lab.measure.job({"": lambda: seconds_of(lambda: run(["xlsx2csv", file, converted]))})
    expect_equal("lines of the workbook and of xlsx2csv", rows + 1,
                 converted.read_bytes().count(b"\n"))
    remove(converted)
    yield Row(f"Import of {rows:,} rows of xlsx", "s", ours, {"xlsx2csv": theirs}, target=5)


def into_full_store(lab: Lab) -> Iterator[Row]:
    """new rows, and rows that are all duplicates, into the full store"""
    visits, rows = lab.visits, lab.visits.rows // PART

    def write_new(draft: Path) -> None:
        patients = lab.random().choices(visits.patients, k=rows)
        draft.write_text(csv_lines([visits.columns]) + Stamps().fill(
            csv_lines(visits.new_visit(patient).values() for patient in patients)), "utf-8")

    def ours(file: Path, created: int) -> float:
        store = lab.suifang.copy()
        run(["sync"])
        return lab.suifang.import_file(store, file, created=created, duplicate=rows - created)

    def theirs(file: Path, created: int) -> float:
        with lab.postgres.copy() as database:
            seconds = seconds_of(lambda: database.execute(f"""
                SET temp_buffers = '1GB';
                CREATE TEMPORARY TABLE incoming (LIKE {TABLE});
                COPY incoming FROM {literal(file)} (FORMAT csv, HEADER);
                INSERT INTO {TABLE} SELECT * FROM incoming ON CONFLICT DO NOTHING;"""))
            expect_equal("rows sent to and kept by PostgreSQL", visits.rows + created,
                         database.count())
        return seconds

    for kind, file, created in [("new", kept(visits.folder / "new.csv", write_new), rows),
                                ("duplicate", visits.slice(visits.rows - rows, rows), 0)]:
        yield Row(f"Import of {rows:,} {kind} rows into the full store", "s",
                  lab.measure.job({"": partial(ours, file, created)}),
                  {POSTGRES: lab.measure.job({"ON CONFLICT": partial(theirs, file, created)})},
                  target=2)
