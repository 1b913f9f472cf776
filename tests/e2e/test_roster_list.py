"""The list of a hospital's patients, and keeping those who have no doctor."""
import io
import zipfile

import pytest
from support import HOSPITAL, OTHER_HOSPITAL, id_number, visit

ROSTER = "/v1/reports/roster"


def test_the_roster_lists_whom_a_hospital_or_a_doctor_manages(server, suifang):
    admin, clinic = server.client("admin"), server.client("clinic", hospital=HOSPITAL)
    people = [id_number(serial) for serial in range(6)]

    def record(serial, event, hospital=HOSPITAL, time="2024-01-10", **fields):
        admin.create({"item": "care_event", "id_number": people[serial], "hospital": hospital,
                      "time": time, "event": event, **fields})

    def listed(path=ROSTER, client=clinic, **params):
        entries = client.rows(path, "patients", limit=2, **params)
        return sorted(people.index(entry["id_number"]) for entry in entries)

    record(0, "enrolled", doctor="陈静")
    record(1, "enrolled", doctor="李明")
    record(2, "enrolled")
    admin.create(visit(people[3], "2024-01-10", hospital=HOSPITAL))
    record(4, "enrolled", doctor="陈静")
    record(4, "lost", time="2024-06-01")
    record(5, "enrolled", OTHER_HOSPITAL, doctor="陈静")

    for path in ROSTER, "/v1/reports/overdue":
        assert listed(path) == listed(path, admin, hospital=HOSPITAL) == [0, 1, 2, 3]
        assert listed(path, doctor="陈静") == [0]
        assert listed(path, unassigned="true") == [2, 3]
        assert listed(path, doctor="陈静", unassigned="true") == [0, 2, 3]
    assert listed(client=admin, doctor="陈静", as_of="2024-05-31") == [0, 4, 5]
    cursor = clinic.get(ROSTER, limit=1).expect(200)["next"]
    clinic.get(ROSTER, cursor=cursor, unassigned="true").expect(400)

    with zipfile.ZipFile(io.BytesIO(clinic.get(ROSTER, format="xlsx").body)) as workbook:
        text = "".join(workbook.read(name).decode() for name in workbook.namelist())
    assert [person in text for person in people] == [True] * 4 + [False] * 2
    printed = suifang("report", "roster", "--doctor", "李明", "--unassigned").stdout
    assert "3 of 3 patients" in printed and "陈静" not in printed


@pytest.mark.parametrize("time", ["2024-06-01", "2024-06-01T10:00:00"])
def test_events_of_one_time_count_in_the_order_of_their_arrival(server, time):
    clinic, person = server.client("clinic", hospital=HOSPITAL), id_number(0)
    for event, doctor, listed in [("lost", None, []), ("enrolled", "陈静", ["陈静"]),
                                  ("assigned", "李明", ["李明"]), ("declined", None, [])]:
        clinic.create({"item": "care_event", "id_number": person, "hospital": HOSPITAL,
                       "time": time, "event": event, "doctor": doctor})
        assert [entry["doctor"] for entry in clinic.rows(ROSTER, "patients")] == listed, event
