"""Makes tests/frozen/format-1-joins.backup with $SUIFANG, which must be release 1.0.0.

That release re-keyed a joined hospital's records. The backup has one such join that was finished,
and whose records were changed afterwards, and one that stopped part of the way.
"""
import tempfile
from pathlib import Path
from urllib.parse import quote

from support import HOSPITAL, OTHER_HOSPITAL, Program, Server, id_number, reading, visit
from support.frozen import ARCHIVE, PASSPHRASE
from support.importing import amend

BACKUP = ARCHIVE.with_name("format-1-joins.backup")
FINISHED, STOPPED = "城关医院", "东关卫生室"
PLAIN, TWIN, VOIDED, REDATED, MERGED, BOTH, SURVIVOR, LATER, CROWDED = map(id_number, range(9))
SENT = [visit(patient, hospital=FINISHED, systolic=140 + n)
        for n, patient in enumerate([PLAIN, TWIN, VOIDED, REDATED, MERGED, BOTH, LATER])]
SENT_AS_STOPPED = [visit(n, hospital=STOPPED) for n in range(100, 140)]


def make(server, suifang):
    admin = server.client()
    admin.create_all(SENT + [SENT[1] | {"hospital": HOSPITAL}, visit(SURVIVOR, "2024-01-01")])
    suifang("hospital", "join", FINISHED, HOSPITAL)
    amend(admin, admin.history(VOIDED)[0]).expect(200)
    for patient, sent in ((REDATED, SENT[3]), (BOTH, SENT[5])):
        amend(admin, admin.history(patient)[0], sent | {"time": "2024-04-01"}).expect(200)
    for patient in (MERGED, BOTH):
        admin.post(f"/v1/patients/{patient}/merge", {"into": SURVIVOR}, reason="one").expect(200)

    # The join stops where it finds no room for one more record of that time.
    admin.create_all([reading(CROWDED, hospital=OTHER_HOSPITAL, systolic=120 + n // 16,
                              diastolic=70 + n % 16) for n in range(256)])
    admin.create_all(SENT_AS_STOPPED + [reading(CROWDED, hospital=STOPPED, systolic=180)])
    admin.post(f"/v1/hospitals/{quote(STOPPED)}/join", {"into": OTHER_HOSPITAL}).expect(409)
    moved = sum(row["hospital"] == OTHER_HOSPITAL
                for row in admin.rows("/v1/records", item="hypertension_followup"))
    assert 0 < moved < len(SENT_AS_STOPPED), "it stopped too soon or too late; run this again"
    suifang("backup", BACKUP, env=PASSPHRASE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        running = Server(Path(scratch) / "store", Path(scratch) / "log", ["--shards", "2"]).start()
        try:
            make(running, Program(running.data))
        finally:
            running.close()
