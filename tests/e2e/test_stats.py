"""GET /v1/stats, against the same questions answered from plain SQLite tables."""
import json
from collections import defaultdict
from decimal import ROUND_HALF_UP, Decimal
from random import Random

import pytest

from support import HOSPITAL, PATIENT, reading, visit
from support.reference import Reference

GROUPINGS = {
    **{name: name for name in ["hospital", "item", "patient", "sex", "method", "age", "weight",
                               "heart_rate", "next_visit", "doctor"]},
    "day": "date(time)",
    "month": "strftime('%Y-%m', time)",
    "quarter": "strftime('%Y-Q', time) || ((strftime('%m', time) + 2) / 3)",
    "year": "strftime('%Y', time)",
    "age_band": """CASE WHEN age < 35 THEN '0-34' WHEN age < 45 THEN '35-44'
                   WHEN age < 55 THEN '45-54' WHEN age < 65 THEN '55-64' WHEN age < 75 THEN '65-74'
                   WHEN age < 85 THEN '75-84' ELSE '85+' END""",
    "grade": """CASE WHEN systolic >= 180 OR diastolic >= 110 THEN 'grade_3'
                WHEN systolic >= 160 OR diastolic >= 100 THEN 'grade_2'
                WHEN systolic >= 140 OR diastolic >= 90 THEN 'grade_1'
                WHEN systolic >= 120 OR diastolic >= 80 THEN 'high_normal'
                WHEN systolic < 120 THEN 'normal' END""",
    "symptoms": "symptom.value",
    "medications": "drug.value ->> 'name'",
}
LISTS = {"symptoms": "LEFT JOIN json_each(symptoms) symptom",
         "medications": "LEFT JOIN json_each(medications) drug"}
FILTERS = [("systolic.gte", 160, "systolic >= 160"), ("weight.lt", 70.1, "weight < 70.1"),
           ("from", "2023-04-01", "time >= '2023-04-01'"),
           ("to", "2024-03-31", "date(time) <= '2024-03-31'"),
           ("hospital", HOSPITAL, f"hospital = '{HOSPITAL}'"),
           ("method.in", "1,3", "method IN ('1', '3')")]


def percentile(values, percent):
    position = (len(values) - 1) * Decimal(percent) / 100
    low = int(position)
    return values[low] + (values[min(low + 1, len(values) - 1)] - values[low]) * (position - low)


FUNCTIONS = {
    "sum": sum, "min": min, "max": max,
    "avg": lambda values: (sum(values) / len(values)).quantize(Decimal("1e-6"), ROUND_HALF_UP),
    "median": lambda values: percentile(values, 50),
    **{f"p{p}": lambda values, p=p: percentile(values, p) for p in ["0", "7", "99.9", "100"]},
}


def stats(client, **params):
    reply = client.get("/v1/stats", params=params)
    reply.expect(200)
    return json.loads(reply.body, parse_float=Decimal)["rows"]


def exact(value):
    return Decimal(str(value)) if isinstance(value, float) else value


def expected_rows(tables, groupings, field, filters):
    groups = defaultdict(list) if groupings else {(): []}
    for patient, value, *key in tables.execute(f"""
            SELECT {", ".join(["patient", field] + [GROUPINGS[name] for name in groupings])}
            FROM records {" ".join(LISTS.get(name, "") for name in groupings)}
            WHERE {" AND ".join(["1"] + [sql for _, _, sql in filters])}"""):
        groups[tuple(map(exact, key))].append((patient, value))
    for key, rows in groups.items():
        values = sorted(Decimal(str(value)) for _, value in rows if value is not None)
        yield {**dict(zip(groupings, key)), "count": len(rows),
               "patients": len({patient for patient, _ in rows}), f"count({field})": len(values),
               **{f"{name}({field})": function(values) if values else None
                  for name, function in FUNCTIONS.items()}}


