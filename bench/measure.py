"""Repeating a measurement, after finding the method and client count that suit a side best."""
import os
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from typing import Callable, Mapping, Optional, Sequence

from .results import Figure

CORES = len(os.sched_getaffinity(0))
# A job is not repeated again once its runs have taken this long together.
JOB_BUDGET_SECONDS = 20


@dataclass
class Throughput:
    requests: int
    seconds: float
    p99_ms: Optional[float]
    longest_ms: Optional[float] = None

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


# A load runs a number of clients for a number of seconds. A job returns the time that it took.
Load = Callable[[int, float], Throughput]
Job = Callable[[], float]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass
class Measurer:
    repeats: int
    seconds: float

    def job(self, methods: Mapping[str, Job]) -> Figure:
        """Tries each method once, and repeats the quickest."""
        tried = []
        for name, job in methods.items():
            os.sync()  # so that nobody pays for writing what another left in the cache
            tried.append((job(), name))
        first, best = min(tried)
        samples = [first]
        while len(samples) < self.repeats and sum(samples) < JOB_BUDGET_SECONDS:
            os.sync()
            samples.append(methods[best]())
        return Figure(samples, best)

    def query_ms(self, methods: Mapping[str, Callable[[int], list[float]]]) -> Figure:
        """A method gives the seconds of so many runs in a row, of which the first warms up."""
        return min((Figure([1000 * seconds for seconds in timings(self.repeats + 1)[1:]], name)
                    for name, timings in methods.items()), key=lambda figure: figure.median)

    def load(self, methods: Mapping[str, Load], clients: Sequence[int], each: int = 1) -> Figure:
        """Tries each method at each client count briefly, rising and then falling. One brief try
        can misjudge a side by half, so the best two pairs are repeated, and the better is kept.
        The figure counts `each` for every request."""
        os.sync()
        tried: Counter[tuple[str, int]] = Counter()
        for name, load in methods.items():
            load(clients[len(clients) // 2], self.seconds / 3)  # warms up
            for count in [*clients, *reversed(clients)] if len(clients) > 1 else clients:
                tried[name, count] += round(load(count, self.seconds / 3).rate)
        repeated = {(name, count): [methods[name](count, self.seconds) for _ in range(self.repeats)]
                    for (name, count), _ in tried.most_common(2)}
        (best, count), runs = max(repeated.items(),
                                  key=lambda pair: statistics.median(run.rate for run in pair[1]))
        tails = [run.p99_ms for run in runs if run.p99_ms is not None]
        return Figure([run.rate * each for run in runs],
                      ", ".join(filter(None, [best, f"{count} client{'s' * (count > 1)}"])),
                      statistics.median(tails) if tails else None)
