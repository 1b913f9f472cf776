"""The hospitals' register, and joining two hospitals."""
import json
import random
import threading
from urllib.parse import quote

import pytest

from support import (HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, reading, visit, visits,
                     wait_until)
from support.frozen import ask
from support.importing import amend, counts, exported, import_rows, undo

NAME = "城关镇卫生院"


def join(admin, hospital=NAME, into=HOSPITAL):
    return admin.post(f"/v1/hospitals/{quote(hospital)}/join", {"into": into})


def unjoin(admin, hospital=NAME):
    return admin.delete(f"/v1/hospitals/{quote(hospital)}/join")


def held(client):
    """Every record, less its version."""
    return sorted(({**record, "version": None} for record in exported(client)),
                  key=lambda record: record["id"])


def test_a_name_in_one_file_and_a_code_in_another_are_one_hospital(suifang):
    suifang("hospital", "add", HOSPITAL, NAME, "城关卫生院")
    for hospital, expected in ((NAME, (2, 0, 0, 0)), (HOSPITAL, (0, 2, 0, 0))):
        rows = [visit(hospital=hospital, id_type="01"),
                visit("0001", hospital=hospital, id_type="99")]
        result = suifang("import", "-", "--json", stdin=csv_of(rows)).json
        assert counts(result) == expected and result["new_hospitals"] == []
    assert [record["hospital"] for record in suifang("export", "--hospital", "城关卫生院").ndjson] \
        == [HOSPITAL] * 2
    assert NAME in suifang("hospital", "list").stdout

    assert suifang("hospital", "unalias", NAME, "城关卫生院", "--json").json == \
        {"hospital": HOSPITAL, "code": HOSPITAL, "name": NAME, "aliases": [NAME], "joined": []}
    suifang("import", "-", stdin=csv_of([visit(hospital="城关卫生院")]))
    assert "join" in suifang("hospital", "alias", HOSPITAL, "城关卫生院", status=1).stderr
    assert "1 found there already" in suifang("hospital", "join", "城关卫生院", NAME).stdout
    suifang("hospital", "unjoin", "城关卫生院")
    assert len(suifang("export").ndjson) == 3


def test_a_new_entry_takes_nothing_of_another_hospitals(server, admin):
    entry = {"code": HOSPITAL, "name": NAME, "aliases": ["城关卫生院"]}
    admin.post("/v1/hospitals", entry).expect(200)
    admin.post("/v1/hospitals", {"name": "南山卫生院"}).expect(200)
    admin.create_all([visit(), visit(hospital="河西卫生院"), visit(hospital="470100042")])
    before = admin.get("/v1/hospitals").json
    for text in (HOSPITAL, NAME, "城关卫生院", "南山卫生院"):
        for taking in ({"code": text, "name": "新卫生院"}, {"code": OTHER_HOSPITAL, "name": text},
                       {"code": OTHER_HOSPITAL, "aliases": [text]},
                       {"hospital": OTHER_HOSPITAL, "name": text}):
            admin.post("/v1/hospitals", taking).expect(409)
    admin.post("/v1/hospitals", {"code": OTHER_HOSPITAL, "aliases": ["470100042"]}).expect(409)
    for repeat in (entry, {"code": HOSPITAL}, {"name": NAME}, {"name": "南山卫生院"}):
        admin.post("/v1/hospitals", repeat).expect(200)
    assert admin.get("/v1/hospitals").json == before
    assert exported(server.client("clinic", hospital=OTHER_HOSPITAL)) == []

    brought = [{"code": "470100034", "name": "河西卫生院"}, {"code": "470100042", "name": "河东卫生院"}]
    for named in brought * 2:
        assert admin.post("/v1/hospitals", named).expect(200).items() >= named.items()
    join(admin, "470100042").expect(200)
    assert admin.post("/v1/hospitals", brought[1]).expect(200)["name"] == NAME


