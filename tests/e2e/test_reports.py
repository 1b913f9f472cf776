"""The register, reports and work lists, on cases small enough to check by eye."""
import io
import re
import zipfile

import openpyxl
import pytest
from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, id_number, reading, visit


def event(kind, time, patient=PATIENT, **fields):
    return {"item": "care_event", "id_number": patient, "hospital": HOSPITAL, "time": time,
            "event": kind, **fields}


def listed(client, name, **params):
    return client.rows(f"/v1/reports/{name}", "patients", **params)


def sheet_rows(client, name, **params):
    reply = client.get(f"/v1/reports/{name}", format="xlsx", **params)
    headings, *rows = openpyxl.load_workbook(io.BytesIO(reply.body)).worksheets[0].values
    return [dict(zip(headings, row)) for row in rows]


def total(client, name, **params):
    return client.get(f"/v1/reports/{name}", **params).expect(200)["total"]


def summary(client, patient=PATIENT, **params):
    return client.get(f"/v1/patients/{patient}", **params).expect(200)


def test_a_late_entered_older_visit_does_not_move_the_due_date(admin):
    admin.create(visit(time="2024-03-20", next_visit="2024-04-03"))
    admin.create(visit(time="2024-01-10", next_visit="2024-04-10"))
    assert listed(admin, "overdue", as_of="2024-04-03") == []
    assert [p["days_overdue"] for p in listed(admin, "overdue", as_of="2024-04-05")] == [2]
    admin.create(event("died", "2024-04-04"))
    assert listed(admin, "overdue", as_of="2024-04-05") == []
    assert summary(admin)["status"] == "died"


def test_the_summary_follows_corrections_and_voids(admin):
    admin.create(visit(time="2024-01-10", systolic=128, diastolic=78, phone="13800000001"))
    latest = admin.create(visit(time="2024-03-20", systolic=165, hospital=OTHER_HOSPITAL))
    admin.create(event("called", "2024-07-01", result="无人接听"))
    expected = {"id_number": PATIENT, "phone": "13800000001", "hospital": OTHER_HOSPITAL,
                "status": "active", "enrolled": "2024-01-10", "visits": 2, "systolic": 165,
                "grade": "grade_2", "controlled": False, "age": 68, "next_due": "2024-06-20",
                "days_overdue": 12, "last_call": {"time": "2024-07-01", "result": "无人接听"}}
    assert expected.items() <= summary(admin, as_of="2024-07-02").items()

    path = f"/v1/records/{latest['id']}"
    admin.put(path, visit(time="2024-03-20", systolic=149, diastolic=89, hospital=OTHER_HOSPITAL),
              headers={"If-Match": '"1"'}, reason="typo").expect(200)
    assert summary(admin)["controlled"] is True
    admin.delete(path, headers={"If-Match": '"2"'}, reason="wrong patient").expect(200)
    assert {"hospital": HOSPITAL, "systolic": 128}.items() <= summary(admin).items()
    admin.get(f"/v1/patients/{id_number(1)}").expect(404)


def test_home_readings_are_averaged_and_count_nowhere_else(admin):
    admin.create(visit(time="2024-01-10", systolic=120, diastolic=70))
    admin.create_all([reading(time=f"2024-06-{day:02}T07:00:00", systolic=systolic, diastolic=80)
                      for day, systolic in [(1, 200), (2, 134), (5, 135), (8, 136)]])
    home = summary(admin)["home"]
    assert (home["systolic"], home["days"], home["controlled"]) == (135, 3, False)
    early = summary(admin, as_of="2024-06-01")["home"]
    assert (early["controlled"], early["latest_critical"]) == (None, True)
    assert total(admin, "national", year=2024)["controlled"] == 1
    assert len(listed(admin, "overdue", as_of="2024-06-09")) == 1
    assert listed(admin, "alerts", as_of="2024-06-01") == []


def test_the_hearts_guide_examples(admin):
    admin.create(visit(time="2023-03-31"))
    assert total(admin, "hearts", month="2024-02")["under_care"] == 1
    assert total(admin, "hearts", month="2024-03")["lost"] == 1
    admin.create(event("died", "2025-01-01"))
    assert total(admin, "hearts", month="2024-02")["registered"] == 0

    for patient, systolic, diastolic in [(1, 140, 80), (2, 130, 90), (3, 139, 89)]:
        admin.create_all([visit(patient, day, systolic=systolic, diastolic=diastolic)
                          for day in ("2024-01-31", "2024-02-01")])
    series = admin.get("/v1/reports/hearts", month="2024-05", months=3).expect(200)["series"]
    names = "newly_registered", "controlled", "uncontrolled", "missed", "control_rate"
    assert {month["month"]: [month["total"][name] for name in names] for month in series} == {
        "2024-03": [3, 0, 0, 0, None], "2024-04": [0, 1, 2, 0, 33.3], "2024-05": [0, 0, 0, 3, 0]}


