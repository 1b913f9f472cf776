"""Attachments, erasure, backup and restore in a cluster."""
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import HOSPITAL, PATIENT, Program, csv_of, id_number, visit, visits
from support.disk import Disk, lasting_files
from support.importing import amend, exported
from support.traces import DRUG, NAME, holders, own_visits, traces_of
from support.waiting import wait_until

SECRET = {"SUIFANG_PASSPHRASE": "correct horse battery staple"}
SHARDS = ("--shards", 4)
SCAN = random.Random(1).randbytes(300_000)


def attach(client, content, patient=PATIENT):
    return client.post("/v1/attachments", body=content, patient=patient,
                       hospital=HOSPITAL).expect(201)


def download(client, record, **headers):
    return client.get(f"/v1/attachments/{record['id']}", headers=headers)


def assert_sound(admin, attachments):
    report = admin.post("/v1/check").expect(200)
    assert (report["problems"], report["attachments"]) == ([], attachments)


def once_served(ask):
    """The first reply that is not a 503, as there may be while shards fail over."""
    return wait_until(lambda: [reply for reply in [ask()] if reply.status != 503], "service")[0]


def test_a_large_file_outlives_splits_and_the_node_that_took_it(make_cluster):
    cluster = make_cluster(options=SHARDS).start(3)
    first, second, _ = cluster.nodes
    film = random.Random(2).randbytes(17_500_000)  # past 16 MiB, so it has two homes
    stored = attach(first.client(), film)
    admin = second.client()
    attach(admin, film[:10])
    assert not list(first.data.glob("attachments/*"))
    for shard in range(1, 5):
        admin.post(f"/v1/shards/{shard}/split").expect(200)
    cluster.settle()
    first.kill()
    wait_until(lambda: admin.post("/v1/check").status == 200, "every shard to have an owner")
    assert download(admin, stored).body == film
    assert download(admin, stored, Range="bytes=16700000-16800000").body == \
        film[16_700_000:16_800_001]
    assert_sound(admin, 2)


def store_patient(cluster):
    """Returns what would show that some of the patient is left."""
    admin = cluster.nodes[0].client()
    admin.create_all(visits(40, 20))
    misfiled = admin.create(own_visits(1, 500)[0])
    amend(admin, misfiled, own_visits(1)[0]).expect(200)
    handle = admin.create_all(own_visits(10)[1:])[0]["patient"]
    for number in range(3):
        attach(admin, SCAN[number:100_000])  # too little for the journal to be trimmed

    def copied():
        each = [traces_of(node.data, handle, files=True) for node in cluster.nodes]
        return sum(len(traces) > 10 for traces in each) >= 2 and set().union(*each)

    return wait_until(copied, "a standby to have the patient")


def assert_erased(cluster, traces):
    assert [holders(node.data, traces) for node in cluster.nodes] == [set()] * 3
    admin = cluster.nodes[-1].client()
    assert len(exported(admin)) == 40
    assert_sound(admin, 0)


def test_an_erased_patient_is_on_no_node_and_never_was_in_nats(make_cluster):
    cluster = make_cluster(options=SHARDS).start(3)
    admins = [node.client() for node in cluster.nodes]
    traces = store_patient(cluster)
    assert sum(bool(holders(node.data, traces)) for node in cluster.nodes) >= 2
    held = [admin.post("/v1/imports", body=csv_of([visit()]), hold=True).expect(201)
            for admin in admins]
    streams = lasting_files(cluster.nats[0].storage).values()
    assert sum(map(len, streams)) > 300_000
    assert not any(secret in content for content in streams
                   for secret in {NAME.encode(), PATIENT.encode(), DRUG.encode(), *traces})

    assert admins[1].delete(f"/v1/patients/{PATIENT}", reason="asked").expect(200)["records"] == 13
    assert_erased(cluster, traces)
    for admin, upload in zip(admins, held):
        admin.post(f"/v1/imports/{upload['import']}/run").expect(404)


