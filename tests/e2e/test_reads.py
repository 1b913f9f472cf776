"""Histories, lists, single records and patient search, and what each role may see of them."""
from datetime import date, timedelta

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, id_number, reading, visit, visits

HISTORY = f"/v1/patients/{PATIENT}/records"


def void(client, record):
    client.delete(f"/v1/records/{record['id']}", reason="a mistake",
                  headers={"If-Match": f'"{record["version"]}"'}).expect(200)


def found(client, **filters):
    return sorted(row["id_number"] for row in client.rows("/v1/patients", "patients", **filters))


@pytest.mark.parametrize("order", ["desc", "asc"])
def test_records_of_one_day_are_each_paged_once(admin, order):
    ids = [result["id"] for result in admin.create_all([visit(n) for n in range(25)])]
    pages = list(admin.pages("/v1/records", hospital=HOSPITAL, limit=10, order=order))
    assert [len(page) for page in pages] == [10, 10, 5]
    assert [row["id"] for page in pages for row in page] == sorted(ids, reverse=order == "asc")


@pytest.mark.parametrize("path", [HISTORY, "/v1/records"])
def test_a_cursor_outlasts_writes_and_a_restart(server, admin, path):
    days = [date(2024, 1, 1) + timedelta(n) for n in range(30)]
    admin.create_all([visit(time=day) for day in days])
    first = admin.get(path, limit=10).expect(200)
    admin.create(visit(time="2024-06-01"))
    void(admin, first["records"][-1])
    server.restart()
    rest = admin.get(path, limit=20, cursor=first["next"]).expect(200)
    assert [row["time"] for row in rest["records"]] == [str(day) for day in days[19::-1]]
    assert rest["next"] is None


def test_a_cursor_belongs_to_its_filters_and_its_token(admin, clinic):
    admin.create_all([visit(n, name=f"张{n}") for n in range(5)])
    cursor = admin.get("/v1/records?systolic=150&method=1&sort=name&limit=2").json["next"]
    assert "张".encode().hex() not in cursor
    admin.get("/v1/records?sort=name&method=1&systolic=150", cursor=cursor).expect(200)
    for other in ["systolic=151&method=1&sort=name", "systolic=150&sort=name",
                  "systolic=150&method=1&sort=-name"]:
        admin.get(f"/v1/records?{other}", cursor=cursor).expect(400)
    clinic.get("/v1/records?systolic=150&method=1&sort=name", cursor=cursor).expect(400)
    for broken in [cursor[:-2], "00" * 60, "x"]:
        admin.get("/v1/records?systolic=150&method=1&sort=name", cursor=broken).expect(400)


def test_a_history_merges_hospitals_and_items(admin):
    admin.create_all([
        visit(time="2024-01-10"), visit(time="2024-03-05", hospital=OTHER_HOSPITAL, name="王建國"),
        reading(time="2024-03-05T23:59:59+08:00"), visit(time="2024-03-06"), visit(7)])

    def times(**options):
        return [row["time"][5:13] for row in admin.history(PATIENT, limit=2, **options)]

    assert times() == ["03-06", "03-05T23", "03-05", "01-10"]
    assert times(order="asc") == times()[::-1]
    assert times(item="bp_reading") == ["03-05T23"]
    assert times(hospital=OTHER_HOSPITAL) == times(name="王建國") == ["03-05"]
    assert times(params={"from": "2024-03-05", "to": "2024-03-05"}) == ["03-05T23", "03-05"]
    assert times(to="2024-02") == ["01-10"]
    page = admin.get(HISTORY, offset=3, total=True).expect(200)
    assert (len(page["records"]), page["total"], page["next"]) == (1, 4, None)
    assert admin.history(page["records"][0]["patient"]) == admin.history(PATIENT)
    assert admin.history(id_number(8)) == []


def test_a_page_of_a_long_history_reads_only_that_page(admin):
    admin.create_all(visits(3000))
    path = f"/v1/patients/{id_number(0)}/records"
    for options in [{}, {"order": "asc"}, {"to": "2018-06-01"}]:
        cursor = admin.get(path, limit=1000, **options).json["next"]
        plan = admin.get(path, cursor=cursor, explain=True, **options).json["plan"]
        assert plan["records_read"] == 21


