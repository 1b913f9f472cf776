"""Each kind of index: the time to build it, what it saves a query, and what it costs a write."""
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Callable, Iterator, Optional

from ..lab import Lab
from ..measure import seconds_of
from ..results import POSTGRES, Figure, Row
from ..suifang import sql
from ..tables import TABLE
from .analysis import expect_same_rows
from .writes import BATCH_ROWS, batch_requests, measure_ours


@dataclass
class Index:
    kind: str
    placement: str
    columns: str
    condition: str
    measures: str = "count(*), sum(systolic)"
    name: Optional[str] = None  # for a functional index, the column that `columns` becomes

    def create(self) -> str:
        column = f"{self.columns} AS {self.name}" if self.name else self.columns
        return f"CREATE {self.placement} INDEX measured ON {TABLE} ({column})"

    def create_in_postgres(self) -> str:
        column = f"({self.columns})" if self.name else self.columns
        return f"CREATE INDEX measured ON {TABLE} ({column})"

    def query(self, use_name: bool = False) -> str:
        query = f"SELECT {self.measures} FROM {TABLE} WHERE {self.condition}"
        return query.replace(self.columns, self.name) if use_name and self.name else query


def kinds(lab: Lab) -> list[Index]:
    due = f"next_visit = '{lab.visits.last_day - timedelta(100)}'"
    return [Index("covered", "LOCAL", "next_visit) INCLUDE (systolic", due),
            Index("local", "LOCAL", "next_visit", due),
            Index("global", "GLOBAL", "next_visit", due),
            Index("functional", "LOCAL", "systolic - diastolic", "systolic - diastolic = 100",
                  name="pulse_pressure")]


def measure_build(lab: Lab, execute: Callable[[str], object], create: str) -> Figure:
    """Leaves the index in place."""
    built = False

    def build() -> float:
        nonlocal built
        if built:
            execute("DROP INDEX measured")
        built = True
        return seconds_of(lambda: execute(create))

    return lab.measure.job({"": build})


def builds_and_queries(lab: Lab) -> Iterator[Row]:
    """building each kind of index, and a query with and without it"""
    with lab.postgres.copy() as database:
        for index in kinds(lab):
            expected = database.rows(index.query())
            with lab.suifang.serving() as server:
                def ask(query: str) -> Figure:
                    rows = server.ask(sql(query))["rows"]
                    expect_same_rows(POSTGRES, [["" if cell is None else cell for cell in row]
                                                for row in rows], expected)
                    return lab.measure.query_ms({"": partial(server.timings, sql(query))})

                without = ask(index.query())
                build = measure_build(lab, lambda text: server.ask(sql(text)), index.create())
                indexed = ask(index.query(use_name=True))
            their_build = measure_build(lab, database.execute, index.create_in_postgres())
            database.execute("ANALYZE")
            theirs = lab.measure.query_ms({"": partial(database.timings, index.query())})
            database.execute("DROP INDEX measured")
            yield Row(f"Index build, {index.kind}", "s", build, {POSTGRES: their_build}, target=2)
            yield Row(f"Query with a {index.kind} index", "ms", indexed,
                      {"no index": without, POSTGRES: theirs}, against="no index")


def write_cost(lab: Lab) -> Iterator[Row]:
    """batches of 1,000 with one more index of each kind"""
    requests = batch_requests(lab)

    def rate(*statements: str) -> Figure:
        with lab.suifang.serving() as server:
            for statement in statements:
                server.ask(sql(statement))
            return measure_ours(lab, server, requests, [4], BATCH_ROWS)

    plain = rate()
    for index in kinds(lab):
        yield Row(f"Batches with a {index.kind} index", "records/s", rate(index.create()),
                  {"no index": plain})
