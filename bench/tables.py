"""The table that each peer keeps the visits in, with the two indexes that suifang has built in."""
from typing import Sequence

TABLE = "hypertension_followup"
UNIQUE_KEY = f"CREATE UNIQUE INDEX visit_key ON {TABLE} (id_number, time, hospital);"
COVERED = "systolic, diastolic"
# The narrowest type that holds each column; any other is text.
TYPES = {
    "timestamp": "time",
    "date": "next_visit",
    "integer": "hospital",
    "smallint": "method systolic diastolic heart_rate cigarettes exercise_times salt "
                "exercise_minutes mental compliance adherence classification",
    "real": "weight target_weight bmi alcohol",
    "boolean": "adverse_reaction",
}
TYPE_OF = {column: kind for kind, columns in TYPES.items() for column in columns.split()}


def create_table(columns: Sequence[str]) -> str:
    typed = ", ".join(f"{column} {TYPE_OF.get(column, 'text')}" for column in columns)
    return f"CREATE TABLE {TABLE} ({typed});"


def hospital_index(ending: str) -> str:
    """Each peer has its own way, or none, to make an index cover more columns."""
    return f"CREATE INDEX by_hospital ON {TABLE} (hospital, time{ending});"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