def test_a_hospital_is_edited_and_its_tokens_stay_with_it(server, admin, suifang):
    suifang("hospital", "add", HOSPITAL, NAME)
    suifang("hospital", "add", OTHER_HOSPITAL, "河西卫生院")
    token = admin.post("/v1/tokens", {"role": "clinic", "hospital": NAME}).expect(201)
    server.connect(token["token"]).create(visit())
    edited = suifang("hospital", "edit", NAME, "--name", "城关中心卫生院", "--json").json
    assert (edited["code"], edited["name"]) == (HOSPITAL, "城关中心卫生院")
    assert len(exported(server.connect(token["token"]))) == 1
    for taking in ({"code": OTHER_HOSPITAL}, {"name": "河西卫生院"}, {"aliases": ["河西卫生院"]}):
        admin.put(f"/v1/hospitals/{HOSPITAL}", taking).expect(409)
    admin.put("/v1/hospitals/470100034", {"name": "南山卫生院"}).expect(404)

    assert "Revoke" in suifang("hospital", "unalias", HOSPITAL, NAME, status=1).stderr
    admin.delete(f"/v1/tokens/{token['id']}").expect(200)
    suifang("hospital", "unalias", HOSPITAL, NAME)


def test_a_join_deduplicates_and_can_be_undone(server, admin, clinic, suifang):
    named = server.connect(admin.post("/v1/tokens", {"role": "clinic", "hospital": NAME})
                           .expect(201)["token"])
    file = [visit(n, hospital=NAME, other_signs="水肿") for n in range(5)]
    import_rows(named, file)
    import_rows(clinic, [visit(0, other_signs="水肿"), visit(1, systolic=170), visit(9)])
    amend(named, named.history(id_number(2))[0], visit(2, hospital=NAME, systolic=162)).expect(200)
    amend(named, named.history(id_number(3))[0]).expect(200)
    before = held(admin)
    assert [each["hospital"] for each in clinic.get("/v1/hospitals").json["hospitals"]] == \
        [HOSPITAL]

    report = join(admin).expect(200)
    assert (report["moved"], report["duplicate"], report["conflicts"]) == (3, 1, 1)
    assert len(report["conflicting_records"]) == 2
    assert held(named) == held(clinic) == held(admin) and len(held(admin)) == 6
    assert {record["hospital"] for record in held(admin)} == {HOSPITAL}
    assert named.history(id_number(4))[0]["other_signs"] == "水肿"
    assert counts(import_rows(named, file)) == (0, 5, 0, 0)
    assert join(admin).expect(200)["moved"] == 0
    join(admin, HOSPITAL, NAME).expect(409)
    suifang("check")

    assert unjoin(admin).expect(200)["moved"] == 4
    assert held(admin) == before and len(held(clinic)) == 3
    assert counts(import_rows(named, file)) == (0, 5, 0, 0)
    assert counts(import_rows(clinic, [visit(4, other_signs="水肿")])) == (1, 0, 0, 0)
    unjoin(admin).expect(409)
    suifang("check")


def test_edits_and_undos_carry_through_a_join(admin):
    named = import_rows(admin, [visit(n, hospital=NAME) for n in range(3)])
    coded = import_rows(admin, [visit(0)])
    join(admin).expect(200)
    undo(admin, coded)
    assert len(exported(admin)) == 3, "the other file sent it too"
    amend(admin, admin.history(id_number(1))[0], visit(1, systolic=161)).expect(200)
    unjoin(admin).expect(200)
    undo(admin, named)
    assert [(record["hospital"], record["systolic"]) for record in exported(admin)] == [(NAME, 161)]


def pressures(client, **filters):
    return sorted(record["systolic"] for record in exported(client, **filters))


