"""Makes tests/frozen/format-1-roster.backup with $SUIFANG, which must be release 1.0.0.

That release asked nobody before it stored an enrolment, and shared a history for one follow-up.
"""
import tempfile
from pathlib import Path

from support import HOSPITAL, OTHER_HOSPITAL, Program, Server, id_number, visit
from support.frozen import ARCHIVE, PASSPHRASE

BACKUP = ARCHIVE.with_name("format-1-roster.backup")
TAKEN, DISPUTED, VISITED, OWN = map(id_number, range(4))
ENROLMENTS = [{"item": "care_event", "event": "enrolled", "id_number": patient,
               "hospital": HOSPITAL, "time": "2024-04-01"} for patient in (TAKEN, DISPUTED, OWN)]


def make(server, suifang):
    admin = server.client()
    events = admin.get("/v1/datasets/care_event/file").expect(200)
    events["fields"].append({"number": 100, "name": "group", "zh": "组", "en": "Group",
                             "type": "number", "min": 1, "max": 99})
    events["code_tables"]["care_events"].append({"code": "reminded", "zh": "提醒", "en": "reminded"})
    admin.put("/v1/datasets/care_event", events).expect(200, 201)
    admin.create_all([*ENROLMENTS, {**ENROLMENTS[2], "event": "reminded", "group": 7},
                      visit(VISITED, "2024-01-10"),
                      *(visit(patient, hospital=OTHER_HOSPITAL)
                        for patient in (TAKEN, DISPUTED, VISITED))])
    suifang("backup", BACKUP, env=PASSPHRASE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        running = Server(Path(scratch) / "store", Path(scratch) / "log", ["--shards", "2"]).start()
        try:
            make(running, Program(running.data))
        finally:
            running.close()
