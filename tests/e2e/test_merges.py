"""Merging two identities of one person, and parting them."""
import pytest
from support import OTHER_HOSPITAL, PATIENT, Program, csv_of, id_number, reading, visit
from support.importing import amend, import_rows, undo

OLD = id_number(7)
OLD_RECORDS = [visit(OLD, "2024-01-10", name="李秀英", phone="13800000007"),
               visit(OLD, "2024-09-01", name="李秀英", hospital=OTHER_HOSPITAL)]


def merge(client, patient=OLD, into=PATIENT):
    return client.post(f"/v1/patients/{patient}/merge", {"into": into}, reason="one person")


def unmerge(client, patient=OLD):
    return client.delete(f"/v1/patients/{patient}/merge", reason="two people")


def times(client, patient):
    return [record["time"][:10] for record in client.history(patient)]


def search(client, **params):
    return [found["patient"] for found in client.rows("/v1/patients", "patients", **params)]


def managed(client):
    return client.get("/v1/reports/national", year=2024).expect(200)["total"]["managed"]


@pytest.fixture
def survivor(admin):
    admin.create_all(OLD_RECORDS)
    return admin.create(visit())["patient"]


def test_a_merge_makes_one_patient_and_survives_a_crash(server, admin, suifang, survivor):
    assert merge(admin).expect(200)["moved"] == 2
    server.kill()
    server.start()
    assert times(admin, PATIENT) == ["2024-09-01", "2024-03-05", "2024-01-10"]
    assert admin.history(OLD) == admin.history(PATIENT)
    assert managed(admin) == 1
    assert search(admin) == search(admin, name="李秀英") == search(admin, id_number=OLD) == [survivor]
    summary = admin.get(f"/v1/patients/{OLD}").expect(200)
    assert (summary["patient"], summary["id_number"], summary["visits"]) == (survivor, PATIENT, 3)
    assert admin.post("/v1/records/batch", OLD_RECORDS).expect(200)["duplicate"] == 2
    assert admin.create(visit(OLD, "2024-10-01"))["patient"] == survivor
    assert merge(admin).expect(200)["moved"] == 0
    assert [m["reason"] for m in admin.get("/v1/merges").json["merges"]] == ["one person"]
    suifang("check")


def test_parting_gives_back_what_came_under_each(server, admin, suifang, survivor):
    ids = [record["id"] for record in admin.history(OLD)]
    before = admin.rows("/v1/patients", "patients", id_number=PATIENT)
    merge(admin).expect(200)
    admin.create_all([visit(OLD, "2024-10-01"), visit(PATIENT, "2024-11-01")])
    assert unmerge(admin).expect(200)["moved"] == 3
    for _ in range(2):
        assert times(admin, PATIENT) == ["2024-11-01", "2024-03-05"]
        assert [record["id"] for record in admin.history(OLD)][1:] == ids
        assert admin.rows("/v1/patients", "patients", id_number=PATIENT) == before
        assert survivor not in search(admin, name="李秀英") + search(admin, id_number=OLD)
        assert admin.post("/v1/records/batch", OLD_RECORDS).expect(200)["duplicate"] == 2
        assert managed(admin) == 2
        server.kill()
        server.start()
    assert merge(admin).expect(200)["moved"] == 3
    suifang("check")


def test_equal_records_count_once_and_different_ones_are_both_kept(admin):
    old = id_number(2, "1956-03-12")
    assert old[6:14] == PATIENT[6:14] and int(old[16]) % 2 == int(PATIENT[16]) % 2
    admin.create_all([visit(), visit(old), visit(time="2024-04-01"),
                      visit(old, "2024-04-01", systolic=170)])
    reply = merge(admin, old).expect(200)
    assert (reply["moved"], reply["folded"], reply["conflicting"]) == (1, 1, 1)
    assert times(admin, PATIENT) == ["2024-04-01", "2024-04-01", "2024-03-05"]
    unmerge(admin, old).expect(200)
    assert times(admin, PATIENT) == times(admin, old) == ["2024-04-01", "2024-03-05"]