def test_a_merge_or_a_new_date_leaves_a_record_its_hospitals(admin, clinic):
    admin.create_all([visit(1, hospital=NAME, systolic=141), visit(2, hospital=NAME), visit(3)])
    join(admin).expect(200)
    admin.post(f"/v1/patients/{id_number(1)}/merge", {"into": id_number(3)}, reason="one") \
        .expect(200)
    amend(clinic, clinic.history(id_number(2))[0], visit(2, "2024-04-01", systolic=142)).expect(200)
    unjoin(admin).expect(200)
    assert (pressures(clinic), pressures(admin, hospital=NAME)) == ([150], [141, 142])


def test_what_is_sent_during_a_join_goes_back_too(server, admin, clinic):
    named = server.client("clinic", hospital=NAME)
    admin.create_all([visit(9, hospital=NAME, systolic=139), visit(3, systolic=143), visit(4)])
    join(admin).expect(200)
    sent = [visit(n, hospital=None, systolic=140 + n) for n in range(5)]
    replies = named.post("/v1/records/batch", sent, on_conflict="correct", reason="paper") \
        .expect(200)["results"]
    assert [reply["status"] for reply in replies] == ["created"] * 3 + ["duplicate", "corrected"]
    amend(named, replies[0]).expect(200)
    amend(clinic, replies[1], visit(1, systolic=161)).expect(200)
    assert pressures(named) == pressures(clinic) == [139, 142, 143, 144, 161]
    unjoin(admin).expect(200)
    assert named.post("/v1/records/batch", sent).expect(200)["duplicate"] == 5
    assert (pressures(named), pressures(clinic)) == ([139, 142, 143, 144, 161], [143, 144])


def test_ids_keep_working_and_a_change_reaches_both_of_two_twins(server, admin, clinic):
    named = server.client("clinic", hospital=NAME)
    alone, corrected, voided = named.create_all([visit(n, hospital=NAME) for n in range(3)])
    shown = clinic.create_all([visit(1), visit(2)])
    clinic.get(f"/v1/records/{alone['id']}").expect(404)
    join(admin).expect(200)
    assert [clinic.get(f"/v1/records/{each['id']}").expect(200)["id"]
            for each in (alone, corrected, voided)] == [each["id"] for each in (alone, *shown)]
    query = f"SELECT count(*) FROM hypertension_followup WHERE id = '{voided['id']}'"
    assert admin.post("/v1/sql", {"sql": query}).expect(200)["rows"] == [[0]]
    amend(named, corrected, visit(1, systolic=161)).expect(200)
    amend(named, voided).expect(200)
    unjoin(admin).expect(200)
    assert (pressures(named), pressures(clinic)) == ([150, 161], [161])
    assert named.get(f"/v1/records/{corrected['id']}").expect(200)["id"] == corrected["id"]
    clinic.get(f"/v1/records/{corrected['id']}").expect(404)

    clinic.create(visit(5))
    join(admin).expect(200)
    repeat = named.post("/v1/records", visit(5, hospital=NAME, systolic=150)).expect(200)
    amend(named, repeat).expect(200)
    named.post(f"/v1/records/{repeat['id']}/restore", version=1, reason="right").expect(200)
    unjoin(admin).expect(200)
    assert len(named.history(id_number(5))) == len(clinic.history(id_number(5))) == 1


def test_local_identifiers_and_attachments_stay_with_their_sender(server, admin, clinic):
    def upload(client):
        return client.post("/v1/attachments", body=b"scan", headers={
            "Attachment-Metadata": json.dumps({"patient": id_number(1)})})

    named = server.client("clinic", hospital=NAME)
    local = visit("0001", id_type="99", hospital=None)
    patients = [client.create(local)["patient"] for client in (named, clinic)]
    upload(clinic).expect(201)
    join(admin).expect(200)
    assert [client.create(local | {"time": "2024-04-01"})["patient"]
            for client in (named, clinic)] == patients != patients[::-1]
    assert upload(named).expect(200)["status"] == "duplicate"
    assert len(admin.rows("/v1/attachments")) == 1
    unjoin(admin).expect(200)
    for client, patient in zip((named, clinic), patients):
        assert len(client.history(patient)) == 2
        [attachment] = client.rows("/v1/attachments")
        assert client.get(f"/v1/attachments/{attachment['id']}").body == b"scan"


