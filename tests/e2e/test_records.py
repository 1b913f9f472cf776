"""Writing records over HTTP, one at a time and in batches."""
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, csv_of, id_number, reading, visit, visits

BATCH = "/v1/records/batch"


def stored_count(admin):
    return sum(shard["records"] for shard in admin.get("/v1/shards").expect(200)["shards"])


def statuses(reply):
    return [result["status"] for result in reply["results"]]


def ndjson_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_created_duplicate_conflict_corrected(admin):
    first = admin.create(visit())
    assert first == {"status": "created", "id": first["id"], "patient": first["patient"],
                     "version": 1, "warnings": []}
    assert admin.post("/v1/records", visit()).expect(200) == {**first, "status": "duplicate"}

    other = visit(systolic=138, diastolic=86)
    conflict = admin.post("/v1/records", other).expect(409)
    assert conflict["id"] == first["id"]
    assert conflict["differing"] == ["systolic", "diastolic"]
    assert [error["field"] for error in conflict["errors"]] == conflict["differing"]

    corrected = admin.post("/v1/records", other, on_conflict="correct", reason="误录").expect(200)
    assert corrected == {**first, "status": "corrected", "version": 2}
    assert admin.create(visit(systolic=170), on_conflict="keep")["id"] != first["id"]
    assert stored_count(admin) == 2


@pytest.mark.threads
def test_one_record_on_eight_connections_and_after_a_restart(server):
    clients = [server.client() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda client: client.post("/v1/records", visit()).json, clients))
    server.restart()
    replies.append(clients[0].post("/v1/records", visit()).json)
    assert sorted(reply["status"] for reply in replies) == ["created"] + ["duplicate"] * 8
    assert len({reply["id"] for reply in replies}) == 1


def test_one_refusal_names_every_bad_field_and_quotes_no_value(admin):
    reply = admin.post("/v1/records", visit(PATIENT[:-1] + "7", systolic="xyz", wieght=70))
    problem = reply.expect(422)
    assert reply.headers["Content-Type"] == "application/problem+json"
    messages = {error["field"]: error["message"] for error in problem["errors"]}
    assert set(messages) == {"id_number", "systolic", "wieght"}
    assert "weight" in messages["wieght"]
    assert PATIENT[:-1] not in reply.text and "xyz" not in reply.text


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"7", b'{"a":1,"a":2}', b'{"name":"\xff"}',
                                  b"[" * 5000])
def test_a_body_that_is_not_one_object(admin, body):
    assert admin.post("/v1/records", body=body).expect(400)["code"] == "bad_request"


def test_impossible_pressures_get_a_hint(admin):
    assert "kPa" in admin.post("/v1/records", visit(systolic=18.7, diastolic=12.0)).text
    assert "swap" in admin.post("/v1/records", visit(systolic=80, diastolic=130)).text
    assert stored_count(admin) == 0


def test_times_ahead_and_a_reset_clock(admin):
    now = datetime.now(timezone.utc).replace(microsecond=0)
    assert admin.create(reading(time=(now + timedelta(minutes=3)).isoformat()))["warnings"] == []
    far = admin.post("/v1/records", reading(time=(now + timedelta(days=3653)).isoformat()))
    assert far.expect(422)["errors"][0]["field"] == "time"
    (warning,) = admin.create(reading(time="2000-01-01 00:00"))["warnings"]
    assert warning["field"] == "time" and "reset" in warning["message"]


def test_days_follow_the_store_and_not_the_machine(start_server):
    admin = start_server(env={"TZ": "America/Denver"}).client()
    admin.create_all([visit(time="2024-04-01"), visit(time="2024-03-31T16:30:00Z")])
    on_the_day = admin.history(PATIENT, params={"from": "2024-04-01", "to": "2024-04-01"})
    assert [row["time"] for row in on_the_day] == ["2024-04-01T00:30:00+08:00", "2024-04-01"]