def test_quality_flags(admin):
    admin.create_all(
        [visit(n, "2024-06-28", systolic=130, diastolic=80) for n in range(20)]
        + [visit(n, "2024-06-01", systolic=131, diastolic=89, hospital=OTHER_HOSPITAL)
           for n in range(20, 40)])
    rows = admin.get("/v1/reports/quality", month="2024-06").expect(200)["rows"]
    assert [row["flags"] for row in rows] == [["rounding"], ["silent", "heaping"]]


@pytest.mark.parametrize("systolic, diastolic, critical",
                         [(179, 109, False), (180, 90, True), (150, 110, True)])
def test_an_ingest_reply_carries_a_critical_alert(admin, systolic, diastolic, critical):
    records = [make(systolic=systolic, diastolic=diastolic) for make in (visit, reading)]
    assert [("alert" in admin.create(record)) for record in records] == [critical] * 2
    batch = [visit(1), *records]
    results = admin.post("/v1/records/batch", batch).expect(200)["results"]
    assert [("alert" in result) for result in results] == [False, critical, critical]
    reply = admin.post("/v1/records/batch", batch, headers={"Prefer": "return=minimal"}).json
    assert reply["critical"] == ([1, 2] if critical else [])


def test_a_clinic_learns_nothing_from_another_hospital(server, admin, clinic):
    admin.create(visit(time="2024-01-10", systolic=120, diastolic=70))
    paths = [f"/v1/patients/{PATIENT}", "/v1/reports/national?year=2024", "/v1/reports/alerts",
             "/v1/reports/hearts?year=2024", "/v1/reports/quality?month=2024-03",
             "/v1/reports/overdue?total=true", "/v1/reports/national/patients?year=2024",
             "/v1/reports/overdue?as_of=2024-05-01&uncalled_days=60"]
    before = [clinic.get(path).expect(200) for path in paths]
    server.client("clinic", hospital=OTHER_HOSPITAL).create_all([
        visit(time="2024-01-09", hospital=OTHER_HOSPITAL, systolic=190, phone="13800000002"),
        visit(1, hospital=OTHER_HOSPITAL),
        *(event(kind, "2024-04-01", hospital=OTHER_HOSPITAL)
          for kind in ("called", "enrolled", "transferred", "moved_away"))])
    assert [clinic.get(path).expect(200) for path in paths] == before
    clinic.get("/v1/reports/overdue", hospital=OTHER_HOSPITAL).expect(400)
    clinic.get(f"/v1/patients/{id_number(1)}").expect(404)


def test_a_clinic_does_not_call_one_who_died_elsewhere(admin, clinic):
    def called():
        pages = [clinic.get(f"/v1/reports/{name}", total=True).expect(200)
                 for name in ("overdue", "alerts")]
        found = [sorted(entry["id_number"] for entry in page["patients"]) for page in pages]
        assert found[0] == found[1] and [page["total"] for page in pages] == [len(found[0])] * 2
        return found[0]

    admin.create_all([visit(n, time="2024-01-10", next_visit="2024-01-24", systolic=185)
                      for n in range(3)])
    death, _ = admin.create_all([event(kind, "2024-05-01", id_number(n), hospital=OTHER_HOSPITAL)
                                 for n, kind in enumerate(["died", "moved_away"])])
    assert called() == [id_number(1), id_number(2)]
    assert len(sheet_rows(clinic, "overdue")) == 2
    assert summary(clinic, id_number(0))["status"] == "died"

    admin.delete(f"/v1/records/{death['id']}", reason="mistaken",
                 headers={"If-Match": '"1"'}).expect(200)
    assert called() == [id_number(n) for n in range(3)]


def test_a_move_that_the_old_hospital_records_after_a_transfer_does_not_end_care(admin, clinic):
    admin.create_all([visit(time="2024-01-10", hospital=OTHER_HOSPITAL),
                      event("transferred", "2024-03-01"), visit(time="2024-03-01", systolic=190),
                      event("moved_away", "2024-03-15", hospital=OTHER_HOSPITAL)])
    for client in admin, clinic:
        assert summary(client, PATIENT)["status"] == "active"
        assert len(client.get("/v1/reports/alerts").expect(200)["patients"]) == 1

    admin.create(event("moved_away", "2024-03-10"))
    assert summary(admin, PATIENT)["status"] == "moved_away"


