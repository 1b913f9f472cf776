"""An analyst reads no text that someone typed, and can learn none by asking about it."""
import io
import json
import re
import zipfile
from collections import Counter

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, visit

MARK = "qzxj"
VISITS = "hypertension_followup"
OWN_ITEM = {
    "format": 1, "name": "home_call", "number": 100, "zh": "入户", "en": "Home call",
    "fields": [
        {"number": 16, "name": "remark", "zh": "说明", "en": "Remark", "type": "text"},
        {"number": 17, "name": "nurse", "zh": "护士", "en": "Nurse", "type": "text",
         "syntax": "name", "length": 12},
        {"number": 18, "name": "income", "zh": "收入", "en": "Income", "type": "number",
         "min": 0, "max": 99999},
        {"number": 100, "name": "carers", "zh": "照护者", "en": "Carers", "type": "group",
         "members": [
             {"name": "carer", "zh": "人", "en": "Carer", "type": "text", "syntax": "name"},
             {"name": "tie", "zh": "关系", "en": "Tie", "type": "text"},
             {"name": "born", "zh": "生日", "en": "Born", "type": "date", "identifying": True},
             {"name": "hours", "zh": "小时", "en": "Hours", "type": "number", "min": 0,
              "max": 24}]}]}
INDEXES = [f"INDEX a ON {VISITS}(doctor)",
           f"GLOBAL INDEX b ON {VISITS}(referral_to, systolic)",
           f"INDEX c ON {VISITS}(systolic) INCLUDE (doctor, referral_to, medications)",
           "INDEX d ON home_call(remark) INCLUDE (nurse, carers)"]
NOT_TYPED = {"hospital", "id_number", "id_issuer", "uploader", "sha256", "file"}


def typed_fields(dataset):
    return [field for field in dataset["fields"]
            if field["type"] in ("text", "group") and field["name"] not in NOT_TYPED]


def marked(fields, ending):
    return {field["name"]: MARK + ending if field["type"] == "text"
            else [marked(field["members"], ending)]
            for field in fields if field["type"] in ("text", "group")}


def plant(server):
    """Puts the mark in every text of every item, and in every other text that comes with one."""
    admin = server.client("admin", name=MARK)
    admin.put("/v1/datasets/home_call", OWN_ITEM).expect(201)
    datasets = admin.get("/v1/datasets").expect(200)["datasets"]
    needed = {"care_event": {"event": "called"}, "home_call": {}}
    for number, dataset in enumerate(datasets):
        item = dataset["name"]
        common = {"item": item, "hospital": HOSPITAL, "id_number": id_number(number),
                  "time": "2024-03-05"}
        if item == "attachment":
            admin.post("/v1/attachments", body=MARK, content_type=f"text/{MARK}", params={
                **common, "item": None, "title": MARK, "name": MARK}).expect(201)
            continue
        common |= needed.get(item, {"systolic": 185, "diastolic": 112})
        made = admin.create({**common, **marked(typed_fields(dataset), "a"), "extra": {MARK: MARK}})
        admin.put(f"/v1/records/{made['id']}", {**common, **marked(typed_fields(dataset), "b")},
                  headers={"If-Match": "1"}, reason=MARK).expect(200)
    admin.create_all([
        visit(0, "2024-01-05", id_number=MARK, id_type="99", id_issuer=MARK, name=MARK),
        {"item": "care_event", "event": "called", "id_number": id_number(0), "hospital": HOSPITAL,
         "time": "2024-04-01", "result": MARK}])
    admin.post("/v1/records/batch", body=csv_of([visit(20, doctor=MARK, **{MARK: MARK})]),
               content_type="text/csv").expect(200)
    admin.post("/fhir/Patient", {"resourceType": "Patient", "name": [{"text": MARK}],
                                 "identifier": [{"system": f"urn:{MARK}", "value": MARK}]},
               hospital=HOSPITAL).expect(201)
    for index in INDEXES:
        admin.post("/v1/sql", {"sql": f"CREATE {index}"}).expect(200)
    return datasets


@pytest.fixture(scope="module")
def planted(start_module_server):
    server = start_module_server()
    return server.client("admin"), server.client("analyst"), plant(server)


def shows_mark(reply):
    content = reply.body + str(reply.headers).encode()
    if zipfile.is_zipfile(io.BytesIO(reply.body)):
        with zipfile.ZipFile(io.BytesIO(reply.body)) as workbook:
            content = b"".join(map(workbook.read, workbook.namelist()))
    return MARK.encode() in content.lower() or MARK.encode().hex().encode() in content


