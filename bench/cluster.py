"""A cluster on this machine, run by scripts/cluster, whose first node brings the loaded store."""
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from .measure import Load, Throughput
from .programs import Failure, disk_bytes, remove, run
from .suifang import Request, Server, Suifang, get

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/cluster"
FIRST_PORT, NATS_SERVERS = 8371, 3
STAMPS_A_NODE = 8_000_000  # of a day's 43,200,000
SETTLING_SECONDS = 600


@dataclass
class Usage:
    """One process's totals so far. Messages and bytes are those to and from NATS."""
    cpu_seconds: float
    messages: float = 0
    message_bytes: float = 0


class Cluster:
    def __init__(self, replay: Path, folder: Path, count: int) -> None:
        self.folder = folder
        self.nodes = [Server(replay, folder / f"node{number + 1}", FIRST_PORT + number,
                             folder / "node1/admin.token", number * STAMPS_A_NODE)
                      for number in range(count)]

    def settle(self) -> None:
        deadline = time.monotonic() + SETTLING_SECONDS
        while True:
            shards = self.nodes[0].ask(get("/v1/shards"))
            if shards["settled"] and len(shards["nodes"]) == len(self.nodes):
                return
            if time.monotonic() > deadline:
                raise Failure("the shards did not settle")
            time.sleep(0.2)

    def replaying(self, requests: Sequence[Request]) -> Load:
        """Each node is sent an equal share, by clients that do not know who owns what."""
        count = len(self.nodes)
        loads = [node.replaying(requests[place::count]) for place, node in enumerate(self.nodes)]

        def load(clients: int, seconds: float) -> Throughput:
            with ThreadPoolExecutor(count) as threads:
                running = [threads.submit(each, clients // count, seconds) for each in loads]
            parts = [each.result() for each in running]
            return Throughput(sum(part.requests for part in parts),
                              max(part.seconds for part in parts),
                              max(part.p99_ms or 0 for part in parts))

        return load

    def _cpu_seconds(self, name: str) -> float:
        process = (self.folder / f"{name}.pid").read_text().strip()
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def node_usage(self) -> list[Usage]:
        def total(metrics: str, unit: str) -> float:
            return sum(map(float, re.findall(rf"^suifang_nats_\w+_{unit}_total\S* (\S+)", metrics,
                                             re.MULTILINE)))

        texts = [node.fetch(get("/metrics")).decode() for node in self.nodes]
        return [Usage(self._cpu_seconds(node.data.name), total(text, "messages"),
                      total(text, "bytes")) for node, text in zip(self.nodes, texts)]

    def nats_usage(self) -> list[Usage]:
        return [Usage(self._cpu_seconds(f"nats{number + 1}")) for number in range(NATS_SERVERS)]

    def shard_bytes(self) -> list[int]:
        return [disk_bytes(node.data / "shards") for node in self.nodes]


@contextmanager
def running_cluster(suifang: Suifang, count: int) -> Iterator[Cluster]:
    folder = suifang.visits.folder / "cluster"
    settings = {**os.environ, "CLUSTER_DATA": str(folder), "SUIFANG": str(suifang.program)}
    remove(folder)
    folder.mkdir()
    suifang.copy().rename(folder / "node1")
    run(["cp", folder / "node1/store.key", folder / "cluster.key"])
    try:
        run([SCRIPT, "start", count], env=settings)
        cluster = Cluster(suifang.program.with_name("replay"), folder, count)
        cluster.settle()
        yield cluster
    finally:
        run([SCRIPT, "stop"], env=settings)
    remove(folder)
