"""Durable writes from many clients into the full store. Every record sent is a new one."""
import json
from itertools import accumulate
from typing import Iterable, Iterator, Sequence

from ..data import STAMP_MARK, Stamps, Visit, csv_lines
from ..lab import Lab
from ..measure import Throughput, seconds_of
from ..postgres import pgbench_lookup
from ..programs import expect_equal, remove
from ..results import POSTGRES, Figure, Row
from ..suifang import Request, Server
from ..tables import TABLE, TYPE_OF
from .reads import HISTORY, history_request, pgbench_pick

CLIENTS = (8, 32, 128)
BATCH_CLIENTS = (1, 2, 4, 8, 16)
BATCH_ROWS = 1000
BUNDLE_RESOURCES = 100
ZIPF_EXPONENT, SKEWED_DRAWS = 0.99, 100_000  # the exponent is YCSB's


def visit_json(visit: Visit) -> str:
    record = {name: json.loads(value) if TYPE_OF.get(name) in ("smallint", "real", "boolean")
              else value for name, value in visit.items() if value}
    return json.dumps(record, ensure_ascii=False)


def write_request(visit: Visit) -> Request:
    return Request("/v1/records", visit_json(visit), status=201)


def measure_ours(lab: Lab, server: Server, requests: Iterable[Request], clients: Sequence[int],
                 each: int = 1) -> Figure:
    figure = lab.measure.load({"": server.replaying(requests)}, clients, each)
    expect_equal("records sent to and kept by suifang", lab.visits.rows + server.records_sent,
                 server.count())
    return figure


