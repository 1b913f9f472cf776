"""What the workloads share. Each part is made on first use, and kept on disk for later runs."""
import random
from argparse import Namespace
from contextlib import ExitStack
from functools import cached_property

from .data import Visit, Visits
from .embedded import DuckDB, SQLite
from .measure import Measurer
from .postgres import Postgres
from .suifang import Suifang


class Lab(ExitStack):
    def __init__(self, options: Namespace, rows: int) -> None:
        super().__init__()
        folder = options.work / f"{rows}-rows-seed-{options.seed}"
        folder.mkdir(exist_ok=True)
        self.options = options
        self.measure = Measurer(options.repeats, options.seconds)
        self.visits = Visits(options.suifang, folder, rows, options.seed)
        self.suifang = Suifang(options.suifang, self.visits)
        self.sqlite = SQLite("sqlite3", self.visits)
        self.duckdb = DuckDB(options.duckdb, self.visits)

    @cached_property
    def postgres(self) -> Postgres:
        return self.enter_context(Postgres(self.options.postgres, self.visits).running())

    def random(self) -> random.Random:
        """Draws the same whichever workloads ran before."""
        return random.Random(self.options.seed)

    def shuffled_patients(self) -> list[Visit]:
        return self.random().sample(self.visits.patients, len(self.visits.patients))
