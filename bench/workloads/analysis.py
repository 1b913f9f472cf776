"""Questions about many rows, asked by one client. Every run computes its answer anew."""
from functools import partial
from typing import Any, Iterable, Iterator, Mapping, Optional

from ..lab import Lab
from ..programs import expect_equal
from ..results import POSTGRES, Figure, Row
from ..suifang import Request, get
from ..tables import TABLE

Answer = Iterable[Iterable[object]]


def expect_same_rows(peer: str, ours: Answer, theirs: Answer) -> None:
    expect_equal(f"our answer and {peer}'s",
                 *(sorted([str(cell) for cell in row] for row in rows) for rows in (ours, theirs)))


def ask_ours(lab: Lab, request: Request) -> tuple[Figure, Any]:
    with lab.suifang.serving() as server:
        return lab.measure.query_ms({"": partial(server.timings, request)}), server.ask(request)


def ask_peers(lab: Lab, expected: Answer, postgres: Mapping[str, str],
              duckdb: Mapping[str, str]) -> dict[str, Optional[Figure]]:
    """Each peer has ways to put the question, by name."""
    def ask(name: str, peer: Any, queries: Mapping[str, str]) -> Figure:
        for query in queries.values():
            expect_same_rows(name, expected, peer.rows(query))
        return lab.measure.query_ms({method: partial(peer.timings, query)
                                     for method, query in queries.items()})

    duck = lab.duckdb
    return {POSTGRES: ask(POSTGRES, lab.postgres.for_queries(), postgres),
            duck.name: ask(duck.name, duck, duckdb) if duck.program else None}


def national(lab: Lab) -> Iterator[Row]:
    """a year's national report; the peers compute only its control rate"""
    year = lab.visits.last_day.year - 1
    ours, report = ask_ours(lab, get("/v1/reports/national", {"year": year}))
    in_year = f"FROM {TABLE} WHERE time >= '{year}-01-01' AND time < '{year + 1}-01-01'"
    measured = "FILTER (WHERE systolic IS NOT NULL AND diastolic IS NOT NULL)"

    def control_rate(patients: str, day_number: str) -> str:
        """`patients` gives each one's last hospital, and last measured time and pressures."""
        return f"""SELECT hospital, count(*), count(*) FILTER (WHERE diastolic < 90 AND systolic <
            CASE WHEN substr(id_number, 7, 8)::integer + 650000 <= {day_number}
            THEN 150 ELSE 140 END) FROM ({patients}) patients GROUP BY hospital"""

    # PostgreSQL has no arg_max; the greatest of an array led by the time does the same in one pass.
    seconds = "date_part('epoch', time)::bigint"
    by_arrays = control_rate(f"""
        SELECT id_number, seen[2] hospital, measured[1] seconds, measured[2] systolic,
               measured[3] diastolic
        FROM (SELECT id_number, max(ARRAY[{seconds}, hospital]) seen,
                     max(ARRAY[{seconds}, systolic, diastolic]) {measured} measured
              {in_year} GROUP BY id_number) latest""",
                             "to_char(to_timestamp(seconds) AT TIME ZONE 'UTC', 'YYYYMMDD')::int")
    day_number = "year(measured) * 10000 + month(measured) * 100 + day(measured)"
    by_arg_max = control_rate(f"""
        SELECT id_number, arg_max(hospital, time) hospital, max(time) {measured} measured,
               arg_max(systolic, time) {measured} systolic,
               arg_max(diastolic, time) {measured} diastolic {in_year} GROUP BY id_number""",
                              day_number)
    # The same, with each visit packed into one integer.
    by_packing = control_rate(f"""
        SELECT id_number, seen % 2147483648 hospital, packed // 1024 % 1024 systolic,
               packed % 1024 diastolic, date '1970-01-01' + (packed // 1048576)::integer measured
        FROM (SELECT id_number, max(epoch_ms(time) // 1000 * 2147483648 + hospital) seen,
                     max((epoch_ms(time) // 86400000 * 1024 + systolic) * 1024 + diastolic) packed
              {in_year} GROUP BY id_number)""", day_number)
    expected = [(row["hospital"], row["managed"], row["controlled"]) for row in report["rows"]
                if row["managed"]]
    peers = ask_peers(lab, expected, {"": by_arrays},
                      {"arg_max": by_arg_max, "packed integers": by_packing})
    yield Row("Year's control rate by hospital", "ms", ours, peers, 2, lab.duckdb.name)


def overdue(lab: Lab) -> Iterator[Row]:
    """the first page of the overdue list"""
    today = lab.visits.last_day
    request = get("/v1/reports/overdue", {"as_of": today})
    with lab.suifang.serving() as server:
        ours = lab.measure.query_ms({"": partial(server.timings, request)})
        page = server.ask(Request(request.path + "&total=true"))
    columns = "time, next_visit, systolic, diastolic"
    latest_visits = {
        "a seek for each patient": f"""SELECT id_number, {columns} FROM patients p, LATERAL (
            SELECT {columns} FROM {TABLE} WHERE id_number = p.id_number
            ORDER BY time DESC LIMIT 1) v""",
        "DISTINCT ON": f"""SELECT DISTINCT ON (id_number) id_number, {columns} FROM {TABLE}
            ORDER BY id_number, time DESC"""}
    late = f"date '{today}' - coalesce(next_visit, (time + interval '3 months')::date)"
    database, timings = lab.postgres.for_queries(), {}
    for method, latest in latest_visits.items():
        query = f"SELECT id_number, {late} FROM ({latest}) latest WHERE {late} > 0"
        days = {number: int(count) for number, count in database.rows(query)}
        expect_equal("the numbers of overdue patients", page["total"], len(days))
        expect_equal("days overdue", [row["days_overdue"] for row in page["patients"]],
                     [days.get(row["id_number"]) for row in page["patients"]])
        timings[method] = partial(database.timings,
                                  f"{query} ORDER BY systolic DESC, diastolic DESC LIMIT 20")
    yield Row("First page of the overdue list", "ms", ours,
              {POSTGRES: lab.measure.query_ms(timings)}, target=2)


def group_by(lab: Lab) -> Iterator[Row]:
    """an aggregate over all rows that no index was made for"""
    measures = ["count", "sum(systolic)", "max(heart_rate)"]
    ours, stats = ask_ours(lab, get("/v1/stats", {"item": TABLE, "group_by": "hospital,method",
                                                  "measures": ",".join(measures)}))
    expected = [[row[name] for name in ["hospital", "method", *measures]] for row in stats["rows"]]
    query = {"": f"""SELECT hospital, method, count(*), sum(systolic), max(heart_rate)
        FROM {TABLE} GROUP BY hospital, method"""}
    yield Row("Ad hoc group-by", "ms", ours, ask_peers(lab, expected, query, query), 2, POSTGRES)
