"""The room that is reserved for revoking, restricting and auditing on a full disk."""
import errno

import pytest

from support import (HOSPITAL, OTHER_HOSPITAL, Program, Server, csv_of, id_number, visit, visits,
                     wait_until)
from support.disk import UNLIMITED, Disk
from support.importing import exported, finished, import_rows
from test_jobs import settled
from test_ledger import act, back_up, make_token, restore, revoke, works
from test_staff import attempt, person


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path / "disk")


@pytest.fixture
def node(disk, tmp_path):
    """One process, as only one can use a Disk."""
    server = Server(disk.data, tmp_path / "log", ("--shards", 2, "--no-balancer"), disk.env)
    yield server.start()
    server.close()


def fill(disk, admin):
    """Uses up the room that the journal had in hand too."""
    disk.control.room_bytes = 0
    for size in (1000, 30, 1):
        for turn in range(100):
            records = [visit(5000 + size * turn + n, f"{2010 + size % 7}-01-01")
                       for n in range(size)]
            if b"storage" in admin.post("/v1/records/batch", records).body:
                break
        else:
            pytest.fail("writes were never refused")


def reads_in(data):
    return Program(data)("audit", "--action", "read", "--patient", id_number(0), "--json").stdout \
        .count("/v1/patients/")


def test_health_follows_the_room_without_a_write(node, disk):
    def health():
        return node.connect(None).get("/healthz").status

    assert health() == 200
    disk.control.shown_bytes = 0
    assert health() == 503
    disk.control.shown_bytes = UNLIMITED
    fill(disk, node.client())
    assert health() == 503
    node.restart()
    wait_until(lambda: health() == 503)
    disk.control.room_bytes = UNLIMITED
    wait_until(lambda: health() == 200)
    assert (disk.data / "journal/reserve").exists()
    node.client().create(visit())


def test_revoking_restricting_and_auditing_go_on(node, disk, tmp_path):
    admin = node.client()
    admin.create_all([visit(n, systolic=120 + n) for n in range(4)])
    tokens = [make_token(admin) for _ in range(3)]
    backup = back_up(node, tmp_path / "backups/by-hand")
    fill(disk, admin)
    for number, end in enumerate([node.stop, node.kill]):
        revoke(admin, tokens[number])
        act(admin, "restrict", number + 1)
        admin.post("/v1/records", visit(3, "2024-06-01")).expect(507)
        end()
        node.start()
    revoke(admin, tokens[2])
    assert not any(works(node, token) for token in tokens)
    assert "ledger_behind" not in admin.get("/v1/alerts").text
    for _ in range(20):
        admin.history(id_number(0))
    node.stop()

    image = disk.cut_power(tmp_path / "image") / "data"
    counts = restore(backup, tmp_path / "restored", "--ledger", image, "--json").json
    assert (counts["revoked"], counts["restricted"]) == (3, 2)
    assert Program(image)("token", "list", "--json").stdout.count('"revoked"') == 3
    assert reads_in(image) == 20
    Program(image)("check")


def test_sign_ins_cannot_use_the_room_that_a_disabling_needs(node, disk):
    admin = node.client()
    admin.create_all(visits(1000, 1000))
    username, _ = person(node)
    fill(disk, admin)
    attempt(node, username).expect(201)
    for _ in range(210):
        admin.get("/v1/records", limit=1000, fields="systolic").expect(200)
        admin.get("/v1/audit", limit=1, action="lost").expect(200)  # stores those that wait
    assert any(attempt(node, username).status == 507 for _ in range(60))
    admin.delete(f"/v1/users/{username}").expect(200)


@pytest.mark.parametrize("pages", [230, 300])
def test_reads_cannot_use_the_room_that_a_revocation_needs(node, disk, pages):
    """Each page's entry names 1,000 patients in 16 kB. The whole reserve holds some 260."""
    admin = node.client()
    admin.create_all(visits(1000, 1000))
    token = make_token(admin)
    fill(disk, admin)
    for page in range(pages):
        admin.get("/v1/records", limit=1000, fields="systolic").expect(200)
        if page % 10 == 0:
            admin.get("/v1/audit", limit=1, action="lost").expect(200)  # stores those that wait
    revoke(admin, token)
    node.stop()
    disk.control.room_bytes = UNLIMITED
    node.start()
    entries = admin.rows("/v1/audit", "entries", action="read")
    stored = sum(entry["records"] == 1000 for entry in entries)
    lost = sum(entry["requests"] for entry in admin.rows("/v1/audit", "entries", action="lost"))
    assert (stored, lost) == (pages, 0) if pages < 260 else pages <= stored + lost <= pages * 1.1
    assert not works(node, token)


def test_an_import_whose_end_is_not_recorded_does_not_say_that_it_is_done(node, disk):
    """Each import meets a failed write one step later than the last did. Which write records the
    end depends on how commits fall into groups, so the steps may have to be walked again."""
    details = []
    for number in range(96):
        admin = node.client()
        # Imports that resume after the last kill would meet the failure in this one's place.
        settled(admin)
        held = admin.post("/v1/imports", body=csv_of([visit(number)]), hold=True).expect(201)
        disk.fail("write", 1 + number % 12, errno.EIO)
        started = admin.post(f"/v1/imports/{held['import']}/run")
        if started.status == 202:
            details.append(finished(admin, started).get("error", {}).get("detail", ""))
        disk.mend()
        node.kill()
        node.start()
        if any("end could not be recorded" in detail for detail in details):
            return
    pytest.fail(f"no import said that its end was not recorded: {details}")


def test_a_join_that_ran_out_of_room_is_finished_once_there_is_some(node, disk):
    admin, both = node.client(), visits(6000, patients=600)
    import_rows(admin, both + [row | {"hospital": OTHER_HOSPITAL} for row in both])
    disk.control.room_bytes = 0
    refusal = admin.post(f"/v1/hospitals/{OTHER_HOSPITAL}/join", {"into": HOSPITAL}).expect(507)
    assert "It has begun" in refusal["hint"]
    disk.control.room_bytes = UNLIMITED
    node.restart()
    wait_until(lambda: [job["state"] for job in admin.get("/v1/jobs").json["jobs"][:2]]
               == ["done", "failed"])
    assert len(exported(admin, fields="hospital")) == 6000