def measure_pgbench(lab: Lab, patients: Sequence[Visit], read_share: float) -> Figure:
    """pgbench cannot read rows from a file. It sends all the columns as parameters, with patient,
    hospital, time and pressure varying and the rest those of one typical visit."""
    by_size = sorted(patients[:101], key=lambda visit: len("".join(visit.values()).encode()))
    typical = {name: value for name, value
               in lab.visits.new_visit(by_size[len(by_size) // 2]).items() if value}
    varying = {"id_number": ":id", "hospital": ":hospital", "systolic": ":systolic",
               "time": f"timestamp '{lab.visits.last_day}' + :ms * interval '1 ms'"}
    values = ", ".join(varying.get(name, f":{name}") for name in typical)
    script = pgbench_pick(patients) + f"""\\if random(0, 99) < {read_share * 100}
        {HISTORY}
        \\else
        \\set hospital {pgbench_lookup([patient["hospital"] for patient in patients])}
        \\set systolic random(120, 180)
        \\set sent :sent + 1
        \\set ms 2 * (:sent * {max(CLIENTS)} + :client_id) + 1
        INSERT INTO {TABLE} ({", ".join(typical)}) VALUES ({values});
        \\endif"""
    with lab.postgres.copy() as database:
        def load(clients: int, seconds: float) -> Throughput:
            variables: dict[str, object] = {**typical, "sent": database.transactions}
            return database.pgbench([script], variables, clients, seconds)

        figure = lab.measure.load({"": load}, CLIENTS)
        done, written = database.transactions, database.count() - lab.visits.rows
    if read_share:
        expect_equal("PostgreSQL's share of reads and ours", round(1 - written / done, 1),
                     read_share)
    else:
        expect_equal("rows sent to and kept by PostgreSQL", done, written)
    return figure


def singles(lab: Lab) -> Iterator[Row]:
    """one record a request"""
    patients = lab.shuffled_patients()
    with lab.suifang.serving() as server:
        requests = (write_request(lab.visits.new_visit(patient)) for patient in patients)
        ours = measure_ours(lab, server, requests, CLIENTS)
    # In order of hospital, so that pgbench finds a patient's in a few steps.
    theirs = measure_pgbench(lab, sorted(patients, key=lambda visit: visit["hospital"]), 0)
    yield Row("One record a request", "records/s", ours, {POSTGRES: theirs}, target=2)


def mixed(lab: Lab) -> Iterator[Row]:
    """half histories and half writes, mostly of a few patients"""
    random, ranked = lab.random(), lab.shuffled_patients()
    weights = list(accumulate(rank ** -ZIPF_EXPONENT for rank in range(1, len(ranked) + 1)))
    draws = random.choices(ranked, cum_weights=weights, k=SKEWED_DRAWS)
    with lab.suifang.serving() as server:
        requests = (history_request(patient) if random.random() < 0.5
                    else write_request(lab.visits.new_visit(patient)) for patient in draws)
        ours = measure_ours(lab, server, requests, CLIENTS)
    draws.sort(key=lambda visit: (visit["hospital"], visit["id_number"]))
    yield Row("Half reads, half writes, skewed (YCSB A)", "requests/s", ours,
              {POSTGRES: measure_pgbench(lab, draws, 0.5)}, target=2)


def batch_visits(lab: Lab) -> Iterator[list[Visit]]:
    """Together the batches name each patient about once."""
    patients = lab.shuffled_patients()
    for first in range(0, len(patients), BATCH_ROWS):
        yield [lab.visits.new_visit(patients[place % len(patients)])
               for place in range(first, first + BATCH_ROWS)]


def batch_texts(lab: Lab) -> list[str]:
    """CSV without a header."""
    return [csv_lines(visit.values() for visit in visits) for visits in batch_visits(lab)]


def batch_requests(lab: Lab) -> list[Request]:
    header = csv_lines([lab.visits.columns])
    return [Request("/v1/records/batch", header + text, "text/csv") for text in batch_texts(lab)]


def batches(lab: Lab) -> Iterator[Row]:
    """batches of 1,000 rows, as CSV and as JSON"""
    with lab.suifang.serving() as server:
        ours = measure_ours(lab, server, batch_requests(lab), BATCH_CLIENTS, BATCH_ROWS)
    with lab.suifang.serving() as server:
        lists = (Request("/v1/records/batch", f"[{','.join(map(visit_json, visits))}]")
                 for visits in batch_visits(lab))
        as_json = measure_ours(lab, server, lists, BATCH_CLIENTS, BATCH_ROWS)
    texts, stamps = batch_texts(lab), Stamps()
    rate = 50.0  # psql runs a whole script, whose length is judged from the rate of the last one

    def copy_next() -> str:
        text = stamps.fill(texts[stamps.next // BATCH_ROWS % len(texts)])
        return f"COPY {TABLE} FROM STDIN (FORMAT csv);\n{text}\\.\n"

    with lab.postgres.copy() as database:
        def load(clients: int, seconds: float) -> Throughput:
            nonlocal rate
            each = max(10, round(rate * seconds / clients))
            scripts = [lab.visits.folder / f"batches-{client}.sql" for client in range(clients)]
            for script in scripts:
                script.write_text("".join(copy_next() for _ in range(each)), "utf-8")
            result = Throughput(each * clients,
                                seconds_of(lambda: database.execute_together(scripts)), None)
            remove(*scripts)
            rate = result.rate
            return result

        theirs = lab.measure.load({"COPY": load}, BATCH_CLIENTS, BATCH_ROWS)
        expect_equal("rows sent to and kept by PostgreSQL", lab.visits.rows + stamps.next,
                     database.count())
    yield Row("Batches of 1,000", "records/s", ours, {POSTGRES: theirs}, target=2)
    yield Row("Batches of 1,000, as JSON", "records/s", as_json, {POSTGRES: theirs})


def observation(patient: Visit, time: str) -> dict[str, object]:
    def loinc(code: str) -> dict[str, object]:
        return {"coding": [{"system": "http://loinc.org", "code": code}]}

    def pressure(code: str, value: int) -> dict[str, object]:
        return {"code": loinc(code), "valueQuantity": {
            "value": value, "unit": "mmHg", "system": "http://unitsofmeasure.org",
            "code": "mm[Hg]"}}

    return {"resourceType": "Observation", "status": "final", "code": loinc("85354-9"),
            "subject": {"identifier": {"system": "urn:oid:2.16.156.10011.1.3",
                                       "value": patient["id_number"]}},
            "performer": [{"type": "Organization", "identifier": {"value": patient["hospital"]}}],
            "effectiveDateTime": time,
            "component": [pressure("8480-6", 138), pressure("8462-4", 88)]}


def fhir(lab: Lab) -> Iterator[Row]:
    """FHIR batch bundles of 100 blood-pressure observations"""
    patients, time = lab.shuffled_patients()[:50_000], f"{lab.visits.last_day}T{STAMP_MARK}+08:00"
    bundles = ({"resourceType": "Bundle", "type": "batch", "entry": [
        {"resource": observation(patient, time),
         "request": {"method": "POST", "url": "Observation"}}
        for patient in patients[first:first + BUNDLE_RESOURCES]]}
        for first in range(0, len(patients) - BUNDLE_RESOURCES + 1, BUNDLE_RESOURCES))
    with lab.suifang.serving() as server:
        load = server.replaying(Request("/fhir", json.dumps(bundle), "application/fhir+json")
                                for bundle in bundles)
        ours = lab.measure.load({"": load}, CLIENTS[:2], BUNDLE_RESOURCES)
        expect_equal("resources sent and kept", server.records_sent, server.count("bp_reading"))
    yield Row("FHIR ingest", "resources/s", ours)