def ways_to_ask(pattern, records, datasets):
    """(path, parameters, body) for each way to call a route."""
    items = [dataset["name"] for dataset in datasets]
    if pattern == "/v1/sql":
        return [(pattern, {}, {"sql": f"{explain}SELECT * FROM {table} {rest}"})
                for table in [*items, "patients"] for explain in ("", "EXPLAIN ")
                for rest in ["", *["WHERE systolic = 185"] * (table == VISITS)]]
    if pattern.startswith("/fhir/Patient/"):
        pattern = pattern.replace("{id}", "{patient}")
    choices = {"{id}": [record["id"] for record in records], "{item}": items,
               "{patient}": {record["patient"] for record in records}, "{hospital}": [HOSPITAL],
               "{report}": ["national", "hearts", "quality"]}
    blank = next(iter(re.findall(r"{\w+}", pattern)), None)
    paths = [pattern.replace(blank, each) for each in choices[blank]] if blank else [pattern]
    asked = [{}]
    if pattern == "/v1/export":
        asked = [{"format": format, "labels": labels}
                 for format in ("csv", "ndjson", "xlsx") for labels in (None, "zh")]
    elif pattern == "/v1/stats":
        asked = [{"group_by": field["name"], "item": dataset["name"], "explain": True}
                 for dataset in datasets for field in typed_fields(dataset)]
    elif pattern == "/v1/records":
        asked += [{"item": VISITS, "systolic": 185, "fields": fields, "explain": True}
                  for fields in ("doctor,medications", "referral_to")]
        asked += [{"sort": "doctor", "limit": 1}]
    elif pattern.startswith("/v1/reports/"):
        periods = [{"month": "2024-03"}] if blank else [{}]
        if pattern.endswith("/patients"):
            periods = [{"month": "2024-03", "number": number}
                       for number in ("managed", "registered", "visits")]
        asked = [{**period, "format": format} for period in periods for format in ("json", "xlsx")]
    return [(path, params, None) for path in paths for params in asked]


def test_no_route_shows_an_analyst_a_typed_text(planted):
    admin, analyst, datasets = planted
    records = admin.rows("/v1/records")
    shown_to_admin = set()
    for pattern, methods in admin.get("/openapi.json").json["paths"].items():
        for method, operation in methods.items():
            if "analyst" not in operation.get("x-roles", []) or operation.get("security") == []:
                continue
            if "staff" in operation["tags"]:  # a session's own, which a token cannot use
                continue
            statuses = set()
            for path, params, body in ways_to_ask(pattern, records, datasets):
                reply = analyst.request(method.upper(), path, body, params=params)
                assert reply.status < 500 and not shows_mark(reply), (path, params, body)
                statuses.add(reply.status)
                if pattern not in shown_to_admin and shows_mark(
                        admin.request(method.upper(), path, body, params=params)):
                    shown_to_admin.add(pattern)
            assert 200 in statuses, pattern
    assert shown_to_admin >= {
        "/v1/records", "/v1/records/{id}", "/v1/records/{id}/versions", "/v1/patients",
        "/v1/patients/{patient}", "/v1/patients/{patient}/records", "/v1/stats", "/v1/sql",
        "/v1/export", "/v1/attachments", "/v1/reports/overdue", "/v1/reports/alerts",
        "/v1/reports/roster", "/v1/reports/{report}/patients", "/fhir/Observation", "/fhir/Patient",
        "/fhir/$export"}


def test_no_filter_tells_a_right_guess_from_a_wrong_one(planted):
    admin, analyst, datasets = planted

    def answers(client, item, name, guess):
        replies = [client.get("/v1/records", params={"item": item, name + operator: guess},
                              fields="time", explain=True)
                   for operator in ("", ".in", ".contains", ".gte", ".lt")]
        replies += [client.post("/v1/sql", {
            "sql": f"SELECT count(*) FROM {item} WHERE {test}", "params": [guess]})
            for test in (f"{name} = ?", f"instr({name}, ?)")]
        return [(reply.status, reply.json.get("detail") or reply.json) for reply in replies]

    for dataset in datasets:
        for field in typed_fields(dataset):
            asking = dataset["name"], field["name"]
            if dataset["name"] != "attachment":
                assert answers(admin, *asking, MARK + "b") != answers(admin, *asking, "zzzz")
            right, wrong = (answers(analyst, *asking, guess) for guess in (MARK + "b", "zzzz"))
            assert right == wrong, asking


@pytest.mark.parametrize("path, params", [
    ("/v1/records", {"referral_to.blank": True}), ("/v1/records", {"sort": "insulin"}),
    ("/v1/records", {"fields": "device"}), ("/v1/records", {"doctor": "赵芳"}),
    ("/v1/records", {"doctor": "abe"}), ("/v1/patients", {"medications.contains": "氨氯地平"}),
    ("/v1/export", {"fields": "remark", "format": "csv"}),
    ("/v1/stats", {"group_by": "medications"}), ("/v1/stats", {"measures": "count(referral_to)"})])
def test_a_question_that_needs_a_typed_text_is_refused_and_not_answered_with_nothing(
        planted, path, params):
    admin, analyst, _ = planted
    assert admin.get(path, params=params).status == 200
    assert "an analyst may" in analyst.get(path, params=params).expect(403)["detail"]


