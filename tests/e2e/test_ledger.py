"""A restore undoes no revocation, erasure or restriction."""
import json
import random
import shutil
import tarfile

import pytest

from support import PATIENT, Program, Server, id_number, reading, visit, wait_until
from support.disk import Disk, copy_store, sample
from support.frozen import ARCHIVE, MACHINE, PASSPHRASE
from support.traces import holders, traces_of

SECRET = {"SUIFANG_PASSPHRASE": "correct horse battery staple"}
ACTS = {"erase": ("DELETE", ""), "unerase": ("DELETE", "/erasure"), "unmerge": ("DELETE", "/merge"),
        "restrict": ("PUT", "/restriction"), "unrestrict": ("DELETE", "/restriction"),
        "merge": ("POST", "/merge")}


def attempt(admin, action, patient, into=None):
    method, path = ACTS[action]
    body = None if into is None else {"into": id_number(into)}
    return admin.request(method, f"/v1/patients/{id_number(patient)}{path}", body, reason="asked")


def act(*arguments):
    attempt(*arguments).expect(200)


def own_visit(patient):
    """Its pressure tells whose it is, whoever that is merged into."""
    return visit(patient, f"2024-03-{patient % 28 + 1:02}", systolic=120 + patient)


def shown(admin):
    return sorted(row["systolic"] - 120 for row in admin.rows("/v1/records"))


def make_token(admin):
    return admin.post("/v1/tokens", {"role": "analyst"}).expect(201)


def revoke(admin, token):
    admin.delete(f"/v1/tokens/{token['id']}").expect(200)


def works(server, token):
    return server.connect(token["token"]).get("/v1/tokens/self").status == 200


def schedule(folder):
    return "--shards", 2, "--backup-dir", folder


def back_up(server, path):
    path.parent.mkdir(exist_ok=True)
    reply = server.client().post("/v1/backup", {"passphrase": SECRET["SUIFANG_PASSPHRASE"]})
    assert reply.status == 200
    path.write_bytes(reply.body)
    return path


def restore(backup, data, *options, **settings):
    return Program(data)("restore", backup, *options, **{"env": SECRET, **settings})


def test_what_was_done_after_the_backup_stays_done(start_server, tmp_path):
    """In a cluster the nodes share the backup folder, and the restored store founds another."""
    server = start_server(*schedule(tmp_path / "backups"), env=SECRET)
    admin = server.client()
    stored = admin.create_all([own_visit(n) for n in range(12)])
    kept, revoked = make_token(admin), make_token(admin)
    cuff = server.client("device", patient=id_number(1))
    for step in [("restrict", 3), ("merge", 8, 9), ("merge", 10, 11)]:
        act(admin, *step)
    backup = back_up(server, tmp_path / "backups/by-hand")

    revoke(admin, revoked)
    later = make_token(admin)
    admin.create_all([own_visit(n) for n in (20, 21, 22)])
    for step in [("erase", 1), ("restrict", 2), ("unrestrict", 3), ("erase", 4), ("unerase", 4),
                 ("erase", 20), ("restrict", 21),  # stored after the backup
                 ("merge", 5, 6), ("erase", 6), ("merge", 7, 22), ("restrict", 22),
                 ("unmerge", 8), ("erase", 9), ("unmerge", 10), ("restrict", 10)]:
        act(admin, *step)
    assert shown(admin) == [0, 3, 8, 11]
    erased = admin.get("/v1/withheld", state="erased").json
    server.kill()

    result = restore(backup, tmp_path / "restored", "--json")
    assert result.stderr == "" and result.json["ledger"] >= result.json["made"]
    assert [result.json[count] for count in ("revoked", "suspended", "erased", "restricted")] \
        == [2, 0, 6, 5]
    restored = start_server(data=tmp_path / "restored")
    admin = restored.client()
    assert shown(admin) == [0, 3, 8, 11]
    assert admin.get("/v1/withheld", state="erased").json == erased
    assert [works(restored, token) for token in (kept, revoked, later)] == [True, False, False]
    restored.connect(cuff.token).post("/v1/records", reading(1)).expect(401)
    assert admin.get("/v1/tokens/self").json["id"] > later["id"]
    for patient in (1, 2, 5, 6, 7, 9, 10, 20, 21, 22):
        admin.post("/v1/records", own_visit(patient)).expect(422)
    admin.create(own_visit(4))
    for patient in (2, 7, 10, 21):
        act(admin, "unrestrict", patient)
    assert shown(admin) == [0, 2, 3, 4, 7, 8, 10, 11]
    assert [entry["patients"] for entry in
            admin.rows("/v1/audit", "entries", action="erase", patient=id_number(1))] \
        == [[stored[1]["patient"]]]
    assert admin.post("/v1/check").json["problems"] == []


