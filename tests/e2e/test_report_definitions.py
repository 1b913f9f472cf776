"""Each report against a plain SQL statement of its definition, on seeded random patients whose
ages, pressures and dates lie on the boundaries."""
import calendar
import random
import sqlite3
from datetime import date, timedelta

import pytest
from support import id_number

HOSPITALS = ["470100018", "470100026", "470100034"]
DAYS = [str(date(year, month, 1) + timedelta(shift)) for year in (2023, 2024, 2025)
        for month in (1, 2, 4, 5, 7, 8, 10) for shift in (-1, 0)]
COLUMNS = ("id_number hospital time method systolic diastolic classification adverse_reaction "
           "next_visit event").split()


def make_patient(rng, index):
    day = date.fromisoformat(rng.choice(DAYS))
    number = id_number(index, day.replace(year=day.year - rng.choice([40, 65, 65, 80])))
    hospitals = rng.sample(HOSPITALS, rng.choice([1, 1, 2]))
    days = rng.sample(DAYS, rng.randint(2, 20))
    for _ in range(rng.choice([0, 1, 3, 10, 25])):
        day = rng.choice(days)
        record = {"time": day + rng.choice(["", "", "T23:59:59"]), "method": rng.choice("1123"),
                  "classification": rng.choice("11112234"), "adverse_reaction": rng.random() < .1}
        if rng.random() < .85:
            record["systolic"] = rng.choice([120, 137, 138, 139, 140, 141, 149, 150, 160, 179, 180])
            record["diastolic"] = rng.choice([70, 80, 80, 80, 87, 88, 89, 90, 92, 100, 109, 110])
        if rng.random() < .6:
            record["next_visit"] = str(date.fromisoformat(day) + timedelta(rng.choice([1, 30, 91])))
        yield {"id_number": number, "hospital": rng.choice(hospitals), **record}
    for kind in "enrolled", "enrolled", "transferred", "called", "moved_away", "died":
        if rng.random() < .15:
            yield {"id_number": number, "hospital": rng.choice(HOSPITALS), "item": "care_event",
                   "time": rng.choice(days), "event": kind}
    yield {"id_number": number, "hospital": HOSPITALS[0], "item": "bp_reading",
           "time": rng.choice(days), "systolic": 200, "diastolic": 120}


def add_months(day, months):
    day = date.fromisoformat(day)
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return str(date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1])))


@pytest.fixture(scope="module")
def records():
    rng = random.Random(5)
    made = [record for index in range(400) for record in make_patient(rng, index)]
    return list({str(sorted(record.items())): record for record in made}.values())


def load(server, records):
    admin = server.client("admin")
    admin.create_all(records, on_conflict="keep")
    return admin


@pytest.fixture(scope="module")
def admin(start_module_server, records):
    return load(start_module_server(), records)


@pytest.fixture(scope="module")
def sql(records):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    db.create_function("add_months", 2, add_months)
    db.execute(f"CREATE TABLE sent({', '.join(COLUMNS)})")
    db.executemany(f"INSERT INTO sent VALUES ({', '.join('?' * len(COLUMNS))})",
                   [[record.get(name) for name in COLUMNS] for record in records])
    db.executescript("""
        CREATE TABLE visits AS
        SELECT *, systolic < top AND diastolic < 90 AS ok, row_number() OVER (
                   ORDER BY time DESC, systolic DESC, diastolic DESC, hospital,
                            next_visit NULLS LAST, classification = '4' DESC, reacted DESC) AS age
        FROM (SELECT *, id_number AS id, date(time) AS day,
                     adverse_reaction OR classification = '3' AS reacted,
                     iif(strftime('%Y%m%d', time) - substr(id_number, 7, 8) >= 650000, 150, 140) top
              FROM sent WHERE method NOT NULL);
        CREATE TABLE events AS SELECT id_number AS id, hospital, time AS day, event FROM sent
                               WHERE event NOT NULL;
        CREATE INDEX visits_by_patient ON visits(id, age);
        CREATE UNIQUE INDEX visits_by_age ON visits(age);
        CREATE TABLE people AS
        SELECT id, coalesce((SELECT min(day) FROM events WHERE id = p.id AND event = 'enrolled'),
                            (SELECT min(day) FROM visits WHERE id = p.id)) AS enrolled
        FROM (SELECT DISTINCT id_number AS id FROM sent) p;""")
    return lambda statement, **values: [dict(row) for row in db.execute(STANDING + statement,
                                                                        values)]


