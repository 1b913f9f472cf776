"""The same statements on the server and on plain SQLite tables give the same rows."""
from random import Random

import pytest

from support import HOSPITAL
from support.reference import HOSPITALS, Reference

VISITS = "hypertension_followup"
INDEXES = [f"CREATE INDEX a ON {VISITS}(systolic DESC) INCLUDE (weight)",
           f"CREATE GLOBAL INDEX b ON {VISITS}(method, weight)",
           f"CREATE LOCAL INDEX c ON {VISITS}(next_visit)",
           f"CREATE INDEX d ON {VISITS}(id_number) INCLUDE (name, time)",
           f"CREATE INDEX e ON {VISITS}(doctor)",
           f"UPDATE STATISTICS {VISITS}"]
# Among each column's values are some that the filters would read otherwise than SQL does.
TIMES = ["2023-03-31", "2023-04-01", "2023-04", "2023", "2023-04-01 00:30:00", "2023-04-01T00:30",
         "2023-03-31 23:59:00", "2023-02-30", "2023-4-1", "2023-13", "20230401", "0001", "x", 2023]
VALUES = {
    "systolic": [140, 140.0, 139.5, "140", "１４０", 0, -1, 1e300, "high"],
    "weight": [70, 70.1, 70.05, 70.30000000000001, "70.1", 0],
    "heart_rate": [60, 65, 70], "age": [64, 65, 80.5], "version": [1, 2],
    "time": TIMES, "next_visit": TIMES, "birth_date": ["1950", "1932-01-01", "1960-06"],
    "hospital": [*HOSPITALS, int(HOSPITAL), f" {HOSPITAL}", "nowhere", ""],
    "method": ["1", "2", 3, "门诊", "9", "1,2"], "sex": ["1", "男"],
    "adverse_reaction": [0, 1, 2, "true", "1", 1.0],
    "doctor": ["Dr Wu", "dr wu", "陈医生", "Wu, Li", "无", " "],
    "name": ["王建国", "Anna Li", "ANNA LI", "annali", "阿依古丽•买买提", "阿依古丽·买买提", "="],
    "symptoms": ['["2"]', "2"], "item": [VISITS, "bp_reading"],
}
PATTERNS = {"name": ["%建%", "王_国", "anna%", "%丽·买%", "%"], "doctor": ["%医生", "DR%"],
            "time": ["2023-03%", "2023-0_-01%", "202%", "%-01", "2023%"], "hospital": ["%018"]}
SORTED = ["systolic", "weight", "time", "next_visit", "hospital", "method", "doctor", "name", "age",
          "patient", "id", "adverse_reaction"]
WHOLE = [
    f"""SELECT hospital, strftime('%Y-%m', time), count(*), count(DISTINCT patient), avg(systolic),
        sum(weight), max(time) FROM {VISITS} GROUP BY 1, 2""",
    f"SELECT patient, count(*), min(systolic) FROM {VISITS} GROUP BY patient",
    "SELECT sex, count(*) FROM patients GROUP BY sex",
    f"""SELECT v.method, count(*), count(r.id) FROM {VISITS} v LEFT JOIN bp_reading r
        USING (patient) GROUP BY 1""",
    f"""SELECT r.hospital, count(*), max(v.systolic) FROM {VISITS} v LEFT JOIN bp_reading r
        USING (patient) GROUP BY 1""",
    *(f"""SELECT {side}.hospital, count(*), sum(r.systolic) FROM {VISITS} v {kind} JOIN bp_reading r
          ON r.patient = v.patient GROUP BY 1""" for side in "vr" for kind in ("RIGHT", "FULL")),
    f"""SELECT hospital, count(*) FROM {VISITS} WHERE systolic = 150 OR time > '2023-06-01'
        GROUP BY 1""",
    f"""SELECT method, count(*) FROM {VISITS}
        WHERE patient IN (SELECT patient FROM bp_reading) GROUP BY 1""",
    f"SELECT DISTINCT patient FROM {VISITS} WHERE systolic > 170",
    f"""SELECT id, systolic - lag(systolic) OVER (PARTITION BY patient ORDER BY time),
        rank() OVER (ORDER BY weight DESC) FROM {VISITS}""",
    f"SELECT p.name, p.sex, v.time FROM patients p JOIN {VISITS} v USING (patient)",
    f"SELECT p.birth_date, v.id FROM {VISITS} v CROSS JOIN patients p USING (id_number) "
    "WHERE systolic > 178",
    f"SELECT p.patient, v.id FROM patients p CROSS JOIN {VISITS} v ON v.id_number = p.id_number",
    f"""SELECT v.id, r.id FROM {VISITS} v LEFT JOIN bp_reading r
        ON r.patient = v.patient AND r.time > v.time AND r.systolic > v.systolic""",
    f"""SELECT v.id, r.id FROM {VISITS} v FULL JOIN bp_reading r
        ON r.patient = v.patient AND date(r.time) = date(v.time)""",
    f"""SELECT id FROM {VISITS} v
        WHERE time = (SELECT time FROM {VISITS} WHERE patient = v.patient ORDER BY time DESC
                      LIMIT 1)""",
    f"SELECT id FROM {VISITS} WHERE patient IN (SELECT patient FROM bp_reading WHERE age > 80)",
    f"SELECT id FROM {VISITS} WHERE (method, heart_rate) IN (VALUES ('1', 60), ('2', 61))",
    f"SELECT id FROM {VISITS} WHERE (systolic, diastolic) > (180, 90)",
    f"SELECT id FROM {VISITS} WHERE doctor = 'DR WU' COLLATE NOCASE",
    f"SELECT id FROM {VISITS} WHERE hospital = CAST('0{HOSPITAL}' AS INTEGER)",
    "SELECT name, id_number FROM patients WHERE name = 'Anna Li' OR name LIKE '%建%'",
    f"SELECT s.value, count(*) FROM {VISITS}, json_each(symptoms) s GROUP BY 1",
    f"SELECT medications ->> '$[0].name', count(*) FROM {VISITS} GROUP BY 1",
    f"""SELECT count(*) FROM (SELECT id FROM {VISITS} UNION ALL SELECT id FROM bp_reading
                              LIMIT 2000 OFFSET 10)""",
]