@pytest.mark.parametrize("seed", [1, 2])
def test_any_history_hides_the_same_records_after_a_restore(server, tmp_path, seed):
    chance, patients = random.Random(seed), range(24)
    admin = server.client()
    admin.create_all([own_visit(n) for n in patients])

    def wander(actions, steps):
        for action in chance.choices(actions, k=steps):
            one, other = chance.sample(patients, 2)
            attempt(admin, action, one, other if action == "merge" else None).expect(200, 404, 409)

    wander(["merge", "merge", "restrict"], 18)
    backup = back_up(server, tmp_path / "backups/by-hand")
    for _ in range(3):
        wander(["merge", "restrict", "unerase", *["unmerge", "unrestrict"] * 3], 25)
        wander(["erase"], 1)
    assert 0 < len(shown(admin)) < len(patients)
    restore(backup, tmp_path / "restored", "--ledger", server.data)
    rows = Program(tmp_path / "restored")("export", "--format", "ndjson").ndjson
    assert sorted(row["systolic"] - 120 for row in rows) == shown(admin)


class Lost:
    """A store that was backed up, revoked a token and erased a patient, and then died."""

    def __init__(self, folder):
        self.server = server = Server(folder / "data", folder / "log", ("--shards", 2)).start()
        admin = server.client()
        self.handle = admin.create_all([own_visit(0), own_visit(1)])[1]["patient"]
        self.traces = traces_of(server.data, self.handle)
        self.kept, self.revoked = make_token(admin), make_token(admin)
        self.ledger, = server.data.glob("*.ledger")
        self.stale = self.ledger.read_bytes()
        self.backup = back_up(server, folder / "backups/by-hand")
        revoke(admin, self.revoked)
        act(admin, "erase", 1)
        server.kill()
        server.close()

    def beside(self, folder, ledger):
        """A copy of the backup, beside a ledger with those bytes."""
        folder.mkdir(exist_ok=True)
        (folder / self.ledger.name).write_bytes(ledger)
        return shutil.copy(self.backup, folder)


@pytest.fixture(scope="module")
def lost(tmp_path_factory):
    return Lost(tmp_path_factory.mktemp("lost"))


def test_a_ledger_is_sealed_and_erases_down_to_the_bytes(lost, data):
    content = lost.ledger.read_bytes()
    assert lost.ledger.stat().st_mode & 0o777 == 0o600
    assert lost.handle.encode() not in content and b"asked" not in content
    assert "The ledger is dated 20" in restore(lost.backup, data, "--ledger", lost.ledger).stdout
    assert len(lost.traces) > 1 and not holders(data, lost.traces)


def test_with_no_ledger_tokens_wait_to_be_resumed(lost, suifang, data, start_server):
    result = restore(lost.backup, data, "--json")
    assert (result.json["ledger"], result.json["suspended"]) == (None, 3)
    assert "cannot know" in result.stderr and "token resume" in result.stderr
    server = start_server(data=data)
    admin = server.client()
    refusal = server.connect(lost.kept["token"]).get("/v1/records").expect(401)
    assert "suspended" in refusal["detail"]
    server.restart()
    assert ["suspended" in token for token in admin.get("/v1/tokens").json["tokens"]] \
        == [True, True, True, False]

    revoke(admin, lost.revoked)
    kept = lost.kept["id"]
    for ids, status in [([kept, lost.revoked["id"]], 409), ([kept, 99], 404), ([kept, kept], 422),
                        (["1"], 422), (None, 422), ([], 200)]:
        admin.post("/v1/tokens/resume", {"ids": ids}).expect(status)
    assert not works(server, lost.kept)
    assert suifang("token", "resume", kept).stdout == "Tokens resumed: 1.\n"
    assert works(server, lost.kept)
    assert [token["id"] for token in suifang("token", "resume", "--json").json["tokens"]] == [1]
    assert not works(server, lost.revoked)