def test_a_target_does_not_tell_an_analyst_the_65th_birthday(admin, analyst):
    days = "2021-02-28", "2021-03-11", "2021-03-12", "2021-04-01"
    handle = admin.create_all([visit(time=day) for day in days])[0]["patient"]
    for client, wanted in (admin, [140, 140, 150, 150]), (analyst, [140, None, None, 150]):
        targets = [summary(client, handle, as_of=day)["target"] for day in days]
        assert [target and target["systolic"] for target in targets] == wanted


def test_an_analyst_gets_the_same_figures_and_no_identity(admin, analyst, device):
    handle = admin.create(visit(systolic=145, diastolic=85, phone="13800000001"))["patient"]
    admin.create(event("called", "2024-07-01", result="女儿接听"))
    assert total(analyst, "national", year=2024) == total(admin, "national", year=2024)
    assert total(analyst, "national", year=2024)["controlled"] == 1
    for entry in summary(analyst, handle), *listed(analyst, "overdue"):
        assert not {"id_number", "name", "phone", "birth_date", "age"} & entry.keys()
        assert entry["last_call"] == {"time": "2024-07-01"}
    analyst.get(f"/v1/patients/{PATIENT}").expect(403)
    device.get("/v1/reports/overdue").expect(403)


def test_a_cursor_keeps_its_place_as_patients_leave_the_list(admin, clinic):
    admin.create_all([visit(n) for n in range(9)])
    seen = []
    for page in admin.pages("/v1/reports/overdue", "patients", limit=2, uncalled_days=7,
                            as_of="2024-08-01"):
        seen += [entry["id_number"] for entry in page]
        admin.create_all([event("called", "2024-07-26", entry["id_number"]) for entry in page])
    assert sorted(seen) == sorted(map(id_number, range(9)))
    assert listed(admin, "overdue", uncalled_days=7, as_of="2024-08-01") == []
    assert len(listed(admin, "overdue", uncalled_days=7, as_of="2024-08-02")) == 9
    cursor = admin.get("/v1/reports/overdue", limit=1).json["next"]
    admin.get("/v1/reports/alerts", cursor=cursor).expect(400)
    clinic.get("/v1/reports/overdue", cursor=cursor).expect(400)


def test_rules_are_replaced_durably_and_printed(server, admin, clinic):
    admin.create(visit(systolic=145, diastolic=85))
    clinic.put("/v1/rules", {"elderly_age": 80}).expect(403)
    for wrong in {"elderly": 80}, {"elderly_age": "80"}, {"target_systolic": 14}:
        admin.put("/v1/rules", wrong).expect(422)
    admin.put("/v1/rules", {"elderly_age": 80}).expect(200)
    server.restart()
    report = admin.get("/v1/reports/national", year=2024).expect(200)
    assert (report["total"]["controlled"], report["rules"]["elderly_age"]) == (0, 80)
    assert "80 or over" in report["rules"]["definitions"]["controlled"]
    assert admin.put("/v1/rules", {}).expect(200)["elderly_age"] == 65


def test_bad_parameters_are_refused(admin):
    for path in ["national?year=24", "national?year=2024&month=2024-01", "hearts?month=2024",
                 "hearts?month=2024-07-01", "hearts?month=2024-13", "hearts?months=121",
                 "overdue?as_of=2024-07", "overdue?as_of=", "alerts?rule=all", "overdue?cursor=x",
                 "national/patients?number=control_rate"]:
        admin.get(f"/v1/reports/{path}").expect(400)
    admin.get("/v1/reports/diabetes").expect(404)


@pytest.mark.parametrize("report", ["national", "hearts", "quality"])
def test_a_workbook_holds_the_figures_and_the_rules(admin, report):
    admin.create(visit())
    for labels in "zh", "en":
        asked = {"month": "2024-03", "labels": labels}
        reply = admin.get(f"/v1/reports/{report}", **asked).expect(200)
        book = zipfile.ZipFile(io.BytesIO(
            admin.get(f"/v1/reports/{report}", format="xlsx", **asked).body))
        text = "".join(book.read(name).decode() for name in book.namelist())
        for wanted in HOSPITAL, *reply["rules"]["definitions"].values():
            assert wanted in text
        last_row = book.read("xl/worksheets/sheet1.xml").decode().split("<row ")[-1]
        assert [float(number) for number in re.findall(r'(?<!t="s")><v>([^<]*)', last_row)] == [
            number for number in reply["total"].values() if number is not None]