def condition(random, values, params):
    def value():
        params.append(random.choice(values[column] + [None] * (random.random() < 0.1)))
        return "?"

    column = random.choice(list(values))
    kind = random.random()
    if kind < 0.1:
        return f"{column} IS {random.choice(['', 'NOT'])} NULL"
    if kind < 0.25:
        return f"{column} IN ({value()}, {value()}, {value()})"
    if kind < 0.35:
        return f"{column} BETWEEN {value()} AND {value()}"
    if kind < 0.5 and column in PATTERNS:
        return f"{column} LIKE '{random.choice(PATTERNS[column])}'"
    return f"{column} {random.choice(['=', '=', '=', '<', '<=', '>', '>=', '!=', 'IS'])} {value()}"


def grouped_query(random, where):
    columns = random.sample([*SORTED, "symptoms", "item", "version"], random.randint(1, 3))
    terms = [column + random.choice(["", " DESC"]) for column in columns]
    measures = random.choice(["count(*)", "count(*), avg(weight), min(time), max(id)",
                              "count(DISTINCT patient), min(doctor), max(method), sum(age)"])
    return (f"SELECT {', '.join(columns)}, {measures} FROM {VISITS} WHERE {where} "
            f"GROUP BY {', '.join(columns)} ORDER BY {', '.join(terms)}")


def random_query(random, values):
    """Returns a statement, its parameters, and whether it settles the order of its rows."""
    params = []
    conditions = [condition(random, values, params) for _ in range(random.choice([0, 1, 1, 1, 2]))]
    where = random.choice([" AND ", " AND ", " OR "]).join(conditions) or "1"
    kind = random.random()
    if kind < 0.25:
        return grouped_query(random, where), params, True
    if kind < 0.6:
        return f"SELECT id, {', '.join(VALUES)} FROM {VISITS} WHERE {where}", params, False
    columns = random.sample(SORTED, random.randint(1, 2))
    terms = [column + random.choice(["", " DESC", " DESC", " NULLS LAST"]) for column in columns]
    limit = f"LIMIT {random.choice([1, 50, -1])} OFFSET {random.choice([0, 7])}"
    return (f"SELECT {', '.join(columns)} FROM {VISITS} WHERE {where} "
            f"ORDER BY {', '.join(terms)} {limit}", params, True)


def compare(client, tables, sql, params=(), is_ordered=False):
    def comparable(rows):
        rows = [[round(float(value), 6) if isinstance(value, (int, float)) else value
                 for value in row] for row in rows]
        return rows if is_ordered else sorted(rows, key=repr)

    reply = client.post("/v1/sql", {"sql": sql, "params": params})
    assert reply.status == 200, (sql, params, reply.text)
    assert comparable(reply.json["rows"]) == comparable(tables.execute(sql, params)), (sql, params)


@pytest.mark.parametrize("indexes", [[], INDEXES], ids=["plain", "indexed"])
def test_rows_match_plain_tables(admin, clinic, indexes):
    random = Random(len(indexes))
    reference = Reference(admin, random, 500)
    reference.change_some(10)
    for statement in indexes:
        admin.post("/v1/sql", {"sql": statement}).expect(200)
    reference.change_some(10)
    samples = [(record, stored) for record, stored in reference.stored
               if record["item"] == VISITS][:4]
    values = {**VALUES,
              "id_number": [record["id_number"] for record, _ in samples] + ["1101", 7],
              "patient": [stored["patient"] for _, stored in samples]
              + [samples[0][1]["patient"].upper(), "zz"],
              "id": [stored["id"] for _, stored in samples]}
    for client, hospital, count in [(admin, None, 250), (clinic, HOSPITAL, 80)]:
        tables = reference.tables(hospital)
        for sql in WHOLE:
            compare(client, tables, sql)
        for _ in range(count):
            compare(client, tables, *random_query(random, values))