def test_a_node_that_missed_an_erasure_makes_it_on_return(make_cluster):
    cluster = make_cluster(options=SHARDS).start(3)
    traces = store_patient(cluster)
    absent = next(node for node in cluster.nodes if holders(node.data, {DRUG.encode()}))
    absent.kill()
    admin = cluster.running[0].client()
    once_served(lambda: admin.delete(f"/v1/patients/{PATIENT}", reason="asked")).expect(200)
    assert holders(absent.data, traces)
    cluster.start()
    wait_until(lambda: not holders(absent.data, traces), "the node to rewrite its copies")
    assert_erased(cluster, traces)


def found(make_cluster, data):
    cluster = make_cluster(key_file=data / "store.key")
    cluster.add_node(data=data)
    return cluster


def test_the_leader_finishes_an_erasure_that_was_cut_short(make_cluster, start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    alone = start_server("--shards", 1, data=disk.data, env=disk.env)
    admin = alone.client()
    traces = traces_of(disk.data, admin.create_all(own_visits(10))[0]["patient"])
    disk.control.room_bytes = 0
    admin.delete(f"/v1/patients/{PATIENT}", reason="asked").expect(507)
    alone.kill()
    assert holders(disk.data, traces)

    [node] = found(make_cluster, disk.data).start().nodes
    wait_until(lambda: node.client().get("/v1/withheld", state="erased").json["patients"])
    assert holders(disk.data, traces) == set()


def test_founding_takes_in_files_and_marks_and_can_be_repeated(make_cluster, server):
    stored = [attach(server.client(), SCAN[number:]) for number in range(3)]
    server.stop()
    folder, orphan = server.data / "attachments", b"named, and never given a record"
    (folder / ("a" * 32)).write_bytes(orphan)
    for path in folder.glob("[0-9a-f]*"):
        (folder / ".pending" / f"{path.name}-{stored[0]['patient']}").touch()
    unreadable = folder / ("b" * 32)
    unreadable.mkdir()
    cluster = found(make_cluster, server.data)
    with pytest.raises(AssertionError, match="did not start"):
        cluster.start()
    assert holders(server.data, {orphan})

    unreadable.rmdir()
    admin = cluster.start().nodes[0].client()
    assert not folder.exists()
    wait_until(lambda: admin.post("/v1/shards/compact").expect(200) and
               not holders(server.data, {orphan}), "the orphan to be swept")
    assert [download(admin, record).body for record in stored] == [SCAN[n:] for n in range(3)]


def test_uploads_that_race_an_erasure_leave_nothing(make_cluster):
    cluster = make_cluster(options=SHARDS).start(3)
    admin = cluster.nodes[0].client()
    attach(admin, b"first")

    def upload_until_refused(node):
        client = node.client()
        while client.post("/v1/attachments", body=os.urandom(70_000), patient=PATIENT,
                          hospital=HOSPITAL).status != 422:
            pass

    with ThreadPoolExecutor() as pool:
        uploads = pool.map(upload_until_refused, cluster.nodes)
        wait_until(lambda: len(admin.rows("/v1/attachments")) > 6)
        admin.delete(f"/v1/patients/{PATIENT}", reason="asked").expect(200)
        list(uploads)
    assert_sound(admin, 0)
    admin.post("/v1/shards/compact").expect(200)
    sizes = [path.stat().st_size for node in cluster.nodes
             for path in node.data.glob("shards/*.mdb")]
    assert sizes and max(sizes) < 70_000


def fill(server):
    """Returns a clinic's token, and the attachments with their bytes."""
    admin = server.client()
    admin.post("/v1/sql", {"sql": "CREATE GLOBAL INDEX by_pressure ON hypertension_followup "
                                  "(diastolic)"}).expect(200)
    stored = admin.create_all(visits(60, 20))
    amend(admin, stored[0], visits(60, 20)[0] | {"systolic": 171}).expect(200)
    amend(admin, stored[1]).expect(200)
    files = [(attach(admin, SCAN[n:], id_number(n)), SCAN[n:]) for n in range(3)]
    amend(admin, attach(admin, b"voided")).expect(200)
    return server.client("clinic").token, files, [record["id"] for record in stored[:2]]


def contents(server, token, filled):
    clinic_token, files, amended = filled
    admin = server.connect(token)
    assert [download(admin, record).body for record, _ in files] == [body for _, body in files]
    assert_sound(admin, 4)
    writes = admin.rows("/v1/audit", "entries", action="write")
    assert len(writes) >= 8
    return (exported(admin), server.connect(clinic_token).rows("/v1/records"),
            [admin.get(f"/v1/records/{id}/versions").expect(200) for id in amended],
            admin.rows("/v1/records", diastolic=95), writes,
            [index["name"] for index in admin.get("/v1/indexes").expect(200)["indexes"]])


def back_up(server, path):
    Program(None).run("backup", path, "--url", server.url,
                      env={**SECRET, "SUIFANG_TOKEN": server.admin_token})


def test_a_backup_goes_from_one_machine_to_a_cluster_and_back(make_cluster, start_server, tmp_path):
    original = start_server(*SHARDS)
    token = original.admin_token
    filled = fill(original)
    expected = contents(original, token, filled)
    back_up(original, tmp_path / "first")

    key, founder = tmp_path / "restored.key", tmp_path / "founder"
    Program(founder)("restore", tmp_path / "first", "--key-file", key, "--ledger", original.data,
                     env=SECRET)
    cluster = make_cluster(key_file=key)
    cluster.add_node(data=founder)
    cluster.start().start(2)
    assert not (founder / "attachments").exists()
    assert contents(cluster.nodes[1], token, filled) == expected

    cluster.nodes[1].client().create(visit(900))
    expected = contents(cluster.nodes[1], token, filled)
    back_up(cluster.nodes[2], tmp_path / "second")
    summary = Program(tmp_path / "alone")("restore", tmp_path / "second", "--json", "--ledger",
                                          founder, env=SECRET).json
    assert summary["attachments"] == len(list((tmp_path / "alone/attachments").iterdir())) == 4
    assert contents(start_server(data=tmp_path / "alone"), token, filled) == expected


def test_mistakes_in_restoring_a_cluster_are_explained(make_cluster, tmp_path):
    old = make_cluster(options=SHARDS).start(1)
    stored = attach(old.nodes[0].client(), SCAN)
    back_up(old.nodes[0], tmp_path / "backup")
    old.nodes[0].stop()
    restored, fresh_key = Program(tmp_path / "restored"), tmp_path / "fresh.key"
    Program(None).run("key", "new", fresh_key)
    assert "does not exist yet" in restored("restore", tmp_path / "backup", "--key-file", fresh_key,
                                            env=SECRET, status=1).stderr
    restored("restore", tmp_path / "backup", "--key-file", old.key_file, env=SECRET)

    def refusal(program, key, *options):
        return program("serve", "--listen", "127.0.0.1:0", "--nats", old.nats[0].url, "--node",
                       "n1", "--key-file", key, *options, status=1).stderr

    assert "wrong key for the store" in refusal(restored, fresh_key, "--cluster", "second")
    assert "--cluster" in refusal(restored, old.key_file)
    new = make_cluster(nats=old.nats, key_file=old.key_file, options=("--cluster", "second"))
    founder = new.add_node(data=restored.data)
    new.start()
    assert download(founder.client(), stored).body == SCAN
    founder.stop()
    assert "another cluster" in refusal(Program(old.nodes[0].data), old.key_file, "--cluster",
                                        "second")


@pytest.mark.parametrize("scheduled", [(0, 1, 2), (2,)])
def test_one_node_takes_each_scheduled_backup(make_cluster, tmp_path, scheduled):
    cluster = make_cluster(options=SHARDS, env=SECRET)
    for number in range(3):
        schedule = ("--backup-dir", tmp_path / f"backups{number}") * (number in scheduled)
        cluster.add_node(*schedule)
    cluster.start()
    wait_until(lambda: any("backed up" in node.log for node in cluster.nodes))
    [taken] = tmp_path.glob("backups*/*.backup*")
    Program(tmp_path / "restored")("restore", taken, env=SECRET)
    assert list(tmp_path.glob("backups*/*.backup*")) == [taken]
