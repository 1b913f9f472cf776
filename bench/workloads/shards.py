"""The balancer, compaction and the codecs."""
import json
import os
from functools import partial
from typing import Any, Iterator

from ..lab import Lab
from ..programs import disk_bytes, expect_equal, run
from ..results import POSTGRES, Figure, Row
from ..suifang import Request, Server, get
from .reads import history_request
from .writes import BATCH_ROWS, batch_requests, write_request

SEEDS = range(1, 6)
CLIENTS = 32
HOT_PATIENTS, HOT_SHARE = 1000, 0.9
SETTLING_SECONDS = 10
CODECS = ("none", "lz4", "zstd")


def simulations(lab: Lab) -> Iterator[Row]:
    """the forecast against plain smoothing, and the planner on 50 unequal nodes"""
    runs = [json.loads(run([lab.suifang.program.with_name("simulate"), seed])) for seed in SEEDS]
    for load in runs[0]["forecasts"]:
        ours, plain = (Figure([one["forecasts"][load][side] for one in runs]) for side in (0, 1))
        yield Row(f"Forecast error on {load}", "% of load", ours, {"plain smoothing": plain})
    worst = Figure([one["worst_percent"] for one in runs],
                   f"at most {max(one['shards'] for one in runs)} shards")
    yield Row("50 unequal nodes: furthest from fair load", "%", worst, {"the aim": Figure([10])},
              target=1)


def shards_of(server: Server) -> Any:
    return server.ask(get("/v1/shards"))["shards"]


def skew(lab: Lab) -> Iterator[Row]:
    """single writes, nine in ten to one shard, with the balancer on and off"""
    def measure(*options: str) -> Figure:
        with lab.suifang.serving("--balance-seconds", "1", *options) as server:
            # Patients are listed in order of key, so these are all in the first shard.
            hot = {patient["id_number"] for patient
                   in server.ask(get("/v1/patients", {"limit": HOT_PATIENTS}))["patients"]}
            random, everyone = lab.random(), lab.visits.patients
            few = [patient for patient in everyone if patient["id_number"] in hot]
            draws = (random.choice(few if random.random() < HOT_SHARE else everyone)
                     for _ in range(100 * HOT_PATIENTS))
            load = server.replaying(write_request(lab.visits.new_visit(one)) for one in draws)
            os.sync()  # or the first commits would pay for writing out the copy
            runs = [load(CLIENTS, SETTLING_SECONDS) for _ in range(2)]
            expect_equal("records sent to and kept by suifang",
                         lab.visits.rows + server.records_sent, server.count())
            return Figure([one.rate for one in runs],
                          f"{len(shards_of(server))} shards at the end; slowest "
                          f"{max(one.longest_ms or 0 for one in runs):.0f} ms",
                          max(one.p99_ms or 0 for one in runs))

    yield Row("Skewed writes, balancer on", "records/s", measure(),
              {"off": measure("--no-balancer")})


def compacted_size(server: Server) -> Figure:
    shards = server.ask(Request("/v1/shards/compact", ""))["shards"]
    return Figure([disk_bytes(server.data) / sum(shard["records"] for shard in shards)])


def aged_size(lab: Lab) -> Iterator[Row]:
    """bytes a record after a year of single writes and a compaction"""
    with lab.suifang.serving() as server:
        load = server.replaying(write_request(lab.visits.new_visit(patient))
                                for patient in lab.shuffled_patients())
        while server.records_sent < lab.visits.rows // 4:
            load(128, 2)
        before = disk_bytes(server.data) / server.count()
        ours = compacted_size(server)
        ours.method = f"{before:.0f} before it"
    yield Row("Size after a year of single writes and a compaction", "bytes a record", ours,
              {POSTGRES: Figure([lab.postgres.loaded().table_bytes() / lab.visits.rows],
                                "as loaded")}, target=2)


def codecs(lab: Lab) -> Iterator[Row]:
    """each codec's size and speed"""
    units = {"Size": "bytes a record", "History page": "pages/s", "Scan": "ms",
             "Batches": "records/s"}
    figures: dict[str, dict[str, Figure]] = {work: {} for work in units}
    scan = get("/v1/stats", {"group_by": "method", "measures": "avg(heart_rate)"})
    for codec in CODECS:
        with lab.suifang.serving() as server:
            run([lab.suifang.program, "shards", "compression", "hypertension_followup", codec,
                 "--data", server.data])
            figures["Size"][codec] = compacted_size(server)
            figures["Scan"][codec] = lab.measure.query_ms({"": partial(server.timings, scan)})
            histories = server.replaying(map(history_request, lab.shuffled_patients()))
            figures["History page"][codec] = lab.measure.load({"": histories}, [CLIENTS])
            batches = server.replaying(batch_requests(lab))
            figures["Batches"][codec] = lab.measure.load({"": batches}, [4], BATCH_ROWS)
    for codec in CODECS[1:]:
        for work, unit in units.items():
            yield Row(f"{work} with {codec}", unit, figures[work][codec],
                      {"none": figures[work]["none"]})
