"""Items that come from a dataset file alone: a user's own, and the diabetes form."""
import json
import re

from support import HOSPITAL, PATIENT, Program, id_number, visit
from support.program import ROOT

ASTHMA = json.loads(re.search(r'```json\n(\{"format".*?)```',
                              (ROOT / "docs/datasets.md").read_text(), re.S)[1])
ROUTE = "/v1/datasets/asthma_followup"


def field(name, number=100, **more):
    return {"number": number, "name": name, "zh": f"字段{number}", "en": f"Field {number}",
            "type": "number", "min": 0, "max": 999, **more}


def extended(dataset, *fields):
    return {**dataset, "fields": [*dataset["fields"], *fields]}


def asthma(patient, **fields):
    return {"item": "asthma_followup", "id_number": id_number(patient), "hospital": HOSPITAL,
            "time": "2024-03-05", **fields}


def sql(client, statement):
    return client.post("/v1/sql", {"sql": statement}).expect(200)["rows"]


def test_a_new_item_works_at_once_everywhere_and_after_a_restart(server, admin, suifang, tmp_path):
    path = tmp_path / "asthma.json"
    path.write_text(json.dumps(ASTHMA, ensure_ascii=False), encoding="utf-8-sig")
    assert "would be created" in suifang("dataset", "load", path, "--dry-run").stdout
    admin.post("/v1/records", asthma(0, peak_flow=300)).expect(422)
    suifang("dataset", "load", path)
    assert "哮喘随访" in suifang("dataset", "list").stdout
    admin.create_all([asthma(n, peak_flow=100 + n, control="差") for n in range(200)])
    suifang("import", "-", "--item", "asthma_followup", "--hospital", HOSPITAL,
            stdin=f"身份证号,time,PEF\n{PATIENT},2024/3/6,450\n")
    sql(admin, "CREATE INDEX flow ON asthma_followup (peak_flow) INCLUDE (control)")

    wording = {"number": 101, "name": "systolic", "zh": "描述", "en": "In words", "type": "text"}
    assert admin.put(ROUTE, extended(ASTHMA, field("group"), wording)).expect(200)[
        "status"] == "replaced"
    assert "alert" not in admin.create(asthma(200, peak_flow=460, group=7, systolic="high"))
    assert admin.post("/v1/records", asthma(0, peak_flow=100, control="2")).status == 200
    for _ in "before", "after":
        page = admin.get("/v1/records", item="asthma_followup", explain=True, sort="peak_flow",
                         params={"peak_flow.gt": 400}).expect(200)
        assert [(row["peak_flow"], row.get("group")) for row in page["records"]] == [
            (450, None), (460, 7)]
        assert page["plan"]["indexes"] == ["flow"]
        assert sql(admin, 'SELECT count(*), max("group") FROM asthma_followup') == [[202, 7]]
        assert len(admin.rows("/v1/records", systolic=150)) == 0
        assert len(suifang("export").ndjson) == 202
        suifang("check")
        server.restart()


def test_changes_that_would_misread_records_are_refused(admin):
    admin.put(ROUTE, ASTHMA).expect(201)
    admin.create(asthma(0, peak_flow=300))
    sql(admin, "CREATE INDEX twice ON asthma_followup (peak_flow * 2 AS doubled)")
    flow, *others = ASTHMA["fields"]
    for changed in [{**ASTHMA, "fields": [{**flow, "decimals": 1}, *others]},
                    {**ASTHMA, "fields": others}, {**ASTHMA, "number": 101},
                    {**ASTHMA, "code_tables": {"levels": ASTHMA["code_tables"]["levels"][::-1]}},
                    extended(ASTHMA, field("doubled"))]:
        admin.put(ROUTE, changed).expect(409)
    admin.put(ROUTE, extended(ASTHMA, field("age"))).expect(422)
    admin.put("/v1/datasets/other", ASTHMA).expect(422)
    admin.put("/v1/datasets/other", {**ASTHMA, "name": "other"}).expect(409)
    admin.put("/v1/datasets/other", {**ASTHMA, "name": "other", "number": 50}).expect(422)
    admin.put(ROUTE, body="{").expect(400)
    assert admin.get(f"{ROUTE}/file").json == ASTHMA
    assert admin.history(id_number(0))[0]["peak_flow"] == 300


def test_a_built_in_item_takes_another_field(server, admin, suifang):
    admin.create(visit(0))
    form = suifang("dataset", "show", "hypertension_followup").json
    admin.put("/v1/datasets/hypertension_followup", extended(form, field("neck", 99))).expect(422)
    admin.put("/v1/datasets/hypertension_followup", extended(form, field("neck", 127))).expect(200)
    admin.create(visit(1, neck=41))
    server.restart()
    assert sql(admin, "SELECT neck FROM hypertension_followup ORDER BY 1") == [[None], [41]]
    assert admin.get("/v1/reports/national", year=2024).json["total"]["managed"] == 2
    suifang("check")


def test_diabetes_visits_from_a_sheet_to_an_export_and_back(admin, suifang, tmp_path):
    suifang("import", "-", "--item", "diabetes_followup", "--hospital", HOSPITAL, stdin=(
        "身份证号,姓名,随访日期,空腹血糖,糖化血红蛋白,血压\n"
        f"{PATIENT},王建国,2024年3月5日,7.8,7.2%,135/85\n{id_number(1)},李梅,2024/3/6,5.6,,\n"))
    admin.create(visit())
    [record] = admin.history(PATIENT, item="diabetes_followup")
    assert (record["fasting_glucose"], record["hba1c"], record["diastolic"]) == (7.8, 7.2, 85)
    assert admin.rows("/v1/records", params={"fasting_glucose.gte": 7}) == [record]
    admin.post("/v1/records", {**record, "fasting_glucose": 8}).expect(409)
    admin.post("/v1/records", {**record, "hba1c": 72}).expect(422)
    assert sql(admin, "SELECT d.hba1c, h.systolic FROM diabetes_followup d "
                      "JOIN hypertension_followup h USING (patient)") == [[7.2, 150]]

    copy = Program(tmp_path / "copy")
    copy("import", "-", stdin=suifang("export", "--format", "csv").output)
    [again] = [row for row in copy("export").ndjson if "hba1c" in row]
    assert {**again, "id": record["id"], "patient": record["patient"]} == record