def test_one_record_with_its_version_labels_and_fields(admin):
    sent = visit(weight=70.5, symptoms=["2"], referral_reason="头晕")
    created = admin.create(sent)
    reply = admin.get(f"/v1/records/{created['id']}")
    assert reply.headers["ETag"] == '"1"'
    assert reply.expect(200).items() >= sent.items()
    handles = {name: created[name] for name in ["id", "patient", "version"]}
    assert admin.get(f"/v1/records/{created['id']}", fields="method,age", labels="zh").json == {
        **handles, "method": "门诊", "age": 67}
    for absent in [created["id"][:-1] + "1", "0" * 62, "f" * 62, "nothing"]:
        admin.get(f"/v1/records/{absent}").expect(404)
    void(admin, created)
    admin.get(f"/v1/records/{created['id']}").expect(404)


@pytest.fixture(scope="module")
def three_visits(start_module_server):
    client = start_module_server().client()
    client.create_all([
        visit(0, "2024-01-31", systolic=139, weight=70.5, symptoms=["2", "6"], doctor="Li Hua",
              medications=[{"name": "苯磺酸氨氯地平"}], next_visit="2024-04-30"),
        visit(1, "2024-02-01", systolic=140, method="3", symptoms=["6"], referral_reason="胸闷"),
        visit(2, "2024-02-29T23:30:00+08:00", systolic=None, diastolic=None, weight=70.4)])
    return client


@pytest.mark.parametrize("name, value, patients", [
    ("systolic.gt", "139.5", [1]), ("systolic.lte", "139.5", [0]), ("systolic", "139.5", []),
    ("systolic.in", "140,139,140", [0, 1]), ("systolic.lt", "9000", [0, 1]),
    ("systolic.blank", "true", [2]), ("weight.gt", "70.4", [0]), ("method", "电话", [1]),
    ("symptoms", "2", [0]), ("symptoms.in", "2,6", [0, 1]), ("doctor.contains", "li h", [0]),
    ("medications.contains", "氨氯地平", [0]), ("referral_reason.contains", "闷", [1]),
    ("time", "2024-02", [1, 2]), ("time.in", "2024-01-31,2024-02-29", [0, 2]),
    ("time.gt", "2024-02-01", [2]), ("next_visit.lte", "2024-04", [0]),
    ("age.gte", "84", [0, 1, 2]),
    ("id_number", id_number(1), [1]), ("hospital.contains", "4701", [0, 1, 2]),
    ("item.in", "bp_reading,care_event", []),
])
def test_filters(three_visits, name, value, patients):
    rows = three_visits.rows("/v1/records", params={name: value})
    assert sorted(row["id_number"] for row in rows) == [id_number(n) for n in patients]
    assert found(three_visits, params={name: value}) == [id_number(n) for n in patients]


@pytest.mark.parametrize("query, named", [
    ("systolc=1", "systolic"), ("systolic.above=1", "gte"), ("systolic=王建国", "systolic"),
    ("systolic=", "blank"), ("systolic.contains=1", "systolic"), ("from=王建国", "time"),
    ("sort=medications", "medications"), ("sort=-wieght", "weight"), ("fields=nme", "name"),
    ("item=王建国", "item"), ("limit=1001", "limit"), ("sort=name&order=asc", "order"),
    ("patient=王建国", "patient"), ("王建国=1", "field"),
])
def test_a_bad_query_names_its_fault_and_no_value(three_visits, query, named):
    reply = three_visits.get("/v1/records", params=dict(p.split("=") for p in query.split("&")))
    assert reply.status == 400 and named in reply.text and "王建国" not in reply.text


def test_names_are_kept_and_found_however_they_are_typed(admin):
    names = ["阿依古丽·买买提", "刘䶮", "𠮷田", "Anna Lee", "王", "王建", "建王建国"]
    admin.create_all([visit(n, name=name) for n, name in enumerate(names)])

    def names_found(**filters):
        return [names[n] for n in range(len(names)) if id_number(n) in found(admin, **filters)]

    for name in names:
        assert [row["name"] for row in admin.rows("/v1/patients", "patients", name=name)] == [name]
    assert names_found(name="阿依古丽•买买提") == names[:1]
    for part, wanted in [("丽•买", names[:1]), ("䶮", ["刘䶮"]), ("𠮷", ["𠮷田"]), ("王", names[4:]),
                         ("ＮＮＡ l", ["Anna Lee"]), ("王建国", names[6:]), ("王建王", [])]:
        assert names_found(params={"name.contains": part}) == wanted