def test_an_erasure_blanks_what_a_correction_left_under_each_joined_hospital(admin):
    hospitals = [HOSPITAL, NAME]
    wrong = admin.create_all([visit(1, hospital=each, systolic=170) for each in hospitals])
    admin.create_all([visit(1, systolic=130), visit(1, hospital=NAME, systolic=131)],
                     on_conflict="keep")
    join(admin).expect(200)
    amend(admin, wrong[0], visit(2, systolic=170)).expect(200)
    admin.delete(f"/v1/patients/{id_number(2)}", reason="asked").expect(200)
    for record in wrong:
        versions = admin.get(f"/v1/records/{record['id']}/versions").expect(200)["versions"]
        assert all(version["voided"] for version in versions)
    unjoin(admin).expect(200)
    assert pressures(admin) == [130, 131]


def without_ids(answer):
    if isinstance(answer, dict):
        return {name: without_ids(value) for name, value in answer.items()
                if name not in ("id", "version", "next", "fullUrl", "meta", "link")}
    return list(map(without_ids, answer)) if isinstance(answer, list) else answer


def test_every_interface_answers_as_if_joined_hospitals_had_always_been_one(server, admin, analyst):
    draw, parts = random.Random(1), [HOSPITAL, NAME, "东关卫生室"]
    rows = [visit(n % 12, f"2024-{1 + n // 12:02}-{1 + n % 12:02}", doctor="李明",
                  hospital=draw.choice([HOSPITAL, HOSPITAL, OTHER_HOSPITAL]),
                  systolic=draw.randrange(120, 190), diastolic=draw.randrange(70, 100))
            for n in range(96)]
    rows += [reading(1, f"2024-08-{day:02}T07:00:00+08:00") for day in range(1, 9)]
    table = "hypertension_followup"
    admin.post("/v1/sql", {"sql": f"CREATE INDEX i ON {table} (systolic, hospital)"}).expect(200)
    asked = [(path, None) for path in (
        "/v1/records?limit=200", "/v1/records?sort=-hospital,systolic&limit=200",
        f"/v1/records?hospital={HOSPITAL}&systolic.gte=160", "/v1/records?hospital.contains=018",
        "/v1/patients?limit=50", f"/v1/patients/{id_number(1)}?as_of=2024-12-01",
        f"/v1/patients/{id_number(1)}/records", f"/fhir/Observation?patient={id_number(1)}",
        "/v1/stats?group_by=hospital&measures=count,patients,avg(systolic)",
        "/v1/stats?group_by=doctor", "/v1/reports/national?year=2024",
        f"/v1/reports/national?year=2024&hospital={HOSPITAL}", "/v1/reports/hearts?month=2024-08",
        "/v1/reports/quality?month=2024-08", "/v1/reports/overdue?as_of=2025-06-01")]
    asked += [("/v1/sql", {"sql": query}) for query in (
        f"SELECT hospital, count(*), count(DISTINCT patient) FROM {table} GROUP BY 1",
        f"SELECT hospital, time FROM {table} WHERE hospital = '{HOSPITAL}' ORDER BY time LIMIT 30")]
    clients = [admin, analyst, server.client("clinic", shared_history=True)]

    def answers():
        return [without_ids(ask(client, *question)) for client in clients for question in asked]

    whole = import_rows(admin, rows)
    expected = answers()
    assert [question for question, answer in zip(asked, expected) if answer["status"] != 200] == []
    undo(admin, whole)
    import_rows(admin, [row | {"hospital": part} for row in rows for part in
                        (draw.sample(parts, draw.randint(1, 2)) if row["hospital"] == HOSPITAL
                         else [OTHER_HOSPITAL])])
    join(admin, parts[2], NAME).expect(200)
    join(admin).expect(200)
    clients[2] = server.client("clinic", hospital=parts[2], shared_history=True)
    for question, found, wanted in zip(asked * 3, answers(), expected):
        assert found == wanted, question