def test_a_void_stays_void(admin, survivor):
    admin.delete(f"/v1/records/{admin.history(OLD)[0]['id']}", headers={"If-Match": '"1"'},
                 reason="wrong").expect(200)
    for change, expected in (merge, ["2024-03-05", "2024-01-10"]), (unmerge, ["2024-01-10"]):
        change(admin).expect(200)
        assert admin.post("/v1/records/batch", OLD_RECORDS).expect(200)["duplicate"] == 2
        assert times(admin, OLD) == expected


def test_a_chain_of_merges_parts_at_any_link(admin, survivor):
    last = id_number(8)
    admin.create(visit(last, "2024-12-01"))
    merge(admin).expect(200)
    merge(admin, PATIENT, last).expect(200)
    assert len(times(admin, OLD)) == 4
    merge(admin, last, OLD).expect(409)
    unmerge(admin, PATIENT).expect(200)
    assert (len(times(admin, OLD)), len(times(admin, last))) == (3, 1)
    merge(admin, PATIENT, last).expect(200)
    unmerge(admin, OLD).expect(200)
    assert (len(times(admin, OLD)), len(times(admin, last))) == (2, 2)


def test_an_import_can_be_undone_after_a_merge(admin, suifang, tmp_path):
    path = tmp_path / "old.csv"
    path.write_text(csv_of(OLD_RECORDS))
    number = suifang("import", path, "--json").json["import"]
    admin.create(visit())
    merge(admin).expect(200)
    assert suifang("import", path, "--json", "--dry-run").json["duplicate"] == 2
    suifang("imports", "undo", number)
    assert times(admin, PATIENT) == ["2024-03-05"]


def test_a_device_bound_to_the_old_identity_goes_on_working(admin, device, survivor):
    into = merge(admin, PATIENT, OLD).expect(200)["into"]
    assert device.create(reading())["patient"] == into


def test_what_is_refused(admin, clinic, survivor):
    merge(clinic).expect(403)
    admin.post(f"/v1/patients/{OLD}/merge", {"into": PATIENT}).expect(400)
    admin.post(f"/v1/patients/{OLD}/merge", {}, reason="x").expect(422)
    merge(admin, OLD, OLD).expect(409)
    merge(admin, OLD, id_number(9)).expect(404)
    merge(admin, id_number(9)).expect(404)
    unmerge(admin).expect(404)
    assert managed(admin) == 2


def test_a_name_undone_during_a_merge_stays_gone_after_it(admin, suifang, survivor):
    imported = import_rows(admin, [visit(OLD, "2024-02-02", name="错名")])
    import_rows(admin, [visit(OLD, "2024-02-02", name="李秀英")])
    merge(admin).expect(200)
    assert search(admin, name="错名") == [survivor]
    undo(admin, imported)
    assert search(admin, name="错名") == []
    unmerge(admin).expect(200)
    assert search(admin, name="错名") == []
    assert times(admin, OLD) == ["2024-09-01", "2024-02-02", "2024-01-10"]
    assert "错名" not in str(admin.history(OLD))
    suifang("check")


def test_a_survivor_has_one_birth_date_under_any_plan(admin, analyst):
    local = {"id_type": "99", "id_number": "A-7", "birth_date": "1980-01-01", "sex": "2"}
    survivor = admin.create(visit())["patient"]
    later = visit(time="2024-09-01", systolic=145, diastolic=85)
    merge(admin, admin.create({**later, **local})["patient"]).expect(200)
    index = "CREATE INDEX {} ON hypertension_followup({}) INCLUDE (birth_date, sex, systolic)"
    for statement in ("SELECT 1", index.format("by_birth", "birth_date"),
                      index.format("by_pressure", "systolic")):
        admin.post("/v1/sql", {"sql": statement}).expect(200)
        for order in "birth_date", "systolic", "-time":
            found = admin.rows("/v1/records", sort=order, fields="birth_date,sex",
                               item="hypertension_followup", birth_date="1956")
            assert [(row["birth_date"], row["sex"]) for row in found] == [("1956-03-12", "1")] * 2
        assert admin.rows("/v1/records", birth_date="1980") == []
    assert {row["birth_date"] for row in admin.history(PATIENT)} == {"1956-03-12"}
    assert admin.get(f"/v1/patients/{survivor}").json["birth_date"] == "1956-03-12"
    for client in admin, analyst:
        assert client.get("/v1/stats", group_by="age_band,sex").json["rows"] == [
            {"age_band": "65-74", "sex": "1", "count": 2}]
        assert client.get("/v1/reports/national", year=2024).json["total"]["controlled"] == 1