def test_a_patient_is_found_by_any_spelling_and_any_identifier(admin):
    admin.create_all([
        visit(phone="13800000001"), visit(time="2024-04-01", name="李娜", record_number="A-17"),
        visit("0001", id_type="99"), visit("0001", id_type="99", hospital=OTHER_HOSPITAL)])
    for filters in [{"name": "李娜"}, {"phone": "13800000001"}, {"record_number": "a-17"},
                    {"id_number": "110199560312001"}, {"name": "李娜", "phone": "13800000001"}]:
        assert found(admin, **filters) == [PATIENT]
    assert found(admin, name="王建国") == ["0001", "0001", PATIENT]
    assert found(admin, id_number="0001", hospital=OTHER_HOSPITAL) == ["0001"]
    assert found(admin, name="李娜", to="2023") == []
    page = admin.get("/v1/patients", name="李娜", total=True, explain=True).expect(200)
    assert page["patients"][0].items() >= {"name": "王建国", "phone": "13800000001"}.items()
    assert (page["total"], page["plan"]["indexes"]) == (1, ["patient_search"])


def test_other_hospitals_leave_no_trace_in_a_clinics_answers(admin, clinic):
    admin.post("/v1/indexes", {"name": "by_systolic", "columns": ["systolic"]}).expect(201)
    admin.create_all([visit(), visit(1, systolic=170), *map(visit, range(100, 160))])
    questions = [(path, {**filters, "total": True, "explain": True})
                 for path in ["/v1/records", "/v1/patients", HISTORY]
                 for filters in [{}, {"name": "李娜"}, {"name.contains": "娜"}, {"systolic": 199},
                                 {"phone": "13800000002"}, {"hospital.contains": OTHER_HOSPITAL},
                                 {"id_number": id_number(2)}, {"systolic.gt": 160}]]
    questions += [("/v1/records", {"sort": "-systolic", "explain": True}),
                  (f"/v1/patients/{id_number(2)}/records", {"explain": True})]

    def answers():
        """A cursor is sealed afresh each time."""
        pages = [clinic.get(path, params=params).expect(200) for path, params in questions]
        return [{**page, "next": bool(page["next"])} for page in pages]

    before = answers()
    hidden = admin.create_all([
        visit(patient, hospital=OTHER_HOSPITAL, name="李娜", phone="13800000002", systolic=199)
        for patient in [PATIENT, 2]])
    assert answers() == before
    clinic.get(f"/v1/records/{hidden[0]['id']}").expect(404)


def test_shared_history_opens_only_those_whom_the_clinic_enrolled(server, admin, clinic):
    sharing = server.client("clinic", shared_history=True)
    elsewhere = {"hospital": OTHER_HOSPITAL, "name": "李娜", "phone": "13800000002"}
    event = {"item": "care_event", "hospital": HOSPITAL, "time": "2024-01-01", "name": "王建国"}
    own = admin.create_all([
        {**event, "id_number": id_number(0), "event": "enrolled"}, visit(1, "2024-01-01"),
        {**event, "id_number": id_number(2), "event": "called"}, reading(3),
        {**event, **elsewhere, "id_number": id_number(0), "event": "transferred"}])
    others = admin.create_all([visit(n, **elsewhere) for n in range(5)])

    for n, other in enumerate(others):
        sharing.get(f"/v1/records/{other['id']}").expect(200 if n == 0 else 404)
        clinic.get(f"/v1/records/{other['id']}").expect(404)
    lengths = [len(sharing.history(id_number(n), sort="systolic")) for n in range(5)]
    assert lengths == [3, 1, 1, 1, 0]
    shared = sharing.history(id_number(0))[0]
    assert (shared["hospital"], shared["name"], shared.get("phone")) == (
        OTHER_HOSPITAL, "王建国", None)
    assert sharing.history(id_number(0), name="李娜") == []
    assert {row["hospital"] for row in sharing.rows("/v1/records")} == {HOSPITAL}
    void(admin, own[0])
    assert sharing.history(id_number(0)) == []