def test_a_list_keeps_its_entries_and_what_was_not_typed(admin, analyst):
    admin.put("/v1/datasets/home_call", OWN_ITEM).expect(201)
    admin.create_all([
        visit(medications=[{"name": "缬沙坦", "dose": "80mg", "times_per_day": 1}, {"name": "药"}]),
        {"item": "home_call", "id_number": id_number(1), "hospital": HOSPITAL, "time": "2024-01-01",
         "nurse": "赵芳",
         "carers": [{"carer": "赵芳", "tie": "女儿", "born": "1980-02-03", "hours": 3}]}])
    seen, call = analyst.rows("/v1/records")
    assert seen["medications"] == [{"times_per_day": 1}, {}]
    assert call["carers"] == [{"carer": call["nurse"], "hours": 3}]
    assert analyst.rows("/v1/records", nurse=call["nurse"]) == [call]
    assert analyst.get("/v1/stats", group_by="carers", item="home_call").json["rows"] == [
        {"carers": call["nurse"], "count": 1}]
    fields = analyst.get("/v1/datasets/home_call").json["fields"]
    assert [field["analyst"] for field in fields[-4:]] == ["nothing", "handle", "value", "members"]


def test_a_doctor_is_one_handle_under_any_plan_and_interface(server, admin, analyst, start_server):
    records = [visit(n, doctor=f"{'abcdefghijkl'[n % 12]} wu", systolic=120 + n,
                     hospital=HOSPITAL if n < 36 else OTHER_HOSPITAL) for n in range(48)]
    admin.create_all([*records, {**records[0], "item": "diabetes_followup", "time": "2024-01-01"}])
    names = {row["id"]: (row["hospital"], row["doctor"]) for row in admin.rows("/v1/records")}
    handles = {row["id"]: row["doctor"] for row in analyst.rows("/v1/records")}
    of_name = {names[id]: handle for id, handle in handles.items()}
    assert len(set(of_name.values())) == len(set(handles.values())) == len(of_name) == 24
    in_names_order = [of_name[name] for name in sorted(of_name) if name[0] == HOSPITAL]
    assert sorted(in_names_order) != in_names_order
    id, handle = min(handles.items())
    middle = sorted(of_name.values())[12]

    def found(**params):
        return {row["id"] for row in analyst.rows("/v1/records", fields="doctor", params=params)}

    def sql(text, *params):
        return analyst.post("/v1/sql", {"sql": text, "params": params}).expect(200)["rows"]

    for index in [None, *INDEXES[:3], f"GLOBAL INDEX e ON {VISITS}(doctor DESC, systolic)"]:
        if index:
            admin.post("/v1/sql", {"sql": f"CREATE {index}"}).expect(200)
        own = {each for each in handles if handles[each] == handle}
        assert found(doctor=handle) == found(doctor=handle, **{"systolic.gte": 100}) == own
        assert found(**{"doctor.lt": middle}) == {id for id in handles if handles[id] < middle}
        assert [row["doctor"] for row in analyst.rows("/v1/records", sort="doctor", limit=20)] \
            == sorted(handles.values())
        assert [(row["doctor"], row["count"])
                for row in analyst.get("/v1/stats", group_by="doctor").json["rows"]] \
            == sorted(Counter(handles.values()).items())
        assert sql(f"SELECT doctor FROM {VISITS} WHERE doctor IN (?, ?) GROUP BY 1",
                   handle, middle) == [[each] for each in sorted({handle, middle})]
    covered = analyst.get("/v1/records", item=VISITS, systolic=125, fields="doctor", explain=True)
    assert covered.json["plan"]["covered"]
    assert covered.json["records"][0]["doctor"] == of_name[HOSPITAL, "f wu"]
    server.restart()
    assert analyst.get(f"/v1/records/{id}/versions").json["versions"][0]["doctor"] == handle
    assert {row["id"]: row["doctor"] for row in map(
        json.loads, analyst.get("/v1/export").text.splitlines())} == handles

    other = start_server()
    other.client().create(records[0])
    assert other.client("analyst").rows("/v1/records")[0]["doctor"] not in of_name.values()


def test_an_expression_is_withheld_once_its_input_is(admin, analyst):
    admin.put("/v1/datasets/home_call", OWN_ITEM).expect(201)
    admin.create({"item": "home_call", "id_number": id_number(1), "hospital": HOSPITAL,
                  "time": "2024-01-01", "income": 3000})
    admin.post("/v1/sql", {"sql": "CREATE INDEX a ON home_call(income * 12 AS yearly)"}).expect(200)
    assert len(analyst.rows("/v1/records", yearly=36000)) == 1
    fields = [{**field, "identifying": field["name"] == "income"} for field in OWN_ITEM["fields"]]
    admin.put("/v1/datasets/home_call", {**OWN_ITEM, "fields": fields}).expect(200)
    analyst.get("/v1/records", yearly=36000, explain=True).expect(403)
    analyst.post("/v1/sql", {"sql": "SELECT yearly FROM home_call"}).expect(403)
    whole = analyst.post("/v1/sql", {"sql": "SELECT * FROM home_call"}).expect(200)
    assert "yearly" not in whole["columns"]