# Each person at the end of :last, with the latest visit and the latest with a pressure.
STANDING = """
    WITH claims AS (SELECT id, hospital, day, weight, row_number() OVER (PARTITION BY id
                           ORDER BY weight > 0 DESC, day DESC, weight DESC, age, hospital) AS place
                    FROM (SELECT id, hospital, day, 0 AS weight, age FROM visits UNION ALL
                          SELECT id, hospital, day, 1 + (event = 'transferred'), 0 FROM events
                          WHERE event IN ('enrolled', 'transferred')) WHERE day <= :last),
    standing AS (
        SELECT p.*, c.hospital,
               (SELECT min(age) FROM visits WHERE id = p.id AND day <= :last) AS latest,
               (SELECT min(age) FROM visits WHERE id = p.id AND day <= :last AND systolic) measured,
               NOT EXISTS (SELECT 1 FROM events e WHERE id = p.id AND day <= :last AND
                           (event = 'died' OR event = 'moved_away' AND day >= c.day AND
                            hospital = c.hospital AND NOT EXISTS (
                                SELECT 1 FROM visits WHERE id = p.id AND hospital = c.hospital
                                AND day > e.day AND day <= :last))) AS here
        FROM people p JOIN claims c ON c.id = p.id AND c.place = 1)
"""

# These give a row for each thing counted, with a 0 or 1 for each number.
NATIONAL = """
    SELECT s.id, s.hospital, 1 AS managed, coalesce(m.ok AND m.day >= :first, 0) AS controlled,
           (SELECT count(DISTINCT day) FROM visits
            WHERE id = s.id AND day BETWEEN :first AND :last AND method IN ('1', '2'))
           >= 1 + (strftime('%m', :last) - 1) / 3
                - (strftime('%m', min(:last, max(:first, enrolled))) - 1) / 3 AS standard
    FROM standing s JOIN visits l ON l.age = latest LEFT JOIN visits m ON m.age = measured
    WHERE l.day >= :first"""
HEARTS = """
    SELECT id, hospital, 1 AS registered, cared AS under_care, NOT cared AS lost,
           cared AND NOT old AS newly_registered, cared AND old AS eligible,
           cared AND old AND seen AND low AS controlled,
           cared AND old AND seen AND NOT low AS uncontrolled, cared AND old AND NOT seen AS missed
    FROM (SELECT s.id, s.hospital, enrolled < add_months(:month, -2) AS old,
                 coalesce(day >= add_months(:month, -11), 0) AS cared,
                 day >= add_months(:month, -2) AS seen, systolic < 140 AND diastolic < 90 AS low
          FROM standing s LEFT JOIN visits ON age = measured
          WHERE enrolled <= :last AND s.id NOT IN (SELECT id FROM events WHERE event = 'died'))"""
QUALITY = """
    SELECT id, hospital, 1 AS visits, systolic NOT NULL AS measured, systolic IS NULL AS unmeasured,
           systolic % 10 = 0 AND diastolic % 10 = 0 AS rounded,
           ok AND (systolic >= top - 2 OR diastolic >= 88) AS just_under,
           NOT ok AND systolic < top + 2 AND diastolic < 92 AS just_over,
           classification = '1' AND NOT ok OR classification = '2' AND ok AND systolic < 140
           AS contradicted
    FROM visits WHERE day BETWEEN add_months(:month, -2) AND :last"""
ACTIVE = """
    SELECT id, hospital, 1 AS patients FROM standing WHERE here AND (latest OR enrolled <= :last)"""
UNSEEN = """
    SELECT s.id, s.hospital, 1 AS enrolled_unseen FROM standing s LEFT JOIN visits ON age = latest
    WHERE here AND (day < :first OR day IS NULL AND enrolled <= :last)"""
RECENT = """
    SELECT DISTINCT id, hospital, 1 AS recently_measured FROM visits
    WHERE systolic AND day BETWEEN date(:last, '-6 days') AND :last"""
DEFINITIONS = [("national", NATIONAL), ("hearts", HEARTS), ("quality", QUALITY),
               ("quality", ACTIVE), ("quality", RECENT), ("national", UNSEEN)]

OVERDUE = """
    SELECT s.id, s.hospital,
           CASE WHEN m.systolic >= 180 OR m.diastolic >= 110 THEN 0
                WHEN m.systolic >= 160 OR m.diastolic >= 100 THEN 1
                WHEN m.systolic >= 140 OR m.diastolic >= 90 THEN 2 ELSE 3 END AS tier,
           julianday(:last) - julianday(coalesce(l.next_visit,
                                                 add_months(coalesce(l.day, enrolled), 3))) AS days
    FROM standing s LEFT JOIN visits l ON l.age = latest LEFT JOIN visits m ON m.age = measured
    WHERE here AND (latest OR enrolled <= :last) AND days > 0"""
ALERTS = """
    SELECT s.id, CASE
        WHEN m.systolic >= 180 OR m.diastolic >= 110 THEN 'critical'
        WHEN NOT m.ok AND NOT (SELECT ok FROM visits WHERE id = s.id AND day < m.day AND systolic
                               ORDER BY age)
             OR l.classification = '4'
             OR l.reacted AND (SELECT reacted FROM visits WHERE id = s.id AND day < l.day
                               ORDER BY age) THEN 'referral'
        WHEN NOT m.ok OR l.reacted THEN 'revisit' END AS rule
    FROM standing s JOIN visits l ON l.age = latest LEFT JOIN visits m ON m.age = measured
    WHERE here AND rule NOT NULL"""