def compare(client, tables, random, withheld):
    groupings = random.sample([name for name in GROUPINGS if name not in withheld],
                              random.randint(0, 3))
    field = random.choice(["systolic", "weight", "heart_rate", "age"])
    filters = random.sample(FILTERS, random.randint(0, 2))
    measures = ["count", "patients"] + [f"{name}({field})" for name in ["count", *FUNCTIONS]]
    rows = stats(client, group_by=",".join(groupings), measures=",".join(measures),
                 **{name: value for name, value, _ in filters})
    if "item" not in groupings:  # several have each of those fields
        groupings.append("item")

    def by_key(rows):
        return {tuple(row[name] for name in groupings): row for row in rows}

    assert by_key(rows) == by_key(expected_rows(tables, groupings, field, filters)), groupings
    assert len(rows) == len(by_key(rows))
    if "grade" not in groupings:
        assert rows == sorted(rows, key=lambda row: [(row[name] is None, row[name])
                                                     for name in groupings])


def test_answers_match_plain_tables(admin, clinic, analyst):
    random = Random(4)
    reference = Reference(admin, random)
    for index in [None, "INDEX a ON hypertension_followup(systolic) INCLUDE (weight, heart_rate)",
                  "GLOBAL INDEX b ON hypertension_followup(method, weight DESC)"]:
        if index:
            admin.post("/v1/sql", {"sql": f"CREATE {index}"}).expect(200)
        reference.change_some(15)
        for client, hospital in [(admin, None), (analyst, None), (clinic, HOSPITAL)]:
            tables = reference.tables(hospital, age_by_month=client is analyst)
            for _ in range(10):
                compare(client, tables, random, ["doctor", "medications"] * (client is analyst))


def test_an_empty_store_has_one_row_of_totals_and_no_groups(admin):
    assert stats(admin, measures="count,avg(weight)", item="hypertension_followup") == [
        {"count": 0, "avg(weight)": None}]
    assert stats(admin, group_by="hospital") == []


def test_a_measure_is_pooled_only_across_items_that_were_named(admin):
    admin.create_all([visit(systolic=160, salt="1"), reading(systolic=120)])
    apart = [{"item": "bp_reading", "avg(systolic)": 120},
             {"item": "hypertension_followup", "avg(systolic)": 160}]
    for params in {}, {"group_by": "item"}, {"item.blank": False}:
        assert stats(admin, measures="avg(systolic)", **params) == apart
    assert [list(row.values())[-2:] for row in stats(
        admin, group_by="day,month,year,quarter,sex,age,hospital,patient", measures="avg(systolic)")
    ] == [list(row.values()) for row in apart]
    for params, mean in [({"item": "bp_reading"}, 120), ({"item.in": "bp_reading"}, 120),
                         ({"item.in": "bp_reading,hypertension_followup"}, 140)]:
        assert stats(admin, measures="avg(systolic)", **params) == [{"avg(systolic)": mean}]
    assert stats(admin, measures="count,patients,count(salt)") == [
        {"count": 2, "patients": 1, "count(salt)": 1}]


def test_a_code_that_differs_between_items_is_not_one_group(admin):
    admin.create_all([visit(symptoms=["2"]), visit(item="diabetes_followup", symptoms=["2"])])
    assert stats(admin, group_by="symptoms") == [
        {"symptoms": "2", "item": item, "count": 1}
        for item in ("diabetes_followup", "hypertension_followup")]
    assert [list(row) for row in stats(admin, group_by="symptoms", labels="zh")] == [
        ["symptoms", "count"]] * 2
    assert stats(admin, group_by="method") == [{"method": "1", "count": 2}]


def test_an_items_own_field_stands_over_a_grouping_of_its_name(admin):
    admin.put("/v1/datasets/trial", {
        "format": 1, "name": "trial", "number": 100, "zh": "试验", "en": "Trial", "fields": [
            {"number": 16, "name": "month", "zh": "月次", "en": "Month", "type": "number",
             "min": 0, "max": 60}]}).expect(201)
    admin.create(reading(item="trial", month=6, systolic=None, diastolic=None))
    assert stats(admin, item="trial", group_by="month,year") == [
        {"month": 6, "year": "2024", "count": 1}]


