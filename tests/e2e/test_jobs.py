"""The runner of long work: listing, cancelling, conflicts, turns, and resuming after a crash."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, visit, visits, wait_until
from support.importing import counts, exported, finished, import_rows, undo


def jobs_of(client):
    return client.get("/v1/jobs").expect(200)["jobs"]


def settled(client):
    """The kind and state of each job, oldest first, once all have ended."""
    wait_until(lambda: not any("progress" in job for job in jobs_of(client)), "the jobs to end")
    return [(job["kind"], job["state"]) for job in reversed(jobs_of(client))]


def start_long_import(client, dry_run):
    text = csv_of(visits(4000, patients=200))
    path = f"/v1/imports/{client.post('/v1/imports', body=text, hold=True).expect(201)['import']}"
    for _ in range(100):
        client.post(f"{path}/files", body=text).expect(200)
    return client.post(f"{path}/run", dry_run=dry_run)


def test_long_work_is_listed_and_a_clinic_sees_only_its_own(server, admin, clinic, suifang):
    other = server.connect(admin.post("/v1/tokens", {"role": "clinic", "hospital": OTHER_HOSPITAL})
                           .expect(201)["token"])
    mine = import_rows(clinic, [visit(number) for number in range(4)])
    admin.post("/v1/indexes", {"name": "by_pressure", "columns": ["systolic"]}).expect(201)
    admin.post(f"/v1/patients/{id_number(0)}/merge", {"into": id_number(1)}, reason="r").expect(200)
    admin.delete(f"/v1/patients/{id_number(2)}", reason="asked").expect(200)
    assert admin.post("/v1/backup", {"passphrase": "long enough to pass"}).status == 200
    admin.post("/v1/shards/9999/split").expect(404)
    undo(admin, mine)
    assert settled(admin) == [("import", "done"), ("index_build", "done"), ("merge", "done"),
                              ("erasure", "done"), ("backup", "done"), ("split", "failed"),
                              ("undo", "done")]
    assert jobs_of(admin)[1]["error"]["code"] == "not_found"
    assert [(job["job"], job["subject"]) for job in jobs_of(clinic)] == [(mine["job"], "1")]
    assert jobs_of(other) == []
    for method in ("GET", "DELETE"):
        other.request(method, f"/v1/jobs/{mine['job']}").expect(404)
        admin.request(method, f"/v1/jobs/{mine['job'] + 500}").expect(404)
    assert clinic.delete(f"/v1/jobs/{mine['job']}").expect(202)["state"] == "done"
    assert "by_pressure" in suifang("jobs").stdout
    assert "import" in suifang("jobs", "show", mine["job"]).stdout


@pytest.mark.threads
def test_a_long_preview_holds_up_only_its_own_caller(server, admin, clinic):
    preview = start_long_import(admin, dry_run=True)
    job = preview.expect(202)["job"]
    assert counts(import_rows(clinic, [visit(9000)])) == (1, 0, 0, 0)
    assert admin.get(f"/v1/jobs/{job}").expect(200)["state"] == "running"
    admin.delete(f"/v1/jobs/{job}").expect(202)
    assert finished(admin, preview)["state"] == "interrupted"
    assert settled(admin) == [("preview", "cancelled"), ("import", "done")]


@pytest.mark.threads
def test_a_merge_waits_for_an_undo(admin):
    """The undo goes through the patients in order, and the merge moves records against it."""
    imported = import_rows(admin, visits(24000, patients=600))
    handles = sorted({record["patient"] for record in exported(admin)})
    undoing = admin.post(f"/v1/imports/{imported['import']}/undo")
    wait_until(lambda: admin.get(f"/v1/patients/{handles[0]}/records").json.get("records") == [])
    admin.post(f"/v1/patients/{handles[-1]}/merge", {"into": handles[0]}, reason="same").expect(200)
    assert finished(admin, undoing)["undo"]["voided"] == 24000
    assert exported(admin) == []


@pytest.mark.threads
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_import_resumes_with_the_counts_of_one_run(end, server, admin, suifang, data):
    first, old = visits(18000, patients=600), visits(600, patients=600)
    admin.create_all(old)
    again = [{**row, "systolic": 199} for row in first[300:900]]
    rows = first + first[-100:] + again + [visit(9000, hospital="新卫生院"), visit(9001, "never")]
    running = admin.post("/v1/imports", body=csv_of(rows), on_conflict="correct", reason="checked")
    path = f"/v1/imports/{running.expect(202)['import']}"

    def is_storing():
        progress = admin.get(path).expect(200).get("progress")
        return not progress or (progress["phase"] == "storing" and progress["rows"])

    wait_until(is_storing)
    getattr(server, end)()
    server.start()
    is_resuming = admin.get(path).expect(200)["state"] != "done"
    done = finished(admin, running)
    assert (done["state"], counts(done)) == ("done", (17401, 700, 600, 1))
    assert done["new_hospitals"] == ["新卫生院"] and done["superseded"] == 0
    if is_resuming:  # if it beat the stop, its rejects went with the server
        assert "never" in admin.get(f"{path}/rejects").text
    assert len(exported(admin)) == 18001
    assert list(data.parent.rglob("uploads/*")) == []
    suifang("check")


def test_uploads_that_no_job_needs_are_removed(server, admin, data):
    def uploads():
        return list(data.glob("uploads/*"))

    admin.create(visit(1))
    admin.post("/v1/imports", body=csv_of([visit(1)]), hold=True).expect(201)
    assert id_number(1).encode() not in uploads()[0].read_bytes()
    server.kill()
    server.start()
    wait_until(lambda: not uploads())
    admin.post("/v1/imports", body=csv_of([visit(1)]), hold=True).expect(201)
    admin.delete(f"/v1/patients/{id_number(1)}", reason="asked").expect(200)
    assert uploads() == []


def await_progress(client, kind):
    """Until the job has stored something, or has ended."""
    while True:
        job = jobs_of(client)[0]
        if job["kind"] == kind and job.get("progress", {"rows": 1})["rows"]:
            return job


def test_an_undo_that_is_killed_counts_all_that_it_did(server, admin):
    rows = visits(16000, patients=600)
    admin.create_all([{**row, "systolic": 199} for row in rows[:300]])
    imported = import_rows(admin, rows, on_conflict="correct", reason="checked")
    undoing = admin.post(f"/v1/imports/{imported['import']}/undo")
    await_progress(admin, "undo")
    server.kill()
    server.start()
    undone = finished(admin, undoing)["undo"]
    assert (undone["voided"], undone["reverted"]) == (15700, 300)
    assert max(entry.get("records", 0) for entry in
               admin.get("/v1/audit", action="undo").expect(200)["entries"]) == 16000


def test_a_reassignment_that_is_killed_resumes_and_writes_each_event_once(server, admin):
    import_rows(admin, [visit(number, doctor="陈医生") for number in range(3000)])
    order = {"hospital": HOSPITAL, "to_doctor": "赵医生"}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.connect(admin.token).post, "/v1/reassignments", order)
        await_progress(admin, "reassignment")
        server.kill()
    server.start()
    assert settled(admin)[-1] == ("reassignment", "done")
    events = exported(admin, item="care_event")
    assert len(events) == len({event["patient"] for event in events}) == 3000


def test_a_server_listens_while_an_erasure_waits_for_an_import(server, admin):
    admin.create(visit(9000))
    importing = start_long_import(admin, dry_run=False)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.connect(admin.token).delete, f"/v1/patients/{id_number(9000)}",
                    reason="asked")
        wait_until(lambda: jobs_of(admin)[0]["kind"] == "erasure")
        server.kill()
    server.start()
    assert jobs_of(admin)[0]["state"] == "queued"
    admin.delete(f"/v1/jobs/{importing.expect(202)['job']}").expect(202)
    assert set(settled(admin)) == {("import", "cancelled"), ("erasure", "done")}
    assert admin.get("/v1/withheld").expect(200)["patients"][0]["state"] == "erased"