def counted(sql, statement, month):
    last = date.fromisoformat(add_months(f"{month}-01", 1)) - timedelta(1)
    rows = sql(statement, first=f"{month[:4]}-01-01", month=f"{month}-01", last=str(last))
    return rows, [name for name in (rows or [{}])[0] if name not in ("id", "hospital")]


@pytest.mark.parametrize("report, statement", DEFINITIONS, ids=range(len(DEFINITIONS)))
def test_each_month_equals_its_definition(admin, sql, report, statement):
    series = admin.get(f"/v1/reports/{report}", month="2025-01", months=14).expect(200)["series"]
    above_zero = set()
    for period in series:
        alone = admin.get(f"/v1/reports/{report}", month=period["month"]).expect(200)
        assert period.items() <= alone.items()
        rows, names = counted(sql, statement, period["month"])
        by_hospital = {row["hospital"]: row for row in period["rows"]}
        for name in names:
            assert period["total"][name] == sum(row[name] or 0 for row in rows), name
            assert [by_hospital[hospital][name] for hospital in HOSPITALS] == [
                sum(row[name] or 0 for row in rows if row["hospital"] == hospital)
                for hospital in HOSPITALS], name
        above_zero |= {name for name in names if period["total"][name]}
    assert above_zero == set(counted(sql, statement, "2024-07")[1]) != set()


@pytest.mark.parametrize("report, statement", DEFINITIONS, ids=range(len(DEFINITIONS)))
def test_every_number_opens_to_its_patients(admin, sql, report, statement):
    rows, names = counted(sql, statement, "2024-07")
    for name in names:
        patients = admin.rows(f"/v1/reports/{report}/patients", "patients", limit=40, number=name,
                              month="2024-07", hospital=HOSPITALS[1])
        assert sorted(patient["id_number"] for patient in patients) == sorted(
            {row["id"] for row in rows if row[name] and row["hospital"] == HOSPITALS[1]})


def test_the_parts_add_up(admin):
    for period in admin.get("/v1/reports/hearts", year=2025, months=36).expect(200)["series"]:
        for row in *period["rows"], period["total"]:
            assert row["under_care"] + row["lost"] == row["registered"]
            assert row["newly_registered"] + row["eligible"] == row["under_care"]
            assert row["controlled"] + row["uncontrolled"] + row["missed"] == row["eligible"]
    year = admin.get("/v1/reports/national", year=2024).expect(200)["total"]
    assert year["controlled"] + year["uncontrolled"] == year["managed"]
    assert year["standard"] + year["below_standard"] == year["managed"]
    assert year["control_rate"] == pytest.approx(100 * year["controlled"] / year["managed"],
                                                 abs=.05)


@pytest.mark.parametrize("day", ["2024-04-30", "2024-05-01", "2024-07-01", "2025-02-01"])
def test_the_work_lists_equal_their_definitions(admin, sql, day):
    expected = {row["id"]: row for row in sql(OVERDUE, last=day)}
    overdue = admin.rows("/v1/reports/overdue", "patients", limit=37, as_of=day)
    assert sorted((p["id_number"], p["hospital"], p["days_overdue"]) for p in overdue) == sorted(
        (row["id"], row["hospital"], row["days"]) for row in expected.values())
    order = [(expected[p["id_number"]]["tier"], p["days_overdue"]) for p in overdue]
    assert order == sorted(order) and len(order) > 50
    page = admin.get("/v1/reports/overdue", as_of=day, offset=30, limit=5, total=True).expect(200)
    assert (page["patients"], page["total"]) == (overdue[30:35], len(overdue))

    alerts = admin.rows("/v1/reports/alerts", "patients", limit=37, as_of=day)
    assert sorted((p["id_number"], p["rule"]) for p in alerts) == sorted(
        (row["id"], row["rule"]) for row in sql(ALERTS, last=day))
    rules = [p["rule"] for p in alerts]
    assert rules == sorted(rules) and len(set(rules)) == 3


def test_the_order_of_arrival_makes_no_difference(admin, start_server, records):
    def answers(client):
        reports = [client.get(f"/v1/reports/{name}", year=2025, months=36).expect(200)
                   for name in ("national", "hearts", "quality")]
        patients = client.rows("/v1/reports/hearts/patients", "patients", year=2025)
        return reports, {p["id_number"]: {**p, "patient": None} for p in patients}

    shuffled = random.Random(6).sample(records, len(records))
    assert answers(load(start_server(), shuffled)) == answers(admin)