def test_a_ledger_older_than_the_backup_vouches_for_nothing(lost, data, tmp_path):
    result = restore(lost.beside(tmp_path / "old", lost.stale), data, "--json")
    assert "older than the backup" in result.stderr and result.json["suspended"] == 3


def test_a_damaged_or_foreign_ledger_restores_nothing(lost, data, tmp_path):
    Program(tmp_path / "other")("shards")
    foreign, = (tmp_path / "other").glob("*.ledger")
    assert "another store's" in restore(lost.backup, data, "--ledger", foreign, status=1).stderr
    assert "has no ledger" in restore(lost.backup, data, "--ledger", foreign.parent,
                                      status=1).stderr
    whole = lost.ledger.read_bytes()
    for bad in [whole[:100], whole[:40] + bytes([whole[40] ^ 1]) + whole[41:], whole[:8]]:
        backup = lost.beside(tmp_path / "bad", bad)
        assert "damaged" in restore(backup, data, status=1).stderr
    assert not data.exists()
    counts = restore(backup, data, "--no-ledger", "--ledger", lost.ledger, "--json").json
    assert counts["erased"] == 1


def test_a_cut_during_a_restore_never_leaves_the_patient(lost, tmp_path):
    disk = Disk(tmp_path / "disk")
    restore(lost.backup, disk.data, "--ledger", lost.ledger, env=disk.env | SECRET)
    events = list(disk.events())
    syncs = [moment for moment, call in events if call[0] == "sync"]
    opened = next(moment for moment, call in events if call[::3] == ("remove", b"/data/restoring"))
    before = [moment for moment in syncs if moment < opened]
    outcomes = []
    for moment in [*sample(random.Random(1), before[len(before) // 2:], 5), syncs[len(before)]]:
        image = disk.cut_power(tmp_path / "image", moment) / "data"
        result = Program(image)("export", "--format", "ndjson", status=None)
        outcomes.append("did not finish" in result.stderr or
                        [row["systolic"] for row in result.ndjson])
        if len(outcomes) == 5:
            again = restore(lost.backup, image, "--ledger", lost.ledger, "--json")
            assert again.json["erased"] == 1
    assert outcomes == [True] * 5 + [[120]]


def test_a_second_restore_has_the_entries_of_both_stores(lost, tmp_path):
    """The first had no ledger, gave an id again, and then wrote to the folder that had one."""
    restore(lost.backup, tmp_path / "first")
    backup = lost.beside(tmp_path / "backups", lost.ledger.read_bytes())
    first = Server(tmp_path / "first", tmp_path / "log", schedule(tmp_path / "backups"), SECRET)
    try:
        admin = first.start().client()
        admin.post("/v1/tokens/resume", {"ids": [lost.revoked["id"]]}).expect(200)
        act(admin, "restrict", 0)
    finally:
        first.close()
    second = Program(tmp_path / "second")
    restore(backup, second.data)
    assert [("revoked" in token, "suspended" in token)
            for token in second("token", "list", "--json").json["tokens"]] \
        == [(False, True), (False, True), (True, False)]
    assert sorted(row["state"] for row in second("withheld", "--json").json["patients"]) \
        == ["erased", "restricted"]


def test_a_restored_stores_ledger_claims_no_more_than_it_was_told(lost, tmp_path):
    def restored(name, *options):
        result = restore(lost.backup, tmp_path / name, "--json", *options)
        Program(tmp_path / name)("token", "list")
        return result

    restored("blind")
    assert "patients are back" in restored("second", "--ledger", tmp_path / "blind").stderr
    told = restored("trial", "--ledger", lost.ledger).json["ledger"]
    assert restored("third", "--ledger", tmp_path / "trial").json["ledger"] == told


def test_a_token_is_not_taken_for_another_with_its_id(lost, tmp_path):
    one, other = Program(tmp_path / "one"), Program(tmp_path / "other")
    restore(lost.backup, one.data, "--ledger", lost.ledger)
    copy_store(one.data, other.data)
    made = [store("token", "create", "--role", "monitor", "--json").json for store in (one, other)]
    assert made[0]["id"] == made[1]["id"]
    one("backup", tmp_path / "later", env=SECRET)
    other("token", "revoke", made[1]["id"])
    counts = restore(tmp_path / "later", tmp_path / "third", "--ledger", other.data, "--json").json
    assert (counts["revoked"], counts["suspended"]) == (0, 1)


def test_a_command_keeps_the_backup_folder_current_with_no_server(lost, suifang, data, tmp_path):
    folder = tmp_path / "backups"
    server = Server(copy_store(lost.server.data, data), tmp_path / "log", schedule(folder), SECRET)
    server.start().close()
    suifang("token", "revoke", lost.kept["id"])
    Program(copy_store(data, tmp_path / "trial"))("erase", id_number(0), "--reason", "a trial")
    counts = restore(shutil.copy(lost.backup, folder), tmp_path / "restored", "--json").json
    assert (counts["revoked"], counts["erased"]) == (2, 1)


def test_a_copy_that_falls_behind_raises_an_alert_and_catches_up(start_server, tmp_path):
    def is_raised():
        alerts = admin.get("/v1/alerts").json["alerts"]
        return "ledger_behind" in [alert["name"] for alert in alerts]

    folder = tmp_path / "backups"
    server = start_server(*schedule(folder), "--alert-seconds", 1, env=SECRET)
    admin = server.client()
    token = make_token(admin)
    backup = back_up(server, tmp_path / "elsewhere/by-hand")
    assert not is_raised()
    folder.rename(tmp_path / "unplugged")
    revoke(admin, token)
    assert not works(server, token)
    wait_until(is_raised)
    (tmp_path / "unplugged").rename(folder)
    wait_until(lambda: not is_raised())
    assert restore(backup, tmp_path / "restored", "--ledger", folder, "--json").json["revoked"] == 1


def test_every_node_has_each_entry_before_it_is_answered(make_cluster, tmp_path):
    cluster = make_cluster(options=("--shards", 2), env=SECRET)
    folders = [tmp_path / f"backups{number}" for number in range(2)]
    for folder in folders:
        cluster.add_node("--backup-dir", folder)
    admin = cluster.start().nodes[1].client()
    admin.create(own_visit(0))
    token = make_token(admin)
    backup = back_up(cluster.nodes[0], tmp_path / "elsewhere/by-hand")
    act(admin, "restrict", 0)
    revoke(admin, token)
    for node in cluster.nodes:
        node.kill()
    for number, place in enumerate([folders[0], cluster.nodes[1].data]):
        counts = restore(backup, tmp_path / f"restored{number}", "--ledger", place, "--json").json
        assert (counts["revoked"], counts["restricted"], counts["suspended"]) == (1, 1, 0)


def test_a_store_and_a_backup_from_before_there_were_ledgers(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    if json.loads((tmp_path / "expected.json").read_text())["machine"] != MACHINE:
        pytest.skip("its LMDB files are for another machine")
    upgraded, restored = Program(tmp_path / "store"), Program(tmp_path / "restored")
    upgraded("restrict", PATIENT, "--reason", "asked")
    counts = restore(tmp_path / "backup", restored.data, "--ledger", upgraded.data, "--json",
                     env=PASSPHRASE).json
    assert (counts["suspended"], counts["erased"], counts["restricted"]) == (0, 0, 1)
    assert restored("withheld", "--json").json == upgraded("withheld", "--json").json


def test_the_first_ledger_has_what_was_done_before_it(lost, suifang, data, tmp_path):
    copy_store(lost.server.data, data)
    (data / lost.ledger.name).unlink()
    suifang("shards")
    counts = restore(lost.backup, tmp_path / "restored", "--ledger", data, "--json").json
    assert (counts["revoked"], counts["erased"], counts["suspended"]) == (1, 1, 0)