def test_the_trail_of_either_identity_is_the_whole_patients(admin, survivor):
    def readers(patient):
        return [entry["route"] for entry in admin.rows("/v1/audit", "entries", patient=patient,
                                                       action="read")]

    admin.history(OLD)
    admin.get(f"/v1/patients/{PATIENT}").expect(200)
    apart = readers(PATIENT) + readers(OLD)
    merge(admin).expect(200)
    assert len(apart) == 2 and readers(PATIENT) == readers(OLD) == apart


def test_a_survivor_is_one_patient_to_filters_sql_and_exports(admin, clinic, suifang, tmp_path):
    local = {"id_type": "99", "id_number": "A-7", "birth_date": "1950-01-01"}
    admin.create_all([visit(hospital=OTHER_HOSPITAL), *OLD_RECORDS])
    handle = admin.create({**visit(time="2023-05-05"), **local})["patient"]
    merge(admin).expect(200)
    merge(admin, handle).expect(200)
    count = "SELECT count(*) FROM hypertension_followup WHERE id_number = ?"
    for statement in "SELECT 1", "CREATE INDEX by_id ON hypertension_followup(id_number)":
        admin.post("/v1/sql", {"sql": statement}).expect(200)
        for number in PATIENT, OLD, "A-7":
            found = admin.rows("/v1/records", id_number=number)
            assert [record["id_number"] for record in found] == [PATIENT] * 4
        assert admin.post("/v1/sql", {"sql": count, "params": [PATIENT]}).json["rows"] == [[4]]
    assert clinic.rows("/v1/records", id_number=PATIENT) == []
    assert [r["id_number"] for r in clinic.rows("/v1/records", id_number=OLD)] == [OLD, "A-7"]
    [entry] = admin.get("/fhir/Patient", identifier=OLD).expect(200)["entry"]
    assert entry["resource"]["birthDate"] == "1956-03-12"
    path = f"/v1/records/{found[0]['id']}"
    admin.put(path, {**admin.get(path).json, "systolic": 161}, headers={"If-Match": '"1"'},
              reason="misread").expect(200)
    for form in "ndjson", "csv":
        copy = Program(tmp_path / form)
        copy("import", "-", stdin=suifang("export", "--format", form).output)
        assert [record["id_number"] for record in copy("export").ndjson] == [PATIENT] * 4
    unmerge(admin).expect(200)
    assert [record["id_number"] for record in admin.history(OLD)] == [OLD] * 2


def test_erasing_a_former_survivor_leaves_the_other_patients_versions(admin, survivor):
    merge(admin).expect(200)
    stored = admin.history(OLD)[-1]
    amend(admin, stored, OLD_RECORDS[0] | {"time": "2024-01-11"}).expect(200)
    unmerge(admin).expect(200)
    admin.delete(f"/v1/patients/{PATIENT}", reason="asked").expect(200)
    assert admin.post("/v1/records", OLD_RECORDS[0]).expect(200)["status"] == "duplicate"
    assert times(admin, OLD) == ["2024-09-01", "2024-01-11"]


def test_erasure_follows_a_record_that_was_redated_merged_and_given_to_the_patient(admin, survivor):
    amend(admin, admin.history(OLD)[-1], OLD_RECORDS[0] | {"time": "2024-01-11"}).expect(200)
    first = admin.post("/v1/records", OLD_RECORDS[0]).expect(200)
    merge(admin).expect(200)
    moved = admin.post("/v1/records", OLD_RECORDS[0]).expect(200)
    amend(admin, admin.history(OLD)[-1], visit(9, "2024-01-11")).expect(200)
    admin.delete(f"/v1/patients/{id_number(9)}", reason="asked").expect(200)
    assert moved["id"] != first["id"]
    versions = admin.get(f"/v1/records/{moved['id']}/versions").expect(200)["versions"]
    assert all(version["voided"] for version in versions)