def test_a_registered_hospital_that_sent_nothing_is_silent(admin, clinic):
    admin.create(visit())
    admin.post("/v1/hospitals", {"code": OTHER_HOSPITAL, "name": "河东卫生院"}).expect(200)
    report = admin.get("/v1/reports/quality", month="2024-03").expect(200)
    assert [(row["hospital"], row["visits"], row["flags"]) for row in report["rows"]] == [
        (HOSPITAL, 1, ["silent"]), (OTHER_HOSPITAL, 0, ["silent"])]
    assert OTHER_HOSPITAL not in clinic.get("/v1/reports/quality", month="2024-03").text


def test_a_whole_list_of_patients_is_a_workbook(admin, analyst):
    admin.create_all([visit(id_number(n), phone=f"138000000{n:02}", systolic=185)
                      for n in range(30)])
    for name, params in [("overdue", {}), ("alerts", {}),
                         ("national/patients", {"year": 2024, "number": "uncontrolled"})]:
        for client, phones in (admin, 30), (analyst, 0):
            reply = client.get(f"/v1/reports/{name}", format="xlsx", **params)
            sheet = zipfile.ZipFile(io.BytesIO(reply.body)).read("xl/worksheets/sheet1.xml")
            assert (sheet.count(b"<row "), sheet.count(b">138000000")) == (31, phones)
    admin.get("/v1/reports/overdue", format="xlsx", limit=5).expect(400)


@pytest.mark.parametrize("labels, wanted", [
    ("zh", {"性别": "男性", "机构名称": "城关镇卫生院", "状态": "在管", "血压分级": "3级高血压",
            "预警": "血压危急", "预警原因": "血压未达标"}),
    ("en", {"Status": "Under care", "Grade": "Grade 3", "Alert": "Critical pressure"})])
def test_a_call_lists_workbook_has_labels_for_codes(admin, labels, wanted):
    admin.post("/v1/hospitals", {"code": HOSPITAL, "name": "城关镇卫生院"}).expect(200)
    admin.create(visit(systolic=185))
    for name in "overdue", "alerts":
        [row] = sheet_rows(admin, name, labels=labels)
        assert {heading: row[heading] for heading in wanted} == wanted


def test_every_status_and_alert_has_a_label(admin):
    calm = {"systolic": 120, "diastolic": 70}
    admin.create_all([visit(0, adverse_reaction=True, **calm), visit(1, classification="4", **calm),
                      visit(2), event("died", "2024-05-01", id_number(2)),
                      visit(3), event("moved_away", "2024-05-01", id_number(3))])
    rows = sheet_rows(admin, "national/patients", year=2024)
    assert {(row["状态"], row["预警"], row["预警原因"]) for row in rows} == {
        ("在管", "应复诊", "药物不良反应"), ("在管", "建议转诊", "出现并发症"),
        ("已死亡", None, None), ("已迁出", None, None)}


def test_one_of_anything_is_printed_in_the_singular(suifang, tmp_path):
    path = tmp_path / "one.csv"
    path.write_text(f"id_number,hospital,time\n{PATIENT},{HOSPITAL},2024-03-05\n")
    assert ": 1 row of csv" in suifang("import", path).stdout
    assert "1 of 1 patient, " in suifang("report", "overdue").stdout
    suifang("hospital", "add", OTHER_HOSPITAL, "河东卫生院")
    assert "1 record moved" in suifang("hospital", "join", HOSPITAL, OTHER_HOSPITAL).stdout


def test_a_row_has_its_hospitals_registered_name(admin, suifang, tmp_path):
    admin.create_all([visit(1), visit(2, hospital=OTHER_HOSPITAL)])
    suifang("hospital", "add", OTHER_HOSPITAL, "河东卫生院")
    rows = admin.get("/v1/reports/national", year=2024).expect(200)["rows"]
    assert [row.get("hospital_name") for row in rows] == [None, "河东卫生院"]
    assert "河东卫生院" in suifang("report", "national", "--year", 2024).stdout
    suifang("report", "national", "--year", 2024, "--output", tmp_path / "2024.xlsx")
    book = zipfile.ZipFile(tmp_path / "2024.xlsx")
    assert any("河东卫生院" in book.read(name).decode() for name in book.namelist())
    assert ".xlsx" in suifang("report", "overdue", "--output", tmp_path / "a.csv", status=2).stderr