@pytest.mark.parametrize("seed", range(2))
def test_any_joins_undone_in_reverse_restore_every_record(seed, admin, suifang):
    draw = random.Random(seed)
    hospitals = [HOSPITAL, OTHER_HOSPITAL, NAME, "东关卫生室"]
    for mode in ("keep", "correct", "keep", "correct"):
        import_rows(admin, [visit(draw.randrange(8), hospital=hospital,
                                  systolic=draw.randrange(140, 144))
                            for hospital in hospitals * 5], on_conflict=mode)
    for record in draw.sample(exported(admin), 5):
        amend(admin, record).expect(200)
    for _ in range(4):
        apart, steps = draw.sample(hospitals, 4), []
        while len(apart) > 1:
            steps.append((apart.pop(), held(admin)))
            join(admin, steps[-1][0], draw.choice(apart)).expect(200)
        values = [(record["id_number"], record["systolic"]) for record in exported(admin)]
        assert len(values) == len(set(values))
        for hospital, before in reversed(steps):
            unjoin(admin, hospital).expect(200)
            assert held(admin) == before
    suifang("check")


@pytest.mark.threads
def test_no_record_written_during_a_join_is_left_behind(server, admin):
    writer, statuses, joined = server.client("admin"), [], threading.Event()

    def write():
        while not joined.is_set():
            statuses.append(writer.post("/v1/records", visit(len(statuses), hospital=NAME)).status)

    admin.create(visit())
    thread = threading.Thread(target=write)
    thread.start()
    try:
        wait_until(lambda: len(statuses) > 20)
        join(admin).expect(200)
    finally:
        joined.set()
        thread.join()
    assert set(statuses) <= {201, 503}
    assert [record["hospital"] for record in exported(admin)] == \
        [HOSPITAL] * (statuses.count(201) + 1)


@pytest.mark.parametrize("voided", [HOSPITAL, NAME])
def test_a_voided_twin_hides_nothing(admin, voided):
    made = {each: admin.create(visit(1, hospital=each)) for each in (HOSPITAL, NAME)}
    amend(admin, made.pop(voided)).expect(200)
    kept = [record["id"] for record in made.values()]
    assert join(admin).expect(200)["duplicate"] == 0
    assert [record["id"] for record in exported(admin)] == kept


def test_nor_does_one_that_a_merge_meets(admin):
    amend(admin, admin.create(visit(1))).expect(200)
    admin.create(visit(3))  # of the same sex and birth date
    admin.post(f"/v1/patients/{id_number(3)}/merge", {"into": id_number(1)}, reason="r").expect(200)
    assert [record["id_number"] for record in exported(admin)] == [id_number(1)]


def test_a_join_or_its_undo_that_is_cut_off_resumes(server, admin, suifang):
    both = visits(12000, patients=600)
    import_rows(admin, both + [row | {"hospital": NAME} for row in both])

    def latest():
        return admin.get("/v1/jobs").expect(200)["jobs"][0]

    for kind, arguments, end, shown in [("join", [NAME, HOSPITAL], server.kill, 12000),
                                        ("unjoin", [NAME], server.stop, 24000)]:
        with suifang.start("hospital", kind, *arguments):
            while latest()["kind"] != kind:
                pass
            end()
        server.start()
        wait_until(lambda: latest()["state"] == "done")
        assert latest()["subject"] == " → ".join(arguments)
        assert len(exported(admin, fields="hospital")) == shown
    admin.delete(f"/v1/hospitals/{quote(NAME)}/join").expect(409)
    job = latest()
    assert (job["kind"], job["state"], job["error"]["code"]) == ("unjoin", "failed", "conflict")
    assert job["author"] != "local"
    suifang("check")
