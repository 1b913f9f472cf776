"""Synthetic patients and records. Area code 110199 is not in use, so no number is anyone's."""
import csv
import io
from datetime import date, timedelta

PATIENT = "110199195603120016"
HOSPITAL = "470100018"
OTHER_HOSPITAL = "470100026"


def id_number(index, born=None):
    """A valid resident ID number, different for each index. `born` is a date or its ISO text."""
    born = date.fromisoformat(str(born)) if born else date(1940, 1, 1) + timedelta(index // 99)
    # No serial ends in 00, so that no number looks like one that a spreadsheet has rounded.
    digits = f"110199{born:%Y%m%d}{index % 99 + 101:03}"
    total = sum(int(digit) * 2 ** (17 - place) for place, digit in enumerate(digits))
    return digits + "10X98765432"[total % 11]


def _record(defaults, patient, fields):
    number = id_number(patient) if isinstance(patient, int) else patient
    record = {"id_number": number, "hospital": HOSPITAL, **defaults, **fields}
    return {name: value for name, value in record.items() if value is not None}


def visit(patient=PATIENT, time="2024-03-05", **fields):
    """A valid follow-up of an ID number or an index. A field set to None is left out."""
    return _record({"name": "王建国", "time": str(time), "method": "1", "systolic": 150,
                    "diastolic": 95}, patient, fields)


def reading(patient=PATIENT, time="2024-03-05T07:30:00+08:00", **fields):
    """A valid home reading."""
    return _record({"item": "bp_reading", "time": str(time), "systolic": 138, "diastolic": 88},
                   patient, fields)


def visits(count, patients=1, **fields):
    """`count` different visits, oldest first, by patients 0 to `patients` - 1 once a day each."""
    return [visit(n % patients, date(2015, 1, 1) + timedelta(n // patients),
                  **{"systolic": 110 + n % 61, "diastolic": 60 + n % 41, **fields})
            for n in range(count)]


def csv_of(records):
    """Flat records as CSV text, headed by their field names."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for record in records for name in record}))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()
