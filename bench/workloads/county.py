"""A county with a roster, as a village, a township and the bureau each ask about it."""
from functools import partial
from operator import itemgetter
from typing import Any, Iterator, Optional

from ..data import VISITS_A_PATIENT
from ..lab import Lab
from ..programs import expect_equal, remove, run
from ..results import Figure, Row
from ..suifang import Request, Server, get

TOWNSHIPS, VILLAGES = 30, 5000
TOWNSHIP_CODE_DIGITS = 9  # with which its villages' codes start
LIST_TARGET_MS = 20


def county(lab: Lab) -> Iterator[Row]:
    """lists, reports and first pages under 5,000 villages, for a village, a township and all"""
    visits, program = lab.visits, lab.options.suifang
    generate = [program, "generate", "--townships", TOWNSHIPS, "--villages", VILLAGES,
                "--seed", visits.seed, "--until", visits.last_day]
    tree = visits.written("county-tree.csv", [*generate, "--tree"])
    records = visits.written("county.csv", [*generate, "--records", visits.rows,
                                            "--patients", visits.rows // VISITS_A_PATIENT])
    data = visits.folder / "county"
    remove(data)
    run([program, "hospital", "import", tree, "--data", data])
    lab.suifang.import_file(data, records, duplicate=0, rejected=0)
    lab.suifang.peak_bytes.pop()
    with lab.suifang.serving_folder(data) as admin:
        expect_equal("the visits made and stored", visits.rows, admin.count())
        village = max(admin.ask(national(lab))["rows"], key=itemgetter("managed"))["hospital"]
        township = village[:TOWNSHIP_CODE_DIGITS]
        yield from lists(lab, admin, village)
        yield from reports(lab, admin, township)
        for who, caller in {"a village": admin.as_clinic(village),
                            "a township": admin.as_clinic(township), "the admin": admin}.items():
            figure, page = timed(lab, caller, get("/v1/records"))
            figure.method = f"{len(page['records'])} records"
            yield Row(f"First page of records, for {who}", "ms", figure)
    remove(data)


def timed(lab: Lab, caller: Server, request: Request) -> tuple[Figure, Any]:
    return lab.measure.query_ms({"": partial(caller.timings, request)}), caller.ask(request)


def national(lab: Lab, **under: str) -> Request:
    return get("/v1/reports/national", {"year": lab.visits.last_day.year - 1, **under})


def lists(lab: Lab, admin: Server, village: str) -> Iterator[Row]:
    clinic = admin.as_clinic(village)
    for name, title in {"overdue": "overdue list", "alerts": "alert list"}.items():
        path, as_of = f"/v1/reports/{name}", lab.visits.last_day
        figure, page = timed(lab, clinic, get(path, {"as_of": as_of, "total": "true"}))
        whole = admin.ask(get(path, {"as_of": as_of, "total": "true", "hospital": village}))
        expect_equal(f"the village's {title} and the admin's", page["total"], whole["total"])
        figure.method = f"{page['total']} listed"
        yield Row(f"A village's {title}", "ms", figure, {"the aim": Figure([LIST_TARGET_MS])}, 1)


def reports(lab: Lab, admin: Server, township: str) -> Iterator[Row]:
    whole, by_hospital = timed(lab, admin, national(lab))
    rolled_up, by_township = timed(lab, admin, national(lab, under="*"))
    expect_equal("the county's totals", by_hospital["total"], by_township["total"])
    row = next(row for row in by_township["rows"] if row["hospital"] == township)
    # The county's quicker form is the one to beat.
    beside: dict[str, Optional[Figure]] = {"the county's": whole, "with `under=*`": rolled_up}
    ways = {"its own token": timed(lab, admin.as_clinic(township), national(lab)),
            "`under=`": timed(lab, admin, national(lab, under=township))}
    for how, (figure, report) in ways.items():
        expect_equal("the township's figures and its row in the county's", report["total"],
                     {name: row[name] for name in report["total"]})
        yield Row(f"A township's national report, by {how}", "ms", figure, beside, 1)
    yield Row("The county's national report with `under=*`", "ms", rolled_up,
              {"a row for each village": whole})
