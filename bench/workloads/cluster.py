"""Clusters of several sizes. All their processes share this machine's cores, so throughput cannot
grow with the nodes; what can be seen is each node's share of the data and of the work."""
import statistics
from typing import Iterator, Sequence

from ..cluster import Cluster, Usage, running_cluster
from ..lab import Lab
from ..measure import Throughput
from ..programs import expect_equal
from ..results import Figure, Row, rounded
from ..suifang import Request, get
from .reads import history_request
from .writes import BATCH_ROWS, batch_requests, write_request

SIZES = (1, 3, 5)
CLIENTS, BATCH_CLIENTS = 120, 15  # each size divides them
PATIENTS_ASKED = 60_000


def spread(values: Sequence[float]) -> Figure:
    most = f"most {rounded(max(values))}" if len(values) > 1 else ""
    return Figure([statistics.mean(values)], most)


def measure_load(lab: Lab, cluster: Cluster, work: str, unit: str, requests: Sequence[Request],
                 clients: int, each: int = 1) -> Iterator[Row]:
    load, done = cluster.replaying(requests), 0

    def counted(count: int, seconds: float) -> Throughput:
        nonlocal done
        result = load(count, seconds)
        done += result.requests * each
        return result

    def per_unit(before: list[Usage], after: list[Usage], name: str, scale: float = 1) -> Figure:
        return spread([scale * (getattr(late, name) - getattr(early, name)) / done
                       for early, late in zip(before, after)])

    nodes, servers = cluster.node_usage(), cluster.nats_usage()
    yield Row(work, f"{unit}s/s", lab.measure.load({"": counted}, [clients], each))
    later = cluster.node_usage()
    yield Row(f"{work}: a node's CPU", f"µs a {unit}", per_unit(nodes, later, "cpu_seconds", 1e6))
    yield Row(f"{work}: a NATS server's CPU", f"µs a {unit}",
              per_unit(servers, cluster.nats_usage(), "cpu_seconds", 1e6))
    yield Row(f"{work}: a node's messages", f"a {unit}", per_unit(nodes, later, "messages"))
    yield Row(f"{work}: a node's bytes", f"a {unit}", per_unit(nodes, later, "message_bytes"))
    if each == 1:
        alone = cluster.nodes[-1].replaying(requests)(1, lab.options.seconds)
        yield Row(f"{work}: one client's wait", "ms", Figure([1000 / alone.rate], "", alone.p99_ms))


def measure_report(lab: Lab, cluster: Cluster, size: str) -> Iterator[Row]:
    report = get("/v1/reports/national", {"year": lab.visits.last_day.year - 1})
    runs = 10
    cluster.nodes[-1].ask(report)
    before = cluster.node_usage()
    seconds = cluster.nodes[-1].timings(report, runs)
    pairs = list(zip(before, cluster.node_usage()))
    yield Row(f"{size}, control rate", "ms", Figure([1000 * each for each in seconds]))
    yield Row(f"{size}, control rate: a node's CPU", "ms",
              spread([1000 * (late.cpu_seconds - early.cpu_seconds) / runs
                      for early, late in pairs]))
    yield Row(f"{size}, control rate: a node's bytes", "a report",
              spread([(late.message_bytes - early.message_bytes) / runs for early, late in pairs]))


def sizes(lab: Lab) -> Iterator[Row]:
    """1, 3 and 5 nodes on three NATS servers: rates, and each node's share"""
    patients = lab.shuffled_patients()[:PATIENTS_ASKED]
    histories = [history_request(patient) for patient in patients]
    writes = [write_request(lab.visits.new_visit(patient)) for patient in patients]
    batches = batch_requests(lab)
    for count in SIZES:
        size = f"{count} node{'s' * (count > 1)}"
        with running_cluster(lab.suifang, count) as cluster:
            yield Row(f"{size}: a node's shards", "bytes a record",
                      spread([held / lab.visits.rows for held in cluster.shard_bytes()]))
            yield from measure_report(lab, cluster, size)
            yield from measure_load(lab, cluster, f"{size}, history", "page", histories, CLIENTS)
            yield from measure_load(lab, cluster, f"{size}, single writes", "record", writes,
                                    CLIENTS)
            yield from measure_load(lab, cluster, f"{size}, batches", "record", batches,
                                    BATCH_CLIENTS, BATCH_ROWS)
            expect_equal("records sent to and kept by the cluster",
                         lab.visits.rows + sum(node.records_sent for node in cluster.nodes),
                         cluster.nodes[0].count())