def test_spellings_of_one_id_number_are_one_patient(admin):
    stem = "11019919560312018"
    spellings = [stem + "X", stem + "x", stem + "Ｘ", stem + "Ⅹ", f"'{stem}X", stem + "X\t",
                 f'="{stem}X"']
    assert len({admin.post("/v1/records", visit(number)).expect(200, 201)["id"]
                for number in spellings}) == 1
    assert admin.create(visit())["id"] == \
        admin.post("/v1/records", visit("110199560312001")).expect(200)["id"]


def test_another_name_is_stored_with_a_warning(admin):
    admin.create(visit())
    (warning,) = admin.create(visit(time="2024-06-05", name="李娜"))["warnings"]
    assert warning["code"] == "name_differs"


def test_a_local_identifier_belongs_to_its_hospital(admin):
    results = admin.create_all([visit("0001", id_type="99", hospital=hospital)
                                for hospital in (HOSPITAL, OTHER_HOSPITAL)])
    assert results[0]["patient"] != results[1]["patient"]


@pytest.mark.parametrize("content_type", ["application/json", "application/x-ndjson", "text/csv",
                                          None])
def test_rows_stand_or_fall_alone(admin, content_type):
    encode = {"application/x-ndjson": ndjson_of, "text/csv": csv_of}.get(content_type, json.dumps)

    def send(rows):
        return admin.post(BATCH, body=encode(rows), content_type=content_type).expect(200)

    reply = send([visit(1), visit(2, systolic="abc"), visit(3)])
    assert statuses(reply) == ["created", "rejected", "created"]
    assert [result["index"] for result in reply["results"]] == [0, 1, 2]
    assert reply["results"][1]["row"] == (3 if content_type == "text/csv" else 2)
    assert reply["results"][1]["errors"][0]["field"] == "systolic"
    assert (reply["created"], reply["duplicate"], reply["rejected"]) == (2, 0, 1)
    assert statuses(send([visit(1), visit(2), visit(3)])) == ["duplicate", "created", "duplicate"]
    assert stored_count(admin) == 3


@pytest.mark.parametrize("between", [0, 5000])
def test_a_conflict_names_the_other_row(admin, between):
    rows = [visit(systolic=162, diastolic=98), *visits(between, 100),
            visit(systolic=138, diastolic=86)]
    reply = admin.post(BATCH, body=csv_of(rows), content_type="text/csv",
                       headers={"Prefer": "return=minimal"}).expect(200)
    assert (reply["created"], reply["rejected"]) == (between + 1, 1)
    (conflict,) = reply["results"]
    assert (conflict["status"], conflict["row"]) == ("conflict", between + 3)
    assert (conflict["other_index"], conflict["other_row"]) == (0, 2)
    assert "line 2" in conflict["errors"][0]["message"]


@pytest.mark.parametrize("make, mode", [(reading, None), (visit, "keep")])
def test_kept_records_stay_two_in_any_order(admin, make, mode):
    rows = [make(systolic=162, diastolic=98), make(systolic=138, diastolic=86)]
    admin.create_all(rows, on_conflict=mode)
    assert admin.post(BATCH, rows[::-1], on_conflict=mode).expect(200)["duplicate"] == 2
    assert stored_count(admin) == 2


def test_a_csv_batch_as_a_clinic_saves_it(admin):
    table = (f"随访登记表\r\n身份证号,姓名,随访日期,血压,村组\r\n{PATIENT},王建国,05/03/2024,150/95,三组\r\n"
             f"{id_number(1)},李娜,25/03/2024,138/86,一组\r\n")
    reply = admin.post(BATCH, body=table.encode("gbk"), content_type="text/csv; charset=GBK",
                       hospital=HOSPITAL).expect(200)
    assert (reply["created"], reply["passed_over"]) == (2, 1)
    assert ("村组", "kept_as_extra") in [(n["field"], n["code"]) for n in reply["column_notes"]]
    assert admin.post("/v1/records", visit(method=None)).expect(200)["status"] == "duplicate"