def test_dates_times_booleans_and_labels(admin):
    admin.create_all([
        visit(time="2024-04-01", adverse_reaction=True, next_visit="2024-05-01"),
        visit(time="2024-03-31T16:30:00Z", adverse_reaction=False, next_visit="2024-06-01"),
        reading(time="2024-03-31T23:59:59+08:00")])
    assert stats(admin, group_by="quarter,item") == [
        {"quarter": "2024-Q1", "item": "bp_reading", "count": 1},
        {"quarter": "2024-Q2", "item": "hypertension_followup", "count": 2}]
    assert stats(admin, item="hypertension_followup", group_by="method,grade,name", labels="zh",
                 measures="min(time), max(time), max(next_visit), avg(adverse_reaction)") == [
        {"method": "门诊", "grade": "1级高血压", "name": "王建国", "min(time)": "2024-04-01",
         "max(time)": "2024-04-01T00:30:00+08:00", "max(next_visit)": "2024-06-01",
         "avg(adverse_reaction)": Decimal("0.5")}]
    flags = [row["adverse_reaction"] for row in stats(admin, group_by="adverse_reaction")]
    assert json.dumps(flags) == "[false, true, null]"


def test_a_drug_listed_twice_counts_once(admin):
    admin.create(visit(medications=[{"name": "缬沙坦", "dose": dose} for dose in ["40mg", "80mg"]]))
    assert stats(admin, group_by="medications") == [{"medications": "缬沙坦", "count": 1}]


def test_a_covered_question_reads_no_record(admin):
    admin.create_all([visit(1), visit(2)])
    reply = admin.get("/v1/stats", hospital=HOSPITAL, group_by="month", measures="avg(systolic)",
                      explain=True).expect(200)
    assert reply["rows"] == [
        {"month": "2024-03", "item": "hypertension_followup", "avg(systolic)": 150}]
    assert (reply["plan"]["covered"], reply["plan"]["records_read"]) == (True, 0)


def test_too_many_groups_are_refused(admin):
    drugs = [{"name": f"药{n}"} for n in range(25)]
    admin.create_all([visit(n, symptoms=list("23456789"), medications=drugs) for n in range(501)])
    assert len(stats(admin, group_by="patient,medications")) == 501 * 25
    problem = admin.get("/v1/stats", group_by="patient,medications,symptoms").expect(413)
    assert "100000 groups" in problem["detail"]


@pytest.fixture(scope="module")
def loaded(start_module_server):
    server = start_module_server()
    server.client().create(visit())
    return server


@pytest.mark.parametrize("params", [
    {"group_by": "name"}, {"group_by": "birth_date"}, {"group_by": "id_number"},
    {"measures": "min(birth_date)"}, {"measures": "count(phone)"}, {"id_number": PATIENT}])
def test_an_analyst_may_not_name_what_identifies(loaded, params):
    loaded.client("analyst").get("/v1/stats", params=params).expect(403)


@pytest.mark.parametrize("params, said", [
    ({"group_by": "sistolic"}, "systolic"), ({"group_by": "extra"}, "extra"),
    ({"group_by": "hospital,,month"}, "group_by"), ({"measures": "avg(method)"}, "not a number"),
    ({"measures": "sum(time)"}, "not a number"), ({"measures": "avg()"}, "no such field"),
    *[({"measures": bad}, "no such measure")
      for bad in ["avg", "mode(age)", "p101(age)", "p1.25(age)", "p(age)", "(", "avg(age"]],
    ({"group_by": "day,month,year,quarter,sex,age,item,method,grade"}, "more than 8"),
    ({"measures": ",".join(f"p{n}(age)" for n in range(33))}, "more than 32"),
    ({"group_by": "grade", "item": "attachment"}, "pressures"), ({"groupby": "sex"}, "no such")])
def test_a_faulty_question_is_explained(loaded, params, said):
    reply = loaded.client().get("/v1/stats", params=params)
    reply.expect(400)
    assert said in reply.text


def test_daily_readings_show_an_analyst_no_birthday(admin, analyst):
    admin.create_all([{"item": "bp_reading", "id_number": "110199195603120016", "systolic": 130,
                       "hospital": "470100018", "time": f"2024-{day}"}
                      for day in ("03-11", "03-12", "03-31", "04-01")])
    for client, birthday in (admin, "2024-03-12"), (analyst, "2024-04-01"):
        rows = client.get("/v1/stats", group_by="age", measures="min(time)").expect(200)["rows"]
        assert [(row["age"], row["min(time)"][:10]) for row in rows] == [
            (67, "2024-03-11"), (68, birthday)]
