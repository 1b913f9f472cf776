"""Random records, stored both in a server and in plain SQLite tables to compare answers with."""
import json
import sqlite3
from datetime import date, datetime, timedelta, timezone

from .records import HOSPITAL, OTHER_HOSPITAL, id_number

HOSPITALS = [HOSPITAL, OTHER_HOSPITAL, "470100034"]
NAMES = ["王建国", "李建", "张秀英", "Anna Li", "ANNA LI", "阿依古丽·买买提", None]
DRUGS = ["氨氯地平", "缬沙坦", "氢氯噻嗪"]
ZONE = timezone(timedelta(hours=8))
COMMON = """id TEXT, patient TEXT, version INTEGER, id_number TEXT, name TEXT, birth_date TEXT,
            sex TEXT, hospital TEXT, item TEXT, time TEXT, age INTEGER, systolic INTEGER,
            diastolic INTEGER, heart_rate INTEGER"""
TABLES = f"""
    CREATE TABLE hypertension_followup ({COMMON}, method TEXT, symptoms TEXT, weight REAL,
        adverse_reaction INTEGER, medications TEXT, next_visit TEXT, doctor TEXT);
    CREATE TABLE bp_reading ({COMMON});
    CREATE VIEW records AS
        SELECT * FROM hypertension_followup
        UNION ALL SELECT *, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM bp_reading;
    CREATE VIEW patients AS SELECT DISTINCT patient, id_number, name, birth_date, sex FROM records;
"""


def sometimes(random, value):
    return value if random.random() < 0.8 else None


def measurements(random, item, day):
    values = {"systolic": random.randint(112, 185), "diastolic": random.randint(70, 111),
              "heart_rate": sometimes(random, random.randint(60, 70))}
    if item == "bp_reading":
        return values
    if random.random() < 0.1:
        values.update(systolic=None, diastolic=None)
    return {**values,
            "method": sometimes(random, random.choice("123")),
            "symptoms": sometimes(random, sorted(random.sample("2345", random.randint(1, 3)))),
            "weight": sometimes(random, random.randint(695, 712) / 10),
            "adverse_reaction": sometimes(random, random.random() < 0.3),
            "medications": sometimes(random, [{"name": name} for name in
                                              random.sample(DRUGS, random.randint(1, 2))]),
            "next_visit": sometimes(random, str(day + timedelta(random.randint(1, 90)))),
            "doctor": sometimes(random, random.choice(["陈医生", "Dr Wu", "dr wu", "Wu, Li"]))}


def random_record(random, people, taken):
    """Times cluster about local midnight at the ends of months, where a zone would shift a day."""
    while True:
        person = random.choice(people)
        day = date(random.randint(2022, 2024), random.randint(1, 12), 1)
        day -= timedelta(random.choice([0, 1, 12]))
        moment = datetime(day.year, day.month, day.day, tzinfo=ZONE)
        moment += timedelta(minutes=random.choice([0, 0, 0, 30, 470, 1439]))
        if (person["id_number"], moment) not in taken:
            break
    taken.add((person["id_number"], moment))
    item = random.choice(["hypertension_followup"] * 3 + ["bp_reading"])
    is_bare = not moment.hour + moment.minute and random.random() < 0.7
    return {**person, "item": item, "hospital": random.choice(HOSPITALS),
            "time": str(day) if is_bare else moment.astimezone(timezone.utc).isoformat(),
            **measurements(random, item, day)}


def local_time(record):
    if len(record["time"]) == 10:
        return record["time"]
    moment = datetime.fromisoformat(record["time"]).astimezone(ZONE)
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def as_row(record, stored, age_by_month):
    number, time = record["id_number"], local_time(record)
    born = f"{number[6:10]}-{number[10:12]}-{number[12:14]}"
    age_day = f"{time[5:7]}-01" if age_by_month else time[5:10]
    lists = {name: json.dumps(value, ensure_ascii=False, separators=(",", ":"))
             for name, value in record.items() if isinstance(value, list)}
    return {**record, **lists, "time": time, "birth_date": born, "sex": "21"[int(number[16]) % 2],
            "age": int(time[:4]) - int(born[:4]) - (age_day < born[5:]),
            **{name: stored[name] for name in ("id", "patient", "version")}}


def present(record):
    return {name: value for name, value in record.items() if value is not None}


class Reference:
    def __init__(self, admin, random, count=900):
        self.admin = admin
        self.random = random
        self.people = [{"id_number": id_number(n, date(1932, 1, 1) + timedelta(n * 397)),
                        "name": random.choice(NAMES)} for n in range(60)]
        taken = set()
        records = [random_record(random, self.people, taken) for _ in range(count)]
        results = admin.create_all([present(record) for record in records])
        self.stored = list(zip(records, results))

    def change_some(self, count=40):
        """Voids `count` records, and corrects as many."""
        for _ in range(count):
            _, stored = self.stored.pop(self.random.randrange(len(self.stored)))
            self.admin.delete(f"/v1/records/{stored['id']}", reason="test",
                              headers={"If-Match": f'"{stored["version"]}"'}).expect(200, 204)
        for at in self.random.sample(range(len(self.stored)), count):
            record, stored = self.stored[at]
            day = date.fromisoformat(local_time(record)[:10])
            record = {**record, **measurements(self.random, record["item"], day)}
            reply = self.admin.post("/v1/records", present(record), on_conflict="correct")
            if reply.expect(200)["status"] == "corrected":
                self.stored[at] = record, reply.json

    def tables(self, hospital=None, age_by_month=False):
        """A SQLite connection that holds the current records, of one hospital or of all."""
        connection = sqlite3.connect(":memory:")
        connection.executescript(TABLES)
        for record, stored in self.stored:
            if hospital in (None, record["hospital"]):
                row = as_row(record, stored, age_by_month)
                connection.execute(f"INSERT INTO {record['item']} ({', '.join(row)}) "
                                   f"VALUES ({', '.join('?' * len(row))})", list(row.values()))
        return connection