def test_a_broken_batch_stores_nothing(admin):
    admin.post(BATCH, body=json.dumps(visits(3))[:-20], content_type="application/json").expect(400)
    assert stored_count(admin) == 0
    assert admin.post(BATCH, []).expect(200)["results"] == []


def test_a_batch_of_100000_rows(admin):
    header, *rows = csv_of(visits(1000, 1000)).splitlines(keepends=True)
    day = "".join(rows)
    body = header + "".join(day.replace("2015-01-01", f"{2010 + n // 10}-01-{10 + n % 10}")
                            for n in range(100))
    reply = admin.post(BATCH, body=body, content_type="text/csv").expect(200)
    assert reply["created"] == len(reply["results"]) == stored_count(admin) == 100_000


@pytest.mark.threads
@pytest.mark.parametrize("patients", [1, 7, 500])
def test_a_batch_shared_among_cores_decides_each_patient_once(admin, patients):
    rows = [sent for row in visits(600, patients)
            for sent in (row, {**row, "phone": "13800000001"}, {**row, "heart_rate": 70})]
    reply = admin.post(BATCH, rows).expect(200)
    assert statuses(reply) == ["created", "duplicate", "conflict"] * 600
    assert stored_count(admin) == 600
    found = admin.get("/v1/patients", phone="13800000001", total=True).expect(200)
    assert found["total"] == patients


def test_a_batch_past_the_row_limit_stores_nothing(admin):
    body = ndjson_of([visit()]) + "1\n" * 250_000
    problem = admin.post(BATCH, body=body, content_type="application/x-ndjson").expect(413)
    assert "250000" in problem["detail"]
    assert stored_count(admin) == 0


def test_a_clinic_writes_only_its_own_hospital(clinic, admin):
    assert clinic.create(visit(hospital=None))["id"] == \
        admin.post("/v1/records", visit()).expect(200)["id"]
    clinic.post("/v1/records", visit(hospital=OTHER_HOSPITAL)).expect(403)
    reply = clinic.post(BATCH, [visit(1, hospital=OTHER_HOSPITAL), visit(2)]).expect(200)
    assert statuses(reply) == ["rejected", "created"]
    assert clinic.post(BATCH, [visit(3, hospital=None)], hospital=OTHER_HOSPITAL).json["rejected"]
    assert stored_count(admin) == 2


def test_a_device_writes_only_its_patients_readings(device, admin):
    bare = device.create(reading(None, item=None, hospital=None))
    assert admin.post("/v1/records", reading()).expect(200)["id"] == bare["id"]
    for other in (reading(1), reading(hospital=OTHER_HOSPITAL),
                  visit(item="hypertension_followup")):
        device.post("/v1/records", other).expect(403)


def test_a_device_bound_by_handle_to_a_local_identifier(server, admin):
    handle = admin.create(visit("0001", id_type="99"))["patient"]
    assert server.client("device", patient=handle).create(reading(None))["patient"] == handle


def test_datasets_and_shards(start_server):
    admin = start_server("--shards", "4").client()
    assert len(admin.get("/v1/shards").expect(200)["shards"]) == 4
    assert admin.get("/v1/datasets/bp_reading").expect(200) in \
        admin.get("/v1/datasets").expect(200)["datasets"]
    admin.get("/v1/datasets/nothing").expect(404)


def test_a_duplicate_says_when_its_unknown_columns_are_dropped(admin):
    def send(**columns):
        reply = admin.post("/v1/records/batch", body=csv_of([visit(**columns)])).expect(200)
        return [warning["code"] for warning in reply["results"][0]["warnings"]]

    assert send(村组="一组") == send(村组="一组") == send() == []
    assert send(村组="二组") == ["extra_ignored"]
    assert [row["extra"] for row in admin.history(PATIENT)] == [{"村组": "一组"}]
