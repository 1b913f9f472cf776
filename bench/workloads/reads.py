"""Short reads from many clients."""
import os
from datetime import timedelta
from functools import partial
from typing import Iterator, Sequence

from ..data import Visit
from ..lab import Lab
from ..postgres import pgbench_lookup
from ..programs import expect_equal
from ..results import POSTGRES, Figure, Row
from ..suifang import Request, get
from ..tables import TABLE, literal

CLIENTS = (2, 8, 32)
PAGE = 20
# How many different filters or names are asked for, and how many answers are compared.
QUESTIONS, COMPARED = 100, 20
NEWEST_PAGE = f"ORDER BY time DESC LIMIT {PAGE}"
HISTORY = f"SELECT * FROM {TABLE} WHERE id_number = :id {NEWEST_PAGE};"


def history_request(patient: Visit) -> Request:
    return get(f"/v1/patients/{patient['id_number']}/records")


def pgbench_pick(patients: Sequence[Visit]) -> str:
    """Script lines that set :pick to a random place in `patients`, and :id to that ID number."""
    return (f"\\set pick random(0, {len(patients) - 1})\n"
            f"\\set id {pgbench_lookup([patient['id_number'] for patient in patients])}\n")


def history(lab: Lab) -> Iterator[Row]:
    """the newest page of a random patient's history"""
    patients = lab.shuffled_patients()
    with lab.suifang.serving() as server:
        pages = [server.ask(history_request(patient))["records"] for patient in patients[:COMPARED]]
        ours = lab.measure.load({"": server.replaying(map(history_request, patients))}, CLIENTS)
    database = lab.postgres.loaded().warmed()
    for patient, page in zip(patients, pages):
        query = HISTORY.replace(":id", literal(patient["id_number"]))
        expect_equal("histories", [[row["time"], str(row.get("systolic", ""))] for row in page],
                     database.rows(query.replace("*", "time::date AS day, systolic")))
    load = partial(database.pgbench, [pgbench_pick(patients) + HISTORY], {})
    yield Row("History page", "pages/s", ours,
              {POSTGRES: lab.measure.load({"as rows": load}, CLIENTS)}, target=3)


def history_growth(lab: Lab) -> Iterator[Row]:
    """one client's wait for a history, against a store a tenth the size"""
    def latency(sized: Lab) -> Figure:
        with sized.suifang.serving() as server:
            load = server.replaying(map(history_request, sized.shuffled_patients()))
            os.sync()
            server.ask(get("/v1/reports/national"))  # reads every record into the cache
            rates = sized.measure.load({"": load}, [1])
        return Figure([1e6 / rate for rate in rates.samples], rates.method, rates.p99_ms)

    with Lab(lab.options, lab.visits.rows // 10) as tenth:
        yield Row("History latency at 10× the data", "µs", latency(lab),
                  {f"{tenth.visits.rows:,} visits": latency(tenth)}, target=1 / 1.2)


def filtered_page(lab: Lab) -> Iterator[Row]:
    """a hospital's newest visits with high pressure in some 90 days"""
    random, requests, queries = lab.random(), [], []
    for patient in random.choices(lab.visits.patients, k=QUESTIONS):
        end = lab.visits.last_day - timedelta(random.randrange(730))
        start = end - timedelta(90)
        requests.append(get("/v1/records", {"hospital": patient["hospital"], "from": start,
                                            "to": end, "systolic.gte": 160}))
        queries.append(f"""SELECT * FROM {TABLE} WHERE hospital = {patient["hospital"]}
            AND time >= '{start}' AND time < '{end + timedelta(1)}' AND systolic >= 160
            {NEWEST_PAGE};""")
    with lab.suifang.serving() as server:
        pages = [server.ask(request)["records"] for request in requests[:COMPARED]]
        ours = lab.measure.load({"": server.replaying(requests)}, CLIENTS)
    database = lab.postgres.for_queries()
    for query, page in zip(queries, pages):  # the two order one day's visits differently
        expect_equal("the dates of filtered pages", [[row["time"]] for row in page],
                     database.rows(query.replace("*", "time::date AS day")))
    theirs = lab.measure.load({"": partial(database.pgbench, queries, {})}, CLIENTS)
    yield Row("Filtered page", "pages/s", ours, {POSTGRES: theirs}, target=2)


def name_search(lab: Lab) -> Iterator[Row]:
    """a page of patients by whole name, and by two characters of it"""
    names = [patient["name"] for patient in lab.shuffled_patients()[:QUESTIONS]]
    # Two characters make no trigram, so PostgreSQL may also use an index of character pairs.
    searches = [("Name search, whole", "name", names, {"B-tree": "name = {}"}),
                ("Name search, fragment", "name.contains", [name[-2:] for name in names],
                 {"pg_trgm": "name LIKE '%' || {} || '%'",
                  "GIN of pairs": "name_pairs @> ARRAY[{}]"})]
    for work, parameter, texts, conditions in searches:
        with lab.suifang.serving() as server:
            totals = [server.ask(get("/v1/patients", {parameter: text, "total": "true"}))["total"]
                      for text in texts[:COMPARED]]
            load = server.replaying(get("/v1/patients", {parameter: text}) for text in texts)
            ours = lab.measure.load({"": load}, CLIENTS)
        database, loads = lab.postgres.for_queries(), {}
        for method, condition in conditions.items():
            sources = [f"FROM patients WHERE {condition.format(literal(text))}" for text in texts]
            counts = database.rows("".join(f"SELECT count(*) {source};" for source in sources))
            expect_equal("patients found", totals, [int(count) for count, in counts[:COMPARED]])
            queries = [f"SELECT id_number, name {source} LIMIT {PAGE};" for source in sources]
            loads[method] = partial(database.pgbench, queries, {})
        yield Row(work, "pages/s", ours, {POSTGRES: lab.measure.load(loads, CLIENTS)}, target=2)