def test_an_analyst_neither_sees_nor_uses_what_identifies(admin, analyst):
    created = admin.create(visit(phone="13800000001", referral_reason="头晕"))
    identifying = ["id_number", "name", "phone", "birth_date", "referral_reason", "extra"]
    history = f"/v1/patients/{created['patient']}/records"
    for path in ["/v1/records", history, f"/v1/records/{created['id']}", "/v1/patients"]:
        reply = analyst.get(path)
        assert created["patient"] in reply.text
        assert not [name for name in identifying if f'"{name}"' in reply.text]
    for name in identifying:
        for params in [{f"{name}.blank": False}, {"sort": name}, {"fields": name}]:
            analyst.get("/v1/records", params=params).expect(403)
            analyst.get(history, params=params).expect(403)
    analyst.get("/v1/patients", name="王建国").expect(403)
    analyst.get(HISTORY).expect(403)
    [row] = analyst.rows("/v1/records", age=67, fields="age,sex")
    assert (row["age"], "birth_date" in row) == (67, False)


def test_the_history_command(suifang, admin):
    admin.create_all([visit(), visit(time="2024-06-01", systolic=132, diastolic=84)])
    lines = suifang("history", PATIENT, "--limit", 1).stdout.splitlines()
    assert "systolic" in lines[0] and "132" in lines[-1] and "王建国" in lines[-1]
    assert suifang("history", PATIENT, "--json").json == admin.get(HISTORY).json
    assert "110199" not in suifang("history", "110199195603120017", status=1).stderr


def test_a_whole_name_is_not_found_by_its_beginning_or_its_end(admin):
    names = ["王", "建国", "王建", "王建国", "欧王建国", "国"]
    admin.create_all([visit(n, name=name) for n, name in enumerate(names)])
    for n, name in enumerate(names):
        assert found(admin, name=name) == [id_number(n)]
        assert found(admin, **{"name.contains": name}) == sorted(
            id_number(m) for m, other in enumerate(names) if name in other)


def test_a_name_that_was_often_sought_in_vain_is_found_once_stored(server, admin):
    admin.create_all([visit(n, name="李娜") for n in range(40)])
    for count in range(40, 43):
        server.restart()  # which leaves everything in the shards' files
        for _ in range(12):
            assert len(found(admin, name="李娜")) == 40
            assert found(admin, name=f"赵{count}") == []
        admin.create(visit(count, name=f"赵{count}"))
        assert found(admin, name=f"赵{count}") == [id_number(count)]


def test_a_filter_on_an_id_number_reads_no_more_than_its_page(admin):
    admin.create_all([visit(time=date(2024, 1, 1) + timedelta(n)) for n in range(50)])
    page = admin.get("/v1/records", id_number=PATIENT, limit=2, explain="true").expect(200)
    assert [row["time"] for row in page["records"]] == ["2024-02-19", "2024-02-18"]
    assert page["plan"]["records_read"] <= 3
    admin.create(visit(id_type="99", time="2024-06-01"))
    assert len(admin.rows("/v1/records", id_number=PATIENT)) == 51


def test_a_merged_handle_filters_as_it_opens_a_history(admin):
    old, survivor = (admin.create(visit(n, f"2024-0{n}-01"))["patient"] for n in (1, 2))
    admin.post(f"/v1/patients/{old}/merge", {"into": survivor}, reason="typo").expect(200)
    assert len(admin.history(old)) == 2
    assert admin.rows("/v1/records", patient=old) == admin.history(old)
    assert admin.get("/v1/stats", patient=old).json["rows"] == [{"count": 2}]


def test_a_death_recorded_twice_has_one_date_in_fhir_and_the_register(admin):
    made = admin.create_all([{"item": "care_event", "event": "died", "id_number": PATIENT,
                              "hospital": HOSPITAL, "time": day}
                             for day in ("2024-05-01", "2024-07-01")])
    assert admin.get(f"/v1/patients/{PATIENT}", as_of="2024-05-01").json["status"] == "died"
    assert admin.get(f"/fhir/Patient/{made[0]['patient']}").json["deceasedDateTime"] == "2024-05-01"
